"""Files that could be read wrongly in silence."""

import io
import zipfile

import laspy
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steadfit as sf
from steadfit.inputs.selection import select
from steadfit.io import bulk, irregular, text
from steadfit.io.writing import write_table

POINTS = np.random.default_rng(0).normal(size=(30, 3)).round(4)


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("numbers", [range(1, 31), range(30), [1001, 1002, *range(2001, 2029)]])
@pytest.mark.parametrize(
    ("name", "header"),
    [("a.xyz", ""), ("a.txt", ""), ("a.csv", ",e,n,h\n"), ("a.csv", "Point ID,e,n,h\n")],
)
def test_point_numbers_are_no_coordinate(load, numbers, name, header):
    rows = ([k, *point] for k, point in zip(numbers, POINTS, strict=True))
    assert_array_equal(select("sphere", load(header + lines(rows), name)).x, POINTS)


def test_row_numbers_are_not_fitted_unasked(load):
    table = load(",a,b\n" + lines([k, *point[:2]] for k, point in enumerate(POINTS)))
    assert select("poly2", table).names == select("linear", table, "b").names == ("a", "b")
    assert select("linear", 0, "b", data=table).names == ("c1", "b")
    with pytest.raises(sf.InputError, match="Say which"):
        select("plane", table)
    with pytest.raises(sf.InputError, match="Say which"):  # whole seconds are data
        select("poly2", {"t": range(30), "a": POINTS[:, 0], "b": POINTS[:, 1]})


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("country,2019,2020\na,1,2\nb,2,4.1\n", ["country", "2019", "2020"], 2),
        ("id,k,2019,2020\na,b,1900,2000\nc,d,2100,2050\n", ["id", "k", "2019", "2020"], 2),
        ("2000,2010,2020\n1.5,2,3\n4,5,6\n", ["2000", "2010", "2020"], 2),
        ("2019,2020\n2020,2021\n2021,2022\n", ["c1", "c2"], 3),
        ("2019,7\n2020,8\n", ["c1", "c2"], 2),
        ("#a b c d e f g h i\n1 2 3 4 5 6 7 8\n", list("abcdefgh"), 1),
        ("# time in seconds\n1 2\n", ["c1", "c2"], 1),
        ("2\n.1\n.2\n.3\n.4\n", ["c1", "c2"], 2),
        ("3\n.1\n.2\n.3\n", ["c1"], 3),
        ("3\n1\n2\n3\n", ["c1"], 4),
    ],
)
def test_what_stands_above_the_data(load, content, names, rows):
    table = load(content)
    assert (table.names, len(table)) == (names, rows)


@pytest.mark.parametrize("in_bulk", [False, True])
@pytest.mark.parametrize("separator", [",", " "])
def test_a_header_that_comes_again_in_another_order(load, monkeypatch, in_bulk, separator):
    if in_bulk:
        monkeypatch.setattr(text, "BULK_FROM_BYTES", 0)
        monkeypatch.setattr(text, "text_layout", None)
        monkeypatch.setattr(bulk, "END_BYTES", 100)
        monkeypatch.setattr(irregular, "BLOCK_BYTES", 150)
    rows = ["xyz", *POINTS[:9], "zxy", *POINTS[9:20, [2, 0, 1]], "xyz", *POINTS[20:]]
    assert_array_equal(load(lines(rows, separator)), POINTS)


@pytest.mark.parametrize(
    "content", ["# x y\n1 2\n2 4\n# y x\n6 3\n", "x,y\ns,mm\n1,2\n2,4\n\nY,X\nmm,s\n6,3\n"]
)
def test_a_reordered_header_in_a_comment_or_in_capitals(load, content):
    assert_array_equal(load(content), [[1, 2], [2, 4], [3, 6]])


@pytest.mark.parametrize(
    ("name", "cells", "seconds", "warns"),
    [
        ("t", "23:58 23:59 00:00 00:01", [86280, 86340, 86400, 86460], False),
        ("t", "23:59:59 00:00:01 00:00:03", [86399, 86401, 86403], False),
        ("t", "59:58 59:59 00:00", [3598, 3599, 3600], False),
        ("t", "59:58 59:59 1:00:00", [3598, 3599, 3600], False),
        ("t", "12:29:59 12:30 12:30:01", [44999, 45000, 45001], False),
        ("t", "12:30.5 12:31.0", [750.5, 751], False),
        ("t (mm:ss)", "12:30 12:31", [750, 751], False),
        ("t", "1:30pm 2:30pm", [48600, 52200], False),
        ("t", "08:00:00 15:00:00 09:00:00", [28800, 54000, 32400], False),
        ("t", "08:00:00 09:00:00 22:00:00 08:00:00", [28800, 32400, 79200, 115200], True),
        ("t", "23:00:00 23:00:10 00:10:00", [82800, 82810, 87000], True),
        ("t", "12:30 12:31", [45000, 45060], True),
        ("t", "12:30 45:00", [750, 2700], True),
    ],
)
def test_times_are_read_by_what_their_column_shows(load, name, cells, seconds, warns):
    table = load(lines([[name, "y"], *([cell, 1] for cell in cells.split())]))
    assert (list(table[0]), bool(table.warnings)) == (seconds, warns)


