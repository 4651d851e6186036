"""When a fit of a conic, a quadric or a flat is known to have no rival."""

import numpy as np
import pytest
from scipy import linalg, optimize

import steadfit as sf
from steadfit.models.shapes.by_name import SHAPES
from steadfit.models.shapes.uniqueness import APART, is_decisive, is_decisive_flat

NOISE = 1e-3
FLATS = {"line": (2, 1), "plane": (3, 2), "line3d": (3, 1)}  # dimensions of the space, and its own


def decides(name, points, noise=NOISE, weights=()):
    weights = np.array(weights, float)
    squares = noise**2 * (weights.sum() if weights.size else len(points))
    test = is_decisive_flat if name in FLATS else is_decisive
    return test(SHAPES[name].family.kernels, points.T.copy(), weights, squares)


def on_cylinder(angles, heights):
    points = np.column_stack([np.cos(angles), np.sin(angles), heights])
    return points + np.random.default_rng(1).normal(0, NOISE, points.shape)


def next_distance(points):
    """Taubin's distance of the second nearest quadric, as a generalised eigenvalue."""
    pairs = list(zip(*np.triu_indices(points.shape[1]), strict=True))

    def terms(p):
        return np.column_stack([p, *(p[:, j] * p[:, k] for j, k in pairs)])

    values = terms(points) - terms(points).mean(axis=0)
    slopes = np.vstack([terms(points + d) - terms(points - d) for d in np.eye(points.shape[1]) / 2])
    return np.sqrt(linalg.eigvalsh(values.T @ values, slopes.T @ slopes)[1])


@pytest.mark.parametrize(("name", "dims"), [("ellipse", 2), ("cylinder", 3), ("cone", 3)])
def test_the_next_quadric_sets_the_limit(name, dims):
    for points in np.random.default_rng(0).normal(size=(20, 40, dims)):
        limit = next_distance(points) / APART
        assert decides(name, points, 0.999 * limit)
        assert not decides(name, points, 1.001 * limit)


@pytest.mark.parametrize("name", FLATS)
def test_a_flat_is_decided_by_its_least_spread(name):
    dims, span = FLATS[name]
    for points in np.random.default_rng(0).normal(3, 1, (20, 40, dims)):
        limit = linalg.svdvals(points - points.mean(axis=0))[span - 1] / np.sqrt(40) / APART
        assert decides(name, points, 0.999 * limit)
        assert not decides(name, points, 1.001 * limit)


def test_a_fixed_radius_keeps_the_side_of_a_short_arc_that_fits_best():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        angles = rng.uniform(0, rng.choice([0.05, 0.2, 3]), 30)
        points = np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, NOISE, (30, 2))
        fit = sf.fit("circle", points, method="lsq", fixed={"radius": 1})
        costs = (
            optimize.least_squares(lambda c, p=points: np.hypot(*(p - c).T) - 1, start).cost
            for start in ([0, 0], 2 * points.mean(axis=0))
        )
        assert 15 * fit.rmse**2 <= 1.001 * min(costs)


def test_two_rings_or_a_few_lines_or_few_points_decide_nothing():
    angles, heights = np.random.default_rng(0).uniform(0, 6, (2, 60))
    whole = on_cylinder(angles, heights)
    assert decides("cylinder", whole)
    assert not decides("cylinder", on_cylinder(angles, heights > 3))
    assert not decides("cylinder", on_cylinder(angles // 2, heights))
    assert not decides("cylinder", whole[:15])
    assert not decides("cylinder", whole, weights=np.arange(60) < 15)
