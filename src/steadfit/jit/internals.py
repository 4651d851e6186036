"""All that steadfit takes from Numba: its interface for extensions, and its compiler's internals.

No other module imports Numba. The shortcuts here skip work that kernels have no use for. They
are taken only on the versions in `SHORTCUTS`, and any other version runs Numba's own pipeline.
Nothing here changes a setting or an object that other users of Numba in the process rely on.
"""

import functools
import os
import pickle
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import config
from numba.core import (
    cgutils,
    codegen,
    compiler,
    serialize,
    typed_passes,
    types,
    typing,
    untyped_passes,
)
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu_options import FastMathOptions
from numba.core.datamodel import models, register_default
from numba.core.imputils import (
    lower_builtin,
    lower_cast,
    lower_constant,
    lower_getattr_generic,
    lower_setattr_generic,
)
from numba.core.pythonapi import NativeValue, unbox
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
    signature,
)
from numba.core.typing.typeof import typeof_impl

__all__ = [
    "AbstractTemplate",
    "AttributeTemplate",
    "Conversion",
    "NativeValue",
    "cgutils",
    "config",
    "global_compiler_lock",
    "infer_getattr",
    "infer_global",
    "ir",
    "llvm",
    "lower_builtin",
    "lower_cast",
    "lower_constant",
    "lower_getattr_generic",
    "lower_setattr_generic",
    "models",
    "register_default",
    "signature",
    "typeof_impl",
    "types",
    "unbox",
]

VERSIONS = numba.__version__, llvmlite.__version__
#: The first and the last version of Numba with the pass manager that the shortcuts drive.
SHORTCUTS = (0, 62), (0, 68)
_HAS_SHORTCUTS = SHORTCUTS[0] <= numba.version_info.short <= SHORTCUTS[1]

# Kernels have no closures, comprehensions or with blocks, and no references to release.
_UNUSED_PASSES = (
    untyped_passes.InlineClosureLikes,
    untyped_passes.WithLifting,
    typed_passes.InlineOverloads,
    typed_passes.IRLegalization,
)


def processor() -> tuple[str, str, str]:
    """The target's triple, the processor's name and its features."""
    return cpu_target.target_context.codegen().magic_tuple()


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


class _Typing(typing.Context):  # type: ignore[misc]
    """Remembers each call's signature. Numba would try every `+` again, in each round of typing."""

    def __init__(self) -> None:
        self._signatures: dict[Any, Any] = {}
        super().__init__()

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        if keywords:
            return super().resolve_function_type(function, args, keywords)
        key = function, *args
        if self._signatures.get(key) is None:
            self._signatures[key] = super().resolve_function_type(function, args, keywords)
        return self._signatures[key]


@functools.cache
def _target() -> Any:
    """Numba's context for lowering. It must share its typing context with the typing passes."""
    target = cpu_target.target_context
    return target.subtarget(typing_context=_Typing()) if _HAS_SHORTCUTS else target


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Numba builds an optimiser for every function that a module so much as declares."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _QuickLibrary(_Library):
    """Optimised once, lightly. Numba's other rounds serve vector code and reference counts."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        builder = self._codegen._pass_builder(opt=1, loop_vectorize=False)
        builder.getModulePassManager().run(self._final_module, builder)


class _InlineLibrary(_QuickLibrary):
    """Only ever copied into others, so it needs no machine code of its own."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def compile_typed(
    function: Any,
    result: Any,
    args: tuple[Any, ...],
    *,
    fastmath: tuple[str, ...],
    is_vectorised: bool,
    is_copied: bool,
    for_python: bool,
) -> Any:
    """Numba's result for a function with these types. The caller holds the compiler's lock."""
    flags = compiler.Flags()
    flags.nrt = False
    flags.error_model = "numpy"  # division by zero gives infinity, so loops have no branch
    flags.fastmath = FastMathOptions(set(fastmath))
    flags.no_rewrites = flags.no_cfunc_wrapper = True
    flags.no_cpython_wrapper = not for_python
    flags.release_gil = for_python
    flags.forceinline = flags.no_compile = is_copied
    kind, pipeline = codegen.JITCodeLibrary, compiler.Compiler
    if _HAS_SHORTCUTS:
        kind = _InlineLibrary if is_copied else _Library if is_vectorised else _QuickLibrary
        pipeline = _Compiler
    target = _target()
    library = kind(target.codegen(), function.__qualname__)
    library.enable_object_caching()
    return compiler.compile_extra(
        target.typing_context, target, function, args, result, flags, {}, library, pipeline
    )


def to_bytes(compiled: Any) -> bytes:
    """A compiled kernel without its types, which its callers know and which are slow to load."""
    described = compiled.fndesc
    described.argtypes = described.restype = described.global_dict = None
    return serialize.dumps(compiled._replace(signature=None, type_annotation=None)._reduce())


def from_bytes(payload: bytes) -> Any:
    """The kernel that `to_bytes` wrote, loaded into this process."""
    return compiler.CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload))


def address_of(compiled: Any) -> int:
    """Where a kernel's machine code begins."""
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def emit_call(context: Any, builder: Any, function: Any, sig: Any, args: Any) -> Any:
    """Call a kernel, and return from the caller if it fails.

    In Numba's convention a function takes places for its result and its exception, and returns a
    status. Handing on the caller's own place for the exception saves most of Numba's code here.
    """
    result = cgutils.alloca_once(builder, context.get_return_type(sig.return_type))
    packed = context.get_arg_packer(sig.args).as_arguments(builder, args)
    status = builder.call(function, [result, builder.function.args[1], *packed])
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
        builder.ret(status)
    return context.get_returned_value(builder, sig.return_type, builder.load(result))


if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a compiling thread
    os.register_at_fork(
        before=global_compiler_lock._lock.acquire,
        after_in_parent=global_compiler_lock._lock.release,
        after_in_child=global_compiler_lock._lock._at_fork_reinit,
    )
