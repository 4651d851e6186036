"""Which rows of a table are fitted: `where`, and groups."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.errors import InputError, suggestion
from steadfit.io.cells import Options
from steadfit.io.columns import Key, column_values, name_of
from steadfit.io.frames import from_columns
from steadfit.io.notes import MOST_EXAMPLES, quoted
from steadfit.io.table import LARGEST_EXACT_INTEGER, Table, number_text


class NoRowsError(InputError):
    """`where` lets no row through."""


def is_text(table: Table, key: Key) -> bool:
    """Whether a column holds labels and no numbers."""
    name = table.find(key)
    return name is not None and name not in table.numeric_names


def _number(value: Any, key: Key) -> float:
    """A limit or a value as the columns hold it: a date or a time is in seconds."""
    if isinstance(value, int | float | np.floating):
        return float(value)
    cell = from_columns([(key, np.array([value]))], Options())
    if not cell.numeric_names:
        raise InputError(f"where compares {key!r} with {value!r}, which is no number or date.")
    return float(cell[0][0])


def _large_integers(table: Table, key: Key) -> NDArray[Any] | None:
    """A column of whole numbers as it is stored or written, if float64 would round some."""
    name = table.find(key)
    values = table.columns[name].values if name else None
    if not name or values is None or not (np.abs(table[name]) >= LARGEST_EXACT_INTEGER).any():
        return None
    if values.dtype.kind in "iu":
        return values
    cells = table.text(name) if table.columns[name].verbatim else ()
    if not len(cells) or not all(re.fullmatch(r"[-+]?\d+|", cell) for cell in cells):
        return None
    return np.array([int(cell) if cell else math.nan for cell in cells], object)


def _compared(table: Table, key: Key, given: Sequence[Any]) -> tuple[NDArray[Any], Any]:
    """A column's values and some given ones, in a type in which they compare exactly."""
    is_whole = [re.fullmatch(r"\s*[-+]?\d+\s*", str(value)) for value in given]
    exact = _large_integers(table, key) if any(is_whole) else None
    if exact is None:
        return column_values(table, key), _as_stored(table, key, [_number(v, key) for v in given])
    pairs = zip(given, is_whole, strict=True)
    return exact, [int(value) if whole else _number(value, key) for value, whole in pairs]


def _as_stored(table: Table, key: Key, numbers: Sequence[float]) -> NDArray[Any]:
    """Numbers rounded as the column's own are, so that 0.1 equals a float32 0.1."""
    name = table.find(key)
    is_single = name and getattr(table.columns[name].values, "dtype", None) == np.float32
    with np.errstate(over="ignore"):
        return np.array(numbers, np.float32 if is_single else float)


def _in_range(table: Table, key: Key, limits: tuple[Any, ...], is_all: bool) -> NDArray[np.bool_]:
    if len(limits) != 2:
        raise InputError(f"A range in where is (low, high), not {limits!r}. Put values in a list.")
    ends = zip(limits, (-math.inf, math.inf), strict=True)
    values, (low, high) = _compared(table, key, [far if v is None else v for v, far in ends])
    if low > high:
        raise InputError(f"The range of {key!r} in where runs backwards: put the low end first.")
    with np.errstate(invalid="ignore"):
        inside = (values >= low) & (values <= high)
    if is_all and not inside.any():
        values = column_values(table, key)
        span = f"{np.fmin.reduce(values):.10g} to {np.fmax.reduce(values):.10g}"
        raise NoRowsError(
            f"No row has {key!r} from {low:.10g} to {high:.10g}: it runs from {span}. Change where."
        )
    return inside


