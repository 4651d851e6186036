"""Find the structure in a sample, and the noise around it, with no threshold given.

1. Fit the majority and grow it to its natural extent. On most data that is the answer.
2. If what has grown is wide, or is not Gaussian, it may be clutter with a thinner structure in
   it. Search for one by contrast.
3. Separate the inliers from whatever is left over.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Mat, Vec, assign, filled, hot, kernel, stack, vector
from steadfit.numerics.vectors import clamp, copy, dot, multiply, total
from steadfit.optim.finish import VAGUE_SHAPE
from steadfit.optim.job import OK, Job, Loss, is_nonlinear_curve
from steadfit.optim.losses import SQUARES, TRIMMED
from steadfit.optim.noise import (
    known_noise,
    measure,
    widest_clean,
)
from steadfit.optim.setup import take_sample
from steadfit.optim.variance_function import relative_noise
from steadfit.search.challenge import challenge
from steadfit.search.consensus import Search, find_consensus, significant_contrast
from steadfit.search.faults import set_fault_aside
from steadfit.search.growth import grow, member_squares, spread_driver
from steadfit.search.initial import first_sample
from steadfit.search.minimal_samples import sample_size
from steadfit.search.misfit import (
    SHEET,
    is_edge_of_noise,
    is_misfit,
    is_one_stretch,
    is_sheet,
    join_runs,
)
from steadfit.search.mixture import separate
from steadfit.search.near_all import is_slightly_wrong, regain_feature
from steadfit.search.noise_law import fit_noise_law
from steadfit.search.s_estimator import fit_majority
from steadfit.search.stretches import fit_by_stretches
from steadfit.search.thinning import thin_out
from steadfit.search.ties import is_made_of_ties
from steadfit.search.unevenness import begin_spread, find_driver, update_spread

SEARCH_POINTS = 2048  # 5% of them are still a structure beyond doubt
NOISE_POINTS = 4096
WIDE = 0.03  # noise over half the extent, from which a fit may be to clutter
VAGUE_CURVE = 0.75  # noise over the deviation of y, from which a fit explains little
NON_GAUSSIAN = 3.5  # standard errors of the skewness or the kurtosis
BULK = 2.5  # deviations at which skewness is clipped, so that a few stragglers do not make it
BULK_SKEW = 3.6  # its variance then, times the count, from simulated Gaussian samples
GAUSSIAN_REACH = 4.0  # deviations
THINNER = 0.25  # of the noise: the widest band in which a Gaussian's own peak has no contrast
NARROWER = 0.7  # of the noise: what a structure must come under to replace the majority
QUIET = 0.5  # of uneven noise: a structure that keeps to such stretches is only their quiet part,
QUIET_SHARE = 0.75  # if it has less than this share of the points, and
CLOSE = 0.15  # if the majority's noise is less than this of half the extent
ALONGSIDE = 8.0  # of the noise: the edge of a flat band is 2 from its points, in the RMS
SHALLOW, DEEP = 0.3, 0.06  # the least share of the points that a search is sure to find
RAREST_SAMPLE = 4e-5  # the least chance of a clean sample that a search waits for
DESCENTS = 3  # what is thin beside a few wild points may itself be nothing but clutter
SHALLOW_TRIALS = 100
NONLINEAR_TRIALS = 500
COUNTING_DOUBT = 1.5  # counts whose noise is within this factor of Poisson's hold nothing thinner
LEAST_WITHIN_TREND = 0.06  # of the points, to displace a curve that explains most of y
CURVE_TRIALS = 30_000  # enough for a cubic among 87% outliers, or five columns among 75%
FEWEST_IN_RUN, MOST_IN_RUN = 12, 150  # points; with more, neighbours must first suggest a run
WIDE_SAMPLE = 8  # larger samples are hopeless in heavy clutter: only the majority's fit is tried


@hot
def _shape(z: Vec, member: Vec, noise: float) -> tuple[float, float]:
    """The members' skewness and excess kurtosis, each in its own standard errors."""
    count = second = fourth = mean = square = cube = 0.0
    for i in range(z.size):
        u = z[i] / noise if member[i] > 0.0 else 0.0
        count, second, fourth = count + member[i], second + u * u, fourth + u * u * u * u
        u = clamp(u, -BULK, BULK)
        mean, square, cube = mean + u, square + u * u, cube + u * u * u
    mean, square, cube, variance = mean / count, square / count, cube / count, second / count
    skewness = (cube - 3.0 * mean * square) / (square * math.sqrt(square))
    kurtosis = fourth / (count * variance * variance) - 2.9  # 3, less what trimming takes off
    return abs(skewness) * math.sqrt(count / BULK_SKEW), abs(kurtosis) * math.sqrt(count / 24.0)


