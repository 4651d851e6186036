"""P-values, correlations, and the comparison of models, against textbook formulas."""

import pydoc

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import steadfit as sf

X = np.linspace(0, 4, 25)
Y = 0.1 + X + 0.12 * X**2 + np.random.default_rng(0).normal(0, 0.2, 25)


def squares(degree, kept=slice(None), y=Y):
    return np.polyfit(X[kept], y[kept], degree, full=True)[1][0]


def test_pvalue_correlation_and_rss():
    fit = sf.fit("linear", X[:9], Y[:9], method="lsq")
    assert fit.pvalue["slope"] == pytest.approx(stats.linregress(X[:9], Y[:9]).pvalue)
    assert fit.correlation[0, 1] == pytest.approx(-X[:9].mean() / np.sqrt(np.mean(X[:9] ** 2)))
    assert fit.rss == pytest.approx(squares(1, slice(9)))
    assert sf.fit("poly2", X, Y, sigma=0.2, method="lsq").rss == pytest.approx(squares(2))
    assert np.isnan(sf.fit("linear", X[:9], Y[:9], fixed={"slope": 1}).pvalue["slope"])


@pytest.mark.filterwarnings("ignore:The errors of least squares")  # the model is wrong on purpose
def test_nested_models_get_an_f_test():
    table = sf.compare(
        ["linear", sf.Polynomial(2), "poly3", "a*sqrt(x) + b"], X + 1, Y, method="lsq"
    )
    assert table.best == "poly2"
    assert {name: test.against for name, test in table.f_tests.items()} == {
        "poly2": "linear",
        "poly3": "poly2",
    }
    f = (squares(2) - squares(3)) / (squares(3) / 21)
    assert_allclose(table.f_tests["poly3"][1:], [f, stats.f.sf(f, 1, 21)])
    assert table.to_frame()["parameters"].to_list() == [2, 3, 4, 2]
    assert "Lowest AIC: poly2" in str(table)
    assert table.plot(Figure().add_subplot()).get_title() == "Each model"


def test_the_test_leaves_out_the_larger_models_outliers():
    y = Y + 30 * (np.arange(25) == 11)
    kept = np.arange(25) != 11
    f = (squares(1, kept, y) - squares(2, kept, y)) / (squares(2, kept, y) / 21)
    assert sf.compare(["linear", "poly2"], X, y).f_tests["poly2"].f == pytest.approx(f)


def test_a_fit_that_auto_weights_is_judged_by_its_plain_residuals():
    x = np.geomspace(0.1, 100, 60)
    y = (2 * x + 0.01 * x**2) * np.random.default_rng(0).normal(1, 0.02, 60)
    fit = sf.fit("poly2", x, y)
    assert fit.method.is_weighted
    assert fit.rss == pytest.approx(np.sum(fit.residuals(x, y) ** 2))
    assert fit.aic == pytest.approx(60 * np.log(fit.rss / 60) + 6)
    assert sf.compare(["linear", "poly2"], x, y).best == "poly2"


def test_stated_noise_makes_it_a_chi_square_test():
    test = sf.compare(["linear", "poly3"], X, Y, sigma=0.2, method="lsq").f_tests["poly3"]
    assert test.pvalue == pytest.approx(stats.chi2.sf((squares(1) - squares(3)) / 0.04, 2))


def test_help_opens_with_words():
    opening = pydoc.render_doc(sf.fit, renderer=pydoc.plaintext)[:700]
    assert "Fit a curve" in opening
    assert "numpy" not in opening
