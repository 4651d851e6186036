"""The machine code of a call from one kernel to another: by address, or by copying its body."""

import ctypes
from typing import Any

from steadfit.jit.internals import (
    cgutils,
    emit_call,
    ir,
    llvm,
    lower_builtin,
    lower_constant,
    models,
    register_default,
    signature,
    types,
)
from steadfit.jit.intrinsics import python_call_fails
from steadfit.jit.lowering import BYTE, INT, POINTER, SlotType
from steadfit.runtime.interrupts import GATE

_GATE_SYMBOL = "steadfit.gate"
_STATUS = ir.IntType(32)
_PYTHON_ERROR = -1  # Numba's status for an exception that Python has set
llvm.add_symbol(_GATE_SYMBOL, ctypes.addressof(GATE))


class Slot(ctypes.Structure):
    """What a caller reads to reach a kernel. If `address & GATE` is null, it calls `load` first."""

    _fields_ = (("address", ctypes.c_void_p), ("load", ctypes.py_object))


class InlineType(SlotType):
    """A kernel whose body is copied into its caller."""

    def __init__(self, source: Any) -> None:
        super().__init__(*source.types)
        self.source, self.name = source, source.symbol


register_default(InlineType)(models.OpaqueModel)


def _global(module: ir.Module, kind: ir.Type, symbol: str) -> Any:
    return module.globals.get(symbol) or ir.GlobalVariable(module, kind, symbol)


@lower_constant(SlotType)
def _slot_of_kernel(context: Any, builder: Any, kind: SlotType, kernel: Any) -> Any:
    return _global(builder.module, BYTE, kernel.symbol)


@lower_builtin(InlineType, types.VarArg(types.Any))
def _call_inline(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    kind = sig.args[0]
    built = kind.source.build(for_python=False)
    context.add_linking_libs([built.library])
    function = context.declare_function(builder.module, built.fndesc)
    return emit_call(context, builder, function, signature(kind.result, *kind.args), args[1:])


def _loader(context: Any, module: ir.Module) -> ir.Function:
    """The module's one copy of the code that runs a slot's `load`, and says if it fails."""
    known = module.globals.get("load_kernel")
    if known is None:
        kind = ir.FunctionType(ir.IntType(1), [INT.as_pointer()])
        known = ir.Function(module, kind, "load_kernel")
        known.linkage = "internal"
        known.attributes.add("noinline")
        builder = ir.IRBuilder(known.append_basic_block())
        load = builder.inttoptr(builder.load(builder.gep(known.args[0], [INT(1)])), POINTER)
        builder.ret(python_call_fails(context, builder, load))
    return known


@lower_builtin(SlotType, types.VarArg(types.Any))
def _call_by_address(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    kind, slot = sig.args[0], builder.bitcast(args[0], INT.as_pointer())
    gate = builder.load(_global(builder.module, INT, _GATE_SYMBOL))
    is_shut = cgutils.is_null(builder, builder.and_(builder.load(slot), gate))
    with cgutils.if_unlikely(builder, is_shut):
        has_failed = builder.call(_loader(context, builder.module), [slot])
        with cgutils.if_unlikely(builder, has_failed):
            builder.ret(_STATUS(_PYTHON_ERROR))
    target = context.call_conv.get_function_type(kind.result, kind.args).as_pointer()
    function = builder.inttoptr(builder.load(slot), target)
    return emit_call(context, builder, function, signature(kind.result, *kind.args), args[1:])
