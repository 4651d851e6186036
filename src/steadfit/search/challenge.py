"""Challenge the structure that was found among few points.

There a start is easily poor. It then either grows to take in every outlier, or leaves aside a
feature that only a handful of points show. So other accounts of the points are sought, and one
that has clearly more evidence replaces it.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Vec, kernel, stack, stack_vector, vector
from steadfit.numerics.order import index_at, median, select
from steadfit.numerics.vectors import copy, largest_size, total
from steadfit.optim.job import Job, is_nonlinear_curve
from steadfit.optim.losses import SQUARES
from steadfit.search.accounts import (
    Account,
    Scales,
    adopt,
    clutter_width,
    concentrate,
    held_evidence,
    make_scales,
    weigh_account,
)
from steadfit.search.through_few import search_accounts
from steadfit.search.ties import is_made_of_ties

MOST_POINTS = 200
SPARE_POINTS = 4  # beyond two for each parameter
LOOSE = 0.015  # of the clutter's width: a fit with less noise has taken in nothing gross
GROSS = 0.08  # of that width: the median outlier. Uniform clutter has 0.25 or more.
CLOSE = 0.05  # of that width: a misfit that is plain to see, but no fault
GROSS_NOISE = 12.0  # and of the least noise, for low counts have a tail of several steps
MARGIN = 2.0  # nats, for an account that gives up no more than one inlier
DOUBT = 7.0  # and for one that does: Gaussian noise gives this less than once in 200
BUNCHING = 3.0  # times the nats by which the outliers look like a run
DOUBTFUL = 0.28  # of the points: with fewer outliers, a start is less often wrong
RAISED, FEWEST_RAISED = 4.0, 3  # deviations; and the inliers so far off the level that show a curve
ROUGHNESS = 0.4  # of the noise: the 30% quantile of neighbours' differences. Noise gives 0.55.


@kernel
def _is_smoother_than_noise(job: Job, scales: Scales) -> bool:
    """Whether many neighbours have nearly the same residual, as inliers do about a dragged fit."""
    z, steps, order = scales.work[1], scales.work[2][1:], scales.order
    for k in range(steps.size):
        steps[k] = abs(z[index_at(order, k + 1)] - z[index_at(order, k)])
    return select(steps, int(0.3 * steps.size)) < ROUGHNESS * job.estimate.loss.noise


@kernel
def _log_choices(first: float, second: float) -> float:
    """The log chance of a sequence of two outcomes, whose odds are unknown."""
    return math.lgamma(first + 1.0) + math.lgamma(second + 1.0) - math.lgamma(first + second + 2.0)


@kernel
def _bunching(sizes: Vec, limit: float, order: Vec) -> float:
    """The nats by which the outliers look more like runs along x than scattered; or 0."""
    moves, last = stack_vector(4), 0
    for k in range(4):
        moves[k] = 0.0
    for k in range(order.size):
        now = 1 if sizes[index_at(order, k)] > limit else 0
        moves[2 * last + now] += k > 0
        last = now
    if moves[3] * moves[0] <= moves[1] * moves[2]:
        return 0.0
    runs = _log_choices(moves[0], moves[1]) + _log_choices(moves[2], moves[3])
    return max(runs - _log_choices(moves[0] + moves[2], moves[1] + moves[3]), 0.0)


@kernel
def _margin(scales: Scales, best: Account, member: Vec, is_close: bool) -> float:
    """The evidence by which an account, just weighed, must beat the one with these members.

    Uneven noise and a slight misfit also leave points far outside a quiet majority. Those are
    not gross, or lie in runs, which a fit that `is_close` to every point may keep.
    """
    sizes, lost, count = scales.work[1], scales.work[2], 0
    for i in range(sizes.size):
        lost[count] = abs(scales.work[0, i])
        count += member[i] > 0.0 and sizes[i] > best.limit
    if count == 0 or best.count >= total(member):  # with ties at the limit, none may be lost
        return MARGIN
    if median(lost[:count]) < max(GROSS * scales.width, GROSS_NOISE * scales.least_noise):
        return math.inf
    bunching = _bunching(sizes, best.limit, scales.order)
    return math.inf if is_close and bunching > 1.0 else DOUBT + BUNCHING * bunching


@kernel
def _has_no_feature(job: Job, scales: Scales, best: Account) -> bool:
    """Whether a nonlinear curve, just weighed, is level at nearly all its inliers."""
    y, fitted, count, raised = (
        scales.points.coords[job.problem.model.dims - 1],
        scales.work[2],
        0,
        0,
    )
    for i in range(y.size):
        fitted[count] = y[i] - scales.work[0, i]
        count += scales.work[1, i] <= best.limit
    level = median(fitted[:count])
    for k in range(count):
        raised += abs(fitted[k] - level) > RAISED * best.noise
    return raised < FEWEST_RAISED


@kernel
def challenge(job: Job, sample: Points, start: Vec, params: Vec) -> None:
    """Replace `params` and the loss, if the majority's `start` or a search leads to better."""
    size, is_guided = sample.coords.cols, is_nonlinear_curve(job)
    if (
        not 2 * job.problem.model.dof + SPARE_POINTS <= size <= MOST_POINTS
        or job.problem.settings.counts
    ):
        return
    is_loose = job.estimate.loss.noise > LOOSE * clutter_width(job, sample)
    if not (is_loose or (is_guided and job.estimate.loss.kind != SQUARES)):
        return
    scales, trial, best = stack(Scales), stack(Account), stack(Account)
    member = vector(job.arena, size)
    make_scales(job, sample, scales)
    held = held_evidence(job, scales, params, member)
    if total(member) < 0.5 * (size + scales.spent):  # accounts are of majorities only
        return
    is_close = largest_size(scales.work[0]) < CLOSE * scales.width
    is_dragged = is_loose and (scales.order.size == 0 or _is_smoother_than_noise(job, scales))
    best.params, best.evidence, trial.params = vector(job.arena, params.size), -math.inf, start
    copy(best.params, params)
    for _ in range(2):
        weigh_account(job, scales, trial)
        concentrate(job, scales, trial, best)
        copy(trial.params, params)
    if is_guided:
        doubt = 1.0 if is_dragged else min((1.0 - best.count / size) / DOUBTFUL, 1.0)
        search_accounts(job, scales, doubt * doubt * doubt, best)
    job.work.solver.uses_qr = False
    weigh_account(job, scales, best)
    if not best.evidence > held + _margin(scales, best, member, is_close):
        return
    if is_guided and best.count < total(member) - 1.0 and _has_no_feature(job, scales, best):
        return
    for i in range(size):
        member[i] = scales.work[1, i] <= best.limit
    if not is_made_of_ties(job, sample, member):
        copy(params, best.params)
        adopt(job, scales, best)
