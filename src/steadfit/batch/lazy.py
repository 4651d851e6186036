"""`fit_many` on Dask: each block's problems are fitted where they lie, and only reports travel."""

import bisect
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from steadfit.batch.choice import choose_family, fit_problems
from steadfit.batch.problems import Stack, from_groups
from steadfit.batch.singles import options_of, own_values
from steadfit.data.arrays import Booleans
from steadfit.errors import InputError
from steadfit.inputs.selection import Selection
from steadfit.io import as_table
from steadfit.io.columns import Key
from steadfit.io.rows import NoRowsError
from steadfit.problem.specification import Arrays, Specification, taken
from steadfit.results.fit import Fit
from steadfit.results.fits import Fits, Roster
from steadfit.streams.lazy import head_of, opaque, with_columns
from steadfit.streams.opening import choose, unnamed_options
from steadfit.streams.pieces import Chooser

_PLACE = "steadfit row"  # a column that keeps the rows' order through a shuffle
_PLACE_BITS = 40  # of a row's place within its partition; the partition's number is above them


def _quiet(done: int, total: int) -> None:
    """The scheduler shows the progress."""


@dataclasses.dataclass(frozen=True)
class _Gathered:
    """Makes a problem's `Fit` by way of its block's result."""

    parts: Sequence[Fits]
    places: NDArray[np.intp]  # of each problem among those of the blocks end to end

    @functools.cached_property
    def _starts(self) -> list[int]:
        return np.cumsum([0, *map(len, self.parts)]).tolist()

    def __call__(self, number: int) -> Fit:
        place = self.places.item(number)
        block = bisect.bisect_right(self._starts, place) - 1
        return self.parts[block]._build(place - self._starts[block])


def _gather(
    parts: Sequence[Fits], places: NDArray[np.intp], roster: Roster, inliers: Callable[[], Any]
) -> Fits:
    size = min(part._reports.shape[1] for part in parts)
    return dataclasses.replace(
        parts[0],
        _roster=roster,
        _reports=np.concatenate([part._reports[:, :size] for part in parts])[places],
        _errors=np.concatenate([part._errors for part in parts])[places],
        _build=_Gathered(parts, places),
        _inliers=inliers,
    )


def _fit_block(
    spec: Specification, dims: int | None, where: Any, threads: int, keeps: bool, arrays: Arrays
) -> Any:
    """A block's fits with no rows in them or, if it `keeps` the rows, its inliers."""
    x, y, mask = arrays.pop("x"), arrays.pop("y", None), arrays.pop("where", None)
    problems: Any = Stack(x, y, arrays, dims)
    if where is not None or mask is not None:
        problems = problems.within(spec.model, where if mask is None else mask, is_all=False)
    fits = fit_problems(spec, problems, {}, threads, _quiet, keeps)
    return fits.inliers if keeps else fits


def _blocks(array: Any, chunks: tuple[tuple[int, ...], ...]) -> list[Any]:
    """An array whose leading axes are the problems', block by block."""
    if dask.is_dask_collection(array):
        return list(array.rechunk(chunks + (-1,) * (array.ndim - len(chunks))).to_delayed().ravel())
    blocks = [array[place] for place in da.core.slices_from_chunks(chunks)]
    # What was broadcast travels at its own size.
    narrow = tuple(slice(None if step else 1) for step in array.strides)
    return [dask.delayed(np.broadcast_to)(opaque(block[narrow]), block.shape) for block in blocks]


def fit_stack(
    spec: Specification, x: Any, y: Any, per_row: Arrays, dims: int | None, where: Any, threads: int
) -> Fits:
    """Fit the problems along the leading axes of Dask arrays."""
    if any(math.isnan(size) for a in (x, y) for size in getattr(a, "shape", ())):
        raise InputError("The array's shape is not known. Call compute_chunk_sizes() on it.")
    if where is not None and not isinstance(where, dict):
        per_row, where = per_row | {"where": where}, None
    stack = Stack(x, y, per_row, dims)
    shape, lead = stack.roster.shape, stack.arrays["y" if dask.is_dask_collection(y) else "x"]
    if not stack.roster.size:
        raise InputError("There are no problems to fit: the input is empty.")
    # A block is as large as before when it holds whole problems.
    is_whole = all(len(sizes) == 1 for sizes in lead.chunks[len(shape) :])
    wanted = ("auto",) * len(shape) + (-1,) * (lead.ndim - len(shape))
    chunks = (lead if is_whole else lead.rechunk(wanted)).chunks[: len(shape)]
    chunks = tuple(tuple(filter(None, sizes)) for sizes in chunks)
    places = da.core.slices_from_chunks(chunks)
    numbers = [np.arange(stack.roster.size).reshape(shape)[place] for place in places]
    own = {}
    if "start" in spec.options or "fixed" in spec.options:
        own = own_values(choose_family(spec.model, stack)[0], spec.options, shape)
    specs = [spec._replace(options=options_of(spec.options, own, at)) for at in numbers]
    blocks = zip(*(_blocks(array, chunks) for array in stack.arrays.values()), strict=True)
    given = [dict(zip(stack.arrays, block, strict=True)) for block in blocks]

    def tasks(keeps: bool) -> list[Any]:
        return [
            dask.delayed(
                functools.partial(_fit_block, one, dims, where, threads, keeps), "steadfit", False
            )(a)
            for one, a in zip(specs, given, strict=True)
        ]

    size, labels = stack.roster.edges.item(1), np.empty(len(numbers), object)
    for k, task in enumerate(tasks(True)):
        labels[k] = da.from_delayed(task, (*numbers[k].shape, size), bool)
    inliers = da.block(labels.reshape(*map(len, chunks), 1).tolist())
    order = np.argsort(np.concatenate([at.ravel() for at in numbers]))
    return _gather(dask.compute(*tasks(False)), order, stack.roster, inliers.copy)


