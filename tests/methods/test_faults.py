"""A sensor's faults are set aside, and smooth misfits that resemble them are not."""

import numpy as np
import pytest

import steadfit as sf

# Least squares is the reference here, on data that contradict its errors.
pytestmark = pytest.mark.filterwarnings("ignore:The errors of least squares assume")
RNG = np.random.default_rng
NOISE = 0.05
CURVES = {
    "linear": lambda x: 1 + 0.6 * x,
    "poly2": lambda x: 1 + x - 0.05 * x * x,
    "exponential": lambda x: 1 + 9 * np.exp(-0.4 * x),
    "logistic": lambda x: 1 + 6 / (1 + np.exp(5 - x)),
    "gaussian": lambda x: 1 + 5 * np.exp(-0.5 * ((x - 4.5) / 1.2) ** 2),
    "power": lambda x: 0.2 * x**1.5,
}


def bell(x, width):
    return 5 * np.exp(-0.5 * ((x - 5) / width) ** 2)


def measure(model, size, seed):
    rng = RNG(seed)
    x = rng.uniform(0.3, 10, size)
    return x, rng.normal(CURVES[model](x), NOISE)


def assert_is_fit_to(fit, model, x, y, is_sound):
    sound = sf.fit(model, x[is_sound], y[is_sound], method="lsq")
    assert np.std(fit.predict(x[is_sound]) - sound.predict(x[is_sound])) < 0.3 * NOISE


@pytest.mark.parametrize("model", CURVES)
@pytest.mark.parametrize("size", [120, 5000])
@pytest.mark.parametrize("method", ["auto", "tukey"])
@pytest.mark.parametrize(("low", "high", "jump"), [(8.3, 10, 4), (8, 10, -3), (0, 1.5, 3)])
def test_a_run_behind_a_jump_is_set_aside(model, size, method, low, high, jump):
    for seed in range(3):
        x, y = measure(model, size, seed)
        is_sound = (x < low) | (x > high)
        y[~is_sound] += jump
        fit = sf.fit(model, x, y, method=method)
        assert_is_fit_to(fit, model, x, y, is_sound)
        assert not fit.inliers[~is_sound].any()
        assert fit.inliers[is_sound].mean() > 0.97


@pytest.mark.parametrize("model", ["linear", "exponential", "gaussian", "power"])
@pytest.mark.parametrize("size", [60, 5000])
def test_clipped_readings_do_not_pull(model, size):
    for seed in range(3):
        x, y = measure(model, size, seed)
        limit = np.quantile(y, 0.85)
        fit = sf.fit(model, x, np.minimum(y, limit))
        assert_is_fit_to(fit, model, x, y, y < limit)


@pytest.mark.parametrize("model", ["linear", "power"])
def test_readings_that_stick_do_not_pull(model):
    for seed in range(5):
        x, y = measure(model, 200, seed)
        y[x > 8] = CURVES[model](8.0)
        assert_is_fit_to(sf.fit(model, x, y), model, x, y, x <= 8)


MISFITS = {
    "a Lorentzian as a Gaussian": ("gaussian", lambda x: 5 / (1 + ((x - 5) / 0.6) ** 2)),
    "a Gaussian as a Lorentzian": ("lorentzian", lambda x: bell(x, 0.25)),
    "a skewed peak": ("gaussian", lambda x: bell(x, np.where(x < 5, 0.3, 0.45))),
    "two decays": ("exponential", lambda x: 5 * np.exp(-0.5 * x) + 1.5 * np.exp(-2.5 * x)),
    "a sine as a cubic": ("poly3", lambda x: 4 * np.sin(x / 2)),
    "a staircase": ("linear", lambda x: np.round(1.5 * x)),
}


@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")
@pytest.mark.parametrize("kind", MISFITS)
@pytest.mark.parametrize("size", [100, 1000])
def test_a_smooth_misfit_is_no_fault(kind, size):
    (model, curve), x = MISFITS[kind], np.linspace(0, 10, size)
    kept = [sf.fit(model, x, RNG(seed).normal(curve(x), 0.02)).n_inliers for seed in range(10)]
    assert np.mean(kept) >= 0.97 * size


