"""What all pictures share: colours, markers, labels and limits."""

import math
import re
import textwrap
from typing import Any

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.io.notes import printable

# From the Okabe-Ito palette, which stays distinct under colour blindness.
INLIER, OUTLIER, MODEL, GUIDE = "#0072B2", "#999999", "#D55E00", "#555555"
FEW_OUTLIERS = "#CC79A7"
SERIES = "#000000", "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"
FEW = 60  # points that can be told apart one by one
FAR = 8.0  # a point this many spans beyond the inliers would squeeze them into a corner
MARGIN = 0.05  # of the span, as in Matplotlib
RASTER_FROM = 2000  # more markers than this make a vector file slow to open
CHARACTERS_PER_INCH, TITLE_LINES = 14, 6  # measured for Matplotlib's own font at 10 points
LONGEST_LABEL = 70  # characters across one panel


def literal(text: str) -> str:
    """The user's text as Matplotlib must get it to draw it as written, and not as TeX."""
    text = printable(text)
    cut = text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 3] + "..."
    return cut.replace("$", r"\$")


def set_title(ax: Any, text: str) -> None:
    """Give axes the user's text as a title, on as many lines as their panel's width calls for."""
    text = re.sub(r"\b(\w+)(?: \+ \1\b){2,}", _counted, printable(text))
    inches = ax.figure.bbox.width / ax.figure.dpi * ax.get_position().width
    lines = textwrap.wrap(text, max(int(inches * CHARACTERS_PER_INCH), 12), max_lines=TITLE_LINES)
    ax.set_title("\n".join(lines).replace("$", r"\$"), fontsize="medium")


def _counted(run: re.Match[str]) -> str:
    """Many like terms of a sum, as their number and their name."""
    return f"{run[0].count('+') + 1} \N{MULTIPLICATION SIGN} {run[1]}"


def new_figure(size: tuple[float, float]) -> Any:
    """A pyplot figure, which a notebook or `pyplot.show` displays."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def tidy(ax: Any) -> Any:
    """Lighten 2D axes, so that the data stand out."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.5)
    ax.set_axisbelow(True)
    return ax


def scatter(
    ax: Any, points: Floats, inliers: Any, shown: Any, labels: tuple[Any, Any] = (None, None)
) -> None:
    """Draw the `shown` points, inliers on top, with markers that suit the number of all."""
    size = float(np.clip(60 / math.sqrt(int(inliers.sum()) or 1), 1.8, 4.5))
    dots = {"marker": "o", "markersize": size, "markeredgewidth": 0}
    crosses = {"marker": "x", "markersize": 5, "color": FEW_OUTLIERS}
    clutter = dots | {"color": OUTLIER, "markersize": min(size, 2.5)}
    kinds = (
        (inliers & shown, dots | {"color": INLIER, "zorder": 2.2}),
        (~inliers & shown, crosses if np.count_nonzero(~inliers) <= FEW else clutter),
    )
    for (rows, look), label in zip(kinds, labels, strict=True):
        if rows.any() or (label and not shown.all()):
            is_dense = len(points) > RASTER_FROM
            ax.plot(*points[rows].T, linestyle="", label=label, rasterized=is_dense, **look)


def in_view(points: Floats, inliers: Any, is_isotropic: bool = False) -> Any:
    """Which points to show: all but those so far off that they would hide the inliers."""
    core = points[inliers] if inliers.any() else points
    low, high = core.min(axis=0), core.max(axis=0)
    span = np.max(high - low) if is_isotropic else high - low
    is_near = (points >= low - FAR * span) & (points <= high + FAR * span)
    return (is_near | (span == 0)).all(axis=1)


def padded(values: Floats, is_log: bool = False) -> tuple[float, float]:
    """Axis limits that hold these values, with a margin."""
    values = values[np.isfinite(values)]
    values = np.log(values[values > 0]) if is_log else values
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    margin = MARGIN * (high - low if high - low > 1e-13 * abs(high) else abs(high) or 1.0)
    limits = np.array([low - margin, high + margin])
    return tuple(np.exp(limits) if is_log else limits)


def legend(ax: Any) -> None:
    """A small legend, with markers large enough to read."""
    box = ax.legend(fontsize="small", framealpha=0.85, edgecolor="none")
    for handle in box.legend_handles:
        if hasattr(handle, "set_markersize"):
            handle.set_markersize(5)
