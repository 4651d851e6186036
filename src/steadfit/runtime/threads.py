"""One pool of threads, and one way to share work among them: `in_threads`."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

from steadfit.errors import check_whole
from steadfit.runtime.interrupts import CANCELLED, POLL_SECONDS, poll, request_poll

MOST_THREADS = 16  # a budget for one pass over the data, which is then limited by memory
Item = TypeVar("Item")
Result = TypeVar("Result")


def available_threads() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_threads(threads: int | None) -> int:
    """The threads to use: all the cores, unless the user says."""
    return available_threads() if threads is None else check_whole("threads", threads, 1)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(available_threads(), MOST_THREADS), thread_name_prefix="steadfit")


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


class _Cancellable:
    """Work that several threads may run, and that can be stopped on all of them."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work, self._lock, self._is_cancelled = work, threading.Lock(), False
        self._running: set[int] = set()

    def __call__(self) -> None:
        thread = threading.get_ident()
        with self._lock:
            if self._is_cancelled:
                return
            self._running.add(thread)
        try:
            self._work()
        finally:
            with self._lock:
                self._running.discard(thread)
                CANCELLED.discard(thread)

    def cancel(self) -> None:
        with self._lock:
            self._is_cancelled = True
            CANCELLED.update(self._running)
        request_poll()


def in_threads(
    work: Callable[[], object], threads: int, watch: Callable[[], object] | None = None
) -> None:
    """Run `work` on several threads. It takes its tasks from a common list until none is left.

    The calling thread is one of them, unless it has a `watch` to call at intervals instead. After
    an exception or Ctrl-C, the other threads have stopped by the time that this returns.
    """
    shared = _Cancellable(work)
    count = threads if watch else min(threads, MOST_THREADS) - 1
    helpers = []
    try:
        for _ in range(count):
            helpers.append(_pool().submit(shared))
        if watch is None:
            work()
        pending = {helper for helper in helpers if watch or not helper.cancel()}
        while pending:  # Windows sees Ctrl-C only between waits
            done, pending = wait(pending, POLL_SECONDS, FIRST_EXCEPTION)
            for helper in done:
                helper.result()
            if watch:
                watch()
    except BaseException:
        shared.cancel()
        wait([helper for helper in helpers if not helper.cancel()])
        raise


def map_in_threads(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int,
    tell: Callable[[int], object] | None = None,
) -> list[Result]:
    """Each item's result, in order. `tell` hears on the calling thread how many are done."""
    tasks, results, told = enumerate(items), dict[int, Result](), 0

    def take_tasks() -> None:
        for number, item in tasks:
            poll()
            results[number] = work(item)

    def watch() -> None:
        nonlocal told
        while tell and told < len(results):
            told += 1
            tell(told)

    in_threads(take_tasks, min(threads, len(items)), watch if tell else None)
    return [results[number] for number in range(len(items))]


def in_parts(work: Callable[[int, int], None], count: int, threads: int, least: int) -> None:
    """Run work(start, stop) over range(count), on threads if each gets `least` items or more."""
    parts = max(min(threads, count // least), 1)
    map_in_threads(
        lambda k: work(count * k // parts, count * (k + 1) // parts), range(parts), parts
    )
