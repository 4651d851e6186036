"""Find the shapes in a scene: seeds in small neighbourhoods first, then in ever larger ones.

Thin shapes are so taken before a thick band can pass through several of them at once.
"""

from collections.abc import Sequence

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.detection.points.contest import ALIKE, challenge, strands
from steadfit.detection.points.find import CRISP, NEARLY_ALL, Find
from steadfit.detection.points.merging import MOSTLY, SHADOW, is_shadow, merge
from steadfit.detection.points.rivals import by_precedence, settle_kind
from steadfit.detection.points.scene import Scene
from steadfit.detection.points.scraps import is_real, without_scraps
from steadfit.detection.points.seeds import MOST_TRIES, TRIALS, Sweep
from steadfit.detection.points.seeker import FINER, Seeker
from steadfit.jit import Mat, Vec

SMALLEST_NEIGHBOURHOOD = 96  # points at most, and half as many as a rule
GROWTH = 3  # from one size of neighbourhood to the next
FEWEST_TRIALS = 16  # in a neighbourhood, which a shape fills for the most part or hardly at all
FEW_NEIGHBOURHOODS = 4  # in more than this many, only shapes with no limits are searched for
# For a neighbourhood, and for the whole scene: the points that a search looks at, the share of
# them that it is sure to find, and the seeds that may fail.
SEED_POINTS = 256, 2048
LEAST_SHARES = 0.2, 0.04
RETRIES = 2, 4
WAITING = 0.125  # of a failure, that a shape which must wait counts as in the whole scene
# The widest bands, over the deviation of the points searched. Clutter has some contrast with the
# void around it at the second, so that is tried last, on the whole scene.
WIDEST_BANDS = 0.1, 0.3
PROMISING = -8.0  # nats of evidence from which another kind of shape may yet be sound
ROUNDS = 2  # of searching, if the shapes of the first have set points free
SIZE_WEIGHT = 0.25  # five times the points make up for one and a half times the noise
UNTOUCHED = 0.9  # of a waiting shape's points: with fewer still free it is grown again,
SPENT = 0.3  # and with fewer than this it is dropped


def _is_plain(find: Find) -> bool:
    """Whether a shape is too thin and whole to be anything else."""
    return find.noise < CRISP * find.breadth and find.seen > NEARLY_ALL


