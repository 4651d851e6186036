"""A flat does not pass for a round shape while there is one beside it."""

import numpy as np
import pytest

import steadfit as sf
from scenes.single import make_scene
from steadfit.io import read


def in_a_corner(name, flats, noise, clutter=200):
    """A shape of 500 points before walls of 1,500 each."""
    scene, rng = make_scene(name, 0, 500, noise=noise or 1e-300), np.random.default_rng(1)
    dims = scene.points.shape[1]
    walls = rng.uniform(-0.5, 1.5, (flats, 1500, dims))
    for k in range(flats):
        walls[k, :, k] = -0.5 + noise * rng.normal(size=1500)
    return scene, np.vstack([scene.points, *walls, rng.uniform(0, 1, (clutter, dims))])


@pytest.mark.parametrize("name", ["circle", "sphere", "cylinder", "cone"])
@pytest.mark.parametrize(("flats", "noise", "clutter"), [(1, 2e-3, 200), (2, 2e-3, 0), (1, 0, 0)])
def test_the_round_shape_is_found_beside_larger_flats(name, flats, noise, clutter):
    scene, points = in_a_corner(name, flats, noise, clutter)
    points[-1] = np.nan
    fit = sf.fit(name, points)
    assert np.abs(fit.residuals(scene.truth.points)).max() < noise + 1e-9
    assert (fit.n, fit.n_skipped) == (len(points) - 1, 1)
    assert np.array_equal(fit.inliers, np.abs(fit.residuals(points)) <= fit.threshold)
    assert fit.inliers[:500].mean() > 0.98
    assert fit.form_error == pytest.approx(np.ptp(fit.residuals(points[:-1])))


def test_a_shallow_arc_in_clutter_is_kept():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 1000)
    points = np.column_stack([x, 0.5 + (x - 0.5) ** 2 / 40 + rng.normal(0, 0.003, 1000)])
    points[:400] = rng.uniform(0, 1, (400, 2))
    assert sf.fit("circle", points).model.radius == pytest.approx(20, rel=0.2)


def test_a_mug_on_a_table(reference_data):
    (path,) = (reference_data / "clouds").glob("*mug*")
    fit = sf.fit("cylinder", np.asarray(read(path))[:, :3])
    assert fit.model.radius == pytest.approx(0.04, abs=0.003)
