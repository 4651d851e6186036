"""The words on a fit's picture."""

import importlib
from typing import Any

import numpy as np

from steadfit.io.table import DATE_UNIT
from steadfit.plot.style import literal
from steadfit.results.fit import Fit
from steadfit.results.summary import column_names, column_units


def axis_labels(fit: Fit) -> list[str]:
    """Each column's name with its unit."""
    return [
        literal(
            f"{name} ({'UTC' if unit == DATE_UNIT and k == 0 and fit.r2 is not None else unit})"
            if unit
            else name
        )
        for k, (name, unit) in enumerate(zip(column_names(fit), column_units(fit), strict=True))
    ]


def point_labels(fit: Fit, is_shown: Any) -> tuple[str, str]:
    """The legend's entries for the inliers and the other points."""
    aside = fit.n - fit.n_inliers
    if not aside:
        return f"{fit.n:,} points", ""
    beyond = "" if np.all(is_shown) else ", out of view" if aside == 1 else ", some out of view"
    return f"{fit.n_inliers:,} inliers", f"{aside:,} set aside{beyond}"


def show_dates(ax: Any) -> None:
    """Label an x axis that counts seconds since 1970 with dates, in UTC."""
    dates: Any = importlib.import_module("matplotlib.dates")  # which has no types
    from matplotlib import ticker

    ends = (np.array(ax.get_xlim()) * 1e6).astype("datetime64[us]")
    locator = dates.AutoDateLocator(maxticks=8)
    days = np.asarray(locator.tick_values(*dates.num2date(dates.date2num(ends))))
    formatter = dates.ConciseDateFormatter(locator)
    seconds = (days - dates.date2num(np.datetime64(0, "s"))) * 86_400
    labels = ticker.FixedFormatter(formatter.format_ticks(list(days)))
    labels.set_offset_string(formatter.get_offset())
    ax.xaxis.set_major_locator(ticker.FixedLocator(list(seconds)))
    ax.xaxis.set_major_formatter(labels)
