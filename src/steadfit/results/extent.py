"""Which part of a shape its points cover."""

import dataclasses
import math
from typing import Any

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.models.shapes.template import Template

TURN = 2 * math.pi
# Among n random points on a closed outline the widest gap is about log(n) mean gaps. One this many
# times wider than that is a part that is missing.
GAP_FACTOR = 2.0
POINTS_PER_CELL = 6  # on a sphere: a covered cell is then empty once in 400
MOST_BANDS = 16


@dataclasses.dataclass(frozen=True, eq=False)
class Extent:
    """The part of a shape that was seen. What does not apply to the shape is None.

    Attributes
    ----------
    size : float
        The largest distance across the points: a segment's length, a whole circle's diameter.
    start, end : ndarray
        The ends of a segment, of an arc, or of the stretch of an axis.
    angles : (float, float)
        Where an arc starts and ends, in radians about the centre from +x towards +y. The end is
        the larger, and a closed outline has (0, 2 pi).
    outline : ndarray
        The corners of a flat patch's convex hull, in order.
    """

    size: float
    start: Floats | None = None
    end: Floats | None = None
    angles: tuple[float, float] | None = None
    outline: Floats | None = None

    def as_dict(self) -> dict[str, Any]:
        """The fields that apply."""
        return {name: value for name, value in vars(self).items() if value is not None}


def span(points: Floats) -> float:
    """The largest distance across points: from the outermost one to the farthest from it."""
    outermost = points[np.square(points - points.mean(axis=0)).sum(axis=1).argmax()]
    return math.sqrt(np.square(points - outermost).sum(axis=1).max())


def _across(direction: Floats) -> Floats:
    """Two unit vectors at right angles to a direction in space."""
    return np.linalg.svd(direction[None])[2][1:]


def _arc(flat: Floats) -> tuple[int, int, float]:
    """The first and last of points about the origin, and the share of a turn that they cover."""
    angles = np.arctan2(flat[:, 1], flat[:, 0])
    order = np.argsort(angles)
    gaps = np.diff(angles[order], append=angles[order[0]] + TURN)
    count = max(int(np.count_nonzero(gaps)), 3)
    is_missing = gaps > GAP_FACTOR * math.log(count) * TURN / count
    is_missing = gaps > GAP_FACTOR * math.log(count) * gaps[~is_missing].sum() / count
    widest = int(gaps.argmax())
    return order[(widest + 1) % len(order)], order[widest], 1 - float(gaps[is_missing].sum()) / TURN


def _round_extent(model: Any, points: Floats) -> tuple[Extent, float]:
    """Of a circle or an ellipse, in the plane or in space."""
    flat = points - model.center
    flat = flat @ _across(model.normal).T if points.shape[1] == 3 else flat
    even = flat
    if hasattr(model, "axes"):  # stretched into a circle, so that the gaps compare
        cosine, sine = math.cos(model.angle), math.sin(model.angle)
        even = flat @ np.array([[cosine, -sine], [sine, cosine]]) / model.axes
    first, last, coverage = _arc(even)
    if coverage == 1:
        return Extent(span(points), angles=(0.0, TURN)), coverage
    start, end = (math.atan2(flat[k, 1], flat[k, 0]) % TURN for k in (first, last))
    angles = start, start + (end - start) % TURN
    return Extent(span(points), points[first].copy(), points[last].copy(), angles), coverage


def _sphere_coverage(offsets: Floats) -> float:
    """The share of cells of equal area that hold a point."""
    bands = min(max(math.isqrt(len(offsets) // (2 * POINTS_PER_CELL)), 1), MOST_BANDS)
    height = 0.5 + 0.5 * offsets[:, 2] / np.linalg.norm(offsets, axis=1)
    around = np.arctan2(offsets[:, 1], offsets[:, 0]) / TURN % 1
    counts = np.histogram2d(height, around, (bands, 2 * bands), ((0, 1), (0, 1)))[0]
    # A cell on the rim of the covered part counts by how full it is.
    full = 0.5 * np.median(counts[counts > 0])
    return float(np.minimum(counts / full, 1).mean())


def _axial_extent(model: Any, points: Floats) -> tuple[Extent, float | None]:
    """Of a line, a cylinder or a cone."""
    base = model.apex if hasattr(model, "apex") else model.point
    along = (points - base) @ model.direction
    low, high = along.item(along.argmin()), along.item(along.argmax())
    start, end = base + low * model.direction, base + high * model.direction
    if not (hasattr(model, "radius") or hasattr(model, "apex")):
        return Extent(high - low, start, end), None
    return Extent(span(points), start, end), _arc((points - base) @ _across(model.direction).T)[2]


def _flat_extent(model: Any, points: Floats) -> Extent:
    from scipy.spatial import ConvexHull

    flat = (points - points[0]) @ _across(model.normal).T
    corners = points[ConvexHull(flat, qhull_options="QJ").vertices]
    return Extent(span(corners), outline=corners - np.outer(model.residuals(corners), model.normal))


def measure_extent(model: Any, points: Floats) -> tuple[Extent, float | None]:
    """The extent of a shape's points and, if the shape is closed, the share of it they cover."""
    if isinstance(model, Template):
        turns = TURN * model.along(points)
        return Extent(span(points)), _arc(np.column_stack([np.cos(turns), np.sin(turns)]))[2]
    if hasattr(model, "direction") and (hasattr(model, "point") or hasattr(model, "apex")):
        return _axial_extent(model, points)
    if hasattr(model, "center") and (hasattr(model, "radius") or hasattr(model, "axes")):
        if points.shape[1] == 2 or hasattr(model, "normal"):
            return _round_extent(model, points)
        return Extent(span(points)), _sphere_coverage(points - model.center)
    if hasattr(model, "normal") and points.shape[1] == 3:
        return _flat_extent(model, points), None
    return Extent(span(points)), None
