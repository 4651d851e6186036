"""Starts for a nonlinear curve through a few random points, for data too sparse to be filtered."""

from steadfit.data.blocks import Points
from steadfit.jit import Vec, kernel, release, stack, stack_vector, vector
from steadfit.methods.engine.job import UNDEFINED, Job, Loss
from steadfit.methods.engine.noise import measure
from steadfit.methods.engine.refine import CLOSE, refine
from steadfit.methods.search.candidates import SOLVING_STEPS, Proposer, draw_minimal, make_proposer
from steadfit.methods.search.starts import project
from steadfit.models.guesses import NOTES, guess, survey
from steadfit.numerics.chance import scramble
from steadfit.numerics.order import select
from steadfit.numerics.vectors import HUGE, copy

TRIALS = 120  # for each parameter: among 30% outliers, dozens are then clean and well begun
NEAR_EVERY = 4  # of every so many trials, one begins from the fit at hand


@kernel
def guess_through_few(job: Job, points: Points, near: Vec, params: Vec) -> bool:
    """Set `params` to the curve through a minimal sample whose median residual is least."""
    model, arena, top, size = job.model, job.arena, job.arena.top, points.coords.cols
    notes, proposer, plain, least = stack_vector(NOTES), stack(Proposer), stack(Loss), HUGE
    trial, residuals, z = vector(arena, near.size), vector(arena, size), vector(arena, size)
    copy(trial, near)
    survey(model, points, job.rows, notes, trial)
    make_proposer(job, near, proposer)
    for turn in range(TRIALS * model.dof):
        draw_minimal(job, points, proposer)
        copy(trial, near)
        if turn % NEAR_EVERY:
            bits = scramble(job.settings.seed + 2, turn)
            guess(model, points, points.weight, notes, bits, -1, trial)
        if project(job, proposer.minimal, trial, False) == HUGE:
            continue
        if refine(job, proposer.minimal, plain, trial, CLOSE, SOLVING_STEPS) == UNDEFINED:
            continue
        measure(job, points, plain, trial, residuals, z)
        for i in range(size):
            z[i] = abs(z[i])
        middle = select(z, min((size + model.dof + 1) >> 1, size - 1))
        if middle < least:
            least = middle
            copy(params, trial)
    job.solver.uses_qr = False
    release(arena, top)
    return least < HUGE
