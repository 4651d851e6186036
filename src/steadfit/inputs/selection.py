"""`data=`, `columns=` and `where=`: from a file or a frame to the arrays that are fitted.

An entry point calls `select` when `is_plain` is false, fits the selection's `x`, `y` and
`options`, and passes each result through `Selection.annotate`.
"""

import contextlib
import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.data.arrays import Floats, as_columns, as_floats, as_points, as_response
from steadfit.errors import InputError
from steadfit.io import Table, as_table, read
from steadfit.io.columns import Key, choose_columns, column_values, name_of
from steadfit.io.image import pixels_of
from steadfit.io.rows import rows_where
from steadfit.io.table import DATE_UNIT, POINT_NAMES, Column, unique_names
from steadfit.models.family import Family
from steadfit.models.registry import resolve
from steadfit.problem.rows import PER_ROW
from steadfit.results.fit import Fit


@dataclasses.dataclass(frozen=True)
class Selection:
    """The rows and columns to fit, and where they came from.

    Attributes
    ----------
    x, y, options
        What to pass on. For a shape `x` is the points or an image, and `y` is None.
    names : tuple of str
        Of the columns, y last.
    table : Table or None
        All the input rows, if they came as a table.
    kept : ndarray or None
        The numbers of the table's rows that `where` let through; None for all.
    numbers : ndarray or None
        For a group, the numbers of its rows in the table that it was taken from.
    """

    x: Any
    y: Any
    options: dict[str, Any]
    names: tuple[str, ...] = ()
    table: Table | None = None
    kept: NDArray[np.intp] | None = None
    numbers: NDArray[np.intp] | None = None
    model: Any = None
    warnings: tuple[str, ...] = ()

    def part(self, rows: NDArray[np.intp]) -> "Selection":
        """The selection from some of the table's rows, such as a group. They must be in order."""
        assert self.table is not None
        places, kept = rows, None
        if self.kept is not None:
            places = np.minimum(np.searchsorted(self.kept, rows), len(self.kept) - 1)
            kept = np.flatnonzero(self.kept[places] == rows)
            places = places[kept]
        arrays = _taken(self.x, self.y, self.options, places)
        kept = None if len(places) == len(rows) else kept
        return Selection(
            *arrays, self.names, self.table.take(rows), kept, rows, self.model, self.warnings
        )

    def spread(self, values: NDArray[Any], fill: Any) -> NDArray[Any]:
        """One value for each input row, from one for each selected row."""
        if self.kept is None or self.table is None:
            return values
        whole = np.full(len(self.table), fill, values.dtype)
        whole[self.kept] = values
        return whole

    def annotate(self, fit: Fit) -> Fit:
        """A fit of the selected rows as a fit of the input: with its names, notes and rows."""
        if self.table is None:
            if self.y is not None and _is_dates(self.x):
                return fit._with(_names=self.names, _units=(DATE_UNIT, ""))
            return fit._with(_names=self.names) if self.names else fit
        fit = fit._with(**self.facts())
        return fit if self.kept is None else among_rows(fit, self.kept, len(self.table))

    def facts(self) -> dict[str, Any]:
        """What a `Fit` keeps of a table: its names, units and notes."""
        assert self.table is not None
        return {
            "_names": self.names,
            "_units": tuple(map(self.table.unit, self.names)),
            "_file_notes": tuple(self.table.notes),
            "_row_numbers": self.numbers,
        }


def among_rows(fit: Fit, kept: NDArray[np.intp], rows: int) -> Fit:
    """A fit of the rows that `where` kept, as a fit of all `rows`."""
    if fit._preview is None or len(kept) == rows:
        return fit
    labels, shown = np.zeros(rows, bool), fit._preview.numbers
    labels[kept] = fit.inliers
    return fit._with(
        _rows=rows,
        _labels=labels,
        _skipped={"outside where": rows - len(kept)} | fit._skipped,
        _preview=fit._preview._replace(numbers=kept if shown is None else kept[shown]),
    )


def is_plain(x: Any) -> bool:
    """Whether `x` is bare numbers: no path, table, column name, series, dates or Pillow image."""
    if type(x) is np.ndarray:
        return x.dtype.kind not in "VM"
    return type(x) in (list, tuple) and not (x and isinstance(x[0], str))


def _is_table(value: Any) -> bool:
    is_structured = isinstance(value, np.ndarray) and value.dtype.names is not None
    is_frame = hasattr(type(value), "columns")
    return is_structured or is_frame or isinstance(value, str | os.PathLike | Table | Mapping)


def stands_for_data(x: Any, y: Any, columns: Any) -> bool:
    """Whether the first argument is the table: alone, or with the name of y."""
    if y is None:
        return _is_table(x) or columns is not None
    return isinstance(y, str) and (os.path.isfile(x) if isinstance(x, str) else _is_table(x))


