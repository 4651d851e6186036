import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image

from steadfit import InputError
from steadfit.io import image

PIXELS = np.arange(6, dtype=np.uint8).reshape(2, 3)


def png(pixels, **settings):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG", **settings)
    return stream.getvalue()


def test_exif_rotation_is_applied(load):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # Turn clockwise to view.
    assert_array_equal(load(png(PIXELS, exif=exif)), np.rot90(PIXELS, -1))


def test_sixteen_bits_are_kept(load):
    deep = PIXELS.astype(np.uint16) * 10_000
    assert_array_equal(load(png(deep)), deep)


@pytest.mark.parametrize(("channels", "colour_type"), [(3, 2), (4, 6), (2, 4)])
def test_sixteen_bits_of_colour_are_kept(load, channels, colour_type):
    deep = np.random.default_rng(0).integers(0, 1 << 16, (4, 5, channels), np.uint16)
    colours = deep[:, :, 0].copy() if channels == 2 else deep[:, :, :3].copy()
    if channels != 3:
        deep[:, :, -1] = 65535
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in deep)
    header = struct.pack(">IIBBBBB", 5, 4, 16, colour_type, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    body = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    assert_array_equal(load(b"\x89PNG\r\n\x1a\n" + b"".join(body)), colours)


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_sixteen_bits_of_colour_in_a_tiff(load, byte_order, compression):
    deep, stream = np.random.default_rng(0).integers(0, 1 << 16, (9, 5, 3), np.uint16), io.BytesIO()
    tifffile.imwrite(stream, deep, byteorder=byte_order, compression=compression, rowsperstrip=4)
    assert_array_equal(load(stream.getvalue()), deep)


def test_transparent_pixels_are_white(load):
    assert_array_equal(load(png(np.zeros((2, 3, 4), np.uint8))), np.full((2, 3, 3), 255))


def test_pixel_limit(load, monkeypatch):
    monkeypatch.setattr(image, "MOST_PIXELS", 5)
    with pytest.raises(InputError, match="over 5 pixels"):
        load(png(PIXELS))


def test_truncated_image(load):
    with pytest.raises(InputError, match="not a readable image"):
        load(png(PIXELS)[:45])
