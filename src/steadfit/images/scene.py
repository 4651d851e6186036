"""What the stages share: the pixels, the edge points, and a map from one to the other."""

from collections.abc import Callable

from steadfit.images.memory import load_cell, store_cell
from steadfit.jit import Arena, Mat, Struct, Vec, hot, inline, kernel, stack_vector

# The columns of an edge point, which fill one cache line.
X, Y = 0, 1
NX, NY = 2, 3  # the unit normal, towards the bright side
STRENGTH = 4  # the gradient, in grey levels a pixel
BLUR = 5  # the variance of the edge's profile, in square pixels
HALF_WIDTH = 5  # takes its place once strokes are merged: positive for light ones, 0 for an edge
CELL = 6  # where the map holds it
OWNER = 7  # FREE, SHADED or CLAIMED
COLUMNS = 8

FREE, SHADED, CLAIMED = 0.0, 1.0, 2.0  # a shaded point is on the ink of a stroke that was found
MARGIN = 12  # empty cells round the map, so that a search near a point needs no bounds check
FLANK = 4  # pixels: as near as the far side of a stroke
WEAKER = 0.9  # the greatest ratio of a flank's strength to the outline's
PARALLEL = 0.9  # the cosine of 26 degrees
SHADE = 1.2  # pixels by which a speck or a crossing may move the side of a stroke
MOST_SHADED = 0.7  # of an outline: strokes that cross at a few degrees share over half their ink
FAR = 1e9  # the coordinates of point 0, which stands for "no point" and is near to nothing


class Scene(Struct):
    """An image and its edge points. Points are numbered from 1, and in order along each chain."""

    arena: Arena
    threads: int
    run_on_threads: object  # calls `work` for each of the `parts`, on those threads
    work: Callable[["Scene", int], None]
    parts: int
    pixels: Vec  # bytes or singles
    width: int
    height: int
    channels: int
    is_bytes: bool
    zoom: int  # pixels of the given image along each side of one of these
    blur: float  # of the edges in the pixels themselves, in square pixels
    span: float  # of the grey levels, leaving out the rarest
    least_strength: float
    block_step: float  # the grey levels by which compression has left its blocks apart
    mottle: float  # the strength of smooth random texture, such as a camera or JPEG makes of noise
    peak_strength: float  # that of the strongest edges
    widest_stroke: float
    counts_once: bool  # whether a weaker edge close beside an outline is part of it
    is_photograph: bool  # rather than a drawing, a scan or a plain scene
    is_flat: bool  # drawn in a few flat tones
    is_ink_light: bool  # whether most strokes are lighter than their ground
    steep_share: float  # of the pixels have a gradient above the least strength
    bands: Mat  # of rows, each with a list in `peaks` and room to work in `scratch`
    peaks: Mat
    scratch: Mat  # what the parts of a stage write, each to its own place
    blocks: Vec  # of pixels, each with the strength of its strongest peak
    cells: Vec  # the map: the number of each pixel's point, or 0
    stride: int
    points: Mat
    spare: Mat  # room for as many points again
    chain_ends: Vec
    rarity: Vec  # by strength, the share of pixels that hold a point at least as strong
    members: Vec  # the points of the outlines found, one outline after another
    n_members: int
    outlines: Mat
    n_outlines: int
    ovals: Mat  # where the first outlines lie, which are the circles and ellipses


# The columns of an outline.
END, KIND = 0, 1
LINE, CIRCLE, ELLIPSE = 0, 1, 2


@inline
def cell_at(scene: Scene, x: float, y: float) -> int:
    """The cell of the pixel that holds a position."""
    return int(y + (MARGIN + 0.5)) * scene.stride + int(x + (MARGIN + 0.5))


@inline
def point_in(scene: Scene, cell: int) -> int:
    """The number of a cell's point, or 0."""
    return load_cell(scene.cells, cell)


@inline
def is_inside(scene: Scene, x: float, y: float) -> bool:
    """Whether an edge could be seen at this position."""
    return (x > 0.5) & (y > 0.5) & (x < scene.width - 1.5) & (y < scene.height - 1.5)


@inline
def copy_point(target: Vec, source: Vec) -> None:
    """target = source."""
    for k in range(COLUMNS):
        target[k] = source[k]


@inline
def distance_squared(a: Vec, b: Vec) -> float:
    """Between two points."""
    return (a[X] - b[X]) * (a[X] - b[X]) + (a[Y] - b[Y]) * (a[Y] - b[Y])


