"""RANSAC: the largest consensus, then least squares on it."""

from steadfit.data.blocks import Points, view_points
from steadfit.jit import Vec, kernel, stack, vector
from steadfit.numerics.vectors import total
from steadfit.optim.finish import finish
from steadfit.optim.job import DEGENERATE, NO_CONSENSUS, OK, Job, is_nonlinear_curve
from steadfit.optim.losses import SQUARES, TRIMMED
from steadfit.optim.noise import measure, widest_clean
from steadfit.optim.passes import summarise
from steadfit.optim.setup import is_everything, residual_unit, take_sample
from steadfit.optim.tally import INLIERS, USED
from steadfit.search.consensus import Search, find_consensus
from steadfit.search.initial import initialise
from steadfit.search.minimal_samples import sample_size
from steadfit.search.rival import look_for_rival
from steadfit.search.s_estimator import fit_majority
from steadfit.search.structure import NOISE_POINTS, find_structure, stop_share

CLEAR_SUPPORT = 50.0  # sample points in a consensus; with fewer, a larger sample is searched
LARGEST_SAMPLE = 1 << 16


@kernel
def _largest_consensus(job: Job, params: Vec) -> int:
    sample, search, size = stack(Points), stack(Search), NOISE_POINTS
    take_sample(job, size, sample)
    is_guided = is_nonlinear_curve(job)
    status = fit_majority(job, sample, params) if is_guided else initialise(job, sample, params)
    if status != OK and status != DEGENERATE:
        return status
    search.width, search.enough_share = job.estimate.loss.threshold, stop_share(job)
    while True:
        view_points(search.points, sample, 0, size)
        search.votes = vector(job.arena, sample.coords.cols)
        for i in range(search.votes.size):
            search.votes[i] = sample.weight[i] / (sample.gain[i] * sample.gain[i])
        search.most_trials = job.problem.settings.max_trials - job.estimate.trials
        find_consensus(job, search, params)
        job.estimate.inlier_share = search.support / total(search.votes)
        is_clear = job.estimate.inlier_share * sample.coords.cols >= CLEAR_SUPPORT + sample_size(
            job
        )
        if is_clear or is_everything(job, sample) or size >= LARGEST_SAMPLE:
            break
        size *= 4
        take_sample(job, size, sample)
    if search.support > 0.0:
        return OK
    return NO_CONSENSUS if status == OK else status


@kernel
def _cover_sample(job: Job, params: Vec) -> float:
    """A threshold for data in which no outliers were found, which therefore takes in the sample."""
    size = job.work.sample.coords.cols
    residuals, z = vector(job.arena, size), vector(job.arena, size)
    measure(job, job.work.sample, job.estimate.loss, params, residuals, z)
    threshold = widest_clean(job, job.estimate.loss.noise)
    for i in range(size if is_everything(job, job.work.sample) else 0):
        threshold = max(threshold, 1.001 * abs(z[i]))
    return threshold


@kernel
def ransac(job: Job, params: Vec) -> int:
    """With no threshold given, the structure and its threshold are found as `auto` finds them."""
    loss = job.estimate.loss
    if job.problem.settings.threshold:
        loss.threshold = job.problem.settings.threshold / residual_unit(job)
        status = _largest_consensus(job, params)
    else:
        status = find_structure(job, params)
        if status == OK and loss.kind == SQUARES:
            loss.threshold = _cover_sample(job, params)
    return fit_consensus(job, params) if status == OK else status


@kernel
def fit_consensus(job: Job, params: Vec) -> int:
    """Least squares on the rows within `job.estimate.loss.threshold`, which must be enough."""
    loss = job.estimate.loss
    loss.kind, loss.tuning = TRIMMED, loss.threshold
    look_for_rival(job, params)
    status = finish(job, params)
    if status != OK:
        return status
    summarise(job, params)
    fewest = job.problem.settings.min_inliers
    if job.estimate.summary[INLIERS] < (
        fewest if fewest >= 1.0 else fewest * job.estimate.summary[USED]
    ):
        return NO_CONSENSUS
    return OK
