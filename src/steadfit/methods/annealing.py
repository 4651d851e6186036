"""A robust start for a nonlinear curve.

The tightest half of the points is no guide here: for a narrow peak that is the baseline alone.
Instead least squares is searched on all the points, and then on those that agree with their
neighbours in x. Each result is drawn away from the outliers by a Cauchy loss whose scale shrinks
(graduated non-convexity), and the one that leaves the fewest points unexplained is taken.
"""

import math

from steadfit.data.blocks import Points, view_points
from steadfit.jit import Mat, Vec, filled, kernel, matrix, release, stack, stack_vector, vector
from steadfit.methods.job import OK, Job, Loss
from steadfit.methods.losses import CAUCHY, CAUCHY_SCALE, GAUSSIAN_MAD, TUKEY, TUKEY_CUTOFF
from steadfit.methods.noise import measure
from steadfit.methods.passes import COST, NO_MATRIX, run_pass
from steadfit.methods.refine import ROUGH, refine
from steadfit.methods.starts import find_start, search_sample
from steadfit.numerics.order import index_at, median, select, sort_indices
from steadfit.numerics.vectors import HUGE, copy

WINDOWS = (5, 11, 3, 23, 7)  # points in a running median, in the order tried
WIDEST = 23
AGREEABLE = 0.6  # the share of the points, nearest their running median, that a search sees
CLEAN = 4.5  # deviations: a fit with no residual beyond this needs no rival
STAGES, SHRINK, STAGE_STEPS = 60, 0.5, 3
FINAL_STEPS = 10
SAME = 0.5  # points' worth of loss: starts that end this close have found the same curve


@kernel
def _sizes(job: Job, points: Points, params: Vec, work: Mat) -> Vec:
    z = work[1]
    measure(job, points, stack(Loss), params, work[0], z)
    for i in range(z.size):
        z[i] = abs(z[i])
    return z


@kernel
def _noise(job: Job, sizes: Vec) -> float:
    """The deviation from the median size, leaving out as many as the parameters can make 0."""
    rank = min((sizes.size + job.model.dof - job.constraints.freedom_taken) >> 1, sizes.size - 1)
    return max(select(sizes, rank) / GAUSSIAN_MAD, job.resolution)


@kernel
def _anneal(job: Job, points: Points, params: Vec, reach: float, work: Mat) -> float:
    """Shrink the loss's scale from `reach` to the noise, which is returned."""
    loss, noise = stack(Loss), HUGE
    loss.kind, loss.tuning = CAUCHY, reach / SHRINK
    for _ in range(STAGES):
        before, noise = noise, _noise(job, _sizes(job, points, params, work))
        if loss.tuning <= CAUCHY_SCALE * noise / SHRINK and noise > 0.9 * before:
            break
        loss.tuning = max(SHRINK * loss.tuning, noise)
        refine(job, points, loss, params, ROUGH, STAGE_STEPS)
    loss.kind, loss.tuning = TUKEY, TUKEY_CUTOFF * noise
    refine(job, points, loss, params, ROUGH, FINAL_STEPS)
    return _noise(job, _sizes(job, points, params, work))


@kernel
def _keep_agreeable(
    points: Points, dims: int, order: Vec, window: int, work: Mat, kept: Points
) -> None:
    """Fill `kept`, which has room for all, with the points that are near their running median."""
    y, distance, size = points.coords[dims - 1], work[0], order.size
    near = stack_vector(WIDEST)[: min(window, size)]
    for k in range(size):
        first = min(max(k - (near.size >> 1), 0), size - near.size)
        for j in range(near.size):
            near[j] = y[index_at(order, first + j)]
        distance[index_at(order, k)] = abs(y[index_at(order, k)] - median(near))
    copy(work[1], distance)
    limit, count = select(work[1], int(AGREEABLE * size)), 0
    for i in range(size):
        for k in range(points.coords.rows):
            kept.coords[k, count] = points.coords[k, i]
        kept.weight[count] = points.weight[i]
        count += distance[i] <= limit
    view_points(kept, kept, 0, count)


@kernel
def _unexplained(job: Job, points: Points, params: Vec, noise: float) -> float:
    """The bisquare loss, in points."""
    loss = stack(Loss)
    loss.kind, loss.tuning = TUKEY, TUKEY_CUTOFF * noise
    return 3.0 * run_pass(job, points, loss, params, NO_MATRIX)[COST] / loss.tuning**2


@kernel
def anneal_starts(job: Job, points: Points, params: Vec) -> int:
    """Set `params` to a fit that outliers have not moved, and `job.loss.noise` to its noise."""
    status = find_start(job, params)
    arena, size, top, kept = job.arena, points.coords.cols, job.arena.top, stack(Points)
    work, noise = matrix(arena, 2, size), HUGE
    if status == OK:
        sizes = _sizes(job, points, params, work)
        noise, reach = _noise(job, sizes), select(sizes, size - 1)
        if reach <= CLEAN * noise and noise < ROUGH * job.extent:
            job.loss.noise = noise
            release(arena, top)
            return OK
        noise = _anneal(job, points, params, select(sizes, int(0.9 * size)), work)
    order, trial = vector(arena, size), vector(arena, params.size)
    store, weight = matrix(arena, points.coords.rows, size), filled(arena, size, 1.0)
    sort_indices(order, points.coords[0])
    agreeing = 0
    for window in WINDOWS:
        kept.coords, kept.weight = store, weight
        _keep_agreeable(points, job.model.dims, order, window, work, kept)
        copy(trial, job.searched)
        if kept.coords.cols <= job.model.dof or search_sample(job, kept, trial) != OK:
            continue
        sizes = _sizes(job, points, trial, work)
        found = _anneal(job, points, trial, select(sizes, int(0.7 * size)), work)
        least, gain = min(found, noise), math.inf
        if status == OK:
            gain = _unexplained(job, points, params, least) - _unexplained(
                job, points, trial, least
            )
        agreeing = 0 if gain > SAME else agreeing + (gain >= -SAME)
        if gain > 0.0:
            status, noise = OK, found
            copy(params, trial)
        if agreeing:
            break
    job.loss.noise = noise
    release(arena, top)
    return status
