"""Every shape under every method, against independent answers."""

import dataclasses
import pickle
import warnings

import numpy as np
import pytest
from scipy import optimize

import steadfit as sf
from scenes import accuracy
from scenes.nist_geometry import nist_disagreement
from scenes.single import LIMITS, around, make_scene, unit_vector
from steadfit.io import read
from steadfit.models.shapes.by_name import SHAPES

SURFACES = [name for name in SHAPES if name not in ("line3d", "circle3d")]


def squares(shape, points):
    return np.sum(shape.residuals(points) ** 2)


@pytest.mark.parametrize("name", LIMITS)
@pytest.mark.parametrize("method", ["lsq", "huber", "cauchy", "tukey", "ransac", "auto"])
def test_every_method_finds_every_shape(name, method):
    scene = make_scene(name, 3, 600, outliers={"lsq": 0, "huber": 0.03}.get(method, 0.3))
    fit = scene.fit(method=method)
    assert scene.error(fit) < 0.4
    for key, value in scene.truth.params.items():
        assert np.all(np.abs(fit.params[key] - value) < 5 * fit.stderr[key])
    assert fit.form_error == pytest.approx(np.ptp(fit.residuals(scene.points)))
    assert np.array_equal(fit.inliers, np.abs(fit.residuals(scene.points)) <= fit.threshold)
    assert pickle.loads(pickle.dumps(fit)).model == sf.Fit.from_json(fit.to_json()).model


@pytest.mark.parametrize("name", LIMITS)
def test_scipy_cannot_lower_the_squares(name):
    points = make_scene(name, 0, 80, noise=0.01).points
    fit = sf.fit(name, points, method="lsq")

    def shape(values):
        return dataclasses.replace(fit.model, **fit._family.split(values))

    start = fit._part("values")
    best = optimize.least_squares(lambda values: shape(values).residuals(points), start)
    assert 2 * best.cost == pytest.approx(squares(fit.model, points), rel=1e-10)


@pytest.mark.parametrize("name", LIMITS)
def test_errors_match_the_scatter_of_repeated_fits(name):
    rng, truth = np.random.default_rng(0), make_scene(name, 1, 150).truth
    noisy = truth.points + rng.normal(0, 0.002, (300, *truth.points.shape))
    fits = [sf.fit(name, points, method="lsq") for points in noisy]
    for key in truth.params:
        scatter = np.std([fit.params[key] for fit in fits], axis=0)
        assert np.mean([fit.stderr[key] for fit in fits], axis=0) == pytest.approx(scatter, 0.15)
    assert np.mean([fit.scale for fit in fits]) == pytest.approx(0.002, 0.03)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("method", ["lsq", "auto"])
def test_survey_coordinates_and_units_change_nothing(name, method):
    points = make_scene(name, 2, 300).points
    here = sf.fit(name, points, method=method).residuals(points)
    for unit, origin in ((1, (5e5, 5e6, 100)), (1e-9, (0, 0, 0)), (1e9, (0, 0, 0))):
        moved = unit * points + origin[: points.shape[1]]
        there = sf.fit(name, moved, method=method).residuals(moved)
        assert there / unit == pytest.approx(here, abs=2e-7)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("count", [7, 12, 500])
def test_exact_points_are_fitted_exactly(name, count):
    count = max(count, {"torus": 10, "ellipsoid": 10}.get(name, 0))
    for seed in range(5):
        points = make_scene(name, seed, count)
        fit = sf.fit(name, points.truth.points)
        assert fit.n_inliers == fit.n
        assert fit.rmse < 1e-9


@pytest.mark.parametrize("name", LIMITS)
def test_heavy_clutter(name):
    right, ratio = accuracy.dirty(name, LIMITS[name], "uniform", 5)
    assert right == 1
    assert ratio < 1.6


@pytest.mark.parametrize("name", LIMITS)
def test_clean_data_get_least_squares(name):
    assert accuracy.clean(name, 300, 40) >= 0.95


