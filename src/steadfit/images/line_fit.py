"""Lines by total least squares from running sums, and the test of straightness.

Points are straight unless a parabola through their residuals, r = a + b t + c t^2, both sags and
turns by more than a least amount. The edgel detector and the Hough transform share that test.
"""

import math

from steadfit.images.edge_image import NX, NY, STRENGTH, EdgeImage, X, Y
from steadfit.images.edgels.noise import NOISE_MULTIPLE
from steadfit.jit import Ints, Struct, Vec, hot, inline, kernel, stack
from steadfit.numerics.vectors import clamp

# Tuned: what makes a run of edgels an arc.
ROUNDED_END = 2  # A corner may have bent so many edgels at either end.
MOST_TURN = 0.1  # It turns by more radians from end to end; a lens bends straight edges by less.
LEAST_SAG = 0.45  # It is farther from its chord; corners and the grid bend a short side by less.
BEND_SHARE = 0.6  # The bend explains this share of the squared residuals, as a staircase does not.
END_SHARE = 0.15  # Its middle leaves out this share of the length at either end.
MIDDLE_BEND = 0.5  # The middle has this share of the curvature, or else only the ends are bent.
ARC_TURN = 0.25  # If it is too short to sag, its normals turn by so many radians.
STEADY = 0.8  # That turn explains this share of their spread.

# Tuned: how well the edgels keep to a line.
RAGGED = 0.25  # The RMS sine of the normals' tilt; an even spread within 30 degrees gives 0.29.
CLOSEST = 0.25  # Smoothing alone keeps a short edge within this share of the band and the angles.


class LineFit(Struct):
    """Running sums of edgels about an origin, and the line that they give.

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
    tilt_weight: float  # half the inverse variance of the angles of its edgels' normals
    least_strength: float
    side: float  # 1 for a light stroke, -1 for a dark one, else 0
    ink: float  # a pixel beyond this level, on that side, is covered by a stroke


class Parabola(Struct):
    """The residuals r of some points about a line, as a function of their places t along it."""

    offset: float  # r = offset + slope * t is their least-squares line
    slope: float
    curvature: float  # that of their least-squares parabola
    share: float  # of the squared residuals about the line, that the parabola explains
    scatter: float  # the RMS of those residuals


@inline
def solve_parabola(
    n: float,
    t1: float,
    t2: float,
    t3: float,
    t4: float,
    r0: float,
    r1: float,
    r2: float,
    rr: float,
    out: Parabola,
) -> None:
    """From the sums tk of t^k, rk of r t^k and rr of r^2, by taking 1 and t out of t^2 and r."""
    tt, tq, tr = t2 - t1 * t1 / n, t3 - t1 * t2 / n, r1 - t1 * r0 / n
    qq, qr = t4 - t2 * t2 / n - tq * tq / tt, r2 - t2 * r0 / n - tq * tr / tt
    squares = abs(rr - r0 * r0 / n - tr * tr / tt)
    out.offset, out.slope = (r0 - tr / tt * t1) / n, tr / tt
    out.curvature, out.share = 2.0 * qr / qq, qr * qr / (qq * squares)
    out.scatter = math.sqrt(squares / (n - 2.0))


@inline
def is_bent(curvature: float, length: float, least_sag: float, least_turn: float) -> bool:
    """Whether an arc of this curvature and length both sags and turns by more than these."""
    turn = abs(curvature) * length
    return turn * length > 8.0 * least_sag and turn > least_turn


@inline
def start_line(line: LineFit, origin: Vec) -> None:
    """Empty the sums, and take them about an edgel."""
    line.origin_x, line.origin_y = origin[X], origin[Y]
    line.count = line.sum_x = line.sum_y = line.sum_xx = line.sum_xy = line.sum_yy = 0.0


@inline
def add_edgel(line: LineFit, edgel: Vec, weight: float) -> None:
    """Add an edgel to the sums, or with a weight of -1 take it out."""
    x, y = edgel[X] - line.origin_x, edgel[Y] - line.origin_y
    u, v = weight * x, weight * y
    line.count, line.sum_x, line.sum_y = line.count + weight, line.sum_x + u, line.sum_y + v
    line.sum_xx, line.sum_yy = line.sum_xx + u * x, line.sum_yy + v * y
    line.sum_xy += u * y


@inline
def refit(line: LineFit) -> None:
    """One step of the power method on the scatter matrix, which for a thin line is enough."""
    x, y = line.sum_x / line.count, line.sum_y / line.count
    xy = line.sum_xy - x * line.sum_y
    dx = (line.sum_xx - x * line.sum_x) * line.dx + xy * line.dy
    dy = (line.sum_yy - y * line.sum_y) * line.dy + xy * line.dx
    inverse = 1.0 / math.sqrt(dx * dx + dy * dy)
    line.x, line.y = line.origin_x + x, line.origin_y + y
    line.dx, line.dy = dx * inverse, dy * inverse


@hot
def ends_of(image: EdgeImage, line: LineFit, indices: Ints) -> tuple[float, float]:
    """A line's first and last places along its direction."""
    edgels, low, high = image.edgels, math.inf, -math.inf
    for i in range(indices.size):
        edgel = edgels[indices[i]]
        along = edgel[X] * line.dx + edgel[Y] * line.dy
        low, high = min(along, low), max(along, high)
    return low, high


