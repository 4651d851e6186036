"""Grow the majority into everything that belongs with it: a forward search.

From the tighter half, points join while they are plausible under the members' noise. Those left
are outliers only if, as a group, they are too far out to be chance; if not, the nearest join too.
"""

import math

from steadfit.data.blocks import Points, view_points
from steadfit.jit import Vec, hot, kernel, stack, vector
from steadfit.numerics.chance import critical_ratio
from steadfit.numerics.order import select
from steadfit.numerics.vectors import (
    HUGE,
    absolute,
    add_squares,
    combine,
    copy,
    fill,
    total,
)
from steadfit.optim.job import Job
from steadfit.optim.noise import (
    known_noise,
    measure,
    moments_within,
    outlier_limit,
    rounding_limit,
)
from steadfit.optim.refine import fit_members
from steadfit.search.misfit import is_sheet, join_runs
from steadfit.search.unevenness import begin_spread, find_driver, update_spread

PLAUSIBLE = math.log(0.002)  # a point joins unless it is less likely than this: 3.1 deviations
FEW_PER_PARAMETER = 40  # with fewer members than this, the fit's own error matters at every step
FEW_LEFT = 0.02  # or if no more than this share is outside, for those may be far along the model
SETTLED_FREEDOM = 30  # from here on the noise is known well enough to admit several points at once
ENDLESS = 1e6  # the degrees of freedom of a noise that is known
GROSS = 0.25  # of half the extent: no slight misfit leaves points this far from a shape,
GROSS_SHARE = 0.03  # and more than this share of them are more than strays
JOINED = 0.45  # the share of neighbours that go together. Noise gives 0.3, and scanned rims 0.7.
UNDETERMINED = 1e16  # the leverage of a point that the members say nothing of, as in a new group
ROUNDS = 80
SPREAD_ROUNDS = 4  # the least that the knots get, since each moves them only part of the way


@hot
def member_squares(z: Vec, member: Vec) -> float:
    """The sum of squares over the members, who may be only the first of the points."""
    squares = 0.0
    for i in range(member.size):
        squares += z[i] * z[i] if member[i] > 0.5 else 0.0
    return squares


@hot
def _admit(member: Vec, distance: Vec, joining: float, staying: float) -> float:
    """Update the members, and return how many changed."""
    changes = 0.0
    for i in range(member.size):
        now = 1.0 if distance[i] <= (staying if member[i] > 0.0 else joining) else 0.0
        changes += abs(now - member[i])
        member[i] = now
    return changes


@hot
def _studentise(distance: Vec, leverage: Vec, weight: Vec, member: Vec) -> None:
    for i in range(distance.size):
        shrunk = distance[i] / math.sqrt(1.0 + leverage[i] * weight[i])
        distance[i] = min(shrunk, distance[i]) if member[i] == 0.0 else distance[i]


@kernel
def _allow_for_leverage(job: Job, points: Points, params: Vec, member: Vec, distance: Vec) -> None:
    """Shrink the distance of each point outside by the error of the fit's prediction there."""
    model, solver, block = job.problem.model, job.work.solver, stack(Points)
    for first in range(0, member.size, job.work.buffers.store.cols):
        view_points(block, points, first, first + job.work.buffers.store.cols)
        system, spare = (
            job.work.buffers.system[:, : block.coords.cols],
            job.work.buffers.spare[:, : block.coords.cols],
        )
        model.evaluate(model, params, block.coords, system[model.dof], system[: model.dof])
        fill(spare[1], 0.0)
        for j in range(model.dof if model.is_curve else solver.rank):
            combine(spare[0], solver.whitener[j], system[: model.dof])
            add_squares(spare[1], spare[0], 1.0 if j < solver.rank else UNDETERMINED)
        _studentise(distance[first : first + system.cols], spare[1], block.weight, member[first:])


@kernel
def _widen(z: Vec, limit: float) -> float:
    """Where many points pin the fit, the limit can grow to the noise's own without refitting."""
    for _ in range(ROUNDS):
        count, squares = moments_within(z, limit)
        wider = 3.0 * math.sqrt(squares / count)
        if not wider > 1.02 * limit:
            break
        limit = wider
    return limit


