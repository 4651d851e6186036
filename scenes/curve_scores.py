"""Measures of how often a named curve is found with no start."""

import warnings

import numpy as np

import steadfit as sf
from scenes import curves as curve_scenes


def is_best(name, seed):
    """Whether least squares with no start fits clean data no worse than the truth does."""
    x, y, truth, *_ = curve_scenes.make(name, seed)
    return np.sum(sf.fit(name, x, y, method="lsq").residuals(x, y) ** 2) <= np.sum((y - truth) ** 2)


def is_left_alone(name, seed):
    x, y, *_ = curve_scenes.make(name, seed)
    return sf.fit(name, x, y).method.name == "lsq"


def is_right(name, seed, size=None):
    """Whether `auto` comes within one noise deviation of the truth among 30% outliers."""
    x, y, truth, noise, _ = curve_scenes.make(name, seed, outliers=0.3, size=size)
    return np.sqrt(np.mean((sf.fit(name, x, y).predict(x) - truth) ** 2)) < noise


def share(check, name, seeds):
    passed = 0
    for seed in seeds:
        try:
            with warnings.catch_warnings(action="ignore", category=sf.FitWarning):
                passed += check(name, seed)
        except sf.FitError:
            pass
    return passed / len(seeds)