@pytest.mark.parametrize("name", SHAPES)
def test_one_point_repeated_is_degenerate(name):
    with pytest.raises(sf.FitError, match=name):
        sf.fit(name, np.ones((30, SHAPES[name].family.kernels.dims)))


@pytest.mark.parametrize("name", ["circle", "ellipse", "circle3d", "sphere", "cylinder", "cone"])
@pytest.mark.parametrize("method", ["lsq", "auto"])
def test_collinear_points_are_degenerate(name, method):
    points = np.outer(np.arange(9), (1, 2, 3)) + np.array([0, 1, 2])
    with pytest.raises(sf.FitError, match=name):
        sf.fit(name, points[:, : SHAPES[name].family.kernels.dims], method=method)


def test_a_short_arc_is_not_shrunk():
    k = np.arange(21)
    points = (100 + 0.5 * (-1.0) ** k) * np.array([np.cos(np.radians(k)), np.sin(np.radians(k))])
    assert sf.fit("circle", points.T, method="lsq").model.radius == pytest.approx(112.146, abs=1e-3)


def test_noise_does_not_inflate_a_radius():
    k = np.arange(40)
    points = (1 + 0.2 * (-1.0) ** k) * np.array([np.cos(k * np.pi / 20), np.sin(k * np.pi / 20)])
    assert sf.fit("circle", points.T, method="lsq").model.radius == pytest.approx(1, abs=1e-12)


def test_a_line_in_survey_coordinates():
    fit = sf.fit("line", 1e5 + np.outer(np.arange(10), (1, 2)))
    assert fit.model.direction == pytest.approx(np.array([1, 2]) / 5**0.5, abs=1e-12)


def test_a_line_through_a_round_cloud_is_its_first_singular_vector():
    points = np.random.default_rng(0).normal(size=(30_000, 3))
    direction = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][0]
    fit = sf.fit("line3d", points, method="lsq")
    assert np.abs(fit.model.direction) == pytest.approx(np.abs(direction), abs=1e-10)


@pytest.mark.parametrize("noise", [1e-2, 1e-7])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_long_line_in_space_has_the_errors_of_each_way_across_it(noise, is_weighted):
    rng, n = np.random.default_rng(0), 20_000
    t, weights = rng.uniform(-1, 1, n), rng.uniform(0.2, 5, n) if is_weighted else np.ones(n)
    turn = np.array([[0.8, 0.6], [-0.6, 0.8]])
    across = noise * rng.normal(size=(n, 2)) * (1, 6) @ turn / np.sqrt(weights)[:, None]
    fit = sf.fit("line3d", np.column_stack([across, t]), method="lsq", weights=weights)
    expected = noise**2 * turn.T @ np.diag([1, 36]) @ turn
    assert fit.covariance[:2, :2] == pytest.approx(expected / weights.sum(), rel=0.05, abs=0)
    assert fit.covariance[3:5, 3:5] == pytest.approx(expected / (weights @ t**2), rel=0.05, abs=0)


@pytest.mark.parametrize(
    ("name", "outliers", "kind", "seed"),
    [
        ("circle3d", 0.9, "one side", 29),
        ("sphere", 0.5, "blobs", 20),
        ("cylinder", 0.5, "blobs", 11),
        ("cone", 0.5, "blobs", 2),
    ],
)
def test_clutter_that_blends_with_the_shape(name, outliers, kind, seed):
    scene = make_scene(name, seed, 2000, outliers, kind)
    assert all(scene.error(scene.fit(seed=k)) < 1 for k in range(5))


def test_a_long_thin_cylinder():
    k = np.arange(200)
    points = np.column_stack([np.cos(2.399963 * k), np.sin(2.399963 * k), 20 * k / 199])
    fit = sf.fit("cylinder", points)
    assert fit.n_inliers == 200
    assert [*fit.model.direction, fit.model.radius] == pytest.approx([0, 0, 1, 1], abs=1e-9)


