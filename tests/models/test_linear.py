import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.linear_model import HuberRegressor

import steadfit as sf
from scenes import certified
from steadfit.sklearn import Regressor

SOLVERS = [sf.LeastSquares(name) for name in ("auto", "normal", "qr", "svd")]
METHODS = ["auto", "lsq", "huber", "cauchy", "tukey", "ransac", "hough"]
X = np.arange(0, 33, 4)
Y = np.array([394.33, 329.50, 291.00, 255.17, 229.33, 204.83, 179.00, 163.83, 150.33])
WORKED = [360.636667, -7.280625]


def values(fit):
    return np.hstack([*fit.params.values()])


@pytest.mark.parametrize("method", ["auto", *SOLVERS])
@pytest.mark.parametrize("model", ["linear", sf.Polynomial(1), sf.Basis([1, lambda x: x])])
def test_the_worked_example(model, method):
    fit = sf.fit(model, X, Y, method=method)
    assert_allclose(values(fit), WORKED, atol=1e-6)
    assert fit.n_inliers == 9


def test_the_worked_example_by_other_routes():
    assert_allclose(sf.solve(np.column_stack([np.ones(9), X]), Y).x, WORKED, atol=1e-6)
    regressor = Regressor().fit(X[:, None], Y)
    assert_allclose([regressor.intercept_, *regressor.coef_], WORKED, atol=1e-6)
    unit = sf.solve_homogeneous(np.column_stack([X, Y, np.ones(9)])).x
    assert_allclose(-unit, [0.0203588, 0.0027520, -0.9997890], atol=1e-7)
    line = sf.fit("line", np.column_stack([X, Y])).model
    assert -line.a / line.b == pytest.approx(-7.6364, abs=1e-4)
    k = np.arange(7)
    assert_allclose(values(sf.fit("linear", k + 1, k + 2, method="ransac")), [1, 1])
    assert [sf.ransac_trials(0.99, 0.5, s) for s in (2, 3, 4, 8)] == [17, 35, 72, 1177]


@pytest.mark.parametrize("method", SOLVERS)
@pytest.mark.parametrize("name", certified.NAMES)
def test_nist(name, method):
    data = certified.load(name)
    of_values, of_errors = certified.our_digits(*data, method)
    assert of_values >= 13
    assert of_errors >= 7


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", [float, "datetime64[s]", "datetime64[ns]"])
def test_timestamps(method, kind):
    k = np.arange(30)
    x = (1_800_000_000 + 60 * k).astype(float if kind is float else "datetime64[s]").astype(kind)
    assert sf.fit("linear", x, 4 + k / 2, method=method).params["slope"] == pytest.approx(1 / 120)


def test_a_cubic_in_timestamps_predicts_as_well_as_near_zero():
    k = np.arange(30)
    y = 4 + k / 2 + 0.01 * k**3 + 0.1 * np.sin(7 * k * k)
    far, near = sf.fit("poly3", 1.8e9 + 60 * k, y), sf.fit("poly3", k, y)
    assert_allclose(far.band(1.8e9 + 60 * k), near.band(k), rtol=1e-11)


def test_columns_of_very_different_size():
    k = np.arange(50)
    fit = sf.fit(
        "linear", np.column_stack([1e7 * np.cos(k), np.sin(k)]), 2 * np.cos(k) + 3 * np.sin(k)
    )
    assert_allclose(fit.params["slope"], [2e-7, 3], rtol=1e-13)


def test_chosen_powers():
    x = np.arange(1, 8)
    assert_allclose(values(sf.fit(sf.Basis([1, np.square]), x, 3 + 2 * x**2)), [3, 2])


def test_no_spare_points():
    fit = sf.fit("linear", [1, 3], [2, 7])
    assert fit.params["slope"] == 2.5
    assert np.isnan([*fit.stderr.values()]).all()