@inline
def agreement(a: Vec, b: Vec) -> float:
    """The cosine of the angle between two points' normals."""
    return a[NX] * b[NX] + a[NY] * b[NY]


@inline
def turn(a: Vec, b: Vec) -> float:
    """The sine of the angle from one point's normal to another's."""
    return a[NX] * b[NY] - a[NY] * b[NX]


@inline
def chain_start(scene: Scene, chain: int) -> int:
    """The first point of a chain."""
    return int(scene.chain_ends[chain - 1]) if chain else 1


@kernel
def replace_points(scene: Scene, points: Mat, chain_ends: Vec) -> None:
    """Make these the scene's points, in the map as well."""
    for i in range(1, scene.points.rows):
        store_cell(scene.cells, int(scene.points[i, CELL]), 0)
    copy_point(points[0], scene.points[0])
    for i in range(1, points.rows):
        store_cell(scene.cells, int(points[i, CELL]), i)
    scene.points, scene.chain_ends = points, chain_ends


@kernel
def set_owner(scene: Scene, numbers: Vec, owner: float) -> None:
    """Claim or free some points."""
    for i in range(numbers.size):
        scene.points[int(numbers[i]), OWNER] = owner


@hot
def claim_flanks(scene: Scene, numbers: Vec, reach: int) -> None:
    """Claim the weaker edges that run beside an outline: its bevel, its shadow or its halo."""
    points, batch, count = scene.points, stack_vector(64), 0
    for i in range(numbers.size if scene.counts_once else 0):
        number = int(numbers[i])
        point = points[number]
        cell, across = int(point[CELL]), 1 if abs(point[NX]) >= abs(point[NY]) else scene.stride
        for k in range(2, reach + 1):  # listed first, since most cells are empty
            for side in -1, 1:
                other = point_in(scene, cell + side * k * across)
                store_cell(batch, 2 * count, number)
                store_cell(batch, 2 * count + 1, other)
                count += other > 0
        if count > batch.size - 2 * MARGIN or i == numbers.size - 1:
            for k in range(count):
                own, flank = points[load_cell(batch, 2 * k)], points[load_cell(batch, 2 * k + 1)]
                is_weaker = flank[STRENGTH] < WEAKER * own[STRENGTH]
                is_flank = is_weaker & (abs(agreement(own, flank)) > PARALLEL)
                flank[OWNER] = max(flank[OWNER], CLAIMED * is_flank)
            count = 0


@kernel
def half_width(scene: Scene, numbers: Vec) -> float:
    """That of the stroke that these points of a drawing lie along, signed; or 0 for an edge."""
    total, count = 0.0, 0
    for i in range(0 if scene.is_photograph else numbers.size):
        half = scene.points[int(numbers[i]), HALF_WIDTH]
        total, count = total + half, count + (half != 0.0)
    return total / count if 2 * count > numbers.size else 0.0


@inline
def shade(scene: Scene, x: float, y: float, nx: float, ny: float, half: float) -> None:
    """Mark the points across a stroke, at one place on its centre line."""
    if not is_inside(scene, x, y):
        return
    cell, across = cell_at(scene, x, y), 1 if abs(nx) >= abs(ny) else scene.stride
    reach = int((abs(half) + SHADE) / max(abs(nx), abs(ny)) + 0.5)
    for k in range(-reach, reach + 1):
        point = scene.points[point_in(scene, cell + k * across)]
        if abs((point[X] - x) * nx + (point[Y] - y) * ny) < abs(half) + SHADE:
            point[OWNER] = max(point[OWNER], SHADED)


@kernel
def is_new(scene: Scene, numbers: Vec) -> bool:
    """Whether enough of these points lie off the strokes that were found."""
    count = 0
    for i in range(0 if scene.is_photograph else numbers.size):
        count += scene.points[int(numbers[i]), OWNER] == SHADED
    return count <= MOST_SHADED * numbers.size


@kernel
def add_outline(scene: Scene, numbers: Vec, kind: int) -> None:
    """Record an outline, and claim its points."""
    for i in range(numbers.size):  # a point may have been gathered from both sides of a tip
        point, scene.members[scene.n_members] = scene.points[int(numbers[i])], numbers[i]
        scene.n_members += point[OWNER] != CLAIMED
        point[OWNER] = CLAIMED
    row = scene.outlines[scene.n_outlines]
    row[END], row[KIND] = scene.n_members, kind
    scene.n_outlines += 1
