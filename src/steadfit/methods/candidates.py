"""Candidate models through random minimal samples."""

from steadfit.data.blocks import Points
from steadfit.jit import Mat, Struct, Vec, is_set, kernel, matrix, stack, vector
from steadfit.jit.intrinsics import shift_right
from steadfit.methods.constraints import enforce
from steadfit.methods.job import UNDEFINED, Job, Loss
from steadfit.methods.refine import CLOSE, refine
from steadfit.models.contract import MAX_CANDIDATES
from steadfit.numerics.chance import scramble
from steadfit.numerics.factor import solve_square
from steadfit.numerics.vectors import copy, fill

SOLVING_STEPS = 12  # for a model with no closed form; a good sample converges in fewer
CONSTRAINED_STEPS = 3


class Proposer(Struct):
    """Buffers for drawing candidates. `guess` is where a model with no closed form starts from."""

    minimal: Points
    picks: Vec
    found: Mat
    guess: Vec


@kernel
def sample_size(job: Job) -> int:
    """The points in a minimal sample. Fixed values spare some, unless a closed form needs them."""
    spared = 0 if is_set(job.model.candidates) else job.constraints.freedom_taken
    return max(job.model.sample_size - spared, 1)


@kernel
def make_proposer(job: Job, guess: Vec, proposer: Proposer) -> None:
    """Allocate the buffers."""
    size = sample_size(job)
    proposer.minimal.coords = matrix(job.arena, job.sample.coords.rows, size)
    proposer.picks = vector(job.arena, size)
    proposer.found = matrix(job.arena, MAX_CANDIDATES, job.model.size)
    proposer.guess = guess


@kernel
def _draw_minimal(job: Job, points: Points, proposer: Proposer) -> None:
    """Distinct points by Floyd's algorithm, which needs one random number for each."""
    picks, coords, minimal = proposer.picks, points.coords, proposer.minimal.coords
    for j in range(picks.size):
        last = coords.cols - picks.size + j
        job.draws += 1
        pick = shift_right(shift_right(scramble(job.settings.seed, job.draws), 31) * (last + 1), 31)
        for earlier in range(j):
            if picks[earlier] == pick:
                pick = last
        picks[j] = pick
        for k in range(coords.rows):
            minimal[k, j] = coords[k, pick]


@kernel
def propose(job: Job, points: Points, proposer: Proposer) -> Mat:
    """Run one trial, and return its candidates: finite or not, they satisfy the constraints."""
    model, found, minimal = job.model, proposer.found, proposer.minimal
    job.trials += 1
    _draw_minimal(job, points, proposer)
    count, steps = 1, CONSTRAINED_STEPS if job.constraints.forms.rows else 0
    if is_set(model.candidates):
        count = model.candidates(model, minimal.coords, found)
    elif model.is_linear and steps == 0:
        system = job.work.system[:, : model.dof]
        fill(found[0], 0.0)
        model.evaluate(model, found[0], minimal.coords, system[model.dof], system[: model.dof])
        count = 1 if solve_square(system, found[0]) else 0
    else:
        copy(found[0], proposer.guess)
        steps = SOLVING_STEPS
    if steps == 0:
        return found[:count]
    kept, loss = 0, stack(Loss)
    for k in range(count):
        is_allowed = job.constraints.forms.rows == 0 or enforce(job, found[k])
        if is_allowed and refine(job, minimal, loss, found[k], CLOSE, steps) != UNDEFINED:
            copy(found[kept], found[k])
            kept += 1
    return found[:kept]
