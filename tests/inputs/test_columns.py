"""Categorical columns, formulas that name columns, and exact conditions."""

import types

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit

import steadfit as sf
from steadfit.inputs.selection import select
from steadfit.io.predictors import by_name

RNG = np.random.default_rng(0)
CONC, STATE = RNG.uniform(0.02, 1, 60), RNG.choice(["treated", "control", "sham"], 60)
RATE = (160 + 50 * (STATE == "treated")) * CONC / (0.06 + CONC) + RNG.normal(0, 3, 60)
FRAME = pd.DataFrame({"conc": CONC, "state": STATE, "rate": RATE})


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, dict])
def test_a_text_column_gets_a_coefficient_for_each_level_but_the_first(kind):
    fit = sf.fit("linear", ["state", "conc"], "rate", data=kind(FRAME), method="lsq")
    expected = smf.ols("rate ~ state + conc", FRAME).fit()
    assert_allclose(np.hstack(list(fit.params.values())), expected.params)
    assert_allclose(np.hstack(list(fit.stderr.values())), expected.bse)
    assert fit._names == ("state[sham]", "state[treated]", "conc", "rate")


def test_declared_categories_keep_their_order_and_where_drops_absent_ones():
    frame = FRAME.assign(
        state=pd.Categorical(STATE, ["treated", "sham", "control"]),
        dose=pd.Categorical(np.arange(60) % 3 * 10),
    )
    where = {"state": ["sham", "control"]}
    names = select("linear", ["state", "dose"], "rate", data=frame, where=where).names
    assert names == ("state[control]", "dose[10]", "dose[20]", "rate")


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_a_frame_as_x_may_hold_text(kind):
    frame = kind(FRAME)
    chosen = select("linear", frame[["conc", "state"]], frame["rate"])
    assert chosen.names == ("conc", "state[sham]", "state[treated]", "rate")
    assert_array_equal(select("linear", frame["state"], RATE).x, chosen.x[:, 1:])
    assert_array_equal(by_name(frame, chosen.names[:-1], chosen.levels), chosen.x)
    with pytest.raises(sf.InputError, match="level 'new'"):
        by_name({"conc": [1], "state": ["new"]}, chosen.names[:-1], chosen.levels)


def test_an_empty_cell_skips_its_row():
    frame = FRAME.assign(state=[None, *STATE[1:]])
    assert sf.fit("linear", ["state", "conc"], "rate", data=frame, method="lsq").n_skipped == 1


def test_a_text_column_that_linear_passes_over_is_mentioned():
    with pytest.warns(sf.FitWarning, match="'state' holds text"):
        assert select("linear", FRAME, "rate").names == ("conc", "rate")
    assert "'state' holds text" in select("linear", FRAME).notes[0]


def test_whiteside(reference_data):
    path = reference_data / "lab_jobs" / "whiteside.csv"
    fit = sf.fit("linear", ["Temp", "Insul"], "Gas", data=path, method="lsq")
    assert_allclose(fit.params["slope"], [-0.3367, 1.5652], atol=1e-4)
    assert "Insul[Before]" in str(fit)


@pytest.mark.parametrize(
    ("formula", "x", "y"),
    [
        ("Vm*conc/(K+conc)", "conc", "rate"),
        ("Vm*conc/(K+conc)", None, "rate"),
        ("Vm*conc/(K+conc)", None, None),
        ("rate = Vm*conc/(K+conc)", None, None),
        ("rate ~ Vm*x/(K+x)", None, None),
    ],
)
def test_a_formula_names_columns(formula, x, y):
    chosen = select(formula, x, y, data=FRAME)
    assert (chosen.model, chosen.names) == ("Vm*x/(K+x)", ("conc", "rate"))


@pytest.mark.parametrize(
    "formula",
    ["(Vm + d*(state == 'treated'))*conc/(K+conc)", '(Vm + d - d*(state != "treated"))*x/(K+x)'],
)
def test_a_formula_compares_text(formula):
    def model(conc, vm, d, k):
        return (vm + d * (STATE == "treated")) * conc / (k + conc)

    fit = sf.fit(formula, "conc", "rate", data=FRAME, method="lsq")
    assert_allclose(list(fit.params.values()), curve_fit(model, CONC, RATE, [150, 0, 0.1])[0], 1e-4)


def test_names_that_stay_parameters():
    frame = FRAME.assign(a=1.0)
    assert select("a*x + b", "conc", "rate", data=frame).model == "a*x + b"
    assert select("a*exp(-rate*conc)", y="rate", data=FRAME).model == "a*exp(-rate*x)"
    assert select("a*conc", y="rate", data=frame, options={"start": {"a": 1}}).model == "a*x"


@pytest.mark.parametrize(
    ("formula", "x", "message"),
    [
        ("a*conc + b*(state == 'treatd')", None, "Did you mean 'treated'"),
        ("a*cnoc", None, "no variable"),
        ("a*conc", "log(conc)", "does not use"),
    ],
)
def test_mistakes_in_a_formula(formula, x, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(formula, x, "rate", data=FRAME)


def test_groups_take_a_formula_in_columns():
    fits = sf.fit_many("rate = Vm*conc/(K+conc)", FRAME, by="state", method="lsq")
    assert fits[{"state": "treated"}].params["Vm"] == pytest.approx(210, abs=5)


LARGE = [2**60, 2**60 + 1, 2**60 + 2]


@pytest.mark.parametrize(
    "ids",
    [
        np.array([*LARGE, 0]),
        [*map(str, LARGE), ""],
        pl.Series([*LARGE, None]),
        pd.Series([*LARGE, None], dtype="Int64"),
    ],
)
def test_where_compares_large_integers_exactly(ids):
    table = {"id": ids, "x": range(4), "y": range(4)}
    for condition, rows in ((LARGE[1], [1]), ((LARGE[1], None), [1, 2]), (LARGE[::2], [0, 2])):
        assert select("linear", table, where={"id": condition}).kept.tolist() == rows
    with pytest.raises(sf.InputError, match="No row"):
        select("linear", table, where={"id": 2**60 + 3})


def test_where_leaves_a_function_its_whole_x():
    def decay(x, a, k):
        return a * np.exp(-k * (x - x[0]))

    x = np.linspace(2, 6, 41)
    y = decay(x, 5, 0.7)
    fit = sf.fit(decay, x, y, where={"x": (3, None)}, method="lsq")
    assert_allclose(fit.predict(x), y, 1e-6)
    assert_array_equal(fit.inliers, x >= 3)
    assert fit._skipped == {"outside where": 10}
    fits = sf.fit_many(decay, x, [y, 2 * y], where={"x": (3, None)}, method="lsq")
    assert_allclose(fits.params["a"], [5, 10], 1e-6)


def test_complex_y_and_a_covariance_pass_through_where():
    table, covariance = {"f": CONC, "re": RATE, "im": -RATE}, np.diag(CONC)
    chosen = select(
        "a*x", "f", "re + 1j*im", data=table, where=CONC > 0.5, options={"sigma": covariance}
    )
    assert_array_equal(chosen.y, (1 - 1j) * RATE[CONC > 0.5])
    assert_array_equal(chosen.options["sigma"], np.diag(CONC[CONC > 0.5]))


def test_anything_with_points_is_a_cloud():
    points = np.c_[CONC, RATE, 2 * CONC + 1]
    cloud = types.SimpleNamespace(points=points.tolist())
    assert_array_equal(sf.fit("plane", cloud).model.normal, sf.fit("plane", points).model.normal)