def _numbered(part: Any, partition_info: dict[str, Any] | None = None) -> Any:
    first = (partition_info or {"number": 0})["number"] << _PLACE_BITS
    return part.assign(**{_PLACE: first + np.arange(len(part))})


def _fit_partition(
    spec: Specification,
    chooser: Chooser,
    by: list[str],
    facts: dict[str, Any],
    threads: int,
    keeps: bool,
    part: Any,
) -> Any:
    """A partition's fits and each one's first row or, if it `keeps` the rows, its inliers."""
    part = part.sort_values(_PLACE)
    table, fits = as_table(part.drop(columns=_PLACE)), None
    piece = chooser({"data": table}) if len(part) else None
    if piece is not None and len(piece.arrays["x"]):
        arrays = taken(piece.arrays, slice(None))
        chosen = Selection(arrays.pop("x"), arrays.pop("y", None), {}, (), table, piece.kept)
        problems = from_groups(chosen, arrays, by)
        fits = fit_problems(spec, problems, facts, threads, _quiet, keeps)
    if keeps:
        inliers: Booleans = np.zeros(len(part), bool) if fits is None else fits.inliers
        return part[[_PLACE]].assign(inlier=inliers)
    if fits is None:
        return None
    numbers, edges = problems.roster.numbers, problems.roster.edges
    assert numbers is not None
    return fits, part[_PLACE].to_numpy()[numbers[edges[:-1]]]


def fit_frame(
    spec: Specification,
    frame: Any,
    x: Any,
    y: Any,
    columns: Any,
    where: Any,
    by: Sequence[Key],
    threads: int,
) -> Fits:
    """Fit the groups of a Dask frame, which a shuffle first brings together."""
    head, is_mask = as_table(head_of(frame)), not (where is None or isinstance(where, dict))
    conditions = None if is_mask else where
    chooser, needed, facts = choose(spec.model, head, x, y, columns, conditions, spec.options, by)
    per_row, options = unnamed_options(spec.options, chooser)
    if per_row or is_mask:
        raise InputError(f"With a Dask frame, {next(iter(per_row), 'where')} must name columns.")
    keys = [head._name(key) for key in by]
    stored = [frame.columns[head.names.index(key)] for key in keys]
    frame = with_columns(frame, list(dict.fromkeys(needed + keys)))
    shuffled = frame.map_partitions(_numbered).shuffle(stored)
    work = functools.partial(
        _fit_partition,
        spec._replace(model=chooser.model, options=options),
        chooser,
        keys,
        facts,
        threads,
    )
    task = dask.delayed(functools.partial(work, False), "steadfit", False)
    found = [one for one in dask.compute(*map(task, shuffled.to_delayed())) if one is not None]
    if not found:
        raise NoRowsError("There are no rows to fit. Check the frame, and where.")
    parts, firsts = zip(*found, strict=True)
    order = np.argsort(np.concatenate(firsts))
    groups = {key: np.concatenate([part.groups[key] for part in parts])[order] for key in keys}
    edges = np.concatenate([[0], np.concatenate([np.diff(p._roster.edges) for p in parts])[order]])
    labels = shuffled.map_partitions(
        functools.partial(work, True), meta={_PLACE: np.int64, "inlier": bool}
    )
    divisions = [k << _PLACE_BITS for k in range(frame.npartitions + 1)]
    inliers = labels.set_index(_PLACE, divisions=divisions)["inlier"].to_dask_array()
    return _gather(parts, order, Roster((len(order),), edges.cumsum(), False, groups), inliers.copy)
