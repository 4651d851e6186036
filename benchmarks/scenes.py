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


MAKERS = {
    "line": line,
    "circle": circle,
    "plane": plane,
    "linear": linear,
    "quadratic": quadratic,
    "five columns": lambda rng, n: linear(rng, n, 5),
}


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
