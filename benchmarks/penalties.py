"""Ridge and lasso beside scikit-learn and skglm.

An error is the excess of the objective over the least that either side reached, relative to it.
"""

import functools

import numpy as np

import steadfit as sf
from benchmarks.speed import whole_call
from benchmarks.timing import HEADING, Race, run_race

WIDE_NONZERO = 100


def make_data(rows, columns, used, correlation=0.0):
    """Gaussian columns, each correlated with the one before, of which some explain y."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    for k in range(1, columns if correlation else 0):
        x[:, k] = correlation * x[:, k - 1] + (1 - correlation**2) ** 0.5 * x[:, k]
    truth = np.zeros(columns)
    truth[rng.choice(columns, used, replace=False)] = rng.normal(size=used)
    return x, 2 + x @ truth + rng.normal(size=rows)


def race(work, peer_name, target, data, estimator, l1=0.0, l2=0.0, method="lsq"):
    x, y = data
    ours = whole_call("linear", x, y, method=method, l1=l1 or None, l2=l2 or None)

    def objective(level, slopes):
        squares = np.sum((y - level - x @ slopes) ** 2)
        return squares + l1 * np.abs(slopes).sum() + l2 * slopes @ slopes

    def peer():
        return estimator.fit(x, y)

    found = objective(*ours().params.values()), objective(peer().intercept_, estimator.coef_)
    excess = [value / min(found) - 1 for value in found]
    return Race(work, peer_name, target, ours, peer, lambda _: excess[0], lambda _: excess[1])


def cv_race(work, peer_name, data, estimator, **penalty):
    """Both sides see half the rows. The error is the mean square on the other half."""
    (x, new_x), (y, new_y) = (np.split(array, 2) for array in data)

    def error(model):
        return np.mean((model.predict(new_x) - new_y) ** 2)

    ours = whole_call("linear", x, y, method="lsq", **penalty)
    return Race(work, peer_name, 2, ours, functools.partial(estimator.fit, x, y), error, error)


def l1_for(data, count):
    """The l1 that leaves about so many slopes."""
    x, y = data
    values = 2 * np.abs((y - y.mean()) @ x).max() * np.geomspace(0.5, 0.03, 25)
    for l1 in values:
        if np.count_nonzero(sf.fit("linear", x, y, method="lsq", l1=l1).params["slope"]) >= count:
            break
    return l1


def tall_races():
    from sklearn.linear_model import Lasso, LassoCV, Ridge, RidgeCV

    data = make_data(100_000, 20, 10)
    yield race("ridge, 100,000 x 20", "scikit-learn", 3, data, Ridge(1e3), l2=1e3)
    yield race("lasso, 100,000 x 20", "scikit-learn", 3, data, Lasso(0.01), l1=2e3)
    yield race("lasso, 100 x 5", "scikit-learn", 2, make_data(100, 5, 3), Lasso(0.1), l1=20)
    yield race(
        "lasso, 5,000 x 200", "scikit-learn", 2, make_data(5000, 200, 20), Lasso(0.02), l1=200
    )
    square = make_data(2000, 1000, 20)
    yield race("lasso, 2,000 x 1,000", "scikit-learn", 2, square, Lasso(0.02), l1=80)
    yield race("ridge, 2,000 x 1,000", "scikit-learn", 2, square, Ridge(10), l2=10)
    yield cv_race('`l1="cv"`, 50,000 x 20', "`LassoCV`", data, LassoCV(), l1="cv")
    ridge = RidgeCV(np.geomspace(1e-2, 1e6, 17))
    yield cv_race('`l2="cv"`, 50,000 x 20', "`RidgeCV`, 17 values", data, ridge, l2="cv")
    yield cv_race('`l1="cv"`, 200 x 10', "`LassoCV`", make_data(400, 10, 4), LassoCV(), l1="cv")


def wide_races():
    import skglm
    from sklearn.linear_model import Lasso, Ridge

    for correlation in (0.0, 0.6):
        data = make_data(500, 10_000, 50, correlation)
        l1 = l1_for(data, WIDE_NONZERO)
        work = f"lasso, 500 x 10,000, {WIDE_NONZERO} non-zero, correlation {correlation}"
        for name, lasso in (("scikit-learn", Lasso), ("skglm", skglm.Lasso)):
            yield race(work, name, 2, data, lasso(l1 / 1000), l1=l1)
    by_columns = np.asfortranarray(data[0]), data[1]
    yield race("the same, in column order", "skglm", 2, by_columns, skglm.Lasso(l1 / 1000), l1=l1)
    yield race("the same, `auto`", "skglm", 2, data, skglm.Lasso(l1 / 1000), l1=l1, method="auto")
    yield race("ridge, 500 x 10,000", "scikit-learn", 2, data, Ridge(10), l2=10)


def _rows():
    yield HEADING
    for races in (tall_races, wide_races):
        yield from map(run_race, races())


def tables():
    yield "Penalties", _rows()
