"""Dask arrays and frames as a stream, whose passes run on the user's scheduler."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadfit.errors import InputError
from steadfit.problem.specification import Arrays
from steadfit.streams.files import HEAD_ROWS
from steadfit.streams.pieces import Chooser, Maker, Piece, Result, Stream


def opaque(value: Any) -> Any:
    """A value that Dask passes on as it is, without hashing it or looking for tasks inside."""
    return dask.delayed(value, pure=False, traverse=False)


def is_frame(value: Any) -> bool:
    """Whether this is a Dask frame or series."""
    return hasattr(value, "map_partitions")


def head_of(table: Any) -> Any:
    """A few rows, from which to tell the columns apart."""
    if is_frame(table):
        return table.partitions[0].map_partitions(lambda part: part.iloc[:HEAD_ROWS]).compute()
    if not dask.is_dask_collection(table):
        raise InputError("With a table as data=, x and y name its columns.")
    return table.blocks[0].map_blocks(lambda part: part[:HEAD_ROWS], dtype=table.dtype).compute()


def with_columns(frame: Any, needed: Sequence[str]) -> Any:
    """A frame with only the columns that a table would call by these names, if that is clear."""
    stored = {str(name).strip(): name for name in frame.columns}
    is_clear = len(stored) == len(frame.columns) and set(needed) <= set(stored)
    return frame[[stored[name] for name in needed]] if is_clear else frame


def _blocks(value: Any) -> list[Any]:
    if is_frame(value):
        return list(value.to_delayed())
    return list(value.rechunk(dict.fromkeys(range(1, value.ndim), -1)).to_delayed().ravel())


def _sizes(value: Any) -> tuple[float, ...]:
    return (np.nan,) * value.npartitions if is_frame(value) else value.chunks[0]


def _counted(value: Any) -> tuple[int, ...]:
    """The rows in each block, at the cost of a pass if they are not known."""
    if np.isnan(_sizes(value)).any():
        return dask.compute(*map(dask.delayed(len), _blocks(value)))
    return value.chunks[0]


def _as_array(value: Any) -> Any:
    if is_frame(value):
        return value.to_dask_array(lengths=_counted(value))
    if dask.is_dask_collection(value):
        return value.copy().compute_chunk_sizes() if np.isnan(value.shape[0]) else value
    return da.from_array(np.asanyarray(value), name=False)


def _aligned(arrays: Arrays) -> tuple[Arrays, list[int]]:
    """The collections cut at the same rows, and the rows in each block, or 0 where not known."""
    lead = next(name for name, value in arrays.items() if dask.is_dask_collection(value))
    sizes = _sizes(arrays[lead])
    if not all(
        dask.is_dask_collection(value) and np.array_equal(_sizes(value), sizes, equal_nan=True)
        for value in arrays.values()
    ):
        sizes, arrays = _counted(arrays[lead]), dict(arrays)
        for name in arrays.keys() - {lead}:
            array = _as_array(arrays[name])
            if len(array) != sum(sizes):
                raise InputError(
                    f"{name} needs a value for each of the {sum(sizes)} rows, not {len(array)}."
                )
            arrays[name] = array.rechunk({0: sizes})
    return arrays, np.nan_to_num(sizes).astype(int).tolist()


def _on_piece(shared: Any, given: Arrays, *extra: Any) -> Any:
    chooser, work = shared
    if len(set(map(len, given.values()))) > 1:
        raise InputError(
            f"The blocks of {' and '.join(given)} differ in length. Call compute_chunk_sizes(), or "
            "take the columns from one frame."
        )
    return work(chooser(given), *extra)


def _as_it_is(array: Any) -> Any:
    return array


class LazyStream(Stream):
    """Each block of rows is a piece. Only what `work` returns leaves a worker."""

    is_lazy = True

    def __init__(
        self, chooser: Chooser, facts: dict[str, Any], arrays: Arrays, needed: Sequence[str]
    ) -> None:
        if is_frame(arrays.get("data")):
            arrays = arrays | {"data": with_columns(arrays["data"], needed)}
        arrays, sizes = _aligned(arrays)
        super().__init__(chooser, sizes, facts)
        blocks = zip(*map(_blocks, arrays.values()), strict=True)
        self._given = [dict(zip(arrays, own, strict=True)) for own in blocks]

    def _task(self, work: Callable[..., Any]) -> Any:
        """What makes a piece's task. The work is a node of its own, which a worker fetches once."""
        shared = opaque([self.chooser, work])
        return functools.partial(dask.delayed(_on_piece, pure=False), shared)

    def map(self, work: Callable[[Piece, Any], Result], extras: Iterable[Any]) -> list[Result]:
        self.passes += 1
        task, pairs = self._task(work), zip(self._given, extras, strict=False)
        return list(dask.compute(*(task(given, opaque(extra)) for given, extra in pairs)))

    def later(self, work: Callable[[Piece], NDArray[Any]]) -> list[Any]:
        return list(map(self._task(work), self._given))

    def join(self, makers: Sequence[Any], sizes: Sequence[int], dtype: DTypeLike) -> Maker:
        blocks = [
            da.from_delayed(
                make if dask.is_dask_collection(make) else opaque(make)(), (size,), dtype
            )
            for make, size in zip(makers, sizes, strict=True)
        ]
        return functools.partial(_as_it_is, da.concatenate(blocks))