def test_percentages_that_touch_both_limits_are_no_step():
    x = np.linspace(0, 10, 2000)
    for seed in range(10):
        y = np.clip(RNG(seed).normal(100 / (1 + np.exp(10 - 2 * x)), 3), 0, 100)
        assert sf.fit("logistic", x, y).params["slope"] == pytest.approx(2, rel=0.1)


def test_a_long_run_in_the_middle_is_one_fault():
    x = np.linspace(0, 10, 300)
    is_sound = (x < 4) | (x > 6.5)
    for seed in range(5):
        y = RNG(seed).normal(8 * np.exp(-0.2 * x) + 2 * ~is_sound, NOISE)
        assert_is_fit_to(sf.fit("exponential", x, y), "exponential", x, y, is_sound)


def daylight(x, rng):
    return np.clip(1 - ((x - 5) / 3.2) ** 2, 0, 1) ** 2 * rng.normal(100, 2, x.size)


LOOK_ALIKES = {
    "proportions": ("logistic", lambda x, rng: rng.binomial(20, 1 / (1 + np.exp(6 - 1.5 * x)))),
    "a step on a drift": ("logistic", lambda x, rng: rng.normal(0.15 * x + 4 * (x > 7), 0.03)),
    "a baseline of zeros": ("gaussian", daylight),
    "an exact baseline": ("gaussian", lambda x, rng: 5 + daylight(x, rng)),
    "counts from 0": ("logistic", lambda x, rng: rng.poisson(1000 * np.exp(-np.exp(4 - x)))),
}


@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")
@pytest.mark.parametrize("kind", LOOK_ALIKES)
@pytest.mark.parametrize("size", [60, 300])
def test_a_curves_own_steps_and_plateaus_are_no_fault(kind, size):
    (model, make), x = LOOK_ALIKES[kind], np.linspace(0, 10, size)
    for seed in range(30):
        y = make(x, RNG(seed))
        gap = sf.fit(model, x, y).predict(x) - sf.fit(model, x, y, method="lsq").predict(x)
        assert np.median(np.abs(gap)) < 0.01 * np.ptp(y)
        assert np.abs(gap[[0, -1]]).max() < 0.02 * np.ptp(y)


def share_like_lsq(model, x, make, within, seeds=40):
    def is_like(y):
        gap = sf.fit(model, x, y).predict(x) - sf.fit(model, x, y, method="lsq").predict(x)
        return np.abs(gap).max() < within

    return np.mean([is_like(make(RNG(seed))) for seed in range(seeds)])


@pytest.mark.parametrize(("model", "levels"), [("logistic", 20), ("exponential", 12)])
def test_replicates_that_share_an_error_are_no_jump(model, levels):
    x = np.repeat(np.linspace(0, 10, levels), 8)

    def make(rng):
        return rng.normal(CURVES[model](x), 0.04) + np.repeat(rng.normal(0, 0.15, levels), 8)

    assert share_like_lsq(model, x, make, 0.3) >= 0.95


@pytest.mark.parametrize("model", [sf.Fourier(5, 10.0), "poly5"], ids=["fourier", "poly5"])
def test_a_pliant_curve_keeps_a_real_step(model):
    x = np.linspace(0, 10, 400)
    assert share_like_lsq(model, x, lambda rng: rng.normal(1.0 * (x > 6.5), NOISE), 0.3, 10) == 1


@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")
@pytest.mark.parametrize(("size", "width"), [(50, 0.15), (20, 0.5), (30, 0.25)])
def test_a_narrow_peak_of_another_shape_keeps_its_top(size, width):
    x = np.linspace(0, 10, size)
    truth = 1 + 5 / (1 + ((x - 5.13) / width) ** 2)
    assert share_like_lsq("gaussian", x, lambda rng: rng.normal(truth, NOISE), 0.5) >= 0.9


