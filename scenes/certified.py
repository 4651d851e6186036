"""NIST's linear reference sets, and the digits that a fit gets right."""

import re

import numpy as np

import steadfit as sf
from scenes.reference import NIST

FOLDER = NIST / "linear"
NAMES = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"] + [
    f"Wampler{k}" for k in range(1, 6)
]
MOST_DIGITS = 15  # that NIST certifies


def load(name, folder=FOLDER):
    """x, y, the certified values and their errors."""
    lines = (folder / f"{name}.dat").read_text().splitlines()
    certified = [
        line.split()[1:] for line in lines[:60] if re.match(r"\s*B\d+\s+\S+\s+\S+\s*$", line)
    ]
    y, *x = np.loadtxt(lines[60:]).T
    return np.squeeze(np.transpose(x)), y, *np.array(certified, float).T


def digits(found, certified):
    """NIST's log relative error of the worst value: the absolute error where it is zero."""
    error = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(error.max(), 10.0**-MOST_DIGITS))


def our_digits(x, y, values, errors, method="lsq"):
    """Of the values, and of their errors."""
    size = len(values)
    model = "linear" if x.ndim > 1 or size <= 2 else sf.Polynomial(size - 1)
    fit = sf.fit(model, x, y, method=method, fixed={"intercept": 0} if size == 1 else None)
    found = (np.hstack([*part.values()])[-size:] for part in (fit.params, fit.stderr))
    return tuple(map(digits, found, (values, errors)))
