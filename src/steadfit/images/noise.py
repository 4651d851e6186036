"""How much of an image's gradient is noise, judged from a few rows."""

import math

from steadfit.images.gradient import (
    NOISE_GAIN,
    Sweep,
    begin_sweep,
    channel,
    gradient_row,
    smooth_row,
)
from steadfit.images.memory import load32, narrow_rows
from steadfit.images.scene import Scene
from steadfit.jit import Vec, kernel, matrix, stack
from steadfit.numerics.order import select, sort

SAMPLED_ROWS, SAMPLED_COLUMNS = 16, 64  # enough to judge the noise within 3%
NOISE_MULTIPLE = 3.0  # 1% of the gradients of pure noise exceed this many deviations
MOST_CORRELATION = 2.5  # a gradient this far above what the pixel noise explains is structure
MOTTLE_MULTIPLE = 3.5  # deviations: a ridge of noise does not stay above this for long
RANDOM_TAIL = 1.5  # the 98th over the 85th percentile of the squares: 2.06 in noise, 1.1 in a grid
BUSY_TAIL = 15.0  # the 98th over the median: 5.6 in noise. Beyond this, the median is structure
FAINTEST = 0.003  # of the image's range: the gradient of a step of 1% of it
STAIR = 0.5  # of one grey level: above the gradient of a step that rounding leaves in a ramp
BLOCK_GAIN = 0.4  # of the step between JPEG blocks: it gives 0.31, and the waves within add more
FEWEST_LEVELS = 16.0  # with fewer grey levels than this, a step of one level is meant
FLAT_STAIR = 0.02  # of the range of a picture in flat tones: none of its steps is rounding
FLAT_SHARE = 0.85  # of its pixels are exactly level with their neighbours
MOST_TONES = 8  # and it has no more tones than this that are evenly spaced, as those of a ramp are
MOST_BLENDS = 32  # nor more than this in all, with those that anti-aliasing blends
ROUNDING = 1e-3  # above the rounding error of float32 pixels
RARE = 200  # the range leaves out one in so many pixels at either end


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
def judge_noise(scene: Scene) -> None:
    """Set the scene's span, and the strength below which an edge may be noise or rounding."""
    sweep, row = stack(Sweep), narrow_rows(scene.arena, 3, scene.width)
    begin_sweep(scene, scene.arena, sweep)
    rows, columns = min(SAMPLED_ROWS, scene.height), min(SAMPLED_COLUMNS, scene.width - 1)
    samples, count, level = matrix(scene.arena, 3, rows * columns), 0, math.inf
    green = scene.channels >> 1
    for j in range(rows):
        y = (2 * j + 1) * scene.height // (2 * rows)
        for k in range(-1, 2):
            smooth_row(scene, sweep, y + k)
        gradient_row(scene, sweep, y, row)
        for k in range(columns):
            x = (k * rows + (7 * j) % rows) * (scene.width - 1) // (rows * columns)
            value, power = channel(scene, x, y, green), load32(row[2], x)
            step = channel(scene, x + 1, y, green) - value
            twist = abs(
                channel(scene, x + 1, y + 1, green) - channel(scene, x, y + 1, green) - step
            )
            samples[0, count], samples[1, count], samples[2, count] = power, twist, value
            count += power + twist >= 0.0
            level = min(abs(step), level) if step else level
    scene.span, scene.mottle, scene.least_strength = 0.0, 0.0, ROUNDING
    scene.steep_share, scene.is_flat = 0.0, False
    if count == 0:
        return
    # The lower quartile of a Rayleigh variable's square is 0.575 times the variance; the median
    # of the absolute sum of four pixels' noise is 1.349 times its deviation.
    by_gradient = math.sqrt(select(samples[0][:count], count >> 2) / 0.575)
    by_pixels = NOISE_GAIN * select(samples[1][:count], count >> 1) / 1.349
    noise = min(by_gradient, MOST_CORRELATION * by_pixels)
    scene.mottle = _mottle(samples[0][:count], by_gradient)
    values, tail = samples[2][:count], count // RARE
    span = scene.span = select(values, count - 1 - tail) - select(values, tail)
    scene.is_flat = _is_flat(values, samples[1][:count], span)
    stair = span * FLAT_STAIR if scene.is_flat else math.inf
    floor = max(FAINTEST * span, STAIR * min(min(level, stair), span / FEWEST_LEVELS))
    scene.least_strength = max(NOISE_MULTIPLE * noise, max(floor, ROUNDING))
    scene.least_strength = max(scene.least_strength, BLOCK_GAIN * scene.block_step)
    for i in range(count):
        scene.steep_share += (samples[0, i] > scene.least_strength**2) / count
