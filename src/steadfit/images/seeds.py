"""Cut chains into the straight pieces and the smooth arcs from which outlines are grown."""

import math

from steadfit.images.scene import STRENGTH, Scene, X, Y, agreement, chain_start, turn
from steadfit.jit import Mat, Vec, hot, inline, kernel, vector
from steadfit.numerics.order import sort

SHORTEST_SEED = 7  # points
STRAIGHT = 1.0  # pixels from the chord: the staircase of a line drawn without anti-aliasing
CORNER_REACH = 2  # points to either side, over which smoothing spreads a corner
CORNER = 0.45  # radians of turn over that reach, beyond the chain's own, that make a corner
LEAST_TURN = 0.4  # radians: a flatter arc says too little about its centre
STRENGTH_STEPS = 100  # to the scene's peak strength, when seeds are ranked
NUMBERS = 1 << 32  # a seed is one float, start - NUMBERS * size, so that the longest sort first
LONGEST_SEED = 1 << 20  # so that the float is exact


@inline
def pack(start: int, stop: int) -> float:
    """A run of points as one number."""
    return float(start - NUMBERS * min(stop - start, LONGEST_SEED))


@inline
def unpack(seed: float) -> tuple[int, int]:
    """The start and the stop of a run."""
    start = int(seed) & (NUMBERS - 1)
    return start, start - (int(seed) >> 32)


@hot
def _farthest_from_chord(run: Mat) -> int:
    """Where to cut a run that is not straight (Douglas and Peucker), or 0."""
    x, y = run[0, X], run[0, Y]
    dx, dy = run[run.rows - 1, X] - x, run[run.rows - 1, Y] - y
    length = math.sqrt(dx * dx + dy * dy)
    if length < 0.25 * run.rows:
        return run.rows >> 1
    cut, most = 0, STRAIGHT * length
    for i in range(1, run.rows - 1):
        distance = abs((run[i, X] - x) * dy - (run[i, Y] - y) * dx)
        cut, most = i if distance > most else cut, max(distance, most)
    return cut


@hot
def sharpest_corner(run: Mat) -> int:
    """Where a run turns most unlike the points before and after, if that is a corner; or 0."""
    cut, most, reach = 0, CORNER, CORNER_REACH
    for i in range(reach, run.rows - reach):
        a, b = run[i - reach], run[i + reach]
        before = turn(run[max(i - 3 * reach, 0)], a)
        after = turn(b, run[min(i + 3 * reach, run.rows - 1)])
        here = turn(a, b)
        here = here if agreement(a, b) > 0.0 else math.copysign(2.0, here) - here
        excess = min(abs(here - before), abs(here - after))
        cut, most = i if excess > most else cut, max(excess, most)
    return cut


@hot
def is_curved(run: Mat, least: float) -> bool:
    """Whether a run turns through more than so many radians."""
    total = 0.0
    for i in range(run.rows - 1):
        total += turn(run[i], run[i + 1])
    return abs(total) > least


@kernel
def whole_chains(scene: Scene, out: Vec) -> int:
    """List the chains that are long enough to hold a seed. Returns how many."""
    count = 0
    for chain in range(scene.chain_ends.size):
        start, stop = chain_start(scene, chain), int(scene.chain_ends[chain])
        if stop - start >= SHORTEST_SEED:
            out[count] = pack(start, stop)
            count += 1
    return count


@kernel
def push_halves(pending: Vec, count: int, start: int, cut: int, stop: int) -> int:
    """Add the parts of a run that are long enough to a list. Returns its new length."""
    pending[count] = pack(start, cut)
    count += cut - start >= SHORTEST_SEED
    pending[count] = pack(cut, stop)
    return count + (stop - cut >= SHORTEST_SEED)


@kernel
def seed_list(scene: Scene) -> Vec:
    """Room for as many seeds as the chains can hold."""
    return vector(scene.arena, scene.points.rows // SHORTEST_SEED + 2)


@kernel
def strongest_first(scene: Scene, seeds: Vec) -> Vec:
    """The seeds in order of their points' total strength."""
    order = vector(scene.arena, seeds.size)
    for s in range(seeds.size):
        (start, stop), total = unpack(seeds[s]), 0.0
        for i in range(start, stop):
            total += scene.points[i, STRENGTH]
        order[s] = pack(s, s + int(total * STRENGTH_STEPS / scene.peak_strength))
    sort(order)
    for s in range(seeds.size):
        order[s] = seeds[unpack(order[s])[0]]
    return order


@kernel
def straight_seeds(scene: Scene) -> Vec:
    """The straight pieces of all chains, strongest first."""
    pending, seeds, found = seed_list(scene), seed_list(scene), 0
    count = whole_chains(scene, pending)
    while count:
        count -= 1
        start, stop = unpack(pending[count])
        cut = _farthest_from_chord(scene.points[start:stop])
        if cut:
            count = push_halves(pending, count, start, start + cut, stop)
        else:
            seeds[found] = pending[count]
            found += 1
    return strongest_first(scene, seeds[:found])
