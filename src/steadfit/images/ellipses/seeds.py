"""Arc-based ellipse detection: choose the arcs, and pairs of arcs, that conics are grown from.

As in EDCircles (Akinlar and Topal, 2013), the seeds are the pieces of chains that a conic fits.
Those that lead nowhere alone are tried in pairs that face each other.
"""

from steadfit.images.edge_image import (
    CLAIMED,
    OWNER,
    STRENGTH,
    EdgeImage,
    X,
    Y,
    chain_start,
    distance_squared,
)
from steadfit.images.edgels.linking import is_closed
from steadfit.images.ellipses.conic import fit_conic, scatter_of
from steadfit.images.ellipses.duplicates import CONIC_COLUMNS
from steadfit.images.ellipses.growth import ConicSearch, try_seed
from steadfit.images.indices import index_room
from steadfit.images.splitting import (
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
from steadfit.images.validation import faint_strength
from steadfit.jit import Ints, Mat, inline, kernel, matrix

MOST_PAIRED = 48  # A budget: only the strongest arcs are paired, since the cost is quadratic.
SEED_SCATTER = 0.45  # Derived: the RMS distance from a conic is 0.29 after rounding to pixels.

# Tuned. Lengths are in edgels.
FINE_SCATTER = 0.3  # A photograph has no such rounding, and more is two outlines that merge.
LOOP_SCATTER = 0.9  # A closed chain may have more, since blur blunts the tips of a thin ellipse.
SHORTEST_OPEN, SHORTEST_FAINT_SEED = 10, 16  # A photograph is full of shorter arcs.
SHORTEST_PAIRED = 12
LONG_ARC = 30  # So many are seldom an arc by chance.
ROUGH_TURN = 2.0  # A chain that turns by so many radians places a conic in spite of noise.


@kernel
def _free_edgels(image: EdgeImage, start: int, stop: int, out: Ints) -> Ints:
    count = 0
    for i in range(start, stop):
        out[count] = i
        count += image.edgels[i, OWNER] != CLAIMED
    return out[:count]


@kernel
def _is_arc(image: EdgeImage, search: ConicSearch, start: int, stop: int) -> bool:
    run, indices = image.edgels[start:stop], _free_edgels(image, start, stop, search.seed)
    conic, most = search.circle, FINE_SCATTER if image.is_photograph else SEED_SCATTER
    for model in search.circle_model, search.ellipse_model:
        if fit_conic(image, model, indices, conic) and scatter_of(conic, run) < most:
            return True
        most = LOOP_SCATTER if is_closed(run) else most
    return False


@kernel
def _is_texture(run: Mat, faint: float) -> bool:
    """Whether a run is too short to be worth trying, or short and faint."""
    if run.rows >= SHORTEST_FAINT_SEED:
        return False
    total = 0.0
    for i in range(run.rows):
        total += run[i, STRENGTH]
    return 0.0 < total < faint * run.rows or (run.rows < SHORTEST_OPEN and not is_closed(run))


@kernel
def _arc_seeds(image: EdgeImage, search: ConicSearch) -> Ints:
    """The pieces of chains that a circle or an ellipse fits, strongest first."""
    pending, seeds, found = seed_list(image), seed_list(image), 0
    count, faint = whole_chains(image, pending), faint_strength(image, True)
    while count:
        count -= 1
        start, stop = unpack(pending[count])
        run = image.edgels[start:stop]
        if image.is_photograph and _is_texture(run, faint):
            continue
        cut = sharpest_corner(run)  # the tip of a thin ellipse can pass for one
        if (
            (cut == 0 or is_closed(run))
            and is_curved(run, LEAST_TURN)
            and _is_arc(image, search, start, stop)
        ):
            seeds[found] = pack(start, stop)
            found += 1
        else:
            count = push_halves(
                pending, count, start, start + (cut or run.rows >> 1), stop, SHORTEST_SEED
            )
    return strongest_first(image, seeds[:found])


@kernel
def _seed_edgels(image: EdgeImage, seed: int, out: Ints) -> Ints:
    """A seed's free edgels, or none if too few are left."""
    start, stop = unpack(seed)
    indices = _free_edgels(image, start, stop, out)
    return indices if indices.size >= max(SHORTEST_SEED, (stop - start) >> 1) else indices[:0]


@kernel
def _try_arcs(image: EdgeImage, search: ConicSearch, seeds: Ints, near_misses: Ints) -> Ints:
    """Grow each seed. Returns those that gathered enough of a conic, yet did not show one."""
    count = 0
    for s in range(seeds.size):
        indices, before = _seed_edgels(image, seeds[s], search.seed), image.n_outlines
        if indices.size:
            start, stop = unpack(seeds[s])
            is_loop = indices.size == stop - start and is_closed(image.edgels[start:stop])
            try_seed(image, search, indices, is_loop)
            near_misses[count] = seeds[s]
            count += image.n_outlines == before and (
                search.circle.is_partial or search.ellipse.is_partial
            )
    return near_misses[:count]


@inline
def _run(image: EdgeImage, seed: int) -> Mat:
    start, stop = unpack(seed)
    return image.edgels[start:stop]


@inline
def _faces(arc: Mat, other: Mat) -> bool:
    """Whether the middle of another arc lies on the hollow side of this one's chord."""
    first, last, own, far = arc[0], arc[arc.rows - 1], arc[arc.rows >> 1], other[other.rows >> 1]
    dx, dy = last[X] - first[X], last[Y] - first[Y]
    bulge = (own[X] - first[X]) * dy - (own[Y] - first[Y]) * dx
    return bulge * ((far[X] - first[X]) * dy - (far[Y] - first[Y]) * dx) < 0.0


@kernel
def _try_pair(image: EdgeImage, search: ConicSearch, one: int, other: int) -> None:
    a, b, conic = _run(image, one), _run(image, other), search.circle
    reach = (a.rows + b.rows) * (2 if min(a.rows, b.rows) > LONG_ARC else 1)
    is_near = distance_squared(a[a.rows >> 1], b[b.rows >> 1]) < reach**2
    if not (is_near and _faces(a, b) and _faces(b, a)):
        return
    first = _seed_edgels(image, one, search.seed).size
    indices = search.seed[: first + _seed_edgels(image, other, search.seed[first:]).size]
    model = search.ellipse_model if search.wants_ellipses else search.circle_model
    is_fitted = 0 < first < indices.size and fit_conic(image, model, indices, conic)
    if is_fitted and max(scatter_of(conic, a), scatter_of(conic, b)) < SEED_SCATTER:
        try_seed(image, search, indices, False)


@kernel
def _try_pairs(image: EdgeImage, search: ConicSearch, seeds: Ints) -> None:
    """Two arcs can place a conic when neither reaches the other alone."""
    count = 0
    for s in range(seeds.size):
        if (
            count < MOST_PAIRED
            and _seed_edgels(image, seeds[s], search.seed).size >= SHORTEST_PAIRED
        ):
            seeds[count] = seeds[s]
            count += 1
    for j in range(count):
        for i in range(j):
            _try_pair(image, search, seeds[i], seeds[j])


@kernel
def _try_rough_chains(image: EdgeImage, search: ConicSearch) -> None:
    """Noise cuts an outline into arcs that are too short to place it, but its whole chain can."""
    for chain in range(image.chain_ends.size):
        start, stop = chain_start(image, chain), image.chain_ends[chain]
        run, conic = image.edgels[start:stop], search.circle
        if run.rows < LONG_ARC or not is_curved(run, ROUGH_TURN):
            continue
        indices = _seed_edgels(image, pack(start, stop), search.seed)
        is_fitted = indices.size > 0 and fit_conic(image, search.ellipse_model, indices, conic)
        if is_fitted and scatter_of(conic, run) < LOOP_SCATTER:
            try_seed(image, search, indices, False)


@kernel
def find_conics(image: EdgeImage, search: ConicSearch) -> None:
    """Add the image's circles and ellipses to its outlines."""
    search.seed = index_room(image.arena, image.edgels.rows)
    search.circle.indices = index_room(image.arena, image.edgels.rows)
    search.ellipse.indices = index_room(image.arena, image.edgels.rows)
    seeds = _arc_seeds(image, search)
    image.conics = matrix(image.arena, image.outline_ends.size, CONIC_COLUMNS)
    near_misses = _try_arcs(image, search, seeds, index_room(image.arena, seeds.size))
    if image.n_outlines:  # what hides the rest of one may have been found since
        _try_arcs(image, search, near_misses, near_misses)
    _try_pairs(image, search, seeds)
    _try_rough_chains(image, search)
