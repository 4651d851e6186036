"""Write points as PLY or LAS, with their other numeric columns as fields."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from steadfit.errors import InputError
from steadfit.io.source import cloud_extra
from steadfit.io.table import POINT_NAMES, unique_names

if TYPE_CHECKING:
    import polars as pl

COLOUR_NAMES = "red", "green", "blue"
_PLY_TYPES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int"}
_PLY_TYPES |= {"u4": "uint", "f4": "float", "f8": "double"}
LAS_STEPS = 2**31 - 1  # LAS stores a coordinate as a signed 32-bit number of steps
LAS_NAME_LENGTH = 28  # an extra field's name has 32 bytes, some of them kept for numbering
LAS_FORMAT = 7  # of LAS 1.4: the smallest with colours and all of the older formats' fields
_WITH_COLOURS = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}  # the point formats that add them
# Records on how the source's points were stored, which a copy stores in its own way.
_STORAGE_OWNERS, _EXTRA_BYTES = ("laszip encoded", "copc"), ("LASF_Spec", 4)
_FIRST_NEW_FORMAT = 6  # from which on LAS 1.4 wants the WKT bit, and returns counted from 1
_CRS_OWNERS = "LASF_Projection", "liblas"  # the user IDs of records that hold a CRS


def _fields(frame: pl.DataFrame, longest: int | None = None) -> dict[str, NDArray[Any]]:
    """The numeric columns, under names that a header can hold."""
    columns = [column for column in frame if column.dtype.is_numeric()]
    names = unique_names(re.sub(r"\W", "_", c.name, flags=re.ASCII)[:longest] for c in columns)
    return {name: column.to_numpy() for name, column in zip(names, columns, strict=True)}


def write_ply(frame: pl.DataFrame, stream: BinaryIO) -> None:
    """Write binary PLY. It has no 64-bit integers, so those become doubles."""
    fields = _fields(frame)
    codes = {name: values.dtype.str[1:] for name, values in fields.items()}
    codes = {name: code if code in _PLY_TYPES else "f8" for name, code in codes.items()}
    records = np.empty(len(frame), [(name, f"<{code}") for name, code in codes.items()])
    for name, values in fields.items():
        records[name] = values
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(frame)}"]
    header += [f"property {_PLY_TYPES[code]} {name}" for name, code in codes.items()]
    stream.write("\n".join([*header, "end_header\n"]).encode())
    stream.write(records.data)


def _fits_field(values: NDArray[Any], field: Any) -> bool:
    """Whether one of the format's own fields holds these values exactly."""
    if np.dtype(field.dtype or "u1").kind == "f":
        return True
    return bool(np.all((values >= field.min) & (values <= field.max) & (values % 1 == 0)))


def _crs_records(header: Any) -> list[Any]:
    records = [*header.vlrs, *(header.evlrs or ())]
    return [record for record in records if record.user_id in _CRS_OWNERS]


def _kept_records(records: Any) -> list[Any]:
    return [
        record
        for record in records or ()
        if record.user_id not in _STORAGE_OWNERS
        and (record.user_id, record.record_id) != _EXTRA_BYTES
    ]


def _las_header(points: NDArray[np.float64], sources: Sequence[Any]) -> Any:
    """What the sources' headers share: format, records, scale and offset. New values otherwise."""
    laspy = cloud_extra("laspy")

    def is_shared(part: Callable[[Any], Any]) -> bool:
        return all(h is not None for h in sources) and len({repr(part(h)) for h in sources}) == 1

    header = laspy.LasHeader(version="1.4", point_format=LAS_FORMAT)
    if is_shared(lambda h: [record.record_data_bytes() for record in _crs_records(h)]):
        first = sources[0]  # a CRS given as GeoTIFF keys is valid only in the older formats
        colours = _WITH_COLOURS.get(first.point_format.id, first.point_format.id)
        header = laspy.LasHeader(version=f"1.{max(first.version.minor, 2)}", point_format=colours)
        header.evlrs = laspy.vlrs.vlrlist.VLRList()
        if len(sources) == 1:
            header.vlrs.extend(_kept_records(first.vlrs))
            header.evlrs.extend(_kept_records(first.evlrs))
            header.file_source_id, header.uuid = first.file_source_id, first.uuid
            header.system_identifier = first.system_identifier
        else:
            header.vlrs.extend(_crs_records(first))
        header.global_encoding.wkt = first.global_encoding.wkt
        header.global_encoding.gps_time_type = first.global_encoding.gps_time_type
    if header.point_format.id >= _FIRST_NEW_FORMAT:
        header.global_encoding.wkt = True
    low, high = points.min(axis=0), points.max(axis=0)
    step = 10.0 ** np.ceil(np.log10((np.max(high - low) or 1.0) / LAS_STEPS))
    header.scales, header.offsets = np.full(3, step), np.round((low + high) / 2 / step) * step
    if is_shared(lambda h: [*h.scales, *h.offsets]):
        header.scales, header.offsets = sources[0].scales.copy(), sources[0].offsets.copy()
    return header


def write_las(
    frame: pl.DataFrame, stream: BinaryIO, is_compressed: bool, sources: Sequence[Any] = ()
) -> None:
    """Write LAS like the headers of its `sources`; or as 1.4, in the finest steps that will do."""
    laspy = cloud_extra("laspy")
    fields = _fields(frame, LAS_NAME_LENGTH)
    points = np.column_stack([fields.pop(name) for name in POINT_NAMES]).astype(float)
    if not np.isfinite(points).all():
        raise InputError("LAS cannot hold points that lack a coordinate. Write PLY or Parquet.")
    header = _las_header(points, sources)
    standard = {field.name: field for field in header.point_format.dimensions}
    for name in COLOUR_NAMES:
        if name in fields and fields[name].dtype == np.uint8:
            fields[name] = fields[name].astype(np.uint16) * 257  # 8 bits to 16
    for name in list(fields):
        if name in standard and (name in "XYZ" or not _fits_field(fields[name], standard[name])):
            fields[f"{name}_in"] = fields.pop(name)
    extra = [name for name in fields if name not in standard]
    header.add_extra_dims([laspy.ExtraBytesParams(name, fields[name].dtype) for name in extra])
    cloud = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(points), header=header))
    cloud.x, cloud.y, cloud.z = points.T
    cloud.return_number = cloud.number_of_returns = np.ones(len(points), np.uint8)
    for name, values in fields.items():
        cloud[name] = values if name in extra else values.astype(standard[name].dtype or "u1")
    backend = laspy.LazBackend.Lazrs if is_compressed and cloud_extra("lazrs") else None
    cloud.write(stream, do_compress=is_compressed, laz_backend=backend)
