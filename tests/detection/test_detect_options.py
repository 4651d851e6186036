"""Every option of `detect` holds, and its result can be read, stored and drawn."""

import pickle

import numpy as np
import polars as pl
import pytest

import steadfit as sf
from scenes import crowds
from scenes.rooms import make_room

METHODS = "auto", "ransac", "hough"


@pytest.fixture(scope="module")
def room():
    return make_room(0, 12_000)[0]


@pytest.fixture(scope="module")
def rings():
    """Circles of radius 3, 2 and 1 and a segment, with 200 points each, then clutter."""
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, (3, 200))
    circles = np.array([[3], [2], [1]]) * np.exp(1j * angles) + np.array([[0], [6], [3 + 4j]])
    both = np.append(circles, rng.uniform(0, 5, 200) - 4j)
    points = np.column_stack([both.real, both.imag]) + rng.normal(0, 0.01, (800, 2))
    return np.vstack([points, rng.uniform((-4, -5), (9, 6), (200, 2))])


def radii(found):
    return [round(one.model.radius, 1) for one in found]


@pytest.mark.parametrize("method", METHODS)
def test_a_rooms_walls_only(room, method):
    walls = sf.detect(
        "plane", room, method=method, bounds={"normal": sf.Within((0, 0, 1), degrees=(80, 90))}
    )
    assert sorted(round(abs(one.model.offset), 1) for one in walls) == [0, 0, 6, 8]
    assert max(abs(one.model.normal[2]) for one in walls) < 0.01


@pytest.mark.parametrize("method", METHODS)
def test_fixed_values_and_bounds_choose_the_shapes(rings, method):
    (fixed,) = sf.detect("circle", rings, method=method, fixed={"radius": 2})
    assert (fixed.model.radius, fixed.stderr["radius"]) == (2, 0)
    assert fixed.model.center == pytest.approx((6, 0), abs=0.005)
    assert radii(sf.detect("circle", rings, method=method, bounds={"radius": (0.5, 2.5)})) == [2, 1]


def test_limits_apply_to_the_shapes_that_have_the_parameter(rings):
    found = sf.detect(["line", "circle"], rings, bounds={"radius": (2.5, None)})
    assert [one.shape for one in found] == ["circle", "line"]
    with pytest.raises(sf.InputError, match="height"):
        sf.detect(["line", "circle"], rings, fixed={"height": 1})


def test_count_and_size(rings):
    assert radii(sf.detect("circle", rings)) == [3, 2, 1]
    assert radii(sf.detect("circle", rings, min_size=3)) == [3, 2]
    first = sf.detect("circle", rings, max_count=1)
    assert (radii(first), first.labels.max()) == ([3], 0)


@pytest.mark.parametrize("method", [sf.Ransac(0.02, min_inliers=150), sf.Hough(0.2, 150, 0.02)])
def test_a_methods_settings(rings, method):
    found = sf.detect("circle", rings[100:], method=method)
    assert radii(found) == [2, 1]
    assert [one.threshold for one in found] == pytest.approx([0.02, 0.02])


@pytest.mark.parametrize("method", METHODS)
def test_weights_and_sigma(rings, method):
    weights = np.where(np.arange(len(rings)) < 200, 0, np.random.default_rng(1).uniform(1, 2, 1000))
    found = sf.detect("circle", rings, method=method, weights=weights)
    assert (radii(found), found[0].n_skipped) == ([2, 1], 200)
    own = found[0].inliers
    expected = sf.fit("circle", rings[own], weights=weights[own], method="lsq")
    assert found[0].model.center == pytest.approx(expected.model.center, abs=1e-7)
    stated = sf.detect("circle", rings, method=method, sigma=0.02)[0]
    assert stated.stderr["radius"] == pytest.approx(0.02 / stated.n_inliers**0.5, rel=0.1)


