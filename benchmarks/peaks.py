"""Peaks: how often their count is right and their areas are covered; and large models' speed."""

import warnings

import numpy as np
from scipy.special import voigt_profile

import steadfit as sf
from benchmarks.timing import HEADING, Race, best_time, duration, run_race
from scenes import spectra
from scenes.reference import REFERENCE_DATA

SEEDS = range(5000, 5150)
X = np.linspace(0, 10, 1000)
CHROMATOGRAM = REFERENCE_DATA / "lab_jobs" / "sample_chromatogram.txt"
CENTERS = 10.97, 13.44, 14.25, 15.7, 16.7, 17.46


def _noise(deviation):
    return np.random.default_rng(1).normal(0, deviation, X.size)


def _voigt_race():
    from lmfit.models import ConstantModel, VoigtModel

    truth = 5 * voigt_profile(X - 4, 0.3, 0.2) + 1
    y, model = truth + _noise(0.05), VoigtModel() + ConstantModel()
    start = model.make_params(amplitude=4.5, center=4.05, sigma=0.33, c=0.9)
    start["gamma"].set(value=0.22, vary=True, expr="")
    return Race(
        "A Voigt peak in 1,000 points, `auto`, no start",
        "lmfit with a start",
        10,
        lambda: sf.fit("voigt", X, y),
        lambda: model.fit(y, start, x=X),
        lambda fit: np.std(fit.predict(X) - truth),
        lambda fit: np.std(fit.best_fit - truth),
    )


def _chromatogram_race():
    from lmfit.models import GaussianModel, LinearModel

    x, y = np.loadtxt(CHROMATOGRAM, delimiter=",", skiprows=1)[1200:2401].T.copy()
    model = sum((GaussianModel(prefix=f"p{k}_") for k in range(6)), LinearModel())
    start = model.make_params(slope=0, intercept=0)
    for k, center in enumerate(CENTERS):
        start[f"p{k}_center"].set(center)
        start[f"p{k}_sigma"].set(0.2)
        start[f"p{k}_amplitude"].set(0.5 * np.interp(center, x, y))
    return Race(
        "Six Gaussians on a line in the chromatogram, `auto`, no start",
        "lmfit with starts",
        4,
        lambda: sf.fit(" + ".join(["gaussian"] * 6 + ["linear"]), x, y),
        lambda: model.fit(y, start, x=x),
        lambda fit: np.std(fit.residuals(x, y)),
        lambda fit: np.std(fit.residual),
    )


def _races():
    yield HEADING
    yield run_race(_voigt_race())
    if CHROMATOGRAM.exists():
        yield run_race(_chromatogram_race())


def _large():
    rng, wave = np.random.default_rng(0), np.sin(X) + _noise(0.05)
    centers = np.linspace(0.3, 9.7, 30) + rng.uniform(-0.05, 0.05, 30)
    comb = np.exp(-0.5 * ((X[:, None] - centers) / rng.uniform(0.03, 0.07, 30)) ** 2)
    comb = comb @ rng.uniform(1, 3, 30) + _noise(0.05)
    yield "On 1,000 points, `auto`", "Time", "Target"
    for name, model, y, target in (
        (
            "`Fourier(200)`",
            sf.Fourier(200, 10.01),
            np.sin(2 * np.pi * X / 10.01) + _noise(0.05),
            "1 s",
        ),
        ("`Rational(20, 20)`", sf.Rational(20, 20), wave, "1 s"),
        ("30 Gaussians", " + ".join(["gaussian"] * 30), comb, "5 s"),
        ("the same by `peaks`, with no count", "peaks", comb, ""),
        ("`spline`", "spline", wave, ""),
        ("`segmented`", "segmented", abs(X - 3) + _noise(0.05), ""),
    ):
        with warnings.catch_warnings(action="ignore", category=sf.FitWarning):
            sf.fit(model, X, y)
            seconds = best_time(lambda model=model, y=y: sf.fit(model, X, y))
        yield name, duration(seconds), target


def _counts():
    yield "Spectra", "Count right", "Areas covered"
    for name, seeds, settings in (
        ("2 to 8 peaks", SEEDS, {}),
        ("the same, with spikes on 3% of the points", SEEDS[:50], {"outliers": 0.03}),
        ("no peaks", SEEDS, {"count": 0}),
    ):
        right, covered = spectra.score(seeds, **settings)
        yield name, f"{right:.1%}", "" if np.isnan(covered) else f"{covered:.1%}"


def tables():
    yield "Peaks: speed", _races()
    yield "Large models", _large()
    yield '`Peaks("voigt")` on random spectra', _counts()
