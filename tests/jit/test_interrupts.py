"""Ctrl-C stops a kernel that would never end, on the calling thread and on its helpers."""

import _thread
import threading

import numpy as np
import pytest

import steadfit as sf
from steadfit.jit import Vec, kernel
from steadfit.runtime.interrupts import CANCELLED
from steadfit.runtime.threads import in_parts, in_threads, map_in_threads


@kernel
def step(counter: Vec) -> None:
    counter[0] += 1.0


@kernel
def spin(counter: Vec) -> None:
    while counter[0] >= 0.0:
        step(counter)


def interrupt_once_running(counter):
    def wait_and_interrupt():
        while counter[0] < 1e6:
            threading.Event().wait(0.01)
        _thread.interrupt_main()

    threading.Thread(target=wait_and_interrupt, daemon=True).start()


def is_still(counter):
    before = counter[0]
    threading.Event().wait(0.05)
    return counter[0] == before


@pytest.mark.parametrize(
    "run",
    [
        spin,
        lambda counter: in_threads(lambda: spin(counter), 3),
        lambda counter: map_in_threads(spin, [counter] * 9, 3, print),
    ],
)
def test_ctrl_c_stops_every_thread(run):
    counter = np.zeros(1)
    interrupt_once_running(counter)
    with pytest.raises(KeyboardInterrupt):
        run(counter)
    assert is_still(counter)
    assert not CANCELLED
    assert sf.fit("linear", [0, 1, 2], [1, 3, 5]).params["slope"] == pytest.approx(2)


def test_an_error_on_one_thread_stops_the_others():
    counter = np.zeros(1)
    with pytest.raises(ZeroDivisionError):
        map_in_threads(lambda k: spin(counter) if k < 2 else 1 / 0, range(3), 3, print)
    assert is_still(counter)


def test_every_item_is_done_once_and_told_in_order():
    told, seen = [], np.zeros(1000, int)
    assert map_in_threads(abs, range(-50, 0), 4, told.append) == list(range(50, 0, -1))
    assert told == list(range(1, 51))
    in_parts(lambda start, stop: np.add.at(seen, range(start, stop), 1), 1000, 7, 10)
    assert (seen == 1).all()


def test_fit_many_leaves_no_worker_running():
    calls = []

    def basis(x):
        calls.append(None)
        return x

    def interrupt(done, total):
        raise KeyboardInterrupt

    x = np.random.default_rng(0).normal(size=(30_000, 30))
    with pytest.raises(KeyboardInterrupt):
        sf.fit_many(sf.Basis([basis]), x, 2 * x + x[::-1], progress=interrupt, threads=2)
    count = len(calls)
    threading.Event().wait(0.1)
    assert len(calls) == count