def test_no_spread_in_x():
    with pytest.raises(sf.FitError, match='"line"'):
        sf.fit("linear", [3] * 6, range(6))
    line = sf.fit("line", [(3, k) for k in range(6)]).model
    assert (line.b, -line.c / line.a) == pytest.approx((0, 3))


@pytest.mark.parametrize(
    "y", [[3, 5, 7, np.nan, 11, 13, 15], np.ma.masked_equal([3, 5, 7, 999, 11, 13, 15], 999)]
)
def test_a_missing_value(y):
    fit = sf.fit("linear", range(1, 8), y)
    assert_allclose(values(fit), [1, 2])
    assert fit.n_skipped == 1


def test_a_threshold_is_not_tied_to_the_spread_of_y():
    k = np.arange(40)
    fit = sf.fit("linear", k, 10 * k + 50 * (k >= 30))
    assert (fit.params["slope"], fit.n_inliers) == (pytest.approx(10), 30)


def test_outliers_far_out_in_x():
    k = np.arange(20)
    fit = sf.fit("linear", [*k, 100, 101, 102], [*(2 * k + 1 + 0.1 * np.sin(7 * k * k)), 0, 0, 0])
    assert fit.params["slope"] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("method", ["auto", "huber", "cauchy", "tukey", "ransac", "hough"])
def test_zero_robust_scale(method):
    y = [*(2 * np.arange(9) + 1), 100]
    assert_allclose(values(sf.fit("linear", range(10), y, method=method)), [1, 2], atol=1e-10)


@pytest.mark.parametrize("method", SOLVERS)
@pytest.mark.parametrize("shape", [(2, 3), (5, 20), (20, 60)])
def test_wide_data_give_the_minimum_norm(shape, method):
    rng = np.random.default_rng(shape)
    x, y = rng.normal(size=shape), rng.normal(size=shape[0])
    with pytest.warns(sf.FitWarning, match="minimum-norm"):
        fit = sf.fit("linear", x, y, method=method)
    assert_allclose(values(fit), np.linalg.pinv(sm.add_constant(x)) @ y, atol=1e-12)
    assert np.isnan(fit.stderr["slope"]).all()


@pytest.mark.filterwarnings("ignore::steadfit.errors.FitWarning")
@pytest.mark.parametrize("method", METHODS[:-1])
def test_wide_data_under_every_method_and_with_limits(method):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(20, 400)), rng.normal(size=20)
    limits = {"fixed": {"intercept": 1}, "bounds": {"slope": (0, None)}}
    fit = sf.fit("linear", x, y, method=method, **limits)
    assert_allclose(fit.predict(x), y, atol=1e-9)
    assert (fit.params["intercept"], fit.params["slope"].min()) == (1, 0)


@pytest.mark.parametrize("method", SOLVERS)
@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
def test_dependent_columns_share_their_slope_and_are_named(size, method):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(50, 3)), rng.normal(size=50)
    level, a, b, c = sm.OLS(y, sm.add_constant(x)).fit().params
    columns = np.column_stack([x * [size, 1, 1e-6], 2 * size * x[:, 0]])
    with pytest.warns(sf.FitWarning, match=r"determine slope\[0\], slope\[3\]:"):
        fit = sf.fit("linear", columns, y, method=method)
    expected = [level, 0.2 * a / size, b, 1e6 * c, 0.4 * a / size]
    assert_allclose(values(fit), expected, rtol=1e-9)
    assert_allclose(sf.solve(sm.add_constant(columns), y).x, expected, rtol=1e-9)
    assert np.isnan(fit.stderr["slope"]).tolist() == [True, False, False, True]


def test_columns_that_are_dependent_but_for_float32_rounding():
    x = np.random.default_rng(2).normal(size=(50, 3))
    with pytest.warns(sf.FitWarning, match="minimum-norm"):
        sf.fit("linear", np.column_stack([x[:, :2], x[:, 0] + x[:, 1]]).astype("f4"), x[:, 2])


