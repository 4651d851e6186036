"""Random spectra of Voigt peaks on a curved baseline, and how well `Peaks` reads them."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import voigt_profile

import steadfit as sf


class Spectrum(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    centers: np.ndarray
    areas: np.ndarray
    fwhms: np.ndarray


def baseline(rng, u):
    """A parabola, a decay, part of a wave or a broad hump, 5 to 100 deviations high."""
    curve = (
        (u - rng.uniform(-0.2, 1.2)) ** 2,
        np.exp(-rng.uniform(1, 4) * u),
        np.sin(2 * np.pi * (rng.uniform(0.3, 1.2) * u + rng.random())),
        np.exp(-(((u - rng.random()) / rng.uniform(0.25, 0.5)) ** 2) / 2),
    )[rng.integers(4)]
    return rng.choice([-1, 1, 1]) * 5 * 20 ** rng.random() * curve / np.ptp(curve)


def make(seed, count=None, outliers=0.0):
    """2 to 8 peaks, 20 to 200 deviations high and at least 1.5 full widths apart, in any units."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2, 9)) if count is None else count
    u = np.linspace(0, 1, int(400 * 5 ** rng.random()))
    fwhms = 0.012 * 3.3 ** rng.random() * rng.uniform(0.7, 1.4, count)
    least = 1.5 * np.maximum(fwhms[1:], fwhms[:-1])
    room = (0.8 - least.sum()) * np.sort(rng.random(count)) * rng.choice([0.1, 1, 1])
    centers = 0.1 + room + np.cumsum([0, *least])[:count]
    gammas = fwhms / 2 * rng.uniform(0.05, 0.9, count)
    sigmas = np.sqrt((fwhms - 1.0692 * gammas) ** 2 - 0.8664 * gammas**2) / 2.3548
    heights = 20 * rng.choice([2, 10]) ** rng.random(count)
    areas = heights / voigt_profile(0, sigmas, gammas)
    y = baseline(rng, u) + rng.normal(size=u.size)
    y += voigt_profile(u[:, None] - centers, sigmas, gammas) @ areas
    y += (rng.random(u.size) < outliers) * rng.uniform(10, 200, u.size)
    origin, length, unit = (
        rng.choice([0, 3, 1000]),
        10 ** rng.uniform(-6, 6),
        10 ** rng.uniform(-6, 6),
    )
    return Spectrum(
        (origin + u) * length,
        y * unit,
        (origin + centers) * length,
        areas * length * unit,
        fwhms * length,
    )


def read(spectrum, method="auto"):
    """Whether the count is right and, if so, which areas' 95% intervals hold the truth."""
    with warnings.catch_warnings(action="ignore", category=sf.FitWarning):
        peaks = sf.fit(sf.Peaks("voigt"), spectrum.x, spectrum.y, method=method).peaks
    if len(peaks) != len(spectrum.areas):
        return False, []
    lower, upper = peaks.interval()["area"]
    return True, ((lower <= spectrum.areas) & (spectrum.areas <= upper)).tolist()


def score(seeds, method="auto", **settings):
    """The share of spectra with the right count, and that of their areas which are covered."""
    found = [read(make(seed, **settings), method) for seed in seeds]
    covered = [it for _, areas in found for it in areas]
    return np.mean([is_right for is_right, _ in found]), np.mean(covered) if covered else np.nan
