"""How a fit's intervals were found, where that is not by its standard errors."""

from typing import Any

from steadfit.results.fit import Fit

_WORDS = {"profile": "by the profile likelihood", "bootstrap": "by the bootstrap"}


def _method(fit: Fit) -> str:
    return vars(fit).get("_written_interval") or fit._usual_interval


def facts(fit: Fit) -> list[tuple[str, str]]:
    """A line that names the method."""
    return [("intervals", _WORDS[_method(fit)])] if _method(fit) in _WORDS else []


def document(fit: Fit) -> dict[str, Any]:
    """The method's name."""
    return {"interval_method": _method(fit)}
