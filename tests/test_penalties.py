import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.linear_model import ElasticNet, Ridge

import steadfit as sf

SHAPES = [(120, 6), (24, 15), (40, 300)]  # by passes; on all columns; on working sets or the dual
METHODS = ["auto", "lsq", "huber", "cauchy", "tukey", "ransac"]


def scene(n, p, seed=0, outliers=0, correlation=0.0):
    rng = np.random.default_rng([n, p, seed])
    x = 3 + rng.normal(size=(n, p)) * (1 - correlation) ** 0.5
    x += correlation**0.5 * rng.normal(size=(n, 1))
    y = 5 + x[:, :3] @ [3, -2, 1.5][:p] + 0.3 * rng.normal(size=n)
    y[:outliers] += rng.uniform(40, 80, outliers)
    return x, y


def half_slope(fit, r):
    """Half the derivative by r of the objective that the manual gives for the method."""
    method = fit.method
    if method.name == "huber":
        return np.clip(r, -method.delta, method.delta) / 2
    if method.name == "cauchy":
        return r / (method.scale**2 + r**2)
    if method.name == "tukey":
        return r * np.maximum(1 - (r / method.cutoff) ** 2, 0) ** 2 / 2
    return r * fit.inliers


def optimality_gap(fit, x, y, weights=1.0, lower=-np.inf, upper=np.inf):
    """The worst violation of the Karush-Kuhn-Tucker conditions, as a cosine."""
    design, b = np.column_stack([np.ones(len(y)), x]), np.hstack([*fit.params.values()])
    pull = weights * half_slope(fit, y - design @ b)
    is_penalised = np.arange(b.size) > 0
    slope = -2 * pull @ design + 2 * fit.l2 * b * is_penalised
    rise = slope + fit.l1 * is_penalised * np.where(b >= 0, 1, -1)
    fall = slope + fit.l1 * is_penalised * np.where(b > 0, 1, -1)
    assert np.all((lower <= b) & (b <= upper))
    gap = np.maximum(np.where(b < upper, -rise, 0), np.where(b > lower, fall, 0))
    return np.max(gap / np.linalg.norm(design, axis=0)) / np.linalg.norm(pull)


def reference(x, y, l1, l2, weights=None):
    if l1 == 0:
        return Ridge(l2).fit(x, y, weights)
    mass, total = len(y) if weights is None else weights.sum(), l1 / 2 + l2
    model = ElasticNet(total / mass, l1_ratio=l1 / 2 / total, tol=1e-13, max_iter=100_000)
    return model.fit(x, y, weights)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("l1", "l2"), [(20, 0), (0, 5), (8, 3), (0.05, 30)])
def test_least_squares_matches_scikit_learn(shape, l1, l2):
    x, y = scene(*shape)
    weights = np.random.default_rng(1).uniform(0.5, 4, len(y))
    fit = sf.fit("linear", x, y, method="lsq", l1=l1, l2=l2, weights=weights)
    theirs = reference(x, y, l1, l2, weights)
    assert_allclose(fit.params["slope"], theirs.coef_, atol=1e-7)
    assert_allclose(fit.predict(x), theirs.predict(x), atol=1e-6)
    assert ((fit.params["slope"] == 0) == (theirs.coef_ == 0)).all()
    assert (fit.l1, fit.l2) == (l1, l2)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("correlation", [0, 0.9, 1 - 1e-7])
@pytest.mark.parametrize(("l1", "l2"), [(1e6, 0), (30, 0), (0.5, 0), (10, 4)])
def test_a_tall_lasso_on_working_sets_is_that_by_passes(l1, l2, correlation, order):
    x, y = scene(700, 150, correlation=correlation)
    x, weights = np.asarray(x, order=order), np.linspace(0.5, 2, len(y))
    options = {"l1": l1, "l2": l2, "weights": weights, "bounds": {"slope": (-1, None)}}
    fit = sf.fit("linear", x, y, method="lsq", **options)
    by_passes = sf.fit("linear", x, y, method=sf.LeastSquares("qr"), **options)
    assert optimality_gap(fit, x, y, weights, np.append(-np.inf, np.full(150, -1))) < 1e-10
    assert_allclose(fit.predict(x), by_passes.predict(x), atol=1e-7)
    assert_allclose(fit.stderr["slope"], by_passes.stderr["slope"], rtol=1e-6)
    assert fit.stderr["intercept"] == pytest.approx(by_passes.stderr["intercept"])
    assert fit.degrees_of_freedom == pytest.approx(by_passes.degrees_of_freedom)


