"""Find the structure in a sample, and the noise around it, with no threshold given.

1. Fit the majority and grow it to its natural extent. On most data that is the answer.
2. If what has grown is wide, or is not Gaussian, it may be clutter with a thinner structure in
   it. Search for one by contrast.
3. Separate the inliers from whatever is left over.
"""

import math

from steadfit.data.blocks import Points, view_points
from steadfit.jit import Vec, assign, filled, hot, kernel, stack, vector
from steadfit.methods.candidates import sample_size
from steadfit.methods.consensus import Search, find_consensus, significant_contrast
from steadfit.methods.growth import grow
from steadfit.methods.job import OK, Job, Loss
from steadfit.methods.least_squares import first_sample
from steadfit.methods.losses import SQUARES
from steadfit.methods.majority import fit_majority
from steadfit.methods.misfit import is_misfit
from steadfit.methods.mixture import separate
from steadfit.methods.noise import known_noise, measure
from steadfit.methods.setup import take_sample
from steadfit.methods.spread import begin_spread, find_driver, relative_noise, update_spread
from steadfit.numerics.vectors import copy, multiply, total

SEARCH_POINTS = 2048  # 5% of them are still a structure beyond doubt
NOISE_POINTS = 4096
WIDE = 0.03  # noise over half the extent, from which a fit may be to clutter
VAGUE = 0.25  # the same, from which it explains little. Uniform clutter gives 0.3 to 0.6.
NON_GAUSSIAN = 3.5  # standard errors of the skewness or the kurtosis
TELLING_POINTS = 500  # with fewer, those two cannot vouch for a vague fit
THINNER = 0.25  # of the noise: the widest band in which a Gaussian's own peak has no contrast
NARROWER = 0.7  # of the noise: what a structure must come under to replace the majority
SHALLOW, DEEP = 0.3, 0.06  # the least share of the points that a search is sure to find
RAREST_SAMPLE = 1e-4  # the least chance of a clean sample that a search waits for
WIDE_SAMPLE, WIDE_TRIALS = (
    8,
    100,
)  # larger samples are hopeless in heavy clutter, and get few trials


@hot
def _shape(z: Vec, member: Vec, noise: float) -> tuple[float, float]:
    """The members' skewness and excess kurtosis, each in its own standard errors."""
    count = second = third = fourth = 0.0
    for i in range(z.size):
        u = z[i] / noise if member[i] > 0.0 else 0.0
        count, second = count + member[i], second + u * u
        third, fourth = third + u * u * u, fourth + u * u * u * u
    variance = second / count
    skewness = third / (count * variance * math.sqrt(variance))
    kurtosis = fourth / (count * variance * variance) - 2.9  # 3, less what trimming takes off
    return abs(skewness) * math.sqrt(count / 6.0), abs(kurtosis) * math.sqrt(count / 24.0)


@kernel
def _plan_search(job: Job, z: Vec, member: Vec, search: Search) -> bool:
    """Decide how hard to look for a thinner structure. Returns whether the majority is credible."""
    noise, size = job.loss.noise, sample_size(job)
    skewness, kurtosis = _shape(z, member, noise)
    is_wide = noise > WIDE * job.extent
    is_gaussian = not max(skewness, kurtosis) > NON_GAUSSIAN
    is_credible = is_gaussian and (noise < VAGUE * job.extent or z.size >= TELLING_POINTS)
    search.most_trials, search.least_share = job.settings.max_trials - job.trials, SHALLOW
    if skewness > NON_GAUSSIAN or (is_wide and not is_credible):
        fewest = significant_contrast(job, z.size) / math.log(4.0) + size
        search.least_share = max(max(DEEP, fewest / z.size), math.pow(RAREST_SAMPLE, 1.0 / size))
    if size > WIDE_SAMPLE or (is_credible and size > 2):
        search.most_trials = min(search.most_trials, WIDE_TRIALS if size <= WIDE_SAMPLE else 0)
    if (is_gaussian and not is_wide) or search.least_share >= 1.0 or noise <= known_noise(job):
        search.least_share = 1.0
    return is_credible


