"""`data=`, `columns=` and `where=`: from a file or a frame to the arrays that are fitted.

An entry point calls `select` when `is_plain` is false, fits the selection's `x`, `y` and
`options`, and passes each result through `Selection.annotate`.
"""

import contextlib
import dataclasses
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.data.arrays import as_columns, as_floats, as_points, as_response, unwrapped
from steadfit.errors import InputError, warn
from steadfit.inputs.choosing import choose_keys, keys_in, may_name_columns
from steadfit.inputs.choosing import shape_dims as shape_dims
from steadfit.io import Table, as_table
from steadfit.io.cells import Options
from steadfit.io.columns import Key, name_of, response_values, stacked
from steadfit.io.expressions import names_in
from steadfit.io.frames import from_columns
from steadfit.io.image import pixels_of
from steadfit.io.levels import levels_of, split_level
from steadfit.io.notes import split_notes
from steadfit.io.reading import read_with_warnings
from steadfit.io.rows import rows_where
from steadfit.io.table import DATE_UNIT, POINT_NAMES, Column, unique_names
from steadfit.models.curves.function import Function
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
    model
        The model to fit. A formula that named columns has x, or x1, x2, ..., in their place.
    notes, warnings : tuple of str
        What the reader and the choice of columns have to say. `select` has issued the warnings.
    hidden : int
        The rows outside `where` that are passed on with no y, for a function that must see their x.
    levels : dict
        The levels of each categorical column of x, among the rows that are fitted.
    """

    x: Any
    y: Any
    options: dict[str, Any]
    names: tuple[str, ...] = ()
    table: Table | None = None
    kept: NDArray[np.intp] | None = None
    numbers: NDArray[np.intp] | None = None
    model: Any = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    hidden: int = 0
    levels: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)

    def part(self, rows: NDArray[np.intp]) -> "Selection":
        """The selection from some of the table's rows, such as a group. They must be in order."""
        assert self.table is not None
        places, kept = rows, None
        if self.kept is not None:
            places = np.minimum(np.searchsorted(self.kept, rows), len(self.kept) - 1)
            kept = np.flatnonzero(self.kept[places] == rows)
            places = places[kept]
        x, y, options = _taken(self.x, self.y, self.options, places)
        kept = None if len(places) == len(rows) else kept
        table = self.table.take(rows)
        return dataclasses.replace(
            self, x=x, y=y, options=options, table=table, kept=kept, numbers=rows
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
            fit = with_facts(fit, {"warnings": self.warnings}) if self.warnings else fit
            if self.y is not None and _is_dates(self.x):
                return fit._with(_names=self.names, _units=(DATE_UNIT, ""))
            return fit._with(_names=self.names) if self.names else fit
        fit = with_facts(fit, self.facts())
        if self.hidden:
            skipped = Counter({"outside where": self.hidden, **fit._skipped})
            fit = fit._with(_skipped=dict(skipped - Counter(NaN=self.hidden)))
        return fit if self.kept is None else among_rows(fit, self.kept, len(self.table))

    def facts(self) -> dict[str, Any]:
        """What a `Fit` keeps of a table: its names, units, notes and warnings."""
        assert self.table is not None
        return {
            "_names": self.names,
            "_units": tuple(map(self.table.unit, self.names)),
            "_file_notes": self.notes,
            "warnings": self.warnings,
            "_levels": self.levels,
            "_row_numbers": self.numbers,
        }


def with_facts(fit: Fit, facts: dict[str, Any]) -> Fit:
    """A fit with what is known of its table, whose warnings follow the fit's own."""
    warnings = tuple(dict.fromkeys((*fit.warnings, *facts.get("warnings", ()))))
    return fit._with(**facts | {"warnings": warnings})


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
        arrays = [*np.atleast_2d(columns.T), as_response(y, len(columns), may_be_complex=True)]
        many = [f"x{k}" for k in range(1, len(arrays))]
        names = array_names(x, y) or [*(many if len(many) > 1 else "x"), "y"]
    return Table(dict(zip(unique_names(names), map(Column, arrays), strict=True)))


def option_keys(options: dict[str, Any]) -> dict[str, list[Key]]:
    """The per-row options that name columns."""
    named = {}
    for name in PER_ROW:
        value = options.get(name)
        keys = keys_in(value) if isinstance(value, str | list | tuple) else None
        if keys and isinstance(keys[0], str) and (name, value) != ("sigma", "poisson"):
            named[name] = keys
    return named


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
            is_covariance = name == "sigma" and values.shape == (len(x), len(x))
            options[name] = values[np.ix_(rows, rows)] if is_covariance else values[rows]
    return x[rows], None if y is None else y[rows], options


def sees_all_rows(model: Any, columns: int) -> bool:
    """Whether a model is a function that is called, whose value at one x may depend on the rest."""
    curve = resolve(model)
    return isinstance(curve, Function) and not curve.family(columns).is_compiled


def _is_series(model: Any, x: Any, y: Any) -> bool:
    """Whether a curve is to be fitted to a DataArray or a pandas series, against its index."""
    if y is not None or not (hasattr(type(x), "dims") or hasattr(type(x), "hasnans")):
        return False
    if isinstance(x, Mapping) or shape_dims(model) is not None:
        return False
    if x.ndim != 1:
        raise InputError(
            f"This array has the dimensions {x.dims}, and fit takes one. "
            f"Use fit_many(..., dim={x.dims[-1] if x.ndim else 'time'!r}), or select one series."
        )
    return True


def _has_categories(x: Any) -> bool:
    """Whether a frame or a series has a column of text or of categories."""
    kinds = x.dtypes if hasattr(type(x), "columns") and hasattr(type(x), "dtypes") else []
    kinds = [x.dtype] if hasattr(type(x), "to_frame") and hasattr(x, "dtype") else kinds
    return any(re.match("(?i)str|object|categor|enum", str(kind)) for kind in kinds)


def _beside(x: Any, y: Any) -> Table:
    """A frame's or a series' columns, and then y."""
    columns = [x[name] for name in x.columns] if hasattr(type(x), "columns") else [x]
    names = array_names(x, y) or [""] * (len(columns) + 1)
    return from_columns(
        zip(names, [*columns, as_response(y, len(x), True)], strict=True), Options()
    )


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
    is_head: bool = False,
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
    is_head : bool
        Whether the table is only some rows of a stream. No warning is issued for those.

    Examples
    --------
    >>> chosen = select("linear", data={"t": [0, 1, 2], "v": [5, 6, 9]}, where={"t": (1, None)})
    >>> chosen.names, chosen.y
    (('t', 'v'), array([6., 9.]))
    """
    options, x = dict(options or {}), unwrapped(x)
    if data is None and _is_series(model, x, y):
        data, x, columns = x, None, [0, 1]
    if data is None and y is not None and not isinstance(y, str) and _has_categories(x):
        data = _beside(x, y)
        x, y, columns = None, None, list(range(len(data.names)))
    if data is None and stands_for_data(x, y, columns):
        data, x = x, None
    warnings: tuple[str, ...] = ()
    if isinstance(data, str | os.PathLike):
        data, warnings = read_with_warnings(data)
        warn(warnings)
        x, data = (x, data) if isinstance(data, Table) else (checked_image(model, data, x, y), None)
    elif hasattr(type(x), "getexif"):
        x = checked_image(model, pixels_of(x), None, y)
    if data is None:
        if x is None:
            raise InputError("There is nothing to fit. Pass arrays, or a file or a frame as data=.")
        if columns is not None or any(isinstance(value, str) for value in (x, y)):
            raise InputError("Columns are named, but there is no table. Pass one as data=.")
        if where is None:
            return Selection(
                x,
                y,
                options,
                () if y is None else array_names(x, y),
                model=model,
                warnings=warnings,
            )
        if y is None and shape_dims(model) == 2 and np.ndim(x) > 1 and min(np.shape(x)[:2]) > 3:
            options["where"] = where  # an image's region
            return Selection(x, None, options, model=model, warnings=warnings)
        data, x, y = table_of_arrays(model, x, y), None, None
        columns = data.names
    return _from_table(model, as_table(data), (x, y, columns), where, options, taken, is_head)


def _from_table(
    model: Any,
    table: Table,
    given: tuple[Any, Any, Any],
    where: Any,
    options: dict[str, Any],
    groups: Sequence[Key],
    is_head: bool,
) -> Selection:
    named = option_keys(options)
    taken = [*groups, *(key for keys in named.values() for key in keys)]
    conditions = where if isinstance(where, Mapping) else {}
    # A column that is held to one value cannot be what is fitted.
    taken += [key for key, value in conditions.items() if np.isscalar(value)]
    kept = None if where is None else np.flatnonzero(rows_where(table, where))
    kept = None if kept is None or len(kept) == len(table) else kept
    choice = choose_keys(model, table, given, taken, options, kept, is_head)
    model, keys, is_shape = choice.model, choice.keys, shape_dims(choice.model) is not None
    options |= {name: stacked(table, own) for name, own in named.items()}
    x = stacked(table, keys if is_shape else keys[:-1])
    y, hidden = None if is_shape else response_values(table, keys[-1]), 0
    if kept is not None and y is not None and not groups and sees_all_rows(model, len(keys) - 1):
        shown = np.full(len(y), np.nan, y.dtype)
        shown[kept] = y[kept]
        y, hidden, kept = shown, len(y) - len(kept), None
    if kept is not None:
        x, y, options = _taken(x, y, options, kept)
    used = {name for key in [*keys, *taken, *conditions] for name in names_in(table, key)}
    notes, warnings = split_notes([*table.notes, *choice.notes], used | choice.passed_over)
    warn(() if is_head else warnings)
    names = tuple(name_of(table, key) for key in keys)
    factors = {level[0] for name in names if (level := split_level(table, name))}
    levels = {name: levels_of(table, name, kept) for name in factors}
    return Selection(
        x, y, options, names, table, kept, None, model, notes, warnings, hidden, levels
    )


def _named_part(frame: Any, x: Any, y: Any, columns: Any, others: list[Key]) -> dict[Key, Any]:
    """The columns of a frame that a call names, if it spells out all that it needs."""
    if not all(hasattr(type(frame), name) for name in ("columns", "dtypes", "shape")):
        return {}
    names = [*(keys_in(x) or ()), *(keys_in(y) or ()), *(keys_in(columns) or ()), *others]
    present = list(frame.columns)
    is_spelt = all(type(name) is str and present.count(name) == 1 for name in names)
    return {name: frame[name] for name in names} if is_spelt else {}


def select_named(
    model: Any, x: Any, y: Any, data: Any, columns: Any, where: Any, options: dict[str, Any]
) -> Selection:
    """`select`, but the table may lack a frame's other columns, whose text is slow to read."""
    if data is None and stands_for_data(x, y, columns):
        data, x = x, None
    is_spelt = columns is not None or not (x is None or y is None)
    if is_spelt and not may_name_columns(model):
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
