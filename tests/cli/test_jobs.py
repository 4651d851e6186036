"""Real jobs on public files, each as one command, against the values published with the files."""

import numpy as np
import polars as pl
from pytest import approx  # noqa: PT013


def test_ic50_for_each_serum_and_virus(run, reference_data):
    file = reference_data / "lab_files" / "Doud_et_al_2018-neutdata.csv"
    flags = [
        "--x",
        "concentration",
        "--by",
        "serum,virus",
        "--fix",
        "top=1,bottom=0",
        "--table",
        "t.csv",
    ]
    run("fit hill", file, "--y", "fraction infectivity", *flags)
    table = pl.read_csv("t.csv")
    assert len(table) == 12
    for virus, midpoint in {"WT": 0.017, "P80D": 0.0123, "N291S": 0.0845}.items():
        row = table.filter(serum="FI6v3", virus=virus).row(0, named=True)
        assert row["midpoint"] == approx(midpoint, rel=0.03)
        assert row["midpoint_lower"] < midpoint < row["midpoint_upper"]


def test_two_lifetimes(documents, reference_data):
    flags = "--x Chan*0.02743484 --y Data --where Chan=1066:3874 --sigma poisson"
    command = f"fit exponential+exponential {flags} --derive 1/rate1 --derive 1/rate2"
    (found,) = documents(command, reference_data / "lab_files" / "Atto550_DNA.txt")
    assert [d["value"] for d in found["derived"].values()] == approx([6.10, 3.22], abs=0.01)


def test_a_spectral_line(documents, reference_data):
    command = "fit gaussian+linear --x Wave --y Sample --where Wave=530:555"
    (found,) = documents(command, reference_data / "lab_files" / "avasoft8.txt")
    assert found["params"]["center"] == approx(541.4, abs=0.2)


def test_a_tree_s_diameter(documents, reference_data):
    command = "fit circle --where z=1.25:1.35 --derive diameter=2*radius"
    (found,) = documents(command, reference_data / "clouds" / "pine.laz")
    lower, upper = found["derived"]["diameter"]["interval"]
    assert 0.24 < lower < 0.258 < upper < 0.27


def test_roundness(run, reference_data):
    command = "fit fourier1 --period 360 --x 0 --y 1 --table t.csv --out o.csv"
    run(command, reference_data / "lab_files" / "talyrond_profile.xlsx")
    rows = pl.read_csv("o.csv")
    scratch = rows.row(rows["residual"].abs().arg_max(), named=True)
    assert (scratch["c1"], scratch["inlier"]) == (approx(218, abs=1), 0)
    assert pl.read_csv("t.csv")["form_error"].item() == approx(np.ptp(rows["residual"].to_numpy()))


def test_the_centres_of_sphere_targets(documents, reference_data):
    files = sorted(reference_data.glob("sphere_scans/*.xyz"))
    fits = documents("fit sphere --fix radius=0.05", *files)
    assert len(fits) == 5
    for file, found in zip(files, fits, strict=True):
        distances = np.linalg.norm(np.loadtxt(file) - found["params"]["center"], axis=1)
        assert np.mean(np.abs(distances - 0.05) < 0.001) > 0.5


def test_coins(run, reference_data):
    run("detect circle --table t.csv", reference_data / "circle_photos" / "coins.png")
    found = pl.read_csv("t.csv").select("center[0]", "center[1]", "radius").to_numpy()
    labelled = np.loadtxt(reference_data / "circle_photos" / "coins.txt", skiprows=1)
    for rim in labelled[labelled[:, 2] > 30]:
        assert np.abs(found - rim).max(axis=1).min() < 5


def test_walls(documents, reference_data):
    command = "detect plane --within normal=z:80:90"
    (found,) = documents(command, reference_data / "clouds" / "room_scan1.pcd")
    planes = np.array([[*s["params"]["normal"], s["params"]["offset"]] for s in found["shapes"]])
    assert np.abs(planes[:, 2]).max() <= np.sin(np.radians(10)) + 1e-9
    for wall in ([0, 1, 0, 1.46], [0, 1, 0, -3.07], [1, 0, 0, 2.60]):
        assert np.abs(planes - wall).max(axis=1).min() < 0.07
