"""Any method with a penalty: its search, without the penalty, and then the penalised refit."""

from steadfit.data.blocks import Points
from steadfit.jit import Vec, kernel, stack, vector
from steadfit.methods.auto.method import auto
from steadfit.methods.hough import hough
from steadfit.methods.least_squares import least_squares
from steadfit.methods.m_estimates import INLIER_DEVIATIONS, SCALE_POINTS, m_estimate
from steadfit.methods.ransac import ransac
from steadfit.models.guide import LINEAR
from steadfit.numerics.order import median
from steadfit.numerics.vectors import absolute, copy
from steadfit.optim.constraints import enforce
from steadfit.optim.finish import finish
from steadfit.optim.job import NOT_CONVERGED, OK, Job, Settings, is_quadratic
from steadfit.optim.losses import (
    CAUCHY,
    GAUSSIAN_MAD,
    HUBER,
    HUBER_DELTA,
    MIXTURE,
    SQUARES,
    TRIMMED,
    TUKEY,
    TUKEY_CUTOFF,
)
from steadfit.optim.noise import standardised_residuals
from steadfit.optim.passes import summarise
from steadfit.optim.penalty import penalised_step, penalty_cost, settle_covariance
from steadfit.optim.refine import CLOSE, refine
from steadfit.optim.setup import is_everything, residual_unit, take_sample
from steadfit.optim.tally import COST
from steadfit.search.initial import first_sample

#: The methods' kernels, in the order of `Penalty.search`.
SEARCHES = least_squares, m_estimate, auto, ransac, hough
LEAST_SQUARES, M_ESTIMATE, AUTO, RANSAC = range(4)

SCARCE = 2  # with fewer points to a parameter, half the residuals of an unpenalised fit can be 0
SETTLED = 1e-2  # the change in the noise that is within the error of its estimate
SCALE_ROUNDS = 100
ATTEMPTS = 3
CORNERED = 1e-4  # of the objective: far less than one point adds to it in a small fit
FLAT = 1e-3  # times its amplitudes: a curve that the other parameters still have some hold on
JUST_OVER = 1.0 + 1e-9  # so that rounding leaves the farthest inlier within the threshold
MILD = 0.1  # of the threshold: a penalty that moves the curve less does not change who is an inlier


@kernel
def tuning_constant(settings: Settings, kind: int) -> float:
    """The default constant, in deviations, of the method's own loss or of one that starts it."""
    if kind == settings.loss:
        return settings.efficient_tuning
    return HUBER_DELTA if kind == HUBER else TUKEY_CUTOFF


@kernel
def _search(job: Job, params: Vec) -> int:
    search = job.problem.settings.penalty.search
    if search == M_ESTIMATE:
        return m_estimate(job, params)
    if search == AUTO:
        return auto(job, params)
    if search == RANSAC:
        return ransac(job, params)
    return least_squares(job, params) if search == LEAST_SQUARES else hough(job, params)


@kernel
def _converge(job: Job, params: Vec) -> int:
    """A penalty can drive a curve into a corner, such as a sine with no amplitude and so no phase.

    No step can then be taken. That is the minimum if little is left to gain; if much is, the curve
    starts again from nearly flat.
    """
    roles, delta = job.problem.model.guide.roles, vector(job.arena, job.problem.model.dof)
    for _ in range(ATTEMPTS):
        status = finish(job, params)
        if status != NOT_CONVERGED:
            return status
        cost = job.work.solver.tally[COST] + penalty_cost(job, params)
        if penalised_step(job, params, job.work.solver.triangle, delta) <= CORNERED * cost:
            return OK
        for k in range(roles.size):
            params[k] *= FLAT if roles[k] == LINEAR else 1.0
        if job.problem.constraints.forms.rows and not enforce(job, params):
            break
    return NOT_CONVERGED


@kernel
def _median_size(job: Job, sample: Points, params: Vec, residuals: Vec, z: Vec) -> float:
    standardised_residuals(job, sample, params, residuals, z)
    absolute(z, z)
    return max(median(z), GAUSSIAN_MAD * job.work.resolution)