@pytest.mark.parametrize("shape", [(500, 110), (2700, 132)])
def test_clean_tall_data_give_the_bits_of_least_squares(shape):
    x, y = scene(*shape)
    auto, plain = (sf.fit("linear", x, y, method=method, l1=30) for method in ("auto", "lsq"))
    assert (auto.params["slope"] == plain.params["slope"]).all()


@pytest.mark.parametrize(("shape", "options"), [((200, 4000), {"l2": 5}), ((3000, 300), {})])
def test_threads_do_not_change_a_fit_of_many_columns(shape, options):
    x, y = scene(*shape)
    one, many = (sf.fit("linear", x, y, method="lsq", threads=k, **options) for k in (1, 3))
    assert (one.params["slope"] == many.params["slope"]).all()
    theirs = Ridge(options.get("l2", 0), solver="svd").fit(x, y)
    assert_allclose(one.params["slope"], theirs.coef_, atol=1e-11)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_optimal_within_random_bounds(method, shape, seed):
    rng = np.random.default_rng([seed, *shape])
    x, y = scene(*shape, seed, outliers=2, correlation=rng.choice([0, 0.95]))
    l1, l2 = 10 ** rng.uniform(-1, 1.3, 2) * [(1, 0), (0, 1), (1, 1)][seed % 3]
    size, weights = shape[1] + 1, rng.uniform(0.5, 2, len(y))
    lower = rng.choice([-np.inf, -np.inf, -0.5, 0, 0.01], size)
    upper = rng.choice([np.inf, np.inf, np.inf, 1, 0.01], size)
    bounds = {"intercept": (lower[0], upper[0]), "slope": (lower[1:], upper[1:])}
    fit = sf.fit("linear", x, y, method=method, l1=l1, l2=l2, weights=weights, bounds=bounds)
    assert optimality_gap(fit, x, y, weights, lower, upper) < (1e-10 if method == "lsq" else 1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sigma", [0.5, "each"])
def test_sigma_divides_the_residuals(shape, sigma):
    x, y = scene(*shape)
    sigma = np.linspace(0.2, 2, len(y)) if sigma == "each" else sigma
    fit = sf.fit("linear", x, y, method="lsq", l1=9, l2=2, sigma=sigma)
    assert optimality_gap(fit, x, y, sigma**-2.0) < 1e-10


@pytest.mark.parametrize("shape", [(120, 6), (60, 300)])
@pytest.mark.parametrize("method", ["auto", "ransac", sf.Ransac(threshold=5)])
@pytest.mark.parametrize("l1", [3, 40])
def test_the_penalty_is_added_to_the_inliers_squares(shape, method, l1):
    x, y = scene(*shape, outliers=6)
    fit = sf.fit("linear", x, y, method=method, l1=l1)
    assert np.flatnonzero(~fit.inliers).tolist() == list(range(6))
    assert_allclose(fit.params["slope"], reference(x[6:], y[6:], l1, 0).coef_, atol=1e-7)
    assert ((abs(fit.residuals(x, y)) <= fit.threshold) == fit.inliers).all()


@pytest.mark.parametrize("method", ["auto", "ransac", "hough", "tukey"])
def test_a_strong_penalty_does_not_turn_inliers_into_outliers(method):
    x, y = scene(200, 1, outliers=20)
    fit = sf.fit("linear", x, y, method=method, l2=200)
    assert not fit.inliers[:20].any()
    assert fit.n_inliers >= 177
    assert 0.5 < fit.params["slope"] < 1.7


@pytest.mark.parametrize("shape", SHAPES)
def test_auto_on_clean_data_is_least_squares(shape):
    x, y = scene(*shape)
    ours, plain = (sf.fit("linear", x, y, l1=6, method=method) for method in ("auto", "lsq"))
    assert (ours.params["slope"] == plain.params["slope"]).all()
    assert ours.method.name == "lsq"


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("l1", "l2"), [(5, 0), (0, 5), (5, 5)])
def test_columns_of_any_offset_and_size(shape, l1, l2):
    x, y = scene(*shape)
    x[:, 0] *= 1e7
    x[:, 4] *= 1e-7
    x[:, 5] = x[:, 1]
    near = sf.fit("linear", x, y, method="lsq", l1=l1, l2=l2)
    far = sf.fit("linear", x + 1e6 * (np.arange(shape[1]) == 2), y, method="lsq", l1=l1, l2=l2)
    assert optimality_gap(near, x, y) < 1e-9
    assert_allclose(far.params["slope"][[0, 2]], near.params["slope"][[0, 2]], rtol=1e-7)


