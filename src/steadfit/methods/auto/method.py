"""The method `auto`: choose a hypothesis on the sample, and fit all the rows under it."""

from steadfit.data.blocks import Points
from steadfit.jit import Vec, kernel, stack, vector
from steadfit.methods.auto.adoption import adopt
from steadfit.methods.auto.selection import Choice, choose
from steadfit.methods.least_squares import least_squares
from steadfit.numerics.vectors import copy
from steadfit.optim.finish import finish
from steadfit.optim.job import OK, Job
from steadfit.optim.losses import SQUARES, TRIMMED
from steadfit.optim.passes import summarise
from steadfit.optim.setup import is_everything, take_sample
from steadfit.optim.tally import PEAK
from steadfit.search.initial import first_sample
from steadfit.search.second_structure import look_for_second_structure
from steadfit.search.support import confine

WHOLE_TABLE = 4096  # rows: up to so many, a curve is judged on all, so their order cannot matter


@kernel
def decision_sample(job: Job, sample: Points) -> None:
    """Make `sample` show the points on which hypotheses are compared."""
    first_sample(job, sample)
    if job.problem.model.is_curve and job.problem.rows <= WHOLE_TABLE:
        take_sample(job, WHOLE_TABLE, sample)


@kernel
def auto(job: Job, params: Vec) -> int:
    """A sample that shows no outliers gives least squares, which is checked against every row."""
    estimate, loss, sample, choice = job.estimate, job.estimate.loss, stack(Points), stack(Choice)
    decision_sample(job, sample)
    estimate.is_chosen = estimate.doubts_independence = True
    spare = sample.coords.cols - job.problem.model.dof + job.problem.constraints.freedom_taken
    # With one point to spare, any could be the odd one.
    if spare <= 1 or not choose(job, sample, False, choice):
        return least_squares(job, params)
    adopt(job, sample, choice, params)
    if loss.kind != SQUARES:
        if estimate.inlier_share < 1.0:
            look_for_second_structure(job, params)
            confine(job, params)
        return finish(job, params)
    on_sample = vector(job.arena, params.size)
    copy(on_sample, params)
    status = least_squares(job, params)
    if is_everything(job, sample):
        return status
    if status == OK:
        summarise(job, params)
        if estimate.summary[PEAK] <= loss.tuning:
            return OK
    copy(params, on_sample)
    loss.kind, loss.threshold, estimate.summary = TRIMMED, loss.tuning, estimate.summary[:0]
    return finish(job, params)
