"""Measuring parts: regions, units, polarity, spacing, defects, and the edges that stand out."""

import pickle

import numpy as np
import pytest

import steadfit as sf
from scenes import pictures

SIZE = 360, 420
CENTER, OUTER, INNER = (210.3, 180.6), 150.2, 90.7
RING = pictures.disc(SIZE, *CENTER, OUTER) - pictures.disc(SIZE, *CENTER, INNER)
WASHER = pictures.backlit(RING, np.random.default_rng(0))


def radii(found):
    return [one.model.radius for one in found]


def on_rim(angle, radius=OUTER):
    return CENTER + radius * np.array([np.cos(angle), np.sin(angle)])


def chipped(depth, angle, seed=0):
    """The washer with a round bite or, for a positive depth, a burr."""
    spot = pictures.disc(SIZE, *on_rim(angle), abs(depth))
    cover = np.maximum(RING, spot) if depth > 0 else np.minimum(RING, 1 - spot)
    return pictures.backlit(cover, np.random.default_rng(seed))


def test_a_good_part_has_no_defect():
    for rim in sf.detect("circle", WASHER):
        assert rim.defect is None
        assert rim.form_error < 0.3


@pytest.mark.parametrize("depth", [-40, -15, -4, 4, 15])
def test_the_form_error_follows_a_chip_or_a_burr(depth):
    for seed, angle in enumerate([0, *np.random.default_rng(abs(depth)).uniform(0, 7, 6)]):
        outer, inner = sf.detect("circle", chipped(depth, angle, seed), min_size=100)
        assert outer.model.radius == pytest.approx(OUTER, abs=0.1)
        assert outer.form_error == pytest.approx(abs(depth), abs=0.6)
        assert outer.defect.depth == pytest.approx(depth, abs=0.6)
        assert outer.defect[:2] == pytest.approx(
            on_rim(angle, OUTER + depth), abs=1 + abs(depth) / 5
        )
        assert inner.defect is None


def test_a_defect_is_in_the_summary_the_table_and_the_json():
    image = chipped(-15, 1.0)
    fit, found = sf.fit("circle", image), sf.detect("circle", image)
    assert fit.defect == found[0].defect == pickle.loads(pickle.dumps(found))[0].defect
    assert str(fit.defect) in str(fit)
    assert fit.coverage == found[0].coverage < 0.98
    assert fit.inliers.sum() == fit.n_inliers
    assert found.records()[0]["form_error"] == fit.form_error > 14
    assert sf.Detections.from_json(found.to_json())[0].defect == fit.defect


def test_a_nick_in_a_straight_edge_and_a_broken_corner():
    plate = pictures.box(SIZE, 210, 180, 300, 200, 0)
    image = pictures.backlit(
        plate * (1 - pictures.disc(SIZE, 150, 80, 6)), np.random.default_rng(0)
    )
    (defect,) = filter(None, (one.defect for one in sf.detect("line", image)))
    assert (defect.x, defect.y, abs(defect.depth)) == pytest.approx((150, 86, 6), abs=1)
    broken = plate * (1 - pictures.box(SIZE, 60, 80, 30, 30, np.pi / 4))
    fit = sf.fit("rectangle", pictures.backlit(broken, np.random.default_rng(0)))
    assert fit.defect.depth == pytest.approx(-15 / np.sqrt(2), abs=0.6)


def test_a_part_that_overlaps_another_is_no_defect_of_it():
    cover = np.maximum(pictures.disc(SIZE, 150, 180, 80), pictures.disc(SIZE, 260, 180, 60))
    found = sf.detect("circle", pictures.backlit(cover, np.random.default_rng(0)))
    assert [one.defect for one in found] == [None, None]


def test_the_extreme_methods_take_the_whole_outline():
    chip, burr = chipped(-15, 2.0), chipped(15, 2.0)
    zone = sf.fit("circle", chip, method="minzone")
    assert 13 < zone.form_error <= sf.fit("circle", chip).form_error
    found = sf.detect("circle", chip, method="minzone", min_size=100)
    heights = found[0].residuals(found.points[found[0].contacts])
    assert np.abs(heights) == pytest.approx(zone.form_error / 2)
    assert found[1].form_error < 0.3
    assert sf.fit("circle", chip, method="inscribed").model.radius == pytest.approx(
        OUTER - 7.5, abs=0.4
    )
    assert sf.fit("circle", burr, method="circumscribed").model.radius == pytest.approx(
        OUTER + 7.5, abs=0.4
    )


@pytest.mark.parametrize("method", ["auto", "ransac", "hough", "minzone"])
@pytest.mark.parametrize("size", [0.0174, 250])
def test_the_pixel_size_scales_every_length(method, size):
    image = chipped(-10, 4.0)
    plain, scaled = (sf.fit("circle", image, method=method, pixel_size=s) for s in (None, size))

    def lengths(fit):
        own = fit.model.radius, fit.scale, fit.form_error, fit.extent.size, fit.stderr["radius"]
        return np.array([*fit.model.center, *own, *(fit.defect or ())])

    np.testing.assert_allclose(lengths(scaled), size * lengths(plain), rtol=0.02)
    assert scaled.form_error > 8 * size


def test_limits_are_in_the_unit_of_the_pixel_size():
    (bore,) = sf.detect("circle", WASHER, pixel_size=0.1, bounds={"radius": (5, 10)})
    assert bore.model.radius == pytest.approx(0.1 * INNER, abs=0.01)
    assert len(sf.detect("circle", WASHER, pixel_size=0.1, min_size=20)) == 1
    (line,) = sf.detect("line", np.eye(60, dtype=bool), method="hough", pixel_size=0.5)
    assert line.extent.size == pytest.approx(0.5 * 59 * np.sqrt(2))


