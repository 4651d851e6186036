"""Circles and ellipses in drawings and photographs."""

import numpy as np
import pytest
from scipy import ndimage

import steadfit as sf
from scenes import pictures

EVERYTHING = ["line", "circle", "ellipse"]


def circle_error(found, *truth):
    return np.abs(np.subtract([*found.model.center, found.model.radius], truth)).max()


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("radius", [9, 30])
def test_a_stroke_is_one_circle_on_its_centre_line(width, radius):
    cover = pictures.ring((80, 80), 40.2, 39.7, radius, width)
    drawn = (255 - 255 * cover).astype(np.uint8)
    scanned = pictures.photograph(1 - cover, np.random.default_rng(0), 160, 0.7, 5)
    for image in drawn, pictures.jpeg(drawn, 75), pictures.jpeg(drawn, 30), cover > 0.5, scanned:
        (found,) = sf.detect(EVERYTHING, image)
        assert circle_error(found, 40.2, 39.7, radius) < 0.3


def test_rendered_discs_are_placed_to_a_fiftieth_of_a_pixel():
    image, truth = pictures.discs(np.random.default_rng(5))
    found = sf.detect("circle", image)
    assert len(found) == len(truth)
    assert np.median(pictures.disc_errors(pictures.as_rows(found, "circle"), truth)) < 0.02


def test_intervals_cover_the_truth():
    rng, hits = np.random.default_rng(0), []
    for _ in range(100):
        x, y, radius = rng.uniform((38, 38, 12), (42, 42, 30))
        image = pictures.photograph(pictures.disc((80, 80), x, y, radius), rng, noise=10)
        low, high = sf.fit("circle", image).interval(0.95)["center"]
        hits += [*(low < (x, y)) & ((x, y) < high)]
    assert 0.91 <= np.mean(hits) <= 0.99


@pytest.mark.parametrize(("blur", "noise", "contrast"), [(5, 6, 140), (8, 3, 140), (1, 10, 20)])
def test_soft_and_faint_discs(blur, noise, contrast):
    cover = pictures.disc((240, 240), 120.3, 119.8, 70)
    image = pictures.photograph(cover, np.random.default_rng(0), contrast, blur, noise)
    (found,) = sf.detect("circle", image)
    assert circle_error(found, 120.3, 119.8, 70) < 0.5


@pytest.mark.parametrize("blur", [1.5, 3])
def test_small_soft_discs_beside_a_large_one(blur):
    truth = np.array([(20, 80, 5), (45, 80, 6), (70, 80, 8), (150, 80, 60)])
    cover = sum(pictures.disc((160, 230), *row) for row in truth)
    found = sf.detect("circle", pictures.photograph(cover, np.random.default_rng(0), 140, blur, 3))
    assert pictures.disc_errors(pictures.as_rows(found, "circle"), truth).max() < 0.4


@pytest.mark.parametrize("axes", [(12, 7), (30, 20), (60, 12), (40, 6), (60, 55)])
def test_ellipses(axes):
    cover = pictures.oval((140, 140), 70.4, 69.7, *axes, 0.6)
    (found,) = sf.detect(EVERYTHING, pictures.photograph(cover, np.random.default_rng(0), noise=3))
    np.testing.assert_allclose(found.model.center, (70.4, 69.7), atol=0.15)
    np.testing.assert_allclose(found.model.axes, axes, rtol=0.03)
    assert found.model.angle == pytest.approx(0.6, abs=0.02)


def test_the_end_of_an_ellipse_is_no_circle():
    assert len(sf.detect("circle", pictures.oval((140, 140), 70, 70, 60, 30, 0.6))) == 0


def test_an_arc_reports_what_is_there():
    image = pictures.ring((120, 120), 60, 60, 45, 2) * (np.arange(120) > 60)
    (found,) = sf.detect("circle", image)
    assert circle_error(found, 60, 60, 45) < 0.1
    assert found.coverage == pytest.approx(0.5, abs=0.03)


def test_rings_that_cross_or_nest():
    truth = np.array([(60, 60, 45), (60, 60, 37), (60, 60, 29), (110, 70, 35), (90, 110, 40)])
    found = sf.detect("circle", sum(pictures.ring((160, 160), *row, 2) for row in truth).clip(0, 1))
    assert len(found) == len(truth)
    assert pictures.disc_errors(pictures.as_rows(found, "circle"), truth).max() < 0.2


