"""Shapes: sets of points, fitted by orthogonal distance."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from steadfit.data.arrays import Floats, Rows, as_floats, as_points
from steadfit.models.base import Model
from steadfit.models.contract import Kernels
from steadfit.models.family import Family, Parameter
from steadfit.models.state import State

WIDTH_ROWS = 256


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
        if self.family.kernels.sideways is not None:
            np.abs(distances, out=distances)
        return distances.reshape(given.shape[:-1] if given.shape[1:2] != (1,) else -1)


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

    @staticmethod
    def width(rows: Rows) -> float:
        """Roughly the largest range of a coordinate."""
        some = rows.x[:: len(rows.x) // WIDTH_ROWS + 1]
        return float(np.fmax.reduce(np.fmax.reduce(some) - np.fmin.reduce(some)))
