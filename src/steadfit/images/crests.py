"""Edge points: where the gradient peaks along a row or a column (Devernay, 1995)."""

import math

from steadfit.images.gradient import Sweep, begin_sweep, gradient_row, smooth_row
from steadfit.images.memory import WORD, load32, load_flags, lowest_bit, narrow_rows, single, store_byte, store_cell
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
from steadfit.jit.intrinsics import vector_at
from steadfit.numerics.vectors import fill

PIXELS_TO_A_POINT = 6  # the first guess at how much room the points need: a busy photograph
PEAK = 1.002  # a peak's square stands this far above one neighbour's; a ramp's rounding does not
TIE = 1.00001  # of two neighbours that are this nearly equal, the first is the peak
MOST_BLUR = 16.0  # square pixels: three samples cannot measure a wider profile


@hot
def _mark_peaks(above: Vec, here: Mat, below: Vec, width: int, least: float, flags: Vec) -> None:
    gx, gy, power = here[0], here[1], here[2]
    for i in range(1, width - 1):
        value, is_across = load32(power, i), abs(load32(gx, i)) >= abs(load32(gy, i))
        left, right = load32(power, i - 1), load32(power, i + 1)
        up, down = load32(above, i), load32(below, i)
        before, after = left if is_across else up, right if is_across else down
        is_peak = (value > single(TIE) * before) & (single(TIE) * value >= after)
        is_clear = value > single(PEAK) * (before if before < after else after)
        store_byte(flags, i, 1 if is_peak & is_clear & (value > single(least)) else 0)


@inline
def _log_ratio(power: float, strength: float) -> float:
    """log(sqrt(power) / strength) by its Pade form, which stays finite beside a thin stroke."""
    other = math.sqrt(power)
    return 2.0 * (other - strength) / (other + strength)


@hot
def _locate(first: int, count: int) -> None:
    """Finish the points at an address: each is the peak of the Gaussian through three gradients.

    They come with the gradient in place of the normal, its square as the strength, and their
    neighbours' squares in the blur's and the owner's columns.
    """
    flat = vector_at(first, COLUMNS * count)
    for i in range(count):
        k = COLUMNS * i
        x, y, gx, gy, cell = flat[k + X], flat[k + Y], flat[k + NX], flat[k + NY], flat[k + CELL]
        strength, is_across = math.sqrt(flat[k + STRENGTH]), abs(gx) >= abs(gy)
        before, after = _log_ratio(flat[k + BLUR], strength), _log_ratio(flat[k + OWNER], strength)
        variance, inverse = -1.0 / min(before + after, -1e-9), 1.0 / strength
        shift = min(0.5 * (after - before) * variance, 0.5)
        slant = max(abs(gx), abs(gy)) * inverse
        flat[k + X] = x + (shift if is_across else 0.0)
        flat[k + Y] = y + (0.0 if is_across else shift)
        flat[k + NX], flat[k + NY], flat[k + STRENGTH] = gx * inverse, gy * inverse, strength
        flat[k + BLUR] = min(variance * slant * slant, MOST_BLUR)
        flat[k + CELL], flat[k + OWNER] = cell, FREE


@hot
def _take_peaks(
    scene: Scene, above: Vec, here: Mat, below: Vec, y: int, flags: Vec, count: int
) -> int:
    points, cells, first = scene.points, scene.cells, (y + MARGIN) * scene.stride + MARGIN
    gx, gy, power = here[0], here[1], here[2]
    for word in range((scene.width + WORD - 1) // WORD):
        bits = load_flags(flags, word)
        while bits:
            x, point = WORD * word + lowest_bit(bits), points[count]
            u, v, left, right = load32(gx, x), load32(gy, x), load32(power, x - 1), load32(power, x + 1)
            up, down, across = load32(above, x), load32(below, x), single(abs(u) >= abs(v))
            point[X], point[Y], point[NX], point[NY] = x, y, u, v
            point[STRENGTH], point[CELL] = load32(power, x), first + x
            point[BLUR] = across * left + (single(1) - across) * up
            point[OWNER] = across * right + (single(1) - across) * down
            store_cell(cells, first + x, count)
            count, bits = count + 1, bits & (bits - 1)
    return count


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
    stride = scene.stride = (width + 2 * MARGIN + 1) & -2
    half, least = stride >> 1, scene.least_strength**2
    cells = scene.cells = vector(arena, half * (height + 2 * MARGIN))
    scene.points = matrix(arena, width * height // PIXELS_TO_A_POINT + width + 1, COLUMNS)
    for k in range(COLUMNS):
        scene.points[0, k] = FAR if k <= Y else 0.0
    begin_sweep(scene, arena, sweep)
    rows, flags, count = narrow_rows(arena, 9, width), filled(arena, (width + WORD) >> 3, 0.0), 1
    fill(cells[: MARGIN * half], 0.0)
    smooth_row(scene, sweep, -1)
    smooth_row(scene, sweep, 0)
    for y in range(height):
        fill(cells[(y + MARGIN) * half : (y + MARGIN + 1) * half], 0.0)
        smooth_row(scene, sweep, y + 1)
        newest, middle = 3 * (y % 3), 3 * ((y + 2) % 3)
        gradient_row(scene, sweep, y, rows[newest : newest + 3])
        if y >= 2:
            if count + width > scene.points.rows:
                _make_room(scene, count)
            above, here = rows[3 * ((y + 1) % 3) + 2], rows[middle : middle + 3]
            _mark_peaks(above, here, rows[newest + 2], width, least, flags)
            count = _take_peaks(scene, above, here, rows[newest + 2], y - 1, flags, count)
    fill(cells[(height + MARGIN) * half :], 0.0)
    scene.points = scene.points[:count]
    _locate(scene.points[1:].address, count - 1)
