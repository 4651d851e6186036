"""Fit curves and shapes to noisy data: any model, any method, no threshold.

>>> import steadfit as sf
>>> fit = sf.fit("linear", [0, 1, 2, 3], [1, 3, 5, 7])
>>> fit.params
{'intercept': 1.0, 'slope': 2.0}
"""

import importlib.util
from typing import TYPE_CHECKING, Any

from steadfit import forking  # noqa: F401

if TYPE_CHECKING:
    from steadfit._api import *  # noqa: F403

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # The engine is imported on first use, so that `steadfit --help` does not wait for Numba.
    is_module = importlib.util.find_spec(f"steadfit.{name}") is not None
    if not is_module and (not name.startswith("_") or name == "__all__"):
        api = importlib.import_module("steadfit._api")
        globals().update({key: getattr(api, key) for key in (*api.__all__, "__all__")})
        if name in globals():
            return globals()[name]
    raise AttributeError(f"module 'steadfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__getattr__("__all__"))
