"""Grow straight pieces of chains into line segments, across gaps and crossings."""

import math

from steadfit.images.evidence import TEXTURE, is_significant
from steadfit.images.gradient import luminance
from steadfit.images.hairlines import centre_hairline
from steadfit.images.noise import NOISE_MULTIPLE
from steadfit.images.scene import (
    CLAIMED,
    FAR,
    HALF_WIDTH,
    LINE,
    NX,
    NY,
    OWNER,
    STRENGTH,
    Scene,
    X,
    Y,
    add_outline,
    cell_at,
    claim_flanks,
    half_width,
    is_new,
    point_in,
    set_owner,
    shade,
)
from steadfit.images.seeds import SHORTEST_SEED, straight_seeds, unpack
from steadfit.jit import Struct, Vec, hot, inline, kernel, stack, vector
from steadfit.jit.intrinsics import prefetch
from steadfit.numerics.vectors import clamp

BAND = 1.1  # pixels to either side of the line
ALIGNED = 0.87  # the cosine of 30 degrees, between a point's normal and the line's
STRAY = 0.2  # of a seed's strength: a weaker point is the grain of the ground beyond its end
STRAY_IN_PHOTOGRAPH = 0.1  # where the contrast changes along an edge
AHEAD = 10  # pixels by which the map is fetched ahead of its use
REFIT_EVERY = 8  # points
LONGEST_GAP = 10.0  # pixels of bare ground: wider than the crossing of two strokes
BEVEL = 3  # pixels: a weaker parallel edge this near is part of the same line
GAP_SHARE = 0.1  # of the length so far, by which a long line may jump further
HIDDEN = 0.5  # what a pixel of gap counts for where other edges lie over the line
INKED = 0.05  # and where a stroke goes on, but has merged with another
# In a photograph, a point pays for a gap by the log likelihood ratio of its distance from the line.
BEST_GAIN, WOBBLE = 1.4, 0.5  # pixels of gap, for a point right on it; and pixels of deviation
CHANCE_RUN = 2  # points in a row pay nothing: smoothing gives any edge that crosses it so many
ROUNDED_END = 2  # points at either end that a corner may have bent
MOST_TURN = 0.1  # radians from end to end; a lens bends straight edges by less
LEAST_SAG = 0.45  # pixels from the chord: blurred corners and the grid bend a short side by less
BEND_SHARE = 0.6  # of the squared residuals: a bend that explains less is noise or a staircase
END_SHARE = 0.15  # of the length at either end, beyond which the normals show the middle's bend
MIDDLE_BEND = 0.5  # of the whole's curvature: with less in the middle, only the ends are bent
ARC_TURN = 0.25  # radians: normals that turn so far show an arc that is too short to sag
STEADY = 0.8  # if the turn explains this much of their spread
RAGGED = 0.25  # RMS sine; normals that are spread evenly within the 30 degrees give 0.29
SURE_SEED, SEED_SKEW = 14, 0.17  # a seed of fewer points with a greater RMS sine is a leaf or grit
CLOSEST = 0.25  # of the band, and of the angles: smoothing alone keeps a short edge this close
DOF = 4  # of a segment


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
def _is_usable(track: Track, point: Vec) -> bool:
    return (point[OWNER] != CLAIMED) & (point[STRENGTH] > track.least_strength)


@inline
def _add(track: Track, point: Vec, weight: float) -> None:
    x, y = point[X] - track.origin_x, point[Y] - track.origin_y
    u, v = weight * x, weight * y
    track.count, track.sum_x, track.sum_y = track.count + weight, track.sum_x + u, track.sum_y + v
    track.sum_xx, track.sum_yy = track.sum_xx + u * x, track.sum_yy + v * y
    track.sum_xy += u * y


@inline
def _refit(track: Track) -> None:
    """One step of the power method on the scatter matrix, which for a thin track is enough."""
    x, y = track.sum_x / track.count, track.sum_y / track.count
    xy = track.sum_xy - x * track.sum_y
    dx = (track.sum_xx - x * track.sum_x) * track.dx + xy * track.dy
    dy = (track.sum_yy - y * track.sum_y) * track.dy + xy * track.dx
    inverse = 1.0 / math.sqrt(dx * dx + dy * dy)
    track.x, track.y = track.origin_x + x, track.origin_y + y
    track.dx, track.dy = dx * inverse, dy * inverse


