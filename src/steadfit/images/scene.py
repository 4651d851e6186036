"""What the stages share: the pixels, the edge points, and a map from one to the other."""

from steadfit.images.memory import load_cell, store_cell
from steadfit.jit import Arena, Mat, Struct, Vec, hot, inline, kernel

# The columns of an edge point, which fill one cache line.
X, Y = 0, 1
NX, NY = 2, 3  # the unit normal, towards the bright side
STRENGTH = 4  # the gradient, in grey levels a pixel
BLUR = 5  # the variance of the edge's profile, in square pixels
CELL = 6  # where the map holds it
OWNER = 7  # FREE, or what has claimed it
COLUMNS = 8

FREE, CLAIMED = 0.0, 1.0
MARGIN = 12  # empty cells round the map, so that a search near a point needs no bounds check
FLANK = 4  # pixels: as near as the far side of a stroke
WEAKER = 0.9  # the greatest ratio of a flank's strength to the outline's
PARALLEL = 0.9  # the cosine of 26 degrees
FAR = 1e9  # the coordinates of point 0, which stands for "no point" and is near to nothing


class Scene(Struct):
    """An image and its edge points. Points are numbered from 1, and in order along each chain."""

    arena: Arena
    pixels: Vec  # bytes or singles
    width: int
    height: int
    channels: int
    is_bytes: bool
    span: float  # of the grey levels, leaving out the rarest
    least_strength: float
    peak_strength: float  # that of the strongest edges
    counts_once: bool  # whether a weaker edge close beside an outline is part of it
    is_photograph: bool  # rather than a drawing, a scan or a plain scene
    cells: Vec  # the map: the number of each pixel's point, or 0
    stride: int
    points: Mat
    chain_ends: Vec
    rarity: Vec  # by strength, the share of pixels that hold a point at least as strong
    members: Vec  # the points of the outlines found, one outline after another
    n_members: int
    outlines: Mat
    n_outlines: int


# The columns of an outline.
END, KIND, COVERAGE = 0, 1, 2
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
    points = scene.points
    for i in range(numbers.size if scene.counts_once else 0):
        point = points[int(numbers[i])]
        cell, across = int(point[CELL]), 1 if abs(point[NX]) >= abs(point[NY]) else scene.stride
        for k in range(-reach, reach + 1):
            other = points[point_in(scene, cell + k * across)]
            is_weaker = other[STRENGTH] < WEAKER * point[STRENGTH]
            is_flank = is_weaker & (abs(agreement(point, other)) > PARALLEL)
            other[OWNER] = CLAIMED if is_flank else other[OWNER]


@kernel
def add_outline(scene: Scene, numbers: Vec, kind: int, coverage: float) -> None:
    """Record an outline, and claim its points."""
    for i in range(numbers.size):
        scene.members[scene.n_members + i] = numbers[i]
    set_owner(scene, numbers, CLAIMED)
    scene.n_members += numbers.size
    row = scene.outlines[scene.n_outlines]
    row[END], row[KIND], row[COVERAGE] = scene.n_members, kind, coverage
    scene.n_outlines += 1