@kernel
def _find_thinner(job: Job, search: Search, member: Vec, is_credible: bool, params: Vec) -> float:
    """Look for a thinner structure. One that is found replaces the fit. Returns its share, or 0."""
    arena, loss, sample = job.arena, job.loss, stack(Points)
    take_sample(job, member.size if is_credible else max(SEARCH_POINTS, member.size), sample)
    size, thinner, majority = sample.coords.cols, vector(arena, params.size), stack(Loss)
    residuals, z = vector(arena, size), vector(arena, size)
    view_points(search.points, sample, 0, size)
    if loss.spread.knots.size:  # judge against the local noise, or quiet stretches would stand out
        measure(job, sample, loss, params, residuals, z)
        search.points.gain = vector(arena, size)
        relative_noise(job.model, loss.spread, sample, residuals, z)
        for i in range(size):
            search.points.gain[i] = sample.gain[i] / z[i]
    search.votes = member if is_credible else filled(arena, size, 1.0)
    search.points.weight = vector(arena, size)
    multiply(search.points.weight, search.points.gain, search.points.gain)
    multiply(search.points.weight, search.points.weight, search.votes)
    search.width, search.is_open = THINNER * loss.noise, True
    copy(thinner, params)
    find_consensus(job, search, thinner)
    if not search.score > significant_contrast(job, size):
        return 0.0
    assign(majority, loss)
    loss.spread.knots, loss.noise = loss.spread.knots[:0], 0.6 * search.threshold
    weights = vector(arena, size)
    separate(job, sample, thinner, search.support / size, weights)
    measure(job, sample, loss, thinner, residuals, z)
    if loss.noise < NARROWER * majority.noise and not is_misfit(
        job, sample, residuals, z, 3.0 * loss.noise
    ):
        copy(params, thinner)
        job.is_uneven = find_driver(job, sample, residuals, weights) >= 0
        return total(weights) / size
    job.loss = majority
    return 0.0


@kernel
def find_structure(job: Job, params: Vec) -> int:
    """Set `params` and `job.loss`, whose kind is `SQUARES` if the sample shows no outliers."""
    arena, loss, sample, search = job.arena, job.loss, stack(Points), stack(Search)
    first_sample(job, sample)
    status = fit_majority(job, sample, params)
    if status != OK:
        return status
    size = sample.coords.cols
    member, residuals, z = filled(arena, size, 0.0), vector(arena, size), vector(arena, size)
    grow(job, sample, params, member)
    measure(job, sample, loss, params, residuals, z)
    if loss.spread.knots.size == 0:
        loss.spread.driver = find_driver(job, sample, residuals, member)
        if loss.spread.driver >= 0:
            begin_spread(job, sample, residuals, member, loss.spread)
            for _ in range(4):
                update_spread(job, sample, residuals, member, loss.spread)
            measure(job, sample, loss, params, residuals, z)
    job.is_uneven = loss.spread.knots.size > 0
    is_credible = _plan_search(job, z, member, search)
    search.enough_share = stop_share(job)
    share = (
        _find_thinner(job, search, member, is_credible, params) if search.least_share < 1 else 0.0
    )
    is_separated = share > 0.0
    if not is_separated:
        share = total(member) / size
        job.is_vague = loss.noise > VAGUE * job.extent and not is_credible
    job.inlier_share = share
    if share == 1.0:
        loss.kind = SQUARES
    elif not is_separated or job.rows > SEARCH_POINTS:
        take_sample(job, max(NOISE_POINTS, size), sample)
        separate(job, sample, params, share, vector(arena, sample.coords.cols))
    return OK


@kernel
def stop_share(job: Job) -> float:
    """The share of inliers at which the user wants a search to end; above 1 if there is none."""
    stop = job.settings.stop_inliers
    return 2.0 if stop == 0.0 else (stop if stop < 1.0 else stop / job.rows)
