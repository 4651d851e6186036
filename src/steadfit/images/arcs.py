"""Grow the smooth arcs of chains into circles and ellipses, and judge them."""

import math

from steadfit.images.chains import is_closed
from steadfit.images.evidence import is_significant, typical_strength
from steadfit.images.gradient import NOISE_MULTIPLE
from steadfit.images.ovals import Oval, fit_oval, gather, measure, scatter_of
from steadfit.images.scene import (
    CIRCLE,
    CLAIMED,
    ELLIPSE,
    FREE,
    OWNER,
    Scene,
    add_outline,
    set_owner,
)
from steadfit.images.seeds import (
    SHORTEST_SEED,
    is_curved,
    pack,
    push_halves,
    seed_list,
    sharpest_corner,
    unpack,
    whole_chains,
)
from steadfit.jit import Struct, Vec, kernel, vector
from steadfit.models.contract import Kernels
from steadfit.numerics.order import sort

SEED_SCATTER = 0.45  # pixels: above the 0.29 of rounding to whole pixels
NARROWEST_BAND, WIDEST_BAND = 0.8, 2.0  # pixels to either side of an outline
BAND_SHARE = 0.06  # of the minor axis: real objects are not perfectly round
BAND_SCATTERS = 3.0
MOST_ROUNDS = 8
GROWTH = 1.03  # an outline that gains less than this in a round has settled
COMPLETE = 0.95
HOPELESS = 0.2
LEAST_COVERAGE = 0.5
LEAST_CLEAN_COVERAGE = 0.3
CLEAN_SCATTER = 0.006
MOST_SKEW = 0.15
ROUND_ENOUGH = 0.88
BETTER = 1.25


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
def _fits(scene: Scene, model: Kernels, numbers: Vec, oval: Oval) -> bool:
    run = scene.points[int(numbers[0]) : int(numbers[numbers.size - 1]) + 1]
    return fit_oval(scene, model, numbers, oval) and scatter_of(oval, run) < SEED_SCATTER


@kernel
def _arc_seeds(scene: Scene, search: Search) -> Vec:
    """The pieces of chains that a circle or an ellipse fits, longest first."""
    pending, seeds, found = seed_list(scene), seed_list(scene), 0
    count = whole_chains(scene, pending)
    while count:
        count -= 1
        start, stop = unpack(pending[count])
        run = scene.points[start:stop]
        cut = sharpest_corner(run)
        if is_curved(run):
            numbers = _free_points(scene, start, stop, search.seed)
            if (cut == 0 and _fits(scene, search.circle_model, numbers, search.circle)) or (
                (cut == 0 or is_closed(run))
                and _fits(scene, search.ellipse_model, numbers, search.ellipse)
            ):
                seeds[found] = pack(start, stop)
                found += 1
                continue
        count = push_halves(
            pending, count, start, start + cut if cut else (start + stop) >> 1, stop
        )
    sort(seeds[:found])
    return seeds[:found]


@kernel
def _grow(scene: Scene, model: Kernels, numbers: Vec, oval: Oval) -> bool:
    """From some points, fit and gather in turn until the outline gains no more."""
    before = 0.0
    oval.covered = 0.0
    if not fit_oval(scene, model, numbers, oval):
        return False
    widest = min(max(BAND_SHARE * oval.minor, NARROWEST_BAND), WIDEST_BAND)
    for _ in range(MOST_ROUNDS):
        gather(scene, oval, widest)
        if not fit_oval(scene, model, oval.numbers[: oval.count], oval):
            oval.covered = 0.0
            return False
        if oval.covered < GROWTH * before or oval.covered > COMPLETE * oval.length:
            break
        before = oval.covered
    measure(scene, oval)
    band = max(BAND_SCATTERS * oval.scatter, NARROWEST_BAND)
    if band < widest and oval.covered < oval.length:
        gather(scene, oval, band)
        if not fit_oval(scene, model, oval.numbers[: oval.count], oval):
            oval.covered = 0.0
            return False
        measure(scene, oval)
    return True


@kernel
def _is_valid(scene: Scene, oval: Oval, dof: int) -> bool:
    if not oval.covered > 0.0:
        return False
    numbers, share = oval.numbers[: oval.count], oval.covered / oval.seen
    is_clean = oval.scatter < CLEAN_SCATTER * oval.minor
    whole = oval.covered / oval.length
    if whole < LEAST_CLEAN_COVERAGE or (share < LEAST_COVERAGE and not is_clean):
        return False
    noise = scene.least_strength / NOISE_MULTIPLE / typical_strength(scene, numbers)
    return oval.skew < math.hypot(MOST_SKEW, noise) and is_significant(
        scene, numbers, oval.seen, share, dof
    )


@kernel
def _accept(scene: Scene, oval: Oval, kind: int) -> None:
    add_outline(scene, oval.numbers[: oval.count], kind, oval.covered / oval.length)


@kernel
def _try_seed(scene: Scene, search: Search, numbers: Vec) -> None:
    circle, ellipse = search.circle, search.ellipse
    _grow(scene, search.circle_model, numbers, circle)
    is_circle = _is_valid(scene, circle, 3)
    if circle.covered > numbers.size:
        numbers = circle.numbers[: circle.count]
    _grow(scene, search.ellipse_model, numbers, ellipse)
    is_ellipse = _is_valid(scene, ellipse, 5)
    is_better = is_ellipse and (
        not is_circle
        or ellipse.covered > BETTER * circle.covered
        or circle.scatter > 1.5 * ellipse.scatter + 0.05
    )
    if is_better:
        if search.wants_ellipses:
            _accept(scene, ellipse, ELLIPSE)
        elif ellipse.minor > ROUND_ENOUGH * ellipse.major:
            _accept(scene, ellipse, CIRCLE)
        elif (
            ellipse.covered > BETTER * circle.covered
            or not is_circle
            or ellipse.covered > 0.8 * ellipse.length
        ):
            set_owner(scene, ellipse.numbers[: ellipse.count], CLAIMED)
        else:
            _accept(scene, circle, CIRCLE)
    elif is_circle:
        if search.wants_circles:
            _accept(scene, circle, CIRCLE)
        else:
            _accept(scene, ellipse if is_ellipse else circle, ELLIPSE)


@kernel
def find_ovals(scene: Scene, search: Search) -> None:
    """Add the scene's circles and ellipses to its outlines."""
    size = scene.points.rows
    search.seed = vector(scene.arena, size)
    search.circle.numbers, search.ellipse.numbers = (
        vector(scene.arena, size),
        vector(scene.arena, size),
    )
    seeds = _arc_seeds(scene, search)
    for s in range(seeds.size):
        start, stop = unpack(seeds[s])
        numbers = _free_points(scene, start, stop, search.seed)
        if numbers.size >= max(SHORTEST_SEED, (stop - start) >> 1):
            _try_seed(scene, search, numbers)
