"""The rows of many problems end to end, each checked and prepared as `fit` would its own."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.data.arrays import Floats, Rows
from steadfit.errors import InputError
from steadfit.models.family import Family
from steadfit.problem.specification import Arrays, Specification, taken

_OF_ROWS = "weights", "sigma", "x_sigma", "xy_correlation"  # the options that bear on the rows


def blank(arrays: Arrays) -> Arrays:
    """The same x, with every other value missing, which no check refuses."""
    return {
        name: a if name == "x" else np.full(a.shape, np.nan, a.dtype) for name, a in arrays.items()
    }


def _plain_rows(spec: Specification, arrays: Arrays) -> Rows:
    """The rows with no columns of the model's own."""
    arrays = arrays | {"y": arrays["y"].real} if "y" in arrays else arrays
    options = {name: spec.options[name] for name in _OF_ROWS if name in spec.options}
    model = "linear" if "y" in arrays else spec.model
    return spec._replace(model=model, options=options).bind(arrays)[1]


def refusal(spec: Specification, arrays: Arrays) -> InputError | None:
    """What `fit` has against the values in one problem's rows, if anything."""
    try:
        _plain_rows(spec, arrays)
    except InputError as error:
        return error.with_traceback(None)
    return None


def _own_columns(family: Family, x: Floats, edges: NDArray[np.intp]) -> Floats | None:
    """A basis' functions see one problem's x at a time, since they may depend on all of it."""
    parts, last = list[Any](), None
    for start, stop in itertools.pairwise(edges.tolist()):
        if start < stop:
            is_same = last is not None and np.array_equal(x[start:stop], last)
            parts.append(parts[-1] if is_same else family.extra_columns(last := x[start:stop]))
    return np.concatenate(parts) if parts and parts[0] is not None else None


def batch_rows(
    spec: Specification, family: Family, arrays: Arrays, edges: NDArray[np.intp]
) -> tuple[Rows, dict[int, InputError]]:
    """The rows, and the errors of the problems that are refused, whose rows become missing."""
    refused: dict[int, InputError] = {}
    try:
        rows = _plain_rows(spec, arrays)
    except InputError:
        arrays = {name: array.copy() for name, array in arrays.items()}
        for k, span in enumerate(itertools.pairwise(edges.tolist())):
            own = taken(arrays, slice(*span))
            if error := refusal(spec, own):
                refused[k] = error
                for array in own.values():
                    array[:] = np.nan
        rows = _plain_rows(spec, arrays)
    if not family.is_static and rows.extra is None:
        rows = rows._replace(extra=_own_columns(family, rows.x, edges))
    return rows, refused
