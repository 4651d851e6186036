"""The conversions in docs/coming-from.md give the other libraries' numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn import linear_model

import steadfit as sf

# These data are made to check the numbers, and do not meet the assumptions of least squares.
pytestmark = pytest.mark.filterwarnings("ignore:The (errors of least squares|scatter is)")

RNG = np.random.default_rng(0)
N = 80
X = RNG.normal(size=(N, 4))
Y = X @ [3, 0, -2, 1] + 5 + RNG.standard_t(3, N)
W = RNG.uniform(0.5, 3, N)
T = np.linspace(0, 4, N)
DECAY = 5 * np.exp(-0.7 * T) + 0.1 * RNG.standard_t(3, N)
EXACT = {"tol": 1e-12, "max_iter": 10_000}


def decay(x, a, b):
    return a * np.exp(-b * x)


def test_polyfit():
    fit = sf.fit("poly3", T, DECAY, method="lsq", weights=W**2)
    assert_allclose(fit.params["coef"][::-1], np.polyfit(T, DECAY, 3, w=W))
    covariance = sf.fit("poly3", T, DECAY, method="lsq").covariance
    assert_allclose(covariance[::-1, ::-1], np.polyfit(T, DECAY, 3, cov=True)[1])


@pytest.mark.parametrize("is_absolute", [True, False])
def test_curve_fit(is_absolute):
    values, covariance = optimize.curve_fit(decay, T, DECAY, sigma=W, absolute_sigma=is_absolute)
    options = {"sigma": W} if is_absolute else {"weights": 1 / W**2}
    fit = sf.fit(decay, T, DECAY, method="lsq", **options)
    assert_allclose(list(fit.params.values()), values, rtol=1e-5)
    assert_allclose(fit.covariance, covariance, rtol=1e-3)


@pytest.mark.parametrize("method", [sf.Huber(delta=0.1), sf.Cauchy(scale=0.1)])
def test_least_squares_with_a_loss(method):
    theirs = optimize.least_squares(
        lambda p: decay(T, *p) - DECAY, [5, 1], loss=method.name, f_scale=0.1, ftol=1e-14
    )
    ours = sf.fit(decay, T, DECAY, method=method)
    assert_allclose(list(ours.params.values()), theirs.x, rtol=1e-4)


def test_nnls():
    fit = sf.fit("linear", X, Y, method="lsq", fixed={"intercept": 0}, bounds={"slope": (0, None)})
    assert_allclose(fit.params["slope"], optimize.nnls(X, Y)[0], atol=1e-8)


@pytest.mark.parametrize(
    ("theirs", "options"),
    [
        (linear_model.Ridge(7), {"l2": 7}),
        (linear_model.Lasso(0.2, **EXACT), {"l1": 2 * W.sum() * 0.2}),
        (
            linear_model.ElasticNet(0.2, l1_ratio=0.7, **EXACT),
            {"l1": 2 * W.sum() * 0.2 * 0.7, "l2": W.sum() * 0.2 * 0.3},
        ),
    ],
)
def test_penalties(theirs, options):
    fit = sf.fit("linear", X, Y, method="lsq", weights=W, **options)
    assert_allclose(fit.params["slope"], theirs.fit(X, Y, sample_weight=W).coef_, atol=1e-6)


def test_huber_regressor():
    theirs = linear_model.HuberRegressor(epsilon=1.5, alpha=9, **EXACT).fit(X, Y)
    fit = sf.fit("linear", X, Y, method=sf.Huber(1.5 * theirs.scale_), l2=9 * theirs.scale_ / 2)
    assert_allclose(fit.params["slope"], theirs.coef_, atol=1e-3)
