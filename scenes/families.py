"""Families of scenes on which `auto` must stay right.

Each family is a function of a seed that makes one scene, fits it, and says whether the fit is
right. The tests hold each family to a floor, and the benchmarks print its share on other seeds.
"""

import warnings
from functools import partial

import numpy as np

import steadfit as sf
from scenes import accuracy, curve_scores, curves
from scenes.single import make_scene, partial_scene

RNG = np.random.default_rng


def _clutter(name, outliers, kind, n, seed):
    scene = make_scene(name, seed, n, outliers, kind)
    oracle = scene.error(scene.fit(scene.is_inlier, method="lsq"))
    return scene.error(scene.fit()) < max(1, 2 * oracle)


def _clean(name, n, seed):
    scene = make_scene(name, seed, n)
    ours, plain = scene.fit(), scene.fit(method="lsq")
    return ours.model == plain.model and np.array_equal(ours.covariance, plain.covariance)


def _kept(kind, n, seed):
    rng = RNG(seed)
    x = rng.uniform(0, 1, n) if seed % 2 else np.linspace(0, 1, n)
    return sf.fit("linear", x, accuracy.NOT_OUTLIERS[kind](rng, x)).n_inliers >= 0.96 * n


def _covers(fit, name, truth):
    low, high = (np.ravel(end)[0] for end in fit.interval()[name])
    return low <= np.ravel(truth)[0] <= high


def _covered(name, n, options, seed):
    scene = make_scene(name, seed, n, **options)
    key = "radius" if name == "circle" else "slope"
    return _covers(scene.fit(), key, scene.truth.params[key])


def _fault(fault, seed):
    name = ("gaussian", "exponential", "logistic", "power")[seed % 4]
    x, y, truth, noise, is_sound = curves.with_fault(name, seed, fault)
    return np.sqrt(np.mean((sf.fit(name, x, y).predict(x) - truth)[is_sound] ** 2)) < noise


def _curve(size, seed):
    return curve_scores.is_right(
        ("gaussian", "exponential", "logistic", "sine")[seed % 4], seed, size
    )


def _short_arc(seed):
    scene = partial_scene("circle", seed, 1 / 12, 0.4)
    alone = scene.fit(scene.is_inlier, method="lsq")
    return abs(scene.fit().model.radius - scene.truth.params["radius"]) < 3 * alone.stderr["radius"]


def _arc_among_few(seed):
    rng = RNG(seed)
    angles = rng.uniform(0, 2 * np.pi) + rng.uniform(0, 2.1, 42)
    arc = np.column_stack([np.cos(angles), 0.6 * np.sin(angles)])
    points = np.vstack([rng.normal(arc, 0.002), rng.uniform(-1.2, 1.2, (58, 2))])
    return np.sqrt(np.mean(sf.fit("ellipse", points).residuals(arc) ** 2)) < 0.003


def _decades(seed):
    x = np.repeat([0.1, 0.3, 1, 3, 10, 30, 100, 300], 3)
    fit = sf.fit("linear", x, 2 * x * RNG(seed).normal(1, 0.05, x.size))
    return fit.n_inliers >= 23 and _covers(fit, "slope", 2)


def _skewed(seed):
    x = np.linspace(0, 10, 300)
    return sf.fit("linear", x, 2 * x + RNG(seed).lognormal(0, 0.5, 300)).n_inliers > 290


def _wrong_peak(size, width, seed):
    x = np.linspace(0, 10, size)
    y = RNG(seed).normal(1 + 5 / (1 + ((x - 5.13) / width) ** 2), 0.05)
    gap = sf.fit("gaussian", x, y).predict(x) - sf.fit("gaussian", x, y, method="lsq").predict(x)
    return np.abs(gap).max() < 0.5


def _stated(seed):
    x = np.linspace(0, 10, 8)
    y = RNG(seed).normal(3 * x, 0.1)
    y[3] += 0.9
    return np.flatnonzero(~sf.fit("linear", x, y, sigma=0.1).inliers).tolist() == [3]


