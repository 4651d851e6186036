"""Lists of indices: room for them, and their order by a key (a least-digit radix sort)."""

from steadfit.jit import Arena, Ints, hot, inline, integers, vector
from steadfit.jit.intrinsics import integers_at

DIGIT_BITS = 8  # A budget: the counts of one digit stay in the first-level cache.
DIGITS = 1 << DIGIT_BITS
# A loop finds the best of some edgels without a branch by taking the least of their keys. A key
# has a positive cost in its high half, where floats order as integers do, and an index in its low.
INDEX_BITS = 32
INDEX_MASK = (1 << INDEX_BITS) - 1


@inline
def index_room(arena: Arena, size: int) -> Ints:
    """Uninitialised integers."""
    return integers_at(vector(arena, size).address, size)


@hot
def descending_order(arena: Arena, keys: Ints) -> Ints:
    """The places of some keys, none negative, from the greatest down. Ties keep their order."""
    order, moved, greatest = index_room(arena, keys.size), index_room(arena, keys.size), 0
    for i in range(keys.size):
        order[i], greatest = i, max(greatest, keys[i])
    shift = 0
    while greatest >> shift:
        places = integers(arena, DIGITS + 1, 0)
        for i in range(keys.size):
            places[DIGITS - (keys[i] >> shift & (DIGITS - 1))] += 1
        for digit in range(DIGITS):
            places[digit + 1] += places[digit]
        for i in range(keys.size):
            digit = DIGITS - 1 - (keys[order[i]] >> shift & (DIGITS - 1))
            moved[places[digit]] = order[i]
            places[digit] += 1
        order, moved, shift = moved, order, shift + DIGIT_BITS
    return order