@pytest.mark.parametrize(("kind", "flatness"), [("circle", 1), ("ellipse", 0.35)])
@pytest.mark.parametrize("zoom", [1, 4])
def test_shapes_that_hide_one_another_at_any_size(kind, flatness, zoom):
    scores = []
    for seed in range(3):
        image, truth = pictures.pile(np.random.default_rng(seed), flatness)
        found = pictures.as_rows(sf.detect(kind, ndimage.zoom(image, zoom, order=1)), kind)
        scores.append(pictures.f_score(found / zoom, truth, 2))
    assert np.mean(scores) > 0.9


def test_still_lifes_with_shadows_and_highlights():
    scenes = [pictures.still_life(np.random.default_rng(seed)) for seed in range(200, 212)]
    scores = [
        pictures.score(pictures.as_rows(sf.detect("circle", image), "circle"), truth, "circle")
        for image, truth in scenes
    ]
    assert np.mean(scores) > 0.95


@pytest.mark.parametrize("radius", [4, 7])
def test_a_highlight_is_no_circle_but_a_hole_is(radius):
    size = 120, 120
    y, x = np.indices(size)
    plate = 1 - 0.8 * pictures.disc(size, 60, 60, 45)
    highlight = 0.8 * np.exp(-((x - 45) ** 2 + (y - 48) ** 2) / (2 * radius**2))
    for spot, count in (highlight, 1), (0.8 * pictures.disc(size, 45, 48, radius), 2):
        image = pictures.photograph(plate + spot, np.random.default_rng(0), blur=0.7, noise=2)
        assert len(sf.detect("circle", image)) == count


@pytest.mark.parametrize("unit", [np.uint8(1), 1 / 255])
@pytest.mark.parametrize("step", [15, 25])
def test_faint_tones_beside_strong_ones_are_not_taken_for_rounding(step, unit):
    size, truth = (200, 300), [(50, 60, 30), (140, 100, 40), (240, 60, 25), (240, 150, 7)]
    image = np.zeros(size, np.uint8)
    for row, level in zip(truth, (255, step, 2 * step, step), strict=True):
        image[pictures.disc(size, *row) > 0.5] = level
    found = pictures.as_rows(sf.detect("circle", image * unit), "circle")
    assert len(found) == 4
    assert pictures.disc_errors(found, truth).max() < 0.3  # whole pixels make them no truer


def test_stones_on_a_ruled_board():
    for seed in 0, 4:
        image, truth = pictures.game_board(np.random.default_rng(seed))
        found = pictures.as_rows(sf.detect("circle", image), "circle")
        assert pictures.f_score(found, truth, 2) > 0.95


def test_ellipses_in_speckle():
    size, rng = (200, 260), np.random.default_rng(0)
    truth = np.array([(70, 60, 52, 23), (190, 70, 40, 16), (130, 150, 33, 15)])
    cover = sum(pictures.oval(size, *row, 0.5 * k) for k, row in enumerate(truth))
    for _ in range(6):
        found = sf.detect("ellipse", (170 - 100 * cover) * rng.gamma(12, 1 / 12, size))
        assert pictures.f_score(pictures.as_rows(found, "ellipse"), truth, 2) == 1


def test_squared_paper_holds_nothing_round():
    image = np.zeros((100, 400), bool)
    image[5::10] = image[:, 5::10] = True
    assert not sf.detect(["circle", "ellipse"], image)


def test_large_dented_ellipses_behind_bars():
    rng, size, found = np.random.default_rng(0), (260, 340), 0
    y, x = np.indices(size)
    place = (x - 170) / 150 + 1j * (y - 130) / 105
    for _ in range(12):
        dents = sum(
            0.02 / k * np.cos(k * np.angle(place) + rng.uniform(0, 7)) for k in (3, 4, 5, 7)
        )
        cover = np.clip(0.5 + 105 * (1 - np.abs(place) + dents), 0, 1)
        cover[(x + rng.integers(110)) % 110 < 18] = 0.4
        rows = pictures.as_rows(sf.detect("ellipse", pictures.photograph(cover, rng)), "ellipse")
        found += pictures.f_score(rows, np.array([(170, 130, 150, 105)]), 2) == 1
    assert found >= 11