def test_two_neighbouring_outliers_cost_no_plateau():
    x = np.linspace(0, 10, 60)
    for first in range(59):
        y = RNG(first).normal(1 + 5 / (1 + np.exp(8 - 2 * x)), NOISE)
        y[first : first + 2] += 1.2
        assert sf.fit("logistic", x, y).params["bottom"] == pytest.approx(1, abs=0.1)


def test_the_knee_of_a_clipped_curve_adds_no_bias():
    x = np.linspace(0, 10, 200_000)
    fit = sf.fit("exponential", x, np.minimum(RNG(0).normal(8 * np.exp(-0.3 * x), NOISE), 4))
    assert fit.params["amplitude"] == pytest.approx(8, abs=3 * fit.stderr["amplitude"])


def test_a_slipped_decimal_point_on_a_peak_is_an_outlier():
    x = np.linspace(0, 10, 41)
    y = RNG(0).normal(1 + bell(x, 1.2), NOISE)
    y[20] *= 10
    assert np.flatnonzero(~sf.fit("gaussian", x, y).inliers).tolist() == [20]


@pytest.mark.parametrize("ratio", [3, 10, 30])
@pytest.mark.parametrize("name", ["circle", "cylinder", "plane"])
def test_a_form_error_is_no_fault(name, ratio):
    for seed in range(5):
        rng = RNG(seed)
        (u, v), noise = rng.uniform(0, 1, (2, 600)), rng.normal(0, 0.003 / ratio, 600)
        radius, turn = 12.5 + 0.003 * np.cos(6 * np.pi * u) + noise, 2 * np.pi * u
        ring = [radius * np.cos(turn), radius * np.sin(turn)]
        bowed = [50 * u, 30 * v, 0.024 * (u - 0.5) ** 2 + noise]
        columns = {"circle": ring, "cylinder": [*ring, 30 * v], "plane": bowed}[name]
        assert sf.fit(name, np.column_stack(columns)).n_inliers == 600


@pytest.mark.parametrize("size", [5, 6, 7, 10, 30])
def test_one_wild_value_on_an_exact_line_is_set_aside(size):
    x = np.arange(size)
    for row in range(size):
        fit = sf.fit("linear", x, 1 + 2 * x + 500 * (x == row))
        assert fit.params == pytest.approx({"intercept": 1, "slope": 2})
        assert list(np.flatnonzero(~fit.inliers)) == [row]


@pytest.mark.parametrize("model", ["linear", "exponential"])
def test_gross_outliers_do_not_widen_the_errors(model):
    x, ratios = np.linspace(0, 1, 30), []
    truth, key = (200 * x, "slope") if model == "linear" else (200 * np.exp(-3 * x), "rate")
    for seed in range(20):
        rng = RNG(seed)
        is_wild = rng.permutation(30) < 2
        y = rng.normal(truth) + is_wild * rng.uniform(50, 200, 30)
        alone = sf.fit(model, x, y, where=~is_wild, method="lsq")
        ratios.append(sf.fit(model, x, y).stderr[key] / alone.stderr[key])
    assert np.median(ratios) == pytest.approx(1, abs=0.1)


def test_the_fuller_of_two_close_rims_is_found():
    radii = []
    for seed in range(40):
        rng = RNG(seed)
        turn, radius = rng.uniform(0, 2 * np.pi, 500), np.where(np.arange(500) < 300, 1, 0.9)
        rims = np.column_stack([radius * np.cos(turn), radius * np.sin(turn)])
        radii.append(sf.fit("circle", rng.normal(rims, 0.01)).model.radius)
    assert np.mean(np.abs(np.subtract(radii, 1)) < 0.003) >= 0.95


@pytest.mark.parametrize("name", ["circle", "sphere"])
def test_a_squashed_round_is_kept_whole(name):
    for seed in range(10):
        rng, axes = RNG(seed), [1.06, 1, 1][: 2 + (name == "sphere")]
        points = rng.normal(size=(600, len(axes)))
        points *= axes / np.linalg.norm(points, axis=1, keepdims=True)
        assert sf.fit(name, rng.normal(points, 0.002)).n_inliers == 600
