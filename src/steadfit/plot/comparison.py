"""Each method's model over the same data."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from steadfit.errors import InputError
from steadfit.plot.curves import curve_points, draw_data
from steadfit.plot.fits import add_axes, is_spatial, suitable_axes
from steadfit.plot.labels import axis_labels
from steadfit.plot.nyquist import draw_nyquist
from steadfit.plot.shapes import draw_model, draw_points, frame
from steadfit.plot.style import GUIDE, INLIER, OUTLIER, SERIES, legend, literal, new_figure
from steadfit.results.fit import Fit
from steadfit.results.shown import shown_rows

SIZE = 8.0, 5.0  # inches
# Methods often agree, so each line is thinner than the one beneath it.
WIDTHS = 4.0, 1.0


def _draw_fitted_values(fits: Mapping[str, Fit], ax: Any, widths: Any) -> None:
    """For several columns of x: y against each method's fitted values."""
    for (name, fit), color, width in zip(fits.items(), itertools.cycle(SERIES), widths):
        shown = shown_rows(fit)
        look = {"markersize": 2 * width, "markeredgewidth": 0, "color": color, "label": name}
        ax.plot(shown.along, shown.points[:, -1], "o", **look)
    ax.axline((shown.along[0],) * 2, slope=1, color=GUIDE, linewidth=0.8)
    y_label = axis_labels(fit)[-1]
    ax.set(xlabel=f"fitted {y_label}", ylabel=y_label)


def _draw_models(fits: Mapping[str, Fit], ax: Any, widths: Any, log: str | None) -> None:
    """The points as the first method labels them, and every model."""
    first = next(iter(fits.values()))
    shown, is_curve = shown_rows(first), first._family.kernels.is_curve
    seen = draw_data(first, shown, ax, log) if is_curve else draw_points(first, shown, ax)
    for line in ax.lines:  # the colours are for the methods
        line.set_color(GUIDE if line.get_color() == INLIER else OUTLIER)
    outlines = []
    for (name, fit), color, width in zip(fits.items(), itertools.cycle(SERIES), widths):
        drawn = len(ax.lines)
        if is_curve:
            rows = shown if fit._family.is_compiled else shown_rows(fit)
            grid, values = curve_points(fit, rows, seen, ax)
            ax.plot(np.sort(grid), values[np.argsort(grid)], color=color, label=literal(name))
        else:
            outlines.append(draw_model(fit.model, ax, shown.points[seen], color, name))
        for line in ax.lines[drawn:]:
            line.set(linewidth=width, zorder=2.5)
    if not is_curve:
        frame(first, ax, shown.points[seen], outlines[0])


def draw_comparison(fits: Mapping[str, Fit], ax: Any, log: str | None = None) -> None:
    """Draw on these axes, which are 3D for a shape in space."""
    family = next(iter(fits.values()))._family
    if any(hasattr(fit, "groups") for fit in fits.values()):
        raise InputError("Joint fits cannot be drawn over one another. Plot each by itself.")
    if family.is_complex:
        colours = list(itertools.islice(itertools.cycle(SERIES), len(fits)))
        draw_nyquist(list(fits.values()), list(map(literal, fits)), colours, ax, None)
        legend(ax)
        return
    has_columns = any(
        f._family.kernels.is_curve and f._family.kernels.dims > 2 for f in fits.values()
    )
    if (has_columns or not family.kernels.is_curve) and log not in (None, "none"):
        raise InputError("Only a curve of one column of x can have logarithmic axes here.")
    widths = np.geomspace(*WIDTHS, len(fits))
    if has_columns:
        _draw_fitted_values(fits, ax, widths)
    else:
        _draw_models(fits, ax, widths, log)
    is_one_model = len({fit._family.name for fit in fits.values()}) == 1
    title = f"{family.name} by each method" if is_one_model else "Each model"
    ax.set_title(literal(title), fontsize="medium")
    legend(ax)
    if ax.figure.get_constrained_layout():  # which makes room for it beside the axes
        ax.get_legend().set_loc("upper left")
        ax.get_legend().set_bbox_to_anchor((1.08 if ax.name == "3d" else 1.0, 1.0))


def plot_comparison(fits: Mapping[str, Fit], ax: Any, log: str | None) -> Any:
    """See `Comparison.plot`."""
    is_3d = is_spatial(next(iter(fits.values())))
    ax = add_axes(new_figure(SIZE), 111, is_3d) if ax is None else suitable_axes(ax, is_3d)
    draw_comparison(fits, ax, log)
    return ax
