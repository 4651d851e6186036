"""Find the shapes in a scene: seeds in small neighbourhoods first, then in ever larger ones.

Thin shapes are so taken before a thick band can pass through several of them at once.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.finding.merging import SHADOW, is_shadow, merge
from steadfit.finding.records import Patch
from steadfit.finding.rivals import by_precedence, settle_kind
from steadfit.finding.scene import Scene
from steadfit.finding.seeds import MOST_TRIES, Sweep, next_seed
from steadfit.finding.seeker import CRISP, FINER, Find, Seeker
from steadfit.jit import Mat, Vec
from steadfit.methods.choices import Hough
from steadfit.methods.consensus import find_consensus
from steadfit.methods.hough import find_peak

SMALLEST_NEIGHBOURHOOD = 96  # points at most, and half as many as a rule
GROWTH = 3  # from one size of neighbourhood to the next
TRIALS = 8000  # for each kind of shape and size of neighbourhood: about 10 ms
FEWEST_TRIALS = 16
SLOW_TRIAL = 16  # trials that one of a shape written in Python counts as
# For a neighbourhood, and for the whole scene: the points that a search looks at, the share of
# them that it is sure to find, and the seeds that may fail.
SEED_POINTS = 256, 2048
LEAST_SHARES = 0.2, 0.04
RETRIES = 2, 4
WAITING = 0.125  # of a failure, that a shape which must wait counts as in the whole scene
# The widest bands, over the deviation of the points searched. Clutter has some contrast with the
# void around it at the second, so that is tried last, on the whole scene.
WIDEST_BANDS = 0.1, 0.3
PROMISING = -5.0  # nats of evidence from which another kind of shape may yet be sound
UNTOUCHED = 0.9  # of a waiting shape's points: with fewer still free it is grown again,
SPENT = 0.3  # and with fewer than this it is dropped
TOO_EXACT = 0.05  # of the scene's usual noise: range does not change the noise as much
FEWEST_REAL = 40, 120  # points on a flat and on a round shape
SCRAP = 0.03  # of the points on shapes


def _is_real(finds: Sequence[Find]) -> bool:
    """Whether most points are on warped shapes, as in a scan of real things."""
    return sum(len(one.numbers) * (one.is_warped - 0.5) for one in finds) > 0


def _without_scraps(finds: list[Find]) -> list[Find]:
    """Leave out small shapes that do not suit the scene.

    Those far more exact are a scanner's sweeps or a camera's levels. In a real scene, neighbours
    share their errors, so a few points prove little.
    """
    counts, is_real = [len(one.numbers) for one in finds], _is_real(finds)
    usual = np.median(np.repeat([one.noise for one in finds], counts)) if finds else 0.0

    def is_scrap(find: Find) -> bool:
        if find.noise < TOO_EXACT * usual:
            return True
        fewest = FEWEST_REAL[not find.seeker.is_flat]
        return is_real and (not find.is_smooth or len(find.numbers) < fewest)

    few = SCRAP * sum(counts)
    return [one for one in finds if len(one.numbers) > few or not is_scrap(one)]


class Census:
    """The shapes found so far, in this scene and in earlier ones."""

    def __init__(self, seekers: Sequence[Seeker]) -> None:
        self.seekers = by_precedence(seekers)
        # Flat shapes are the commonest and the cheapest, so they are cleared away even unasked.
        self.seeders = [one for one in self.seekers if one.is_wanted or one.is_flat]
        self.search = find_peak if isinstance(seekers[0].task.method, Hough) else find_consensus
        self.finds: list[Find] = []
        self.distinct: set[tuple[bool, frozenset[Find]]] = set()  # pairs that did not merge

    def explore(self, scene: Scene) -> None:
        """Add the shapes of a scene."""
        self.scene, size, self.is_picky = scene, SMALLEST_NEIGHBOURHOOD, _is_real(self.finds)
        for seeker in self.seekers:
            seeker.enter(scene)
        while free := np.count_nonzero(scene.is_free):
            order, bounds = scene.neighbourhoods(size)
            for widest in WIDEST_BANDS[: 1 + (size >= free)]:
                self._visit(order, bounds, widest)
            if size >= free:
                break
            size *= GROWTH
        if _is_real(self.finds):  # which was not known when the first parts were found
            parts, self.finds = sorted(self.finds, key=lambda one: -len(one.numbers)), []
            for part in parts:
                self._join(part, True)
        self.finds = _without_scraps(self.finds)

    def _visit(self, order: Floats, bounds: Floats, widest: float) -> None:
        waiting: list[Find] = []
        tries = np.zeros(len(self.scene.numbers))
        for seeker in self.seeders:
            tries[:] = 0
            for find in waiting:
                self._mark(find, tries)
            waiting += self._sweep(seeker, order, bounds, widest, tries)
        if self.is_picky:  # what real shapes have left over is mostly their own rough edges
            return
        for find in sorted(waiting, key=lambda one: one.noise):
            is_free = self.scene.is_free[find.members]
            if not find.is_smooth and _is_real(self.finds):
                continue
            if is_free.mean() > UNTOUCHED:
                self._admit(dataclasses.replace(find, numbers=find.numbers[is_free]))
            elif is_free.mean() > SPENT:
                again = find.seeker.grow(find.params, find.threshold)
                if settled := again and settle_kind(again, self.seekers):
                    self._admit(settled)

    def _mark(self, find: Find, tries: Floats) -> None:
        """Keep a shape's points from seeding it again. Finer structure may seed something else."""
        is_fine = FINER * self.scene.thickness[find.members] < find.noise
        is_fine &= not (find.is_sound and self.is_picky)
        tries[find.members] += np.where(is_fine, 1, MOST_TRIES)

    def _sweep(
        self, seeker: Seeker, order: Floats, bounds: Floats, widest: float, tries: Floats
    ) -> list[Find]:
        """Grow a seed in each neighbourhood. Returns the shapes that must wait."""
        is_whole, waiting = len(bounds) == 1, []
        trials = max(TRIALS // len(bounds), FEWEST_TRIALS)
        trials //= 1 if seeker.task.family.is_compiled else SLOW_TRIAL
        sweep = Sweep(
            search=self.search,
            order=Vec.of(order),
            bounds=Mat.of(bounds),
            tries=Vec.of(tries),
            widest=widest,
            most_points=SEED_POINTS[is_whole],
            trials=min(trials, seeker.job.settings.max_trials),
            least_share=LEAST_SHARES[is_whole],
        )
        params = np.zeros(seeker.model.size)
        seed, failures = Patch(params=Vec.of(params)), np.zeros(len(bounds))
        while next_seed(seeker.job, seeker.field, sweep, seed):
            grown = seeker.grow(params, seed.threshold * seeker.unit)
            is_promising = grown is not None and grown.evidence > PROMISING
            find = settle_kind(grown, self.seekers) if grown and is_promising else None
            if find and find.noise < CRISP * find.breadth:
                self._admit(find)
                continue
            waiting += [find] if find else []
            for tried in filter(None, {find, grown}):
                self._mark(tried, tries)
            failures[sweep.next] += WAITING if find and is_whole else 1
            sweep.next += int(failures[sweep.next] >= RETRIES[is_whole] or not (grown or is_whole))
        return waiting

    def _near(self, find: Find) -> list[Find]:
        """The other shapes whose boxes meet this one's, the largest first."""
        if not self.finds:
            return []
        boxes = np.array([other.box for other in self.finds])
        reach = np.array(
            [[SHADOW * (other.threshold + find.threshold) + find.breadth] for other in self.finds]
        )
        meets = (boxes[:, 0] - reach <= find.box[1]) & (boxes[:, 1] + reach >= find.box[0])
        near = (self.finds[k] for k in np.flatnonzero(meets.all(axis=1)))
        return sorted(near, key=lambda one: -len(one.numbers))

    def _admit(self, find: Find) -> None:
        """Take a sound shape's points. It joins any that it is part of, or else the list."""
        self.scene.is_free[find.members] = False
        self._join(find, _is_real(self.finds))

    def _join(self, find: Find, is_real: bool) -> None:
        near = self._near(find)
        while near:
            other = near.pop(0)
            if (pair := (is_real, frozenset((find, other)))) in self.distinct:
                continue
            self.distinct.add(pair)
            if whole := merge(find, other, self.seekers, is_real):
                self.finds.remove(other)
                find, near = whole, self._near(whole)
        if not is_shadow(find, self._near(find)):
            self.finds.append(find)
