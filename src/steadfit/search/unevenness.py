"""Detect noise that varies across the data, and estimate its spread."""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Vec, filled, hot, kernel, release, vector
from steadfit.numerics.vectors import clamp, copy, dot, total
from steadfit.optim.job import MOST_KNOTS, Job, Spread
from steadfit.optim.noise import rounding_limit
from steadfit.optim.variance_function import drive, interpolate

FEWEST_POINTS = 12  # with fewer, no test has the power to matter
POINTS_PER_KNOT = 40  # a knot's noise is then known to about 12%
# The chance of calling even noise uneven. It falls for larger samples, which have power to spare.
FALSE_ALARM, LEAST_FALSE_ALARM, FALSE_ALARM_POINTS = 0.02, 0.002, 100.0
# A knot may rise only where this share of the nearby points are inliers already, or a stretch
# with nothing but clutter would pass for a noisy one. It allows a twelvefold step in the noise.
LEAST_SHARE = 0.2
CLEAN_SHARE = 0.9  # unless some knot has this share there is clutter, and more is asked:
CLUTTERED_SHARE = 0.6  # this much of the best knot's share
ALONG_SHAPE = 8.0  # residuals that a coordinate must span, or it measures them and not position
PRIOR_POINTS = 2.0  # the pull of a knot's present value on its next


@hot
def _evidence(u: Vec, size: Vec, member: Vec, clearance: float) -> tuple[float, float]:
    """Squared z scores of `size` against a linear and a quadratic trend in u, over the members.

    They are 0 unless u spreads `clearance` times as widely as the residuals.
    """
    count = centre = 0.0
    for i in range(u.size):
        count += member[i]
        centre += member[i] * u[i] if member[i] > 0.0 else 0.0
    centre /= count
    u2 = u3 = u4 = s1 = s2 = su = suu = 0.0
    for i in range(u.size):
        d, w, s = u[i] - centre if member[i] > 0.0 else 0.0, member[i], size[i]
        u2, u3, u4 = u2 + w * d * d, u3 + w * d * d * d, u4 + w * d * d * d * d
        s1, s2, su, suu = s1 + w * s, s2 + w * s * s, su + w * s * d, suu + w * s * d * d
    variance = (s2 - s1 * s1 / count) / count
    bend, bend_norm = suu - s1 * u2 / count - su * u3 / u2, u4 - u2 * u2 / count - u3 * u3 / u2
    bent = bend * bend / (bend_norm * variance) if bend_norm > 1e-9 * u4 else 0.0
    if not u2 > clearance * clearance * s2 + 1e-20 * centre * centre:
        return 0.0, 0.0
    return max(su * su / (u2 * variance), 0.0), bent


@hot
def _member_sizes(size: Vec, residuals: Vec, gain: Vec, member: Vec) -> None:
    for i in range(size.size):
        value = abs(residuals[i] * gain[i])
        size[i] = value if member[i] > 0.0 else 0.0


@kernel
def find_driver(job: Job, points: Points, residuals: Vec, member: Vec) -> int:
    """The driver that the members' noise follows most clearly, or -1 if it is even."""
    model, count, top = job.problem.model, total(member), job.arena.top
    if count < FEWEST_POINTS + model.dof or job.problem.settings.counts:
        return -1
    size, u = vector(job.arena, member.size), vector(job.arena, member.size)
    _member_sizes(size, residuals, points.gain, member)
    is_weighted = job.problem.data.weights.rows + job.problem.data.sigma.rows > 0
    drivers = model.dims + is_weighted
    # The fitted value of a straight line says nothing that x does not.
    skipped = 1 if model.is_linear and model.dims == 2 and model.dof == 2 else -1
    chance = clamp(FALSE_ALARM * FALSE_ALARM_POINTS / count, LEAST_FALSE_ALARM, FALSE_ALARM)
    chosen, least = -1, chance / (drivers - (skipped > 0))
    for driver in range(drivers if dot(size, size) > count * job.work.resolution**2 else 0):
        drive(model, driver, points, residuals, u)
        sloped, bent = _evidence(
            u, size, member, 0.0 if model.is_curve or driver == model.dims else ALONG_SHAPE
        )
        # A steady trend is the commoner kind, and gets most of the chance.
        value = min(
            math.erfc(math.sqrt(0.5 * bent)) / 0.2, math.erfc(math.sqrt(0.5 * sloped)) / 0.8
        )
        if value < least and driver != skipped:
            chosen, least = driver, value
    release(job.arena, top)
    return chosen


@kernel
def begin_spread(job: Job, points: Points, residuals: Vec, member: Vec, spread: Spread) -> None:
    """Lay level knots over the members' range of `spread.driver`."""
    u = vector(job.arena, member.size)
    drive(job.problem.model, spread.driver, points, residuals, u)
    low, high = math.inf, -math.inf
    for i in range(u.size):
        if member[i] > 0.0:
            low, high = min(u[i], low), max(u[i], high)
    count = min(2 + int(total(member)) // POINTS_PER_KNOT, MOST_KNOTS)
    spread.low, spread.density = low, (count - 1) / (high - low)
    spread.knots = filled(job.arena, count, 1.0)


@kernel
def update_spread(job: Job, points: Points, residuals: Vec, member: Vec, spread: Spread) -> None:
    """Move each knot towards the noise of the members near it."""
    knots, arena, top = spread.knots, job.arena, job.arena.top
    u, noise = vector(arena, member.size), vector(arena, member.size)
    near, inside = filled(arena, knots.size, 1e-9), filled(arena, knots.size, 0.0)
    squares = filled(arena, knots.size, 0.0)
    drive(job.problem.model, spread.driver, points, residuals, u)
    copy(noise, u)
    interpolate(spread, noise)
    for i in range(u.size):
        place = clamp((u[i] - spread.low) * spread.density, 0.0, knots.size - 1.000001)
        z = residuals[i] * points.gain[i] / noise[i] if member[i] > 0.0 else 0.0
        for k in (int(place), int(place) + 1):
            share = 1.0 - abs(place - k)
            near[k] += share
            inside[k] += share * member[i]
            squares[k] += share * member[i] * z * z
    count, best = total(inside), 0.0
    variance = total(squares) / count
    for k in range(knots.size):
        best = max(best, inside[k] / (near[k] + 1.0))
    needed = LEAST_SHARE if best > CLEAN_SHARE else max(LEAST_SHARE, CLUTTERED_SHARE * best)
    mean_square = 0.0
    for k in range(knots.size):
        ratio = (squares[k] / variance + PRIOR_POINTS) / (inside[k] + PRIOR_POINTS)
        knots[k] *= math.sqrt(ratio if inside[k] >= needed * near[k] else min(ratio, 1.0))
        mean_square += knots[k] * knots[k] * inside[k] / count
    # Where the noise is less than the fit's own error, that error is what the residuals show.
    floor = min(2.0 * math.sqrt(job.problem.model.dof / count), 0.5)
    # Nor can rounded values be quieter than their step allows.
    floor = max(floor, min(rounding_limit(job, math.inf) / math.sqrt(variance), 1.0))
    for k in range(knots.size):
        knots[k] = max(knots[k] / math.sqrt(mean_square), floor)
    release(arena, top)
