"""Everything that shapes a kernel's machine code, as text. It names the kernel's cache file."""

import functools
import hashlib
import sys
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from steadfit.jit.internals import VERSIONS, config, processor
from steadfit.jit.views import Struct

#: The modules that shape every kernel. An intrinsic from another shapes only those that use it.
_COMPILER = "calls", "compiling", "internals", "intrinsics", "lowering", "views"


@functools.cache
def of_kernel(kernel: Any) -> str:
    """The body, the annotations, and the globals that the body names, alone or in a module."""
    code, scope = kernel.function.__code__, kernel.function.__globals__
    named = [_describe(scope[name], code.co_names) for name in code.co_names if name in scope]
    body = code.co_code, code.co_consts, code.co_names
    return repr((body, named, _signature(kernel), kernel.policy))


def _signature(kernel: Any) -> list[str]:
    return [_describe(hint) for hint in kernel.function.__annotations__.values()]


def _describe(value: Any, attributes: tuple[str, ...] = ()) -> str:
    if isinstance(value, types.ModuleType):
        found = [_describe(vars(value)[name]) for name in attributes if name in vars(value)]
        return f"{value.__name__}{found}"
    if hasattr(value, "policy"):  # a kernel
        return of_kernel(value) if value.policy.is_inline else f"{value.symbol}{_signature(value)}"
    if hasattr(value, "is_intrinsic") or hasattr(value, "numba_type"):
        return f"{value.__name__}{_source(str(sys.modules[value.__module__].__file__))}"
    if isinstance(value, type) and issubclass(value, Struct):
        return _layout(value)
    if typing.get_origin(value) is Callable:  # the caller may read the fields of what it returns
        return f"{value!r}{_describe(typing.get_args(value)[1])}"
    if isinstance(value, np.ndarray):
        return repr((value.dtype, value.shape, value.tobytes()))
    if typing.get_origin(value) or isinstance(value, int | float | str | tuple | np.generic):
        return repr(value)
    return str(getattr(value, "__name__", None))


@functools.cache
def _layout(cls: type[Struct]) -> str:
    fields = repr([(name, _describe(hint)) for name, hint in cls.hints.items()])
    return f"{cls.__name__}{hashlib.sha256(fields.encode()).hexdigest()}"


@functools.cache
def _source(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


@functools.cache
def of_toolchain() -> str:
    """This package's compiler, the versions below it, the processor, and the bounds checks."""
    sources = [_source(str(Path(__file__).with_name(f"{name}.py"))) for name in _COMPILER]
    facts = sources, sys.version, VERSIONS, processor(), bool(config.BOUNDSCHECK)
    return hashlib.sha256(repr(facts).encode()).hexdigest()
