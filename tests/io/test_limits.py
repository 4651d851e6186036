"""Small files that claim to be huge are refused, under a cap on memory and time."""

import io
import json
import struct
import subprocess
import sys
import zlib

import laspy
import numpy as np
import openpyxl
import polars as pl
import pytest

HUGE = 2_000_000_000
READER = """
import json, resource, sys
import laspy, lzf, polars, python_calamine, PIL.Image
from steadfit.errors import InputError
from steadfit.io import read

resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
for name in sys.argv[1:]:
    try:
        message = repr(read(name))
    except InputError as error:
        message = str(error)
    print(json.dumps([name, message]), flush=True)
"""


def saved(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def ply(encoding):
    fields = "".join(f"property float {name}\n" for name in "xyz")
    return (
        f"ply\nformat {encoding} 1.0\nelement vertex {HUGE}\n{fields}end_header\n1 2 3\n".encode()
    )


def pcd(encoding, count=HUGE, width=1):
    fields = f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 {width}\n"
    return f"{fields}POINTS {count}\nDATA {encoding}\n".encode() + struct.pack("<II8x", 8, HUGE)


def las(compress, offset):
    """With a false number in the header: at 96 where the points start, 100 records, 107 points."""
    cloud = laspy.create(point_format=0, file_version="1.2")
    cloud.x, cloud.y, cloud.z = np.eye(3)
    backend = laspy.LazBackend.Lazrs
    content = bytearray(saved(lambda to: cloud.write(to, compress, laz_backend=backend)))
    struct.pack_into("<I", content, offset, HUGE)
    return content


def laz_with_a_false_chunk_count():
    content = las(True, 24 + 66)  # the false number goes in the date, which does no harm
    (points,) = struct.unpack_from("<I", content, 96)
    (table,) = struct.unpack_from("<q", content, points)
    struct.pack_into("<I", content, table + 4, HUGE)
    return content


def laz_with_a_false_chunk_size():
    content = las(True, 107)
    struct.pack_into("<I", content, content.index(b"laszip encoded") + 52 + 12, HUGE)
    return content


def png(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(bytes(100)))


def npy():
    header = {"descr": "<f8", "fortran_order": False, "shape": (HUGE, 2)}
    return saved(lambda to: np.lib.format.write_array_header_1_0(to, header)) + bytes(16)


def workbook():
    book = openpyxl.Workbook()
    book.active.append([1, 2])
    book.active["XFD1048576"] = 3
    return saved(book.save)


def parquet():
    content = saved(pl.DataFrame({"x": [1.0, 2.0]}).write_parquet)
    return content[:-8] + struct.pack("<I", HUGE) + content[-4:]


FILES = {
    "text.ply": (ply("ascii"), "claims"),
    "binary.ply": (ply("binary_little_endian"), "claims"),
    "endless.ply": (b"ply\n" + b"comment more\n" * 200_000, "does not end"),
    **{f"{kind}.pcd": (pcd(kind), "claims") for kind in ("ascii", "binary", "binary_compressed")},
    "wide.pcd": (pcd("binary", 1, HUGE), "1 to 10000 values"),
    "a.pts": (b"%d\n1 2 3\n4 5 6\n" % HUGE, "claims"),
    "points.las": (las(False, 107), "claims"),
    "records.las": (las(False, 100), "claims"),
    "start.las": (las(False, 96), "claims"),
    "points.laz": (las(True, 107), "not a readable"),
    "chunks.laz": (laz_with_a_false_chunk_count(), "claims"),
    "chunk-size.laz": (laz_with_a_false_chunk_size(), "not a readable"),
    "large.png": (png(12_000), "not a readable"),
    "huge.png": (png(HUGE), "160,000,000 pixels"),
    "huge.pgm": (b"P5 13000 13000 255 \0", "160,000,000 pixels"),
    "a.npy": (npy(), "claims"),
    "a.parquet": (parquet(), "not a readable"),
    "corner.xlsx": (workbook(), "cells"),
    "long-line.csv": (b"1," * 2_000_000, "columns"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are those of Linux")
def test_each_is_refused_at_once(tmp_path):
    for name, (content, _) in FILES.items():
        (tmp_path / name).write_bytes(content)
    command = sys.executable, "-c", READER, *(str(tmp_path / name) for name in FILES)
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    messages = [json.loads(line)[1] for line in result.stdout.splitlines()]
    for (name, (_, expected)), message in zip(FILES.items(), messages, strict=True):
        assert expected in message, name
