"""Grow straight pieces of chains into line segments, across gaps and crossings."""

import math

from steadfit.images.evidence import TEXTURE, is_significant
from steadfit.images.gradient import luminance
from steadfit.images.hairlines import centre_hairline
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
from steadfit.images.tracks import Track, add_point, bend_of, closeness, ends_of, refit, skew_of
from steadfit.jit import Vec, hot, inline, kernel, stack, vector
from steadfit.jit.intrinsics import prefetch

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
SURE_SEED, SEED_SKEW = 14, 0.17  # a seed of fewer points with a greater RMS sine is a leaf or grit
DOF = 4  # of a segment


@inline
def _is_usable(track: Track, point: Vec) -> bool:
    return (point[OWNER] != CLAIMED) & (point[STRENGTH] > track.least_strength)


@hot
def _begin(scene: Scene, start: int, stop: int, track: Track) -> bool:
    """Start a track from a seed's free points, if enough are left and they agree."""
    points, middle = scene.points, scene.points[(start + stop) >> 1]
    track.least_strength, strength = TEXTURE * scene.span * scene.is_photograph, 0.0
    track.origin_x, track.origin_y = middle[X], middle[Y]
    track.count = track.sum_x = track.sum_y = track.sum_xx = track.sum_xy = track.sum_yy = 0.0
    for i in range(start + 1, stop - 1):
        if _is_usable(track, points[i]):
            add_point(track, points[i], 1.0)
            strength += points[i, STRENGTH]
    if track.count < max(SHORTEST_SEED - 2, (stop - start) >> 2):
        return False
    stray = STRAY_IN_PHOTOGRAPH if scene.is_photograph else STRAY
    track.least_strength = max(stray * strength / track.count, track.least_strength)
    track.dx = points[stop - 1, X] - points[start, X]
    track.dy = points[stop - 1, Y] - points[start, Y]
    refit(track)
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
            add_point(track, points[number], 1.0)
            if count % REFIT_EVERY == 0:
                refit(track)
                intercept, slope = _course(track, is_level)
        if debt == 0.0:
            kept, support = count, track.count
    for i in range(kept, count):
        if not start <= out[i] < stop:
            add_point(track, points[int(out[i])], -1.0)
    refit(track)
    return kept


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
        low, high = ends_of(scene, track, found[:count])
        scatter, is_bent = bend_of(scene, track, found[:count], low, high)
        length = high - low + 1.0
        share = count / (length * max(abs(track.dx), abs(track.dy)))
        skew, is_ragged = skew_of(scene, track, found[:count])
        if scene.is_photograph and is_ragged:
            continue
        if is_bent:
            set_owner(scene, found[:count], CLAIMED)
        elif is_significant(scene, found[:count], length, share, DOF, closeness(scatter, skew)):
            add_outline(scene, found[:count], LINE)
            if scene.is_photograph:
                centre_hairline(scene, found[:count])
                claim_flanks(scene, found[:count], BEVEL)
            else:
                _shade(scene, track, low, high, half_width(scene, found[:count]))
