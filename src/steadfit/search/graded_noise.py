"""Among few points, noise that grows steadily along a coordinate or with a curve's height.

Its loudest points pass for outliers before any test has seen the trend. On a curve they also have
the most leverage, so their own residuals hide their noise. A fit that is weighted by the trend
shows it. If that account of all the points is the likelier, the fit is plain least squares, and
its errors follow the trend.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import (
    Struct,
    Vec,
    assign,
    hot,
    is_set,
    kernel,
    matrix,
    running_max,
    stack,
    vector,
)
from steadfit.numerics.vectors import HUGE, copy, dot, largest_size, multiply, scale, total
from steadfit.optim.job import MOST_KNOTS, Job, Loss
from steadfit.optim.losses import SQUARES
from steadfit.optim.noise import (
    measure,
    moments_within,
    outlier_limit,
    rounding_limit,
)
from steadfit.optim.refine import ROUGH, linearise_at, refine
from steadfit.optim.setup import residual_unit
from steadfit.optim.variance_function import drive, interpolate
from steadfit.search.accounts import Scales, evidence_of, held_evidence, make_scales

FEWEST_PER_PARAMETER, MOST_POINTS = 4, 512
RATIO_STEP = 3.0  # the noise at the two ends differs by a power of this:
CURVE_RATIOS, RATIOS = 5, 3  # up to so many with a curve's height, and along a coordinate
SUGGESTIVE = 1.0  # standard errors of a trend in the residuals' sizes: this only saves time
EVIDENCE = 2.5  # nats over even noise, which has 1 chance in 80 of giving them
RIVAL_EVIDENCE = 1.0  # and over the account with outliers
FARTHEST = 30.0  # deviations of the inliers: a point beyond this is an outlier under any trend
CLUTTER = 3.0  # times the furthest outlier: the least width that their clutter can have
GROUP = 4.0  # deviations: the least width of a group of them
ONE_SIDED = 4  # so many outliers, all on one side, are not noise
ACROSS = 8.0  # deviations that a coordinate must span, or it measures the noise and not the place
DISPERSION = 0.4, 2.2  # the mean square, over Poisson's, within which whole numbers may be counts
LOOSEST = 1e4  # in the frame: a parameter that is free to move further earns no more evidence
STEPS = 8


class _Trend(Struct):
    loss: Loss
    evidence: float  # over even noise
    noise: float


class _Plain(Struct):
    """Least squares on all the points."""

    points: Points
    params: Vec
    residuals: Vec
    z: Vec
    driver: Vec
    local: Vec
    freedom: float
    evidence: float


@kernel
def _log_volume(job: Job) -> float:
    """The log of the determinant of the latest fit's information, halved."""
    triangle, dof, result = job.work.solver.triangle, job.problem.model.dof, 0.0
    least = max(abs(triangle[dof, dof]) / LOOSEST, 1.0 / HUGE)
    for j in range(dof):
        result += math.log(max(abs(triangle[j, j]), least))
    return result


@kernel
def _weigh(job: Job, plain: _Plain, loss: Loss) -> tuple[float, float]:
    """The restricted log-likelihood of all the points under a spread, and their noise."""
    linearise_at(job, plain.points, loss, plain.params)
    length = abs(job.work.solver.triangle[job.problem.model.dof, job.problem.model.dof])
    evidence = -plain.freedom * math.log(length) - _log_volume(job)
    if loss.spread.knots.size:
        copy(plain.local, plain.driver)
        interpolate(loss.spread, plain.local)
        for i in range(plain.local.size):
            evidence -= math.log(plain.local[i])
    return evidence, length / math.sqrt(plain.freedom)


@kernel
def _span(plain: _Plain, driver: int, knots: Vec, loss: Loss) -> float:
    """Lay knots over the driver's range, and return that range."""
    low, high = math.inf, -math.inf
    for i in range(plain.driver.size):
        low, high = min(plain.driver[i], low), max(plain.driver[i], high)
    spread, loss.is_weighted = loss.spread, True
    spread.driver, spread.low, spread.knots = driver, low, knots
    spread.density = (knots.size - 1.0) / (high - low)
    return high - low


