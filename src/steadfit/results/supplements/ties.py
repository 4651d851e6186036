"""The ties of a fit: the parameters that `fixed` gave as formulas."""

from typing import Any

from steadfit.io.notes import printable
from steadfit.results.fit import Fit


def facts(fit: Fit) -> list[tuple[str, str]]:
    """A line for each tie."""
    ties = fit._details.get("ties", {})
    return [("tied", printable(f"{name} = {text}")) for name, text in ties.items()]


def document(fit: Fit) -> dict[str, Any]:
    """The formulas by parameter name."""
    return {"ties": fit._details["ties"]} if "ties" in fit._details else {}
