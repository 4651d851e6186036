"""A fit as one row of a table."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from steadfit.io.table import unique_names
from steadfit.results.fit import Fit
from steadfit.results.supplements import keyed_by


class Estimate(NamedTuple):
    """A named value with its standard error and its 95% interval."""

    name: str
    value: float
    stderr: float
    lower: float
    upper: float


def shown_names(fit: Fit) -> tuple[str, ...]:
    """`param_names`; but the slopes of several named columns go by their columns' names."""
    if fit._family.name != "linear" or not len(fit._names) == len(fit.param_names) > 2:
        return fit.param_names
    return tuple(unique_names([fit.param_names[0], *fit._names[:-1]]))


def estimates(fit: Fit) -> list[Estimate]:
    """The parameters' values, in the order of `param_names`."""
    limits = fit._interval_ends(0.95, None)
    numbers = (array.tolist() for array in (fit._part("values"), fit._part("errors"), *limits))
    return [Estimate(*row) for row in zip(shown_names(fit), *numbers, strict=True)]


def estimate_cells(found: Sequence[Estimate]) -> Iterator[tuple[str, float]]:
    """Each value, its error and its limits, under their column names."""
    for name, *numbers in found:
        labels = (name + suffix for suffix in ("", "_stderr", "_lower", "_upper"))
        yield from zip(labels, numbers, strict=True)


def as_record(fit: Fit, further: Sequence[Estimate] = ()) -> dict[str, Any]:
    """The model, each value with its error and interval, the counts and the noise."""
    cells: list[tuple[str, Any]] = [("model", fit._family.name), ("method", fit.method.name)]
    cells += estimate_cells([*estimates(fit), *further])
    facts = "n", "n_inliers", "n_skipped", "scale", "rmse", "form_error", "r2", "chi_square"
    cells += [(name, getattr(fit, name)) for name in facts if getattr(fit, name) is not None]
    if fit.r2 is not None:
        cells += [("aic", fit.aic), ("bic", fit.bic)]
    cells += keyed_by("cells", fit).items()
    cells.append(("warnings", " ".join(fit.warnings) or None))
    # A formula may have a parameter called n or scale.
    return dict(zip(unique_names(name for name, _ in cells), (v for _, v in cells), strict=True))
