"""`fit`: check the input, run a method, build the result."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit.data.arrays import (
    Booleans,
    Floats,
    Rows,
    as_columns,
    as_per_point,
    as_points,
    as_response,
    skip_reasons,
)
from steadfit.errors import FitWarning, InputError
from steadfit.methods import report
from steadfit.methods.choices import METHODS, Method, resolve_method
from steadfit.methods.limits import Limits
from steadfit.models.family import Family
from steadfit.models.registry import resolve
from steadfit.planning import Task, check_whole, plain_task
from steadfit.results.fit import Fit
from steadfit.results.notices import find_warnings
from steadfit.results.preview import take_preview

_BY_NAME = {name: method() for name, method in METHODS.items()}


def prepare_rows(model: Any, x: Any, y: Any) -> tuple[Family, Rows]:
    """The family that a model stands for, and the data checked against it."""
    resolved = resolve(model)
    if isinstance(resolved, Family):
        name, dims = resolved.name, resolved.kernels.dims
        if y is not None:
            other = ' For y against x, with errors in y alone, fit "linear".' * (name == "line")
            raise InputError(
                f"A {name} is a shape, fitted by orthogonal distance to one (n, {dims}) array: "
                f"pass numpy.column_stack of the coordinates.{other}"
            )
        return resolved, Rows(as_points(x, dims, name))
    if y is None:
        raise InputError("A curve is fitted to x and y: call fit(model, x, y).")
    columns = as_columns(x)
    family = resolved.family(1 if columns.ndim == 1 else columns.shape[1])
    return family, Rows(columns, as_response(y, len(columns)))


def fit(
    model: Any,
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    method: str | Method = "auto",
    weights: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    fixed: dict[str, Any] | None = None,
    bounds: dict[str, Any] | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Fit:
    """Fit a curve to x and y, or a shape to points.

    Parameters
    ----------
    model : str, class or model object
        Such as "circle", `Circle` or `Polynomial(3)`.
    x : array_like
        For a shape, the (n, d) points. For a curve, x as (n,) or (n, columns).
    y : array_like, optional
        A curve's n values.
    method : str or method object
        "auto", "lsq", "huber", "cauchy", "tukey" or "ransac", or an object such as `Huber(0.1)`.
    weights : array_like, optional
        The relative weight of each point's term. 0 leaves the point out.
    sigma : float or array_like, optional
        Known standard deviations. The errors are then absolute.
    fixed, bounds : dict, optional
        By parameter name: `{"center": (0, None)}`, `{"radius": (1, 2)}`, or for a direction a
        `Within`. None leaves a value free.
    seed : int
        The same input and seed give the same result, whatever the number of threads.
    threads : int, optional
        For large data; all cores by default.

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    FitError
        If the data are degenerate, or the search does not converge.

    Examples
    --------
    >>> found = fit("linear", [0, 1, 2, 3, 4, 5], [1, 3, 5, 70, 9, 11])
    >>> round(found.params["slope"], 9), found.n_inliers
    (2.0, 5)
    """
    family, rows = prepare_rows(model, x, y)
    chosen = _BY_NAME.get(method) if type(method) is str else None
    chosen = chosen or resolve_method(method)
    if threads is not None:
        check_whole("threads", threads, 1)
    if weights is None and sigma is None and fixed is None and bounds is None and type(seed) is int:
        task = plain_task(family, chosen, seed)
    else:
        rows, noise = _add_precision(rows, weights, sigma)
        limits = None if fixed is None and bounds is None else Limits(family, fixed, bounds)
        task = Task(family, chosen, seed, noise, limits)
    found, labels = task.run(rows, threads)
    return build_fit(task, found, labels, rows, (x, y, weights, sigma))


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


def build_fit(
    task: Task, found: Floats, labels: Booleans, rows: Rows, given: tuple[Any, ...] = ()
) -> Fit:
    """The result that a report stands for; or its error, raised. Issues its warnings."""
    status, needs_notice, has_labels, used = found[: report.N + 1].tolist()
    if status:
        raise task.failure(int(status), rows)
    facts: dict[str, Any] = {"_preview": take_preview(rows), "_rows": len(labels)}
    if has_labels:
        facts["_labels"] = labels
        if used < len(rows.x):
            facts["_skipped"] = skip_reasons(rows, given)
    if rows.sigma is not None or task.has_options:
        facts["_is_absolute"] = rows.sigma is not None or task.plan.settings.sigma > 0
        if task.limits is not None:
            layout = task.plan.layout
            values, errors = found[layout.values : layout.params].reshape(2, -1)
            task.limits.snap(values, errors)
            facts["_bounded"] = tuple(task.limits.reached(values, errors))
    result = Fit(task.family, task.method, found, facts)
    if needs_notice:
        vars(result)["warnings"] = find_warnings(result)
        for message in result.warnings:
            warnings.warn(message, FitWarning, stacklevel=3)
    return result
