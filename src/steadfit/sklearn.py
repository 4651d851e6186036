"""A scikit-learn estimator, for pipelines and searches. It needs the extra `steadfit[sklearn]`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steadfit.api.fit import fit
from steadfit.data.arrays import Floats

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "steadfit.sklearn needs scikit-learn 1.6 or later: pip install 'steadfit[sklearn]'"
    ) from error

_FLOATS = np.float64, np.float32


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """`steadfit.fit` for a curve, as a scikit-learn regressor.

    Parameters
    ----------
    model, method, l1, l2, sigma, x_sigma, start, fixed, bounds, seed, threads
        As for `steadfit.fit`. `sigma` and `x_sigma` hold for all rows alike.

    Attributes
    ----------
    fit_ : Fit
        The whole result, with errors, bands and plots.
    inlier_mask_ : ndarray of bool
    coef_, intercept_ : ndarray, float
        For the model "linear".

    Examples
    --------
    >>> regressor = Regressor().fit([[0], [1], [2], [3], [4], [5]], [1, 3, 5, 70, 9, 11])
    >>> regressor.predict([[10]]).round(9)
    array([21.])
    """

    def __init__(
        self,
        model: Any = "linear",
        *,
        method: Any = "auto",
        l1: float | str | None = None,
        l2: float | str | None = None,
        sigma: float | str | None = None,
        x_sigma: ArrayLike | None = None,
        start: dict[str, Any] | None = None,
        fixed: dict[str, Any] | None = None,
        bounds: dict[str, Any] | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.model, self.method, self.l1, self.l2 = model, method, l1, l2
        self.sigma, self.x_sigma = sigma, x_sigma
        self.start, self.fixed, self.bounds = start, fixed, bounds
        self.seed, self.threads = seed, threads

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the curve. As elsewhere in scikit-learn, a missing value is an error."""
        X, y = validate_data(self, X, y, dtype=_FLOATS, y_numeric=True, ensure_min_samples=2)
        if sample_weight is not None and not np.asarray(sample_weight).any():
            raise ValueError("Every sample weight is zero, which leaves nothing to fit.")
        options = self.get_params(deep=False)
        self.fit_ = fit(options.pop("model"), X, y, weights=sample_weight, **options)
        self.inlier_mask_ = self.fit_.inliers
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The curve's value at each row."""
        check_is_fitted(self)
        return self.fit_.predict(validate_data(self, X, dtype=_FLOATS, reset=False))

    def _linear(self, name: str) -> Any:
        check_is_fitted(self)
        if self.fit_._family.name != "linear":
            raise AttributeError('Only "linear" has coef_ and intercept_. Use fit_.params.')
        return self.fit_.params[name]

    @property
    def coef_(self) -> Floats:
        """The slope for each column."""
        return np.atleast_1d(self._linear("slope"))

    @property
    def intercept_(self) -> float:
        """The constant term."""
        return self._linear("intercept")
