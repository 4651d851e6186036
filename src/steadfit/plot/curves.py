"""A curve among its data."""

from typing import Any

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.errors import InputError
from steadfit.io.table import DATE_UNIT
from steadfit.plot.labels import axis_labels, point_labels, show_dates
from steadfit.plot.style import MODEL, in_view, padded, scatter
from steadfit.results.fit import Fit
from steadfit.results.shown import Shown
from steadfit.results.summary import column_units

LOG_AXES = "x", "y", "xy", "none"
GRID = 1500  # places at which a curve is drawn: about two to a pixel
WIDE_RANGE = 100.0  # two decades, from where a logarithmic axis is the easier to read
OVERSHOOT = 0.25  # of the data's range: how far the view follows the curve beyond them
CROWDED = 0.05  # with half the points in this share of a linear axis, they hide one another


def _is_crowded(values: Floats) -> bool:
    """Whether positive values span decades, with most of them at the low end."""
    low, middle, high = np.quantile(values, [0, 0.5, 1])
    return bool(low > 0 and high > WIDE_RANGE * low and middle < CROWDED * high)


def log_axes(fit: Fit, shown: Shown, asked: str | None) -> str:
    """The axes to make logarithmic: those asked for, or those that the model and data call for."""
    if asked is not None and asked not in LOG_AXES:
        raise InputError(f"log is one of {', '.join(LOG_AXES)}, not {asked!r}.")
    if asked is not None or shown.along_name:
        return asked or "none"
    name, x, y = fit._family.name, shown.along[shown.inliers], shown.points[shown.inliers, -1]
    if not len(x):
        return "none"
    if name == "power" and x.min() > 0 and y.min() > 0:
        return "xy"
    if name == "hill":
        return "x" if x.min() >= 0 else "none"
    is_decay = "exponential" in name and y.min() >= 0 and y.max() > 0 and _is_crowded(y[y > 0])
    return "x" * _is_crowded(x) + "y" * bool(is_decay) or "none"


def set_log_x(ax: Any, x: Floats) -> None:
    """Make x logarithmic. Zero, such as a control with no dose, gets a linear stretch."""
    if x.min() > 0 or not x.any():
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(np.abs(x[x != 0]).min())))


def curve_points(fit: Fit, shown: Shown, seen: Any, ax: Any) -> tuple[Floats, Floats]:
    """Places across the data in view, evenly spaced on these axes, and the curve's values there."""
    if not fit._family.is_compiled:  # a function such as x - x[0] holds only on its own x
        return shown.along, shown.points[:, -1] - shown.residuals
    scale, x = ax.xaxis.get_transform(), shown.along[seen]
    low, high = scale.transform(np.array([x.min(), x.max()]))
    grid = np.clip(scale.inverted().transform(np.linspace(low, high, GRID)), x.min(), x.max())
    return grid, fit.predict(grid)


def draw_data(fit: Fit, shown: Shown, ax: Any, log: str | None) -> Any:
    """Draw the points and set up the axes. Returns which points are in view."""
    labels, log = axis_labels(fit), log_axes(fit, shown, log)
    points = np.column_stack([shown.along, shown.points[:, -1]])
    as_drawn = points.copy()
    for axis in (0, 1):
        if "xy"[axis] in log:
            values = points[:, axis]
            as_drawn[:, axis] = np.log(np.maximum(values, values[values > 0].min(initial=1e300)))
    seen = in_view(as_drawn, shown.inliers)
    if "x" in log:
        set_log_x(ax, points[seen, 0])
    if "y" in log:
        ax.set_yscale("log", nonpositive="mask")
    scatter(ax, points, shown.inliers, seen, point_labels(fit, seen))
    ax.set_xlabel(f"fitted {labels[-1]}" if shown.along_name else labels[0])
    ax.set_ylabel(labels[-1])
    ax.set_ylim(padded(points[seen, 1], "y" in log))
    if ax.get_xscale() != "symlog":
        ax.set_xlim(padded(points[seen, 0], "x" in log))
    if column_units(fit)[0] == DATE_UNIT and not shown.along_name:
        show_dates(ax)
    return seen


def _broken_at_poles(values: Floats, low: float, high: float) -> Floats:
    """The values, with a gap wherever one step would cross the whole view."""
    side = (values > high).astype(int) - (values < low)
    return np.where(np.append(side[1:] * side[:-1] < 0, False), np.nan, values)


def _take_in(ax: Any, values: Floats) -> None:
    """Widen a linear y axis for a peak between two points, but not for a pole."""
    low, high = ax.get_ylim()
    reach = OVERSHOOT * (high - low)
    if ax.get_yscale() == "linear" and np.isfinite(values).all():
        least, most = values.min() - 0.1 * reach, values.max() + 0.1 * reach
        ax.set_ylim(
            least if low - reach < least < low else low,
            most if high < most < high + reach else high,
        )


def draw_curve(fit: Fit, shown: Shown, ax: Any, log: str | None = None) -> Any:
    """Draw the data, the curve and its band; for several columns, y against the fitted value."""
    seen = draw_data(fit, shown, ax, log)
    look = {"color": MODEL, "linewidth": 1.6, "zorder": 2.5, "label": "fit"}
    if shown.along_name:
        ax.axline((0, 0), (1, 1), **look)
        return seen
    grid, values = curve_points(fit, shown, seen, ax)
    order = np.argsort(grid)
    ax.plot(grid[order], _broken_at_poles(values[order], *ax.get_ylim()), **look)
    _take_in(ax, values)
    if fit._preview is not None and fit._preview.residuals is not None:
        return seen  # the band of a function that needs the whole of x cannot come from a sample
    lower, upper = np.array(fit.band(grid))[:, order]
    if np.isfinite(lower).any():
        _take_in(ax, np.append(lower, upper))
        floor = ax.get_ylim()[0] if ax.get_yscale() == "log" else -np.inf
        look |= {"alpha": 0.2, "linewidth": 0, "zorder": 1.8, "label": "95% confidence band"}
        ax.fill_between(grid[order], np.maximum(lower, floor), upper, **look)
    return seen
