"""The typed models that users hold: `fit.model`, or one that they build."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from steadfit.data.arrays import Floats, as_floats, as_points, as_predictors, as_response
from steadfit.errors import InputError
from steadfit.models.contract import Kernels
from steadfit.models.family import Family, Parameter
from steadfit.models.state import State


class Model:
    """A curve or a shape. Subclasses are frozen dataclasses that compare by value."""

    def _fields(self) -> list[Any]:
        return [getattr(self, f.name) for f in dataclasses.fields(self) if f.compare]  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, Model) and dataclasses.is_dataclass(self)):
            return self is other
        return type(other) is type(self) and all(
            map(np.array_equal, self._fields(), other._fields())
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def _freeze(self, parameters: Sequence[Parameter]) -> None:
        """Check the parameters, and store them as floats and read-only arrays."""
        for name, size, is_direction, is_positive in parameters:
            value = np.array(as_floats(getattr(self, name), name), dtype=float)
            if value.shape != (() if size is None else (size,)) or not np.isfinite(value).all():
                wanted = "a finite number" if size is None else f"{size} finite numbers"
                raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")
            length = float(np.linalg.norm(value))
            if (is_direction and length == 0) or (is_positive and (value < 0).any()):
                raise InputError(f"{name} cannot be {'zero' if is_direction else 'negative'}.")
            if is_direction and abs(length - 1) > 1e-15:
                value /= length
            value.flags.writeable = False
            object.__setattr__(self, name, value.item() if size is None else value)


class Shape(Model):
    """A set of points in the plane or in space, fitted by orthogonal distance."""

    def residuals(self, points: ArrayLike) -> Floats:
        """Each point's distance from the shape: positive outside, or along the normal."""
        raise NotImplementedError


class CompiledShape(Shape):
    """A shape with kernels of its own."""

    family: ClassVar["ShapeFamily"]

    def __post_init__(self) -> None:
        self._freeze(self.family.parameters)

    def own_parameters(self) -> tuple[Floats, ArrayLike]:
        """An origin, and the kernels' parameters in a frame with that origin and a unit of 1."""
        raise NotImplementedError

    def outline(self, points: Floats) -> Floats:
        """What to draw among these points: a polyline (n, d), or a surface's mesh (n, m, 3)."""
        raise NotImplementedError

    def position(self, points: Floats) -> tuple[str, Floats]:
        """A name and a value for where along the shape each point lies."""
        raise NotImplementedError

    def residuals(self, points: ArrayLike) -> Floats:
        """Each point's distance from the shape: positive outside, or along the normal."""
        origin, params = self.own_parameters()
        state = State(self.family, np.asarray(params, float), origin, np.ones(origin.size))
        given = as_floats(points, "points")
        distances = state.evaluate(as_points(given, origin.size, self.family.name), None)[0]
        return distances.reshape(given.shape[:-1] if given.shape[1:2] != (1,) else -1)  # type: ignore[no-any-return]


class ShapeFamily(Family):
    """The family of a `CompiledShape` class."""

    def __init__(
        self,
        shape: type[CompiledShape],
        name: str,
        parameters: Sequence[Parameter],
        kernels: Kernels,
        degenerate: str,
    ) -> None:
        self.shape, self.name, self.parameters = shape, name, tuple(parameters)
        self.kernels, self.degenerate = kernels, degenerate
        kernels.n_public = len(self.value_names)
        kernels.fewest_points = kernels.fewest_points or kernels.sample_size

    def model(self, values: dict[str, Any]) -> Model:
        return self.shape(**values)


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
        return state.evaluate(columns, response)[0].reshape(shape)[()]  # type: ignore[no-any-return]
