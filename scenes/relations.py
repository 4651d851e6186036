"""Pairs of noisy features whose true relation is known."""

import numpy as np

import steadfit as sf

NOISE = 0.01


def _turned(points, tilt):
    cos, sin = np.cos(tilt), np.sin(tilt)
    return points @ np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])


def cases(rng, count):
    """By name: the relation, its true value, and each feature's shape and exact points."""

    def along(*direction):
        return rng.uniform(-1, 1, (count, 1)) * direction

    def ring(x=0.0, y=0.0):
        angles = rng.uniform(0, 2 * np.pi, count)
        return "circle", np.column_stack([x + np.cos(angles), y + np.sin(angles)])

    def face(tilt=0.0, at=(0, 0, 0)):
        return "plane", _turned(along(1, 0, 0) + along(0, 1, 0), tilt) + at

    def bore(tilt=0.0, at=(0, 0, 0)):
        return "cylinder", _turned(np.hstack([ring()[1], along(1)]), tilt) + at

    small = 1.5 * NOISE / count**0.5  # about one standard error
    edges = ("line", along(1, 1) + 2), ("line", along(1, 0))
    return {
        "angle, faces at 30 degrees": (sf.angle, np.pi / 6, face(), face(np.pi / 6)),
        "angle, parallel faces": (sf.angle, 0.0, face(), face(at=(1, 1, 1))),
        "angle, square faces": (sf.angle, np.pi / 2, face(), face(np.pi / 2)),
        "angle, bore square to a face": (sf.angle, np.pi / 2, face(), bore()),
        "distance, two holes": (sf.distance, 5.0, ring(), ring(3, 4)),
        "distance, parallel faces": (sf.distance, 2.0, face(), face(at=(3, 0, 2))),
        "distance, parallel bores": (sf.distance, 5.0, bore(), bore(at=(3, 4, 0))),
        "distance, skew axes": (sf.distance, 3.0, bore(), bore(1.0, (0, 3, 0))),
        "concentricity, true": (sf.concentricity, 0.0, ring(), ring()),
        "concentricity, one error off": (sf.concentricity, 2 * small, ring(small), ring()),
        "coaxiality, true": (sf.concentricity, 0.0, bore(at=(0, 0, 2)), bore()),
        "intersection, two lines": (sf.intersection, np.zeros(2), *edges),
        "intersection, axis and face": (sf.intersection, np.zeros(3), face(), bore(0.5)),
    }


def coverage(name, seeds, count=30, method="lsq"):
    """The share of 95% intervals that hold the truth."""
    held = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        relation, truth, *features = cases(rng, count)[name]
        fits = [sf.fit(shape, rng.normal(exact, NOISE), method=method) for shape, exact in features]
        lower, upper = relation(*fits).interval()
        held.append((lower <= truth) & (truth <= upper))
    return float(np.mean(held))


NAMES = tuple(cases(np.random.default_rng(0), 3))
