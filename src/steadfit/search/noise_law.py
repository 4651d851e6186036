"""Noise that grows in proportion along x, as it does over the decades of a calibration curve.

Each level of x is then an outlier to the quieter ones before it. So where the points set aside
gather at one end, a deviation that is linear in x is tried against an even one, by likelihood.
If it wins, the points are weighted by it.
"""

import math

from steadfit.data.blocks import Points, view_points
from steadfit.jit import Mat, Vec, filled, hot, kernel, matrix, stack, vector
from steadfit.numerics.elementary import exp, log
from steadfit.numerics.order import median, select
from steadfit.numerics.vectors import absolute, add_scaled, clamp, copy
from steadfit.optim.job import Job, Loss
from steadfit.optim.losses import CAUCHY, CAUCHY_SCALE, GAUSSIAN_MAD, TRIMMED
from steadfit.optim.noise import (
    least_noise,
    measure,
    outlier_limit,
    rounding_limit,
)
from steadfit.optim.refine import ROUGH, linearise_at, refine

MOST_POINTS = 512
GATHERED = 0.85  # the share of inliers at the noisy end, over that at the quiet end, is below this
RATIOS = 10  # of the noise at the two ends, each `RATIO_STEP` times the last
RATIO_STEP = 3.0
EVIDENCE = 5.0  # nats: the choice among the ratios, and a margin
LEAST_SHARE = 0.7  # of the points, which a law must account for
LOUDEST = 0.3  # of the curve's height: a deviation beyond this is not noise about the curve
ROUNDS = 8  # of expectation and maximisation
STEPS = 4


@kernel
def _noisy_end(x: Vec, z: Vec, limit: float, scratch: Vec) -> int:
    """1 if x's lowest quarter is mostly within the limit and its highest less so; or -1, or 0."""
    copy(scratch, x)
    low, high = select(scratch, x.size >> 2), select(scratch, x.size - 1 - (x.size >> 2))
    lows = highs = quiet_lows = quiet_highs = 0.0
    for i in range(x.size):
        is_quiet = abs(z[i]) <= limit
        lows, quiet_lows = lows + (x[i] <= low), quiet_lows + (x[i] <= low and is_quiet)
        highs, quiet_highs = highs + (x[i] >= high), quiet_highs + (x[i] >= high and is_quiet)
    first, last = quiet_lows / lows, quiet_highs / highs
    if max(first, last) < LEAST_SHARE or min(first, last) > GATHERED * max(first, last):
        return 0
    return 1 if first > last else -1


@kernel
def _bulk_range(values: Vec) -> float:
    """The range but for a few values at each end. Reorders them."""
    few = values.size >> 5
    return select(values, values.size - 1 - few) - select(values, few)


@hot
def _expect(z: Vec, local: Vec, noise: float, odds: float) -> tuple[float, float, float]:
    """The log-likelihood of Gaussian inliers over flat clutter; their number and squares."""
    likelihood = count = squares = 0.0
    for i in range(z.size):
        u = min(abs(z[i]) / noise, 30.0)
        density = exp(-0.5 * u * u) / (noise * local[i] * math.sqrt(2.0 * math.pi))
        share = density / (density + odds)
        likelihood, count, squares = (
            likelihood + log(density + odds),
            count + share,
            squares + share * u * u,
        )
    return likelihood, count, squares * noise * noise


@kernel
def _fit(job: Job, points: Points, loss: Loss, params: Vec, work: Mat) -> None:
    """Fit robustly under a spread, and set `loss.noise`."""
    z, sizes = work[1], work[2]
    for _ in range(STEPS):
        measure(job, points, loss, params, work[0], z)
        absolute(sizes, z)
        loss.noise = least_noise(job, z, median(sizes) / GAUSSIAN_MAD)
        loss.kind, loss.tuning = CAUCHY, CAUCHY_SCALE * loss.noise
        refine(job, points, loss, params, ROUGH, 2)


