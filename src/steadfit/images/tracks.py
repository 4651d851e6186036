"""A line through a growing set of edge points, and how straight those points are."""

import math

from steadfit.images.noise import NOISE_MULTIPLE
from steadfit.images.scene import NX, NY, STRENGTH, Scene, X, Y
from steadfit.jit import Struct, Vec, hot, inline, kernel
from steadfit.numerics.vectors import clamp

ROUNDED_END = 2  # points at either end that a corner may have bent
MOST_TURN = 0.1  # radians from end to end; a lens bends straight edges by less
LEAST_SAG = 0.45  # pixels from the chord: blurred corners and the grid bend a short side by less
BEND_SHARE = 0.6  # of the squared residuals: a bend that explains less is noise or a staircase
END_SHARE = 0.15  # of the length at either end, beyond which the normals show the middle's bend
MIDDLE_BEND = 0.5  # of the whole's curvature: with less in the middle, only the ends are bent
ARC_TURN = 0.25  # radians: normals that turn so far show an arc that is too short to sag
STEADY = 0.8  # if the turn explains this much of their spread
RAGGED = 0.25  # RMS sine; normals that are spread evenly within the 30 degrees give 0.29
CLOSEST = 0.25  # of the band, and of the angles: smoothing alone keeps a short edge this close


class Track(Struct):
    """Running sums of points about an origin, and the line that they give.

    The line passes through (x, y) along the unit vector (dx, dy).
    """

    origin_x: float
    origin_y: float
    count: float
    sum_x: float
    sum_y: float
    sum_xx: float
    sum_xy: float
    sum_yy: float
    x: float
    y: float
    dx: float
    dy: float
    least_strength: float
    side: float  # 1 for a light stroke, -1 for a dark one, else 0
    ink: float  # a pixel beyond this level, on that side, is covered by a stroke


@inline
def add_point(track: Track, point: Vec, weight: float) -> None:
    """Add a point to the sums, or with a weight of -1 take it out."""
    x, y = point[X] - track.origin_x, point[Y] - track.origin_y
    u, v = weight * x, weight * y
    track.count, track.sum_x, track.sum_y = track.count + weight, track.sum_x + u, track.sum_y + v
    track.sum_xx, track.sum_yy = track.sum_xx + u * x, track.sum_yy + v * y
    track.sum_xy += u * y


@inline
def refit(track: Track) -> None:
    """One step of the power method on the scatter matrix, which for a thin track is enough."""
    x, y = track.sum_x / track.count, track.sum_y / track.count
    xy = track.sum_xy - x * track.sum_y
    dx = (track.sum_xx - x * track.sum_x) * track.dx + xy * track.dy
    dy = (track.sum_yy - y * track.sum_y) * track.dy + xy * track.dx
    inverse = 1.0 / math.sqrt(dx * dx + dy * dy)
    track.x, track.y = track.origin_x + x, track.origin_y + y
    track.dx, track.dy = dx * inverse, dy * inverse


@hot
def ends_of(scene: Scene, track: Track, numbers: Vec) -> tuple[float, float]:
    """A track's first and last places along its direction."""
    points, low, high = scene.points, math.inf, -math.inf
    for i in range(numbers.size):
        point = points[int(numbers[i])]
        along = point[X] * track.dx + point[Y] * track.dy
        low, high = min(along, low), max(along, high)
    return low, high


@hot
def _parabola(
    scene: Scene, track: Track, numbers: Vec, low: float, high: float
) -> tuple[float, float, float]:
    """Between two places: the curvature, the share of the residuals it explains, and their RMS."""
    n = t1 = t2 = t3 = t4 = r0 = r1 = r2 = rr = 0.0
    for i in range(numbers.size):
        point = scene.points[int(numbers[i])]
        t = point[X] * track.dx + point[Y] * track.dy - 0.5 * (low + high)
        r = (point[X] - track.x) * track.dy - (point[Y] - track.y) * track.dx
        if abs(t) < 0.5 * (high - low):
            n, t1, t2, t3, t4 = n + 1.0, t1 + t, t2 + t * t, t3 + t * t * t, t4 + t * t * t * t
            r0, r1, r2, rr = r0 + r, r1 + r * t, r2 + r * t * t, rr + r * r
    # Regress r on t^2, after taking 1 and t out of both.
    tt, tq, tr = t2 - t1 * t1 / n, t3 - t1 * t2 / n, r1 - t1 * r0 / n
    qq, qr = t4 - t2 * t2 / n - tq * tq / tt, r2 - t2 * r0 / n - tq * tr / tt
    squares = abs(rr - r0 * r0 / n - tr * tr / tt)
    return 2.0 * qr / qq, qr * qr / (qq * squares), math.sqrt(squares / (n - 2.0))


@hot
def _turning(
    scene: Scene, track: Track, numbers: Vec, low: float, high: float
) -> tuple[float, float]:
    """Between two places: the radians that the normals turn a pixel, and how steadily, up to 1."""
    n = t1 = t2 = a0 = a1 = aa = 0.0
    for i in range(numbers.size):
        point = scene.points[int(numbers[i])]
        t = point[X] * track.dx + point[Y] * track.dy - low
        angle = point[NX] * track.dx + point[NY] * track.dy
        angle *= point[NX] * track.dy - point[NY] * track.dx
        if 0.0 < t < high - low:
            n, t1, t2 = n + 1.0, t1 + t, t2 + t * t
            a0, a1, aa = a0 + angle, a1 + angle * t, aa + angle * angle
    tt, ta = t2 - t1 * t1 / n, a1 - t1 * a0 / n
    return ta / tt, ta * ta / (tt * (aa - a0 * a0 / n))


@kernel
def bend_of(
    scene: Scene, track: Track, numbers: Vec, low: float, high: float
) -> tuple[float, bool]:
    """A track's scatter, and whether it is an arc: bent all along, and not at one end alone."""
    length, first, last = high - low, low + ROUNDED_END, high - ROUNDED_END
    curvature, share, scatter = _parabola(scene, track, numbers, first, last)
    turn = abs(curvature) * length
    is_bent = turn * length > 8.0 * LEAST_SAG and turn > MOST_TURN and share > BEND_SHARE
    cut = max(END_SHARE * length, ROUNDED_END - 0.5)
    rate, steadiness = _turning(scene, track, numbers, low + cut, high - cut)
    is_bent &= abs(rate) > MIDDLE_BEND * abs(curvature)
    return scatter, is_bent or (abs(rate) * length > ARC_TURN and steadiness > STEADY)


@hot
def skew_of(scene: Scene, track: Track, numbers: Vec) -> tuple[float, bool]:
    """The RMS sine between the normals and the line's, and whether it is ragged, like a twig."""
    squares = jitter = 0.0
    for i in range(numbers.size):
        point = scene.points[int(numbers[i])]
        squares += (point[NX] * track.dx + point[NY] * track.dy) ** 2
        jitter += 1.0 / point[STRENGTH] ** 2
    jitter *= (scene.least_strength / NOISE_MULTIPLE) ** 2  # what noise explains
    return math.sqrt(squares / numbers.size), squares - jitter > RAGGED**2 * numbers.size


@inline
def closeness(scatter: float, skew: float) -> float:
    """The part of the band, times that of the angles, that points with this spread fill."""
    widths = math.sqrt(3.0) * scatter, math.sqrt(3.0) * skew / math.sin(math.pi / 8)
    return clamp(widths[0], CLOSEST, 1.0) * clamp(widths[1], CLOSEST, 1.0)
