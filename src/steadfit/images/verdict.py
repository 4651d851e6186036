"""Whether the points gathered on a circle or an ellipse show that shape, and not a chance curve."""

import math

from steadfit.images.evidence import TEXTURE, is_significant, typical_strength
from steadfit.images.noise import NOISE_MULTIPLE
from steadfit.images.ovals import Oval
from steadfit.images.scene import Scene
from steadfit.jit import kernel

LEAST_CIRCLE, LEAST_ELLIPSE = 0.3, 0.38  # the least part of the whole that determines each shape
LEAST_SHARE = 0.5  # of the part within the image, for an outline that is not clean
SMALL = 5.0  # pixels of radius: any corner or blob this small looks round in part
SMALL_SHARE = 0.9  # so it must be this complete; the demand falls off with the radius
CLEAN_SCATTER, CLEAN_SKEW = 0.015, 0.07  # of the radius, and radians: a drawn or machined outline
MOST_SKEW = 0.16  # radians; the normals of an octagon stray by 0.2
SHORTEST_FAINT = 60.0  # pixels: a photograph's faint texture is full of shorter loops


@kernel
def is_oval(scene: Scene, oval: Oval, dof: int) -> bool:
    """Whether enough of an oval is there, faithfully enough, and beyond chance."""
    if min(oval.covered / oval.length, oval.turned) < (LEAST_CIRCLE if dof == 3 else LEAST_ELLIPSE):
        return False
    numbers, share = oval.numbers[: oval.count], oval.covered / oval.seen
    strength, radius = typical_strength(scene, numbers), math.sqrt(oval.major * oval.minor)
    jitter = scene.least_strength / NOISE_MULTIPLE / strength  # what noise does to a normal
    if oval.scatter < CLEAN_SCATTER * radius and oval.skew < math.hypot(CLEAN_SKEW, jitter):
        needed = LEAST_SHARE if scene.is_photograph else 0.0
    else:
        needed = LEAST_SHARE + (SMALL_SHARE - LEAST_SHARE) * min(SMALL / radius, 1.0)
    if scene.is_photograph and strength < TEXTURE * scene.span and oval.covered < SHORTEST_FAINT:
        return False
    is_faithful = oval.skew < math.hypot(MOST_SKEW, jitter)
    return share >= needed and is_faithful and is_significant(scene, numbers, oval.seen, share, dof)
