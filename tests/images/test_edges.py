"""Edge points against the geometry that was drawn."""

import weakref

import numpy as np
import pytest

import steadfit as sf
from scenes import pictures
from steadfit.images import layers, outlines


@pytest.mark.parametrize("degrees", [0, 7, 30, 45, 90, 152])
def test_a_straight_edge_and_its_normal(degrees):
    normal = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    image = pictures.render(
        (60, 60), lambda x, y: (x - 30.25) * normal[0] + (y - 29) * normal[1] > 0
    )
    found = sf.edges(image)
    inner = (np.abs(found.points - 29.5) < 25).all(axis=1)
    assert inner.sum() >= 45
    assert np.abs((found.points[inner] - (30.25, 29)) @ normal).max() < 0.06
    assert (found.normals[inner] @ normal).min() > 0.998


def test_edges_serve_as_points():
    found = sf.edges(pictures.disc((80, 80), 40, 40, 25))
    assert np.asarray(found).shape == found.shape == (len(found), 2)
    assert np.hypot(*np.diff(found.points, axis=0).T).max() < 2
    assert sf.fit("circle", found).model.radius == pytest.approx(25, abs=0.03)


@pytest.mark.parametrize(
    ("features", "radii"), [(None, [20, 50]), ("edges", [20, 48, 52]), ("strokes", [50])]
)
def test_features(features, radii):
    image = pictures.disc((130, 130), 65, 65, 20) + pictures.ring((130, 130), 65, 65, 50, 4)
    distances = np.hypot(*(sf.edges(image, features).points - 65).T)
    assert np.unique(distances.round()).tolist() == radii
    found = sf.detect("circle", image, features=features)
    assert sorted(round(one.model.radius) for one in found) == radii


def test_unknown_features_are_refused():
    with pytest.raises(sf.InputError, match='"edges" or "strokes"'):
        sf.edges(np.eye(9), "ridges")


def test_a_dot_is_one_point():
    image = np.zeros((40, 40), bool)
    image[10, 12] = image[27:30, 20:23] = True
    np.testing.assert_allclose(sf.edges(image), [(12, 10), (21, 28)], atol=0.2)


def test_converted_pixels_outlive_the_search(monkeypatch):
    held, convert, search = [], layers.as_pixels, outlines.find_segments

    def watched(image):
        pixels = convert(image)
        held.append(weakref.ref(pixels[0]))
        return pixels

    monkeypatch.setattr(layers, "as_pixels", watched)
    monkeypatch.setattr(
        outlines, "find_segments", lambda s: (held.append(held[0]() is not None), search(s))
    )
    assert len(sf.detect("line", np.eye(50))) == 1
    assert held[1]
    assert held[0]() is None


def test_threads_do_not_change_a_bit():
    image = np.tile(pictures.pile(np.random.default_rng(1), 0.5)[0], (3, 3))
    shapes = ["line", "circle", "ellipse"]
    one, points = sf.detect(shapes, image, threads=1), sf.edges(image, threads=1).points
    for threads in 2, 5:
        np.testing.assert_array_equal(sf.edges(image, threads=threads), points)
        assert sf.detect(shapes, image, threads=threads).to_json() == one.to_json()


def test_rows_that_are_full_of_edges_lose_none():
    image = np.zeros((1000, 400), np.uint8)
    image[:28] = 255 * (np.arange(400) // 3 % 2)  # above the first row that is sampled
    counts = [len(sf.edges(image, "edges", threads)) for threads in (1, 8)]
    assert counts[0] == counts[1] > 130 * 24
