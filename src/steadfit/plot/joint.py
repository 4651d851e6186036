"""The groups of a joint fit on one pair of axes, each in a colour of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit.plot.curves import curve_points, log_axes, set_log_x
from steadfit.plot.fits import SIZE, add_axes, is_spatial, suitable_axes
from steadfit.plot.labels import axis_labels
from steadfit.plot.nyquist import draw_nyquist, nyquist_panels, wrapped
from steadfit.plot.shapes import draw_model, frame
from steadfit.plot.style import GUIDE, SERIES, in_view, legend, literal, new_figure, padded
from steadfit.results.fit import Fit
from steadfit.results.joint import JointFit
from steadfit.results.shown import Shown, shown_rows
from steadfit.results.summary import equation

MOST_GROUPS = 40  # more would only hide one another, so an even choice of them is drawn
MOST_LABELS = 14  # in a legend


def _colours(count: int) -> Sequence[Any]:
    from matplotlib import colormaps

    if count <= len(SERIES):
        return (*SERIES[1:], SERIES[0])[:count]
    return list(colormaps["viridis"](np.linspace(0, 0.9, count)))


def _scatter(ax: Any, points: Any, inliers: Any, colour: Any, size: float) -> None:
    look = {"linestyle": "", "color": colour, "zorder": 2.2}
    ax.plot(*points[inliers].T, marker="o", markersize=size, markeredgewidth=0, **look)
    ax.plot(*points[~inliers].T, marker="x", markersize=max(size, 3), alpha=0.6, **look)


def _set_up_curves(first: Fit, every: Shown, ax: Any, log: str | None) -> None:
    labels, log = axis_labels(first), log_axes(first, every, log)
    points = np.column_stack([every.along, every.points[:, -1]])
    points = points[in_view(points, every.inliers)]
    if "x" in log:
        set_log_x(ax, points[:, 0])
    if "y" in log:
        ax.set_yscale("log", nonpositive="mask")
    ax.set(xlabel=f"fitted {labels[-1]}" if every.along_name else labels[0], ylabel=labels[-1])
    ax.set_ylim(padded(points[:, 1], "y" in log))


def _draw_groups(fits: Sequence[Fit], names: Sequence[Any], ax: Any, below: Any, log: Any) -> None:
    first, rows = fits[0], [shown_rows(fit) for fit in fits]
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(shown, name) for shown in rows]) for name in Shown._fields[:4]
    }
    every, is_curve = rows[0]._replace(**joined), first._family.kernels.is_curve
    size = float(np.clip(70 / np.sqrt(len(every.points)), 1.8, 4.5))
    if is_curve:
        _set_up_curves(first, every, ax, log)
    for fit, shown, name, colour in zip(fits, rows, names, _colours(len(fits)), strict=True):
        points = np.column_stack([shown.along, shown.points[:, -1]]) if is_curve else shown.points
        _scatter(ax, points, shown.inliers, colour, size)
        if not is_curve:
            draw_model(fit.model, ax, points[shown.inliers], colour, name)
        elif shown.along_name:
            ax.plot(*[np.sort(shown.along)] * 2, color=colour, linewidth=1.0, label=name)
        else:
            grid, values = curve_points(fit, shown, slice(None), ax)
            order = np.argsort(grid)
            ax.plot(grid[order], values[order], color=colour, linewidth=1.4, label=name)
        if is_curve and shown.sigma is not None:
            bars = {"yerr": shown.sigma, "xerr": shown.x_sigma, "elinewidth": 0.7, "alpha": 0.6}
            ax.errorbar(*points.T, fmt="none", ecolor=colour, **bars)
        if below is not None:
            _scatter(
                below, np.column_stack([shown.along, shown.residuals]), shown.inliers, colour, size
            )
    if not is_curve:
        ax.set(**dict(zip(("xlabel", "ylabel", "zlabel"), axis_labels(first), strict=False)))
        frame(first, ax, every.points[in_view(every.points, every.inliers, True)], None)
    if below is not None:
        reach = 1.5 * np.abs(every.residuals[every.inliers]).max() or 1.0
        below.axhline(0, color=GUIDE, linewidth=0.8)
        below.set(xlabel=ax.get_xlabel() if is_curve else every.along_name, ylabel="residual")
        below.set_ylim(-reach, reach)
        if is_curve:
            ax.set_xlabel("")
            ax.tick_params(which="both", labelbottom=False)


def _draw(fit: JointFit, ax: Any, below: Any, log: str | None) -> Any:
    chosen = np.unique(np.linspace(0, len(fit) - 1, MOST_GROUPS).round().astype(int)).tolist()
    fits, labels = [fit._build(k) for k in chosen], fit._group_names
    names = [literal(labels[k]) if len(fits) <= MOST_LABELS else "" for k in chosen]
    if fits[0]._family.is_complex:
        draw_nyquist(fits, names, _colours(len(fits)), ax, below)
    else:
        _draw_groups(fits, names, ax, below, log)
    if any(names):
        legend(ax)
        ax.get_legend().set_title(literal(", ".join(fit._by)), prop={"size": "small"})
    some = f"{len(fits)} of " * (len(fits) < len(fit))
    sharing = f"{some}{len(fit):,} groups that share {', '.join(fit.shared)} ({fit._method.name})"
    ax.set_title(wrapped(equation(fit) or fit._family.name, sharing), fontsize="medium")
    return ax


def draw_joint(fit: JointFit, figure: Any, log: str | None = None) -> Any:
    """Fill and size a figure with the groups above their residuals. Returns the upper axes."""
    figure.set_size_inches(SIZE)
    if fit._family.base.is_complex:
        return _draw(fit, *nyquist_panels(figure), log)
    grid = figure.add_gridspec(2, 1, height_ratios=(4 if is_spatial(fit) else 3, 1))
    ax, below = add_axes(figure, grid[0], is_spatial(fit)), add_axes(figure, grid[1], False)
    if fit._family.kernels.is_curve:
        below.sharex(ax)
    return _draw(fit, ax, below, log)


def plot_joint(fit: JointFit, ax: Any, log: str | None) -> Any:
    """See `JointFit.plot`."""
    shown_rows(fit._build(0))  # a fit with no data is refused before a window opens
    if ax is None:
        return draw_joint(fit, new_figure(SIZE), log)
    return _draw(fit, suitable_axes(ax, is_spatial(fit)), None, log)
