"""Fitting: the entry points, their results and their errors."""

from steadfit.api.compare import compare
from steadfit.api.fit import fit
from steadfit.api.fit_many import fit_many
from steadfit.api.penalty_path import penalty_path
from steadfit.api.solve import HomogeneousSolution, Solution, solve, solve_homogeneous
from steadfit.errors import FitError, FitWarning, InputError
from steadfit.io import Table, read
from steadfit.optim.limits import Within
from steadfit.results.comparison import Comparison
from steadfit.results.derived import Derived
from steadfit.results.fit import Fit
from steadfit.results.fits import Fits
from steadfit.results.joint import JointFit
from steadfit.results.model_comparison import ModelComparison
from steadfit.results.path import PenaltyPath

__all__ = [
    "Comparison",
    "Derived",
    "Fit",
    "FitError",
    "FitWarning",
    "Fits",
    "HomogeneousSolution",
    "InputError",
    "JointFit",
    "ModelComparison",
    "PenaltyPath",
    "Solution",
    "Table",
    "Within",
    "compare",
    "fit",
    "fit_many",
    "penalty_path",
    "read",
    "solve",
    "solve_homogeneous",
]
