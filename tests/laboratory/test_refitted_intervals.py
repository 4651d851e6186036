"""Profile and bootstrap intervals, against their definitions."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import steadfit as sf
from scenes.laboratory import SHORT_SERIES, short_series

# Biochemical oxygen demand (Marske, 1967), as in Bates and Watts.
DAYS, DEMAND = np.array([1.0, 2, 3, 4, 5, 7]), np.array([8.3, 10.3, 19, 16, 15.6, 19.8])
RISE = "A*(1 - exp(-k*x))"


def rise(x, A, k):
    return A * (1 - np.exp(-k * np.array(x)))


def least_squares_at(k):
    shape = rise(DAYS, 1, k)
    return DEMAND @ DEMAND - (shape @ DEMAND) ** 2 / (shape @ shape)


@pytest.mark.parametrize("model", [RISE, rise])
@pytest.mark.parametrize("sigma", [None, 2.5])
def test_the_ends_are_where_the_test_rejects(model, sigma):
    fit = sf.fit(model, DAYS, DEMAND, method="lsq", sigma=sigma)
    reach = stats.chi2.ppf(0.9, 1) * 2.5**2 if sigma else stats.f.ppf(0.9, 1, 4) * fit.rss / 4
    ends = [
        optimize.brentq(lambda k: least_squares_at(k) - fit.rss - reach, *span)
        for span in ((0.01, 0.53), (0.53, 9))
    ]
    assert_allclose(fit.interval(0.9, method="profile")["k"], ends, rtol=5e-4)
    half_life = fit.derive("log(2)/k").interval(0.9, method="profile")
    assert_allclose(half_life, np.log(2) / ends[::-1], rtol=5e-4)


def test_it_is_the_default_on_few_points_and_is_kept():
    fit = sf.fit(RISE, DAYS, DEMAND)
    assert_allclose(list(fit.interval().values()), [(14.05, 38.46), (0.1314, 1.808)], rtol=1e-3)
    assert fit.interval(method="wald")["k"][0] < 0
    assert "by the profile likelihood" in str(fit)
    assert pickle.loads(pickle.dumps(fit)).interval(0.9) == fit.interval(0.9)
    assert sf.fit_many(RISE, DAYS, [DEMAND]).interval()["k"][1] == fit.interval()["k"][1]
    again = sf.Fit.from_json(fit.to_json())
    assert again.interval() == fit.interval()
    with pytest.raises(Exception, match="holds no rows"):
        again.interval(method="profile")


def test_an_end_may_be_a_bound_or_endless():
    fit = sf.fit(RISE, DAYS, DEMAND, method="lsq", bounds={"k": (0.2, 1)})
    assert fit.interval()["k"] == (0.2, 1)
    assert sf.fit(RISE, DAYS, DEMAND, method="lsq").interval(0.999)["k"][1] == np.inf


@pytest.mark.parametrize("rows", [12, 20_000])
def test_a_linear_model_has_its_plain_interval(rows):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=rows), rng.uniform(1, 3, rows)
    y = x + rng.normal(size=rows) / np.sqrt(weights)
    fit = sf.fit("poly2", x, y, method="lsq", weights=weights, fixed={"coef[0]": 0})
    plain, errors = np.array(fit.interval()["coef"]), fit.stderr["coef"].max()
    assert_allclose(fit.interval(method="profile")["coef"], plain, atol=1e-4 * errors)
    assert_allclose(fit.interval(method="bootstrap")["coef"], plain, atol=0.6 * errors)


def test_counts_have_the_likelihood_ratio_interval():
    counts = np.array([0.0, 2, 1, 0, 3])
    fit = sf.fit("poly0", range(5), counts, sigma="poisson", method="lsq")
    ends = np.ravel(fit.interval(method="profile")["coef"])
    ratios = 2 * (6 * np.log(1.2 / ends) + 5 * (ends - 1.2))
    assert_allclose(ratios, stats.chi2.ppf(0.95, 1), rtol=1e-3)


@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")
@pytest.mark.parametrize("name", ["hill", "exponential", "sine", "gaussian"])
def test_a_true_value_outside_the_interval_is_one_that_the_test_rejects(name):
    wrong = total = 0
    for seed in range(40):
        x, y, truth = short_series(name, seed)
        fit = sf.fit(name, x, y, method="lsq")
        reach = stats.f.ppf(0.95, 1, fit.degrees_of_freedom) * fit.scale**2
        for key, (lower, upper) in fit.interval().items():
            is_rejected = (
                sf.fit(name, x, y, method="lsq", fixed={key: truth[key]}).rss - fit.rss > reach
            )
            wrong += not (lower <= truth[key] <= upper or is_rejected)
            total += 1
    assert total == 40 * len(SHORT_SERIES[name][0])
    assert wrong <= 0.02 * total


def test_outliers_widen_neither_interval():
    x, rng = np.linspace(0, 8, 60), np.random.default_rng(0)
    y = rise(x, 20, 0.5) + rng.normal(0, 0.3, 60) + 15 * (np.arange(60) % 12 == 5)
    fit = sf.fit(RISE, x, y, method="tukey")
    for method in ("profile", "bootstrap"):
        found = fit.interval(method=method)["k"]
        assert_allclose(found, fit.interval(method="wald")["k"], atol=0.7 * fit.stderr["k"])


def test_a_shape_and_a_property_of_it():
    rng = np.random.default_rng(0)
    along = rng.uniform(0, 10, 100)
    fit = sf.fit(
        "line", np.column_stack([along, 1 + along]) + rng.normal(0, 0.1, (100, 2)), method="lsq"
    )
    value = fit.derive("c/b")
    for method in ("profile", "bootstrap"):
        assert_allclose(value.interval(method=method), value.interval(), atol=0.5 * value.stderr)


def test_bad_input():
    fit = sf.fit(RISE, DAYS, DEMAND)
    with pytest.raises(sf.InputError, match='"wald", "profile" or "bootstrap"'):
        fit.interval(method="minos")
    with pytest.raises(sf.InputError, match="level"):
        fit.interval(95, method="profile")
    with pytest.raises(sf.InputError, match="bootstrap"):
        sf.fit("linear", DAYS, DEMAND, method="quantile").interval(method="profile")
