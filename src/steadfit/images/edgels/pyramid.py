"""Scale selection in an image pyramid: trace the edges at the size where they are clear.

Every length in the later stages suits edges about a pixel wide. Edges that are softer than that,
or that drown in noise, are sharper and cleaner in the image at half the size.
"""

from steadfit.images.edge_image import (
    BLUR,
    CLAIMED,
    FREE,
    OWNER,
    STRENGTH,
    EdgeImage,
    X,
    Y,
    chain_start,
    is_visible,
    remove_claimed,
)
from steadfit.images.edgels.dead_pixels import repair_dead_pixels
from steadfit.images.edgels.extraction import extract_edgels
from steadfit.images.edgels.jpeg_blocks import block_step
from steadfit.images.edgels.linking import is_closed, link_chains
from steadfit.images.edgels.noise import estimate_noise
from steadfit.jit import assign, hot, kernel, stack, vector
from steadfit.jit.narrow import load32, load_byte, single, store32
from steadfit.numerics.vectors import clamp

OWN_BLUR = 1.4  # Derived: the variance that sampling, smoothing and differencing give a step.
STEP = 4  # A budget: the blur is taken at one edgel in so many, since nearer ones are alike.

# Tuned.
SMALLEST_SIDE = 24  # No side of the image is halved to less.
SOFT = 2.0  # From this variance of the image's own blur, halving loses next to nothing.
SUSPECT = 0.75  # Noise makes edges seem sharper, so the half size is tried from this share of it.
CLEAR = 8.0  # Edges of this many times the least strength are not broken up by noise.
LONG_CHAIN = 24  # Chains of noise have fewer edgels.
LONGER = 1.3  # A smaller size is better if its long chains are longer by this ratio.
SHORTER = 0.5  # If the edges were soft, it is better unless their length falls to this share.
SPOT = 0.3  # A small loop of this share of the peak strength is a spot, which halving would lose.
SURE_SPOT = 2.0  # It also has this many times the least strength, which noise does not reach.
MOST_SPOTS = 0.1  # Spots that have more than this share of the long chains' length are the subject.
HOT = 20.0  # Peaks of this many times the strongest long chain are a sensor's hot pixels.


@hot
def halve(image: EdgeImage) -> None:
    """Replace the pixels by the means of 2 by 2."""
    width, height, depth, old = image.width >> 1, image.height >> 1, image.channels, image.pixels
    new, size = vector(image.arena, (width * height * depth + 1) >> 1), image.width * depth
    row = vector(image.arena, (size + 1) >> 1)
    for y in range(height):
        upper, lower, first = 2 * y * size, (2 * y + 1) * size, y * width * depth
        if image.is_bytes:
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
    image.pixels, image.width, image.height, image.is_bytes = new, width, height, False
    image.zoom *= 2


@kernel
def trace_chains(image: EdgeImage) -> None:
    """Find the chains at the image's present size, within its region."""
    estimate_noise(image)
    extract_edgels(image)
    link_chains(image)
    if image.region.size:
        strongest = 0.0
        for i in range(1, image.edgels.rows):
            edgel = image.edgels[i]
            edgel[OWNER] = FREE if is_visible(image, edgel[X], edgel[Y]) else CLAIMED
            strongest = max(edgel[STRENGTH] * (edgel[OWNER] == FREE), strongest)
        remove_claimed(image)
        image.peak_strength = clamp(strongest, image.least_strength, image.peak_strength)


@kernel
def measure_chains(image: EdgeImage) -> tuple[int, float]:
    """The long chains' length, in the given pixels, and their own blur."""
    edgels, length, weight, sharpness, strongest = image.edgels, 0, 0.0, 0.0, 0.0
    for chain in range(image.chain_ends.size):
        start, stop = chain_start(image, chain), image.chain_ends[chain]
        if stop - start >= LONG_CHAIN:
            length += stop - start
            for i in range(start, stop, STEP):
                power = edgels[i, STRENGTH] ** 2
                weight, sharpness = weight + power, sharpness + power / edgels[i, BLUR]
                strongest = max(edgels[i, STRENGTH], strongest)
    if 0.0 < HOT * strongest < image.peak_strength:
        image.peak_strength = strongest
    image.blur = weight / sharpness - OWN_BLUR if length else 0.0
    return length * image.zoom, image.blur


@kernel
def _spots(image: EdgeImage) -> int:
    """The length of the small, strong loops that halving would lose."""
    length = 0
    for chain in range(image.chain_ends.size):
        run = image.edgels[chain_start(image, chain) : image.chain_ends[chain]]
        is_strong = run[0, STRENGTH] > max(
            SPOT * image.peak_strength, SURE_SPOT * image.least_strength
        )
        length += run.rows if run.rows < 2 * LONG_CHAIN and is_strong and is_closed(run) else 0
    return length * image.zoom


@kernel
def trace_at_best_scale(image: EdgeImage) -> None:
    """Fill the image with chains, halving it as often as that makes them better."""
    best, image.zoom = stack(EdgeImage), 1
    image.block_step = block_step(image)
    repair_dead_pixels(image)
    trace_chains(image)
    longest, blur = measure_chains(image)
    assign(best, image)
    while min(image.width, image.height) >= 2 * SMALLEST_SIDE:
        if blur < SUSPECT * SOFT and not 0.0 < image.peak_strength < CLEAR * image.least_strength:
            break
        if _spots(image) > MOST_SPOTS * longest:
            break
        halve(image)
        was_soft = blur > SOFT
        trace_chains(image)
        length, blur = measure_chains(image)
        was_soft |= 4.0 * blur > SOFT
        if length > LONGER * longest or (was_soft and length > SHORTER * longest):
            longest = length
            assign(best, image)
    best.arena = image.arena
    assign(image, best)
