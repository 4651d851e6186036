"""Dead pixel correction, as a camera does it: by directional interpolation.

A dead pixel is NaN, or is stuck at the least or the greatest value in the image. It gets the mean
of the two opposite neighbours that agree best, which keeps an edge through it in its place. An
area of NaN has no such pairs, and stays empty.
"""

import math

from steadfit.images.edge_image import EdgeImage
from steadfit.images.edgels.gradient import value_at
from steadfit.jit import Vec, hot, inline, kernel, stack_vector, vector
from steadfit.jit.narrow import load32, single, store32

# Budgets. Stuck pixels are noticed from about 1 in 1,000, and fewer hide no shape.
ROWS, COLUMNS = 16, 512  # So many are sampled.
FEWEST_ROWS = 6  # Stuck pixels are in so many of those rows, as a few dots or stars are not.
PASSES = 2  # The second fills the middle of a small cluster.

# Tuned: a stuck pixel differs from each of its four neighbours by more than these.
STANDS_OUT = 4.0  # So many times their differences from each other.
LEAST_STEP = 8.0  # So many grey levels, in bytes.

# Derived: a pixel has two neighbours of its own value on a thin line, and five on an area's border.
# In bytes the extreme values are also those of ink, so thin lines are spared.
MOST_ALIKE_IN_BYTES, MOST_ALIKE = 1, 4


@inline
def _row(image: EdgeImage, k: int) -> int:
    """The first sample of one of the sampled rows, which keep off the image's border."""
    x = (image.width - min(COLUMNS, image.width - 2)) >> 1
    y = 1 + (2 * k + 1) * (image.height - 2) // (2 * ROWS)
    return (y * image.width + x) * image.channels + (image.channels >> 1)


@kernel
def _count_alike(image: EdgeImage, index: int) -> int:
    """How many of its eight neighbours have a pixel's value."""
    value, count = value_at(image, index), -1
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            count += value_at(image, index + (dy * image.width + dx) * image.channels) == value
    return count


@kernel
def _is_impulse(image: EdgeImage, index: int) -> bool:
    value, step, row = value_at(image, index), image.channels, image.width * image.channels
    left, right = value_at(image, index - step) - value, value_at(image, index + step) - value
    above, below = value_at(image, index - row) - value, value_at(image, index + row) - value
    least = min(min(abs(left), abs(right)), min(abs(above), abs(below)))
    spread = max(abs(left - right), abs(above - below))
    is_far = least > max(STANDS_OUT * spread, LEAST_STEP * image.is_bytes)
    return is_far and _count_alike(image, index) == 0


@hot
def _stuck_values(image: EdgeImage, stuck: Vec) -> bool:
    """The least and the greatest value, or NaN where no pixels are stuck at it. Whether any are."""
    columns, step, low, high = min(COLUMNS, image.width - 2), image.channels, math.inf, -math.inf
    for k in range(ROWS):
        first = _row(image, k)
        for i in range(columns):
            value = value_at(image, first + i * step)
            low, high = min(value, low), max(value, high)
    low_rows, high_rows, has_tones = 0, 0, False
    for k in range(ROWS):
        first, has_low, has_high = _row(image, k), False, False
        for i in range(columns):
            index = first + i * step
            value = value_at(image, index)
            has_tones |= low < value < high
            if (value == low) | (value == high) and value_at(image, index + step) != value:
                is_alone = _is_impulse(image, index)
                has_low |= is_alone and value == low
                has_high |= is_alone and value == high
        low_rows, high_rows = low_rows + has_low, high_rows + has_high
    stuck[0] = low if low_rows >= FEWEST_ROWS else math.nan
    stuck[1] = high if high_rows >= FEWEST_ROWS else math.nan
    return has_tones and max(low_rows, high_rows) >= FEWEST_ROWS


@hot
def _blank_stuck(image: EdgeImage, stuck: Vec) -> None:
    """Replace the pixels by a float32 copy, with NaN for those that are stuck."""
    size, row = image.width * image.height * image.channels, (image.width + 1) * image.channels
    most = MOST_ALIKE_IN_BYTES if image.is_bytes else MOST_ALIKE
    copy = vector(image.arena, (size + 1) >> 1)
    for i in range(size):
        value = value_at(image, i)
        is_stuck = ((value == stuck[0]) | (value == stuck[1])) and row <= i < size - row
        is_stuck = is_stuck and _count_alike(image, i) <= most
        store32(copy, i, single(math.nan if is_stuck else value))
    image.pixels, image.is_bytes = copy, False


@hot
def _count_missing(pixels: Vec, size: int) -> int:
    count = 0
    for i in range(size):
        count += load32(pixels, i) != load32(pixels, i)
    return count


@hot
def _interpolate(image: EdgeImage) -> None:
    pixels, width, height, depth = image.pixels, image.width, image.height, image.channels
    for y in range(height):
        for i in range(y * width * depth, (y + 1) * width * depth):
            if load32(pixels, i) == load32(pixels, i):
                continue
            x, least = i // depth - y * width, math.inf
            for dx, dy in (1, 0), (0, 1), (1, 1), (-1, 1):
                if abs(dx) <= x < width - abs(dx) and dy <= y < height - dy:
                    step = (dy * width + dx) * depth
                    a, b = load32(pixels, i - step), load32(pixels, i + step)
                    if abs(a - b) < least:
                        least = abs(a - b)
                        store32(pixels, i, single(0.5) * (a + b))


@kernel
def repair_dead_pixels(image: EdgeImage) -> None:
    """Fill in the image's dead pixels. Float32 pixels are changed in place; bytes are copied."""
    stuck = stack_vector(2)
    if min(image.width, image.height) > ROWS + 2 and _stuck_values(image, stuck):
        _blank_stuck(image, stuck)
    if image.is_bytes:
        return
    for _ in range(PASSES):
        if _count_missing(image.pixels, image.width * image.height * image.channels):
            _interpolate(image)