@kernel
def _is_vague(job: Job, sample: Points, member: Vec, scratch: Vec) -> bool:
    if not job.problem.model.is_curve:
        return job.estimate.loss.noise > VAGUE_SHAPE * job.problem.extent
    y, count = sample.coords[job.problem.model.dims - 1], total(member)
    mean = dot(member, y) / count
    for i in range(y.size):
        scratch[i] = (y[i] - mean) * sample.gain[i] if member[i] > 0.0 else 0.0
    return job.estimate.loss.noise > VAGUE_CURVE * math.sqrt(dot(scratch, scratch) / count)


@kernel
def _plan_search(job: Job, z: Vec, member: Vec, search: Search) -> bool:
    """Decide how hard to look for a thinner structure. Returns whether the majority is Gaussian."""
    noise, size = job.estimate.loss.noise, sample_size(job)
    skewness, kurtosis = _shape(z, member, noise)
    is_wide = noise > WIDE * job.problem.extent
    is_gaussian = not max(skewness, kurtosis) > NON_GAUSSIAN
    search.most_trials, search.least_share = (
        job.problem.settings.max_trials - job.estimate.trials,
        SHALLOW,
    )
    search.enough_share = stop_share(job)
    if skewness > NON_GAUSSIAN or (is_wide and (job.estimate.is_vague or not is_gaussian)):
        fewest = significant_contrast(job, z.size) / math.log(4.0) + size
        search.least_share = max(max(DEEP, fewest / z.size), math.pow(RAREST_SAMPLE, 1.0 / size))
    elif not is_wide or total(member) == member.size:  # wide, with outliers, may hide blobs
        search.most_trials = min(search.most_trials, SHALLOW_TRIALS)
    if is_nonlinear_curve(job):  # each trial is a fit of its own, and the start was a search
        is_doubtful = is_wide and (job.estimate.is_vague or not is_gaussian)
        search.most_trials = min(search.most_trials, NONLINEAR_TRIALS if is_doubtful else 0)
    if job.problem.model.is_curve and size > 3:
        search.most_trials = min(search.most_trials, CURVE_TRIALS)
    if size > WIDE_SAMPLE:
        search.most_trials = 0
    stated = known_noise(job) * (COUNTING_DOUBT if job.problem.settings.counts else 1.0)
    if (is_gaussian and (job.estimate.has_fault or not is_wide)) or noise <= stated:
        search.least_share = 1.0
    return is_gaussian


@kernel
def _narrow(job: Job, search: Search, params: Vec) -> None:
    """Search again below the widest band, whose contrast may be that of the clutter's edges."""
    again, trial = stack(Search), vector(job.arena, params.size)
    assign(again, search)
    again.width = 0.5 * search.width
    again.least_share = max(search.least_share, 0.4 * search.support / total(search.votes))
    again.most_trials = min(
        search.most_trials, job.problem.settings.max_trials - job.estimate.trials
    )
    copy(trial, params)
    find_consensus(job, again, trial)
    if again.score > significant_contrast(job, search.votes.size):  # if too narrow, it will widen
        search.score, search.support, search.threshold = again.score, again.support, again.threshold
        copy(params, trial)


