"""Errors on scans whose neighbouring residuals are correlated."""

import numpy as np
import pytest

import steadfit as sf
from scenes.single import make_scene


def rippled(truth, rng):
    """The true points with a smooth random ripple, and as much white noise."""
    waves = rng.normal(0, 30, (truth.points.shape[1], 60))
    ripple = np.cos(truth.points @ waves + rng.uniform(0, 2 * np.pi, 60)).sum(axis=1) / 30**0.5
    return truth.points + 1e-3 * (ripple + rng.normal(size=ripple.size))[:, None] * truth.normals


@pytest.mark.parametrize(
    ("name", "count"), [("sphere", 3000), ("cylinder", 12_000), ("circle", 800)]
)
def test_block_errors_match_the_scatter_that_the_usual_ones_miss(name, count):
    rng, truth = np.random.default_rng(0), make_scene(name, 0, count).truth
    scans = [rippled(truth, rng) for _ in range(120)]
    fits = [sf.fit(name, points) for points in scans]
    scatter = np.std([fit.model.radius for fit in fits])
    assert np.median([fit.stderr["radius"] for fit in fits]) == pytest.approx(scatter, rel=0.35)
    assert sf.fit(name, scans[0], method="lsq").stderr["radius"] < 0.5 * scatter
    assert "block estimate" in str(fits[0])
    assert "block estimate" in str(sf.Fit.from_json(fits[0].to_json()))


@pytest.mark.parametrize("options", [{}, {"uneven": True}, {"outliers": 0.4}])
def test_independent_noise_raises_no_alarm(options):
    scenes = (make_scene("sphere", seed, 1000, **options) for seed in range(100))
    assert not any("block estimate" in str(scene.fit()) for scene in scenes)


def test_a_fixed_value_keeps_no_error():
    truth = make_scene("sphere", 0, 3000).truth
    points = rippled(truth, np.random.default_rng(0))
    fit = sf.fit("sphere", points, fixed={"radius": truth.params["radius"]})
    assert "block estimate" in str(fit)
    assert fit.stderr["radius"] == 0


@pytest.mark.parametrize("name", ["line", "circle", "ellipse", "plane", "line3d", "cone"])
@pytest.mark.parametrize("noise", [0.003, 0.03])
def test_cells_that_cut_through_the_noise_raise_no_alarm(name, noise):
    for seed in range(5):
        assert "block estimate" not in str(make_scene(name, seed, 10_000, noise=noise).fit())


def test_a_level_line_raises_no_alarm():
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.random(5000), rng.normal(0, 0.01, 5000)])
    assert "block estimate" not in str(sf.fit("line", points, fixed={"direction": (1, 0)}))
