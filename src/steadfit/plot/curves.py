"""A curve among its data."""

from typing import Any

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.errors import InputError
from steadfit.io.table import DATE_UNIT
from steadfit.models.curves.sums import SumFamily
from steadfit.plot.labels import axis_labels, point_labels, show_dates
from steadfit.plot.style import (
    GUIDE,
    INLIER,
    MODEL,
    OUTLIER,
    SERIES,
    in_view,
    literal,
    padded,
    scatter,
)
from steadfit.results.fit import Fit
from steadfit.results.shown import Shown
from steadfit.results.summary import column_units
from steadfit.results.supplements.peaks import has_peaks

LOG_AXES = "x", "y", "xy", "none"
GRID = 1500  # places at which a curve is drawn: about two to a pixel
PEAK_GRID = 241  # further places about each peak, out to some 40 full widths
BARS = 300  # more error bars than this run together, and are drawn fainter
LISTED = 4  # terms that the legend names one by one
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
    about = 0.25 * np.sinh(np.linspace(-5.8, 5.8, PEAK_GRID))
    corners = np.ravel(fit.params.get("breaks", ())) if fit._family.name == "segmented" else ()
    tops = [peak.center + peak.fwhm * about for peak in fit.peaks] if has_peaks(fit) else []
    further = np.concatenate([corners, *tops])
    grid = np.union1d(grid, further[(x.min() < further) & (further < x.max())])
    return grid, fit.predict(grid)


def _draw_error_bars(shown: Shown, seen: Any, ax: Any) -> None:
    """Bars of one stated deviation to each side."""
    if shown.along_name or (shown.sigma is None and shown.x_sigma is None):
        return
    is_dense = np.count_nonzero(seen) > BARS
    look = {"fmt": "none", "elinewidth": 0.4 if is_dense else 0.9, "rasterized": is_dense}
    for rows, color in ((seen & shown.inliers, INLIER), (seen & ~shown.inliers, OUTLIER)):
        if rows.any():
            in_y, in_x = (None if it is None else it[rows] for it in (shown.sigma, shown.x_sigma))
            x, y = shown.along[rows], shown.points[rows, -1]
            ax.errorbar(
                x, y, in_y, in_x, ecolor=color, alpha=0.25 if is_dense else 0.7, zorder=2, **look
            )


def _reach(values: Floats, deviations: Floats | None, seen: Any, is_log: bool) -> Floats:
    """The values in view, and the ends of their bars, unless those would hide the values."""
    values = values[seen]
    if deviations is None or is_log:
        return values
    bars = np.minimum(np.nan_to_num(deviations[seen]), np.ptp(values) or np.inf)
    return np.concatenate([values - bars, values + bars])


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
    _draw_error_bars(shown, seen, ax)
    in_x, in_y = (None, None) if shown.along_name else (shown.x_sigma, shown.sigma)
    ax.set_ylim(padded(_reach(points[:, 1], in_y, seen, "y" in log), "y" in log))
    if ax.get_xscale() != "symlog":
        ax.set_xlim(padded(_reach(points[:, 0], in_x, seen, "x" in log), "x" in log))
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


def _draw_components(fit: Fit, grid: Floats, ax: Any) -> None:
    """A sum's baseline, and each of its other terms standing on that."""
    family = fit._family
    if not isinstance(family, SumFamily) or (len(family.terms) < 2 and not family.numbers_peaks):
        return
    parts = fit.components(grid)
    baseline = parts.pop("baseline", None)
    floor = np.zeros_like(grid) if baseline is None else baseline
    if baseline is not None:
        ax.plot(grid, baseline, "--", color=GUIDE, linewidth=1.0, zorder=2.4, label="baseline")
        _take_in(ax, baseline)
    shapes = [name for name, term in zip(family.names, family.terms, strict=True) if term.is_peak]
    for k, (name, values) in enumerate(parts.items()):
        color = SERIES[2 + k % (len(SERIES) - 3)]
        is_peak = name.rstrip("0123456789") in ("peak", *shapes)
        is_listed = len(parts) <= LISTED or not is_peak
        label = literal(name) if is_listed else f"{len(shapes)} peaks" if k == 0 else None
        is_raised = np.abs(values) > 0.002 * np.abs(values).max() if is_peak else True
        curve = np.where(is_raised, floor + values, np.nan)
        ax.plot(grid, curve, color=color, linewidth=1.0, zorder=2.3, label=label)
        _take_in(ax, floor + values)
        if is_peak:
            ax.fill_between(grid, floor, curve, color=color, alpha=0.2, linewidth=0, zorder=1.7)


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
    if has_peaks(fit) and ax.get_yscale() == "linear":  # a sample of many rows may miss a peak
        ax.set_ylim(np.sort(np.append(ax.get_ylim(), padded(values)))[[0, -1]])
    _take_in(ax, values)
    _draw_components(fit, grid, ax)
    if fit._preview is not None and fit._preview.residuals is not None:
        return seen  # the band of a function that needs the whole of x cannot come from a sample
    lower, upper = np.array(fit.band(grid))[:, order]
    if np.isfinite(lower).any():
        _take_in(ax, np.append(lower, upper))
        floor = ax.get_ylim()[0] if ax.get_yscale() == "log" else -np.inf
        look |= {"alpha": 0.2, "linewidth": 0, "zorder": 1.8, "label": "95% confidence band"}
        ax.fill_between(grid[order], np.maximum(lower, floor), upper, **look)
    return seen
