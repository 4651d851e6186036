"""NIST's certified nonlinear regressions, as formulas."""

import re
import warnings
from typing import NamedTuple

import numpy as np

import steadfit as sf
from scenes.reference import NIST

FOLDER = NIST / "nonlinear"
_RISE, _CHWIRUT = "b1*(1-exp(-b2*x))", "exp(-b1*x)/(b2+b3*x)"
_GAUSS = "b1*exp(-b2*x) + b3*exp(-(x-b4)^2/b5^2) + b6*exp(-(x-b7)^2/b8^2)"
_LANCZOS = "b1*exp(-b2*x) + b3*exp(-b4*x) + b5*exp(-b6*x)"
_CUBICS = "(b1+b2*x+b3*x^2+b4*x^3)/(1+b5*x+b6*x^2+b7*x^3)"
FORMULAS = {
    "Bennett5": "b1*(b2+x)^(-1/b3)",
    "BoxBOD": _RISE,
    "Chwirut1": _CHWIRUT,
    "Chwirut2": _CHWIRUT,
    "DanWood": "b1*x^b2",
    "ENSO": "b1 + b2*cos(2*pi*x/12) + b3*sin(2*pi*x/12) + b5*cos(2*pi*x/b4) + b6*sin(2*pi*x/b4)"
    " + b8*cos(2*pi*x/b7) + b9*sin(2*pi*x/b7)",
    "Eckerle4": "(b1/b2)*exp(-0.5*((x-b3)/b2)^2)",
    **dict.fromkeys(("Gauss1", "Gauss2", "Gauss3"), _GAUSS),
    "Hahn1": _CUBICS,
    "Kirby2": "(b1+b2*x+b3*x^2)/(1+b4*x+b5*x^2)",
    **dict.fromkeys(("Lanczos1", "Lanczos2", "Lanczos3"), _LANCZOS),
    "MGH09": "b1*(x^2+x*b2)/(x^2+x*b3+b4)",
    "MGH10": "b1*exp(b2/(x+b3))",
    "MGH17": "b1 + b2*exp(-x*b4) + b3*exp(-x*b5)",
    "Misra1a": _RISE,
    "Misra1b": "b1*(1-(1+b2*x/2)^(-2))",
    "Misra1c": "b1*(1-(1+2*b2*x)^(-0.5))",
    "Misra1d": "b1*b2*x/(1+b2*x)",
    "Nelson": "b1 - b2*x1*exp(-b3*x2)",
    "Rat42": "b1/(1+exp(b2-b3*x))",
    "Rat43": "b1/(1+exp(b2-b3*x))^(1/b4)",
    "Roszman1": "b1 - b2*x - arctan(b3/(x-b4))/pi",
    "Thurber": _CUBICS,
}
CAP = 11  # the digits that NIST certifies


class Problem(NamedTuple):
    formula: str
    x: np.ndarray
    y: np.ndarray
    starts: list
    values: dict
    errors: dict
    squares: float


def load(name):
    text = (FOLDER / f"{name}.dat").read_text()
    rows = re.findall(r"^\s*(b\d+) =\s+(\S+)\s+(\S+)\s+(\S+)\s+(\S+)", text, re.MULTILINE)
    first, second, values, errors = ({row[0]: float(row[k]) for row in rows} for k in range(1, 5))
    squares = float(re.search(r"Residual Sum of Squares:\s+(\S+)", text)[1])
    data = np.loadtxt(text.splitlines()[60:])
    y = np.log(data[:, 0]) if name == "Nelson" else data[:, 0]
    return Problem(
        FORMULAS[name], data[:, 1:].squeeze(), y, [first, second], values, errors, squares
    )


def digits(found, certified):
    """The correct digits of the worst value."""
    worst = max(abs(found[name] / value - 1) for name, value in certified.items())
    return float(np.clip(-np.log10(max(worst, 10.0**-CAP)), 0, CAP))


def started_digits(problem, start):
    try:
        found = sf.fit(problem.formula, problem.x, problem.y, method="lsq", start=start)
    except sf.FitError:
        return 0.0
    return digits(found.params, problem.values)


def finds_minimum(problem, seed=0):
    """Whether a fit with no start reaches the certified sum of squares, or the data's rounding."""
    try:
        with warnings.catch_warnings(action="ignore", category=sf.FitWarning):
            found = sf.fit(problem.formula, problem.x, problem.y, method="lsq", seed=seed)
    except sf.FitError:
        return False
    return found.rmse**2 * found.n <= problem.squares * (1 + 1e-6) + 1e-24 * problem.y @ problem.y
