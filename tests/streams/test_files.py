"""A file that is read in pieces gives the result of the same file read whole."""

import io

import numpy as np
import polars as pl
import pytest

import steadfit as sf
from scenes.single import make_scene
from steadfit.io import read
from steadfit.streams.files import open_large
from steadfit.streams.parquet import ParquetPieces

ROWS = 24_000


@pytest.fixture(scope="module")
def frame():
    points = (100 * make_scene("plane", 0, ROWS, 0.4).points).round(3)
    table = pl.DataFrame(points[np.argsort(points[:, 0])], schema=list("xyz"))
    return table.with_columns(intensity=(np.arange(ROWS) % 7).astype(np.uint16))


def write_las(frame, path):
    laspy = pytest.importorskip("laspy")
    header = laspy.LasHeader(point_format=1)
    header.scales = [0.001] * 3
    cloud = laspy.LasData(header)
    for name in frame.columns:
        setattr(cloud, name, frame[name].to_numpy())
    cloud.write(path)


def write_laz_in_varying_chunks(frame, path):
    """As COPC has them."""
    laspy, lazrs = pytest.importorskip("laspy"), pytest.importorskip("lazrs")
    write_las(frame, path)
    cloud, content = laspy.read(path), path.read_bytes()
    even, varying = (lazrs.LazVlr.new_for_compression(1, 0, flag) for flag in (False, True))
    start = laspy.open(io.BytesIO(content)).header.offset_to_point_data
    chunks = np.split(cloud.points.array, [1, 700, 5000, 5100, 19_000, 23_999])
    with path.open("wb") as out:
        out.write(content[:start].replace(bytes(even.record_data()), bytes(varying.record_data())))
        writer = lazrs.ParLasZipCompressor(out, varying)
        writer.compress_chunks([chunk.tobytes() for chunk in chunks])
        writer.done()


def write_with_an_index(frame, path):
    table = frame.to_pandas().set_index("x")
    table.assign(shape=b"\xff").to_parquet(path, row_group_size=9000)


def write_ply(frame, path, order="little"):
    fields = "".join(f"property float {name}\n" for name in frame.columns)
    header = f"ply\nformat binary_{order}_endian 1.0\nelement vertex {ROWS}\n{fields}end_header\n"
    path.write_bytes(
        header.encode()
        + frame.to_numpy().astype(f"{order[0]}f4".replace("l", "<").replace("b", ">")).tobytes()
    )


WRITERS = {
    "run[1].parquet": lambda frame, path: frame.write_parquet(path, row_group_size=7000),
    "one group.parquet": lambda frame, path: frame.write_parquet(path, row_group_size=ROWS),
    "a.csv": pl.DataFrame.write_csv,
    "a.las": write_las,
    "a.laz": write_las,
    "varying.laz": write_laz_in_varying_chunks,
    "index.parquet": write_with_an_index,
    "a.ply": write_ply,
    "big.ply": lambda frame, path: write_ply(frame, path, "big"),
    "a.npy": lambda frame, path: np.save(path, frame.to_numpy(structured=True)),
}


@pytest.mark.parametrize("has_arrow", [True, False])
@pytest.mark.parametrize("name", WRITERS)
def test_the_pieces_are_the_rows_of_the_whole(name, has_arrow, frame, tmp_path, monkeypatch):
    path = tmp_path / name
    WRITERS[name](frame, path)
    for module in ("io.parquet", "streams.files"):
        monkeypatch.setattr(f"steadfit.{module}.has_arrow", lambda: has_arrow)
    large, whole = open_large(path), read(path)
    pieces = large.cut(whole.names)
    backwards = [pieces.read(k) for k in reversed(range(len(pieces.sizes)))]
    assert len(backwards) > 1 or name == "a.laz"  # which is one chunk
    assert large.head.names == whole.names
    for column in frame.columns:
        streamed = np.concatenate([piece[column] for piece in backwards[::-1]])
        assert np.array_equal(streamed, whole[column])
        assert np.allclose(streamed, frame[column], atol=1e-4)


def test_what_a_piece_drops_is_a_warning(frame, tmp_path):
    lines = frame.write_csv().splitlines()
    (tmp_path / "a.csv").write_text("\n".join(middle(lines, "1,2,<3,4")))
    with pytest.warns(sf.FitWarning, match="'<3' on line 9001") as issued:
        found = sf.fit("plane", tmp_path / "a.csv")
    assert (type(found).__name__, found.warnings) == ("StreamedFit", (str(issued[0].message),))


def test_columns_that_change_order_are_not_streamed_wrongly(frame, tmp_path):
    (tmp_path / "a.csv").write_text(
        "\n".join(middle(frame.write_csv().splitlines(), "y,x,z,intensity"))
    )
    with pytest.raises(sf.InputError, match="columns change"):
        sf.fit("plane", tmp_path / "a.csv")


def test_levels_come_from_all_the_rows(frame, tmp_path):
    sites = pl.Series(["a"] * 20_000 + ["b"] * 2000 + ["c"] * 2000)
    frame.with_columns(site=sites).write_parquet(tmp_path / "a.parquet")
    fit = sf.fit(
        "linear", ["x", "site"], "z", data=open_large(tmp_path / "a.parquet"), method="huber"
    )
    assert fit._names == ("x", "site[b]", "site[c]", "z")


@pytest.mark.parametrize("name", WRITERS)
def test_every_format(name, frame, tmp_path, assert_same):
    path = tmp_path / name
    WRITERS[name](frame, path)
    table = read(path)
    for options in (
        {},
        {"method": "lsq", "weights": "intensity", "columns": ["x*2", 1, "Z"]},
        {"where": {"intensity": [1, 2, 3, 4, 5, 6], "x": (10, None)}},
        {"where": {"x": (50, 58)}, "weights": np.arange(ROWS)},
    ):
        found, whole = sf.fit("plane", path, **options), sf.fit("plane", table, **options)
        assert_same(found, whole)
        assert (found._names, found._skipped) == (whole._names, whole._skipped)


