"""Which columns of a table a call fits, and the model in terms of them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadfit.errors import InputError
from steadfit.inputs.formulas import ColumnFormula, find_columns, formula_text
from steadfit.io import Table
from steadfit.io.columns import Key, choose_columns
from steadfit.io.expressions import names_in
from steadfit.io.levels import check_level, indicator_names, is_categorical, levels_of, split_level
from steadfit.io.notes import Loss
from steadfit.models.curves.formula import Formula
from steadfit.models.curves.linear import Linear
from steadfit.models.family import Family
from steadfit.models.registry import resolve


class NeedsAllRowsError(InputError):
    """The columns cannot be chosen from the first rows of a stream."""


class Choice(NamedTuple):
    """The model, its columns with y last, and what the user should hear of the choice."""

    model: Any
    keys: list[Key]
    notes: list[str]
    passed_over: set[str]  # text columns that might have been chosen, had they held numbers


def keys_in(value: Any) -> list[Key] | None:
    """The columns that an argument names; None if it holds values instead."""
    items = list(value) if isinstance(value, list | tuple | range) else [value]
    is_key = all(isinstance(item, str | int | np.integer) for item in items)
    return items if items and is_key else None


def shape_dims(model: Any) -> int | None:
    """The number of coordinates of a shape, or of a list of them; None for a curve."""
    first = model[0] if isinstance(model, list | tuple) and model else model
    try:
        resolved = resolve(first)
    except InputError:
        if formula_text(first) is None:
            raise
        return None  # its variables may be columns
    return resolved.kernels.dims if isinstance(resolved, Family) else None


def may_name_columns(model: Any) -> bool:
    """Whether a model is a formula that is not plainly one in x."""
    text = formula_text(model)
    try:
        return text is not None and not Formula(text).columns
    except InputError:
        return True


def _named(x: Any, y: Any, columns: Any) -> tuple[list[Key] | None, ...]:
    """The keys in each of these arguments."""
    x_keys, y_keys, keys = keys_in(x), keys_in(y), keys_in(columns)
    for name, value, found in ("x", x, x_keys), ("y", y, y_keys), ("columns", columns, keys):
        if value is not None and found is None:
            raise InputError(
                f"With a table, {name} names columns, by name, position or expression. "
                f"Put the values in the table, or pass arrays alone."
            )
    if keys and (x_keys or y_keys):
        raise InputError("Name the columns once: with x and y, or with columns.")
    if y_keys and len(y_keys) > 1:
        raise InputError(f"y is one column, not {len(y_keys)}. Fit each in turn.")
    return x_keys, y_keys, keys


def _of_shape(table: Table, dims: int, named: list[Key], taken: list[Key]) -> list[Key]:
    if dims == 0:  # a user's shape takes its number of coordinates from the data
        dims = len(named) or (3 if "z" in table or len(table.numeric_names) == 3 else 2)
    keys = named or choose_columns(table, dims, taken)
    if len(keys) != dims:
        raise InputError(
            f"This shape needs {dims} columns, not {len(keys)}. "
            f"Name them with columns (--columns) from: {table.listing(table.numeric_names)}."
        )
    return keys


def _of_formula(
    model: Any,
    formula: ColumnFormula,
    table: Table,
    x: list[Key] | None,
    y: list[Key] | None,
    taken: list[Key],
) -> tuple[Any, list[Key]]:
    if y and formula.response and table.find(y[0]) != table.find(formula.response):
        raise InputError(f"The formula is for {formula.response!r}, but y is {y[0]!r}. Give one.")
    y = y or ([formula.response] if formula.response else None)
    own: list[Key] = list(formula.columns.values())
    if formula.variables and not (x and y):
        *x, last = choose_columns(table, formula.variables + 1, taken + own, (x, y, False))
        y = [last]
    model, keys = formula.in_x(model, table, x or [])
    return model, keys + (
        y or choose_columns(table, len(keys) + 1, taken, (keys, None, False))[-1:]
    )


def _unused_text(table: Table, used: list[Key], is_all_others: bool) -> list[str]:
    """A note on each text column that `linear` leaves out; a warning if it looks like a factor."""
    notes: list[str] = []
    drawn = {name for key in used for name in names_in(table, key)}
    for name in table.names:
        if name not in drawn and name not in table.numeric_names:
            note = f"Column {name!r} holds text and is not fitted. Name it in x to fit its levels."
            is_factor = is_all_others and 1 < len(levels_of(table, name)) <= len(table) / 2
            notes.append(Loss(note) if is_factor else note)
    return notes


def _check_whole(is_head: bool, key: Key) -> None:
    if is_head:
        raise NeedsAllRowsError(
            f"The levels of {key!r} are known only from all the rows. Call compute() first."
        )


def choose_keys(
    model: Any,
    table: Table,
    given: tuple[Any, Any, Any],
    taken: list[Key],
    options: Mapping[str, Any],
    rows: NDArray[np.intp] | None,
    is_head: bool,
) -> Choice:
    """Choose from what is `given` as x, y and columns. `taken` are columns with another role.

    A categorical x of `linear` becomes an indicator for each level in `rows` but the first.
    """
    x, y, columns = _named(*given)
    text = set(table.names).difference(table.numeric_names)
    if (dims := shape_dims(model)) is not None:
        named = columns or [*(x or []), *(y or [])]
        return Choice(model, _of_shape(table, dims, named, taken), [], set() if named else text)
    if columns is not None:
        if len(columns) < 2:
            raise InputError("A curve needs at least two columns: x, then y.")
        x, y = columns[:-1], columns[-1:]
    steering = (options.get(name) for name in ("start", "fixed", "bounds"))
    parameters = [name for values in steering if isinstance(values, Mapping) for name in values]
    if formula := find_columns(model, table, y, parameters):
        model, keys = _of_formula(model, formula, table, x, y, taken)
        for key in keys:
            if split_level(table, str(key)):
                _check_whole(is_head, key)
                check_level(table, str(key))
        return Choice(model, keys, [], set())
    curve = resolve(model[0] if isinstance(model, list | tuple) and model else model)
    is_linear, count = isinstance(curve, Linear), getattr(curve, "columns", 1)
    keys = x + y if x and y else choose_columns(table, count + 1, taken, (x, y, is_linear))
    notes = _unused_text(table, keys + taken, y is not None) if is_linear and x is None else []
    if is_linear:
        expanded: list[Key] = []
        for key in keys[:-1]:
            is_factor = is_categorical(table, key)
            _check_whole(is_head and is_factor, key)
            expanded += indicator_names(table, key, rows) if is_factor else [key]
        keys = [*expanded, keys[-1]]
    return Choice(model, keys, notes, set() if x and y else text)