@pytest.mark.parametrize("method", ["lsq", "auto"])
@pytest.mark.parametrize("taper", [0, 0.03, 0.5, 3])
@pytest.mark.parametrize(
    ("length", "degrees"), [(200, 360), (30, 150), (0.1, 360), (0.3, 180), (2, 180), (1, 45)]
)
def test_parts_of_cylinders_and_cones_reach_the_true_minimum(method, taper, length, degrees):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        direction, heights = unit_vector(rng, 3), rng.uniform(0, length, (300, 1))
        outward = around(rng, direction, 300, np.radians(degrees))
        exact = heights * direction + (1 + taper * heights) * outward
        points = exact + rng.normal(0, 0.002, exact.shape)
        truth = SHAPES["cylinder"]((0, 0, 0), direction, 1)
        if taper:
            truth = SHAPES["cone"](-direction / taper, direction, np.arctan(taper))
        fit = sf.fit(type(truth), points, method=method)
        assert squares(fit.model, points) <= (1.0 if method == "lsq" else 1.02) * squares(
            truth, points
        )


@pytest.mark.parametrize("name", ["cylinder", "cone"])
def test_two_rings_as_a_measuring_machine_takes_them(name):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        direction, heights = unit_vector(rng, 3), np.repeat([[0], [rng.uniform(0.3, 6)]], 7, 0)
        radii = 1 + 0.3 * heights * (name == "cone")
        points = heights * direction + radii * around(rng, direction, 14)
        fit = sf.fit(name, points + rng.normal(0, 1e-4, points.shape), method="lsq")
        assert abs(fit.model.direction @ direction) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("degrees", [10, 30, 90])
def test_a_cap_of_a_sphere(degrees):
    rng = np.random.default_rng(0)
    z = rng.uniform(np.cos(np.radians(degrees)), 1, (500, 1))
    points = z * (0, 0, 1) + np.sqrt(1 - z * z) * around(rng, np.array([0, 0, 1.0]), 500)
    fit = sf.fit("sphere", points + rng.normal(0, 1e-4, points.shape))
    assert abs(fit.model.radius - 1) < 4 * fit.stderr["radius"] < 0.01


def test_a_cone_is_one_nappe():
    cone = SHAPES["cone"]((0, 0, 1), (0, 0, -1), np.pi / 4)
    assert cone.residuals([(0, 0, 3), (1, 0, 3), (2, 0, 1), (0, 0, -1)]) == pytest.approx(
        [2, 5**0.5, 2**0.5, -(2**0.5)]
    )


def test_a_cone_through_a_cylinder_says_so():
    with pytest.warns(sf.FitWarning, match="cylinder"):
        sf.fit("cone", make_scene("cylinder", 0, 100).truth.points)


@pytest.mark.parametrize("axes", [(5, 2), (1, 1), (1, 0.999999), (100, 0.01)])
def test_distance_from_an_ellipse_is_that_of_a_dense_search(axes):
    rng, (a, b) = np.random.default_rng(0), axes
    special = [(0, 0), (1, 0), (a - b * b / a, 0), (a - b * b / a, 1e-9), (0, 1), (1e6, 1e6)]
    points = np.vstack([special, rng.normal(size=(30, 2)) * axes, rng.normal(size=(30, 2)) * a])
    angles = np.linspace(0, np.pi / 2, 20001)
    for (x, y), found in zip(
        np.abs(points), SHAPES["ellipse"]((0, 0), axes, 0).residuals(points), strict=True
    ):
        near = angles
        for _ in range(3):
            distances = np.hypot(a * np.cos(near) - x, b * np.sin(near) - y)
            near = near[distances.argmin()] + np.linspace(-1, 1, 2001) * (near[1] - near[0])
        sign = np.sign(np.hypot(x / a, y / b) - 1)
        assert found == pytest.approx(sign * distances.min(), rel=1e-9, abs=1e-9)


def test_an_ellipse_may_be_a_circle():
    fit = sf.fit("ellipse", make_scene("circle", 0, 50).truth.points)
    assert fit.model.axes == pytest.approx([make_scene("circle", 0).truth.params["radius"]] * 2)


