import datetime
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from openpyxl import Workbook

from steadfit import InputError
from steadfit.io import as_table

DAY = datetime.datetime(1970, 1, 2)
COLUMNS = {"t": [DAY, None], "y": [1.234, None], "n": [1, 2], "site": ["a", None]}


@pytest.fixture
def table(load):
    return load("Site,id,Dose,dose \nBern ,007,1,1.50\nZug,010,2,\n")


def test_lookup(table):
    assert [table.find(key) for key in ["Dose", "dose", "DOSE", " site", -1, 4]] == [
        *["Dose", "dose", None, "Site", "dose", None]
    ]
    with pytest.raises(InputError, match=r"'id'.*Did you mean 'Site'"):
        table["sit"]
    with pytest.raises(InputError, match="text such as 'Bern'"):
        table["site"]


def test_text_take_and_frame(table):
    assert list(table.text("site")) == ["Bern", "Zug"]
    assert_array_equal(table.take([False, True]), [[10, 2, nan]])
    assert len(table.take([])) == 0
    assert table.to_frame().rows() == [("Bern ", "007", 1, 1.5), ("Zug", "010", 2, None)]
    assert_array_equal(pickle.loads(pickle.dumps(table)), table)


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).to_records(index=False),
        pl.DataFrame,
        pl.LazyFrame,
    ],
)
def test_objects(make):
    table = as_table(make(COLUMNS))
    assert_array_equal(table, [[86400, 1.234, 1], [nan, nan, 2]])
    assert list(table.text("site")) == ["a", ""]
    assert list(table.text("n")) == ["1", "2"]
    assert table.notes == []
    assert table.to_frame().shape == (2, 4)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        (pd.Series([DAY]).dt.tz_localize("Etc/GMT-1"), 82800),
        (pl.Series([DAY]).dt.replace_time_zone("Etc/GMT-1"), 82800),
        (np.array(["1970-02"], "datetime64[M]"), 31 * 86400),
        (np.array([1500], "timedelta64[ms]"), 1.5),
        (pl.Series([DAY.date()]), 86400),
        (pl.Series([datetime.time(1)]), 3600),
        (pl.Series([datetime.timedelta(seconds=-1.5)]), -1.5),
        (np.ma.array([1], mask=[True]), nan),
    ],
)
def test_typed_columns(column, value):
    assert_array_equal(as_table({"a": column})["a"], [value])


def test_the_callers_array_stays_writable():
    values = np.ones(3)
    assert not as_table({"a": values})["a"].flags.writeable
    assert values.flags.writeable


@pytest.mark.parametrize("data", [3, {}, {"a": [1], "b": [1, 2]}, {"a": [[1, 2]]}])
def test_what_is_not_a_table(data):
    with pytest.raises(InputError):
        as_table(data)


def saved(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def test_parquet(load):
    table = load(saved(pl.DataFrame(COLUMNS).write_parquet))
    assert_array_equal(table, as_table(COLUMNS))


def test_npy(load):
    assert load(saved(lambda f: np.save(f, np.ones((5, 2))))).names == ["c1", "c2"]
    assert load(saved(lambda f: np.save(f, np.ones((50, 60))))).shape == (50, 60)
    with pytest.raises(InputError, match="npy"):
        load(saved(lambda f: np.save(f, np.array([{}]))))


def workbook(**sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def test_workbook(load):
    rows = [["Title"], [], [None, "t", "y"], [None, DAY, 1.234], [None, DAY, "2,5"]]
    table = load(workbook(Cover=[["Version", 2]], Data=rows))
    assert table.names == ["t", "y"]
    assert_array_equal(table, [[86400, 1.234], [86400, 2.5]])


def test_choice_of_sheet(load):
    content = workbook(One=[["y"], [1]], Two=[["y"], [2]])
    assert load(content, sheet="two")["y"] == load(content, sheet=2)["y"] == [2]
    with pytest.raises(InputError, match=r"--sheet.*'One', 'Two'"):
        load(content)
    with pytest.raises(InputError, match="Did you mean 'Two'"):
        load(content, sheet="Twoo")
