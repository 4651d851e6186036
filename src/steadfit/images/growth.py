"""Grow some points into a circle and an ellipse, and decide which of the two they show."""

from steadfit.images.neighbours import remember
from steadfit.images.ovals import (
    Oval,
    fit_oval,
    gather,
    measure,
    perimeter,
    shade_oval,
    take_after,
    take_loop,
)
from steadfit.images.scene import (
    CIRCLE,
    CLAIMED,
    ELLIPSE,
    FLANK,
    MARGIN,
    Scene,
    add_outline,
    claim_flanks,
    half_width,
    set_owner,
)
from steadfit.images.verdict import is_oval
from steadfit.jit import Struct, Vec, kernel
from steadfit.models.contract import Kernels
from steadfit.numerics.vectors import clamp

NARROWEST_BAND, WIDEST_BAND = 0.8, 2.0  # pixels to either side of an outline
BAND_SHARE = 0.08  # of the minor axis: real objects are not perfectly round
BAND_SCATTERS = 3.0  # the last band, in deviations of the points
MOST_ROUNDS = 14  # a bound only: each round about doubles an arc
GROWTH = 1.03  # an outline that gains less than this in a round has settled
# An ellipse that is fitted to a part of an imperfect one can miss the rest by more than the band.
LEAPS, LEAP = 2, 7.0  # so many times it is gathered from so many pixels, within the map's margin
STALLED, SMALLEST_LEAPING = 0.55, 25.0  # if it has less coverage; from this minor semi-axis
PACES_TO_A_RADIAN = 24.0  # while an oval grows: more points than a fit takes would be wasted
PROMISING = 0.25  # of its length: an oval that grows to less cannot pass
SURE_ELLIPSE = 20  # points: fewer, on an arc that leads nowhere, cannot place five parameters
RIVAL_ONLY = 0.6  # of its points count, where it matters only if it is nearly a circle
SPARSEST = 1.5  # pixels between the points of a whole loop, on a diagonal
COMPLETE = 0.95  # the coverage beyond which nothing is left to gain
ROUND_ENOUGH = 0.82  # the ratio of the axes of a circle that is seen 35 degrees from head on
NEARLY_ALL = 0.85  # of an outline, which settles the ratio of its axes
LETTER, ROUNDER = 8.0, 0.92  # below this radius, that ratio: the bowls of letters are nearly round
LONGER, CLOSER = 1.25, 1.5  # by which ratio of length or of scatter an ellipse beats a circle
SMOOTH = 0.12  # radians of skew: the sides of a small, blurred octagon give more
CORNERLESS = 0.008  # of the radius: the scatter of a polygon of 14 sides
EXACT = 0.05  # pixels of scatter that the pixel grid leaves on a perfect outline
LARGE_BAND, LARGE_FLANK = 0.01, 0.03  # of a large minor axis, where that is more than those pixels
FLANK_SHARE = 0.15  # of the minor axis: an edge further off than this is an outline of its own


class Search(Struct):
    """The two models, which of them are wanted, and an oval of each to work on."""

    circle_model: Kernels
    ellipse_model: Kernels
    wants_circles: bool
    wants_ellipses: bool
    circle: Oval
    ellipse: Oval
    seed: Vec  # room for the points that an oval is grown from


@kernel
def _regather(scene: Scene, model: Kernels, band: float, pace: float, oval: Oval) -> bool:
    gather(scene, oval, band, pace)
    if fit_oval(scene, model, oval.numbers[: oval.count], oval):
        return True
    oval.covered = 0.0
    return False


