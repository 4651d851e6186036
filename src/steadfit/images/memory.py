"""Loads and stores of the narrow numbers that images are made of."""

from typing import Any

from llvmlite import ir

from steadfit.jit.intrinsics import _intrinsic
from steadfit.jit.lowering import BYTE, INT

CELL = ir.IntType(32)


def _place(builder: Any, kind: ir.Type, address: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(address, kind.as_pointer()), [index], inbounds=True)


def _load(kind: ir.Type) -> Any:
    def emit(context: Any, builder: Any, sig: Any, address: Any, index: Any) -> Any:
        return builder.zext(builder.load(_place(builder, kind, address, index)), INT)

    return emit


def _store(kind: ir.Type) -> Any:
    def emit(context: Any, builder: Any, sig: Any, address: Any, index: Any, value: Any) -> Any:
        builder.store(builder.trunc(value, kind), _place(builder, kind, address, index))
        return context.get_dummy_value()

    return emit


@_intrinsic(_load(BYTE))
def load_byte(address: int, index: int) -> int:
    """Item `index` of the uint8 values at an address."""
    raise NotImplementedError


@_intrinsic(_store(BYTE))
def store_byte(address: int, index: int, value: int) -> None:
    """Set item `index` of the uint8 values at an address."""
    raise NotImplementedError


@_intrinsic(_load(CELL))
def load_cell(address: int, index: int) -> int:
    """Item `index` of the uint32 values at an address."""
    raise NotImplementedError


@_intrinsic(_store(CELL))
def store_cell(address: int, index: int, value: int) -> None:
    """Set item `index` of the uint32 values at an address."""
    raise NotImplementedError
