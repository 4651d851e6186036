"""The threshold for edgels, from robust estimates of the noise in a few rows.

In Gaussian noise the gradient's size has a Rayleigh distribution, whose lower quartile gives the
noise even among many edges (Voorhees and Poggio, 1987). The mixed second difference of the pixels
gives a second estimate, which texture disturbs less. Rounding and JPEG's blocks set floors.
"""

import math

from steadfit.images.edge_image import EdgeImage
from steadfit.images.edgels.gradient import (
    NOISE_GAIN,
    GradientRows,
    allocate_rows,
    channel,
    gradient_row,
    smooth_row,
)
from steadfit.jit import Vec, kernel, matrix, stack
from steadfit.jit.narrow import load32, narrow_rows
from steadfit.numerics.order import select, sort

SAMPLED_ROWS, SAMPLED_COLUMNS = 16, 64  # A budget: these give the noise within 3%.
RARE = 200  # A budget: the image's range leaves out one in so many samples at either end.

# Derived from the filter and the Rayleigh distribution.
NOISE_MULTIPLE = 3.0  # 1% of the gradients of pure noise exceed this many deviations.
RANDOM_TAIL = 1.5  # The 98th over the 85th percentile of the squares: 2.06 in noise, 1.1 in a grid.
FAINTEST = 0.003  # A step of 1% of the image's range has this share of it as its gradient.
STAIR = 0.5  # A step of one grey level, as rounding leaves in a ramp, has a smaller gradient.
BLOCK_GAIN = 0.4  # A step between JPEG blocks gives 0.31 of its height; the waves within add more.
ROUNDING = 1e-3  # This is above the rounding error of float32 pixels.

# Tuned. Mottle is smooth random texture.
MOST_CORRELATION = 2.5  # A gradient this far above what the pixel noise explains is structure.
MOTTLE_MULTIPLE = 3.5  # A ridge of mottle does not stay above this many deviations for long.
BUSY_TAIL = 15.0  # The 98th percentile over the median is 5.6 in noise, and over this in structure.
FEWEST_LEVELS = 16.0  # With fewer grey levels than this, a step of one level is meant.
FLAT_SHARE = 0.85  # In a picture of flat tones, this share of pixels equal their neighbours.
MOST_TONES = 8  # It has no more evenly spaced tones than this; a ramp has more.
MOST_BLENDS = 32  # It has no more tones than this in all, with those that anti-aliasing blends.
FLAT_STAIR = 0.02  # None of its steps above this share of its range is rounding.


@kernel
def _mottle(powers: Vec, noise: float) -> float:
    """The strength that smooth random texture reaches, or 0 if the gradients are a pattern's."""
    top, high, middle = powers.size * 49 // 50, powers.size * 17 // 20, powers.size >> 1
    strong, median = select(powers, top), select(powers[: top + 1], middle)
    if strong < RANDOM_TAIL * select(powers[middle : top + 1], high - middle):
        return 0.0
    # The median of a Rayleigh variable's square is 1.386 times the variance.
    return MOTTLE_MULTIPLE * (math.sqrt(median / 1.386) if strong < BUSY_TAIL * median else noise)


@kernel
def _is_flat(values: Vec, twists: Vec, span: float) -> bool:
    """Whether these samples are of areas in flat tones, rather than of a ramp or of faint noise."""
    level, tones, gap = 0, 1, span
    for i in range(twists.size):
        level += twists[i] == 0.0
    if level < FLAT_SHARE * twists.size:
        return False
    sort(values)
    for i in range(1, values.size):
        if values[i] > values[i - 1]:
            tones, gap = tones + 1, min(values[i] - values[i - 1], gap)
    return tones <= MOST_TONES or (tones <= MOST_BLENDS and 2.0 * tones * gap < span)


@kernel
def estimate_noise(image: EdgeImage) -> None:
    """Set the image's span, and the strength below which an edge may be noise or rounding."""
    work, row = stack(GradientRows), narrow_rows(image.arena, 3, image.width)
    allocate_rows(image, image.arena, work)
    rows, columns = min(SAMPLED_ROWS, image.height), min(SAMPLED_COLUMNS, image.width - 1)
    samples, count, level = matrix(image.arena, 3, rows * columns), 0, math.inf
    green = image.channels >> 1
    for j in range(rows):
        y = (2 * j + 1) * image.height // (2 * rows)
        for k in range(-1, 2):
            smooth_row(image, work, y + k)
        gradient_row(image, work, y, row)
        for k in range(columns):
            x = (k * rows + (7 * j) % rows) * (image.width - 1) // (rows * columns)
            value, power = channel(image, x, y, green), load32(row[2], x)
            step = channel(image, x + 1, y, green) - value
            twist = abs(
                channel(image, x + 1, y + 1, green) - channel(image, x, y + 1, green) - step
            )
            samples[0, count], samples[1, count], samples[2, count] = power, twist, value
            count += power + twist >= 0.0
            level = min(abs(step), level) if step else level
    image.span, image.mottle, image.least_strength = 0.0, 0.0, ROUNDING
    image.steep_share, image.is_flat = 0.0, False
    if count == 0:
        return
    # The lower quartile of a Rayleigh variable's square is 0.575 times the variance; the median
    # of the absolute sum of four pixels' noise is 1.349 times its deviation.
    by_gradient = math.sqrt(select(samples[0][:count], count >> 2) / 0.575)
    by_pixels = NOISE_GAIN * select(samples[1][:count], count >> 1) / 1.349
    noise = min(by_gradient, MOST_CORRELATION * by_pixels)
    image.mottle = _mottle(samples[0][:count], by_gradient)
    values, tail = samples[2][:count], count // RARE
    span = image.span = select(values, count - 1 - tail) - select(values, tail)
    image.is_flat = _is_flat(values, samples[1][:count], span)
    stair = span * FLAT_STAIR if image.is_flat else math.inf
    floor = max(FAINTEST * span, STAIR * min(min(level, stair), span / FEWEST_LEVELS))
    image.least_strength = max(NOISE_MULTIPLE * noise, max(floor, ROUNDING))
    image.least_strength = max(image.least_strength, BLOCK_GAIN * image.block_step)
    for i in range(count):
        image.steep_share += (samples[0, i] > image.least_strength**2) / count
