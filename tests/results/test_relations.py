"""Angles, distances and intersections, against geometry and repeated fits."""

import pickle

import numpy as np
import pytest

import steadfit as sf
from scenes import relations

FLOOR, WALL = sf.Plane((0, 0, 1), 0), sf.Plane((1, 0, 0), -2)
POST = sf.Cylinder((3, 4, 7), (0, 0, 1), 1)
RAMP = sf.Line3d((0, 0, 1), (1, 0, -1))


def fitted(name, seed=0, count=30):
    rng = np.random.default_rng(seed)
    features = relations.cases(rng, count)[name][2:]
    return [sf.fit(shape, rng.normal(exact, 0.01), method="lsq") for shape, exact in features]


@pytest.mark.parametrize(
    ("relation", "a", "b", "expected"),
    [
        (sf.angle, FLOOR, WALL, np.pi / 2),
        (sf.angle, FLOOR, POST, np.pi / 2),
        (sf.angle, WALL, POST, 0),
        (sf.angle, RAMP, (0, 0, -1), np.pi / 4),
        (sf.angle, FLOOR, sf.Torus((1, 1, 1), (0, 1, 3**0.5), 2, 1), np.pi / 6),
        (sf.angle, sf.Rectangle((0, 0), (1, 2), 0.2), sf.Line((0, 0), (0, 1)), 0.2),
        (sf.distance, FLOOR, sf.Plane((0, 0, -1), 3), 3),
        (sf.distance, WALL, POST, 1),
        (sf.distance, POST, RAMP, 4),
        (sf.distance, POST, sf.Cone((0, 0, 0), (0, 0, -1), 0.3), 5),
        (sf.distance, sf.Sphere((0, 0, 9), 1), POST, 5),
        (sf.distance, FLOOR, (8, 8, -2), 2),
        (sf.intersection, FLOOR, POST, (3, 4, 0)),
        (sf.intersection, POST, RAMP, (3, 2, -2)),
    ],
)
def test_nominal_shapes_give_the_geometric_answer_either_way_round(relation, a, b, expected):
    for value, error in (relation(a, b), relation(b, a)):
        assert value == pytest.approx(expected, abs=1e-12)
        assert not np.any(error)


def test_planes_meet_in_a_line_or_a_point():
    corner = sf.intersection(FLOOR, WALL, sf.Plane((0, 1, 0), 5))
    assert corner.value == pytest.approx((2, -5, 0))
    found = [sf.intersection(*fitted("angle, square faces", seed)) for seed in range(60)]
    line, errors = found[0]
    assert line.residuals([(0, -1, 0), (0, 1, 0)]).max() < 0.02
    for name in ("point", "direction"):
        scatter = np.std([getattr(one.value, name) for one in found], axis=0)
        assert errors[name][::2] == pytest.approx(scatter[::2], rel=0.4)


@pytest.mark.parametrize(
    "name", ["distance, parallel faces", "concentricity, true", "intersection, two lines"]
)
def test_intervals_cover(name):
    assert 0.91 <= relations.coverage(name, range(200)) <= 0.985


def test_the_error_of_a_distance_is_that_of_the_two_centres():
    a, b = fitted("distance, two holes")
    along = b.model.center - a.model.center
    variance = along @ (a.covariance + b.covariance)[:2, :2] @ along / (along @ along)
    found = pickle.loads(pickle.dumps(sf.distance(a, b)))
    assert tuple(found) == pytest.approx((np.hypot(*along), variance**0.5), rel=1e-3)
    assert tuple(sf.distance(a, a)) == (0, 0)
    assert tuple(sf.distance(sf.Fit.from_json(a.to_json()), b)) == pytest.approx(tuple(found))


def test_coaxiality_is_taken_at_the_worse_end():
    turn, z = np.arange(60.0), np.linspace(0, 10, 60)
    shaft = sf.fit("cylinder", np.column_stack([np.cos(turn) + 1e-4 * z, np.sin(turn), z]))
    datum = sf.Circle3d((0, 0, -5), (0, 0, 1), 3)
    assert sf.concentricity(shaft, datum).value == pytest.approx(0.002, rel=1e-3)


def test_features_of_a_joint_fit_keep_their_correlation():
    rng = np.random.default_rng(0)
    rings = relations.cases(rng, 30)["concentricity, true"][2:]
    points = [
        rng.normal(exact * size, 0.01) for (_, exact), size in zip(rings, (1, 2), strict=True)
    ]
    rims = sf.fit("circle", points, shared=["center"], method="lsq")
    assert tuple(sf.distance(rims[0], rims[1])) == pytest.approx((0, 0), abs=1e-12)
    assert sf.distance(rims[0], (5, 5)).stderr > 1e-3


@pytest.mark.parametrize(
    ("relation", "a", "b", "message"),
    [
        (sf.angle, sf.Sphere((0, 0, 0), 1), FLOOR, "no direction"),
        (sf.angle, FLOOR, (0, 0, 0), "a direction"),
        (sf.distance, FLOOR, WALL, "cross, at 90.0 degrees"),
        (sf.distance, FLOOR, sf.Circle((0, 0), 1), "in the plane"),
        (sf.concentricity, FLOOR, POST, "centres or axes"),
        (sf.intersection, WALL, POST, "parallel"),
        (sf.intersection, FLOOR, sf.Sphere((0, 0, 0), 1), "lines, axes and planes"),
    ],
)
def test_a_relation_with_no_meaning_is_refused(relation, a, b, message):
    with pytest.raises(sf.InputError, match=message):
        relation(a, b)
