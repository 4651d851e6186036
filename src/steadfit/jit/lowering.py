"""Numba's types and machine code for the views and records of `steadfit.jit.views`."""

import ctypes
import functools
import operator
import typing
from collections.abc import Callable
from typing import Any

from steadfit.jit.internals import (
    AbstractTemplate,
    AttributeTemplate,
    NativeValue,
    cgutils,
    config,
    infer_getattr,
    infer_global,
    ir,
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_default,
    signature,
    types,
    unbox,
)
from steadfit.jit.views import Array, Flags, Ints, Mat, Struct, Vec, View

INT, FLOAT, BYTE = ir.IntType(64), ir.DoubleType(), ir.IntType(8)
POINTER = BYTE.as_pointer()


class ViewType(types.Type):  # type: ignore[misc]
    """A view: a pointer and its sizes, held in registers."""

    def __init__(self, cls: type[View]) -> None:
        self.cls = cls
        super().__init__(cls.__name__)


class StructType(types.Type):  # type: ignore[misc]
    """A pointer to a record."""

    def __init__(self, cls: type[Struct]) -> None:
        self.cls = cls
        super().__init__(f"{cls.__module__}.{cls.__name__}")


class SlotType(types.Callable):  # type: ignore[misc]
    """A pointer to a kernel's slot: its address once loaded, and the callable that loads it."""

    def __init__(self, result: types.Type, args: tuple[types.Type, ...]) -> None:
        self.result, self.args = result, args
        super().__init__(f"kernel{args} -> {result}")

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        if len(args) == len(self.args) and all(map(context.can_convert, args, self.args)):
            return signature(self.result, *self.args, recvr=self)
        return None

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [signature(self.result, *self.args)], False

    def get_impl_key(self, sig: Any) -> Any:
        return type(self)


@functools.cache
def numba_type(hint: Any) -> types.Type:
    """The Numba type that an annotation stands for."""
    plain = {int: types.int64, float: types.float64, bool: types.boolean, object: types.voidptr}
    if hint in plain:
        return plain[hint]
    if hint in (None, type(None)):
        return types.none
    if typing.get_origin(hint) is Callable:
        args, result = typing.get_args(hint)
        return SlotType(numba_type(result), tuple(map(numba_type, args)))
    if typing.get_origin(hint) is tuple:
        return types.BaseTuple.from_types([numba_type(item) for item in typing.get_args(hint)])
    if hasattr(hint, "numba_type"):
        return hint.numba_type
    return ViewType(hint) if issubclass(hint, View) else StructType(hint)


VEC, MAT, FLAGS, INTS = map(numba_type, (Vec, Mat, Flags, Ints))


def _layout(cls: type[View]) -> ir.Type:
    return ir.LiteralStructType([POINTER] + [INT] * (len(cls.hints) - 1))


@register_default(ViewType)
class _ViewModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, dmm: Any, fe_type: ViewType) -> None:
        super().__init__(dmm, fe_type, _layout(fe_type.cls))


register_default(StructType)(models.OpaqueModel)
register_default(SlotType)(models.OpaqueModel)


def _members(builder: Any, view: Any) -> list[Any]:
    return [builder.extract_value(view, k) for k in range(len(view.type.elements))]


def make_view(builder: Any, pointer: Any, *sizes: Any) -> Any:
    """Pack a pointer and its sizes."""
    return cgutils.make_anonymous_struct(builder, [builder.bitcast(pointer, POINTER), *sizes])


# Fields.


@infer_getattr
class _StructFields(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, owner: Any, name: str) -> Any:
        return numba_type(owner.cls.hints[name]) if name in owner.cls.hints else None


@infer_getattr
class _ViewFields(_StructFields):
    key = ViewType  # type: ignore[assignment]


def _field(builder: Any, owner: StructType, record: Any, name: str) -> tuple[Any, Any]:
    place = builder.gep(record, [INT(getattr(owner.cls, name).offset)], inbounds=True)
    return numba_type(owner.cls.hints[name]), place


@lower_getattr_generic(ViewType)
def _get_member(context: Any, builder: Any, owner: ViewType, view: Any, name: str) -> Any:
    value = builder.extract_value(view, list(owner.cls.hints).index(name))
    return builder.ptrtoint(value, INT) if name == "address" else value


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, owner: StructType, record: Any, name: str) -> Any:
    kind, place = _field(builder, owner, record, name)
    if isinstance(kind, StructType):
        return place
    stored = INT if kind == types.boolean else context.get_value_type(kind)
    value = builder.load(builder.bitcast(place, stored.as_pointer()))
    return builder.icmp_signed("!=", value, INT(0)) if kind == types.boolean else value


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, sig: Any, args: Any, name: str) -> None:
    kind, place = _field(builder, sig.args[0], args[0], name)
    value = context.cast(builder, args[1], sig.args[1], kind)
    if isinstance(kind, StructType):
        cgutils.raw_memmove(builder, place, value, INT(ctypes.sizeof(kind.cls)), 1)
        return
    if kind == types.boolean:
        value = builder.zext(value, INT)
    builder.store(value, builder.bitcast(place, value.type.as_pointer()))


