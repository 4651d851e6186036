"""Correct digits on NIST's linear reference sets, beside NumPy and scikit-learn."""

import warnings

import numpy as np

from scenes.certified import NAMES, digits, load, our_digits


def _peer_digits(x, y, values):
    from sklearn.linear_model import LinearRegression

    size = len(values)
    columns = x if x.ndim > 1 else x[:, None] ** np.arange(1, max(size, 2))
    model = LinearRegression(fit_intercept=size > 1).fit(columns, y)
    theirs = f"{digits(np.append(model.intercept_, model.coef_)[-size:], values):.1f}"
    if x.ndim > 1 or size == 1:
        return "", theirs
    with warnings.catch_warnings(action="ignore"):
        return f"{digits(np.polyfit(x, y, size - 1)[::-1], values):.1f}", theirs


def _rows():
    yield "Set", "Values (13 wanted)", "Errors (7 wanted)", "`polyfit`", "scikit-learn"
    for name in NAMES:
        x, y, values, errors = load(name)
        ours = our_digits(x, y, values, errors)
        yield name, *(f"{value:.1f}" for value in ours), *_peer_digits(x, y, values)


def tables():
    yield "NIST linear sets: correct digits of the worst parameter", _rows()
