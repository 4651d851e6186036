"""Parquet as pandas and Arrow write it, by both readers."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import steadfit as sf
from steadfit.io import as_table, parquet

TIME = np.arange(10) + 0.5


@pytest.fixture(autouse=True, params=["Arrow", "Polars"])
def reader(request, monkeypatch):
    monkeypatch.setattr(parquet, "has_arrow", lambda: request.param == "Arrow")
    monkeypatch.setenv("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    return request.param


def saved(table):
    stream = io.BytesIO()
    pq.write_table(table, stream)
    return stream.getvalue()


@pytest.mark.parametrize(
    "index", [pd.Index(TIME, name="t"), pd.RangeIndex(5, 35, 3, name="t"), pd.Index(TIME)]
)
def test_the_index_comes_first(load, index):
    frame = pd.DataFrame({"signal": 2.0 * index + 1}, index=index)
    assert_array_equal(load(frame.to_parquet()), np.c_[index, frame["signal"]])


def test_the_index_of_a_filtered_frame_is_no_data(load):
    frame = pd.DataFrame({"a": TIME, "b": 2 * TIME}).iloc[[0, 3, 4, 9]]
    assert load(frame.to_parquet()).names == ["a", "b"]


def test_a_time_zone_of_half_hours(load):
    times = pd.date_range("1970-01-01 05:30", periods=3, freq="s", tz="+05:30")
    assert list(load(pd.DataFrame({"t": times, "y": TIME[:3]}).to_parquet())["t"]) == [0, 1, 2]


def test_columns_of_other_kinds_are_passed_over(load, reader):
    if reader == "Polars" and not hasattr(pl, "Extension"):
        pytest.skip("this Polars opens no file with an extension type")
    marked = pa.field("geometry", pa.binary(), metadata={"ARROW:extension:name": "geoarrow.wkb"})
    schema = pa.schema([marked, ("y", pa.float64()), ("parts", pa.list_(pa.int8()))])
    table = load(saved(pa.table([[b"\x01\xff", b"\x02"], [1.0, 2.0], [[1], []]], schema=schema)))
    assert (table.names, list(table["y"])) == (["y"], [1, 2])
    assert "'geometry', 'parts'" in table.notes[0]


def test_nulls_in_a_dictionary_stay_missing(load):
    column = pa.array([2.0, None, 6, 8]).dictionary_encode()
    table = pa.table({"x": [1.0, 2, 3, 4], "y": column})
    for read in (as_table(table), load(saved(table))):
        assert_array_equal(read["y"], [2, np.nan, 6, 8])
    assert sf.fit("linear", table["x"], table["y"]).n == 3
