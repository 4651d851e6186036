import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import steadfit as sf

X = np.linspace(1, 9, 25)
NOISE = np.random.default_rng(0).normal(size=25)
Y = 3 + 2 * X + NOISE


@pytest.fixture(scope="module")
def straight():
    return sf.fit("linear", X, Y, method="lsq")


@pytest.fixture(scope="module")
def ols():
    return sm.OLS(Y, sm.add_constant(X)).fit()


@pytest.fixture(scope="module")
def arc():
    angles = np.linspace(0, 0.5, 25)
    points = (10 + 0.15 * NOISE)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return sf.fit("circle", points, method="lsq")


def test_intervals_and_bands_match_statsmodels(straight, ols):
    assert_allclose(list(straight.interval(0.9).values()), ols.conf_int(0.1))
    at = np.array([-3.0, 4, 20])
    theirs = ols.get_prediction(sm.add_constant(at))
    assert_allclose(np.transpose(straight.band(at)), theirs.conf_int())
    assert_allclose(np.transpose(straight.band(at, 0.8, "prediction")), theirs.conf_int(True, 0.2))


def test_a_positive_parameter_has_a_positive_interval(arc):
    radius, error = arc.params["radius"], arc.stderr["radius"]
    lower, upper = arc.interval(1 - 1e-12)["radius"]
    reach = stats.t.isf(0.5e-12, 22) * error
    assert radius - reach < 0 < lower
    assert_allclose(
        np.log([lower, upper]), np.log(radius) + np.array([-1, 1]) * reach / radius, 1e-4
    )


def test_an_interval_stops_at_a_bound(straight):
    slope = straight.params["slope"]
    bounded = sf.fit("linear", X, Y, method="lsq", bounds={"slope": (None, slope + 0.01)})
    expected = straight.interval()["slope"][0], slope + 0.01
    for fit in (bounded, sf.Fit.from_json(bounded.to_json())):
        assert fit.interval()["slope"] == pytest.approx(expected)
        assert fit.derive("slope").interval() == pytest.approx(expected)


def test_criteria_differ_between_models_as_in_statsmodels(straight, ols):
    cubic = sf.fit("poly3", X, Y, method="lsq")
    theirs = sm.OLS(Y, np.vander(X, 4)).fit()
    assert cubic.aic - straight.aic == pytest.approx(theirs.aic - ols.aic)
    assert cubic.bic - straight.bic == pytest.approx(theirs.bic - ols.bic)
    assert straight.aic == pytest.approx(25 * np.log(ols.ssr / 25) + 4)
    assert straight.chi_square is None


@pytest.mark.parametrize("sigma", [0.7, np.linspace(0.5, 2, 25)])
def test_chi_square(sigma):
    fit = sf.fit("linear", X, Y, method="lsq", sigma=sigma, fixed={"intercept": 3})
    assert fit.chi_square == pytest.approx(np.sum((fit.residuals(X, Y) / sigma) ** 2))
    assert fit.aic == pytest.approx(fit.chi_square + 2)
    assert fit.degrees_of_freedom == 24


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.filterwarnings("ignore:The errors of least squares")  # the model is wrong on purpose
def test_setting_points_aside_does_not_win_the_criterion(unit):
    x = np.linspace(0, 10, 60)
    y = x + 3 * np.maximum(x - 6, 0) ** 2 + 0.1 * np.random.default_rng(1).normal(size=60)
    partial = sf.fit("linear", x, unit * y, method=sf.Ransac(0.3 * unit))
    whole = sf.fit("poly9", x, unit * y, method="lsq")
    assert partial.scale < 1.5 * whole.scale
    assert whole.bic < partial.bic - 50


def test_a_linear_combination_matches_a_contrast(straight, ols):
    found, theirs = straight.derive("at4 = intercept + 4*slope"), ols.t_test([1, 4])
    assert found.name == "at4"
    assert tuple(found) == pytest.approx((theirs.effect.item(), theirs.sd.item()))
    assert found.interval(0.99) == pytest.approx(theirs.conf_int(0.01)[0])
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


def test_a_function_of_one_parameter_maps_its_interval(arc):
    lower, upper = arc.interval()["radius"]
    assert arc.derive("2*radius").interval() == pytest.approx((2 * lower, 2 * upper))
    assert arc.derive("1/radius").interval() == pytest.approx((1 / upper, 1 / lower))
    assert arc.derive("center[1]").stderr == pytest.approx(arc.stderr["center"][1])


def test_an_interval_across_a_pole_or_a_turn():
    flat = sf.fit("linear", X, NOISE, method="lsq")
    assert flat.derive("1/slope").interval() == (-np.inf, np.inf)
    assert flat.derive("slope^2").interval()[0] < 0.05 * flat.stderr["slope"] ** 2


