"""The sandwich covariance of an M-estimate, B^-1 M B^-1, which holds whatever the noise does.

B is the sum of psi'(r) j j', and M that of (psi(r) / (1 - h))^2 j j' for leverages h, as in HC3.
psi' is taken across a bandwidth, so that a loss with a narrow quadratic part still has a curvature.
See Huber and Ronchetti, "Robust Statistics" (2009), section 7.6.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Mat, Vec, kernel, matrix, stack, vector
from steadfit.numerics.factor import cholesky, solve_transposed, solve_triangle
from steadfit.numerics.vectors import combine, copy_matrix, fill, fill_matrix, scale, total
from steadfit.optim.influence import leverages, weighted_gram, weighted_rows, whiten_rows
from steadfit.optim.job import Job, Loss
from steadfit.optim.losses import weigh
from steadfit.optim.noise import standardised_residuals
from steadfit.optim.setup import take_sample

POINTS, POINTS_PER_PARAMETER = 4096, 40  # a budget: they give the errors to a few percent
MOST_LEVERAGE = 0.9
FLATTEST = 0.2  # of the positive curvature: what negative curvature may leave of it


@kernel
def _psi(loss: Loss, z: Vec, shift: float, ones: Vec, out: Vec, shifted: Vec) -> None:
    for i in range(z.size):
        shifted[i] = z[i] + shift
    weigh(loss, shifted, ones, out)
    for i in range(z.size):
        out[i] *= shifted[i]


@kernel
def robust_sandwich(job: Job, params: Vec, root: Mat) -> None:
    """Replace the root of the inverse of the reweighted Gram matrix by that of the covariance."""
    arena, loss, rank, sample = job.arena, job.estimate.loss, root.rows, stack(Points)
    take_sample(job, max(POINTS, POINTS_PER_PARAMETER * rank), sample)
    size, dof = sample.coords.cols, job.problem.model.dof
    rows, z, ones = matrix(arena, dof + 2, size), vector(arena, size), vector(arena, size)
    slope, lower, weight = vector(arena, size), vector(arena, size), vector(arena, size)
    standardised_residuals(job, sample, params, slope, z)
    weighted_rows(job, sample, stack(Loss), params, rows)
    whiten_rows(arena, root, rows)
    fill(ones, 1.0)
    bandwidth = max(loss.noise, job.work.resolution) * job.problem.rows**-0.2
    _psi(loss, z, bandwidth, ones, slope, weight)
    _psi(loss, z, -bandwidth, ones, lower, weight)
    curvature = (total(slope) - total(lower)) / (2.0 * bandwidth)
    for i in range(size):
        slope[i] = max(slope[i] - lower[i], 0.0) / (2.0 * bandwidth)
    scale(slope, slope, max(curvature / total(slope), FLATTEST))
    weigh(loss, z, ones, weight)
    gain, pull = job.problem.rows / (size + job.work.repeats), lower
    leverages(rows[:rank], weight, pull)
    for i in range(size):
        psi = weight[i] * rows[dof, i] if weight[i] > 0.0 else 0.0
        pull[i] = (psi / (1.0 - min(pull[i], MOST_LEVERAGE))) ** 2
    bread, meat = matrix(arena, rank, rank), matrix(arena, rank, rank)
    weighted_gram(arena, rows[:rank], slope, bread)
    weighted_gram(arena, rows[:rank], pull, meat)
    # One more point's worth of the usual estimate covers a direction that few points inform.
    prior = rank / (gain * size * total(weight))
    for j in range(rank):
        bread[j, j] += prior * total(slope)
        meat[j, j] += prior * total(pull)
    triangle, factor, whitener = (
        matrix(arena, rank, rank),
        matrix(arena, rank, rank),
        matrix(arena, rank, dof),
    )
    fill_matrix(factor, 0.0)
    cholesky(triangle, bread)
    cholesky(factor, meat)
    copy_matrix(whitener, root)
    for j in range(rank):
        solve_transposed(triangle, factor[j])
        solve_triangle(triangle, factor[j])
        combine(root[j], factor[j], whitener)
        scale(root[j], root[j], math.sqrt((1.0 + rank / size) / gain))
