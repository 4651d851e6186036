"""A fit as one row of a table."""

import math
from typing import Any

import numpy as np

from steadfit.results.fit import Fit


def flat_interval(fit: Fit) -> tuple[Any, Any]:
    """The lower and upper 95% limits, in the order of `param_names`."""
    spans = fit.interval().values()
    return np.hstack([span[0] for span in spans]), np.hstack([span[1] for span in spans])


def with_errors(
    name: str, value: float, error: float, lower: float, upper: float
) -> dict[str, Any]:
    """The four cells of one estimate."""
    cells = {"": value, "_stderr": error, "_lower": lower, "_upper": upper}
    return {name + suffix: float(number) for suffix, number in cells.items()}


def as_record(fit: Fit) -> dict[str, Any]:
    """The model, each value with its error and 95% interval, the counts and the noise."""
    record: dict[str, Any] = {"model": fit._family.name, "method": fit.method.name}
    estimates = fit.param_names, fit._part("values"), fit._part("errors"), *flat_interval(fit)
    for estimate in zip(*estimates, strict=True):
        record |= with_errors(*estimate)
    facts = "n", "n_inliers", "n_skipped", "scale", "rmse", "form_error" if fit.r2 is None else "r2"
    for name in (*facts, "warnings"):
        value = " ".join(fit.warnings) or None if name == "warnings" else getattr(fit, name)
        # A formula may have a parameter called n or scale.
        record[f"fit_{name}" if name in record else name] = None if value == math.inf else value
    return record
