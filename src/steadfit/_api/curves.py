"""Curves."""

from steadfit.models.curves.basis import Basis
from steadfit.models.curves.formula import Formula
from steadfit.models.curves.fourier import Fourier
from steadfit.models.curves.function import Function
from steadfit.models.curves.linear import Linear
from steadfit.models.curves.named import (
    Exponential,
    Gaussian,
    Hill,
    Logistic,
    Lorentzian,
    Power,
    Sine,
    Sum,
)
from steadfit.models.curves.polynomial import Polynomial
from steadfit.models.curves.rational import Rational

__all__ = [
    "Basis",
    "Exponential",
    "Formula",
    "Fourier",
    "Function",
    "Gaussian",
    "Hill",
    "Linear",
    "Logistic",
    "Lorentzian",
    "Polynomial",
    "Power",
    "Rational",
    "Sine",
    "Sum",
]
