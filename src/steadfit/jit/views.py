"""The values that Python and kernels share: views of memory, and records.

Each is a ctypes structure, so Python can build and read what a kernel sees. None owns memory.
`steadfit.jit.lowering` teaches Numba the operations that are declared here.
"""

import ctypes
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from _ctypes import _PyCStructType as _StructureType
else:
    _StructureType = type(ctypes.Structure)


class _Record(_StructureType):
    """Lays a class out in memory from its annotations."""

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        hints = typing.get_type_hints(cls, localns={name: cls})
        cls.hints = {field: hint for field, hint in hints.items() if field != "hints"}
        if cls.hints:
            cls._fields_ = [(field, _storage(hint)) for field, hint in cls.hints.items()]


def _storage(hint: Any) -> Any:
    if typing.get_origin(hint) is Callable:
        return ctypes.c_void_p
    plain = {int: ctypes.c_int64, bool: ctypes.c_int64, float: ctypes.c_double}
    return ctypes.py_object if hint is object else plain.get(hint, hint)


class Struct(ctypes.Structure, metaclass=_Record):
    """A record that kernels pass by reference.

    A field is an int, float, bool, view, other `Struct` (embedded, and copied on assignment),
    kernel (annotated as a `Callable`) or Python `object`.
    """

    if TYPE_CHECKING:
        hints: typing.ClassVar[dict[str, Any]]

    def __init__(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self, name, getattr(value, "slot", value))


class View(Struct):
    """A record that kernels pass by value. From Python, pass a NumPy array in its place."""

    def __init__(self, *values: int) -> None:
        ctypes.Structure.__init__(self, *values)


class Vec(View):
    """Contiguous float64 values. Indices do not wrap around; a slice is a view."""

    address: int
    size: int

    @classmethod
    def of(cls, array: NDArray[np.float64]) -> Self:
        """View a contiguous array, which the caller keeps alive."""
        return cls(array.ctypes.data, array.size)

    def numpy(self) -> NDArray[np.float64]:
        """The same memory as an array."""
        if not self.size:
            return np.empty(0)
        return np.frombuffer(memoryview((ctypes.c_double * self.size).from_address(self.address)))

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, index: int) -> float: ...
        @overload
        def __getitem__(self, index: slice) -> "Vec": ...
        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: int, value: float) -> None: ...


class Flags(View):
    """Contiguous booleans."""

    address: int
    size: int

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, index: int) -> bool: ...
        @overload
        def __getitem__(self, index: slice) -> "Flags": ...
        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: int, value: bool) -> None: ...


class Ints(View):
    """Contiguous int64 values, for indices and counts."""

    address: int
    size: int

    @classmethod
    def of(cls, array: NDArray[np.int64]) -> Self:
        """View a contiguous array, which the caller keeps alive."""
        return cls(array.ctypes.data, array.size)

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, index: int) -> int: ...
        @overload
        def __getitem__(self, index: slice) -> "Ints": ...
        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: int, value: int) -> None: ...


class Mat(View):
    """Rows of float64 values, `stride` values apart: `m[i]`, `m[i, j]`, `m[a:b]`, `m[a:b, c:d]`."""

    address: int
    rows: int
    cols: int
    stride: int

    @classmethod
    def of(cls, array: NDArray[np.float64]) -> Self:
        """View a C-ordered array, which the caller keeps alive."""
        return cls(array.ctypes.data, *array.shape, array.shape[1])

    def numpy(self) -> NDArray[np.float64]:
        """The same memory as an array."""
        span = Vec(self.address, max((self.rows - 1) * self.stride + self.cols, 0)).numpy()
        return np.ndarray((self.rows, self.cols), buffer=span, strides=(8 * self.stride, 8))

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, index: int) -> Vec: ...
        @overload
        def __getitem__(self, index: tuple[int, int]) -> float: ...
        @overload
        def __getitem__(self, index: slice | tuple[slice, slice]) -> "Mat": ...
        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: tuple[int, int], value: float) -> None: ...


class Array(View):
    """A caller's float32 or float64 array of one or two axes, in any layout. Steps are in bytes."""

    address: int
    rows: int
    cols: int
    row_step: int
    col_step: int
    itemsize: int