@pytest.mark.parametrize("method", METHODS)
def test_normals_keep_out_points_that_face_another_way(method):
    points, labels, normals = crowds.make_crowd(["sphere", "cylinder"], 0)
    found = sf.detect(["sphere", "cylinder"], points, method=method, normals=normals)
    assert crowds.score(found, labels, ["sphere", "cylinder"]) == (2, 0)
    assert not sf.detect("sphere", points, method=method, normals=np.roll(normals, 1, axis=0))


def test_a_table_with_columns_and_rows_chosen(rings):
    frame = pl.DataFrame({"id": np.arange(1000), "u": rings[:, 0], "v": rings[:, 1]})
    found = sf.detect("circle", data=frame, columns=["u", "v"], where={"id": (200, 999)})
    assert radii(found) == [2, 1]
    assert (len(found.labels), found.labels[:200].max(), np.median(found.labels[200:400])) == (
        1000,
        -1,
        0,
    )


@pytest.mark.parametrize(
    ("shapes", "options", "words"),
    [
        ("linear", {}, "is a curve"),
        (["line", "plane"], {}, "all be 2D or all 3D"),
        ([], {}, "at least one shape"),
        ("line", {"method": "huber"}, "not by huber"),
        ("line", {"max_count": 0}, "max_count"),
        ("line", {"min_size": -1}, "min_size"),
        ("line", {"features": "edges"}, "for images"),
        ("line", {"method": sf.Hough(1e-9)}, "33,554,432 cells"),
    ],
)
def test_bad_requests(rings, shapes, options, words):
    with pytest.raises(sf.InputError, match=words):
        sf.detect(shapes, rings, **options)


def test_extents(rings, room):
    upper = rings[(rings[:, 1] > 0) | (np.arange(1000) >= 200)]
    arc, *_ = found = sf.detect(["circle", "line"], upper, bounds={"radius": (2.5, 4)})
    assert arc.extent.angles == pytest.approx((0, np.pi), abs=0.15)
    assert arc.coverage == pytest.approx(0.5, abs=0.05)
    assert [*found[1].extent.start, *found[1].extent.end] == pytest.approx([0, -4, 5, -4], abs=0.25)
    corners = sf.detect("plane", room)[0].extent.outline
    assert np.ptp(corners, axis=0) == pytest.approx((8, 6, 0), abs=0.1)


def test_the_result_survives_pickle_and_json(rings):
    found = sf.detect(["circle", "line"], rings, method="hough")
    again = pickle.loads(pickle.dumps(found))
    assert again.to_json() == found.to_json() == sf.Detections.from_json(found.to_json()).to_json()
    assert np.array_equal(again.labels, found.labels)
    assert len(again.accumulators["circle"].peaks) == 3
    assert found.to_frame()["shape"].to_list() == ["circle"] * 3 + ["line"]
    assert str(found).startswith("4 shapes found")


def test_plots_show_each_shape_in_its_own_colour(rings, room):
    ax = sf.detect("circle", rings).plot()
    assert len(ax.collections[1].get_segments()) == 3
    ax = sf.detect("plane", np.vstack([room, [(900, 0, 0)]])).plot()
    assert len(np.unique(ax.collections[0].get_facecolor(), axis=0)) == 7
    assert ax.get_xlim()[1] < 12


def test_a_narrow_threshold_or_a_wide_sigma_hides_nothing(rings):
    found = sf.detect("circle", rings, method=sf.Ransac(threshold=0.005))
    assert (radii(found), found[0].n_inliers) == ([3, 2, 1], pytest.approx(80, abs=20))
    assert radii(sf.detect("circle", rings, sigma=0.3)) == [3, 2, 1]


def test_points_the_wrong_way_round_and_too_fine_a_grid_are_refused(rings):
    with pytest.raises(sf.InputError, match="Transpose"):
        sf.detect("circle", rings.T)
    with pytest.raises(sf.InputError, match="cells"):
        sf.fit("circle", rings, method=sf.Hough(resolution=1e-6))