def test_a_line_offers_its_coefficients():
    fit = sf.fit("line", np.column_stack([X, Y]), method="lsq")
    expected = tuple(fit.derive("direction[1]/direction[0]"))
    assert tuple(fit.derive("-a/b")) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("2*radus", "Did you mean 'radius'"),
        ("center", r"center\[0\]"),
        ("__import__('os')", "position"),
        ("log(-radius)", "undefined"),
        (2, "text"),
    ],
)
def test_derive_refuses(arc, text, words):
    with pytest.raises(sf.InputError, match=words):
        arc.derive(text)


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
def test_inverting_a_line_gives_fiellers_interval(straight, ols, kind):
    (a, b), c, t2 = ols.params, ols.cov_params(), stats.t.ppf(0.975, 23) ** 2
    extra = ols.scale * (kind == "prediction")
    levels = np.array([-50, 10, 1e4])
    found = sf.Fit.from_json(straight.to_json()).invert(levels, kind=kind)
    x = (levels - a) / b
    assert_allclose(found.value, x)
    assert_allclose(found.stderr, np.sqrt(extra + c[0, 0] + 2 * x * c[0, 1] + x * x * c[1, 1]) / b)
    for gap, ends in zip(levels - a, np.transpose(found.interval()), strict=True):
        square = (
            b * b - t2 * c[1, 1],
            -2 * (gap * b + t2 * c[0, 1]),
            gap**2 - t2 * (c[0, 0] + extra),
        )
        assert_allclose(ends, np.sort(np.roots(square)))


def test_inverting_a_curve_that_turns():
    fit = sf.fit("poly2", X, (X - 4) ** 2, method="lsq")
    with pytest.raises(sf.InputError, match=r"more than once, at x = 2, 6\. .*within"):
        fit.invert(4)
    assert float(fit.invert(4, within=(None, 4))) == pytest.approx(2)
    assert float(fit.invert(16)) == pytest.approx(8)  # the other crossing is outside the data
    assert float(fit.invert(25)) == pytest.approx(9)  # the very end of the data
    with pytest.raises(sf.InputError, match="does not reach -1"):
        fit.invert(-1)
    with pytest.warns(sf.FitWarning, match="does not reach"):
        assert_allclose(fit.invert([-1, 16]).value, [np.nan, 8])


def test_inverting_timestamps():
    k = np.arange(30)
    fit = sf.fit("linear", 1.8e9 + 60 * k, 4 + k / 2 + 0.01 * (-1) ** k)
    plain = sf.fit("linear", k, 4 + k / 2 + 0.01 * (-1) ** k).invert(9)
    assert fit.invert(9).value - 1.8e9 == pytest.approx(60 * plain.value)
    assert fit.invert(9).stderr == pytest.approx(60 * plain.stderr)


def test_a_slope_in_doubt_leaves_the_inverse_unbounded():
    flat = sf.fit("linear", X, NOISE, method="lsq")
    assert flat.invert(NOISE.mean()).interval() == (-np.inf, np.inf)


def test_invert_refuses(arc, straight):
    with pytest.raises(sf.InputError, match="for curves"):
        arc.invert(1)
    with pytest.raises(sf.InputError, match="one column"):
        sf.fit("linear", np.column_stack([X, NOISE]), Y).invert(1)
    with pytest.raises(sf.InputError, match="low, high"):
        straight.invert(1, within=(3, 2))


def test_inverting_a_dose_response_at_half_height_gives_its_midpoint():
    dose = np.geomspace(1e-9, 1e-3, 25)
    y = 1 / (1 + (2e-6 / dose) ** 1.5) + 0.03 * NOISE
    fit = sf.fit("hill", dose, y, fixed={"bottom": 0, "top": 1}, method="lsq")
    found = fit.invert(0.5)
    assert_allclose(tuple(found), [fit.params["midpoint"], fit.stderr["midpoint"]], rtol=1e-5)
    assert_allclose(found.interval(), fit.interval()["midpoint"], rtol=0.03)
    for level in (1.0, 1.5):  # the plateau is approached, but never reached
        with pytest.raises(sf.InputError, match="does not reach"):
            fit.invert(level)


def test_a_pole_is_no_crossing():
    x = X + 0.01
    fit = sf.fit("a/(x - b)", x, 2 / (x - 4.5), start={"a": 2, "b": 4.5}, method="lsq")
    assert float(fit.invert(1)) == pytest.approx(6.5)
    with pytest.raises(sf.InputError, match="does not reach"):
        fit.invert(0)


@pytest.mark.filterwarnings("ignore:The errors of least squares")
def test_only_a_pointwise_function_can_be_inverted():
    fit = sf.fit(lambda x, a: a * np.asarray(x, float) ** 2, X, 3 * X**2, method="lsq")
    assert float(fit.invert(12)) == pytest.approx(2)
    with pytest.raises(sf.InputError, match="depends on the others"):
        sf.fit(lambda x, a: a * (x - x[0]), X, Y, method="lsq").invert(3)


def test_a_parameter_with_no_effect_spoils_only_what_names_it():
    k = np.arange(10)
    with pytest.warns(sf.FitWarning, match="determine b"):
        fit = sf.fit("a*x + 0*b", k, 3 * k + 0.1 * (-1) ** k, method="lsq")
    assert fit.derive("2*a").stderr == pytest.approx(2 * fit.stderr["a"])
    assert np.isnan([fit.derive("a + b").stderr, *fit.derive("a + b").interval()]).all()
    assert np.subtract(*fit.band(5.0)) < 0
