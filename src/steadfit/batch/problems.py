"""Many problems as users hold them: stacked in arrays, in ragged lists, or as groups of a table."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from steadfit.data.arrays import Floats, as_columns, as_floats, as_numbers, as_points, as_response
from steadfit.errors import InputError
from steadfit.inputs.selection import Selection, among_rows, sees_all_rows, table_of_arrays
from steadfit.io.columns import Key
from steadfit.io.rows import grouping, rows_where
from steadfit.problem.specification import Arrays, taken
from steadfit.results.fit import Fit
from steadfit.results.fits import Roster
from steadfit.streams.opening import is_dask


def annotate(roster: Roster, number: int, fit: Fit) -> Fit:
    """The fit of a problem's chosen rows, as one of its rows in the input."""
    if roster.numbers is None or roster.given_edges is None:
        return fit
    numbers = roster.numbers[roster.rows(number, number + 1)]
    if roster.keys:
        return fit._with(_row_numbers=numbers)
    start, stop = roster.given_edges[number : number + 2].tolist()
    return among_rows(fit, numbers - start, stop - start)


class Problems:
    """The data of the problems on a roster."""

    roster: Roster

    def take(self, first: int, last: int) -> Arrays:
        """The rows of a run of problems, end to end."""
        raise NotImplementedError

    def within(self, model: Any, where: Any, is_all: bool = True) -> "Runs":
        """The same problems with only the rows that `where` lets through."""
        roster = self.roster
        arrays = self.take(0, roster.size)
        if not isinstance(where, Mapping):
            where = self._flat_mask(where)
        table = table_of_arrays(model, arrays["x"], arrays.get("y"))
        kept = np.flatnonzero(rows_where(table, where, is_all))
        if "y" in arrays and sees_all_rows(model, len(table.names) - 1):
            y = np.full(len(table), np.nan, arrays["y"].dtype)
            y[kept] = arrays["y"][kept]
            return Runs(arrays | {"y": y}, roster)
        edges = np.searchsorted(kept, roster.edges)
        return Runs(
            taken(arrays, kept),
            roster._replace(edges=edges, numbers=kept, given_edges=roster.edges),
        )

    def _flat_mask(self, where: Any) -> Any:
        if not self.roster.is_stack:
            return np.concatenate(where) if is_ragged(where) else where
        whole = (*self.roster.shape, self.roster.edges.item(1))
        if not _spreads(np.shape(where), whole):
            raise InputError(f"where has shape {np.shape(where)}, which does not suit {whole}.")
        return np.broadcast_to(where, whole).ravel()


class Stack(Problems):
    """Problems of one size along the leading axes of arrays, converted a run at a time."""

    def __init__(self, x: Any, y: Any, options: Arrays, dims: int | None) -> None:
        arrays = {name: _as_array(value, name) for name, value in ({"x": x} | options).items()}
        x = arrays["x"]
        if dims is None:
            arrays["y"] = y = _as_array(y, "y")
            whole = y.shape
            if y.ndim < 2:
                raise InputError(
                    f"y needs a row of values for each problem, shape (..., n), not {y.shape}. "
                    "For one problem call fit, and for groups in a table give by=."
                )
            tail = () if _spreads(x.shape, whole) and x.shape[-1:] == whole[-1:] else x.shape[-1:]
            if x.shape[-1 - len(tail) :][:1] != whole[-1:]:
                raise InputError(
                    f"y has shape {whole}, so x needs shape {whole[-1:]} or {whole}, with a last "
                    f"axis added if it has several columns, but it has {x.shape}. The points of a "
                    "problem run along y's last axis: numpy.moveaxis puts them there."
                )
        else:
            if x.ndim < 3 or x.shape[-1] != (dims or x.shape[-1]):
                raise InputError(
                    f"These shapes need points of shape (problems, n, {dims or 'd'}) or a list of "
                    f"arrays, not {x.shape}. For one problem call fit, and for groups give by=."
                )
            whole, tail = x.shape[:-1], x.shape[-1:]
        edges = np.arange(math.prod(whole[:-1]) + 1) * whole[-1]
        self.roster, self._size = Roster(whole[:-1], edges, True), whole[-1]
        self.arrays: Arrays = {}
        for name, array in arrays.items():
            is_wide = name in ("x", "normals") or (name == "x_sigma" and array.shape[-1:] == tail)
            wanted = whole + tail * is_wide
            if not _spreads(array.shape, wanted):
                raise InputError(
                    f"{name} has shape {array.shape}, which does not broadcast to {wanted}. "
                    "For one value to a problem, add a last axis of length 1."
                )
            self.arrays[name] = np.broadcast_to(array, wanted)

    def take(self, first: int, last: int) -> Arrays:
        index: Any = slice(first, last)
        shape = self.roster.shape
        if len(shape) > 1:
            index = np.unravel_index(np.arange(first, last), shape)
        rows, axes = (last - first) * self._size, len(shape) + 1
        if last == first + 1:  # the only index that Dask's arrays are given
            index = np.unravel_index(first, shape)
        return {
            name: as_numbers(array[index], name).reshape(rows, *array.shape[axes:])
            for name, array in self.arrays.items()
        }


