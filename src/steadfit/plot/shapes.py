"""A shape among its points, in the plane or in space."""

from typing import Any

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.plot.labels import axis_labels, point_labels
from steadfit.plot.style import MODEL, in_view, padded, scatter
from steadfit.results.fit import Fit
from steadfit.results.shown import Shown

MESH_LINES = 12  # each way: enough to show a surface, and few enough to see through
FLATTEST = 0.25  # a side of the 3D box is at least this share of the longest, for its ticks
LEVEL_GRID = 250  # cells each way, where a user's shape is drawn as the zeros of its residuals
ZOOM = 3.0  # the view takes in the whole shape if that is at most this many times the data's size
OBLIQUE = 0.5  # cosine between the line of sight and a shape's axis or normal


def outline_of(model: Any, points: Floats) -> Floats | None:
    """The shape's polyline or mesh among these points; None for a shape that offers none."""
    if hasattr(model, "placed"):
        return np.asarray(model.placed)
    try:
        return np.asarray(model.outline(points), float)
    except (AttributeError, NotImplementedError):
        return None


def draw_outline(ax: Any, outline: Floats, **look: Any) -> None:
    """Draw a polyline, or a mesh as a wire frame."""
    if outline.ndim == 2:
        ax.plot(*outline.T, **({"linewidth": 1.1, "zorder": 2.5} | look))
    else:
        look = {"linewidth": 0.6, "alpha": 0.75, "zorder": 2.5} | look
        ax.plot_wireframe(
            *np.moveaxis(outline, -1, 0), rcount=MESH_LINES, ccount=MESH_LINES, **look
        )


def _extent(points: Floats, outline: Floats | None) -> Floats:
    """The corners of the box to show."""
    if outline is not None:
        both = np.vstack([points, outline.reshape(-1, points.shape[1])])
        both = both[np.isfinite(both).all(axis=1)]
        points = (
            both if np.ptp(both, axis=0).max() <= ZOOM * np.ptp(points, axis=0).max() else points
        )
    return np.array([padded(column) for column in points.T]).T


def _draw_zero_level(model: Any, ax: Any, box: Floats, color: str) -> None:
    x, y = np.meshgrid(*np.linspace(box[0], box[1], LEVEL_GRID).T)
    distances = model.residuals(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    level = 0.0 if np.nanmin(distances) < 0 else np.max(box[1] - box[0]) / LEVEL_GRID
    ax.contour(x, y, distances, [level], colors=color, linewidths=1.4, zorder=2.5)


def draw_model(model: Any, ax: Any, points: Floats, color: str, label: str) -> Floats | None:
    """Draw a shape as far as these points reach, and return its outline if it has one."""
    outline = outline_of(model, points)
    if outline is not None:
        if points.shape[1] == 3:  # 3D axes do not clip what lies outside them
            away = np.linalg.norm(outline - points.mean(axis=0), axis=-1, keepdims=True)
            outline = np.where(away > ZOOM * np.ptp(points, axis=0).max(), np.nan, outline)
        draw_outline(ax, outline, color=color, label=label)
    elif points.shape[1] == 2:
        _draw_zero_level(model, ax, _extent(points, None), color)
    return outline


def _face(ax: Any, model: Any) -> None:
    """Turn the camera, as little as it takes, so that the shape is not seen edge on or end on."""
    axis = getattr(model, "direction", getattr(model, "normal", None))
    if axis is None:
        return
    up, around = np.radians(25), np.radians(np.arange(-60, 300, 10))
    sights = np.cos(up) * np.array([np.cos(around), np.sin(around), np.tan(up) + 0 * around])
    cost = np.abs(np.abs(axis @ sights) - OBLIQUE) + 0.15 * np.abs(np.cos(2 * around))
    ax.view_init(np.degrees(up), np.degrees(around[np.argmin(cost.round(1))]))


def frame_space(ax: Any, box: Floats) -> None:
    """Show this box, at one scale along all three axes."""
    middle, sides = box.mean(axis=0), box[1] - box[0]
    sides = np.maximum(sides, FLATTEST * sides.max())
    limits = np.column_stack([middle - sides / 2, middle + sides / 2])
    ax.set(xlim=limits[0], ylim=limits[1], zlim=limits[2])
    ax.set_box_aspect(sides, zoom=0.95)
    ax.tick_params(labelsize="small")
    for axis, side in zip((ax.xaxis, ax.yaxis, ax.zaxis), sides, strict=True):
        axis.get_major_locator().set_params(nbins=max(2, round(5 * side / sides.max())))
        axis.set_pane_color((0.5, 0.5, 0.5, 0.06))
    ax.grid(False)


def draw_image(ax: Any, backdrop: Any) -> None:
    """Draw the image in its own pixel coordinates."""
    assert backdrop.image is not None
    image = backdrop.image
    if image.ndim == 3 and image.shape[2] < 3:
        image = image[..., 0]
    if image.ndim == 3 and image.dtype != np.uint8:
        image = np.nan_to_num(image[..., :3].astype(float))
        image = (image - image.min()) / (np.ptp(image) or 1)
    height, width = backdrop.step * np.array(image.shape[:2]) - backdrop.step / 2
    first = -backdrop.step / 2
    ax.imshow(image, cmap="gray", extent=(first, width, height, first))


def draw_points(fit: Fit, shown: Shown, ax: Any) -> Any:
    """Draw the points and name the axes. Returns which points are in view."""
    seen = in_view(shown.points, shown.inliers, is_isotropic=True)
    scatter(ax, shown.points, shown.inliers, seen, point_labels(fit, seen))
    ax.set(**dict(zip(("xlabel", "ylabel", "zlabel"), axis_labels(fit), strict=False)))
    return seen


def frame(fit: Fit, ax: Any, points: Floats, outline: Floats | None) -> None:
    """Set the limits, with equal aspect."""
    box = _extent(points, outline)
    if points.shape[1] == 3:
        ax.computed_zorder = False
        frame_space(ax, box)
        _face(ax, fit.model)
    else:
        ax.ignore_existing_data_limits = True
        ax.update_datalim(box)
        ax.margins(0)
        ax.set_aspect("equal", adjustable="datalim")


def draw_shape(fit: Fit, shown: Shown, ax: Any) -> Any:
    """Draw the points and the shape. Returns which points are in view."""
    seen = draw_points(fit, shown, ax)
    support = shown.points[shown.inliers if shown.inliers.any() else seen]
    outline = draw_model(fit.model, ax, support, MODEL, "fit")
    if defect := getattr(fit, "defect", None):
        look = {"markersize": 14, "markerfacecolor": "none", "color": "red", "label": "defect"}
        ax.plot(defect.x, defect.y, "o", **look)
    if backdrop := vars(fit).get("_backdrop"):  # the image that the points came from
        draw_image(ax, backdrop)
        ax.grid(False)
    else:
        frame(fit, ax, shown.points[seen], outline)
    return seen