@hot
def _parabola(
    image: EdgeImage, line: LineFit, indices: Ints, low: float, high: float, out: Parabola
) -> None:
    """Of the edgels between two places along a line."""
    n = t1 = t2 = t3 = t4 = r0 = r1 = r2 = rr = 0.0
    for i in range(indices.size):
        edgel = image.edgels[indices[i]]
        t = edgel[X] * line.dx + edgel[Y] * line.dy - 0.5 * (low + high)
        r = (edgel[X] - line.x) * line.dy - (edgel[Y] - line.y) * line.dx
        if abs(t) < 0.5 * (high - low):
            n, t1, t2, t3, t4 = n + 1.0, t1 + t, t2 + t * t, t3 + t * t * t, t4 + t * t * t * t
            r0, r1, r2, rr = r0 + r, r1 + r * t, r2 + r * t * t, rr + r * r
    solve_parabola(n, t1, t2, t3, t4, r0, r1, r2, rr, out)


@hot
def _turning(
    image: EdgeImage, line: LineFit, indices: Ints, low: float, high: float
) -> tuple[float, float]:
    """Between two places: the radians that the normals turn a pixel, and how steadily, up to 1."""
    n = t1 = t2 = a0 = a1 = aa = 0.0
    for i in range(indices.size):
        edgel = image.edgels[indices[i]]
        t = edgel[X] * line.dx + edgel[Y] * line.dy - low
        angle = edgel[NX] * line.dx + edgel[NY] * line.dy
        angle *= edgel[NX] * line.dy - edgel[NY] * line.dx
        if 0.0 < t < high - low:
            n, t1, t2 = n + 1.0, t1 + t, t2 + t * t
            a0, a1, aa = a0 + angle, a1 + angle * t, aa + angle * angle
    tt, ta = t2 - t1 * t1 / n, a1 - t1 * a0 / n
    return ta / tt, ta * ta / (tt * (aa - a0 * a0 / n))


@kernel
def bend_of(
    image: EdgeImage, line: LineFit, indices: Ints, low: float, high: float
) -> tuple[float, bool]:
    """A line's scatter, and whether it is an arc: bent all along, and not at one end alone."""
    length, first, last = high - low, low + ROUNDED_END, high - ROUNDED_END
    bend = stack(Parabola)
    _parabola(image, line, indices, first, last, bend)
    is_arc = is_bent(bend.curvature, length, LEAST_SAG, MOST_TURN) and bend.share > BEND_SHARE
    cut = max(END_SHARE * length, ROUNDED_END - 0.5)
    rate, steadiness = _turning(image, line, indices, low + cut, high - cut)
    is_arc &= abs(rate) > MIDDLE_BEND * abs(bend.curvature)
    return bend.scatter, is_arc or (abs(rate) * length > ARC_TURN and steadiness > STEADY)


@hot
def skew_of(image: EdgeImage, line: LineFit, indices: Ints) -> tuple[float, bool]:
    """The RMS sine between the normals and the line's, and whether it is ragged, like a twig."""
    squares = jitter = 0.0
    for i in range(indices.size):
        edgel = image.edgels[indices[i]]
        squares += (edgel[NX] * line.dx + edgel[NY] * line.dy) ** 2
        jitter += 1.0 / edgel[STRENGTH] ** 2
    jitter *= (image.least_strength / NOISE_MULTIPLE) ** 2  # what noise explains
    return math.sqrt(squares / indices.size), squares - jitter > RAGGED**2 * indices.size


@inline
def closeness(scatter: float, skew: float) -> float:
    """The part of the band, times that of the angles, that edgels with this spread fill."""
    widths = math.sqrt(3.0) * scatter, math.sqrt(3.0) * skew / math.sin(math.pi / 8)
    return clamp(widths[0], CLOSEST, 1.0) * clamp(widths[1], CLOSEST, 1.0)
