"""Run a plan on one problem, or on many in a compiled loop."""

from collections.abc import Callable

from steadfit.data.blocks import Columns
from steadfit.jit import Array, Flags, Mat, Struct, Vec, assign, kernel, release, stack, vector
from steadfit.jit.intrinsics import array_rows
from steadfit.methods.constraints import enforce
from steadfit.methods.job import OK, Constraints, Job, Settings
from steadfit.methods.passes import summarise
from steadfit.methods.report import N_TRIALS, STATUS, Layout, write_report
from steadfit.methods.setup import prepare
from steadfit.methods.uncertainty import shortest_solution
from steadfit.models.contract import Kernels


class Plan(Struct):
    """A model, a method and their options: all that a fit needs but the data."""

    model: Kernels
    settings: Settings
    constraints: Constraints
    start: Constraints
    layout: Layout
    method: Callable[[Job, Vec], int]


class Source(Struct):
    """Who runs the passes over all rows, when that is not the calling thread alone."""

    driver: object
    rows: int  # for a stream, of which the arrays are only a sample; else 0


@kernel
def _solve(job: Job, plan: Plan, out: Vec) -> int:
    model, given = job.model, job.constraints
    status = prepare(job, model.fewest_points - given.freedom_taken)
    if status != OK:
        return status
    params = vector(job.arena, model.size)
    status = plan.method(job, params)
    out[N_TRIALS] = job.trials
    if status != OK:
        return status
    if model.is_linear and job.solver.rank < model.dof:
        shortest_solution(job, params)
        if given.forms.rows > given.equalities:  # the bounds decide, not the norm
            enforce(job, params)
    if job.summary.size == 0:
        summarise(job, params)
    return write_report(job, params, plan.layout, out)


@kernel
def _run(job: Job, plan: Plan, source: Source, data: Columns, labels: Flags, out: Vec) -> None:
    fresh = stack(Job)
    release(job.arena, 0)
    fresh.arena = job.arena
    assign(job, fresh)
    job.model, job.settings, job.constraints = plan.model, plan.settings, plan.constraints
    job.start = plan.start
    job.data, job.labels, job.driver = data, labels, source.driver
    job.rows, job.is_streamed = source.rows if source.rows else data.x.rows, source.rows > 0
    out[STATUS] = _solve(job, plan, out)


@kernel
def run_one(
    job: Job,
    plan: Plan,
    source: Source,
    x: Array,
    y: Array,
    extra: Array,
    weights: Array,
    sigma: Array,
    labels: Flags,
    out: Vec,
) -> None:
    """Fit one problem, and write its report to `out`."""
    data = stack(Columns)
    data.x, data.y, data.extra, data.weights, data.sigma = x, y, extra, weights, sigma
    _run(job, plan, source, data, labels, out)


@kernel
def run_many(job: Job, plan: Plan, x: Array, y: Array, ends: Vec, labels: Flags, out: Mat) -> None:
    """Fit problems that lie one after another in the arrays, each into a row of `out`."""
    data, source, start = stack(Columns), stack(Source), 0
    for k in range(ends.size):
        stop = int(ends[k])
        data.x = array_rows(x, start, stop)
        data.y = array_rows(y, start, stop) if y.rows else y
        _run(job, plan, source, data, labels[start:stop], out[k])
        start = stop
