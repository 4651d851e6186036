"""Seeded random scenes with a known answer, for the accuracy tables and the tests.

Every scene fills a box of side 1 (for a curve, x does), and noise is a share of that side.
"""

from typing import Any, NamedTuple

import numpy as np

import steadfit as sf

CLUTTER = "uniform", "one side", "far", "blobs"


class Truth(NamedTuple):
    """Exact points of a model, with the unit vector along which each one's residual is measured."""

    model: Any
    points: np.ndarray
    normals: np.ndarray
    params: dict
    is_curve: bool = False


class Scene(NamedTuple):
    truth: Truth
    points: np.ndarray
    is_inlier: np.ndarray
    noise: float

    def data(self, rows=slice(None)):
        """The arguments of `fit` that follow the model."""
        return split(self.points[rows], self.truth.is_curve)

    def fit(self, rows=slice(None), **options):
        return sf.fit(self.truth.model, *self.data(rows), **options)

    def error(self, fit):
        """The RMS distance of the truth from a fit, in noise deviations."""
        exact = split(self.truth.points[self.is_inlier], self.truth.is_curve)
        return np.sqrt(np.mean(fit.residuals(*exact) ** 2)) / self.noise


def split(points, is_curve):
    return (points[:, :-1], points[:, -1]) if is_curve else (points,)


def unit_vector(rng, dims):
    """A random direction, with its largest component positive."""
    vector = rng.normal(size=dims)
    return vector / np.linalg.norm(vector) * np.sign(vector[np.abs(vector).argmax()])


def line(rng, n):
    direction = unit_vector(rng, 2)
    points = rng.uniform(0.4, 0.6, 2) + np.outer(rng.uniform(-0.5, 0.5, n), direction)
    normals = np.tile([-direction[1], direction[0]], (n, 1))
    return Truth("line", points, normals, {"direction": direction})


def circle(rng, n):
    center, radius = rng.uniform(0.4, 0.6, 2), rng.uniform(0.2, 0.4)
    angles = rng.uniform(0, 2 * np.pi, n)
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    return Truth("circle", center + radius * normals, normals, {"center": center, "radius": radius})


def plane(rng, n):
    normal, middle = unit_vector(rng, 3), rng.uniform(0.4, 0.6, 3)
    points = middle + rng.uniform(-0.5, 0.5, (n, 2)) @ np.linalg.svd(normal[None])[2][1:]
    params = {"normal": normal, "offset": -normal @ middle}
    return Truth("plane", points, np.tile(normal, (n, 1)), params)


def curve(model, x, y, params):
    points = np.column_stack([x, y])
    return Truth(model, points, np.tile(np.eye(points.shape[1])[-1], (len(x), 1)), params, True)


def linear(rng, n, columns=1):
    x, slope = rng.uniform(0, 1, (n, columns)), rng.uniform(-1, 1, columns) / columns**0.5
    intercept = 0.5 - slope.sum() / 2
    params = {"intercept": intercept, "slope": slope if columns > 1 else slope[0]}
    return curve("linear", x, intercept + x @ slope, params)


def quadratic(rng, n):
    x, coef = rng.uniform(0, 1, n), np.polyfit([0, 0.5, 1], rng.uniform(0, 1, 3), 2)[::-1]
    return curve(sf.Polynomial(2), x, np.polynomial.polynomial.polyval(x, coef), {"coef": coef})


def clutter(rng, kind, truth, count):
    """Outliers to stand in for the first `count` points."""
    dims = truth.points.shape[1]
    points = rng.uniform(0, 1, (count, dims))
    if kind == "one side":
        near = rng.choice([0.0, 0.02, 0.05])
        offsets = rng.uniform(near, near + rng.uniform(0.2, 0.5), (count, 1))
        return truth.points[:count] + offsets * truth.normals[:count]
    if kind == "far":
        points[:5] = rng.normal(size=points[:5].shape) * 1e6
    if kind == "blobs":
        centres = rng.uniform(0, 1, (rng.integers(3, 6), dims))
        return rng.choice(centres, count) + rng.normal(0, rng.uniform(0.05, 0.1), (count, dims))
    if kind == "leverage":
        points[:, :-1] += rng.choice([3, 10, 100]) * unit_vector(rng, dims - 1)
    return points


