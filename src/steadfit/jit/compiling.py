"""Compile one kernel under its policy."""

import types as python_types
from typing import Any, NamedTuple

from steadfit.jit.internals import compile_typed
from steadfit.jit.intrinsics import BUILTINS


class Policy(NamedTuple):
    """Whether a kernel's loops are vectorised, and what may be done to its arithmetic."""

    is_vectorised: bool = False
    fastmath: tuple[str, ...] = ()
    is_inline: bool = False


def compile_function(
    source: Any, name: str, types: tuple[Any, tuple[Any, ...]], policy: Policy, for_python: bool
) -> Any:
    """Numba's result for a function with these types. The caller holds the compiler's lock."""
    function = python_types.FunctionType(source.__code__, source.__globals__ | BUILTINS)
    function.__qualname__ = name.replace("-", "_")  # symbols must not clash between builds
    return compile_typed(
        function,
        *types,
        fastmath=policy.fastmath,
        is_vectorised=policy.is_vectorised,
        is_copied=policy.is_inline and not for_python,
        for_python=for_python,
    )