class Census:
    """The shapes found so far, in this scene and in earlier ones."""

    def __init__(self, seekers: Sequence[Seeker]) -> None:
        self.seekers = by_precedence(seekers)
        # Flat shapes are the commonest and the cheapest, so they are cleared away even unasked.
        names = {one.task.family.name for one in seekers if one.is_wanted}
        seeders = [one for one in self.seekers if one.is_flat or one.task.family.name in names]
        # Templates go through every size first, or their sides would be taken for lines and arcs.
        self.turns = [[one for one in seeders if one.is_template is kind] for kind in (True, False)]
        self.finds: list[Find] = []
        self.distinct: set[tuple[bool, frozenset[Find]]] = set()  # pairs that did not merge

    def explore(self, scene: Scene) -> None:
        """Add the shapes of a scene."""
        self.scene, self.is_picky = scene, is_real(self.finds)
        for find in self.finds:
            find.members = find.members[:0]
        for seeker in self.seekers:
            seeker.enter(scene)
        for _ in range(ROUNDS):
            for seeders in filter(None, self.turns):
                self._scan(seeders)
            if is_real(self.finds) or not self._contest():
                break
        if is_real(self.finds):  # which was not known when the first parts were found
            parts, self.finds = sorted(self.finds, key=lambda one: -len(one.numbers)), []
            for part in parts:
                self._join(part, True)
        self.finds = without_scraps(self.finds)

    def _scan(self, seeders: Sequence[Seeker]) -> None:
        size, waiting = SMALLEST_NEIGHBOURHOOD * (GROWTH if seeders[0].is_template else 1), []
        self.quietest = np.full(len(self.scene.numbers), np.inf)  # noise of a waiting shape there
        while free := int(np.count_nonzero(self.scene.is_free)):
            order, bounds = self.scene.neighbourhoods(size)
            for widest in WIDEST_BANDS[: 1 + (size >= free)]:
                waiting += self._visit(seeders, order, bounds, widest)
                is_last = size >= free or (is_real(self.finds) and not seeders[0].is_template)
                waiting = self._release(waiting, is_last)
            if size >= free:
                break
            size *= GROWTH

    def _visit(
        self, seeders: Sequence[Seeker], order: Floats, bounds: Floats, widest: float
    ) -> list[Find]:
        waiting: list[Find] = []
        for seeker in seeders:
            # Limits make a trial slow. The same shape without them finds all but the faintest.
            if seeker.task.limits is not None and len(bounds) > FEW_NEIGHBOURHOODS:
                continue
            tries = np.zeros(len(self.scene.numbers))
            for find in waiting:
                if find.seeker is seeker or find.is_closed:
                    self._mark(find, tries)
            waiting += self._sweep(seeker, order, bounds, widest, tries)
        # What real shapes have left over is mostly their own rough edges.
        return [] if self.is_picky else waiting

    def _release(self, waiting: list[Find], is_last: bool) -> list[Find]:
        """Admit the thinnest and largest first. Returns those that may be parts of larger ones."""
        held, is_held = [], np.zeros(len(self.scene.numbers), bool)
        for find in sorted(waiting, key=lambda one: one.noise / len(one.numbers) ** SIZE_WEIGHT):
            is_free = self.scene.is_free[find.members]
            if is_free.mean() < SPENT or (not find.is_smooth and is_real(self.finds)):
                continue
            is_whole = find.is_closed or _is_plain(find)
            if not (is_last or (is_whole and is_held[find.members].mean() < MOSTLY)):
                held.append(find)
                is_held[find.members] = True
            elif is_free.mean() > UNTOUCHED:
                self._admit(find.only(find.members[is_free]))
            else:
                self._regrow(find)
        return held

    def _regrow(self, find: Find) -> None:
        again = find.seeker.grow(find.params, find.threshold)
        if settled := again and settle_kind(again, self.seekers):
            self._admit(settled)

    def _contest(self) -> bool:
        """Let each shape take over smaller ones, and regrow those. Returns whether any did."""
        is_changed = False
        for find in sorted(self.finds, key=lambda one: -len(one.numbers)):
            if find not in self.finds or len(find.members) < len(find.numbers):
                continue
            winner, losers = challenge(find, self._near(find), self.seekers)
            for loser in losers:
                self.finds.remove(loser)
                self.scene.is_free[loser.members] = True
            if winner is not None:
                self._admit(winner.only(winner.members[self.scene.is_free[winner.members]]))
                for loser in losers[1:]:
                    self._regrow(loser)
                is_changed = True
        return is_changed

    def _has_rival(self, find: Find) -> bool:
        """Whether most of a shape's points are those of a waiting one that is about as close."""
        return not self.is_picky and bool(
            np.mean(self.quietest[find.members] < ALIKE * find.noise) > MOSTLY
        )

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
        sweep = Sweep(
            order=Vec.of(order),
            bounds=Mat.of(bounds),
            tries=Vec.of(tries),
            widest=widest,
            most_points=SEED_POINTS[is_whole],
            trials=seeker.trials(max(TRIALS // len(bounds), FEWEST_TRIALS)),
            least_share=LEAST_SHARES[is_whole],
        )
        failures = np.zeros(len(bounds))
        while seed := seeker.seed(sweep):
            grown = seeker.grow(*seed)
            is_promising = grown is not None and grown.evidence > PROMISING
            find = settle_kind(grown, self.seekers) if grown and is_promising else None
            if find and _is_plain(find) and not self._has_rival(find):
                self._admit(find)
                continue
            if find:
                waiting.append(find)
                self.quietest[find.members] = np.minimum(self.quietest[find.members], find.noise)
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
        near = (
            self.finds[k] for k in np.flatnonzero(meets.all(axis=1)) if self.finds[k] is not find
        )
        return sorted(near, key=lambda one: -len(one.numbers))

    def _admit(self, find: Find) -> None:
        for strand in strands(find):
            self._take(strand)

    def _take(self, find: Find) -> None:
        """Take a sound shape's points. It joins any that it is part of, or else the list."""
        scene = self.scene
        scene.is_free[find.members] = False
        free = np.flatnonzero(scene.is_free)  # strays at its ends and crossings would seed others
        strays = free[find.territory.holds(find.seeker.rows.take(scene.numbers[free]))]
        scene.is_free[strays] = False
        self._join(find.only(np.append(find.members, strays)), is_real(self.finds))

    def _join(self, find: Find, real: bool) -> None:
        near = self._near(find)
        while near:
            other = near.pop(0)
            if (pair := (real, frozenset((find, other)))) in self.distinct:
                continue
            self.distinct.add(pair)
            if whole := merge(find, other, self.seekers, real):
                self.finds.remove(other)
                find, near = whole, self._near(whole)
        if not is_shadow(find, self._near(find)):
            self.finds.append(find)
