"""What all curves given by an expression or a function share: kernels, starts and bounds."""

import array
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from steadfit.data.arrays import Floats, Rows
from steadfit.expressions.calculus import gradient, leaves_below, linear_parameters
from steadfit.expressions.graph import Symbol
from steadfit.expressions.machine import run
from steadfit.expressions.program import compile_program
from steadfit.jit import Mat, Vec, kernel
from steadfit.models.contract import RAW, Kernels
from steadfit.models.family import Family
from steadfit.models.guesses import ANY, ANY_PERIODIC, LINEAR
from steadfit.models.guide import Guide

MOST_PARAMETERS = 200
FORMULA_EFFORT = 4  # a formula's parameters have no known roles, so its search needs more guesses


@kernel
def _evaluate(model: Kernels, params: Vec, coords: Mat, residuals: Vec, jacobian: Mat) -> None:
    run(model.context, params, coords, residuals[: coords.cols], jacobian)


@kernel
def publish_as_they_are(model: Kernels, params: Vec, values: Vec, jacobian: Mat) -> None:
    """For a model whose own parameters are the public ones."""
    for k in range(model.dof):
        values[k], jacobian[k, k] = params[k], 1.0


class Nonlinear(Family):
    """A curve in the user's own numbers. Unless it is linear, it searches for its start."""

    #: How the own parameter in the same place follows from a public value; None if it does not.
    inwards: Mapping[int, Callable[[float], float] | None] = {}
    degenerate = "x does not vary"

    def _build(self, columns: int, roles: Sequence[int], **fields: Any) -> None:
        """Make `kernels`, for parameters with these roles."""
        dof = len(roles)
        is_linear = fields.pop("is_linear", all(role == LINEAR for role in roles))
        parts, effort = fields.pop("parts", [0] * dof), fields.pop("effort", FORMULA_EFFORT)
        self._guidance = np.array([roles, parts, *[[v] * dof for v in (np.nan, -np.inf, np.inf)]])
        self._unstarted = self._guidance[2:].ravel().tolist()
        guide = Guide(
            roles=Vec.of(self._guidance[0]),
            parts=Vec.of(self._guidance[1]),
            n_parts=max(parts) + 1,
            effort=effort,
            given=Mat.of(self._guidance[2:]),
        )
        self.kernels = Kernels(
            dims=columns + 1,
            dof=dof,
            sample_size=dof,
            fewest_points=dof,
            is_curve=True,
            is_linear=is_linear,
            guide=Guide() if is_linear else guide,
            **{"framing": RAW, "size": dof, "n_public": dof, "to_public": publish_as_they_are}
            | fields,
        )

    def _compile(
        self,
        value: Symbol,
        columns: int,
        roles: Sequence[int] | int,
        table: Floats | None = None,
        **fields: Any,
    ) -> None:
        """Make `kernels` that run an expression. For roles that are not known, give their number.

        A `table` follows the program in the context, whose last number says where it begins.
        """
        residual = value.graph.add("x", columns) - value
        derivatives = gradient(residual, roles if isinstance(roles, int) else len(roles))
        if isinstance(roles, int):
            linear = linear_parameters(residual, derivatives)
            below = leaves_below(value.graph)
            levels = [k for k in linear if not below[derivatives[k].number]]
            self.constant_place = levels[0] if levels else None
            is_periodic = any(node[0] in ("sin", "cos") for node in value.graph.nodes)
            other = ANY_PERIODIC if is_periodic else ANY
            roles = [LINEAR if k in linear else other for k in range(roles)]
        self._program = compile_program([residual, *derivatives], fields.get("size", len(roles)))
        if table is not None:
            self._program = np.hstack([self._program, table, self._program.size])
        self._build(columns, roles, context=Vec.of(self._program), evaluate=_evaluate, **fields)

    def for_data(self, rows: Rows, options: dict[str, Any]) -> tuple["Nonlinear", Rows]:
        return self, rows

    def _copy(self) -> Self:
        """The same family with a record of its own. It keeps this one, which owns the memory."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, kernels=Kernels.from_buffer_copy(self.kernels))
        other._original, other.template = self, self.template or self
        return other

    _original: "Nonlinear | None" = None
    #: For a copy, the family that it first came from.
    template: "Nonlinear | None" = None

    def guided(self, start: Sequence[float], *bounds: Any) -> Self:
        """The family that searches from these public values, NaN where unknown, within bounds."""
        size, given = len(start), self._unstarted.copy()
        given[:size] = [new if new == new else old for new, old in zip(start, given, strict=False)]
        if bounds:
            lower, upper = np.array(bounds)
            given[:size] = np.where(lower == upper, lower, np.clip(given[:size], lower, upper))
            given[size:] = [*lower, *upper]
        other = self._copy()
        other._unstarted, other._given = given, array.array("d", given)
        for k, convert in self.inwards.items():
            for place in range(k, 3 * size if convert else size, size):
                is_known = convert and given[place] == given[place]
                other._given[place] = convert(given[place]) if convert and is_known else math.nan
        other.kernels.guide.given.address = other._given.buffer_info()[0]
        return other

    _given: "array.array[float]"
