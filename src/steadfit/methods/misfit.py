"""Tell a structure in clutter from the stretch where a slightly wrong model touches the data.

Both show a sharp peak of residuals with crowded flanks. But around a structure, a point's
neighbour along the model is as likely to be clutter as not, whereas under a wrong model the data
are one thin sheet, and neighbours have nearly the same residual.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Vec, hot, kernel, release, vector
from steadfit.methods.job import Job
from steadfit.methods.noise import moments_within
from steadfit.numerics.vectors import fill

NEIGHBOURS = 1024  # points among which neighbours are looked for
PROBES = 40  # flank points whose neighbour is looked at
FLANK = 4.0  # the flanks reach from the threshold to this many times it
CROWDED = 0.2  # of the inliers. At a tangent the flanks hold as many; at an inflection, 0.6.
SHEET = 0.6  # the share of neighbours on the same side and not far off. Clutter gives below 0.3.


@hot
def _add_squares(distance: Vec, values: Vec, centre: float, weight: float) -> None:
    for i in range(distance.size):
        distance[i] += weight * (values[i] - centre) * (values[i] - centre)


@kernel
def _neighbour(job: Job, points: Points, residuals: Vec, index: int, distance: Vec) -> int:
    """The nearest other point, measured along the model."""
    fill(distance, 0.0)
    for k in range(job.model.dims - job.model.is_curve):
        _add_squares(distance, points.coords[k], points.coords[k, index], 1.0)
    if not job.model.is_curve:
        _add_squares(distance, residuals, residuals[index], -1.0)
    nearest, least = index, math.inf
    for i in range(distance.size):
        if distance[i] < least and i != index:
            nearest, least = i, distance[i]
    return nearest


@kernel
def is_misfit(job: Job, points: Points, residuals: Vec, z: Vec, threshold: float) -> bool:
    """Whether the points just beyond the threshold continue those within it."""
    z = z[:NEIGHBOURS]
    inliers = moments_within(z, threshold)[0]
    if moments_within(z, FLANK * threshold)[0] - inliers < CROWDED * inliers:
        return False
    top = job.arena.top
    distance, probes, continued = vector(job.arena, z.size), 0, 0
    for i in range(z.size):
        if threshold < abs(z[i]) <= FLANK * threshold:
            ratio = z[_neighbour(job, points, residuals, i, distance)] / z[i]
            probes, continued = probes + 1, continued + (0.3 < ratio < 2.5)
            if probes == PROBES or probes - continued > (1.0 - SHEET) * PROBES:
                break
    release(job.arena, top)
    return continued > SHEET * probes
