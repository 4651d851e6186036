"""Try one kind of shape on the points of another."""

import math

from steadfit.data.blocks import Points
from steadfit.detection.points.growth import breadth_of
from steadfit.detection.points.support import shape_normals
from steadfit.jit import Struct, Vec, kernel, matrix, release, stack, vector
from steadfit.numerics.order import select
from steadfit.numerics.vectors import absolute, dot, fill, total
from steadfit.optim.job import OK, Job, Loss
from steadfit.optim.losses import TUKEY
from steadfit.optim.noise import measure
from steadfit.optim.refine import ROUGH, refine
from steadfit.search.initial import initialise

TRIAL_POINTS = 384  # the noise is then known to 5%
QUANTILE, DEVIATIONS = 0.8, 1.2816  # of |z|, and a Gaussian's there. A median would overlook half


class Shape(Struct):
    """A shape on some points, in the job's frame."""

    params: Vec
    noise: float
    breadth: float
    turning: float  # the angle of an arc whose normals vary as much as the shape's do


@kernel
def _noise(job: Job, points: Points, params: Vec, z: Vec) -> float:
    sizes = vector(job.arena, z.size)
    measure(job, points, stack(Loss), params, sizes, z)
    absolute(sizes, z)
    spent = min(job.problem.model.dof - job.problem.constraints.freedom_taken, z.size - 1)
    noise = select(sizes, int(QUANTILE * z.size)) / DEVIATIONS
    return max(noise * math.sqrt(z.size / (z.size - spent)), job.work.resolution)


@kernel
def _turning(job: Job, points: Points, params: Vec) -> float:
    size = points.coords.cols
    normals, variance = matrix(job.arena, job.problem.model.dims, size), 0.0
    shape_normals(job, points, params, vector(job.arena, size), normals)
    for k in range(normals.rows):
        variance += dot(normals[k], normals[k]) / size - (total(normals[k]) / size) ** 2
    return math.sqrt(12.0 * max(variance, 0.0))


@kernel
def try_on(job: Job, points: Points, has_start: bool, refit: bool, shape: Shape, z: Vec) -> None:
    """Describe a shape on these points, after a fit if asked. `z` gets the residuals."""
    top, loss, params = job.arena.top, stack(Loss), shape.params
    shape.noise = math.inf
    fill(z, math.inf)
    if has_start or initialise(job, points, params) == OK:
        for _ in range(2 if refit else 0):
            refine(job, points, loss, params, ROUGH, 12)
            loss.kind, loss.tuning = TUKEY, 5.0 * _noise(job, points, params, z)
        shape.noise = _noise(job, points, params, z)
        shape.breadth, shape.turning = breadth_of(job, points), _turning(job, points, params)
    release(job.arena, top)
