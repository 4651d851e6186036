"""Random problems for the named curves, at any units."""

from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    truth: np.ndarray
    noise: float
    is_inlier: np.ndarray


def _between(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def _peak(rng, u, low=0.15, high=0.85, is_lorentzian=False):
    z = (u - rng.uniform(low, high)) / _between(rng, 0.02, 0.25 * (high - low))
    return 1 / (1 + z * z) if is_lorentzian else np.exp(-z * z / 2)


def _sign(rng):
    return rng.choice([-1, 1, 1])


# Each gives a curve about 1 high, over u from 0 to 1.
SHAPES = {
    "gaussian": lambda rng, u: _sign(rng) * _peak(rng, u),
    "lorentzian": lambda rng, u: _sign(rng) * _peak(rng, u, is_lorentzian=True),
    "exponential": lambda rng, u: (
        _sign(rng) * np.exp(-_between(rng, 1, 15) * (u if _sign(rng) > 0 else 1 - u))
    ),
    "power": lambda rng, u: (0.1 + 0.9 * u) ** (_sign(rng) * _between(rng, 0.3, 3)),
    "logistic": lambda rng, u: (
        1 / (1 + np.exp(_sign(rng) * _between(rng, 8, 50) * (u - rng.uniform(0.25, 0.75))))
    ),
    "sine": lambda rng, u: (
        np.sin(2 * np.pi * (_between(rng, 1, len(u) / 6) * u + rng.random())) / 2
    ),
    "gaussian + linear": lambda rng, u: _peak(rng, u) + rng.uniform(-1, 1) * u,
    "gaussian + gaussian + linear": lambda rng, u: (
        _peak(rng, u, 0.15, 0.45)
        + rng.uniform(0.3, 1) * _peak(rng, u, 0.55, 0.85)
        + rng.uniform(-0.5, 0.5) * u
    ),
    "exponential + exponential": lambda rng, u: (
        np.exp(-(k := _between(rng, 2, 5)) * u) + np.exp(-k * _between(rng, 5, 10) * u)
    ),
}
SHAPES["hill"] = SHAPES["logistic"]


def make(name, seed, outliers=0.0, size=None):
    """Noise is 0.2% to 3% of the curve's height; outliers are spread over twice that height."""
    rng = np.random.default_rng(seed)
    size = size or int(_between(rng, 100 if outliers or "+" in name else 40, 2000))
    u = np.linspace(0, 1, size) if rng.random() < 0.5 else rng.random(size)
    truth = SHAPES[name](rng, u)
    height, unit = np.ptp(truth), 10 ** rng.uniform(-9, 9)
    noise = height * _between(rng, 0.002, 0.03)
    y, is_inlier = truth + rng.normal(0, noise, size), rng.permutation(size) >= outliers * size
    low = truth if rng.random() < 0.5 else np.full(size, truth.min() - height / 2)
    y = np.where(is_inlier, y, low + rng.uniform(0, 2 * height, size))
    x = {"power": 0.1 + 0.9 * u, "hill": 10 ** (4 * u)}.get(name, u + rng.choice([0, -0.5, 5, 1e4]))
    level = 0 if name == "power" else rng.choice([0, 0.2, -3, 100])
    return Problem(
        x * 10 ** rng.uniform(-9, 9),
        (y + level) * unit,
        (truth + level) * unit,
        noise * unit,
        is_inlier,
    )


FAULTS = "offset at an end", "offset in the middle", "stuck", "clipped"


def with_fault(name, seed, fault):
    """A problem of 100 to 2,000 points, of which a sensor's fault spoils 10% to 25%."""
    rng = np.random.default_rng([seed, 1])
    x, y, truth, noise, _ = make(name, seed, size=int(_between(rng, 100, 2000)))
    share, place, clean = rng.uniform(0.1, 0.25), np.argsort(np.argsort(x)) / x.size, y.copy()
    first = rng.uniform(0.1, 0.65) if fault == "offset in the middle" else 1 - share
    is_in_run = (first <= place) & (place < first + share)
    if fault == "clipped":
        y = np.minimum(y, np.quantile(y, 1 - share))
    elif fault == "stuck":
        y[is_in_run] = y[is_in_run][np.argmin(x[is_in_run])]
    else:
        y[is_in_run] += rng.choice([-1, 1]) * rng.uniform(0.4, 1) * np.ptp(truth)
    return Problem(x, y, truth, noise, y == clean)