@pytest.mark.parametrize(
    ("where", "tolerance"),
    [({"x": (150, 270)}, 0.1), ({"y": (None, 180)}, 0.1), ({"x": (160, 260), "y": (0, 120)}, 1.5)],
)
def test_a_region_keeps_the_whole_images_coordinates(where, tolerance):
    found = sf.detect("circle", WASHER, where=where)
    assert sorted(radii(found)) == pytest.approx([INNER, OUTER], abs=tolerance)
    assert found[0].model.center == pytest.approx(CENTER, abs=tolerance)
    for column, name in zip(found.points.T, "xy", strict=True):
        low, high = where.get(name, (0, 420))
        assert (low or 0) - 1 < column.min() < column.max() < high + 1


def test_a_mask_leaves_out_a_rim_or_a_defect():
    y, x = np.indices(SIZE)
    is_inner = np.hypot(x - CENTER[0], y - CENTER[1]) < 120
    assert sf.fit("circle", WASHER, where=is_inner).model.radius == pytest.approx(INNER, abs=0.1)
    assert sf.fit("circle", chipped(-15, 0.0), where=x < 320).form_error < 0.3
    lines = np.eye(90, dtype=bool) | (np.arange(90) == 80)
    assert len(sf.detect("line", lines, method="hough", where={"x": (0, 70)})) == 1


@pytest.mark.parametrize("method", ["auto", "ransac"])
def test_polarity_is_the_tone_of_the_inside(method):
    for image, dark, bright in (WASHER, OUTER, INNER), (255 - WASHER, INNER, OUTER):
        for polarity, radius in ("dark", dark), ("bright", bright):
            found = sf.detect("circle", image, polarity=polarity, method=method)
            assert radii(found) == [pytest.approx(radius, abs=0.1)]


@pytest.mark.parametrize("wall", [3, 8])
def test_a_stack_of_pipes_counts_each_once(wall):
    centers = [(45 + 66 * i + 33 * (j % 2), 45 + 58 * j) for i in range(5) for j in range(5)]
    cover = sum(pictures.ring(SIZE, x, y, 30 - wall / 2, wall) for x, y in centers)
    image = pictures.photograph(cover, np.random.default_rng(0), blur=0.7, noise=3)
    assert len(sf.detect("circle", image, min_distance=20)) == 25
    for polarity, radius in ("bright", 30), ("dark", 30 - wall):
        found = sf.detect("circle", image, polarity=polarity)
        assert radii(found) == [pytest.approx(radius, abs=0.4)] * 25


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ("circle", {"pixel_size": 0}, "pixel_size must be"),
        ("circle", {"pixel_size": "1mm"}, "pixel_size must be"),
        ("circle", {"polarity": "black"}, '"dark" or "bright"'),
        ("circle", {"polarity": "dark", "features": "strokes"}, "no inside"),
        ("line", {"polarity": "dark"}, "a line has none"),
        ("circle", {"min_distance": -1}, "min_distance must be"),
        ("circle", {"where": {"z": (0, 1)}}, "x and y"),
        ("circle", {"where": {"x": 5}}, "range of pixels"),
        ("circle", {"where": {"x": (900, 950)}}, "no pixel"),
        ("circle", {"where": np.ones((3, 3), bool)}, r"\(360, 420\)"),
    ],
)
def test_bad_options_are_named(shape, options, words):
    for call in sf.detect, sf.fit:
        with pytest.raises(sf.InputError, match=words):
            call(shape, WASHER, **options)


def test_only_the_edges_that_stand_out_are_returned():
    image = np.where(RING > 0.99, WASHER + np.random.default_rng(1).integers(0, 12, SIZE), WASHER)
    image = image + 6.0 * pictures.disc(SIZE, *on_rim(1, 120), 5)
    edges = sf.edges(image)
    assert len(sf.edges(image, min_strength=0)) > len(edges)
    assert np.unique(edges.chain).tolist() == [0, 1]
    for chain, radius in enumerate([OUTER, INNER]):
        fit = sf.fit("circle", edges.points[edges.chain == chain], method="lsq")
        assert fit.model.radius == pytest.approx(radius, abs=0.1)


@pytest.mark.parametrize("step", [np.uint8(200), np.uint16(40_000), 0.003])
def test_strength_is_in_the_images_own_values(step):
    image = step * (np.indices((30, 30))[1] > 14)
    edges = sf.edges(image, where={"y": (5, 9)}, pixel_size=2)
    assert edges.strength == pytest.approx([0.3125 * step] * 5, rel=1e-5)
    np.testing.assert_allclose(np.sort(edges.points, axis=0), [(29, 2 * y) for y in range(5, 10)])
    assert not len(sf.edges(image, min_strength=0.32 * step))


def test_real_washers(reference_data):
    outer, inner = sf.detect("circle", reference_data / "washers/0012.bmp", pixel_size=0.0174)
    assert (2 * outer.model.radius, 2 * inner.model.radius) == pytest.approx(
        (23.666, 19.01), abs=0.02
    )
    assert outer.defect.depth / 0.0174 == pytest.approx(19, abs=1)
    points = sf.edges(reference_data / "washers/0001.bmp").points
    is_outer = np.hypot(*(points - (1007, 765)).T) > 620
    assert sf.fit("circle", points[is_outer], method="lsq").model.radius == pytest.approx(
        680, abs=3
    )
