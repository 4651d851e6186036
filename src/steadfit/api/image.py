"""`detect` and `fit` on an image: find the outlines, choose among them, build the result."""

import dataclasses
from typing import Any

import numpy as np

from steadfit import images
from steadfit.api.image_options import ImageOptions
from steadfit.data.arrays import Rows
from steadfit.detection.groups import Found, Groups
from steadfit.detection.image.finder import in_image
from steadfit.detection.image.fitting import allow_for_smoothing
from steadfit.detection.request import Request
from steadfit.errors import FitError
from steadfit.methods.choices import Auto, Hough, Method
from steadfit.models.extent import span
from steadfit.models.family import Family
from steadfit.models.registry import resolve
from steadfit.optim import report
from steadfit.problem.task import Task
from steadfit.results.accumulator import Poll
from steadfit.results.building import build_fit
from steadfit.results.detection_batch import DetectionBatch
from steadfit.results.detections import Backdrop, Detections
from steadfit.results.fit import Fit
from steadfit.runtime.threads import count_threads

SEARCHING_METHODS = "auto", "ransac", "hough"
BACKDROP_SIDE = 2048  # pixels. A budget: about what a screen shows


def is_image_for(families: list[Family], x: Any) -> bool:
    """Whether data for these shapes are pixels. Two rows of floats are points, transposed."""
    if families[0].kernels.dims not in (0, 2) or not images.is_image(x):
        return False
    array = np.asarray(x)
    if families[0].kernels.dims == 0 and array.ndim != 2:
        return False
    return not (array.ndim == 2 and len(array) == 2 and array.dtype.kind == "f")


def _for_image(request: Request, image: Any) -> Request:
    """With any shapes of the user's own made ready: they learn their form from the points."""
    if all(family.is_compiled for family in request.families):
        return request
    points = images.edges(image).points
    return dataclasses.replace(request, families=[f.for_points(points) for f in request.families])


def _limit(found: Found, fewest: float, min_size: float | None, max_count: int | None) -> Groups:
    groups = found.groups
    fewest *= found.used if fewest < 1 else 1
    chosen = np.flatnonzero(groups.stops - groups.starts >= fewest).tolist()
    if min_size:
        chosen = [k for k in chosen if span(found.points[groups.rows(k)]) >= min_size]
    chosen = chosen[:max_count]
    return groups if len(chosen) == len(groups.tasks) else groups.take(chosen)


def _result(request: Request, found: Found, groups: Groups) -> Detections:
    assert found.image is not None
    count, points = len(groups.tasks), found.points
    labels = np.full(len(points), -1, np.int32)
    numbers = np.arange(count, dtype=np.int32)
    labels[groups.members] = np.repeat(numbers, groups.stops - groups.starts)
    facts: dict[str, Any] = {"_rows": len(labels), "_all_labels": labels, "_method": request.method}
    facts["_is_absolute"] = "sigma" in request.options
    if isinstance(request.method, Hough):
        facts["_poll"] = Poll(request.families, request.method, request.seed, Rows(points))
    bounded = list(map(Task.snap, groups.tasks, groups.reports)) if request.constrained else None
    step = (max(found.image.shape) - 1) // BACKDROP_SIDE + 1
    points.flags.writeable = False
    backdrop = Backdrop(points, None, found.image[::step, ::step].copy(), step)
    families = [task.family for task in groups.tasks]
    batch = DetectionBatch(
        families, groups.reports, points, *groups[2:5], found.used, facts, bounded
    )
    return Detections(count, batch.detection, labels, backdrop, facts.get("_poll"))


def _refit(request: Request, found: Found, groups: Groups) -> Groups:
    """Fit each shape's points again, by a method that cannot search."""
    refitted = []
    for k, found_by in enumerate(groups.tasks):
        task, rows = request.task(found_by.family, found.points[groups.rows(k)])
        values, is_inlier = task.run(rows, request.threads)
        build_fit(task, values, is_inlier, rows)
        if not values[report.INFLATION]:
            allow_for_smoothing(task, values[None])
        members = groups.rows(k)[is_inlier] if values[report.HAS_LABELS] else groups.rows(k)
        refitted.append((task, values, members))
    return Groups.of(refitted)


def detect_in_image(
    request: Request,
    image: Any,
    imaging: ImageOptions,
    min_size: float | None = None,
    max_count: int | None = None,
) -> Detections:
    """`detect` on an image. A method that cannot search refits the outlines that `auto` finds."""
    request = _for_image(request, image)
    can_search = request.method.name in SEARCHING_METHODS
    search = request if can_search else dataclasses.replace(request, method=Auto())
    found = in_image(search, image, imaging.features)
    groups = _limit(found, search.fewest, min_size, max_count)
    return _result(request, found, groups if can_search else _refit(request, found, groups))


def fit_image(
    model: Any,
    image: Any,
    method: Method,
    options: dict[str, Any],
    seed: int,
    threads: int | None,
    imaging: ImageOptions,
) -> Fit:
    """`fit` on an image: the best instance."""
    family = resolve(model)
    assert isinstance(family, Family)
    request = Request([family], method, options, seed, count_threads(threads))
    found = detect_in_image(request, image, imaging, max_count=1)
    if not found:
        cure = (
            "none in the image has enough points. Lower min_inliers or min_votes."
            if request.fewest
            else "the image shows none. Check fixed= and bounds=, or fit chosen points from "
            "edges(image)."
        )
        raise FitError(f"Cannot fit {family.name}: {cure}")
    return found[0]._with(_backdrop=found._backdrop)
