"""Categorical columns as indicator (dummy) variables, each named as in `site[Bern]`."""

import re

import numpy as np
from numpy.typing import NDArray

from steadfit.errors import InputError, suggestion
from steadfit.io.table import Table

MOST_INDICATOR_VALUES = 1 << 28  # a budget: 2 GB, as the rows times the levels


def is_categorical(table: Table, key: str | int) -> bool:
    """Whether a column holds text, or a frame declares it categorical."""
    name = table.find(key)
    column = table.columns[name] if name else None
    return column is not None and (column.values is None or column.levels is not None)


def level_name(name: str, level: str) -> str:
    """The name of a level's indicator."""
    return f"{name}[{level}]"


def split_level(table: Table, key: str) -> tuple[str, str] | None:
    """The column and the level, if the key is no column but names an indicator."""
    if key.endswith("]") and key not in table:
        for bracket in re.finditer(r"\[", key):
            if name := table.find(key[: bracket.start()]):
                return name, key[bracket.end() : -1]
    return None


def levels_of(table: Table, key: str | int, rows: NDArray[np.intp] | None = None) -> list[str]:
    """The levels that occur in these rows: in a frame's declared order, or else sorted."""
    cells = table.text(key)
    present = set(cells if rows is None else cells[rows]) - {""}
    declared = table.columns[table._name(key)].levels or ()
    return [level for level in declared if level in present] + sorted(present.difference(declared))


def indicator(table: Table, name: str, level: str) -> NDArray[np.float64]:
    """1 where a column has this level, 0 where it has another, and NaN where it is empty."""
    cells = table.text(name)
    return np.where(cells == "", np.nan, cells == level)


def check_level(table: Table, key: str) -> None:
    """Refuse an indicator of a level that no row has, which is likely to be misspelt."""
    name, level = split_level(table, key) or ("", "")
    if name and level not in (levels := levels_of(table, name)):
        raise InputError(
            f"No row has {name!r} equal to {level!r}. It holds {table.listing(levels)}."
            f"{suggestion(level, levels)}"
        )


def indicator_names(table: Table, key: str | int, rows: NDArray[np.intp] | None) -> list[str]:
    """Treatment coding: an indicator for each level but the first, which the intercept takes."""
    name, levels = table._name(key), levels_of(table, key, rows)
    count = len(table) if rows is None else len(rows)
    if len(levels) < 2:
        held = f"only {levels[0]!r}" if levels else "no values"
        raise InputError(f"Column {name!r} holds {held}, so it has no effect to fit. Leave it out.")
    if len(levels) == count > 2 or len(levels) * count > MOST_INDICATOR_VALUES:
        raise InputError(
            f"Column {name!r} holds text such as {levels[0]!r}, with {len(levels):,} levels in "
            f"{count:,} rows: too many to fit one coefficient for each. "
            f"The numeric columns are: {table.listing(table.numeric_names) or 'none'}."
        )
    return [level_name(name, level) for level in levels[1:]]
