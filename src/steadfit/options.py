"""Apply the options of a call to its family and its rows."""

import math
from typing import Any

import numpy as np

from steadfit.data.arrays import Rows, as_per_point
from steadfit.errors import InputError
from steadfit.methods.choices import Method
from steadfit.methods.limits import Limits, starting_limits
from steadfit.models.family import Family
from steadfit.planning import Task, plain_task


def make_task(
    family: Family, rows: Rows, method: Method, seed: int, options: dict[str, Any]
) -> tuple[Task, Rows]:
    """The task for these options, and the rows with the per-point ones added.

    `options` holds those of `fit`'s that were given: weights, sigma, fixed and so on.
    """
    if not options and family.is_static and type(seed) is int:
        return plain_task(family, method, seed), rows
    if "normals" in options and family.kernels.is_curve:
        raise InputError(f"normals= is for shapes, and {family.name} is a curve.")
    rows, noise = _add_precision(rows, options.get("weights"), options.get("sigma"))
    family, rows = family.for_data(rows, options)
    fixed, bounds = options.get("fixed"), options.get("bounds")
    limits = None if fixed is None and bounds is None else Limits(family, fixed, bounds)
    task = Task(family, method, seed, noise, limits)
    if "start" in options and not family.kernels.is_curve:
        task.start = starting_limits(family, options["start"])
        task.plan.start = task.start.struct
    return task, rows


def _add_precision(rows: Rows, weights: Any, sigma: Any) -> tuple[Rows, float]:
    """The rows with their weights and deviations, and the deviation if there is one for all."""
    count = len(rows.x)
    if weights is not None:
        weights = np.broadcast_to(as_per_point(weights, count, "weights", may_be_zero=True), count)
    if sigma is not None:
        sigma = as_per_point(sigma, count, "sigma", may_be_zero=False)
        if sigma.ndim == 0:
            if not sigma < math.inf:
                raise InputError(f"sigma must be finite, not {sigma}.")
            return rows._replace(weights=weights), float(sigma)
    return rows._replace(weights=weights, sigma=sigma), 0.0
