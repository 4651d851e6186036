"""Read LAS and LAZ files."""

import struct
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.io.cloud import make_cloud
from steadfit.io.source import Source, cloud_extra, damaged, decoding, require_points
from steadfit.io.table import Column, Table

# Read a chunk at a time, a false point count fails before it can claim the memory.
CHUNK_POINTS = 1_000_000
# From the LAS specification: where the header counts its variable-length records, and the
# least size of one.
_RECORD_COUNT_OFFSET = 100
_RECORD_BYTES = 54


def read_las(source: Source) -> Table:
    """Read scaled x, y and z at float64, and every other dimension as it is stored."""
    laspy = cloud_extra("laspy")
    parts: defaultdict[str, list[NDArray[Any]]] = defaultdict(list)
    with decoding("LAS"), source.open() as stream:
        (records,) = struct.unpack_from("<I", source.data, _RECORD_COUNT_OFFSET)
        if records * _RECORD_BYTES > len(source.data):
            raise damaged("LAS", "the header claims more records than it holds")
        # The parallel decoder hangs in a forked process.
        reader = laspy.open(stream, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False)
        header = reader.header
        if header.are_points_compressed:
            cloud_extra("lazrs")
        else:
            room = max(len(source.data) - header.offset_to_point_data, 0)
            require_points("LAS", header.point_count, room // header.point_format.size)
        names = [
            n.lower() if n in ("X", "Y", "Z") else n for n in header.point_format.dimension_names
        ]
        for chunk in reader.chunk_iterator(CHUNK_POINTS):
            for name in names:
                values = np.array(chunk[name])
                if values.ndim == 1:
                    parts[name].append(values)
                else:
                    for at, component in enumerate(values.T, 1):
                        parts[f"{name}_{at}"].append(component)
    require_points("LAS", header.point_count, sum(map(len, parts["x"])))
    if not parts["x"]:
        raise damaged("LAS", "it has no points")
    return make_cloud("LAS", {name: Column(np.concatenate(part)) for name, part in parts.items()})
