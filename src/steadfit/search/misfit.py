"""Tell a structure in clutter from the stretch where a slightly wrong model touches the data.

Both show a sharp peak of residuals with crowded flanks. But around a structure, a point's
neighbour along the model is as likely to be clutter as not, whereas under a wrong model the data
are one thin sheet, and neighbours have nearly the same residual.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Vec, hot, kernel, release, vector
from steadfit.jit.intrinsics import to_bits
from steadfit.numerics.order import INDEX_MASK, index_at, select, sort_indices
from steadfit.numerics.vectors import HUGE, copy, fill
from steadfit.optim.job import Job
from steadfit.optim.noise import moments_within

NEIGHBOURS = 1024  # points among which neighbours are looked for
PROBES = 40  # flank points whose neighbour is looked at
FLANK = 4.0  # the flanks reach from the threshold to this many times it
CROWDED = 0.25  # of the inliers. At a tangent the flanks hold as many; at an inflection, 0.6.
SHEET = 0.6  # the share of neighbours on the same side and not far off. Clutter gives below 0.3.
SHORT, ALONE = 0.3, 0.8  # of all the points; and of those in the middle half of a stretch

# Along a curve, a point continues the two before it unless it is further out than this:
RUN_GROWTH, RUN_DEVIATIONS = 3.0, 3.5  # so many times the larger of them, plus so much noise
BUNCHED = 0.3  # how far outsiders must be from scattered at random (0) towards one run (1)
SLIGHT = 0.4  # of half the range of y. A run that leads further is a feature, not a slight misfit.

# A tail of skewed noise, followed back to its sharp edge, accounts for this share of the points
ACCOUNTED = 0.5  # there. It also halves
HALVING = 8.0  # within so many of their deviations, or its 90% quantile is
FALLING = 2.6  # so many times its median. A flat one has 1.8, and an exponential one 3.3.
LOPSIDED = 10.0  # times as many points lie beyond the threshold on its side as on the other


@hot
def _add_squares(distance: Vec, values: Vec, centre: float, weight: float) -> None:
    for i in range(distance.size):
        distance[i] += weight * (values[i] - centre) * (values[i] - centre)


@hot
def _least_at(values: Vec) -> int:
    """Where the least value is, to the precision that the index bits leave."""
    least = to_bits(math.inf)
    for i in range(values.size):
        least = min(least, (to_bits(abs(values[i])) & ~INDEX_MASK) | i)
    return least & INDEX_MASK if least < to_bits(math.inf) else 0


@kernel
def _neighbour(job: Job, points: Points, residuals: Vec, index: int, distance: Vec) -> int:
    """The nearest other point, measured along the model."""
    fill(distance, 0.0)
    for k in range(job.problem.model.dims - job.problem.model.is_curve):
        _add_squares(distance, points.coords[k], points.coords[k, index], 1.0)
    if not job.problem.model.is_curve:
        _add_squares(distance, residuals, residuals[index], -1.0)
    distance[index] = HUGE
    return _least_at(distance)


@kernel
def is_misfit(job: Job, points: Points, residuals: Vec, z: Vec, threshold: float) -> bool:
    """Whether the points just beyond the threshold are many, and continue those within it."""
    inliers = moments_within(z[:NEIGHBOURS], threshold)[0]
    flanks = moments_within(z[:NEIGHBOURS], FLANK * threshold)[0] - inliers
    return flanks >= CROWDED * inliers and is_sheet(job, points, residuals, z, threshold, SHEET)


@kernel
def is_sheet(
    job: Job, points: Points, residuals: Vec, z: Vec, threshold: float, share: float
) -> bool:
    """Whether this share of the points just beyond the threshold have a neighbour as far out."""
    z, top = z[:NEIGHBOURS], job.arena.top
    distance, probes, continued = vector(job.arena, z.size), 0, 0
    for i in range(z.size):
        if threshold < abs(z[i]) <= FLANK * threshold:
            ratio = z[_neighbour(job, points, residuals, i, distance)] / z[i]
            probes, continued = probes + 1, continued + (0.3 < ratio < 2.5)
            if probes == PROBES or probes - continued > (1.0 - share) * PROBES:
                break
    release(job.arena, top)
    return continued > share * probes


@kernel
def is_one_stretch(job: Job, points: Points, member: Vec) -> bool:
    """Whether a curve's members are a short stretch of x that holds little else."""
    x, count, top = points.coords[0], 0, job.arena.top
    if not job.problem.model.is_curve or job.problem.model.dims != 2:
        return False
    own = vector(job.arena, x.size)
    for i in range(x.size):
        own[count] = x[i]
        count += member[i] > 0.5
    if not 0 < count < SHORT * x.size:
        return False
    low, high, there = select(own[:count], count >> 2), select(own[:count], (3 * count) >> 2), 0
    for i in range(x.size):
        there += low <= x[i] <= high
    release(job.arena, top)
    return ALONE * there < 0.5 * count


