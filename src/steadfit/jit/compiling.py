"""Run Numba's compiler on one kernel, without the steps that kernels have no use for."""

import contextlib
import gc
import types as python_types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.cpu_options import FastMathOptions
from numba.core.registry import cpu_target

from steadfit.jit.intrinsics import BUILTINS

# Kernels have no closures, comprehensions or with blocks, and no references to release.
_UNUSED_PASSES = (
    untyped_passes.InlineClosureLikes,
    untyped_passes.WithLifting,
    typed_passes.InlineOverloads,
    typed_passes.IRLegalization,
)


class Policy(NamedTuple):
    """How hard the compiler works on a kernel, and what it may do to the arithmetic."""

    level: int
    fastmath: tuple[str, ...] = ()
    is_inline: bool = False


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Numba builds an optimiser for every function that a module so much as declares."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _QuickLibrary(_Library):
    """Optimised once. Numba's earlier rounds prepare for vector code and reference counts."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _InlineLibrary(_Library):
    """Only ever copied into others, so it needs no machine code of its own."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


_SIGNATURES: dict[Any, Any] = {}


def _resolve_once(function: Any, args: Any, keywords: Any) -> Any:
    """Numba tries every known signature of `+` again for each use, and for each round of typing."""
    context, key = cpu_target.typing_context, (function, *args)
    known = None if keywords else _SIGNATURES.get(key)
    if known is None:
        known = type(context).resolve_function_type(context, function, args, keywords)
        _SIGNATURES[key] = None if keywords else known
    return known


@contextlib.contextmanager
def _settings(level: int) -> Iterator[None]:
    """Numba has only global settings for these. Garbage is collected afterwards, in one go."""
    before, collects = (numba.config.OPT, numba.config.LOOP_VECTORIZE), gc.isenabled()
    numba.config.OPT, numba.config.LOOP_VECTORIZE = type(before[0])(level), level > 1
    gc.disable()
    context = cpu_target.typing_context
    resolve, context.resolve_function_type = context.resolve_function_type, _resolve_once
    try:
        yield
    finally:
        context.resolve_function_type = resolve
        numba.config.OPT, numba.config.LOOP_VECTORIZE = before
        if collects:
            gc.enable()


def compile_function(
    source: Any, name: str, types: tuple[Any, tuple[Any, ...]], policy: Policy, for_python: bool
) -> Any:
    """Numba's result for a function with these types. The caller holds the compiler's lock."""
    is_copied = policy.is_inline and not for_python
    flags = compiler.Flags()
    flags.nrt = False
    flags.error_model = "numpy"  # division by zero gives infinity, so loops have no branch
    flags.fastmath = FastMathOptions(set(policy.fastmath))
    flags.no_rewrites = flags.no_cfunc_wrapper = True
    flags.no_cpython_wrapper = not for_python
    flags.release_gil = for_python
    flags.forceinline = flags.no_compile = is_copied
    function = python_types.FunctionType(source.__code__, source.__globals__ | BUILTINS)
    function.__qualname__ = name.replace("-", "_")  # symbols must not clash between builds
    contexts = cpu_target.typing_context, cpu_target.target_context
    kind = _InlineLibrary if is_copied else _QuickLibrary if policy.level < 2 else _Library
    library = kind(contexts[1].codegen(), function.__qualname__)
    library.enable_object_caching()
    result, args = types
    with _settings(policy.level):
        return compiler.compile_extra(
            *contexts, function, args, result, flags, {}, library, _Compiler
        )
