"""Templates: any outline, with its position, rotation and scale."""

import pickle

import numpy as np
import pytest
from matplotlib.path import Path
from scipy.optimize import least_squares

import steadfit as sf
from scenes import crowds

ARROW = np.array([(-1, -0.3), (0.2, -0.3), (0.2, -0.7), (1, 0), (0.2, 0.7), (0.2, 0.3), (-1, 0.3)])
SQUARE = 0.7 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
WEDGE = np.array([(-1, -0.5), (1, -0.5), (-0.4, 0.8)])


def pose(model):
    return np.array([*model.position, model.rotation, model.scale])


def same_poses(found, placed, tolerance):
    return len(found) == len(placed) and all(
        min(np.abs(one.model.placed - truth.placed).max() for one in found) < tolerance
        for truth in placed
    )


def painted(placed, side):
    """The templates as filled shapes, with smooth edges."""
    fine = (np.stack(np.meshgrid(*[np.arange(3 * side)] * 2), axis=-1).reshape(-1, 2) - 1) / 3
    inside = sum(Path(one.placed).contains_points(fine) for one in placed)
    return inside.reshape(side, 3, side, 3).mean(axis=(1, 3))


@pytest.mark.parametrize("outline", [ARROW, ARROW[::-1] + 40, WEDGE])
def test_distances_match_a_dense_sample_of_the_outline(outline):
    shape = sf.Template(outline, (3, -2), 0.7, 2.5)
    points = shape.center + np.random.default_rng(0).uniform(-2, 2, (300, 2))
    dense = crowds.along_outline(shape.placed[:-1], np.linspace(0, 1, 20_000))
    expected = np.linalg.norm(points[:, None] - dense, axis=2).min(axis=1)
    assert np.abs(shape.residuals(points)) == pytest.approx(expected, abs=1e-3)
    assert np.array_equal(shape.residuals(points) < 0, Path(shape.placed).contains_points(points))


def test_least_squares_and_its_errors_match_scipy():
    outline = ARROW + np.array([2, 1])
    points, (truth,) = crowds.make_stamps(outline, 0, 1, clutter=0)
    fit = sf.fit(sf.Template(outline), points, method="lsq")
    best = least_squares(
        lambda p: sf.Template(outline, p[:2], *p[2:]).residuals(points), pose(truth), xtol=1e-14
    )
    assert pose(fit.model) == pytest.approx(best.x, abs=1e-6)
    covariance = np.linalg.inv(best.jac.T @ best.jac) * 2 * best.cost / (len(points) - 4)
    assert fit.covariance == pytest.approx(covariance, rel=1e-3)


@pytest.mark.parametrize(
    ("method", "clutter"), [("auto", 0.6), ("ransac", 0.5), ("hough", 0.6), ("tukey", 0.2)]
)
def test_fit_among_clutter(method, clutter):
    points, placed = crowds.make_stamps(ARROW, 1, 1, clutter=clutter)
    assert same_poses([sf.fit(sf.Template(ARROW), points, method=method)], placed, 0.003)


@pytest.mark.parametrize("outline", [ARROW, WEDGE])
def test_detect_among_points(outline):
    points, placed = crowds.make_stamps(outline, 0)
    found = sf.detect(sf.Template(outline), points)
    assert same_poses(found, placed, 0.003)
    assert min(one.coverage for one in found) > 0.9


def test_an_image_can_be_the_scene_and_the_template():
    placed = [sf.Template(ARROW, (50, 55), 0.5, 35), sf.Template(ARROW, (140, 130), -2.5, 45)]
    image = painted([*placed, sf.Template(SQUARE, (45, 150), 0.2, 35)], 200)
    assert same_poses(sf.detect(sf.Template(ARROW), image, method="hough"), placed, 0.5)
    found = sf.detect(sf.Template(painted([sf.Template(ARROW, (50, 50), 0, 40)], 100)), image)
    assert [(one.model.rotation, one.model.scale) for one in found] == [
        pytest.approx(expected, abs=0.01) for expected in ((-2.5, 45 / 40), (0.5, 35 / 40))
    ]


def test_templates_and_other_shapes_in_one_list():
    y, x = np.mgrid[:200, :200]
    image = painted(
        [sf.Template(ARROW, (50, 55), 0.5, 40), sf.Template(SQUARE, (50, 150), 2, 30)], 200
    )
    image += np.clip(15 - np.hypot(x - 150, y - 100), 0, 1)
    found = sf.detect([sf.Template(SQUARE), "circle", "line", sf.Template(ARROW)], image)
    assert [one.shape for one in found] == ["template", "template", "circle"]
    assert [len(one.model.outline) for one in found[:2]] == [7, 4]
    assert found[1].model.rotation == pytest.approx(2 - np.pi / 2, abs=0.01)  # the least that fits


def test_nothing_is_found_in_clutter_or_on_a_line():
    rng = np.random.default_rng(0)
    assert not sf.detect(sf.Template(WEDGE), rng.random((300, 2)))
    assert not sf.detect(sf.Template(WEDGE), crowds.make_crowd(["line", "line"], 0)[0])


def test_limits_choose_among_copies():
    points, placed = crowds.make_stamps(ARROW, 0)
    (found,) = sf.detect(sf.Template(ARROW), points, fixed={"rotation": placed[1].rotation})
    assert found.params["rotation"] == pytest.approx(placed[1].rotation, abs=1e-12)
    assert same_poses([found], placed[1:2], 0.003)


def test_a_result_can_be_stored_shown_and_its_votes_read():
    points, (truth,) = crowds.make_stamps(ARROW, 2, 1)
    fit = sf.fit(sf.Template(ARROW), points, method="hough")
    assert (
        sf.Fit.from_json(fit.to_json()).model == pickle.loads(pickle.dumps(fit)).model == fit.model
    )
    assert "rotation" in str(fit)
    assert any(np.array_equal(line.get_xydata(), fit.model.placed) for line in fit.plot().lines)
    assert list(fit.accumulator.peak.values()) == pytest.approx(pose(truth), abs=0.2)


@pytest.mark.parametrize(
    ("outline", "words"),
    [
        ([(0, 0), (1, 1), (2, 2)], "not in line"),
        (np.zeros((20, 20)), "three points"),
        (np.random.default_rng(0).random((300, 2)), "in order"),
        (np.random.default_rng(0).random((100_001, 2)), "100,000"),
    ],
)
def test_bad_outlines(outline, words):
    with pytest.raises(sf.InputError, match=words):
        sf.Template(outline)
