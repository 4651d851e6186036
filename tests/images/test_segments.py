"""Line segments in drawings and photographs."""

import numpy as np
import pytest
from scipy import ndimage

import steadfit as sf
from scenes import pictures


def end_error(found, start, end):
    ends = np.array([found.extent.start, found.extent.end])
    return min(np.abs(ends - order).max() for order in ([start, end], [end, start]))


def test_a_line_on_the_seam_of_the_angles():
    image = np.zeros((100, 100), np.uint8)
    image[:50, 20] = image[50:, 21] = 255
    (line,) = sf.detect("line", image)
    assert abs(line.model.residuals([(20.5, 49.5)])[0]) < 0.05


@pytest.mark.parametrize("is_turned", [False, True])
@pytest.mark.parametrize("is_dark", [False, True])
def test_a_thick_stroke_is_one_segment(is_turned, is_dark):
    image = np.full((100, 100), is_dark)
    image[48:53, 10:90] = not is_dark
    (line,) = sf.detect("line", image.T if is_turned else image)
    ends = np.array([(10, 50), (89, 50)])
    assert end_error(line, *(ends[:, ::-1] if is_turned else ends)) < 0.6


@pytest.mark.parametrize("width", [1, 2, 3, 5])
def test_strokes_at_any_angle_and_as_jpeg(width):
    for angle in np.random.default_rng(width).uniform(0, np.pi, 8):
        reach = 45 * np.array([np.cos(angle), np.sin(angle)])
        cover = pictures.stroke((120, 120), 60 - reach, 60 + reach, width)
        for image in cover, cover > 0.5, pictures.jpeg((255 - 255 * cover).astype(np.uint8), 60):
            (line,) = sf.detect("line", image)
            assert end_error(line, 60 - reach, 60 + reach) < 3
            assert abs(line.model.residuals([(60, 60)])[0]) < 0.2


@pytest.mark.parametrize("salt", [0, 0.02])
@pytest.mark.parametrize("width", [1, 4])
def test_strokes_that_cross_at_a_few_degrees(width, salt):
    truth = [((10, 60), (390, 90)), ((10, 95), (390, 60)), ((150, 5), (230, 145))]
    image = sum(pictures.stroke((150, 400), *ends, width) for ends in truth) > 0.5
    found = sf.detect("line", image | (np.random.default_rng(0).random(image.shape) < salt))
    assert len(found) == 3
    for ends in truth:
        assert min(end_error(line, *ends) for line in found) < 5


@pytest.mark.parametrize("sides", [3, 4, 6, 8])
def test_a_polygon_is_lines_and_nothing_round(sides):
    normals = np.exp(1j * (0.3 + 2 * np.pi * np.arange(sides) / sides))
    cover = pictures.render(
        (180, 180),
        lambda x, y: np.all([(x - 90) * n.real + (y - 90) * n.imag < 40 for n in normals], 0),
    )
    found = sf.detect(
        ["line", "circle", "ellipse"], pictures.photograph(cover, np.random.default_rng(0))
    )
    assert [one.shape for one in found] == ["line"] * sides
    for line in found:
        assert abs(line.model.residuals([(90, 90)])[0]) == pytest.approx(40, abs=0.15)


