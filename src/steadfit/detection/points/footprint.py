"""The part of space that a shape's points fill: how large it is, and which rows lie in it."""

import math

from steadfit.data.blocks import Columns, Points, load_block
from steadfit.detection.points.neighbours import principal_axes
from steadfit.detection.points.tree import (
    AXIS,
    CHILD,
    CUT,
    START,
    STOP,
    box_distance,
    diagonal,
    leaf_of,
)
from steadfit.jit import Array, Mat, Struct, Vec, hot, kernel, stack, stack_matrix, stack_vector
from steadfit.models.contract import Kernels
from steadfit.numerics.order import median
from steadfit.numerics.vectors import multiply

LEAF_SIZE = 32
MARGIN, IS_LOOSE = CUT, AXIS  # columns that a leaf has no other use for
REACH = 2.5  # mean spacings by which a shape may reach beyond the last point that was sampled
SPACING = (
    3.5  # median distances to a nearest neighbour: over the mean spacing, of random points too
)
GAPS = 7  # such distances that are measured for a leaf


class Claim(Struct):
    """A shape's claim to the rows in its footprint, in its job's frame. The cheapest claim wins."""

    model: Kernels
    params: Vec
    nodes: Mat
    coords: Mat  # of the tree's points
    noise: float
    price: float  # the logarithm of the noise, in the user's units
    typical_weight: float
    typical_sigma: float
    by_weight: bool


@hot
def _least_square(coords: Mat, start: int, stop: int, others: Mat, point: int) -> float:
    """The least squared distance from one of `others` to a run of points, itself apart."""
    last, least = coords.rows - 1, math.inf
    x, y, z, depth = coords[0], coords[1], coords[last], last - 1.0
    u, v, w = others[0, point], others[1, point], others[last, point]
    itself = point if others.address == coords.address else -1
    for i in range(start, stop):
        square = (x[i] - u) ** 2 + (y[i] - v) ** 2 + depth * (z[i] - w) ** 2
        least = min(least, square if i != itself else math.inf)
    return least


@kernel
def measure_leaves(nodes: Mat, coords: Mat, span: int) -> float:
    """Give each leaf its MARGIN and IS_LOOSE, and return the length or the area that they cover.

    `span` is 1 for a curve and 2 for a surface. A leaf counts as a box that its points fill
    evenly, unless they lie much closer to one another than that.
    """
    dims, whole, numbers = coords.rows, 0.0, stack_vector(LEAF_SIZE)
    mean, variances, axes = stack_vector(3), stack_vector(3), stack_matrix(3, 3)[:dims, :dims]
    gaps = stack_vector(GAPS)
    for index in range(nodes.rows):
        node, child = nodes[index], int(nodes[index, CHILD])
        first, last = int(node[START]), int(node[STOP])
        for leaf in range(child, child + 2 if child else int(nodes.rows == 1)):
            if nodes[leaf, CHILD] > 0.0:
                continue
            start, stop = int(nodes[leaf, START]), int(nodes[leaf, STOP])
            count = min(stop - start, LEAF_SIZE)
            low, high = max(start - LEAF_SIZE, first), min(stop + LEAF_SIZE, last)
            for j in range(GAPS):
                gaps[j] = _least_square(coords, low, high, coords, low + j * (high - low) // GAPS)
            close = SPACING * math.sqrt(median(gaps))
            even = diagonal(node, dims) / math.pow(last - first, 1.0 / span)
            nodes[leaf, MARGIN] = REACH * min(even, close)
            nodes[leaf, IS_LOOSE] = diagonal(nodes[leaf], dims) > 2.0 * close * count ** (
                1.0 / span
            )
            for i in range(count):
                numbers[i] = start + i
            principal_axes(coords, numbers[:count], mean, variances, axes)
            size = math.sqrt(12.0 * variances[0] * (12.0 * variances[1] if span == 2 else 1.0))
            whole += min(size, count * math.pow(close, float(span)))
    return whole


@hot
def _claim_block(
    claim: Claim,
    label: int,
    band: float,
    points: Points,
    z: Vec,
    near: Vec,
    costs: Vec,
    labels: Vec,
) -> None:
    count, coords, nodes = 0, points.coords, claim.nodes
    for i in range(z.size):
        near[count] = i
        count += abs(z[i]) <= band
    for j in range(count):
        i = int(near[j])
        cost = 0.5 * (z[i] / claim.noise) ** 2 + claim.price
        if cost < costs[i] and (points.weight.size == 0 or points.weight[i] > 0.0):
            leaf = nodes[leaf_of(nodes, coords, i)]
            reach = (leaf[MARGIN] + band) ** 2
            is_near = box_distance(leaf, coords, coords.rows, i) <= reach
            if is_near and leaf[IS_LOOSE]:
                start, stop = int(leaf[START]), int(leaf[STOP])
                is_near = _least_square(claim.coords, start, stop, coords, i) <= reach
            if is_near:
                costs[i], labels[i] = cost, label


@kernel
def claim_rows(
    claim: Claim,
    label: int,
    band: float,
    x: Array,
    weights: Array,
    sigma: Array,
    store: Mat,
    costs: Vec,
    labels: Vec,
) -> None:
    """Label the rows for which this claim is the cheapest yet. `store` is a block and two rows."""
    data, points, model = stack(Columns), stack(Points), claim.model
    data.x, data.weights, data.sigma = x, weights, sigma
    data.typical_weight, data.typical_sigma = claim.typical_weight, claim.typical_sigma
    for first in range(0, x.rows, store.cols - 1):
        size = min(store.cols - 1, x.rows - first)
        load_block(data, model.frame, first, store[2:, :size], claim.by_weight, points)
        z = store[0][:size]
        model.evaluate(model, claim.params, points.coords, z, store[:0])
        if points.gain.size:
            multiply(z, z, points.gain)
        _claim_block(claim, label, band, points, z, store[1], costs[first:], labels[first:])
