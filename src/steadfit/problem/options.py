"""Apply the options of a call to its family and its rows."""

import functools
import math
import pickle
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from steadfit.data.arrays import Rows, as_floats, as_per_point
from steadfit.errors import InputError
from steadfit.methods.choices import Method
from steadfit.models.curves.nonlinear import Nonlinear
from steadfit.models.family import Family
from steadfit.optim import odr
from steadfit.optim.limits import (
    Limits,
    find_parameter,
    spelt_out,
    spread_over,
    starting_limits,
)
from steadfit.optim.ties import follow
from steadfit.problem.penalties import PenalisedTask, make_limits, wants_penalised_task
from steadfit.problem.task import Task, TiedLinearTask, plain_task

_ELSEWHERE = {
    "by": "fit_many fits each group",
    **dict.fromkeys(("l1", "l2", "x_sigma"), "that is for curves"),
    **dict.fromkeys(("max_count", "min_size"), "that is for detect"),
    "threshold": "pass method=Ransac(threshold)",
    "p0": "pass start=, a dict by parameter name",
}
_PLAIN = {"weights", "sigma", "fixed", "bounds"}  # options whose tasks can be used again
_PLAIN_OR_START = _PLAIN | {"start"}


def make_task(
    family: Family, rows: Rows, method: Method, seed: int, options: dict[str, Any]
) -> tuple[Task, Rows]:
    """The task for these options, and the rows with the per-point ones added.

    `options` holds those of `fit`'s that were given: weights, sigma, fixed and so on.
    """
    if not options and family.is_static and type(seed) is int:
        return plain_task(family, method, seed), rows
    _check_kind(family, method, options)
    sigma = options.get("sigma")
    is_counts = isinstance(sigma, str)
    rows, noise = add_precision(
        rows, options.get("weights"), _check_counts(family, rows, options) if is_counts else sigma
    )
    if not family.is_settled:
        family = family.settle(rows, options)
    is_tied = _has_ties(options)
    is_plain = type(seed) is int and not (is_counts or (is_tied and family.kernels.is_linear))
    if is_plain and isinstance(family, Nonlinear) and options.keys() <= _PLAIN_OR_START:
        template = family.template or family
        task = plain_task(template, method, seed, noise, _shared_limits(template, options))
        family, rows = family.for_data(rows, options)
        if task.limits or "start" in options:
            family = _guided(family, options, task.limits)
        return task if family is template else _restarted(task, family), rows
    if is_plain and family.is_static and options.keys() <= _PLAIN:
        return plain_task(family, method, seed, noise, _shared_limits(family, options)), rows
    family, rows = family.for_data(rows, options)
    if is_tied:
        limits: Limits | None = Limits(family, options["fixed"], options.get("bounds"))
    else:
        limits = make_limits(family, len(rows.x), options)
    if limits is None and (family.bounds or family.inequalities):
        limits = Limits(family, None, None)
    if isinstance(family, Nonlinear) and (limits or "start" in options):
        family = _guided(family, options, limits)
    if limits and limits.has_formulas and family.kernels.is_linear:
        task = TiedLinearTask(family, method, seed, noise, limits)
    elif wants_penalised_task(family, options) and not is_tied:
        task = PenalisedTask(family, method, seed, noise, limits, options)
    else:
        task = Task(family, method, seed, noise, limits)
    task.plan.settings.counts = is_counts
    if "start" in options and not isinstance(family, Nonlinear):
        task.start = starting_limits(family, options["start"])
        task.plan.start = task.start.struct
    if "x_sigma" in options:
        rows = _add_x_errors(task, rows, options["x_sigma"], noise)
    return task, rows


def refuse_others(call: str, others: Mapping[str, Any]) -> NoReturn:
    """Refuse options that a call does not take, and say what does take them."""
    name = next(iter(others))
    if name not in _ELSEWHERE:
        raise TypeError(f"{call}() got an unexpected keyword argument {name!r}")
    raise InputError(f"{call} does not take {name}=: {_ELSEWHERE[name]}.")


@functools.lru_cache(maxsize=256)
def _limits_from(family: Family, given: bytes) -> Limits:
    return Limits(family, *pickle.loads(given))


def _shared_limits(family: Family, options: dict[str, Any]) -> Limits | None:
    """`fixed=` and `bounds=`, which take longer to read than a small fit, and so are kept.

    The key is their pickle: an exact copy, which the caller cannot change afterwards.
    """
    given = options.get("fixed"), options.get("bounds")
    if given[0] is given[1] is None:
        return None
    try:
        key = pickle.dumps(given)
    except (pickle.PicklingError, TypeError, AttributeError):  # such as a read-only mapping
        return Limits(family, *given)
    return _limits_from(family, key)


