"""The one optimiser: reweighted Gauss-Newton, damped when a step fails (Levenberg-Marquardt)."""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Vec, filled, inline, is_set, kernel, release, stack, vector
from steadfit.models.contract import RAW, take_step
from steadfit.numerics.factor import cholesky
from steadfit.numerics.vectors import EPSILON, clamp, copy, copy_matrix, multiply, scale
from steadfit.optim.constraints import enforce
from steadfit.optim.job import (
    ANY_SOLVER,
    NORMAL,
    NOT_CONVERGED,
    OK,
    UNDEFINED,
    Job,
    Loss,
    is_quadratic,
)
from steadfit.optim.lbfgs import Secants, begin_secants, lengthen
from steadfit.optim.losses import SQUARES, TRIMMED
from steadfit.optim.passes import run_pass
from steadfit.optim.penalty import penalty_cost
from steadfit.optim.solver import (
    add_equalities,
    factorise,
    has_box,
    settle_rank,
    solve_step,
)
from steadfit.optim.tally import (
    COST,
    CURVATURE,
    GRAM,
    KEPT,
    KEPT_SQUARES,
    MOMENTS,
    NO_MATRIX,
    PULL,
    TRIANGLE,
    WEIGHT,
    tally_matrix,
)

# The normal equations lose about condition^2 * 1e-16 of a step, and of the standard errors.
ONE_STEP_CONDITION = 1e2  # below this, one step of a linear problem is exact to 1e-12
GRAM_CONDITION = 1e4  # above this, the standard errors would have fewer than 8 digits
FIRST_DAMPING = 1e-3  # Marquardt's, relative to the columns' squared lengths
VAST_RADIUS = 10.0  # in the frame: the first damping then leaves under 1% of a step in curvature
STALLED = 1e-7  # of the cost: a step that promises less and cannot deliver is at the minimum
SHORT = 9.0  # variances: a step of three standard errors
MOST_STEPS = 2000
SLOWEST_RATE = 0.8  # by which steps shrink; a higher ratio is points crossing a threshold

# Tolerances: the length of the last step, in standard errors.
ROUGH = 1e-1
CLOSE = 1e-3
FULL = 1e-10


@kernel
def _factorise_pass(job: Job, params: Vec, form: int) -> None:
    solver = job.work.solver
    square = tally_matrix(job.problem.model, solver.tally)
    if form == GRAM:
        cholesky(solver.triangle, square)
    else:
        copy_matrix(solver.triangle, square)
    if job.problem.constraints.equalities:
        add_equalities(job, params)
    factorise(job, solver)


@kernel
def _form(job: Job) -> int:
    is_forced = job.problem.settings.solver != ANY_SOLVER and job.problem.settings.solver != NORMAL
    return TRIANGLE if job.work.solver.uses_qr or is_forced else GRAM


@kernel
def accept_pass(job: Job, points: Points, loss: Loss, params: Vec) -> bool:
    """Factorise the pass just made, making it again by QR if need be. True if a step is exact."""
    solver, form = job.work.solver, job.work.request.form
    limit = GRAM_CONDITION
    if (
        job.problem.settings.solver == NORMAL
    ):  # until the Gram matrix cannot be told from a singular one
        limit = 0.1 / (math.sqrt(EPSILON) * job.problem.model.dof)
    _factorise_pass(job, params, form)
    if form == GRAM and solver.condition > limit:
        form = TRIANGLE
        run_pass(job, points, loss, params, form)
        _factorise_pass(job, params, form)
    solver.uses_qr = solver.condition > limit
    settle_rank(job, solver)
    return solver.condition < ONE_STEP_CONDITION


@kernel
def linearise_at(job: Job, points: Points, loss: Loss, params: Vec) -> bool:
    """Make `job.work.solver` describe the problem at `params`. True if it is well conditioned."""
    run_pass(job, points, loss, params, _form(job))
    return accept_pass(job, points, loss, params)


@kernel
def _closed_form(job: Job, points: Points, loss: Loss, params: Vec) -> bool:
    """Go straight to the model's own least-squares answer. True if nothing is left to do."""
    model = job.problem.model
    model.closed_form(
        model, params, tally_matrix(model, run_pass(job, points, loss, params, MOMENTS))
    )
    if job.problem.constraints.forms.rows:
        enforce(job, params)
        return False
    _factorise_pass(job, params, GRAM)
    return job.work.solver.condition < ONE_STEP_CONDITION and _form(job) == GRAM


@kernel
def step_reach(job: Job, loss: Loss) -> float:
    """Reweighting falls short by this factor: the ratio of the loss's weight to its curvature."""
    kept, curvature = max(job.work.solver.tally[KEPT], 1.0), job.work.solver.tally[CURVATURE]
    if is_set(job.problem.model.second_component):  # across a distance, the curvature is the weight
        curvature = 0.5 * (curvature + kept)
    is_plain = loss.kind == TRIMMED or job.work.is_penalised  # it would overshoot a penalty's zeros
    return 1.0 if is_plain else clamp(kept / curvature, 1.0, 1.9)


@kernel
def refine(job: Job, points: Points, loss: Loss, params: Vec, tolerance: float, steps: int) -> int:
    """Lower the loss from `params`, in place, until a step is shorter than `tolerance`.

    `points` are of the sample, or all rows. `params` must satisfy the constraints.
    """
    if (
        is_set(job.problem.model.closed_form)
        and loss.kind == SQUARES
        and _closed_form(job, points, loss, params)
    ):
        return OK
    top = job.arena.top
    status = _descend(job, points, loss, params, tolerance, steps)
    release(job.arena, top)
    return status


