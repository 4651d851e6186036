"""Images in: sub-pixel edge points, and their grouping into lines, circles and ellipses."""

from steadfit.images.finding import SHAPES, Edges, Outlines, edges, find_outlines
from steadfit.images.pixels import is_image

__all__ = ["SHAPES", "Edges", "Outlines", "edges", "find_outlines", "is_image"]
