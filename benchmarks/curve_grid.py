"""Every curve under every method, at three sizes and in several layouts, beside its peer.

Nonlinear curves start 10% from the truth on both sides. Robust peers are told the noise.
"""

import contextlib
import itertools
import warnings

import numpy as np
from scipy.optimize import curve_fit
from sklearn.linear_model import HuberRegressor, RANSACRegressor

import steadfit as sf
from benchmarks.timing import best_time, duration

METHODS = "lsq", "huber", "cauchy", "tukey", "ransac", "auto"
SIZES = 30, 3000, 1_000_000
NOISE = 0.03
SECONDS = 0.05


def _peak(x, height, center, width):
    return height * np.exp(-0.5 * ((x - center) / width) ** 2)


def _harmonics(x):
    return np.column_stack([x**0, *(f(k * x) for k in (1, 2) for f in (np.cos, np.sin))])


# A linear model's columns, or a nonlinear one's function; then the true values.
LINEAR = {
    "linear": (lambda x: np.vander(x, 2, True), (1, 0.5)),
    "poly3": (lambda x: np.vander(x, 4, True), (1, 1, -0.3, 0.02)),
    sf.Fourier(2, 2 * np.pi): (_harmonics, (1, 1, 0.5, -0.3, 0.2)),
}
NONLINEAR = {
    "gaussian": (lambda x, h, c, w, o: _peak(x, h, c, w) + o, (3, 4, 0.9, 1)),
    "lorentzian": (lambda x, h, c, w, o: h / (1 + ((x - c) / w) ** 2) + o, (3, 6, 0.8, 1)),
    "exponential": (lambda x, a, k, o: a * np.exp(-k * x) + o, (4, 0.6, 1)),
    "power": (lambda x, a, p: a * x**p, (0.7, 0.75)),
    "logistic": (lambda x, b, t, m, s: b + (t - b) / (1 + np.exp(-s * (x - m))), (1, 4, 5, 1.5)),
    "hill": (lambda x, b, t, m, s: b + (t - b) / (1 + (m / x) ** s), (1, 4, 3, 2.5)),
    "sine": (lambda x, a, f, p, o: a * np.sin(2 * np.pi * f * x + p) + o, (2, 0.2, 1, 3)),
    "gaussian + linear": (
        lambda x, h, c, w, a, b: _peak(x, h, c, w) + a + b * x,
        (3, 4, 0.9, 1, 0.1),
    ),
    "rational1_1": (lambda x, a, b, c: (a + b * x) / (1 + c * x), (0.5, 3, 0.6)),
    "top*x/(half + x)": (lambda x, top, half: top * x / (half + x), (5, 2)),
}


def _data(model, size, has_outliers):
    rng = np.random.default_rng(size)
    x = rng.uniform(0.2, 10, size)
    function, truth = LINEAR.get(model) or NONLINEAR[model]
    y = (function(x) @ truth if model in LINEAR else function(x, *truth)) + rng.normal(
        0, NOISE, size
    )
    y[::10] += rng.uniform(-3, 3, len(y[::10])) * has_outliers
    return x, y


def _layouts(x, y):
    order = x.argsort()
    yield (x, y), {}
    yield (x[order], y[order]), {}
    yield (x.astype(np.float32), y.astype(np.float32)), {}
    yield tuple(np.column_stack([x, y, x, y, x]).T[:2]), {}
    yield (x, y), {"weights": 1 + x / 10}


def _lstsq_with_errors(columns, y):
    values, squares, *_ = np.linalg.lstsq(columns, y)
    return values, np.linalg.inv(columns.T @ columns) * squares / (len(y) - len(values))


def _peer(model, method, x, y):
    """The call that does the same job elsewhere, or None. `auto` races the robust loss."""
    loss = {"lsq": "linear", "huber": "huber"}.get(method, "cauchy")
    if model in LINEAR:
        columns, truth = LINEAR[model]
        if method == "lsq":
            return lambda: _lstsq_with_errors(columns(x), y)
        if method == "huber":
            return lambda: HuberRegressor(alpha=0, fit_intercept=False).fit(columns(x), y)
        if method in ("ransac", "auto"):
            ransac = RANSACRegressor(residual_threshold=3 * NOISE, random_state=0)
            return lambda: ransac.fit(columns(x)[:, 1:], y)

        def function(x, *values):
            return columns(x) @ values
    else:
        function, truth = NONLINEAR[model]
    settings = {} if method == "lsq" else {"method": "trf", "loss": loss, "f_scale": 2 * NOISE}
    return lambda: curve_fit(function, x, y, 1.1 * np.array(truth), **settings)


def _time(model, data, **options):
    def call():
        with contextlib.suppress(sf.FitError):
            sf.fit(model, *data, **options)

    return min(best_time(call, 0), best_time(call, SECONDS))


def _start(model, x, y):
    if model in LINEAR:
        return None
    names = [
        name for name in sf.fit(model, x[:300], y[:300]).param_names if name != "denominator[0]"
    ]
    return dict(zip(names, (1.1 * value for value in NONLINEAR[model][1]), strict=True))


def _grid(size, has_peers=True):
    yield "Curve", *METHODS
    for model in (*LINEAR, *NONLINEAR):
        cells = []
        for method in METHODS:
            x, y = _data(model, size, method != "lsq")
            options = {"method": method, "start": _start(model, x, y)}
            ours = max(_time(model, data, **options, **more) for data, more in _layouts(x, y))
            is_raced = has_peers and (size < 100_000 or method in ("lsq", "huber"))
            theirs = best_time(_peer(model, method, x, y), SECONDS) if is_raced else None
            cells.append(duration(ours) + (f", {theirs / ours:.1f}x" if theirs else ""))
        yield model if isinstance(model, str) else "fourier2", *cells
    if size > 100_000:
        yield "one pass: `x @ y`", duration(best_time(lambda: x @ y, SECONDS)), *[""] * 5


def _hopeless():
    yield "Points", "Slowest case", "Time"
    models = *LINEAR, *NONLINEAR, "gaussian + gaussian + linear", "a*exp(-k*x)*cos(w*x + p) + c"
    models += "poly4", "poly5", "poly7", "poly20"
    for size in SIZES[:2]:
        data = np.random.default_rng(0).uniform(0.1, 1, (2, size))
        cases = itertools.product(models, METHODS)
        took, case = max((_time(m, data, method=how), f"`{m}`, `{how}`") for m, how in cases)
        yield f"{size:,}", case, duration(took)


def tables():
    with warnings.catch_warnings(action="ignore"):
        for size in SIZES:
            yield f"{size:,} points: our slowest layout, and its ratio to the peer", _grid(size)
        yield "Uniform noise, with no structure", _hopeless()
