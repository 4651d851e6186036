"""Scientific TIFFs give the values that were written."""

import io

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import steadfit as sf

VALUES = np.random.default_rng(0).uniform(-100, 100, (20, 30))
BANDS = np.random.default_rng(1).integers(1, 60_000, (20, 30, 5), np.uint16)


def tiff(pixels, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, pixels, **options)
    return stream.getvalue()


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">", "compression": "zlib"},
        {"compression": "lzw", "predictor": True},
        {"bigtiff": True, "tile": (16, 16)},
    ],
)
def test_every_type_and_layout(load, dtype, options):
    pixels = (np.abs(VALUES) if dtype[0] == "u" else VALUES).astype(dtype)
    assert_array_equal(load(tiff(pixels, **options)), pixels)


def test_planes_of_colour(load):
    planes = np.moveaxis(BANDS[:, :, :3], 2, 0)
    content = tiff(planes, photometric="rgb", planarconfig="separate")
    assert_array_equal(load(content), BANDS[:, :, :3])


def test_a_fourth_band_is_alpha_only_where_the_file_says_so(load):
    pixels = BANDS[:, :, :4].astype(np.uint8) // 2
    pixels[0, 0, 3] = 0
    with pytest.warns(sf.FitWarning, match="4 bands"):
        found = load(tiff(pixels, photometric="rgb", extrasamples=["unspecified"]))
    assert_array_equal(found, pixels[:, :, :3])
    assert (
        list(load(tiff(pixels, photometric="rgb", extrasamples=["unassalpha"]))[0, 0]) == [255] * 3
    )


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"imagej": True, "truncate": True}])
def test_a_stack_says_that_it_has_more_pages(load, options):
    pages = np.moveaxis(BANDS, 2, 0)
    with pytest.warns(sf.FitWarning, match="5 pages"):
        assert_array_equal(load(tiff(pages, photometric="minisblack", **options)), pages[0])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_as_for_other_images(load, orientation):
    pixels, image = BANDS[:, :, 0].astype(np.uint8), Image.fromarray(BANDS[:, :, 0].astype("u1"))
    image.getexif()[274] = orientation
    content = tiff(pixels, extratags=[(274, "H", 1, orientation)])
    assert_array_equal(load(content), ImageOps.exif_transpose(image))


@pytest.mark.parametrize(
    ("mode", "compression"), [("1", "group4"), ("P", None), ("CMYK", None), ("YCbCr", "jpeg")]
)
def test_pictures_look_as_in_a_viewer(load, mode, compression):
    stream = io.BytesIO()
    image = Image.fromarray(BANDS[:, :, :3].astype(np.uint8)).convert(mode)
    image.save(stream, "TIFF", compression=compression)
    assert_array_equal(
        load(stream.getvalue()), Image.open(stream).convert("L" if mode == "1" else "RGB")
    )


def test_sixteen_bits_in_a_pixmap(load):
    content = b"P6 30 20 65535\n" + BANDS[:, :, :3].astype(">u2").tobytes()
    assert_array_equal(load(content, "a.ppm"), BANDS[:, :, :3])
