"""What particular models and methods add to a result: one module here for each.

A module defines those of the functions below that it needs. Each takes the `Fit`, and returns
nothing (an empty list or dict) for a fit that the module does not concern.

tables(fit) -> list of tables
    Shown below the parameters. A table is a list of rows of text, of which the first is its head.
facts(fit) -> list of (label, text)
    Lines of the summary, after the noise and the residuals.
notes(fit) -> list of str
    Sentences at the end of the summary.
document(fit) -> dict
    Further keys of the JSON. They are written only: what must be read back is in `fit._details`.
cells(fit) -> dict
    Further columns of the fit's row in a table.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

from steadfit.results.fit import Fit


@functools.cache
def _functions(name: str) -> list[Callable[[Fit], Any]]:
    found = sorted(module.name for module in pkgutil.iter_modules(__path__))
    modules = [importlib.import_module(f"{__name__}.{module}") for module in found]
    return [getattr(module, name) for module in modules if hasattr(module, name)]


def listed_by(name: str, fit: Fit) -> list[Any]:
    """All that the modules' `tables`, `facts` or `notes` give for a fit."""
    return [item for function in _functions(name) for item in function(fit)]


def keyed_by(name: str, fit: Fit) -> dict[str, Any]:
    """All that the modules' `document` or `cells` give for a fit."""
    return {key: value for function in _functions(name) for key, value in function(fit).items()}
