"""Trace the edges at the scale where they are clear.

Every length in the later stages suits edges about a pixel wide. Edges that are softer than that,
or that drown in noise, are sharper and cleaner in the image at half the size.
"""

from steadfit.images.blocking import block_step
from steadfit.images.chains import is_closed, link_chains
from steadfit.images.crests import find_crests
from steadfit.images.memory import load32, load_byte, single, store32
from steadfit.images.noise import judge_noise
from steadfit.images.scene import BLUR, STRENGTH, Scene, chain_start
from steadfit.jit import assign, hot, kernel, stack, vector

SMALLEST_SIDE = 24  # pixels, after halving
OWN_BLUR = 1.4  # square pixels: what sampling, smoothing and differencing give a perfect step
SOFT = 2.0  # square pixels of the image's own blur, from which halving loses next to nothing
SUSPECT = 0.75  # of that: noise makes edges seem sharper, so the half size is asked from here
CLEAR = 8.0  # times the least strength: edges this strong are not broken up by noise
LONG_CHAIN = 24  # points: chains of noise are shorter
LONGER = 1.3  # a smaller size is better if its long chains are longer by this ratio
SHORTER = 0.5  # and if the edges were soft, unless it loses more than this: the shapes are small
SPOT, MOST_SPOTS = 0.3, 0.1  # of the peak strength; and of the long chains: more are the subject
SURE_SPOT = 2.0  # times the least strength, which noise does not reach
HOT = 20.0  # times the strongest long chain: such peaks are a sensor's hot pixels
STEP = 4  # points between those whose blur is taken; smoothing makes nearer ones alike


@hot
def _halve(scene: Scene) -> None:
    """Replace the pixels by the means of 2 by 2."""
    width, height, depth, old = scene.width >> 1, scene.height >> 1, scene.channels, scene.pixels
    new, size = vector(scene.arena, (width * height * depth + 1) >> 1), scene.width * depth
    row = vector(scene.arena, (size + 1) >> 1)
    for y in range(height):
        upper, lower, first = 2 * y * size, (2 * y + 1) * size, y * width * depth
        if scene.is_bytes:
            for i in range(size):
                store32(
                    row, i, single(load_byte(old, upper + i)) + single(load_byte(old, lower + i))
                )
        else:
            for i in range(size):
                store32(row, i, load32(old, upper + i) + load32(old, lower + i))
        for k in range(depth):
            for x in range(width):
                i = 2 * x * depth + k
                store32(
                    new,
                    first + x * depth + k,
                    single(0.25) * (load32(row, i) + load32(row, i + depth)),
                )
    scene.pixels, scene.width, scene.height, scene.is_bytes = new, width, height, False
    scene.zoom *= 2


@kernel
def _trace(scene: Scene) -> tuple[int, float]:
    """Find the chains. Returns the long ones' length, in the first pixels, and their own blur."""
    judge_noise(scene)
    find_crests(scene)
    link_chains(scene)
    points, length, weight, sharpness, strongest = scene.points, 0, 0.0, 0.0, 0.0
    for chain in range(scene.chain_ends.size):
        start, stop = chain_start(scene, chain), int(scene.chain_ends[chain])
        if stop - start >= LONG_CHAIN:
            length += stop - start
            for i in range(start, stop, STEP):
                power = points[i, STRENGTH] ** 2
                weight, sharpness = weight + power, sharpness + power / points[i, BLUR]
                strongest = max(points[i, STRENGTH], strongest)
    if 0.0 < HOT * strongest < scene.peak_strength:
        scene.peak_strength = strongest
    scene.blur = weight / sharpness - OWN_BLUR if length else 0.0
    return length * scene.zoom, scene.blur


@kernel
def _spots(scene: Scene) -> int:
    """The length of the small, strong loops that halving would lose."""
    length = 0
    for chain in range(scene.chain_ends.size):
        run = scene.points[chain_start(scene, chain) : int(scene.chain_ends[chain])]
        is_strong = run[0, STRENGTH] > max(
            SPOT * scene.peak_strength, SURE_SPOT * scene.least_strength
        )
        length += run.rows if run.rows < 2 * LONG_CHAIN and is_strong and is_closed(run) else 0
    return length * scene.zoom


@kernel
def trace_at_best_scale(scene: Scene) -> None:
    """Fill the scene with chains, halving it as often as that makes them better."""
    best, scene.zoom = stack(Scene), 1
    scene.block_step = block_step(scene)
    longest, blur = _trace(scene)
    assign(best, scene)
    while min(scene.width, scene.height) >= 2 * SMALLEST_SIDE:
        if blur < SUSPECT * SOFT and not 0.0 < scene.peak_strength < CLEAR * scene.least_strength:
            break
        if _spots(scene) > MOST_SPOTS * longest:
            break
        _halve(scene)
        was_soft = blur > SOFT
        length, blur = _trace(scene)
        was_soft |= 4.0 * blur > SOFT
        if length > LONGER * longest or (was_soft and length > SHORTER * longest):
            longest = length
            assign(best, scene)
    best.arena = scene.arena
    assign(scene, best)
