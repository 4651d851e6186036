"""Edge points: where the gradient peaks along a row or a column (Devernay, 1995)."""

import math

from steadfit.images.gradient import Sweep, begin_sweep, gradient_row, smooth_row
from steadfit.images.memory import (
    WORD,
    load32,
    load_cell,
    load_flags,
    lowest_bit,
    narrow_rows,
    single,
    store32,
    store_byte,
    store_cell,
)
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
from steadfit.jit import Mat, Vec, filled, hot, kernel, matrix, stack, vector
from steadfit.numerics.vectors import fill, fill_matrix

PIXELS_TO_A_POINT = 6  # the first guess at how much room the points need: a busy photograph
PEAK = 1.002  # a peak's square stands this far above one neighbour's; a ramp's rounding does not
TIE = 1.00001  # of two neighbours that are this nearly equal, the first is the peak
LANES = 16  # singles in the widest vector: a loop over whole vectors has no slow remainder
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


@hot
def _list_peaks(above: Vec, here: Mat, below: Vec, width: int, flags: Vec, peaks: Mat) -> int:
    """List each peak's column, its gradient, and its two neighbours' squares. Returns how many."""
    gx, gy, power, count = here[0], here[1], here[2], 0
    columns, us, vs, befores, afters = peaks[0], peaks[1], peaks[2], peaks[3], peaks[4]
    for word in range((width + WORD - 1) // WORD):
        bits = load_flags(flags, word)
        while bits:
            x = WORD * word + lowest_bit(bits)
            u, v = load32(gx, x), load32(gy, x)
            is_across = abs(u) >= abs(v)
            store_cell(columns, count, x)
            store32(us, count, u)
            store32(vs, count, v)
            store32(befores, count, load32(power if is_across else above, x - is_across))
            store32(afters, count, load32(power if is_across else below, x + is_across))
            count, bits = count + 1, bits & (bits - 1)
    return count


@hot
def _locate(peaks: Mat, count: int) -> None:
    """Lay a Gaussian through each peak's three gradients.

    The list then holds the unit normal, the shift along the row and down the column, the strength
    and the blur. Logarithms are in Pade form, which stays finite beside a thin stroke.
    """
    us, vs, befores, afters, strengths, blurs = (
        peaks[1],
        peaks[2],
        peaks[3],
        peaks[4],
        peaks[5],
        peaks[6],
    )
    for i in range((count + LANES - 1) & -LANES):
        u, v = load32(us, i), load32(vs, i)
        strength, is_across = math.sqrt(u * u + v * v), abs(u) >= abs(v)
        before, after = math.sqrt(load32(befores, i)), math.sqrt(load32(afters, i))
        before, after = (
            (before - strength) / (before + strength),
            (after - strength) / (after + strength),
        )
        variance, u, v = single(-0.5) / (before + after), u / strength, v / strength
        shift, slant = (after - before) * variance, u if is_across else v
        store32(us, i, u)
        store32(vs, i, v)
        store32(befores, i, shift if is_across else single(0))
        store32(afters, i, single(0) if is_across else shift)
        store32(strengths, i, strength)
        store32(blurs, i, variance * slant * slant)


@hot
def _add_points(scene: Scene, peaks: Mat, y: int, start: int, stop: int) -> None:
    points, cells, first = scene.points, scene.cells, (y + MARGIN) * scene.stride + MARGIN
    for i in range(stop - start):
        point, x = points[start + i], load_cell(peaks[0], i)
        point[X], point[Y] = x + load32(peaks[3], i), y + load32(peaks[4], i)
        point[NX], point[NY] = load32(peaks[1], i), load32(peaks[2], i)
        point[STRENGTH], point[BLUR] = load32(peaks[5], i), min(MOST_BLUR, load32(peaks[6], i))
        point[CELL], point[OWNER] = first + x, FREE
        store_cell(cells, first + x, start + i)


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
    peaks = narrow_rows(arena, 7, width + LANES)
    fill_matrix(peaks, 0.0)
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
            found = _list_peaks(above, here, rows[newest + 2], width, flags, peaks)
            _locate(peaks, found)
            _add_points(scene, peaks, y - 1, count, count + found)
            count += found
    fill(cells[(height + MARGIN) * half :], 0.0)
    scene.points = scene.points[:count]
