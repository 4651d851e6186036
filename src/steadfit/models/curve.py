"""Curves: y as a function of x."""

import dataclasses
import numbers

import numpy as np
from numpy.typing import ArrayLike

from steadfit.data.arrays import Floats, as_floats, as_predictors, as_response
from steadfit.errors import InputError
from steadfit.models.base import Model
from steadfit.models.family import Family
from steadfit.models.state import State


@dataclasses.dataclass(frozen=True, eq=False)
class Curve(Model):
    """y as a function of x. One without parameter values only names what is to be fitted."""

    #: A fitted curve predicts from its centred parameters: the public ones may cancel badly.
    _state: State | None = dataclasses.field(default=None, kw_only=True, repr=False, compare=False)

    def family(self, columns: int) -> Family:
        """The family to fit, for x with this many columns."""
        raise NotImplementedError

    def _state_from_values(self) -> State | None:
        """The state of a curve that was built with its values; None if it has none."""
        return None

    def _current_state(self) -> State:
        state = self._state or self._state_from_values()
        if state is None:
            raise InputError(f"{self!r} has no parameter values: fit it, and use fit.model.")
        return state

    def predict(self, x: ArrayLike) -> Floats:
        """The curve's value at each x."""
        state = self._current_state()
        columns, shape = as_predictors(x, state.origin.size - 1)
        return state.values(columns).reshape(shape)[()]

    def residuals(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """y less the curve's value at x."""
        state = self._current_state()
        columns, shape = as_predictors(x, state.origin.size - 1)
        response = as_response(np.reshape(as_floats(y, "y"), -1), len(columns))
        return state.evaluate(columns, response)[0].reshape(shape)[()]


def check_one_column(curve: str, columns: int) -> None:
    """Refuse x of several columns for a curve that takes one."""
    if columns != 1:
        raise InputError(
            f'{curve} takes one column of x, but there are {columns}. Choose one, or fit "linear".'
        )


def check_count(what: str, value: object, least: int, most: int) -> None:
    """Refuse a setting that is not a whole number in its range."""
    if not (isinstance(value, numbers.Integral) and least <= int(value) <= most):
        raise InputError(f"{what} is a whole number from {least} to {most}, not {value!r}.")
