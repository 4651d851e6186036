"""Non-maximum suppression with sub-pixel interpolation (Devernay, 1995), in a band of rows.

A pixel is a peak if its gradient exceeds those of its two neighbours along the row or the column,
whichever is nearer to the gradient's direction. A Gaussian through the three values then gives
the edge's place, and the variance of its profile.
"""

import math

from steadfit.images.edge_image import EdgeImage
from steadfit.images.edgels.gradient import GradientRows, allocate_rows, gradient_row, smooth_row
from steadfit.jit import Arena, Mat, Vec, exact, filled, hot, inline, kernel, stack
from steadfit.jit.narrow import (
    WORD,
    load32,
    load_flags,
    lowest_bit,
    narrow_rows,
    single,
    store32,
    store_byte,
    store_cell,
)

# Derived from the rounding of float32.
PEAK = 1.002  # A peak's square stands this far above one neighbour's; that of a ramp does not.
TIE = 1.00001  # Of two neighbours that are this nearly equal, the first is the peak.

# The rows of a list of peaks: two of uint32, and the rest of float32.
COLUMN, ROW, NORMAL_X, NORMAL_Y, SHIFT_X, SHIFT_Y, HEIGHT, VARIANCE, FIELDS = range(9)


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
def _list_peaks(above: Vec, here: Mat, below: Vec, flags: Vec, y: int, out: Mat, count: int) -> int:
    """Add a row's peaks, with the gradient for a normal and the neighbours' squares for shifts."""
    gx, gy, power, last = here[0], here[1], here[2], 2 * out.cols - 1
    for word in range(8 * flags.size // WORD):
        bits = load_flags(flags, word)
        while bits:
            x, k = WORD * word + lowest_bit(bits), min(count, last)
            u, v = load32(gx, x), load32(gy, x)
            is_across = abs(u) >= abs(v)
            store_cell(out[COLUMN], k, x)
            store_cell(out[ROW], k, y)
            store32(out[NORMAL_X], k, u)
            store32(out[NORMAL_Y], k, v)
            store32(out[SHIFT_X], k, load32(power if is_across else above, x - is_across))
            store32(out[SHIFT_Y], k, load32(power if is_across else below, x + is_across))
            count, bits = count + 1, bits & (bits - 1)
    return count


@exact  # so that a peak gets the same bits wherever its band starts
def _locate(peaks: Mat, count: int) -> None:
    """Finish the list, by laying a Gaussian through each peak's three gradients.

    The logarithms are in Pade form, which stays finite beside a thin stroke.
    """
    us, vs, firsts, seconds = peaks[NORMAL_X], peaks[NORMAL_Y], peaks[SHIFT_X], peaks[SHIFT_Y]
    heights, variances = peaks[HEIGHT], peaks[VARIANCE]
    for i in range(count):
        u, v = load32(us, i), load32(vs, i)
        height, is_across = math.sqrt(u * u + v * v), abs(u) >= abs(v)
        before, after = math.sqrt(load32(firsts, i)), math.sqrt(load32(seconds, i))
        before, after = (before - height) / (before + height), (after - height) / (after + height)
        variance, u, v = single(-0.5) / (before + after), u / height, v / height
        shift, slant = (after - before) * variance, u if is_across else v
        store32(us, i, u)
        store32(vs, i, v)
        store32(firsts, i, shift if is_across else single(0))
        store32(seconds, i, single(0) if is_across else shift)
        store32(heights, i, height)
        store32(variances, i, variance * slant * slant)


@inline
def scratch_size(image: EdgeImage) -> int:
    """The values that `find_peaks` needs to work in: 25 rows of singles, and their padding."""
    return 13 * image.width + 1024


@kernel
def find_peaks(image: EdgeImage, top: int, bottom: int, scratch: Vec, peaks: Mat) -> int:
    """List the peaks of some inner rows. Returns how many there are, even if they did not fit."""
    arena, work, width, count = stack(Arena), stack(GradientRows), image.width, 0
    arena.start = arena.top = scratch.address
    arena.end = scratch.address + 8 * scratch.size
    allocate_rows(image, arena, work)
    rows, flags = narrow_rows(arena, 9, width), filled(arena, (width // WORD + 1) * WORD // 8, 0.0)
    smooth_row(image, work, top - 2)
    smooth_row(image, work, top - 1)
    for y in range(top - 1, bottom + 1):
        smooth_row(image, work, y + 1)
        newest, middle = 3 * (y % 3), 3 * ((y + 2) % 3)
        gradient_row(image, work, y, rows[newest : newest + 3])
        if y > top:
            above, here = rows[3 * ((y + 1) % 3) + 2], rows[middle : middle + 3]
            _mark_peaks(above, here, rows[newest + 2], width, image.least_strength**2, flags)
            count = _list_peaks(above, here, rows[newest + 2], flags, y - 1, peaks, count)
    _locate(peaks, min(count, 2 * peaks.cols))
    return count
