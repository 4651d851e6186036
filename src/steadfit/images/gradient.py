"""The gradient of the smoothed image, a row at a time, and how much of it is noise."""

import math

from steadfit.images.memory import load_byte
from steadfit.images.scene import Scene
from steadfit.jit import Mat, Struct, Vec, hot, inline, kernel, matrix, stack, vector
from steadfit.jit.intrinsics import load_single
from steadfit.numerics.order import select

RED, GREEN, BLUE = 0.299, 0.587, 0.114  # luminance, by ITU-R BT.601
CHROMA = 0.45  # the weight of a colour difference: with it, its noise is below the luminance's
NOISE_GAIN = 0.1186  # the deviation of a gradient component, for white noise of deviation 1
SAMPLED_ROWS, SAMPLED_COLUMNS = 24, 96  # enough to judge the noise within 3%
NOISE_MULTIPLE = 3.0  # 1% of the gradients of pure noise exceed this many deviations
MOST_CORRELATION = 2.5  # a gradient this far above what the pixel noise explains is structure
FAINTEST = 0.003  # of the image's range: the gradient of a step of 1% of it
STAIR = 0.5  # of one grey level: above the gradient of a step that rounding leaves in a ramp
FEWEST_LEVELS = 16.0  # with fewer grey levels than this, a step of one level is meant
ROUNDING = 1e-3  # above the rounding error of float32 pixels


class Sweep(Struct):
    """Working rows. `smooth` holds each plane's last three, with a spare value at either end."""

    column_sums: Vec
    padded: Vec
    smooth: Mat


@kernel
def begin_sweep(scene: Scene, sweep: Sweep) -> None:
    """Give a sweep its memory."""
    sweep.column_sums = vector(scene.arena, scene.width * scene.channels)
    sweep.padded = vector(scene.arena, scene.width + 16)[6 : scene.width + 10]
    sweep.smooth = matrix(scene.arena, 3 * scene.channels, scene.width + 2)


@inline
def _row_address(scene: Scene, y: int) -> int:
    size = scene.width * scene.channels * (1 if scene.is_bytes else 4)
    return scene.pixels + min(max(y, 0), scene.height - 1) * size


@hot
def _sum_columns(scene: Scene, y: int, out: Vec) -> None:
    """The binomial filter 1 4 6 4 1, down the columns."""
    a, b, c = _row_address(scene, y - 2), _row_address(scene, y - 1), _row_address(scene, y)
    d, e = _row_address(scene, y + 1), _row_address(scene, y + 2)
    if scene.is_bytes:
        for i in range(out.size):
            near = load_byte(b, i) + load_byte(d, i)
            out[i] = load_byte(a, i) + load_byte(e, i) + 4 * near + 6 * load_byte(c, i)
        return
    for i in range(out.size):
        inner = load_single(b, i) + load_single(d, i)
        out[i] = load_single(a, i) + load_single(e, i) + 4.0 * inner + 6.0 * load_single(c, i)


@hot
def _mix(colours: Vec, red: float, green: float, blue: float, out: Vec) -> None:
    for i in range(out.size):
        out[i] = red * colours[3 * i] + green * colours[3 * i + 1] + blue * colours[3 * i + 2]


@hot
def _smooth_along(padded: Vec, out: Vec) -> None:
    """The same filter along a row. It also halves, ready for a central difference."""
    width = padded.size - 4
    padded[0] = padded[1] = padded[2]
    padded[width + 3] = padded[width + 2] = padded[width + 1]
    for i in range(width):
        near = padded[i + 1] + padded[i + 3]
        out[i + 1] = (padded[i] + padded[i + 4] + 4.0 * near + 6.0 * padded[i + 2]) * (0.5 / 256)
    out[0], out[width + 1] = out[1], out[width]


@kernel
def smooth_row(scene: Scene, sweep: Sweep, y: int) -> None:
    """Smooth row y (from -1) of the luminance and, for colour, of two colour differences."""
    row, slot = sweep.padded[2 : scene.width + 2], (y + 3) % 3
    _sum_columns(scene, y, row if scene.channels == 1 else sweep.column_sums)
    for plane in range(scene.channels):
        if plane == 2:
            _mix(sweep.column_sums, -0.5 * CHROMA, -0.5 * CHROMA, CHROMA, row)
        elif plane == 1:
            _mix(sweep.column_sums, CHROMA, -CHROMA, 0.0, row)
        elif scene.channels == 3:
            _mix(sweep.column_sums, RED, GREEN, BLUE, row)
        _smooth_along(sweep.padded, sweep.smooth[3 * plane + slot])


