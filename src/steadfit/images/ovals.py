"""A circle or an ellipse among the edge points: fit it, and gather the points along it."""

import math

from steadfit.data.blocks import Points
from steadfit.images.chains import LOW
from steadfit.images.scene import (
    CLAIMED,
    FAR,
    HALF_WIDTH,
    MARGIN,
    NX,
    NY,
    OWNER,
    STRENGTH,
    Scene,
    X,
    Y,
    cell_at,
    distance_squared,
    is_inside,
    point_in,
    shade,
)
from steadfit.jit import (
    Mat,
    Struct,
    Vec,
    assign,
    hot,
    inline,
    kernel,
    stack,
    stack_matrix,
    stack_vector,
)
from steadfit.jit.intrinsics import from_bits, to_bits
from steadfit.models.contract import Kernels
from steadfit.numerics.vectors import copy

FITTED_POINTS = 96  # evenly spread, these place an outline well within the band that is searched
SMALLEST_AXIS = 2.0  # pixels: smoothing leaves nothing of a smaller shape's form
ALIGNED = 0.94  # the cosine of 20 degrees, between a point's normal and the outline's
TILTED, CLOSE = 0.88, 0.3  # that of 28 degrees, for a point within so many pixels of it
STRAY = 0.12  # of a seed's strength: a weaker point is texture that lies in the outline's way
REVERSED = 2.0  # times nearer, for a point that is bright on the other side, as a rim's is
LIKENESS_POINTS = 16  # of a seed, that show its strength and its bright side
SHORTEST_RUN = 3.5  # pixels: fewer matches in a row are a chance crossing
SLOPE_SPAN = 2  # points, over which the slope of an outline is taken
BATCH = 96  # places round an oval that are searched together
MOST_LISTED = 2 * MARGIN * BATCH  # points beside them
SPEED, PLACE_ROWS = 4, 5  # the rows of a batch are X, Y, NX, NY and this


class Oval(Struct):
    """An ellipse with its major axis along (cosine, sine), and the points last gathered on it.

    `length` is its perimeter, `seen` the part within the image, and `covered` the part with points.
    """

    x: float
    y: float
    major: float
    minor: float
    cosine: float
    sine: float
    least_strength: float  # of a point that it gathers
    facing: float  # 1 if the outside is the brighter, -1 if the inside, 0 if neither
    numbers: Vec
    count: int
    length: float
    seen: float
    covered: float
    turned: float  # the share of a full turn that the normal makes along the covered part
    scatter: float  # the points' RMS distance from it
    farthest: float
    skew: float  # the RMS angle between their normals and its own
    waviness: float  # the RMS slope of the path through the points, against its own
    is_partial: bool  # refused only because too much of it is missing


