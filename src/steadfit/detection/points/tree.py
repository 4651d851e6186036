"""A k-d tree whose nodes are runs of points, each halved across its widest side."""

import math

from steadfit.jit import Mat, Vec, hot, inline, kernel, running_max

# The columns of a node. A leaf has no CHILD; otherwise its children are CHILD and CHILD + 1.
START, STOP, CHILD, AXIS, CUT = range(5)
LOW, HIGH = 5, 8  # the corners of the points' box, three columns each
NODE_SIZE = 11


@hot
def value_range(values: Vec) -> tuple[float, float]:
    """The least and the greatest value."""
    below = above = -math.inf
    for i in range(values.size):
        below, above = running_max(below, -values[i]), running_max(above, values[i])
    return -below, above


@inline
def _swap(values: Vec, first: int, second: int) -> None:
    values[first], values[second] = values[second], values[first]


@hot
def _partition(store: Mat, axis: int, cut: float) -> int:
    """Move the points below the cut to the front, with no branch on them. Returns their count."""
    key, x, y, z, numbers = store[axis], store[0], store[1], store[2], store[store.rows - 1]
    below, is_spatial = 0, store.rows > 3
    for i in range(key.size):
        is_below = key[i] < cut
        _swap(x, i, below)
        _swap(y, i, below)
        _swap(numbers, i, below)
        if is_spatial:
            _swap(z, i, below)
        below += is_below
    return below


@kernel
def build_tree(store: Mat, leaf_size: int, nodes: Mat) -> int:
    """Reorder a store's points into a tree, and return how many nodes it has.

    The store has a row for each of 2 or 3 coordinates and one for the points' numbers. `nodes`
    needs twice as many rows as there are points. Parents come before their children.
    """
    nodes[0, START], nodes[0, STOP] = 0.0, store.cols
    count, index = 1, 0
    while index < count:
        node, widest = nodes[index], 0.0
        start, stop = int(node[START]), int(node[STOP])
        node[CHILD] = 0.0
        for k in range(store.rows - 1):
            low, high = value_range(store[k][start:stop])
            node[LOW + k], node[HIGH + k] = low, high
            if high - low > widest:
                widest, node[AXIS], node[CUT] = high - low, k, 0.5 * low + 0.5 * high
        if stop - start > leaf_size and widest > 0.0:
            middle = start + _partition(store[:, start:stop], int(node[AXIS]), node[CUT])
            if start < middle < stop:
                node[CHILD] = count
                nodes[count, START], nodes[count, STOP] = start, middle
                nodes[count + 1, START], nodes[count + 1, STOP] = middle, stop
                count += 2
        index += 1
    return count


@inline
def diagonal(node: Vec, dims: int) -> float:
    """The length across a node's box."""
    squares = 0.0
    for k in range(dims):
        squares += (node[HIGH + k] - node[LOW + k]) ** 2
    return math.sqrt(squares)


@inline
def box_distance(node: Vec, coords: Mat, dims: int, point: int) -> float:
    """The squared distance of a point from a node's box."""
    squares = 0.0
    for k in range(dims):
        value = coords[k, point]
        gap = max(max(node[LOW + k] - value, value - node[HIGH + k]), 0.0)
        squares += gap * gap
    return squares


@inline
def leaf_of(nodes: Mat, coords: Mat, point: int) -> int:
    """The leaf in whose part of space a point lies."""
    index = 0
    while nodes[index, CHILD] > 0.0:
        is_above = coords[int(nodes[index, AXIS]), point] >= nodes[index, CUT]
        index = int(nodes[index, CHILD]) + is_above
    return index
