"""An objective: what a method minimises, with its own solver and covariance."""

from collections.abc import Callable

from steadfit.jit import Mat, Struct, Vec
from steadfit.optim.job import Job


class Objective(Struct):
    """The kernels of one way to fit. Only `solve` is compulsory.

    solve(job, params) -> status
        Fill `params` and `job.estimate`. The final pass labels the rows by `job.estimate.loss`.
    covariance(job, params, root) -> degrees of freedom
        Fill `root`, so that root.T @ root is the covariance of the local coordinates. Without
        it, the covariance is that of the reweighted least squares in `job.work.solver`.
    """

    solve: Callable[[Job, Vec], int]
    covariance: Callable[[Job, Vec, Mat], float]
