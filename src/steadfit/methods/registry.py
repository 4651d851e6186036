"""The methods by name."""

from typing import Any

from steadfit.errors import InputError, suggestion
from steadfit.methods.choices import Auto, Cauchy, Hough, Huber, LeastSquares, Method, Ransac, Tukey

METHODS = {
    method.name: method for method in (Auto, LeastSquares, Huber, Cauchy, Tukey, Ransac, Hough)
}


def resolve_method(method: Any) -> Method:
    """The method object for a name, a class or an object."""
    if isinstance(method, Method):
        return method
    name = method.strip().casefold() if isinstance(method, str) else getattr(method, "name", None)
    if name not in METHODS:
        hint = suggestion(str(method), METHODS)
        raise InputError(
            f"There is no method {method!r}.{hint} The methods are {', '.join(METHODS)}."
        )
    return METHODS[name]()
