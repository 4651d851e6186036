"""Weigh rival accounts of a few points, each a model with Gaussian inliers over flat clutter.

An account's evidence is the logarithm of its likelihood, integrated over the noise, the parameters
and the choice of inliers, and relative to that of clutter alone.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Mat, Struct, Vec, hot, kernel, matrix, stack, vector
from steadfit.numerics.chance import log_choose
from steadfit.numerics.elementary import log
from steadfit.numerics.order import select, sort, sort_indices
from steadfit.numerics.vectors import HUGE, clamp, copy, fill
from steadfit.optim.job import Job, Loss
from steadfit.optim.noise import known_noise, measure, rounding_limit
from steadfit.optim.refine import ROUGH, fit_members

ROUNDING_NOISE = 0.4  # of a step. Rounding alone gives 0.29, and hides about as much again.
WIDEST = 8.0  # times half the tame range of y
ROUNDS, STEPS = 6, 8  # of choosing the inliers, and of the fit to each choice


class Scales(Struct):
    """What accounts of one sample are weighed with."""

    points: Points
    width: float  # of the clutter
    least_noise: float
    spent: int  # the degrees of freedom that the parameters take
    fewest: int  # inliers in an account
    order: Vec  # of the points along a curve's one x; else empty
    priors: Vec  # the part of the evidence that the number of inliers decides
    work: Mat  # the latest residuals, their standardised sizes, and two rows of scratch


class Account(Struct):
    """A model, with the inliers that suit it best."""

    params: Vec
    evidence: float
    noise: float
    limit: float  # the size of the furthest inlier
    count: int


@kernel
def clutter_width(job: Job, points: Points) -> float:
    """The range that clutter is taken to fill: about that of the data, wild values apart."""
    if not job.problem.model.is_curve:
        return 2.0 * job.problem.extent
    y = vector(job.arena, points.coords.cols)
    copy(y, points.coords[job.problem.model.dims - 1])
    return clamp(
        select(y, y.size - 2) - select(y, 1), 2.0 * job.problem.extent, WIDEST * job.problem.extent
    )


@kernel
def make_scales(job: Job, points: Points, scales: Scales) -> None:
    """Prepare to weigh accounts of these points."""
    size, spent = points.coords.cols, job.problem.model.dof - job.problem.constraints.freedom_taken
    scales.points, scales.width, scales.spent = points, clutter_width(job, points), spent
    scales.order = vector(
        job.arena, size if job.problem.model.is_curve and job.problem.model.dims == 2 else 0
    )
    sort_indices(scales.order, points.coords[0])
    scales.least_noise = max(known_noise(job), ROUNDING_NOISE * rounding_limit(job, math.inf))
    scales.priors, scales.work = vector(job.arena, size + 1), matrix(job.arena, 4, size)
    allow_fewer(scales, (size + spent + 1) >> 1)


@kernel
def allow_fewer(scales: Scales, fewest: int) -> None:
    """Weigh accounts of this many inliers or more. At first they must be a majority."""
    scales.fewest = fewest
    _fill_priors(scales.priors, scales.spent, fewest)


@hot
def _fill_priors(priors: Vec, spent: int, fewest: int) -> None:
    """log Gamma((count - spent) / 2) - log C(size, count) for each count, by its recurrence."""
    size = priors.size - 1
    first = min(fewest, size + 1)
    fill(priors[:first], -HUGE)
    for count in range(first, min(first + 2, size + 1)):
        priors[count] = math.lgamma(0.5 * (count - spent)) - log_choose(size, count)
    later = priors[min(first + 2, size + 1) :]
    for k in range(later.size):
        n, rest = float(first + k), float(size - first - k)
        later[k] = log(0.5 * (n - spent) * (n + 1.0) * (n + 2.0) / (rest * (rest - 1.0)))
    for k in range(later.size):
        later[k] += priors[first + k]


@hot
def _evidences(scales: Scales, squares: Vec, first: int, out: Vec) -> None:
    """The evidence for each number of inliers from `first` on, given their sums of squares."""
    priors, least = scales.priors[first:], scales.least_noise * scales.least_noise
    gain, base = math.pi / (scales.width * scales.width), first - scales.spent
    for k in range(out.size):
        freedom = float(base + k)
        out[k] = priors[k] - 0.5 * freedom * log(gain * min(max(squares[k], freedom * least), HUGE))


@kernel
def weigh_account(job: Job, scales: Scales, account: Account) -> None:
    """Fill in an account from its parameters."""
    sizes, ranked, squares = scales.work[1], scales.work[2], scales.work[3]
    measure(job, scales.points, stack(Loss), account.params, scales.work[0], sizes)
    for i in range(sizes.size):
        ranked[i] = sizes[i] = abs(sizes[i])
    sort(ranked)
    running, first = 0.0, scales.fewest
    for k in range(sizes.size):
        running = squares[k] = running + ranked[k] * ranked[k]
    found = squares[first - 1 :]
    _evidences(scales, found, first, found)
    best = 0
    for k in range(found.size):
        best = k if found[k] > found[best] else best
    account.evidence, account.count = found[best], first + best
    account.limit, running = ranked[account.count - 1], 0.0
    for k in range(account.count):
        running += ranked[k] * ranked[k]
    account.noise = max(math.sqrt(running / (account.count - scales.spent)), scales.least_noise)


@kernel
def fit_chosen(job: Job, scales: Scales, chosen: Vec, params: Vec) -> None:
    """Least squares on the points that are chosen with a 1. Overwrites the choice."""
    job.work.solver.uses_qr = False
    fit_members(job, scales.points, chosen, chosen, params, STEPS)


@kernel
def concentrate(job: Job, scales: Scales, trial: Account, best: Account) -> None:
    """Alternate the inliers and the fit of an account just weighed. Keep it if it is the best."""
    sizes, chosen, before = scales.work[1], scales.work[2], -math.inf
    for turn in range(ROUNDS + 1):
        if trial.evidence > best.evidence:
            copy(best.params, trial.params)
            best.evidence, best.noise = trial.evidence, trial.noise
            best.limit, best.count = trial.limit, trial.count
        if turn == ROUNDS or not trial.evidence > before + ROUGH:
            break
        for i in range(sizes.size):
            chosen[i] = sizes[i] <= trial.limit
        before = trial.evidence
        fit_chosen(job, scales, chosen, trial.params)
        weigh_account(job, scales, trial)