@kernel
def fit_oval(scene: Scene, model: Kernels, numbers: Vec, oval: Oval) -> bool:
    """Place the oval by a model's direct estimate from some points. False if there is none.

    Noise moves a point in inverse proportion to its strength, and they are weighted so. That also
    keeps an outline on a rim, where the edge of its shadow leads away.
    """
    size, local, sample = min(numbers.size, FITTED_POINTS), stack(Kernels), stack(Points)
    if size <= model.dof:
        return False
    block, frame = stack_matrix(3, FITTED_POINTS)[:, :size], stack_matrix(2, 2)
    first, unit = scene.points[int(numbers[numbers.size >> 1])], 0.25 * numbers.size
    for i in range(size):
        point = scene.points[int(numbers[i * numbers.size // size])]
        block[0, i], block[1, i] = (point[X] - first[X]) / unit, (point[Y] - first[Y]) / unit
        block[2, i] = (point[STRENGTH] / first[STRENGTH]) ** 2
    frame[0, 0], frame[0, 1], frame[1, 0], frame[1, 1] = first[X], first[Y], unit, unit
    assign(local, model)
    local.frame.origin, local.frame.unit = frame[0], frame[1]
    sample.coords, sample.weight = block[:2], block[2]
    params, values = stack_vector(8)[: model.size], stack_vector(5)[: model.n_public]
    if not local.estimate(local, sample, params):
        return False
    local.to_public(local, params, values, stack_matrix(5, 5)[: model.n_public, : model.dof])
    oval.x, oval.y, oval.major = values[0], values[1], values[2]
    oval.minor, oval.cosine, oval.sine = values[2], 1.0, 0.0
    if model.dof > 3:
        oval.minor, oval.cosine, oval.sine = values[3], math.cos(values[4]), math.sin(values[4])
    return oval.minor > SMALLEST_AXIS and oval.major < max(scene.width, scene.height)


@inline
def misfit(oval: Oval, point: Vec) -> tuple[float, float]:
    """A near point's distance from the oval, and the cosine between their normals."""
    dx, dy = point[X] - oval.x, point[Y] - oval.y
    u = (dx * oval.cosine + dy * oval.sine) / oval.major
    v = (dy * oval.cosine - dx * oval.sine) / oval.minor
    gu, gv, radius = u / oval.major, v / oval.minor, math.sqrt(u * u + v * v)
    inverse = 1.0 / math.sqrt(gu * gu + gv * gv)
    nu = point[NX] * oval.cosine + point[NY] * oval.sine
    nv = point[NY] * oval.cosine - point[NX] * oval.sine
    return (radius - 1.0) * radius * inverse, (nu * gu + nv * gv) * inverse


@hot
def scatter_of(oval: Oval, run: Mat) -> float:
    """The RMS distance of a run of points from the oval."""
    squares, step = 0.0, 1 + run.rows // FITTED_POINTS
    for i in range(0, run.rows, step):
        squares += misfit(oval, run[i])[0] ** 2
    return math.sqrt(squares * step / run.rows)


@inline
def place(oval: Oval, c: float, s: float) -> tuple[float, float, float, float, float]:
    """At the phase with this cosine and sine: x, y, the normal, and the length to a radian."""
    a, b, cosine, sine = oval.major, oval.minor, oval.cosine, oval.sine
    x, y = oval.x + a * c * cosine - b * s * sine, oval.y + a * c * sine + b * s * cosine
    speed = math.sqrt(a * a * s * s + b * b * c * c)
    nx, ny = b * c * cosine - a * s * sine, b * c * sine + a * s * cosine
    return x, y, nx / speed, ny / speed, speed


@kernel
def take_after(scene: Scene, oval: Oval, numbers: Vec) -> None:
    """Make a placed oval gather points like these, in strength and in their bright side."""
    total = facing = 0.0
    step = 1 + numbers.size // LIKENESS_POINTS
    for i in range(0, numbers.size, step):
        point = scene.points[int(numbers[i])]
        total += point[STRENGTH]
        facing += 0.0 if point[HALF_WIDTH] else misfit(oval, point)[1]
    oval.least_strength = STRAY * total * step / numbers.size
    oval.facing = math.copysign(1.0, facing) if abs(facing) * step > 0.5 * numbers.size else 0.0


@hot
def _lay_places(oval: Oval, first: int, step: float, out: Mat) -> None:
    """Fill the columns of `out` with `place` at one phase after another."""
    cosines, sines = out[NX], out[NY]
    c, s = math.cos(first * step), math.sin(first * step)
    along, aside = math.cos(step), math.sin(step)
    for i in range(out.cols):
        cosines[i], sines[i] = c, s
        c, s = c * along - s * aside, s * along + c * aside
    own = stack(Oval)  # which no store can change, so that the loop vectorises
    assign(own, oval)
    xs, ys, speeds = out[X], out[Y], out[SPEED]
    for i in range(out.cols):
        xs[i], ys[i], cosines[i], sines[i], speeds[i] = place(own, cosines[i], sines[i])


@inline
def _most_tilted(scene: Scene, oval: Oval) -> float:
    """The least cosine of a close point. In a photograph, an ellipse bends to too many of them."""
    return ALIGNED if scene.is_photograph and oval.minor < oval.major else TILTED


@hot
def _find_nearest(scene: Scene, oval: Oval, places: Mat, band: float, nearest: Vec) -> None:
    """For each place, the nearest free point along its row or column that faces its way.

    It goes in the low half of a word, under its distance. Most cells are empty and most points
    unsuitable, so the points are listed first, and neither loop has a branch to mispredict.
    """
    points, listed, count = scene.points, stack_vector(MOST_LISTED), 0
    reach, tilted = int(band * math.sqrt(2.0) + 0.9), _most_tilted(scene, oval)
    for i in range(places.cols):
        x, y, nearest[i] = places[X, i], places[Y, i], from_bits(to_bits(band) & -LOW)
        if is_inside(scene, x, y):
            across = 1 if abs(places[NX, i]) >= abs(places[NY, i]) else scene.stride
            cell = cell_at(scene, x, y)
            for k in range(-reach, reach + 1):
                number = point_in(scene, cell + k * across)
                listed[count] = from_bits(i * LOW + number)
                count += number > 0
    for k in range(count):
        i, number = to_bits(listed[k]) >> 32, to_bits(listed[k]) & (LOW - 1)
        point, nx, ny = points[number], places[NX, i], places[NY, i]
        cosine = point[NX] * nx + point[NY] * ny
        distance = abs((point[X] - places[X, i]) * nx + (point[Y] - places[Y, i]) * ny)
        is_usable = (point[STRENGTH] > oval.least_strength) & (point[OWNER] != CLAIMED)
        is_aligned = abs(cosine) > (tilted if distance < CLOSE else ALIGNED)
        distance *= 1.0 + (REVERSED - 1.0) * (cosine * oval.facing < 0.0)
        distance += FAR * (not (is_usable & is_aligned))
        nearest[i] = from_bits(min(to_bits(nearest[i]), (to_bits(distance) & -LOW) | number))


@kernel
def gather(scene: Scene, oval: Oval, band: float, pace: float) -> None:
    """Walk round the oval, in steps of `pace` or less, listing the points within a band."""
    area, out, room = oval.major * oval.minor, oval.numbers, stack_matrix(PLACE_ROWS, BATCH)
    steps, nearest = int(2.0 * math.pi * oval.major / pace) + 1, stack_vector(BATCH)
    step = 2.0 * math.pi / steps
    length = seen = covered = turned = run = run_turn = 0.0
    count, kept, last, shortest = 0, 0, 0, 0.0  # the first run may go on before the start
    for first in range(0, steps, BATCH):
        places = room[:, : min(BATCH, steps - first)]
        _lay_places(oval, first, step, places)
        _find_nearest(scene, oval, places, band, nearest)
        for i in range(places.cols):
            number, speed = to_bits(nearest[i]) & (LOW - 1), places[SPEED, i]
            length += speed
            seen += speed * is_inside(scene, places[X, i], places[Y, i])
            if not (number > 0) & (count < out.size):
                count, run, run_turn = kept, 0.0, 0.0
                shortest = SHORTEST_RUN + 0.6 * (pace - 1.0)
                continue
            out[count], run, run_turn = number, run + speed, run_turn + area / (speed * speed)
            count, last = count + ((number != last) & ((count == 0) | (number != out[0]))), number
            if run * step >= shortest:
                kept, shortest = count, 0.0
                covered, turned, run, run_turn = covered + run, turned + run_turn, 0.0, 0.0
    oval.count, oval.length, oval.seen = count, length * step, seen * step
    oval.covered, oval.turned = covered * step, turned / steps


@hot
def shade_oval(scene: Scene, oval: Oval, half: float) -> None:
    """Mark the points on the ink of a stroke along the oval."""
    steps = int(2.0 * math.pi * oval.major) + 1
    for k in range(steps if half else 0):
        c, s = math.cos(2.0 * math.pi * k / steps), math.sin(2.0 * math.pi * k / steps)
        x, y, nx, ny, _ = place(oval, c, s)
        shade(scene, x, y, nx, ny, half)


@inline
def perimeter(oval: Oval) -> float:
    """By Ramanujan's formula."""
    a, b = oval.major, oval.minor
    return math.pi * (3.0 * (a + b) - math.sqrt((3.0 * a + b) * (a + 3.0 * b)))


@kernel
def take_loop(oval: Oval, numbers: Vec) -> None:
    """Give the oval the points of a closed chain, which go all the way round it."""
    copy(oval.numbers[: numbers.size], numbers)
    oval.length = oval.seen = oval.covered = perimeter(oval)
    oval.count, oval.turned = numbers.size, 1.0


@hot
def measure(scene: Scene, oval: Oval) -> float:
    """Fill in the scatter, the skew and the waviness of the oval's points. Returns the scatter."""
    squares = sines = aligned = farthest = rises = runs = 0.0
    recent, tilted = stack_vector(SLOPE_SPAN), _most_tilted(scene, oval)
    for i in range(oval.count):
        point = scene.points[int(oval.numbers[i])]
        distance, cosine = misfit(oval, point)
        squares, is_aligned = squares + distance * distance, not tilted < abs(cosine) < ALIGNED
        sines, aligned = sines + is_aligned * (1.0 - cosine * cosine), aligned + is_aligned
        farthest = max(abs(distance), farthest)
        if i >= SLOPE_SPAN:
            run = distance_squared(point, scene.points[int(oval.numbers[i - SLOPE_SPAN])])
            is_unbroken = run < (2.0 * SLOPE_SPAN) ** 2
            rises += is_unbroken * (distance - recent[i % SLOPE_SPAN]) ** 2
            runs += is_unbroken * run
        recent[i % SLOPE_SPAN] = distance
    oval.scatter, oval.skew = math.sqrt(squares / oval.count), math.sqrt(abs(sines) / aligned)
    oval.waviness = math.sqrt(rises / runs) if runs else 1.0
    oval.farthest = farthest
    return oval.scatter
