"""Load the caller's rows as blocks: centred, scaled, with one contiguous row per coordinate."""

import math

from steadfit.jit import Array, Mat, Struct, Vec, hot, inline, kernel
from steadfit.jit.intrinsics import ALIGNMENT, load_double, load_single, prefetch
from steadfit.numerics.vectors import fill, total

BLOCK = 512  # the most points that a model's kernel is given at once
SPARE_ROWS = 2  # rows of a block's storage after its coordinates: weight and gain


class Columns(Struct):
    """The caller's arrays. A point is a row of `x`, `y` and `extra`; all but `x` may be empty.

    `weights` and `sigma` are divided by their typical values as they are loaded.
    """

    x: Array
    y: Array
    extra: Array
    weights: Array
    sigma: Array
    typical_weight: float
    typical_sigma: float


class Frame(Struct):
    """Kernels see each coordinate as (value - origin) / unit."""

    origin: Vec
    unit: Vec


class Points(Struct):
    """Points in a frame. An empty `weight` or `gain` stands for all ones.

    `weight` multiplies a squared residual, and is 0 for a row that is not used. `gain` multiplies
    a residual to make it comparable with the others.
    """

    coords: Mat
    weight: Vec
    gain: Vec


@inline
def width(data: Columns) -> int:
    """How many numbers make up a point."""
    return data.x.cols + data.y.cols + data.extra.cols


@kernel
def view_points(view: Points, points: Points, start: int, stop: int) -> None:
    """Make `view` show a run of points."""
    view.coords = points.coords[:, start:stop]
    view.weight = points.weight[start:stop] if points.weight.size else points.weight
    view.gain = points.gain[start:stop] if points.gain.size else points.gain


@inline
def _convert(out: Vec, start: int, step: int, is_single: bool, origin: float, gain: float) -> None:
    for i in range(out.size):
        value = load_single(start, step * i) if is_single else load_double(start, step * i)
        out[i] = (value - origin) * gain


# A step that is a constant in the source becomes vector loads and shuffles. Steps 2 and 3 are
# the columns of (n, 2) and (n, 3) arrays.


@hot
def _convert_doubles(out: Vec, start: int, step: int, origin: float, gain: float) -> None:
    if step == 1:
        _convert(out, start, 1, False, origin, gain)
    elif step == 2:
        _convert(out, start, 2, False, origin, gain)
    else:
        _convert(out, start, 3, False, origin, gain)


@hot
def _convert_singles(out: Vec, start: int, step: int, origin: float, gain: float) -> None:
    if step == 1:
        _convert(out, start, 1, True, origin, gain)
    elif step == 2:
        _convert(out, start, 2, True, origin, gain)
    else:
        _convert(out, start, 3, True, origin, gain)


@inline
def value_at(array: Array, row: int, column: int) -> float:
    """One value of an array."""
    address = array.address + row * array.row_step + column * array.col_step
    return load_double(address, 0) if array.itemsize == 8 else load_single(address, 0)


@kernel
def _load_column(out: Vec, array: Array, row: int, column: int, origin: float, unit: float) -> bool:
    """Fill `out` from a row on. True if every value is sure to be finite."""
    gain, step = 1.0 / unit, array.row_step >> (3 if array.itemsize == 8 else 2)
    if 1 <= step <= 3 and step * array.itemsize == array.row_step:
        start = array.address + row * array.row_step + column * array.col_step
        if array.itemsize == 8:
            _convert_doubles(out, start, step, origin, gain)
        else:
            _convert_singles(out, start, step, origin, gain)
    else:
        for i in range(out.size):
            out[i] = (value_at(array, row + i, column) - origin) * gain
    return math.isfinite(total(out))


@hot
def _load_four(out: Mat, start: int, step: int, origin: Vec, unit: Vec) -> bool:
    """The same for four neighbours in long rows of doubles, which share a cache line."""
    a, b, c, d = out[0], out[1], out[2], out[3]
    a0, b0, c0, d0 = origin[0], origin[1], origin[2], origin[3]
    a1, b1, c1, d1 = 1.0 / unit[0], 1.0 / unit[1], 1.0 / unit[2], 1.0 / unit[3]
    for i in range(out.cols):
        at = start + i * step
        p, q, r, s = load_double(at, 0), load_double(at, 1), load_double(at, 2), load_double(at, 3)
        a[i], b[i], c[i], d[i] = (p - a0) * a1, (q - b0) * b1, (r - c0) * c1, (s - d0) * d1
    return math.isfinite(total(a) + total(b) + total(c) + total(d))


@kernel
def _fetch_ahead(array: Array, first: int, count: int) -> None:
    """Ask for the next block of densely packed rows, so that it arrives during work on this one."""
    if 0 < array.row_step <= max(array.cols, 4) * array.itemsize:
        start = array.address + first * array.row_step
        for offset in range(0, min(count, array.rows - first) * array.row_step, ALIGNMENT):
            prefetch(start + offset)


@kernel
def load_block(
    data: Columns, frame: Frame, first: int, store: Mat, by_weight: bool, out: Points
) -> None:
    """Load as many rows as `store` has columns, from row `first` on, and make `out` show them."""
    k, is_finite = 0, True
    for array in (data.x, data.y, data.extra):
        fours = array.cols & -4 if array.col_step == 8 == array.itemsize else 0
        for column in range(0, fours, 4):
            start = array.address + first * array.row_step + 8 * column
            is_finite &= _load_four(
                store[k:], start, array.row_step, frame.origin[k:], frame.unit[k:]
            )
            k += 4
        for column in range(fours, array.cols):
            is_finite &= _load_column(
                store[k], array, first, column, frame.origin[k], frame.unit[k]
            )
            k += 1
        _fetch_ahead(array, first + store.cols, store.cols)
    out.coords, out.weight, out.gain = store[:k], store[k][:0], store[k][:0]
    if is_finite and data.weights.rows == 0 and data.sigma.rows == 0:
        return
    fill(store[k], 1.0)
    fill(store[k + 1], 1.0)
    if data.weights.rows:
        _load_column(store[k], data.weights, first, 0, 0.0, data.typical_weight)
    if data.sigma.rows:
        _load_column(store[k + 1], data.sigma, first, 0, 0.0, data.typical_sigma)
    weigh_rows(store, by_weight, out)
    if not is_finite:
        _drop_undefined(out)


@hot
def weigh_rows(store: Mat, by_weight: bool, out: Points) -> None:
    """Turn the weights and sigmas in a store's spare rows into `out.weight` and `out.gain`.

    With `by_weight`, a heavier point is taken to be a more precise one.
    """
    weight, gain = store[store.rows - 2], store[store.rows - 1]
    for i in range(weight.size):
        inverse = 1.0 / gain[i]
        value = weight[i] * inverse * inverse
        is_used = (value > 0.0) & (value < math.inf)
        weight[i] = value if is_used else 0.0
        gain[i] = (math.sqrt(value) if by_weight else inverse) if is_used else 0.0
    out.weight, out.gain = weight, gain


@hot
def _drop_undefined(points: Points) -> None:
    weight = points.weight
    for k in range(points.coords.rows):
        values = points.coords[k]
        for i in range(values.size):
            is_finite = abs(values[i]) < math.inf
            weight[i] = weight[i] if is_finite else 0.0
            values[i] = values[i] if is_finite else 0.0