@kernel
def _keep(job: Job, plain: _Plain, loss: Loss, evidence: float, noise: float, best: _Trend) -> None:
    """Make this the best trend, scaled to an RMS of 1."""
    knots, best.evidence = vector(job.arena, loss.spread.knots.size), evidence
    typical = math.sqrt(dot(plain.local, plain.local) / plain.local.size)
    scale(knots, loss.spread.knots, 1.0 / typical)
    assign(best.loss, loss)
    best.loss.spread.knots, best.noise = knots, noise * typical


@kernel
def _try_driver(job: Job, plain: _Plain, driver: int, best: _Trend) -> None:
    model, loss, values, z = job.problem.model, stack(Loss), plain.driver, plain.z
    drive(model, driver, plain.points, plain.residuals, values)
    mean, trend, noise = total(values) / z.size, 0.0, math.sqrt(dot(z, z) / plain.freedom)
    for i in range(z.size):
        trend += abs(z[i]) * (values[i] - mean)
    # The deviation of a Gaussian's size is 0.6 of its own.
    chance = 0.6 * noise * math.sqrt(dot(values, values) - z.size * mean * mean)
    is_height = model.is_curve and driver == model.dims - 1
    width = _span(plain, driver, vector(job.arena, 2), loss)
    if not (trend if is_height else abs(trend)) > SUGGESTIVE * chance:
        return
    for k in range(CURVE_RATIOS if is_height else RATIOS):
        ratio, knots = RATIO_STEP ** (k + 1.0), loss.spread.knots
        knots[0], knots[1] = (1.0, ratio) if trend > 0.0 else (ratio, 1.0)
        evidence, found = _weigh(job, plain, loss)
        if evidence - plain.evidence > best.evidence and (model.is_curve or width > ACROSS * noise):
            _keep(job, plain, loss, evidence - plain.evidence, found, best)


@kernel
def _try_counts(job: Job, plain: _Plain, best: _Trend) -> None:
    """Whole numbers that scatter as counts do are taken for counts, unless the trend denies it."""
    frame, last, loss = job.problem.model.frame, job.problem.model.dims - 1, stack(Loss)
    unit, y = residual_unit(job), plain.points.coords[last]
    for i in range(y.size):
        value = frame.origin[last] + unit * y[i]
        if not (value > -0.5 and abs(value - math.floor(value + 0.5)) < 1e-6):
            return
    drive(job.problem.model, last, plain.points, plain.residuals, plain.driver)
    _span(plain, last, vector(job.arena, MOST_KNOTS), loss)
    spread = loss.spread
    for k in range(MOST_KNOTS):
        mean = frame.origin[last] + unit * (spread.low + k / spread.density)
        spread.knots[k] = math.sqrt(max(mean, 1.0))
    evidence, noise = _weigh(job, plain, loss)
    evidence += EVIDENCE + 1.0 - plain.evidence
    if evidence > best.evidence and DISPERSION[0] < (unit * noise) ** 2 < DISPERSION[1]:
        _keep(job, plain, loss, evidence, noise, best)


@hot
def _outliers_range(residuals: Vec, gain: Vec, member: Vec) -> tuple[float, float]:
    low = high = -math.inf
    for i in range(member.size):
        value, is_outlier = residuals[i] * gain[i], member[i] == 0.0
        low = running_max(low, -value if is_outlier & (value == value) else -math.inf)
        high = running_max(high, value if is_outlier & (value == value) else -math.inf)
    return -low, high


@kernel
def _grouping(job: Job, scales: Scales, member: Vec) -> float:
    """The evidence that outliers gain by lying near, or together; infinite if they are no noise."""
    low, high = _outliers_range(scales.work[0], scales.points.gain, member)
    count = member.size - total(member)
    farthest = max(high, -low)
    if farthest > FARTHEST * job.estimate.loss.noise or (count >= ONE_SIDED and low * high > 0.0):
        return math.inf
    width = min(2.0 * CLUTTER * farthest, scales.width)
    room = min(
        max((high - low) * (count + 1.0) / (count - 1.0), GROUP * job.estimate.loss.noise), width
    )
    first, rest = math.log(scales.width / width), math.log(scales.width / room)
    return first + (count - 1.0) * rest if count > 1.0 else (first if count else 0.0)


