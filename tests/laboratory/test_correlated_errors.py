"""A covariance matrix for y, and errors in x that go with those in y."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import steadfit as sf
from steadfit.results.shown import shown_rows

X = np.linspace(0, 6, 30)
RNG = np.random.default_rng(0)
DEVIATIONS = RNG.uniform(0.05, 0.2, 30)
COVARIANCE = 0.7 ** np.abs(np.arange(30)[:, None] - np.arange(30)) * np.outer(
    DEVIATIONS, DEVIATIONS
)
NOISE = np.linalg.cholesky(COVARIANCE) @ RNG.normal(size=30)


def decay(x, amplitude, rate, offset):
    return amplitude * np.exp(-rate * np.array(x)) + offset


def test_a_linear_model_has_aitkens_solution():
    y, design = 1 + 2 * X + NOISE, np.column_stack([np.ones(30), X])
    covariance = np.linalg.inv(design.T @ np.linalg.solve(COVARIANCE, design))
    values = covariance @ design.T @ np.linalg.solve(COVARIANCE, y)
    fit, residuals = sf.fit("linear", X, y, sigma=COVARIANCE), y - design @ values
    assert_allclose(list(fit.params.values()), values, rtol=1e-10)
    assert_allclose(fit.covariance, covariance, rtol=1e-9)
    assert fit.chi_square == pytest.approx(residuals @ np.linalg.solve(COVARIANCE, residuals))
    assert fit.rss == pytest.approx(residuals @ residuals)
    assert_allclose(fit.interval(method="profile")["slope"], fit.interval()["slope"], rtol=1e-5)


@pytest.mark.parametrize("model", ["exponential", decay])
def test_a_curve_with_a_missing_row_agrees_with_curve_fit(model):
    y, kept = decay(X, 4, 0.8, 1) + NOISE, np.arange(30) != 7
    values, covariance = optimize.curve_fit(
        decay, X[kept], y[kept], [4, 1, 1], COVARIANCE[np.ix_(kept, kept)], absolute_sigma=True
    )
    for gap in ({"y": np.where(kept, y, np.nan)}, {"y": y, "where": kept}):
        fit = sf.fit(model, X, sigma=COVARIANCE, **gap)
        assert_allclose(list(fit.params.values()), values, rtol=1e-4)
        assert_allclose(fit.covariance, covariance, rtol=1e-3)


@pytest.mark.parametrize("model", ["linear", "a + b*x", "poly1"])
def test_yorks_line(model):
    rng = np.random.default_rng(1)
    in_x, in_y, rho = (
        rng.uniform(0.1, 0.4, 30),
        rng.uniform(0.1, 0.5, 30),
        rng.uniform(-0.5, 0.99, 30),
    )
    first, second = rng.normal(size=(2, 30))
    x, y = X + in_x * first, 1 + 2 * X + in_y * (rho * first + np.sqrt(1 - rho**2) * second)

    def residuals(p):
        variance = in_y**2 + (p[1] * in_x) ** 2 - 2 * p[1] * rho * in_x * in_y
        return (y - p[0] - p[1] * x) / np.sqrt(variance)

    best = optimize.least_squares(residuals, [1, 2], xtol=1e-14, ftol=1e-14)
    fit = sf.fit(model, x, y, x_sigma=in_x, sigma=in_y, xy_correlation=rho, method="lsq")
    assert_allclose(np.hstack(list(fit.params.values())), best.x, rtol=1e-6)
    assert fit.chi_square == pytest.approx(2 * best.cost)
    assert_allclose(fit.covariance, np.linalg.inv(best.jac.T @ best.jac), rtol=0.03)
    assert_allclose(shown_rows(fit)[-2:], [in_x, in_y])


def test_errors_in_many_columns():
    rng = np.random.default_rng(2)
    x, in_x = rng.normal(size=(200, 12)), rng.uniform(0.02, 0.2, 12)
    y, x = x.sum(axis=1) + rng.normal(0, 0.1, 200), x + in_x * rng.normal(size=x.shape)
    best = optimize.least_squares(
        lambda p: (y - p[0] - x @ p[1:]) / np.sqrt(0.01 + np.sum((p[1:] * in_x) ** 2)),
        np.ones(13),
        xtol=1e-14,
        ftol=1e-14,
    )
    fit = sf.fit("linear", x, y, x_sigma=in_x, sigma=0.1, method="lsq")
    assert_allclose(fit.params["slope"], best.x[1:], rtol=1e-6)


@pytest.mark.parametrize("method", ["lsq", "auto"])
def test_a_minimum_beyond_the_upright_line(method):
    options = {"x_sigma": [1, 1.5, 2.5], "sigma": [0.5, 0.6, 2], "method": method}
    with pytest.warns(sf.FitWarning, match="stated sigma"):
        fit = sf.fit("k*x", [3, 4, 5], [-2, 3, -1.5], **options)
    assert (fit.params["k"], fit.chi_square) == pytest.approx((-2.230, 19.169), abs=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": np.ones((30, 30))}, "positive definite"),
        ({"sigma": np.triu(COVARIANCE)}, "symmetric"),
        ({"sigma": -COVARIANCE}, "diagonal"),
        ({"sigma": COVARIANCE, "method": "huber"}, "lsq"),
        ({"sigma": COVARIANCE, "weights": X}, "cannot be combined"),
        ({"xy_correlation": 0.5, "sigma": 1}, "needs x_sigma"),
        ({"xy_correlation": 0.5, "x_sigma": 1}, "sigma="),
        ({"xy_correlation": 1, "x_sigma": 1, "sigma": 1}, "between -1 and 1"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit("linear", X, X + NOISE, **options)


def test_the_supernovae_and_the_lead_isochron(reference_data):
    folder = reference_data / "lab_jobs"

    def magnitude(z, matter, level):
        distance = [
            integrate.quad(lambda t: (1 + matter * ((1 + t) ** 3 - 1)) ** -0.5, 0, end)[0]
            for end in z
        ]
        return level + 5 * np.log10((1 + z) * distance)

    table = sf.read(folder / "lcparam_DS17f.txt")
    sigma = np.asarray(sf.read(folder / "sys_DS17f.txt")) + np.diag(table["dmb"] ** 2)
    options = {"start": {"matter": 0.5, "level": 24}, "bounds": {"matter": (0, 1)}}
    fit = sf.fit(magnitude, "zcmb", "mb", data=table, sigma=sigma, **options)
    assert (round(fit.params["matter"], 3), round(fit.stderr["matter"], 3)) == (0.296, 0.022)

    errors = {"x_sigma": "errPb206Pb204", "sigma": "errPb207Pb204", "xy_correlation": "rho"}
    with pytest.warns(sf.FitWarning, match="stated sigma"):
        fit = sf.fit("linear", "Pb206Pb204", "Pb207Pb204", data=folder / "PbPb1.csv", **errors)
    assert round(fit.chi_square / fit.degrees_of_freedom) == 261
