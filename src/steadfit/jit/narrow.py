"""Loads, stores and arithmetic for the narrow numbers that images are made of.

They are packed into the memory of a `Vec`: eight bytes, two cells or two singles to each of its
values. `NUMBA_BOUNDSCHECK` checks these indices too.
"""

from typing import Any

from steadfit.jit.arena import Arena, matrix
from steadfit.jit.internals import cgutils, config, ir, signature, types
from steadfit.jit.intrinsics import _intrinsic
from steadfit.jit.kernels import kernel
from steadfit.jit.lowering import BYTE, INT, VEC
from steadfit.jit.views import Mat, Vec

CELL, SINGLE = ir.IntType(32), ir.FloatType()
WORD = 64  # flags in a word
_FLAGS = ir.VectorType(BYTE, WORD)
_BYTES = {BYTE: 1, CELL: 4, SINGLE: 4, _FLAGS: WORD}


def _place(context: Any, builder: Any, kind: ir.Type, view: Any, index: Any) -> Any:
    if config.BOUNDSCHECK:
        size = builder.udiv(builder.mul(builder.extract_value(view, 1), INT(8)), INT(_BYTES[kind]))
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, size)):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
    start = builder.bitcast(builder.extract_value(view, 0), kind.as_pointer())
    return builder.gep(start, [index], inbounds=True)


def _load(kind: ir.Type) -> Any:
    def emit(context: Any, builder: Any, sig: Any, view: Any, index: Any) -> Any:
        value = builder.load(_place(context, builder, kind, view, index))
        return value if kind == SINGLE else builder.zext(value, INT)

    return emit


def _store(kind: ir.Type) -> Any:
    def emit(context: Any, builder: Any, sig: Any, view: Any, index: Any, value: Any) -> Any:
        value = value if kind == SINGLE else builder.trunc(value, kind)
        builder.store(value, _place(context, builder, kind, view, index))
        return context.get_dummy_value()

    return emit


@_intrinsic(_load(BYTE))
def load_byte(values: Vec, index: int) -> int:
    """A uint8."""
    raise NotImplementedError


@_intrinsic(_store(BYTE))
def store_byte(values: Vec, index: int, value: int) -> None:
    """Set a uint8."""
    raise NotImplementedError


@_intrinsic(_load(CELL))
def load_cell(values: Vec, index: int) -> int:
    """A uint32."""
    raise NotImplementedError


@_intrinsic(_store(CELL))
def store_cell(values: Vec, index: int, value: int) -> None:
    """Set a uint32."""
    raise NotImplementedError


@_intrinsic(_load(SINGLE), lambda *_: signature(types.float32, VEC, types.int64))
def load32(values: Vec, index: int) -> float:
    """A float32. Arithmetic among these stays in single precision."""
    raise NotImplementedError


@_intrinsic(_store(SINGLE), lambda *_: signature(types.none, VEC, types.int64, types.float32))
def store32(values: Vec, index: int, value: float) -> None:
    """Set a float32."""
    raise NotImplementedError


@_intrinsic(
    lambda context, builder, sig, value: value, lambda _: signature(types.float32, types.float32)
)
def single(value: float) -> float:
    """A number as a float32."""
    raise NotImplementedError


def _pack_flags(context: Any, builder: Any, sig: Any, view: Any, index: Any) -> Any:
    flags = builder.load(_place(context, builder, _FLAGS, view, index), align=1)
    return builder.bitcast(builder.icmp_unsigned("!=", flags, _FLAGS(None)), INT)


@_intrinsic(_pack_flags)
def load_flags(values: Vec, word: int) -> int:
    """`WORD` bytes as the bits of one number, each set if its byte is not 0."""
    raise NotImplementedError


@_intrinsic(lambda context, builder, sig, bits: builder.cttz(bits, cgutils.false_bit))
def lowest_bit(bits: int) -> int:
    """The place of the lowest bit that is set."""
    raise NotImplementedError


@kernel
def narrow_rows(arena: Arena, rows: int, size: int) -> Mat:
    """Uninitialised rows, each with room for so many cells or singles."""
    return matrix(arena, rows, (size + 1) >> 1)
