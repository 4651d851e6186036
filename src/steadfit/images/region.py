"""`where=` for an image: the region of interest, from ranges of x and y or from a mask."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steadfit.errors import InputError

SURROUND = 32  # Derived: the filters reach 3 pixels, or 24 where soft edges are halved three times.
LEAST_SIDE = 200  # Derived: the pyramid can halve a side of this length three times.


class Region(NamedTuple):
    """The part of an image to work on, and within that part the pixels whose edges are wanted."""

    rows: slice
    columns: slice
    mask: NDArray[np.bool_]


def _pixel_range(name: str, ends: Any, size: int) -> slice:
    is_pair = isinstance(ends, tuple | list) and len(ends) == 2
    if not is_pair or not all(e is None or (isinstance(e, numbers.Real) and e == e) for e in ends):
        raise InputError(
            f"For an image, where= gives {name} a range of pixels such as (100, 400), not {ends!r}."
        )
    low, high = (
        min(max(own if end is None else end, -1), size)
        for end, own in zip(ends, (0, size), strict=True)
    )
    return slice(max(math.ceil(low), 0), math.floor(high) + 1)


def region_mask(where: Any, height: int, width: int) -> NDArray[np.bool_]:
    """Which pixels of an image of this size `where` stands for."""
    if isinstance(where, Mapping):
        if others := [name for name in where if name not in ("x", "y")]:
            raise InputError(
                f"An image has the coordinates x and y, but where= names {others[0]!r}."
            )
        mask, whole = np.zeros((height, width), bool), (None, None)
        rows = _pixel_range("y", where.get("y", whole), height)
        mask[rows, _pixel_range("x", where.get("x", whole), width)] = True
        return mask
    given = np.asarray(where)
    if given.shape != (height, width) or given.dtype.kind not in "bui":
        raise InputError(
            f'For an image, where= is a region such as {{"x": (100, 400)}}, or a mask of booleans '
            f"with the shape {(height, width)}. This is {given.dtype} with the shape {given.shape}."
        )
    return given.astype(bool, copy=False)


def _surrounding(is_used: ArrayLike) -> slice:
    first, last = np.flatnonzero(is_used)[[0, -1]].tolist()
    margin = max(SURROUND, (LEAST_SIDE + first - last) // 2)
    start = max(min(first - margin, np.size(is_used) - LEAST_SIDE), 0)
    return slice(start, max(last + 1 + margin, LEAST_SIDE))


def as_region(where: Any, height: int, width: int) -> Region:
    """The region that `where` stands for, in an image of this size."""
    mask = region_mask(where, height, width)
    if not mask.any():
        raise InputError(
            f"where= leaves no pixel of the image, whose x runs from 0 to {width - 1} and y from 0 "
            f"to {height - 1}. It is in pixels, whatever the pixel size."
        )
    rows, columns = _surrounding(np.any(mask, axis=1)), _surrounding(np.any(mask, axis=0))
    return Region(rows, columns, np.ascontiguousarray(mask[rows, columns]))
