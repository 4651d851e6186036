"""Formulas that name a table's columns, such as "rate = Vm*conc/(K+conc)", as formulas in x."""

import dataclasses
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from steadfit.errors import InputError
from steadfit.io import Table
from steadfit.io.columns import Key, name_of
from steadfit.io.expressions import with_placeholders
from steadfit.models.curves.formula import Formula, columns_named, names_in
from steadfit.models.registry import resolve

_RESPONSE = re.compile(r"([^=~<>!]+)(?:=(?!=)|~)(.*)", re.DOTALL)
_VARIABLE = re.compile(r"(?<![\w.])x[0-9]*(?![\w.])")


def formula_text(model: Any) -> str | None:
    """The text of a model that is a formula, or that may be one once its columns are known."""
    if not isinstance(model, str):
        return model.text if isinstance(model, Formula) else None
    try:
        return model if isinstance(resolve(model), Formula) else None
    except InputError:
        return model if re.search(r"[-+*/^(=~`]", model) else None


class ColumnFormula(NamedTuple):
    """A formula with a placeholder for each column that it names."""

    text: str
    columns: dict[str, str]  # by placeholder
    response: str | None  # the column or the expression before "=" or "~"
    variables: int  # how many columns it takes as x, or as x1, x2, ...

    def in_x(self, model: Any, table: Table, given: list[Key]) -> tuple[Any, list[Key]]:
        """The model in x or x1, x2, ..., and their columns: those `given`, and then its own."""
        keys = [name_of(table, key) for key in given]
        if not self.variables and (unused := set(keys) - set(self.columns.values())):
            raise InputError(
                f"The formula does not use {min(unused)!r}, which is given as x. "
                "Write that name in it, or x."
            )
        keys += [key for key in self.columns.values() if key not in keys]
        text = self.text if len(keys) == 1 else re.sub(r"(?<![\w.])x(?![\w.])", "x1", self.text)

        def variable(match: re.Match[str]) -> str:
            return "x" if len(keys) == 1 else f"x{keys.index(self.columns[match[0]]) + 1}"

        text = re.sub(r"(?<!\w)\((_column\d+)\)", r"\1", text)  # a comparison needed the brackets
        text = re.sub(r"_column\d+", variable, text)
        return text if isinstance(model, str) else dataclasses.replace(model, text=text), [*keys]


def find_columns(
    model: Any, table: Table, y: list[Key] | None, parameters: Collection[str]
) -> ColumnFormula | None:
    """The columns that a formula names; None if the model names none.

    In a formula with no x, every column's name stands for that column, but for y's and those that
    are known to be `parameters`. Beside x, a column must be in backquotes or compared with a word.
    """
    text, response = formula_text(model), None
    if text is None:
        return None
    if (sides := _RESPONSE.fullmatch(text)) and sides[1].strip() != "y":
        response, text = sides[1].strip(), sides[2]
    excluded = {name_of(table, key) for key in y or [response or "y"]}
    names = [name for name in table.names if name not in excluded and name not in parameters]
    others = [name for name in names if not _VARIABLE.fullmatch(name)]
    plain, columns = with_placeholders(table, text, others, ignores_case=False)
    if _VARIABLE.search(plain):
        plain, columns = with_placeholders(table, text, [], ignores_case=False)
    if not columns and response is None:
        return None
    return ColumnFormula(plain, columns, response, columns_named(names_in(plain)))
