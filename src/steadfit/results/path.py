"""The result of `penalty_path`."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.io.notes import printable
from steadfit.io.table import unique_names
from steadfit.models.family import Family

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath:
    """A curve's parameters at each strength of a penalty, from strong to weak.

    Attributes
    ----------
    varied : {"l1", "l2"}
    l1, l2 : ndarray
        The penalties at each step.
    cv_error, cv_stderr : ndarray
        The weighted mean square of held-out residuals, and its standard error over the folds.
    """

    varied: str
    l1: Floats
    l2: Floats
    cv_error: Floats
    cv_stderr: Floats
    _family: Family
    _values: Floats
    _spared: int | None
    _names: tuple[str, ...]  # of the columns, y last

    def __post_init__(self) -> None:
        for array in (self.l1, self.l2, self.cv_error, self.cv_stderr, self._values):
            array.flags.writeable = False

    def __len__(self) -> int:
        return len(self._values)

    @property
    def penalties(self) -> Floats:
        """The values of the penalty that varies."""
        return self.l1 if self.varied == "l1" else self.l2

    @property
    def best(self) -> float:
        """The one that predicts held-out rows best."""
        return float(self.penalties[np.argmin(self.cv_error)])

    @property
    def params(self) -> dict[str, Floats]:
        """The parameters by name, with a row for each step."""
        return {name: self._values[:, place] for name, place in self._family.places.items()}

    @property
    def n_nonzero(self) -> Any:
        """How many penalised values are not zero, at each step."""
        spared = [] if self._spared is None else [self._spared]
        return np.count_nonzero(np.delete(self._values, spared, axis=1), axis=1)

    def to_frame(self) -> "pl.DataFrame":
        """A table with a row for each step."""
        import polars as pl

        facts = "l1", "l2", "cv_error", "cv_stderr", "n_nonzero"
        columns = [*(getattr(self, name) for name in facts), *self._values.T]
        names = unique_names([*facts, *self._family.value_names])
        return pl.DataFrame(dict(zip(names, columns, strict=True)))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the parameters against the penalty and, unless given axes, the held-out error."""
        from steadfit.plot.path import plot_path

        return plot_path(self, ax)

    def __repr__(self) -> str:
        first, last, k = *self.penalties[[0, -1]], np.argmin(self.cv_error)
        return (
            f"{printable(self._family.name)} at {len(self)} values of {self.varied}, "
            f"from {first:.3g} to {last:.3g}\n"
            f"best by cross-validation: {self.varied} = {self.best:.3g}, "
            f"with {self.n_nonzero[k]} penalised values that are not zero"
        )