def make_scene(name, seed, n=2000, outliers=0.0, kind="uniform", noise=None, uneven=False):
    """A scene. `uneven` noise grows tenfold along the first coordinate."""
    rng = np.random.default_rng(seed)
    truth = MAKERS[name](rng, n)
    noise = noise or np.exp(rng.uniform(np.log(5e-4), np.log(5e-3)))
    along = truth.points[:, :1]
    scale = 0.2 + 1.8 * (along - along.min()) / np.ptp(along) if uneven else 1.0
    points = truth.points + truth.normals * scale * rng.normal(0, noise, (n, 1))
    count = round(outliers * n)
    points[:count] = clutter(rng, kind, truth, count)
    order = rng.permutation(n)
    truth = truth._replace(points=truth.points[order], normals=truth.normals[order])
    return Scene(truth, points[order], order >= count, noise)


# The largest share of outliers that each shape is meant to stand.
LIMITS = {
    "line3d": 0.9,
    "circle3d": 0.9,
    "sphere": 0.9,
    "ellipse": 0.8,
    "cylinder": 0.8,
    "cone": 0.7,
    "rectangle": 0.7,
    "torus": 0.5,
    "ellipsoid": 0.5,
}


def around(rng, direction, n, span=2 * np.pi):
    """Random unit vectors square to a direction."""
    angles = rng.uniform(0, span, n)
    return np.column_stack([np.cos(angles), np.sin(angles)]) @ np.linalg.svd(direction[None])[2][1:]


def ellipse(rng, n):
    center, major, angle = rng.uniform(0.4, 0.6, 2), rng.uniform(0.25, 0.4), rng.uniform(0.1, 3)
    axes, along = major * np.array([1, rng.uniform(0.3, 0.8)]), rng.uniform(0, 2 * np.pi, n)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    unit = np.column_stack([np.cos(along), np.sin(along)])
    normals = unit / axes / np.linalg.norm(unit / axes, axis=1, keepdims=True)
    params = {"center": center, "axes": axes, "angle": angle}
    return Truth("ellipse", center + unit * axes @ turn, normals @ turn, params)


def line3d(rng, n):
    direction = unit_vector(rng, 3)
    points = rng.uniform(0.4, 0.6, 3) + np.outer(rng.uniform(-0.5, 0.5, n), direction)
    return Truth("line3d", points, around(rng, direction, n), {"direction": direction})


def circle3d(rng, n):
    center, normal, radius = rng.uniform(0.4, 0.6, 3), unit_vector(rng, 3), rng.uniform(0.2, 0.4)
    outward, twist = around(rng, normal, n), rng.uniform(0, np.pi, (n, 1))
    normals = np.cos(twist) * outward + np.sin(twist) * normal
    params = {"center": center, "normal": normal, "radius": radius}
    return Truth("circle3d", center + radius * outward, normals, params)


