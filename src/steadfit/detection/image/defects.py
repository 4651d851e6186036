"""Whole outlines: a shape's own points, and those of the detours that its edge makes from it."""

from typing import NamedTuple

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.detection.groups import Numbers
from steadfit.detection.image.shapes import ImageShapes
from steadfit.models.extent import span
from steadfit.optim import report
from steadfit.results.defect import Defect

# Tuned on rendered parts with and without chips. Each is a depth in pixels, and one in deviations
# of the shape's own points; both must be passed.
COUNTS = 0.8, 3.0  # A shallower detour is the noise of pixels that were not smoothed.
REPORTED = 1.5, 5.0  # A deeper one is named as a defect.


class WholeOutlines(NamedTuple):
    """The points with those of the detours after them and, by shape, what its detours add."""

    points: Floats
    added: dict[int, Numbers]
    defects: dict[int, Defect]


def whole_outlines(shapes: ImageShapes) -> WholeOutlines:
    """Add the detours that leave their shapes by more than noise, and find each one's worst."""
    paths: dict[int, list[Floats]] = {}
    for k, path in shapes.detours:
        paths.setdefault(k, []).append(path)
    parts, count, added, defects = [shapes.points], len(shapes.points), {}, {}
    for k, own in paths.items():
        units = shapes.pitches[k], shapes.groups.reports[k][report.SCALE]
        counts, reported = (max(a * units[0], b * units[1]) for a, b in (COUNTS, REPORTED))
        points, sizes = np.concatenate(own), [len(path) for path in own]
        residuals, owners = shapes.model(k).residuals(points), np.repeat(range(len(own)), sizes)
        depths = np.abs(residuals)
        worst = depths.argmax()
        if not depths[worst] > counts:
            continue
        parts.append(points[np.isin(owners, owners[depths > counts])])
        added[k], count = np.arange(count, count + len(parts[-1])), count + len(parts[-1])
        if depths[worst] > reported:
            length = span(points[(owners == owners[worst]) & (depths > counts)])
            x, y = points[worst].tolist()
            defects[k] = Defect(x, y, float(residuals[worst]), length)
    return WholeOutlines(np.concatenate(parts) if added else shapes.points, added, defects)