@lower_cast(SlotType, SlotType)
def _same_slot(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


# Indexing.


def _indexed(owner: Any, index: Any) -> tuple[Any, Any]:
    """The type of `owner[index]`, and the type that the index is converted to."""
    parts = tuple(index) if isinstance(index, types.BaseTuple) else (index,)
    if len(parts) > (2 if owner == MAT else 1):
        return None, None
    if all(isinstance(part, types.SliceType) for part in parts):
        slices = types.UniTuple(types.slice2_type, 2)
        return owner, slices if len(parts) == 2 else types.slice2_type
    if not all(isinstance(part, types.Integer) for part in parts):
        return None, None
    if len(parts) == 2:
        return types.float64, types.UniTuple(types.int64, 2)
    items = {VEC: types.float64, FLAGS: types.boolean, INTS: types.int64, MAT: VEC}
    return items.get(owner), types.int64


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, kws: Any) -> Any:
        if not isinstance(args[0], ViewType):
            return None
        item, index = _indexed(*args)
        return item and signature(item, args[0], index)


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, kws: Any) -> Any:
        if not isinstance(args[0], ViewType):
            return None
        item, index = _indexed(*args[:2])
        return item and signature(types.none, args[0], index, item)


def check_bounds(context: Any, builder: Any, outside: Any) -> None:
    """If indices are checked, raise an IndexError where `outside` holds."""
    if config.BOUNDSCHECK:
        with cgutils.if_unlikely(builder, outside):
            message = f"index out of bounds in {context.fndesc.qualname.rpartition('_')[0]}"
            context.call_conv.return_user_exc(builder, IndexError, (message,))


def _locate(context: Any, builder: Any, sig: Any, view: Any, index: Any) -> tuple[Any, list[Any]]:
    """The address that an index points at, and the sizes of the axes that it leaves."""
    owner = sig.args[0]
    pointer, *sizes = _members(builder, view)
    pointer = builder.bitcast(pointer, {FLAGS: BYTE, INTS: INT}.get(owner, FLOAT).as_pointer())
    steps = [sizes.pop(), INT(1)] if owner == MAT else [INT(1)]
    is_pair = isinstance(sig.args[1], types.BaseTuple)
    parts = cgutils.unpack_tuple(builder, index, 2) if is_pair else [index]
    left = []
    for part, size, step in zip(parts, sizes, steps, strict=False):
        if part.type == INT:
            start, outside = part, builder.icmp_unsigned(">=", part, size)
        else:
            start, stop = builder.extract_value(part, 0), builder.extract_value(part, 1)
            stop = builder.select(builder.icmp_signed("<", stop, size), stop, size)
            outside = builder.icmp_unsigned(">", start, stop)
            left.append(builder.sub(stop, start))
        check_bounds(context, builder, outside)
        pointer = builder.gep(pointer, [builder.mul(start, step)], inbounds=True)
    return pointer, left + sizes[len(parts) :]


@lower_builtin(operator.getitem, ViewType, types.Any)
def _get_item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    pointer, sizes = _locate(context, builder, sig, *args)
    if sig.return_type == MAT:
        sizes.append(builder.extract_value(args[0], 3))
    if sizes:
        return make_view(builder, pointer, *sizes)
    return context.unpack_value(builder, sig.return_type, pointer)


@lower_builtin(operator.setitem, ViewType, types.Any, types.Any)
def _set_item(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    pointer, _ = _locate(context, builder, sig, *args[:2])
    context.pack_value(builder, sig.args[2], args[2], pointer)
    return context.get_dummy_value()


# Arguments from Python: anything with a buffer, or None for an empty view.


def _buffer(obj: Any, c: Any) -> tuple[list[Any], Any]:
    """The address, two sizes, two steps and item size of an object's buffer; and failure."""
    builder = c.builder
    found = [cgutils.alloca_once_value(builder, kind(None)) for kind in (POINTER, *[INT] * 5)]
    failed = cgutils.alloca_once_value(builder, cgutils.false_bit)
    with builder.if_then(builder.icmp_unsigned("!=", obj, c.pyapi.borrow_none())):
        raw = c.pyapi.alloca_buffer()
        builder.store(cgutils.is_not_null(builder, c.pyapi.get_buffer(obj, raw)), failed)
        # Py_buffer: buf, obj, len, itemsize, (readonly, ndim), format, shape, strides.
        words = builder.bitcast(raw, INT.as_pointer())

        def word(base: Any, k: int) -> Any:
            return builder.load(builder.gep(base, [INT(k)]))

        with builder.if_then(builder.not_(builder.load(failed))):
            builder.store(builder.inttoptr(word(words, 0), POINTER), found[0])
            builder.store(word(words, 3), found[5])
            builder.store(INT(1), found[2])
            axes = word(builder.bitcast(raw, ir.IntType(32).as_pointer()), 9)
            for axis in range(2):
                with builder.if_then(builder.icmp_signed(">", axes, axes.type(axis))):
                    for source, target in ((6, 1), (7, 3)):
                        table = builder.inttoptr(word(words, source), INT.as_pointer())
                        builder.store(word(table, axis), found[target + axis])
            c.pyapi.release_buffer(raw)
    return [builder.load(place) for place in found], builder.load(failed)


@unbox(ViewType)
def _unbox_view(kind: ViewType, obj: Any, c: Any) -> NativeValue:
    (pointer, *sizes), failed = _buffer(obj, c)
    if kind.cls is Mat:
        sizes = [sizes[0], sizes[1], sizes[1]]
    elif kind.cls is not Array:
        sizes = sizes[:1]
    return NativeValue(make_view(c.builder, pointer, *sizes), is_error=failed)


@unbox(StructType)
def _unbox_struct(kind: StructType, obj: Any, c: Any) -> NativeValue:
    raw = c.pyapi.alloca_buffer()
    failed = cgutils.is_not_null(c.builder, c.pyapi.get_buffer(obj, raw))
    pointer = c.builder.load(c.builder.bitcast(raw, POINTER.as_pointer()))
    c.pyapi.release_buffer(raw)
    return NativeValue(pointer, is_error=failed)
