"""Noise that varies across the data, as a function of one driver.

A driver is a coordinate, a curve's fitted value, or the points' own gain. The last covers weights
that count repeats instead of stating a precision.
"""

from steadfit.data.blocks import Points
from steadfit.jit import Vec, hot, kernel
from steadfit.models.contract import Kernels
from steadfit.numerics.vectors import add_scaled, clamp, copy
from steadfit.optim.job import Spread


@kernel
def drive(model: Kernels, driver: int, points: Points, residuals: Vec, out: Vec) -> None:
    """A driver's value at each point."""
    copy(out, points.gain if driver == model.dims else points.coords[driver])
    if model.is_curve and driver == model.dims - 1:
        add_scaled(out, residuals, -1.0)


@hot
def interpolate(spread: Spread, values: Vec) -> None:
    """Replace a driver's values by the relative noise there."""
    knots, low, density = spread.knots, spread.low, spread.density
    for i in range(values.size):
        place = clamp((values[i] - low) * density, 0.0, knots.size - 1.000001)
        k = int(place)
        values[i] = knots[k] + (place - k) * (knots[k + 1] - knots[k])


@kernel
def relative_noise(
    model: Kernels, spread: Spread, points: Points, residuals: Vec, out: Vec
) -> None:
    """Each point's noise, relative to the RMS."""
    if spread.driver == model.dims and points.gain.size == 0:
        for i in range(out.size):
            out[i] = 1.0
    else:
        drive(model, spread.driver, points, residuals, out)
    interpolate(spread, out)
