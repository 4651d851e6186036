"""Choose the arcs, and the pairs of arcs, from which circles and ellipses are grown."""

from steadfit.images.chains import is_closed
from steadfit.images.evidence import faint_strength
from steadfit.images.growth import Search, try_seed
from steadfit.images.neighbours import OVAL_COLUMNS
from steadfit.images.ovals import fit_oval, scatter_of
from steadfit.images.scene import (
    CLAIMED,
    OWNER,
    STRENGTH,
    Scene,
    X,
    Y,
    chain_start,
    distance_squared,
)
from steadfit.images.seeds import (
    LEAST_TURN,
    SHORTEST_SEED,
    is_curved,
    pack,
    push_halves,
    seed_list,
    sharpest_corner,
    strongest_first,
    unpack,
    whole_chains,
)
from steadfit.jit import Mat, Vec, inline, kernel, matrix, vector

SEED_SCATTER = 0.45  # pixels: above the 0.29 of rounding to whole pixels
FINE_SCATTER = 0.3  # in a photograph, which has no such rounding: more is two outlines that merge
LOOP_SCATTER = 0.9  # for a closed chain: blur blunts the tips of a thin ellipse
SHORTEST_OPEN, SHORTEST_FAINT_SEED = 10, 16  # points: a photograph is full of shorter arcs
SHORTEST_PAIRED = 12  # points
LONG_ARC = 30  # points, which are seldom an arc by chance
ROUGH_TURN = 2.0  # radians: a third of an outline, which places it in spite of noise
MOST_PAIRED = 48  # the strongest arcs that are left over; the cost grows with the square


@kernel
def _free_points(scene: Scene, start: int, stop: int, out: Vec) -> Vec:
    count = 0
    for i in range(start, stop):
        out[count] = i
        count += scene.points[i, OWNER] != CLAIMED
    return out[:count]


@kernel
def _is_arc(scene: Scene, search: Search, start: int, stop: int) -> bool:
    run, numbers = scene.points[start:stop], _free_points(scene, start, stop, search.seed)
    oval, most = search.circle, FINE_SCATTER if scene.is_photograph else SEED_SCATTER
    for model in search.circle_model, search.ellipse_model:
        if fit_oval(scene, model, numbers, oval) and scatter_of(oval, run) < most:
            return True
        most = LOOP_SCATTER if is_closed(run) else most
    return False


@kernel
def _is_texture(run: Mat, faint: float) -> bool:
    total = 0.0
    for i in range(run.rows if run.rows < SHORTEST_FAINT_SEED else 0):
        total += run[i, STRENGTH]
    return 0.0 < total < faint * run.rows or (run.rows < SHORTEST_OPEN and not is_closed(run))


@kernel
def _arc_seeds(scene: Scene, search: Search) -> Vec:
    """The pieces of chains that a circle or an ellipse fits, strongest first."""
    pending, seeds, found = seed_list(scene), seed_list(scene), 0
    count, faint = whole_chains(scene, pending), faint_strength(scene, True)
    while count:
        count -= 1
        start, stop = unpack(pending[count])
        run = scene.points[start:stop]
        if scene.is_photograph and _is_texture(run, faint):
            continue
        cut = sharpest_corner(run)  # the tip of a thin ellipse can pass for one
        if (
            (cut == 0 or is_closed(run))
            and is_curved(run, LEAST_TURN)
            and _is_arc(scene, search, start, stop)
        ):
            seeds[found] = pack(start, stop)
            found += 1
        else:
            count = push_halves(pending, count, start, start + (cut or run.rows >> 1), stop)
    return strongest_first(scene, seeds[:found])


@kernel
def _seed_points(scene: Scene, seed: float, out: Vec) -> Vec:
    """A seed's free points, or none if too few are left."""
    start, stop = unpack(seed)
    numbers = _free_points(scene, start, stop, out)
    return numbers if numbers.size >= max(SHORTEST_SEED, (stop - start) >> 1) else numbers[:0]


