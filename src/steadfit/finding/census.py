"""Find the shapes in a scene: seeds in small neighbourhoods first, then in ever larger ones.

Thin shapes are so taken before a thick band can pass through several of them at once.
"""

from collections.abc import Sequence

import numpy as np

from steadfit.data.arrays import Floats, Rows
from steadfit.finding.records import Patch
from steadfit.finding.rivals import DEVIATIONS, settle_kind
from steadfit.finding.scene import Scene
from steadfit.finding.seeds import Sweep, next_seed
from steadfit.finding.seeker import Find, Seeker
from steadfit.jit import Flags, Mat, Vec
from steadfit.methods.choices import Hough
from steadfit.methods.consensus import find_consensus
from steadfit.methods.hough import find_peak

SMALLEST_NEIGHBOURHOOD = 96  # points at most, and half as many as a rule
GROWTH = 3  # from one size of neighbourhood to the next
SEED_POINTS = 256, 2048  # of a neighbourhood, and of the whole scene, that a search looks at
TRIALS = 8000  # for each kind of shape and size of neighbourhood: about 10 ms
FEWEST_TRIALS = 16
LEAST_SHARES = (
    0.2,
    0.04,
)  # of a neighbourhood, and of the whole scene, that a search is sure to find
RETRIES = 2  # seeds that may fail in one neighbourhood
SHADOW = 2.5  # thresholds: points this near a shape are its noise, however well they line up
PROBES = 48  # points of a shape that are tested against the others
MOSTLY = 0.6


def _probes(find: Find) -> Floats:
    step = max(find.coords.shape[1] // PROBES, 1)
    return np.ascontiguousarray(find.coords[:, ::step].T)


class Census:
    """The shapes found so far, in this scene and in earlier ones."""

    def __init__(self, seekers: Sequence[Seeker]) -> None:
        # Flat shapes are the commonest and the cheapest, so they are cleared away even unasked.
        self.seekers = seekers
        self.seeders = [one for one in seekers if one.is_wanted or one.model.dof == one.model.dims]
        self.search = find_peak if isinstance(seekers[0].task.method, Hough) else find_consensus
        self.finds: list[Find] = []
        self.settled = 0  # how many of them are from earlier scenes

    def explore(self, scene: Scene) -> None:
        """Add the shapes of a scene."""
        self.scene, self.settled = scene, len(self.finds)
        for seeker in self.seekers:
            seeker.enter(scene)
        size = SMALLEST_NEIGHBOURHOOD
        while free := np.count_nonzero(scene.is_free):
            order, bounds = scene.neighbourhoods(size)
            for seeker in self.seeders:
                self._sweep(seeker, order, bounds)
            if size >= free:
                break
            size *= GROWTH

    def _sweep(self, seeker: Seeker, order: Floats, bounds: Floats) -> None:
        is_whole, is_untried = len(bounds) == 1, np.ones(len(self.scene.numbers), bool)
        trials = max(TRIALS // len(bounds), FEWEST_TRIALS)
        sweep = Sweep(
            search=self.search,
            order=Vec.of(order),
            bounds=Mat.of(bounds),
            is_untried=Flags(is_untried.ctypes.data, is_untried.size),
            most_points=SEED_POINTS[is_whole],
            trials=min(trials, seeker.job.settings.max_trials),
            least_share=LEAST_SHARES[is_whole],
        )
        params = np.zeros(seeker.model.size)
        seed, failures = Patch(params=Vec.of(params)), np.zeros(len(bounds), int)
        while next_seed(seeker.job, seeker.field, sweep, seed):
            find = seeker.grow(params, seed.threshold * seeker.unit)
            if find is not None:
                tried, find = find.members, settle_kind(find, self.seekers)
                if find.is_sound:
                    self._admit(find)
                    continue
                is_untried[tried] = False
            failures[sweep.next] += 1
            sweep.next += int(find is None or failures[sweep.next] >= RETRIES + 2 * is_whole)

    def _near(self, find: Find) -> list[Find]:
        """The other shapes whose boxes meet this one's."""
        if not self.finds:
            return []
        boxes = np.array([other.box for other in self.finds])
        reach = SHADOW * np.array([[other.threshold + find.threshold] for other in self.finds])
        meets = (boxes[:, 0] - reach <= find.box[1]) & (boxes[:, 1] + reach >= find.box[0])
        return [self.finds[k] for k in np.flatnonzero(meets.all(axis=1))]

    def _admit(self, find: Find) -> None:
        """Take a sound shape's points. It joins the list, unless it is only others' noise."""
        near, probes = self._near(find), Rows(_probes(find))
        costs, labels = np.full(len(probes.x), np.inf), np.full(len(probes.x), -1.0)
        for number, other in enumerate(near):
            other.claim(probes, costs, labels, number, SHADOW)
        is_shadow = bool(np.mean(labels >= 0) > MOSTLY)
        for other in near:
            if other in self.finds[self.settled :] and (merged := self._merge(find, other)):
                self.finds.remove(other)
                find, is_shadow = merged, False
        self.scene.is_free[find.members] = False
        if not is_shadow:
            self.finds.append(find)

    def _merge(self, find: Find, other: Find) -> Find | None:
        """One shape in place of two, if the larger grows over both; that frees their points."""
        large, small = sorted((find, other), key=lambda one: -len(one.members))
        seeker, is_free = large.seeker, self.scene.is_free
        apart = seeker.try_on(small.members[:: max(len(small.members) // PROBES, 1)], large.params)[
            0
        ]
        if apart > SHADOW * max(large.threshold, small.threshold):
            return None
        both = np.concatenate([find.members, other.members])
        is_free[other.members] = True
        merged = seeker.grow(
            large.params, max(large.threshold, DEVIATIONS * min(apart, large.threshold))
        )
        if merged and merged.is_sound:
            is_in = np.zeros(len(is_free), bool)
            is_in[merged.members] = True
            if is_in[small.members].mean() > MOSTLY and is_in[both].mean() > MOSTLY:
                return merged
        is_free[other.members] = False
        return None
