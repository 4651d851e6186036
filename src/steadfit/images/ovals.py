"""A circle or an ellipse among the edge points: fit it, and gather the points along it."""

import math

from steadfit.data.blocks import Points
from steadfit.images.scene import (
    FREE,
    NX,
    NY,
    OWNER,
    Scene,
    X,
    Y,
    cell_at,
    is_inside,
    point_in,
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
from steadfit.models.contract import Kernels

FITTED_POINTS = 96  # evenly spread, these place an outline well within the band that is searched
SMALLEST_AXIS = 2.0  # pixels: smoothing leaves nothing of a smaller shape's form
ALIGNED = 0.94  # the cosine of 20 degrees, between a point's normal and the outline's
SHORTEST_RUN = 4  # pixels: fewer matches in a row are a chance crossing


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
    numbers: Vec
    count: int
    length: float
    seen: float
    covered: float
    turned: float  # the share of a full turn that the normal makes along the covered part
    scatter: float  # the points' RMS distance from it
    farthest: float
    skew: float  # the RMS angle between their normals and its own


@kernel
def fit_oval(scene: Scene, model: Kernels, numbers: Vec, oval: Oval) -> bool:
    """Place the oval by a model's direct estimate from some points. False if there is none."""
    size, local, sample = min(numbers.size, FITTED_POINTS), stack(Kernels), stack(Points)
    if size <= model.dof:
        return False
    block, frame = stack_matrix(3, FITTED_POINTS)[:, :size], stack_matrix(2, 2)
    first, unit = scene.points[int(numbers[numbers.size >> 1])], 0.25 * numbers.size
    for i in range(size):
        point = scene.points[int(numbers[i * numbers.size // size])]
        block[0, i], block[1, i] = (point[X] - first[X]) / unit, (point[Y] - first[Y]) / unit
        block[2, i] = 1.0
    frame[0, 0], frame[0, 1], frame[1, 0], frame[1, 1] = first[X], first[Y], unit, unit
    assign(local, model)
    local.frame.origin, local.frame.unit = frame[0], frame[1]
    sample.coords, sample.weight = block[:2], block[2]
    params, values = stack_vector(8)[: model.size], stack_vector(5)[: model.n_public]
    if not local.estimate(local, sample, params):
        return False
    local.publish(local, params, values, stack_matrix(5, 5)[: model.n_public, : model.dof])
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
def _nearest(scene: Scene, x: float, y: float, nx: float, ny: float, band: float) -> int:
    """The free point nearest a place on an outline, along its row or column, that faces its way."""
    cell, across = cell_at(scene, x, y), 1 if abs(nx) >= abs(ny) else scene.stride
    best, reach = 0, int(band / max(abs(nx), abs(ny)) + 0.9)
    for k in range(-reach, reach + 1):
        number = point_in(scene, cell + k * across)
        if number:
            point = scene.points[number]
            distance = abs((point[X] - x) * nx + (point[Y] - y) * ny)
            is_aligned = abs(point[NX] * nx + point[NY] * ny) > ALIGNED
            if is_aligned and distance < band and point[OWNER] == FREE:
                best, band = number, distance
    return best


@hot
def gather(scene: Scene, oval: Oval, band: float) -> None:
    """Walk round the oval a pixel at a time, listing the points within a band about it."""
    a, b, cosine, sine, out = oval.major, oval.minor, oval.cosine, oval.sine, oval.numbers
    c, s, phase, turned, count, last = 1.0, 0.0, 0.0, 0.0, 0, 0
    steps = seen = covered = run = kept = 0
    while phase < 2.0 * math.pi and count < out.size:
        step = 1.0 / math.sqrt(a * a * s * s + b * b * c * c)
        x, y = oval.x + a * c * cosine - b * s * sine, oval.y + a * c * sine + b * s * cosine
        number, steps = 0, steps + 1
        if is_inside(scene, x, y):
            nx, ny = b * c * cosine - a * s * sine, b * c * sine + a * s * cosine
            number, seen = _nearest(scene, x, y, nx * step, ny * step, band), seen + 1
        if number:
            out[count], run = number, run + 1
            count, last = count + (number != last and (count == 0 or number != out[0])), number
            if run >= SHORTEST_RUN or run == steps:
                before = covered
                covered, kept = covered + (run if run == SHORTEST_RUN < steps else 1), count
                turned += (covered - before) * a * b * step**3
        else:
            count, run = kept, 0
        # The rotation whose tangent of the half angle is step / 2.
        gain = 1.0 / (1.0 + 0.25 * step * step)
        along, aside = (1.0 - 0.25 * step * step) * gain, step * gain
        c, s, phase = c * along - s * aside, s * along + c * aside, phase + step - step**3 / 12.0
    oval.count, oval.length, oval.seen = count, steps, seen
    oval.covered, oval.turned = min(covered, seen), turned / (2.0 * math.pi)


@hot
def measure(scene: Scene, oval: Oval) -> float:
    """Fill in the scatter and the skew of the oval's points. Returns the scatter."""
    squares = sines = farthest = 0.0
    for i in range(oval.count):
        distance, cosine = misfit(oval, scene.points[int(oval.numbers[i])])
        squares, sines = squares + distance * distance, sines + 1.0 - cosine * cosine
        farthest = max(abs(distance), farthest)
    oval.scatter, oval.skew = math.sqrt(squares / oval.count), math.sqrt(abs(sines) / oval.count)
    oval.farthest = farthest
    return oval.scatter
