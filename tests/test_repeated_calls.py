"""Tasks and limits are kept between calls. A later call must not be able to tell."""

import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import steadfit as sf

# These data are made to check the numbers, and do not meet the assumptions of least squares.
pytestmark = pytest.mark.filterwarnings("ignore:The (errors of least squares|scatter is)")

X = np.linspace(1, 9, 30)
Y = 1 + 2 * X + 0.1 * np.cos(5 * X)
RING = np.column_stack([np.cos(X), np.sin(X)]) * (3 + 0.01 * np.cos(7 * X))[:, None]


def test_a_call_like_an_earlier_one_fits_its_own_data():
    for k in (1, 2, 3):
        x, y = X[::k].copy(), k * Y[::k]
        y[2] = np.nan
        fit = sf.fit("linear", x, y, method="lsq")
        assert fit.to_json() == sf.fit(sf.Linear, x, y, method="lsq").to_json()
        assert_allclose(fit.params["slope"], np.polyfit(np.delete(x, 2), np.delete(y, 2), 1)[0])
        assert sf.fit("circle", k * RING[::k]).model.radius == pytest.approx(3 * k, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("linear", X, Y[1:]), {}, "30 rows but y has 29"),
        (("linear", X, RING), {}, "one column"),
        (("linear", X, Y * 1j), {}, "complex"),
        (("linear", X[:1], Y[:1]), {}, "Too few"),
        (("linear", X, Y), {"seed": False}, "seed"),
        (("linear", X, Y), {"seed": 0.0}, "seed"),
        (("linear", X, Y), {"features": "edges"}, "for images"),
        (("linear", X, Y), {"weights": 5 - X}, "negative"),
        (("linear", X, Y), {"sigma": X[1:]}, "each of the 30 rows"),
        (("circle", RING, Y), {}, "is a shape"),
        (("circle", RING[:, :1]), {}, "2 columns"),
    ],
)
def test_a_good_call_does_not_excuse_a_bad_one(arguments, options, message):
    sf.fit("linear", X, Y), sf.fit("circle", RING)
    for _ in range(2):
        with pytest.raises(sf.InputError, match=message):
            sf.fit(*arguments, **options)


def test_arrays_that_need_converting_are_converted_every_time():
    x, y = np.arange(30), np.round(100 * Y)
    expected = sf.fit("linear", x.astype(float), y).to_json()
    for form in (x, x.astype(">f8"), x.astype(float)[:, None], x.astype(np.float16)) * 2:
        assert sf.fit("linear", form, y).to_json() == expected
    assert sf.fit("linear", x.astype(float), np.ma.masked_array(y, x == 3)).n == 29


@pytest.mark.parametrize("model", ["linear", "a*x**p + c"])
def test_weights_and_deviations_do_not_carry_over(model):
    options = [{"sigma": np.array(2.0)}, {"sigma": X}, {"weights": X - 1}, {}, {"sigma": 2.0}]
    for some in options * 2:
        found = sf.fit(model, X, Y, seed=77, **some)
        assert found.to_json() == sf.fit(model, list(X), Y, seed=77, **some).to_json()


def test_every_warning_points_to_the_callers_line():
    for _ in range(2):
        with pytest.warns(sf.FitWarning) as caught:
            sf.fit("linear", np.column_stack([X, X]), Y, method="lsq")
        assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize("model", ["circle", "a*exp(k*x)"])
def test_limits_that_the_caller_changes_are_read_again(model):
    data, name = ((RING,), "center") if model == "circle" else ((X, Y), "k")
    value = np.full(2 if model == "circle" else 1, 0.1)
    fixed = {name: value}
    first = sf.fit(model, *data, method="lsq", fixed=fixed)
    before = first.to_json()
    value += 0.1
    assert_allclose(sf.fit(model, *data, method="lsq", fixed=fixed).params[name], 0.2)
    for same in ({name: value - 0.1}, types.MappingProxyType({name: value - 0.1})):
        assert sf.fit(model, *data, method="lsq", fixed=same).to_json() == before
    assert first.to_json() == before


def test_fixed_values_and_bounds_are_not_taken_for_each_other():
    given = {"center": (-1, 1)}
    assert sf.fit("circle", RING, method="lsq", bounds=given).rmse < 0.01
    assert sf.fit("circle", RING, method="lsq", fixed=given).model.center.tolist() == [-1, 1]


def test_threads_can_share_limits_and_overflow_what_is_kept():
    def run(k):
        bounded = sf.fit("linear", X, Y + k, method="lsq", bounds={"slope": (0, 1 + k % 3)})
        return bounded.to_json(), sf.fit("linear", X, Y, seed=k).to_json()

    expected = list(map(run, range(300)))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(run, range(300))) == expected