def _correlated(seed):
    noise = RNG(seed).normal(size=500)
    for k in range(1, 500):
        noise[k] += 0.9 * noise[k - 1]
    x = np.linspace(0, 10, 300)
    return _covers(sf.fit("linear", x, 2 * x + noise[200:]), "slope", 2)


def _batches(seed):
    rng, x = RNG(seed), np.repeat(np.linspace(0, 10, 10), 20)
    y = 2 * x + np.repeat(rng.normal(size=10), 20) + rng.normal(0, 0.3, 200)
    return _covers(sf.fit("linear", x, y), "slope", 2)


def _unequal_groups(seed):
    rng = RNG(seed)
    x = np.c_[np.arange(200) < 30, rng.normal(size=200)]
    y = x @ [3, 1] + rng.normal(size=200) * (1 + 9 * x[:, 0])
    return _covers(sf.fit("linear", x, y), "slope", 3)


def _proportional(seed):
    x = np.linspace(0, 8, 10)
    y = (100 * np.exp(-0.6 * x) + 1) * RNG(seed).normal(1, 0.03, 10)
    return _covers(sf.fit("exponential", x, y), "rate", 0.6)


FAMILIES = {
    **{
        f"{name}, {outliers:.0%} {kind}, n = {n}": partial(_clutter, name, outliers, kind, n)
        for name, outliers, kind, n in (
            ("linear", 0.9, "uniform", 2000),
            ("linear", 0.9, "one side", 2000),
            ("linear", 0.5, "blobs", 2000),
            ("linear", 0.3, "uniform", 30),
            ("line", 0.9, "far", 2000),
            ("circle", 0.9, "uniform", 2000),
            ("circle", 0.9, "one side", 2000),
            ("circle", 0.3, "uniform", 30),
            ("plane", 0.9, "uniform", 2000),
            ("plane", 0.5, "blobs", 2000),
            ("quadratic", 0.7, "one side", 2000),
            ("five columns", 0.45, "leverage", 2000),
            ("cylinder", 0.7, "uniform", 2000),
        )
    },
    **{
        f"clean {name} is lsq, n = {n}": partial(_clean, name, n)
        for name in ("linear", "circle", "five columns")
        for n in (10, 30, 200, 2000)
    },
    **{
        f"{kind} kept, n = {n}": partial(_kept, kind, n)
        for kind in accuracy.NOT_OUTLIERS
        for n in (30, 500)
    },
    **{f"curve with {fault}": partial(_fault, fault) for fault in curves.FAULTS},
    **{f"curve, 30% outliers, n = {size}": partial(_curve, size) for size in (30, 100)},
    "short arc in clutter": _short_arc,
    "arc of an ellipse in 42 of 100 points": _arc_among_few,
    "calibration over decades": _decades,
    "skewed noise kept": _skewed,
    "narrow peak of another shape, n = 20": partial(_wrong_peak, 20, 0.5),
    "narrow peak of another shape, n = 50": partial(_wrong_peak, 50, 0.15),
    "mild outlier by a stated sigma, n = 8": _stated,
    "coverage, linear, n = 10": partial(_covered, "linear", 10, {}),
    "coverage, circle, uneven, n = 30": partial(_covered, "circle", 30, {"uneven": True}),
    "coverage, linear, 30% outliers, n = 100": partial(_covered, "linear", 100, {"outliers": 0.3}),
    "coverage, autocorrelation of 0.9": _correlated,
    "coverage, batches of replicates": _batches,
    "coverage, unequal groups": _unequal_groups,
    "coverage, proportional noise, n = 10": _proportional,
}


def share_right(family, seeds):
    """The share of a family's scenes that are right. A refusal is wrong."""
    right = 0
    for seed in seeds:
        try:
            with warnings.catch_warnings(action="ignore", category=sf.FitWarning):
                right += bool(FAMILIES[family](seed))
        except sf.FitError:
            pass
    return right / len(seeds)
