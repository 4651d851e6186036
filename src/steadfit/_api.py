"""The public names, which `steadfit` offers as its own."""

from steadfit.comparing import compare
from steadfit.detection import detect
from steadfit.errors import FitError, FitWarning, InputError
from steadfit.fitting import fit
from steadfit.images import Edges, edges
from steadfit.io import Table, read
from steadfit.many.fitting import fit_many
from steadfit.methods.choices import (
    Cauchy,
    Hough,
    Huber,
    LeastSquares,
    Ransac,
    Tukey,
    ransac_trials,
)
from steadfit.methods.engine.limits import Within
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
from steadfit.models.shape import Shape
from steadfit.models.shapes.circle import Circle
from steadfit.models.shapes.circle3d import Circle3d
from steadfit.models.shapes.cone import Cone
from steadfit.models.shapes.cylinder import Cylinder
from steadfit.models.shapes.ellipse import Ellipse
from steadfit.models.shapes.line import Line
from steadfit.models.shapes.line3d import Line3d
from steadfit.models.shapes.plane import Plane
from steadfit.models.shapes.sphere import Sphere
from steadfit.models.shapes.template import Template
from steadfit.paths import penalty_path
from steadfit.results.accumulator import Accumulator
from steadfit.results.comparison import Comparison
from steadfit.results.derived import Derived
from steadfit.results.detections import Detection, Detections
from steadfit.results.extent import Extent
from steadfit.results.fit import Fit
from steadfit.results.fits import Fits
from steadfit.results.path import PenaltyPath
from steadfit.systems import HomogeneousSolution, Solution, solve, solve_homogeneous

__all__ = [
    "Accumulator",
    "Basis",
    "Cauchy",
    "Circle",
    "Circle3d",
    "Comparison",
    "Cone",
    "Cylinder",
    "Derived",
    "Detection",
    "Detections",
    "Edges",
    "Ellipse",
    "Exponential",
    "Extent",
    "Fit",
    "FitError",
    "FitWarning",
    "Fits",
    "Formula",
    "Fourier",
    "Function",
    "Gaussian",
    "Hill",
    "HomogeneousSolution",
    "Hough",
    "Huber",
    "InputError",
    "LeastSquares",
    "Line",
    "Line3d",
    "Linear",
    "Logistic",
    "Lorentzian",
    "PenaltyPath",
    "Plane",
    "Polynomial",
    "Power",
    "Ransac",
    "Rational",
    "Shape",
    "Sine",
    "Solution",
    "Sphere",
    "Sum",
    "Table",
    "Template",
    "Tukey",
    "Within",
    "compare",
    "detect",
    "edges",
    "fit",
    "fit_many",
    "penalty_path",
    "ransac_trials",
    "read",
    "solve",
    "solve_homogeneous",
]
