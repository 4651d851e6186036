"""The cylinders through five points and the cones through six."""

import numpy as np
import pytest

import steadfit as sf
from scenes.single import make_scene
from steadfit.models.shapes.by_name import SHAPES
from steadfit.models.shapes.quadrics import candidates
from steadfit.models.state import State


def distances(name, sample, points):
    """For each shape through the sample, the largest distance of the points from it."""
    family = SHAPES[name].family
    found = np.empty((12, family.kernels.size))
    count = candidates(family.kernels, np.ascontiguousarray(sample.T), found)
    states = (State(family, params, np.zeros(3), np.ones(3)) for params in found[:count])
    return np.array([np.abs(state.evaluate(points, None)[0]).max() for state in states])


@pytest.mark.parametrize(("name", "size"), [("cylinder", 5), ("cone", 6)])
def test_the_true_shape_is_nearly_always_among_them(name, size):
    truths = (make_scene(name, seed, 50).truth.points for seed in range(200))
    assert np.mean([(distances(name, p[:size], p) < 1e-6).any() for p in truths]) > 0.85


def test_every_cylinder_passes_through_its_sample():
    samples = np.random.default_rng(0).normal(size=(200, 5, 3))
    found = [distances("cylinder", sample, sample) for sample in samples]
    assert np.hstack(found).max() < 1e-7
    assert {len(one) for one in found} - {6} == {0, 2, 4}  # complex solutions come in pairs


@pytest.mark.parametrize(("name", "size"), [("cylinder", 5), ("cone", 6)])
def test_points_in_one_plane_give_no_shape_that_rounding_makes_fit_all(name, size):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        sample = rng.normal(size=(size, 2)) @ rng.normal(size=(2, 3))
        assert not (distances(name, sample, rng.normal(size=(9, 3))) < 1e-3).any()


@pytest.mark.parametrize("method", ["auto", "tukey"])
def test_one_layer_of_rounded_coordinates_is_no_cylinder(method):
    for seed in range(30):
        scene = make_scene("cylinder", seed, 1000, noise=0.002)
        fit = sf.fit("cylinder", np.round(scene.points / 0.04) * 0.04, method=method)
        assert fit.model.radius == pytest.approx(scene.truth.params["radius"], abs=0.004)
