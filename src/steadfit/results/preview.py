"""A bounded copy of the data, which a result keeps so that it can be plotted."""

import functools
from typing import NamedTuple

import numpy as np

from steadfit.data.arrays import Floats, Rows

MOST_ROWS = 5000  # more would only hide one another
MOST_VALUES = 1 << 15  # so that wide data are not copied at length
FEWEST_ROWS = 200


class Preview(NamedTuple):
    """Some of the rows, in their order. `numbers` are their places, or None if they are all."""

    x: Floats
    y: Floats | None
    numbers: np.ndarray | None


@functools.lru_cache(maxsize=8)
def _spread_out(rows: int, count: int) -> np.ndarray:
    """One random row from each of `count` equal runs, so that periodic data do not alias."""
    edges = np.arange(count + 1) * rows // count
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def take_preview(rows: Rows) -> Preview:
    """Copy the rows, or an even sample of them."""
    x, y = rows.x, rows.y
    if x.size <= MOST_ROWS:
        return Preview(x.copy(), None if y is None else y.copy(), None)
    count = min(len(x), max(min(MOST_ROWS, MOST_VALUES * len(x) // x.size), FEWEST_ROWS))
    numbers = _spread_out(len(x), count)
    kept = x.take(numbers, axis=0) if x.flags.c_contiguous else x[numbers]  # take would copy all x
    return Preview(kept, None if y is None else y[numbers], numbers)
