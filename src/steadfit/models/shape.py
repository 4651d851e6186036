"""Shapes: sets of points, fitted by orthogonal distance."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from steadfit.data.arrays import Floats, Rows, as_floats, as_points
from steadfit.errors import InputError
from steadfit.models.base import Model
from steadfit.models.contract import Kernels
from steadfit.models.family import Family, Parameter
from steadfit.models.state import State

FLAT_RADIUS = 3.0  # half-widths of the data
WIDTH_ROWS = 256  # rows from which the data's width is judged


class Shape(Model):
    """A set of points in the plane or in space, fitted by orthogonal distance.

    For a shape of your own, subclass this as a dataclass of numbers and vectors, and give it
    `sample_size`, `estimate` and `residuals`. `estimate` takes that many points and returns a
    shape near them, a list of shapes, or None if the points are degenerate.

    Examples
    --------
    >>> import dataclasses, steadfit as sf
    >>> @dataclasses.dataclass(frozen=True)
    ... class Diamond(sf.Shape):
    ...     reach: float
    ...     sample_size = 1
    ...
    ...     @classmethod
    ...     def estimate(cls, points):
    ...         return cls(np.abs(points).sum())
    ...
    ...     def residuals(self, points):
    ...         return (np.abs(points).sum(axis=1) - self.reach) / 2**0.5
    >>> round(sf.fit(Diamond, [(2, 0), (1, 1), (0, -2), (-1.5, 0.5), (7, 7)]).model.reach, 9)
    2.0
    """

    sample_size: ClassVar[int]

    def residuals(self, points: ArrayLike) -> Floats:
        """Each point's distance from the shape: positive outside, or along the normal."""
        raise InputError(f"{type(self).__name__} needs residuals(points): each point's distance.")


def with_normals(family: Family, rows: Rows, normals: Any) -> Rows:
    """The rows with unit normals as further columns. A normal that is missing becomes zeros."""
    if normals is None:
        return rows
    if family.kernels.second_component is not None:
        raise InputError(f"A {family.name} has no single normal at a point. Leave out normals=.")
    given = as_floats(normals, "normals")
    if given.shape[-1:] != rows.x.shape[1:] or given.size != rows.x.size:
        raise InputError(f"normals needs the points' shape, {rows.x.shape}, not {given.shape}.")
    given = given.reshape(rows.x.shape)
    with np.errstate(all="ignore"):
        unit = given / np.sqrt(np.einsum("ij,ij->i", given, given))[:, None]
    return rows._replace(extra=np.nan_to_num(unit, copy=False, posinf=0.0, neginf=0.0))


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
        if self.family.kernels.second_component is not None:
            np.abs(distances, out=distances)
        return distances.reshape(given.shape[:-1] if given.shape[1:2] != (1,) else -1)


class Straight(CompiledShape):
    """A line through `point` along `direction`, in the plane or in space."""

    point: Floats
    direction: Floats

    def position(self, points: Floats) -> tuple[str, Floats]:
        return "distance along the line", (points - self.point) @ self.direction

    def outline(self, points: Floats) -> Floats:
        along = self.position(points)[1]
        return self.point + np.outer([along.min(), along.max()], self.direction)


class ShapeFamily(Family):
    """The family of a `CompiledShape` class."""

    #: True if it can grow until it fits a plane, or in the plane a line.
    can_flatten = False
    #: The angles that mean the same after a turn of this size.
    periods: ClassVar[dict[str, float]] = {}
    #: The parameters that have a greatest possible value.
    ceilings: ClassVar[dict[str, float]] = {}
    #: The parameters that change sign with a direction.
    signed_by: ClassVar[dict[str, str]] = {}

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
        self.can_flatten |= "radius" in self.places and kernels.second_component is None
        kernels.n_public = len(self.value_names)
        kernels.fewest_points = kernels.fewest_points or kernels.sample_size

    def model(self, values: dict[str, Any]) -> Model:
        return self.shape(**values)

    def for_data(self, rows: Rows, options: dict[str, Any]) -> tuple[Family, Rows]:
        return self, with_normals(self, rows, options.get("normals"))

    def may_be_flat(self, values: dict[str, Any], middle: Floats, reach: Any) -> Any:
        """Whether a round shape is so large, beside data of this half-width, as to be flat.

        Each argument may have a further, last axis, for many shapes.
        """
        return values["radius"] > FLAT_RADIUS * reach

    @staticmethod
    def width(rows: Rows) -> float:
        """Roughly the largest range of a coordinate."""
        some = rows.x[:: len(rows.x) // WIDTH_ROWS + 1]
        return float(np.fmax.reduce(np.fmax.reduce(some) - np.fmin.reduce(some)))
