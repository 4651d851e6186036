"""--derive, --predict and --invert: further values from a fit."""

import warnings
from typing import Any

import numpy as np

from steadfit.cli.flags import Asking
from steadfit.cli.parsing import number
from steadfit.data.arrays import Floats
from steadfit.errors import InputError
from steadfit.io.dates import read_dates
from steadfit.results.fit import Fit
from steadfit.results.intervals import check_interval_method
from steadfit.results.records import Estimate
from steadfit.results.summary import column_names


def _estimate(name: str, *numbers: Any) -> Estimate:
    return Estimate(name, *(float(np.ravel(value)[0]) for value in numbers))


def derived(fit: Fit, text: str) -> Estimate:
    """The value of NAME=EXPR, or of EXPR."""
    found = fit.derive(text)
    return _estimate(found.name, found.value, found.stderr, *found.interval())


def _places(fit: Fit, text: str) -> list[tuple[str, Floats]]:
    """Each x in a list such as 1,2.5 or, for several columns, the one row that the list is."""
    parts = [part.strip() for part in text.split(",")]
    dates, unclear = read_dates(parts, None)
    if unclear:
        raise InputError(f"--predict {unclear} is ambiguous. Write a date as 2025-04-03.")
    values = [dates[part] if part in dates else number(part, "--predict") for part in parts]
    if fit._family.kernels.dims > 2:
        return [(text, np.array([values]))]
    return [(part, np.array([value])) for part, value in zip(parts, values, strict=True)]


def check_asking(asking: Asking, is_curve: bool) -> None:
    """Refuse, before any file is read, what no fit of this model can answer."""
    check_interval_method(asking.interval)
    if not is_curve and (asking.predict or asking.invert):
        raise InputError("--predict and --invert are for curves. For a shape, use --derive.")


def answers(fit: Fit, asking: Asking) -> tuple[list[Estimate], list[str]]:
    """The values asked for, and the warnings about them."""
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        found = [derived(fit, text) for text in asking.derive or ()]
        *x_names, y_name = column_names(fit)
        for text in asking.predict or ():
            for place, x in _places(fit, text):
                value, error = fit._deviation(x, "confidence")
                found.append(_estimate(f"{y_name}({place})", value, error, *fit.band(x)))
        for text in ",".join(asking.invert or ()).split(",") if asking.invert else ():
            root = fit.invert([number(text, "--invert")])  # in a list, a miss is NaN and a warning
            name = f"{x_names[0]}({y_name}={text.strip()})"
            found.append(_estimate(name, root.value, root.stderr, *root.interval()))
    return found, [str(warning.message) for warning in raised]


def as_document(found: list[Estimate]) -> dict[str, Any]:
    """The "derived" key of --json."""
    return {
        "derived": {
            name: {"value": value, "stderr": error, "interval": [lower, upper]}
            for name, value, error, lower, upper in found
        }
    }
