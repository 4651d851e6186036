"""An inspector's charts of form: a magnified polar chart, or a colour map of the deviations."""

import math
from typing import Any

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.plot.labels import axis_labels
from steadfit.plot.style import GUIDE, INLIER, MODEL, RASTER_FROM, literal
from steadfit.results.fit import Fit
from steadfit.results.shown import Shown
from steadfit.results.summary import column_units

INNER = 0.5  # of the chart's radius: where the zone's inner limit is drawn
JOINED = math.radians(20)  # the widest gap that a profile is drawn across
MAP_AREA = 50_000.0  # square points, about that of the axes, which the markers share
LARGEST_MARKER = 400.0
MOST_CONTACTS = 60  # more are rounded or exact data, where a mark on each would hide the rest
CONTACT = {"marker": "o", "linestyle": "", "markersize": 9, "markerfacecolor": "none"}


def zone_limits(fit: Fit, shown: Shown) -> tuple[float, float]:
    """The least and the greatest residual of all rows, of which a large fit shows only some."""
    width, name = fit.form_error, fit._method.name
    if fit._family.kernels.second_component is not None and name == "minzone":
        return 0.0, width / 2
    low, high = float(shown.residuals.min()), float(shown.residuals.max())
    return {"inscribed": (0.0, width), "circumscribed": (-width, 0.0)}.get(name, (low, high))


def contacts_among(fit: Fit, shown: Shown) -> Any:
    """Which of the rows shown are to be marked as contacts."""
    rows, in_file = fit._details.get("contacts", []), vars(fit).get("_row_numbers")
    rows = rows if len(rows) <= MOST_CONTACTS else []
    return np.isin(shown.numbers, rows if in_file is None else in_file[rows])


def mark_contacts(ax: Any, x: Floats, y: Floats) -> None:
    """Ring the contacts, if there are any."""
    if len(x):
        ax.plot(x, y, color="black", label="contacts", zorder=3, clip_on=False, **CONTACT)


def draw_zone(fit: Fit, shown: Shown, ax: Any) -> None:
    """Add the zone's limits and its contacts to a panel of residuals."""
    (low, high), touching = zone_limits(fit, shown), contacts_among(fit, shown)
    for limit in (low, high):
        ax.axhline(limit, color=GUIDE, linewidth=0.8, linestyle="--")
    mark_contacts(ax, shown.along[touching], shown.residuals[touching])
    margin = 0.15 * (high - low) or 1.0
    ax.set_ylim(low - margin, high + margin)


def _with_unit(fit: Fit, value: float) -> str:
    return f"{value:.4g} {column_units(fit)[-1]}".strip()


def _bearings(fit: Fit, shown: Shown) -> Floats | None:
    """Each point's angle, for a circle or for a trace over one turn, which is a limacon."""
    if fit._family.name == "circle":
        return np.radians(shown.along)
    if fit._family.name == "fourier1":
        turns = shown.along / fit._family.settings()["period"]
        return 2 * np.pi * turns if np.ptp(turns) <= 1 else None
    return None


def has_chart(fit: Fit, shown: Shown) -> bool:
    """Whether the model has a polar chart or a colour map."""
    return hasattr(fit.model, "unrolled") or _bearings(fit, shown) is not None


def _draw_polar(fit: Fit, shown: Shown, bearings: Floats, ax: Any) -> None:
    low, high = zone_limits(fit, shown)
    gain, around = (1 - INNER) / (high - low or 1.0), np.exp(2j * np.pi * np.linspace(0, 1, 361))

    def draw(places: Any, *style: str, **look: Any) -> None:
        ax.plot(places.real, places.imag, *style, **look)

    for degrees in range(0, 360, 30):
        draw(around[degrees] * np.array([0.0, 1.05]), color=GUIDE, alpha=0.2, linewidth=0.5)
        place = 1.14 * around[degrees]
        ax.text(place.real, place.imag, f"{degrees}°", ha="center", va="center", size="small")
    places = (INNER + gain * (shown.residuals - low)) * np.exp(1j * bearings)
    order = np.argsort(bearings % (2 * np.pi))
    order = np.append(order, order[0])
    gaps = np.flatnonzero(np.diff(bearings[order]) % (2 * np.pi) > JOINED) + 1
    look = {"color": INLIER, "linewidth": 0.7, "markersize": 4 if len(places) < 200 else 0}
    draw(np.insert(places[order], gaps, np.nan), ".-", label="profile", **look)
    draw((INNER - gain * low) * around, color=MODEL, linewidth=1, label="reference")
    label = literal(f"zone, {_with_unit(fit, high - low)}")
    draw(np.hstack([INNER * around, np.nan, around]), "--", color=GUIDE, linewidth=0.8, label=label)
    touching = places[contacts_among(fit, shown)]
    mark_contacts(ax, touching.real, touching.imag)
    if radius := getattr(fit.model, "radius", None):
        times = gain * radius / (INNER - gain * low)
        text = f"deviations\n× {times:,.0f}" if times >= 10 else f"deviations\n× {times:.2g}"  # noqa: RUF001
        ax.text(0, 0, text, ha="center", va="center", size="small", color=GUIDE)
    is_image = bool(vars(fit).get("_backdrop"))  # whose y runs down
    ax.set(xlim=(-1.25, 1.25), ylim=(1.25, -1.25) if is_image else (-1.25, 1.25), aspect="equal")
    ax.set_axis_off()


def _draw_map(fit: Fit, shown: Shown, ax: Any) -> None:
    from matplotlib.colors import Normalize

    (low, high), touching = zone_limits(fit, shown), contacts_among(fit, shown)
    places = fit.model.unrolled(shown.points)
    x, y = places.values()
    order = np.argsort(np.abs(shown.residuals - (low + high) / 2))  # the extremes go on top
    dots = ax.scatter(
        x[order],
        y[order],
        min(MAP_AREA / len(x), LARGEST_MARKER),
        shown.residuals[order],
        cmap="coolwarm",
        norm=Normalize(low, high),
        linewidths=0,
        rasterized=len(x) > RASTER_FROM,
    )
    label = literal(f"deviation; the zone is {_with_unit(fit, high - low)}")
    ax.figure.colorbar(dots, ax=ax, label=label)
    is_high = shown.residuals > (low + high) / 2
    for rows, marker, name in (
        (touching & is_high, "^", "high"),
        (touching & ~is_high, "v", "low"),
    ):
        if rows.any():
            look = CONTACT | {"marker": marker, "markersize": 11, "clip_on": False}
            ax.plot(x[rows], y[rows], color="black", label=f"{name} contacts", **look)
    columns = dict(zip("xyz", axis_labels(fit), strict=True))
    ax.set(**{f"{a}label": columns.get(name, name) for a, name in zip("xy", places, strict=True)})
    ax.grid(False)
    if columns.keys() >= places.keys():
        ax.set_aspect("equal", adjustable="datalim")


def draw_chart(fit: Fit, shown: Shown, ax: Any) -> None:
    """Draw the chart of a model that `has_chart`, with a legend beside it."""
    bearings = _bearings(fit, shown)
    if bearings is None:
        _draw_map(fit, shown, ax)
    else:
        _draw_polar(fit, shown, bearings, ax)
    if ax.get_legend_handles_labels()[0]:
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.12 if bearings is None else 0.0)}
        ax.legend(fontsize="small", frameon=False, ncols=4, columnspacing=1.0, **place)
