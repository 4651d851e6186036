"""Choose the reader for a file or an object."""

import os
import re
from typing import Any

from numpy.typing import NDArray

from steadfit.errors import InputError
from steadfit.io import xyz
from steadfit.io.cells import Options
from steadfit.io.delimited import check_separator
from steadfit.io.frames import from_object, read_npy, read_parquet
from steadfit.io.image import read_image
from steadfit.io.las import read_las
from steadfit.io.pcd import read_pcd
from steadfit.io.ply import read_ply
from steadfit.io.source import Source, load
from steadfit.io.table import Table
from steadfit.io.text import read_text
from steadfit.io.workbook import read_workbook

# Room for a few comment lines before a PCD header's first keyword.
SIGNATURE_BYTES = 4096
# A format is known by its first bytes, so that standard input and misnamed files work too.
_SIGNATURES = {
    "PLY": rb"ply[ \t]*[\r\n]",
    "PCD": rb"(?:#.*\n)*(?:VERSION .*\n)?(?:FIELDS|COLUMNS) .*\n(?:SIZE|TYPE|POINTS|WIDTH) ",
    "LAS": rb"LASF[\s\S]{20}\x01",
    "Parquet": rb"PAR1[\x00-\x08\x15-\x19]",
    "npy": rb"\x93NUMPY",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II[*+]\0|MM\0[*+]"
    rb"|BM[\s\S]{4}\0\0\0\0|RIFF[\s\S]{4}WEBP",
    "archive": rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
}
_SUFFIXES = {".ply": "PLY", ".pcd": "PCD", ".las": "LAS", ".laz": "LAS", ".parquet": "Parquet"}
_SUFFIXES |= {".npy": "npy", ".xlsx": "workbook"}
_SUFFIXES |= dict.fromkeys(
    (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".pbm", ".avif"), "image"
)


def format_of(source: Source) -> str:
    """The name of a file's format, such as "LAS"; "text" if it is no other."""
    start = source.data[:SIGNATURE_BYTES]
    matches = (kind for kind, signature in _SIGNATURES.items() if re.match(signature, start))
    return next(matches, _SUFFIXES.get(source.suffix, "text"))


def _read_source(
    source: Source, sheet: str | int | None, encoding: str | None, options: Options
) -> Table | NDArray[Any]:
    if not len(source.data):
        raise InputError("it is empty. Check the step that wrote it.")
    kind = format_of(source)
    if kind == "workbook":
        return read_workbook(source, sheet, options)
    if sheet is not None:
        raise InputError("it is not a workbook, so it has no sheets. Leave out sheet (--sheet).")
    if kind == "archive":
        raise InputError("it is compressed. Unpack it, or pipe it in and give - as the file.")
    if kind == "text":
        table = read_text(source, encoding, options)
        return xyz.as_cloud(table, source) if source.suffix in xyz.SUFFIXES else table
    if kind == "image":
        return read_image(source)
    if kind in ("Parquet", "npy"):
        return (read_parquet if kind == "Parquet" else read_npy)(source, options)
    return {"PLY": read_ply, "PCD": read_pcd, "LAS": read_las}[kind](source)


def read(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> Table | NDArray[Any]:
    """Read a table, a point cloud or an image.

    Every setting that is left out is worked out from the file.

    Parameters
    ----------
    path : str or path
        The file, or "-" for standard input.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 0.
    encoding : str, optional
        The name of a Python codec, for a text file.
    separator : str, optional
        One character, "tab", or "space" for any run of spaces and tabs.
    decimal : {".", ","}, optional
        The decimal mark.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of the parts of a date such as 03/04/25.

    Returns
    -------
    Table or numpy.ndarray
        A `Table` for tables and point clouds; an array for images.

    Raises
    ------
    InputError
        If the file is missing, damaged or holds no table. A column whose numbers or dates
        are ambiguous raises when it is used, so that it does not stand in the way of the others.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "run.csv")
    ...     _ = file.write_text("time;length\\ns;mm\\n0;1,5\\n1;2,25\\n")
    ...     table = read(file)
    >>> table["length"], table.units
    (array([1.5 , 2.25]), {'time': 's', 'length': 'mm'})
    """
    options = Options(decimal, date_order, check_separator(separator))
    source = load(path)
    try:
        return _read_source(source, sheet, encoding, options)
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from error.__cause__


def as_table(data: object) -> Table:
    """Return `data` as a table.

    Parameters
    ----------
    data : path, Table, pandas or Polars frame, dict of columns, or array
        The columns of an array without field names are called c1, c2, ...

    Returns
    -------
    Table
        It may share memory with `data`, and never changes it.

    Examples
    --------
    >>> as_table({"x": [1, 2], "y": [3.5, None]})["y"]
    array([3.5, nan])
    """
    if isinstance(data, Table):
        return data
    if not isinstance(data, str | os.PathLike):
        return from_object(data, Options())
    table = read(data)
    if not isinstance(table, Table):
        raise InputError(f"{data} holds an image, which has no columns. Give a table or a cloud.")
    return table
