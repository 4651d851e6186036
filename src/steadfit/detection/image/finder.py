"""Choose how an image is searched: by its outlines, its marked pixels or its edge points."""

from typing import Any

import numpy as np

from steadfit import images
from steadfit.detection.groups import Found, Groups
from steadfit.detection.image.fitting import allow_for_smoothing, fit_outlines, without_polygons
from steadfit.detection.points.finder import find_among_points
from steadfit.detection.request import Request
from steadfit.errors import InputError
from steadfit.images.hough.voting import find_pixel_lines
from steadfit.methods.choices import Auto, Hough, LeastSquares
from steadfit.optim import report

EDGE_GRAIN = 1.0  # pixels by which an edge point may miss its outline, however clean the image
SOLID = 0.4  # of a shape's points: if so many are on outlines, it is not made of dots
LINKED_SHARE = 0.1  # of a binary image's points: if fewer lie on outlines, it is made of dots


def _is_dotted(
    request: Request, image: Any, features: str | None, outlines: images.Outlines
) -> bool:
    """Whether an image's shapes may be made of separate dots, which no chain links."""
    fewest, pixels = LINKED_SHARE * len(outlines.edges), np.asarray(image)
    if len(outlines.members) >= fewest:
        return False
    if np.mean(outlines.edges.normals.any(axis=1)) < 0.5:  # a dot has no normal
        return True
    if not np.all((pixels == pixels.min()) | (pixels == pixels.max())):
        return False
    return len(images.find_outlines(image, images.SHAPES, features, request.threads)[1]) < fewest


def _suits_raster(request: Request, image: Any, features: str | None) -> bool:
    """Whether lines may be voted for by an image's own pixels, if it has only two values."""
    method, names = request.method, [family.name for family in request.families]
    # Their last vote is at one pixel, and their width is their own.
    is_plain = isinstance(method, Hough) and (method.resolution or 1) >= 1 and not method.threshold
    return is_plain and names == ["line"] and features != "edges" and not np.ma.is_masked(image)


def _among_edges(request: Request, edges: images.Edges) -> Groups:
    """Search an image's points as a cloud."""
    groups = find_among_points(request, edges.points, edges.normals, EDGE_GRAIN)[0]
    groups = without_polygons(groups, edges.points, edges.normals)
    for task, values in (
        zip(groups.tasks, groups.reports, strict=True) if edges.normals.any() else ()
    ):
        allow_for_smoothing(task, values[None])
    return groups


def _are_linked(groups: Groups, outlines: images.Outlines) -> bool:
    """Whether each shape is an outline with a few specks added, which only misplace its ends."""
    is_linked = np.isin(np.arange(len(outlines.edges)), outlines.members)
    return all(is_linked[groups.rows(k)].mean() > SOLID for k in range(len(groups.tasks)))


def in_image(request: Request, image: Any, features: str | None) -> Found:
    for name, value in request.options.items():
        if name in ("weights", "normals") or (name == "sigma" and np.ndim(value)):
            raise InputError(
                f"An image has no rows for {name}= to follow. Take its points with "
                f"edges(image).points, and pass those."
            )
    names, pixels = [family.name for family in request.families], np.asarray(image)
    if marked := _suits_raster(request, image, features) and find_pixel_lines(pixels):
        points, members, ends = marked
        groups = fit_outlines(request, LeastSquares(), points, members, ends, names * len(ends))
        for values in groups.reports:
            values[report.TUNING] = 1.0  # the cell of the last vote
            values[report.THRESHOLD] = max(values[report.FORM_ERROR], EDGE_GRAIN)
        return Found(groups, points, len(points), {}, pixels)
    if not set(names) <= set(images.SHAPES):
        edges = images.edges(image, features, request.threads)
        return Found(_among_edges(request, edges), edges.points, len(edges), {}, pixels)
    outlines = images.find_outlines(image, names, features, request.threads)
    edges, is_auto = outlines.edges, isinstance(request.method, Auto)
    # Among all the edges of a photograph, chance alignments outvote the outlines.
    is_linked = is_auto or outlines.is_photograph
    if not is_linked or _is_dotted(request, image, features, outlines):
        groups = _among_edges(request, edges)
        if not (is_linked and _are_linked(groups, outlines)):
            return Found(groups, edges.points, len(edges), {}, pixels)
    method = LeastSquares() if is_auto else request.method
    groups = fit_outlines(request, method, edges.points, *outlines[1:4])
    return Found(groups, edges.points, len(edges), {}, pixels)
