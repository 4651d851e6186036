"""Penalised splines and segmented lines, against SciPy and exhaustive searches."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.interpolate import BSpline, make_smoothing_spline

import steadfit as sf
from steadfit.models.curves.splines import padded

METHODS = "auto", "lsq", "huber", "cauchy", "tukey", "ransac"
X = np.linspace(0, 10, 200)
WAVE = np.sin(X) + 0.1 * X
PIECES = np.interp(X, [0, 3, 6.5, 10], [0, 3, 2.5, 6])


def noisy(y, deviation=0.1, seed=0, outliers=False):
    rng = np.random.default_rng(seed)
    return y + rng.normal(0, deviation, y.size) + outliers * 3 * (rng.random(y.size) < 0.1)


def test_a_spline_is_scipys_and_goes_on_straight():
    knots, coef = np.array([0, 1, 1.5, 4, 10]), np.random.default_rng(0).normal(size=7)
    ours, theirs = sf.Spline(knots, coef=coef), BSpline(padded(knots), coef, 3)
    x = np.random.default_rng(1).permutation(X)
    assert ours.predict(x) == pytest.approx(theirs(x), abs=1e-13)
    expected = theirs([0, 10]) + theirs([0, 10], 1) * [-2, 3]
    assert ours.predict([-2, 13]) == pytest.approx(expected)


def test_with_a_knot_at_each_point_it_is_the_smoothing_spline():
    x, y, weights = X[::8], noisy(WAVE)[::8], 1.0 + np.arange(25) % 3
    fit = sf.fit(sf.Spline(x, smoothing=0.4), x, y, weights=weights, method="lsq")
    theirs = make_smoothing_spline(x, y, weights, lam=0.4**4 * weights.sum() / np.ptp(x))
    assert fit.predict(X[:190]) == pytest.approx(theirs(X[:190]), abs=1e-7)


def test_the_smoothness_follows_the_data_and_the_band_covers_the_truth():
    covered = []
    for seed in range(20):
        fit = sf.fit("spline", X, noisy(WAVE, seed=seed), method="lsq")
        lower, upper = fit.band(X)
        covered.append(np.mean((lower < WAVE) & (upper > WAVE)))
        assert fit.scale == pytest.approx(0.1, rel=0.2)
    assert 0.92 < np.mean(covered) < 0.995
    straight = sf.fit("spline", X, noisy(X), method="lsq")
    assert straight.degrees_of_freedom > 196
    x = np.linspace(0, 200, 3000)
    assert np.std(sf.fit("spline", x, noisy(np.sin(x)), method="lsq").predict(x) - np.sin(x)) < 0.03


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("spline", WAVE),
        ("gaussian + spline", WAVE / 2 + 2 * np.exp(-8 * (X - 4) ** 2)),
        ("sine + spline", WAVE / 2 + np.sin(9 * X)),
        ("segmented", PIECES),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_method_follows_the_curve_and_the_result_is_kept(name, truth, method):
    fit = sf.fit(name, X, noisy(truth, outliers=method != "lsq"), method=method)
    assert np.std(fit.predict(X) - truth) < 0.05
    for copy in (pickle.loads(pickle.dumps(fit)), sf.Fit.from_json(fit.to_json())):
        assert copy.model == fit.model
        assert np.array_equal(copy.band(X), fit.band(X))
        assert str(copy)


@pytest.mark.parametrize("name", ["spline", "segmented"])
def test_the_curve_moves_with_its_units(name):
    y = noisy(PIECES)
    moved = sf.fit(name, 1.7e9 + 3600 * X, 1e-9 * (y + 300), method="lsq").predict(1.7e9 + 3600 * X)
    assert moved / 1e-9 - 300 == pytest.approx(
        sf.fit(name, X, y, method="lsq").predict(X), abs=2e-3
    )


@pytest.mark.parametrize("seed", range(5))
def test_two_breaks_are_at_least_as_good_as_any_pair_on_a_grid(seed):
    x, y = X[::5], noisy(PIECES, 0.5, seed)[::5]

    def squares(breaks):
        design = np.column_stack([x**0, x, *(np.maximum(x - b, 0) for b in breaks)])
        return np.sum((y - design @ np.linalg.lstsq(design, y, rcond=None)[0]) ** 2)

    fit = sf.fit(sf.Segmented(2), x, y, method="lsq")
    assert fit.rss <= min(map(squares, itertools.combinations(x[1:-1], 2))) * (1 + 1e-6)


@pytest.mark.parametrize("count", range(5))
def test_the_number_of_breaks_is_found(count):
    corners = np.linspace(0, 10, count + 2)
    truth = np.interp(X, corners, np.arange(count + 2) % 2 * 2 + corners / 5)
    fits = [sf.fit("segmented", X, noisy(truth, seed=seed), method="lsq") for seed in range(8)]
    for fit in fits:
        assert fit.model.breaks == pytest.approx(corners[1:-1], abs=0.15)
    assert sf.Fit.from_json(fits[0].to_json()).model == fits[0].model


def test_exact_pieces_and_given_breaks():
    fit = sf.fit("segmented", X, PIECES)
    assert fit.model.breaks == pytest.approx([3, 6.5])
    assert fit.model.slopes == pytest.approx([1, -1 / 7, 1])
    assert sf.Segmented(**fit.params).predict(X) == pytest.approx(PIECES, abs=1e-9)
    y = noisy(PIECES)
    assert sf.fit("segmented", X, y, fixed={"breaks": [3, 6.5]}).stderr["breaks"].tolist() == [0, 0]
    assert sf.fit(sf.Segmented([2, 7]), X, y).model.breaks == pytest.approx([3, 6.5], abs=0.15)
    level = sf.fit(sf.Segmented(1), X, noisy(np.minimum(X, 4)), fixed={"slopes[1]": 0})
    assert level.model.breaks == pytest.approx([4], abs=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sf.Spline([3, 1]), "ascending"),
        (lambda: sf.Spline(1), "number of knots"),
        (lambda: sf.Spline(smoothing=-1), "positive length"),
        (lambda: sf.fit("spline + linear", X, WAVE), "one of them linear"),
        (lambda: sf.Segmented(-1), "number of breaks"),
        (lambda: sf.fit(sf.Segmented(3), X[:6], WAVE[:6]), "Too few points"),
    ],
)
def test_what_cannot_be_done_is_named(call, message):
    with pytest.raises(sf.InputError, match=message):
        call()
