"""Fit curves and shapes to noisy data: any model, any method, no threshold."""

from steadfit.errors import FitError, FitWarning, InputError

__all__ = ["FitError", "FitWarning", "InputError"]