def test_a_chessboard_has_one_line_between_rows():
    image = np.add.outer(np.arange(240) // 30, np.arange(240) // 30) % 2
    found = sf.detect("line", image)
    assert len(found) == 14
    assert min(line.extent.size for line in found) > 230


def test_dashes_join_and_distant_segments_do_not():
    image = np.zeros((60, 300), bool)
    image[15:17, 10:290] = np.arange(280) % 14 < 9
    image[45:47, 10:110] = image[45:47, 170:290] = True
    sizes = sorted(line.extent.size for line in sf.detect("line", image))
    np.testing.assert_allclose(sizes, [99, 119, 274], atol=2)


@pytest.mark.parametrize("radius", [14, 45, 120])
def test_a_circle_has_no_lines(radius):
    disc, ring = (
        pictures.disc((260, 260), 130, 130, radius),
        pictures.ring((260, 260), 130, 130, radius, 1),
    )
    for image in pictures.photograph(disc, np.random.default_rng(0)), ring, ring > 0.4:
        assert len(sf.detect("line", image)) == 0


def test_a_photograph_of_discs_gives_no_chords():
    rng, size = np.random.default_rng(0), (200, 300)
    cover = sum(pictures.disc(size, 30 + 47.3 * k, 50 + k, 12 + 1.5 * k) for k in range(6))
    for k in range(8):  # faint edges, as a photograph has
        cover[110 + 10 * k :] += 0.2 * (-1) ** k
    found = sf.detect("line", pictures.photograph(cover, rng, noise=1))
    assert [round(line.extent.start[1]) > 100 for line in found] == [True] * 8


def test_a_stroke_ends_where_its_ink_does_on_grainy_paper():
    rng, start, end = np.random.default_rng(0), (90, 80), (170, 110)
    for _ in range(10):
        grain = ndimage.gaussian_filter(rng.normal(size=(200, 260)), 1.5)
        image = 200 - 150 * pictures.stroke(grain.shape, start, end, 3) + 20 * grain
        assert end_error(sf.detect("line", image)[0], start, end) < 3


def test_hot_pixels_do_not_hide_short_lines():
    rng, start, end = np.random.default_rng(0), (20, 30), (45, 42)
    image = rng.normal(500, 4, (200, 260)) + 100 * pictures.stroke((200, 260), start, end, 3)
    image[70::23, 5::19] = 60_000
    assert end_error(sf.detect("line", image)[0], start, end) < 3


def test_short_strokes_among_many_specks_keep_their_ends():
    truth = [((30, 40), (110, 60)), ((200, 250), (230, 180)), ((320, 50), (300, 120))]
    cover = sum(pictures.stroke((300, 400), *ends, 2) for ends in truth) > 0.5
    for seed in range(4):
        found = sf.detect("line", cover | (np.random.default_rng(seed).random(cover.shape) < 0.02))
        assert len(found) == 3
        assert max(min(end_error(line, *ends) for line in found) for ends in truth) < 5


def test_lines_of_every_direction_are_found_once_in_a_busy_photograph():
    rng, size = np.random.default_rng(0), (620, 620)
    turns = np.exp(1j * np.radians(np.arange(0, 180, 2.5) + 0.3))
    centers = [complex(70 + 60 * (k % 9), 70 + 65 * (k // 9)) for k in range(len(turns))]
    truth = [(z - 22 * turn, z + 22 * turn) for z, turn in zip(centers, turns, strict=True)]
    cover = sum(pictures.stroke(size, (a.real, a.imag), (b.real, b.imag), 2) for a, b in truth)
    texture = ndimage.gaussian_filter(rng.normal(size=size), 2)
    image = pictures.photograph(cover + 0.7 * texture, rng, blur=0.7, noise=1)
    found = sf.detect("line", image, min_size=30)
    middles = np.array([complex(*(one.extent.start + one.extent.end) / 2) for one in found])
    assert [np.sum(np.abs(middles - z) < 12) for z in centers] == [1] * len(centers)
    assert sf.detect("line", image, min_size=30, threads=1).to_json() == found.to_json()


@pytest.mark.parametrize(("max_gap", "count"), [(None, 2), (3, 3), (10, 2), (60, 1)])
def test_max_gap_decides_what_is_one_line(max_gap, count):
    runs = (10, 70), (78, 140), (185, 250)
    image = sum(pictures.stroke((60, 260), (a, 30), (b, 30), 2) for a, b in runs)
    assert len(sf.detect("line", image, max_gap=max_gap)) == count
    assert len(sf.detect("line", image, max_gap=max_gap and max_gap / 10, pixel_size=0.1)) == count