@pytest.mark.parametrize("shape", SHAPES)
def test_unusable_rows_are_skipped(shape):
    x, y = scene(*shape)
    expected = sf.fit("linear", x[3:], y[3:], l1=5, method="lsq").params["slope"]
    x[0, -1], y[1] = np.nan, np.inf
    fit = sf.fit("linear", x, y, l1=5, method="lsq", weights=np.arange(len(y)) != 2)
    assert_allclose(fit.params["slope"], expected, atol=1e-10)
    assert (fit.n_skipped, fit.inliers[:4].tolist()) == (3, [False, False, False, True])


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_ridge_errors_and_effective_parameters(shape):
    x, y = scene(*shape)
    fit = sf.fit("linear", x, y, method="lsq", l2=7)
    design = np.column_stack([np.ones(len(y)), x])
    inverse = np.linalg.inv(design.T @ design + np.diag([0] + [7] * shape[1]))
    freedom = len(y) - np.trace(design @ inverse @ design.T)
    assert fit.degrees_of_freedom == pytest.approx(freedom)
    expected = inverse * np.sum(fit.residuals(x, y) ** 2) / freedom
    assert_allclose(fit.covariance, expected, rtol=1e-8, atol=1e-13)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("penalty", [{"l1": 25}, {"l2": 5}, {"l1": 1e9}])
def test_the_result_is_a_whole_fit(shape, penalty):
    x, y = scene(*shape)
    fit = sf.fit("linear", x, y, **penalty)
    assert np.isnan(fit.stderr["slope"][fit.params["slope"] == 0]).all()
    assert "Penalised by" in str(fit)
    lower, upper = fit.band(x[:3])
    assert (lower < upper).all() or (shape[1] > shape[0] and "l2" in penalty)
    for other in (sf.Fit.from_json(fit.to_json()), pickle.loads(pickle.dumps(fit))):
        assert other.to_json() == fit.to_json()
        assert_allclose(other.band(x[:3]), (lower, upper))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("points", "degree"), [(60, 5), (8, 12)])
def test_a_polynomial_is_penalised_in_its_own_coefficients(method, points, degree):
    x = np.linspace(0, 2, points)
    y = np.sin(3 * x) + 0.05 * np.random.default_rng(0).normal(size=points)
    fit = sf.fit(sf.Polynomial(degree), x, y, method=method, l1=0.02, l2=0.01)
    assert optimality_gap(fit, np.vander(x, degree + 1, increasing=True)[:, 1:], y) < 1e-5


def test_huber_with_ridge_is_no_worse_than_scipy():
    x, y = scene(*SHAPES[0], outliers=12)

    def objective(b):
        r = abs(y - b[0] - x @ b[1:])
        return np.where(r < 0.5, r * r / 2, 0.5 * (r - 0.25)).sum() + 4 * b[1:] @ b[1:]

    fit = sf.fit("linear", x, y, method=sf.Huber(0.5), l2=4)
    theirs = optimize.minimize(objective, np.zeros(7), tol=1e-12).fun
    assert objective(np.hstack([*fit.params.values()])) <= theirs * (1 + 1e-12)


