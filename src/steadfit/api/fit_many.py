"""`fit_many`: find the problems in the input, and fit them all."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit.batch.choice import fit_problems
from steadfit.batch.labelled import is_labelled, unlabel
from steadfit.batch.problems import Problems, Stack, from_groups, from_lists, is_ragged
from steadfit.errors import InputError, warn
from steadfit.inputs.selection import select, shape_dims, stands_for_data
from steadfit.io import as_table
from steadfit.io.columns import Key
from steadfit.methods.choices import Method
from steadfit.methods.registry import resolve_method
from steadfit.optim import report
from steadfit.problem.rows import named_by, prepare_rows
from steadfit.problem.specification import Specification, split_options
from steadfit.results.fits import REFUSED, Fits
from steadfit.runtime.progress import Tell, showing
from steadfit.runtime.threads import count_threads
from steadfit.streams.opening import is_dask


def fit_many(
    model: Any,
    x: Any = None,
    y: Any = None,
    *,
    method: str | Method = "auto",
    weights: Any = None,
    sigma: Any = None,
    x_sigma: Any = None,
    xy_correlation: Any = None,
    l1: float | str | None = None,
    l2: float | str | None = None,
    start: dict[str, Any] | None = None,
    fixed: dict[str, Any] | None = None,
    bounds: dict[str, Any] | None = None,
    normals: Any = None,
    data: Any = None,
    columns: Sequence[str | int] | None = None,
    where: Mapping[Any, Any] | ArrayLike | None = None,
    by: Key | Sequence[Key] | None = None,
    dim: Hashable | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | Tell | None = None,
) -> Fits:
    """Fit one model to many problems. Each gets the result that `fit` would give it.

    Parameters
    ----------
    model
        As for `fit`.
    x : array_like, list, path or frame
        For shapes, points as (..., n, d) or as a list of (n, d) arrays. For curves, x as (n,) for
        all problems or (..., n) for each, with a last axis added for several columns, or a list.
    y : array_like, list or str, optional
        The curves' values as (..., n), or a list of arrays.
    method : str or method object
        As for `fit`, but not "hough".
    weights, sigma, x_sigma, xy_correlation, normals
        As for `fit`. An array is broadcast against the problems; a list has an item for each.
        An (n, n) sigma that cannot be broadcast is the covariance of every problem.
    start, fixed : dict, optional
        As for `fit`. A value may have the problems' shape in front, to give each its own.
    l1, l2, bounds, data, columns, seed, threads
        As for `fit`.
    where : dict or array of bool, optional
        For a table, as for `fit`. For a stack, a mask or a range of x: `{"x": (530, 555)}`.
    by : str, int or list, optional
        The columns of a table whose values tell the problems apart.
    dim : str, optional
        For an xarray `DataArray`, the dimension along which each problem's points lie. Its
        coordinate is x, unless x is given too. `Fits.to_xarray` then gives maps of the results.
    progress : bool or function, optional
        Whether to show progress: by default, for a long run in a terminal or a notebook. A
        function is called with the number of problems done and their total.

    Returns
    -------
    Fits
        A problem that fails is marked in `ok` and stops nothing.

    Raises
    ------
    InputError
        If the data as a whole, or an option, cannot be used.

    Examples
    --------
    >>> table = {"run": list("aaabbb"), "t": [0, 1, 2] * 2, "v": [1, 3, 5, 4, 3, 2]}
    >>> fits = fit_many("linear", "t", "v", data=table, by="run")
    >>> fits.groups["run"].tolist(), fits.params["slope"].tolist()
    (['a', 'b'], [2.0, -1.0])
    """
    chosen, cores = resolve_method(method), count_threads(threads)
    if chosen.name == "hough":
        raise InputError('fit_many does not take "hough". Use "auto", or call fit on each problem.')
    options = {"weights": weights, "sigma": sigma, "x_sigma": x_sigma, "normals": normals}
    options |= {"l1": l1, "l2": l2, "start": start, "fixed": fixed, "bounds": bounds}
    options |= {"xy_correlation": xy_correlation}
    options = {name: value for name, value in options.items() if value is not None}
    model = model if start is None else named_by(start, model)
    keys: list[Any] = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    labelled, facts = None, dict[str, Any]()
    is_shape = shape_dims(model) is not None
    if dim is not None or (not keys and not is_shape and y is None and is_labelled(x)):
        if keys or columns:
            raise InputError("dim= tells the problems apart already. Leave out by= and columns=.")
        labelled = unlabel(x, y, data, dim, options, where, is_shape)
        (x, y, options, where, _, facts), data = labelled, None
    if keys and data is None and stands_for_data(x, y, columns):
        data, x = x, None
    if bool(keys) != (data is not None) or (not keys and (columns or isinstance(x, str | None))):
        raise InputError(
            "fit_many takes stacked arrays, lists of arrays, or a table as data= with by=, "
            "the columns that tell its problems apart."
        )
    if not keys and is_shape != (y is None):
        prepare_rows(model, np.zeros((0, 2)), y)  # says which is wanted
    spec = Specification(model, chosen, seed, options)
    if any(map(is_dask, (data, x, y))):
        if progress:
            raise InputError(
                "Dask's scheduler shows the progress of its work. Leave out progress=."
            )
        fits = _fit_lazily(spec, x, y, data, columns, where, keys, threads or 1)
    else:
        with showing(progress, "problems") as tell:
            spec, problems, found = _find_problems(spec, x, y, data, columns, where, keys)
            fits = fit_problems(spec, problems, facts | found, cores, tell)
            fits = dataclasses.replace(fits, _file_warnings=found.get("warnings", ()))
    if (fits._reports[:, report.STATUS] == REFUSED).all():
        raise fits._errors[0]
    if count := np.count_nonzero(fits._reports[:, report.NEEDS_NOTICE] > 0):
        message = f"{count:,} of {len(fits):,} fits should not be taken at face value."
        warn([f"{message} See the result's warnings."])
    return fits if labelled is None else dataclasses.replace(fits, _axes=labelled.axes)


def _is_covariance(sigma: Any, shape: tuple[int, ...]) -> bool:
    """Whether sigma is one (n, n) matrix for all problems. Among n problems, it is not."""
    return len(shape) > 1 and np.shape(sigma) == shape[-1:] * 2 != shape[-2:]


def _find_problems(
    spec: Specification, x: Any, y: Any, data: Any, columns: Any, where: Any, by: list[Key]
) -> tuple[Specification, Problems, dict[str, Any]]:
    """The spec with no options for each row, the problems, and the facts of their table."""
    model, options = spec.model, spec.options
    if by:
        table = as_table(data)
        chosen = select(
            model, x, y, data=table, columns=columns, where=where, options=options, taken=by
        )
        per_row, options = split_options(chosen.options, len(chosen.names) - 1)
        spec = spec._replace(model=chosen.model, options=options)
        return spec, from_groups(chosen, per_row, by), chosen.facts()
    per_row, options = split_options(options)
    is_list = is_ragged(x if y is None else y)
    if y is not None and not is_list and _is_covariance(per_row.get("sigma"), np.shape(y)):
        options["sigma"] = per_row.pop("sigma")
    problems: Problems = (from_lists if is_list else Stack)(x, y, per_row, shape_dims(model))
    problems = problems if where is None else problems.within(model, where)
    return spec._replace(options=options), problems, {}


def _fit_lazily(
    spec: Specification,
    x: Any,
    y: Any,
    data: Any,
    columns: Any,
    where: Any,
    by: list[Key],
    threads: int,
) -> Fits:
    from steadfit.batch import lazy  # it needs the dask extra

    if by:
        return lazy.fit_frame(spec, data, x, y, columns, where, by, threads)
    per_row, options = split_options(spec.options)
    dims = shape_dims(spec.model)
    return lazy.fit_stack(spec._replace(options=options), x, y, per_row, dims, where, threads)