@kernel
def fit_members(
    job: Job, points: Points, member: Vec, scratch: Vec, params: Vec, steps: int
) -> None:
    """Rough least squares on the points that have a 1 in `member`, which may be the `scratch`."""
    kept = stack(Points)
    kept.coords, kept.gain, kept.weight = points.coords, points.gain, scratch
    multiply(scratch, points.weight, member)
    refine(job, kept, stack(Loss), params, ROUGH, steps)


@inline
def _steps_in_curvature(job: Job) -> bool:
    return is_set(job.problem.model.curvature_step) and job.problem.constraints.forms.rows == 0


@kernel
def _damped_step(job: Job, params: Vec, scales: Vec, damping: float, delta: Vec) -> float:
    """`solve_step`; but damping would hold a vast radius still, so there the step is only cut."""
    if not (_steps_in_curvature(job) and params[job.problem.model.size - 1] > VAST_RADIUS):
        return solve_step(job, params, scales, damping, delta)
    share = FIRST_DAMPING / (FIRST_DAMPING + damping)
    promise = solve_step(job, params, scales, 0.0, delta)
    scale(delta, delta, share)
    return promise * share * (2.0 - share)


@kernel
def _descend(
    job: Job, points: Points, loss: Loss, params: Vec, tolerance: float, steps: int
) -> int:
    model, solver, tally = job.problem.model, job.work.solver, job.work.solver.tally
    delta, trial = vector(job.arena, model.dof), vector(job.arena, model.size)
    scales = filled(job.arena, model.dof, 0.0)
    is_exact = linearise_at(job, points, loss, params)
    damping, growth, previous, secants = 0.0, 2.0, math.inf, stack(Secants)
    if points.coords.cols == 0:
        begin_secants(job, loss, secants)
    while steps > 0:
        cost, squares, kept = tally[COST], tally[KEPT_SQUARES], max(tally[KEPT], 1.0)
        cost += penalty_cost(job, params) if job.work.is_penalised else 0.0
        if not cost + solver.triangle[model.dof, model.dof] < math.inf:
            return UNDEFINED
        rounding = (
            4.0 * EPSILON * EPSILON * job.problem.magnitude * job.problem.magnitude * tally[WEIGHT]
        )
        for j in range(model.dof if model.framing == RAW or model.is_linear else 0):
            # A parameter cannot move by less than its last digit.
            rounding += (EPSILON * params[j] * solver.norms[j]) ** 2
        blur = 8.0 * (EPSILON * cost + math.sqrt(rounding * squares)) + rounding  # of the cost
        promise = solve_step(job, params, scales, 0.0, delta)
        is_stalled = is_quadratic(job) and loss.kind == SQUARES and promise <= STALLED * cost
        if (promise <= blur or is_stalled) and promise >= previous:
            if secants.count == 0 or promise <= blur:
                return OK  # steps too small for the cost to judge have stopped shrinking
            secants.moves, secants.count = secants.moves[:0], 0
        reach = step_reach(job, loss)
        length = lengthen(job, secants, reach, promise, delta)
        is_last = length <= tolerance * tolerance * squares / kept + rounding
        if loss.kind != SQUARES and points.coords.cols == 0 and tolerance > CLOSE:
            # Reweighting's steps shrink by a steady rate, so this is about the way left to go.
            rate = min(math.sqrt(promise / previous), SLOWEST_RATE)
            left = math.sqrt(promise) / (1.0 - rate)
            enough = tolerance * math.sqrt(tally[PULL] / kept) + math.sqrt(rounding)
            is_last &= 2.0 * rate * left <= enough
        is_last |= is_quadratic(job) and loss.kind == SQUARES and is_exact
        for j in range(model.dof):
            scales[j] = max(scales[j], solver.norms[j])
        previous, expected = promise, promise
        while True:
            steps -= 1
            if damping > 0.0 and not is_last and promise > blur:
                expected = _damped_step(job, params, scales, damping, delta)
                scale(delta, delta, reach)
                secants.count, secants.is_pending = 0, False
            if _steps_in_curvature(job):
                model.curvature_step(model, params, delta, trial)
            else:
                take_step(model, params, delta, trial)
            is_allowed = job.problem.constraints.forms.rows == 0 or (has_box(job) and reach == 1.0)
            is_allowed = is_allowed or enforce(job, trial)
            if is_allowed and (is_last or (is_quadratic(job) and steps == 0)):
                copy(params, trial)
                return OK if is_last else NOT_CONVERGED
            gain = (
                cost - run_pass(job, points, loss, trial, _form(job) if steps else NO_MATRIX)[COST]
            )
            gain -= penalty_cost(job, trial) if job.work.is_penalised else 0.0
            if is_allowed and (gain > -blur or (is_quadratic(job) and loss.kind == TRIMMED)):
                break
            if secants.count and steps:  # they misled: take the plain step
                secants.count, secants.is_pending, is_last = 0, False, False
                solve_step(job, params, scales, 0.0, delta)
                continue
            if expected <= blur or steps == 0:
                is_minimum = promise <= STALLED * cost + blur
                is_minimum |= job.problem.constraints.forms.rows > 0
                linearise_at(job, points, loss, params)
                return OK if is_minimum else NOT_CONVERGED
            damping, growth = max(damping * growth, FIRST_DAMPING * (damping == 0.0)), 2.0 * growth
            reach, is_last = 1.0, False
        copy(params, trial)
        if steps:
            is_exact = accept_pass(job, points, loss, params)
        # Nielsen's rule: less damping the better the linear model foretold the gain.
        fit = 2.0 * clamp(gain / expected, 0.0, 1.0) - 1.0
        if expected > blur and (damping > 0.0 or fit < -0.5):
            damping = (damping if damping else FIRST_DAMPING) * max(1.0 - fit * fit * fit, 0.1)
        growth = 2.0
    return NOT_CONVERGED