@hot
def _differences(above: Vec, here: Vec, below: Vec, out: Mat) -> None:
    gx, gy, power = out[0], out[1], out[2]
    for i in range(gx.size):
        u, v = here[i + 2] - here[i], below[i + 1] - above[i + 1]
        gx[i], gy[i], power[i] = u, v, u * u + v * v


@hot
def _keep_stronger(above: Vec, here: Vec, below: Vec, out: Mat) -> None:
    """Where this plane's gradient is the larger, take it, facing as a clear one before it did."""
    gx, gy, power = out[0], out[1], out[2]
    for i in range(gx.size):
        u, v = here[i + 2] - here[i], below[i + 1] - above[i + 1]
        new, old, old_u, old_v = u * u + v * v, power[i], gx[i], gy[i]
        sign = -1.0 if u * old_u + v * old_v < -0.4 * new else 1.0
        gx[i], gy[i] = sign * u if new > old else old_u, sign * v if new > old else old_v
        power[i] = max(new, old)


@kernel
def gradient_row(scene: Scene, sweep: Sweep, y: int, out: Mat) -> None:
    """The rows gx, gy and gx^2 + gy^2, once rows y - 1 to y + 1 have been smoothed."""
    for plane in range(scene.channels):
        rows = sweep.smooth[3 * plane : 3 * plane + 3]
        if plane == 0:
            _differences(rows[(y + 2) % 3], rows[y % 3], rows[(y + 1) % 3], out)
        else:
            _keep_stronger(rows[(y + 2) % 3], rows[y % 3], rows[(y + 1) % 3], out)


@inline
def _pixel(scene: Scene, x: int, y: int) -> float:
    row, index = _row_address(scene, y), x * scene.channels + (scene.channels >> 1)
    return float(load_byte(row, index)) if scene.is_bytes else load_single(row, index)


@kernel
def least_strength(scene: Scene) -> float:
    """The gradient below which an edge cannot be told from noise or rounding."""
    sweep, row = stack(Sweep), matrix(scene.arena, 3, scene.width)
    begin_sweep(scene, sweep)
    rows, columns = min(SAMPLED_ROWS, scene.height), min(SAMPLED_COLUMNS, scene.width - 1)
    samples, count, level = matrix(scene.arena, 3, rows * columns), 0, math.inf
    for j in range(rows):
        y = (2 * j + 1) * scene.height // (2 * rows)
        for k in range(-1, 2):
            smooth_row(scene, sweep, y + k)
        gradient_row(scene, sweep, y, row)
        for k in range(columns):
            x = (k * rows + (7 * j) % rows) * (scene.width - 1) // (rows * columns)
            value = _pixel(scene, x, y)
            step = _pixel(scene, x + 1, y) - value
            twist = abs(_pixel(scene, x + 1, y + 1) - _pixel(scene, x, y + 1) - step)
            samples[0, count], samples[1, count], samples[2, count] = row[2, x], twist, value
            count += row[2, x] + twist >= 0.0
            if abs(step) > 0.0:
                level = min(level, abs(step))
    if count == 0:
        return ROUNDING
    # The lower quartile of a Rayleigh variable's square is 0.575 times the variance; the median
    # of the absolute sum of four pixels' noise is 1.349 times its deviation.
    by_gradient = math.sqrt(select(samples[0][:count], count >> 2) / 0.575)
    by_pixels = NOISE_GAIN * select(samples[1][:count], count >> 1) / 1.349
    noise = min(by_gradient, MOST_CORRELATION * by_pixels)
    values, tail = samples[2][:count], count // 200
    span = select(values, count - 1 - tail) - select(values, tail)
    scene.span = span
    floor = max(FAINTEST * span, STAIR * min(level, span / FEWEST_LEVELS))
    return max(NOISE_MULTIPLE * noise, max(floor, ROUNDING))
