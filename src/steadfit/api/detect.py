"""`detect`: check the input, find every shape, build the result."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Never

import numpy as np
from numpy.typing import ArrayLike

from steadfit import images
from steadfit.data.arrays import Floats, Rows, as_points, skip_reasons
from steadfit.detection.groups import Found, Groups
from steadfit.detection.image.finder import in_image
from steadfit.detection.image.outlines import allow_for_smoothing
from steadfit.detection.points.finder import find_among_points
from steadfit.detection.points.territory import Share
from steadfit.detection.request import Request
from steadfit.errors import FitError, InputError, check_number, check_whole
from steadfit.inputs.selection import Selection, is_plain, select
from steadfit.methods.choices import Auto, Hough, Method
from steadfit.methods.registry import resolve_method
from steadfit.models.family import Family
from steadfit.models.registry import resolve
from steadfit.models.shapes.by_name import SHAPES
from steadfit.optim import report
from steadfit.problem.options import refuse_others
from steadfit.problem.task import Task
from steadfit.results.accumulator import Poll
from steadfit.results.building import build_fit
from steadfit.results.detection_batch import DetectionBatch
from steadfit.results.detections import Backdrop, Detections
from steadfit.results.extent import span
from steadfit.results.fit import Fit
from steadfit.runtime.threads import count_threads
from steadfit.streams import detection as streamed
from steadfit.streams.opening import open_stream
from steadfit.streams.pieces import Stream

METHOD_NAMES = "auto", "ransac", "hough"
BACKDROP_POINTS = 60_000  # more would only hide one another
BACKDROP_SIDE = 2048  # pixels: about what a screen shows


def _families(shapes: Any) -> list[Family]:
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


def _for_data(request: Request, x: Any) -> Request:
    """With any shapes of the user's own made ready: they learn their form from the points."""
    if all(family.is_compiled for family in request.families):
        return request
    points = images.edges(x).points if np.ndim(x) == 2 and images.is_image(x) else x
    families = [family.for_points(points) for family in request.families]
    _check_alike(families)
    return dataclasses.replace(request, families=families)


def _limit(found: Found, fewest: float, min_size: float | None, max_count: int | None) -> Groups:
    groups = found.groups
    fewest *= found.used if fewest < 1 else 1
    chosen = np.flatnonzero(groups.stops - groups.starts >= fewest).tolist()
    if min_size:
        chosen = [k for k in chosen if span(found.points[groups.rows(k)]) >= min_size]
    return (
        groups if len(chosen[:max_count]) == len(groups.tasks) else groups.take(chosen[:max_count])
    )


def _backdrop(found: Found, selection: Selection | None) -> Backdrop:
    if found.image is not None:
        step = (max(found.image.shape) - 1) // BACKDROP_SIDE + 1
        found.points.flags.writeable = False
        return Backdrop(found.points, None, found.image[::step, ::step].copy(), step)
    size = len(found.points)
    shown = np.arange(size)
    if size > BACKDROP_POINTS:  # at random, since every nth point of a scan makes stripes
        shown = np.random.default_rng(0).integers(size, size=BACKDROP_POINTS)
    kept = None if selection is None else selection.kept
    names = selection.names if selection else ()
    return Backdrop(found.points[shown], shown if kept is None else kept[shown], names=names)


def _result(
    request: Request, found: Found, groups: Groups, selection: Selection | None
) -> Detections:
    count, points, labels = (
        len(groups.tasks),
        found.points,
        np.full(len(found.points), -1, np.int32),
    )
    labels[groups.members] = np.repeat(
        np.arange(count, dtype=np.int32), groups.stops - groups.starts
    )
    shared: dict[str, Any] = found.facts | {"_rows": len(labels), "_all_labels": labels}
    if isinstance(request.method, Hough):
        rows = found.rows or Rows(points)
        keep = Poll.of if found.image is None else Poll  # an image's points are the result's own
        shared["_poll"] = keep(request.families, request.method, request.seed, rows)
    shared["_is_absolute"] = "sigma" in request.options

    bounded = list(map(Task.snap, groups.tasks, groups.reports)) if request.constrained else None
    backdrop, votes = _backdrop(found, selection), shared.get("_poll")
    shared |= {"_method": request.method}
    families = [task.family for task in groups.tasks]
    sheaf = DetectionBatch(
        families, groups.reports, points, *groups[2:5], found.used, shared, bounded
    )
    if found.image is not None:  # the edge points are the result's own, so the fits can wait
        return Detections(count, sheaf.detection, labels, backdrop, votes)
    built: list[Any] = [sheaf.detection(number)._with() for number in range(count)]
    if selection is not None:
        built, labels = list(map(selection.annotate, built)), selection.spread(labels, -1)
    return Detections(
        count, built.__getitem__, labels, backdrop, votes, groups.share or Share((), ())
    )


def _in_stream(
    stream: Stream, request: Request, min_size: float | None, max_count: int | None
) -> Detections:
    def limit(points: Floats, groups: Groups, share: float) -> Groups:
        fewest = request.fewest if request.fewest < 1 else max(request.fewest * share, 1)
        return _limit(Found(groups, points, len(points), {}), fewest, min_size, max_count)

    def result(request: Request, points: Floats, groups: Groups | None) -> Detections:
        found = in_points(request, points) if groups is None else Found(groups, points, 0, {})
        if groups is None:
            groups = _limit(found, request.fewest, min_size, max_count)
        return _result(request, found, groups, None)

    return streamed.detect_stream(stream, request, limit, result)