def sphere(rng, n):
    center, radius = rng.uniform(0.4, 0.6, 3), rng.uniform(0.2, 0.4)
    normals = rng.normal(size=(n, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return Truth("sphere", center + radius * normals, normals, {"center": center, "radius": radius})


def cylinder(rng, n):
    direction, radius, half = unit_vector(rng, 3), rng.uniform(0.1, 0.3), rng.uniform(0.2, 0.5)
    normals = around(rng, direction, n)
    axis = rng.uniform(0.4, 0.6, 3) + np.outer(rng.uniform(-half, half, n), direction)
    params = {"direction": direction, "radius": radius}
    return Truth("cylinder", axis + radius * normals, normals, params)


def cone(rng, n):
    direction, angle = unit_vector(rng, 3) * rng.choice([-1, 1]), np.radians(rng.uniform(10, 40))
    apex, outward = rng.uniform(0.4, 0.6, 3) - 0.5 * direction, around(rng, direction, n)
    slant = rng.uniform(0.2, 0.9, (n, 1))
    points = apex + slant * (np.cos(angle) * direction + np.sin(angle) * outward)
    normals = np.cos(angle) * outward - np.sin(angle) * direction
    return Truth("cone", points, normals, {"apex": apex, "direction": direction, "angle": angle})


def rectangle(rng, n):
    center, length, angle = rng.uniform(0.4, 0.6, 2), rng.uniform(0.4, 0.7), rng.uniform(0.1, 3)
    size = length * np.array([1, rng.uniform(0.3, 0.8)])
    # Golden-ratio steps put points on every side, however few there are.
    along = (rng.random() + np.arange(n) * (5**0.5 - 1) / 2) % 1
    ends = np.cumsum([0, *size[::-1], *size[::-1]]) / (2 * size.sum())
    side = np.searchsorted(ends, along, side="right") - 1
    normals = np.array([(1.0, 0), (0, 1), (-1, 0), (0, -1)])[side]
    share = 2 * (along - ends[side]) / np.diff(ends)[side] - 1
    upright = (normals + share[:, None] * normals[:, ::-1] * (-1, 1)) * size / 2
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    params = {"center": center, "size": size, "angle": angle}
    return Truth("rectangle", center + upright @ turn, normals @ turn, params)


def torus(rng, n):
    center, normal, major = rng.uniform(0.4, 0.6, 3), unit_vector(rng, 3), rng.uniform(0.2, 0.3)
    minor, outward = major * rng.uniform(0.15, 0.6), around(rng, normal, n)
    twist = rng.uniform(0, 2 * np.pi, (n, 1))
    normals = np.cos(twist) * outward + np.sin(twist) * normal
    params = {"center": center, "normal": normal, "major": major, "minor": minor}
    return Truth("torus", center + major * outward + minor * normals, normals, params)


def ellipsoid(rng, n):
    center, major = rng.uniform(0.4, 0.6, 3), rng.uniform(0.3, 0.4)
    axes = major * np.array([1, rng.uniform(0.65, 0.85), rng.uniform(0.35, 0.55)])
    turn, unit = np.linalg.qr(rng.normal(size=(3, 3)))[0], rng.normal(size=(n, 3))
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    normals = unit / axes / np.linalg.norm(unit / axes, axis=1, keepdims=True)
    params = {"center": center, "axes": axes}
    return Truth("ellipsoid", center + unit * axes @ turn, normals @ turn, params)


def partial_scene(name, seed, seen, outliers, n=2000):
    """A share of a shape, as seen from one side, in clutter that fills the whole box."""
    scene = make_scene(name, seed, round(n / seen), noise=1e-3)
    exact, facing = scene.truth.points, scene.truth.points - scene.truth.points.mean(axis=0)
    if name in ("cylinder", "cone"):
        facing = np.cross(scene.truth.normals, scene.truth.params["direction"])
    rows, count = np.sort(np.argsort(facing @ -facing[0])[:n]), round(outliers * n)
    points = scene.points[rows]
    points[:count] = np.random.default_rng(seed).random(points[:count].shape)
    truth = scene.truth._replace(points=exact[rows], normals=scene.truth.normals[rows])
    return Scene(truth, points, np.arange(n) >= count, scene.noise)


MAKERS = {
    "line": line,
    "circle": circle,
    "plane": plane,
    "linear": linear,
    "quadratic": quadratic,
    "five columns": lambda rng, n: linear(rng, n, 5),
    **{f.__name__: f for f in (ellipse, line3d, circle3d, sphere, cylinder, cone)},
    **{f.__name__: f for f in (rectangle, torus, ellipsoid)},
}
