"""Which kind of shape a patch is: the simplest that is about as close to its points."""

import math
from collections.abc import Sequence

from steadfit.finding.seeds import TRIAL_POINTS
from steadfit.finding.seeker import Find, Seeker

CLOSER = 0.8  # of the simpler shape's noise: a surface that is a little warped gains less
FAR_CLOSER = 0.33
CURVED = 0.45  # radians: a shape that turns less is called flat unless it is far closer,
BOWED = 0.15  # and one that turns less than this is flat in any case
DEVIATIONS = 3.0  # the threshold that a rival starts to grow from
FLAT_SHAPES = "line", "plane", "line3d"


def _is_closer(noise: float, simpler_noise: float, count: int, more_freedom: int) -> bool:
    """By more than the extra parameters explain: Schwarz's criterion, with room for the medians."""
    if not noise < CLOSER * simpler_noise:
        return False
    gain = min(count, TRIAL_POINTS) * math.log(simpler_noise / noise)
    return gain > max(more_freedom, 1) * (math.log(count) + 3)


def _holds_against(find: Find, noise: float, rival: Seeker, rival_noise: float) -> bool:
    """Whether a shape is worth its complexity, beside a simpler rival on the same points."""
    seeker = find.seeker
    if not _is_closer(noise, rival_noise, len(find.members), seeker.model.dof - rival.model.dof):
        return False
    if rival.task.family.name not in FLAT_SHAPES or seeker.is_thread:
        return True
    is_far_closer = noise < FAR_CLOSER * rival_noise and seeker.is_wanted
    return seeker.turning(find.members, find.params) > (BOWED if is_far_closer else CURVED)


def _simplify(find: Find, seekers: Sequence[Seeker]) -> Find:
    """The simplest shape that does as well on these points."""
    simpler = [s for s in seekers if s.model.dof < find.seeker.model.dof]
    noise = find.seeker.try_on(find.members, find.params)[0] if simpler else 0.0
    for rival in simpler:
        if rival.breadth > find.seeker.breadth:
            continue
        rival_noise, params = rival.try_on(find.members)
        if rival_noise < math.inf and not _holds_against(find, noise, rival, rival_noise):
            grown = rival.grow(params, DEVIATIONS * rival_noise)
            if grown is not None:
                return grown
            find.is_sound = False
    return find


def settle_kind(find: Find, seekers: Sequence[Seeker]) -> Find:
    """Try the other kinds of shape, from the simplest up, on the points of one that has grown."""
    find = _simplify(find, seekers)
    for rival in seekers:
        seeker = find.seeker
        if rival is seeker or rival.model.dof < seeker.model.dof or rival.breadth != seeker.breadth:
            continue
        noise = seeker.try_on(find.members, find.params)[0]
        rival_noise, params = rival.try_on(find.members)
        if not _is_closer(
            rival_noise, noise, len(find.members), rival.model.dof - seeker.model.dof
        ):
            continue
        grown = rival.grow(params, DEVIATIONS * rival_noise)
        if grown and (grown.is_sound or not find.is_sound) and _simplify(grown, seekers) is grown:
            is_kept = len(grown.members) > CLOSER * len(find.members)
            find = grown if is_kept and (grown.is_sound or not find.is_sound) else find
    return find
