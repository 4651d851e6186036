"""Which kind of shape some points are: the simplest that is about as close to them."""

import math
from collections.abc import Sequence

from steadfit.detection.points.find import CLOSED, Find
from steadfit.detection.points.seeker import Seeker, Trial

# The noise that a shape must come under, as a share of that of one that takes precedence.
CLOSER = 0.8  # a surface that is a little warped gains less
CLEARLY_CLOSER = 0.65  # for a shape that was not asked for
FAR_CLOSER = 0.33  # for one that breaks the user's limits, and for a surface beside a curve
OPEN = 0.25  # for one that folds back on itself, beside a flat
CURVED = 0.45  # radians: a shape that turns less is called flat unless it is far closer,
BOWED = 0.15  # and one that turns less than this is flat in any case
DEVIATIONS = 3.0  # the threshold that a rival starts to grow from
MOST_CHANGES = 3  # of kind, as a patch grows
KEPT = 0.6  # of a patch's points, that another kind must come to


def by_precedence(seekers: Sequence[Seeker]) -> list[Seeker]:
    """Curves before surfaces; then the flat, those asked for, and those with fewer parameters."""
    wanted = {one.task.family.name for one in seekers if one.is_wanted}

    def rank(one: Seeker) -> tuple[int, ...]:
        name = one.task.family.name
        is_early = one.is_wanted or (name == "cylinder" and "cone" in wanted)  # a cone's limit
        return one.span, not one.is_flat, not is_early, one.model.dof, not one.is_wanted

    return sorted(seekers, key=rank)


def _beats(trial: Trial, holder: Trial, is_whole: bool) -> bool:
    """Whether a shape is worth preferring to one that takes precedence."""
    new, old, count = trial.seeker, holder.seeker, len(trial.residuals)
    margin = CLOSER if new.is_wanted or not old.is_wanted else CLEARLY_CLOSER
    if new.span > old.span or new.task.family.name == old.task.family.name:
        margin = FAR_CLOSER
    if old.is_flat and trial.turning > CLOSED:  # its two sides may be those of the flat's noise
        margin = min(margin, OPEN)
    if not trial.noise < margin * holder.noise:
        return False
    # Schwarz's criterion, with room for the noise being a quantile.
    more = max(new.model.dof - old.model.dof, 1)
    if count * math.log(holder.noise / trial.noise) <= more * (math.log(count) + 3):
        return False
    if not is_whole or not old.is_flat or new.is_flat or new.is_thread or new.span > old.span:
        return True
    is_far_closer = trial.noise < FAR_CLOSER * holder.noise and new.is_wanted
    return trial.turning > (BOWED if is_far_closer else CURVED)


def choose(trials: Sequence[Trial], is_whole: bool = True) -> Trial:
    """The best of trials in order of precedence. Only a whole shape must turn to count as round."""
    holder = trials[0]
    for trial in trials[1:]:
        holder = trial if _beats(trial, holder, is_whole) else holder
    return holder


def _trials(find: Find, seekers: Sequence[Seeker]) -> list[Trial]:
    return [
        seeker.try_on(find.probes, find.params if seeker is find.seeker else None)
        for seeker in seekers
        if seeker.span <= find.seeker.span
    ]


def _outgrown(find: Find, trials: Sequence[Trial]) -> Find | None:
    """A round shape that is as close and has far more points: two rings suit a sphere too."""
    own = next(one for one in trials if one.seeker is find.seeker)
    for trial in () if find.seeker.is_flat else trials:
        is_other = trial.seeker.model.dof > find.seeker.model.dof and not trial.seeker.is_flat
        if is_other and find.seeker.span == 2 and CLOSER * trial.noise < own.noise:
            rival = trial.seeker.grow(trial.params, find.threshold)
            if rival and rival.is_sound and KEPT * len(rival.numbers) > len(find.numbers):
                return rival
    return None


def settle_kind(first: Find, seekers: Sequence[Seeker]) -> Find | None:
    """Grow whichever kind suits a patch best, in turn. Returns the sound one that holds, if any."""
    grown, find = {}, first
    for _ in range(MOST_CHANGES + 1):
        trials = _trials(find, seekers)
        best = choose(trials)
        grown[find.seeker] = find, best.seeker is find.seeker
        # A part of a round shape may turn too little to tell, until it has grown.
        rivals = [one for one in (choose(trials, False), best) if one.seeker not in grown]
        rival = rivals and rivals[0].seeker.grow(rivals[0].params, DEVIATIONS * rivals[0].noise)
        rival = rival if rivals else _outgrown(find, trials)
        if not rival:
            break
        find = rival
    for find, holds in reversed(grown.values()):
        if holds and find.is_sound and len(find.numbers) > KEPT * len(first.numbers):
            return find
    return None