def test_the_clock_setting(load):
    table = load("t,y\n12:30,1\n12:31,2\n", clock="m:s")
    assert (list(table["t"]), table.warnings, table.unit("t")) == ([750, 751], [], "s")


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("時間,電圧", "shift_jis"),
        ("温度,サンプル", "shift_jis"),
        ("시간,전압", "euc_kr"),
        ("时间,电压", "gbk"),
        ("Время,Температура", "cp1251"),
        ("Długość,Ciśnienie", "cp1250"),
        ("Température,Durée", "cp1252"),
    ],
)
def test_a_code_page_is_found_and_named(load, names, encoding):
    table = load((names + "\n" + lines(POINTS[:, :2])).encode(encoding))
    assert table.names == names.split(",")
    assert "--encoding" in table.notes[0]


def test_the_normals_of_a_mesh_are_not_points(load):
    body = lines([["v", *p] for p in POINTS[:3]] + [["vn", 0, 0, 1]] * 3 + [["vt", 0.5, 0.5]], " ")
    mesh = load(body + "f 1//1 2//2 3//3\n", "a.obj")
    assert_array_equal(mesh, POINTS[:3])
    assert_array_equal(mesh.normals, [[0, 0, 1]] * 3)
    assert load(body + "f 1//2 2//1 3//3\n", "a.obj").normals is None


def saved(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def zipped(stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("a.csv", "1,2")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a", saved(lambda to: np.savez(to, points=POINTS)), "npz"),
        ("a", saved(pl.DataFrame(POINTS).write_ipc), "Feather"),
        ("a", b"ASTM-E57\1\0\0\0", "E57"),
        ("a", b"OFF\n3 1 0\n0 0 0\n", "OFF"),
        ("a.bin", POINTS.astype("f4").tobytes(), "lidar"),
        ("a.zip", saved(zipped), "zip"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "password"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(load, name, content, message):
    with pytest.raises(sf.InputError, match=message):
        load(content, name)


def test_las_from_a_table_follows_the_specification(tmp_path):
    write_table(pl.DataFrame(POINTS, schema=list("xyz")), tmp_path / "a.las", [None])
    cloud = laspy.read(tmp_path / "a.las")
    assert cloud.header.global_encoding.wkt
    assert set(cloud.return_number) == set(cloud.number_of_returns) == {1}
    assert cloud.header.number_of_points_by_return[0] == len(POINTS)
    assert_allclose(cloud.xyz, POINTS, atol=1e-8)


def test_las_from_las_keeps_its_records(tmp_path):
    cloud = laspy.create(point_format=6, file_version="1.4")
    cloud.x, cloud.y, cloud.z = POINTS.T
    cloud.header.file_source_id = 7
    cloud.vlrs.append(laspy.VLR("survey", 1, record_data=b"early"))
    cloud.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("survey", 2, record_data=b"late")])
    cloud.write(tmp_path / "a.laz")
    table = sf.read(tmp_path / "a.laz")
    write_table(table.to_frame(), tmp_path / "b.las", [table.las_header])
    copy = laspy.read(tmp_path / "b.las")
    assert [record.record_data for record in (*copy.vlrs, *copy.evlrs)] == [b"early", b"late"]
    assert copy.header.file_source_id == 7


def test_the_laboratory_files(reference_data):
    jobs = reference_data / "lab_jobs"
    assert select("a*(1 - exp(-k*x))", jobs / "BOD.csv").names == ("Time", "demand")
    assert sf.read(jobs / "lcparam_DS17f.txt")["dmb"][0] == 0.0311
    covariance = np.asarray(sf.read(jobs / "sys_DS17f.txt"))
    assert_array_equal(covariance.ravel(), np.loadtxt(jobs / "sys_DS17f.txt")[1:])
    assert covariance.shape == (40, 40)
    for file in [*jobs.iterdir(), *(reference_data / "lab_files").iterdir()]:
        assert sf.read(file).warnings == []