@pytest.mark.parametrize("name", ["run[1].parquet", "a.las", "a.laz", "a.ply", "a.npy"])
def test_a_file_that_is_cut_short_is_refused(name, frame, tmp_path):
    path = tmp_path / name
    WRITERS[name](frame, path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(sf.InputError, match="not a readable"):
        sf.fit("plane", path)


def middle(lines, *inserted):
    return [*lines[:9000], *inserted, *lines[9000:]]


def gaps(lines):
    return [line.rpartition(",")[0] + ",NA" for line in lines]


FORMS = {
    "preamble and footer": lambda lines: [
        "Scan 7",
        "",
        lines[0],
        "mm,mm,mm",
        *lines[1:],
        "",
        "End",
    ],
    "decimal commas": lambda lines: [
        line.replace(",", ";").replace(".", ",") + "0" * (k > 0) for k, line in enumerate(lines)
    ],
    "spaces": lambda lines: [line.replace(",", "  ") for line in lines],
    "no header": lambda lines: lines[1:],
    "blank lines": lambda lines: middle(lines, "", ""),
    "a comment": lambda lines: middle(lines, "# paused"),
    "a repeated header": lambda lines: middle(lines, lines[0]),
    "a stray word": lambda lines: middle(lines, "1.5,2.5,broken"),
    "a long gap": lambda lines: [*lines[:1000], *gaps(lines[1000:19_000]), *lines[19_000:]],
    "quoted breaks": lambda lines: [
        lines[0] + ",note",
        *(line + (',"a\nb"' if 2000 < k < 22_000 else ",c") for k, line in enumerate(lines[1:])),
    ],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.filterwarnings("ignore:.*unreadable cell")
def test_text_as_people_save_it(form, frame, tmp_path, assert_same):
    path = tmp_path / "scan.txt"
    path.write_text("\n".join(FORMS[form](frame.drop("intensity").write_csv().splitlines())))
    found, whole = sf.fit("plane", path, method="lsq"), sf.fit("plane", read(path), method="lsq")
    assert_same(found, whole)
    assert (found._units, len(found._file_notes)) == (whole._units, len(whole._file_notes))
    if form != "a comment" and form != "a repeated header":
        assert found._file_notes == whole._file_notes


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig"])
def test_encodings_and_line_ends(encoding, frame, tmp_path, assert_same):
    path, names = tmp_path / "scan.csv", {"x": "Länge (µm)"}
    table = frame.rename(names).with_columns(
        site=pl.Series(["Köln", "Zürich", "Zürich", "Zürich"] * (ROWS // 4))
    )
    path.write_bytes(table.write_csv(line_terminator="\r\n").encode(encoding))
    options = {"columns": ["Länge (µm)", "y", "z"], "where": {"site": "Zürich"}}
    assert_same(sf.fit("plane", path, **options), sf.fit("plane", table, **options))


def test_a_cloud_in_text_gets_its_names(frame, tmp_path, assert_same):
    frame.write_csv(tmp_path / "a.xyz", separator=" ", include_header=False)
    assert_same(sf.fit("plane", tmp_path / "a.xyz"), sf.fit("plane", frame))


def test_a_curve_against_dates(tmp_path, assert_same):
    times = np.datetime64("2026-01-01", "ms") + np.arange(ROWS) * np.timedelta64(1, "s")
    table = pl.DataFrame({"t": times, "v": np.random.default_rng(0).normal(np.arange(ROWS), 9)})
    table.write_parquet(tmp_path / "a.parquet")
    table.write_csv(tmp_path / "a.csv")
    whole = sf.fit("linear", "t", "v", data=table, method="tukey")
    for name in ("a.parquet", "a.csv"):
        found = sf.fit("linear", "t", "v", data=tmp_path / name, method="tukey")
        assert_same(found, whole)
        assert found._units == whole._units


def test_what_cannot_be_cut_is_read_whole(frame, tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(frame.write_csv().encode("utf-16"))
    assert open_large(path) is None
    assert sf.fit("plane", path).params["offset"] == sf.fit("plane", frame).params["offset"]


def test_large_row_groups_are_read_in_any_order(frame, tmp_path):
    frame.rename({"x": "a.b"}).write_parquet(tmp_path / "a.parquet", row_group_size=10_000)
    pieces = ParquetPieces(tmp_path / "a.parquet", ["a.b"], 900)
    edges = np.cumsum([0, *pieces.sizes])
    assert (max(pieces.sizes), edges[-1]) == (900, ROWS)
    for k in np.random.default_rng(0).integers(len(pieces.sizes), size=100):
        assert pieces.read(k)["a.b"].to_list() == frame["x"][edges[k] : edges[k + 1]].to_list()


def test_parquet_is_streamed_where_polars_cannot_run(frame, tmp_path, monkeypatch, assert_same):
    frame.write_parquet(tmp_path / "a.parquet")
    whole = sf.fit("plane", frame)
    monkeypatch.setattr("steadfit.io.parquet.has_working_polars", lambda: False)
    assert_same(sf.fit("plane", tmp_path / "a.parquet"), whole)


def test_a_misspelt_column(frame, tmp_path):
    frame.write_parquet(tmp_path / "a.parquet")
    with pytest.raises(sf.InputError, match="Did you mean 'intensity'"):
        sf.fit("plane", tmp_path / "a.parquet", where={"intensty": 1})
