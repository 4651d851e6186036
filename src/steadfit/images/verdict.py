"""Whether the points gathered on a circle or an ellipse show that shape, and not a chance curve."""

import math

from steadfit.images.evidence import SHORTEST_FAINT, is_significant, typical_strength
from steadfit.images.neighbours import is_echo, is_glint, length_in_view
from steadfit.images.noise import NOISE_MULTIPLE
from steadfit.images.ovals import Oval, perimeter
from steadfit.images.scene import Scene, is_new
from steadfit.jit import kernel

LEAST_CIRCLE, LEAST_ELLIPSE = 0.3, 0.38  # the least part of the whole that determines each shape
ENOUGH = 0.75  # of the length determines an ellipse, even if its tips, where it turns, are missing
LEAST_SHARE = 0.5  # of the part within the image, for an outline that is not clean
UNHIDDEN_SHARE = 0.75  # or this much of the part that other ovals leave in view
SMALL = 5.0  # pixels of radius: any corner or blob this small looks round in part
SMALL_SHARE = 0.9  # so it must be this complete; the demand falls off with the radius
CLEAN_SCATTER, CLEAN_SKEW = 0.015, 0.07  # of the radius, and radians: a drawn or machined outline
SHORTEST_CLEAN = 20.0  # pixels: a shorter arc, such as the side of two specks, is clean by chance
MOST_SKEW = 0.16  # radians; the normals of an octagon stray by 0.2
# Lines and shadows that meet an outline tilt its normals, but leave its path smooth.
SMALLEST_SMOOTH = 7.0  # pixels of radius: blur makes any smaller blob so
MOST_SCATTER, GRID_SCATTER = 0.04, 0.1  # of the radius, and pixels: a hexagon's is 0.044
BLOB = 0.25  # of the peak strength: in a photograph, a weaker short loop is a spot of texture


@kernel
def is_oval(scene: Scene, oval: Oval, dof: int) -> bool:
    """Whether enough of an oval is there, faithfully enough, and beyond chance."""
    part = oval.covered / max(oval.length, perimeter(oval))  # it has been fitted again since
    if part < ENOUGH and min(part, oval.turned) < (LEAST_CIRCLE if dof == 3 else LEAST_ELLIPSE):
        return False
    numbers, share = oval.numbers[: oval.count], oval.covered / oval.seen
    strength, radius = typical_strength(scene, numbers), math.sqrt(oval.major * oval.minor)
    jitter = scene.least_strength / NOISE_MULTIPLE / strength  # what noise does to a normal
    is_smooth = radius > SMALLEST_SMOOTH and oval.waviness < MOST_SKEW * share
    if oval.skew > math.hypot(MOST_SKEW, jitter) and not is_smooth:
        return False
    if oval.scatter > MOST_SCATTER * radius + GRID_SCATTER + 2.0 * jitter:
        return False
    is_weak = scene.is_photograph and strength < BLOB * scene.peak_strength
    if (is_weak and oval.covered < SHORTEST_FAINT) or not is_new(scene, numbers):
        return False
    is_clean = oval.scatter < CLEAN_SCATTER * radius and oval.skew < math.hypot(CLEAN_SKEW, jitter)
    if is_clean and oval.covered > SHORTEST_CLEAN:
        needed = LEAST_SHARE if scene.is_photograph or jitter > CLEAN_SKEW else 0.0
    else:
        needed = LEAST_SHARE + (SMALL_SHARE - LEAST_SHARE) * min(SMALL / radius, 1.0)
    if not is_significant(scene, numbers, oval.seen, share, dof, 1.0) or is_echo(
        scene, oval, strength
    ):
        return False
    if is_glint(scene, oval):
        return False
    oval.is_partial = share < needed
    needed = max(needed, UNHIDDEN_SHARE)
    return not oval.is_partial or oval.covered > needed * length_in_view(scene, oval)
