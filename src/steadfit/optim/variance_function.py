"""Noise that varies across the data: log(noise) = slope * u + curvature * u^2.

u is one covariate, transformed and standardised. A covariate is a coordinate, a curve's fitted
value, or the points' own gain. The last covers weights that count repeats and state no precision.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Vec, hot, kernel
from steadfit.models.contract import Kernels
from steadfit.numerics.elementary import exp, log
from steadfit.numerics.vectors import HUGE, add_scaled, clamp, copy, fill
from steadfit.optim.job import Loss, VarianceFunction


@kernel
def covariate_values(
    model: Kernels, covariate: int, points: Points, residuals: Vec, out: Vec
) -> None:
    """A covariate's value at each point."""
    if covariate == model.dims and points.gain.size == 0:
        fill(out, 1.0)
        return
    copy(out, points.gain if covariate == model.dims else points.coords[covariate])
    if model.is_curve and covariate == model.dims - 1:
        add_scaled(out, residuals, -1.0)


@hot
def transform(variance: VarianceFunction, values: Vec) -> None:
    """Replace a covariate's values by u, which stays within the range that it was fitted on."""
    center, width = variance.center, variance.width
    mean, gain, low, high = variance.mean, variance.gain, variance.low, variance.high
    if variance.is_logarithmic:
        for i in range(values.size):
            values[i] = log(max(abs(values[i] - center), width))
    else:
        for i in range(values.size):
            offset = values[i] - center
            values[i] = offset / (abs(offset) + 2.0 * width)
    for i in range(values.size):
        values[i] = clamp((values[i] - mean) * gain, low, high)


@hot
def relative_deviations(variance: VarianceFunction, u: Vec) -> None:
    """Replace u by the relative noise there."""
    slope, curvature = variance.slope, variance.curvature
    for i in range(u.size):
        u[i] = exp(u[i] * (slope + curvature * u[i]))


@kernel
def relative_noise(
    model: Kernels, variance: VarianceFunction, points: Points, residuals: Vec, out: Vec
) -> None:
    """The variance function's value at each point."""
    if not variance.is_varied:
        fill(out, 1.0)
        return
    covariate_values(model, variance.covariate, points, residuals, out)
    transform(variance, out)
    relative_deviations(variance, out)


@hot
def apply_limits(loss: Loss, relative: Vec, z: Vec) -> None:
    """Divide residuals by the noise on their side. Those past the loss's limits become infinite."""
    over, under = math.exp(-loss.variance.skew), math.exp(loss.variance.skew)
    above, below = loss.above if loss.above else HUGE, loss.below if loss.below else HUGE
    for i in range(z.size):
        is_within = (z[i] <= above) & (z[i] >= -below)
        z[i] = z[i] * (over if z[i] > 0.0 else under) / relative[i] if is_within else math.inf