@kernel
def _doubtful_reach(
    distance: Vec, member: Vec, scratch: Vec, noise: float, freedom: float
) -> float:
    """How far out points must still be admitted: 0 if those outside are outliers beyond doubt."""
    count = 0
    for i in range(member.size):
        scratch[count] = distance[i]
        count += member[i] == 0.0
        if count == member.size:
            break
    if count == 0:
        return 0.0
    middle = select(scratch[:count], (count - 1) >> 1)
    if middle > noise * outlier_limit(member.size, count, freedom):
        return 0.0
    if freedom < SETTLED_FREEDOM:
        return select(scratch[:count], 0)
    return max(middle, noise * critical_ratio(1.0, freedom, PLAUSIBLE - math.log(4.0)))


@kernel
def spread_driver(job: Job, sample: Points, residuals: Vec, z: Vec, member: Vec) -> int:
    """What the noise follows, or -1 if it is even or only seems to grow.

    It seems to where a shape runs on into another surface, as a scanned target does into its
    stand. Following that would let the other surface in.
    """
    driver = find_driver(job, sample, residuals, member)
    if driver < 0 or job.problem.model.is_curve:
        return driver
    is_cluttered = (
        moments_within(residuals, GROSS * job.problem.extent)[0] < (1.0 - GROSS_SHARE) * z.size
    )
    is_joined = is_cluttered and is_sheet(
        job, sample, residuals, z, 3.0 * job.estimate.loss.noise, JOINED
    )
    return -1 if is_joined else driver


@kernel
def grow(job: Job, sample: Points, params: Vec, member: Vec) -> None:
    """From a fit to the majority, fill `member` with 1 and 0, and refit `params` to the members.

    Sets the noise and its spread in `job.estimate.loss`.
    """
    arena, size, loss = job.arena, member.size, job.estimate.loss
    residuals, z, distance = vector(arena, size), vector(arena, size), vector(arena, size)
    scratch, dof = (
        vector(arena, size),
        job.problem.model.dof - job.problem.constraints.freedom_taken,
    )
    measure(job, sample, loss, params, residuals, z)
    absolute(distance, z)
    copy(scratch, distance)
    limit = max(select(scratch, min((size + dof + 1) >> 1, size) - 1), job.work.resolution)
    if job.problem.settings.counts:
        limit = max(limit, 3.0 * known_noise(job))
    elif size > 2 * FEW_PER_PARAMETER * dof:
        limit = _widen(z, limit)
    _admit(member, distance, limit, limit)

    spread_rounds, stated, has_runs = 0, known_noise(job), False
    for _ in range(ROUNDS):
        fit_members(job, sample, member, scratch, params, 4)
        measure(job, sample, loss, params, residuals, z)
        if loss.spread.knots.size:
            update_spread(job, sample, residuals, member, loss.spread)
            measure(job, sample, loss, params, residuals, z)
            spread_rounds -= 1
        count = total(member)
        freedom = max(count - dof, 1.0)
        noise = loss.noise = min(math.sqrt(member_squares(z, member) / freedom), HUGE)
        absolute(distance, z)
        is_few = count < FEW_PER_PARAMETER * dof or size - count < FEW_LEFT * size
        if count < size and (is_few or job.work.solver.rank < job.problem.model.dof):
            _allow_for_leverage(job, sample, params, member, distance)
        slack = rounding_limit(job, noise) if job.work.grain >= 0.0 else job.work.resolution
        floor = stated * outlier_limit(size, 1.0, ENDLESS) if stated else 0.0
        joining = max(noise * critical_ratio(1.0, freedom, PLAUSIBLE), floor) + slack
        staying = max(noise * outlier_limit(size, 1.0, freedom) + slack, joining)
        staying = HUGE if has_runs else staying
        changes = _admit(member, distance, joining, staying)
        if changes > FEW_LEFT * 0.1 * size or spread_rounds > 0:
            continue
        if total(member) == size:
            if changes == 0.0 or size > 2 * FEW_PER_PARAMETER * dof:
                break
            continue
        if loss.spread.knots.size == 0:
            loss.spread.driver = spread_driver(job, sample, residuals, z, member)
            if loss.spread.driver >= 0:
                begin_spread(job, sample, residuals, member, loss.spread)
                spread_rounds = SPREAD_ROUNDS
                continue
        reach = _doubtful_reach(distance, member, scratch, noise, freedom)
        if reach > 0.0 and _admit(member, distance, reach, HUGE) > 0.0:
            continue
        if _admit(member, distance, joining - slack + rounding_limit(job, noise), HUGE) > 0.0:
            continue
        if join_runs(job, sample, z, noise, member) == 0.0:
            break
        has_runs = True
