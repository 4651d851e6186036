"""Fit a curve without some suspect points, and tell whether they are a run behind jumps."""

import math

from steadfit.data.blocks import Points, keep_points
from steadfit.jit import Mat, Struct, Vec, kernel, matrix, stack, stack_vector, vector
from steadfit.numerics.order import arrange, index_at, median
from steadfit.numerics.vectors import absolute, copy, total
from steadfit.optim.job import Job, Loss, is_nonlinear_curve
from steadfit.optim.losses import GAUSSIAN_MAD, TUKEY, TUKEY_CUTOFF
from steadfit.optim.noise import known_noise, measure, rounding_limit
from steadfit.optim.refine import ROUGH, refine
from steadfit.search.jumps import block_length, roughness

FEWEST_POINTS, SPARE_POINTS = 4, 6  # of the rest: for each parameter, and besides
MOST_FAULTY = 0.45  # of the points
FAR = 4.0  # deviations of the rest
SHORTEST_RUN, MOSTLY = 5, 0.7  # points; and the share of them that must be far out on one side
BESIDE = 5  # points to each side of a jump, by which it is judged
SUDDEN, NEAR = 0.15, 2.5  # of a jump, or deviations: how far the points next to it may stray
AT_ONCE = 0.6  # of a jump must lie between two neighbours. A steady slope gives 0.2.
LASTING = 0.3  # of a jump: how far out the run must stay
WHOLE = 0.5  # of the run's offset must come from the jump, or the curve has only let go of it
OWN_STEP = 0.3  # of a jump: a curve that leaves less has a step of its own there
ABOVE_ROUGHNESS = 4.0  # times the median difference between neighbours there, and in the run
ABOVE_STEPS, TIED = 10.0, 0.15  # times that of unequal ones, with so many equal ones for each
WIDEST_GAP = 0.12  # of the range of x: across more, a jump may be the error of extrapolation
FINE = 0.5  # of the noise: with coarser rounding, equal readings come by chance
WHITE = 1.7  # the noise over the median difference of neighbours. Independent errors give 1.05.
HIGH = 6.0  # deviations: a nonlinear curve that is lower has given up its own peak
ROUNDS, STEPS = 4, 3


class Trial(Struct):
    """A fit to all the points but some suspects."""

    sample: Points
    order: Vec
    is_suspect: Vec
    rest: Points
    params: Vec
    work: Mat
    z: Vec  # of all the points, in the order of x
    noise: float


@kernel
def make_trial(job: Job, sample: Points, order: Vec, trial: Trial) -> None:
    """Prepare to try suspects among these points, given their order along x."""
    arena, size = job.arena, order.size
    trial.sample, trial.order, trial.params = sample, order, vector(arena, job.problem.model.size)
    trial.z, trial.is_suspect = vector(arena, size), vector(arena, size)
    trial.work = matrix(arena, 4 + sample.coords.rows, size)


@kernel
def fewest_left(job: Job, size: int) -> float:
    """The points that must be above suspicion."""
    return max((1.0 - MOST_FAULTY) * size, FEWEST_POINTS * job.problem.model.dof + SPARE_POINTS)


@kernel
def gather_rest(trial: Trial) -> None:
    """Fill `trial.rest` with the points that are not suspect."""
    rest, is_sound = trial.rest, trial.work[0]
    rest.coords, rest.weight, rest.gain = trial.work[4:], trial.work[2], trial.work[3]
    for i in range(is_sound.size):
        is_sound[i] = 1.0 - trial.is_suspect[i]
    keep_points(rest, trial.sample, is_sound)


@kernel
def fit_rest(job: Job, trial: Trial, start: Vec) -> bool:
    """Fit the points that are not suspect. False if they cannot stand for the curve.

    They cannot if neighbours share their errors, as replicates do or as under a wrong model.
    """
    size, loss = trial.z.size, stack(Loss)
    count = size - int(total(trial.is_suspect))
    if count < fewest_left(job, size):
        return False
    gather_rest(trial)
    copy(trial.params, start)
    residuals, z = trial.work[0][:count], trial.work[1][:count]
    for turn in range(ROUNDS + 1):
        measure(job, trial.rest, loss, trial.params, residuals, z)
        absolute(z, z)
        noise = median(z) / GAUSSIAN_MAD * math.sqrt(count / (count - job.problem.model.dof))
        trial.noise = max(max(noise, known_noise(job)), FINE * rounding_limit(job, noise))
        if turn < ROUNDS:
            loss.kind, loss.tuning = TUKEY, TUKEY_CUTOFF * trial.noise
            refine(job, trial.rest, loss, trial.params, ROUGH, STEPS)
    job.work.solver.uses_qr = False
    low, high = math.inf, -math.inf
    for i in range(count):
        fitted = trial.rest.coords[1, i] - residuals[i]
        low, high = min(fitted, low), max(fitted, high)
    measure(job, trial.sample, loss, trial.params, trial.work[0], trial.work[1])
    arrange(trial.z, trial.work[1], trial.order)
    count = 0
    for k in range(size):
        trial.work[0, count] = trial.z[k]
        count += trial.is_suspect[index_at(trial.order, k)] == 0.0
    floor = max(known_noise(job), rounding_limit(job, trial.noise))
    if trial.noise > max(WHITE * roughness(trial.work[0][:count]), floor):
        return False
    return not is_nonlinear_curve(job) or high - low > HIGH * trial.noise


