"""Least squares, and the last stage of every other method."""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Vec, is_set, kernel, stack
from steadfit.methods.engine.constraints import enforce, move_to
from steadfit.methods.engine.job import DEGENERATE, INFEASIBLE, NOT_CONVERGED, OK, Job, Loss
from steadfit.methods.engine.losses import SQUARES, TRIMMED
from steadfit.methods.engine.refine import CLOSE, FULL, MOST_STEPS, SHORT, linearise_at, refine
from steadfit.methods.engine.setup import is_everything, take_sample
from steadfit.methods.engine.streamed import MANY_ROWS, MANY_SLOW_ROWS, finish_on_sample
from steadfit.methods.engine.tally import COST, KEPT, KEPT_SQUARES, WEIGHT
from steadfit.methods.search.candidates import choose_start
from steadfit.methods.search.starts import find_start
from steadfit.models.guesses import LINEAR
from steadfit.numerics.vectors import copy, dot, fill

SAMPLE = 1024  # points that a method first looks at; its errors are then 3% of the noise
POINTS_PER_PARAMETER = 40  # and at least this many for each parameter
LARGE = 20_000  # rows from which a pass costs more than the digits it adds are worth
STRETCH = 100  # steps, over which a cost is level if it falls by less than
LEVEL = 0.01  # this much of one residual's variance
REWEIGHTED = 1e-6  # standard errors: reweighting converges only linearly, so it stops short of FULL
VAGUE_SHAPE = 0.12  # noise over half the extent. A shape in uniform clutter has 0.25 to 0.6.
# In clutter alone a robust fit creeps through hundreds of passes, between answers that are all
# as good. After so many, it stops at a step of so many standard errors.
PATIENCE, CREEPING = 12, 5.0
MOST_PASSES = 250  # a robust fit of a shape that needs more is running away


@kernel
def first_sample(job: Job, out: Points) -> None:
    """Make `out` show the sample that methods begin with."""
    size = max(SAMPLE, POINTS_PER_PARAMETER * job.model.dof)
    if job.model.guide.roles.size and find_start(job, job.loose) == OK:
        size = max(size, job.points_needed)
    take_sample(job, size, out)


@kernel
def initialise(job: Job, points: Points, params: Vec) -> int:
    """Set `params` to the model's estimate from these points, or its start, within constraints."""
    model = job.model
    if model.guide.roles.size:
        return find_start(job, params)
    if model.start.size:
        copy(params, model.start)
    else:
        fill(params, 0.0)
    is_found = not is_set(model.estimate) or model.estimate(model, points, params)
    if job.start.forms.rows:
        move_to(job, job.start, params)
    if not is_found and job.constraints.equalities == 0:
        return DEGENERATE
    return OK if job.constraints.forms.rows == 0 or enforce(job, params) else INFEASIBLE


@kernel
def _drop_vanished(job: Job, params: Vec) -> None:
    """In an exact fit, a term that is only rounding error is none, and has no centre or rate."""
    if job.constraints.forms.rows:
        return
    solver, roles, is_changed = job.solver, job.model.guide.roles, False
    rounding = job.resolution * math.sqrt(solver.tally[WEIGHT])
    for k in range(roles.size if solver.triangle[roles.size, roles.size] <= rounding else 0):
        if roles[k] == LINEAR and 0.0 < abs(params[k]) * solver.norms[k] <= rounding:
            params[k], is_changed = 0.0, True
    if is_changed:
        linearise_at(job, job.whole, job.loss, params)


@kernel
def _follow_valley(job: Job, params: Vec, tolerance: float) -> int:
    """A curve's minimum may lie at infinity, as a midpoint does that the doses never reached.

    Then the search ends where the cost no longer falls and a step promises nothing significant.
    """
    solver, before = job.solver, math.inf
    for _ in range(MOST_STEPS // STRETCH):
        status = refine(job, job.whole, job.loss, params, tolerance, STRETCH)
        if status == OK:
            _drop_vanished(job, params)
        if status != NOT_CONVERGED:
            return status
        linearise_at(job, job.whole, job.loss, params)
        cost, variance = solver.tally[COST], solver.tally[KEPT_SQUARES] / solver.tally[KEPT]
        if before - cost < LEVEL * variance:
            job.is_adrift = dot(solver.target[: solver.rank], solver.target) < SHORT * variance
            return OK if job.is_adrift else status
        before = cost
    return NOT_CONVERGED


@kernel
def _finish_large_shape(job: Job, params: Vec, tolerance: float) -> int:
    if job.loss.noise > VAGUE_SHAPE * job.extent:
        status = refine(job, job.whole, job.loss, params, tolerance, PATIENCE)
        if status != NOT_CONVERGED:
            return status
        tolerance = CREEPING
    return refine(job, job.whole, job.loss, params, tolerance, MOST_PASSES)


@kernel
def finish(job: Job, params: Vec) -> int:
    """Converge under `job.loss` on all rows."""
    is_smooth = job.loss.kind != SQUARES and job.loss.kind != TRIMMED
    tolerance = REWEIGHTED if is_smooth else FULL
    if job.rows > LARGE:
        tolerance = CLOSE if job.loss.kind == SQUARES else 30.0 * CLOSE
    is_slow = not job.model.is_curve and job.loss.noise > VAGUE_SHAPE * job.extent
    is_vast = job.is_streamed or job.rows >= (MANY_SLOW_ROWS if is_slow else MANY_ROWS)
    if is_vast and job.loss.kind != SQUARES and finish_on_sample(job, params):
        return OK
    tolerance = max(tolerance, job.model.tolerance)
    if job.model.guide.roles.size:
        return _follow_valley(job, params, tolerance)
    if job.rows > LARGE and job.loss.kind != SQUARES and not job.model.is_curve:
        return _finish_large_shape(job, params, tolerance)
    return refine(job, job.whole, job.loss, params, tolerance, MOST_STEPS)


@kernel
def least_squares(job: Job, params: Vec) -> int:
    """Minimise the sum of squares. A model that needs a start finds it on the sample."""
    model, sample, loss = job.model, stack(Points), stack(Loss)
    job.solver.uses_qr = False
    if model.guide.roles.size:
        job.is_searched &= not job.is_converged  # a quick search is repeated for its last pass
        if find_start(job, params) == OK and job.is_converged:
            _drop_vanished(job, params)
            return OK
    if is_set(model.jump) and job.constraints.forms.rows == 0:
        return finish(job, params)
    has_choice = model.has_false_minima or (job.constraints.forms.rows > 0 and not model.is_curve)
    if has_choice or is_set(model.estimate) or not model.is_linear:
        first_sample(job, sample)
    status = initialise(job, sample, params)
    if status == DEGENERATE and not is_everything(job, sample):  # the spread may be in a few rows
        take_sample(job, job.rows, sample)
        status = initialise(job, sample, params)
    if status != OK:
        return status
    if has_choice:
        choose_start(job, sample, params)
    if sample.coords.cols and job.rows > 4 * sample.coords.cols:
        refine(job, sample, loss, params, 10.0 * CLOSE, MOST_STEPS)
    return finish(job, params)
