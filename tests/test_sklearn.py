import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import steadfit as sf
from steadfit.sklearn import Regressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 4)) * [1, 10, 100, 1000]
Y = 2 + 3 * X[:, 0] + 0.2 * X[:, 1] + 0.1 * RNG.normal(size=90)


@pytest.mark.filterwarnings("ignore::steadfit.errors.FitWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "options", [{}, {"method": "lsq"}, {"method": "lsq", "l1": 0.5, "l2": 0.1}, {"l2": 1.0}]
)
def test_passes_scikit_learns_checks(options):
    results = check_estimator(Regressor(**options))
    assert sum(result["status"] == "passed" for result in results) > 40


def test_in_a_pipeline_it_matches_lasso():
    ours = make_pipeline(StandardScaler(), Regressor(l1=2 * 90 * 0.3)).fit(X, Y)
    theirs = make_pipeline(StandardScaler(), Lasso(0.3, tol=1e-12)).fit(X, Y)
    assert_allclose(ours[-1].coef_, theirs[-1].coef_, atol=1e-9)
    assert ours[-1].intercept_ == pytest.approx(theirs[-1].intercept_)


def test_a_grid_search_finds_the_robust_method():
    y = Y + 50 * (np.arange(90) % 7 == 0)
    grid = {"method": ["lsq", sf.Tukey()], "l2": [0.01, 1e4]}
    search = GridSearchCV(Regressor(), grid, scoring="neg_median_absolute_error").fit(X, y)
    assert search.best_params_ == {"method": sf.Tukey(), "l2": 0.01}
    assert (search.best_estimator_.inlier_mask_ == (y == Y)).all()


def test_a_nonlinear_curve():
    x = np.linspace(0, 5, 30)[:, None]
    regressor = Regressor("a*exp(-k*x)").fit(x, 3 * np.exp(-0.7 * x[:, 0]))
    assert regressor.predict([[1.0]]) == pytest.approx([3 * np.exp(-0.7)])
    assert not hasattr(regressor, "coef_")
