"""Where along a shape the points support it.

The *slab* is a band about the shape with a flank on each side, together four times as wide. Clutter
and crossing shapes put a quarter of its points in the band, and the shape itself nearly all. The
slab is flattened onto the shape and cut into cells, and the support is the set of cells with the
best likelihood, less a price for each cut.
"""

import math

from steadfit.data.blocks import Points
from steadfit.detection.points.records import Field
from steadfit.detection.points.tree import CHILD, NODE_SIZE, START, STOP, build_tree
from steadfit.jit import Mat, Struct, Vec, hot, kernel, matrix, release, stack, vector
from steadfit.numerics.chance import shuffled
from steadfit.numerics.vectors import clamp, copy, copy_matrix
from steadfit.optim.job import Job
from steadfit.optim.passes import residuals_of

SLAB = 4.0  # half widths of the band
NUDGE = 1e-7  # of the frame's unit: the step of a finite difference
LEAST_COSINE = 0.8  # between a point's normal and the shape's: 37 degrees
CUT_PRICE = 2.0  # nats: the choice to cut, and of what each side is, less the cuts that tie
PURITIES = 0.45, 0.95  # the range of the share in the band that a supporting cell is taken to have
FINEST_CELLS = 1024  # a large slab is cut no finer than into about this many cells
IN_BAND, ABOVE, BELOW, CONTRARY = range(4)  # a contrary point is in the band, with another normal
KINDS = 4


class Support(Struct):
    """The slab's points in the supporting cells, how many are of each kind, and the cuts made."""

    numbers: Vec
    kinds: Vec
    counts: Vec
    cuts: int


@hot
def gather(target: Vec, source: Vec, numbers: Vec) -> None:
    """target = source[numbers]."""
    for i in range(numbers.size):
        target[i] = source[int(numbers[i])]


@kernel
def take_points(job: Job, points: Points, numbers: Vec, out: Points) -> None:
    """Copy the points with these numbers."""
    out.coords = matrix(job.arena, points.coords.rows, numbers.size)
    for k in range(points.coords.rows):
        gather(out.coords[k], points.coords[k], numbers)
    out.weight, out.gain = vector(job.arena, numbers.size), vector(job.arena, numbers.size)
    gather(out.weight, points.weight, numbers)
    gather(out.gain, points.gain, numbers)


@kernel
def draw_numbers(job: Job, numbers: Vec, most: int) -> Vec:
    """At most so many of the numbers, in random order: methods look at the first points first."""
    chosen = vector(job.arena, min(most, numbers.size))
    for i in range(chosen.size):
        chosen[i] = numbers[shuffled(i, numbers.size, job.problem.settings.seed)]
    return chosen


@hot
def _shift(values: Vec, source: Vec, amount: float) -> None:
    for i in range(values.size):
        values[i] = source[i] + amount


@hot
def _slope(values: Vec, base: Vec) -> None:
    for i in range(values.size):
        values[i] = max(min((values[i] - base[i]) * (1.0 / NUDGE), 1.0), -1.0)


@kernel
def shape_normals(job: Job, points: Points, params: Vec, residuals: Vec, normals: Mat) -> None:
    """The points' residuals, and the direction in which each grows."""
    top = job.arena.top
    kept = vector(job.arena, residuals.size)
    residuals_of(job, points, params, residuals)
    for k in range(normals.rows):
        copy(kept, points.coords[k])
        _shift(points.coords[k], kept, NUDGE)
        residuals_of(job, points, params, normals[k])
        _slope(normals[k], residuals)
        copy(points.coords[k], kept)
    release(job.arena, top)


@hot
def _slab_numbers(field: Field, z: Vec, reach: float, numbers: Vec) -> int:
    count, is_free = 0, field.is_free
    for i in range(z.size):
        numbers[count] = i
        count += (abs(z[i]) <= reach) & is_free[i]
    return count


