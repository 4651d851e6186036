"""Read the vertices of a PLY file, text or binary."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from steadfit.errors import InputError
from steadfit.io.cloud import (
    binary_records,
    count_of,
    header_lines,
    make_cloud,
    own_column,
    text_records,
)
from steadfit.io.source import Source, damaged, decoding
from steadfit.io.table import Column, Table

_BYTE_ORDERS: dict[str, Literal["=", "<", ">"]] = {
    "ascii": "=",
    "binary_little_endian": "<",
    "binary_big_endian": ">",
}
# The other names (int8, float32, ...) mean the same to NumPy.
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}


@dataclass
class _Element:
    name: str
    count: int
    fields: list[tuple[str, str]] = field(default_factory=list)
    has_list: bool = False  # A list stands in `fields` as its length, the least that it takes.


def _header(source: Source) -> tuple[str, list[_Element], int]:
    encoding, elements, lines = "", [], header_lines("PLY", source)
    while True:
        words, offset = next(lines)
        match words:
            case ["format", name, _] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count]:
                elements.append(_Element(name, count_of(count)))
            case ["property", "list", kind, _, name] | ["property", kind, name] if elements:
                if np.dtype(code := _TYPES.get(kind, kind)).kind not in "iuf":
                    raise damaged("PLY", f"{kind!r} is not a type of number")
                elements[-1].fields.append((name, code))
                elements[-1].has_list |= words[1] == "list"
            case ["end_header"] if encoding:
                return encoding, elements, offset
            case ["format" | "element" | "property" | "end_header", *_]:
                raise damaged("PLY", f"its header has {' '.join(words)!r} out of place")


class Vertices(NamedTuple):
    """Where a file's vertices lie: from byte `offset` on, and in text after `skip` lines more."""

    record: np.dtype[Any]
    size: int
    offset: int
    skip: int | None  # None in a binary file


def find_vertices(source: Source) -> Vertices:
    """Read the header, and check that a binary file holds what it claims."""
    with decoding("PLY"):
        encoding, elements, offset = _header(source)
        at = next((at for at, element in enumerate(elements) if element.name == "vertex"), None)
        if at is None or not elements[at].fields:
            raise damaged("PLY", "it has no vertices")
        vertex, before = elements[at], elements[:at]
        if vertex.has_list or (encoding != "ascii" and any(e.has_list and e.count for e in before)):
            raise InputError(
                "a PLY file with lists in or before its vertices is not supported. "
                "Export the points alone."
            )
        record = np.dtype(vertex.fields).newbyteorder(_BYTE_ORDERS[encoding])
        if encoding == "ascii":
            return Vertices(record, vertex.count, offset, sum(element.count for element in before))
        sizes = [element.count * np.dtype(element.fields).itemsize for element in elements]
        binary_records("PLY", source, offset + sum(sizes[:at]), record, vertex.count)
        if offset + sum(sizes) > len(source.data):
            raise damaged("PLY", "it is cut short after its vertices")
        return Vertices(record, vertex.count, offset + sum(sizes[:at]), None)


def read_ply(source: Source) -> Table:
    """Read every property of the vertex element. Faces are not read."""
    record, count, offset, skip = find_vertices(source)
    names = record.names or ()
    with decoding("PLY"):
        if skip is not None:
            numbers = text_records("PLY", source, offset, len(names), count, skip)
            return make_cloud("PLY", dict(zip(names, map(Column, numbers.T), strict=True)))
        points = binary_records("PLY", source, offset, record, count)
        return make_cloud("PLY", {name: own_column(points[name]) for name in names})
