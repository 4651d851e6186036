"""The conversions in docs/coming-from.md give lmfit's, iminuit's and statsmodels' numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import steadfit as sf

RNG = np.random.default_rng(0)
T = np.linspace(0, 4, 14)
S = RNG.uniform(0.2, 0.4, 14)
DECAY = 5 * np.exp(-0.7 * T) + S * RNG.normal(size=14)


def decay(x, a, k):
    return a * np.exp(-k * x)


def flat(by_name):
    return np.hstack(list(by_name.values()))


def test_lmfit():
    theirs = pytest.importorskip("lmfit").Model(decay).fit(DECAY, x=T, a=4, k=1, weights=1 / S)
    fit = sf.fit(decay, T, DECAY, method="lsq", weights=S**-2)
    assert_allclose(flat(fit.stderr), [p.stderr for p in theirs.params.values()], rtol=1e-4)
    assert_allclose(
        [fit.rss, fit.aic - fit.bic], [theirs.chisqr, theirs.aic - theirs.bic], rtol=1e-6
    )
    assert fit.correlation[0, 1] == pytest.approx(theirs.params["a"].correl["k"], rel=1e-4)
    ends = [(found[0][1], found[-1][1]) for found in theirs.conf_interval(sigmas=[0.95]).values()]
    assert_allclose(flat(fit.interval(method="profile")), np.ravel(ends), rtol=1e-4)
    reach = fit.band(T, 0.683)[1] - fit.predict(T)
    assert_allclose(reach, theirs.eval_uncertainty(x=T), rtol=2e-3)


def test_iminuit():
    iminuit, cost = map(pytest.importorskip, ("iminuit", "iminuit.cost"))
    theirs = iminuit.Minuit(cost.LeastSquares(T, DECAY, S, decay), a=4, k=1).migrad().minos(cl=0.95)
    fit = sf.fit(decay, T, DECAY, method="lsq", sigma=S)
    assert (fit.chi_square, fit.degrees_of_freedom) == pytest.approx(
        (theirs.fval, theirs.ndof), 1e-4
    )
    ends = [(e.min + e.lower, e.min + e.upper) for e in theirs.merrors.values()]
    assert_allclose(flat(fit.interval(method="profile")), np.ravel(ends), rtol=1e-3)


def test_statsmodels():
    sm, y = pytest.importorskip("statsmodels.api"), T + 0.1 * T**2 + S * np.cos(20 * T)
    small, large = (sm.OLS(y, np.vander(T, k, increasing=True)).fit() for k in (2, 3))
    table = sf.compare(["linear", "poly2"], T, y, method="lsq")
    assert_allclose(table.f_tests["poly2"][1:], large.compare_f_test(small)[:2])
    assert_allclose(table["poly2"].pvalue["coef"], large.pvalues)
    assert_allclose(
        table["poly2"].band(T, kind="prediction"), large.get_prediction().conf_int(obs=True).T
    )
    theirs = sm.QuantReg(y, sm.add_constant(T)).fit(q=0.7)
    assert_allclose(
        flat(sf.fit("linear", T, y, method=sf.Quantile(0.7)).params), theirs.params, atol=1e-4
    )