@kernel
def _outliers_evidence(job: Job, scales: Scales, params: Vec, is_bent: bool) -> float:
    """The evidence for the present fit with its outliers.

    The few loud points on a peak or at the top of a decay are bound to look like a group.
    """
    points, member, kept = scales.points, vector(job.arena, scales.work.cols), stack(Points)
    evidence = held_evidence(job, scales, params, member)
    if largest_size(scales.work[0]) > scales.width:  # no noise dwarfs the model itself
        return math.inf
    evidence += 0.0 if is_bent else _grouping(job, scales, member)
    multiply(member, member, points.weight)
    kept.coords, kept.gain, kept.weight = points.coords, points.gain, member
    linearise_at(job, kept, stack(Loss), params)
    return evidence - _log_volume(job) if evidence > -0.5 * HUGE else math.inf


@kernel
def allow_for_graded_noise(job: Job, points: Points, params: Vec) -> None:
    """If such noise explains the points, outliers and all, call for least squares."""
    model, size, has_outliers = (
        job.problem.model,
        points.coords.cols,
        job.estimate.loss.kind != SQUARES,
    )
    if not FEWEST_PER_PARAMETER * model.dof <= size <= MOST_POINTS:
        return
    if model.dims > 3 or is_set(model.second_component) or is_set(model.unshifted):
        return
    is_bent = model.guide.roles.size > 0 and model.dims == 2
    if (
        job.estimate.loss.is_weighted and not is_bent
    ):  # the noise grows too fast for plain least squares
        return
    is_whole = model.is_curve and rounding_limit(job, math.inf) * residual_unit(job) > 0.5
    if not (has_outliers or is_bent or is_whole):
        return
    scales, plain, best = stack(Scales), stack(_Plain), stack(_Trend)
    rival = 0.0
    if has_outliers:
        make_scales(job, points, scales)
        rival = _outliers_evidence(job, scales, params, is_bent)
    if rival == math.inf:
        return
    plain.points, plain.params = points, vector(job.arena, params.size)
    store = matrix(job.arena, 4, size)
    plain.residuals, plain.z, plain.driver, plain.local = store[0], store[1], store[2], store[3]
    plain.freedom = size - model.dof + job.problem.constraints.freedom_taken
    copy(plain.params, params)
    refine(job, points, stack(Loss), plain.params, ROUGH, STEPS)
    measure(job, points, stack(Loss), plain.params, plain.residuals, plain.z)
    plain.evidence, noise = _weigh(job, plain, stack(Loss))
    best.evidence = EVIDENCE
    if has_outliers:
        even = evidence_of(scales, size, dot(plain.z, plain.z)) - _log_volume(job)
        best.evidence = max(rival - even + RIVAL_EVIDENCE, EVIDENCE)
    for driver in range(model.dims if noise > rounding_limit(job, noise) else 0):
        if driver == 1 if is_bent else has_outliers:
            _try_driver(job, plain, driver, best)
    if is_whole and job.problem.data.weights.rows == 0:
        _try_counts(job, plain, best)
    if best.loss.spread.knots.size:
        refine(job, points, best.loss, plain.params, ROUGH, STEPS)
        measure(job, points, best.loss, plain.params, plain.residuals, plain.z)
        limit = outlier_limit(size, 1.0, plain.freedom) * best.noise + rounding_limit(job, noise)
        if moments_within(plain.z, limit)[0] == size:
            job.estimate.loss.kind, job.estimate.loss.threshold, job.estimate.inlier_share = (
                SQUARES,
                math.inf,
                1.0,
            )
            job.estimate.loss.spread, job.estimate.loss.law_noise, job.estimate.is_uneven = (
                best.loss.spread,
                best.noise,
                True,
            )
            job.estimate.loss.is_weighted = False
    job.work.solver.uses_qr = False
