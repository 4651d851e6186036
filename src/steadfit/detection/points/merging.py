"""One shape in place of two that are parts of the same outline or surface."""

import math
from collections.abc import Sequence

import numpy as np

from steadfit.data.arrays import Booleans, Floats
from steadfit.detection.points.find import CRISP, Find
from steadfit.detection.points.rivals import choose
from steadfit.detection.points.seeker import Seeker, Trial

# How many times the noisier part's noise the whole may have on each part.
TOLERANCE = 1.3
WARPED_TOLERANCE = 2.2  # a real surface departs from its shape the more, the more is seen of it
NOISIER = 1.5  # than the larger part: a rougher scrap gets no more leeway
ROUGHER = 3.0  # times another's noise, from which a shape is of another make
# Of the parts' size, for curves and for surfaces: how far the smaller may bend away,
BENT = 0.003, 0.015
SLOPE = 0.12  # and at what angle, in radians
SEAM = 1.25  # thresholds within which one part runs into another
NEXT_TO = 3.0  # and within which it touches it
SHADOW = 2.5  # thresholds: points this near a shape are its noise, however well they line up
TAIL = 0.05  # of a shape's points: the most that a much thinner slice of its noise can have
FRINGE, FRINGE_REACH = 0.12, 0.4  # of a round shape's points, and of its breadth
MOSTLY = 0.6  # of a shape's points: a clear majority, with room for its strays
COVERED = 0.97  # of each part's points, that the whole's threshold takes in
WIDEST = 3.0  # times the residual of most of a part, whatever strays it has
SHOWN = 48  # the fewest points of the smaller part in a trial of the whole


def lies_by(find: Find, other: Find, widen: float) -> Booleans:
    """Which of a shape's probes lie within so many thresholds of where another was seen."""
    return other.territory.holds(find.probe_rows, widen)


def _shade(find: Find, other: Find) -> float:
    """How many thresholds a larger shape's noise reaches. A scan of a round one has a fringe."""
    has_fringe = (
        other.seeker.span == 2
        and not other.seeker.is_flat
        and len(find.numbers) < FRINGE * len(other.numbers)
    )
    return max(SHADOW, has_fringe * FRINGE_REACH * other.breadth / other.threshold)


def is_shadow(find: Find, others: Sequence[Find]) -> bool:
    """Whether a shape is only the tail of the noise of larger ones."""
    count = len(find.numbers)
    larger = [
        other
        for other in others
        if count < len(other.numbers) * (1 if other.noise < ROUGHER * find.noise else TAIL)
    ]
    near = [lies_by(find, other, _shade(find, other)) for other in larger]
    return bool(near and np.any(near, axis=0).mean() > MOSTLY)


def _size(residuals: np.ndarray, share: float = 0.68) -> float:
    rank = int(share * len(residuals))
    return float(np.partition(np.abs(residuals), rank)[rank])


def _whole(large: Find, small: Find, trial: Trial, parts: Sequence[np.ndarray]) -> Find:
    numbers = np.concatenate([large.numbers, small.numbers])
    squares = len(large.numbers) * _size(parts[0]) ** 2 + len(small.numbers) * _size(parts[1]) ** 2
    noise = max(math.sqrt(squares / len(numbers)), min(large.noise, small.noise))
    threshold = max(
        large.threshold,
        small.threshold,
        *(min(SEAM * _size(z, COVERED), WIDEST * _size(z)) for z in parts),
    )
    is_warped = large.is_warped or small.is_warped
    sizes = (
        noise,
        threshold,
        max(large.breadth, min(trial.breadth, large.breadth + small.breadth)),
        math.hypot(large.core, small.core),
    )
    unity = max(large.unity, small.unity)
    return Find(
        trial.seeker,
        trial.params,
        *sizes,
        is_warped,
        numbers,
        np.append(large.members, small.members),
        unity=unity,
    )


def _limits(large: Find, small: Find, is_real: bool) -> tuple[float, float] | None:
    """The most noise that the whole may have on each part; None if they cannot be one."""
    apart = large.seeker.try_on(small.probes, large.params, refit=False)
    quiet, noisy = sorted((large.noise, small.noise))
    is_touching = lies_by(small, large, NEXT_TO).any()
    # Parts that do not touch must agree as they are.
    is_alike = large.seeker is small.seeker and apart.noise < NEXT_TO * large.threshold
    if not (is_touching or is_alike):
        return None
    if not (is_real or large.is_warped or small.is_warped):
        return TOLERANCE * large.noise, min(TOLERANCE * noisy, ROUGHER**2 * small.noise)
    limit = WARPED_TOLERANCE * min(noisy, NOISIER * quiet)
    is_level = apart.residuals.std() < SLOPE * small.breadth + large.noise
    is_fine = small.noise < ROUGHER * large.noise and (
        noisy < ROUGHER * quiet or large.noise < CRISP * large.breadth
    )
    is_step = is_touching and not lies_by(small, large, SEAM).any()
    if is_level and is_fine and not is_step:
        limit = max(
            limit,
            BENT[large.seeker.span - 1] * math.hypot(large.territory.size, small.territory.size),
        )
    return max(limit, TOLERANCE * large.noise), max(limit, min(large.noise, ROUGHER**2 * quiet))


def merge(first: Find, second: Find, seekers: Sequence[Seeker], is_real: bool) -> Find | None:
    """The one shape that both are parts of, if any. In a real scene, all shapes are warped."""
    large, small = sorted((first, second), key=lambda one: -len(one.numbers))
    limits = large.seeker.span == small.seeker.span and _limits(large, small, is_real)
    if not limits:
        return None
    count = max(len(large.probes) * len(small.numbers) // len(large.numbers), SHOWN)
    both = np.random.default_rng(0).permutation(np.append(large.probes, small.probes[:count]))
    trials = []
    for seeker in (one for one in seekers if one.span == large.seeker.span):
        starts: list[Floats | None] = [one.params for one in (large, small) if one.seeker is seeker]
        starts += [None] * (not starts or not seeker.is_flat)
        trials.append(min((seeker.try_on(both, one) for one in starts), key=lambda one: one.noise))
    best = choose(trials)
    parts = [best.seeker.try_on(one.probes, best.params, False).residuals for one in (large, small)]
    if not all(_size(z) <= limit for z, limit in zip(parts, limits, strict=True)):
        return None
    whole = _whole(large, small, best, parts)
    # Nothing is gained by a thick whole, such as a ring through the sides of a square.
    is_sharp = (
        whole.noise < CRISP * whole.breadth
        or whole.noise < WARPED_TOLERANCE * min(large.noise, small.noise)
        or whole.noise < TOLERANCE * large.noise
    )
    return whole if whole.is_thin and is_sharp else None
