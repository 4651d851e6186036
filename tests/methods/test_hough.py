"""`fit` by the Hough transform, and its accumulator."""

import numpy as np
import pytest

import steadfit as sf
from scenes.single import make_scene

AXES = {
    "line": ["angle", "distance"],
    "linear": ["slope", "intercept"],
    "circle": ["x", "y", "radius"],
    "ellipse": ["x", "y", "major", "minor"],
    "plane": ["azimuth", "elevation", "distance"],
    "line3d": ["dx", "dy", "dz"],
    "sphere": ["x", "y", "z", "radius"],
    "circle3d": ["x", "y", "z", "radius"],
    "cylinder": ["dx", "dy", "dz", "radius"],
    "cone": ["x", "y", "z", "angle"],
}
K = np.arange(200.0)


@pytest.mark.parametrize("kind", ["uniform", "far"])
@pytest.mark.parametrize("name", AXES)
def test_the_peak_is_the_model_and_the_fit_is_least_squares_on_it(name, kind):
    scene = make_scene(name, 0, 1000, 0.6, kind)
    fit = scene.fit(method="hough")
    assert scene.error(fit) < 0.4
    assert scene.error(fit) == pytest.approx(
        scene.error(scene.fit(fit.inliers, method="lsq")), abs=1e-3
    )
    assert fit.method == sf.Hough(fit.method.resolution, threshold=fit.threshold)
    assert fit.method.resolution > 0


@pytest.mark.parametrize("name", AXES)
def test_the_fullest_cell_is_at_the_fit(name):
    votes = make_scene(name, 0, 1000, 0.3, noise=0.001).fit(method="hough").accumulator
    assert list(votes.axes) == AXES[name]
    assert votes.votes.shape == tuple(map(len, votes.axes.values()))
    for (axis, cells), fitted in zip(votes.axes.items(), votes.peaks[0], strict=True):
        place = np.abs(cells - fitted).argmin()
        assert abs(place - cells.tolist().index(votes.peak[axis])) <= 2


def test_the_votes_are_a_weighted_histogram_at_each_angle():
    scene, weights = make_scene("line", 1, 500, 0.5), np.random.default_rng(0).uniform(1, 3, 500)
    votes = scene.fit(method=sf.Hough(resolution=0.01), weights=weights).accumulator
    angles, distances = votes.axes.values()
    assert np.diff(distances) == pytest.approx(0.01)
    for row in (0, 17, len(angles) - 1):
        along = (scene.points - votes.origin) @ (np.cos(angles[row]), np.sin(angles[row]))
        edges = np.append(distances - 0.005, distances[-1] + 0.005)
        assert votes.votes[row] == pytest.approx(np.histogram(along, edges, weights=weights)[0])


@pytest.mark.parametrize("name", ["line", "circle"])
@pytest.mark.filterwarnings("ignore:The points set aside hold another")
def test_weights_decide_between_two_shapes(name):
    many, few = make_scene(name, 1, 300, noise=0.002), make_scene(name, 2, 150, noise=0.002)
    points = np.vstack([many.points, few.points])
    assert many.error(sf.fit(name, points, method="hough")) < 1
    assert (
        few.error(sf.fit(name, points, method="hough", weights=np.repeat([1, 5], [300, 150]))) < 1
    )


@pytest.mark.parametrize("name", ["line", "circle", "ellipse", "plane", "sphere"])
def test_with_normals(name):
    scene = make_scene(name, 3, 1000, 0.7)
    loose = np.random.default_rng(0).normal(size=scene.points.shape)
    normals = np.where(scene.is_inlier[:, None], scene.truth.normals, loose)
    assert scene.error(scene.fit(method="hough", normals=normals)) < 0.4


def test_bounds_steer_the_search():
    y = np.where(K % 3 == 0, 5 + 0.05 * K, 2 * K) + 0.01 * np.sin(7 * K * K)
    fit = sf.fit("linear", K, y, method="hough", bounds={"slope": (-0.1, 0.1)})
    assert (fit.params["slope"], fit.n_inliers) == (pytest.approx(0.05, abs=1e-3), 67)


@pytest.mark.parametrize("count", [30, 200])
@pytest.mark.parametrize("kind", [float, "datetime64[s]", "datetime64[ns]"])
def test_timestamps(kind, count):
    x = 1.8e9 + 60 * K[:count]
    x = x if kind is float else x.astype("datetime64[s]").astype(kind)
    assert sf.fit("linear", x, 4 + K[:count] / 2, method="hough").params["slope"] == pytest.approx(
        1 / 120
    )


@pytest.mark.parametrize(
    ("x", "y", "slope", "inliers"),
    [
        ([1, 3], [2, 7], 2.5, 2),
        (K[:40], 10 * K[:40] + 50 * (K[:40] >= 30), 10, 30),
        (K, 10 * K + 50 * (K >= 150), 10, 150),
        (K[:10], [*(2 * K[:9] + 1), 100], 2, 9),
        (
            [*K[:20], 100, 101, 102],
            [*(2 * K[:20] + 1 + 0.1 * np.sin(7 * K[:20] ** 2)), 0, 0, 0],
            2,
            20,
        ),
    ],
)
def test_lines_that_trip_other_libraries(x, y, slope, inliers):
    fit = sf.fit("linear", x, y, method="hough")
    assert (fit.params["slope"], fit.n_inliers) == (pytest.approx(slope, abs=0.01), inliers)


def test_the_accumulator_is_small_wherever_the_points_lie():
    points = np.vstack([np.column_stack([1e9 + K, 1e9 + 2 * K]), [(1e15, -1e15)]])
    votes = sf.fit("line", points, method="hough").accumulator
    assert votes.votes.size < 1e6
    assert votes.votes.max() > 90


def test_refusals():
    points = np.column_stack([K, 2 * K])
    with pytest.raises(sf.InputError, match="33,554,432 cells"):
        sf.fit("line", points, method=sf.Hough(resolution=1e-3))
    with pytest.raises(sf.FitError):
        sf.fit("line", points, method=sf.Hough(min_votes=201))
    with pytest.raises(sf.InputError, match="no voting rule for poly2"):
        sf.fit("poly2", K, K, method="hough")
    with pytest.raises(sf.InputError, match="several columns"):
        sf.fit("linear", points, K, method="hough")
    with pytest.raises(sf.InputError, match="hough"):
        _ = sf.fit("line", points).accumulator


def test_the_plot_marks_the_peak():
    fit = sf.fit("linear", K, 3 - 0.5 * K, method="hough")
    ax = fit.accumulator.plot()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("slope", "intercept")
    assert ax.lines[0].get_xydata() == pytest.approx(np.array([[-0.5, 3]]))


@pytest.mark.parametrize("name", ["line", "linear", "circle", "plane"])
@pytest.mark.parametrize("count", [60, 1000])
def test_the_filled_in_settings_run_again(name, count):
    scene = make_scene(name, 1, count, 0.3, "uniform")
    fit = scene.fit(method="hough")
    again = scene.fit(method=fit.method)
    assert again.method == fit.method == sf.Fit.from_json(fit.to_json()).method
    assert scene.error(again) == pytest.approx(scene.error(fit), abs=0.1)


def test_the_resolution_is_the_cell_of_the_accumulator():
    fit = make_scene("line", 0, 1000, 0.5, "uniform").fit(method="hough")
    cell = np.diff(fit.accumulator.axes["distance"])[0]
    assert fit.method.resolution == pytest.approx(cell, rel=0.05)
