"""The steps that JPEG compression leaves between the blocks of a smooth area."""

from steadfit.images.memory import load_byte
from steadfit.images.scene import Scene
from steadfit.jit import Mat, hot, inline, kernel, stack_matrix
from steadfit.numerics.vectors import fill_matrix, total

BLOCK = 8  # pixels
LINES, LONGEST = 12, 512  # rows or columns that are looked along, and pixels of each
HIGHEST = 12  # grey levels: the mean of a block is rounded to 10 at quality 10
HEIGHTS = HIGHEST + 1
ON_GRID = 0.4  # of the steps share one place in the block, where chance gives an eighth
FEWEST = 3  # lines of the grid have them, of each parity: a chequerboard of larger squares has one
USUAL = 0.95  # of the steps on the grid are no higher than the one that is reported
LABELS = 16  # an image with no value above this may hold labels, whose steps of 1 are meant


@inline
def _step(scene: Scene, index: int, stride: int) -> int:
    return abs(load_byte(scene.pixels, index + stride) - load_byte(scene.pixels, index))


@hot
def _count_steps(scene: Scene, along: int, across: int, length: int, width: int, out: Mat) -> None:
    """Count the low steps with level ground to either side, by their place and their height."""
    fill_matrix(out, 0.0)
    first = (length - out.rows) >> 1
    for line in range(LINES):
        start = (2 * line + 1) * width // (2 * LINES) * across + (scene.channels >> 1)
        start += first * along
        before, here = _step(scene, start, along), _step(scene, start + along, along)
        for i in range(1, out.rows - 2):
            after = _step(scene, start + (i + 1) * along, along)
            is_bright = load_byte(scene.pixels, start + i * along) > LABELS
            if (before + after < here) & (here <= HIGHEST) & is_bright:
                out[i, here] += 1.0
            before, here = here, after


@hot
def _grid_step(counts: Mat) -> float:
    """The height of the steps, if they keep to a grid of blocks; else 0."""
    heights, lines, best, everywhere = stack_matrix(BLOCK, HEIGHTS), stack_matrix(2, BLOCK), 0, 0.0
    fill_matrix(heights, 0.0)
    fill_matrix(lines, 0.0)
    for i in range(counts.rows):
        here = 0.0
        for k in range(HEIGHTS):
            heights[i % BLOCK, k] += counts[i, k]
            here += counts[i, k]
        lines[i // BLOCK & 1, i % BLOCK] += here > 0.0
        everywhere += here
    for place in range(BLOCK):
        best = place if total(heights[place]) > total(heights[best]) else best
    on_grid = left = total(heights[best])
    if on_grid < ON_GRID * everywhere or min(lines[0, best], lines[1, best]) < FEWEST:
        return 0.0
    height = 0
    while left > (1.0 - USUAL) * on_grid:
        height += 1
        left -= heights[best, height]
    return height


@kernel
def block_step(scene: Scene) -> float:
    """The height, in grey levels, that the steps between an 8-bit image's blocks reach; or 0."""
    if not scene.is_bytes or min(scene.width, scene.height) < 2 * FEWEST * BLOCK:
        return 0.0
    counts, row = stack_matrix(LONGEST, HEIGHTS), scene.width * scene.channels
    own = counts[: min(scene.width, LONGEST)]
    _count_steps(scene, scene.channels, row, scene.width, scene.height, own)
    step, own = _grid_step(own), counts[: min(scene.height, LONGEST)]
    _count_steps(scene, row, scene.channels, scene.height, scene.width, own)
    return max(step, _grid_step(own))
