"""Undo the luck of being found first: a shape may take over the points of smaller ones.

Where shapes cross, the first to grow may be a part of one joined to a part of another.
"""

from collections.abc import Sequence

import numpy as np

from steadfit.finding.find import CRISP, Find
from steadfit.finding.rivals import settle_kind
from steadfit.finding.seeds import Sweep
from steadfit.finding.seeker import Seeker
from steadfit.jit import Mat, Vec

ALIKE = 1.5  # the most noise of a challenger, over that of a shape whose points it may take
LOSS = 0.25  # of a shape's points: one that loses more is dissolved
NEARLY = 2.0  # thresholds from a shape, within which its growth may reach other shapes' points
GAIN = 1.1  # times the points of every shape that it dissolves, or takes the place of
TRIALS, POINTS, WIDEST_BAND = 600, 384, 0.05  # of a search in two shapes' points
MOST_PARTNERS = 4


def _reseed(seeker: Seeker, find: Find, partner: Find) -> Find | None:
    """The best shape of a kind through the points of two, grown over all that are free."""
    order = np.append(find.members, partner.members).astype(float)
    bounds, tries = np.array([[0.0, len(order)]]), np.zeros(len(seeker.scene.numbers))
    sweep = Sweep(
        order=Vec.of(order),
        bounds=Mat.of(bounds),
        tries=Vec.of(tries),
        widest=WIDEST_BAND,
        most_points=POINTS,
        trials=seeker.trials(TRIALS),
    )
    seed = seeker.seed(sweep)
    return seed and seeker.grow(*seed)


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
    grown += [_reseed(kinds[-1], find, partner) for partner in partners]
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
