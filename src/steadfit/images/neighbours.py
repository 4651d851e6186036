"""How an oval stands to those already found: behind one, or a second edge of the same thing."""

import math

from steadfit.images.evidence import typical_strength
from steadfit.images.gradient import luminance
from steadfit.images.ovals import Oval, misfit, place
from steadfit.images.scene import COLUMNS, FLANK, NX, NY, Scene, X, Y, is_inside
from steadfit.jit import Vec, inline, kernel, stack, stack_vector
from steadfit.numerics.vectors import clamp

PLACES = 48  # round an oval, at which it is compared with another
STEP = 2.0 * math.pi / PLACES
ALONGSIDE = 0.25  # of the minor axis: an oval that stays this near another may be its shadow
CRESCENT = 0.5  # of its minor axis: an oval that sticks out by less may be a shadow
TOUCHING = 1.5  # pixels; a shadow or a side face meets its outline somewhere, and a ring does not
HALO, HALO_REACH = 0.3, 0.1  # of the other's strength and minor axis: ringing is weaker and nearer
NEAR, WIDE = 1.0, 3.0  # pixels to either side of an edge, between which its rise is compared
PROBES = 16  # places at which that is done
GLINT, SOFTER = 0.45, 0.85  # of a ball's radius and sharpness: its highlight is smaller and softer

# The columns of `scene.ovals`, after x, y, the semi-axes, and the angle's cosine and sine.
IS_HOLLOW, CONTRAST, SHARPNESS, OVAL_COLUMNS = 6, 7, 8, 9


@kernel
def _sharpness(scene: Scene, oval: Oval) -> float:
    """The part of the rise across an oval's edge that is within a pixel of it."""
    near = wide = 0.0
    for k in range(PROBES):
        point = scene.points[int(oval.numbers[k * oval.count // PROBES])]
        for reach in NEAR, -NEAR, WIDE, -WIDE:
            x = clamp(point[X] + reach * point[NX], 0.0, scene.width - 1.0)
            y = clamp(point[Y] + reach * point[NY], 0.0, scene.height - 1.0)
            level = math.copysign(luminance(scene, x, y), reach)
            near, wide = near + level * (abs(reach) == NEAR), wide + level * (abs(reach) == WIDE)
    return min(abs(near / wide), 1.0)


@kernel
def remember(scene: Scene, oval: Oval, is_hollow: bool) -> None:
    """Note where the newest outline lies."""
    row = scene.ovals[scene.n_outlines - 1]
    row[0], row[1], row[2], row[3] = oval.x, oval.y, oval.major, oval.minor
    row[4], row[5], row[IS_HOLLOW] = oval.cosine, oval.sine, is_hollow
    row[CONTRAST] = typical_strength(scene, oval.numbers[: oval.count])
    row[SHARPNESS] = _sharpness(scene, oval)


@inline
def _is_within(row: Vec, oval: Oval, distance: float) -> bool:
    return (row[0] - oval.x) ** 2 + (row[1] - oval.y) ** 2 < distance**2


@kernel
def _distances(row: Vec, oval: Oval, own: Vec, out: Vec) -> float:
    """How far each place on an oval is outside a remembered one. Returns that for a point too."""
    other, point = stack(Oval), stack_vector(COLUMNS)
    other.x, other.y, other.major, other.minor = row[0], row[1], row[2], row[3]
    other.cosine, other.sine, point[NX], point[NY] = row[4], row[5], 0.0, 0.0
    for k in range(PLACES):
        point[X], point[Y], _, _, _ = place(oval, math.cos(k * STEP), math.sin(k * STEP))
        out[k] = misfit(other, point)[0]
    return misfit(other, own)[0]


@kernel
def length_in_view(scene: Scene, oval: Oval) -> float:
    """The length of an oval that is in the image, and neither behind nor against another."""
    lengths, distances, total = stack_vector(PLACES), stack_vector(PLACES), 0.0
    own = scene.points[int(oval.numbers[oval.count >> 1])]
    for k in range(PLACES):
        x, y, _, _, speed = place(oval, math.cos(k * STEP), math.sin(k * STEP))
        lengths[k] = speed * STEP if is_inside(scene, x, y) else 0.0
    for n in range(scene.n_outlines):
        row = scene.ovals[n]
        if _is_within(row, oval, row[2] + oval.major + FLANK):
            is_outside = _distances(row, oval, own, distances) > FLANK  # else it lies on top
            farthest = 0.0
            for k in range(PLACES):
                farthest = max(distances[k], farthest)
            is_outside &= farthest > CRESCENT * oval.minor
            for k in range(PLACES):
                is_behind = is_outside and distances[k] < 0.5 * FLANK
                if abs(distances[k]) < FLANK if row[IS_HOLLOW] else is_behind:
                    lengths[k] = 0.0
    for k in range(PLACES):
        total += lengths[k]
    return total


@kernel
def is_glint(scene: Scene, oval: Oval) -> bool:
    """Whether an oval is a highlight on one found: small, bright, and softer than a hole in it."""
    for n in range(scene.n_outlines if scene.counts_once and oval.facing < 0.0 else 0):
        row = scene.ovals[n]
        if oval.major < GLINT * row[3] and _is_within(row, oval, row[3]):
            return _sharpness(scene, oval) < SOFTER * row[SHARPNESS]
    return False


@kernel
def is_echo(scene: Scene, oval: Oval, strength: float) -> bool:
    """Whether an oval in a photograph is the shadow, the side face or the halo of one found."""
    distances, own = stack_vector(PLACES), scene.points[int(oval.numbers[0])]
    for n in range(scene.n_outlines if scene.is_photograph and scene.counts_once else 0):
        row, reach = scene.ovals[n], ALONGSIDE * scene.ovals[n, 3]
        if _is_within(row, oval, reach) and abs(row[2] - oval.major) < reach:
            _distances(row, oval, own, distances)
            nearest, farthest = math.inf, 0.0
            for k in range(PLACES):
                nearest, farthest = (
                    min(abs(distances[k]), nearest),
                    max(abs(distances[k]), farthest),
                )
            is_halo = strength < HALO * row[CONTRAST] and farthest < HALO_REACH * row[3]
            if is_halo or (nearest < TOUCHING and farthest < reach):
                return True
    return False
