"""Tell from a call's arguments whether its data are to be streamed, and open the stream."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from steadfit.data.arrays import as_floats
from steadfit.errors import InputError
from steadfit.inputs.choosing import NeedsAllRowsError
from steadfit.inputs.selection import (
    array_names,
    option_keys,
    sees_all_rows,
    select,
    shape_dims,
    stands_for_data,
)
from steadfit.io import Table, as_table
from steadfit.io.columns import Key, name_of
from steadfit.io.expressions import names_in
from steadfit.problem.rows import PER_ROW
from steadfit.problem.specification import Arrays, split_options, taken
from steadfit.runtime.threads import count_threads
from steadfit.streams import files, pieces
from steadfit.streams.pieces import Chooser, LocalStream, Stream

#: A stream, and the options that have no value for each row.
Opened = tuple[Stream, dict[str, Any]]


def is_dask(value: Any) -> bool:
    """Whether this is a Dask array, frame or series."""
    return hasattr(type(value), "__dask_graph__") and not hasattr(type(value), "dims")  # xarray's


def _is_mapped(value: Any) -> bool:
    while isinstance(value, np.ndarray) and not isinstance(value, np.memmap):
        value = value.base
    return isinstance(value, np.memmap)


def choose(
    model: Any,
    head: Table,
    x: Any,
    y: Any,
    columns: Any,
    where: Any,
    options: dict[str, Any],
    by: Sequence[Key] = (),
) -> tuple[Chooser, list[str], dict[str, Any]]:
    """From some of a table's rows: how to choose from it, the columns needed, and its facts."""
    conditions = {name_of(head, key): v for key, v in where.items()} if where else None
    named = option_keys(options)
    held = [key for key, value in (conditions or {}).items() if np.isscalar(value)]
    given = {name: v for name, v in options.items() if name in named or name not in PER_ROW}
    others = [*by, *held]
    chosen = select(
        model, x, y, data=head, columns=columns, options=given, taken=others, is_head=True
    )
    model, dims, names = chosen.model, shape_dims(model), chosen.names
    keys: dict[str, Any] = {"x": names} if dims is not None else {"x": names[:-1], "y": names[-1:]}
    keys |= named
    used = [*(key for group in keys.values() for key in group), *(conditions or ())]
    needed = dict.fromkeys(
        name for key in used for name in names_in(head, key) or [head._name(key)]
    )
    # The reader's own notes come with the pieces. Those on the choice of columns stay.
    facts = chosen.facts() | {
        "_file_notes": tuple(note for note in chosen.notes if note not in head.notes),
        "warnings": tuple(note for note in chosen.warnings if note not in head.notes),
    }
    return Chooser(model, dims, len(names), keys, conditions, tuple(needed)), list(needed), facts


def unnamed_options(options: dict[str, Any], chooser: Chooser) -> tuple[Arrays, dict[str, Any]]:
    """The options that name no column of the table: those for each row, and the others."""
    unnamed = {name: value for name, value in options.items() if name not in chooser.columns}
    return split_options(unnamed, len(chooser.columns["x"]))


def _check_rows(arrays: Arrays, rows: int) -> Arrays:
    """The arrays, with lists and series converted so that their rows can be sliced."""
    for name, value in arrays.items():
        if len(value) != rows:
            raise InputError(f"{name} needs a value for each of the {rows} rows, not {len(value)}.")
    return {name: np.asanyarray(value) for name, value in arrays.items()}


def _of_file(cut: files.Pieces, arrays: Arrays) -> tuple[list[int], Any]:
    sizes, read, is_exact, _ = cut
    if arrays and not is_exact:
        sizes = [len(read(k)) for k in range(len(sizes))]
    arrays, edges = _check_rows(arrays, sum(sizes)), np.cumsum([0, *sizes])
    return sizes, lambda k: {"data": read(k)} | taken(arrays, slice(edges[k], edges[k + 1]))


def _of_arrays(arrays: Arrays) -> tuple[list[int], Any]:
    first = arrays["data" if "data" in arrays else "x"]
    arrays = _check_rows(arrays, len(first))
    sizes = files.piece_sizes(len(first), files.CLOUD_ROWS, first[:1].size)
    return sizes, lambda k: taken(arrays, slice(k * sizes[0], (k + 1) * sizes[0]))


