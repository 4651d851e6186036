"""The public names, which `steadfit` offers as its own."""

from steadfit.errors import FitError, FitWarning, InputError
from steadfit.fitting import fit
from steadfit.methods.choices import (
    Cauchy,
    Hough,
    Huber,
    LeastSquares,
    Ransac,
    Tukey,
    ransac_trials,
)
from steadfit.methods.limits import Within
from steadfit.models.circle import Circle
from steadfit.models.line import Line
from steadfit.models.linear import Linear
from steadfit.models.plane import Plane
from steadfit.models.polynomial import Polynomial
from steadfit.models.shape import Shape
from steadfit.results.fit import Fit

__all__ = [
    "Cauchy",
    "Circle",
    "Fit",
    "FitError",
    "FitWarning",
    "Hough",
    "Huber",
    "InputError",
    "LeastSquares",
    "Line",
    "Linear",
    "Plane",
    "Polynomial",
    "Ransac",
    "Shape",
    "Tukey",
    "Within",
    "fit",
    "ransac_trials",
]
