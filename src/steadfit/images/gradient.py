"""The gradient of the smoothed image, a row at a time. All rows hold singles."""

from steadfit.images.memory import load32, load_byte, narrow_rows, single, store32
from steadfit.images.scene import Scene
from steadfit.jit import Arena, Mat, Struct, Vec, hot, inline, kernel

RED, GREEN, BLUE = 0.299, 0.587, 0.114  # luminance, by ITU-R BT.601
CHROMA = 0.45  # the weight of a colour difference: with it, its noise is below the luminance's
OPPOSED = -0.4  # of a gradient's square: a weaker one that opposes it by less does not turn it
NOISE_GAIN = 0.1186  # the deviation of a gradient component, for white noise of deviation 1
PAD = 8  # values before a working row, which are 16 singles: the row starts on a cache line


class Sweep(Struct):
    """Working rows. `smooth` holds each plane's last three, with a spare value at either end."""

    column_sums: Vec
    planes: Mat
    smooth: Mat


@kernel
def begin_sweep(scene: Scene, arena: Arena, sweep: Sweep) -> None:
    """Give a sweep its memory."""
    sweep.column_sums = narrow_rows(arena, 1, scene.width * scene.channels)[0]
    sweep.planes = narrow_rows(arena, scene.channels, scene.width + 4 * PAD)
    sweep.smooth = narrow_rows(arena, 3 * scene.channels, scene.width + 2)


@inline
def row_start(scene: Scene, y: int) -> int:
    """The index of a row's first value. The outermost rows repeat."""
    return min(max(y, 0), scene.height - 1) * scene.width * scene.channels


@inline
def channel(scene: Scene, x: int, y: int, k: int) -> float:
    """One value of a pixel. The outermost pixels repeat."""
    index = row_start(scene, y) + min(max(x, 0), scene.width - 1) * scene.channels + k
    return float(load_byte(scene.pixels, index)) if scene.is_bytes else load32(scene.pixels, index)


@kernel
def luminance(scene: Scene, x: float, y: float) -> float:
    """That of the pixel nearest a position."""
    i, j = int(x + 0.5), int(y + 0.5)
    if scene.channels == 1:
        return channel(scene, i, j, 0)
    red, green, blue = channel(scene, i, j, 0), channel(scene, i, j, 1), channel(scene, i, j, 2)
    return RED * red + GREEN * green + BLUE * blue


@hot
def _sum_columns(scene: Scene, y: int, out: Vec) -> None:
    """The binomial filter 1 4 6 4 1, down the columns."""
    a, b, c = row_start(scene, y - 2), row_start(scene, y - 1), row_start(scene, y)
    d, e, pixels = row_start(scene, y + 1), row_start(scene, y + 2), scene.pixels
    if scene.is_bytes:
        for i in range(scene.width * scene.channels):
            near = single(load_byte(pixels, b + i)) + single(load_byte(pixels, d + i))
            far = single(load_byte(pixels, a + i)) + single(load_byte(pixels, e + i))
            store32(out, i, far + single(4) * near + single(6) * single(load_byte(pixels, c + i)))
        return
    for i in range(scene.width * scene.channels):
        inner = load32(pixels, b + i) + load32(pixels, d + i)
        outer = load32(pixels, a + i) + load32(pixels, e + i)
        store32(out, i, outer + single(4) * inner + single(6) * load32(pixels, c + i))


@hot
def _split_colours(colours: Vec, width: int, out: Mat) -> None:
    """The luminance and two colour differences."""
    grey, redness, blueness = out[0], out[1], out[2]
    for i in range(width):
        r, g, b = load32(colours, 3 * i), load32(colours, 3 * i + 1), load32(colours, 3 * i + 2)
        store32(grey, i, single(RED) * r + single(GREEN) * g + single(BLUE) * b)
        store32(redness, i, single(CHROMA) * (r - g))
        store32(blueness, i, single(CHROMA) * (b - single(0.5) * (r + g)))


@hot
def _smooth_along(row: Vec, width: int, out: Vec) -> None:
    """The same filter along a row. It also halves, ready for a central difference."""
    for k in range(2):
        store32(row, k, load32(row, 2))
        store32(row, width + 2 + k, load32(row, width + 1))
    for i in range(width):
        near, far = load32(row, i + 1) + load32(row, i + 3), load32(row, i) + load32(row, i + 4)
        total = far + single(4) * near + single(6) * load32(row, i + 2)
        store32(out, i + 1, total * single(0.5 / 256))
    store32(out, 0, load32(out, 1))
    store32(out, width + 1, load32(out, width))


@kernel
def smooth_row(scene: Scene, sweep: Sweep, y: int) -> None:
    """Smooth row y (from -1) of each plane."""
    planes = sweep.planes[:, PAD:]
    _sum_columns(scene, y, planes[0] if scene.channels == 1 else sweep.column_sums)
    if scene.channels == 3:
        _split_colours(sweep.column_sums, scene.width, planes)
    for k in range(scene.channels):
        _smooth_along(sweep.planes[k][PAD - 1 :], scene.width, sweep.smooth[3 * k + (y + 3) % 3])


@hot
def _differences(above: Vec, here: Vec, below: Vec, width: int, out: Mat) -> None:
    gx, gy, power = out[0], out[1], out[2]
    for i in range(width):
        u, v = load32(here, i + 2) - load32(here, i), load32(below, i + 1) - load32(above, i + 1)
        store32(gx, i, u)
        store32(gy, i, v)
        store32(power, i, u * u + v * v)


@hot
def _keep_stronger(above: Vec, here: Vec, below: Vec, width: int, out: Mat) -> None:
    """Where this plane's gradient is the larger, take it, facing as a clear one before it did."""
    gx, gy, power = out[0], out[1], out[2]
    for i in range(width):
        u, v = load32(here, i + 2) - load32(here, i), load32(below, i + 1) - load32(above, i + 1)
        new, old, old_u, old_v = u * u + v * v, load32(power, i), load32(gx, i), load32(gy, i)
        sign = single(-1) if u * old_u + v * old_v < single(OPPOSED) * new else single(1)
        u, v, new = (sign * u, sign * v, new) if new > old else (old_u, old_v, old)
        store32(gx, i, u)
        store32(gy, i, v)
        store32(power, i, new)


@kernel
def gradient_row(scene: Scene, sweep: Sweep, y: int, out: Mat) -> None:
    """The rows gx, gy and gx^2 + gy^2, once rows y - 1 to y + 1 have been smoothed."""
    for plane in range(scene.channels):
        rows = sweep.smooth[3 * plane : 3 * plane + 3]
        if plane == 0:
            _differences(rows[(y + 2) % 3], rows[y % 3], rows[(y + 1) % 3], scene.width, out)
        else:
            _keep_stronger(rows[(y + 2) % 3], rows[y % 3], rows[(y + 1) % 3], scene.width, out)
