"""The entry points: an image's edge points, and the outlines among them."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadfit.data.arrays import Floats
from steadfit.errors import InputError, check_number
from steadfit.images.edge_image import NX, NY, EdgeImage, X, Y
from steadfit.images.edgels.curvature_bias import correct_curvature_bias
from steadfit.images.edgels.pyramid import trace_at_best_scale
from steadfit.images.edgels.strokes import classify_picture, merge_strokes
from steadfit.images.ellipses.growth import ConicSearch
from steadfit.images.ellipses.seeds import find_conics
from steadfit.images.indices import descending_order, index_room
from steadfit.images.parallel import new_edge_image
from steadfit.images.pixels import as_pixels
from steadfit.images.segments.growth import find_segments
from steadfit.jit import Ints, Mat, Pool, Vec, hot, inline, kernel, release, vector
from steadfit.jit.arena import KEPT_BYTES
from steadfit.models.shapes.circle import Circle
from steadfit.models.shapes.ellipse import Ellipse
from steadfit.runtime.threads import available_threads

SHAPES = ("line", "circle", "ellipse")  # in the order of the kinds in `edge_image.py`
USUAL_VALUES = 10  # A budget: the working memory for each pixel of a busy photograph.
FEATURES = (None, "edges", "strokes")

_EDGE_IMAGES = Pool(new_edge_image)


@dataclasses.dataclass(frozen=True, eq=False)
class Edges:
    """An image's edge points, in order along each edge. It can be used as the array of points.

    Attributes
    ----------
    points : ndarray of shape (n, 2)
        x is the column and y the row, with pixel centres at integers.
    normals : ndarray of shape (n, 2)
        Unit vectors across the edge, towards its bright side. On a stroke, towards either side.
        A dot has none, and gets zeros.
    """

    points: Floats
    normals: Floats

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: Any) -> Any:
        return self.points[index]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.points, dtype, copy=copy)

    @property
    def shape(self) -> tuple[int, ...]:
        """(n, 2)."""
        return self.points.shape


class Outlines(NamedTuple):
    """Groups of edge points, each along one shape. `members` lists them, group after group."""

    edges: Edges
    members: NDArray[np.int64]
    ends: NDArray[np.int64]
    shapes: list[str]
    is_photograph: bool


@kernel
def _trace(traced: EdgeImage) -> None:
    # One buffer that is large enough is kept for the next image, with its pages already mapped.
    release(traced.arena, 0)
    vector(traced.arena, min(USUAL_VALUES * traced.width * traced.height, KEPT_BYTES // 8 - 64))
    release(traced.arena, 0)
    trace_at_best_scale(traced)


@kernel
def _begin_outlines(traced: EdgeImage) -> None:
    traced.members = index_room(traced.arena, traced.edgels.rows)
    traced.outline_ends = index_room(traced.arena, traced.edgels.rows)
    traced.outline_kinds = index_room(traced.arena, traced.edgels.rows)
    traced.n_members = traced.n_outlines = 0


@inline
def _members(traced: EdgeImage, k: int) -> Ints:
    return traced.members[traced.outline_ends[k - 1] if k else 0 : traced.outline_ends[k]]


@hot
def _export(traced: EdgeImage, points: Mat, normals: Mat) -> None:
    zoom, offset = traced.zoom, 0.5 * (traced.zoom - 1)
    for i in range(points.rows):
        point = traced.edgels[i + 1]
        points[i, 0], points[i, 1] = zoom * point[X] + offset, zoom * point[Y] + offset
        normals[i, 0], normals[i, 1] = point[NX], point[NY]


@hot
def _list_outlines(traced: EdgeImage, members: Ints, ends: Ints, kinds: Ints) -> None:
    """Write out the outlines, longest first, with their edgels numbered from 0."""
    sizes, count = index_room(traced.arena, traced.n_outlines), 0
    for k in range(sizes.size):
        sizes[k] = _members(traced, k).size
    order = descending_order(traced.arena, sizes)
    for place in range(order.size):
        indices = _members(traced, order[place])
        for i in range(indices.size):
            members[count + i] = indices[i] - 1
        count += indices.size
        ends[place], kinds[place] = count, traced.outline_kinds[order[place]]


@contextlib.contextmanager
def _traced(image: Any, features: str | None, threads: int | None) -> Iterator[EdgeImage]:
    """Lend a record that holds an image's edge points. Its pixels last as long as the loan."""
    if not isinstance(features, str | None) or features not in FEATURES:
        raise InputError(f'features must be "edges" or "strokes", or left out, not {features!r}.')
    check_number("threads", threads, 0, math.inf, "a count from 1 up")
    traced = _EDGE_IMAGES.take()
    traced.threads = available_threads() if threads is None else math.ceil(threads)
    pixels = traced.held = as_pixels(image)  # a helper may outlive an interrupted call
    traced.height, traced.width, traced.channels = pixels.shape
    traced.pixels = Vec(pixels.ctypes.data, -(-pixels.nbytes // 8))
    traced.is_bytes = pixels.dtype == np.uint8
    traced.is_photograph, traced.counts_once = False, features is None
    _trace(traced)
    if features != "edges":
        classify_picture(traced, features is None)
    yield traced
    traced.held = None
    _EDGE_IMAGES.give(traced)


def _edges_of(traced: EdgeImage) -> Edges:
    points, normals = (np.empty((traced.edgels.rows - 1, 2)) for _ in range(2))
    _export(traced, points, normals)
    return Edges(points, normals)


def edges(image: Any, features: str | None = None, threads: int | None = None) -> Edges:
    """Find an image's edge points, to a fraction of a pixel.

    Parameters
    ----------
    image : array, Pillow image or path
        Grey or colour, with or without alpha, of any numeric type. NaN and masked pixels are
        left out.
    features : {"edges", "strokes"}, optional
        By default a stroke up to about 5 pixels wide gives its centre line, and anything else its
        edge. "edges" gives both sides of a stroke; "strokes" gives only centre lines, of strokes up
        to about 8 pixels wide.
    threads : int, optional
        All cores by default. The result does not depend on it.

    Returns
    -------
    Edges
        The `points` and their `normals`.

    Examples
    --------
    >>> image = np.zeros((20, 20))
    >>> image[:, 8:] = 1
    >>> edges(image).points[0].round(2)
    array([7.5, 1. ])
    """
    with _traced(image, features, threads) as traced:
        correct_curvature_bias(traced)
        if features != "edges":
            merge_strokes(traced, features is None)
        return _edges_of(traced)


def find_outlines(
    image: Any, shape_names: Sequence[str], features: str | None = None, threads: int | None = None
) -> Outlines:
    """Group an image's edge points into the outlines of the named shapes, longest first."""
    for name in shape_names:
        if name not in SHAPES:
            raise InputError(f"Edges are linked into {', '.join(SHAPES)}, but not into {name}.")
    search = ConicSearch(
        circle_model=Circle.family.kernels,
        ellipse_model=Ellipse.family.kernels,
        wants_circles="circle" in shape_names,
        wants_ellipses="ellipse" in shape_names,
    )
    with _traced(image, features, threads) as traced:
        needs_conics = search.wants_circles or search.wants_ellipses or not traced.is_photograph
        if needs_conics:  # a photograph's segments do not curve, and find their own hairlines
            correct_curvature_bias(traced)
            if features != "edges":
                merge_strokes(traced, features is None)
        _begin_outlines(traced)
        if needs_conics:
            find_conics(traced, search)
        if "line" in shape_names:
            find_segments(traced)
        members = np.empty(traced.n_members, np.int64)
        ends, kinds = np.empty((2, traced.n_outlines), np.int64)
        _list_outlines(traced, members, ends, kinds)
        names = np.take(SHAPES, kinds).tolist()
        return Outlines(_edges_of(traced), members, ends, names, bool(traced.is_photograph))
