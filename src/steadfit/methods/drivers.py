"""Run a job's passes over all rows on several threads, or over chunks that arrive one by one."""

import functools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from steadfit.data.arrays import Booleans, Rows
from steadfit.data.blocks import Columns
from steadfit.jit import Arena, Array, Flags, Mat, Pool, Struct, Vec, assign, kernel, release, stack
from steadfit.jit.intrinsics import take_ticket
from steadfit.methods.job import Job, Workspace
from steadfit.methods.passes import chunk_rows, merge_tallies, tally_rows
from steadfit.methods.run import Source
from steadfit.methods.setup import allocate_workspace
from steadfit.numerics.chance import shuffled

THREADED_VALUES = 550_000  # rows times columns and parameters from which waking a thread pays
MOST_THREADS = 16  # a pass is then limited by memory
STREAM_SAMPLE = 1 << 16  # rows of a stream that are held: the largest sample that a method takes


class _Worker(Struct):
    arena: Arena


_WORKERS = Pool(_Worker)


@functools.cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="steadfit")


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_executor.cache_clear)


def available_threads() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@kernel
def _tally_chunks(job: Job, worker: _Worker, counter: Vec, parts: Mat) -> None:
    """Tally chunks, each into its own row of `parts`, until there are none left to take."""
    work, size = stack(Workspace), chunk_rows(job)
    labels = job.labels if job.request.is_final else job.labels[:0]
    release(worker.arena, 0)
    allocate_workspace(job, worker.arena, work)
    while True:
        k = take_ticket(counter)
        if k >= parts.rows:
            return
        tally_rows(job, work, job.data, labels, k * size, min((k + 1) * size, job.rows), parts[k])


@kernel
def _merge(job: Job, parts: Mat) -> None:
    merge_tallies(job, job.solver.tally, parts)


class Threads:
    """Shares each pass among threads. The chunks and their order are fixed, and so are the sums."""

    def __init__(self, job: Job, threads: int, held: object) -> None:
        # A helper may outlive an interrupted call, so it holds on to the memory that it works on.
        self._job, self._helpers, self._held = job, min(threads, MOST_THREADS) - 1, held
        self._parts: np.ndarray | None = None

    def _work(self, counter: np.ndarray) -> None:
        worker = _WORKERS.take()
        _tally_chunks(self._job, worker, counter, self._parts)
        _WORKERS.give(worker)

    def __call__(self) -> None:
        job, counter = self._job, np.zeros(1)
        if self._parts is None:
            self._parts = np.empty((-(-job.rows // chunk_rows(job)), job.solver.tally.size))
        helpers = [_executor().submit(self._work, counter) for _ in range(self._helpers)]
        self._work(counter)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        _merge(job, self._parts)


@kernel
def _tally_arrays(
    job: Job,
    x: Array,
    y: Array,
    extra: Array,
    weights: Array,
    sigma: Array,
    labels: Flags,
    out: Mat,
) -> None:
    data = stack(Columns)
    assign(data, job.data)
    data.x, data.y, data.extra, data.weights, data.sigma = x, y, extra, weights, sigma
    tally_rows(job, job.work, data, labels, 0, x.rows, out[0])
    merge_tallies(job, job.solver.tally, out)


@kernel
def _sample_order(rows: int, seed: int, out: Vec) -> None:
    for position in range(out.size):
        out[position] = shuffled(position, rows, seed)


class Stream(NamedTuple):
    """Rows that are not in memory at once: `chunks()` yields them in order, as often as asked."""

    chunks: Callable[[], Iterable[Rows]]
    rows: int

    def sample(self, seed: int) -> tuple[Rows, np.ndarray]:
        """In one pass, the rows that a fit in memory would draw first, and their numbers."""
        drawn = np.empty(min(self.rows, STREAM_SAMPLE))
        _sample_order(self.rows, seed, drawn)
        numbers = drawn.astype(np.int64)
        ordered, start, pieces = np.sort(numbers), 0, []
        for chunk in self.chunks():
            first, last = np.searchsorted(ordered, [start, start + len(chunk.x)])
            pieces.append(chunk.take(ordered[first:last] - start))
            start += len(chunk.x)
        whole = Rows._make(
            None if arrays[0] is None else np.concatenate(arrays)
            for arrays in zip(*pieces, strict=True)
        )
        return whole.take(np.searchsorted(ordered, numbers)), numbers

    def source(self, job: Job, labels: Booleans) -> Source:
        """What runs a job's passes over the chunks."""

        def run_pass() -> None:
            start, part = 0, np.empty((1, job.solver.tally.size))
            is_labelling = job.request.is_final and job.labels.size
            for chunk in self.chunks():
                stop = start + len(chunk.x)
                _tally_arrays(job, *chunk, labels[start:stop] if is_labelling else None, part)
                start = stop

        return Source(driver=run_pass, rows=self.rows)