def _as_array(value: Any, name: str) -> Any:
    if is_dask(value):
        return value
    is_plain = isinstance(value, np.ndarray) and not np.ma.isMaskedArray(value)
    return np.asarray(value) if is_plain else as_numbers(value, name)


def _spreads(shape: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    pairs = zip(shape[::-1], whole[::-1], strict=False)
    return len(shape) <= len(whole) and all(size in (1, wanted) for size, wanted in pairs)


class Runs(Problems):
    """Problems of any sizes, whose rows lie end to end."""

    def __init__(self, arrays: Arrays, roster: Roster) -> None:
        self._arrays, self.roster = arrays, roster

    def take(self, first: int, last: int) -> Arrays:
        return taken(self._arrays, self.roster.rows(first, last))


def is_ragged(value: Any) -> bool:
    """Whether this is a list of problems that do not stack into one array."""
    if not isinstance(value, list | tuple) or not all(hasattr(v, "__len__") for v in value):
        return False
    is_odd = any(np.ma.isMaskedArray(one) or getattr(one, "ndim", 0) == 3 for one in value)
    return is_odd or len(set(map(len, value))) > 1


def from_lists(x: Any, y: Any, options: Arrays, dims: int | None) -> Runs:
    """Problems from lists with an array for each."""
    count = len(x if y is None else y)
    given = {"x": x} | ({} if y is None else {"y": y}) | options
    for name, items in given.items():
        if not hasattr(items, "__len__") or len(items) != count:
            raise InputError(f"{name} needs an item for each of the {count} problems.")
    parts: dict[str, list[Floats]] = {name: [] for name in given}
    for k, items in enumerate(zip(*given.values(), strict=True)):
        try:
            for name, array in _checked(dict(zip(given, items, strict=True)), dims).items():
                parts[name].append(array)
        except InputError as error:
            raise InputError(f"Problem {k}: {error}") from None
    arrays = {}
    for name, items in parts.items():
        filled = [item for item in items if len(item)] or items
        if len({item.shape[1:] for item in filled}) > 1:
            raise InputError(f"{name} must have the same number of columns in every problem.")
        arrays[name] = np.concatenate(filled)
    return Runs(arrays, Roster((count,), np.cumsum([0, *map(len, parts["x"])])))


def _checked(given: Arrays, dims: int | None) -> Arrays:
    x = as_floats(given.pop("x"), "x")
    if dims is None:
        x = as_columns(x)
        arrays = {"x": x, "y": as_response(given.pop("y"), len(x), may_be_complex=True)}
    else:
        x = as_points(x, dims or x.shape[-1], "shape") if x.size else np.empty((0, dims))
        arrays = {"x": x}
    for name, value in given.items():
        array = as_floats(value, name)
        if array.ndim and len(array) != len(x):
            raise InputError(f"{name} needs a value for each of the {len(x)} rows.")
        arrays[name] = array if array.ndim else np.full(len(x), array)
    return arrays


def from_groups(chosen: Selection, options: Arrays, by: Sequence[Key]) -> Runs:
    """Problems from the groups of a table's rows, in order of first appearance."""
    assert chosen.table is not None
    keys, order, edges = grouping(chosen.table, by, chosen.kept)
    arrays = {}
    for name, value in ({"x": chosen.x, "y": chosen.y} | options).items():
        if value is not None:
            array = as_numbers(value, name)
            if len(array) != len(order):
                raise InputError(f"{name} needs a value for each of the {len(order)} rows.")
            arrays[name] = array[order]
    numbers = order if chosen.kept is None else chosen.kept[order]
    roster = Roster(
        (len(edges) - 1,), edges, False, keys, numbers, np.array([0, len(chosen.table)])
    )
    return Runs(arrays, roster)
