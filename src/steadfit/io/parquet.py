"""Read Parquet files: by Arrow if it is installed, and otherwise by Polars, which opens most."""

import importlib.util
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from steadfit.errors import InputError
from steadfit.io.cells import Options
from steadfit.io.frames import from_object
from steadfit.io.source import Source, decoding
from steadfit.io.table import Column, Table
from steadfit.runtime.forking import has_working_polars

_EXTRA = "pip install 'steadfit[parquet]'"
_UNNAMED_INDEX = "__index_level_"


def has_arrow() -> bool:
    """Whether the `parquet` extra is installed."""
    return importlib.util.find_spec("pyarrow") is not None


def from_arrow(table: Any) -> Any:
    """An Arrow table with its times in UTC, as a Polars frame where Polars can run."""
    import pyarrow as pa

    fields = [
        field.with_type(pa.timestamp(field.type.unit))
        if pa.types.is_timestamp(field.type)
        else field
        for field in table.schema
    ]
    table = table.cast(pa.schema(fields))
    if not has_working_polars():
        return table
    import polars as pl

    return pl.DataFrame(table)


class ParquetFile:
    """A Parquet file's columns of numbers, dates and text, with pandas' index in front.

    Attributes
    ----------
    names : list of str
        The stored columns that can be read.
    rows : int
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        with self._decoding():
            is_flat, self.rows, pandas = self._by_arrow() if has_arrow() else self._by_polars()
            index = json.loads(pandas or "{}").get("index_columns", [])
        named = [name for name in index if isinstance(name, str) and is_flat.get(name)]
        data = [name for name, flat in is_flat.items() if flat and name not in named]
        self.names = [name for name in named if not name.startswith(_UNNAMED_INDEX)] + data
        # An index that counts in steps is only described, and not stored.
        self._ranges = [part for part in index if isinstance(part, dict) and part.get("name")]
        self._unnamed = [name for name in named if name not in self.names and len(self.names) == 1]
        others = ", ".join(repr(name) for name, flat in is_flat.items() if not flat)
        self._notes = [f"Passed over columns of lists, records or bytes: {others}."] * bool(others)
        if not self.names:
            raise InputError("it has no column of numbers, dates or text.")
        self.names = self._unnamed + self.names

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            with decoding("Parquet"):
                yield
        except InputError as error:
            if has_arrow():
                raise
            raise InputError(f"{error} Or try Arrow's reader: {_EXTRA}") from error.__cause__

    def _by_arrow(self) -> tuple[dict[str, bool], int, Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        def is_flat(kind: Any) -> bool:
            is_bytes = "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType)
            return not (is_bytes or pa.types.is_nested(kind))

        with self._source.open() as stream:
            file = pq.ParquetFile(stream)
            schema = file.schema_arrow
            flags = {field.name: is_flat(field.type) for field in schema}
            return flags, file.metadata.num_rows, (schema.metadata or {}).get(b"pandas")

    def _scan(self) -> Any:
        import polars as pl

        path = self._source.path
        file = path.absolute() if path else self._source.open()
        return pl.scan_parquet(file, glob=False, hive_partitioning=False)

    def _by_polars(self) -> tuple[dict[str, bool], int, Any]:
        if not has_working_polars():
            raise InputError("Polars cannot run in a forked process.")
        import polars as pl

        # Polars otherwise ends in a panic at a time zone such as +05:30.
        os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
        plain = pl.String, pl.Categorical, pl.Enum, pl.Boolean, pl.Null
        flags = {
            name: kind.is_numeric() or kind.is_temporal() or kind.base_type() in plain
            for name, kind in self._scan().collect_schema().items()
        }
        path = self._source.path
        pandas = pl.read_parquet_metadata(path or self._source.open()).get("pandas")
        return flags, self._scan().select(pl.len()).collect().item(), pandas

    def slice(self, names: Sequence[str], start: int, count: int) -> Any:
        """Some rows of some stored columns, by Polars."""
        import polars as pl

        with self._decoding():
            scan = self._scan()
            stored = scan.collect_schema().names()  # by place, since ^a$ would be a pattern
            return scan.select(pl.nth([*map(stored.index, names)])).slice(start, count).collect()

    def whole(self) -> Any:
        """All the rows of all the columns."""
        if not has_arrow():
            return self.slice(self.names, 0, self.rows)
        import pyarrow.parquet as pq

        with self._decoding(), self._source.open() as stream:
            file = pq.ParquetFile(stream, pre_buffer=False)
            return from_arrow(file.read(self.names, use_threads=has_working_polars()))

    def table(self, frame: Any, start: int, options: Options) -> Table:
        """The table of the rows in a frame, the first of which is the file's row `start`."""
        table = from_object(frame, options)
        numbers = np.arange(start, start + len(table))
        columns = {
            str(part["name"]): Column(part["start"] + part["step"] * numbers)
            for part in self._ranges
        }
        for name, column in table.columns.items():
            columns["index" if name in self._unnamed else name] = column
        return Table(columns, notes=self._notes + table.notes)


def read_parquet(source: Source, options: Options) -> Table:
    """Read every column of a Parquet file."""
    file = ParquetFile(source)
    return file.table(file.whole(), 0, options)
