"""Shapes that users write in NumPy, and the page that shows how."""

import dataclasses
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import steadfit as sf
from scenes.single import make_scene


@dataclasses.dataclass(frozen=True)
class Ring(sf.Shape):
    center: np.ndarray
    radius: float
    sample_size = 3

    @classmethod
    def estimate(cls, points):
        edges = points[1:] - points[0]
        shift = np.linalg.solve(2 * edges, (edges**2).sum(axis=1))
        return cls(points[0] + shift, np.linalg.norm(shift))

    def residuals(self, points):
        return np.linalg.norm(points - self.center, axis=1) - self.radius


class UnsignedRing(Ring):
    def residuals(self, points):
        return np.abs(super().residuals(points))


class Slab(sf.Shape):
    """A plain class that estimates in place, with a normal of any length."""

    sample_size = 3

    def __init__(self, normal=None, offset=None):
        self.normal, self.offset = normal, offset

    def estimate(self, points):
        self.normal = np.cross(*(points[1:] - points[0]))
        self.offset = -self.normal @ points[0] / np.linalg.norm(self.normal)
        return True

    def residuals(self, points):
        return points @ self.normal / np.linalg.norm(self.normal) + self.offset


@pytest.fixture(scope="module")
def page():
    text = (Path(__file__).parents[2] / "docs" / "own-shape.md").read_text()
    names = {"__name__": __name__}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return names


@pytest.mark.parametrize("method", ["lsq", "huber", "cauchy", "tukey", "ransac", "auto"])
def test_the_pages_slot_under_every_method(page, method):
    points = page["points"][{"lsq": 300, "huber": 280}.get(method, 0) :]
    fit = sf.fit(page["Slot"], points, method=method)
    ends = sorted([*fit.model.start, *fit.model.end])
    assert [*ends, fit.model.radius] == pytest.approx([0, 0, 1, 4, 1], abs=0.004)
    assert page["again"].params["radius"] == 1


@pytest.mark.parametrize("method", ["lsq", "huber", "cauchy", "tukey", "ransac", "auto"])
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-6, 0), (1, 5e6)])
def test_a_ring_is_the_built_in_circle(method, unit, origin):
    points = unit * make_scene("circle", 0, 300, outliers=0.2).points + origin
    ours, built_in = (sf.fit(model, points, method=method) for model in (Ring, "circle"))
    for key, error in built_in.stderr.items():
        assert np.all(np.abs(ours.params[key] - built_in.params[key]) < 0.02 * error)
        assert ours.stderr[key] == pytest.approx(error, rel=0.02)


@pytest.mark.parametrize("outliers", [0, 0.3, 0.7])
@pytest.mark.parametrize(
    ("shape", "name"), [(UnsignedRing, "circle"), (Slab, "plane"), (Slab(), "plane")]
)
def test_other_ways_to_write_one(shape, name, outliers):
    scene = make_scene(name, 1, 600, outliers)
    fit = sf.fit(shape, scene.points)
    assert scene.error(fit) < 0.4
    assert fit.inliers[scene.is_inlier].mean() > 0.97
    assert fit.scale == pytest.approx(scene.noise, rel=0.2)


def test_the_result_pickles_and_needs_its_class_to_be_read():
    fit = sf.fit(Ring, make_scene("circle", 0, 50).points, bounds={"radius": (0, 0.1)})
    assert pickle.loads(pickle.dumps(fit)).model.radius == pytest.approx(0.1)
    with pytest.raises(sf.InputError, match="model="):
        sf.Fit.from_json(fit.to_json())


def test_a_redundant_parameter_is_named():
    @dataclasses.dataclass(frozen=True)
    class Spare(Ring):
        spare: float = 1.0

    with pytest.warns(sf.FitWarning, match="spare"):
        fit = sf.fit(Spare, make_scene("circle", 0, 50).points)
    assert np.isnan(fit.stderr["spare"])
    assert fit.stderr["radius"] > 0


def test_mistakes_are_explained_and_exceptions_come_through():
    points = make_scene("circle", 0, 600).points

    class Empty(sf.Shape):
        pass

    class Wide(Ring):
        def residuals(self, points):
            return points - self.center

    class Failing(Ring):
        def residuals(self, points):
            if len(points) > 300:
                raise KeyError("mine")
            return super().residuals(points)

    with pytest.raises(sf.InputError, match="sample_size"):
        sf.fit(Empty, points)
    with pytest.raises(sf.InputError, match="one distance for each point"):
        sf.fit(Wide, points)
    with pytest.raises(KeyError, match="mine"):
        sf.fit(Failing, points)
    with pytest.raises(sf.FitError, match="degenerate"):
        sf.fit(Ring, np.ones((9, 2)))
