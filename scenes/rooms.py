"""A made room with a known answer: 6 planes, 3 cylinders and 2 spheres, amid clutter."""

import numpy as np

from steadfit.models.shapes.cylinder import Cylinder
from steadfit.models.shapes.plane import Plane
from steadfit.models.shapes.sphere import Sphere

SIDES = np.array([8.0, 6.0, 3.0])


def _wall(rng, axis, level):
    def draw(count):
        points = rng.uniform(0, SIDES, (count, 3))
        points[:, axis] = level
        return points

    return Plane(np.eye(3)[axis], -level), SIDES.prod() / SIDES[axis], draw


def _pipe(rng, start, end, radius):
    start, axis = np.array(start, float), np.subtract(end, start)
    across = np.linalg.svd(axis[None])[2][1:]

    def draw(count):
        angles = rng.uniform(0, 2 * np.pi, count)
        ring = np.column_stack([np.cos(angles), np.sin(angles)]) @ across
        return start + np.outer(rng.uniform(0, 1, count), axis) + radius * ring

    return Cylinder(start, axis, radius), 2 * np.pi * radius * np.linalg.norm(axis), draw


def _ball(rng, center, radius):
    def draw(count):
        directions = rng.normal(size=(count, 3))
        return center + radius * directions / np.linalg.norm(directions, axis=1, keepdims=True)

    return Sphere(center, radius), 4 * np.pi * radius**2, draw


def make_room(seed, n=1_000_000, noise=0.005, clutter=0.2, scanner=None):
    """The points, each one's shape (-1 for clutter) and the shapes, evenly covered.

    From a `scanner` at some place, the noise grows and the density falls with the range.
    """
    rng = np.random.default_rng(seed)
    radii = rng.uniform([0.2, 0.1, 0.05, 0.3, 0.15], [0.4, 0.2, 0.1, 0.5, 0.25])
    parts = [_wall(rng, axis, level) for axis in range(3) for level in (0.0, SIDES[axis])]
    parts += [
        _pipe(rng, (2, 2, 0), (2, 2, 3), radii[0]),
        _pipe(rng, (0, 5.3, 2.5), (8, 5.3, 2.5), radii[1]),
        _pipe(rng, (5, 1, 0.2), (7, 2, 2.2), radii[2]),
        _ball(rng, np.array([4.5, 3.8, radii[3]]), radii[3]),
        _ball(rng, np.array([1.2, 4.2, 1.4]), radii[4]),
    ]
    models, areas, draws = zip(*parts, strict=True)
    drawn = round(n * (1 - clutter)) * (1 if scanner is None else 8)
    counts = rng.multinomial(drawn, np.divide(areas, sum(areas)))
    points = np.vstack([draw(count) for draw, count in zip(draws, counts, strict=True)])
    labels, spread = np.repeat(np.arange(len(parts)), counts), np.full((drawn, 1), noise)
    if scanner is not None:
        ranges = np.linalg.norm(points - scanner, axis=1)
        kept = np.argsort(rng.exponential(size=drawn) * ranges**2)[: drawn // 8]
        points, labels, spread = points[kept], labels[kept], noise * ranges[kept, None] / 3
    points += spread * rng.normal(size=points.shape)
    loose = n - len(points)
    points = np.vstack([points, rng.uniform(0, SIDES, (loose, 3))])
    order = rng.permutation(n)
    return points[order], np.append(labels, np.full(loose, -1))[order], models
