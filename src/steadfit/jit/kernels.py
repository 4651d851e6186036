"""The kernel decorators: compile on first use, cache, and link by address."""

import contextlib
import ctypes
import functools
import hashlib
import os
import sys
import types as python_types
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar, cast

import llvmlite.binding
import numba
from llvmlite import ir
from numba.core import cgutils, compiler, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu_options import FastMathOptions
from numba.core.datamodel import models, register_default
from numba.core.extending import lower_builtin, typeof_impl
from numba.core.imputils import lower_constant
from numba.core.registry import cpu_target
from numba.core.typing.templates import signature

from steadfit.jit import cache
from steadfit.jit.intrinsics import BUILTINS, emit_python_call
from steadfit.jit.lowering import BYTE, INT, POINTER, SlotType, numba_type
from steadfit.jit.views import Struct

R = TypeVar("R")


class _Policy(NamedTuple):
    """How hard the compiler works on a kernel, and what it may do to the arithmetic."""

    level: int
    fastmath: tuple[str, ...] = ()
    is_inline: bool = False


class _Slot(ctypes.Structure):
    """What a caller reads to reach a kernel. While `address` is null, it calls `load` first."""

    _fields_ = (("address", ctypes.c_void_p), ("load", ctypes.py_object))


class Kernel(Generic[R]):
    """A function that is compiled, for the types in its annotations, when it is first needed."""

    def __init__(self, function: Any, policy: _Policy) -> None:
        functools.update_wrapper(self, function)
        self.function, self.policy = function, policy
        self.symbol = f"{function.__module__}.{function.__qualname__}"
        self._slot = _Slot(None, self._link)
        self.slot = ctypes.addressof(self._slot)
        llvmlite.binding.add_symbol(self.symbol, self.slot)

    def __call__(self, *args: Any) -> R:
        return self.entry(*args)

    @functools.cached_property
    def entry(self) -> Callable[..., R]:
        """The call from Python. It releases the GIL, and trusts arrays to have the right dtype."""
        return cast("Callable[..., R]", self._build(for_python=True).entry_point)

    @functools.cached_property
    def native(self) -> Any:
        """The build that other kernels call."""
        return self._build(for_python=False)

    @functools.cached_property
    def types(self) -> tuple[Any, tuple[Any, ...]]:
        """Numba's types for the result and the arguments."""
        *args, result = map(numba_type, self.function.__annotations__.values())
        return result, tuple(args)

    def _link(self) -> None:
        with global_compiler_lock:
            built = self.native
            self._slot.address = built.library.get_pointer_to_function(built.fndesc.llvm_func_name)

    def _build(self, for_python: bool) -> Any:
        with global_compiler_lock:
            digest = hashlib.sha256(f"{_toolchain()}{self.fingerprint}{for_python}".encode())
            name = f"{self.symbol}-{digest.hexdigest()[:20]}"
            if self.policy.is_inline and not for_python:
                return self._compile(name, for_python)
            built = cache.load(name, cpu_target.target_context)
            if built is None:
                _announce()
                built = self._compile(name, for_python)
                cache.save(name, built)
            return built

    def _compile(self, name: str, for_python: bool) -> Any:
        flags = compiler.Flags()
        flags.nrt = False
        flags.error_model = "numpy"  # division by zero gives infinity, so loops have no branch
        flags.fastmath = FastMathOptions(set(self.policy.fastmath))
        flags.no_rewrites = flags.no_cfunc_wrapper = True
        flags.no_cpython_wrapper = not for_python
        flags.release_gil = for_python
        flags.forceinline = self.policy.is_inline and not for_python
        source = self.function
        function = python_types.FunctionType(source.__code__, source.__globals__ | BUILTINS)
        function.__qualname__ = name.replace("-", "_")  # symbols must not clash between builds
        result, args = self.types
        with _optimisation(self.policy.level):
            contexts = cpu_target.typing_context, cpu_target.target_context
            return compiler.compile_extra(*contexts, function, args, result, flags, {})

    @functools.cached_property
    def fingerprint(self) -> str:
        """Everything that shapes the machine code: the body, and the globals that it names."""
        code, scope = self.function.__code__, self.function.__globals__
        named = [_describe(scope[name]) for name in code.co_names if name in scope]
        hints = [_describe(hint) for hint in self.function.__annotations__.values()]
        return repr((code.co_code, code.co_consts, code.co_names, named, hints, self.policy))


def _describe(value: Any) -> str:
    if isinstance(value, Kernel):
        return value.fingerprint if value.policy.is_inline else f"{value.symbol}{value.types}"
    if isinstance(value, type) and issubclass(value, Struct):
        return _describe_layout(value)
    if typing.get_origin(value) or isinstance(value, int | float | tuple):
        return repr(value)
    return str(getattr(value, "__name__", None))


@functools.cache
def _describe_layout(cls: type[Struct]) -> str:
    return repr([cls.__name__, *((name, _describe(hint)) for name, hint in cls.hints.items())])


@functools.cache
def _toolchain() -> str:
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    versions = sys.version, numba.__version__, llvmlite.__version__
    machine = cpu_target.target_context.codegen().magic_tuple(), bool(numba.config.BOUNDSCHECK)
    return hashlib.sha256(b"".join(sources) + repr((versions, machine)).encode()).hexdigest()


@functools.cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("steadfit: compiling for this machine; this happens once...", file=sys.stderr)


@contextlib.contextmanager
def _optimisation(level: int) -> Iterator[None]:
    """Numba has only global settings for these. The caller holds the compiler's lock."""
    before = numba.config.OPT, numba.config.LOOP_VECTORIZE
    numba.config.OPT, numba.config.LOOP_VECTORIZE = type(before[0])(level), level > 1
    try:
        yield
    finally:
        numba.config.OPT, numba.config.LOOP_VECTORIZE = before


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
    built = kind.source.native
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


def _decorator(policy: _Policy) -> Callable[[Callable[..., R]], Kernel[R]]:
    return lambda function: Kernel(function, policy)


#: Control flow and small matrices: quick to compile, not vectorised.
kernel = _decorator(_Policy(1))
#: Loops over points. Sums may be reordered so that they vectorise; NaN and infinity are kept.
hot = _decorator(_Policy(3, ("reassoc", "contract", "nsz", "arcp")))
#: Vectorised loops whose arithmetic must stay as written, such as compensated sums.
exact = _decorator(_Policy(3))
#: A few lines that are copied into each caller, where they can be part of a vector loop.
inline = _decorator(_Policy(0, is_inline=True))
