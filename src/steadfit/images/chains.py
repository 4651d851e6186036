"""Link edge points into chains, each to the best of the neighbours that lie ahead of it."""

import math

from steadfit.images.memory import load_cell, store_cell
from steadfit.images.parallel import count_parts, share_out
from steadfit.images.scene import (
    CELL,
    COLUMNS,
    NX,
    NY,
    STRENGTH,
    Scene,
    agreement,
    copy_point,
    distance_squared,
)
from steadfit.jit import Mat, Vec, filled, hot, inline, matrix, stack_matrix, vector
from steadfit.jit.intrinsics import from_bits, prefetch, to_bits

SURE = 1.5  # times the least strength: a chain needs one such point, which 1 in 25,000 of noise is
TURN_COST = (
    8.0  # square pixels for normals at right angles: a step of 2 costs as a turn of 50 degrees
)
LOW = 1 << 32
NO_LINK = 1e6  # above any cost
SHORTEST_CHAIN = 3
LEAST_AGREEMENT = -0.1  # neighbours' normals differ by a right angle at most, as round one pixel
OCTANT = 0.3827  # sin(22.5 degrees): a smaller part of a direction is no step
POINT_TIME = 12.0  # nanoseconds to find one link
AHEAD = 12  # points by which the map is fetched ahead of its use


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
    first, last = max(max(i, j), k), min(max(i, j), max(min(i, j), k))  # the third is seldom there
    bid = min(_bid(points, point, first), _bid(points, point, last))
    return min(bid, _bid(points, point, min(min(i, j), k))) if min(min(i, j), k) else bid


@hot
def _make_bids(scene: Scene, part: int) -> None:
    """Each point bids for the best of the three ahead of it."""
    points, cells, stride, limit = scene.points, scene.cells, scene.stride, to_bits(0.5 * NO_LINK)
    bids, size, steps = scene.scratch[0], points.rows, stack_matrix(9, 3)
    for way in range(9):  # the steps in the map: straight on, and 45 degrees to either side
        dx, dy = way % 3 - 1, way // 3 - 1
        steps[way, 0] = from_bits(dy * stride + dx)
        steps[way, 1] = from_bits(min(max(dy + dx, -1), 1) * stride + min(max(dx - dy, -1), 1))
        steps[way, 2] = from_bits(min(max(dy - dx, -1), 1) * stride + min(max(dx + dy, -1), 1))
    for i in range(size * part // scene.parts, size * (part + 1) // scene.parts):
        prefetch(cells.address + 4 * (int(points[min(i + AHEAD, size - 1), CELL]) + stride))
        point, bids[i] = points[i], 0.0
        if point[STRENGTH] == 0.0:
            continue
        tx, ty, cell = -point[NY], point[NX], int(point[CELL])
        way = 3 * (int(ty > OCTANT) - int(ty < -OCTANT)) + int(tx > OCTANT) - int(tx < -OCTANT) + 4
        ahead, left, right = to_bits(steps[way, 0]), to_bits(steps[way, 1]), to_bits(steps[way, 2])
        bid = _best_bid(points, cells, point, cell, ahead, left, right)
        if bid > limit:  # step over a gap of one pixel
            bid = _best_bid(points, cells, point, cell + ahead, ahead, left, right)
        bids[i] = from_bits(bid if bid < limit else 0)


@hot
def _link(bids: Vec, after: Vec, before: Vec) -> None:
    """Each point leads to the one that it bid for, and `before` keeps the lowest bidders."""
    for i in range(bids.size):
        bid = to_bits(bids[i])
        j = bid & (LOW - 1)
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
    scene.scratch = matrix(arena, 1, points.rows)
    share_out(scene, _make_bids, count_parts(scene, POINT_TIME * points.rows))
    _link(scene.scratch[0], after, before)
    _settle(after, before)
    copy_point(linked[0], points[0])
    for is_loop in range(2):  # what is left after the open chains
        for i in range(1, points.rows):
            if load_cell(after, i) != 0 if is_loop else _before(before, i) == 0:
                start, count = count, _follow(scene, i, after, linked, count)
                ends[chains] = count
                chains += count > start
    scene.spare, scene.points, scene.chain_ends = points, linked[:count], ends[:chains]


@inline
def is_closed(chain: Mat) -> bool:
    """Whether a chain ends beside its start."""
    return chain.rows > 4 and distance_squared(chain[0], chain[chain.rows - 1]) < 6.5
