"""The x for a prediction, from a table with the columns that a fit was made on."""

from collections.abc import Mapping, Sequence
from typing import Any

from steadfit.errors import InputError
from steadfit.io.columns import stacked
from steadfit.io.expressions import names_in
from steadfit.io.levels import levels_of
from steadfit.io.reading import as_table
from steadfit.io.table import Table


def by_name(x: Any, names: Sequence[str], levels: Mapping[str, Sequence[str]]) -> Any:
    """The named columns, if x is a table that has them all; any other x as it is.

    `levels` are those that each categorical column had in the fit.
    """
    if not (names and (isinstance(x, Mapping | Table) or hasattr(type(x), "columns"))):
        return x
    table = as_table(x)
    if hasattr(type(x), "columns") and not all(names_in(table, name) for name in names):
        return x  # a frame with other names is taken by position
    for name, known in levels.items():
        if unknown := set(levels_of(table, name)).difference(known):
            raise InputError(
                f"Column {name!r} has the level {min(unknown)!r}, and the fit knows only "
                f"{table.listing(known)}."
            )
    return stacked(table, names)
