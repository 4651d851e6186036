"""Generated laboratory data with known answers: groups that share values, and short series."""

import numpy as np

import steadfit as sf

DECAY = "A*exp(-k*x) + c"
RATE = 0.7

#: For each named curve: its true values, and the range of x.
SHORT_SERIES = {
    "gaussian": ({"height": 3, "center": 5, "width": 1.5, "offset": 1}, 0, 10),
    "lorentzian": ({"height": 3, "center": 5, "width": 1.5, "offset": 1}, 0, 10),
    "exponential": ({"amplitude": 3, "rate": 0.4, "offset": 1}, 0, 10),
    "power": ({"amplitude": 1, "exponent": 0.6}, 0.5, 10),
    "logistic": ({"bottom": 0, "top": 3, "midpoint": 5, "slope": 1}, 0, 10),
    "hill": ({"bottom": 0, "top": 3, "midpoint": 3, "slope": 1.5}, 0.3, 20),
    "sine": ({"amplitude": 2, "frequency": 0.12, "phase": 1, "offset": 1}, 0, 10),
    "michaelis_menten": ({"vmax": 3, "km": 3}, 0.5, 10),
}


def decays(seed, groups, points=50, spread=0.0):
    """x, and y for each group, of decays with one rate. `spread` is that of the noises' logs."""
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 5, points)
    heights, levels = rng.uniform(1, 5, (groups, 1)), rng.uniform(0, 1, (groups, 1))
    noise = 0.05 * np.exp(spread * rng.normal(size=(groups, 1)))
    y = heights * np.exp(-RATE * x) + levels + noise * rng.normal(size=(groups, points))
    return x, y, heights[:, 0]


def short_series(name, seed, noise=0.25):
    """From 6 to 15 points of a named curve, and its true values."""
    truth, low, high = SHORT_SERIES[name]
    settings = {"origin": 0} if name == "exponential" else {}
    curve = getattr(sf, name.title().replace("_", ""))(**truth, **settings)
    x = np.linspace(low, high, 6 + seed % 10)
    return x, curve.predict(x) + np.random.default_rng(seed).normal(0, noise, len(x)), truth


def regression(seed, rows, columns, is_uneven=False):
    """x and y with slopes of 1, and long-tailed noise whose median is 0."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    noise = rng.standard_t(3, rows) * (np.exp(0.5 * x[:, 0]) if is_uneven else 1.0)
    return x, x.sum(axis=1) + noise
