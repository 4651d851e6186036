"""The part of space that a shape's points fill: how large it is, and which rows lie in it."""

import math

from steadfit.data.blocks import Columns, Points, load_block
from steadfit.finding.neighbours import principal_axes
from steadfit.finding.tree import CHILD, CUT, START, STOP, box_distance, diagonal, leaf_of
from steadfit.jit import Array, Mat, Struct, Vec, hot, kernel, stack, stack_matrix, stack_vector
from steadfit.methods.job import Job
from steadfit.numerics.vectors import multiply

LEAF_SIZE = 32
MARGIN = 2.5  # mean spacings by which a shape may reach beyond the last point that was sampled
LEAF_NUMBERS = 64  # the most points from which a leaf's size is measured


class Claim(Struct):
    """A shape's claim to the rows in its footprint, in its job's frame. The cheapest claim wins."""

    params: Vec
    nodes: Mat
    threshold: float
    noise: float
    price: float  # the logarithm of the noise, in the user's units
    label: float


@kernel
def set_margins(nodes: Mat, dims: int, breadth: int) -> None:
    """Store each leaf's margin as its CUT. `breadth` is 1 for a curve and 2 for a surface."""
    for index in range(nodes.rows):
        node, child = nodes[index], int(nodes[index, CHILD])
        spacing = diagonal(node, dims) / math.pow(node[STOP] - node[START], 1.0 / breadth)
        for leaf in (child, child + 1 if child else 0):
            if nodes[leaf, CHILD] == 0.0:
                nodes[leaf, CUT] = MARGIN * spacing


@kernel
def covered(nodes: Mat, coords: Mat, breadth: int) -> float:
    """The length or the area of the leaves, each taken as a box that its points fill evenly."""
    dims, whole, numbers = coords.rows, 0.0, stack_vector(LEAF_NUMBERS)
    mean, variances, axes = stack_vector(3), stack_vector(3), stack_matrix(3, 3)[:dims, :dims]
    for index in range(nodes.rows):
        count = min(int(nodes[index, STOP] - nodes[index, START]), LEAF_NUMBERS)
        if nodes[index, CHILD] == 0.0:
            for i in range(count):
                numbers[i] = nodes[index, START] + i
            principal_axes(coords, numbers[:count], mean, variances, axes)
            side = math.sqrt(12.0 * variances[0])
            whole += side * math.sqrt(12.0 * variances[1]) if breadth == 2 else side
    return whole


@hot
def _claim_block(claim: Claim, points: Points, z: Vec, near: Vec, costs: Vec, labels: Vec) -> None:
    count, coords, nodes = 0, points.coords, claim.nodes
    for i in range(z.size):
        near[count] = i
        count += abs(z[i]) <= claim.threshold
    for j in range(count):
        i = int(near[j])
        cost = 0.5 * (z[i] / claim.noise) ** 2 + claim.price
        if cost < costs[i] and (points.weight.size == 0 or points.weight[i] > 0.0):
            leaf = nodes[leaf_of(nodes, coords, i)]
            if box_distance(leaf, coords, coords.rows, i) <= (leaf[CUT] + claim.threshold) ** 2:
                costs[i], labels[i] = cost, claim.label


@kernel
def claim_rows(
    job: Job,
    claim: Claim,
    x: Array,
    weights: Array,
    sigma: Array,
    store: Mat,
    costs: Vec,
    labels: Vec,
) -> None:
    """Label the rows for which this claim is the cheapest yet. `store` is a block and two rows."""
    data, points, model = stack(Columns), stack(Points), job.model
    data.x, data.weights, data.sigma = x, weights, sigma
    data.typical_weight, data.typical_sigma = job.data.typical_weight, job.data.typical_sigma
    for first in range(0, x.rows, store.cols - 1):
        size = min(store.cols - 1, x.rows - first)
        load_block(data, model.frame, first, store[2:, :size], job.settings.by_weight, points)
        z = store[0][:size]
        model.evaluate(model, claim.params, points.coords, z, store[:0])
        if points.gain.size:
            multiply(z, z, points.gain)
        _claim_block(claim, points, z, store[1], costs[first:], labels[first:])
