"""Draw a seeded sample of the usable rows, and choose the frame from it."""

import math

from steadfit.data.blocks import Columns, value_at
from steadfit.jit import Mat, Vec, kernel
from steadfit.numerics.chance import shuffled
from steadfit.numerics.order import select

# A value this many median deviations from the median does not count towards a coordinate's
# range. Gaussian and exponential data stay well inside.
WILD_DEVIATIONS = 10.0
IN_ORDER = -1  # the seed for rows that are a sample already


@kernel
def draw_rows(data: Columns, seed: int, store: Mat) -> int:
    """Fill a store's columns with usable rows, in the caller's units, and return how many.

    Which rows, and their order, depend on the seed and the row count alone, so a longer draw
    begins with a shorter one. The spare rows get the weights and sigmas.
    """
    count, size = 0, data.x.rows
    for position in range(size):
        if count == store.cols:
            break
        row = position if seed == IN_ORDER else shuffled(position, size, seed)
        k, is_usable = 0, True
        for array in (data.x, data.y, data.extra):
            for column in range(array.cols):
                value = value_at(array, row, column)
                is_usable &= abs(value) < math.inf
                store[k, count] = value
                k += 1
        for array in (data.weights, data.sigma):
            value = value_at(array, row, 0) if array.rows else 1.0
            is_usable &= (value > 0.0) & (value < math.inf)
            store[k, count] = value
            k += 1
        count += is_usable
    return count


@kernel
def tame_range(values: Vec, scratch: Vec) -> tuple[float, float]:
    """The middle and half the width of the values' range, leaving out wild ones. Reorders them."""
    middle = select(values, values.size >> 1)
    for i in range(values.size):
        scratch[i] = abs(values[i] - middle)
    reach = WILD_DEVIATIONS * select(scratch, values.size >> 1)
    low = high = middle
    for i in range(values.size):
        if reach == 0.0 or abs(values[i] - middle) <= reach:
            low, high = min(low, values[i]), max(high, values[i])
    return 0.5 * low + 0.5 * high, 0.5 * high - 0.5 * low
