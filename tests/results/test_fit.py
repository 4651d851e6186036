import copy
import dataclasses
import gc
import json
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import steadfit as sf

STORED = Path(__file__).with_name("format1.jsonl")
K = np.arange(40.0)
WOBBLE = 0.05 * np.sin(7 * K * K) + 9 * (K % 10 == 3)
RING = (5 + WOBBLE)[:, None] * np.column_stack([np.cos(K), np.sin(K)])


def decay(x, a, k):
    return a * np.exp(-k * x)


CASES = {
    "linear": (("linear", K, 1 + 2 * K + WOBBLE), {"bounds": {"slope": (0, None)}}),
    "timestamps": (("poly3", 1.8e9 + K, K**3 / 1e3 + WOBBLE), {"method": "huber"}),
    "circle": (("circle", RING), {"method": "ransac", "fixed": {"radius": 5}}),
    "plane": (("plane", np.column_stack([K, K % 7, WOBBLE])), {"sigma": 0.04}),
    "exponential": (("exponential", 1e9 + K, 20 * np.exp(-K / 9) + WOBBLE), {}),
    "counts": (("a*exp(-k*x)", K, (200 * np.exp(-K / 9)).round()), {"sigma": "poisson"}),
    "function": ((decay, K, decay(K, 20, 0.1) + WOBBLE), {"method": "tukey"}),
    "lasso": (("linear", np.sin(np.outer(K, 1 + K)), 3 * np.sin(K) + WOBBLE), {"l1": 2}),
    "no spare points": (("linear", [1, 3], [2, 7]), {}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    (model, *data), options = CASES[request.param]
    return sf.fit(model, *data, **options), model, data


def facts(fit, data):
    names = "params stderr covariance scale threshold rmse r2 form_error n n_inliers n_skipped"
    names += " method model warnings param_names aic bic chi_square l1 l2 degrees_of_freedom"
    found = {name: getattr(fit, name) for name in names.split()}
    found |= {"interval": fit.interval(0.9), "residuals": fit.residuals(*data)}
    return found | ({"band": fit.band(data[0], kind="prediction")} if len(data) > 1 else {})


def refuse(constant):
    raise AssertionError(f"{constant} is not strict JSON")


def test_json_is_strict_and_round_trips(case):
    fit, model, data = case
    assert json.loads(fit.to_json(), parse_constant=refuse)["format"] == 2
    other = sf.Fit.from_json(fit.to_json().encode(), model if callable(model) else None)
    np.testing.assert_equal(facts(other, data), facts(fit, data))
    assert other.to_json() == fit.to_json()


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))]
)
def test_copies_are_the_same(case, clone):
    fit, _, data = case
    np.testing.assert_equal(facts(clone(fit), data), facts(fit, data))
    assert (clone(fit).inliers == fit.inliers).all()
    assert str(clone(fit)) == str(fit)


def test_nothing_that_a_fit_gives_can_change_it(case):
    fit, _, _ = case
    before, name = fit.to_json(), next(iter(fit.params))
    for attribute in ("params", "scale", "warnings", "model", "new"):
        with pytest.raises(AttributeError):
            setattr(fit, attribute, 1)
        with pytest.raises(AttributeError):
            delattr(fit, attribute)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.model.extra = 1
    with pytest.raises(ValueError, match="read-only"):
        fit.inliers[0] = False
    for given in (fit.params[name], fit.stderr[name], fit.covariance, *fit.interval()[name]):
        given *= 2
    fit.params[name] = 0
    assert fit.to_json() == before


@pytest.mark.parametrize(("n", "columns"), [(40, 1), (20_000, 1), (30, 50)])
def test_the_callers_arrays_are_neither_changed_nor_kept(n, columns):
    rng = np.random.default_rng(0)
    x, weights, lower = rng.normal(size=(n, columns)), rng.uniform(1, 2, n), np.full(columns, -9.0)
    y = x[:, 0] + 0.1 * rng.normal(size=n) + 9 * (np.arange(n) == 3)
    arrays = [x, y, weights, lower]
    copies = [array.copy() for array in arrays]
    fit = sf.fit("linear", x, y, weights=weights, l2=1, bounds={"slope": (lower.squeeze(), None)})
    np.testing.assert_equal(arrays, copies)
    before = str(fit), fit.to_json()
    for array in arrays:
        array[:] = np.nan
    assert (str(fit), fit.to_json()) == before
    references = [weakref.ref(array) for array in arrays]
    del x, y, weights, lower, arrays, array
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def test_json_holds_no_rows_and_a_pickle_a_bounded_sample():
    x = np.linspace(0, 1, 200_000)
    fit = sf.fit("linear", x, x + 0.01 * np.sin(1e9 * x), method="lsq")
    assert len(fit.to_json()) < 2000
    assert len(pickle.dumps(fit)) < 200_000
    with pytest.raises(sf.InputError, match="no rows"):
        sf.Fit.from_json(fit.to_json()).inliers  # noqa: B018


def test_stored_documents_of_format_1_still_open():
    linear, circle, cubic = map(sf.Fit.from_json, STORED.read_text().splitlines())
    is_kept = K % 10 != 3
    coef, covariance = np.polyfit(K[is_kept], (1 + 2 * K + WOBBLE)[is_kept], 1, cov=True)
    assert linear.predict(100) == pytest.approx(np.polyval(coef, 100))
    assert_allclose(linear.covariance, covariance[::-1, ::-1], rtol=0.02)
    assert linear.invert(41).value == pytest.approx((41 - coef[1]) / coef[0])
    assert (circle.model.radius, circle.n_inliers, circle.method.name) == (5, 36, "ransac")
    assert_allclose(circle.residuals(RING), WOBBLE, atol=0.02)
    assert_allclose(cubic.predict(1.8e9 + K), K**3 / 1e3, atol=0.05)


def test_a_function_has_to_be_supplied():
    (model, *data), _ = CASES["function"]
    with pytest.raises(sf.InputError, match="model="):
        sf.Fit.from_json(sf.fit(model, *data).to_json())


def test_a_later_format_is_refused():
    with pytest.raises(sf.InputError, match="Upgrade"):
        sf.Fit.from_json('{"format": 3}')


@pytest.mark.parametrize("junk", [..., None, "text", [], [1.5], {}, -1, 10**9, 10**400])
@pytest.mark.parametrize("line", range(3))
def test_a_damaged_document_is_refused_or_harmless(line, junk):
    whole, refused = json.loads(STORED.read_text().splitlines()[line]), 0
    for part in (None, "state"):
        for key in whole[part] if part else whole:
            document = copy.deepcopy(whole)
            target = document[part] if part else document
            target[key] = junk
            if junk is ...:
                del target[key]
            try:
                fit = sf.Fit.from_json(json.dumps(document))
            except sf.InputError:
                refused += 1
            else:
                assert fit.params.keys() == whole["params"].keys()
                assert fit._family.name in str(fit)
    assert refused > 8


def test_what_is_for_curves_is_refused_for_shapes():
    fit = sf.fit("circle", RING)
    for call in (fit.predict, fit.band, fit.invert):
        with pytest.raises(sf.InputError, match="for curves"):
            call(1.0)
    with pytest.raises(sf.InputError, match="between 0 and 1"):
        fit.interval(95)


def test_the_prediction_band_of_counts_follows_their_root():
    (model, *data), options = CASES["counts"]
    fit = sf.fit(model, *data, **options)
    lower, upper = fit.band([10.0, 60.0], kind="prediction")
    assert upper[0] - lower[0] == pytest.approx(2 * 1.96 * fit.predict(10.0) ** 0.5, rel=0.05)
    assert lower[1] == 0
