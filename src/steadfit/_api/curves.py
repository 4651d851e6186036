"""Curves."""

from steadfit.models.curves.basis import Basis
from steadfit.models.curves.formula import Formula
from steadfit.models.curves.fourier import Fourier
from steadfit.models.curves.function import Function
from steadfit.models.curves.linear import Linear
from steadfit.models.curves.named import (
    EMG,
    DampedSine,
    Exponential,
    Gaussian,
    Hill,
    Logistic,
    Lorentzian,
    MichaelisMenten,
    Power,
    PseudoVoigt,
    Sine,
    SkewedGaussian,
    Spline,
    Sum,
    Voigt,
)
from steadfit.models.curves.polynomial import Polynomial
from steadfit.models.curves.rational import Rational

__all__ = [
    "EMG",
    "Basis",
    "DampedSine",
    "Exponential",
    "Formula",
    "Fourier",
    "Function",
    "Gaussian",
    "Hill",
    "Linear",
    "Logistic",
    "Lorentzian",
    "MichaelisMenten",
    "Polynomial",
    "Power",
    "PseudoVoigt",
    "Rational",
    "Sine",
    "SkewedGaussian",
    "Spline",
    "Sum",
    "Voigt",
]
