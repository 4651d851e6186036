"""The kernel decorators: compile on first use, cache, and link by address."""

import ctypes
import functools
import hashlib
import os
import sys
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import llvmlite.binding
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.datamodel import models, register_default
from numba.core.extending import lower_builtin, typeof_impl
from numba.core.imputils import lower_constant
from numba.core.registry import cpu_target
from numba.core.typing.templates import signature

from steadfit.jit import cache, fingerprint
from steadfit.jit.compiling import Policy, compile_function
from steadfit.jit.intrinsics import emit_python_call
from steadfit.jit.lowering import BYTE, INT, POINTER, SlotType, numba_type

R = TypeVar("R")
#: Every kernel that has been declared, by its symbol.
KERNELS: dict[str, "Kernel[Any]"] = {}


class _Slot(ctypes.Structure):
    """What a caller reads to reach a kernel. While `address` is null, it calls `load` first."""

    _fields_ = (("address", ctypes.c_void_p), ("load", ctypes.py_object))


class Kernel(Generic[R]):
    """A function that is compiled, for the types in its annotations, when it is first needed.

    Attributes
    ----------
    entry : callable
        The call from Python. It releases the GIL, and trusts arrays to have the right dtype.
    """

    def __init__(self, function: Any, policy: Policy) -> None:
        functools.update_wrapper(self, function)
        self.function, self.policy = function, policy
        self.symbol = f"{function.__module__}.{function.__qualname__}"
        self.entry: Callable[..., R] = self._first_call
        self._builds: dict[bool, Any] = {}
        self._slot = _Slot(None, self._link)
        self.slot = ctypes.addressof(self._slot)
        llvmlite.binding.add_symbol(self.symbol, self.slot)
        KERNELS[self.symbol] = self

    def __call__(self, *args: Any) -> R:
        return self.entry(*args)

    @property
    def types(self) -> tuple[Any, tuple[Any, ...]]:
        """Numba's types for the result and the arguments."""
        *args, result = map(numba_type, self.function.__annotations__.values())
        return result, tuple(args)

    def _first_call(self, *args: Any) -> R:
        self.entry = self.build(for_python=True).entry_point
        return self.entry(*args)

    def _link(self) -> None:
        with global_compiler_lock:
            built = self.build(for_python=False)
            self._slot.address = built.library.get_pointer_to_function(built.fndesc.llvm_func_name)

    def build(self, for_python: bool) -> Any:
        """Load or compile the build that Python calls, or the one that other kernels call."""
        with global_compiler_lock:  # the only lock, so that a fork can wait for it
            if for_python not in self._builds:
                self._builds[for_python] = self._load_or_compile(for_python)
            return self._builds[for_python]

    def _load_or_compile(self, for_python: bool) -> Any:
        shaped_by = f"{fingerprint.of_toolchain()}{fingerprint.of_kernel(self)}{for_python}"
        name = f"{self.symbol}-{hashlib.sha256(shaped_by.encode()).hexdigest()[:20]}"
        is_kept = for_python or not self.policy.is_inline
        built = cache.load(name, cpu_target.target_context) if is_kept else None
        if built is None:
            announce()
            built = compile_function(self.function, name, self.types, self.policy, for_python)
            if is_kept:
                cache.save(name, built)
        return built


@functools.cache
def announce() -> None:
    """On a terminal, say once that there will be a wait."""
    if sys.stderr is not None and sys.stderr.isatty():
        when = "later runs will not wait for it"
        if cache.writable_folder() is None:
            when = "to keep the result, set STEADFIT_CACHE_DIR to a folder that can be written"
        print(f"steadfit: compiling for this machine; {when}...", file=sys.stderr)


if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a compiling thread
    os.register_at_fork(
        before=global_compiler_lock._lock.acquire,
        after_in_parent=global_compiler_lock._lock.release,
        after_in_child=global_compiler_lock._lock._at_fork_reinit,
    )


# A kernel named in another kernel.


class _InlineType(SlotType):
    """A kernel whose body is copied into its caller."""

    def __init__(self, source: Kernel[Any]) -> None:
        super().__init__(*source.types)
        self.source, self.name = source, source.symbol


register_default(_InlineType)(models.OpaqueModel)


@typeof_impl.register(Kernel)
def _type_of_kernel(value: Kernel[Any], context: Any) -> SlotType:
    return _InlineType(value) if value.policy.is_inline else SlotType(*value.types)


@lower_constant(SlotType)
def _slot_of_kernel(context: Any, builder: Any, kind: SlotType, value: Kernel[Any]) -> Any:
    known = builder.module.globals.get(value.symbol)
    return known or ir.GlobalVariable(builder.module, BYTE, value.symbol)


@lower_builtin(_InlineType, types.VarArg(types.Any))
def _call_inline(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    kind = sig.args[0]
    built = kind.source.build(for_python=False)
    context.add_linking_libs([built.library])
    return context.call_internal(
        builder, built.fndesc, signature(kind.result, *kind.args), args[1:]
    )


def _loader(context: Any, module: ir.Module) -> ir.Function:
    """The module's one copy of the code that calls a slot's loader."""
    known = module.globals.get("load_kernel")
    if known is None:
        kind = context.call_conv.get_function_type(types.none, [types.voidptr])
        known = ir.Function(module, kind, "load_kernel")
        known.linkage = "internal"
        known.attributes.add("noinline")
        builder = ir.IRBuilder(known.append_basic_block())
        emit_python_call(context, builder, context.call_conv.get_arguments(known)[0])
        context.call_conv.return_native_none(builder)
    return known


@lower_builtin(SlotType, types.VarArg(types.Any))
def _call_by_address(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    def call(function: Any, result: Any, kinds: Any, values: Any) -> Any:
        status, value = context.call_conv.call_function(builder, function, result, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return value

    kind, slot = sig.args[0], builder.bitcast(args[0], POINTER.as_pointer())
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
        load = builder.load(builder.gep(slot, [INT(1)]))
        call(_loader(context, builder.module), types.none, [types.voidptr], [load])
    target = context.call_conv.get_function_type(kind.result, kind.args).as_pointer()
    return call(builder.bitcast(builder.load(slot), target), kind.result, kind.args, args[1:])


def _decorator(policy: Policy) -> Callable[[Callable[..., R]], Kernel[R]]:
    return lambda function: Kernel(function, policy)


#: Control flow and small matrices: quick to compile, not vectorised.
kernel = _decorator(Policy(1))
#: Loops over points. Sums may be reordered so that they vectorise; NaN and infinity are kept.
hot = _decorator(Policy(3, ("reassoc", "contract", "nsz", "arcp")))
#: Vectorised loops whose arithmetic must stay as written, such as compensated sums.
exact = _decorator(Policy(3))
#: A few lines that are copied into each caller, where they can be part of a vector loop.
inline = _decorator(Policy(0, is_inline=True))
