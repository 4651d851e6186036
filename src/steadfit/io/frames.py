"""Tables from typed data: frames, dicts of columns, arrays, and Parquet and npy files."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from steadfit.errors import InputError
from steadfit.io.cells import MAYBE_NUMBER, Options, StoredNumber, read_columns
from steadfit.io.source import Source, damaged, decoding
from steadfit.io.table import Column, Table, number_text, unique_names
from steadfit.runtime.forking import has_working_polars

if TYPE_CHECKING:
    import polars as pl

# A wider 2D array in an npy file is more likely an image than a table.
MOST_ARRAY_COLUMNS = 32


def cell_text(value: object) -> str:
    """Write a typed cell so that reading it as text gives its value back."""
    if value is None or type(value).__name__ in ("MaskedConstant", "NAType", "NaTType"):
        return ""
    if isinstance(value, float):
        return StoredNumber(number_text(value))
    if isinstance(value, datetime.timedelta):
        return cell_text(value.total_seconds())
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def polars_seconds(series: pl.Series) -> pl.Series:
    """Return dates, times or durations in seconds."""
    import polars as pl

    ticks = series.to_physical().cast(pl.Int64)
    if series.dtype == pl.Date:
        return ticks * 86_400.0
    per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9}[getattr(series.dtype, "time_unit", "ns")]
    return ticks // per_second + ticks % per_second / per_second


def _from_polars(series: pl.Series) -> Column | list[str]:
    import polars as pl

    if series.dtype.is_temporal():
        cells = None if series.dtype == pl.Duration else series.cast(pl.String)
        return Column(polars_seconds(series).to_numpy(), cells, verbatim=cells is not None)
    if series.dtype.is_numeric() or series.dtype == pl.Boolean:
        native = series.dtype in (pl.Int64, pl.UInt64, pl.Float32)
        return Column((series if native else series.cast(pl.Float64)).to_numpy())
    if series.dtype in (pl.String, pl.Categorical, pl.Enum):
        series = series.cast(pl.String)
        if not series.str.contains(MAYBE_NUMBER).any():
            return Column(cells=series)
    return [cell_text(value) for value in series.to_list()]


def _typed_column(name: str, data: Any) -> Column | list[str]:
    """Return a column of numbers, or else cells that have yet to be read."""
    if type(data).__module__.startswith("polars"):
        return _from_polars(data)
    if getattr(getattr(data, "dtype", None), "tz", None):
        data = data.to_numpy(dtype=f"datetime64[{data.dtype.unit}]")  # pandas gives UTC.
    try:
        array = np.asarray(data)
    except ValueError:
        array = np.empty(())
    if array.ndim != 1 or array.dtype.kind == "c":
        raise InputError(f"Column {name!r} must be a flat sequence with one real value per row.")
    hidden = np.ma.getmaskarray(data) if np.ma.isMaskedArray(data) else np.zeros(len(array), bool)
    if array.dtype.kind in "mM":
        is_date = array.dtype.kind == "M"
        elapsed = array - np.datetime64(0, "s") if is_date else array
        seconds = np.where(hidden, np.nan, elapsed / np.timedelta64(1, "s"))
        cells = np.where(np.isnan(seconds), "", array.astype(str)).astype(object)
        return Column(seconds, cells if is_date else None, verbatim=is_date)
    if array.dtype.kind in "biuf":
        native = array.astype(array.dtype.newbyteorder("="), copy=False)
        return Column(np.where(hidden, np.nan, native) if hidden.any() else native)
    return ["" if gap else cell_text(value) for value, gap in zip(array, hidden, strict=True)]


def from_columns(pairs: Iterable[tuple[object, Any]], options: Options) -> Table:
    """Build a table from (name, values) pairs."""
    given = list(pairs)
    names = unique_names(str(name) for name, _ in given)
    parts = {name: _typed_column(name, data) for name, (_, data) in zip(names, given, strict=True)}
    lengths = {name: len(part) for name, part in parts.items()}
    if len(set(lengths.values())) != 1:
        raise InputError(f"A table needs one or more columns of equal length, not {lengths}.")
    notes: list[str] = []
    texts = {name: part for name, part in parts.items() if isinstance(part, list)}
    rows = range(1, lengths[names[0]] + 1)
    read = read_columns(texts, rows, replace(options, place="row"), notes)
    columns = {name: read[name] if isinstance(p, list) else p for name, p in parts.items()}
    return Table(columns, notes=notes)


def from_object(data: Any, options: Options) -> Table:
    """Build a table from a frame, a mapping of columns or a structured array."""
    if type(data).__module__.startswith("polars") and hasattr(data, "collect"):
        data = data.collect()
    if hasattr(type(data), "get_columns"):
        return from_columns(((series.name, series) for series in data.get_columns()), options)
    if hasattr(type(data), "column_names"):  # Arrow
        return from_columns(zip(data.column_names, data.columns, strict=True), options)
    if isinstance(data, Mapping) or (hasattr(data, "columns") and hasattr(data, "items")):
        return from_columns(data.items(), options)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return from_columns(((name, data[name]) for name in data.dtype.names), options)
    if isinstance(data, np.ndarray) and data.ndim in (1, 2):
        return from_columns((("", part) for part in np.atleast_2d(data.T)), options)
    raise InputError(
        f"A {type(data).__name__} is not a table. "
        "Give a path, a pandas or Polars frame, a dict of columns or a structured array."
    )


def scan_parquet(source: Source) -> pl.LazyFrame:
    """A Parquet file's rows, not yet read."""
    import polars as pl

    file = source.path.absolute() if source.path else source.open()
    return pl.scan_parquet(file, glob=False, hive_partitioning=False)


def read_parquet(source: Source, options: Options) -> Table:
    """Read every column of a Parquet file."""
    with decoding("Parquet"):
        if has_working_polars():
            frame = scan_parquet(source).collect()
        else:
            from pyarrow import parquet

            with source.open() as stream:
                frame = parquet.ParquetFile(stream, pre_buffer=False).read(use_threads=False)
    return from_object(frame, options)


def read_npy(source: Source, options: Options) -> Table | NDArray[Any]:
    """Read an array: as a table when it is structured, flat or narrow."""
    with decoding("npy"), source.open() as stream:
        version = np.lib.format.read_magic(stream)
        read_header = getattr(np.lib.format, f"read_array_header_{min(version[0], 2)}_0")
        shape, _, dtype = read_header(stream)
        if math.prod(shape) * dtype.itemsize > len(source.data) - stream.tell():
            raise damaged("npy", f"it is cut short: the header claims the shape {shape}")
        stream.seek(0)
        array = np.load(stream)
    if array.ndim == 1 or (array.ndim == 2 and array.shape[1] <= MOST_ARRAY_COLUMNS):
        return from_object(array, options)
    return array
