"""Give rows to the shapes that were found. These objects can be pickled, and shared by threads."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.data.arrays import Booleans, Floats, Rows
from steadfit.data.blocks import BLOCK, SPARE_ROWS
from steadfit.detection.points.footprint import Claim, claim_rows
from steadfit.jit import Mat, Vec
from steadfit.models.contract import Kernels
from steadfit.models.state import State


@dataclasses.dataclass(eq=False)
class Territory:
    """A shape, and the tree of its points in the same frame. The lengths are the user's."""

    state: State
    nodes: Floats
    coords: Floats
    size: float  # the length covered, or the root of the area
    noise: float
    threshold: float
    weighing: tuple[float, float, bool]  # the typical weight and sigma; whether weight is precision

    def __reduce__(self) -> tuple[Any, ...]:
        return Territory, tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    @functools.cached_property
    def _claim(self) -> Claim:
        family, params, origin, unit = self.state
        model = Kernels.from_buffer_copy(family.kernels)
        model.frame.origin, model.frame.unit = Vec.of(origin), Vec.of(unit)
        return Claim(
            model=model,
            params=Vec.of(params),
            nodes=Mat.of(self.nodes),
            coords=Mat.of(self.coords),
            noise=self.noise / unit[0],
            price=math.log(self.noise),
            **dict(
                zip(("typical_weight", "typical_sigma", "by_weight"), self.weighing, strict=True)
            ),
        )

    def claim(
        self, rows: Rows, costs: Floats, labels: Floats, label: int, widen: float = 1
    ) -> None:
        """Give this label to the rows that the shape explains better than their present cost."""
        band = widen * self.threshold / self.state.unit.item(0)
        store = np.empty((2 + len(self.coords) + SPARE_ROWS, BLOCK))
        claim_rows(self._claim, label, band, rows.x, rows.weights, rows.sigma, store, costs, labels)

    def holds(self, rows: Rows, widen: float = 1) -> Booleans:
        """Which rows lie in it, if its threshold is so many times wider."""
        costs, labels = np.full(len(rows.x), np.inf), np.full(len(rows.x), -1.0)
        self.claim(rows, costs, labels, 0, widen)
        return labels == 0


@dataclasses.dataclass(frozen=True)
class Share:
    """Every territory in a scene, and those of them that are reported, in order."""

    territories: Sequence[Territory]
    reported: Sequence[int]

    def take(self, chosen: Sequence[int]) -> "Share":
        """With only some of the reported ones."""
        return Share(self.territories, [self.reported[k] for k in chosen])

    def __call__(self, rows: Rows) -> NDArray[np.int32]:
        """For any rows of the scene, the place in `reported` of each one's shape, or -1."""
        costs, labels = np.full(len(rows.x), np.inf), np.full(len(rows.x), -1.0)
        for label, territory in enumerate(self.territories):
            territory.claim(rows, costs, labels, label)
        places = np.full(len(self.territories) + 1, -1, np.int32)
        places[list(self.reported)] = np.arange(len(self.reported))
        return places[labels.astype(np.intp)]
