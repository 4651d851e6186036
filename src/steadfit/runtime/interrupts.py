"""Let Python handle Ctrl-C, and stop a cancelled thread, while a kernel runs.

A kernel reaches another through an address, and calls back into Python if that is null. It first
masks the address with `GATE`. A timer zeroes the mask, so the next call runs `poll`, where Python
handles any signal that has come. No timer runs while no kernel does.
"""

import ctypes
import os
import threading

POLL_SECONDS = 0.1  # a budget: far below a user's patience, and far above the cost of one poll
_OPEN = -1
#: All ones, or zero while a poll is due.
GATE = ctypes.c_int64(0)
#: The identities of the threads whose work is no longer wanted.
CANCELLED: set[int] = set()
_timers: list[threading.Timer] = []


class Cancelled(BaseException):
    """Unwinds a thread whose work is no longer wanted."""


def request_poll() -> None:
    """Make the next call between kernels, on any thread, run `poll`."""
    GATE.value = 0


def poll() -> None:
    """Raise `Cancelled` on a thread that is to stop. Otherwise let kernels run until next time."""
    if threading.get_ident() in CANCELLED:
        raise Cancelled
    if GATE.value or CANCELLED:  # the gate stays shut until every cancelled thread has seen it
        return
    timer = threading.Timer(POLL_SECONDS, request_poll)
    timer.daemon = True
    try:
        GATE.value = _OPEN
        timer.start()
    except RuntimeError:  # no thread can start, as while Python exits: go on without polling
        return
    except BaseException:
        request_poll()
        raise
    _timers[:] = [timer]


def _stop_timer() -> None:
    """A child would inherit an open gate and no timer, and Python warns of forking with threads."""
    for timer in list(_timers):
        timer.cancel()
        timer.join()
    request_poll()


def _reset_in_child() -> None:
    _timers.clear()
    CANCELLED.clear()
    request_poll()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_timer, after_in_child=_reset_in_child)
