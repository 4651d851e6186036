"""Starting values for a cylinder or a cone, which follow from a guess at the axis's direction.

A cylinder has seven parameters and a cone eight; see their files.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Mat, Vec, hot, kernel, stack_matrix, stack_vector
from steadfit.models.contract import Kernels, take_step
from steadfit.models.shapes.algebraic import centroid, principal_axes, regress
from steadfit.models.shapes.axis import about_axis, cylindrical
from steadfit.models.shapes.uniqueness import is_decisive
from steadfit.numerics.vectors import HUGE, copy, fill, norm, scale

SCAN_POINTS = 48  # points on which each direction is tried
DIRECTIONS = 64  # over half the sphere, so about 18 degrees apart
SCAN_WORK = 200  # steps from each, times points: a few tell the true basin from a false one
MOST_SCAN_STEPS = 16
GOLDEN_ANGLE = math.pi * (3.0 - math.sqrt(5.0))
LONGEST_TILT = 0.5  # radians in one of those steps
SOLVED = 1e-18  # the sum of squares, in the frame, at which they stop


@hot
def _section_terms(local: Mat, block: Mat) -> None:
    """The terms of u^2 + v^2 = c0 + c1 u + c2 v + c3 h + c4 h^2; a cylinder's block has no h."""
    u, v, h, last = local[0], local[1], local[2], block.rows - 1
    for i in range(block.cols):
        block[0, i], block[1, i], block[2, i] = 1.0, u[i], v[i]
        block[last, i] = u[i] * u[i] + v[i] * v[i]
    for i in range(block.cols if last > 3 else 0):
        block[3, i], block[4, i] = h[i], h[i] * h[i]


@kernel
def _about_direction(model: Kernels, coords: Mat, weight: Vec, params: Vec) -> None:
    """Complete `params`, given the points' middle and a direction."""
    count, is_cone, solution = coords.cols, model.size > 7, stack_vector(5)
    local = stack_matrix(4, SCAN_POINTS)[:, :count]
    block, delta = stack_matrix(6, SCAN_POINTS)[:, :count], stack_vector(6)
    about_axis(params, coords, local)
    _section_terms(local, block[: 6 if is_cone else 4])
    regress(block[: 6 if is_cone else 4], weight, solution)
    fill(delta, 0.0)
    fill(params[6:], 0.0)
    delta[0], delta[1] = 0.5 * solution[1], 0.5 * solution[2]
    take_step(model, params, delta, params)
    cylindrical(params, coords, local)
    if is_cone:  # the straight line through the points' heights and distances
        centroid(local[2:], weight, solution[:2])
        height, distance, along, twist = solution[0], solution[1], 0.0, 0.0
        for i in range(count):
            h, r, w = (
                local[2, i] - height,
                local[3, i] - distance,
                weight[i] if weight.size else 1.0,
            )
            along, twist = along + w * (h * h - r * r), twist + 2.0 * w * h * r
        params[7] = 0.5 * math.atan2(twist, along)
        params[6] = distance * math.cos(params[7]) - height * math.sin(params[7])
    else:
        centroid(local[3:], weight, params[6:])


@kernel
def _descend(model: Kernels, coords: Mat, weight: Vec, steps: int, params: Vec, best: Vec) -> None:
    """Take undamped Gauss-Newton steps. `best` keeps the least squares seen, after its shape."""
    dof, size = model.dof, model.size
    system, delta = stack_matrix(7, SCAN_POINTS)[: dof + 1, : coords.cols], stack_vector(6)[:dof]
    for left in range(steps, -1, -1):
        residuals, squares = system[dof], 0.0
        model.evaluate(model, params, coords, residuals, system[: dof if left else 0])
        for i in range(coords.cols):
            squares += residuals[i] * residuals[i] * (weight[i] if weight.size else 1.0)
        if squares < best[size]:
            copy(best[:size], params)
            best[size] = squares
        if left == 0 or not squares > SOLVED:
            break
        regress(system, weight, delta)
        scale(delta, delta, -min(LONGEST_TILT / norm(delta[2:4]), 1.0))
        take_step(model, params, delta, params)


@kernel
def _best_direction(
    model: Kernels, coords: Mat, weight: Vec, directions: Mat, steps: int, params: Vec
) -> bool:
    """Set `params` to the best shape that any of these directions leads to in so many steps."""
    middle, trial, best = stack_vector(3), stack_vector(8)[: model.size], stack_vector(9)
    centroid(coords, weight, middle)
    fill(best, HUGE)
    for k in range(directions.rows):
        copy(trial[:3], middle)
        copy(trial[3:6], directions[k])
        _about_direction(model, coords, weight, trial)
        before = best[model.size]
        _descend(model, coords, weight, steps, trial, best)
        if best[model.size] < before and is_decisive(model, coords, weight, best[model.size]):
            break
    if best[model.size] < HUGE:
        copy(params[: model.size], best)
    return best[model.size] < HUGE


@kernel
def estimate(model: Kernels, points: Points, params: Vec) -> bool:
    """Try the points' principal axes, which suit long or flat shapes, and a spiral of others."""
    directions, middle = stack_matrix(DIRECTIONS, 3), stack_vector(3)
    centroid(points.coords, points.weight, middle)
    dimensions = principal_axes(points.coords, points.weight, middle, directions)
    for k in range(3, DIRECTIONS):
        z = (k - 2.5) / (DIRECTIONS - 3)
        flat = math.sqrt(1.0 - z * z)
        directions[k, 0] = flat * math.cos(GOLDEN_ANGLE * k)
        directions[k, 1], directions[k, 2] = flat * math.sin(GOLDEN_ANGLE * k), z
    coords, weight = points.coords[:, :SCAN_POINTS], points.weight[:SCAN_POINTS]
    steps = min(SCAN_WORK // coords.cols, MOST_SCAN_STEPS)
    return _best_direction(model, coords, weight, directions, steps, params) and dimensions > 1
