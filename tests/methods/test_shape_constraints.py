"""`fixed`, `bounds` and `start` on shapes."""

import dataclasses

import numpy as np
import pytest
from scipy import optimize

import steadfit as sf
from scenes.single import make_scene
from steadfit.models.shapes.by_name import SHAPES

AXES = "line", "line3d", "cylinder"
PARAMETERS = [(name, p.name) for name, shape in SHAPES.items() for p in shape.family.parameters]


def true_shape(scene):
    return sf.fit(scene.truth.model, scene.truth.points, method="lsq").model


def angle_between(a, b):
    return np.degrees(np.arccos(min(abs(a @ b) / np.linalg.norm(a) / np.linalg.norm(b), 1)))


@pytest.mark.parametrize(("name", "key"), PARAMETERS)
@pytest.mark.parametrize("method", ["lsq", "auto", "ransac", "tukey"])
def test_any_parameter_can_be_fixed_at_its_true_value(name, key, method):
    for seed in range(3):
        scene = make_scene(name, seed, 400, outliers=0.0 if method == "lsq" else 0.4)
        value = getattr(true_shape(scene), key)
        fit = scene.fit(method=method, fixed={key: value})
        assert fit.params[key] == pytest.approx(value, abs=1e-12)
        assert np.all(fit.stderr[key] < 1e-12)
        assert scene.error(fit) < 0.5


@pytest.mark.parametrize(("name", "key"), PARAMETERS)
def test_a_value_fixed_off_the_truth_gives_scipys_minimum(name, key):
    scene = make_scene(name, 5, 60)
    shape = true_shape(scene)
    shape = dataclasses.replace(shape, **{key: getattr(shape, key) + 0.02})
    fit = scene.fit(method="lsq", fixed={key: getattr(shape, key)})

    def residuals(values):
        free = fit._family.split(values) | {key: getattr(shape, key)}
        if name == "plane":
            free["normal"] = free["normal"] / np.linalg.norm(free["normal"])
        if name == "ellipsoid":
            left, _, right = np.linalg.svd(free["rotation"])
            free["rotation"] = left @ right
        return type(shape)(**free).residuals(scene.points)

    best = optimize.least_squares(residuals, fit._part("values"))
    assert np.sum(fit.residuals(scene.points) ** 2) == pytest.approx(2 * best.cost, rel=1e-7)


@pytest.mark.parametrize("name", AXES)
@pytest.mark.parametrize("offset", [0, 5e6])
def test_a_fixed_point_anywhere_on_the_axis_means_passes_through(name, offset):
    scene = make_scene(name, 0, 500, outliers=0.5)
    truth = true_shape(scene)
    point = truth.point + 3 * truth.direction + offset
    fit = sf.fit(name, scene.points + offset, fixed={"point": point})
    assert np.array_equal(fit.model.point, point)
    assert angle_between(fit.model.direction, truth.direction) < 0.02
    assert 0 < fit.stderr["direction"].max() < 1e-3


def test_a_line_through_the_origin_is_the_first_singular_vector():
    points = np.random.default_rng(0).normal(size=(30, 2)) + np.array([4, 2])
    fit = sf.fit("line", points, method="lsq", fixed={"point": (0, 0)})
    assert abs(fit.model.direction @ np.linalg.svd(points)[2][0]) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("name", AXES)
def test_limits_that_the_axis_passes_through_only_choose_its_point(name):
    scene = make_scene(name, 1, 200)
    free = scene.fit().model
    far = free.point + 2 * free.direction
    one = {"point": (far[0], *[None] * (far.size - 1))}
    for options in ({"bounds": {"point": (far - 0.1, far + 0.1)}}, {"fixed": one}):
        held = scene.fit(**options).model
        assert np.abs(held.point - far).max() < 0.1 + 1e-9
        assert np.abs(held.residuals(scene.points)) == pytest.approx(
            np.abs(free.residuals(scene.points)), abs=1e-8
        )


def two_trunks():
    rng = np.random.default_rng(0)
    angles, heights = rng.uniform(0, np.pi, 1500), rng.uniform(-1, 1, 1500)
    points = np.column_stack([np.cos(angles), np.sin(angles), heights])
    points[:1000] = points[:1000, [2, 0, 1]] * (1, 0.3, 0.3)  # a larger one lies along x
    points[1000:] = points[1000:] * (0.15, 0.15, 1) + (0.5, 0.6, 0)
    return points + rng.normal(0, 0.002, points.shape)


