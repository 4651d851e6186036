"""What each shape declares, and the torus, the ellipsoid and the rectangle in particular."""

import dataclasses

import numpy as np
import pytest
from scipy.spatial import cKDTree

import steadfit as sf
from scenes.single import make_scene, partial_scene
from steadfit.models.shapes.by_name import SHAPES


def exact_shape(name, count=60):
    truth = make_scene(name, 0, count).truth
    return sf.fit(name, truth.points, method="lsq").model, truth


@pytest.mark.parametrize("name", SHAPES)
def test_project_gives_the_nearest_point(name):
    shape, truth = exact_shape(name, 5000)
    points = np.random.default_rng(0).uniform(0, 1, (200, truth.points.shape[1]))
    points[0] = getattr(shape, "center", points[0])
    nearest = shape.project(points)
    distances = np.linalg.norm(points - nearest, axis=1)
    assert shape.residuals(nearest) == pytest.approx(0, abs=1e-9)
    assert distances == pytest.approx(np.abs(shape.residuals(points)), abs=1e-9)
    assert (distances <= cKDTree(truth.points).query(points)[0] + 1e-9).all()
    assert shape.project(points[3]) == pytest.approx(nearest[3])


def test_a_template_and_a_shape_of_ones_own_project_too():
    @dataclasses.dataclass(frozen=True)
    class Ring(sf.Shape):
        radius: float

        def residuals(self, points):
            return np.linalg.norm(points, axis=1) - self.radius

    assert Ring(10).project([(3, 4), (0, -20)]) == pytest.approx(np.array([(6, 8), (0, -10)]))
    wedge = sf.Template([(0, 0), (4, 0), (0, 3)], position=(10, 10), scale=2)
    assert wedge.project([(12, 9), (5, 5)]) == pytest.approx(np.array([(12, 10), (10, 10)]))


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_declares_its_look_alikes_and_its_extent(name):
    shape, truth = exact_shape(name, 3000)
    dims = {SHAPES[other].family.kernels.dims for other in shape.family.look_alikes}
    assert dims == {truth.points.shape[1]}
    extent, coverage = shape.measure_extent(truth.points)
    assert 0.3 < extent.size < 1.5
    assert coverage is None if name in ("line", "line3d", "plane") else coverage > 0.95


@pytest.mark.parametrize("has_normals", [False, True])
@pytest.mark.parametrize(("major", "first"), [(3.0, 0.0), (3.0, 3.0), (0.5, 0.0), (-0.4, -0.7)])
def test_a_small_patch_of_a_fillet_or_a_barrel_gives_its_torus(major, first, has_normals):
    u, v = np.random.default_rng(0).uniform((0, first), (0.5, first + 1.0), (100, 2)).T
    normals = np.column_stack([np.cos(v) * np.cos(u), np.cos(v) * np.sin(u), np.sin(v)])
    points = major * np.column_stack([np.cos(u), np.sin(u), 0 * u]) + normals
    torus = sf.fit("torus", points, method="lsq", normals=normals if has_normals else None).model
    assert (torus.major, torus.minor, *torus.center) == pytest.approx((major, 1, 0, 0, 0), abs=1e-7)


@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")
@pytest.mark.parametrize("name", ["rectangle", "ellipsoid", "torus"])
def test_whole_or_half_seen_in_as_much_clutter(name):
    for seed in range(2):
        for scene in (make_scene(name, seed, 1000, 0.5), partial_scene(name, seed, 0.5, 0.5, 1000)):
            assert scene.error(scene.fit()) < 1


@pytest.mark.parametrize("sides", [2, 3])
def test_a_rectangle_with_sides_unseen_says_so_and_ends_with_the_points(sides):
    rng = np.random.default_rng(sides)
    along = rng.random((200, 1))
    edges = along * [4, 0], along * [0, 2], along * [4, 0] + [0, 2]
    with pytest.warns(sf.FitWarning):
        fit = sf.fit("rectangle", rng.normal(np.vstack(edges[:sides]), 0.005), method="lsq")
    assert "side of the rectangle" in fit.warnings[-1]
    assert fit.model.size == pytest.approx((4, 2), abs=0.1)


def test_an_ellipsoids_rotation_has_its_axes_as_rows_with_honest_errors():
    rng, (shape, truth) = np.random.default_rng(0), exact_shape("ellipsoid", 200)
    assert shape.residuals(shape.center + shape.axes[:, None] * shape.rotation) == pytest.approx(0)
    assert np.linalg.det(shape.rotation) == pytest.approx(1)
    fits = [sf.fit("ellipsoid", rng.normal(truth.points, 0.001), method="lsq") for _ in range(150)]
    scatter = np.std([fit.params["rotation"] for fit in fits], axis=0)
    assert fits[0].stderr["rotation"] == pytest.approx(scatter, rel=0.3)
    assert "rotation[8]" in str(fits[0])


def test_an_ellipsoid_can_be_held_to_the_coordinate_axes():
    unit = make_scene("sphere", 0, 300).truth.normals
    points = np.random.default_rng(0).normal(unit * [3, 2, 1], 0.01)
    fit = sf.fit("ellipsoid", points, method="lsq", fixed={"rotation": np.eye(3)})
    assert fit.model.rotation == pytest.approx(np.eye(3))
    assert (np.abs(fit.model.axes - [3, 2, 1]) < 4 * fit.stderr["axes"]).all()


def test_a_magnetometer_is_calibrated(reference_data):
    path = reference_data / "scans" / "magnetometer.csv"
    fit, points = sf.fit("ellipsoid", path), np.loadtxt(path, delimiter=",", skiprows=3)
    at_rest = points[:2500]  # the sensor lay still, so these show its noise
    assert fit.scale == pytest.approx(fit.residuals(at_rest).std(), rel=0.15)
    field = np.linalg.solve(fit.model.matrix, (points - fit.model.center).T)
    assert np.linalg.norm(field, axis=0).mean() == pytest.approx(1, abs=0.01)


def test_an_ellipse_that_has_collapsed_onto_a_line_says_so():
    turn = np.linspace(0, 6.2, 200)
    thin = np.column_stack([70 * np.cos(turn), 0.3 * np.sin(turn)])
    assert sf.fit("ellipse", thin, method="lsq").warnings == ()
    with pytest.warns(sf.FitWarning, match="collapsed"):
        sf.fit("ellipse", np.random.default_rng(0).normal(thin, 0.1), method="lsq")
