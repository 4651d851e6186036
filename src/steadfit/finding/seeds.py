"""Candidates to grow: the best shape in a neighbourhood, or through another shape's points."""

import math
from collections.abc import Callable

from steadfit.data.blocks import Points
from steadfit.finding.neighbours import principal_axes
from steadfit.finding.records import Field, Patch
from steadfit.finding.support import shape_normals, take_points
from steadfit.jit import (
    Flags,
    Mat,
    Struct,
    Vec,
    filled,
    kernel,
    matrix,
    release,
    stack,
    stack_matrix,
    stack_vector,
    vector,
)
from steadfit.methods.consensus import Search
from steadfit.methods.job import OK, Job, Loss
from steadfit.methods.least_squares import initialise
from steadfit.methods.losses import TUKEY
from steadfit.methods.noise import measure
from steadfit.methods.refine import ROUGH, refine
from steadfit.numerics.order import median
from steadfit.numerics.vectors import dot, total

WIDEST_BAND = 0.3  # of a neighbourhood's standard deviation the long way; its flanks then fit in
SEED_MARGIN = 4.0  # nats over the logarithm of the trials, which is about what chance gives
SPARE_POINTS = 4  # beyond a minimal sample, the fewest in which a seed is looked for
TRIAL_POINTS = 512  # that a rival shape is tried on
MAD_TO_NOISE = 1.4826


class Sweep(Struct):
    """A visit to each neighbourhood of one size. `bounds` has each one's run of `order`."""

    search: Callable[[Job, Search, Vec], None]
    order: Vec
    bounds: Mat
    is_untried: Flags
    most_points: int
    trials: int
    least_share: float
    next: int


@kernel
def _seed_among(job: Job, field: Field, sweep: Sweep, numbers: Vec, patch: Patch) -> bool:
    dims, search, points = job.model.dims, stack(Search), stack(Points)
    mean, variances, axes = stack_vector(3), stack_vector(3), stack_matrix(3, 3)[:dims, :dims]
    principal_axes(field.points.coords[:dims], numbers, mean, variances, axes)
    take_points(job, field.points, numbers, sweep.most_points, points)
    if not variances[0] > 0.0:
        return False
    if initialise(job, points, patch.params) == OK:
        refine(job, points, stack(Loss), patch.params, ROUGH, 2)
    search.points, search.votes = points, filled(job.arena, points.coords.cols, 1.0)
    search.width, search.is_open = WIDEST_BAND * math.sqrt(variances[0]), True
    search.most_trials, search.least_share = sweep.trials, sweep.least_share
    search.enough_share, trials = 2.0, job.trials
    sweep.search(job, search, patch.params)
    patch.threshold = search.threshold
    return search.score > math.log(job.trials - trials + 1.0) + SEED_MARGIN


@kernel
def next_seed(job: Job, field: Field, sweep: Sweep, patch: Patch) -> bool:
    """Go on from neighbourhood `sweep.next` until one has a seed, which `patch` gets."""
    top = job.arena.top
    while sweep.next < sweep.bounds.rows:
        order = sweep.order[int(sweep.bounds[sweep.next, 0]) : int(sweep.bounds[sweep.next, 1])]
        numbers, count = vector(job.arena, order.size + 1), 0
        for i in range(order.size):
            numbers[count] = order[i]
            count += field.is_free[int(order[i])] and sweep.is_untried[int(order[i])]
        is_found = count >= job.model.sample_size + SPARE_POINTS
        is_found = is_found and _seed_among(job, field, sweep, numbers[:count], patch)
        release(job.arena, top)
        if is_found:
            return True
        sweep.next += 1
    return False


@kernel
def _robust_noise(job: Job, points: Points, params: Vec) -> float:
    size = points.coords.cols
    residuals, z = vector(job.arena, size), vector(job.arena, size)
    measure(job, points, stack(Loss), params, residuals, z)
    for i in range(size):
        z[i] = abs(z[i])
    spent = min(job.model.dof - job.constraints.freedom_taken, size - 1)
    return MAD_TO_NOISE * median(z) * math.sqrt(size / (size - spent))


@kernel
def try_on(job: Job, field: Field, numbers: Vec, is_fitted: bool, params: Vec) -> float:
    """The noise of these points about `params`, which are first fitted to them unless they are."""
    top, points, loss, noise = job.arena.top, stack(Points), stack(Loss), math.inf
    take_points(job, field.points, numbers, TRIAL_POINTS, points)
    if is_fitted:
        noise = _robust_noise(job, points, params)
    elif initialise(job, points, params) == OK:
        for _ in range(2):
            refine(job, points, loss, params, ROUGH, 12)
            noise = _robust_noise(job, points, params)
            loss.kind, loss.tuning = TUKEY, 5.0 * noise + job.resolution
    release(job.arena, top)
    return max(min(noise, math.inf), job.resolution)


@kernel
def turning(job: Job, field: Field, numbers: Vec, params: Vec) -> float:
    """The angle of an arc whose normals vary as much as the shape's do among these points."""
    top, points = job.arena.top, stack(Points)
    take_points(job, field.points, numbers, TRIAL_POINTS, points)
    size = points.coords.cols
    normals, variance = matrix(job.arena, job.model.dims, size), 0.0
    shape_normals(job, points, params, vector(job.arena, size), normals)
    for k in range(normals.rows):
        variance += dot(normals[k], normals[k]) / size - (total(normals[k]) / size) ** 2
    release(job.arena, top)
    return math.sqrt(12.0 * max(variance, 0.0))