@kernel
def _find_thinner(job: Job, search: Search, is_gaussian: bool, params: Vec, member: Vec) -> float:
    """Look for a thinner structure. One that is found replaces the fit. Returns its share, or 0."""
    size = member.size
    arena, loss, sample, majority = job.arena, job.estimate.loss, stack(Points), stack(Loss)
    is_brief = search.least_share == SHALLOW and search.most_trials <= SHALLOW_TRIALS
    take_sample(job, size if is_brief else max(SEARCH_POINTS, size), sample)
    size, thinner = sample.coords.cols, vector(arena, params.size)
    residuals, z, local = vector(arena, size), vector(arena, size), filled(arena, size, 1.0)
    measure(job, sample, loss, params, residuals, z)
    if loss.spread.knots.size:  # judge against the local noise, or quiet stretches would stand out
        relative_noise(job.problem.model, loss.spread, sample, residuals, local)
    gain, weight, votes = vector(arena, size), vector(arena, size), vector(arena, size)
    # What lies outside a Gaussian majority is its outliers, however well they line up.
    reach = GAUSSIAN_REACH * loss.noise if is_gaussian else math.inf
    _weigh_locally(sample.gain, local, z, reach, gain, votes)
    multiply(weight, gain, gain)
    multiply(weight, weight, votes)
    search.points.coords, search.points.weight, search.points.gain = sample.coords, weight, gain
    search.votes, search.width, search.is_open = votes, THINNER * loss.noise, True
    copy(thinner, params)
    find_consensus(job, search, thinner)
    if search.threshold > 0.75 * search.width and search.score > significant_contrast(job, size):
        _narrow(job, search, thinner)
    if not search.score > significant_contrast(job, size):
        return 0.0

    assign(majority, loss)
    loss.spread.knots, loss.noise = local[:0], 0.6 * search.threshold
    separate(job, sample, thinner, search.support / size, weight)
    measure(job, sample, loss, thinner, residuals, z)
    count, share = total(weight), total(weight) / size
    # Within a thin majority, a thinner structure runs along it. One line of a scan cuts across.
    apart = math.sqrt(member_squares(z, member) / total(member)) / majority.noise
    is_wide = majority.noise > WIDE * job.problem.extent
    is_whole = not is_wide and total(member) == member.size  # then even sparse flanks tell
    around = dot(weight, local) / count  # the majority's relative noise where the structure lies
    is_quiet_part = job.problem.model.is_curve and around < QUIET and share < QUIET_SHARE
    if (
        (is_wide or apart < ALONGSIDE)
        and not is_made_of_ties(job, sample, weight)
        and (share > LEAST_WITHIN_TREND or job.estimate.is_vague or not job.problem.model.is_curve)
        and (job.estimate.is_vague or not is_one_stretch(job, sample, weight))
        and not (is_whole and is_sheet(job, sample, residuals, z, 3.0 * loss.noise, SHEET))
        and loss.noise < NARROWER * majority.noise * around
        and not (is_quiet_part and majority.noise < CLOSE * job.problem.extent)
        and not is_misfit(job, sample, residuals, z, 3.0 * loss.noise)
        and not is_edge_of_noise(job, z, loss.noise)
        and join_runs(job, sample, z, loss.noise, weight) < 0.5
    ):
        copy(params, thinner)
        copy(member, weight)
        job.estimate.is_uneven = find_driver(job, sample, residuals, weight) >= 0
        return share
    job.estimate.loss = majority
    return 0.0


@hot
def _weigh_locally(given: Vec, local: Vec, z: Vec, reach: float, gain: Vec, votes: Vec) -> None:
    for i in range(z.size):
        gain[i], votes[i] = given[i] / local[i], 1.0 if abs(z[i]) <= reach else 0.0


