"""`detect` and `fit` on an image: find the outlines, choose among them, build the result."""

import dataclasses
import math
from typing import Any

import numpy as np

from steadfit import images
from steadfit.api.image_options import ImageOptions
from steadfit.data.arrays import Rows
from steadfit.detection.groups import Groups, Numbers
from steadfit.detection.image.defects import WholeOutlines, whole_outlines
from steadfit.detection.image.finder import find_in_image
from steadfit.detection.image.fitting import allow_for_smoothing
from steadfit.detection.image.shapes import ImageShapes, choose
from steadfit.detection.request import Request
from steadfit.errors import FitError, check_number
from steadfit.methods.choices import Auto, Hough, Method
from steadfit.models.family import Family
from steadfit.models.registry import resolve
from steadfit.optim import report
from steadfit.problem.task import Task
from steadfit.results.accumulator import AccumulatorSource
from steadfit.results.building import build_fit
from steadfit.results.detection_batch import DetectionBatch
from steadfit.results.detections import Backdrop, Detections
from steadfit.results.fit import Fit
from steadfit.runtime.threads import count_threads

OwnFacts = dict[int, dict[str, Any]]  # by the number of the detection
SEARCHING_METHODS = "auto", "ransac", "hough"
EXTREME_METHODS = "minzone", "inscribed", "circumscribed"  # The farthest points decide these.
BACKDROP_SIDE = 2048  # pixels. A budget: about what a screen shows


def is_image_for(families: list[Family], x: Any) -> bool:
    """Whether data for these shapes are pixels. Two rows of floats are points, transposed."""
    if families[0].kernels.dims not in (0, 2) or not images.is_image(x):
        return False
    array = np.asarray(x)
    if families[0].kernels.dims == 0 and array.ndim != 2:
        return False
    return not (array.ndim == 2 and len(array) == 2 and array.dtype.kind == "f")


def _for_image(request: Request, image: Any, viewing: images.Viewing) -> Request:
    """With any shapes of the user's own made ready: they learn their form from the points."""
    if all(family.is_compiled for family in request.families):
        return request
    points = images.find_edges(image, viewing, None).points
    return dataclasses.replace(request, families=[f.for_points(points) for f in request.families])


def _refit(request: Request, shapes: ImageShapes, whole: WholeOutlines) -> tuple[Groups, OwnFacts]:
    """Fit each outline again, by a method that cannot search."""
    refitted, facts = [], {}
    for k, found_by in enumerate(shapes.groups.tasks):
        members = shapes.groups.rows(k)
        if request.method.name in EXTREME_METHODS and k in whole.added:
            members = np.append(members, whole.added[k])
        task, rows = request.task(found_by.family, whole.points[members])
        values, is_inlier = task.run(rows, request.threads)
        details = dict(build_fit(task, values, is_inlier, rows)._details)
        if "contacts" in details:  # they count the outline's points, and must count the image's
            details["contacts"] = members[details["contacts"]].tolist()
        facts[k] = {"_details": details}
        if not values[report.INFLATION]:
            allow_for_smoothing(task, values[None])
        refitted.append(
            (task, values, members[is_inlier] if values[report.HAS_LABELS] else members)
        )
    return Groups.of(refitted), facts


def _result(
    request: Request, groups: Groups, own: OwnFacts, whole: WholeOutlines, image: Any, pixel: float
) -> Detections:
    count, points, pixels = len(groups.tasks), whole.points, np.asarray(image)
    labels = np.full(len(points), -1, np.int32)
    numbers = np.arange(count, dtype=np.int32)
    labels[groups.members] = np.repeat(numbers, groups.stops - groups.starts)
    facts: dict[str, Any] = {"_rows": len(labels), "_all_labels": labels, "_method": request.method}
    facts["_is_absolute"] = "sigma" in request.options
    if isinstance(request.method, Hough):
        facts["_accumulator_source"] = AccumulatorSource(
            request.families, request.method, request.seed, Rows(points)
        )
    bounded = list(map(Task.snap, groups.tasks, groups.reports)) if request.constrained else None
    step = (max(pixels.shape) - 1) // BACKDROP_SIDE + 1
    points.flags.writeable = False
    backdrop = Backdrop(points, None, pixels[::step, ::step].copy(), step * pixel)
    families = [task.family for task in groups.tasks]
    beside = {} if request.method.name in EXTREME_METHODS else whole.added
    batch = DetectionBatch(
        families, groups.reports, points, *groups[2:5], len(points), facts, bounded, own, beside
    )
    return Detections(count, batch.detection, labels, backdrop, facts.get("_accumulator_source"))


def _measure_form(shapes: ImageShapes, outlines: Groups, added: dict[int, Numbers]) -> None:
    """Make each form error that of the whole outline, whatever points its fit set aside."""
    for k, numbers in added.items():
        residuals = shapes.residuals(k, shapes.points.take(np.append(outlines.rows(k), numbers), 0))
        shapes.groups.reports[k][report.FORM_ERROR] = residuals.max() - residuals.min()


def detect_in_image(
    request: Request,
    image: Any,
    imaging: ImageOptions,
    min_size: float | None = None,
    max_count: int | None = None,
) -> Detections:
    """`detect` on an image. A method that cannot search refits the outlines that `auto` finds."""
    check_number("min_distance", imaging.min_distance, -1e-300, math.inf, "a length")
    options = dict(request.options)
    viewing = images.Viewing(
        imaging.features,
        request.threads,
        options.pop("where", None),
        imaging.pixel_size,
        imaging.polarity,
        request.max_gap,
    )
    request = _for_image(dataclasses.replace(request, options=options), image, viewing)
    can_search = request.method.name in SEARCHING_METHODS
    search = request if can_search else dataclasses.replace(request, method=Auto())
    found = find_in_image(search, image, viewing)
    found = choose(found, search.fewest, min_size, imaging.min_distance, max_count)
    whole = whole_outlines(found)
    groups, facts = (found.groups, {}) if can_search else _refit(request, found, whole)
    _measure_form(ImageShapes(groups, whole.points, found.pitches), found.groups, whole.added)
    for k, defect in whole.defects.items():
        facts.setdefault(k, {})["_defect"] = defect
    return _result(request, groups, facts, whole, image, viewing.pixel)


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
            else "the image shows none. Check any where=, polarity=, fixed= and bounds=, or fit "
            "chosen points from edges(image)."
        )
        raise FitError(f"Cannot fit {family.name}: {cure}")
    return found[0]._with(_backdrop=found._backdrop)