@kernel
def _follow_noise(job: Job, sample: Points, params: Vec) -> None:
    """Let the loss's scale grow with the residuals, or the penalty would turn all into outliers."""
    loss, size = job.estimate.loss, sample.coords.cols
    residuals, z = vector(job.arena, size), vector(job.arena, size)
    first = _median_size(job, sample, params, residuals, z)
    loss.noise = loss.noise if loss.noise else first / GAUSSIAN_MAD
    ratio = loss.noise / first
    for _ in range(SCALE_ROUNDS):
        loss.tuning = tuning_constant(job.problem.settings, loss.kind) * loss.noise
        refine(job, job.work.whole, loss, params, CLOSE, 1 if is_quadratic(job) else 4)
        noise = ratio * _median_size(job, sample, params, residuals, z)
        if abs(noise - loss.noise) <= SETTLED * loss.noise:
            return
        loss.noise = noise


@kernel
def _refit_loss(job: Job, sample: Points, params: Vec) -> int:
    """Converge under an M-estimate's loss. Its noise is 0 if there was no search."""
    loss, kind = job.estimate.loss, job.problem.settings.loss
    given, loss.weigh = (
        job.problem.settings.threshold / residual_unit(job),
        job.problem.settings.weigh,
    )
    if loss.noise == 0.0 or (kind != CAUCHY and not given):
        loss.kind = HUBER if loss.noise == 0.0 else kind
        _follow_noise(job, sample, params)
    loss.kind, loss.tuning = (
        kind,
        given if given else tuning_constant(job.problem.settings, kind) * loss.noise,
    )
    loss.threshold = loss.tuning if kind == TUKEY else INLIER_DEVIATIONS * loss.noise
    return _converge(job, params)


@kernel
def _refit_inliers(job: Job, sample: Points, params: Vec) -> int:
    """Penalised least squares on the search's inliers, which stay so as the curve moves."""
    loss, arena, size = job.estimate.loss, job.arena, sample.coords.cols
    if loss.judge.size:  # the search has fixed its inliers already
        return _converge(job, params)
    loss.above = loss.below = loss.variance.skew = 0.0
    loss.variance.is_varied = False
    loss.kind, loss.tuning, loss.judge = TRIMMED, loss.threshold, vector(arena, params.size)
    copy(loss.judge, params)
    status = _converge(job, params)
    residuals, before, after = vector(arena, size), vector(arena, size), vector(arena, size)
    standardised_residuals(job, sample, loss.judge, residuals, before)
    standardised_residuals(job, sample, params, residuals, after)
    shift = farthest = 0.0
    for i in range(size):
        if abs(before[i]) <= loss.threshold:
            shift, farthest = max(abs(after[i] - before[i]), shift), max(abs(after[i]), farthest)
    if status == OK and shift <= MILD * loss.threshold:
        loss.judge = loss.judge[:0]
        return _converge(job, params)
    if status == OK:  # the threshold that is reported takes in all the inliers
        summarise(job, params)
        is_known = is_everything(job, sample)
        loss.threshold = max(JUST_OVER * farthest, loss.threshold + (0.0 if is_known else shift))
    return status


@kernel
def penalised(job: Job, params: Vec) -> int:
    """Minimise a method's objective plus `job.problem.settings.penalty`."""
    model, loss, search, sample = (
        job.problem.model,
        job.estimate.loss,
        job.problem.settings.penalty.search,
        stack(Points),
    )
    job.estimate.shrunk, is_searched = vector(job.arena, model.n_public), search != LEAST_SQUARES
    if search == M_ESTIMATE:
        first_sample(job, sample)
        is_searched = sample.coords.cols >= SCARCE * (
            model.dof - job.problem.constraints.freedom_taken
        )
    status = OK
    if is_searched or not is_quadratic(job):
        status = _search(job, params) if is_searched else least_squares(job, params)
    if status != OK and status != NOT_CONVERGED:  # the penalty may stop what ran away
        return status
    job.work.is_penalised, job.estimate.summary = True, job.estimate.summary[:0]
    if loss.kind == SQUARES:
        status = least_squares(job, params) if is_quadratic(job) else _converge(job, params)
    if search == M_ESTIMATE or loss.kind != SQUARES:
        take_sample(job, max(SCALE_POINTS, job.work.sample.coords.cols), sample)
        is_consensus = loss.kind == TRIMMED or loss.kind == MIXTURE
        status = (
            _refit_inliers(job, sample, params)
            if is_consensus
            else _refit_loss(job, sample, params)
        )
    if status != OK:
        return status
    settle_covariance(job, params)
    return OK
