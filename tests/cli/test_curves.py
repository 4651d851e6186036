"""The curves' own flags, the further values, and `compare`."""

import dataclasses
import inspect
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import steadfit as sf
from steadfit.methods.registry import METHODS


def line():
    load, length = np.loadtxt("line.csv", delimiter=",", skiprows=2).T
    return load, length


@pytest.mark.parametrize("command", ["fit", "detect", "compare"])
def test_every_option_and_setting_has_a_flag(run, command):
    keywords = inspect.signature(sf.detect if command == "detect" else sf.fit).parameters
    names = {name for name, p in keywords.items() if p.kind is p.KEYWORD_ONLY} - {"data"}
    names |= {field.name for kind in METHODS.values() for field in dataclasses.fields(kind)}
    names |= set(inspect.signature(sf.read).parameters) - {"path"}
    names -= {"shared"} if command == "compare" else set()
    text = run(f"{command} --help").stdout
    spelt = {"fixed": "fix", "bounds": "bound"}
    assert [n for n in names if f"--{spelt.get(n, n).replace('_', '-')} " not in text] == []


def test_predict_derive_and_invert_match_the_textbook(run, documents):
    flags = "--method lsq --predict 10,50 --derive twice=2*slope --invert 140 --table t.csv"
    (found,) = documents(f"fit linear line.csv {flags}")
    x, y = line()
    known, derived = stats.linregress(x, y), found["derived"]
    error = known.stderr * np.sqrt(np.var(x) + (50 - x.mean()) ** 2)
    value = known.intercept + 50 * known.slope
    assert derived["length(50)"]["interval"] == pytest.approx(
        stats.t.interval(0.95, 38, value, error)
    )
    assert derived["twice"]["stderr"] == pytest.approx(2 * known.stderr)
    assert derived["load(length=140)"]["value"] == pytest.approx(
        (140 - known.intercept) / known.slope
    )
    assert pl.read_csv("t.csv")["length(50)"].item() == pytest.approx(value)
    assert "\ntwice " in run(f"fit linear line.csv {flags}").stdout


def test_predict_takes_dates_and_several_columns(documents):
    text = "day,v\n2025-03-01,1\n2025-03-02,3\n2025-03-03,5\n"
    (found,) = documents("fit linear - --predict 2025-03-05", input=text)
    assert found["derived"]["v(2025-03-05)"]["value"] == pytest.approx(9)
    text = "x1,x2,y\n0,0,1\n1,0,3\n0,1,4\n1,1,6\n"
    (found,) = documents("fit linear - --predict 2,2", input=text)
    assert found["derived"]["y(2,2)"]["value"] == pytest.approx(11)


def test_a_level_that_is_never_reached_does_not_lose_the_fit(documents):
    (found,) = documents("fit exponential decay.csv --invert -5")
    assert found["derived"]["time(signal=-5)"]["value"] is None
    assert found["warnings"]


def test_derive_for_each_shape_that_has_the_parameter(run, documents):
    (found,) = documents("detect plane,sphere scan.xyz --derive d=2*radius --table t.csv")
    by_model = {shape["model"]: shape["derived"] for shape in found["shapes"]}
    assert by_model["plane"] == {}
    assert np.isclose(pl.read_csv("t.csv")["d"].drop_nulls(), 0.5, atol=0.003).any()
    assert "'radius'?" in run("detect plane,sphere scan.xyz --derive 2*radus", status=2).stderr


def test_period_and_origin(documents):
    rows = "".join(f"{t},{3 + 2 * np.sin(np.radians(t))}\n" for t in range(0, 360, 20))
    (found,) = documents("fit fourier1 - --period 360", input=rows)
    assert found["params"]["coef"] == pytest.approx([3, 0, 2], abs=1e-9)
    (found,) = documents("fit exponential decay.csv --origin 2")
    assert found["params"]["amplitude"] == pytest.approx(8 / np.e, rel=0.02)


@pytest.mark.parametrize(
    ("model", "flags", "options"),
    [
        ("linear", "--l1 300 --l2 40", {"l1": 300, "l2": 40}),
        ("linear", "--l2 cv", {"l2": "cv"}),
        ("linear", "--sigma 0.5 --x-sigma 0.2", {"sigma": 0.5, "x_sigma": 0.2}),
        ("a+b*sin(x/c)", "--start b=80,c=100", {"start": {"b": 80, "c": 100}}),
        ("linear", "--resolution 0.5 --min-votes 9", {"method": sf.Hough(0.5, 9)}),
    ],
)
def test_flags_give_what_python_does(documents, model, flags, options):
    (found,) = documents(f"fit {model} line.csv {flags}")
    with warnings.catch_warnings(action="ignore", category=sf.FitWarning):
        assert found["params"] == sf.fit(model, *line(), **options).params


def test_a_deviation_may_be_made_from_the_fitted_column(documents):
    (found,) = documents("fit linear line.csv --sigma 0.01*length --method lsq")
    x, y = line()
    assert found["params"]["slope"] == pytest.approx(np.polyfit(x, y, 1, w=1 / y)[0])


def test_the_summary_gives_chi_square_and_the_criteria(run):
    text = run("fit linear line.csv --where load=:29 --sigma 0.5 --method lsq").stdout
    x, y = (column[:30] for column in line())
    chi_square = np.polyfit(x, y, 1, full=True)[1][0] / 0.25
    assert f"chi-square  {chi_square:.6g} for 28 degrees of freedom" in text
    assert f"AIC, BIC    {chi_square + 4:.1f}, {chi_square + 2 * np.log(30):.1f}" in text
    assert "\ndeviance " in run("fit gaussian+linear spectrum.csv --sigma poisson").stdout


def test_compare(run, documents):
    (found,) = documents("compare linear line.csv --table t.csv --plot p.svg")
    assert list(found["methods"]) == pl.read_csv("t.csv")["method"].to_list() == list(METHODS)
    assert found["methods"]["lsq"]["params"]["slope"] == pytest.approx(np.polyfit(*line(), 1)[0])
    assert found["methods"]["tukey"]["params"]["slope"] == pytest.approx(0.8, abs=0.02)
    assert "length (mm)" in Path("p.svg").read_text()
    assert "hough" not in run("compare linear scan.xyz --x x,y --y z --delta 1").stdout
    assert "drug=C" in run("compare hill assay.csv --by drug --delta 0.1 --plot p.png").stdout


def test_compare_gives_each_setting_to_the_methods_that_have_it(documents):
    (found,) = documents("compare circle circle.csv --method lsq,ransac,hough --threshold 0.1")
    assert [fit["threshold"] for fit in found["methods"].values()] == [None, 0.1, 0.1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit fourier1 line.csv", "--period"),
        ("fit sine line.csv --period 3", "frequency"),
        ("fit linear line.csv --origin 3", "exponential"),
        ("fit circle circle.csv --predict 3", "for curves"),
        ("fit linear line.csv --predict soon", "needs a number"),
        ("fit linear line.csv --derive slop", "slope"),
        ("fit line.csv linear", "model comes first"),
        ("detect template coins.png", "--outline"),
        ("detect circle coins.png --outline circle.csv", "template"),
        ("fit line line.csv --within direction=z:5", "no z axis"),
        ("fit gausian line.csv", "gaussian"),
        ("compare linear line.csv --method lsq --delta 1", "--delta is for huber"),
        ("compare linear line.csv --method lsq,hubre", "huber"),
    ],
)
def test_mistakes_get_a_message(run, words, message):
    assert message in run(words, status=2).stderr