def test_the_normal_equations_see_one_dependence_among_hundreds_of_columns():
    rng = np.random.default_rng(0)
    x = np.eye(200)[np.append(np.arange(200), rng.integers(0, 200, 1000))]
    with pytest.warns(sf.FitWarning, match="minimum-norm"):
        sf.fit("linear", x, rng.normal(size=1200), method=sf.LeastSquares("normal"))


def contaminated(seed, n=300):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 4))
    return x, 1 + x @ [2, -1, 0.5, 0] + rng.standard_t(2, n) + 20 * (rng.random(n) < 0.1)


LOSSES = {
    "huber": lambda r, c: np.where(abs(r) < c, r * r / 2, c * (abs(r) - c / 2)).sum(),
    "cauchy": lambda r, c: np.log1p((r / c) ** 2).sum(),
    "tukey": lambda r, c: (1 - np.maximum(1 - (r / c) ** 2, 0) ** 3).sum(),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", LOSSES)
def test_robust_objectives_are_no_worse_than_the_peers(name, seed):
    x, y = contaminated(seed)
    design, peers = sm.add_constant(x), []
    if name != "cauchy":
        norm = sm.robust.norms.HuberT() if name == "huber" else sm.robust.norms.TukeyBiweight()
        theirs = sm.RLM(y, design, norm).fit(tol=1e-12)
        peers.append((theirs.params, theirs.scale * (1.345 if name == "huber" else 4.685)))
    if name != "tukey":
        settings = {"loss": name, "f_scale": 1.5, "xtol": 1e-14, "ftol": 1e-14}
        peers.append(
            (optimize.least_squares(lambda b: y - design @ b, np.zeros(5), **settings).x, 1.5)
        )
    if name == "huber":
        theirs = HuberRegressor(alpha=0, tol=1e-10).fit(x, y)
        peers.append((np.append(theirs.intercept_, theirs.coef_), 1.35 * theirs.scale_))
    for found, constant in peers:
        method = {"huber": sf.Huber, "cauchy": sf.Cauchy, "tukey": sf.Tukey}[name](constant)
        ours = LOSSES[name](sf.fit("linear", x, y, method=method).residuals(x, y), constant)
        assert ours <= LOSSES[name](y - design @ found, constant) * (1 + 1e-12)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("huber", [-41.0265, 0.8294, 0.9261, -0.1278]),
        ("tukey", [-41.5246, 0.9389, 0.5796, -0.1129]),
    ],
)
def test_stackloss(method, expected):
    data = sm.datasets.stackloss.load()
    assert_allclose(
        values(sf.fit("linear", data.exog, data.endog, method=method)), expected, atol=2e-3
    )


@pytest.mark.parametrize("degree", [0, 3, 9])
def test_a_polynomial_matches_numpy(degree):
    rng = np.random.default_rng(degree)
    x, y, weights = rng.uniform(-1, 2, 80), rng.normal(size=80), rng.uniform(0.5, 2, 80)
    fit = sf.fit(sf.Polynomial(degree), x, y, method="lsq", weights=weights)
    coef, covariance = np.polyfit(x, y, degree, w=weights**0.5, cov=True)
    assert_allclose(fit.params["coef"], coef[::-1], rtol=1e-8)
    assert_allclose(fit.covariance, covariance[::-1, ::-1], rtol=1e-6)
    assert_allclose(sf.Polynomial(degree, coef[::-1]).predict(x), np.polyval(coef, x), atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_bounds_match_scipy(seed):
    x, y = contaminated(seed, 40)
    lower, upper = np.array([-np.inf, 0, -0.5, 1, 0]), np.array([2, 1, 9, 9, np.inf])
    bounds = {"intercept": (None, 2), "slope": (lower[1:], upper[1:])}
    theirs = optimize.lsq_linear(sm.add_constant(x), y, (lower, upper), "bvls").x
    assert_allclose(values(sf.fit("linear", x, y, method="lsq", bounds=bounds)), theirs, atol=1e-10)
