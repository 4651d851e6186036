"""What a line in the plane and a plane in space share.

Parameters: a unit normal, then an offset, with residual normal . p + offset. Local coordinates:
a tilt towards each perpendicular of the normal, then the offset.
"""

from steadfit.jit import Mat, Vec, kernel, stack_matrix, stack_vector
from steadfit.models.contract import Kernels
from steadfit.models.directions import perpendiculars, tilt
from steadfit.numerics.factor import weakest_direction
from steadfit.numerics.vectors import apply, combine, copy, dot, fill_matrix


@kernel
def step(model: Kernels, params: Vec, delta: Vec, out: Vec) -> None:
    """See `Kernels`."""
    dims = model.dims
    tilt(params[:dims], delta, out[:dims])
    out[dims] = params[dims] + delta[dims - 1]


@kernel
def jump(model: Kernels, params: Vec, gram: Mat) -> None:
    """The normal is the weakest direction of the scatter matrix, which the Gram matrix holds.

    The Gram matrix's variables are the point's components along the perpendiculars, 1, and the
    residual. Those at the new parameters are linear in them.
    """
    dims = model.dims
    one, size = dims - 1, dims + 1
    basis, after = stack_matrix(3, 3)[:dims, :dims], stack_matrix(3, 3)[:dims, :dims]
    scatter, turn = stack_matrix(3, 3)[:dims, :dims], stack_matrix(3, 3)[:dims, :dims]
    change, half = stack_matrix(4, 4)[:size, :size], stack_vector(4)[:size]
    before = stack_matrix(4, 4)[:size, :size]
    for j in range(size):
        for k in range(size):
            before[j, k] = gram[min(j, k), max(j, k)]
    for j in range(dims):
        for k in range(dims):
            a, b = j + (j == one), k + (k == one)
            scatter[j, k] = before[a, b] - before[a, one] * before[b, one] / before[one, one]
    perpendiculars(params[:dims], basis)
    copy(basis[one], params)
    combine(after[one], weakest_direction(scatter, turn), basis)
    perpendiculars(after[one], after)

    fill_matrix(change, 0.0)
    change[one, one] = 1.0
    for j in range(dims):
        row = change[j + (j == one)]
        for k in range(dims):
            row[k + (k == one)] = dot(after[j], basis[k])
        row[one] = -row[dims] * params[dims]
    params[dims] = -dot(change[dims], before[one]) / before[one, one]  # through the centroid
    change[dims, one] += params[dims]
    copy(params[:dims], after[one])
    for j in range(size):
        apply(half, before, change[j])
        apply(gram[j], change, half)
