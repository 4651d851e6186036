"""Replace the two edges of a thin stroke by its centre line, and a dot by its centre."""

import math

from steadfit.images.parallel import chains_of, count_parts, share_out
from steadfit.images.scene import (
    CELL,
    COLUMNS,
    HALF_WIDTH,
    NX,
    NY,
    STRENGTH,
    Scene,
    X,
    Y,
    agreement,
    cell_at,
    chain_start,
    copy_point,
    distance_squared,
    point_in,
    replace_points,
)
from steadfit.jit import (
    Mat,
    Struct,
    Vec,
    filled,
    hot,
    inline,
    kernel,
    matrix,
    stack,
    stack_vector,
    vector,
)

WIDEST = 5.9  # pixels between the edges: a stroke of 5, with room for blur and the pixel grid
WIDEST_ON_REQUEST = 9.0  # when the caller says that there are only strokes; within the map's margin
WIDEST_IN_PHOTOGRAPH = 3.3  # there, anything wider than a hairline is a thing with two edges
FAINT, WEAK = 0.02, 0.3  # a weak point lies between these shares of the peak strength
CLUTTER = 0.15  # a photograph has at least this share of weak points that belong to no stroke
INKED = 0.65  # and less than this share of its edges' energy in strokes
TIP = 0.5  # pixels from the edge at a stroke's end to the centre of its last pixel
OPPOSITE = -0.85  # the normals of a stroke's two sides are within 32 degrees of opposite
BALANCE = 0.5  # the least ratio of their strengths: the ground is much the same on both sides
STROKE_SHARE = 0.5  # a chain with this share of its points paired runs along strokes
LONG_RUN = 20  # points; elsewhere a stroke is this long, and as even as a gap between discs is not
EVEN_WIDTH = 0.5  # pixels of deviation
LONGEST_SKIP = 3  # unpaired points that do not end a stroke
CAP = 12  # points round the end of a stroke, or a corner where two meet
DOT_RADIUS = 2.75  # pixels: half the widest stroke
FIRST_REACH, NEXT_REACH = 2.75, 2.1  # three cells span 2.1 pixels of a diagonal normal
SURVEYED = 700  # points, which give a share within 2%
POINT_TIME = 12.0  # nanoseconds to look across from one point

SHORTEST_HAIRLINE = 6  # points, in a photograph, where most chains are shorter
NONE = -1.0
EDGE, CENTRE, DROPPED = 0.0, 1.0, 2.0


class Pairing(Struct):
    """For each point: the point across the stroke, or 0; the step to it; and what becomes of it."""

    partner: Vec
    width: Vec
    role: Vec


@inline
def nearest_across(scene: Scene, point: Vec, reach: float) -> int:
    """The nearest point in three cells of a row or a column, this far along a point's normal."""
    nx, ny = reach * point[NX], reach * point[NY]
    cell, is_level = cell_at(scene, point[X] + nx, point[Y] + ny), abs(nx) >= abs(ny)
    step = (1 if is_level else scene.stride) * (1 if (nx if is_level else ny) > 0.0 else -1)
    i, j, k = point_in(scene, cell - step), point_in(scene, cell), point_in(scene, cell + step)
    return i if i else max(j, k)


@inline
def across(scene: Scene, point: Vec, side: float, widest: float) -> tuple[int, float]:
    """The point that faces this one across a light (side 1) or dark (-1) stroke, and the step."""
    reach, j = FIRST_REACH, nearest_across(scene, point, side * FIRST_REACH)
    while reach + 0.5 * NEXT_REACH < widest and agreement(point, scene.points[j]) >= 0.0:
        reach += NEXT_REACH
        j = nearest_across(scene, point, side * reach)
    other = scene.points[j]
    cosine, strength = agreement(point, other), point[STRENGTH]
    is_balanced = min(other[STRENGTH], strength) > BALANCE * max(other[STRENGTH], strength)
    # Along the mean of the normals, which on a curve is exact to second order.
    width = (other[X] - point[X]) * (point[NX] - other[NX])
    width = (width + (other[Y] - point[Y]) * (point[NY] - other[NY])) / (1.0 - cosine)
    return j * ((cosine < OPPOSITE) & is_balanced & (abs(width) < widest)), width


@hot
def _may_pair(scene: Scene, start: int, stop: int, side: float, widest: float) -> bool:
    """Whether two of a few points along a chain have a partner."""
    step, hits = min(max((stop - start) >> 2, 1), LONG_RUN >> 2), 0
    for i in range(start + (step >> 1), stop, step):
        hits += across(scene, scene.points[i], side, widest)[0] > 0
    return hits >= 2


@inline
def _pairing(scene: Scene, is_light: bool, out: Pairing) -> None:
    out.partner, out.width = scene.scratch[2 * is_light], scene.scratch[2 * is_light + 1]


