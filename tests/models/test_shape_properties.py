"""What must hold for every shape under every method, on seeded random input."""

import json
import pickle

import numpy as np
import pytest
from scipy.stats import special_ortho_group

import steadfit as sf
from scenes.shape_grid import OUTLIERS, hopeless_inputs, methods_of
from scenes.single import make_scene
from steadfit.models.shapes.by_name import SHAPES

GRID = [(name, method) for name in SHAPES for method in methods_of(name)]
SEEDS = range(4)
# How far apart, in noise deviations, two fits of the same problem may end. A smooth objective has
# one minimum; a consensus may settle on slightly different sets of points.
AGREEMENT = {"lsq": 1e-5, "huber": 1e-3, "cauchy": 1e-3, "tukey": 1e-3}
LOOSE = 0.15


def scene_for(name, method, seed):
    count = (60, 300, 700, 1500)[seed % 4]
    return make_scene(name, seed, count, OUTLIERS[method], noise=0.002)


def gap(first, second):
    """The RMS difference between two sets of residuals, whose sign is a convention."""
    return min(np.sqrt(np.mean((first - sign * second) ** 2)) for sign in (1, -1))


@pytest.mark.parametrize(("name", "method"), GRID)
def test_the_fit_moves_turns_and_scales_with_the_data(name, method):
    for seed in SEEDS:
        scene, rng = scene_for(name, method, seed), np.random.default_rng(seed)
        dims, unit = scene.points.shape[1], 10 ** rng.uniform(-9, 9)
        turn = special_ortho_group.rvs(dims, random_state=rng) * [rng.choice([-1, 1]), 1, 1][:dims]
        origin = rng.normal(size=dims) * 10 ** rng.uniform(0, 4)
        points, exact = (unit * (p @ turn + origin) for p in (scene.points, scene.truth.points))
        here, there = scene.fit(method=method), sf.fit(name, points, method=method)
        apart = gap(here.residuals(scene.truth.points), there.residuals(exact) / unit)
        assert apart < AGREEMENT.get(method, LOOSE) * scene.noise
        assert there.scale / unit == pytest.approx(here.scale, rel=AGREEMENT.get(method, LOOSE))


@pytest.mark.parametrize(("name", "method"), GRID)
def test_layout_and_threads_change_nothing_and_the_input_is_left_alone(name, method):
    points = scene_for(name, method, 1).points.astype(np.float32)
    points.flags.writeable = False
    plain = sf.fit(name, points.astype(float), method=method)
    for form in (points, np.asfortranarray(points), np.repeat(points, 2, axis=1)[:, ::2]):
        other = sf.fit(name, form, method=method, threads=1)
        assert other.model == plain.model
        assert np.array_equal(other.inliers, plain.inliers)


@pytest.mark.parametrize("name", SHAPES)
def test_a_weight_is_a_count_of_repeats(name):
    for seed in SEEDS:
        points = make_scene(name, seed, 40, noise=0.01).points
        counts = np.random.default_rng(seed).integers(0, 4, len(points))
        weighted = sf.fit(name, points, method="lsq", weights=counts)
        repeated = sf.fit(name, np.repeat(points, counts, axis=0), method="lsq")
        for key, value in repeated.params.items():
            assert weighted.params[key] == pytest.approx(value, abs=1e-7)


@pytest.mark.parametrize(("name", "method"), GRID)
def test_the_result_agrees_with_itself_and_survives_storage(name, method):
    for seed in SEEDS:
        points = scene_for(name, method, seed).points
        points[seed] = np.nan
        fit = sf.fit(name, points, method=method)
        distances = fit.model.residuals(points)
        assert fit.residuals(points) == pytest.approx(distances, abs=1e-12, nan_ok=True)
        if "noise varies" not in str(fit):
            assert np.array_equal(fit.inliers, np.abs(distances) <= fit.threshold)
        assert (fit.n, fit.n_skipped, fit.n_inliers) == (len(points) - 1, 1, fit.inliers.sum())
        assert fit.rmse == pytest.approx(np.sqrt(np.mean(distances[fit.inliers] ** 2)))
        assert fit.form_error == pytest.approx(np.nanmax(distances) - np.nanmin(distances))
        json.loads(fit.to_json(), parse_constant=pytest.fail)
        for stored in (sf.Fit.from_json(fit.to_json()), pickle.loads(pickle.dumps(fit))):
            assert stored.model == fit.model
            assert stored.to_json() == fit.to_json()
            assert np.array_equal(stored.covariance, fit.covariance)
            assert np.array_equal(stored.residuals(points), fit.residuals(points), equal_nan=True)


