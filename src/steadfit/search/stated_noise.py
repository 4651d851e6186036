"""Among few points with a stated sigma, weigh a few mild outliers against a sigma that is too low.

By the points' own scatter such outliers pass for noise. But if the others agree with sigma, that
is more than chance.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Mat, Vec, assign, is_set, kernel, matrix, stack, vector
from steadfit.numerics.chance import log_choose
from steadfit.numerics.vectors import copy, dot, largest_size, multiply, total
from steadfit.optim.job import Job, Loss
from steadfit.optim.losses import SQUARES, TRIMMED
from steadfit.optim.noise import known_noise, measure, rounding_limit
from steadfit.optim.refine import fit_members
from steadfit.search.misfit import SHEET, is_sheet

MOST_POINTS = 512  # with more, the noise is known as well as sigma could say
EXCESS = 1.3  # the noise over sigma, from which there is something to explain
SPARE_POINTS, MOST_OUTLIERS = 4, 0.3  # beyond the parameters; and a share of the points
OUTLYING = 4.0  # sigmas
TOGETHER = 0.75  # of the largest residual: those beyond this are given up in one round
CLUTTER = 3.0  # times the largest residual: the width over which outliers are taken to fall
TOO_LOW = 0.09  # the prior density of a wrong sigma, per e-fold: 3 in 10, and up to 30 times
MARGIN = 1.5  # nats
ROUNDS, STEPS = 8, 6


@kernel
def _refit(job: Job, sample: Points, member: Vec, params: Vec, work: Mat) -> None:
    """Least squares on the members. `work` gets the residuals, the z, and the members' z."""
    fit_members(job, sample, member, work[2], params, STEPS)
    job.work.solver.uses_qr = False
    measure(job, sample, stack(Loss), params, work[0], work[1])
    multiply(work[2], work[1], member)


@kernel
def _adopt(job: Job, member: Vec, z: Vec, noise: float) -> bool:
    """Make the loss least squares on the members, if one threshold parts them from the others."""
    farthest, nearest, loss = 0.0, math.inf, job.estimate.loss
    for i in range(z.size):
        farthest = max(abs(z[i]), farthest) if member[i] else farthest
        nearest = nearest if member[i] else min(abs(z[i]), nearest)
    if not nearest > farthest:
        return False
    assign(loss, stack(Loss))
    loss.threshold = min(max(OUTLYING * known_noise(job), farthest), 0.5 * (farthest + nearest))
    loss.kind, loss.tuning, loss.noise = TRIMMED, loss.threshold, noise
    job.estimate.inlier_share, job.estimate.is_uneven = total(member) / z.size, False
    return True


@kernel
def hold_to_stated_noise(job: Job, sample: Points, params: Vec) -> None:
    """Set more points aside, if that is the likelier account."""
    sigma, size, loss = known_noise(job), sample.coords.cols, job.estimate.loss
    if not (EXCESS * sigma < loss.noise and size <= MOST_POINTS) or job.problem.settings.counts:
        return
    if is_set(job.problem.model.second_component) or is_set(job.problem.model.unshifted):
        return
    work, trial = matrix(job.arena, 4, size), vector(job.arena, params.size)
    z, kept, member = work[1], work[2], work[3]
    measure(job, sample, loss, params, work[0], z)
    for i in range(size):
        member[i] = loss.kind == SQUARES or abs(z[i]) <= loss.threshold
    copy(trial, params)
    _refit(job, sample, member, trial, work)
    before, spent = total(member), job.problem.model.dof - job.problem.constraints.freedom_taken
    half, width = 0.5 * (before - spent), CLUTTER * largest_size(kept) / sigma
    squares, limit = dot(kept, kept) / (sigma * sigma), OUTLYING * sigma
    held = math.log(0.5 * TOO_LOW) + math.lgamma(half) - half * math.log(math.pi * squares)
    for _ in range(ROUNDS):
        bar = max(TOGETHER * largest_size(kept), 0.75 * limit)
        for i in range(size):
            member[i] = member[i] if abs(z[i]) <= bar else 0.0
        if total(member) < max((1.0 - MOST_OUTLIERS) * before, spent + SPARE_POINTS):
            return
        _refit(job, sample, member, trial, work)
        if largest_size(kept) <= limit:
            break
    for i in range(size):  # a point that only its neighbour's pull had put out comes back
        member[i] = abs(z[i]) <= limit
    _refit(job, sample, member, trial, work)
    count, freedom, squares = before - total(member), total(member) - spent, dot(kept, kept)
    if count < 1.0 or rounding_limit(job, sigma) > limit:
        return
    evidence = -0.5 * (squares / (sigma * sigma) + freedom * math.log(2.0 * math.pi))
    evidence -= count * math.log(width) + log_choose(before, count)
    evidence -= math.log(2.0 * count * (count + 1.0))
    is_likelier = evidence > held + MARGIN and not is_sheet(job, sample, work[0], z, limit, SHEET)
    if is_likelier and _adopt(job, member, z, math.sqrt(squares / freedom)):
        copy(params, trial)