def test_lasso_at_a_tiny_penalty():
    x = [(1, 0, 1), (0, 1, 1)]
    fit = sf.fit("linear", x, (1, 1), method="lsq", l1=4e-6, fixed={"intercept": 0})
    assert fit.params["slope"].tolist() == [0, 0, pytest.approx(1 - 1e-6, abs=1e-14)]


def test_a_penalty_of_zero_is_none():
    x, y = scene(*SHAPES[0])
    assert sf.fit("linear", x, y, l1=0, l2=0).to_json() == sf.fit("linear", x, y).to_json()


@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "auto", [1, 2], True])
def test_a_bad_penalty_is_refused(value):
    with pytest.raises(sf.InputError, match="l1 must be"):
        sf.fit("linear", *scene(20, 2), l1=value)


def test_a_shape_takes_no_penalty():
    with pytest.raises(sf.InputError, match="for curves"):
        sf.fit("circle", scene(20, 2)[0], l2=1)


T = np.linspace(0.5, 9, 60)
CURVES = {
    "gaussian": (lambda x, h, c, w, o: h * np.exp(-0.5 * ((x - c) / w) ** 2) + o, (20, 4, 1, 6), 3),
    "exponential": (lambda x, a, k, o: a * np.exp(-k * x) + o, (30, 0.6, 6), 2),
    "hill": (lambda x, b, t, m, s: b + (t - b) / (1 + (m / x) ** s), (5, 30, 3, 2), None),
    "a*x/(k + x)": (lambda x, a, k: a * x / (k + x), (30, 2), None),
    "a*tanh(k*x) + c": (lambda x, a, k, c: a * np.tanh(k * x) + c, (19, 0.4, 20), 2),
}


def no_nearby_point_is_better(objective, values):
    search = optimize.minimize(objective, values, method="Powell", options={"ftol": 1e-13})
    return objective(values) <= search.fun * (1 + 1e-8)


@pytest.mark.parametrize("method", ["lsq", "auto", sf.Huber(0.4), sf.Cauchy(0.6), sf.Tukey(3)])
@pytest.mark.parametrize("name", CURVES)
def test_nonlinear_curves(name, method):
    function, truth, constant = CURVES[name]
    y = function(T, *truth) + 0.3 * np.random.default_rng(0).normal(size=T.size)
    y[7::20] += 15
    fit = sf.fit(name, T, y, method=method, l1=1.5, l2=0.02)

    def objective(values):
        r, b = y - function(T, *values), np.delete(values, [] if constant is None else constant)
        losses = {
            "huber": np.where(abs(r) < 0.4, r * r / 2, 0.4 * (abs(r) - 0.2)),
            "cauchy": np.log1p((r / 0.6) ** 2),
            "tukey": 1.5 * (1 - np.maximum(1 - (r / 3) ** 2, 0) ** 3),
        }
        loss = losses.get(fit.method.name, r * r * fit.inliers)
        return loss.sum() + 1.5 * abs(b).sum() + 0.02 * b @ b

    assert no_nearby_point_is_better(objective, np.array([*fit.params.values()]))
    assert method != "auto" or fit.n_inliers == 57


def test_the_lasso_removes_a_term_of_a_nonlinear_curve():
    y = 30 * np.exp(-0.6 * T) + 0.1 * np.random.default_rng(0).normal(size=T.size)
    fit = sf.fit("a*exp(-k*x) + b*cos(5*x)", T, y, l1=4, start={"k": 1})
    assert fit.params["b"] == 0
    assert fit.params["k"] == pytest.approx(0.6, rel=0.1)


@pytest.mark.parametrize("method", ["lsq", "auto"])
def test_counts_add_the_penalty_to_the_deviance(method):
    y = np.random.default_rng(0).poisson(40 + 9 * T).astype(float)
    y[5] += 300 * (method == "auto")
    fit = sf.fit("linear", T, y, sigma="poisson", method=method, l2=3)
    assert fit.n_inliers == 60 - (method == "auto")

    def deviance(values):
        return 2 * special.kl_div(y, values[0] + values[1] * T)[fit.inliers].sum()

    values = np.array([*fit.params.values()])
    assert no_nearby_point_is_better(lambda v: deviance(v) + 3 * v[1] ** 2, values)
    assert fit.chi_square == pytest.approx(deviance(values))


