"""Set aside a sensor's fault: a run of readings that a jump cuts off, or that stick at one value.

Such points agree with each other, so they would pass for a stretch of more noise or for a slight
misfit. Neither of those begins abruptly, or repeats a value exactly.
"""

import math

from steadfit.data.blocks import Points, view_points
from steadfit.jit import Mat, Vec, kernel, matrix, stack, vector
from steadfit.methods.engine.job import OK, Job
from steadfit.methods.engine.noise import rounding_limit
from steadfit.methods.engine.passes import residuals_of
from steadfit.methods.search.jumps import find_runs
from steadfit.methods.search.majority import fit_majority
from steadfit.methods.search.suspects import (
    FAR,
    FINE,
    Trial,
    fewest_left,
    fit_rest,
    gather_rest,
    is_offset,
    make_trial,
)
from steadfit.numerics.order import index_at, select, sort, sort_indices
from steadfit.numerics.vectors import copy

STREAK, ASTRAY = 3, 2  # equal readings in a row; and those with that value that must be far out
LEVEL = 0.01  # of a curve's height, between the quartiles of a plateau
COMMONER = 3  # times as many readings have that value as have any other


@kernel
def _longest_streak(values: Vec) -> tuple[int, float]:
    """The most equal values in a row, and that value."""
    streak, longest, value = 1, 1, 0.0
    for k in range(1, values.size):
        streak = streak + 1 if values[k] == values[k - 1] else 1
        longest, value = (streak, values[k]) if streak > longest else (longest, value)
    return longest, value


@kernel
def _is_baseline(job: Job, trial: Trial, params: Vec, value: float) -> bool:
    """Whether the suspects are a nonlinear curve's baseline: zeros, its two ends, or a plateau."""
    y, fitted, count = trial.sample.coords[1], trial.work[0], 0
    residuals_of(job, trial.sample, params, fitted)
    low, high = math.inf, -math.inf
    for i in range(y.size):
        here = fitted[count] = y[i] - fitted[i]
        low, high, count = min(here, low), max(here, high), count + int(trial.is_suspect[i])
    spread = select(fitted[:count], (3 * count) >> 2) - select(fitted[:count], count >> 2)
    is_zero = abs(value + job.model.frame.origin[1] / job.model.frame.unit[1]) <= job.resolution
    is_at_ends = y[index_at(trial.order, 0)] == value == y[index_at(trial.order, y.size - 1)]
    return is_zero or is_at_ends or spread < LEVEL * (high - low)


@kernel
def _is_stuck(job: Job, trial: Trial, params: Vec) -> bool:
    """Whether one value of y is repeated as noise would not, and leaves the curve of the rest."""
    y, order, others = trial.sample.coords[1], trial.order, trial.work[0]
    for k in range(y.size):
        others[k] = y[index_at(order, k)]
    longest, value = _longest_streak(others)
    if longest < STREAK:
        return False
    count = 0
    for i in range(y.size):
        trial.is_suspect[i], others[count] = y[i] == value, y[i]
        count += y[i] != value
    sort(others[:count])
    is_common = y.size - count >= COMMONER * _longest_streak(others[:count])[0]
    if not is_common or count < fewest_left(job, y.size):
        return False
    if job.model.guide.roles.size and _is_baseline(job, trial, params, value):
        return False
    gather_rest(trial)
    noise, start = job.loss.noise, vector(job.arena, trial.params.size)
    status, job.loss.noise = fit_majority(job, trial.rest, start), noise
    if status != OK or not fit_rest(job, trial, start):
        return False
    if rounding_limit(job, trial.noise) > FINE * trial.noise:
        return False
    astray = 0
    for k in range(y.size):
        astray += y[index_at(order, k)] == value and abs(trial.z[k]) > FAR * trial.noise
    return astray >= ASTRAY


@kernel
def _region_of_rest(job: Job, trial: Trial, axis: int) -> Mat:
    """A loss's region, if one value of this coordinate parts the suspects from the rest.

    Where a fault meets the curve, its nearest points would otherwise drag the fit to the next.
    """
    values, region = trial.sample.coords[axis], matrix(job.arena, 1, 3)
    for way in (-1.0, 1.0):
        sound, suspect = math.inf, -math.inf
        for i in range(values.size):
            sound = sound if trial.is_suspect[i] else min(way * values[i], sound)
            suspect = max(way * values[i], suspect) if trial.is_suspect[i] else suspect
        if suspect < sound:
            region[0, axis], region[0, 1 - axis] = way, 0.0
            region[0, 2] = 0.5 * (sound + suspect)
            return region
    return region[:0]


@kernel
def set_fault_aside(job: Job, sample: Points, params: Vec) -> float:
    """Take a fault's points out of `sample`, and refit `params`. Returns the share that is left."""
    size, trial = sample.coords.cols, stack(Trial)
    if not job.model.is_curve or job.model.dims != 2 or job.settings.counts:
        return 1.0
    if size < fewest_left(job, size) + STREAK:
        return 1.0
    order = vector(job.arena, size)
    sort_indices(order, sample.coords[0])
    make_trial(job, sample, order, trial)
    is_found = is_stuck = _is_stuck(job, trial, params)
    runs = find_runs(job, sample, params, trial.order, trial.work)
    for k in range(runs.rows):
        is_found = is_found or is_offset(job, trial, params, int(runs[k, 0]), int(runs[k, 1]))
    if not is_found:
        return 1.0
    copy(params, trial.params)
    copy(job.loose, params)
    region = _region_of_rest(job, trial, 0)
    job.loss.region = _region_of_rest(job, trial, 1) if is_stuck and not region.rows else region
    view_points(sample, trial.rest, 0, trial.rest.coords.cols)
    job.loss.noise = trial.noise
    return sample.coords.cols / size
