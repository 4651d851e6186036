"""Turn a report into a `Fit`, or into the error that it stands for."""

import warnings
from typing import Any

from steadfit.data.arrays import Booleans, Floats, Rows, skip_reasons
from steadfit.errors import FitWarning
from steadfit.methods.choices import Hough
from steadfit.optim import report
from steadfit.problem.flats import past_flats
from steadfit.problem.specification import Arrays, Specification
from steadfit.problem.task import Task
from steadfit.results.accumulator import AccumulatorSource
from steadfit.results.fit import Fit
from steadfit.results.notices import find_warnings
from steadfit.results.preview import MOST_ROWS, compact_preview, take_preview, with_fuller_preview


def build_fit(
    task: Task,
    found: Floats,
    labels: Booleans,
    rows: Rows,
    given: tuple[Any, ...] = (),
    warn: bool = True,
    depth: int = 3,
) -> Fit:
    """The result that a report stands for; or its error, raised.

    Issues its warnings, from the user's call, which is `depth` frames up.
    """
    status, needs_notice, has_labels, used = found[: report.N + 1].tolist()
    if status:
        raise task.failure(int(status), rows)
    preview = take_preview(rows) if found.size == task.report_size else compact_preview(rows, found)
    facts: dict[str, Any] = {"_preview": preview, "_rows": len(labels)}
    if has_labels:
        facts["_labels"] = labels
        if used < len(rows.x):
            facts["_skipped"] = skip_reasons(rows, given)
    if rows.sigma is not None or task.has_options:
        facts["_is_counts"] = bool(task.plan.settings.counts)
        facts["_is_absolute"] = rows.sigma is not None or task.plan.settings.sigma > 0
        facts["_has_x_errors"] = task.has_x_errors
        facts["_noise_covariance"] = task.noise_covariance
        if task.limits is not None:
            facts["_bounded"] = task.snap(found)
            facts["_limits"] = task.limits.lower, task.limits.upper
            facts["_given_limits"] = task.limits.given
            if ties := task.limits.ties:
                names = task.family.value_names
                facts["_details"] = {"ties": {names[tie.place]: tie.text for tie in ties}}
    if type(task.method) is Hough:
        facts["_accumulator_source"] = AccumulatorSource.of(
            [task.family], task.method, task.seed, rows
        )
    family = task.family
    if family.is_provisional:
        family = family.as_fitted(found[task.plan.layout.params :])
    result = Fit(family, task.method, found, facts)
    for describe in task.describers:
        facts["_details"] = result._details | describe(result._state, rows)
    if needs_notice or task.family.has_doubts:
        vars(result)["warnings"] = (
            *find_warnings(result),
            *task.family.doubts(result.params, rows),
        )
        for message in result.warnings if warn else ():
            warnings.warn(message, FitWarning, stacklevel=depth)
    return result


def fit_rows(task: Task, rows: Rows, threads: int | None, given: tuple[Any, ...] = ()) -> Fit:
    """Run a task on rows in memory, and build its result."""
    found, labels = task.run(rows, threads)
    if task.may_meet_flats:
        found, labels = past_flats(task, rows, found, labels, threads)
    result = build_fit(task, found, labels, rows, given, depth=4)
    return with_fuller_preview(result, rows) if rows.x.size > MOST_ROWS else result


def fit_arrays(spec: Specification, arrays: Arrays, threads: int | None = None) -> Fit:
    """What `fit` gives for arrays that need no choice of columns or rows."""
    given = tuple(map(arrays.get, ("x", "y", "weights", "sigma")))
    return fit_rows(*spec.bind(arrays), threads, given)