@hot
def _classify(field: Field, numbers: Vec, z: Vec, normals: Mat, band: float, kinds: Vec) -> None:
    """`normals` are the shape's. Along a curve in space the points' own mean nothing."""
    for i in range(numbers.size):
        point, along, length = int(numbers[i]), 0.0, 0.0
        for k in range(normals.rows):
            along += normals[k, i] * field.normals[k, point]
            length += field.normals[k, point] ** 2
        inner = CONTRARY if (length > 0.5) & (abs(along) < LEAST_COSINE) else IN_BAND
        kinds[i] = inner if abs(z[point]) <= band else (ABOVE if z[point] > 0.0 else BELOW)


@hot
def _flatten(store: Mat, residuals: Vec, normals: Mat) -> None:
    for k in range(normals.rows):
        values, normal = store[k], normals[k]
        for i in range(values.size):
            values[i] -= residuals[i] * normal[i]
    numbers = store[normals.rows]
    for i in range(numbers.size):
        numbers[i] = i


@kernel
def _choose_cells(job: Job, nodes: Mat, order: Vec, kinds: Vec, purity: float, out: Support) -> int:
    """Prune the tree from the leaves up, then list the points of the cells that support."""
    whole, best = vector(job.arena, nodes.rows), vector(job.arena, nodes.rows)
    inside, outside = math.log(SLAB * purity), math.log((1.0 - purity) / (1.0 - 1.0 / SLAB))
    for index in range(nodes.rows - 1, -1, -1):
        child, gain, parted = int(nodes[index, CHILD]), 0.0, 0.0
        if child:
            gain = whole[child] + whole[child + 1]
            parted = best[child] + best[child + 1] - CUT_PRICE
        else:
            for i in range(int(nodes[index, START]), int(nodes[index, STOP])):
                kind = kinds[int(order[i])]
                gain += inside if kind == IN_BAND else (outside if kind != CONTRARY else -inside)
        whole[index], best[index] = gain, max(max(gain, parted), 0.0)
    pending, top, count = vector(job.arena, nodes.rows), 1, 0
    pending[0], out.cuts = 0.0, 0
    while top:
        top -= 1
        index = int(pending[top])
        if best[index] > max(whole[index], 0.0):
            pending[top], pending[top + 1] = nodes[index, CHILD], nodes[index, CHILD] + 1.0
            top, out.cuts = top + 2, out.cuts + 1
        elif whole[index] > 0.0:
            for i in range(int(nodes[index, START]), int(nodes[index, STOP])):
                out.numbers[count] = order[i]
                count += 1
    return count


@kernel
def find_support(
    job: Job, field: Field, params: Vec, z: Vec, band: float, purity: float, out: Support
) -> None:
    """The support among the free points, whose standardised residuals are `z`."""
    arena, dims, slab = job.arena, job.problem.model.dims, stack(Points)
    numbers = vector(arena, z.size + 1)
    size = _slab_numbers(field, z, SLAB * band, numbers)
    numbers, kinds, residuals = numbers[:size], vector(arena, size), vector(arena, size)
    out.numbers, out.kinds = vector(arena, size), vector(arena, size)
    for kind in range(KINDS):
        out.counts[kind] = 0.0
    if size == 0:
        return
    take_points(job, field.points, numbers, slab)
    normals, store = matrix(arena, dims, size), matrix(arena, dims + 1, size)
    shape_normals(job, slab, params, residuals, normals)
    _classify(field, numbers, z, normals[: field.normals.rows], band, kinds)
    copy_matrix(store[:dims], slab.coords)
    _flatten(store, residuals, normals)
    nodes = matrix(arena, 2 * size, NODE_SIZE)
    nodes = nodes[: build_tree(store, 3 + 2 * size // FINEST_CELLS, nodes)]
    purity = clamp(purity, PURITIES[0], PURITIES[1])
    count = _choose_cells(job, nodes, store[dims], kinds, purity, out)
    out.numbers, out.kinds = out.numbers[:count], out.kinds[:count]
    for i in range(count):
        place = int(out.numbers[i])
        out.numbers[i], out.kinds[i] = numbers[place], kinds[place]
        out.counts[int(kinds[place])] += 1.0
