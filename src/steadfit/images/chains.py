"""Link edge points into chains, by walking along the edge from the strongest points first."""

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
    replace_points,
    turn,
)
from steadfit.jit import Mat, Vec, filled, hot, inline, kernel, matrix, vector

SEED_MULTIPLES = (12.0, 4.0, 1.5)  # of the least strength; noise passes the last once in 25,000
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


@inline
def _cost(point: Vec, other: Vec) -> float:
    """How poor a link is: long, or between normals that differ."""
    cosine = agreement(point, other)
    cost = distance_squared(point, other) + 8.0 * (1.0 - cosine)
    return cost if cosine > LEAST_AGREEMENT else math.inf


@inline
def _best_of_three(points: Mat, cells: int, point: Vec, a: int, b: int, c: int) -> int:
    i, j, k = load_cell(cells, a), load_cell(cells, b), load_cell(cells, c)
    first, second, third = _cost(point, points[i]), _cost(point, points[j]), _cost(point, points[k])
    best, least = j if second < first else i, min(first, second)
    best = k if third < least else best
    return best if min(least, third) < math.inf else 0


@hot
def _walk(scene: Scene, seed: int, sense: float, out: Vec) -> int:
    """List the points that follow a seed, taking each out of the map. Returns how many."""
    points, cells, stride, current, count = scene.points, scene.cells, scene.stride, seed, 0
    while True:
        point = points[current]
        tx, ty, cell = -sense * point[NY], sense * point[NX], int(point[CELL])
        dx, dy = int(tx > OCTANT) - int(tx < -OCTANT), int(ty > OCTANT) - int(ty < -OCTANT)
        ahead = dy * stride + dx
        left = min(max(dy + dx, -1), 1) * stride + min(max(dx - dy, -1), 1)
        right = min(max(dy - dx, -1), 1) * stride + min(max(dx + dy, -1), 1)
        current = _best_of_three(points, cells, point, cell + ahead, cell + left, cell + right)
        if current == 0:  # step over a gap of one pixel
            cell += ahead
            current = _best_of_three(points, cells, point, cell + ahead, cell + left, cell + right)
            if current == 0:
                return count
        store_cell(cells, int(points[current, CELL]), 0)
        out[count] = current
        count += 1


@kernel
def link_chains(scene: Scene) -> None:
    """Put the points in order along chains, and drop those that belong to none."""
    points, arena = scene.points, scene.arena
    linked, ends = matrix(arena, points.rows, COLUMNS), vector(arena, points.rows)
    path, count, chains = vector(arena, points.rows), 1, 0
    _drop_echoes(scene)
    for multiple in SEED_MULTIPLES:
        least = multiple * scene.least_strength
        for seed in range(1, points.rows):
            if points[seed, STRENGTH] < least or not load_cell(
                scene.cells, int(points[seed, CELL])
            ):
                continue
            store_cell(scene.cells, int(points[seed, CELL]), 0)
            behind = _walk(scene, seed, -1.0, path)
            path[behind] = seed
            size = behind + 1 + _walk(scene, seed, 1.0, path[behind + 1 :])
            if size >= SHORTEST_CHAIN:
                for k in range(size):
                    source = path[behind - 1 - k] if k < behind else path[k]
                    copy_point(linked[count + k], points[int(source)])
                count += size
                ends[chains] = count
                chains += 1
    replace_points(scene, linked[:count], ends[:chains])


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
