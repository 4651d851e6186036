import io

import numpy as np
import pytest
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


def test_transparent_pixels_are_white(load):
    assert_array_equal(load(png(np.zeros((2, 3, 4), np.uint8))), np.full((2, 3, 3), 255))


def test_pixel_limit(load, monkeypatch):
    monkeypatch.setattr(image, "MOST_PIXELS", 5)
    with pytest.raises(InputError, match="over 5 pixels"):
        load(png(PIXELS))


def test_truncated_image(load):
    with pytest.raises(InputError, match="not a readable image"):
        load(png(PIXELS)[:45])
