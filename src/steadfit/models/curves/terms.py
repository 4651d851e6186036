"""The named curves as terms of a sum, without the constant that they share.

A term has as many parameters of its own as public ones, in the same places. Its own are chosen so
that the fit is well conditioned wherever x lies, and as many as possible enter linearly.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from steadfit.models import guesses
from steadfit.models.family import Parameter
from steadfit.models.guesses import CENTER, DOSE, EXPONENT, FREQUENCY, LINEAR, WIDTH


class Place(NamedTuple):
    """Symbols for x, the low end and the middle of the data, and an exponential's origin."""

    x: Any
    low: Any
    middle: Any
    origin: Any


class Built(NamedTuple):
    """A term's value, its public values, and what it adds to the public constant."""

    value: Any
    public: Sequence[Any]
    shift: Any = 0.0


class Term(NamedTuple):
    """A kind of term. `formula` is in its public names, with `{x}` for the variable."""

    formula: str
    parameters: tuple[Parameter, ...]
    roles: tuple[int, ...]
    build: Callable[..., Built]
    order: int = 1  # the public value by which like terms are numbered


def _gaussian(at: Place, height: Any, center: Any, width: Any) -> Built:
    u = (at.x - center) / width
    return Built(height * np.exp(-0.5 * (u * u)), (height, center, abs(width)))


def _lorentzian(at: Place, height: Any, center: Any, width: Any) -> Built:
    u = (at.x - center) / width
    return Built(height / (1.0 + u * u), (height, center, abs(width)))


def _exponential(at: Place, first: Any, rate: Any) -> Built:
    amplitude = first * np.exp(rate * (at.low - at.origin))
    return Built(first * np.exp(-rate * (at.x - at.low)), (amplitude, rate))


def _power(at: Place, central: Any, exponent: Any) -> Built:
    value = central * np.exp(exponent * np.log(at.x / at.middle))
    return Built(value, (central / at.middle**exponent, exponent))


def _step(rise: Any, midpoint: Any, slope: Any, distance: Any) -> Built:
    """A negative rise is published as a positive one the other way round."""
    sign = 1.0 - 2.0 * (rise < 0.0)
    value = rise / (1.0 + np.exp(-slope * distance))
    return Built(value, (sign * rise, midpoint, sign * slope), 0.5 * (1.0 - sign) * rise)


def _logistic(at: Place, rise: Any, midpoint: Any, slope: Any) -> Built:
    return _step(rise, midpoint, slope, at.x - midpoint)


def _hill(at: Place, rise: Any, dose: Any, slope: Any) -> Built:
    return _step(rise, np.exp(dose), slope, np.log(at.x) - dose)


def _sine(at: Place, of_sine: Any, frequency: Any, of_cosine: Any) -> Built:
    angle, sign = math.tau * frequency * (at.x - at.middle), 1.0 - 2.0 * (frequency < 0.0)
    turns = np.arctan2(of_cosine, sign * of_sine) / math.tau - sign * frequency * at.middle
    public = (
        np.hypot(of_sine, of_cosine),
        sign * frequency,
        math.tau * (turns - np.floor(turns + 0.5)),
    )
    return Built(of_sine * np.sin(angle) + of_cosine * np.cos(angle), public)


def _powers(at: Place, *own: Any) -> Built:
    value, coefficients = 0.0, [0.0] * (len(own) + 1)
    for degree, factor in enumerate(own, 1):
        value += factor * (at.x - at.middle) ** degree
        for k in range(degree + 1):
            moved = factor * (-at.middle) ** (degree - k) if k < degree else factor
            coefficients[k] += math.comb(degree, k) * moved
    return Built(value, coefficients[1:], coefficients[0])


def polynomial_term(degree: int) -> Term:
    """Powers of x from the first up. The constant is published in front of them, as coef[0]."""
    formula = " + ".join(f"coef[{k}] * {{x}}" + f"^{k}" * (k > 1) for k in range(1, degree + 1))
    return Term(formula, (Parameter("coef", degree),), (LINEAR,) * degree, _powers, 0)


def _named(*names: str) -> tuple[Parameter, ...]:
    """Parameters, of which those marked + are positive."""
    return tuple(Parameter(name.lstrip("+"), is_positive=name[0] == "+") for name in names)


_PEAK = _named("height", "center", "+width"), (LINEAR, CENTER, WIDTH)
TERMS = {
    "gaussian": Term("height * exp(-(({x} - center) / width)^2 / 2)", *_PEAK, _gaussian),
    "lorentzian": Term("height / (1 + (({x} - center) / width)^2)", *_PEAK, _lorentzian),
    "exponential": Term(
        "amplitude * exp(-rate * {from_origin})",
        _named("amplitude", "rate"),
        (LINEAR, guesses.RATE),
        _exponential,
    ),
    "power": Term(
        "amplitude * {x}^exponent", _named("amplitude", "exponent"), (LINEAR, EXPONENT), _power
    ),
    "logistic": Term(
        "height / (1 + exp(-slope * ({x} - midpoint)))",
        _named("+height", "midpoint", "slope"),
        (LINEAR, CENTER, guesses.STEEPNESS),
        _logistic,
    ),
    "hill": Term(
        "height / (1 + (midpoint / {x})^slope)",
        _named("+height", "+midpoint", "slope"),
        (LINEAR, DOSE, EXPONENT),
        _hill,
    ),
    "sine": Term(
        "amplitude * sin(2 * pi * frequency * {x} + phase)",
        _named("+amplitude", "+frequency", "phase"),
        (LINEAR, FREQUENCY, LINEAR),
        _sine,
    ),
    "linear": Term("slope * {x}", _named("slope"), (LINEAR,), _powers, 0),
}
