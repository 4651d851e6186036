"""Circles and ellipses, together called conics, among the edgels."""
