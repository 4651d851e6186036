"""A model at particular parameters, evaluated on any data by its own kernels."""

import math
from typing import NamedTuple

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.data.blocks import BLOCK, SPARE_ROWS, Columns, Points, load_block
from steadfit.jit import Array, Mat, Vec, kernel, stack
from steadfit.models.contract import Kernels
from steadfit.models.family import Family


@kernel
def _evaluate_rows(
    model: Kernels, params: Vec, x: Array, y: Array, extra: Array, store: Mat, out: Mat
) -> None:
    """Fill the last row of `out` with the residuals, and any others with their derivatives."""
    data, points = stack(Columns), stack(Points)
    data.x, data.y, data.extra = x, y, extra
    for first in range(0, x.rows, store.cols):
        block = out[:, first : first + store.cols]
        load_block(data, model.frame, first, store[:, : block.cols], False, points)
        model.evaluate(model, params, points.coords, block[out.rows - 1], block[: out.rows - 1])
        for i in range(points.weight.size):
            if points.weight[i] == 0.0:
                block[out.rows - 1, i] = math.nan


class State(NamedTuple):
    """A family's own parameters, and the frame that they are in."""

    family: Family
    params: Floats
    origin: Floats
    unit: Floats

    def evaluate(self, x: Floats, y: Floats | None, derivatives: bool = False) -> Floats:
        """Rows of derivatives if asked for, then one of residuals, in the user's units."""
        family = self.family.for_evaluation(x)
        model = Kernels.from_buffer_copy(family.kernels)
        extra = family.extra_columns(x)
        more = 0 if extra is None else extra.shape[1]
        origin, unit = np.append(self.origin, [0.0] * more), np.append(self.unit, [1.0] * more)
        model.frame.origin, model.frame.unit = Vec.of(origin), Vec.of(unit)
        store = np.empty((origin.size + SPARE_ROWS, min(BLOCK, max(len(x), 1))))
        out = np.empty((1 + derivatives * model.dof, len(x)))
        _evaluate_rows(model, np.ascontiguousarray(self.params), x, y, extra, store, out)
        out *= self.unit[-1]
        return out

    @np.errstate(all="ignore")
    def predict(self, x: Floats) -> tuple[Floats, Floats]:
        """A curve's values, and their derivatives by the local coordinates."""
        out = -self.evaluate(x, np.broadcast_to(self.origin[-1], len(x)), derivatives=True)
        return out[-1] + self.origin[-1], out[:-1]

    def values(self, x: Floats) -> Floats:
        """A curve's values."""
        if self.family.is_complex:
            return self.family.complex_values(self.params, x)
        level: float = self.origin[-1]
        return level - self.evaluate(x, np.broadcast_to(level, len(x)))[0]