def detect(
    shapes: Any,
    x: Any = None,
    *,
    method: str | Method = "auto",
    max_count: int | None = None,
    min_size: float | None = None,
    features: str | None = None,
    weights: ArrayLike | str | None = None,
    sigma: ArrayLike | str | None = None,
    start: dict[str, Any] | None = None,
    fixed: dict[str, Any] | None = None,
    bounds: dict[str, Any] | None = None,
    normals: ArrayLike | Sequence[str] | None = None,
    data: Any = None,
    columns: Any = None,
    where: Mapping[Any, Any] | None = None,
    seed: int = 0,
    threads: int | None = None,
    **others: Never,
) -> Detections:
    """Find every instance of some shapes, among points or in an image.

    Parameters
    ----------
    shapes : shape or list of shapes
        Such as "circle", ["plane", "cylinder"] or a `Template`; all 2D or all 3D.
    x : array_like, image, table or path
        The (n, d) points, or for 2D shapes an image.
    method : str or method object
        "auto", "ransac" or "hough", or a `Ransac` or `Hough` with settings.
    max_count : int, optional
        Keep only this many, the best supported.
    min_size : float, optional
        Leave out shapes whose points span less than this: a length, or a diameter.
    features : {"edges", "strokes"}, optional
        For an image, as in `edges`.
    weights, sigma, start, normals, data, columns, where, seed, threads
        As in `fit`.
    fixed, bounds : dict, optional
        As in `fit`. In a list of shapes they apply to those that have the parameter.

    Returns
    -------
    Detections
        Best supported first: by the length or the area covered. It is empty if there are none.

    Raises
    ------
    InputError
        If the data or an option cannot be used.

    Examples
    --------
    >>> y, x = np.mgrid[:80, :120]
    >>> image = np.clip(20.5 - np.hypot(x - 40, y - 35), 0, 1)
    >>> (disc,) = detect("circle", image)
    >>> disc.model.center.round(1).tolist(), round(disc.model.radius, 1), disc.coverage
    ([40.0, 35.0], 20.0, 1.0)
    """
    if others:
        refuse_others("detect", others)
    families, chosen = _families(shapes), resolve_method(method)
    if chosen.name not in METHOD_NAMES:
        raise InputError(f"detect works by {', '.join(METHOD_NAMES)}, not by {chosen.name}.")
    if max_count is not None:
        check_whole("max_count", max_count, 1)
    check_number("min_size", min_size, -1e-300, math.inf, "a length")
    named = {"weights": weights, "sigma": sigma, "normals": normals}
    named |= {"start": start, "fixed": fixed, "bounds": bounds}  # type: ignore[dict-item]
    options, selection = {name: value for name, value in named.items() if value is not None}, None
    if not (data is None and columns is None and where is None and is_plain(x)):
        model = shapes.split(",") if isinstance(shapes, str) else shapes
        if opened := open_stream(model, x, None, data, columns, where, options, threads, features):
            request = Request(families, chosen, opened[1], seed, count_threads(threads))
            return _in_stream(opened[0], request, min_size, max_count)
        selection = select(model, x, data=data, columns=columns, where=where, options=options)
        x, options = selection.x, selection.options
    request = _for_data(Request(families, chosen, options, seed, count_threads(threads)), x)
    found = find_in(request, x, features)
    return _result(request, found, _limit(found, request.fewest, min_size, max_count), selection)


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
    request = Request(_families([model]), search, options, seed, count_threads(threads))
    request = _for_data(request, image)
    found, family = in_image(request, image, features), request.families[0]
    groups = _limit(found, request.fewest, None, 1)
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
    result = _result(dataclasses.replace(request, method=method), found, groups, None)
    return result[0]._with(_backdrop=result._backdrop)


def in_points(request: Request, x: Any) -> Found:
    first = request.families[0]
    points = as_points(x, first.kernels.dims, first.name)
    if len(points) > 2 * streamed.SEARCHED_ROWS:
        groups, skipped = streamed.find_in_pieces(request, points)
        return Found(groups, points, len(points) - sum(skipped.values()), {"_skipped": skipped})
    groups, rows, used = find_among_points(request, points)
    given = x, request.options.get("weights"), request.options.get("sigma")
    skipped = skip_reasons(rows, given) if used < len(points) else {}
    return Found(groups, points, used, {"_skipped": skipped}, rows=rows)


def _is_transposed(x: Any) -> bool:
    """Two rows of floats are points the wrong way round, which are refused, rather than pixels."""
    array = np.asarray(x)
    return array.ndim == 2 and len(array) == 2 and array.dtype.kind == "f"


def find_in(request: Request, x: Any, features: str | None) -> Found:
    if request.families[0].kernels.dims == 2 and images.is_image(x) and not _is_transposed(x):
        return in_image(request, x, features)
    if features is not None:
        raise InputError("features= is for images, and these are points. Leave it out.")
    return in_points(request, x)
