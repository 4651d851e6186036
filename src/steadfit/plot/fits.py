"""Lay out the picture of a fit, or of several."""

import math
from collections.abc import Sequence
from typing import Any

from steadfit.errors import InputError
from steadfit.plot.curves import draw_curve
from steadfit.plot.residuals import draw_residuals
from steadfit.plot.shapes import draw_shape
from steadfit.plot.style import legend, literal, new_figure, tidy
from steadfit.results.fit import Fit
from steadfit.results.shown import shown_rows
from steadfit.results.summary import headline

SIZE = 7.0, 6.5  # inches, of one fit with its residuals
PANEL = 3.8, 3.6  # inches, of each among several


def is_spatial(fit: Fit) -> bool:
    """Whether a fit is drawn on 3D axes."""
    return not fit._family.kernels.is_curve and fit._family.kernels.dims == 3


def add_axes(figure: Any, place: Any, is_3d: bool) -> Any:
    """New axes at a place in a figure."""
    return figure.add_subplot(place, projection="3d") if is_3d else tidy(figure.add_subplot(place))


def suitable_axes(ax: Any, is_3d: bool) -> Any:
    """The caller's axes or, if those are flat and the picture is not, 3D ones in their place."""
    if is_3d == (ax.name == "3d"):
        return ax
    figure, place = ax.figure, ax.get_subplotspec()
    if place is None or ax.has_data() or not is_3d:
        wanted = 'axes made with projection="3d"' if is_3d else "2D axes"
        raise InputError(f"This picture needs {wanted}. Pass those, or none.")
    ax.remove()
    return add_axes(figure, place, is_3d)


def _draw(fit: Fit, ax: Any, below: Any, log: str | None) -> None:
    shown = shown_rows(fit)
    is_curve = fit._family.kernels.is_curve
    if not is_curve and log not in (None, "none"):
        raise InputError("A shape is drawn to scale, so its axes cannot be logarithmic.")
    if is_curve and below is not None:
        below.sharex(ax)
    seen = draw_curve(fit, shown, ax, log) if is_curve else draw_shape(fit, shown, ax)
    if below is None:
        return
    if is_curve:
        below.set_xlabel(ax.get_xlabel())
        ax.set_xlabel("")
        ax.tick_params(which="both", labelbottom=False)
        ax.xaxis.offsetText.set_visible(False)
    else:
        below.set_xlabel(shown.along_name)
    draw_residuals(fit, shown, seen, below)


def draw_fit(fit: Fit, figure: Any, log: str | None = None, title: str | None = None) -> Any:
    """Fill a figure with a fit above its residuals, and return the upper axes."""
    grid = figure.add_gridspec(2, 1, height_ratios=(4 if is_spatial(fit) else 3, 1))
    ax = add_axes(figure, grid[0], is_spatial(fit))
    _draw(fit, ax, add_axes(figure, grid[1], False), log)
    ax.set_title(literal(headline(fit) if title is None else title), fontsize="medium")
    if title is None:
        legend(ax)
    return ax


def panels(figure: Any, count: int, size: tuple[float, float] = SIZE) -> list[Any]:
    """Size a figure for so many pictures, and return a part of it for each. One gets `size`."""
    if count == 1:
        figure.set_size_inches(size)
        return [figure]
    across = math.ceil(math.sqrt(count))
    down = math.ceil(count / across)
    figure.set_size_inches(PANEL[0] * across, PANEL[1] * down)
    return list(figure.subfigures(down, across, squeeze=False).flat)[:count]


def draw_fits(fits: Sequence[tuple[str, Fit]], figure: Any, log: str | None = None) -> None:
    """Fill and size a figure: one fit in full, or a panel under each one's title."""
    for (title, fit), panel in zip(fits, panels(figure, len(fits)), strict=True):
        draw_fit(fit, panel, log, title if len(fits) > 1 else None)


def plot_fit(fit: Fit, ax: Any = None, log: str | None = None) -> Any:
    """Draw the data, the inliers, the model and, unless given axes, the residuals.

    Parameters
    ----------
    fit : Fit
    ax : matplotlib.axes.Axes, optional
        Where to draw. For a 3D shape, empty 2D axes are replaced by 3D ones.
    log : {"x", "y", "xy", "none"}, optional
        A curve's logarithmic axes. By default, those that the model and the data call for.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import steadfit as sf
    >>> from matplotlib.figure import Figure
    >>> fit = sf.fit("linear", [1, 2, 3, 4], [2.1, 3.9, 6.2, 7.9])
    >>> plot_fit(fit, Figure().add_subplot(), log="x").get_xscale()
    'log'
    """
    if ax is None:
        shown_rows(fit)  # a fit with no data is refused before a window opens
        return draw_fit(fit, new_figure(SIZE), log)
    ax = suitable_axes(ax, is_spatial(fit))
    _draw(fit, ax, None, log)
    legend(ax)
    return ax
