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
from steadfit.images.arcs import find_ovals
from steadfit.images.growth import Search
from steadfit.images.parallel import new_scene
from steadfit.images.pixels import as_pixels
from steadfit.images.scales import trace_at_best_scale
from steadfit.images.scene import END, KIND, NX, NY, Scene, X, Y
from steadfit.images.seeds import pack, unpack
from steadfit.images.segments import find_segments
from steadfit.images.shrinkage import undo_shrinkage
from steadfit.images.strokes import judge_picture, merge_strokes
from steadfit.jit import Mat, Pool, Vec, hot, inline, kernel, matrix, release, vector
from steadfit.jit.arena import KEPT_BYTES
from steadfit.jit.intrinsics import from_bits
from steadfit.models.shapes.circle import Circle
from steadfit.models.shapes.ellipse import Ellipse
from steadfit.numerics.order import sort
from steadfit.runtime.threads import available_threads

SHAPES = ("line", "circle", "ellipse")  # in the order of the kinds in `scene`
USUAL_VALUES = 10  # of working memory for each pixel of a busy photograph; few are touched
FEATURES = (None, "edges", "strokes")

_SCENES = Pool(new_scene)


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
def _trace(scene: Scene) -> None:
    # One buffer that is large enough is kept for the next image, with its pages already mapped.
    release(scene.arena, 0)
    vector(scene.arena, min(USUAL_VALUES * scene.width * scene.height, KEPT_BYTES // 8 - 64))
    release(scene.arena, 0)
    trace_at_best_scale(scene)


@kernel
def _begin_outlines(scene: Scene) -> None:
    scene.members = vector(scene.arena, scene.points.rows)
    scene.outlines = matrix(scene.arena, scene.points.rows, 2)
    scene.n_members = scene.n_outlines = 0


@inline
def _members(scene: Scene, k: int) -> Vec:
    return scene.members[int(scene.outlines[k - 1, END]) if k else 0 : int(scene.outlines[k, END])]


@hot
def _export(scene: Scene, points: Mat, normals: Mat) -> None:
    zoom, offset = scene.zoom, 0.5 * (scene.zoom - 1)
    for i in range(points.rows):
        point = scene.points[i + 1]
        points[i, 0], points[i, 1] = zoom * point[X] + offset, zoom * point[Y] + offset
        normals[i, 0], normals[i, 1] = point[NX], point[NY]


@hot
def _list_outlines(scene: Scene, table: Mat, members: Vec) -> None:
    """Write out the outlines, longest first. Both outputs hold the bits of integers."""
    runs, count = vector(scene.arena, scene.n_outlines), 0
    for k in range(runs.size):
        runs[k] = pack(k, k + _members(scene, k).size)
    sort(runs)
    for place in range(runs.size):
        k = unpack(runs[place])[0]
        numbers = _members(scene, k)
        for i in range(numbers.size):
            members[count + i] = from_bits(int(numbers[i]) - 1)
        count += numbers.size
        table[END, place] = from_bits(count)
        table[KIND, place] = from_bits(int(scene.outlines[k, KIND]))


@contextlib.contextmanager
def _traced(image: Any, features: str | None, threads: int | None) -> Iterator[Scene]:
    """Lend a scene that holds an image's edge points. Its pixels last as long as the loan."""
    if not isinstance(features, str | None) or features not in FEATURES:
        raise InputError(f'features must be "edges" or "strokes", or left out, not {features!r}.')
    check_number("threads", threads, 0, math.inf, "a count from 1 up")
    scene = _SCENES.take()
    scene.threads = available_threads() if threads is None else math.ceil(threads)
    pixels = scene.held = as_pixels(image)  # a helper may outlive an interrupted call
    scene.height, scene.width, scene.channels = pixels.shape
    scene.pixels = Vec(pixels.ctypes.data, -(-pixels.nbytes // 8))
    scene.is_bytes = pixels.dtype == np.uint8
    scene.is_photograph, scene.counts_once = False, features is None
    _trace(scene)
    if features != "edges":
        judge_picture(scene, features is None)
    yield scene
    scene.held = None
    _SCENES.give(scene)


def _edges_of(scene: Scene) -> Edges:
    points, normals = (np.empty((scene.points.rows - 1, 2)) for _ in range(2))
    _export(scene, points, normals)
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
    with _traced(image, features, threads) as scene:
        undo_shrinkage(scene)
        if features != "edges":
            merge_strokes(scene, features is None)
        return _edges_of(scene)


def find_outlines(
    image: Any, shape_names: Sequence[str], features: str | None = None, threads: int | None = None
) -> Outlines:
    """Group an image's edge points into the outlines of the named shapes, longest first."""
    for name in shape_names:
        if name not in SHAPES:
            raise InputError(f"Edges are linked into {', '.join(SHAPES)}, but not into {name}.")
    search = Search(
        circle_model=Circle.family.kernels,
        ellipse_model=Ellipse.family.kernels,
        wants_circles="circle" in shape_names,
        wants_ellipses="ellipse" in shape_names,
    )
    with _traced(image, features, threads) as scene:
        needs_ovals = search.wants_circles or search.wants_ellipses or not scene.is_photograph
        if needs_ovals:  # a photograph's segments do not curve, and find their own hairlines
            undo_shrinkage(scene)
            if features != "edges":
                merge_strokes(scene, features is None)
        _begin_outlines(scene)
        if needs_ovals:
            find_ovals(scene, search)
        if "line" in shape_names:
            find_segments(scene)
        table, members = (
            np.empty((2, scene.n_outlines), np.int64),
            np.empty(scene.n_members, np.int64),
        )
        _list_outlines(scene, table.view(float), members.view(float))
        names = np.take(SHAPES, table[KIND]).tolist()
        return Outlines(_edges_of(scene), members, table[END], names, bool(scene.is_photograph))