@kernel
def _judge(job: Job, points: Points, loss: Loss, params: Vec, width: float, work: Mat) -> float:
    """The likelihood, with clutter `width` wide. Settles `loss.noise` and the share.

    It is the restricted one, which gives no credit for the points that the parameters can match.
    """
    residuals, z, local, size = work[0], work[1], work[2], work.cols
    measure(job, points, loss, params, residuals, z)
    for i in range(size):
        local[i] = residuals[i] / z[i] if z[i] else 1.0
    share, likelihood = 0.9, 0.0
    for _ in range(ROUNDS):
        likelihood, count, squares = _expect(z, local, loss.noise, (1.0 - share) / (share * width))
        likelihood += size * math.log(share)
        share = clamp(count / size, 0.5 / size, 1.0 - 0.5 / size)
        loss.noise = least_noise(
            job, z, math.sqrt(squares / max(count - job.problem.model.dof, 1.0))
        )
    job.estimate.inlier_share, loss.kind, loss.tuning = share, CAUCHY, CAUCHY_SCALE * loss.noise
    linearise_at(job, points, loss, params)
    for j in range(job.problem.model.dof):
        likelihood -= math.log(max(abs(job.work.solver.triangle[j, j]), 1e-300) / loss.noise)
    return likelihood


@kernel
def _set_law(x: Vec, ratio: float, end: int, loss: Loss) -> None:
    """Scale the law so that the weights have a mean of 1."""
    spread, weights = loss.spread, 0.0
    first, last = (1.0, ratio) if end > 0 else (ratio, 1.0)
    for i in range(x.size):
        weights += 1.0 / (first + (x[i] - spread.low) * spread.density * (last - first)) ** 2
    size = math.sqrt(weights / x.size)
    spread.knots[0], spread.knots[1] = first * size, last * size


@kernel
def fit_noise_law(job: Job, sample: Points, params: Vec) -> bool:
    """If such a law explains the points better than `params` and outliers do, take it."""
    points, loss, arena, share = stack(Points), stack(Loss), job.arena, job.estimate.inlier_share
    view_points(points, sample, 0, MOST_POINTS)
    x, trial = points.coords[0], vector(arena, params.size)
    work = matrix(arena, 3, x.size)
    residuals, z = work[0], work[1]
    measure(job, points, loss, params, residuals, z)
    end = _noisy_end(x, z, 3.0 * job.estimate.loss.noise, work[2])
    if end == 0:
        return False
    copy(z, points.coords[1])
    add_scaled(z, residuals, -1.0)
    height, low, high = _bulk_range(z), math.inf, -math.inf
    width = min(2.0 * _bulk_range(residuals), 4.0 * height)
    for i in range(sample.coords.cols):
        low, high = min(sample.coords[0, i], low), max(sample.coords[0, i], high)
    copy(trial, params)
    loss.noise = max(job.estimate.loss.noise, job.work.resolution)
    best, ratio = _judge(job, points, loss, trial, width, work) + EVIDENCE, 0.0
    loss.spread.low, loss.spread.density, loss.spread.knots = (
        low,
        1.0 / (high - low),
        filled(arena, 2, 1.0),
    )
    loss.is_weighted, chosen = True, vector(arena, params.size)
    for k in range(RATIOS):
        _set_law(x, RATIO_STEP ** (k + 2.0), end, loss)
        _fit(job, points, loss, trial, work)
        likelihood = _judge(job, points, loss, trial, width, work)
        loudest = loss.noise * max(loss.spread.knots[0], loss.spread.knots[1])
        if (
            likelihood > best
            and job.estimate.inlier_share >= LEAST_SHARE
            and loudest < LOUDEST * height
        ):
            best, ratio = likelihood, RATIO_STEP ** (k + 2.0)
            copy(chosen, trial)
    if ratio == 0.0:
        job.estimate.inlier_share = share
        return False
    copy(params, chosen)
    _set_law(x, ratio, end, loss)
    _fit(job, points, loss, params, work)
    _judge(job, points, loss, params, width, work)
    reach = outlier_limit(
        job.problem.rows, 1.0, job.estimate.inlier_share * x.size - job.problem.model.dof
    )
    loss.kind, loss.threshold = TRIMMED, reach * loss.noise + rounding_limit(job, loss.noise)
    loss.tuning = loss.threshold
    job.estimate.loss, job.estimate.is_uneven, job.estimate.is_vague = loss, False, False
    return True
