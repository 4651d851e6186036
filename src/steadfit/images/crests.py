"""Edge points: where the gradient peaks along a row or a column (Devernay, 1995)."""

import math

from steadfit.images.gradient import Sweep, begin_sweep, gradient_row, smooth_row
from steadfit.images.memory import load_byte, load_cell, store_byte, store_cell
from steadfit.images.scene import (
    BLUR,
    CELL,
    COLUMNS,
    FAR,
    FREE,
    MARGIN,
    NX,
    NY,
    OWNER,
    STRENGTH,
    Scene,
    X,
    Y,
    copy_point,
)
from steadfit.jit import Mat, Vec, filled, hot, inline, kernel, matrix, stack, vector

PIXELS_TO_A_POINT = 16  # the first guess at how much room the points need
PEAK = 1.0 + 1e-6  # a peak stands this far above a neighbour, so that a ramp's rounding has none
MOST_BLUR = 16.0  # square pixels: three samples cannot measure a wider profile


@hot
def _mark_peaks(above: Vec, here: Mat, below: Vec, least: float, flags: int) -> None:
    gx, gy, power = here[0], here[1], here[2]
    for i in range(power.size - 2):
        value, is_across = power[i + 1], abs(gx[i + 1]) >= abs(gy[i + 1])
        left, right, up, down = power[i], power[i + 2], above[i + 1], below[i + 1]
        before, after = left if is_across else up, right if is_across else down
        is_peak = (value > least) & (value > PEAK * before) & (PEAK * value >= after)
        store_byte(flags, i + 1, 1 if is_peak else 0)


@hot
def _clear(cells: int, start: int, stop: int) -> None:
    for i in range(start, stop):
        store_cell(cells, i, 0)


@inline
def _log_ratio(power: float, strength: float) -> float:
    """log(sqrt(power) / strength) by its Pade form, which stays finite beside a thin stroke."""
    other = math.sqrt(power)
    return 2.0 * (other - strength) / (other + strength)


@inline
def _locate(above: Vec, here: Mat, below: Vec, x: int, y: int, point: Vec) -> None:
    """The peak and the width of the Gaussian through three gradients."""
    gx, gy, strength = here[0, x], here[1, x], math.sqrt(here[2, x])
    is_across = abs(gx) >= abs(gy)
    left, right, up, down = here[2, x - 1], here[2, x + 1], above[x], below[x]
    before = _log_ratio(left if is_across else up, strength)
    after = _log_ratio(right if is_across else down, strength)
    variance, inverse = -1.0 / min(before + after, -1e-9), 1.0 / strength
    shift, slant = min(0.5 * (after - before) * variance, 0.5), max(abs(gx), abs(gy)) * inverse
    point[X], point[Y] = x + (shift if is_across else 0.0), y + (0.0 if is_across else shift)
    point[NX], point[NY], point[STRENGTH] = gx * inverse, gy * inverse, strength
    point[BLUR], point[OWNER] = min(variance * slant * slant, MOST_BLUR), FREE


@hot
def _take_peaks(
    scene: Scene, above: Vec, here: Mat, below: Vec, y: int, flags: int, count: int
) -> int:
    points, cells, first = scene.points, scene.cells, (y + MARGIN) * scene.stride + MARGIN
    found, columns = 0, flags + 4 * scene.stride
    for word in range((scene.width + 3) >> 2):
        if load_cell(flags, word):
            for x in range(4 * word, 4 * word + 4):
                store_cell(columns, found, x)
                found += load_byte(flags, x)
    for k in range(found):
        x = load_cell(columns, k)
        _locate(above, here, below, x, y, points[count + k])
        points[count + k, CELL] = first + x
        store_cell(cells, first + x, count + k)
    return count + found


@kernel
def _make_room(scene: Scene, count: int) -> None:
    larger = matrix(scene.arena, 3 * scene.points.rows, COLUMNS)
    for i in range(count):
        copy_point(larger[i], scene.points[i])
    scene.points = larger


@kernel
def find_crests(scene: Scene) -> None:
    """Fill the scene's points, in raster order, and its map."""
    width, height, arena, sweep = scene.width, scene.height, scene.arena, stack(Sweep)
    stride = scene.stride = width + 2 * MARGIN
    scene.cells = vector(arena, (stride * (height + 2 * MARGIN) + 1) >> 1).address
    scene.points = matrix(arena, width * height // PIXELS_TO_A_POINT + width + 1, COLUMNS)
    for k in range(COLUMNS):
        scene.points[0, k] = FAR if k <= Y else 0.0
    begin_sweep(scene, sweep)
    rows, flags, count = matrix(arena, 9, width), filled(arena, stride, 0.0).address, 1
    _clear(scene.cells, 0, MARGIN * stride)
    smooth_row(scene, sweep, -1)
    smooth_row(scene, sweep, 0)
    for y in range(height):
        _clear(scene.cells, (y + MARGIN) * stride, (y + MARGIN + 1) * stride)
        smooth_row(scene, sweep, y + 1)
        newest, middle = 3 * (y % 3), 3 * ((y + 2) % 3)
        gradient_row(scene, sweep, y, rows[newest : newest + 3])
        if y >= 2:
            if count + width > scene.points.rows:
                _make_room(scene, count)
            above, here = rows[3 * ((y + 1) % 3) + 2], rows[middle : middle + 3]
            _mark_peaks(above, here, rows[newest + 2], scene.least_strength**2, flags)
            count = _take_peaks(scene, above, here, rows[newest + 2], y - 1, flags, count)
    _clear(scene.cells, (height + MARGIN) * stride, (height + 2 * MARGIN) * stride)
    scene.points = scene.points[:count]
