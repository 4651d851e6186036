"""Undo the luck of being found first: a shape may take over the points of smaller ones.

Where shapes cross, the first to grow may be a part of one joined to a part of another.
"""

from collections.abc import Sequence

import numpy as np

from steadfit.detection.points.find import CRISP, Find
from steadfit.detection.points.rivals import settle_kind
from steadfit.detection.points.scene import Numbers
from steadfit.detection.points.seeds import Sweep
from steadfit.detection.points.seeker import Seeker
from steadfit.jit import Mat, Vec

ALIKE = 1.5  # the most noise of a challenger, over that of a shape whose points it may take
LOSS = 0.25  # of a shape's points: one that loses more is dissolved
NEARLY = 2.0  # thresholds from a shape, within which its growth may reach other shapes' points
GAIN = 1.1  # times the points of every shape that it dissolves, or takes the place of
TRIALS, POINTS, WIDEST_BAND = 600, 384, 0.05  # of a search in two shapes' points
MOST_PARTNERS = 4  # that a shape is searched with, the open ones first
STRAND_TRIALS, THINNER = 150, 0.55  # for a curve within a band, and its noise over the band's
WIDEST_STRAND = 5.0  # deviations: a wider threshold is that of rounding, which has no strands


def _reseed(seeker: Seeker, members: Numbers, trials: int, widest: float) -> Find | None:
    """The best shape of a kind through some points, grown over all that are free."""
    order = members.astype(float)
    bounds, tries = np.array([[0.0, len(order)]]), np.zeros(len(seeker.scene.numbers))
    sweep = Sweep(
        order=Vec.of(order),
        bounds=Mat.of(bounds),
        tries=Vec.of(tries),
        widest=widest,
        most_points=POINTS,
        trials=seeker.trials(trials),
    )
    seed = seeker.seed(sweep)
    return seed and seeker.grow(*seed)


def strands(find: Find) -> list[Find]:
    """The thinner curves that lie side by side in a band, if there are any; else the band."""
    seeker, found = find.seeker, list[Find]()
    if seeker.span > 1 or seeker.is_template or find.threshold > WIDEST_STRAND * find.noise:
        return [find]
    is_free, before = seeker.scene.is_free, seeker.scene.is_free.copy()
    for _ in range(2):
        thin = _reseed(
            seeker,
            find.members[is_free[find.members]],
            STRAND_TRIALS,
            0.5 * find.noise / find.breadth,
        )
        if not (thin and thin.is_sound and thin.noise < THINNER * find.noise):
            break
        found.append(thin)
        is_free[thin.members] = False
    is_left = is_free[find.members]
    is_free[:] = before
    return found if len(found) == 2 and is_left.mean() < 2 * LOSS else [find]


def _reaches(find: Find, other: Find) -> bool:
    residuals = find.seeker.try_on(other.probes, find.params, refit=False).residuals
    return bool(np.mean(np.abs(residuals) < NEARLY * find.threshold) > 0.6 * LOSS)


def challenge(
    find: Find, near: Sequence[Find], seekers: Sequence[Seeker]
) -> tuple[Find | None, list[Find]]:
    """A better shape than this one, if there is any, and those that it replaces: this one first."""
    others = [
        other
        for other in near
        if find.noise < ALIKE * other.noise and len(other.members) == len(other.numbers)
    ]
    kinds = [
        one for one in seekers if one.is_wanted and one.span == find.seeker.span and not one.is_flat
    ]
    is_part = kinds and not (
        find.is_closed or (find.seeker.is_flat and find.noise < CRISP * find.breadth)
    )
    partners = sorted(others, key=lambda one: one.is_closed)[:MOST_PARTNERS] if is_part else []
    if not (partners or any(_reaches(find, other) for other in others)):
        return None, []
    is_free = find.seeker.scene.is_free
    before = is_free.copy()
    for one in (find, *others):
        is_free[one.members] = True
    grown = [find.seeker.grow(find.params, find.threshold)]
    grown += [
        _reseed(kinds[-1], np.append(find.members, partner.members), TRIALS, WIDEST_BAND)
        for partner in partners
    ]
    sound = [one for one in grown if one and one.is_sound and one.noise < ALIKE * find.noise]
    best = max(sound, key=lambda one: len(one.members), default=None)
    if best is not None and len(best.members) > len(find.members):
        best = settle_kind(best, seekers)
    is_free[:] = before
    if best is None:
        return None, []
    is_taken = np.zeros(len(is_free), bool)
    is_taken[best.members] = True
    losers = [other for other in others if is_taken[other.members].mean() > LOSS]
    fewest = max(
        [GAIN * len(one.members) for one in losers] + [len(find.members) * (1 if losers else GAIN)]
    )
    if len(best.members) <= fewest or any(best.noise > ALIKE * one.noise for one in losers):
        return None, []
    return best, [find, *losers]