@kernel
def _median_of(values: Vec) -> float:
    near = stack_vector(BESIDE)[: values.size]
    copy(near, values)
    return median(near)


@kernel
def _jump_near(trial: Trial, place: int, is_start: bool, side: float) -> float:
    """The size of a jump near this rank, between the curve and this side of it; or 0."""
    z, x, order = trial.z, trial.sample.coords[0], trial.order
    widest = WIDEST_GAP * (x[index_at(order, z.size - 1)] - x[index_at(order, 0)])
    reach = 2 * block_length(z.size)
    for k in range(max(place - reach, BESIDE), min(place + reach, z.size - BESIDE) + 1):
        before, after = _median_of(z[k - BESIDE : k]), _median_of(z[k : k + BESIDE])
        level, other = (after, before) if is_start else (before, after)
        room = max(SUDDEN * abs(level), NEAR * trial.noise)
        beyond = 0.5 * abs(after - before) + room  # from the middle: a stray outlier is passed over
        last = z[k - 1] if abs(z[k - 1] - 0.5 * (before + after)) < beyond else z[k - 2]
        following = z[k] if abs(z[k] - 0.5 * (before + after)) < beyond else z[k + 1]
        is_sudden = max(abs(other), max(abs(following - after), abs(last - before))) < room
        is_sudden &= (following - last) / (after - before) > AT_ONCE
        if is_sudden and x[index_at(order, k)] - x[index_at(order, k - 1)] < widest:
            least = max(FAR * trial.noise, ABOVE_ROUGHNESS * roughness(z[k - BESIDE : k + BESIDE]))
            if side * (level - other) > least:
                return abs(level)
    return 0.0


@kernel
def _unexplained_jump(job: Job, trial: Trial, first: int, stop: int) -> float:
    """What least squares on all the points leaves of the jumps at these ranks."""
    z, along, reach, largest = trial.work[1], trial.work[0], 2 * block_length(trial.z.size), 0.0
    measure(job, trial.sample, stack(Loss), job.work.searched, along, z)
    arrange(along, z, trial.order)
    for k in range(BESIDE, z.size - BESIDE + 1):
        if (first > 0 and abs(k - first) <= reach) or (stop < z.size and abs(k - stop) <= reach):
            step = _median_of(along[k : k + BESIDE]) - _median_of(along[k - BESIDE : k])
            largest = max(abs(step), largest)
    return largest


@kernel
def _usual_step(trial: Trial) -> float:
    """The median change between neighbours that differ, if many of the rest do not; else 0.

    A plateau of equal readings, as of proportions at 1, says nothing of the noise elsewhere.
    """
    y, order, steps, count, ties = trial.sample.coords[1], trial.order, trial.work[0], 0, 0
    for k in range(1, y.size):
        if not trial.is_suspect[index_at(order, k)]:
            is_tie = y[index_at(order, k)] == y[index_at(order, k - 1)]
            steps[count] = abs(trial.z[k] - trial.z[k - 1])
            count, ties = count + (not is_tie), ties + is_tie
    return median(steps[:count]) if 0 < TIED * count < ties else 0.0


@kernel
def is_offset(job: Job, trial: Trial, start: Vec, first: int, stop: int) -> bool:
    """Whether the points of these ranks lie apart from the curve of the rest, behind jumps."""
    z, far = trial.z, 0
    for k in range(z.size):
        trial.is_suspect[index_at(trial.order, k)] = first <= k < stop
    if not fit_rest(job, trial, start):
        return False
    copy(trial.work[0][: stop - first], z[first:stop])
    offset = median(trial.work[0][: stop - first])
    side = 1.0 if offset > 0.0 else -1.0
    jump = _jump_near(trial, first, True, side) if first else math.inf
    jump = min(jump, _jump_near(trial, stop, False, side)) if stop < z.size else jump
    for k in range(first, stop if jump else 0):
        far += side * z[k] > max(FAR * trial.noise, LASTING * jump)
    if far < max(MOSTLY * (stop - first), SHORTEST_RUN) or jump < WHOLE * abs(offset):
        return False
    if job.work.is_searched and _unexplained_jump(job, trial, first, stop) < OWN_STEP * jump:
        return False
    return jump > max(ABOVE_ROUGHNESS * roughness(z[first:stop]), ABOVE_STEPS * _usual_step(trial))