@pytest.mark.parametrize("method", ["lsq", "auto"])
def test_a_quarter_of_an_ellipse(method):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, np.pi / 2, 200)
        points = np.column_stack([5 * np.cos(angles), 2 * np.sin(angles)])
        points += rng.normal(0, 1e-3, points.shape)
        fit = sf.fit("ellipse", points, method=method)
        assert np.all(np.abs(fit.model.axes - (5, 2)) < 5 * fit.stderr["axes"])


def test_a_hyperbola_is_not_passed_off_as_an_ellipse():
    u = np.linspace(-1, 1, 15)
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises((sf.FitError, sf.FitWarning)) as caught,
    ):
        sf.fit("ellipse", 10 * np.column_stack([np.cosh(u), np.sinh(u)]), method="lsq")
    assert "unbounded" in str(caught.value) or "open curve" in str(caught.value)


@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")
def test_an_ellipse_on_a_lattice_survives_degenerate_samples():
    points, fitted = np.indices((6, 6)).reshape(2, -1).T, 0
    for seed in range(30):
        try:
            fit = sf.fit("ellipse", points, method=sf.Ransac(threshold=0.2), seed=seed)
        except sf.FitError:
            continue
        fitted += fit.n_inliers >= 8
    assert fitted >= 20


@pytest.mark.parametrize("name", SURFACES)
def test_normals_of_any_sign_and_length_help_and_bad_ones_do_no_harm(name):
    scene, rng = (
        make_scene(name, 4, outliers=min(0.7, LIMITS.get(name, 1))),
        np.random.default_rng(0),
    )
    junk = rng.normal(size=scene.points.shape)
    normals = np.where(scene.is_inlier[:, None], scene.truth.normals + 0.02 * junk, junk)
    normals *= rng.normal(size=(len(junk), 1))
    normals[::50] = np.nan
    helped = scene.fit(normals=normals)
    assert helped.n == len(junk)
    assert scene.error(helped) < 0.4
    assert scene.error(scene.fit(normals=junk)) < 0.4
    is_searched_long = LIMITS.get(name, 0) >= 0.7
    assert not is_searched_long or helped.n_trials < 0.6 * scene.fit().n_trials


def test_normals_that_cannot_be_used_are_refused():
    points = make_scene("line3d", 0, 20).points
    with pytest.raises(sf.InputError, match="no single normal"):
        sf.fit("line3d", points, normals=points)
    with pytest.raises(sf.InputError, match="shape"):
        sf.fit("sphere", points, normals=points[:5])


def test_nist_pairs(reference_data):
    pairs = sorted((reference_data / "nist_geometry").glob("*/*.ds"))
    assert len(pairs) > 30
    assert {path.name: gap for path in pairs if not (gap := nist_disagreement(path)) < 1e-9} == {}


def test_scanned_spheres(reference_data):
    for path in sorted((reference_data / "sphere_scans").glob("*.xyz")):
        fit = sf.fit("sphere", np.loadtxt(path)[:, :3])
        assert fit.model.radius == pytest.approx(0.05, abs=0.00025)
        assert "correlated" in str(fit)


def test_a_scanned_sphere_owes_nothing_to_the_seed(reference_data):
    points = np.loadtxt(reference_data / "sphere_scans" / "SPH102.xyz")[:, :3]
    radii = [sf.fit("sphere", points, seed=seed).model.radius for seed in range(150)]
    assert radii == pytest.approx([0.05] * 150, abs=0.00025)


def test_a_stem_with_a_branch(reference_data):
    fit = sf.fit("circle", np.asarray(read(reference_data / "clouds" / "dbh.laz"))[:, :2])
    assert [*fit.model.center, fit.model.radius] == pytest.approx(
        [101.45, 152.02, 0.145], abs=0.005
    )


def test_a_staircase_is_one_plane(reference_data):
    fit = sf.fit("plane", np.asarray(read(reference_data / "clouds" / "plane.laz"))[:, :3])
    assert fit.n_inliers > 0.97 * fit.n