@hot
def _pair_chains(scene: Scene, part: int) -> None:
    """Pair points across light and across dark strokes. A chain with none starts with `NONE`."""
    (first, last), out, widest = chains_of(scene, part), stack(Pairing), scene.widest_stroke
    leeway, fewest = (0.0, SHORTEST_HAIRLINE) if scene.is_photograph else (2.0 * EVEN_WIDTH, 0)
    for chain in range(first, last):
        start, stop = chain_start(scene, chain), int(scene.chain_ends[chain])
        for side in 1.0, -1.0:
            _pairing(scene, side > 0.0, out)
            out.partner[start] = NONE
            if stop - start >= fewest and _may_pair(scene, start, stop, side, widest):
                for i in range(start, stop):
                    out.partner[i], out.width[i] = across(
                        scene, scene.points[i], side, widest + leeway
                    )


@hot
def _survey(scene: Scene, widest: float) -> tuple[bool, bool]:
    """From a sample: whether strokes are mostly light, and whether the image is a photograph.

    There, edges come in all strengths. In a drawing they are strong, or the sides of strokes.
    """
    points, step = scene.points, 1 + scene.points.rows // SURVEYED
    lightness = clutter = energy = inked = 0.0
    for i in range(1, points.rows, step):
        light, dark = (
            across(scene, points[i], 1.0, widest),
            across(scene, points[i], -1.0, widest),
        )
        strength, is_paired = points[i, STRENGTH], light[0] + dark[0] > 0
        is_weak = FAINT * scene.peak_strength < strength < WEAK * scene.peak_strength
        lightness += strength * (int(light[0] > 0) - int(dark[0] > 0))
        clutter += is_weak & (not is_paired)
        energy, inked = energy + strength**2, inked + is_paired * strength**2
    return lightness > 0.0, clutter * step > CLUTTER * points.rows and inked < INKED * energy


@kernel
def _is_stroke(pairing: Pairing, start: int, stop: int, widest: float, is_likely: bool) -> bool:
    """Whether a run of pairs is narrow and, unless its chain is mostly strokes, long and even."""
    count = total = squares = 0.0
    for i in range(start, stop):
        if pairing.partner[i]:
            width = pairing.width[i]
            count, total, squares = count + 1.0, total + width, squares + width * width
    is_even = count >= LONG_RUN and squares / count - (total / count) ** 2 < EVEN_WIDTH**2
    return abs(total) < widest * count and (is_likely or is_even)


@kernel
def _mark_chain(pairing: Pairing, start: int, stop: int, widest: float) -> None:
    """Of each stroke along a chain, the side that comes first becomes the centre line."""
    partner, role, paired = pairing.partner, pairing.role, 0
    for i in range(start, stop):
        if role[i] != EDGE:
            partner[i] = 0.0
        paired += partner[i] > 0.0
    is_likely, first, previous = paired >= STROKE_SHARE * (stop - start), start, start
    while first < stop:
        last = i = first
        while partner[first] and i < stop and i - last <= LONGEST_SKIP + 1:
            last = i if partner[i] else last
            i += 1
        if partner[first] and _is_stroke(pairing, first, last + 1, widest, is_likely):
            for i in range(previous if first - previous <= CAP else first, last + 1):
                if role[i] == EDGE:
                    is_new = partner[i] > 0.0 and role[int(partner[i])] != CENTRE
                    role[i] = CENTRE if is_new else DROPPED
            previous = last + 1
        first = last + 1
    if previous > start and stop - previous <= CAP:
        for i in range(previous, stop):
            role[i] = DROPPED if role[i] == EDGE else role[i]


@kernel
def _collapse_dot(chain: Mat, role: Vec, radius: float) -> None:
    """If a chain goes round a dot, its first point moves to the centre and the rest go."""
    x = y = nx = ny = spread = 0.0
    for i in range(chain.rows):
        x, y, nx, ny = x + chain[i, X], y + chain[i, Y], nx + chain[i, NX], ny + chain[i, NY]
    x, y = x / chain.rows, y / chain.rows
    for i in range(chain.rows):
        spread += ((chain[i, X] - x) ** 2 + (chain[i, Y] - y) ** 2) / chain.rows
    if spread < radius**2 and math.hypot(nx, ny) < 0.3 * chain.rows:
        for i in range(chain.rows):
            role[i] = DROPPED if i else CENTRE
        chain[0, X], chain[0, Y], chain[0, NX], chain[0, NY] = x, y, 0.0, 0.0


@kernel
def _reach_to_tip(scene: Scene, end: Vec, shift: float, sense: float) -> float:
    """How far a stroke goes on past the last of its centre line, if it ends there; or 0."""
    tx, ty = -sense * end[NY], sense * end[NX]
    for step in range(1, int(abs(shift)) + 4):
        x, y = end[X] + step * tx, end[Y] + step * ty
        tip = scene.points[point_in(scene, cell_at(scene, x, y))]
        if math.copysign(1.0, shift) * (tip[NX] * tx + tip[NY] * ty) < OPPOSITE:
            return (tip[X] - end[X]) * tx + (tip[Y] - end[Y]) * ty - TIP
    return 0.0


