"""The extent of a fitted shape; see `steadfit.models.extent`."""

from typing import Any

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.models.extent import WHOLE, Extent, Seen, arc, arc_angles, span, span_of, stretch

__all__ = ["WHOLE", "Extent", "arc", "arc_angles", "measure_extent", "span", "span_of", "stretch"]


def measure_extent(model: Any, points: Floats) -> Seen:
    """The extent of a shape's points and, if the shape is closed, the share of it they cover."""
    seen: Seen = model.measure_extent(np.ascontiguousarray(points, float))
    return seen
