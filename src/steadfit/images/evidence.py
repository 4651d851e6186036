"""How unlikely an outline is by chance, given how common edges as strong as its own are.

This is the a contrario test of Desolneux, Moisan and Morel (2001): an outline counts if fewer than
one as good is expected among all that could have been tried in an image of unrelated edge points.
"""

import math

from steadfit.images.gradient import luminance
from steadfit.images.scene import NX, NY, STRENGTH, Scene, X, Y
from steadfit.jit import Vec, inline, kernel, stack_vector
from steadfit.jit.intrinsics import from_bits, to_bits
from steadfit.numerics.vectors import clamp, scale

BINS = 160  # of strength, eight to an octave
PEAK_SHARE = 0.02  # of the edge points are above the peak strength
TEXTURE = 0.015  # of a photograph's range: the gradient of a step of 5%, as LSD and EDLines ask
STEP_GAIN = 0.3125  # the strength of a sharp step of 1
SHORTEST_FAINT = 60.0  # pixels: texture is full of shorter lines and loops
CORRELATION = 2.5  # pixels along an edge that smoothing leaves as one independent sample
RAMP = 0.6  # of their strength: points on a slope this steep are ripples, left by rounding or noise
RAMP_REACH, RAMP_PLACES = 8.0, 4  # pixels, over which a sharp step gives 0.2; and samples
SPECK = 4.0  # the same in a drawing, where one stray pixel has this much outline on each side
MATCH = 0.5  # the chance of a match over that of a point: a band of 2 pixels, a quarter of angles
LOG_ALARMS = math.log(0.1)  # false outlines that are accepted in an image of noise, at most


@inline
def strength_bin(scene: Scene, strength: float) -> int:
    """The bin of the histogram that a strength falls in."""
    return min(max((to_bits(strength) - to_bits(scene.least_strength)) >> 49, 0), BINS - 1)


@kernel
def rank_strengths(scene: Scene, rarity: Vec) -> None:
    """Turn a histogram of the points' strengths into `scene.rarity`, and set the peak strength."""
    scale(rarity, rarity, 1.0 / (scene.width * scene.height))
    for k in range(BINS - 2, -1, -1):
        rarity[k] += rarity[k + 1]
    k = 0
    while k < BINS - 1 and rarity[k + 1] > PEAK_SHARE * rarity[0]:
        k += 1
    scene.rarity, scene.peak_strength = rarity, from_bits(to_bits(scene.least_strength) + (k << 49))


@kernel
def typical_strength(scene: Scene, numbers: Vec) -> float:
    """The harmonic mean, which a few strong points do not raise."""
    total = 0.0
    for i in range(numbers.size):
        total += 1.0 / scene.points[int(numbers[i]), STRENGTH]
    return numbers.size / total


@inline
def faint_strength(scene: Scene, may_be_mottle: bool) -> float:
    """The strength of texture, and of what compression leaves beside a strong edge."""
    least = TEXTURE * max(scene.span, scene.peak_strength / STEP_GAIN)
    return max(least, scene.mottle * may_be_mottle)


@kernel
def _slope(scene: Scene, numbers: Vec) -> float:
    """How fast the image brightens across some points, on the side where it does so least."""
    rises, runs = stack_vector(2), stack_vector(2)
    rises[0] = rises[1] = runs[0] = runs[1] = 0.0
    for k in range(RAMP_PLACES):
        point = scene.points[int(numbers[(2 * k + 1) * numbers.size // (2 * RAMP_PLACES)])]
        level = luminance(scene, point[X], point[Y])
        for side in range(2):
            reach = RAMP_REACH if side else -RAMP_REACH
            x = clamp(point[X] + reach * point[NX], 0.0, scene.width - 1.0)
            y = clamp(point[Y] + reach * point[NY], 0.0, scene.height - 1.0)
            rises[side] += math.copysign(1.0, reach) * (luminance(scene, x, y) - level)
            runs[side] += abs((x - point[X]) * point[NX] + (y - point[Y]) * point[NY])
    return min(rises[0] / runs[0], rises[1] / runs[1])


@kernel
def is_significant(
    scene: Scene, numbers: Vec, length: float, share: float, dof: int, closeness: float
) -> bool:
    """Whether these points, covering a share of an outline's length, are more than chance.

    `closeness` is the part of the band and of the angles in `MATCH` that they keep within.
    """
    strength = typical_strength(scene, numbers)
    chance = MATCH * closeness * scene.rarity[strength_bin(scene, strength)]
    # Mottle is random, so it seldom keeps close to a shape. Compression does.
    faint = faint_strength(scene, share * length < SHORTEST_FAINT * math.sqrt(closeness))
    if not share > chance or (strength < faint and share * length < SHORTEST_FAINT):
        return False
    share = min(share, 1.0 - 1e-9)
    divergence = share * math.log(share / chance)  # Chernoff's bound on a binomial tail
    divergence += (1.0 - share) * math.log((1.0 - share) / (1.0 - chance))
    # Two parameters place an outline; each of the others has about as many values as it has points.
    log_tests = math.log(scene.width * scene.height) + (dof - 2) * math.log(length)
    samples = length / (CORRELATION if scene.is_photograph else SPECK)
    is_rare = log_tests - divergence * samples < LOG_ALARMS
    return is_rare and not _slope(scene, numbers) > RAMP * strength
