import io
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from steadfit import InputError
from steadfit.io import read

CLEAN = "x,y\n1,2.5\n2,-3.25\n3,1400.5\n"
VALUES = [[1, 2.5], [2, -3.25], [3, 1400.5]]
SAVED_AGAIN = {
    "clean": CLEAN,
    **{
        f"separator {s!r}": CLEAN.replace(",", s)
        for s in [";", "\t", "|", "  ", ", ", ",\t", "\t\t"]
    },
    **{f"line end {end!r}": CLEAN.replace("\n", end) for end in ["\r\n", "\r", "\n\n", ",\n"]},
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "decimal comma and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "thousands": CLEAN.replace("1400.5", '"1,400.5"'),
    "thousands points": "x;y\n1;2,5\n2;-3,25\n3;1.400,5\n",
    "minus sign": CLEAN.replace("-", "\u2212"),
    "fortran": CLEAN.replace("2.5", "0.25D+01"),
    "preamble": "Run 7\nGain,5\nOffset,2\nRate,3\nMode,4\n\n" + CLEAN,
    "footer": CLEAN + "End of data\n3 rows\n",
    "settings below": CLEAN + "\nGain,5\n",
    "totals": CLEAN + "Total,1399.75\nMax,1400.5\n",
    "units": CLEAN.replace("y\n", "y\ns,mm\n"),
    "no units": CLEAN.replace("y\n", "y\n-,-\n"),
    "comments": "# a note\n" + CLEAN.replace("2,-", "#9,9\n2,-"),
    "remark": CLEAN.replace("2.5", "2.5 # warm"),
    "header in a comment": "# " + CLEAN.replace(",", " "),
    "repeated header": CLEAN.replace("3,1", "x,y\n3,1"),
    "padded names": CLEAN.replace("x,y", " X , Y "),
    "declared separator": "sep=:\n" + CLEAN.replace(",", ":"),
    "markdown": "| x | y |\n|---|---|\n| 1 | 2.5 |\n| 2 | -3.25 |\n| 3 | 1400.5 |\n",
}


@pytest.mark.parametrize("text", SAVED_AGAIN.values(), ids=SAVED_AGAIN)
def test_a_table_saved_another_way_reads_the_same(load, text):
    table = load(text)
    assert [table.find("x"), table.find("y")] == table.names
    assert_array_equal(table, VALUES)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *[("Länge (µm)", code) for code in ["utf-8", "utf-8-sig", "utf-16", "cp1252"]],
        ("T (°C)", "cp1252"),
        ("Δλ ±1", "utf-8"),
        ("温度", "gbk"),
    ],
)
def test_encodings(load, name, encoding):
    assert load(CLEAN.replace("y", name).encode(encoding)).names == ["x", name]


def test_encoding_setting(load):
    data = CLEAN.replace("y", "Длина").encode("cp1251")
    assert load(data, encoding="cp1251").names == ["x", "Длина"]
    with pytest.raises(InputError, match="--encoding"):
        load(data, encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1,2\n3,4\n", ["c1", "c2"]),
        ("nm,1,2\n400,.5,.6\n401,.7,.8\n", ["nm", "1", "2"]),
        (",x\n0,.5\n1,.7\n", ["c1", "x"]),
        ('"x" "y"\n"1" 2.5 3\n"2" 4 5\n', ["c1", "x", "y"]),
        ("Time (s)  Signal (V)\n1 2\n3 4\n", ["Time (s)", "Signal (V)"]),
        ("a,a,a_2\n1,2,3\n4,5,6\n", ["a", "a_3", "a_2"]),
        ("% RH,T\n1,2\n3,4\n", ["% RH", "T"]),
        ("id,x\n#1,2\n#2,3\n", ["id", "x"]),
    ],
)
def test_names(load, text, names):
    table = load(text)
    assert (table.names, len(table)) == (names, 2)


def test_a_unit_in_brackets_marks_a_units_row(load):
    table = load("load,length\n[N],furlong\n(1),(2)\n1,2\n3,4\n")
    assert (table.units, len(table)) == ({"load": "N", "length": "furlong"}, 2)


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (["(0.5)", "2", "(1,200.5)"], [-0.5, 2, -1200.5], "accounts"),
        (["0,5-", "2", "3-"], [-0.5, 2, -3], "accounts"),
        (["12.5%", "NA", "-3 %"], [12.5, nan, -3], "per cent"),
        (["0.5", "12%", "0.7"], [0.5, nan, 0.7], "unreadable"),
    ],
)
def test_numbers_as_spreadsheets_show_them(load, cells, values, note):
    table = load("x\ty\n" + "".join(f"{k}\t{cell}\n" for k, cell in enumerate(cells)))
    assert_array_equal(table["y"], values)
    assert note in table.notes[0]
    assert table.to_frame()["y"].to_list() == cells


def test_remarks_after_the_first_and_last_of_spaced_rows(load):
    table = load("x y note\n1 2 first run\n2 4\n3 5\n4 6\n5 7\n6 8 end\n")
    assert (table.names, list(table["y"])) == (["x", "y"], [2, 4, 5, 6, 7, 8])
    assert "first run" in table.notes[0]


def test_units_and_notes(load):
    table = load("Title\nt;v\n[s];m/s\n1;2\n3;4\nThe end\n")
    assert table.units == {"t": "s", "v": "m/s"}
    assert table.notes == [
        "Passed over 1 line above the table, from 'Title'.",
        "Passed over 1 line below the table, from 'The end'.",
    ]


