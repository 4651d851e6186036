"""`compare`: one set of data under every method, or under several models."""

import contextlib
import os
import warnings
from collections.abc import Sequence
from typing import Any

from steadfit.api.fit import fit
from steadfit.errors import FitError, FitWarning, InputError
from steadfit.io import read
from steadfit.io.table import unique_names
from steadfit.methods.choices import Hough, Method
from steadfit.methods.registry import METHODS, resolve_method
from steadfit.models.curve import Curve
from steadfit.models.curves.function import Function
from steadfit.models.registry import resolve
from steadfit.results.comparison import Comparison
from steadfit.results.fit import Fit
from steadfit.results.model_comparison import ModelComparison
from steadfit.results.nested import contains, f_test, free_parameters


def _is_file(value: Any) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(value))


def _model_name(model: Any) -> str:
    if isinstance(model, str):
        return model.strip()
    if isinstance(curve := resolve(model), Curve) and not isinstance(curve, Function):
        return getattr(curve, "text", None) or curve.family(1).name
    return getattr(curve, "name", None) or getattr(model, "__name__", type(model).__name__)


def _compare_models(models: Sequence[Any], x: Any, y: Any, options: dict[str, Any]) -> Comparison:
    if not models:
        raise InputError("The list of models is empty.")
    named = dict(zip(unique_names(map(_model_name, models)), models, strict=True))
    fits, failures, tests = {}, {}, {}
    for name, model in named.items():
        try:
            fits[name] = fit(model, x, y, **options)
        except FitError as error:
            failures[name] = str(error)
    if not fits:
        raise FitError(next(iter(failures.values())))

    def by_least_squares(name: str, on: Fit) -> Fit:
        """A model's fit to the inliers of another, so that two sums of squares can be compared."""
        if fits[name].method.name == on.method.name == "lsq":
            return fits[name]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)
            plain: dict[str, Any] = options | {"method": "lsq", "where": on.inliers}
            return fit(named[name], x, y, **plain)

    by_size = sorted(fits, key=lambda name: -free_parameters(fits[name]))
    for name, larger in fits.items():
        if simpler := next((other for other in by_size if contains(larger, fits[other])), None):
            with contextlib.suppress(FitError):
                tests[name] = f_test(
                    simpler, *(by_least_squares(n, larger) for n in (name, simpler))
                )
    return ModelComparison(fits, failures, tests)


def compare(
    model: Any,
    x: Any = None,
    y: Any = None,
    *,
    methods: Sequence[str | Method] | None = None,
    **options: Any,
) -> Comparison:
    """Fit the same data by each method or, given a list of models, with each model.

    Parameters
    ----------
    model, x, y
        As for `fit`, or `model` is a list.
    methods : list of str or method objects, optional
        By default all that the model has. A name that repeats is numbered.
    **options
        Any of `fit`'s: `data`, `where`, `weights` and so on, and for a list of models `method`.

    Returns
    -------
    Comparison
        A mapping from each method's name to its `Fit`. A method that finds no fit is left out,
        and `failures` says why. For a list it is a `ModelComparison`, by the models' names,
        with `best` and `f_tests`.

    Raises
    ------
    FitError
        If no method finds a fit.

    Examples
    --------
    >>> table = compare("linear", range(8), [1, 3, 5, 70, 9, 11, 13, 15])
    >>> round(table["lsq"].params["slope"], 2), round(table["tukey"].params["slope"], 2)
    (1.25, 2.0)
    >>> table = compare(["linear", "poly2"], range(6), [0.1, 0.9, 4.2, 8.8, 16.1, 25.0])
    >>> table.best, table.f_tests["poly2"].pvalue < 0.001
    ('poly2', True)
    """
    if options.get("data") is None and _is_file(x):
        x, options["data"] = None, x
    if _is_file(options.get("data")) and hasattr(table := read(options["data"]), "names"):
        options["data"] = table  # read once
    if isinstance(model, list | tuple):
        if methods is not None:
            raise InputError("A list of models is fitted by one method. Give it as method=.")
        return _compare_models(model, x, y, options)
    if "method" in options:
        raise InputError("compare runs several methods. List them as methods=[...], or use fit.")
    asked = [methods] if isinstance(methods, str | Method) else methods
    chosen = [resolve_method(method) for method in (METHODS if asked is None else asked)]
    if not chosen:
        raise InputError(f"methods is empty. Choose from {', '.join(METHODS)}.")
    fits, failures = {}, {}
    for name, method in zip(unique_names(m.name for m in chosen), chosen, strict=True):
        try:
            with warnings.catch_warnings():  # the table itself shows how the errors differ
                warnings.filterwarnings("ignore", "The errors of least squares assume", FitWarning)
                fits[name] = fit(model, x, y, method=method, **options)
        except FitError as error:
            failures[name] = str(error)
        except InputError:  # the input has passed under the other methods: there is no voting rule
            if asked is not None or not isinstance(method, Hough):
                raise
    if not fits:
        raise FitError(next(iter(failures.values())))
    return Comparison(fits, failures)
