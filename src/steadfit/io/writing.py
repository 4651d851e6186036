"""Write a table as CSV, TSV, Parquet, PLY or LAS, all at once or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from steadfit.errors import InputError
from steadfit.io.cloud_writing import write_las, write_ply
from steadfit.io.table import unique_names

if TYPE_CHECKING:
    import polars as pl

TABLE_SUFFIXES = ".csv", ".tsv", ".parquet"
CLOUD_SUFFIXES = ".ply", ".las", ".laz"
# A spreadsheet takes a cell that starts so for a formula; a leading ' keeps it text.
_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_NUMBER = r"^\s*(?:[-+]?[\d.,]*(?:[eEdD][-+]?\d+)?|[-+](?i:inf|infinity|nan))\s*$"


def check_target(path: Path, suffixes: Iterable[str], inputs: Iterable[str]) -> None:
    """Refuse, before any work is done, a file that cannot or must not be written."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in one of {', '.join(suffixes)}.")
    if not os.path.isdir(path.parent):
        raise InputError(f"{path}: there is no folder {str(path.parent)!r}. Create it first.")
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if os.path.exists(path) and any(_is_same(name, path) for name in inputs):
        raise InputError(f"{path} is an input, and is never written over. Choose another name.")


def _is_same(name: str, path: Path) -> bool:
    try:
        status = os.fstat(0) if name == "-" else os.stat(os.path.expanduser(name))
    except OSError:
        return False
    return os.path.samestat(status, path.stat())


@contextmanager
def atomically(path: Path) -> Iterator[BinaryIO]:
    """A stream whose contents take the place of `path` only once they are complete."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".steadfit-{secrets.token_hex(6)}")
    try:
        try:
            with draft.open("xb") as stream:
                yield stream
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Choose another place.") from None


def _inert(cells: pl.Series) -> pl.Series:
    """Text that a spreadsheet will not run."""
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(is_formula.fill_null(False), cells).alias(cells.name)


def write_table(frame: pl.DataFrame, path: Path, las_headers: Sequence[Any] = ()) -> None:
    """Write rows in the format that the suffix names. `las_headers` has each input's, or None."""
    import polars as pl

    suffix = path.suffix.lower()
    with atomically(path) as stream:
        if suffix == ".parquet":
            frame.write_parquet(stream)
        elif suffix == ".ply":
            write_ply(frame, stream)
        elif suffix in CLOUD_SUFFIXES:
            write_las(frame, stream, suffix == ".laz", las_headers)
        else:
            safe = pl.DataFrame([_inert(c) if c.dtype == pl.String else c for c in frame])
            safe.columns = unique_names(_inert(pl.Series(frame.columns)))
            safe.write_csv(stream, separator="\t" if suffix == ".tsv" else ",")
