"""The one pool of threads, and the ways to share work among them."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from steadfit.errors import check_whole

MOST_THREADS = 16  # a pass is then limited by memory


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


Item = TypeVar("Item")
Result = TypeVar("Result")
TICK_SECONDS = 0.1  # between updates of the line, and between looks for Ctrl-C on Windows


def on_threads(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Iterator[Result]:
    """Each item's result, in order. An exception leaves at once, and items not begun are dropped.

    Work that is under way then runs on unheeded, so it must hold on to the memory that it uses.
    """
    pool = ThreadPoolExecutor(threads, thread_name_prefix="steadfit")
    try:
        pending = [pool.submit(work, item) for item in items][::-1]
        while pending:
            if pending[-1].done() or wait(pending[-1:], TICK_SECONDS).done:
                yield pending.pop().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def in_parts(work: Callable[[int, int], None], count: int, threads: int, least: int) -> None:
    """Run work(start, stop) over range(count), on threads if each gets `least` items or more."""
    parts = max(min(threads, count // least), 1)
    edges = [count * k // parts for k in range(parts + 1)]
    if parts == 1:
        work(0, count)
        return
    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(work, edges[:-1], edges[1:]))


def count_threads(threads: int | None) -> int:
    """The threads to use: all the cores, unless the user says."""
    return available_threads() if threads is None else check_whole("threads", threads, 1)
