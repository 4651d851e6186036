"""`Lanes`: as many floats as a vector register holds, for loops that the compiler cannot arrange.

They add, subtract and multiply, with each other and with floats. The Python bodies only declare
their types.
"""

import operator
from collections.abc import Callable
from typing import Any

from steadfit.jit.internals import (
    AbstractTemplate,
    Conversion,
    cgutils,
    infer_global,
    ir,
    lower_builtin,
    lower_cast,
    models,
    processor,
    register_default,
    signature,
    types,
)
from steadfit.jit.intrinsics import _intrinsic
from steadfit.jit.lowering import FLOAT, INT, check_bounds
from steadfit.jit.views import Vec

#: With these, sixteen `Lanes` fit in the registers of AVX-512, of AVX2 and of NEON.
LANES = 8 if "+avx512f" in processor()[2] else 4
_WORD = ir.IntType(32)
_VECTOR = ir.VectorType(FLOAT, LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == types.float64 else None


@register_default(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, dmm: Any, fe_type: _LanesType) -> None:
        super().__init__(dmm, fe_type, _VECTOR)


class Lanes:
    """`LANES` floats, in a register. Only inline kernels may take or return them."""

    numba_type = _LanesType("Lanes")

    def __add__(self, other: "Lanes | float") -> "Lanes":
        raise NotImplementedError

    __sub__ = __mul__ = __add__


def _shuffle(builder: Any, a: Any, b: Any, places: Any) -> Any:
    places = list(places)
    return builder.shuffle_vector(a, b, ir.VectorType(_WORD, len(places))(places))


def _splat(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _WORD(0))
    return _shuffle(builder, one, one, [0] * LANES)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


lower_cast(types.float64, _LanesType)(lambda context, builder, a, b, value: _splat(builder, value))


def _arithmetic(operation: Any, name: str) -> None:
    @infer_global(operation)
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, keywords: Any) -> Any:
            kind = Lanes.numba_type
            return signature(kind, kind, kind) if args[0] == kind else None

    lower_builtin(operation, _LanesType, _LanesType)(
        lambda context, builder, sig, args: getattr(builder, name)(*args, flags=["contract"])
    )


for _pair in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _arithmetic(*_pair)


@_intrinsic(lambda context, builder, sig, value: _splat(builder, value))
def splat(value: float) -> Lanes:
    """The same value in every lane."""
    raise NotImplementedError


def _less(context: Any, builder: Any, sig: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), _splat(builder, FLOAT(1)), _VECTOR(None))


@_intrinsic(_less)
def is_less(a: Lanes, b: Lanes) -> Lanes:
    """1 where a < b, and 0 elsewhere."""
    raise NotImplementedError


def _sum(context: Any, builder: Any, sig: Any, lanes: Any) -> Any:
    while (half := lanes.type.count // 2) > 0:
        low, high = (_shuffle(builder, lanes, lanes, range(k, k + half)) for k in (0, half))
        lanes = builder.fadd(low, high)
    return builder.extract_element(lanes, _WORD(0))


@_intrinsic(_sum)
def lane_sum(lanes: Lanes) -> float:
    """The sum over the lanes."""
    raise NotImplementedError


def _access(is_whole: bool) -> Callable[..., Any]:
    """A load or, given lanes, a store. Unless it `is_whole`, it stops at the end of the view."""

    def emit(context: Any, builder: Any, sig: Any, view: Any, start: Any, *lanes: Any) -> Any:
        first = builder.bitcast(builder.extract_value(view, 0), FLOAT.as_pointer())
        place = builder.bitcast(builder.gep(first, [start]), _VECTOR.as_pointer())
        left = builder.sub(builder.extract_value(view, 1), start)
        outside = builder.icmp_signed("<", start, INT(0))
        if is_whole:
            outside = builder.or_(outside, builder.icmp_signed("<", left, INT(LANES)))
        check_bounds(context, builder, outside)
        if is_whole:
            if not lanes:
                return builder.load(place, align=1)
            builder.store(lanes[0], place, align=1)
            return context.get_dummy_value()
        steps = ir.VectorType(INT, LANES)(list(range(LANES)))
        mask, kind = builder.icmp_signed("<", steps, _splat(builder, left)), f"v{LANES}f64.p0"
        if not lanes:
            arguments = place, _WORD(1), mask, _VECTOR(None)
            return _call(builder, f"llvm.masked.load.{kind}", _VECTOR, *arguments)
        _call(builder, f"llvm.masked.store.{kind}", ir.VoidType(), *lanes, place, _WORD(1), mask)
        return context.get_dummy_value()

    return emit


@_intrinsic(_access(True))
def load(values: Vec, start: int) -> Lanes:
    """values[start : start + LANES], which must all be there."""
    raise NotImplementedError


@_intrinsic(_access(False))
def load_some(values: Vec, start: int) -> Lanes:
    """The same with zeros past the end. It is slow on processors with no masks."""
    raise NotImplementedError


@_intrinsic(_access(True))
def store(values: Vec, start: int, lanes: Lanes) -> None:
    """values[start : start + LANES] = lanes."""
    raise NotImplementedError


@_intrinsic(_access(False))
def store_some(values: Vec, start: int, lanes: Lanes) -> None:
    """The same, as far as the end."""
    raise NotImplementedError


def _columns(item: ir.Type) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, sig: Any, address: Any, step: Any) -> Any:
        def row(k: int) -> Any:
            place = builder.add(address, builder.mul(step, INT(k)))
            return builder.load(
                builder.inttoptr(place, ir.VectorType(item, 4).as_pointer()), align=1
            )

        def zipped(a: Any, b: Any, run: int) -> list[Any]:
            """The even runs of two vectors in turn, and the odd ones."""
            evens = [i - run + LANES if i & run else i for i in range(LANES)]
            return [_shuffle(builder, a, b, (i + odd for i in evens)) for odd in (0, run)]

        # Rows k and k + 4 share a register, so that each half is transposed as a 4 by 4 matrix.
        rows = [_shuffle(builder, row(k), row(k + LANES - 4), range(LANES)) for k in range(4)]
        rows = [one if item == FLOAT else builder.fpext(one, _VECTOR) for one in rows]
        (a, b), (c, d) = zipped(rows[0], rows[1], 1), zipped(rows[2], rows[3], 1)
        (first, third), (second, fourth) = zipped(a, c, 2), zipped(b, d, 2)
        return context.make_tuple(builder, sig.return_type, [first, second, third, fourth])

    return emit


@_intrinsic(_columns(FLOAT))
def double_columns(address: int, step: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Four neighbouring columns of `LANES` rows of float64 values, `step` bytes apart."""
    raise NotImplementedError


@_intrinsic(_columns(ir.FloatType()))
def single_columns(address: int, step: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The same for float32 values."""
    raise NotImplementedError
