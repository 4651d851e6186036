"""`x_sigma=` and `xy_correlation=`: set a task and its rows up for `steadfit.optim.odr`."""

from typing import Any

import numpy as np

from steadfit.data.arrays import Rows, as_floats, as_per_point
from steadfit.errors import InputError
from steadfit.models.curves.linear import LinearFamily
from steadfit.optim import odr
from steadfit.problem.task import Task


def add_x_errors(task: Task, rows: Rows, options: dict[str, Any], noise: float) -> Rows:
    """Wrap the task's model, and give the rows the columns that the wrapper reads."""
    model, count = task.plan.model, len(rows.x)
    columns, in_x = model.dims - 1, as_floats(options["x_sigma"], "x_sigma")
    if columns > odr.MOST_COLUMNS:
        raise InputError(f"x_sigma= takes {odr.MOST_COLUMNS} columns of x, not {columns}.")
    if columns > 1 and in_x.shape not in ((), (columns,), (count, columns)):
        raise InputError(
            f"x_sigma needs one value, one for each of the {columns} columns, or x's own shape, "
            f"not {in_x.shape}."
        )
    extra = np.empty((columns + 1, count))
    for k in range(columns):
        extra[k] = as_per_point(
            in_x[..., k] if columns > 1 and in_x.ndim else in_x, count, "x_sigma", True
        )
    extra[-1] = (noise or 1.0) if rows.sigma is None else rows.sigma
    task.plan.settings.seeks_noise = rows.sigma is None and not noise
    if "xy_correlation" in options:
        if columns > 1 or rows.sigma is None:
            raise InputError("xy_correlation= needs one column of x, x_sigma= and sigma=.")
        correlation = _checked_correlation(options["xy_correlation"], count)
        with np.errstate(all="ignore"):
            shear = np.where(extra[0] > 0, correlation * extra[1] / extra[0], 0.0)
        extra[1] *= np.sqrt(1 - np.where(extra[0] > 0, correlation, 0.0) ** 2)
        extra, rows = np.vstack([shear, extra]), rows._replace(sigma=extra[1])
    task.has_options = task.has_x_errors = True
    wrapper = (
        odr.evaluate_straight if isinstance(task.family, LinearFamily) else odr.evaluate_shifted
    )
    model.shift_gain = not task.plan.settings.seeks_noise
    model.unshifted, model.evaluate = model.evaluate, wrapper.slot  # type: ignore[assignment]
    # The cost levels off as a line turns upright, and the minimum may lie on the other side.
    model.has_false_minima |= model.is_linear and columns == 1
    return rows._replace(extra=extra.T)


def _checked_correlation(value: Any, count: int) -> Any:
    correlation = as_floats(value, "xy_correlation")
    if correlation.shape not in ((), (count,)):
        raise InputError(
            f"xy_correlation needs one value for each of the {count} rows, not {correlation.shape}."
        )
    if (np.abs(correlation) >= 1).any():
        raise InputError("xy_correlation must lie between -1 and 1, and be neither.")
    return correlation
