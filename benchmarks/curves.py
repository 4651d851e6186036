"""The nonlinear curves: how often they are found with no start, and how fast."""

import functools
import time

import numpy as np
from scipy.optimize import curve_fit

import steadfit as sf
from benchmarks.timing import HEADING, Race, duration, run_race
from scenes import curves as curve_scenes
from scenes.curve_scores import is_best, is_left_alone, is_right, share

PROBLEMS = 300
TRUTH = np.array([5.0, 550.0, 8.0, 1.0])
START = {"height": 4.0, "center": 547.0, "width": 10.0, "offset": 0.5}


def peak(x, height, center, width, offset):
    return height * np.exp(-0.5 * ((x - center) / width) ** 2) + offset


def opaque_peak(x, height, center, width, offset):
    return peak(np.asarray(x), height, center, width, offset)


def _race(work, target, model, size, loss="lsq", start=START):
    rng = np.random.default_rng(1)
    x = np.linspace(500, 600, size)
    y = peak(x, *TRUTH) + rng.normal(0, 0.1, size)
    settings = {}
    if loss != "lsq":
        y[::10] += rng.uniform(-5, 5, len(y[::10]))
        settings = {"method": "trf", "loss": loss, "f_scale": 0.24}
    function = peak if isinstance(model, str) else model

    def error(values):
        return np.std(peak(x, *values) - peak(x, *TRUTH))

    return Race(
        work,
        "`curve_fit`",
        target,
        lambda: sf.fit(model, x, y, method=loss, start=start),
        lambda: curve_fit(function, x, y, list(START.values()), **settings)[0],
        lambda fit: error(fit.params.values()),
        error,
    )


def races():
    yield _race("Gaussian by name, 100 points", 4, "gaussian", 100)
    yield _race("the same, with no start for us", 2, "gaussian", 100, start=None)
    yield _race("as a Python function", 2, peak, 100)
    yield _race("as a function that cannot be traced", 1, opaque_peak, 100)
    yield _race("Gaussian by name, 100,000 points", 5, "gaussian", 100_000)
    yield _race("the same, `cauchy`, 10% outliers", 10, "gaussian", 100_000, "cauchy")
    yield _race("Gaussian by name, 100 points, `cauchy`", 2, "gaussian", 100, "cauchy")


def _speed():
    yield HEADING
    yield from map(run_race, races())
    x, times = np.linspace(0, 4, 100), []
    y = 3 * np.exp(-x) * np.cos(5 * x) + np.random.default_rng(0).normal(0, 0.05, x.size)
    for k in range(6):
        begun = time.perf_counter()
        sf.fit(f"a*exp(-k*x)*cos(w*x + p) + c + {k}", x, y)
        times.append(time.perf_counter() - begun)
    yield (
        "a new formula, 5 parameters, no start",
        "",
        duration(max(times[1:])),
        "",
        "",
        "0.1 s",
        "",
        "",
    )


def _found():
    yield "Curve", "Best fit, clean", "`auto` is `lsq`, clean", "Right curve, 30% outliers"
    for name in curve_scenes.SHAPES:
        seeds = range(1000, 1000 + PROBLEMS)
        yield name, *(f"{share(c, name, seeds):.1%}" for c in (is_best, is_left_alone, is_right))


def is_determined(name, seed, size):
    """Whether even least squares on the true inliers comes that close."""
    x, y, truth, noise, is_inlier = curve_scenes.make(name, seed, outliers=0.3, size=size)
    fit = sf.fit(name, x[is_inlier], y[is_inlier], method="lsq")
    return np.sqrt(np.mean((fit.predict(x) - truth) ** 2)) < noise


def _found_among_few():
    sizes, seeds = (20, 30, 50, 100), range(1000, 1000 + PROBLEMS)
    yield "Curve", *(f"{size} points" for size in sizes)
    for name in curve_scenes.SHAPES:
        pairs = (
            [share(functools.partial(c, size=size), name, seeds) for c in (is_right, is_determined)]
            for size in sizes
        )
        yield name, *(f"{ours:.0%} ({best:.0%})" for ours, best in pairs)


def survives(name, seed, fault):
    """Whether `auto` comes within one noise deviation of the truth where the sensor was sound."""
    x, y, truth, noise, is_sound = curve_scenes.with_fault(name, seed, fault)
    return np.sqrt(np.mean((sf.fit(name, x, y).predict(x) - truth)[is_sound] ** 2)) < noise


def _found_with_faults():
    yield "Curve", *(fault.capitalize() for fault in curve_scenes.FAULTS)
    for name in curve_scenes.SHAPES:
        checks = (functools.partial(survives, fault=fault) for fault in curve_scenes.FAULTS)
        yield name, *(f"{share(check, name, range(1000, 1000 + PROBLEMS)):.0%}" for check in checks)


def tables():
    yield "Nonlinear curves: speed", _speed()
    yield "Named curves with no start", _found()
    yield "Few points, 30% outliers: `auto` (`lsq` on the true inliers)", _found_among_few()
    yield "A sensor's faults: right curve under `auto`", _found_with_faults()
