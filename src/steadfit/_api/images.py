"""Images."""

from steadfit.images import Edges, edges

__all__ = ["Edges", "edges"]
