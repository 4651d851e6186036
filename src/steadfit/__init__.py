"""Fit curves and shapes to noisy data: any model, any method, no threshold.

>>> import steadfit as sf
>>> fit = sf.fit("linear", [0, 1, 2, 3], [1, 3, 5, 7])
>>> fit.params
{'intercept': 1.0, 'slope': 2.0}
"""

import ast
import functools
import importlib.resources
import types
from typing import TYPE_CHECKING, Any

from steadfit.runtime import forking  # noqa: F401

if TYPE_CHECKING:
    from steadfit._api import *  # noqa: F403

__version__ = "0.2.0"


@functools.cache
def _homes() -> dict[str, str]:
    """The module that `_api` takes each public name from."""
    files = importlib.resources.files(__name__).joinpath("_api").iterdir()
    source = b"".join(file.read_bytes() for file in files if not file.name.startswith(("_", ".")))
    imports = [node for node in ast.parse(source).body if isinstance(node, ast.ImportFrom)]
    return {alias.name: str(node.module) for node in imports for alias in node.names}


def _hide_annotations(function: Any) -> None:
    """Let `help` open with the arguments' names. NumPy's types, spelt out, would fill a screen."""
    import inspect

    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    function.__signature__ = inspect.Signature(parameters)


def __getattr__(name: str) -> Any:
    # Each name is imported on first use: `--help` does not wait for Numba, nor `fit` for `detect`.
    if name == "__all__":
        return sorted(_homes())
    if name not in _homes():
        raise AttributeError(f"module 'steadfit' has no attribute {name!r}")
    value = getattr(importlib.import_module(_homes()[name]), name)
    if isinstance(value, types.FunctionType):
        _hide_annotations(value)
    return globals().setdefault(name, value)


def __dir__() -> list[str]:
    return sorted(_homes())
