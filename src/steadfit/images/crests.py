"""Edge points: the gradient's peaks, but for faint echoes of far stronger ones."""

from steadfit.images.evidence import BINS, rank_strengths, strength_bin
from steadfit.images.memory import load32, load_cell, narrow_rows, single, store32, store_cell
from steadfit.images.parallel import count_parts, share_out
from steadfit.images.peaks import (
    COLUMN,
    FIELDS,
    HEIGHT,
    NORMAL_X,
    NORMAL_Y,
    ROW,
    SHIFT_X,
    SHIFT_Y,
    VARIANCE,
    find_peaks,
    scratch_size,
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
)
from steadfit.jit import Mat, Vec, filled, hot, inline, kernel, matrix, vector
from steadfit.numerics.vectors import add_scaled, fill

SPARE_SHARE, MOST_SHARE = 0.04, 0.35  # of a band's pixels, for the first guess at its peaks
PIXEL_TIME = 0.7  # nanoseconds for each channel of a pixel
MOST_BLUR = 16.0  # square pixels: three samples cannot measure a wider profile
BLOCK = 4  # pixels; with the blocks round it, the reach of JPEG ringing and sharpening halos
ECHO = 0.06  # of the strongest gradient nearby: JPEG ringing at quality 50 stays below this

# The columns of `scene.bands`. A histogram of the band's strengths follows them.
COUNT, FIRST, HISTOGRAM = 0, 1, 2


@inline
def _band_top(scene: Scene, band: int) -> int:
    """Bands are whole blocks high."""
    blocks = (scene.height + BLOCK - 1) // BLOCK
    return min(blocks * band // scene.bands.rows * BLOCK, scene.height)


@inline
def _peaks_of(scene: Scene, band: int) -> Mat:
    return scene.peaks[FIELDS * band : FIELDS * (band + 1)]


@inline
def _block(peaks: Mat, i: int, columns: int) -> int:
    y, x = load_cell(peaks[ROW], i), load_cell(peaks[COLUMN], i)
    return (y // BLOCK + 1) * columns + x // BLOCK + 1


@inline
def _block_columns(scene: Scene) -> int:
    return scene.width // BLOCK + 3


@hot
def _scan_band(scene: Scene, band: int) -> None:
    """List a band's peaks, count their strengths, and note the strongest in each block."""
    top, bottom = max(_band_top(scene, band), 1), min(_band_top(scene, band + 1), scene.height - 1)
    peaks, row, blocks = _peaks_of(scene, band), scene.bands[band], scene.blocks
    fill(row, 0.0)
    count = find_peaks(scene, top, bottom, scene.scratch[band], peaks) if bottom > top else 0
    row[COUNT], columns = count, _block_columns(scene)
    for i in range(min(count, 2 * peaks.cols)):
        block, height = _block(peaks, i, columns), load32(peaks[HEIGHT], i)
        store32(blocks, block, single(max(load32(blocks, block) + 0.0, height)))
        row[HISTOGRAM + strength_bin(scene, height)] += 1.0


@hot
def _spread_maxima(values: Vec, step: int, out: Vec) -> None:
    for i in range(2 * (values.size - step)):
        a, b, c = load32(values, i), load32(values, i + step), load32(values, i + 2 * step)
        a = a if a > b else b
        store32(out, i + step, a if a > c else c)


@hot
def _add_band(scene: Scene, band: int) -> None:
    """Make points of a band's peaks. An echo gets no strength, and no place in the map."""
    peaks, points, cells, stride = _peaks_of(scene, band), scene.points, scene.cells, scene.stride
    top, bottom, half = _band_top(scene, band), _band_top(scene, band + 1), stride >> 1
    first, columns, blocks = int(scene.bands[band, FIRST]), _block_columns(scene), scene.blocks
    fill(cells[(top + MARGIN) * half : (bottom + MARGIN) * half], 0.0)
    for i in range(int(scene.bands[band, COUNT])):
        point, x, y = points[first + i], load_cell(peaks[COLUMN], i), load_cell(peaks[ROW], i)
        cell, height = (y + MARGIN) * stride + x + MARGIN, load32(peaks[HEIGHT], i)
        is_kept = height >= ECHO * load32(blocks, _block(peaks, i, columns))
        point[X], point[Y] = x + load32(peaks[SHIFT_X], i), y + load32(peaks[SHIFT_Y], i)
        point[NX], point[NY] = load32(peaks[NORMAL_X], i), load32(peaks[NORMAL_Y], i)
        point[STRENGTH], point[BLUR] = height * is_kept, min(MOST_BLUR, load32(peaks[VARIANCE], i))
        point[CELL], point[OWNER] = cell, FREE
        store_cell(cells, cell, (first + i) * is_kept)


@kernel
def _scan(scene: Scene) -> None:
    """Fill the bands' lists, again with more room if they overflow."""
    arena, pixels = scene.arena, scene.width * scene.height
    parts = count_parts(scene, PIXEL_TIME * pixels * scene.channels)
    scene.bands = matrix(arena, parts, HISTOGRAM + BINS)
    scene.scratch = matrix(arena, parts, scratch_size(scene))
    scene.blocks = narrow_rows(arena, 1, _block_columns(scene) * (scene.height // BLOCK + 3))[0]
    room, needed = 0, int(min(SPARE_SHARE + scene.steep_share, MOST_SHARE) * pixels / parts) + 2
    while needed > room:
        room = needed
        scene.peaks = narrow_rows(arena, FIELDS * parts, room)
        fill(scene.blocks, 0.0)
        share_out(scene, _scan_band, parts)
        for band in range(parts):
            needed = max(needed, int(scene.bands[band, COUNT]))


@kernel
def find_crests(scene: Scene) -> None:
    """Fill the scene's points, in raster order, its map, and the rarity of their strengths."""
    _scan(scene)
    arena, bands, count = scene.arena, scene.bands, 1
    wider, histogram = filled(arena, scene.blocks.size, 0.0), filled(arena, BINS, 0.0)
    _spread_maxima(scene.blocks, 1, wider)
    _spread_maxima(wider, _block_columns(scene), scene.blocks)
    for band in range(bands.rows):
        bands[band, FIRST], count = count, count + int(bands[band, COUNT])
        add_scaled(histogram, bands[band][HISTOGRAM:], 1.0)
    rank_strengths(scene, histogram)
    scene.stride = (scene.width + 2 * MARGIN + 1) & -2
    margin = MARGIN * scene.stride >> 1
    scene.cells = vector(arena, (scene.stride * scene.height >> 1) + 2 * margin)
    fill(scene.cells[:margin], 0.0)
    fill(scene.cells[scene.cells.size - margin :], 0.0)
    scene.points = matrix(arena, count, COLUMNS)
    for k in range(COLUMNS):
        scene.points[0, k] = FAR if k <= Y else 0.0
    share_out(scene, _add_band, bands.rows)
