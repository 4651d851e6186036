"""Flaws of the sensor and the lens: clipped areas, dead pixels and defocus."""

import numpy as np
import pytest
from scipy import ndimage

import steadfit as sf
from scenes import pictures

SIZE = 200, 300
DISCS = (50, 100, 8), (130, 100, 30), (235, 100, 40)
COVER = sum(pictures.disc(SIZE, *disc) for disc in DISCS)


def discs(noise=2.0):
    return 1000 + 100 * COVER + np.random.default_rng(0).normal(0, noise, SIZE)


def assert_finds_the_discs(image):
    found = sorted((*one.model.center, one.model.radius) for one in sf.detect("circle", image))
    assert found == [pytest.approx(disc, abs=0.15) for disc in DISCS]


@pytest.mark.parametrize("noise", [0, 2, 8])
@pytest.mark.parametrize("value", [65535, 4095, 0, -9999, -3.4e38, np.nan])
@pytest.mark.parametrize("area", [np.s_[:6, :6], np.s_[:20, :20], np.s_[:50], np.s_[:, 290:]])
def test_a_clipped_area_hides_nothing(area, value, noise):
    image = discs(noise)
    image[area] = value
    assert_finds_the_discs(image)


def test_a_saturated_patch_with_a_blurred_rim():
    glare = ndimage.gaussian_filter(1.0 * (np.indices(SIZE).max(axis=0) < 30), 1.5)
    assert_finds_the_discs((discs() + 1e5 * glare).clip(0, 65535).astype(np.uint16))


@pytest.mark.parametrize("share", [0.001, 0.005, 0.02, 0.05])
@pytest.mark.parametrize("values", [[np.nan], [0], [65535], [0, 65535]])
def test_dead_pixels_hide_nothing(values, share):
    image, rng = discs(), np.random.default_rng(1)
    is_dead = rng.random(SIZE) < share
    image[is_dead] = rng.choice(values, is_dead.sum())
    assert_finds_the_discs(image)


def test_dead_pixels_in_bytes_in_colour_and_in_a_column():
    image, rng = (discs() - 950).astype(np.uint8), np.random.default_rng(1)
    image[rng.random(SIZE) < 0.02], image[rng.random(SIZE) < 0.02] = 0, 255
    kept = image.copy()
    assert_finds_the_discs(image)
    assert_finds_the_discs(np.dstack([image] * 3))
    np.testing.assert_array_equal(image, kept)
    assert_finds_the_discs(np.where(np.arange(SIZE[1]) % 25 == 3, np.nan, discs()))


@pytest.mark.parametrize("kind", ["circle", "line"])
def test_a_photograph_keeps_its_shapes_beside_a_strip_without_data(kind):
    image = pictures.pile(np.random.default_rng(3))[0].astype(float)
    plain = sf.detect(kind, image, min_size=20)
    padded = np.pad(image, ((0, 40), (0, 0)), constant_values=-9999)
    assert len(sf.detect(kind, padded, min_size=20)) == pytest.approx(len(plain), rel=0.15)


@pytest.mark.parametrize("blur", [5, 8, 14])
@pytest.mark.parametrize("noise", [0, 1.5, 4])
def test_a_soft_edge_beside_sharp_ones(blur, noise):
    size, rng = (500, 700), np.random.default_rng(blur)
    soft = pictures.render(size, lambda x, y: x + 0.1 * (y - 250) < 160.4)
    cover = ndimage.gaussian_filter(soft, blur) + pictures.box(size, 480, 250, 380, 240, 1.5)
    found = sf.detect("line", pictures.photograph(cover, rng, 180, 0.8, noise))
    (edge,) = [one for one in found if one.model.point[0] < 280]
    assert len(found) == 5
    assert edge.extent.size > 440
    assert np.abs(edge.model.residuals([(180.4, 50), (140.4, 450)])).max() < 0.5


def test_a_soft_disc_beside_a_sharp_one():
    size = 400, 700
    cover = ndimage.gaussian_filter(pictures.disc(size, 190, 200, 120), 7)
    image = pictures.photograph(
        cover + pictures.disc(size, 530, 200, 100), np.random.default_rng(0)
    )
    found = [(*one.model.center, one.model.radius) for one in sf.detect("circle", image)]
    assert found == [pytest.approx(disc, abs=0.3) for disc in ((190, 200, 120), (530, 200, 100))]


def test_the_defocused_edge_of_a_real_part(reference_data):
    found = sf.detect("line", reference_data / "washers/side.bmp")
    (edge,) = [one for one in found if 570 < one.model.point[0] < 615 and one.model.point[1] < 560]
    assert edge.model.point[0] == pytest.approx(591.5, abs=0.5)
    assert edge.extent.size > 500


def test_a_narrow_region_round_a_soft_edge():
    ramp = np.clip((np.indices((500, 600))[1] - 290.5) / 20, 0, 1.0)
    image = pictures.photograph(ramp, np.random.default_rng(0), noise=1.5)
    (edge,) = sf.detect("line", image, where={"x": (280, 320), "y": (100, 400)})
    assert edge.model.point[0] == pytest.approx(300.5, abs=0.5)
