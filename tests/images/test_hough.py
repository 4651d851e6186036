"""The Hough transform on edge maps, drawings and other images."""

import numpy as np
import pytest

import steadfit as sf
from scenes import crowds


def lines(image):
    return sf.detect("line", image, method="hough")


def errors(found, ends):
    terms = np.array([(one.model.a, one.model.b, -one.model.c) for one in found])
    return crowds.line_errors(ends, terms[:, :2], terms[:, 2])


@pytest.mark.parametrize(
    "options", [{}, {"salt": 0}, {"filled": 0.3, "salt": 0.005}, {"size": (333, 517), "lines": 8}]
)
@pytest.mark.parametrize("seed", range(3))
def test_each_line_is_found_once(seed, options):
    image, ends = crowds.make_edge_map(seed, **options)
    found = lines(image)
    assert len(found) == len(ends)
    assert errors(found, ends).max() < 0.6
    x, y = found.points.astype(int).T
    assert (len(x), image[y, x].all()) == (np.count_nonzero(image), True)


def test_the_form_of_the_map_does_not_matter():
    image = crowds.make_edge_map(0, 5, size=(401, 400))[0]
    expected = lines(image).to_json()
    for form in (image > 0, 255 - image, image / 255, np.asfortranarray(image, np.int16)):
        assert lines(form).to_json() == expected


def test_the_seam_between_0_and_180_degrees():
    image = np.zeros((100, 100), bool)
    image[:50, 20] = image[50:, 21] = True
    (line,) = lines(image)
    assert line.model.point == pytest.approx((20.5, 49.5))


@pytest.mark.parametrize("method", ["hough", sf.Hough(threshold=1), "ransac"])
def test_a_thick_stroke_counts_once(method):
    image = np.zeros((100, 100))
    image[48:53, 10:90] = 1
    (line,) = sf.detect("line", image, method=method)
    assert [*line.extent.start, *line.extent.end] == pytest.approx([10, 50, 89, 50], abs=0.5)


def test_a_filled_region_gives_its_sides_and_a_circle_gives_no_lines():
    y, x = np.mgrid[:300, :400]
    assert len(lines((abs(x - 200) < 60) & (abs(y - 150) < 40))) == 4
    rings = (abs(np.hypot(x - 150, y - 150) - 120) < 0.5) | (
        abs(np.hypot(x - 340, y - 60) - 30) < 0.5
    )
    assert not lines(rings)


@pytest.mark.parametrize("density", [0, 0.001, 0.02, 0.15, 0.5])
def test_specks_are_no_lines(density):
    assert not lines(np.random.default_rng(0).random((150, 200)) < density)


@pytest.mark.parametrize("method", ["hough", "ransac"])
def test_discs_in_a_grey_image(method):
    y, x = np.mgrid[:100, :160]
    image = np.clip(20.9 - np.hypot(x - 50.3, y - 40.6), 0, 1) + np.clip(
        12.5 - np.hypot(x - 120, y - 70), 0, 1
    )
    found = sf.detect("circle", image, method=method)
    assert [(*one.model.center, one.model.radius) for one in found] == [
        pytest.approx(disc, abs=0.05) for disc in ((50.3, 40.6, 20.4), (120, 70, 12))
    ]
    assert sf.fit("circle", image, method=method).params["radius"] == found[0].model.radius


def test_the_accumulator_has_a_lines_pixels_at_its_peak():
    image = np.zeros((200, 300), np.uint8)
    image[60, 20:280] = 255
    votes = lines(image).accumulator
    assert votes.votes.max() == 260
    assert votes.peak == pytest.approx({"angle": np.pi / 2, "distance": 60}, abs=1.5)
    assert votes.peaks == pytest.approx(np.array([[np.pi / 2, 60]]))