def _is_dates(x: Any) -> bool:
    """Whether x is one column of NumPy's, pandas' or Polars' dates."""
    dtype = getattr(x, "dtype", "")
    if isinstance(dtype, np.dtype):
        return dtype.kind == "M" and np.ndim(x) == 1
    return str(dtype).lower().startswith("date") and np.ndim(x) == 1


def _keys(value: Any) -> list[Key] | None:
    """The columns that an argument names; None if it holds values instead."""
    items = list(value) if isinstance(value, list | tuple | range) else [value]
    is_key = all(isinstance(item, str | int | np.integer) for item in items)
    return items if items and is_key else None


def shape_dims(model: Any) -> int | None:
    """The number of coordinates of a shape, or of a list of them; None for a curve."""
    resolved = resolve(model[0] if isinstance(model, list | tuple) and model else model)
    return resolved.kernels.dims if isinstance(resolved, Family) else None


def _predictors(model: Any) -> int | None:
    """The fewest columns of x that a curve takes; None if it is linear in any number."""
    curve: Any = resolve(model)
    return None if type(curve).__name__ == "Linear" else getattr(curve, "columns", 1)


def array_names(x: Any, y: Any) -> tuple[str, ...]:
    """The names that frames and series carry, with x and y for those that have none."""
    given = list(x.columns) if hasattr(type(x), "columns") else [getattr(x, "name", None)]
    given.append(getattr(y, "name", None))
    if not any(isinstance(name, str) and name for name in given):
        return ()
    count = 1 if np.ndim(x) < 2 else np.shape(x)[1]
    plain = [*(f"x{k + 1}" if count > 1 else "x" for k in range(count)), "y"]
    given = given if len(given) == len(plain) else [*[None] * count, given[-1]]
    pairs = zip(given, plain, strict=True)
    return tuple(name if isinstance(name, str) and name else other for name, other in pairs)


def table_of_arrays(model: Any, x: Any, y: Any) -> Table:
    """Arrays as a table, so that `where` can name their columns."""
    if y is None:
        arrays = list(as_points(x, shape_dims(model) or np.shape(x)[-1], "shape").T)
        names: Sequence[str] = POINT_NAMES[: len(arrays)]
    else:
        columns = as_columns(x)
        arrays = [*np.atleast_2d(columns.T), as_response(y, len(columns))]
        many = [f"x{k}" for k in range(1, len(arrays))]
        names = array_names(x, y) or [*(many if len(many) > 1 else "x"), "y"]
    return Table(dict(zip(unique_names(names), map(Column, arrays), strict=True)))


def _stacked(table: Table, keys: Sequence[Key]) -> Floats:
    """Columns side by side, each contiguous; one alone is flat."""
    columns = [column_values(table, key) for key in keys]
    return columns[0] if len(columns) == 1 else np.array(columns).T


def option_keys(options: dict[str, Any]) -> dict[str, list[Key]]:
    """The per-row options that name columns."""
    named = {}
    for name in PER_ROW:
        value = options.get(name)
        keys = _keys(value) if isinstance(value, str | list | tuple) else None
        if keys and isinstance(keys[0], str) and (name, value) != ("sigma", "poisson"):
            named[name] = keys
    return named


def _chosen_keys(
    model: Any, table: Table, x: Any, y: Any, columns: Any, taken: list[Key]
) -> list[Key]:
    """The columns to fit, y last."""
    x_keys, y_keys, keys = _keys(x), _keys(y), _keys(columns)
    arguments = ("x", x, x_keys), ("y", y, y_keys), ("columns", columns, keys)
    for name, value, found in arguments:
        if value is not None and found is None:
            raise InputError(
                f"With a table, {name} names columns, by name, position or expression. "
                f"Put the values in the table, or pass arrays alone."
            )
    if keys and (x_keys or y_keys):
        raise InputError("Name the columns once: with x and y, or with columns.")
    if y_keys and len(y_keys) > 1:
        raise InputError(f"y is one column, not {len(y_keys)}. Fit each in turn.")
    dims = shape_dims(model)
    if dims == 0:  # a user's shape takes its number of coordinates from the data
        named = keys or [*(x_keys or []), *(y_keys or [])]
        dims = len(named) or (3 if "z" in table or len(table.numeric_names) == 3 else 2)
    if dims is not None:
        keys = keys or [*(x_keys or []), *(y_keys or [])] or choose_columns(table, dims, taken)
        if len(keys) != dims:
            raise InputError(
                f"This shape needs {dims} columns, not {len(keys)}. "
                f"Name them with columns (--columns) from: {table.listing(table.numeric_names)}."
            )
        return keys
    if keys is not None:
        if len(keys) < 2:
            raise InputError("A curve needs at least two columns: x, then y.")
        return keys
    if x_keys and y_keys:
        return x_keys + y_keys
    count = _predictors(model)
    return choose_columns(table, (count or 1) + 1, taken, (x_keys, y_keys, count is None))


