import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import steadfit as sf
from steadfit.inputs.selection import select
from steadfit.io import as_table
from steadfit.io.columns import column_values

T = np.arange(12.0)
V = 1 + 2 * T + 0.1 * np.cos(5 * T) + 40 * (T == 7)
COLUMNS = {"site": ["a", "b"] * 6, "t": T, "load cell": V, "w": 1 + T % 3}


@pytest.fixture(params=["dict", "pandas", "polars", "lazy", "path"])
def data(request, tmp_path):
    if request.param == "path":
        pl.DataFrame(COLUMNS).write_csv(tmp_path / "run.csv")
        return tmp_path / "run.csv"
    kinds = {"dict": dict, "pandas": pd.DataFrame, "polars": pl.DataFrame, "lazy": pl.LazyFrame}
    return kinds[request.param](COLUMNS)


def test_named_columns_give_the_fit_of_the_arrays(data):
    expected = sf.fit("linear", T, V, weights=COLUMNS["w"])
    for fit in (
        sf.fit("linear", "t", "load cell", data=data, weights="w"),
        sf.fit("linear", data, columns=[1, "Load Cell"], weights="w"),
        sf.fit("linear", data, weights="w"),
    ):
        assert fit.params == expected.params
        assert "load cell = intercept + slope * t" in str(pickle.loads(pickle.dumps(fit)))


def test_where_keeps_one_label_for_each_input_row(data):
    where = {"site": "b", "t": (None, 9)}
    fit = sf.fit("linear", "t", "load cell", data=data, where=where, sigma=np.full(12, 0.1))
    assert np.flatnonzero(fit.inliers).tolist() == [1, 3, 5, 9]
    assert (len(fit.inliers), fit.n, fit.n_skipped) == (12, 5, 7)
    assert fit.params["slope"] == pytest.approx(np.polyfit(T[fit.inliers], V[fit.inliers], 1)[0])
    assert "7 outside where" in str(fit)
    assert "row 8 " in str(fit)


def test_where_on_bare_arrays():
    expected = sf.fit("linear", T[2:7], V[2:7]).params
    assert sf.fit("linear", T, V, where={"x": (2, 6)}).params == expected
    assert sf.fit("linear", T, V, where=(T >= 2) & (T <= 6)).params == expected
    assert sf.fit("linear", T, V, where={"x": [2, 3, 4, 5, 6]}).params == expected


def test_where_on_dates_and_single_precision():
    days = np.datetime64("2025-03-01") + np.arange(12)
    table = {"day": days, "v": (T / 10).astype(np.float32)}
    where = {"day": (datetime.date(2025, 3, 2), "2025-03-09"), "v": (0.1, 0.3)}
    assert select("linear", table, where=where).kept.tolist() == [1, 2, 3]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_series_and_frames_lend_their_names(kind):
    frame = kind(COLUMNS)
    assert "load cell = intercept + slope * t" in str(
        sf.fit("linear", frame["t"], frame["load cell"])
    )
    assert "slope[1] * w" in str(sf.fit("linear", frame[["t", "w"]], frame["load cell"]))


@pytest.mark.parametrize(
    ("model", "names", "y", "chosen"),
    [
        ("linear", "a b", None, "a b"),
        ("linear", "y x", None, "x y"),
        ("linear", "id Y X", None, "X Y"),
        ("linear", "X1 X2 Y", None, "X1 X2 Y"),
        ("linear", "a b c", "a", "b c a"),
        ("circle", "z y x", None, "x y"),
        ("plane", "e n h", None, "e n h"),
        ("plane", "z y x", None, "x y z"),
        ("linear", "a b c", None, None),
        ("poly2", "a b c", "a", None),
        ("circle", "a b c", None, None),
    ],
)
def test_columns_that_are_taken_unasked(model, names, y, chosen):
    table = dict.fromkeys(names.split(), T) | {"label": ["p"] * 12}
    if chosen is None:
        with pytest.raises(sf.InputError, match="'a', 'b', 'c'"):
            select(model, y=y, data=table)
    else:
        assert select(model, y=y, data=table).names == tuple(chosen.split())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t*0.5 - 1e-1", T / 2 - 0.1),
        ("-t^2", -(T**2)),
        ("log.Te + log(1 + t)", V + np.log1p(T)),
        ("load (N)/T", (T + 1) / np.where(T, T, np.nan)),
        ("a-b", 3 * T),
        ("`2`*2", 8 * T),
        ("hypot(t, 3) * cos(pi)", -np.hypot(T, 3)),
    ],
)
def test_expressions(text, expected):
    table = as_table({"t": T, "log.Te": V, "load (N)": T + 1, "a-b": 3 * T, "2": 4 * T})
    np.testing.assert_allclose(column_values(table, text)[1:], expected[1:])


@pytest.mark.parametrize("text", ["t.real*2", "open('f')*t", "t*[1]", "t*", "t*'a'", "cos(t, t)"])
def test_an_expression_is_only_arithmetic(text):
    with pytest.raises(sf.InputError):
        column_values(as_table({"t": T}), text)


def test_names_without_a_table_are_refused():
    with pytest.raises(sf.InputError, match="data="):
        sf.fit("linear", "t", "v")


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_columns_that_are_not_named_play_no_part_but_in_messages(kind):
    frame = kind(COLUMNS | {"note": ["1", "2", "3", "4", "5", "oops"] * 2})
    options = {"weights": "w", "where": {"site": "a"}}
    expected = sf.fit("linear", "t", "load cell", data=COLUMNS, **options)
    assert str(sf.fit("linear", "t", "load cell", data=frame, **options)) == str(expected)
    assert str(sf.fit("linear", frame, columns=["t", "load cell"], **options)) == str(expected)
    with pytest.raises(sf.InputError, match="numeric columns are: 't', 'load cell', 'w'"):
        sf.fit("linear", "t", "site", data=frame)
    with pytest.raises(sf.InputError, match="Say which columns"):
        sf.fit("linear", frame, where={"t": (0, 9), "w": (0, 9)})
