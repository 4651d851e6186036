"""Read LAS and LAZ files."""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.io.cloud import make_cloud
from steadfit.io.source import Source, cloud_extra, damaged, decoding, require_points
from steadfit.io.table import POINT_NAMES, Column, Table
from steadfit.runtime.forking import has_working_lazrs

# Read a chunk at a time, a false point count fails before it can claim the memory.
CHUNK_POINTS = 1_000_000
# From the LAS specification: where the header counts its variable-length records, and the
# least size of one.
_RECORD_COUNT_OFFSET = 100
_RECORD_BYTES = 54
_MOST_LATE_RECORDS = 100  # after the points; real files have a few


def _check_chunk_table(source: Source, start: int) -> None:
    """The decoder ends the process if it cannot allocate as many chunks as the table claims."""
    (table,) = struct.unpack_from("<q", source.data, start)
    if table == -1:  # A writer that could not seek puts the table's place last.
        (table,) = struct.unpack_from("<q", source.data, len(source.data) - 8)
    if start < table <= len(source.data) - 8:
        _, chunks = struct.unpack_from("<II", source.data, table)
        if chunks > len(source.data):
            raise damaged("LAS", "the header claims more chunks than it holds")


def _has_modest_chunks(source: Source, header: Any) -> bool:
    """Whether the parallel decoder, which allocates whole chunks on trust, is safe."""
    lazrs = cloud_extra("lazrs")
    layout = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    with source.open() as stream:
        stream.seek(header.offset_to_point_data)
        try:
            chunks = lazrs.read_chunk_table(stream, layout)
        except lazrs.LazrsError:  # The other decoder needs no table.
            return False
    points, size = max((count for count, _ in chunks), default=0), sum(size for _, size in chunks)
    return 0 < points <= CHUNK_POINTS and size <= len(source.data)


@contextmanager
def las_reader(source: Source) -> Iterator[Any]:
    """laspy's reader of a file whose header is sound. What it raises becomes an InputError."""
    laspy = cloud_extra("laspy")
    with decoding("LAS"), source.open() as stream:
        (records,) = struct.unpack_from("<I", source.data, _RECORD_COUNT_OFFSET)
        if records * _RECORD_BYTES > len(source.data):
            raise damaged("LAS", "the header claims more records than it holds")
        reader = laspy.open(stream, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False)
        header = reader.header
        if header.are_points_compressed and header.point_count:
            cloud_extra("lazrs")
            _check_chunk_table(source, header.offset_to_point_data)
            if has_working_lazrs() and _has_modest_chunks(source, header):
                reader.laz_backend = laspy.LazBackend.LazrsParallel
        else:
            room = max(len(source.data) - header.offset_to_point_data, 0)
            require_points("LAS", header.point_count, room // header.point_format.size)
        yield reader


def las_fields(chunk: Any, wanted: Collection[str] = ()) -> Iterator[tuple[str, NDArray[Any]]]:
    """Some points' columns: x, y, z and those `wanted`, or all if there is one not among them."""
    names = [n.lower() if n in ("X", "Y", "Z") else n for n in chunk.point_format.dimension_names]
    if wanted and set(wanted) <= set(names):
        names = [name for name in names if name in wanted or name in POINT_NAMES]
    for name in names:
        values = np.array(chunk[name])
        if values.ndim == 1:
            yield name, values
        else:
            yield from ((f"{name}_{at}", part) for at, part in enumerate(values.T, 1))


def read_las(source: Source) -> Table:
    """Read scaled x, y and z at float64, and every other dimension as it is stored."""
    parts: defaultdict[str, list[NDArray[Any]]] = defaultdict(list)
    with las_reader(source) as reader:
        for chunk in reader.chunk_iterator(CHUNK_POINTS):
            for name, values in las_fields(chunk):
                parts[name].append(values)
        if 0 < reader.header.number_of_evlrs <= _MOST_LATE_RECORDS:  # One may hold the CRS.
            with suppress(Exception):  # The points are sound without them.
                reader.read_evlrs()
    require_points("LAS", reader.header.point_count, sum(map(len, parts["x"])))
    if not parts["x"]:
        raise damaged("LAS", "it has no points")
    cloud = make_cloud("LAS", {name: Column(np.concatenate(part)) for name, part in parts.items()})
    cloud.las_header = reader.header
    return cloud
