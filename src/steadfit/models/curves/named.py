"""The named curves that users hold. One that is built with values also starts a fit there."""

import dataclasses
from typing import Any, ClassVar

from steadfit.models.curve import check_one_column
from steadfit.models.curves.formula import Expression, ValuesByName
from steadfit.models.curves.nonlinear import Nonlinear
from steadfit.models.curves.sums import sum_family

_UNSET: Any = None


class _Named(Expression):
    name: ClassVar[str]

    def _family(self, columns: int) -> Nonlinear:
        check_one_column(self.name, columns)
        return sum_family((self.name,), getattr(self, "origin", None))


@dataclasses.dataclass(frozen=True, eq=False)
class Gaussian(_Named):
    """height * exp(-((x - center) / width)^2 / 2) + offset. The width is a standard deviation.

    Examples
    --------
    >>> Gaussian(height=5, center=550, width=8, offset=1).predict([550])
    array([6.])
    """

    name = "gaussian"
    height: float = _UNSET
    center: float = _UNSET
    width: float = _UNSET
    offset: float = _UNSET


@dataclasses.dataclass(frozen=True, eq=False)
class Lorentzian(_Named):
    """height / (1 + ((x - center) / width)^2) + offset. The width is half that at half height."""

    name = "lorentzian"
    height: float = _UNSET
    center: float = _UNSET
    width: float = _UNSET
    offset: float = _UNSET


@dataclasses.dataclass(frozen=True, eq=False)
class Exponential(_Named):
    """amplitude * exp(-rate * (x - origin)) + offset.

    `origin` is not fitted. If it is left out, a fit takes 0, or the least x where 0 would overflow.
    """

    name = "exponential"
    amplitude: float = _UNSET
    rate: float = _UNSET
    offset: float = _UNSET
    origin: float = _UNSET


@dataclasses.dataclass(frozen=True, eq=False)
class Power(_Named):
    """amplitude * x^exponent."""

    name = "power"
    amplitude: float = _UNSET
    exponent: float = _UNSET


@dataclasses.dataclass(frozen=True, eq=False)
class Logistic(_Named):
    """bottom + (top - bottom) / (1 + exp(-slope * (x - midpoint))), with top >= bottom."""

    name = "logistic"
    bottom: float = _UNSET
    top: float = _UNSET
    midpoint: float = _UNSET
    slope: float = _UNSET


@dataclasses.dataclass(frozen=True, eq=False)
class Hill(_Named):
    """bottom + (top - bottom) / (1 + (midpoint / x)^slope), with top >= bottom."""

    name = "hill"
    bottom: float = _UNSET
    top: float = _UNSET
    midpoint: float = _UNSET
    slope: float = _UNSET


@dataclasses.dataclass(frozen=True, eq=False)
class Sine(_Named):
    """amplitude * sin(2 pi frequency x + phase) + offset, with the phase from -pi to pi."""

    name = "sine"
    amplitude: float = _UNSET
    frequency: float = _UNSET
    phase: float = _UNSET
    offset: float = _UNSET


@dataclasses.dataclass(frozen=True, eq=False)
class Sum(ValuesByName):
    """Named curves joined by +, such as "gaussian + gaussian + linear"."""

    terms: str
    params: dict[str, Any] = dataclasses.field(default_factory=dict)
    origin: float = _UNSET

    def _family(self, columns: int) -> Nonlinear:
        check_one_column(self.terms, columns)
        return sum_family(tuple(name.strip() for name in self.terms.split("+")), self.origin)


NAMED: dict[str, Any] = {kind.name: kind for kind in _Named.__subclasses__()}
