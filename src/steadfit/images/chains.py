"""Link edge points into chains, each to the best of the neighbours that lie ahead of it."""

import math

from steadfit.images.memory import load_cell, store_cell
from steadfit.images.scene import (
    BLUR,
    CELL,
    COLUMNS,
    FREE,
    NX,
    NY,
    OWNER,
    STRENGTH,
    Scene,
    X,
    Y,
    agreement,
    chain_start,
    copy_point,
    distance_squared,
    turn,
)
from steadfit.jit import Mat, Vec, filled, hot, inline, kernel, matrix, vector
from steadfit.jit.intrinsics import from_bits, to_bits

SURE = 1.5  # times the least strength: a chain needs one such point, which 1 in 25,000 of noise is
TURN_COST = (
    8.0  # square pixels for normals at right angles: a step of 2 costs as a turn of 50 degrees
)
LOW = 1 << 32
NO_LINK = 1e6  # above any cost
SHORTEST_CHAIN = 3
LEAST_AGREEMENT = -0.1  # neighbours' normals differ by a right angle at most, as round one pixel
OCTANT = 0.3827  # sin(22.5 degrees): a smaller part of a direction is no step
BLOCK_SIZE = 4  # pixels; with the blocks round it, the reach of JPEG ringing and sharpening halos
ECHO = 0.06  # of the strongest gradient nearby: JPEG ringing at quality 50 stays below this
CURVATURE_REACH = 3  # points to either side, between which the turn of the normal is measured
DIFFERENCE_BLUR = 0.2  # square pixels that a central difference adds across an edge, not along it
MOST_SHIFT = 0.4  # pixels; the correction is of first order, and does not hold at a corner


@inline
def _block(point: Vec, columns: int) -> int:
    return (int(point[Y] / BLOCK_SIZE) + 1) * columns + int(point[X] / BLOCK_SIZE) + 1


@hot
def _spread_maxima(values: Vec, step: int, out: Vec) -> None:
    for i in range(values.size - 2 * step):
        out[i + step] = max(max(values[i], values[i + step]), values[i + 2 * step])


