import contextlib
import io
import struct
import sys

import laspy
import lzf
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steadfit import InputError

COUNT = 40
POINTS = np.random.default_rng(0).normal(size=(COUNT, 3)) + 5e6  # Too fine for float32.
NORMALS = np.tile([0, 0.6, 0.8], (COUNT, 1))
FIELDS = np.column_stack([np.arange(COUNT), POINTS, NORMALS])


def as_text(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows.tolist()).encode()


def ply(encoding):
    properties = "".join(f"property double {n}\n" for n in ["label", *"xyz", "nx", "ny", "nz"])
    header = (
        f"ply\nformat {encoding} 1.0\ncomment a test\nelement camera 1\nproperty uchar id\n"
        f"element vertex {COUNT}\n{properties}"
        "element face 0\nproperty list uchar int vertex_indices\nend_header\n"
    ).encode()
    if encoding == "ascii":
        return header + b"7\n" + as_text(FIELDS)
    return header + b"\7" + FIELDS.astype(">f8" if "big" in encoding else "<f8").tobytes()


def pcd(encoding, fields=FIELDS):
    header = (
        "# .PCD\nVERSION .5\nFIELDS label x y z normal_x normal_y normal_z\n"
        f"SIZE{' 8' * 7}\nTYPE{' F' * 7}\nWIDTH {COUNT // 2}\nHEIGHT 2\nPOINTS {COUNT}\n"
        f"DATA {encoding}\n"
    ).encode()
    if encoding == "binary_compressed":
        packed = lzf.compress(fields.T.tobytes())
        return header + struct.pack("<II", len(packed), fields.nbytes) + packed
    return header + (as_text(fields) if encoding == "ascii" else fields.tobytes())


def las(compress):
    data = laspy.create(point_format=3)
    data.header.offsets, data.header.scales = np.full(3, 5e6), np.full(3, 1e-6)
    data.x, data.y, data.z = POINTS.T
    stream = io.BytesIO()
    data.write(stream, do_compress=compress, laz_backend=laspy.LazBackend.Lazrs)
    return stream.getvalue()


PCD_ENCODINGS = ["ascii", "binary", "binary_compressed"]
OWN_FORMATS = {
    **{f"{e}.ply": ply(e) for e in ["ascii", "binary_little_endian", "binary_big_endian"]},
    **{f"{e}.pcd": pcd(e) for e in PCD_ENCODINGS},
    "a.pts": b"%d\n" % COUNT + as_text(np.column_stack([POINTS, FIELDS[:, 0], NORMALS])),
}
FILES = {**OWN_FORMATS, "a.las": las(False), "a.laz": las(True)}


@pytest.mark.parametrize("name", OWN_FORMATS)
def test_points_and_normals_keep_every_bit(load, name):
    cloud = load(FILES[name], name)
    assert cloud.is_cloud
    assert cloud.names[:6] == ["x", "y", "z", "nx", "ny", "nz"]
    assert_array_equal(cloud, POINTS)
    assert_array_equal(cloud.normals, NORMALS)
    assert_array_equal(cloud[6], FIELDS[:, 0])
    assert cloud.to_frame().shape == (COUNT, 7)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_las(load, name):
    cloud = load(FILES[name], name)
    assert_allclose(cloud, POINTS, rtol=0, atol=1e-6)
    assert cloud.normals is None


def test_colours_in_an_xyz_file_are_not_normals(load):
    cloud = load("1 2 3 255 0 0\n4 5 6 0 9 0\n", "a.xyz")
    assert_array_equal(cloud, [[1, 2, 3], [4, 5, 6]])
    assert cloud.normals is None


@pytest.mark.parametrize("encoding", PCD_ENCODINGS)
def test_nan_rows_of_an_organised_cloud_are_kept(load, encoding):
    fields = FIELDS.copy()
    fields[[0, 7]] = np.nan
    assert_array_equal(load(pcd(encoding, fields)), fields[:, 1:4])


def test_pcd_padding_and_fields_of_several_values(load):
    header = b"FIELDS x y z _ h\nSIZE 4 4 4 1 2\nTYPE F F F U I\n"
    header += b"COUNT 1 1 1 4 2\nPOINTS 1\nDATA binary\n"
    cloud = load(header + struct.pack("<3f4x2h", 1, 2, 3, -4, 5))
    assert cloud.to_frame().to_dicts() == [{"x": 1, "y": 2, "z": 3, "h_1": -4, "h_2": 5}]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("kept", [0.1, 0.5, 0.9])
def test_a_truncated_file_is_an_error(load, name, kept):
    with pytest.raises(InputError, match="not a readable"):
        load(FILES[name][: int(kept * len(FILES[name]))], name)


@pytest.mark.parametrize("name", OWN_FORMATS)
def test_a_false_count_is_refused(load, name):
    count = f"{COUNT}\n".encode()
    with pytest.raises(InputError, match="claims 1000000000000 points"):
        load(FILES[name].replace(count, b"1000000000000\n", 1), name)


@pytest.mark.parametrize(("module", "name"), [("laspy", "a.las"), ("lzf", "binary_compressed.pcd")])
def test_a_missing_extra_names_its_install_command(load, monkeypatch, module, name):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"steadfit\[clouds\]"):
        load(FILES[name], name)


@pytest.mark.parametrize("name", OWN_FORMATS)
def test_damage_gives_a_table_or_an_input_error(load, name):
    random = np.random.default_rng(1)
    readable = 0
    for _ in range(150):
        data = bytearray(FILES[name])
        at = random.integers(400)
        data[at : at + random.integers(3)] = random.choice(list(b"09- \n\xffx"), 1).tolist()
        with contextlib.suppress(InputError):
            cloud = load(bytes(data), name)
            assert len(np.asarray(cloud)) == len(cloud) <= COUNT + 2
            readable += 1
    assert 0 < readable < 150 or name.endswith(".pts")
