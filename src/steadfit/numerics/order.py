"""Order statistics. The values must not be NaN."""

import math

from steadfit.jit import Vec, hot, inline, kernel, stack_vector
from steadfit.jit.intrinsics import from_bits, to_bits

COUNTED = 512  # up to this many values, comparing every pair is quicker than mispredicting
LANES = 16  # values that a vector loop takes at once
INDEX_MASK = (1 << 20) - 1  # the low bits of a sort key, which carry the value's place


@kernel
def select(values: Vec, rank: int) -> float:
    """The value of this rank, from 0. Reorders `values` so that none before it is larger."""
    low, high = 0, values.size
    while high - low > 1:
        pivot = values[(low + high) >> 1]
        # Partitions that move every value and count the hits have no branch to mispredict.
        below = low
        for i in range(low, high):
            value = values[i]
            values[i] = values[below]
            values[below] = value
            below += value < pivot
        if rank < below:
            high = below
            continue
        low = below
        for i in range(below, high):
            value = values[i]
            values[i] = values[low]
            values[low] = value
            low += not value > pivot
        if rank < low:
            break
    return values[rank]


@kernel
def median(values: Vec) -> float:
    """The median. Reorders `values`."""
    upper = select(values, values.size >> 1)
    if values.size & 1:
        return upper
    lower = values[0]
    for i in range(values.size >> 1):
        lower = max(lower, values[i])
    return 0.5 * lower + 0.5 * upper


@hot
def _sort_by_counting(values: Vec) -> None:
    """Each value goes after all the smaller ones. The counting vectorises, and never branches."""
    given = stack_vector(COUNTED)[: (values.size + LANES - 1) & -LANES]
    for i in range(given.size):
        given[i] = math.inf
    for i in range(values.size):
        given[i], values[i] = values[i], -math.inf
    for i in range(values.size):
        value, rank = given[i], 0
        for j in range(given.size):
            rank += given[j] < value
        values[rank] = value
    for i in range(1, values.size):  # equal values all went to the first of their places
        values[i] = max(values[i - 1], values[i])


@kernel
def sort(values: Vec) -> None:
    """Sort a few hundred values: by counting or, if there are more, by Shell's method."""
    if values.size <= COUNTED:
        _sort_by_counting(values)
        return
    gap = values.size
    while gap > 1:
        gap = (gap + 1) // 3
        for i in range(gap, values.size):
            value, j = values[i], i
            while j >= gap and values[j - gap] > value:
                values[j] = values[j - gap]
                j -= gap
            values[j] = value


@kernel
def sort_indices(order: Vec, values: Vec) -> None:
    """Fill `order` with keys that `index_at` reads as the places of the values, least first."""
    for i in range(order.size):
        order[i] = from_bits((to_bits(values[i] - values[0]) & ~INDEX_MASK) | i)
    sort(order)


@inline
def index_at(order: Vec, rank: int) -> int:
    """The place of the value with this rank."""
    return to_bits(order[rank]) & INDEX_MASK