@hot
def _begin(scene: Scene, start: int, stop: int, track: Track) -> bool:
    """Start a track from a seed's free points, if enough are left and they agree."""
    points, middle = scene.points, scene.points[(start + stop) >> 1]
    track.least_strength, strength = TEXTURE * scene.span * scene.is_photograph, 0.0
    track.origin_x, track.origin_y = middle[X], middle[Y]
    track.count = track.sum_x = track.sum_y = track.sum_xx = track.sum_xy = track.sum_yy = 0.0
    for i in range(start + 1, stop - 1):
        if _is_usable(track, points[i]):
            _add(track, points[i], 1.0)
            strength += points[i, STRENGTH]
    if track.count < max(SHORTEST_SEED - 2, (stop - start) >> 2):
        return False
    stray = STRAY_IN_PHOTOGRAPH if scene.is_photograph else STRAY
    track.least_strength = max(stray * strength / track.count, track.least_strength)
    track.dx = points[stop - 1, X] - points[start, X]
    track.dy = points[stop - 1, Y] - points[start, Y]
    _refit(track)
    if scene.is_photograph and stop - start < SURE_SEED:
        squares = 0.0
        for i in range(start + 1, stop - 1):
            squares += (points[i, NX] * track.dx + points[i, NY] * track.dy) ** 2
        if squares > SEED_SKEW**2 * (stop - start - 2):
            return False
    track.side = 0.0
    if middle[HALF_WIDTH] and not scene.is_photograph:
        track.side = math.copysign(1.0, middle[HALF_WIDTH])
        level = luminance(scene, middle[X], middle[Y])
        track.ink = level - track.side * middle[STRENGTH]
    return True


@inline
def _offset(track: Track, point: Vec) -> float:
    """A point's distance from the line, or far if it cannot be part of it."""
    distance = abs((point[X] - track.x) * track.dy - (point[Y] - track.y) * track.dx)
    is_aligned = abs(point[NX] * track.dy - point[NY] * track.dx) > ALIGNED
    return distance + FAR * (not (is_aligned & _is_usable(track, point)))


@inline
def _course(track: Track, is_level: bool) -> tuple[float, float]:
    """The intercept and the slope of y against x if the line is level, else of x against y."""
    slope = track.dy / track.dx if is_level else track.dx / track.dy
    return track.y - slope * track.x if is_level else track.x - slope * track.y, slope


@hot
def _extend(scene: Scene, track: Track, start: int, stop: int, sense: int, out: Vec) -> int:
    """Follow the line one way from its origin, a row or a column at a time, listing its points.

    Each pixel of a gap is a debt that points beyond it must pay off, or the line ends before it.
    The seed's points, from `start` to `stop`, are in the track's sums already.
    """
    points, is_level = scene.points, abs(track.dx) >= abs(track.dy)
    along, across = (1, scene.stride) if is_level else (scene.stride, 1)
    length, width = (scene.width, scene.height) if is_level else (scene.height, scene.width)
    first = int((track.origin_x if is_level else track.origin_y) + 0.5) + (sense > 0)
    (intercept, slope), corner = _course(track, is_level), cell_at(scene, 0.0, 0.0)
    count, kept, debt, gap, support, side = 0, 0, 0.0, 0.0, track.count, track.side
    run, was_missed, is_drawing = CHANCE_RUN, False, not scene.is_photograph
    for step in range(length - 1 - first if sense > 0 else first):
        place = first + sense * step
        aside = intercept + slope * place
        is_lost = (gap >= LONGEST_GAP + GAP_SHARE * support) | (debt >= 2 * LONGEST_GAP + support)
        if is_lost | (not abs(aside - 0.5 * (width - 1)) < 0.5 * width - 1.0):
            break
        cell = corner + place * along + int(aside + 0.5) * across
        prefetch(scene.cells.address + 4 * (cell + AHEAD * sense * along))
        i, j = point_in(scene, cell), point_in(scene, cell - across)
        k = point_in(scene, cell + across)
        number = i if i else max(j, k)
        if (i > 0) + (j > 0) + (k > 0) > 1:
            number = j if _offset(track, points[j]) < _offset(track, points[i]) else i
            number = k if _offset(track, points[k]) < _offset(track, points[number]) else number
        offset = _offset(track, points[number])
        if not offset < BAND:
            number |= point_in(scene, cell - 2 * across) | point_in(scene, cell + 2 * across)
            cost = HIDDEN if number else 1.0
            x, y = (float(place), aside) if is_level else (aside, float(place))
            if side and side * (luminance(scene, x, y) - track.ink) > 0:
                cost = INKED
            run, was_missed = 0 if was_missed else run, True
            gap, debt = gap + cost, debt + cost
            continue
        out[count], count, run, was_missed = number, count + 1, run + 1, False
        is_seed = start <= number < stop
        gain = (BEST_GAIN - 0.5 * (offset / WOBBLE) ** 2) * (run > CHANCE_RUN)
        gain = 1.0 if is_seed | is_drawing else gain
        debt, gap = max(debt - gain, 0.0), max(gap - gain, 0.0)
        if not is_seed:
            _add(track, points[number], 1.0)
            if count % REFIT_EVERY == 0:
                _refit(track)
                intercept, slope = _course(track, is_level)
        if debt == 0.0:
            kept, support = count, track.count
    for i in range(kept, count):
        if not start <= out[i] < stop:
            _add(track, points[int(out[i])], -1.0)
    _refit(track)
    return kept


