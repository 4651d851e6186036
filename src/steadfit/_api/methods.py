"""Methods."""

from steadfit.methods.choices import (
    Cauchy,
    Hough,
    Huber,
    LeastSquares,
    Ransac,
    Tukey,
    ransac_trials,
)
from steadfit.methods.quantile import Quantile
from steadfit.methods.zones import Circumscribed, Inscribed, MinZone

__all__ = [
    "Cauchy",
    "Circumscribed",
    "Hough",
    "Huber",
    "Inscribed",
    "LeastSquares",
    "MinZone",
    "Quantile",
    "Ransac",
    "Tukey",
    "ransac_trials",
]