def _among(table: Table, key: Key, wanted: list[Any], is_all: bool) -> NDArray[np.bool_]:
    name = table.find(key)
    has_labels = name is not None and (is_text(table, key) or table.columns[name].verbatim)
    cells = table.text(key) if has_labels else np.array([], object)
    found, labels = np.zeros(len(table), bool), dict.fromkeys(cells)
    for value in wanted:
        label = value.strip() if isinstance(value, str) else str(value)
        if label in labels or is_text(table, key):
            matches = cells == label if label in labels else np.zeros(1, bool)
        else:
            values, (number,) = _compared(table, key, [value])
            matches = values == number
        if is_all and not matches.any():
            held = list(labels) or list(map(number_text, np.unique(column_values(table, key))))
            shown = ", ".join(map(quoted, held[:MOST_EXAMPLES]))
            hint = suggestion(label, labels) if labels else " A range is (low, high), or low:high."
            raise NoRowsError(
                f"No row has {key!r} equal to {value!r}. It holds {shown}"
                f"{' and more' * (len(held) > MOST_EXAMPLES)}.{hint}"
            )
        found |= matches
    return found


def rows_where(table: Table, where: Any, is_all: bool = True) -> NDArray[np.bool_]:
    """One boolean for each row, from a mask or from conditions by column.

    A condition is a range `(low, high)` with its ends included, a value, or a list of values.
    If the table `is_all` the data, a condition that no row meets is an error.
    """
    if not isinstance(where, Mapping):
        mask = np.asarray(where)
        if mask.dtype != bool or mask.shape != (len(table),):
            raise InputError(
                f'where is a dict such as {{"x": (0, 5)}}, or one boolean for each of the '
                f"{len(table)} rows, not {where!r:.60}."
            )
        kept = mask
    else:
        kept = np.ones(len(table), bool)
        for key, condition in where.items():
            if isinstance(condition, tuple):
                kept &= _in_range(table, key, condition, is_all)
            else:
                is_many = isinstance(condition, list | set | frozenset | range | np.ndarray)
                kept &= _among(table, key, list(condition) if is_many else [condition], is_all)
    if is_all and not kept.any():
        raise NoRowsError("No row meets all the conditions of where. Loosen one of them.")
    return kept


def _codes(table: Table, key: Key) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """A column's distinct values, and each row's place among them."""
    name = table.find(key)
    column = table.columns[name] if name else None
    if column is None:
        return np.unique(column_values(table, key), return_inverse=True)
    if not (column.values is None or column.verbatim or column.doubt):
        return np.unique(column.values, return_inverse=True)
    cells = table.text(key).tolist()
    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    return np.array(list(places), object), np.fromiter(map(places.get, cells), np.intp, len(cells))


def grouping(
    table: Table, by: Sequence[Key], kept: NDArray[np.intp] | None = None
) -> tuple[dict[str, NDArray[Any]], NDArray[np.intp], NDArray[np.intp]]:
    """The groups of all rows, or of those `kept`, in order of first appearance.

    Returns each column's value for each group; the rows, group by group, as places in `kept`;
    and the edges between the groups among those.
    """
    columns = {name_of(table, key): _codes(table, key) for key in by}
    rows = slice(None) if kept is None else kept
    codes = np.zeros(len(table), np.intp)[rows]
    for distinct, index in columns.values():
        joined = codes * len(distinct) + index[rows]
        _, firsts, codes = np.unique(joined, return_index=True, return_inverse=True)
    codes = np.argsort(np.argsort(firsts))[codes]
    firsts.sort()
    keys = {name: distinct[index[rows][firsts]] for name, (distinct, index) in columns.items()}
    return keys, np.argsort(codes, kind="stable"), np.append(0, np.cumsum(np.bincount(codes)))


def groups(table: Table, by: Sequence[Key]) -> Iterator[tuple[dict[str, Any], NDArray[np.intp]]]:
    """Each group's values and row numbers, in order of first appearance.

    A value is text, a number, or None for an empty cell, which forms a group like any other.
    """
    keys, order, edges = grouping(table, by)
    values = zip(*(column.tolist() for column in keys.values()), strict=True)
    for labels, rows in zip(values, np.split(order, edges[1:-1]), strict=False):
        yield dict(zip(keys, map(_label, labels), strict=True)), rows


def _label(value: Any) -> Any:
    if value == "" or value != value:
        return None
    return int(value) if isinstance(value, float) and value.is_integer() else value
