"""The bulk reader against its twin, the cell-by-cell reader."""

import random
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from steadfit.io import bulk, bulk_rows, irregular, source, text

ROWS = 300
PLAIN = "x,y", "{x},{y}"
NAMED = "site,x,y", "s{x},{x},{y}"
COMMAS = "x;y", "{x};{x},25"
# The header and row, then the line put in the middle, and whether the bulk reader should cope.
CASES = [
    (PLAIN, "5,6", True),
    (PLAIN, "", True),
    (PLAIN, "   ", True),
    (("y", "{y}"), "", True),
    (("x,y", "{x},ERR"), "5,6", True),
    (PLAIN, "5,", True),
    (PLAIN, "NA,NA", True),
    (PLAIN, "5,ERR", True),
    (PLAIN, " 5 , 6 ", True),
    (PLAIN, "nan,inf", True),
    (PLAIN, "#5,6", True),
    (PLAIN, "x,y", True),
    (PLAIN, "5,6,7", True),
    (PLAIN, '5,"1,234.5"', True),
    (PLAIN, "5,\u20136", False),
    (NAMED, '"a,b",5,6', True),
    (NAMED, "site,x,y", True),
    (NAMED, "# a comment", True),
    (NAMED, "#a,,", True),
    (COMMAS, "5;6,5", True),
    (COMMAS, "5;1.234", False),
    (("x;y", "{x};{x}"), "5;6,5", True),
    (("x,y", "{x},NA"), "5,6", True),
    (("x,y,", "{x},{y},"), "5,6,7", False),
    (("x y", " {x}  {y}"), "5 6", True),
    (("x y", " {x}  {y}"), "5 ERR", True),
    (("t,y", "2024-01-31 12:00:01.5,{y}"), "2024-02-01 00:00:00,6", True),
    (("t,y", "01/02/2024,{y}"), "25/02/2024,6", True),
    (("t,y", "25/02/2024 1:02:03.5 pm,{y}"), "3/4/2024,6", True),
    (("t,y", "25/02/2024 10:00,{y}"), "NA,6", True),
    (("t,y", "12:30:0{y:.0f},{y}"), "26:00,6", True),
    (("y,x", '{y},"1,{x:03}.5"'), "5,6", True),
    (("x,y", "{x},{x}%"), "5,NA", True),
    (PLAIN, "5,(6)", False),
    (PLAIN, "5,6 # checked", True),
    (PLAIN, "5\n# two\n# lines\n,\n-----", True),
    (PLAIN, "\nu,v", False),
    (("x y", " {x}  {y}"), "5\n# paused\n1 2 3", True),
    (("id,y", "00{x},{y}"), "007,6", True),
]
FRAMES = {
    "bare": lambda body: body.encode(),
    "dressed": lambda body: f"Titré\n\n{body}End\n\n".replace("\n", "\r\n").encode("cp1252"),
    "no header": lambda body: body.partition("\n")[2].encode("utf-8-sig"),
    "cut short": lambda body: (body + re.split("[,;]", body.splitlines()[-1])[0]).encode(),
    "totals": lambda body: f"{body}Total,1,2\n".encode(),
    "old Mac": lambda body: body.replace("\n", "\r").encode(),
    "utf-16": lambda body: body.encode("utf-16"),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize(("form", "middle", "in_bulk"), CASES)
def test_both_readers_agree(load, monkeypatch, frame, form, middle, in_bulk):
    header, row = form
    lines = [row.format(x=x, y=y) for x, y in enumerate(np.random.default_rng(0).normal(size=ROWS))]
    lines.insert(ROWS // 2, middle)
    content = frame("\n".join([header, *lines, ""]))
    expected = load(content)

    results = []
    monkeypatch.setattr(text, "BULK_FROM_BYTES", 0)
    monkeypatch.setattr(source, "MAP_FROM_BYTES", 1)
    monkeypatch.setattr(bulk, "END_BYTES", 256)
    monkeypatch.setattr(
        text, "read_bulk", lambda *a: results.append(bulk.read_bulk(*a)) or results[0]
    )
    table = load(content, "run[1].csv")

    assert results[0] is not None or not in_bulk
    assert (table.names, table.notes) == (expected.names, expected.notes)
    assert_array_equal(table, expected)
    assert table.to_frame().equals(expected.to_frame())
    assert_array_equal(table.take([3, 1]).text(0), expected.text(0)[[3, 1]])


ODD_CELLS = [
    "",
    "NA",
    "ERR",
    "1.5",
    "1,5",
    "-2",
    "(3)",
    "4%",
    "# c",
    "x",
    '"7"',
    "1e3",
    " 8 ",
    "nan",
]
ODD_LINES = ["", " ", "# note", "// 1 2", "-----", "Total", "7", "% 5", "end of run 3"]


def outcome(table):
    return table.names, table.notes, repr(table.to_frame().rows()).replace(" ", "")


@pytest.mark.parametrize("seed", range(3))
def test_both_readers_agree_on_random_clutter_among_the_rows(load, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(bulk, "END_BYTES", 200)
    monkeypatch.setattr(irregular, "BLOCK_BYTES", 700)
    for _ in range(60):
        separator, width = chance.choice(",;\t "), chance.randint(1, 4)
        header = separator.join("abcd"[:width])
        first = chance.choice(["{:.2f}", "{:.0f}", "s{:.0f}"] if width > 1 else ["{:.2f}"])
        row = separator.join([first, *["{:.2f}"] * (width - 1)])
        lines = [row.format(*(chance.gauss(0, 50) for _ in range(width))) for _ in range(150)]
        for _ in range(chance.randint(1, 4)):
            cells = chance.choices(ODD_CELLS, k=width + chance.choice([-1, 0, 0, 0, 1]))
            odd = chance.choice([separator.join(cells), chance.choice([header, *ODD_LINES])])
            lines.insert(chance.randrange(len(lines)), odd)
        content = "\n".join([header, *lines, ""])
        monkeypatch.setattr(text, "BULK_FROM_BYTES", 1 << 20)
        expected = outcome(load(content))
        monkeypatch.setattr(text, "BULK_FROM_BYTES", 0)
        assert outcome(load(content)) == expected, content


def test_a_long_column_keeps_only_its_stray_words(load, monkeypatch):
    lines = [f"{k},{k + 0.5}" for k in range(ROWS)]
    lines[100], lines[101], lines[200] = "100,ERR", "101,NA", '200,"<1,5"'
    content = "\n".join(["x,y", *lines[:150], "# paused", *lines[150:]])
    expected = load(content)
    monkeypatch.setattr(text, "BULK_FROM_BYTES", 0)
    monkeypatch.setattr(bulk, "END_BYTES", 200)
    monkeypatch.setattr(bulk_rows, "LONG_BYTES", 0)
    table = load(content)
    assert table.columns["y"].cells is None
    assert (table.notes, table.warnings) == (expected.notes, expected.warnings)
    assert_array_equal(table, expected)
    assert table.take([200, 3, 100]).to_frame()["y"].to_list() == ["<1,5", "3.5", "ERR"]
    assert table.text("y")[100] == "ERR"
