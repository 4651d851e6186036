"""Each example table, saved as people really save files, gives the same fit as the clean one."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from steadfit.io import read


def text(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def with_commas(rows):
    return [[cell.replace(".", ",") for cell in row] for row in rows]


def in_the_middle(rows, extra):
    return [*rows[:5], *extra, *rows[5:]]


TEXT_FORMS = {
    "tabs": lambda rows: text(rows, "\t").encode(),
    "bars": lambda rows: text(rows, "|").encode(),
    "aligned": lambda rows: text([[c.rjust(12) for c in row] for row in rows], "").encode(),
    "decimal commas": lambda rows: text(with_commas(rows), ";").encode(),
    "quoted commas": lambda rows: text([[f'"{c}"' for c in r] for r in with_commas(rows)]).encode(),
    "byte-order mark": lambda rows: text(rows, end="\r\n").encode("utf-8-sig"),
    "UTF-16": lambda rows: text(rows, "\t", "\r\n").encode("utf-16"),
    "Western": lambda rows: ("Prüfung bei 20 °C\n" + text(rows)).encode("cp1252"),
    "Chinese": lambda rows: ("实验数据记录\n" + text(rows)).encode("gbk"),
    "old Mac": lambda rows: text(rows, end="\r").encode(),
    "preamble": lambda rows: ("Rig,4\nGain: 2.5\n\n" + text(rows) + "\nEnd of run\n").encode(),
    "units": lambda rows: text([rows[0], ["s", "mV"], *rows[1:]]).encode(),
    "comments": lambda rows: text(in_the_middle(rows, [["# paused, 3 s"]])).encode(),
    "gaps": lambda rows: text(in_the_middle(rows, [[""], ["", ""], ["1", ""]])).encode(),
    "missing": lambda rows: text(in_the_middle(rows, [["1", "NA"], ["#N/A", "2"]])).encode(),
    "padded": lambda rows: text([[f" {c.upper()} " for c in row] for row in rows]).encode(),
    "no header": lambda rows: text(rows[1:]).encode(),
    "trailing separator": lambda rows: text(rows, end=",\n").encode(),
}


@pytest.mark.parametrize("name", ["circle.csv", "line.csv", "decay.csv", "spectrum.csv"])
def test_every_form_gives_the_same_fit(documents, name):
    table = read(name)
    lines = Path(name).read_text().splitlines()
    rows = [line.split(",") for line in (lines[0], *lines[-len(table) :])]
    for form, write in TEXT_FORMS.items():
        Path(f"{form}.txt").write_bytes(write(rows))
    frame = pl.DataFrame({column: table[column] for column in table.names})
    frame.write_parquet("a.parquet")
    np.save("a.npy", frame.to_numpy())
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["A title"], [], table.names, *frame.rows()]:
        book.active.append(row)
    book.save("a.xlsx")
    files = [*(f"{form}.txt" for form in TEXT_FORMS), "a.parquet", "a.npy", "a.xlsx"]
    clean, *others = documents("fit linear --method lsq", name, *files)
    for file, found in zip(files, others, strict=True):
        assert found["n"] == clean["n"], file
        assert found["params"] == pytest.approx(clean["params"], rel=1e-12), file
