"""The penalties l1 |v| + l2 v^2 on a curve's public values, as the optimiser meets them."""

import math

from steadfit.jit import Mat, Vec, filled, inline, kernel, matrix, release, stack, vector
from steadfit.methods.constraints import publish
from steadfit.methods.elastic_net import Net, net_root, solve_net
from steadfit.methods.job import Job
from steadfit.methods.losses import CAUCHY, HUBER, TUKEY
from steadfit.numerics.factor import invert
from steadfit.numerics.vectors import apply, clamp, combine, copy, dot


@kernel
def loss_factor(kind: int, tuning: float) -> float:
    """The objective that users are promised over the engine's, which is r^2 near zero."""
    if kind == CAUCHY:
        return 1.0 / (tuning * tuning)
    return 0.5 if kind == HUBER or kind == TUKEY else 1.0  # noqa: SIM109


@inline
def _exchange_rate(job: Job) -> float:
    """A tally's cost for each unit of the user's objective."""
    unit, data = job.model.frame.unit[job.model.dims - 1], job.data
    noise = data.typical_sigma * (job.settings.sigma if job.settings.sigma else 1.0) / unit
    squared = 1.0 if job.loss.kind == CAUCHY else noise * noise  # r / scale has no unit
    return squared / (data.typical_weight * loss_factor(job.loss.kind, job.loss.tuning))


@kernel
def penalty_cost(job: Job, params: Vec) -> float:
    """The penalty at `params`, in the units of a tally's cost."""
    penalty, top, cost = job.settings.penalty, job.arena.top, 0.0
    values = vector(job.arena, job.model.dof)
    publish(job, params, values)
    for j in range(values.size):
        if j != penalty.spared and penalty.lower[j] < penalty.upper[j]:
            cost += abs(values[j]) * (penalty.l1 + penalty.l2 * abs(values[j]))
    release(job.arena, top)
    return cost * _exchange_rate(job)


@kernel
def _linearised(job: Job, params: Vec, triangle: Mat, net: Net) -> Mat:
    """A pass's problem in the public values. Returns the step that adds 1 to each of them."""
    arena, dof, penalty, rate = job.arena, job.model.dof, job.settings.penalty, _exchange_rate(job)
    net.values, net.lower, net.upper = vector(arena, dof), penalty.lower, penalty.upper
    net.l1, net.l2 = filled(arena, dof, rate * penalty.l1), filled(arena, dof, rate * penalty.l2)
    if penalty.spared >= 0:
        net.l1[penalty.spared] = net.l2[penalty.spared] = 0.0
    inverse, moves = matrix(arena, dof, dof), matrix(arena, dof, dof)
    invert(inverse, publish(job, params, net.values))
    net.columns, net.residual = matrix(arena, dof, dof + 1), vector(arena, dof + 1)
    for j in range(dof + 1):
        net.residual[j] = triangle[j, dof]
    for j in range(dof):
        for i in range(dof):
            moves[j, i] = inverse[i, j]
        apply(net.columns[j], triangle[:, :dof], moves[j])
    return moves


@kernel
def penalised_step(job: Job, params: Vec, triangle: Mat, delta: Vec) -> float:
    """Fill `delta` with the best step within the bounds. Returns the least that it should gain."""
    net, top, dof = stack(Net), job.arena.top, job.model.dof
    moves = _linearised(job, params, triangle, net)
    change, shift = vector(job.arena, dof), vector(job.arena, dof + 1)
    copy(change, net.values)
    for j in range(dof):  # the parameters meet their bounds only to within rounding
        net.values[j] = clamp(net.values[j], net.lower[j], net.upper[j])
    solve_net(job.arena, net, 0.0)
    copy(job.shrunk, net.values)
    gain = 0.0
    for j in range(dof):
        change[j] = net.values[j] - change[j]
        gain += net.l2[j] * change[j] * change[j]
    combine(delta, change, moves)
    apply(shift, triangle[:, :dof], delta)
    gain += dot(shift, shift)
    release(job.arena, top)
    return gain


@kernel
def settle_covariance(job: Job, params: Vec) -> None:
    """Leave the solver's whitener as the root of the penalised problem's inverse curvature."""
    net, solver, dof = stack(Net), job.solver, job.model.dof
    moves, root = _linearised(job, params, solver.triangle, net), matrix(job.arena, dof, dof)
    net.values = job.shrunk
    job.fitted, solver.rank = net_root(job.arena, net, root), dof
    job.is_estimated = filled(job.arena, dof, 0.0)
    for i in range(dof):
        combine(solver.whitener[i], root[i], moves)
        for j in range(dof):
            job.is_estimated[j] += root[i, j] != 0.0


@kernel
def hold_exactly(job: Job, values: Vec, errors: Vec) -> None:
    """Remove the rounding error from values at zero or at a bound. A zero has no standard error."""
    penalty = job.settings.penalty
    for j in range(values.size):
        exact = job.shrunk[j]
        if exact == 0.0 or exact == penalty.lower[j] or exact == penalty.upper[j]:
            values[j] = exact
        if job.is_estimated[j] == 0.0:
            errors[j] = math.nan
