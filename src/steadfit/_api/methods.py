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

__all__ = ["Cauchy", "Hough", "Huber", "LeastSquares", "Ransac", "Tukey", "ransac_trials"]
