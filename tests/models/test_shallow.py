"""Round shapes of which so little is seen that the noise hides which way they bend."""

import numpy as np
import pytest
from scipy.optimize import least_squares

import steadfit as sf
from steadfit.models.shapes.by_name import SHAPES
from steadfit.models.shapes.shallow import bend_about_axis, bend_round
from steadfit.models.state import State

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.FitWarning")
NAMES = "circle", "sphere", "cylinder", "circle3d"


def patch(name, seed, bend, noise=0.1, size=100):
    rng = np.random.default_rng(seed)
    (u, v), (up, out) = rng.uniform(-1, 1, (2, size)), rng.normal(0, noise, (2, size))
    rise = bend * (u * u + v * v * (name == "sphere")) + up
    columns = {"circle": [u, rise], "circle3d": [u, rise, out]}.get(name, [u, rise, v])
    return np.column_stack(columns) @ np.linalg.qr(rng.normal(size=(len(columns),) * 2))[0]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("method", ["lsq", "huber", "auto"])
def test_a_nearly_flat_patch_has_a_fit(name, method):
    flat = {"circle": "line", "circle3d": "line3d"}.get(name, "plane")
    for seed in range(30):
        points = patch(name, seed, 0.02)
        fit = sf.fit(name, points, method=method)
        if method == "lsq":
            assert fit.rmse < sf.fit(flat, points, method="lsq").rmse


def test_a_fat_arc_has_the_minimum_that_scipy_finds_in_the_curvature():
    def distances(values, points):
        curvature, angle, offset = values
        normal = np.array([np.cos(angle), np.sin(angle)])
        moved = points - offset * normal
        power = curvature * (moved**2).sum(axis=1) - 2 * moved @ normal
        return power / (1 + np.sqrt(np.abs(1 + curvature * power)))

    for seed in range(20):
        points = patch("circle", seed, 0.02, noise=0.2)
        starts = [(0.0, angle, 0.0) for angle in range(3)]
        cost = min(least_squares(distances, s, args=(points,), method="lm").cost for s in starts)
        assert sf.fit("circle", points, method="lsq").rmse ** 2 * 50 <= cost * (1 + 1e-7)


@pytest.mark.parametrize("name", NAMES)
def test_a_step_in_curvature_changes_the_distances_as_their_derivatives_say(name):
    family, rng = SHAPES[name].family, np.random.default_rng(0)
    model, dims = family.kernels, family.kernels.dims
    params = np.append([3.0, 4.0, 0.5, 0.0, 0.0, 1.0][: model.size - 1], 5.0)
    points, delta = rng.uniform(-1, 1, (20, dims)), 1e-6 * rng.normal(size=model.dof)

    def evaluate(values):
        state = State(family, values, np.zeros(dims), np.ones(dims))
        return state.evaluate(points, None, derivatives=True)

    moved = np.empty(model.size)
    (bend_about_axis if model.size > 4 else bend_round)(model, params, delta, moved)
    *jacobian, before = evaluate(params)
    assert evaluate(moved)[-1] - before == pytest.approx(delta @ jacobian, abs=1e-9)
