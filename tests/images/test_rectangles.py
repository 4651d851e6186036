"""Rectangles in drawings and photographs."""

import numpy as np
import pytest

import steadfit as sf
from scenes import pictures

SIZE = 240, 300


def values(found):
    return sorted((*one.model.center, *one.model.size) for one in found)


@pytest.mark.parametrize("is_filled", [True, False])
def test_any_rectangle_is_found_once(is_filled):
    rng = np.random.default_rng(0)
    for _ in range(25):
        width, length = np.sort(rng.uniform(16, 150, 2))
        truth, angle = (*rng.uniform(115, 125, 2), length, width), rng.uniform(0, np.pi)
        cover = pictures.box(SIZE, *truth, angle)
        if not is_filled:
            outer, inner = (np.add(truth, (0, 0, step, step)) for step in (2, -2))
            cover = pictures.box(SIZE, *outer, angle) - pictures.box(SIZE, *inner, angle)
        found = sf.detect("rectangle", pictures.photograph(cover, rng, blur=0.8, noise=4))
        assert values(found) == [pytest.approx(truth, abs=0.25)]
        assert abs(np.sin(found[0].model.angle - angle)) < 0.01 or length - width < 1
        assert found[0].defect is None


def test_pads_in_a_row_and_tiles_that_share_their_sides():
    pads = [(40 + 32 * k, 100, 60, 24) for k in range(7)]
    cover = sum(pictures.box(SIZE, *pad, np.pi / 2) for pad in pads)
    found = sf.detect("rectangle", pictures.photograph(cover, np.random.default_rng(0)))
    assert values(found) == [pytest.approx(pad, abs=0.2) for pad in pads]
    tiles = np.pad(np.kron([[1, 2, 3], [4, 1, 2]], np.ones((40, 60))), 20)
    found = sf.detect("rectangle", tiles)
    assert [(*one.model.size,) for one in found] == [pytest.approx((60, 40), abs=0.2)] * 6
    assert [one.inliers.sum() for one in found] == [one.n_inliers for one in found]


def test_a_rectangle_behind_another():
    back, front = (120, 110, 150, 90), (205, 170, 110, 80)
    cover = np.maximum(0.5 * pictures.box(SIZE, *back, 0.2), pictures.box(SIZE, *front, 2.0))
    found = sf.detect("rectangle", pictures.photograph(cover, np.random.default_rng(0), noise=3))
    assert values(found) == [pytest.approx(one, abs=0.25) for one in (back, front)]
    assert [one.defect for one in found] == [None, None]


def test_a_mixed_list_and_polarity():
    cover = pictures.box(SIZE, 150, 110, 220, 150, 0.1) - pictures.box(SIZE, 100, 110, 60, 40, 0.5)
    cover += pictures.stroke(SIZE, (30, 222), (270, 228), 2) - pictures.disc(SIZE, 200, 110, 30)
    found = sf.detect(["line", "circle", "rectangle"], cover)
    assert sorted(one.shape for one in found) == ["circle", "line", "rectangle", "rectangle"]
    hole = sf.fit("rectangle", cover, polarity="dark")
    assert hole.model.size == pytest.approx((60, 40), abs=0.1)


def test_other_shapes_are_no_rectangles():
    rhombus = pictures.render(SIZE, lambda x, y: abs(x - 150) / 90 + abs(y - 120) / 55 < 1)
    triangle = pictures.render(SIZE, lambda x, y: (x > 40) & (y > 40) & (x + y < 220))
    for image in rhombus, triangle, pictures.oval(SIZE, 150, 120, 90, 30, 0.4):
        assert not sf.detect("rectangle", image)


def test_playing_cards(reference_data):
    found = sf.detect("rectangle", reference_data / "parts/cards.png")
    assert len(found) >= 9
    np.testing.assert_allclose(
        [one.model.size for one in found], [(127, 86)] * len(found), atol=0.4
    )


def test_chance_alignments_of_lines_are_seldom_rectangles():
    rng, counts = np.random.default_rng(0), []
    for _ in range(5):
        starts = rng.uniform(0, SIZE[::-1], (40, 2))
        ends = starts + rng.uniform(30, 120, (40, 1)) * np.eye(2)[rng.integers(2, size=40)]
        cover = np.max(
            [pictures.stroke(SIZE, a, b, 2) for a, b in zip(starts, ends, strict=True)], 0
        )
        found = sf.detect("rectangle", pictures.photograph(cover, rng, blur=0.7, noise=2))
        counts.append(sum(one.coverage < 0.8 for one in found))
    assert np.mean(counts) <= 1


@pytest.mark.parametrize("method", ["ransac", "hough", "minzone"])
def test_every_method_finds_the_same_rectangles(method):
    cover = pictures.box(SIZE, 80, 80, 90, 50, 0.3) + pictures.box(SIZE, 200, 160, 100, 60, 0.3)
    expected = [pytest.approx(one, abs=0.2) for one in values(sf.detect("rectangle", cover))]
    assert values(sf.detect("rectangle", cover, method=method)) == expected
