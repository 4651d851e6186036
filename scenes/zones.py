"""Exact minimum zones and one-sided shapes by enumeration, and parts to try them on."""

import itertools

import numpy as np
from scipy import optimize
from scipy.spatial import ConvexHull, Delaunay
from scipy.stats import special_ortho_group


def width(points):
    """Straightness or flatness. The best normal is square to one edge of the hull, or to two."""
    hull = ConvexHull(points)
    corners, normals = points[hull.vertices], hull.equations[:, :-1]
    if points.shape[1] == 3:
        ends = np.unique(np.sort(hull.simplices[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)
        edges = points[ends[:, 0]] - points[ends[:, 1]]
        first, second = np.triu_indices(len(edges), 1)
        normals = np.cross(edges[first], edges[second])
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        normals = (normals / np.maximum(lengths, 1e-300))[lengths[:, 0] > 1e-12 * lengths.max()]
    return np.ptp(normals @ (corners - corners[0]).T, axis=1).min()


def _distances(points, pairs):
    """The points' distances from each centre that is equally far from both ends of some pairs."""
    points = points - points.mean(axis=0)
    a, b = points[pairs[..., 0]], points[pairs[..., 1]]
    keep = np.abs(np.linalg.det(a - b)) > 1e-13 * np.ptp(points) ** points.shape[1]
    levels = 0.5 * ((a - b) * (a + b)).sum(axis=-1, keepdims=True)
    centres = np.linalg.solve((a - b)[keep], levels[keep])[..., 0]
    return np.linalg.norm(centres[:, None] - points, axis=-1)


def annulus(points):
    """Roundness or sphericity of a few points. The centre is where bisectors meet."""
    count, dims = points.shape
    pairs = itertools.combinations(range(count), 2)
    return np.ptp(_distances(points, np.array(list(itertools.combinations(pairs, dims)))), 1).min()


def _circumcentre(corners):
    """Its barycentric coordinates, and itself."""
    edges = corners[1:] - corners[0]
    shares = np.linalg.lstsq(edges @ edges.T, 0.5 * (edges**2).sum(axis=1), rcond=None)[0]
    return np.append(1 - shares.sum(), shares), corners[0] + shares @ edges


def enclosing(points):
    """The least radius that holds a few points. Up to one more than there are coordinates touch."""
    sizes = range(2, points.shape[1] + 2)
    subsets = (rows for size in sizes for rows in itertools.combinations(range(len(points)), size))
    centres = np.array([_circumcentre(points[list(rows)])[1] for rows in subsets])
    return np.linalg.norm(centres[:, None] - points, axis=-1).max(axis=1).min()


def enclosed(points):
    """The largest empty ball that is held in: that of a Delaunay simplex which has its centre."""
    found = [(*_circumcentre(points[rows]), points[rows[0]]) for rows in Delaunay(points).simplices]
    held = [np.linalg.norm(centre - corner) for shares, centre, corner in found if shares.min() > 0]
    return max(held, default=None)


def chebyshev(design, y):
    """The least peak-to-valley residual of a linear model, and its coefficients, by `linprog`."""
    ones = np.ones((len(y), 1))
    found = optimize.linprog(
        np.append(np.zeros(design.shape[1]), 1.0),
        np.block([[design, -ones], [-design, -ones]]),
        np.append(y, -y),
        bounds=(None, None),
    )
    return 2 * found.x[-1], found.x[:-1]


def by_linear_programs(residuals, start, most=20):
    """The least peak-to-valley residual near a start, by one linear program after another."""
    params, steps = np.array(start, float), 1e-6 * np.eye(len(start))
    for _ in range(most):
        here = residuals(params)
        slopes = [(residuals(params + step) - residuals(params - step)) / 2e-6 for step in steps]
        size = np.abs(here).max()
        change = size * chebyshev(np.transpose(slopes), -here / size)[1]
        params += change
        if np.abs(change).max() < 1e-9:
            break
    return np.ptp(residuals(params))


def lobed_ring(rng, count, radius=10.0, form=0.01, span=2 * np.pi):
    """A turned part's section: a few lobes, and noise."""
    angles = rng.uniform(0, span, count)
    lobes = np.cos(rng.integers(2, 8) * angles + rng.uniform(0, 6))
    radii = radius + form * (lobes + 0.3 * rng.normal(size=count))
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def bore(rng, count, radius=10.0, form=0.01, length=30.0):
    """The same along z, with a waist."""
    ring, z = lobed_ring(rng, count, radius, form), rng.uniform(-0.5, 0.5, (count, 1))
    return np.hstack([ring * (1 + 4 * form / radius * z**2), length * z])


def surface_plate(rng, count, form=0.01):
    """A twisted and bowed plate of side 100, with noise."""
    x, y = rng.uniform(-1, 1, (2, count))
    bend = rng.normal(size=3) @ [x * x, x * y, y * y]
    return np.column_stack([50 * x, 50 * y, form * (bend + 0.3 * rng.normal(size=count))])


def placed(rng, make):
    """The points that a maker gives, turned and moved at random."""
    points = make(rng)
    dims = points.shape[1]
    return points @ special_ortho_group.rvs(dims, random_state=rng) + rng.normal(size=dims)


def cap(rng, count, form, lowest=-1.0):
    """Points near the unit sphere, above a height."""
    z, around = rng.uniform(lowest, 1, count), rng.uniform(0, 2 * np.pi, count)
    unit = np.column_stack([np.cos(around), np.sin(around)]) * np.sqrt(1 - z * z)[:, None]
    return np.column_stack([unit, z]) * rng.normal(1, form, (count, 1))


#: By the kind of points: the shape, the method, the exact answer and the maker.
CASES = {
    "thin line": ("line", "minzone", width, lambda r: r.normal(size=(900, 2)) * [1, 1e-3]),
    "ring as a line": ("line", "minzone", width, lambda r: lobed_ring(r, 200, 1)),
    "plate": ("plane", "minzone", width, lambda r: surface_plate(r, 200) / 50),
    "blob as a plane": ("plane", "minzone", width, lambda r: r.normal(size=(9, 3))),
    "ring": ("circle", "minzone", annulus, lambda r: lobed_ring(r, 14, 1)),
    "short arc": (
        "circle",
        "minzone",
        annulus,
        lambda r: lobed_ring(r, 11, 1, 0.005, 0.1),
    ),
    "blob as a circle": ("circle", "minzone", annulus, lambda r: r.random((12, 2))),
    "cap": ("sphere", "minzone", annulus, lambda r: cap(r, 7, 0.01, 0.95)),
    "enclosed arc": (
        "circle",
        "circumscribed",
        enclosing,
        lambda r: lobed_ring(r, 8, 1, 0.01, 1),
    ),
    "enclosed blob": ("sphere", "circumscribed", enclosing, lambda r: r.normal(size=(7, 3))),
    "plugged ring": ("circle", "inscribed", enclosed, lambda r: lobed_ring(r, 200, 1)),
    "plugged socket": ("sphere", "inscribed", enclosed, lambda r: cap(r, 30, 0.02)),
}
