"""Generalised least squares (Aitken, 1935), as a wrapper round a curve's kernel.

With the covariance of y as L L^T, the residuals L^-1 r are independent. Each depends on all the
rows before it, so the wrapper evaluates the whole curve once for each set of parameters, and a
block picks its own values by a last column of row numbers.
"""

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.data.blocks import BLOCK
from steadfit.jit import Mat, Vec, kernel
from steadfit.jit.intrinsics import matrix_at
from steadfit.models.contract import Kernels
from steadfit.numerics.vectors import copy, dot
from steadfit.optim.finish import finish
from steadfit.optim.job import Job

# `model.wrapping`: these numbers; the parameters that the values are for; then rows, each with a
# value for every point: the mixing matrix, the points, and the space that `_mix` works in.
ROWS, KNOWN, HEADER = range(3)


def wrapping_for(model: Kernels, mixing: Floats, points: Floats) -> Floats:
    """The wrapper's memory, for a lower triangular matrix and points as (columns, rows)."""
    count = len(mixing)
    space = np.zeros((len(points) + 2 * model.dof + 2) * count)
    return np.concatenate([[count, 0], np.zeros(model.size), mixing.ravel(), points.ravel(), space])


@kernel
def _mix(model: Kernels, params: Vec, table: Mat, width: int, wanted: int) -> None:
    """Fill the last rows of `table` with the mixed residuals, then `wanted - 1` derivatives."""
    count, frame = table.cols, model.frame
    points, coords = table[count:][:width], table[count + width :][:width]
    plain, mixed = table[count + 2 * width :][:wanted], table[table.rows - model.dof - 1 :]
    for k in range(width):
        for i in range(count):
            coords[k, i] = (points[k, i] - frame.origin[k]) / frame.unit[k]
    for first in range(0, count, BLOCK):
        block = plain[:, first : first + BLOCK]
        model.unshifted(model, params, coords[:, first : first + BLOCK], block[0], block[1:])
    for i in range(count):
        for k in range(wanted):
            mixed[k, i] = dot(table[i][: i + 1], plain[k])


@kernel
def evaluate_mixed(model: Kernels, params: Vec, coords: Mat, residuals: Vec, jacobian: Mat) -> None:
    """Takes the place of `model.evaluate`, which moves to `model.unshifted`."""
    memory, width, wanted = model.wrapping, coords.rows - 1, 1 + jacobian.rows
    count, last = int(memory[ROWS]), memory[HEADER : HEADER + model.size]
    height = count + 2 * (width + model.dof + 1)
    table = matrix_at(memory[HEADER + model.size :].address, height, count, count)
    is_known = memory[KNOWN] >= wanted
    for k in range(last.size):
        is_known &= last[k] == params[k]
    if not is_known:
        _mix(model, params, table, width, wanted)
        copy(last, params)
        memory[KNOWN] = wanted
    mixed = table[height - model.dof - 1 :]
    for i in range(coords.cols):
        row = int(coords[width, i])
        residuals[i] = mixed[0, row]
        for k in range(jacobian.rows):
            jacobian[k, i] = mixed[1 + k, row]


@kernel
def go_on_from_start(job: Job, params: Vec) -> int:
    """Least squares from `model.start`, with no search."""
    copy(params, job.problem.model.start)
    return finish(job, params)
