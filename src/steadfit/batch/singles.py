"""Fit problems one at a time, where each needs a task of its own or the model is Python's."""

import functools
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from steadfit.batch import batches
from steadfit.batch.problems import Problems, annotate
from steadfit.batch.rows import refusal
from steadfit.data.arrays import as_floats
from steadfit.errors import FitError, FitWarning, InputError
from steadfit.inputs.selection import with_facts
from steadfit.models.family import Family
from steadfit.optim import job, report
from steadfit.optim.limits import find_parameter, numbered
from steadfit.problem.specification import Specification
from steadfit.problem.task import Task
from steadfit.results.building import fit_arrays
from steadfit.results.fit import Fit
from steadfit.results.fits import REFUSED, Fits, Undrawn
from steadfit.runtime.progress import Tell

#: By option and parameter, a value for each problem.
OwnValues = dict[str, dict[str, Any]]


def own_values(family: Family, options: dict[str, Any], shape: tuple[int, ...]) -> OwnValues:
    """The values in `start` and `fixed` that have the problems' shape before a parameter's own."""
    found: OwnValues = {}
    for option in ("start", "fixed"):
        given = options.get(option)
        for name, value in given.items() if isinstance(given, Mapping) else ():
            if isinstance(value, str) or numbered(family, name):  # a tie, or several parameters
                continue
            size = find_parameter(family, name, option)[0].size
            if np.shape(value) == shape + (size,) * (size is not None):
                values = as_floats(value, f"{option}[{name!r}]")
                found.setdefault(option, {})[name] = values.reshape(-1, *values.shape[len(shape) :])
    return found


def options_of(options: dict[str, Any], own: OwnValues, number: Any) -> dict[str, Any]:
    """The options of one problem, or of an array of them."""
    return options | {
        option: {**options[option], **{name: values[number] for name, values in named.items()}}
        for option, named in own.items()
    }


def fit_singly(
    spec: Specification,
    task: Task,
    own: OwnValues,
    problems: Problems,
    facts: dict[str, Any],
    tell: Tell,
    keeps_rows: bool,
) -> Fits:
    """Call `fit` on each problem."""
    roster, size = problems.roster, task.plan.layout.origin  # `Fits` reads no further
    reports, errors = np.full((roster.size, size), np.nan), np.empty(roster.size, object)
    labels, built = np.zeros(roster.edges[-1], bool), dict[int, Fit]()
    is_kept = keeps_rows and labels.size * task.family.kernels.dims <= batches.KEPT_VALUES
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        for k in range(roster.size):
            options, arrays = options_of(spec.options, own, k), problems.take(k, k + 1)
            try:
                found = fit_arrays(spec._replace(options=options), arrays)
            except (InputError, FitError) as error:
                status = (
                    job.UNDEFINED if refusal(spec, problems.take(k, k + 1)) is None else REFUSED
                )
                reports[k, report.STATUS], errors[k] = status, error.with_traceback(None)
            else:
                whole = annotate(roster, k, with_facts(found, facts))
                built[k] = whole if is_kept else Undrawn.of(whole, keeps_rows)
                reports[k, : found._report.size] = found._report[:size]
                labels[roster.rows(k, k + 1)] = found.inliers
                flag = max(reports[k, report.NEEDS_NOTICE], 1.0)
                reports[k, report.NEEDS_NOTICE] = flag if found.warnings else 0.0
            tell(k + 1, roster.size)
    inliers = functools.partial(roster.arrange, labels)
    # A value that is fixed has no error, so only the bounds that all problems share matter.
    bounds = None if task.limits is None else (task.limits.lower, task.limits.upper)
    is_absolute = "sigma" in options | arrays
    return Fits(
        task.family,
        spec.method,
        roster,
        reports,
        errors,
        is_absolute,
        bounds,
        built.__getitem__,
        inliers,
    )
