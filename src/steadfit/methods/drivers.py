"""Run a job's passes over all rows on several threads."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from steadfit.jit import Arena, Mat, Pool, Struct, Vec, kernel, release, stack
from steadfit.jit.intrinsics import take_ticket
from steadfit.methods.engine.job import Job, Workspace
from steadfit.methods.engine.passes import chunk_rows, tally_rows
from steadfit.methods.engine.setup import allocate_workspace
from steadfit.methods.engine.tally import merge_tallies

THREADED_VALUES = 550_000  # rows times columns and parameters from which waking a thread pays
MOST_THREADS = 16  # a pass is then limited by memory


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


def in_threads(work: Callable[[], object], threads: int) -> None:
    """Call `work` here and on helpers. It takes its tasks from a common list until none is left."""
    helpers = [_executor().submit(work) for _ in range(min(threads, MOST_THREADS) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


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
def merge_parts(job: Job, parts: Mat) -> None:
    """Answer the job's request with the tallies of all the parts of its rows."""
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
        in_threads(lambda: self._work(counter), self._helpers + 1)
        merge_parts(job, self._parts)
