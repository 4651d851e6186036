from pathlib import Path

import numpy as np
import pytest

import steadfit as sf


def test_the_first_example_prints_a_fit_and_draws_it(run):
    result = run("fit circle circle.csv --plot circle.png")
    assert "circle fit" in result.stdout
    assert result.stderr == ""
    assert Path("circle.png").read_bytes().startswith(b"\x89PNG")


def test_json_is_the_fit_s_own_document(run, documents):
    (found,) = documents("fit circle circle.csv")
    assert (found["file"], found["group"], found["n"]) == ("circle.csv", None, 600)
    assert found["params"]["radius"] == pytest.approx(5, abs=0.02)
    again = sf.Fit.from_json(run("fit circle circle.csv --json").stdout)
    direct = sf.fit("circle", np.loadtxt("circle.csv", delimiter=",", skiprows=1))
    assert again.model == direct.model


def test_the_giant_stars_are_set_aside(run, reference_data):
    text = run("fit linear", reference_data / "outliers" / "starsCYG.csv").stdout
    assert "log.light = intercept + slope * log.Te" in text
    assert "rows 11, 20, 30, 34" in text


def test_standard_input(documents):
    (found,) = documents("fit linear -", input="t;v\n0;1,5\n1;3,5\n2;5,5\n")
    assert found["params"] == pytest.approx({"intercept": 1.5, "slope": 2})


@pytest.mark.parametrize(
    "flags", ["--x LOAD --y length", "--columns load,length", "-x 0 -y 1", "--y length", "--x load"]
)
def test_ways_to_name_the_columns(documents, flags):
    assert documents(f"fit linear line.csv {flags}") == documents("fit linear line.csv")


def test_where_and_an_expression_give_least_squares_on_those_rows(documents):
    (found,) = documents("fit linear line.csv --x load/2 --where load=:29 --method lsq")
    load, length = np.loadtxt("line.csv", delimiter=",", skiprows=2)[:30].T
    slope, intercept = np.polyfit(load / 2, length, 1)
    assert found["params"] == pytest.approx({"intercept": intercept, "slope": slope})
    assert (found["n"], found["n_skipped"]) == (30, 10)


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        ("--where day=2025-03-02..2025-03-04", 3),
        ("--where day=2025-03-03:", 4),
        ("--where site=a:b", 3),
        ("--where site=c,d", 3),
        ("--where v=1,2,5", 3),
        ("--where v=2: --where site=a:b,d", 3),
    ],
)
def test_where_on_dates_text_and_values(documents, flags, rows):
    sites = "a:b", "c", "a:b", "d", "a:b", "c"
    lines = [f"2025-03-0{k + 1},{k + 1},{site}" for k, site in enumerate(sites)]
    Path("log.csv").write_text("\n".join(["day,v,site", *lines]))
    (found,) = documents(f"fit linear log.csv -x day -y v {flags}")
    assert found["n"] == rows
    assert found["params"]["slope"] == pytest.approx(1 / 86_400)


@pytest.mark.parametrize(
    ("flags", "method", "settings"),
    [
        ("--threshold 0.2", "ransac", {"threshold": 0.2}),
        ("--method huber --delta 0.3", "huber", {"delta": 0.3}),
        ("--cutoff 0.4", "tukey", {"cutoff": 0.4}),
        ("--solver qr", "lsq", {"solver": "qr"}),
        ("--min-inliers 1 --max-trials 500", "ransac", {"min_inliers": 1, "max_trials": 500}),
    ],
)
def test_a_setting_selects_its_method(documents, flags, method, settings):
    (found,) = documents(f"fit linear line.csv {flags}")
    assert found["method"] == method
    assert settings.items() <= found["method_settings"].items()


def test_fixed_values_and_bounds(documents):
    (found,) = documents("fit circle circle.csv --fix center=3,_ --bound radius=4:4.99")
    assert (found["params"]["center"][0], found["params"]["radius"]) == pytest.approx((3, 4.99))
    assert found["stderr"]["center"][1] > 0
    (found,) = documents("fit plane scan.xyz --within normal=z:80:90")
    assert abs(found["params"]["normal"][2]) <= np.cos(np.radians(80))


