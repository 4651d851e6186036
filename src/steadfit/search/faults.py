"""Set aside a sensor's fault: a run of readings that a jump cuts off, or that stick at one value.

Such points agree with each other, so they would pass for a stretch of more noise or for a slight
misfit. Neither of those begins abruptly, or repeats a value exactly.
"""

import math

from steadfit.data.blocks import Points, view_points
from steadfit.jit import Mat, Vec, kernel, matrix, stack, vector
from steadfit.numerics.order import arrange, index_at, select, sort, sort_indices
from steadfit.numerics.vectors import copy, total
from steadfit.optim.job import OK, Job, Loss, is_nonlinear_curve
from steadfit.optim.noise import measure, moments_within, rounding_limit
from steadfit.optim.passes import residuals_of
from steadfit.search.jumps import find_runs
from steadfit.search.s_estimator import fit_majority
from steadfit.search.suspects import (
    FAR,
    FINE,
    Trial,
    fewest_left,
    fit_rest,
    gather_rest,
    is_offset,
    make_trial,
)

STREAK, ASTRAY = 3, 2  # equal readings in a row; and those with that value that must be far out
STIFF = 3  # coefficients: a linear model with more can swing anywhere across a gap
RIVAL = 0.7  # of the points that a fault explains away: a fit that leaves fewer has no need of it
TOGETHER = 1.3  # times the suspects: the points from an end of x that hold them all
KNEE = 0.06  # of clipped points: beside them, so many more have lost their high readings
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
    """Whether the suspects are a bent curve's baseline: zeros, its two ends, or a plateau."""
    y, fitted, count = trial.sample.coords[1], trial.work[0], 0
    residuals_of(job, trial.sample, params, fitted)
    low, high = math.inf, -math.inf
    for i in range(y.size):
        here = fitted[count] = y[i] - fitted[i]
        low, high, count = min(here, low), max(here, high), count + int(trial.is_suspect[i])
    spread = select(fitted[:count], (3 * count) >> 2) - select(fitted[:count], count >> 2)
    is_zero = (
        abs(value + job.problem.model.frame.origin[1] / job.problem.model.frame.unit[1])
        <= job.work.resolution
    )
    is_at_ends = y[index_at(trial.order, 0)] == value == y[index_at(trial.order, y.size - 1)]
    return is_zero or is_at_ends or spread < LEVEL * (high - low)


@kernel
def _is_stuck(job: Job, trial: Trial, params: Vec) -> bool:
    """Whether one value of y is repeated as noise would not, and leaves the curve of the rest."""
    y, order, others = trial.sample.coords[1], trial.order, trial.work[0]
    arrange(others, y, order)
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
    if (is_nonlinear_curve(job) or job.problem.model.dof > 2) and _is_baseline(
        job, trial, params, value
    ):
        return False
    gather_rest(trial)
    noise, start = job.estimate.loss.noise, vector(job.arena, trial.params.size)
    status, job.estimate.loss.noise = fit_majority(job, trial.rest, start), noise
    if status != OK or not fit_rest(job, trial, start):
        return False
    if rounding_limit(job, trial.noise) > FINE * trial.noise:
        return False
    astray = 0
    for k in range(y.size):
        astray += y[index_at(order, k)] == value and abs(trial.z[k]) > FAR * trial.noise
    return astray >= ASTRAY


@kernel
def _cut_along_x(trial: Trial, fringe: float, cut: Vec) -> bool:
    """Cut off the suspects and this share more, if they are together at an end of x."""
    x, order, size, count = (
        trial.sample.coords[0],
        trial.order,
        trial.z.size,
        total(trial.is_suspect),
    )
    for end, way in ((0, 1), (size - 1, -1)):
        depth = 0
        for k in range(size if trial.is_suspect[index_at(order, end)] else 0):
            depth = k + 1 if trial.is_suspect[index_at(order, end + way * k)] else depth
        if 0 < depth <= TOGETHER * count:
            last = end + way * (min(depth + int(fringe * count), size >> 1) - 1)
            middle = 0.5 * (x[index_at(order, last)] + x[index_at(order, last + way)])
            cut[0], cut[1], cut[2] = way, 0.0, way * middle
            return True
    return False


@kernel
def _cut_along_y(trial: Trial, cut: Vec) -> bool:
    """Cut off the suspects, if they are the highest or the lowest readings."""
    y = trial.sample.coords[1]
    for way in (-1.0, 1.0):
        sound, suspect = math.inf, -math.inf
        for i in range(y.size):
            sound = sound if trial.is_suspect[i] else min(way * y[i], sound)
            suspect = max(way * y[i], suspect) if trial.is_suspect[i] else suspect
        if suspect < sound:
            cut[0], cut[1], cut[2] = 0.0, way, 0.5 * (sound + suspect)
            return True
    return False


@kernel
def _region_of_rest(job: Job, trial: Trial, is_stuck: bool) -> Mat:
    """A loss's region without the fault, whose nearest points would drag the fit to the next."""
    region = matrix(job.arena, 1, 3)
    is_cut = _cut_along_x(trial, KNEE if is_stuck else 0.0, region[0])
    return region if is_cut or (is_stuck and _cut_along_y(trial, region[0])) else region[:0]


@kernel
def _is_needed(job: Job, trial: Trial, params: Vec) -> bool:
    """Whether the fit so far leaves about as many points far out as the fit without the fault."""
    z, limit = trial.work[1], FAR * trial.noise
    measure(job, trial.sample, stack(Loss), params, trial.work[0], z)
    left = z.size - moments_within(z, limit)[0]
    return left >= RIVAL * (z.size - moments_within(trial.z, limit)[0])


@kernel
def _has_offset_run(job: Job, trial: Trial, params: Vec) -> bool:
    """Whether jumps cut off a run that must be set aside. The trial is then the fit without it."""
    runs = find_runs(job, trial.sample, params, trial.order, trial.work)
    for k in range(runs.rows):
        first, stop = int(runs[k, 0]), int(runs[k, 1])
        if is_offset(job, trial, params, first, stop) and _is_needed(job, trial, params):
            return True
    return False


@kernel
def set_fault_aside(job: Job, sample: Points, params: Vec) -> float:
    """Take a fault's points out of `sample`, and refit `params`. Returns the share that is left."""
    size, trial = sample.coords.cols, stack(Trial)
    if not job.problem.model.is_curve or job.problem.model.dims != 2 or job.problem.settings.counts:
        return 1.0
    is_pliant = not is_nonlinear_curve(job) and job.problem.model.dof > STIFF
    if is_pliant or size < fewest_left(job, size) + STREAK:
        return 1.0
    order = vector(job.arena, size)
    sort_indices(order, sample.coords[0])
    make_trial(job, sample, order, trial)
    is_stuck = _is_stuck(job, trial, params)
    if not (is_stuck or _has_offset_run(job, trial, params)):
        return 1.0
    copy(params, trial.params)
    copy(job.work.loose, params)
    job.estimate.loss.region = _region_of_rest(job, trial, is_stuck)
    view_points(sample, trial.rest, 0, trial.rest.coords.cols)
    job.estimate.loss.noise = trial.noise
    return sample.coords.cols / size
