"""The points that one round of the search looks at, with their neighbours and normals."""

import numpy as np
from numpy.typing import NDArray

from steadfit.data.arrays import Floats, Rows
from steadfit.detection.points.neighbours import NEIGHBOURS, cut_long_links, survey
from steadfit.detection.points.tree import CHILD, NODE_SIZE, START, STOP, build_tree
from steadfit.runtime.threads import in_parts

Numbers = NDArray[np.intp]
LEAF_SIZE = 16  # the quickest for a search of 12 neighbours


def make_tree(coords: Floats, leaf_size: int) -> tuple[Floats, Floats]:
    """A tree's nodes, and its store: `coords` and then the points' numbers, reordered."""
    store = np.empty((len(coords) + 1, coords.shape[1]))
    store[:-1], store[-1] = coords, np.arange(coords.shape[1])
    nodes = np.empty((2 * coords.shape[1], NODE_SIZE))
    return nodes[: build_tree(store, leaf_size, nodes)], store


def _distinct(points: Floats) -> Numbers:
    """The first of each set of equal points."""
    bits = (points + 0.0).view(np.uint64)
    key = np.zeros(len(points), np.uint64)
    for column in bits.T:  # a 64-bit hash, which 30,000 points share by chance once in 10^10 runs
        key = (key ^ column ^ (column >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(32)
    return np.unique(key, return_index=True)[1]


class Scene:
    """Some rows, each place once, in the order of a tree. Coordinates are the user's.

    Attributes
    ----------
    numbers : ndarray
        The rows' numbers.
    coords, normals : ndarray
        One row for each axis.
    thickness : ndarray
        The deviation across each point's neighbours if they are thin, else infinity.
    """

    def __init__(self, rows: Rows, numbers: Numbers, normals: Floats | None, threads: int) -> None:
        points = rows.x.take(numbers, axis=0).astype(float, copy=False)
        kept = _distinct(points)
        nodes, store = make_tree(points[kept].T, LEAF_SIZE)
        self.coords, self.numbers = store[:-1], numbers[kept[store[-1].astype(np.intp)]]
        size = len(self.numbers)
        self.links, self.normals = np.empty((size, min(NEIGHBOURS, size))), np.empty_like(store[1:])
        sizes = np.empty((2, size))
        self.thickness, self.has_normals = sizes[1], normals is not None

        def work(start: int, stop: int) -> None:
            survey(nodes, self.coords, start, stop, self.links, sizes, self.normals)

        in_parts(work, size, threads, 2000)
        cut_long_links(self.coords, sizes[0], self.links)
        if normals is not None:
            given = normals[self.numbers].T
            length = np.linalg.norm(given, axis=0)
            np.divide(given, length, out=self.normals, where=np.isfinite(length) & (length > 0))
        self.is_free = np.ones(size, bool)

    def neighbourhoods(self, size: int) -> tuple[Floats, Floats]:
        """The free points' numbers, and the start and stop of runs of at most `size` near ones."""
        free = np.flatnonzero(self.is_free)
        nodes, store = make_tree(self.coords[:, free], size)
        bounds = nodes[nodes[:, CHILD] == 0][:, [START, STOP]]
        # The fullest first, since they are the likeliest to hold a large shape.
        bounds = bounds[np.argsort(bounds[:, 0] - bounds[:, 1], kind="stable")]
        return free[store[-1].astype(np.intp)].astype(float), np.ascontiguousarray(bounds)
