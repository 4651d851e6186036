"""Measures of how often `auto` is right with nothing set."""

import warnings

import numpy as np

import steadfit as sf
from scenes.single import CLUTTER, make_scene

# The largest share of outliers that each model is meant to stand.
LIMITS = {
    "line": 0.9,
    "circle": 0.9,
    "plane": 0.9,
    "linear": 0.9,
    "quadratic": 0.7,
    "five columns": 0.45,
}


def clutter_kinds(name, outliers):
    kinds = [kind for kind in CLUTTER if kind != "blobs" or outliers <= 0.5]
    return kinds + ["leverage"] * (name == "five columns")


def dirty(name, outliers, kind, scenes, first_seed=0, n=2000, **options):
    """The share of scenes got right, and the median error over that of lsq on the true inliers."""
    ours, oracle = [], []
    for seed in range(first_seed, first_seed + scenes):
        scene = make_scene(name, seed, n, outliers, kind)
        try:
            with warnings.catch_warnings(action="ignore"):
                ours.append(scene.error(scene.fit(**options)))
        except sf.FitError:
            ours.append(np.inf)
        oracle.append(scene.error(scene.fit(scene.is_inlier, method="lsq")))
    return np.mean(np.array(ours) < 1), np.median(ours) / np.median(oracle)


def clean(name, n, scenes, noise=None):
    """The share of Gaussian data sets on which `auto` gives the parameters and errors of `lsq`."""
    same = 0
    for seed in range(scenes):
        scene = make_scene(name, seed, n, noise=noise)
        ours, plain = scene.fit(), scene.fit(method="lsq")
        same += ours.model == plain.model and np.array_equal(
            ours.covariance, plain.covariance, equal_nan=True
        )
    return same / scenes


def coverage(name, n, scenes, **scene_options):
    """The least and the most, over the parameters, that 95% intervals cover the truth."""
    covered = []
    for seed in range(scenes):
        scene = make_scene(name, seed, n, **scene_options)
        with warnings.catch_warnings(action="ignore"):
            intervals = scene.fit().interval()
        covered.append(
            np.hstack(
                [
                    (intervals[key][0] <= value) & (value <= intervals[key][1])
                    for key, value in scene.truth.params.items()
                ]
            )
        )
    shares = np.mean(covered, axis=0)
    return shares.min(), shares.max()


def _rounded(rng, x):
    signal = rng.choice([2, 5, 30]) * x + rng.uniform(0, 9)
    return np.round(signal + rng.normal(0, rng.choice([0.0, 0.1, 0.3, 1.0]), x.size))


def _slightly_wrong(rng, x):
    bends = (x - 0.5) ** 2 * 4, (2 * x - 1) ** 3, np.sin(9 * x), np.exp(4 * x - 4)
    misfit = bends[rng.integers(4)] * rng.choice([0.01, 0.03, 0.1])
    return x + misfit + rng.normal(0, rng.choice([1e-4, 1e-3, 1e-2]), x.size)


NOT_OUTLIERS = {
    "rounded values": _rounded,
    "growing noise": lambda rng, x: 2 * x + rng.normal(0, 0.1, x.size) * (rng.choice([0, 0.1]) + x),
    "steeply growing noise": lambda rng, x: x + rng.normal(0, 1e-3, x.size) * np.exp(4 * x),
    "Poisson counts": lambda rng, x: rng.poisson(rng.choice([1, 5, 50, 1000]) * (0.05 + x)),
    "slightly wrong model": _slightly_wrong,
}


def kept(kind, n, scenes):
    """The mean and the least share of points that `auto` keeps, of data with no outliers."""
    shares = []
    for seed in range(scenes):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 1, n) if seed % 2 else np.linspace(0, 1, n)
        shares.append(sf.fit("linear", x, NOT_OUTLIERS[kind](rng, x)).n_inliers / n)
    return np.mean(shares), np.min(shares)
