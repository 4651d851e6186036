"""Huber's brief search for a start must end where the full search does."""

import numpy as np
import pytest

import steadfit as sf
from scenes.shape_grid import SHAPES
from scenes.single import make_scene
from steadfit.search.basin import TRIALS


@pytest.mark.parametrize("name", [name for name in SHAPES if name != "circle3d"])
@pytest.mark.parametrize("size", [40, 500])
def test_the_brief_search_ends_at_the_same_minimum(name, size):
    for seed in range(5):
        scene = make_scene(name, seed, size, 0.1)
        brief = sf.fit(name, scene.points, method="huber")
        first = next(iter(brief.params))
        full = sf.fit(name, scene.points, method="huber", start={first: brief.params[first]})
        assert brief.n_trials <= TRIALS
        gap = brief.residuals(scene.truth.points) - full.residuals(scene.truth.points)
        assert np.abs(gap).max() < 1e-3 * scene.noise


def test_two_rings_get_the_full_search():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 60)
    points = np.column_stack([np.cos(angles), np.sin(angles), np.arange(60) % 2])
    fit = sf.fit("cylinder", points + rng.normal(0, 1e-3, points.shape), method="huber")
    assert fit.n_trials > TRIALS
    assert fit.model.radius == pytest.approx(1, abs=1e-3)
