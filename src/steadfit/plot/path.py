"""Parameters and held-out error along a penalty's path."""

from typing import Any

import numpy as np

from steadfit.plot.curves import set_log_x
from steadfit.plot.fits import SIZE, add_axes
from steadfit.plot.style import (
    GUIDE,
    INLIER,
    OUTLIER,
    SERIES,
    legend,
    literal,
    new_figure,
    set_title,
)
from steadfit.results.path import PenaltyPath


def _draw_values(path: PenaltyPath, ax: Any) -> None:
    """The values that are largest at the best penalty are named, and the others grey."""
    names = list(path._family.value_names)
    if path._family.name == "linear" and path._names:
        names[1:] = path._names[:-1]
    sizes = np.abs(path._values[np.argmin(path.cv_error)])
    order = [k for k in np.argsort(-sizes) if k != path._spared and path._values[:, k].any()]
    for k, color in zip(order, SERIES, strict=False):
        ax.plot(path.penalties, path._values[:, k], color=color, label=literal(f" {names[k]}"))
    if others := order[len(SERIES) :]:
        # One broken line draws thousands of paths at the cost of one.
        breaks = np.full((1, len(others)), np.nan)
        values = np.vstack([path._values[:, others], breaks]).T.ravel()
        along = np.tile(np.append(path.penalties, np.nan), len(others))
        ax.plot(
            along, values, color=OUTLIER, linewidth=0.6, zorder=1.5, label=f" {len(others):,} more"
        )
    ax.axvline(
        path.best, color=GUIDE, linestyle="--", label=f" best {path.varied}: {path.best:.3g}"
    )
    set_log_x(ax, path.penalties)
    ax.set_ylabel("value")
    legend(ax)


def plot_path(path: PenaltyPath, ax: Any) -> Any:
    """See `PenaltyPath.plot`."""
    lowest = ax
    if ax is None:
        figure = new_figure(SIZE)
        ax, lowest = (
            add_axes(figure, at, False) for at in figure.add_gridspec(2, 1, height_ratios=(2, 1))
        )
        lowest.sharex(ax)
        ax.tick_params(which="both", labelbottom=False)
        set_title(ax, f"{path._family.name}: the path of {path.varied}")
        lowest.errorbar(path.penalties, path.cv_error, path.cv_stderr, color=INLIER, elinewidth=0.6)
        lowest.axvline(path.best, color=GUIDE, linestyle="--")
        lowest.set(
            ylabel="held-out mean square", yscale="log" if path.cv_error.min() > 0 else "linear"
        )
    _draw_values(path, ax)
    lowest.set_xlabel(path.varied)
    return ax
