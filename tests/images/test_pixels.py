"""Every form of an image gives the same answer, and a bad one a clear error."""

import numpy as np
import pytest
from PIL import Image

import steadfit as sf
from scenes import pictures
from steadfit.io.image import MOST_PIXELS

TRUTH = 50.3, 40.6, 20.4
COVER = pictures.disc((90, 110), *TRUTH[:3])
GREY = (255 * COVER).round().astype(np.uint8)
DEEP = (60_000 * COVER).round().astype(np.uint16)
WHITE, BLACK = np.full_like(GREY, 255), np.zeros_like(GREY)
EVERYTHING = ["line", "circle", "ellipse"]

ARRAYS = {
    "uint8": GREY,
    "inverted": 255 - GREY,
    "uint16": DEEP,
    "big-endian": DEEP.astype(">u2"),
    "int8": (250 * COVER - 125).round().astype(np.int8),
    "int64": DEEP.astype(np.int64) + 10**12,
    "float16": COVER.astype(np.float16),
    "float32": COVER.astype(np.float32),
    "offset": COVER + 1e9,
    "tiny values": COVER * 1e-300,
    "huge values": (2 * COVER - 1) * 1e308,
    "Fortran order": np.asfortranarray(GREY),
    "strided": GREY.repeat(2, axis=1)[:, ::2],
    "list": GREY.tolist(),
    "one channel": GREY[:, :, None],
    "colour": np.dstack([GREY] * 3),
    "float colour": np.dstack([COVER, 0.5 * COVER, 0 * COVER]),
    "channels first": np.stack([GREY] * 3),
    "equal luminance": np.dstack([0.587 * COVER, 0.299 * (1 - COVER), 0 * COVER]),
    "opaque": np.dstack([GREY, GREY, GREY, WHITE]),
    "black on nothing": np.dstack([BLACK, BLACK, BLACK, GREY]),
    "white on nothing": np.dstack([WHITE, WHITE, WHITE, GREY]),
    "grey and alpha": np.dstack([BLACK, GREY]),
    "holes": np.where(np.indices(COVER.shape)[1] > 90, np.nan, COVER),
    "infinities": np.where(np.indices(COVER.shape)[1] > 90, np.inf, COVER),
    "masked": np.ma.masked_equal(np.where(np.indices(COVER.shape)[1] > 90, 999, GREY + 0.0), 999),
}


def assert_the_disc(image):
    (found,) = sf.detect(EVERYTHING, image)
    np.testing.assert_allclose([*found.model.center, found.model.radius], TRUTH, atol=0.05)


@pytest.mark.parametrize("name", ARRAYS)
def test_arrays(name):
    before = np.array(ARRAYS[name])
    assert_the_disc(ARRAYS[name])
    np.testing.assert_array_equal(np.asarray(ARRAYS[name]), before)


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        *[(name, "png") for name in ("uint8", "uint16", "colour", "opaque", "grey and alpha")],
        *[(name, "png") for name in ("black on nothing", "white on nothing")],
        *[(name, "tif") for name in ("uint8", "uint16", "float32", "colour")],
        *[(name, "jpg") for name in ("uint8", "colour")],
    ],
)
def test_files_and_pillow_images(name, suffix, tmp_path):
    path = tmp_path / f"disc.{suffix}"
    Image.fromarray(ARRAYS[name]).save(path)
    assert_the_disc(path)
    with Image.open(path) as opened:
        assert_the_disc(opened)
        np.testing.assert_array_equal(sf.edges(opened), sf.edges(str(path)))


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr", "I"])
def test_pillow_modes(mode):
    assert_the_disc(Image.fromarray(GREY).convert(mode))


def test_edges_follow_the_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / "turned.png", exif=exif)
    with Image.open(tmp_path / "turned.png") as opened:
        np.testing.assert_array_equal(sf.edges(opened), sf.edges(GREY))


@pytest.mark.parametrize("dtype", [np.uint8, float])
def test_too_many_pixels_are_refused_before_any_copy(dtype):
    image = np.broadcast_to(dtype(0), (1_000_000, 1_000_000))
    for call in sf.edges, lambda x: sf.detect("line", x), lambda x: sf.fit("circle", x):
        with pytest.raises(sf.InputError, match=f"{MOST_PIXELS:,} pixels"):
            call(image)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((0, 9)), "shape"),
        (np.zeros(9), "shape"),
        (np.zeros((9, 9, 9)), "one at a time"),
        (np.zeros((9, 9), complex), "real numbers"),
        (np.full((9, 9), np.nan), "Every pixel"),
        ([[1, 2], [3]], "same length"),
    ],
)
def test_bad_images(image, message):
    with pytest.raises(sf.InputError, match=message):
        sf.edges(image)


def test_a_table_is_no_image(tmp_path):
    (tmp_path / "points.csv").write_text("x,y\n1,2\n3,4\n")
    with pytest.raises(sf.InputError, match="not an image"):
        sf.edges(tmp_path / "points.csv")


@pytest.mark.parametrize("size", [(1, 1), (1, 70), (70, 1), (2, 4), (3, 5), (4, 4), (5, 300)])
def test_tiny_images_hold_nothing(size):
    image = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    assert np.isfinite(sf.edges(image).points).all()
    assert len(sf.detect(EVERYTHING, image)) == 0