def _as_rows(x: Any, dims: int | None, arrays: Arrays) -> Arrays | None:
    """The arrays with a row for each point of an organised cloud or contour; None for an image."""
    if dims is None or x.ndim < 2:
        return arrays
    if x.shape[-1] != (dims or x.shape[-1]) or (dims == 2 and x.ndim > 2 and x.shape[1] > 1):
        return None
    lead = x.ndim - 1
    return {
        name: a.reshape(-1, *a.shape[lead:])
        if lead > 1 and np.shape(a)[:lead] == x.shape[:-1]
        else a
        for name, a in arrays.items()
    }


def stream_of_points(points: Any, per_row: Arrays, threads: int) -> Stream:
    """Points in memory as a stream, with the options that have a value for each."""
    (rows, dims), arrays = points.shape, {"x": points}
    for name, value in per_row.items():
        array = as_floats(value, name)
        is_whole = array.size == rows * (dims if name == "normals" else 1)
        arrays[name] = (
            array.reshape((rows, dims) if name == "normals" else rows) if is_whole else array
        )
    sizes, read = _of_arrays(arrays)
    return LocalStream(Chooser(None, dims, dims, {}, None), sizes, {}, read, threads, holds=False)


def open_stream(
    model: Any,
    x: Any,
    y: Any,
    data: Any,
    columns: Any,
    where: Any,
    options: dict[str, Any],
    threads: int | None,
    features: str | None,
) -> Opened | None:
    """The stream that a call's arguments stand for; None if its data are to be held in memory."""
    if data is None and (isinstance(x, files.LargeFile) or stands_for_data(x, y, columns)):
        data, x = x, None
    if isinstance(data, str | os.PathLike):
        data = files.open_large(data) or data
    is_file, is_lazy = isinstance(data, files.LargeFile), any(map(is_dask, (data, x, y)))
    first = x if data is None else data
    width = len(first.dtype.names or "x") if _is_mapped(first) else 0
    if not (is_file or is_lazy or (width and width * first.size > files.LARGE_VALUES)):
        return None
    arrays = {} if where is None or isinstance(where, Mapping) else {"where": where}
    where = None if arrays else where
    if is_lazy:
        from steadfit.streams import lazy  # it needs the dask extra
    if data is not None:
        head = data.head if is_file else lazy.head_of(data) if is_lazy else data[: files.HEAD_ROWS]
        try:
            chooser, needed, facts = choose(model, as_table(head), x, y, columns, where, options)
        except NeedsAllRowsError:
            if is_lazy:
                raise
            return None
        per_row, others = unnamed_options(options, chooser)
        arrays = ({} if is_file else {"data": data}) | arrays | per_row
    else:
        dims, count = shape_dims(model), np.shape(x)[-1] if np.ndim(x) > 1 else 1
        if columns is not None or (dims is None) == (y is None):
            return None  # the ordinary checks say what is wrong
        chooser, needed = Chooser(model, dims, count + (y is not None), {}, where), []
        per_row, others = split_options(options, count)
        rows = _as_rows(x, dims, {"x": x} | ({} if y is None else {"y": y}) | arrays | per_row)
        if rows is None:
            return None
        arrays, facts = rows, {} if y is None else {"_names": array_names(x, y)}
    if features is not None:
        raise InputError("features= is for images, and these data are not one. Leave it out.")
    is_cut = chooser.dims is None and (where or "where" in arrays)
    if is_cut and not is_lazy and sees_all_rows(chooser.model, chooser.width - 1):
        return None
    if is_lazy:
        return lazy.LazyStream(chooser, facts, arrays, needed), others
    cut = data.cut(needed) if is_file else None
    sizes, read = _of_file(cut, arrays) if cut else _of_arrays(arrays)
    may_all_fit = where or "where" in arrays or 8 * chooser.width * sum(sizes) <= pieces.HELD_BYTES
    holds = bool(may_all_fit or (cut and cut.is_slow))
    return LocalStream(chooser, sizes, facts, read, count_threads(threads), holds), others