def test_sigma_as_a_column_is_not_taken_for_x_or_y(documents):
    Path("w.csv").write_text("err,t,v\n1,0,1\n2,1,4\n1,2,5\n3,3,6\n")
    (found,) = documents("fit linear w.csv --sigma err --method lsq")
    weights = 1 / np.array([1, 2, 1, 3])
    (slope, _), covariance = np.polyfit(range(4), [1, 4, 5, 6], 1, w=weights, cov="unscaled")
    assert found["params"]["slope"] == pytest.approx(slope)
    assert found["stderr"]["slope"] == pytest.approx(covariance[0, 0] ** 0.5)


def test_a_sheet_by_name_or_position(documents):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.Workbook()
    for title, slope in (("2024", 2), ("0", 3), ("last", 4)):
        sheet = book.create_sheet(title)
        for row in [("x", "y"), *((k, slope * k) for k in range(4))]:
            sheet.append(row)
    book.save("book.xlsx")
    for name, slope in (("2024", 2), ("0", 3), ("3", 4)):
        (found,) = documents(f"fit linear book.xlsx --sheet {name}")
        assert found["params"]["slope"] == pytest.approx(slope)


def test_the_summary_tells_what_the_reader_passed_over(run):
    Path("log.txt").write_text("Rig 4\n\nx\ty\n0\t1\n1\t3\n2\toops\n3\t7\n4\t9\n")
    text = run("fit linear log.txt").stdout
    assert "4 used, 1 skipped" in text
    assert "'Rig 4'" in text
    assert "'oops' on line 6" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit circel circle.csv", "Did you mean 'circle'?"),
        ("fit circle circl.csv", "Did you mean 'circle.csv'?"),
        ("fit linear line.csv --x lod", "Did you mean 'load'?"),
        ("fit linear line.csv --x lod*2", "Did you mean 'load'?"),
        ("fit linear line.csv --method hubber", "Did you mean 'huber'?"),
        ("fit linear assay.csv --where drug=a", "Did you mean 'A'?"),
        ("fit linear line.csv --method lsq --threshold 1", "--threshold is for ransac"),
        ("fit linear line.csv --delta 1 --cutoff 1", "No one method"),
        ("fit linear line.csv --where load>3", "--where takes"),
        ("fit linear line.csv --where load>=3", "--where takes"),
        ("fit linear line.csv --where load=90:99", "it runs from 0 to 39"),
        ("fit linear line.csv --where load=9:1", "backwards"),
        ("fit linear line.csv --where load=a:b", "no number or date"),
        ("fit linear line.csv --fix slope", "--fix takes the form"),
        ("fit linear line.csv --start slope=one", "needs a number"),
        ("fit linear line.csv --fix slope=one", "the values of linear are"),
        ("fit linear line.csv --fix slope=1 --fix slope=2", "twice"),
        ("fit linear line.csv --bound slope=1", "--bound takes the form"),
        ("fit plane scan.xyz --within normal=z", "--within takes"),
        ("fit linear line.csv --by lod", "Did you mean 'load'?"),
        ("fit linear line.csv --x load --columns load,length", "once"),
        ("fit plane line.csv", "needs 3 numeric columns"),
        ("fit circle scan.xyz --columns x,y,z", "needs 2 columns"),
        ("fit linear coins.png", "image"),
        ("fit linear line.csv --log x", "--plot"),
        ("fit linear line.csv --plot a.doc", ".png"),
        ("fit linear line.csv --out nowhere/a.csv", "no folder"),
        ("fit linear line.csv --out a.csv --table a.csv", "twice"),
    ],
)
def test_a_mistake_gets_a_message_and_status_2(run, words, message):
    result = run(words, status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_no_fit_is_status_1_and_writes_nothing(run):
    Path("flat.csv").write_text("x,y\n0,0\n1,1\n2,2\n3,3\n")
    result = run("fit circle flat.csv --plot a.png --out a.csv --table b.csv", status=1)
    assert "collinear" in result.stderr
    assert not any(Path(name).exists() for name in ("a.png", "a.csv", "b.csv"))


def test_control_characters_do_not_reach_the_terminal(run):
    Path("e.csv").write_text("g,a\x1b[2J,b\n" + "".join(f"\x1b[0m,{k},{k}\n" for k in range(4)))
    for words, status in (("", 0), ("--by g", 0), ("--json", 0), ("--x c", 2)):
        assert "\x1b" not in run(f"fit linear e.csv {words}", status=status, color=True).output
