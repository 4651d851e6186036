"""What the point cloud formats share: column order, and records as text or bytes."""

import io
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.io.source import Source, damaged, require_points
from steadfit.io.table import NORMAL_NAMES, POINT_NAMES, Column, Table

# Real headers are under a few kilobytes; this bounds the search in a damaged file.
MOST_HEADER_BYTES = 1 << 20

_STANDARD_NAMES = {name: name for name in POINT_NAMES + NORMAL_NAMES} | {
    f"normal{joint}{axis}": f"n{axis}" for axis in POINT_NAMES for joint in ("", "_")
}


def make_cloud(kind: str, columns: Mapping[str, Column], notes: Iterable[str] = ()) -> Table:
    """Put x, y, z and any normals first, under those names."""
    named: dict[str, Column] = {}
    for name, column in columns.items():
        standard = _STANDARD_NAMES.get(name.lower(), name)
        named[name if standard in named or standard in columns else standard] = column
    if not all(name in named for name in POINT_NAMES):
        raise damaged(kind, f"it has no x, y and z among its fields {list(columns)}")
    first = {name: named[name] for name in POINT_NAMES + NORMAL_NAMES if name in named}
    return Table(first | named, notes=notes, is_cloud=True)


def own_column(values: NDArray[Any]) -> Column:
    """Copy a field out of the file's bytes, in this machine's byte order."""
    return Column(values.astype(values.dtype.newbyteorder("=")))


def header_lines(kind: str, source: Source) -> Iterator[tuple[list[str], int]]:
    """Yield the words of each header line, and the offset at which the next line starts."""
    stream = io.BytesIO(source.data[:MOST_HEADER_BYTES])
    for line in stream:
        if words := line.decode("latin-1").split():
            yield words, stream.tell()
    raise damaged(kind, "its header does not end")


def binary_records(
    kind: str, source: Source, offset: int, record: np.dtype[Any], count: int
) -> NDArray[Any]:
    """Return a view of `count` records, which reads nothing until it is used."""
    require_points(kind, count, max(len(source.data) - offset, 0) // record.itemsize)
    return np.frombuffer(source.data, record, count, offset)


def text_records(
    kind: str, source: Source, offset: int, width: int, count: int, skip: int = 0
) -> NDArray[np.float64]:
    """Return `count` lines of `width` numbers at full precision, after `skip` other lines."""
    # A number and the space after it take two bytes or more.
    require_points(kind, count, (len(source.data) - offset + 1) // (2 * width))
    with source.open() as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About blank lines, and no lines.
        stream.seek(offset)
        numbers = np.loadtxt(stream, skiprows=skip, max_rows=count, ndmin=2)
    require_points(kind, count, len(numbers))
    if count and numbers.shape[1] != width:
        raise damaged(kind, f"its rows have {numbers.shape[1]} values, not {width}")
    return numbers.reshape(count, width)


def count_of(word: str) -> int:
    """Read a count in a header."""
    if not word.isdecimal():
        raise ValueError(f"{word!r} in its header is not a count")
    return int(word)
