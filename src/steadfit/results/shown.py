"""The rows that a fit kept a copy of, with their residuals: what plots and remarks look at."""

from typing import Any, NamedTuple

import numpy as np

from steadfit.data.arrays import Booleans, Floats, Rows
from steadfit.errors import InputError
from steadfit.optim import report
from steadfit.results.fit import Fit
from steadfit.results.preview import Preview


class Shown(NamedTuple):
    """Rows that were used, in the input's order."""

    points: Floats  # for a curve, y is the last column
    residuals: Floats
    inliers: Booleans
    along: Floats  # x, the fitted value if x has several columns, or a place on the shape
    along_name: str  # "" for x
    numbers: np.ndarray  # of the rows in the input, from 0
    x_sigma: Floats | None = None  # the stated deviations, if there are any
    sigma: Floats | None = None


def _position(model: Any, points: Floats) -> tuple[str, Floats]:
    """Where each point lies on a shape; or, for a shape that cannot say, its place in the input."""
    try:
        name, along = model.position(points)
    except (AttributeError, NotImplementedError, TypeError):  # it may be a parameter's name
        return "point", np.arange(1.0, len(points) + 1)
    return name, np.asarray(along, float)


def _error_bars(fit: Fit, preview: Preview) -> tuple[Floats | None, Floats | None]:
    """The stated deviations in x and in y of the preview's rows, or None for each."""
    rows, in_x = preview.further or Rows(preview.x), None
    if fit._has_x_errors and rows.extra is not None:  # laid out as in `steadfit.optim.odr`
        in_x = rows.extra[:, -2]
        if rows.extra.shape[1] > fit._family.kernels.dims:
            return in_x, np.hypot(rows.extra[:, -1], rows.extra[:, 0] * in_x)
    if not fit._is_absolute or fit._is_counts:
        return in_x, None
    one_for_all = np.full(len(rows.x), fit._report[report.NEW_NOISE])
    return in_x, one_for_all if rows.sigma is None else rows.sigma


def shown_rows(fit: Fit) -> Shown:
    """The fit's own copy of its data: all rows of a small input, or else an even sample."""
    preview = fit._preview
    if preview is None:
        raise InputError("A fit from JSON holds no data to draw. Plot fit.predict(x) yourself.")
    numbers = np.arange(len(preview.x)) if preview.numbers is None else preview.numbers
    inliers = np.ones(len(numbers), bool) if fit._labels is None else fit._labels[numbers]
    is_curve = preview.y is not None
    points = np.column_stack([part for part in (preview.x, preview.y) if part is not None]).astype(
        float
    )
    residuals = preview.residuals
    if fit._family.is_complex:
        residuals = np.abs(fit.residuals(preview.x, preview.complex_y))
    elif residuals is None:
        residuals = fit.residuals(preview.x, preview.y)
    used = np.isfinite(residuals) & np.isfinite(points).all(axis=1)
    # A row within the threshold that is no inlier was skipped: it has weight 0, or no sigma.
    used &= inliers | (fit.n_skipped == 0) | (np.abs(residuals) > fit.threshold)
    points, residuals, inliers = points[used], residuals[used], inliers[used]
    if not is_curve:
        name, along = _position(fit.model, points) if len(points) else ("", residuals)
    elif points.shape[1] == 2:
        name, along = "", points[:, 0]
    else:
        name, along = "fitted value", points[:, -1] - residuals
    in_file = vars(fit).get("_row_numbers")  # a group's rows
    numbers = numbers[used] if in_file is None else in_file[numbers[used]]
    bars = (
        None if deviations is None else deviations[used] for deviations in _error_bars(fit, preview)
    )
    return Shown(points, residuals, inliers, along, name, numbers, *bars)
