"""Whether points lie near one conic or quadric alone. A good fit of one then has no rival.

Points on two rings, or on a few straight lines, lie near a whole family, and do have false minima.
"""

import math

from steadfit.jit import Mat, Vec, kernel, stack_matrix
from steadfit.models.contract import Kernels
from steadfit.models.shapes.algebraic import GLANCE
from steadfit.numerics.factor import add_gram
from steadfit.numerics.vectors import add_scaled, copy, fill_matrix, multiply

POINTS_PER_PARAMETER = 4  # with fewer, the residuals say little of the noise
APART = 8.0  # times the fit's RMS distance: the next quadric's. False minima were seen up to 4.
ROUNDING = 1e-12  # of a squared distance in the frame
TERMS = 10  # of a quadric in space


@kernel
def _monomials(coords: Mat, root: Vec, by: int, block: Mat) -> None:
    """1, the coordinates and their products, or else their derivatives by one; times `root`."""
    row = 1
    fill_matrix(block, 0.0)
    if by < 0:
        copy(block[0], root)
    for j in range(coords.rows):
        if by < 0:
            multiply(block[row], coords[j], root)
        elif by == j:
            copy(block[row], root)
        for k in range(j + 1):
            if by < 0:
                multiply(block[row + 1 + k], block[row], coords[k])
            elif (by == j) | (by == k):
                multiply(block[row + 1 + k], coords[j + k - by], root)
                add_scaled(block[row + 1 + k], block[row + 1 + k], 1.0 if j == k else 0.0)
        row += j + 2


@kernel
def is_decisive(model: Kernels, coords: Mat, weight: Vec, squares: float) -> bool:
    """See `Kernels`.

    A quadric's mean square distance is about that of its values over that of its gradients
    (Taubin). So each negative pivot of the one Gram matrix, less a multiple of the other, is a
    quadric that comes nearer than that multiple.
    """
    dims, count = model.dims, coords.cols
    used = count
    for i in range(weight.size):
        used -= not weight[i] > 0.0
    if not (POINTS_PER_PARAMETER * model.dof <= used and count <= GLANCE and squares < math.inf):
        return False
    size, mass, near = (dims + 1) * (dims + 2) >> 1, 0.0, 0
    table = stack_matrix(11, GLANCE)[:, :count]
    values, slopes = stack_matrix(TERMS, TERMS)[:size], stack_matrix(TERMS, TERMS)[:size]
    for i in range(count):
        mass += weight[i] if weight.size else 1.0
        table[TERMS, i] = math.sqrt(weight[i]) if weight.size else 1.0
    fill_matrix(values, 0.0)
    fill_matrix(slopes, 0.0)
    for by in range(-1, dims):
        _monomials(coords[:dims], table[TERMS], by, table[:size])
        add_gram(values if by < 0 else slopes, table[:size])
    for j in range(size):
        row = values[j][:size]
        add_scaled(row, slopes[j], -max(APART * APART * squares / mass, ROUNDING))
        for above in range(j):
            add_scaled(row[j:], values[above][j:], -values[above, j] / values[above, above])
        near += not row[j] > 0.0
    return near <= 1