def _restarted(task: Task, family: Family) -> Task:
    """A copy of a task for the same family with a start, which is quicker than a new one."""
    other = task.copy()
    other.family, other.plan.model = family, family.kernels
    return other


def _has_ties(options: dict[str, Any]) -> bool:
    fixed = options.get("fixed")
    if not (isinstance(fixed, Mapping) and any(isinstance(v, str) for v in fixed.values())):
        return False
    if "l1" in options or "l2" in options:
        raise InputError("A tie cannot be combined with l1= or l2=. Write it into a formula.")
    return True


def _check_kind(family: Family, method: Method, options: dict[str, Any]) -> None:
    for name in getattr(method, "refuses", ()):
        if name in options or (name == "poisson" and isinstance(options.get("sigma"), str)):
            raise InputError(f"The method {method.name} cannot be combined with {name}.")
    if "normals" in options and family.kernels.is_curve:
        raise InputError(f"normals= is for shapes, and {family.name} is a curve.")
    if "x_sigma" in options and not family.kernels.is_curve:
        raise InputError(
            f"x_sigma= is for curves. A {family.name} is fitted by orthogonal distance, which "
            "takes all coordinates as equally noisy: give sigma=."
        )


def _check_counts(family: Family, rows: Rows, options: dict[str, Any]) -> float:
    """Check a call with sigma="poisson", and return the deviation of a count of 1."""
    if options["sigma"].casefold() != "poisson":
        raise InputError(f'sigma is a number, an array or "poisson", not {options["sigma"]!r:.60}.')
    if rows.y is None:
        raise InputError(
            f'sigma="poisson" is for a curve\'s counts, and a {family.name} is a shape.'
        )
    if "x_sigma" in options:
        raise InputError('sigma="poisson" and x_sigma= cannot be combined. Give sigma=sqrt(y).')
    if (least := np.fmin.reduce(rows.y, initial=0.0, where=rows.y > -math.inf)) < 0:
        raise InputError(
            f"Counts cannot be negative, but one is {least:g}. Fit the raw counts, with the "
            "background as part of the model."
        )
    return 1.0


def _guided(family: Nonlinear, options: dict[str, Any], limits: Limits | None) -> Nonlinear:
    """The family with the user's start and bounds to guide its search."""
    start, places = [math.nan] * family.kernels.n_public, family.places
    for name, value in spelt_out(family, options.get("start"), "start").items():
        if type(place := places.get(name)) is int and isinstance(value, float | int):
            start[place] = value
            continue
        mine = find_parameter(family, name, "start")[1]
        start[mine[0] : mine[-1] + 1] = spread_over(value, len(mine), f"start[{name!r}]").tolist()
    if math.inf in start or -math.inf in start:
        raise InputError(f"start must be finite, not {options['start']!r:.200}.")
    if limits is not None and limits.ties:
        known = np.where(limits.lower == limits.upper, limits.lower, start)
        follow(limits.ties, known)
        start = np.where(np.isfinite(known), known, math.nan).tolist()
    return family.guided(start, *(() if limits is None else (limits.lower, limits.upper)))


def _add_x_errors(task: Task, rows: Rows, x_sigma: Any, noise: float) -> Rows:
    """Wrap the task's model, and give the rows the columns that `evaluate_shifted` reads."""
    model, count = task.plan.model, len(rows.x)
    columns, in_x = model.dims - 1, as_floats(x_sigma, "x_sigma")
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
    task.has_options = task.has_x_errors = True
    model.shift_gain = not task.plan.settings.seeks_noise
    model.unshifted, model.evaluate = model.evaluate, odr.evaluate_shifted.slot  # type: ignore[assignment]
    return rows._replace(extra=extra.T)


def add_precision(rows: Rows, weights: Any, sigma: Any) -> tuple[Rows, float]:
    """The rows with their weights and deviations, and the deviation if there is one for all."""
    if weights is sigma is None:
        return rows, 0.0
    count = len(rows.x)
    if weights is not None:
        weights = as_per_point(weights, count, "weights", may_be_zero=True)
        weights = weights if weights.ndim else np.broadcast_to(weights, count)
    if type(sigma) is float and 0 < sigma < math.inf:
        return Rows(*rows[:3], weights), sigma
    if sigma is not None:
        sigma = as_per_point(sigma, count, "sigma", may_be_zero=False)
        if sigma.ndim == 0:
            if not sigma < math.inf:
                raise InputError(f"sigma must be finite, not {sigma}.")
            return Rows(*rows[:3], weights), float(sigma)
    return Rows(*rows[:3], weights, sigma), 0.0