@kernel
def _try_arcs(scene: Scene, search: Search, seeds: Vec, near_misses: Vec) -> Vec:
    """Grow each seed. Returns those that gathered enough of an oval, yet did not show one."""
    count = 0
    for s in range(seeds.size):
        numbers, before = _seed_points(scene, seeds[s], search.seed), scene.n_outlines
        if numbers.size:
            start, stop = unpack(seeds[s])
            is_loop = numbers.size == stop - start and is_closed(scene.points[start:stop])
            try_seed(scene, search, numbers, is_loop)
            near_misses[count] = seeds[s]
            count += scene.n_outlines == before and (
                search.circle.is_partial or search.ellipse.is_partial
            )
    return near_misses[:count]


@inline
def _run(scene: Scene, seed: float) -> Mat:
    start, stop = unpack(seed)
    return scene.points[start:stop]


@inline
def _faces(arc: Mat, other: Mat) -> bool:
    """Whether the middle of another arc lies on the hollow side of this one's chord."""
    first, last, own, far = arc[0], arc[arc.rows - 1], arc[arc.rows >> 1], other[other.rows >> 1]
    dx, dy = last[X] - first[X], last[Y] - first[Y]
    bulge = (own[X] - first[X]) * dy - (own[Y] - first[Y]) * dx
    return bulge * ((far[X] - first[X]) * dy - (far[Y] - first[Y]) * dx) < 0.0


@kernel
def _try_pair(scene: Scene, search: Search, one: float, other: float) -> None:
    a, b, oval = _run(scene, one), _run(scene, other), search.circle
    reach = (a.rows + b.rows) * (2 if min(a.rows, b.rows) > LONG_ARC else 1)
    is_near = distance_squared(a[a.rows >> 1], b[b.rows >> 1]) < reach**2
    if not (is_near and _faces(a, b) and _faces(b, a)):
        return
    first = _seed_points(scene, one, search.seed).size
    numbers = search.seed[: first + _seed_points(scene, other, search.seed[first:]).size]
    model = search.ellipse_model if search.wants_ellipses else search.circle_model
    is_fitted = 0 < first < numbers.size and fit_oval(scene, model, numbers, oval)
    if is_fitted and max(scatter_of(oval, a), scatter_of(oval, b)) < SEED_SCATTER:
        try_seed(scene, search, numbers, False)


@kernel
def _try_pairs(scene: Scene, search: Search, seeds: Vec) -> None:
    """Two arcs can place an oval when neither reaches the other alone."""
    count = 0
    for s in range(seeds.size):
        if (
            count < MOST_PAIRED
            and _seed_points(scene, seeds[s], search.seed).size >= SHORTEST_PAIRED
        ):
            seeds[count] = seeds[s]
            count += 1
    for j in range(count):
        for i in range(j):
            _try_pair(scene, search, seeds[i], seeds[j])


@kernel
def _try_rough_chains(scene: Scene, search: Search) -> None:
    """Noise cuts an outline into arcs that are too short to place it, but its whole chain can."""
    for chain in range(scene.chain_ends.size):
        start, stop = chain_start(scene, chain), int(scene.chain_ends[chain])
        run, oval = scene.points[start:stop], search.circle
        if run.rows < LONG_ARC or not is_curved(run, ROUGH_TURN):
            continue
        numbers = _seed_points(scene, pack(start, stop), search.seed)
        is_fitted = numbers.size > 0 and fit_oval(scene, search.ellipse_model, numbers, oval)
        if is_fitted and scatter_of(oval, run) < LOOP_SCATTER:
            try_seed(scene, search, numbers, False)


@kernel
def find_ovals(scene: Scene, search: Search) -> None:
    """Add the scene's circles and ellipses to its outlines."""
    search.seed = vector(scene.arena, scene.points.rows)
    search.circle.numbers = vector(scene.arena, scene.points.rows)
    search.ellipse.numbers = vector(scene.arena, scene.points.rows)
    seeds = _arc_seeds(scene, search)
    scene.ovals = matrix(scene.arena, scene.outlines.rows, OVAL_COLUMNS)
    near_misses = _try_arcs(scene, search, seeds, vector(scene.arena, seeds.size))
    if scene.n_outlines:  # what hides the rest of one may have been found since
        _try_arcs(scene, search, near_misses, near_misses)
    _try_pairs(scene, search, seeds)
    _try_rough_chains(scene, search)
