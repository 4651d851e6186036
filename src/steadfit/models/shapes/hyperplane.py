"""What a line in the plane and a plane in space share.

Parameters: a unit normal, then an offset, with residual normal . p + offset. Local coordinates:
a tilt towards each perpendicular of the normal, then the offset.
"""

from steadfit.jit import Mat, Vec, kernel, stack_matrix, stack_vector
from steadfit.models.contract import Kernels
from steadfit.models.directions import perpendiculars, tilt
from steadfit.numerics.factor import weakest_direction
from steadfit.numerics.vectors import apply, copy, dot, fill_matrix


@kernel
def step(model: Kernels, params: Vec, delta: Vec, out: Vec) -> None:
    """See `Kernels`."""
    dims = model.dims
    tilt(params[:dims], delta, out[:dims])
    out[dims] = params[dims] + delta[dims - 1]


@kernel
def closed_form(model: Kernels, params: Vec, gram: Mat) -> None:
    """The normal is the weakest direction of the scatter matrix; see `Kernels`.

    The new Gram matrix's variables are the point's components along the perpendiculars, 1, and the
    residual, which are all linear in the old one's.
    """
    dims, size = model.dims, model.dims + 1
    scatter, turn = stack_matrix(3, 3)[:dims, :dims], stack_matrix(3, 3)[:dims, :dims]
    moments, change = stack_matrix(4, 4)[:size, :size], stack_matrix(4, 4)[:size, :size]
    for j in range(size):
        for k in range(size):
            moments[j, k] = gram[min(j, k), max(j, k)]
    mass, sums, half = moments[dims, dims], moments[dims], stack_vector(4)[:size]
    for j in range(dims):
        for k in range(dims):
            scatter[j, k] = moments[j, k] - sums[j] * sums[k] / mass
    copy(params[:dims], weakest_direction(scatter, turn))
    params[dims] = -dot(params[:dims], sums) / mass  # through the centroid

    fill_matrix(change, 0.0)
    perpendiculars(params[:dims], change)
    change[dims - 1, dims] = 1.0
    copy(change[dims], params)
    for j in range(size):
        apply(half, moments, change[j])
        apply(gram[j], change, half)
