import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.linear_model import LassoCV, Ridge, RidgeCV

import steadfit as sf
from steadfit.api.penalty_path import penalty_path


def scene(n, p, seed=0, outliers=0):
    rng = np.random.default_rng([n, p, seed])
    x, truth = rng.normal(size=(n, p)), np.append([3, -2, 1.5], np.zeros(p - 3))
    y = 5 + x @ truth + rng.normal(size=n)
    y[:outliers] += rng.uniform(40, 80, outliers)
    return x, y, truth


@pytest.mark.parametrize("shape", [(100, 8), (40, 280)])
@pytest.mark.parametrize("varied", ["l1", "l2"])
@pytest.mark.parametrize("method", ["lsq", "auto", "huber"])
def test_each_step_is_the_fit_at_that_penalty(shape, varied, method):
    x, y, _ = scene(*shape, outliers=3 * (shape[1] < 10))
    options = {"method": method, "bounds": {"slope[0]": (None, 2)}}
    path = penalty_path("linear", x, y, **{varied: [30, 300, 10]}, **options)
    assert path.penalties.tolist() == [300, 30, 10]
    for k, value in enumerate(path.penalties):
        fit = sf.fit("linear", x, y, **{varied: value}, **options)
        assert_allclose(path.params["slope"][k], fit.params["slope"], atol=1e-9)
        assert path.params["intercept"][k] == pytest.approx(fit.params["intercept"])


def test_the_path_starts_where_the_first_value_enters():
    x, y, _ = scene(100, 8)
    path = penalty_path("linear", x, y)
    assert path.l1[0] == pytest.approx(2 * abs((y - y.mean()) @ x).max())
    assert path.n_nonzero[[0, 1, -1]].tolist() == [0, 1, 8]
    assert sf.fit("linear", x, y, l1="cv").l1 == path.best
    assert path.to_frame()["slope[2]"].to_list() == path.params["slope"][:, 2].tolist()
    assert str(pickle.loads(pickle.dumps(path))) == str(path)
    labels = [text.get_text() for text in path.plot(Figure().add_subplot()).get_legend().texts]
    assert labels[0].strip() == "slope[0]"


@pytest.mark.parametrize("columns", [1, 4])
def test_the_error_is_that_of_rows_left_out(columns):
    x, y, _ = scene(5, 4)  # each of the five folds is one row
    x, errors = x[:, :columns], []
    for k in range(5):
        model = Ridge(0.8 * 2).fit(np.delete(x, k, 0), np.delete(y, k))
        errors.append((model.predict(x[k : k + 1])[0] - y[k]) ** 2)
    path = penalty_path("linear", x, y, l2=[2], method="lsq")
    assert path.cv_error[0] == pytest.approx(np.mean(errors))
    assert path.cv_stderr[0] == pytest.approx(np.std(errors, ddof=1) / 5**0.5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(100, 20), (60, 280)])
def test_cross_validation_is_as_good_as_scikit_learns(shape):
    x, y, truth = scene(*shape)
    lasso = LassoCV(alphas=np.geomspace(1e-3, 10, 40)).fit(x, y)
    ridge = RidgeCV(np.geomspace(1e-2, 1e4)).fit(x, y)
    cases = ({"l1": "cv"}, lasso), ({"l2": "cv"}, ridge), ({"l1": "cv", "l2": "cv"}, lasso)
    for penalty, theirs in cases:
        error = np.linalg.norm(sf.fit("linear", x, y, **penalty).params["slope"] - truth)
        assert error < 1.3 * np.linalg.norm(theirs.coef_ - truth)


@pytest.mark.parametrize("shape", [(100, 20), (80, 280)])
@pytest.mark.parametrize("method", ["auto", "huber", "cauchy", "tukey", "ransac"])
def test_outliers_do_not_decide_the_penalty(shape, method):
    x, y, truth = scene(*shape, outliers=8)
    fit = sf.fit("linear", x, y, l1="cv", method=method)
    assert np.linalg.norm(fit.params["slope"] - truth) < 1.3
    assert not fit.inliers[:8].any()


def test_a_polynomials_path():
    x = np.linspace(-1, 2, 40)
    y = 1 + x**2 + 0.1 * np.random.default_rng(0).normal(size=40)
    path = penalty_path("poly5", x, y, l2=0.1, method="lsq")
    fit = sf.fit("poly5", x, y, l1=path.l1[20], l2=0.1, method="lsq")
    assert_allclose(path.params["coef"][20], fit.params["coef"], atol=1e-10)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"l1": 1, "l2": 1}, "one penalty"), ({"l1": []}, "empty"), ({"l2": [1, -1]}, "from 0 up")],
)
def test_bad_input(options, words):
    with pytest.raises(sf.InputError, match=words):
        penalty_path("linear", *scene(20, 3)[:2], **options)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("exponential", {}),
        ("exponential", {"sigma": "poisson", "method": "huber"}),
        ("poly3", {"x_sigma": 0.01, "sigma": 5}),
        (sf.Basis([1, np.sqrt, np.log]), {}),
        (sf.Fourier(3, 12), {"method": "cauchy"}),
    ],
)
def test_every_kind_of_curve_has_a_path(model, options):
    x = np.linspace(0.5, 9, 40)
    y = np.random.default_rng(0).poisson(200 * np.exp(-0.4 * x) + 20)
    path = penalty_path(model, x, y, l2="cv", **options)
    fit = sf.fit(model, x, y, l2="cv", **options)
    assert fit.l2 == path.best
    assert path.cv_error.min() < 0.5 * path.cv_error[0]
    best = [values[np.argmin(path.cv_error)] for values in path.params.values()]
    assert_allclose(np.hstack(best), np.hstack([*fit.params.values()]), rtol=1e-8)