@pytest.mark.parametrize("template", ["x,y\n{n},{y}", "x y\n{n} {y}", "id,y\nno{n},{y}", "y\n{y}"])
@pytest.mark.parametrize("row", range(4))
def test_a_stray_word_is_missing_and_reported_with_its_line(load, template, row):
    header, line = template.split("\n")
    lines = [line.format(n=n, y="ERR" if n == row else n) for n in range(4)]
    table = load("\n".join([header, *lines]))
    assert_array_equal(table["y"], [nan if n == row else n for n in range(4)])
    assert f"'ERR' on line {row + 2}" in table.notes[0]
    assert table.to_frame()["y"][row] == "ERR"


def test_a_column_of_mostly_words_is_text_and_says_so(load):
    table = load("x,y\n1,low\n2,low\n3,5\n")
    assert table.numeric_names == ["x"]
    assert "read as text" in table.notes[0]


def test_missing_cells_keep_their_rows(load):
    table = load("x,y\nNA,NA\n1,\n2,#N/A\n3,4\n5,6\n,7\n")
    assert_array_equal(table, [[nan, nan], [1, nan], [2, nan], [3, 4], [5, 6], [nan, 7]])
    assert table.notes == []


def test_a_row_that_does_not_line_up_is_not_guessed(load):
    table = load("x,y\n1,2\n3,4,5\n7,8\n")
    assert_array_equal(table["y"], [2, nan, 8])
    assert "line 3" in table.notes[0]


def test_the_longer_of_two_tables_is_read_and_the_other_reported(load):
    table = load("x,y\n1,2\n\na,b\n5,6\n7,8\n")
    assert table.names == ["a", "b"]
    assert "another table: '1 2' on line 2" in table.notes[1]


@pytest.mark.parametrize(
    ("text", "flag", "setting", "expected"),
    [
        ("x\ty\n1\t1,234\n2\t2,345", "--decimal", {"decimal": ","}, [1.234, 2.345]),
        ("x\ty\n1\t1,234\n2\t2,345", "--decimal", {"decimal": "."}, [1234, 2345]),
        ("x;y\n1;1.200\n2;15", "--decimal", {"decimal": ","}, [1200, 15]),
        ("y\n1,5\n2,25", "--decimal", {"decimal": ","}, [1.5, 2.25]),
        ("y\n1,5\n2,25", "--separator", {"separator": ","}, [5, 25]),
        ("x,y\n1,01/02/1970", "--date-order", {"date_order": "mdy"}, [86400]),
        ("x,y\n1,01/02/1970", "--date-order", {"date_order": "dmy"}, [31 * 86400]),
    ],
)
def test_an_ambiguity_names_the_setting_that_settles_it(load, text, flag, setting, expected):
    with pytest.raises(InputError, match=flag):
        load(text)[-1]
    assert_array_equal(load(text, **setting)[-1], expected)


def test_one_slip_does_not_turn_points_into_thousands(load):
    with pytest.raises(InputError, match="--decimal"):
        load("x\ty\n" + "1\t1.234\n" * 9 + "2\t1,5\n")["y"]


def test_an_ambiguous_column_leaves_the_others_usable(load):
    assert_array_equal(load("day,y\n03/04/2025,1\n")["y"], [1])


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2024-01-31", "2024-01-31"),
        ("2024-01-31T12:00:00.25+02:00", "2024-01-31T10:00:00.25"),
        ("31/01/2024 13:05", "2024-01-31T13:05"),
        ("1/31/2024 12:05:00 AM", "2024-01-31T00:05"),
        ("03.04.2024", "2024-04-03"),
        ("31 Jan 2024", "2024-01-31"),
        ("January 31, 2024", "2024-01-31"),
        ("01:02:03", "1970-01-01T01:02:03"),
    ],
)
def test_dates_are_seconds_since_1970(load, cell, moment):
    table = load(f"t;y\n{cell};1\n")
    assert table["t"][0] == np.datetime64(moment, "ms").astype(int) / 1000
    assert table.to_frame()["t"][0] == cell


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("", {}, "empty"),
        ("x,y\n", {}, "no rows of numbers"),
        ('x,y\n1,"2\n3,4\n5,6\n', {}, "line 2.*quote"),
        (bytes(range(256)), {}, "not a known format"),
        (b"\x1f\x8b\x08", {}, "compressed"),
        (CLEAN, {"sheet": "a"}, "--sheet"),
        (CLEAN, {"decimal": ";"}, "--decimal"),
        (CLEAN, {"separator": "ab"}, "--separator"),
        (CLEAN, {"date_order": "x"}, "--date-order"),
    ],
)
def test_bad_input(load, content, settings, message):
    with pytest.raises(InputError, match=message):
        load(content, **settings)


def test_a_missing_file_gets_a_suggestion(tmp_path):
    (tmp_path / "data.csv").touch()
    with pytest.raises(InputError, match=r"Did you mean 'data\.csv'"):
        read(tmp_path / "dta.csv")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert_array_equal(read("-"), VALUES)


def test_a_small_table_needs_no_heavy_library():
    code = "import sys, steadfit.io; steadfit.io.read('-'); print(*sys.modules)"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    loaded = subprocess.check_output(
        [sys.executable, "-c", code], input=CLEAN, text=True, env=environment
    )
    assert {"polars", "PIL", "laspy", "python_calamine", "numba"}.isdisjoint(loaded.split())
