"""Pictures of detections: outlines over an image or its points, and clouds coloured by shape."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import PowerNorm
from matplotlib.lines import Line2D

from steadfit.data.arrays import Floats
from steadfit.plot.fits import suitable_axes
from steadfit.plot.shapes import draw_image, frame_space, outline_of
from steadfit.plot.style import RASTER_FROM, literal, new_figure, padded
from steadfit.results.detections import Backdrop, Detection, Detections

# Matplotlib's twenty, the strong ones first, without the two greys that mean "no shape".
COLOURS = colormaps["tab20"]([k for first in (0, 1) for k in range(first, 20, 2) if k // 2 != 7])
BRIGHT = colormaps["hsv"](np.arange(len(COLOURS)) * 7 % len(COLOURS) / len(COLOURS))
UNLABELLED = 0.6, 0.6, 0.6, 0.4
FIGURE_SIZE = 8.0, 6.0
STRAYS = 0.004  # of the points on shapes, at each side, that do not set the view
MARGINS = 3.0, 0.2  # of its size, within which other points are shown: in the plane, and in space
MOST_NAMED = 12  # entries in a legend
ANGLES = "angle", "azimuth", "elevation"
MOST_UNLABELLED = 0.3  # of the points drawn in a cloud, so that clutter does not hide the shapes


def _outline(found: Detection) -> Floats:
    """What to draw of a shape in the plane: all of it, or of a line the part that was seen."""
    assert found._preview is not None
    points = np.asarray(found._preview.x, float)
    outline = outline_of(found.model, points)
    return points[:0] if outline is None else outline


def _legend(ax: Any, found: Detections, colours: Floats) -> None:
    handles = [
        Line2D([], [], color=colours[k], marker="o", ls="", label=f"{k} {literal(one.shape)}")
        for k, one in enumerate(found[:MOST_NAMED])
    ]
    if handles:
        ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)


def _draw_cloud(ax: Any, points: Floats, labels: Any, colours: Floats) -> None:
    seen = np.flatnonzero(np.isfinite(points).all(axis=1))
    if not len(seen):
        return
    # The view is of the bulk of the shapes, with a margin: a few far points would shrink them.
    core = points[labels >= 0] if labels.max() >= 0 else points[seen]
    low, high = np.quantile(core, [STRAYS, 1 - STRAYS], axis=0)
    margin = MARGINS[points.shape[1] == 3] * (high - low).max()
    seen = np.flatnonzero(((points >= low - margin) & (points <= high + margin)).all(axis=1))
    points, labels = points[seen], labels[seen]
    loose = np.flatnonzero(labels < 0)
    if len(loose) < len(labels) and points.shape[1] == 3:
        loose = loose[:: int(len(loose) / (MOST_UNLABELLED * len(labels))) + 1]
    shown = np.concatenate([loose, np.flatnonzero(labels >= 0)])
    size = min(max(20_000 / max(len(shown), 1), 1), 12)
    unshaded = {"depthshade": False} if points.shape[1] == 3 else {}
    ax.scatter(
        *points[shown].T,
        c=colours[labels[shown]],
        s=size,
        lw=0,
        rasterized=len(shown) > RASTER_FROM,
        **unshaded,
    )
    if points.shape[1] == 3:
        frame_space(ax, np.array([padded(column) for column in points.T]).T)


def plot_detections(found: Detections, backdrop: Backdrop, ax: Any = None) -> Any:
    """See `Detections.plot`."""
    points, is_image = backdrop.points, backdrop.image is not None
    is_cloud = points.shape[1] == 3
    ax = suitable_axes(ax or new_figure(FIGURE_SIZE).add_subplot(), is_cloud)
    palette = BRIGHT if is_image else COLOURS
    colours = np.vstack([palette[np.arange(len(found)) % len(palette)], UNLABELLED])
    labels = found.labels if backdrop.numbers is None else found.labels[backdrop.numbers]
    if is_image:
        draw_image(ax, backdrop)
    else:
        _draw_cloud(ax, points, labels, colours)
    if not is_cloud:
        ax.autoscale_view()
        lines = LineCollection([_outline(one) for one in found], colors=colours[:-1], lw=1.2)
        ax.add_collection(lines, autolim=False)
        for defect in filter(None, (one.defect for one in found)):
            ax.plot(defect.x, defect.y, "o", markersize=14, markerfacecolor="none", color="red")
    if len(found) <= MOST_NAMED or not is_image:
        _legend(ax, found, colours)
    names = map(literal, backdrop.names or "xyz")
    ax.set(
        **dict(zip(("xlabel", "ylabel", "zlabel")[: 2 + (ax.name == "3d")], names, strict=False))
    )
    ax.set(title=found._title().partition(",")[0])
    if not is_cloud:
        ax.set_aspect("equal")
    return ax


def plot_accumulator(accumulator: Any, ax: Any = None) -> Any:
    """See `Accumulator.plot`."""
    ax = suitable_axes(ax or new_figure(FIGURE_SIZE).add_subplot(), False)
    (x_name, x), (y_name, y), *_ = accumulator.axes.items()
    votes = accumulator.votes.reshape(len(x), len(y), -1).max(axis=2)
    mesh = ax.pcolormesh(x, y, votes.T, cmap="magma", norm=PowerNorm(0.6), rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="votes")
    look = {"markersize": 11, "markerfacecolor": "none", "color": "cyan", "clip_on": False}
    ax.plot(*accumulator.peaks[:, :2].T, "o", **look)
    units = {name: " (radians)" * (name in ANGLES) for name in (x_name, y_name)}
    ax.set(xlabel=x_name + units[x_name], ylabel=y_name + units[y_name], title="Hough accumulator")
    return ax