@kernel
def _drop_echoes(scene: Scene) -> None:
    """Take out of the map the faint points that lie beside far stronger ones."""
    points, columns = scene.points, scene.width // BLOCK_SIZE + 3
    size = columns * (scene.height // BLOCK_SIZE + 3)
    strongest, wider = filled(scene.arena, size, 0.0), filled(scene.arena, size, 0.0)
    for i in range(1, points.rows):
        block = _block(points[i], columns)
        strongest[block] = max(strongest[block], points[i, STRENGTH])
    _spread_maxima(strongest, 1, wider)
    _spread_maxima(wider, columns, strongest)
    for i in range(1, points.rows):
        if points[i, STRENGTH] < ECHO * strongest[_block(points[i], columns)]:
            store_cell(scene.cells, int(points[i, CELL]), 0)
            points[i, STRENGTH] = 0.0


@inline
def _bid(points: Mat, point: Vec, number: int) -> int:
    """A link's cost in the high half of a word, and the point that it leads to in the low half.

    A link is poor if it is long, or between normals that differ.
    """
    cosine = agreement(point, points[number])
    cost = distance_squared(point, points[number]) + TURN_COST * (1.0 - cosine)
    cost += NO_LINK * (cosine < LEAST_AGREEMENT)
    return (to_bits(abs(cost)) & -LOW) | number


@inline
def _best_bid(points: Mat, cells: Vec, point: Vec, cell: int, a: int, b: int, c: int) -> int:
    i, j, k = load_cell(cells, cell + a), load_cell(cells, cell + b), load_cell(cells, cell + c)
    return min(min(_bid(points, point, i), _bid(points, point, j)), _bid(points, point, k))


@hot
def _link(scene: Scene, after: Vec, before: Vec) -> None:
    """Each point bids for the best of the three ahead. `before` keeps the lowest bidders."""
    points, cells, stride, limit = scene.points, scene.cells, scene.stride, to_bits(0.5 * NO_LINK)
    for i in range(1, points.rows):
        point = points[i]
        if point[STRENGTH] == 0.0:
            continue
        tx, ty, cell = -point[NY], point[NX], int(point[CELL])
        dx, dy = int(tx > OCTANT) - int(tx < -OCTANT), int(ty > OCTANT) - int(ty < -OCTANT)
        ahead = dy * stride + dx
        left = min(max(dy + dx, -1), 1) * stride + min(max(dx - dy, -1), 1)
        right = min(max(dy - dx, -1), 1) * stride + min(max(dx + dy, -1), 1)
        bid = _best_bid(points, cells, point, cell, ahead, left, right)
        if bid > limit:  # step over a gap of one pixel
            bid = _best_bid(points, cells, point, cell + ahead, ahead, left, right)
        j = bid & (LOW - 1) if bid < limit else 0
        store_cell(after, i, j)
        before[j] = from_bits(min(to_bits(before[j]), (bid & -LOW) | i))


@inline
def _before(before: Vec, number: int) -> int:
    return to_bits(before[number]) & (LOW - 1)


@hot
def _settle(after: Vec, before: Vec) -> None:
    """A point that was outbid by one with nothing behind it leads to that one. Others end there."""
    before[0] = 0.0
    for i in range(1, before.size):
        winner = _before(before, load_cell(after, i))
        if (winner != i) & (winner != 0):
            is_free = _before(before, winner) == 0
            store_cell(after, i, winner if is_free else 0)
            before[winner] = from_bits(i) if is_free else before[winner]


@hot
def _follow(scene: Scene, first: int, after: Vec, linked: Mat, count: int) -> int:
    """Copy a chain out, undoing its links. Returns the new count, if the chain is worth keeping."""
    points, cells, start, current, strongest = scene.points, scene.cells, count, first, 0.0
    while True:
        copy_point(linked[count], points[current])
        store_cell(cells, int(points[current, CELL]), count)
        strongest, following = max(strongest, points[current, STRENGTH]), load_cell(after, current)
        store_cell(after, current, 0)
        count, current = count + 1, following
        if (current == 0) | (current == first):
            break
    if count - start >= SHORTEST_CHAIN and strongest > SURE * scene.least_strength:
        return count
    for i in range(start, count):
        store_cell(cells, int(linked[i, CELL]), 0)
    return start


@hot
def link_chains(scene: Scene) -> None:
    """Put the points in order along chains, and drop those that belong to none."""
    points, arena, count, chains = scene.points, scene.arena, 1, 0
    linked, ends = matrix(arena, points.rows, COLUMNS), vector(arena, points.rows)
    after = filled(arena, (points.rows + 1) >> 1, 0.0)
    before = filled(arena, points.rows, math.inf)
    _drop_echoes(scene)
    _link(scene, after, before)
    _settle(after, before)
    copy_point(linked[0], points[0])
    for is_loop in range(2):  # what is left after the open chains
        for i in range(1, points.rows):
            if load_cell(after, i) != 0 if is_loop else _before(before, i) == 0:
                start, count = count, _follow(scene, i, after, linked, count)
                ends[chains] = count
                chains += count > start
    scene.points, scene.chain_ends = linked[:count], ends[:chains]


@inline
def is_closed(chain: Mat) -> bool:
    """Whether a chain ends beside its start."""
    return chain.rows > 4 and distance_squared(chain[0], chain[chain.rows - 1]) < 6.5


@hot
def _unshrink(chain: Mat, shifts: Vec) -> None:
    size, is_loop, blur = chain.rows, is_closed(chain), 0.0
    for i in range(size):
        blur += 1.0 / chain[i, BLUR]  # the inverse is what noise leaves unbiased
    blur = size / blur - DIFFERENCE_BLUR
    for i in range(size):
        before, after = i - CURVATURE_REACH, i + CURVATURE_REACH
        if before < 0:
            before = before + size if is_loop else 0
        if after >= size:
            after = after - size if is_loop else size - 1
        a, b = chain[before], chain[after]
        # On a circle, the normal changes by the chord over the radius.
        change = math.sqrt(max(2.0 - 2.0 * agreement(a, b), 0.0) / (distance_squared(a, b) + 1e-9))
        shifts[i] = math.copysign(min(0.5 * blur * change, MOST_SHIFT), turn(a, b))
    for i in range(size):
        chain[i, X] += shifts[i] * chain[i, NX]
        chain[i, Y] += shifts[i] * chain[i, NY]
        chain[i, OWNER] = FREE


@kernel
def undo_shrinkage(scene: Scene) -> None:
    """Blur draws a curved edge inwards by variance * curvature / 2. Move the points back."""
    shifts = vector(scene.arena, scene.points.rows)
    for chain in range(scene.chain_ends.size):
        _unshrink(scene.points[chain_start(scene, chain) : int(scene.chain_ends[chain])], shifts)