@kernel
def _from_majority(job: Job, sample: Points, params: Vec) -> None:
    arena, loss, search = job.arena, job.estimate.loss, stack(Search)
    is_along_x = is_nonlinear_curve(job) and job.problem.model.dims == 2
    if is_along_x and fit_by_stretches(job, sample, params):
        return
    size = sample.coords.cols
    member, residuals, z = filled(arena, size, 0.0), vector(arena, size), vector(arena, size)
    grow(job, sample, params, member)
    measure(job, sample, loss, params, residuals, z)
    if loss.spread.knots.size == 0:
        loss.spread.driver = spread_driver(job, sample, residuals, z, member)
        if loss.spread.driver >= 0:
            begin_spread(job, sample, residuals, member, loss.spread)
            for _ in range(4):
                update_spread(job, sample, residuals, member, loss.spread)
            measure(job, sample, loss, params, residuals, z)
    job.estimate.is_uneven = loss.spread.knots.size > 0
    share, is_separated = total(member) / size, False
    for _ in range(DESCENTS):
        job.estimate.is_vague = _is_vague(job, sample, member, residuals)
        is_gaussian, thinner_share = _plan_search(job, z, member, search), 0.0
        if search.least_share < 1.0 and (job.estimate.is_vague or not is_separated):
            thinner_share = _find_thinner(job, search, is_gaussian, params, member)
        if thinner_share == 0.0:
            job.estimate.is_vague &= not (
                job.problem.model.is_curve and is_gaussian
            )  # a weak trend is a trend
            break
        share, is_separated = thinner_share, True
        measure(job, sample, loss, params, residuals, z)
    is_long = job.problem.model.is_curve and job.problem.model.dims == 2 and size >= FEWEST_IN_RUN
    if is_long and share * size < size - 1.5:
        is_near = size <= MOST_IN_RUN or is_sheet(
            job, sample, residuals, z, 3.0 * loss.noise, SHEET
        )
        if is_near and is_slightly_wrong(job, sample, params, share):
            return
    job.estimate.inlier_share = share
    is_plain = job.problem.model.is_linear and job.problem.model.dims == 2 and not known_noise(job)
    if is_plain and size >= FEWEST_IN_RUN and share < 1.0 and fit_noise_law(job, sample, params):
        return
    if share == 1.0:
        loss.kind = SQUARES
    elif not is_separated or job.problem.rows > job.work.sample.coords.cols:
        larger = stack(Points)
        take_sample(job, max(NOISE_POINTS, size), larger)
        separate(job, larger, params, share, vector(arena, larger.coords.cols))


@kernel
def _keep_fault_out(job: Job, share: float, region: Mat) -> None:
    """Carry the loss that suits this share of the points, without a fault, over to all."""
    loss = job.estimate.loss
    loss.region, job.estimate.inlier_share = region, share * job.estimate.inlier_share
    if loss.kind == SQUARES:
        threshold = widest_clean(job, loss.noise)
        loss.kind, loss.tuning, loss.threshold = TRIMMED, threshold, threshold


@kernel
def find_structure(job: Job, params: Vec) -> int:
    """Set `params` and the loss, whose kind is `SQUARES` if the sample shows no outliers."""
    sample, start = stack(Points), vector(job.arena, params.size)
    first_sample(job, sample)
    status = fit_majority(job, sample, params)
    if status == OK:
        share = set_fault_aside(job, sample, params)
        job.estimate.has_fault, region = share < 1.0, job.estimate.loss.region
        copy(start, params)
        _from_majority(job, sample, params)
        challenge(job, sample, start, params)
        if job.estimate.loss.kind != SQUARES and job.problem.rows == sample.coords.cols:
            thin_out(job, sample, params)
        if job.estimate.has_fault:
            _keep_fault_out(job, share, region)
        elif (
            job.work.is_searched
            and job.problem.model.dims == 2
            and job.estimate.loss.kind != SQUARES
        ):
            regain_feature(job, sample, params)
    return status


@kernel
def stop_share(job: Job) -> float:
    """The share of inliers at which the user wants a search to end; above 1 if there is none."""
    stop = job.problem.settings.stop_inliers
    return 2.0 if stop == 0.0 else (stop if stop < 1.0 else stop / job.problem.rows)