def odd_input(name, rng):
    """Points and options such as no one would mean."""
    count = int(rng.choice([0, 1, 2, 3, 4, 5, 6, 7, 9, 14, 30, 80]))
    shape = make_scene(name, int(rng.integers(99)), max(count, 2)).points[:count]
    sources = [shape, shape, shape, *(p for _, p in hopeless_inputs(shape.shape[1], count))]
    points = sources[rng.integers(len(sources))].copy()
    options, some = {"seed": int(rng.integers(99))}, rng.random(count) < rng.choice([0.1, 0.6])
    with np.errstate(all="ignore"):
        if rng.random() < 0.25:
            points[some] = points[:1]
        if rng.random() < 0.25:
            points[some, -1] = rng.choice([np.nan, np.inf, 1e308, -1e160, 1e20, 5e-324])
        if rng.random() < 0.25:
            points += rng.choice([1e8, 1e15, 1e20])
        if rng.random() < 0.3:
            points *= rng.choice([1e-320, 1e-300, 1e-160, 1e-30, 1e30, 1e160, 1e300])
    if rng.random() < 0.25:
        key = str(rng.choice(["weights", "sigma"]))
        options[key] = np.where(some, rng.choice([0, 1e-300, 1e-20, 1e20, 1e300]), 1.0)
    if rng.random() < 0.15:
        options["normals"] = np.round(rng.normal(size=points.shape))
    if rng.random() < 0.2:
        key, value = list(make_scene(name, 0, 2).truth.params.items())[rng.integers(-1, 1)]
        options["fixed"] = {key: value}
    return points, options


def check_result(name, fit, points):
    assert all(np.isfinite(value).all() for value in fit.params.values())
    assert not any((np.asarray(error) < 0).any() for error in fit.stderr.values())
    assert fit.n_inliers == fit.inliers.sum() <= fit.n <= len(points)
    assert sf.Fit.from_json(fit.to_json()).model == fit.model
    assert name in str(fit)


@pytest.mark.filterwarnings("error", "ignore::steadfit.FitWarning", "ignore:overflow")
@pytest.mark.parametrize(("name", "method"), GRID + [(name, "minzone") for name in SHAPES])
def test_any_input_gives_a_finite_result_or_one_of_our_errors(name, method):
    for seed in range(8 if method == "minzone" else 30):
        points, options = odd_input(name, np.random.default_rng([seed, *(name + method).encode()]))
        try:
            fit = sf.fit(name, points, method=method, **options)
        except (sf.InputError, sf.FitError):
            continue
        check_result(name, fit, points)


@pytest.mark.parametrize(("name", "method"), GRID)
def test_odd_input_that_still_shows_the_shape_is_always_fitted(name, method):
    scene = make_scene(name, 0, 200, noise=0.002)
    some = np.arange(200) % 10 == 0
    for unit, spoilt, weight in ((1e-30, np.nan, 1e-20), (1e30, np.inf, 1e20), (1.0, 1e20, 1.0)):
        points = unit * np.where(some[:, None], spoilt, scene.points)
        weights = np.where(some & np.isfinite(spoilt), 0.0, weight)
        fit = sf.fit(name, points, method=method, weights=weights)
        check_result(name, fit, points)
        assert fit.n == 180
        assert np.abs(fit.residuals(unit * scene.truth.points)).max() < 2 * unit * scene.noise
