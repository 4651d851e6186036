"""`compare`: one model and one set of data under every method."""

import inspect
import os
from collections.abc import Sequence
from typing import Any

from steadfit.api.fit import fit
from steadfit.errors import FitError, InputError
from steadfit.io import read
from steadfit.io.table import unique_names
from steadfit.methods.choices import Hough, Method
from steadfit.methods.registry import METHODS, resolve_method
from steadfit.results.comparison import Comparison


def _is_file(value: Any) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value))


def compare(
    model: Any,
    x: Any = None,
    y: Any = None,
    *,
    methods: Sequence[str | Method] | None = None,
    **options: Any,
) -> Comparison:
    """Fit the same model to the same data by each method.

    Parameters
    ----------
    model, x, y
        As for `fit`.
    methods : list of str or method objects, optional
        By default all that the model has. A name that repeats is numbered.
    **options
        Any of `fit`'s but `method`: `data`, `where`, `weights`, `fixed` and so on.

    Returns
    -------
    Comparison
        A mapping from each method's name to its `Fit`. A method that finds no fit is left out,
        and `failures` says why.

    Raises
    ------
    FitError
        If no method finds a fit.

    Examples
    --------
    >>> table = compare("linear", range(8), [1, 3, 5, 70, 9, 11, 13, 15])
    >>> round(table["lsq"].params["slope"], 2), round(table["tukey"].params["slope"], 2)
    (1.25, 2.0)
    """
    if "method" in options:
        raise InputError("compare runs several methods. List them as methods=[...], or use fit.")
    inspect.signature(fit).bind(model, x, y, **options)
    asked = [methods] if isinstance(methods, str | Method) else methods
    chosen = [resolve_method(method) for method in (METHODS if asked is None else asked)]
    if not chosen:
        raise InputError(f"methods is empty. Choose from {', '.join(METHODS)}.")
    if options.get("data") is None and _is_file(x):
        x, options["data"] = None, x
    if _is_file(options.get("data")) and hasattr(table := read(options["data"]), "names"):
        options["data"] = table  # read once
    fits, failures = {}, {}
    for name, method in zip(unique_names(m.name for m in chosen), chosen, strict=True):
        try:
            fits[name] = fit(model, x, y, method=method, **options)
        except FitError as error:
            failures[name] = str(error)
        except InputError:  # the input has passed under the other methods: there is no voting rule
            if asked is not None or not isinstance(method, Hough):
                raise
    if not fits:
        raise FitError(next(iter(failures.values())))
    return Comparison(fits, failures)
