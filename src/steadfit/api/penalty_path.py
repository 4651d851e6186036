"""`penalty_path`: how a curve's parameters change with the strength of a penalty."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit.data.arrays import as_floats
from steadfit.errors import InputError
from steadfit.inputs.selection import select
from steadfit.methods.choices import Method
from steadfit.methods.registry import resolve_method
from steadfit.problem.cross_validation import Scores, Sweep, paired, validate
from steadfit.problem.options import make_task
from steadfit.problem.penalties import CV, PenalisedTask, check_penalty
from steadfit.problem.rows import prepare_rows
from steadfit.results.path import PenaltyPath
from steadfit.runtime.threads import count_threads

_OPTIONS = "weights", "sigma", "x_sigma", "start", "fixed", "bounds"


def _swept(given: dict[str, Any]) -> str:
    """The name of the penalty that varies."""
    varied = [name for name, value in given.items() if isinstance(value, str) or np.ndim(value)]
    varied = varied or [name for name, value in given.items() if value is None][:1]
    if len(varied) != 1:
        raise InputError(
            'A path varies one penalty. Give it as a list of values or "cv", and the other as a '
            "number or not at all."
        )
    return varied[0]


def penalty_path(
    model: Any,
    x: Any = None,
    y: Any = None,
    *,
    l1: ArrayLike | str | None = None,
    l2: ArrayLike | str | None = None,
    method: str | Method = "auto",
    data: Any = None,
    columns: Sequence[str | int] | None = None,
    where: Mapping[Any, Any] | ArrayLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    **options: Any,
) -> PenaltyPath:
    """Fit a curve at each strength of a penalty, and cross-validate each.

    Parameters
    ----------
    model, x, y, method, data, columns, where, seed, threads
        As for `fit`.
    l1, l2 : list of float, "cv" or float, optional
        The one that varies is a list of values, or "cv" for a range that suits the data. The
        other may be a number. By default l1 varies.
    **options
        `weights`, `sigma`, `x_sigma`, `start`, `fixed` and `bounds`, as for `fit`.

    Returns
    -------
    PenaltyPath

    Examples
    --------
    >>> path = penalty_path("linear", [-2, -1, 0, 1, 2], [-4, -2, 0, 2, 4], l1=[40, 20, 10])
    >>> path.params["slope"].round(9), path.best
    (array([0. , 1. , 1.5]), 10.0)
    """
    for name in options.keys() - _OPTIONS:
        raise TypeError(f"penalty_path() got an unexpected keyword argument {name!r}")
    given: dict[str, Any] = {"l1": l1, "l2": l2}
    name, threads = _swept(given), count_threads(threads)
    asked, given[name] = given[name], CV
    options = {key: value for key, value in options.items() if value is not None}
    chosen = select(model, x, y, data=data, columns=columns, where=where, options=options)
    family, rows = prepare_rows(model, chosen.x, chosen.y)
    task, rows = make_task(family, rows, resolve_method(method), seed, chosen.options | given)
    assert isinstance(task, PenalisedTask)
    is_open = asked is None or (isinstance(asked, str) and check_penalty(name, asked) == CV)
    if not is_open:
        asked = [check_penalty(name, value) for value in as_floats(asked, name).ravel().tolist()]
        if not asked:
            raise InputError(f'{name} is empty. List some values, or pass "cv".')

    def score() -> Scores:
        values = sweep.grid(name) if is_open else np.sort(asked)[::-1]
        pairs = paired(values, task.l2) if name == "l1" else paired(task.l1, values)
        return sweep.score(pairs, may_stop=is_open)

    with task.within_range(rows):
        sweep = Sweep(task, rows, threads)
        scores = validate(sweep, score)
        values = sweep.values(paired(scores.l1, scores.l2))
    return PenaltyPath(name, *scores, task.family, values, task.spared, chosen.names)
