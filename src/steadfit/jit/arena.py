"""Working memory for kernels: a bump allocator over a buffer that is kept between calls."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from steadfit.jit.intrinsics import ALIGNMENT, call_python, integers_at, matrix_at, vector_at
from steadfit.jit.kernels import kernel
from steadfit.jit.views import Ints, Mat, Struct, Vec

FIRST_BYTES = 1 << 20  # enough for a robust fit of a few columns
KEPT_BYTES = 1 << 26  # a larger buffer goes back to the system after its call
LINE = ALIGNMENT // 8  # values in a cache line


class Arena(Struct):
    """Addresses within the current buffer. `grow` supplies a buffer of `wanted` bytes or more."""

    start: int
    top: int
    end: int
    wanted: int
    grow: object


@kernel
def vector(arena: Arena, size: int) -> Vec:
    """Uninitialised values that last until they are released or the call from Python ends."""
    wanted = (8 * size + ALIGNMENT - 1) & -ALIGNMENT
    if arena.top + wanted > arena.end:
        arena.wanted = wanted
        call_python(arena.grow)
    arena.top += wanted
    return vector_at(arena.top - wanted, size)


@kernel
def filled(arena: Arena, size: int, value: float) -> Vec:
    """A new vector of one value."""
    values = vector(arena, size)
    for i in range(size):
        values[i] = value
    return values


@kernel
def integers(arena: Arena, size: int, value: int) -> Ints:
    """A new integer vector of one value."""
    values = integers_at(vector(arena, size).address, size)
    for i in range(size):
        values[i] = value
    return values


@kernel
def matrix(arena: Arena, rows: int, cols: int) -> Mat:
    """An uninitialised matrix. Long rows are an odd number of cache lines apart, not to collide."""
    stride = cols if cols < 4 * LINE else (((cols + LINE - 1) >> 3) | 1) * LINE
    return matrix_at(vector(arena, rows * stride).address, rows, cols, stride)


@kernel
def release(arena: Arena, top: int) -> None:
    """Give back everything allocated since `arena.top` had this value."""
    arena.top = top if arena.start <= top <= arena.end else arena.start


class _Buffers:
    """Owns an arena's memory. Earlier buffers stay valid until the call ends."""

    def __init__(self, arena: Arena) -> None:
        self.arena = arena
        self.held: list[np.ndarray] = []
        arena.grow = self.grow

    def grow(self) -> None:
        arena = self.arena
        size = max(FIRST_BYTES, 2 * (arena.end - arena.start), arena.wanted)
        self.held.append(np.empty(size + ALIGNMENT, np.uint8))
        arena.start = arena.top = (self.held[-1].ctypes.data + ALIGNMENT) & -ALIGNMENT
        arena.end = arena.start + size

    def trim(self) -> None:
        del self.held[:-1]
        if self.held[0].size > KEPT_BYTES:
            self.held.clear()
            self.arena.start = self.arena.top = self.arena.end = 0


S = TypeVar("S", bound=Struct)


class Pool(Generic[S]):
    """Records with an `arena` field, each lent to one call at a time and then used again.

    The kernel that is given one begins with `release(record.arena, 0)`.
    """

    def __init__(self, make: Callable[[], S]) -> None:
        self._make = make
        self._idle: list[S] = []

    def take(self) -> S:
        """Borrow a record."""
        try:
            return self._idle.pop()
        except IndexError:
            record = self._make()
            record.buffers = _Buffers(record.arena)
            return record

    def give(self, record: S) -> None:
        """Return a record. One that an exception left in use is simply not returned."""
        if len(record.buffers.held) > 1:
            record.buffers.trim()
        self._idle.append(record)
