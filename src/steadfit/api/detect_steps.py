"""The steps of `detect` that points and images share."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from steadfit.data.arrays import Rows
from steadfit.detection.groups import Found, Groups
from steadfit.detection.request import Request
from steadfit.errors import InputError
from steadfit.methods.choices import Hough
from steadfit.models.family import Family
from steadfit.models.registry import resolve
from steadfit.models.shapes.by_name import SHAPES
from steadfit.problem.task import Task
from steadfit.results.accumulator import Poll
from steadfit.results.detection_batch import DetectionBatch
from steadfit.results.detections import Labels
from steadfit.results.extent import span

METHOD_NAMES = "auto", "ransac", "hough"


def resolve_shapes(shapes: Any) -> list[Family]:
    """The shapes that were asked for, each once."""
    if isinstance(shapes, str):
        shapes = shapes.split(",")
    families: list[Family] = []
    for shape in shapes if isinstance(shapes, list | tuple) else [shapes]:
        family = resolve(shape)
        if not isinstance(family, Family):
            raise InputError(
                f"detect finds shapes, and {shape!r:.60} is a curve. The shapes are "
                f'{", ".join(SHAPES)}; for straight lines ask for "line".'
            )
        families += [family] * (family not in families)
    if not families:
        raise InputError(f"Name at least one shape to detect: {', '.join(SHAPES)}.")
    _check_alike(families)
    return families


def _check_alike(families: list[Family]) -> None:
    if len({family.kernels.dims for family in families} - {0}) > 1:
        names = ", ".join(f"{family.name} ({family.kernels.dims}D)" for family in families)
        raise InputError(f"The shapes must all be 2D or all 3D, but these are {names}.")


def with_own_shapes(request: Request, points: Callable[[], Any]) -> Request:
    """With any shapes of the user's own made ready: they learn their form from `points()`."""
    if all(family.is_compiled for family in request.families):
        return request
    given = points()
    families = [family.for_points(given) for family in request.families]
    _check_alike(families)
    return dataclasses.replace(request, families=families)


def limit(found: Found, fewest: float, min_size: float | None, max_count: int | None) -> Groups:
    """The first `max_count` shapes that have `fewest` points and span `min_size`."""
    groups = found.groups
    fewest *= found.used if fewest < 1 else 1
    chosen = np.flatnonzero(groups.stops - groups.starts >= fewest).tolist()
    if min_size:
        chosen = [k for k in chosen if span(found.points[groups.rows(k)]) >= min_size]
    return (
        groups if len(chosen[:max_count]) == len(groups.tasks) else groups.take(chosen[:max_count])
    )


def make_batch(
    request: Request, found: Found, groups: Groups
) -> tuple[DetectionBatch, Labels, Any]:
    """What builds each detection, each point's label, and under `hough` what fills the votes."""
    points, labels = found.points, np.full(len(found.points), -1, np.int32)
    numbers = np.arange(len(groups.tasks), dtype=np.int32)
    labels[groups.members] = np.repeat(numbers, groups.stops - groups.starts)
    shared: dict[str, Any] = found.facts | {"_rows": len(labels), "_all_labels": labels}
    if isinstance(request.method, Hough):
        rows = found.rows or Rows(points)
        keep = Poll.of if found.image is None else Poll  # an image's points are the result's own
        shared["_poll"] = keep(request.families, request.method, request.seed, rows)
    shared |= {"_is_absolute": "sigma" in request.options, "_method": request.method}
    bounded = list(map(Task.snap, groups.tasks, groups.reports)) if request.constrained else None
    families = [task.family for task in groups.tasks]
    batch = DetectionBatch(
        families, groups.reports, points, *groups[2:5], found.used, shared, bounded
    )
    return batch, labels, shared.get("_poll")
