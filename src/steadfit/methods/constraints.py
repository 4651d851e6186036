"""Hold public values fixed or within bounds, whatever the model's own parameters are.

A constraint is linearised through the model's `publish`, so a model needs no code for it.
"""

import math

from steadfit.jit import Arena, Mat, Struct, Vec, filled, kernel, matrix, release, stack, vector
from steadfit.methods.job import Job
from steadfit.models.contract import take_step
from steadfit.numerics.vectors import (
    EPSILON,
    add_scaled,
    apply,
    combine,
    copy,
    dot,
    fill_matrix,
    norm,
    scale,
)

DEPENDENT = 1e-9  # a limit this close, in angle, to the span of others adds nothing
SATISFIED = 1e-14  # a violation in local coordinates that is only rounding
PROJECTIONS = 60  # Newton steps; a narrow cone of directions halves the distance with each
NUDGE = 1e-3  # the slope given to a folded form at its peak, where any direction leads down


class Limits(Struct):
    """lower <= rows @ step <= upper. The first `equalities` have lower == upper."""

    rows: Mat
    lower: Vec
    upper: Vec
    equalities: int


@kernel
def publish(job: Job, params: Vec, values: Vec) -> Mat:
    """Fill in the public values, and return their derivatives by the local coordinates."""
    jacobian = matrix(job.arena, job.model.n_public, job.model.dof)
    fill_matrix(jacobian, 0.0)
    job.model.publish(job.model, params, values, jacobian)
    return jacobian


@kernel
def linearise(job: Job, params: Vec, limits: Limits) -> float:
    """Set `limits` on a step from `params`, in rows of unit length. Returns the worst violation."""
    given, arena, count = job.constraints, job.arena, job.constraints.forms.rows
    values = vector(arena, job.model.n_public)
    jacobian = publish(job, params, values)
    limits.rows, limits.equalities = matrix(arena, count, job.model.dof), given.equalities
    limits.lower, limits.upper = vector(arena, count), vector(arena, count)
    worst = 0.0
    for k in range(count):
        row, value = limits.rows[k], dot(given.forms[k], values)
        combine(row, given.forms[k], jacobian)
        if given.folded[k]:
            scale(row, row, math.copysign(1.0, value))
            value = abs(value)
            if norm(row) < EPSILON:
                row[0] = NUDGE
        length = max(norm(row), 1e-300)
        scale(row, row, 1.0 / length)
        limits.lower[k] = (given.lower[k] - value) / length
        limits.upper[k] = (given.upper[k] - value) / length
        rounding = 4.0 * EPSILON * abs(value) / length
        worst = max(max(limits.lower[k], -limits.upper[k]) - rounding, worst)
    return worst


@kernel
def _project(limits: Limits, sides: Vec, free: Vec, point: Vec, basis: Mat, forces: Vec) -> int:
    """point = the nearest to `free` on the active limits, whose `sides` are not 0.

    Leaves an orthonormal basis of those limits, whose size it returns, and in `forces` their
    multipliers. The basis has room, after each direction, for its make-up from the rows.
    """
    size, count = free.size, 0
    copy(point, free)
    scale(forces, sides, 0.0)
    for k in range(sides.size):
        if sides[k] == 0.0:
            continue
        row, entry = limits.rows[k], basis[count]
        copy(entry[:size], row)
        scale(entry[size:], sides, 0.0)
        entry[size + k] = 1.0
        for _ in range(2):  # Gram-Schmidt, twice for accuracy
            for j in range(count):
                add_scaled(entry, basis[j], -dot(entry[:size], basis[j]))
        length = norm(entry[:size])
        if length > DEPENDENT * norm(row):
            scale(entry, entry, 1.0 / length)
            bound = limits.upper[k] if sides[k] > 0.0 else limits.lower[k]
            move = (bound - dot(row, point)) / length
            add_scaled(point, entry, move)
            add_scaled(forces, entry[size:], move)
            count += 1
    return count


@kernel
def nearest_feasible(arena: Arena, limits: Limits, point: Vec) -> Mat:
    """Move `point` to the nearest one within the limits, by an active-set search.

    Returns an orthonormal basis of the limits that it then lies on.
    """
    count, size = limits.rows.rows, point.size
    free, sides, forces = vector(arena, size), filled(arena, count, 0.0), vector(arena, count)
    basis, active = matrix(arena, count, size + count), 0
    copy(free, point)
    for k in range(limits.equalities):
        sides[k] = 1.0
    for _ in range(4 * count + 1):
        active = _project(limits, sides, free, point, basis, forces)
        chosen, side, worst = -1, 0.0, 0.0
        for k in range(limits.equalities, count):  # a limit that pulls outwards is let go
            if forces[k] * sides[k] > worst:
                chosen, worst = k, forces[k] * sides[k]
        for k in range(limits.equalities, count if chosen < 0 else 0):
            value, length = dot(limits.rows[k], point), norm(limits.rows[k])
            excess = max(value - limits.upper[k], limits.lower[k] - value) / length
            if sides[k] == 0.0 and excess > worst:
                chosen, side, worst = k, 1.0 if value > limits.upper[k] else -1.0, excess
        if chosen < 0:
            break
        sides[chosen] = side
    return basis[:active, :size]


@kernel
def whiten(job: Job, limits: Limits, whitener: Mat, out: Limits) -> None:
    """Express limits on a step as limits on u, where step = u @ whitener."""
    out.rows = matrix(job.arena, limits.rows.rows, whitener.rows)
    out.lower, out.upper, out.equalities = limits.lower, limits.upper, limits.equalities
    for k in range(limits.rows.rows):
        apply(out.rows[k], whitener, limits.rows[k])


@kernel
def enforce(job: Job, params: Vec) -> bool:
    """Move `params` onto the constraints by Newton's method. False if that fails."""
    limits, top, worst = stack(Limits), job.arena.top, 0.0
    for _ in range(PROJECTIONS):
        worst = linearise(job, params, limits)
        if worst > SATISFIED:
            delta = filled(job.arena, job.model.dof, 0.0)
            nearest_feasible(job.arena, limits, delta)
            take_step(job.model, params, delta, params)
        release(job.arena, top)
        if not worst > SATISFIED:
            break
    return worst < DEPENDENT
