"""The kernel decorators: compile on first use, cache, and link by address."""

import contextlib
import ctypes
import functools
import gc
import hashlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from steadfit.jit import ahead, cache, fingerprint, internals
from steadfit.jit.calls import InlineType, Slot
from steadfit.jit.compiling import Policy, compile_function
from steadfit.jit.internals import global_compiler_lock, llvm, typeof_impl
from steadfit.jit.lowering import SlotType, numba_type
from steadfit.runtime.interrupts import poll

R = TypeVar("R")
#: Every kernel that has been declared, by its symbol.
KERNELS: dict[str, "Kernel[Any]"] = {}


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
        self._slot = Slot(None, self._link)
        self.slot = ctypes.addressof(self._slot)
        llvm.add_symbol(self.symbol, self.slot)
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
        poll()
        if not self._slot.address:
            with global_compiler_lock:
                self._slot.address = internals.address_of(self.build(for_python=False))

    def build(self, for_python: bool) -> Any:
        """Load or compile the build that Python calls, or the one that other kernels call."""
        with global_compiler_lock:  # the only lock, so that a fork can wait for it
            if for_python not in self._builds:
                self._builds[for_python] = self._load_or_compile(for_python)
            return self._builds[for_python]

    def file_name(self, for_python: bool) -> str:
        """A build's name in the cache, which changes with anything that shapes its code."""
        shaped_by = f"{fingerprint.of_toolchain()}{fingerprint.of_kernel(self)}{for_python}"
        return f"{self.symbol}-{hashlib.sha256(shaped_by.encode()).hexdigest()[:20]}"

    def _load_or_compile(self, for_python: bool) -> Any:
        name = self.file_name(for_python)
        if self.policy.is_inline and not for_python:
            return compile_function(self.function, name, self.types, self.policy, for_python)
        payload = cache.load(name)
        if self.symbol.startswith("steadfit."):  # a helper can import no other
            if payload is None:
                ahead.start()
            ahead.report(self.symbol)
        if payload := payload or ahead.wait_for(name):
            return internals.from_bytes(payload)
        announce()
        with _collecting_later():
            built = compile_function(self.function, name, self.types, self.policy, for_python)
        cache.save(name, internals.to_bytes(built))
        return built


@contextlib.contextmanager
def _collecting_later() -> Iterator[None]:
    """The compiler makes many objects, which are quicker to collect afterwards, in one go."""
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()


@functools.cache
def announce() -> None:
    """On a terminal, say once that there will be a wait."""
    if sys.stderr is not None and sys.stderr.isatty():
        when = "later runs will not wait for it"
        if cache.writable_folder() is None:
            when = "to keep the result, set STEADFIT_CACHE_DIR to a folder that can be written"
        print(f"steadfit: compiling for this machine; {when}...", file=sys.stderr)


@typeof_impl.register(Kernel)
def _type_of_kernel(value: Kernel[Any], context: Any) -> SlotType:
    return InlineType(value) if value.policy.is_inline else SlotType(*value.types)


def _decorator(policy: Policy) -> Callable[[Callable[..., R]], Kernel[R]]:
    return lambda function: Kernel(function, policy)


#: Control flow and small matrices: quick to compile, not vectorised.
kernel = _decorator(Policy())
#: Loops over points. Sums may be reordered so that they vectorise; NaN and infinity are kept.
hot = _decorator(Policy(True, ("reassoc", "contract", "nsz", "arcp")))
#: Vectorised loops whose arithmetic must stay as written, such as compensated sums.
exact = _decorator(Policy(True))
#: A few lines that are copied into each caller, where they can be part of a vector loop.
inline = _decorator(Policy(is_inline=True))