@kernel
def join_runs(job: Job, points: Points, z: Vec, noise: float, member: Vec) -> float:
    """Admit the points at which a curve's data drift or fan out from the members with no jump.

    Few points do not show that by their statistics, but they do by their order in x. Returns the
    share of the points outside that joined.
    """
    size, top, slight = member.size, job.arena.top, SLIGHT * job.problem.extent
    if not job.problem.model.is_curve or job.problem.model.dims != 2 or size > NEIGHBOURS:
        return 0.0
    order, joined, nearest = vector(job.arena, size), vector(job.arena, size), math.inf
    for i in range(size):
        nearest = nearest if member[i] > 0.5 else min(nearest, abs(z[i]))
    copy(joined, member)
    outside = near = pairs = admitted = 0.0
    if nearest < (3.0 * RUN_GROWTH + RUN_DEVIATIONS) * noise:
        sort_indices(order, points.coords[0])
        was_near = False
        for k in range(size):
            i = index_at(order, k)
            is_near = member[i] <= 0.5 and abs(z[i]) <= slight
            outside, near, pairs = (
                outside + (member[i] <= 0.5),
                near + is_near,
                pairs + (is_near and was_near),
            )
            was_near = is_near
    if pairs > 0.0 and pairs >= near * (near / size + BUNCHED * (1.0 - near / size)):
        for start, way in ((0, 1), (size - 1, -1)):
            last = before = -math.inf
            for k in range(size):
                i = index_at(order, start + way * k)
                if (
                    joined[i] <= 0.5
                    and abs(z[i]) <= RUN_GROWTH * max(last, before) + RUN_DEVIATIONS * noise
                ):
                    joined[i] = 1.0
                    admitted += 1.0 if abs(z[i]) <= slight else math.nan
                last, before = abs(z[i]) if joined[i] > 0.5 else -math.inf, last
    is_run = admitted > 0.5 * near
    if is_run:
        copy(member, joined)
    release(job.arena, top)
    return admitted / outside if is_run else 0.0


@kernel
def is_edge_of_noise(job: Job, z: Vec, noise: float) -> bool:
    """Whether a curve only runs along the sharp edge of skewed noise, as of waiting times.

    The density then falls steadily from the edge, whereas a structure stands out of its clutter.
    """
    threshold, top, is_edge = 2.5 * noise, job.arena.top, False
    tail, inliers = vector(job.arena, z.size), moments_within(z, threshold)[0]
    for side in (-1.0, 1.0):
        count = 0
        for i in range(z.size if job.problem.model.is_curve else 0):
            tail[count] = side * z[i] - threshold
            count += tail[count] > 0.0
        if count > LOPSIDED * (z.size - inliers - count):
            half = select(tail[:count], count >> 1)
            followed = count * (math.pow(2.0, min((threshold + noise) / half, 20.0)) - 1.0)
            is_falling = select(tail[:count], (9 * count) // 10) > FALLING * half
            is_edge = (half < HALVING * noise or is_falling) and followed > ACCOUNTED * inliers
    release(job.arena, top)
    return is_edge