def _taken(x: Any, y: Any, options: dict[str, Any], rows: NDArray[np.intp]) -> tuple[Any, Any, Any]:
    """Some rows of x, y and each option that has a value for each row."""
    options = dict(options)
    for name in PER_ROW:
        if name in options and np.ndim(options[name]) > 0:
            values = as_floats(options[name], name)
            values = values.reshape(-1, values.shape[-1]) if values.ndim == 3 else values
            if len(values) != len(x):
                raise InputError(
                    f"{name} needs one value for each of the {len(x)} rows, not {len(values)}."
                )
            options[name] = values[rows]
    return x[rows], None if y is None else y[rows], options


def select(
    model: Any,
    x: Any = None,
    y: Any = None,
    *,
    data: Any = None,
    columns: Any = None,
    where: Any = None,
    options: dict[str, Any] | None = None,
    taken: Sequence[Key] = (),
) -> Selection:
    """Find the arrays that a call's arguments stand for.

    Parameters
    ----------
    model
        As for `fit`, or a list of shapes. It says how many columns are needed.
    x, y, data, columns, where
        As for `fit`.
    options : dict, optional
        The call's other options. Those with a value for each row may name columns.
    taken : sequence of str, optional
        Columns with another role, such as grouping, which are not picked unasked.

    Examples
    --------
    >>> chosen = select("linear", data={"t": [0, 1, 2], "v": [5, 6, 9]}, where={"t": (1, None)})
    >>> chosen.names, chosen.y
    (('t', 'v'), array([6., 9.]))
    """
    options = dict(options or {})
    if data is None and stands_for_data(x, y, columns):
        data, x = x, None
    if isinstance(data, str | os.PathLike):
        data = read(data)
        x, data = (x, data) if isinstance(data, Table) else (checked_image(model, data, x, y), None)
    elif hasattr(type(x), "getexif"):
        x = checked_image(model, pixels_of(x), None, y)
    if data is None:
        if x is None:
            raise InputError("There is nothing to fit. Pass arrays, or a file or a frame as data=.")
        if columns is not None or any(isinstance(value, str) for value in (x, y)):
            raise InputError("Columns are named, but there is no table. Pass one as data=.")
        if where is None:
            return Selection(x, y, options, () if y is None else array_names(x, y), model=model)
        if y is None and shape_dims(model) == 2 and np.ndim(x) > 1 and min(np.shape(x)[:2]) > 3:
            return Selection(x, None, options | {"where": where}, model=model)  # an image's region
        data, x, y = table_of_arrays(model, x, y), None, None
        columns = data.names
    table = as_table(data)
    named = option_keys(options)
    taken = [*taken, *(key for keys in named.values() for key in keys)]
    if isinstance(where, Mapping):  # a column held to one value cannot be what is fitted
        taken += [key for key, value in where.items() if np.isscalar(value)]
    keys = _chosen_keys(model, table, x, y, columns, list(taken))
    options |= {name: _stacked(table, keys) for name, keys in named.items()}
    is_shape = shape_dims(model) is not None
    x = _stacked(table, keys if is_shape else keys[:-1])
    y = None if is_shape else column_values(table, keys[-1])
    kept = None if where is None else np.flatnonzero(rows_where(table, where))
    if kept is not None and len(kept) == len(table):
        kept = None
    if kept is not None:
        x, y, options = _taken(x, y, options, kept)
    return Selection(
        x, y, options, tuple(name_of(table, key) for key in keys), table, kept, model=model
    )


def _named_part(frame: Any, x: Any, y: Any, columns: Any, others: list[Key]) -> dict[Key, Any]:
    """The columns of a frame that a call names, if it spells out all that it needs."""
    if not all(hasattr(type(frame), name) for name in ("columns", "dtypes", "shape")):
        return {}
    names = [*(_keys(x) or ()), *(_keys(y) or ()), *(_keys(columns) or ()), *others]
    present = list(frame.columns)
    is_spelt = all(type(name) is str and present.count(name) == 1 for name in names)
    return {name: frame[name] for name in names} if is_spelt else {}


def select_named(
    model: Any, x: Any, y: Any, data: Any, columns: Any, where: Any, options: dict[str, Any]
) -> Selection:
    """`select`, but the table may lack a frame's other columns, whose text is slow to read."""
    if data is None and stands_for_data(x, y, columns):
        data, x = x, None
    if columns is not None or not (x is None or y is None):
        others = [key for keys in option_keys(options).values() for key in keys]
        others += list(where) if isinstance(where, Mapping) else []
        if part := _named_part(data, x, y, columns, others):
            with contextlib.suppress(InputError):  # the message is to list the other columns too
                return select(model, x, y, data=part, columns=columns, where=where, options=options)
    return select(model, x, y, data=data, columns=columns, where=where, options=options)


def checked_image(model: Any, pixels: NDArray[Any], x: Any, y: Any) -> NDArray[Any]:
    """An array from an image or an npy file, if the model and the arguments suit one."""
    if shape_dims(model) is None or x is not None or y is not None:
        raise InputError(
            "This is an image, which has no columns. Fit a shape such as circle or line to it, "
            "or give a table."
        )
    return pixels
