"""Time our call and a peer's in the same run."""

import time
from collections.abc import Callable
from typing import NamedTuple

SECONDS = 0.6  # for each side of a race
ROUNDS = 3  # the sides take turns, so that a slow spell of the machine hits both


def best_time(call, seconds=SECONDS):
    """The least time of a call, over as many as fit in so many seconds, and at least one."""
    best, deadline = float("inf"), time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        call()
        now = time.perf_counter()
        best = min(best, now - start)
        if now > deadline:
            return best


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{float(f'{seconds / size:.3g}'):g} {unit}"


class Race(NamedTuple):
    """Two calls that do the same work. Each error function takes its call's result."""

    work: str
    peer_name: str
    target: float
    ours: Callable
    peer: Callable
    our_error: Callable
    peer_error: Callable


HEADING = "Work", "Peer", "Ours", "Peer's", "Ratio", "Target", "Our error", "Peer's error"


def run_race(race):
    """A row of the speed table. A peer that takes over a second is run only once."""
    our_error = race.our_error(race.ours())
    start = time.perf_counter()
    result = race.peer()
    ours, theirs = float("inf"), time.perf_counter() - start
    for _ in range(ROUNDS):
        ours = min(ours, best_time(race.ours, SECONDS / ROUNDS))
        if theirs < 1:
            theirs = min(theirs, best_time(race.peer, SECONDS / ROUNDS))
    times = duration(ours), duration(theirs), f"{theirs / ours:,.1f}x", f"{race.target:,g}x"
    return race.work, race.peer_name, *times, f"{our_error:.2g}", f"{race.peer_error(result):.2g}"
