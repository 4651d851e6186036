"""Public scans with known answers, and the scores of `detect` on them."""

import numpy as np

import steadfit as sf

SURFACES = ["plane", "cylinder", "sphere", "cone", "torus"]
# The least and the greatest x and y of the street's three walls, which are model-labelled.
STREET_WALLS = (0, 7, -10, -8.8), (-8, -1.5, -24, -16.5), (22.2, 23.2, -11, -5)
ABOVE_GROUND = -1.2
DIAMETERS = {
    "pipe_195mm_concrete.ply": 0.195,
    "pipe_200mm_dark.ply": 0.189,
    "pipe_200mm_lit.ply": 0.189,
    "tunnel_depth.png": 3.0,
}


def read_scan(path):
    """The finite points of a scan."""
    if path.suffix == ".bin":
        return np.fromfile(path, np.float32).reshape(-1, 4)[:, :3].astype(float)
    if path.suffix == ".png":
        depth = np.asarray(sf.read(path), float) / 1000
        v, u = np.nonzero(depth)
        return (
            np.column_stack([(u - 315.15) / 575.93, (v - 230.59) / 576.41, np.ones(len(u))])
            * depth[v, u, None]
        )
    table = sf.read(path)
    points = np.column_stack([np.asarray(table[axis], float) for axis in "xyz" if axis in table])
    return points[np.isfinite(points).all(axis=1)]


def dice(labels, faces):
    """For each face, given as its rows, the Dice index with the detection that overlaps it most."""
    sizes, scores = np.bincount(labels + 1, minlength=2)[1:], []
    for rows in faces:
        shared = np.bincount(labels[rows] + 1, minlength=2)[1:]
        scores.append(2 * shared.max() / (len(rows) + sizes[shared.argmax()]))
    return np.array(scores)


def part_score(path, noise=0.0, seed=0):
    """The mean Dice index of a Fit4CAD part, with noise as a share of its box's diagonal."""
    with np.load(path) as part:
        points, members = part["points"], part["members"]
    size = np.linalg.norm(np.ptp(points, axis=0))
    points = points + np.random.default_rng(seed).normal(0, noise * size, points.shape)
    faces = [members[members[:, 0] == face, 1] for face in np.unique(members[:, 0])]
    return dice(sf.detect(SURFACES, points).labels, faces).mean()


def roof_faces(path):
    """Which of a roof's four faces are found."""
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    faces = [np.flatnonzero(table[:, 3] == label) for label in (1, 2, 3, 4)]
    return dice(sf.detect("plane", table[:, :3]).labels, faces) > 0.6


def street_walls(found, points):
    """How many of the three walls have an upright plane that holds half their points."""
    x, y, z = points.T
    count = 0
    for left, right, near, far in STREET_WALLS:
        rows = (left < x) & (x < right) & (near < y) & (y < far) & (z > ABOVE_GROUND)
        shared = np.bincount(found.labels[rows] + 1, minlength=2)[1:]
        count += (
            shared.max() > 0.5 * rows.sum() and abs(found[shared.argmax()].model.normal[2]) < 0.1
        )
    return int(count)
