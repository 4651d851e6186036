"""`detect` and `fit` on an image."""

import dataclasses
from typing import Any

import numpy as np

from steadfit import images
from steadfit.api.detect_steps import (
    METHOD_NAMES,
    limit,
    make_batch,
    resolve_shapes,
    with_own_shapes,
)
from steadfit.detection.groups import Found, Groups
from steadfit.detection.image.finder import in_image
from steadfit.detection.image.fitting import allow_for_smoothing
from steadfit.detection.request import Request
from steadfit.errors import FitError
from steadfit.methods.choices import Auto, Method
from steadfit.optim import report
from steadfit.results.building import build_fit
from steadfit.results.detections import Backdrop, Detections
from steadfit.results.fit import Fit
from steadfit.runtime.threads import count_threads

BACKDROP_SIDE = 2048  # pixels: about what a screen shows


@dataclasses.dataclass(frozen=True)
class ImageOptions:
    """The keywords of `detect` that apply to an image, as the user gave them."""

    features: str | None = None
    where: Any = None
    pixel_size: float | None = None
    polarity: str | None = None
    min_distance: float | None = None
    min_size: float | None = None
    max_count: int | None = None
    max_gap: float | None = None


def takes_as_image(request: Request, x: Any) -> bool:
    """Whether an array is pixels. Two rows of floats are points the wrong way round."""
    dims = {family.kernels.dims for family in request.families}
    if 3 in dims or not images.is_image(x):
        return False
    array = np.asarray(x)
    is_transposed = array.ndim == 2 and len(array) == 2 and array.dtype.kind == "f"
    return not is_transposed and (2 in dims or array.ndim == 2)


def _result(request: Request, found: Found, groups: Groups) -> Detections:
    assert found.image is not None
    batch, labels, votes = make_batch(request, found, groups)
    step = (max(found.image.shape) - 1) // BACKDROP_SIDE + 1
    found.points.flags.writeable = False
    backdrop = Backdrop(found.points, None, found.image[::step, ::step].copy(), step)
    # The edge points are the result's own, so the fits can be built when they are first read.
    return Detections(len(groups.tasks), batch.detection, labels, backdrop, votes)


def detect_image(request: Request, image: Any, options: ImageOptions) -> Detections:
    """`detect` on an array of pixels."""
    request = with_own_shapes(request, lambda: images.edges(image).points)
    found = in_image(request, image, options.features)
    return _result(
        request, found, limit(found, request.fewest, options.min_size, options.max_count)
    )


def fit_image(
    model: Any,
    image: Any,
    method: Method,
    options: dict[str, Any],
    seed: int,
    threads: int | None,
    features: str | None = None,
) -> Fit:
    """`fit` on an image: the best instance. A method that cannot search refits `auto`'s."""
    can_search = method.name in METHOD_NAMES
    search = method if can_search else Auto()
    request = Request(resolve_shapes([model]), search, options, seed, count_threads(threads))
    request = with_own_shapes(request, lambda: images.edges(image).points)
    found, family = in_image(request, image, features), request.families[0]
    groups = limit(found, request.fewest, None, 1)
    if found.groups.tasks and not groups.tasks:
        raise FitError(
            f"Cannot fit {family.name}: none in the image has enough points. Lower min_inliers "
            "or min_votes."
        )
    if not groups.tasks:
        raise FitError(
            f"Cannot fit {family.name}: the image shows none. Check fixed= and bounds=, or fit "
            "chosen points from edges(image)."
        )
    if not can_search:
        task, rows = request.task(family, found.points[groups.rows(0)], method)
        values, is_inlier = task.run(rows, threads)
        build_fit(task, values, is_inlier, rows)
        if not values[report.INFLATION]:
            allow_for_smoothing(task, values[None])
        members = groups.rows(0)[is_inlier] if values[report.HAS_LABELS] else groups.rows(0)
        groups = Groups.of([(task, values, members)])
    result = _result(dataclasses.replace(request, method=method), found, groups)
    return result[0]._with(_backdrop=result._backdrop)
