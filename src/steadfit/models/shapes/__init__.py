"""The shapes, fitted by orthogonal distance, and the geometry that they share."""
