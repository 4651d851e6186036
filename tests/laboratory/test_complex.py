"""Complex y, against SciPy on the real and imaginary parts end to end."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize

import steadfit as sf

W = np.geomspace(0.01, 100, 60)
NOISE = np.random.default_rng(0).normal(0, 0.02, (60, 2)) @ [1, 1j]
CELL = "R0 + R1/(1 + (1j*x*tau)^alpha)"


def cell(w, R0, R1, tau, alpha):
    return R0 + R1 / (1 + (1j * w * tau) ** alpha)


TRUTH = [1, 4, 0.7, 0.8]
Z = cell(W, *TRUTH) + NOISE


def parts(z):
    return np.concatenate([z.real, z.imag])


@pytest.mark.parametrize("model", [CELL, cell])
def test_least_squares_with_no_start(model):
    values, covariance = optimize.curve_fit(lambda w, *p: parts(cell(w, *p)), W, parts(Z), TRUTH)
    fit = sf.fit(model, W, Z, method="lsq")
    assert_allclose(list(fit.params.values()), values, rtol=1e-4)
    assert_allclose(fit.covariance, covariance, rtol=1e-2, atol=1e-9)
    squares = np.sum(np.abs(Z - cell(W, *values)) ** 2)
    assert (fit.n, fit.degrees_of_freedom) == (60, 116)
    assert fit.rss == pytest.approx(squares, rel=1e-5)
    assert fit.r2 == pytest.approx(1 - squares / (60 * Z.var()))
    assert_allclose(fit.residuals(W, Z), Z - cell(W, *values), atol=1e-4)
    for again in (pickle.loads(pickle.dumps(fit)), sf.Fit.from_json(fit.to_json(), cell)):
        assert_allclose(again.model.predict(W), fit.predict(W))
    for method in ("profile", "bootstrap"):
        ends = fit.interval(method=method)["R1"] if model == CELL else fit.interval()["R1"]
        assert_allclose(ends, fit.interval()["R1"], atol=0.6 * fit.stderr["R1"])


@pytest.mark.parametrize("method", ["auto", "huber", "cauchy", "tukey", "ransac"])
def test_a_point_is_one_outlier(method):
    z = Z.copy()
    z[[5, 20, 33, 50]] += [1j, -1, 2 - 1j, -1.5j]
    z[40] = np.nan
    fit = sf.fit(CELL, W, z, method=method)
    assert np.flatnonzero(~fit.inliers).tolist() == [5, 20, 33, 40, 50]
    assert_allclose(list(fit.params.values()), TRUTH, rtol=0.03)
    ax = fit.plot(Figure().add_subplot())
    assert ax.get_ylabel() == "-imaginary part"
    assert [len(line.get_xdata()) for line in ax.lines[:2]] == [55, 4]


@pytest.mark.parametrize(
    "text",
    [
        f"{name}(a + 1j*x)"
        for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    ]
    + ["1j*abs(a + 2j*x)", "(a + 1j*x)**(0.3 - 0.2j)", "(a - 1j*x)**-3", "a**(1j*x)"],
)
def test_functions_of_complex_values(text):
    x = np.linspace(-1, 1, 9)
    y = eval(text, vars(np) | {"a": 0.7, "x": x})
    fit = sf.fit(text, x, y, method="lsq", start={"a": 0.65})
    assert fit.params["a"] == pytest.approx(0.7, abs=1e-9)
    assert_allclose(fit.predict(x), y, atol=1e-9)


def test_groups_share_a_parameter():
    spectra = [Z, cell(W, 2, 6, 0.1, 0.8) + NOISE[::-1]]
    fit = sf.fit(CELL, W, spectra, shared=["alpha"], method="lsq")
    assert_allclose(fit.params["tau"], [0.7, 0.1], rtol=0.02)
    assert_allclose([group.scale for group in fit], 0.02, rtol=0.15)
    assert fit.r2 > 0.999
    assert_allclose(sf.fit_many(CELL, W, spectra).params["R1"], [4, 6], rtol=0.02)


@pytest.mark.parametrize(
    ("model", "y", "options", "message"),
    [
        ("gaussian", Z, {}, "complex"),
        ("a*x", Z, {}, "1j"),
        (CELL, Z.real, {}, "y must be complex"),
        ("floor(a*1j*x)", Z, {}, "floor does not take"),
        (CELL, Z, {"x_sigma": 1}, "cannot be combined"),
        (CELL, Z, {"method": "quantile"}, "no sign"),
    ],
)
def test_bad_input(model, y, options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(model, W, y, **options)
