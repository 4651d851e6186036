"""A call's model, method and options, apart from its data: what goes to another process."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from steadfit.data.arrays import Rows
from steadfit.methods.choices import Method
from steadfit.models.family import Family
from steadfit.problem.options import make_task
from steadfit.problem.rows import PER_ROW, prepare_rows
from steadfit.problem.task import Task

#: x, a curve's y, and the options that have a value for each row, by name.
Arrays = dict[str, Any]


def split_options(options: Mapping[str, Any], columns: int = 1) -> tuple[Arrays, dict[str, Any]]:
    """The options that hold values for rows, and the others, where x has so many columns."""
    per_row = {
        name: value
        for name, value in options.items()
        if name in PER_ROW and (isinstance(value, list | tuple) or np.ndim(value))
    }
    if columns > 1 and np.shape(per_row.get("x_sigma", 0.0)) == (columns,):
        del per_row["x_sigma"]
    return per_row, {name: value for name, value in options.items() if name not in per_row}


def taken(arrays: Arrays, index: Any) -> Arrays:
    """Some rows of each array."""
    return {name: array[index] for name, array in arrays.items()}


class Specification(NamedTuple):
    """How to fit. `options` are those that have no value for each row."""

    model: Any
    method: Method
    seed: int
    options: dict[str, Any]

    def bind(self, arrays: Arrays, family: Family | None = None) -> tuple[Task, Rows]:
        """The task and the rows that `fit` would make of these data.

        With the model's `family`, x and y are taken to be checked already.
        """
        options = self.options | arrays
        rows = Rows(options.pop("x"), options.pop("y", None))
        if family is None:
            family, rows = prepare_rows(self.model, rows.x, rows.y)
        return make_task(family, rows, self.method, self.seed, options)
