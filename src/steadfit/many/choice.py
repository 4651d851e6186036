"""Choose how problems in memory are fitted: in the compiled loop, or one at a time."""

import dataclasses
from typing import Any

import numpy as np

from steadfit.data.arrays import as_columns
from steadfit.errors import FitError, InputError
from steadfit.fitting import prepare_rows
from steadfit.many.batches import fit_in_batches
from steadfit.many.problems import Problems
from steadfit.many.rows import blank
from steadfit.many.singles import fit_singly, options_of, own_values
from steadfit.models.family import Family
from steadfit.progress import Tell
from steadfit.recipe import Arrays, Recipe
from steadfit.results.fits import Fits
from steadfit.selection import shape_dims


def choose_family(model: Any, problems: Problems) -> tuple[Family, int, Arrays]:
    """The family of the largest problem that has one, with that problem's number and rows."""
    failure: Exception = InputError("There are no problems to fit: the input is empty.")
    for k in np.argsort(-np.diff(problems.roster.edges), kind="stable"):
        arrays = problems.take(k, k + 1)
        try:
            return prepare_rows(model, arrays["x"], arrays.get("y"))[0], k, arrays
        except (InputError, FitError) as error:
            if shape_dims(model) is None:  # only a user's shape learns from the values
                raise
            failure = error
    raise failure


def fit_problems(
    recipe: Recipe,
    problems: Problems,
    facts: dict[str, Any],
    threads: int,
    tell: Tell,
    keeps_rows: bool = True,
) -> Fits:
    """Fit them all. Unless it `keeps_rows`, the result holds nothing for each row."""
    family, k, arrays = choose_family(recipe.model, problems)
    checked = {"x": as_columns(arrays["x"])} if "y" in arrays else {}
    own = own_values(family, recipe.options, problems.roster.shape)
    task = recipe._replace(options=options_of(recipe.options, own, k)).bind(
        blank(arrays) | checked, family
    )[0]
    shortest = int(np.diff(problems.roster.edges).min())
    if own or not task.family.is_compiled or task.needs_python(shortest):
        fits = fit_singly(recipe, task, own, problems, facts, tell, keeps_rows)
    else:
        fits = fit_in_batches(recipe, task, problems, facts, threads, tell, keeps_rows)
    return (
        fits
        if keeps_rows
        else dataclasses.replace(fits, _roster=fits._roster.bare(), _inliers=list)
    )
