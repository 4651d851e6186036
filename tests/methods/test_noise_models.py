"""Poisson counts and errors in x, against independent optimisers."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special

import steadfit as sf

ROBUST = "huber", "cauchy", "tukey", "ransac", "auto"
X = np.linspace(0, 5, 200)


@pytest.mark.parametrize("level", [0.3, 20, 1e7])
def test_counts_match_a_generalised_linear_model(level):
    y = np.random.default_rng(0).poisson(level * np.exp(1 - 0.5 * X))
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-13)
    fit = sf.fit("exp(a + b*x)", X, y, sigma="poisson", method="lsq")
    assert list(fit.params.values()) == pytest.approx(expected.params, rel=1e-7)
    assert list(fit.stderr.values()) == pytest.approx(expected.bse, rel=1e-5)
    assert fit.chi_square == pytest.approx(expected.deviance, rel=1e-6)
    assert sf.fit("exp(a + b*x)", X, y, sigma="poisson").model == fit.model


@pytest.mark.parametrize("model", ["linear", "poly2", "exponential", "gaussian"])
@pytest.mark.parametrize("seed", range(4))
def test_sparse_counts_reach_the_greatest_likelihood(model, seed):
    mean = 0.05 + 4 * (np.exp(-4 * (X - 2) ** 2) if model == "gaussian" else np.exp(-0.6 * X))
    y = np.random.default_rng(seed).poisson(mean)
    fit = sf.fit(model, X, y, sigma="poisson", method="lsq")
    values = np.hstack(list(fit.params.values()))

    def cost(values):
        params = fit._family.split(values)
        mean = fit._family.model(params).predict(X) if params.get("width", 1) > 0 else -X
        return np.sum(mean - special.xlogy(y, abs(mean)) + 50 * np.maximum(-mean, 0))

    assert optimize.minimize(cost, values, method="Nelder-Mead").fun > cost(values) - 1e-3


@pytest.mark.parametrize("method", [*ROBUST, sf.Ransac(threshold=12)])
def test_spikes_among_counts_are_judged_by_the_count(method):
    y = np.random.default_rng(0).poisson(5 + 1e4 * np.exp(-3 * X))
    y[103::10] += 40
    fit = sf.fit("exponential", X, y, sigma="poisson", method=method)
    assert fit.params == pytest.approx({"amplitude": 1e4, "rate": 3, "offset": 5}, rel=0.01, abs=1)
    assert not fit.inliers[103::10].any()
    assert fit.n_inliers >= 187


def test_fluorescence_lifetimes(reference_data):
    table = np.asarray(sf.read(reference_data / "lab_files" / "Atto550_DNA.txt"))
    channel, counts = table[(table[:, 0] >= 1066) & (table[:, 0] <= 3874)].T
    fit = sf.fit("exponential + exponential", channel * 0.02743484, counts, sigma="poisson")
    assert (1 / fit.model.rate1, 1 / fit.model.rate2) == pytest.approx((6.10, 3.22), abs=0.01)


def noisy(function, truth, x_sigma, sigma, x=X[::4]):
    rng = np.random.default_rng(1)
    return x + rng.normal(0, x_sigma, x.shape), function(x, *truth) + rng.normal(0, sigma, len(x))


def wave(x, a, f, p, o):
    return a * np.sin(2 * np.pi * f * x + p) + o


@pytest.mark.parametrize(
    ("model", "function", "truth"),
    [
        ("linear", lambda x, a, b: a + b * x, (1, 3)),
        ("poly2", lambda x, a, b, c: a + b * x + c * x * x, (1, -3, 1)),
        ("sine", wave, (2, 0.4, 1, 0)),
        (lambda x, a, b: a * special.j0(b * x), lambda x, a, b: a * special.j0(b * x), (3, 1.2)),
        (sf.Basis([1, np.cos]), lambda x, a, b: a + b * np.cos(x), (1, 3)),
    ],
)
def test_errors_in_x_match_a_fit_of_every_true_x(model, function, truth):
    x_sigma, sigma = np.linspace(0.02, 0.08, 50), np.linspace(0.1, 0.05, 50)
    (x, y), count = noisy(function, truth, x_sigma, sigma), len(truth)
    expected = optimize.least_squares(
        lambda v: np.append(
            (function(v[count:], *v[:count]) - y) / sigma, (v[count:] - x) / x_sigma
        ),
        np.append(truth, x),
        ftol=1e-14,
        xtol=1e-14,
    )
    errors = np.sqrt(np.diag(np.linalg.inv(expected.jac.T @ expected.jac))[:count])
    fit = sf.fit(model, x, y, sigma=sigma, x_sigma=x_sigma, method="lsq")
    assert (abs(np.hstack(list(fit.params.values())) - expected.x[:count]) < 3e-3 * errors).all()
    assert np.hstack(list(fit.stderr.values())) == pytest.approx(errors, rel=1e-3)
    assert fit.chi_square == pytest.approx(2 * expected.cost)
    assert fit.predict(x) == pytest.approx(function(x, *expected.x[:count]), abs=1e-3)


@pytest.mark.parametrize("method", ["cauchy", "tukey", "ransac", "auto"])
@pytest.mark.parametrize("options", [{}, {"x_sigma": 0.003}, {"x_sigma": 0.003, "sigma": 0.03}])
def test_wild_points_are_not_explained_by_a_cliff(method, options):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 5, 700)
        y = rng.normal(truth := 1 + 3 / (1 + np.exp(5 - 2 * x)), 0.03)
        y[::8] += rng.uniform(1e6, 3e6, 88)
        assert np.std(sf.fit("logistic", x, y, method=method, **options).predict(x) - truth) < 0.01


def test_equal_errors_in_several_columns_give_total_least_squares():
    x, y = noisy(
        lambda x: x @ [2, -1], (), 0.3, 0.3, np.random.default_rng(0).normal(size=(700, 2))
    )
    points = np.column_stack([x, y])
    normal = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][-1]
    fit = sf.fit("linear", x, y, sigma=0.3, x_sigma=(0.3, 0.3), method="lsq")
    assert fit.model.slope == pytest.approx(-normal[:2] / normal[2], rel=1e-7)


@pytest.mark.parametrize("method", ["lsq", *ROBUST])
def test_the_noise_in_y_is_estimated_if_only_that_in_x_is_given(method):
    x, y = noisy(lambda x: 1 + 3 * x, (), 0.5, 1.0, np.linspace(0, 5, 4000))
    y[::40] += 40 * (method not in ("lsq", "huber"))
    fit = sf.fit("linear", x, y, x_sigma=0.5, method=method)
    assert fit.model.slope == pytest.approx(3, abs=0.08)  # ordinary least squares gives 2.68
    assert fit.scale == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("model", "y", "options", "message"),
    [
        ("linear", X - 1, {"sigma": "poisson"}, "cannot be negative"),
        ("linear", X, {"sigma": "gauss"}, "poisson"),
        ("linear", X, {"sigma": "poisson", "x_sigma": 1}, "cannot be combined"),
        ("linear", X, {"x_sigma": -1}, "x_sigma cannot be negative"),
        ("linear", X, {"x_sigma": [1, 2]}, "x_sigma needs"),
        ("line", None, {"x_sigma": 1}, "for curves"),
        ("line", None, {"sigma": "poisson"}, "is a shape"),
    ],
)
def test_what_has_no_meaning_is_refused(model, y, options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(model, X.reshape(-1, 2) if y is None else X, y, **options)
