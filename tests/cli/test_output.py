import csv
import os
from pathlib import Path

import laspy
import numpy as np
import polars as pl
import pytest

from steadfit.errors import InputError
from steadfit.io import read
from steadfit.io.writing import atomically


def rows_of(name):
    with open(name, newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_groups_are_fitted_apart_and_gathered(run):
    lines = [f"{g},{k},{s * k}" for k in range(5) for g, s in (("b", 2), ("", 3), ("a", 4))]
    Path("g.csv").write_text("\n".join(["g,t,v", *lines, "lone,1,1"]))
    result = run("fit linear g.csv --by g --table t.csv --out o.csv --plot p.svg", status=2)
    assert "g.csv [g=lone]: Too few points" in result.stderr
    table = rows_of("t.csv")
    assert [row["g"] for row in table] == ["b", "", "a", "lone"]
    assert [float(row["slope"]) for row in table[:3]] == pytest.approx([2, 3, 4])
    assert "Too few" in table[3]["error"]
    out = rows_of("o.csv")
    assert [f"{r['g']},{r['t']},{r['v']}" for r in out[:-1]] == lines
    assert [row["inlier"] for row in out] == ["1"] * 15 + ["0"]
    assert out[-1]["residual"] == ""


def test_where_and_by_together(documents):
    found = documents("fit linear assay.csv --by drug --where drug=C,A --where dose=1:")
    assert [(d["group"], d["n"], d["n_skipped"]) for d in found] == [
        ({"drug": "A"}, 15, 18),
        ({"drug": "C"}, 15, 18),
    ]


def test_a_group_s_outliers_are_named_by_their_rows_in_the_file(run):
    lines = [f"{g},{k},{k + 50 * (g == 'b' and k == 6)}" for g in "ab" for k in range(10)]
    Path("g.csv").write_text("\n".join(["g,t,v", *lines]))
    assert "row 17 " in run("fit linear g.csv --by g").stdout


def test_one_bad_file_does_not_stop_the_rest(run):
    Path("bad.csv").write_bytes(b"")
    result = run("fit linear line.csv bad.csv decay.csv --json --out o.parquet", status=2)
    assert len(result.stdout.splitlines()) == 2
    assert "bad.csv: it is empty" in result.stderr
    assert pl.read_parquet("o.parquet")["file"].to_list() == ["line.csv"] * 40 + ["decay.csv"] * 101


def test_out_has_every_row_with_its_residual(documents):
    (found,) = documents("fit linear line.csv --where load=2: --out o.csv")
    out, params = pl.read_csv("o.csv"), found["params"]
    assert out.columns == ["load", "length", "residual", "inlier"]
    expected = out["length"] - params["intercept"] - params["slope"] * out["load"]
    np.testing.assert_allclose(out["residual"][2:], expected[2:], atol=1e-10)
    assert out["residual"][:2].null_count() == 2
    assert np.flatnonzero(out["inlier"] == 0).tolist() == [0, 1, *range(30, 36)]


def test_an_output_can_be_fitted_again_without_losing_a_column(run):
    run("fit linear line.csv --out o.csv")
    run("fit linear o.csv -x load -y length --where inlier=1 --out again.csv")
    assert set(read("again.csv").names) == {*read("o.csv").names, "residual_2", "inlier_2"}


@pytest.mark.parametrize("suffix", ["ply", "las", "laz"])
def test_a_cloud_keeps_survey_precision_and_is_coloured(documents, suffix):
    points = np.loadtxt("scan.xyz") + np.array([5e5, 5e6, 100])
    np.savetxt("far.xyz", points, "%.3f")
    (found,) = documents(f"fit plane far.xyz --out o.{suffix}")
    cloud = read(f"o.{suffix}")
    np.testing.assert_allclose(np.asarray(cloud), points, rtol=0, atol=1e-7)
    assert cloud["inlier"].sum() == found["n_inliers"]
    assert len(set(zip(cloud["red"], cloud["inlier"], strict=True))) == len(set(cloud["red"])) == 2


@pytest.mark.parametrize(("version", "form", "place"), [("1.2", 1, "vlrs"), ("1.4", 6, "evlrs")])
def test_las_keeps_its_crs_scale_and_offset(run, version, form, place):
    cloud = laspy.create(point_format=form, file_version=version)
    cloud.header.scales, cloud.header.offsets = np.full(3, 0.001), np.array([10.0, 20, 0])
    cloud.x, cloud.y, cloud.z = np.loadtxt("scan.xyz").T
    crs = laspy.vlrs.known.WktCoordinateSystemVlr('LOCAL_CS["site"]')
    setattr(cloud, place, laspy.vlrs.vlrlist.VLRList([crs]))
    cloud.write("in.las")
    run("fit plane in.las --out o.laz")
    copy = laspy.read("o.laz")
    assert getattr(copy, place).get("WktCoordinateSystemVlr")[0].string == crs.string
    assert (str(copy.header.version), list(copy.header.scales)) == (version, [0.001] * 3)
    np.testing.assert_array_equal([copy.X, copy.Y, copy.Z], [cloud.X, cloud.Y, cloud.Z])
    assert 0 < copy.inlier.sum() < len(copy.inlier)


def test_las_fields_survive(run, reference_data):
    source = reference_data / "clouds" / "simple.las"
    run("fit plane --out o.las", source)
    for name in ("intensity", "classification", "gps_time", "return_number"):
        np.testing.assert_array_equal(read("o.las")[name], read(source)[name])


@pytest.mark.parametrize("flag", ["--out", "--table"])
def test_the_input_is_never_written_over(run, flag):
    before = Path("line.csv").read_bytes()
    os.link("line.csv", "link.csv")
    for name in ("line.csv", "./line.csv", "link.csv"):
        assert "is an input" in run(f"fit linear line.csv {flag} {name}", status=2).stderr
    assert Path("line.csv").read_bytes() == before


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def write():
        with atomically(tmp_path / "a.csv") as stream:
            stream.write(b"new")
            raise OSError(28, "No space left on device")

    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(InputError, match="No space"):
        write()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.csv", "old")]


def test_text_stays_text_in_a_spreadsheet(run):
    cells = "=1+1", "@SUM(A1)", "-2+3", "+a", "plain"
    Path("f.csv").write_text("=n,x,y\n" + "".join(f"{c},{k},{-k}\n" for k, c in enumerate(cells)))
    run("fit linear f.csv --out o.csv")
    out = rows_of("o.csv")
    assert [row["'=n"] for row in out] == [*(f"'{cell}" for cell in cells[:-1]), "plain"]
    assert out[1]["y"] == "-1"


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_plot_formats_with_awkward_names(run, suffix, start):
    Path("n.csv").write_text("$\\frac{a$,温度 <b>\n1,2\n2,4\n3,7\n", encoding="utf-8")
    assert run(f"fit linear n.csv --plot p.{suffix}").stderr == ""
    assert Path(f"p.{suffix}").read_bytes().startswith(start)


def test_a_file_for_each_group_stays_in_its_folder(run):
    lines = [f"{g},{k},{k}" for g in ("../a", "..:a") for k in range(3)]
    Path("g.csv").write_text("\n".join(["g,t,v", *lines]))
    Path("each").mkdir()
    run("fit linear g.csv --by g --out each/{name}.csv")
    assert sorted(os.listdir("each")) == ["g_.._a.csv", "g_.._a_2.csv"]
    assert [row["g"] for row in rows_of("each/g_.._a_2.csv")] == ["..:a"] * 3
