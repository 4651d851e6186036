"""Lay out the picture of a fit, or of several."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit.errors import InputError
from steadfit.plot.curves import draw_curve
from steadfit.plot.form import draw_chart, draw_zone, has_chart
from steadfit.plot.labels import axis_labels
from steadfit.plot.nyquist import draw_complex, nyquist_panels, plot_complex
from steadfit.plot.residuals import draw_residuals
from steadfit.plot.shapes import draw_shape
from steadfit.plot.style import legend, new_figure, set_title, tidy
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
    if "contacts" in fit._details:
        draw_zone(fit, shown, below)


def _is_charted(fit: Fit) -> bool:
    """Whether a fit's own picture is its chart of form."""
    return "contacts" in fit._details and has_chart(fit, shown_rows(fit))


def _draw_form(fit: Fit, figure: Any, title: str | None) -> Any:
    shown, grid = shown_rows(fit), figure.add_gridspec(2, 1, height_ratios=(3.5, 1))
    ax, below = add_axes(figure, grid[0], False), add_axes(figure, grid[1], False)
    draw_chart(fit, shown, ax)
    set_title(ax, headline(fit) if title is None else title)
    everything = np.ones(len(shown.along), bool)
    draw_residuals(fit, shown._replace(inliers=everything), everything, below)
    draw_zone(fit, shown, below)
    below.set_xlabel(shown.along_name or axis_labels(fit)[0])
    return ax


def plot_form(fit: Fit, ax: Any = None) -> Any:
    """Draw a fit's deviations as an inspector does, with the zone that holds them.

    A circle, or a trace over one turn, gets a magnified polar chart. A plane, a sphere, and an
    unrolled cylinder, cone or torus get a colour map. This is what `fit.plot()` draws under
    "minzone", "inscribed" and "circumscribed".

    Examples
    --------
    >>> import steadfit as sf
    >>> from matplotlib.figure import Figure
    >>> fit = sf.fit("plane", [(0, 0, 0), (1, 0, 0.01), (0, 1, 0), (1, 1, 0), (2, 1, 0)])
    >>> plot_form(fit, Figure().add_subplot()).get_xlabel()
    'x'
    """
    shown = shown_rows(fit)
    if not has_chart(fit, shown):
        raise InputError(f"There is no chart of form for {fit._family.name}. Use fit.plot().")
    if ax is None:
        return _draw_form(fit, new_figure(SIZE), None)
    draw_chart(fit, shown, suitable_axes(ax, False))
    return ax


def draw_fit(fit: Fit, figure: Any, log: str | None = None, title: str | None = None) -> Any:
    """Fill a figure with a fit above its residuals, and return the upper axes."""
    if fit._family.is_complex:
        return draw_complex(fit, *nyquist_panels(figure), title)
    if _is_charted(fit) and log in (None, "none"):
        return _draw_form(fit, figure, title)
    grid = figure.add_gridspec(2, 1, height_ratios=(4 if is_spatial(fit) else 3, 1))
    ax = add_axes(figure, grid[0], is_spatial(fit))
    _draw(fit, ax, add_axes(figure, grid[1], False), log)
    set_title(ax, headline(fit) if title is None else title)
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
    if fit._family.is_complex:
        return plot_complex(fit, ax)
    if ax is None:
        shown_rows(fit)  # a fit with no data is refused before a window opens
        return draw_fit(fit, new_figure(SIZE), log)
    if _is_charted(fit) and ax.name != "3d" and log in (None, "none"):
        return plot_form(fit, ax)
    ax = suitable_axes(ax, is_spatial(fit))
    _draw(fit, ax, None, log)
    legend(ax)
    return ax
