"""How often the intervals of derived values, inverses and bands hold the truth, under `auto`."""

import warnings

import numpy as np

import steadfit as sf

SCENES = 500
RATE, NOISE = 0.5, 0.15


def decay(x):
    return 8 * np.exp(-RATE * x) + 1


def coverage(points, outliers, scenes=SCENES):
    """The share of scenes in which each kind of interval holds the truth."""
    x, hits = np.linspace(0, 10, points), []
    for seed in range(scenes):
        rng = np.random.default_rng(seed)
        y = decay(x) + rng.normal(0, NOISE, points)
        spoilt = rng.choice(points, round(outliers * points), replace=False)
        y[spoilt] += rng.uniform(2, 6, spoilt.size)
        reading = decay(2.0) + rng.normal(0, NOISE)
        with warnings.catch_warnings(action="ignore", category=sf.FitWarning):
            fit = sf.fit("exponential", x, y)
        checks = (
            (fit.derive("log(2)/rate").interval(), np.log(2) / RATE),
            (fit.invert(decay(2.0)).interval(), 2.0),
            (fit.invert(reading, kind="prediction").interval(), 2.0),
            (fit.band(2.0), decay(2.0)),
            (fit.band(2.0, kind="prediction"), reading),
        )
        hits.append([lower <= truth <= upper for (lower, upper), truth in checks])
    return np.mean(hits, axis=0)


def _rows():
    yield "Points", "Outliers", "Half-life", "x at a level", "x at a reading", "Band", "Prediction"
    for points, outliers in ((12, 0), (100, 0), (100, 0.2)):
        shares = coverage(points, outliers)
        yield str(points), f"{outliers:.0%}", *(f"{share:.1%}" for share in shares)


def tables():
    yield "Coverage of 95% intervals, for an exponential decay", _rows()