@kernel
def _prolong(scene: Scene, kept: Mat, count: int, shift: float, sense: float) -> int:
    """Carry the newest point on to its stroke's tip, behind it or ahead. Returns the new count."""
    end = stack_vector(COLUMNS)
    copy_point(end, kept[count - 1])
    reach = _reach_to_tip(scene, end, shift, sense)
    steps = int(reach + 0.5)
    if not 0 < steps < kept.rows - count:
        return count
    for k in range(steps + 1):
        point, along = kept[count - 1 + k], (k if sense > 0.0 else k - steps) * reach / steps
        copy_point(point, end)
        point[X], point[Y] = end[X] - along * end[NY], end[Y] + along * end[NX]
        point[CELL] = cell_at(scene, point[X], point[Y])
    return count + steps


@kernel
def _rebuild(scene: Scene, role: Vec, shift: Vec, keeps_edges: bool) -> None:
    """Make chains of the centre lines and of the edges that remain."""
    points, room = scene.points, 2 * scene.points.rows
    kept = scene.spare if scene.is_photograph else matrix(scene.arena, room, COLUMNS)
    ends = vector(scene.arena, points.rows)
    count, chains = 1, 0
    for chain in range(scene.chain_ends.size):
        i, stop = chain_start(scene, chain), int(scene.chain_ends[chain])
        while i < stop:
            first, last, kind, spare = i, i, role[i], kept[: room - points.rows + i]
            if kind == DROPPED or (kind == EDGE and not keeps_edges):
                i += 1
                continue
            while i < stop and i - last <= LONGEST_SKIP + 1 and role[i] in (kind, DROPPED):
                if role[i] == kind:
                    point, count, last = kept[count], count + 1, i
                    copy_point(point, points[i])
                    point[HALF_WIDTH] = shift[i]
                    if kind == CENTRE:
                        point[X] += shift[i] * point[NX]
                        point[Y] += shift[i] * point[NY]
                        point[CELL] = cell_at(scene, point[X], point[Y])
                    if i == first and shift[i] and not scene.is_photograph:
                        count = _prolong(scene, spare, count, shift[i], -1.0)
                i += 1
            if shift[last] and not scene.is_photograph:
                count = _prolong(scene, spare, count, shift[last], 1.0)
            ends[chains], chains = count, chains + 1
    replace_points(scene, kept[:count], ends[:chains])


@inline
def _widest(scene: Scene, keeps_edges: bool) -> float:
    return max((WIDEST if keeps_edges else WIDEST_ON_REQUEST) / scene.zoom, WIDEST_IN_PHOTOGRAPH)


@kernel
def judge_picture(scene: Scene, keeps_edges: bool) -> None:
    """Tell a photograph from a drawing, and light ink from dark."""
    scene.is_ink_light, is_photograph = _survey(scene, _widest(scene, keeps_edges))
    scene.is_photograph = keeps_edges and is_photograph and not scene.is_flat


@kernel
def merge_strokes(scene: Scene, keeps_edges: bool) -> None:
    """Count each stroke once. Without `keeps_edges`, nothing else is kept."""
    size, arena, pairing = scene.points.rows, scene.arena, stack(Pairing)
    role = pairing.role = filled(arena, size, EDGE)
    widest = WIDEST_IN_PHOTOGRAPH if scene.is_photograph else _widest(scene, keeps_edges)
    shift, scene.widest_stroke = filled(arena, size, 0.0), widest
    scene.scratch = matrix(arena, 4, size)
    share_out(scene, _pair_chains, count_parts(scene, POINT_TIME * size))
    for chain in range(scene.chain_ends.size):
        start, stop = chain_start(scene, chain), int(scene.chain_ends[chain])
        gap = distance_squared(scene.points[start], scene.points[stop - 1])
        if (stop - start < 8.0 * DOT_RADIUS) & (gap < 2.0 * DOT_RADIUS**2):
            _collapse_dot(
                scene.points[start:stop],
                role[start:stop],
                max(DOT_RADIUS / scene.zoom, 0.5 * WIDEST_IN_PHOTOGRAPH),
            )
    # The commoner kind goes first, so that the gap between two strokes is not taken for one.
    for is_light in scene.is_ink_light, not scene.is_ink_light:
        _pairing(scene, is_light, pairing)
        for chain in range(scene.chain_ends.size):
            start, stop = chain_start(scene, chain), int(scene.chain_ends[chain])
            if pairing.partner[start] != NONE:
                _mark_chain(pairing, start, stop, widest)
                for i in range(start, stop):
                    is_new = (pairing.partner[i] > 0.0) & (role[i] == CENTRE)
                    shift[i] = 0.5 * pairing.width[i] if is_new else shift[i]
    _rebuild(scene, role, shift, keeps_edges)
