"""What a kernel can do, against NumPy."""

import gc
import os
import re
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.registry import cpu_target
from numpy.testing import assert_array_equal

import steadfit
from steadfit.jit import (
    Arena,
    Array,
    Flags,
    Mat,
    Pool,
    Struct,
    Vec,
    cache,
    call_python,
    exact,
    filled,
    hot,
    inline,
    internals,
    is_set,
    kernel,
    matrix,
    release,
    stack,
)
from steadfit.jit.arena import FIRST_BYTES, KEPT_BYTES
from steadfit.jit.intrinsics import ALIGNMENT, load_single


class Plug(Struct):
    gain: float
    is_on: bool
    apply: Callable[[float], float]
    callback: object


class Holder(Struct):
    arena: Arena
    plug: Plug


@inline
def square(value: float) -> float:
    return value * value


@hot
def sum_of_squares(values: Vec) -> float:
    total = 0.0
    for i in range(values.size):
        total += square(values[i])
    return total


@kernel
def corner(values: Mat, is_large: Flags) -> tuple[float, int]:
    part = values[1:3, 2:]
    for j in range(part.cols):
        is_large[j] = part[1, j] > 12.5
    return sum_of_squares(part[0]), part.cols


def test_views_slice_as_numpy_does():
    values, is_large = np.arange(20.0).reshape(4, 5), np.zeros(3, bool)
    assert corner(values, is_large) == (np.sum(values[1, 2:] ** 2), 3)
    assert_array_equal(is_large, values[2, 2:] > 12.5)
    assert sum_of_squares(None) == 0


@kernel
def last_of(values: Array) -> float:
    offset = (values.rows - 1) * values.row_step + (values.cols - 1) * values.col_step
    return load_single(values.address + offset, 0)


def test_an_array_keeps_its_layout_and_may_be_read_only():
    values = np.arange(60, dtype=np.float32).reshape(6, 10)
    values.flags.writeable = False
    for view in (values, values.T, values[::-2, 1::4], values[:, 3]):
        assert last_of(view) == view.flat[-1]
    with pytest.raises(TypeError):
        last_of([1.0])


@exact
def lost_in_sum(a: float, b: float) -> float:
    return b - ((a + b) - a)


@hot
def ratio(a: float, b: float) -> float:
    return min(a / b, np.inf) if a else a / b


def test_arithmetic_keeps_its_order_nan_and_infinity():
    assert lost_in_sum(1.0, 1e-20) == 1e-20
    assert ratio(1.0, 0.0) == np.inf
    assert np.isnan(ratio(0.0, 0.0))


@kernel
def negative(value: float) -> float:
    return -value


@kernel
def through(plug: Plug, value: float) -> float:
    if is_set(plug.callback):
        call_python(plug.callback)
    return plug.gain * plug.apply(value) if is_set(plug.apply) else value


@kernel
def through_a_copy(plug: Plug, value: float) -> float:
    holder = stack(Holder)
    holder.plug = plug
    holder.plug.gain *= 2
    plug.is_on = not plug.is_on
    return through(holder.plug, value)


def test_records_hold_kernels_and_are_copied_on_assignment():
    plug = Plug(gain=3.0, apply=negative)
    assert through_a_copy(plug, 5.0) == -30
    assert (plug.gain, plug.is_on) == (3.0, True)
    assert through(Plug(), 5.0) == 5


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_in_a_callback_reaches_the_caller(error):
    def fail():
        raise error("from Python")

    with pytest.raises(error, match="from Python"):
        through_a_copy(Plug(callback=fail), 1.0)


@hot
def shifted_left(values: Vec) -> None:
    for i in range(values.size):
        values[i] = values[i + 1]  # planted: one too far


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" not in os.environ, reason="indices are not checked")
def test_this_run_would_catch_an_overrun():
    with pytest.raises(IndexError, match=r"in .*shifted_left"):
        shifted_left(np.zeros(200)[:100])


@kernel
def mistyped(values: Vec) -> float:
    return values.length


@kernel
def calls_mistyped(values: Vec) -> float:
    return mistyped(values)


def test_a_callee_that_does_not_compile_raises_each_time_and_leaves_the_collector_on():
    for _ in range(2):
        with pytest.raises(Exception, match="length"):
            calls_mistyped(np.zeros(1))
    assert gc.isenabled()


@kernel
def allocate(holder: Holder, size: int) -> tuple[float, int]:
    release(holder.arena, 0)
    first = filled(holder.arena, 3, 2.0)
    second = filled(holder.arena, size, 1.0)
    rows = matrix(holder.arena, 3, 100)
    return sum_of_squares(first) + sum_of_squares(second), second.address | rows[1].address


@pytest.mark.parametrize("size", [5, FIRST_BYTES, KEPT_BYTES // 8 + 1])
def test_the_arena_grows_keeps_earlier_values_and_gives_large_buffers_back(size):
    pool = Pool(Holder)
    holder = pool.take()
    total, addresses = allocate(holder, size)
    assert (total, addresses % ALIGNMENT) == (12 + size, 0)
    pool.give(holder)
    assert sum(buffer.size for buffer in holder.buffers.held) <= KEPT_BYTES
    assert pool.take() is holder
    assert allocate(holder, 5)[0] == 17


def test_an_impossible_allocation_is_a_memory_error():
    with pytest.raises(MemoryError):
        allocate(Pool(Holder).take(), 1 << 56)


def test_compiling_changes_nothing_for_other_users_of_numba(monkeypatch):
    def settings():
        context = cpu_target.typing_context
        return numba.config.OPT, numba.config.LOOP_VECTORIZE, context.resolve_function_type

    during, compile_extra = [], internals.compiler.compile_extra

    def watched(*args):
        during.append(settings())
        return compile_extra(*args)

    def is_zero(value: float) -> bool:
        return not value > 0.0 and not value < 0.0

    monkeypatch.setattr(internals.compiler, "compile_extra", watched)
    monkeypatch.setattr(cache, "load", lambda name: None)
    monkeypatch.setattr(cache, "save", lambda name, payload: None)
    assert kernel(is_zero)(0.0)
    assert during == [settings()]
    monkeypatch.undo()
    assert numba.njit(lambda a: (a * 2)[1:].sum() + max(a[0], 9, 1))(np.arange(3.0)) == 15


def test_only_one_module_imports_numba():
    files = Path(steadfit.__file__).parent.rglob("*.py")
    pattern = re.compile(r"^\s*(?:from|import) (?:numba|llvmlite)\b", re.MULTILINE)
    assert [file.name for file in files if pattern.search(file.read_text("utf-8"))] == [
        "internals.py"
    ]