@hot
def _ends(scene: Scene, track: Track, numbers: Vec) -> tuple[float, float]:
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
def _bend(scene: Scene, track: Track, numbers: Vec, low: float, high: float) -> tuple[float, bool]:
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
def _skew(scene: Scene, track: Track, numbers: Vec) -> tuple[float, bool]:
    """The RMS sine between the normals and the line's, and whether it is ragged, like a twig."""
    squares = jitter = 0.0
    for i in range(numbers.size):
        point = scene.points[int(numbers[i])]
        squares += (point[NX] * track.dx + point[NY] * track.dy) ** 2
        jitter += 1.0 / point[STRENGTH] ** 2
    jitter *= (scene.least_strength / NOISE_MULTIPLE) ** 2  # what noise explains
    return math.sqrt(squares / numbers.size), squares - jitter > RAGGED**2 * numbers.size


@inline
def _closeness(scatter: float, skew: float) -> float:
    """The part of the band, times that of the angles, that points with this spread fill."""
    widths = math.sqrt(3.0) * scatter, math.sqrt(3.0) * skew / math.sin(math.pi / 8)
    return clamp(widths[0], CLOSEST, 1.0) * clamp(widths[1], CLOSEST, 1.0)


@hot
def _shade(scene: Scene, track: Track, low: float, high: float, half: float) -> None:
    middle = track.x * track.dx + track.y * track.dy
    for k in range(int(high - low + 2.0 * abs(half)) + 2 if half else 0):
        along = low - middle - abs(half) + k
        shade(
            scene, track.x + along * track.dx, track.y + along * track.dy, track.dy, -track.dx, half
        )


@kernel
def find_segments(scene: Scene) -> None:
    """Add the scene's line segments to its outlines."""
    seeds, track = straight_seeds(scene), stack(Track)
    found = vector(scene.arena, scene.width + scene.height)
    for s in range(seeds.size):
        start, stop = unpack(seeds[s])
        if not _begin(scene, start, stop, track):
            continue
        count = _extend(scene, track, start + 1, stop - 1, -1, found)
        count += _extend(scene, track, start + 1, stop - 1, 1, found[count:])
        if count < SHORTEST_SEED or not is_new(scene, found[:count]):
            continue
        low, high = _ends(scene, track, found[:count])
        scatter, is_bent = _bend(scene, track, found[:count], low, high)
        length = high - low + 1.0
        share = count / (length * max(abs(track.dx), abs(track.dy)))
        skew, is_ragged = _skew(scene, track, found[:count])
        if scene.is_photograph and is_ragged:
            continue
        if is_bent:
            set_owner(scene, found[:count], CLAIMED)
        elif is_significant(scene, found[:count], length, share, DOF, _closeness(scatter, skew)):
            add_outline(scene, found[:count], LINE)
            if scene.is_photograph:
                centre_hairline(scene, found[:count])
                claim_flanks(scene, found[:count], BEVEL)
            else:
                _shade(scene, track, low, high, half_width(scene, found[:count]))
