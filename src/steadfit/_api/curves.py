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
from steadfit.models.curves.peaks import Peaks
from steadfit.models.curves.polynomial import Polynomial
from steadfit.models.curves.rational import Rational
from steadfit.models.curves.segmented import Segmented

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
    "Peaks",
    "Polynomial",
    "Power",
    "PseudoVoigt",
    "Rational",
    "Segmented",
    "Sine",
    "SkewedGaussian",
    "Spline",
    "Sum",
    "Voigt",
]
