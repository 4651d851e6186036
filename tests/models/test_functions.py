"""Python functions as models, traced or called."""

import functools
import math
import pickle

import numpy as np
import pytest
from scipy import integrate, special
from scipy.optimize import curve_fit

import steadfit as sf

X = np.linspace(1, 5, 1000)
NOISE = np.random.default_rng(0).normal(0, 0.02, X.size)


def decay(x, a, b):
    return a * np.exp(-b * x)


def from_first(x, a, b):
    return a * np.exp(-b * (x - x[0]))


def in_place(x, a, b):
    x -= 1
    return a * np.exp(-b * x)


def branching(x, a, b):
    return a * x**b if b > 0 else np.zeros_like(x)


def masked(x, a, b):
    y = np.full_like(x, a)
    y[x > 3] += b * (x[x > 3] - 3)
    return y


def catching(x, a, b):
    try:
        b = float(b) ** 2
    except TypeError:
        b = 1.0
    return a * np.exp(-b * x)


def by_type(x, a, b):
    return a * x + b if isinstance(x, np.ndarray) else a - b * x


FUNCTIONS = {
    "traced": decay,
    "where": lambda x, a, b: np.where(x < 3, a * x, 3 * a + b * (x - 3)),
    "erf": lambda x, a, b: a * special.erf(b * (x - 2)),
    "bessel": lambda x, a, b: a * special.j0(b * x),
    "scalars": lambda x, a, b: [a * math.exp(-b * value) for value in x],
    "cumulative": lambda x, a, b: a + np.cumsum(np.exp(-b * x)) / 100,
    "ode": lambda x, a, b: integrate.odeint(lambda y, t: -b * y * y, a, x, rtol=1e-11, atol=1e-11),
    "partial": functools.partial(lambda x, a, b, *, c: a * x**b + c, c=2),
    **{f.__name__: f for f in (from_first, in_place, branching, masked, catching, by_type)},
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_gives_what_curve_fit_does(name):
    function, x = FUNCTIONS[name], X[:: 25 if name in ("ode", "scalars") else 1].copy()

    def plain(x, a, b):
        return np.ravel(function(x.copy(), a, b))

    y, before = plain(x, 2, 0.7) + NOISE[: x.size], x.copy()
    values, covariance = curve_fit(plain, x, y, (1.5, 1))
    for start in ({"a": 1.5, "b": 1}, None)[: 1 if name == "ode" else 2]:
        fit = sf.fit(function, x, y, start=start)
        assert list(fit.params.values()) == pytest.approx(values, rel=2e-5)
        assert fit.covariance == pytest.approx(covariance, rel=2e-3, abs=1e-12)
        assert fit.predict(x) == pytest.approx(plain(x, *values), abs=1e-4)
    assert np.array_equal(x, before)


@pytest.mark.parametrize("method", ["huber", "cauchy", "tukey", "ransac", "auto"])
def test_a_called_function_under_each_method_with_missing_rows(method):
    x, y = X.copy(), from_first(X, 2, 0.7) + NOISE
    y[3::10] += 1
    x[500], y[0] = np.nan, np.nan
    fit = sf.fit(from_first, x, y, method=method)
    assert fit.params == pytest.approx({"a": 2, "b": 0.7}, abs=0.02)
    assert fit.n_skipped == 2
    assert not fit.inliers[3::10].any()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_differences_follow_the_units(unit):
    def called(x, height, center, width, offset):
        return height * np.exp(-(((np.asarray(x) - center) / width) ** 2)) + offset

    x, truth = (X + 1e5) * unit, np.array([2, 1e5 + 3, 0.5, 0]) * unit
    y = called(x, *truth) + NOISE * unit
    start = dict(
        zip(("height", "center", "width", "offset"), truth * (1.2, 1, 1.2, 1), strict=True)
    )
    expected = sf.fit("height*exp(-((x - center)/width)^2) + offset", x, y, start=start)
    fit = sf.fit(called, x, y, start=start)
    for name, error in expected.stderr.items():
        assert fit.params[name] == pytest.approx(expected.params[name], abs=0.01 * error)
        assert fit.stderr[name] == pytest.approx(error, rel=1e-3)


def test_a_float32_series_reaches_the_function_as_float64():
    pandas = pytest.importorskip("pandas")
    x = pandas.Series(range(10), dtype="float32")
    for function in (lambda x, a, b: a * x + b, lambda x, a, b: a * np.asarray(x) + b):
        assert sf.fit(function, x, 3 * x + 2).params == pytest.approx({"a": 3, "b": 2})


def test_a_function_is_read_afresh_at_each_fit():
    shift = [0.0]

    def shifted(x, a, b):
        return decay(x - shift[0], a, b)

    first = sf.fit(shifted, X, decay(X, 2, 0.7))
    shift[0] = 1.0
    assert sf.fit(shifted, X, decay(X, 2, 0.7)).model.a == pytest.approx(2 * math.exp(-0.7))
    assert first.predict(0.0) == pytest.approx(2)


def test_signatures():
    y = decay(X, 2, 0.7)
    starred = sf.fit(lambda x, *p: p[0] * np.exp(-p[1] * x), X, y, start={"a": 1, "b": 1})
    assert starred.params == pytest.approx({"a": 2, "b": 0.7})
    with_setting = sf.fit(lambda x, a=1, b=1.0, f=np.exp: a * f(-b * x), X, y)
    assert with_setting.params == pytest.approx(starred.params)
    columns = np.column_stack([X, np.cos(X)])
    for model in (
        lambda x, a, b: decay(x[:, 0], a, b * 1) + 0 * x[:, 1],
        lambda x, a, b: decay(x @ [1, 0], a, b),
    ):
        assert sf.fit(model, columns, y).params == pytest.approx(starred.params)
    with pytest.raises(sf.InputError, match="name them in start="):
        sf.fit(lambda x, *p: x, X, y)
    with pytest.raises(sf.InputError, match="one real number for each"):
        sf.fit(lambda x, a: a * x[1:], X, y)


@pytest.mark.parametrize("error", [ZeroDivisionError, ValueError, KeyboardInterrupt])
def test_what_a_function_raises_reaches_the_caller(error):
    calls = iter(range(1000))

    def failing(x, a, b):
        if next(calls) > 5:
            raise error("mine")
        return from_first(x, a, b)

    with pytest.raises(error, match="mine"):
        sf.fit(failing, X, decay(X, 2, 0.7) + NOISE, start={"a": 1, "b": 1})


def test_a_start_is_never_passed_off_as_an_answer():
    with pytest.raises(sf.FitError, match="undefined"):
        sf.fit(lambda x, a: np.full(len(x), np.nan), X, X, start={"a": 1})


def test_lambdas_pickle():
    for model in (lambda x, a, b: a * (x - x.mean()) + b, sf.Basis([1, lambda x: x**2])):
        fit = sf.fit(model, X, 3 * X + NOISE)
        assert np.array_equal(fit.predict(X), pickle.loads(pickle.dumps(fit)).predict(X))


def line(x, a, b):
    return a + b * x


@pytest.mark.parametrize("function", [decay, from_first, line])
def test_pickle_and_json(function):
    fit = sf.fit(function, X, function(X, 2, 0.7) + NOISE)
    for copy in (pickle.loads(pickle.dumps(fit)), sf.Fit.from_json(fit.to_json(), model=function)):
        assert copy.params == fit.params
        assert np.array_equal(copy.predict(X), fit.predict(X))
    with pytest.raises(sf.InputError, match="model="):
        sf.Fit.from_json(fit.to_json())
