"""Grow the smooth arcs of chains into circles and ellipses, and decide which each one is."""

from steadfit.images.chains import is_closed
from steadfit.images.ovals import Oval, fit_oval, gather, measure, scatter_of, take_loop
from steadfit.images.scene import (
    CIRCLE,
    CLAIMED,
    ELLIPSE,
    FLANK,
    FREE,
    OWNER,
    Scene,
    add_outline,
    claim_flanks,
    set_owner,
)
from steadfit.images.seeds import (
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
from steadfit.images.verdict import is_oval
from steadfit.jit import Struct, Vec, kernel, vector
from steadfit.models.contract import Kernels

SEED_SCATTER = 0.45  # pixels: above the 0.29 of rounding to whole pixels
NARROWEST_BAND, WIDEST_BAND = 0.8, 2.0  # pixels to either side of an outline
BAND_SHARE = 0.08  # of the minor axis: real objects are not perfectly round
BAND_SCATTERS = 3.0  # the last band, in deviations of the points
MOST_ROUNDS = 8  # a bound only: each round about doubles an arc
GROWTH = 1.03  # an outline that gains less than this in a round has settled
COMPLETE = 0.95  # the coverage beyond which nothing is left to gain
ROUND_ENOUGH = 0.85  # the ratio of the axes of a circle that is seen 30 degrees from head on
LONGER, CLOSER = 1.25, 1.5  # by which ratio of length or of scatter an ellipse beats a circle
EXACT = 0.05  # pixels of scatter that the pixel grid leaves on a perfect outline
FLANK_SHARE = 0.15  # of the minor axis: an edge further off than this is an outline of its own


class Search(Struct):
    """The two models, which of them are wanted, and an oval of each to work on."""

    circle_model: Kernels
    ellipse_model: Kernels
    wants_circles: bool
    wants_ellipses: bool
    circle: Oval
    ellipse: Oval
    seed: Vec


@kernel
def _free_points(scene: Scene, start: int, stop: int, out: Vec) -> Vec:
    count = 0
    for i in range(start, stop):
        out[count] = i
        count += scene.points[i, OWNER] == FREE
    return out[:count]


@kernel
def _is_arc(scene: Scene, search: Search, start: int, stop: int) -> bool:
    run, numbers = scene.points[start:stop], _free_points(scene, start, stop, search.seed)
    for model in search.circle_model, search.ellipse_model:
        oval = search.circle
        if fit_oval(scene, model, numbers, oval) and scatter_of(oval, run) < SEED_SCATTER:
            return True
    return False


@kernel
def _arc_seeds(scene: Scene, search: Search) -> Vec:
    """The pieces of chains that a circle or an ellipse fits, strongest first."""
    pending, seeds, found = seed_list(scene), seed_list(scene), 0
    count = whole_chains(scene, pending)
    while count:
        count -= 1
        start, stop = unpack(pending[count])
        run = scene.points[start:stop]
        cut = sharpest_corner(run)  # the tip of a thin ellipse can pass for one
        if (cut == 0 or is_closed(run)) and is_curved(run) and _is_arc(scene, search, start, stop):
            seeds[found] = pack(start, stop)
            found += 1
        else:
            count = push_halves(pending, count, start, start + (cut or run.rows >> 1), stop)
    return strongest_first(scene, seeds[:found])


@kernel
def _regather(scene: Scene, model: Kernels, band: float, oval: Oval) -> bool:
    gather(scene, oval, band)
    if fit_oval(scene, model, oval.numbers[: oval.count], oval):
        return True
    oval.covered = 0.0
    return False


@kernel
def _grow(scene: Scene, model: Kernels, numbers: Vec, oval: Oval) -> bool:
    """From some points, fit and gather in turn until the outline gains no more. Then judge it."""
    before = oval.covered = 0.0
    if not fit_oval(scene, model, numbers, oval):
        return False
    widest = min(max(BAND_SHARE * oval.minor, NARROWEST_BAND), WIDEST_BAND)
    for _ in range(MOST_ROUNDS):
        if not _regather(scene, model, widest, oval):
            return False
        if oval.covered < GROWTH * before or oval.covered > COMPLETE * oval.length:
            break
        before = oval.covered
    band = max(BAND_SCATTERS * measure(scene, oval), NARROWEST_BAND)
    if band < oval.farthest:
        if not _regather(scene, model, band, oval):
            return False
        measure(scene, oval)
    return is_oval(scene, oval, model.dof)


@kernel
def _accept(scene: Scene, oval: Oval, kind: int) -> None:
    numbers = oval.numbers[: oval.count]
    add_outline(scene, numbers, kind, oval.covered / oval.length)
    claim_flanks(scene, numbers, min(int(FLANK_SHARE * oval.minor + 0.5), FLANK))


@kernel
def _fit_loop(scene: Scene, model: Kernels, numbers: Vec, oval: Oval) -> bool:
    """Whether a closed chain is the whole of an oval, so that there is nothing to gather."""
    if not fit_oval(scene, model, numbers, oval):
        return False
    take_loop(oval, numbers)
    measure(scene, oval)
    return oval.farthest < NARROWEST_BAND and is_oval(scene, oval, model.dof)


@kernel
def _try_seed(scene: Scene, search: Search, numbers: Vec, is_loop: bool) -> None:
    """Grow a seed as both shapes, whichever is wanted: the end of an ellipse is no circle."""
    circle, ellipse = search.circle, search.ellipse
    if is_loop and _fit_loop(scene, search.ellipse_model, numbers, ellipse):
        is_ellipse = True
        is_circle = search.wants_circles and _fit_loop(scene, search.circle_model, numbers, circle)
    else:
        is_circle = _grow(scene, search.circle_model, numbers, circle)
        if circle.covered > numbers.size:
            numbers = circle.numbers[: circle.count]
        is_ellipse = _grow(scene, search.ellipse_model, numbers, ellipse)
    is_longer = is_ellipse and (not is_circle or ellipse.covered > LONGER * circle.covered)
    if is_longer or (is_ellipse and circle.scatter > CLOSER * ellipse.scatter + EXACT):
        if search.wants_ellipses:
            _accept(scene, ellipse, ELLIPSE)
        elif ellipse.minor > ROUND_ENOUGH * ellipse.major:
            _accept(scene, ellipse, CIRCLE)
        elif is_longer or ellipse.covered > ROUND_ENOUGH * ellipse.length:
            set_owner(scene, ellipse.numbers[: ellipse.count], CLAIMED)
        else:  # a part of an outline does not settle its axes
            _accept(scene, circle, CIRCLE)
    elif is_circle and search.wants_circles:
        _accept(scene, circle, CIRCLE)
    elif is_circle:
        _accept(scene, ellipse if is_ellipse else circle, ELLIPSE)


@kernel
def find_ovals(scene: Scene, search: Search) -> None:
    """Add the scene's circles and ellipses to its outlines."""
    search.seed = vector(scene.arena, scene.points.rows)
    search.circle.numbers = vector(scene.arena, scene.points.rows)
    search.ellipse.numbers = vector(scene.arena, scene.points.rows)
    seeds = _arc_seeds(scene, search)
    for s in range(seeds.size):
        start, stop = unpack(seeds[s])
        numbers = _free_points(scene, start, stop, search.seed)
        if numbers.size >= max(SHORTEST_SEED, (stop - start) >> 1):
            is_loop = numbers.size == stop - start and is_closed(scene.points[start:stop])
            _try_seed(scene, search, numbers, is_loop)
