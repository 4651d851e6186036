"""Complex data as a Nyquist plot: the imaginary part against the real one, to one scale."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.plot.labels import axis_labels
from steadfit.plot.style import (
    FEW_OUTLIERS,
    GUIDE,
    INLIER,
    LONGEST_LABEL,
    MODEL,
    legend,
    literal,
    new_figure,
    tidy,
)
from steadfit.results.fit import Fit
from steadfit.results.shown import shown_rows
from steadfit.results.summary import method_line

SIZE = 7.0, 6.5  # inches
GRID = 1500  # places at which a curve is drawn
WIDE_RANGE = 100.0  # two decades of x, from where it is spaced by its logarithm


def wrapped(*texts: str) -> str:
    """A title with each text on lines of its own, none of which runs off the figure."""
    lines = (line for text in texts for line in textwrap.wrap(text, LONGEST_LABEL, max_lines=3))
    return "\n".join(map(literal, lines))


def _is_logarithmic(x: Floats) -> bool:
    return bool(x.min() > 0 and x.max() > WIDE_RANGE * x.min())


def _rows(fit: Fit) -> tuple[Floats, Any, Any, Any]:
    """The first column of x, y, the fitted values, and which rows are inliers."""
    shown, preview = shown_rows(fit), fit._preview
    assert preview is not None
    y, fitted = preview.complex_y, fit.predict(preview.x)
    x = preview.x.reshape(len(y), -1)[:, 0]
    numbers = np.arange(len(y)) if preview.numbers is None else preview.numbers
    in_file = vars(fit).get("_row_numbers")
    is_used = np.isin(numbers if in_file is None else in_file[numbers], shown.numbers)
    return x[is_used], y[is_used], fitted[is_used], shown.inliers


def draw_nyquist(
    fits: Sequence[Fit], names: Sequence[str], colours: Sequence[Any], ax: Any, below: Any
) -> None:
    """Draw each fit's data and curve and, `below`, both parts of its residuals against x."""
    rows, labels = [_rows(fit) for fit in fits], axis_labels(fits[0])
    # An impedance is drawn with its negative imaginary part upwards.
    sign = -1.0 if np.median(np.concatenate([y.imag for _, y, *_ in rows])) < 0 else 1.0
    is_alone = len(fits) == 1
    for fit, (x, y, fitted, inliers), name, colour in zip(fits, rows, names, colours, strict=True):
        dots = {"marker": "o", "markersize": 4, "linestyle": "", "color": colour}
        label = "data" if is_alone else None
        ax.plot(y.real[inliers], sign * y.imag[inliers], markeredgewidth=0, label=label, **dots)
        if not inliers.all():
            look = {"color": FEW_OUTLIERS, "label": "set aside"} if is_alone else {"color": colour}
            ax.plot(y.real[~inliers], sign * y.imag[~inliers], "x", markersize=5, **look)
        curve = fitted[np.argsort(x)]
        if fit._family.kernels.dims == 2:
            curve = fit.predict(
                (np.geomspace if _is_logarithmic(x) else np.linspace)(x.min(), x.max(), GRID)
            )
        ax.plot(curve.real, sign * curve.imag, color=MODEL if is_alone else colour, label=name)
        if below is not None:
            left = (y - fitted)[inliers]
            below.plot(x[inliers], left.real, markeredgewidth=0, label="real", **dots)
            below.plot(x[inliers], left.imag, markerfacecolor="none", label="imaginary", **dots)
    ax.set(xlabel=f"real part of {labels[-1]}", ylabel=f"{'-' * (sign < 0)}imaginary part")
    ax.set_aspect("equal", adjustable="datalim")
    if below is not None:
        below.axhline(0, color=GUIDE, linewidth=0.8)
        below.set(xlabel=labels[0], ylabel="residual")
        below.set_xscale("log" if all(_is_logarithmic(x) for x, *_ in rows) else "linear")
        below.legend(
            handles=below.lines[:2],
            fontsize="small",
            ncols=2,
            frameon=False,
            loc="lower right",
            bbox_to_anchor=(1, 0.95),
        )


def nyquist_panels(figure: Any) -> tuple[Any, Any]:
    """Axes for the plane, and for the residuals below it."""
    upper, lower = figure.subplots(2, 1, height_ratios=(3, 1))
    return tidy(upper), tidy(lower)


def draw_complex(fit: Fit, ax: Any, below: Any = None, title: str | None = None) -> Any:
    """Draw one fit, with its legend and its title."""
    draw_nyquist([fit], ["fit"], [INLIER], ax, below)
    legend(ax)
    lines = [fit._family.name, method_line(fit)] if title is None else [title]
    ax.set_title(wrapped(*lines), fontsize="medium")
    return ax


def plot_complex(fit: Fit, ax: Any) -> Any:
    """See `Fit.plot`."""
    shown_rows(fit)  # a fit with no data is refused before a window opens
    return draw_complex(fit, *(nyquist_panels(new_figure(SIZE)) if ax is None else (ax, None)))