def test_errors_in_x_add_the_penalty_to_chi_square():
    y = 4 + 2 * T + 0.5 * np.random.default_rng(0).normal(size=T.size)
    fit = sf.fit("linear", T, y, sigma=0.3, x_sigma=0.2, method="lsq", l1=90)

    def objective(v):
        return np.sum((y - v[0] - v[1] * T) ** 2) / (0.09 + 0.04 * v[1] ** 2) + 90 * abs(v[1])

    assert no_nearby_point_is_better(objective, np.array([*fit.params.values()]))


@pytest.mark.parametrize("model", [sf.Basis([np.sin, 1, np.cos]), sf.Fourier(1, 2 * np.pi)])
def test_a_basis_spares_its_constant(model):
    y = 4 + 2 * np.sin(T) + 0.1 * np.random.default_rng(0).normal(size=T.size)
    theirs = reference(np.column_stack([np.sin(T), np.cos(T)]), y, 9, 1)
    fit = sf.fit(model, T, y, l1=9, l2=1)
    assert_allclose(np.sort(fit.params["coef"]), np.sort([theirs.intercept_, *theirs.coef_]))


@pytest.mark.parametrize("method", ["auto", "tukey", "ransac"])
def test_the_rarer_level_of_a_binary_y_is_no_outlier(method):
    x, y = scene(60, 300)
    assert sf.fit("linear", x, y > np.quantile(y, 0.8), l2=50, method=method).n_inliers >= 57


def test_a_function_that_needs_all_of_x_spares_its_constant():
    y = 10 + 3 * np.exp(-T)
    fit = sf.fit(lambda x, a, k, c: a * np.exp(-k * (x - x[0])) + c, T, y, l2=1e6, method="lsq")
    assert fit.params["c"] == pytest.approx(y.mean(), rel=1e-4)


def test_a_rational_keeps_the_1_of_its_denominator():
    y = (1 + 6 * T) / (1 + 2 * T) + 0.01 * np.sin(99 * T)
    fit = sf.fit(sf.Rational(1, 1), T, y, l1=0.02, method="lsq")
    assert (fit.params["denominator"][0], fit.stderr["denominator"][0]) == (1, 0)

    def objective(v):
        return np.sum((y - (v[0] + v[1] * T) / (1 + v[2] * T)) ** 2) + 0.02 * abs(v).sum()

    assert no_nearby_point_is_better(objective, np.delete(np.hstack([*fit.params.values()]), 2))
    assert np.isfinite(sf.penalty_path(sf.Rational(1, 1), T, y).cv_error).any()


@pytest.mark.filterwarnings("ignore::steadfit.errors.FitWarning")
@pytest.mark.parametrize("name", ["gaussian", "exponential", "logistic"])
@pytest.mark.parametrize("penalty", [{"l1": 1e4}, {"l2": 1e4}])
def test_an_overwhelming_penalty_leaves_about_the_constant(name, penalty):
    y = 10 + np.exp(-((T - 3) ** 2)) + 3 * np.exp(-T)
    fit = sf.fit(name, T, y, method="lsq", **penalty)
    assert_allclose(type(fit.model)(**fit.params).predict(T), fit.predict(T), atol=1e-6)
    if "offset" in fit.params:
        assert_allclose(fit.predict(T), y.mean(), rtol=1e-3)


def test_remote_rows_of_wide_data_are_not_outliers_for_being_shrunk():
    rng = np.random.default_rng(3)
    x = rng.lognormal(size=(100, 400))
    y = x[:, :5] @ [3, -2, 2, 1, 1] + 0.5 * rng.normal(size=100)
    assert sf.fit("linear", x, y, l1=0.6 * abs((y - y.mean()) @ x).max()).n_inliers == 100