@pytest.mark.parametrize("method", ["auto", "ransac"])
@pytest.mark.parametrize(
    "options",
    [
        {"fixed": {"direction": (0, 0, 1)}},
        {"fixed": {"radius": 0.15}},
        {"fixed": {"point": (0.5, 0.6, None), "direction": (0, 0, -2)}},
        {"bounds": {"direction": sf.Within((0, 0, 1), degrees=10)}},
        {"bounds": {"radius": (0.1, 0.2)}},
        {"bounds": {"point": ((0.3, 0.4, None), (0.8, 0.8, None))}},
    ],
)
def test_constraints_steer_the_search_to_the_smaller_trunk(options, method):
    fit = sf.fit("cylinder", two_trunks(), method=method, **options)
    assert [*fit.model.point[:2], fit.model.radius] == pytest.approx([0.5, 0.6, 0.15], abs=2e-3)


@pytest.mark.parametrize(
    ("name", "key"), [p for p in PARAMETERS if p[1] in ("direction", "normal")]
)
@pytest.mark.parametrize("method", ["lsq", "huber"])
def test_a_bound_on_a_direction_holds_against_the_data(name, key, method):
    scene = make_scene(name, 2, 200)
    true = scene.truth.params[key]
    axis = true + np.tan(np.radians(8)) * np.linalg.svd(true[None])[2][1]
    fit = scene.fit(method=method, bounds={key: sf.Within(axis, degrees=5)})
    assert 5 - 1e-6 < angle_between(fit.params[key], axis) <= 5


@pytest.mark.parametrize("name", [*AXES, "plane"])
def test_a_direction_square_to_the_data_can_be_fixed(name):
    k, dims = np.arange(40.0), SHAPES[name].family.kernels.dims
    points = np.column_stack([k, np.cos(np.pi * k / 2), np.sin(np.pi * k / 2)])[:, :dims]
    key = "normal" if name == "plane" else "direction"
    for axis in np.eye(dims)[: 1 if name == "cylinder" else dims]:
        fit = sf.fit(name, points * (1, 2, 3)[:dims], method="lsq", fixed={key: axis})
        assert fit.params[key] == pytest.approx(axis, abs=1e-12)


@pytest.mark.parametrize("tilt", [-0.05, 0.05])
def test_an_ellipses_angle_wraps_around(tilt):
    points = SHAPES["ellipse"]((1, 2), (5, 2), tilt).outline(None)[::40]
    assert sf.fit("ellipse", points, method="lsq", fixed={"angle": 0}).model.angle == 0
    for reach, expected in ((0.1, tilt), (0.01, tilt / 5)):
        fit = sf.fit("ellipse", points, method="lsq", bounds={"angle": (-reach, reach)})
        assert fit.params["angle"] == pytest.approx(expected % np.pi)


def test_a_start_chooses_among_exact_answers():
    for side in (-1, 1):
        options = {"fixed": {"radius": 5}, "start": {"center": (0, 3 * side)}}
        assert sf.fit("circle", [(-3, 0), (3, 0)], **options).model.center == pytest.approx(
            [0, 4 * side]
        )


def test_impossible_values_are_refused():
    points = make_scene("cone", 0, 30).points
    with pytest.raises(sf.InputError, match="radians"):
        sf.fit("cone", points, fixed={"angle": 30})
    with pytest.raises(sf.InputError, match="start names 'radius'"):
        sf.fit("cone", points, start={"radius": 1})


def test_a_known_direction_makes_a_cylinder_of_one_flat_ring():
    scene = make_scene("circle", 0, 500, outliers=0.6)
    points = np.column_stack([scene.points, np.full(500, 1.3)])
    fit = sf.fit("cylinder", points, fixed={"direction": (0, 0, 1)})
    assert fit.model.radius == pytest.approx(scene.truth.params["radius"], abs=scene.noise)


@pytest.mark.parametrize(("name", "outliers"), [("sphere", 0.88), ("cylinder", 0.8)])
def test_a_fixed_value_holds_through_a_long_search(name, outliers):
    scene = make_scene(name, 1, 2000, outliers)
    fit = scene.fit(fixed={"radius": scene.truth.params["radius"]})
    assert fit.n_trials > 10_000
    assert fit.model.radius == scene.truth.params["radius"]
    assert scene.error(fit) < 0.5
