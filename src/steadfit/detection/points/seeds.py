"""Candidates to grow: the best shape in a neighbourhood, or through another shape's points."""

import math
from collections.abc import Callable

from steadfit.data.blocks import Points
from steadfit.detection.points.neighbours import principal_axes
from steadfit.detection.points.records import Field, Patch
from steadfit.detection.points.support import draw_numbers, take_points
from steadfit.jit import (
    Mat,
    Struct,
    Vec,
    filled,
    kernel,
    release,
    stack,
    stack_matrix,
    stack_vector,
    vector,
)
from steadfit.optim.job import OK, Job, Loss
from steadfit.optim.refine import ROUGH, refine
from steadfit.search.consensus import Search, stop_share
from steadfit.search.initial import initialise

TRIALS = 8000  # for each kind of shape and size of neighbourhood: about 10 ms
SEED_MARGIN = 4.0  # nats over the logarithm of the trials, which is about what chance gives
SPARE_POINTS = 4  # beyond a minimal sample, the fewest in which a seed is looked for
MOST_TRIES = 3.0


class Sweep(Struct):
    """A visit to each neighbourhood of one size. `bounds` has each one's run of `order`."""

    search: Callable[[Job, Search, Vec], None]
    order: Vec
    bounds: Mat
    tries: Vec  # how often each point has been in a shape that was not taken
    widest: float  # band, over a neighbourhood's standard deviation the long way
    most_points: int
    trials: int
    least_share: float
    next: int


@kernel
def _seed_among(job: Job, field: Field, sweep: Sweep, numbers: Vec, patch: Patch) -> bool:
    dims, search, points = job.problem.model.dims, stack(Search), stack(Points)
    mean, variances, axes = stack_vector(3), stack_vector(3), stack_matrix(3, 3)[:dims, :dims]
    principal_axes(field.points.coords[:dims], numbers, mean, variances, axes)
    take_points(job, field.points, draw_numbers(job, numbers, sweep.most_points), points)
    if not variances[0] > 0.0:
        return False
    if initialise(job, points, patch.params) == OK:
        refine(job, points, stack(Loss), patch.params, ROUGH, 2)
    search.points, search.votes = points, filled(job.arena, points.coords.cols, 1.0)
    search.width, search.is_open = sweep.widest * math.sqrt(variances[0]), True
    search.most_trials, search.least_share = sweep.trials, sweep.least_share
    search.enough_share, trials = stop_share(job), job.estimate.trials
    sweep.search(job, search, patch.params)
    patch.threshold = search.threshold
    return search.score > math.log(job.estimate.trials - trials + 1.0) + SEED_MARGIN


@kernel
def next_seed(job: Job, field: Field, sweep: Sweep, patch: Patch) -> bool:
    """Go on from neighbourhood `sweep.next` until one has a seed, which `patch` gets."""
    top = job.arena.top
    while sweep.next < sweep.bounds.rows:
        order = sweep.order[int(sweep.bounds[sweep.next, 0]) : int(sweep.bounds[sweep.next, 1])]
        numbers, count = vector(job.arena, order.size + 1), 0
        for i in range(order.size):
            numbers[count] = order[i]
            count += field.is_free[int(order[i])] and sweep.tries[int(order[i])] < MOST_TRIES
        is_found = count >= job.problem.model.sample_size + SPARE_POINTS
        is_found = is_found and _seed_among(job, field, sweep, numbers[:count], patch)
        release(job.arena, top)
        if is_found:
            return True
        sweep.next += 1
    return False
