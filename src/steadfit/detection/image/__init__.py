"""Detection in images."""