@kernel
def _grow(scene: Scene, model: Kernels, numbers: Vec, oval: Oval) -> bool:
    """From some points, fit and gather in turn until the outline gains no more. Then judge it."""
    before, pace, oval.covered, oval.is_partial = float(numbers.size), 1.0, 0.0, False
    oval.length = 0.0
    if not fit_oval(scene, model, numbers, oval):
        return False
    take_after(scene, oval, numbers)
    widest = clamp(LARGE_BAND * oval.minor * scene.is_photograph, WIDEST_BAND, 0.5 * MARGIN)
    widest = clamp(BAND_SHARE * oval.minor, NARROWEST_BAND, widest)
    leaps = LEAPS if model.dof > 3 else 0
    for _ in range(MOST_ROUNDS):
        pace = max(oval.major / PACES_TO_A_RADIAN, 1.0)
        if not _regather(scene, model, widest, pace, oval):
            return False
        is_settled = oval.covered < GROWTH * before
        is_part = PROMISING * oval.length < oval.covered < STALLED * oval.seen
        if is_settled and is_part and leaps > 0 and oval.minor > SMALLEST_LEAPING:
            leaps, before = leaps - 1, 0.0
            if not _regather(scene, model, min(BAND_SHARE * oval.minor, LEAP), pace, oval):
                return False
            continue
        if is_settled or oval.covered > COMPLETE * oval.length:
            break
        if scene.is_photograph and oval.covered < 0.5 * PROMISING * oval.length:
            break
        before = oval.covered
    if oval.covered < PROMISING * oval.length:
        return False
    band = clamp(BAND_SCATTERS * measure(scene, oval), NARROWEST_BAND, widest)
    if band < oval.farthest or pace > 1.0:
        if not _regather(scene, model, band, 1.0, oval):
            return False
        measure(scene, oval)
    return is_oval(scene, oval, model.dof)


@kernel
def _accept(scene: Scene, oval: Oval, kind: int) -> None:
    numbers = oval.numbers[: oval.count]
    add_outline(scene, numbers, kind)
    reach = min(FLANK_SHARE * oval.minor, clamp(LARGE_FLANK * oval.minor, FLANK, MARGIN - 2.0))
    claim_flanks(scene, numbers, int(reach + 0.5))
    half = half_width(scene, numbers)
    shade_oval(scene, oval, half)
    remember(scene, oval, half != 0.0)


@kernel
def _fit_loop(scene: Scene, model: Kernels, numbers: Vec, oval: Oval) -> bool:
    """Whether a closed chain is the whole of an oval, so that there is nothing to gather."""
    if not fit_oval(scene, model, numbers, oval) or perimeter(oval) > SPARSEST * numbers.size:
        return False
    take_loop(oval, numbers)
    take_after(scene, oval, numbers)
    measure(scene, oval)
    return oval.farthest < NARROWEST_BAND and is_oval(scene, oval, model.dof)


@kernel
def try_seed(scene: Scene, search: Search, numbers: Vec, is_loop: bool) -> None:
    """Grow a seed as both shapes, whichever is wanted: the end of an ellipse is no circle."""
    circle, ellipse = search.circle, search.ellipse
    if is_loop and _fit_loop(scene, search.ellipse_model, numbers, ellipse):
        is_ellipse = True
        is_circle = search.wants_circles and _fit_loop(scene, search.circle_model, numbers, circle)
    else:
        is_circle = _grow(scene, search.circle_model, numbers, circle)
        if circle.covered > LONGER * numbers.size:
            numbers = circle.numbers[: circle.count]
        ellipse.is_partial = is_ellipse = False
        ease = 1.0 if search.wants_ellipses or not scene.is_photograph else RIVAL_ONLY
        if ease * numbers.size >= SURE_ELLIPSE or ease * circle.covered > PROMISING * circle.length:
            is_ellipse = _grow(scene, search.ellipse_model, numbers, ellipse)
    is_longer = is_ellipse and (not is_circle or ellipse.covered > LONGER * circle.covered)
    if not (search.wants_circles or search.wants_ellipses):  # only to keep lines off them
        oval = ellipse if is_longer else circle
        is_smooth = oval.skew < SMOOTH or oval.scatter < CORNERLESS * oval.minor
        if (is_circle or is_ellipse) and is_smooth:
            set_owner(scene, oval.numbers[: oval.count], CLAIMED)
    elif is_longer or (is_ellipse and circle.scatter > CLOSER * ellipse.scatter + EXACT):
        if search.wants_ellipses:
            _accept(scene, ellipse, ELLIPSE)
        elif ellipse.minor > (ROUND_ENOUGH if ellipse.minor > LETTER else ROUNDER) * ellipse.major:
            _accept(scene, ellipse, CIRCLE)
        elif is_longer or ellipse.covered > NEARLY_ALL * ellipse.length:
            set_owner(scene, ellipse.numbers[: ellipse.count], CLAIMED)
        else:  # a part does not settle the axes
            _accept(scene, circle, CIRCLE)
    elif is_circle and search.wants_circles:
        _accept(scene, circle, CIRCLE)
    elif is_circle:
        _accept(scene, ellipse if is_ellipse else circle, ELLIPSE)
