"""The set pixels of a two-valued image, listed so that those along a line are quick to gather."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.jit import Arena, Flags, Mat, Struct, Vec, filled, hot, inline, kernel, vector
from steadfit.jit.intrinsics import from_bits, load_double, to_bits

WORD = 8  # pixels that are tested at once
RUN_BITS = 5  # the first mark is noted for every run of 32 pixels
DENSEST = 0.2  # of the pixels: a drawing or an edge map has fewer set
INSIDE = 4  # pixels: a mark with others this far off all round it is in a filled region
MOST_INSIDE = 0.05  # of the marks; strokes that cross have a few
PROBES = 512
X, Y, LINKED, FREE = range(4)  # the rows of `Marks.table`


class Marks(Struct):
    """The marks of an image, in reading order."""

    arena: Arena
    mask: Flags
    width: int
    height: int
    table: Mat  # each mark's place, whether it has two neighbours or more, and whether it is free
    firsts: Vec  # as integer bits


def as_mask(image: NDArray[Any]) -> tuple[NDArray[np.bool_], int] | None:
    """Where an image has the rarer of just two values, and how often; None if it is no such map."""
    if image.ndim != 2 or image.dtype.kind not in "buif" or not image.size:
        return None
    mask = np.not_equal(image, image.min(), order="C")
    count = np.count_nonzero(mask)
    if not count or count != np.count_nonzero(image == image.max()):
        return None
    if 2 * count > mask.size:
        mask, count = ~mask, mask.size - count
    return (mask, int(count)) if 0 < count < DENSEST * mask.size else None


@hot
def _list_pixels(mask: Flags, words: Vec, places: Vec) -> None:
    """In two stages with no branch: the words that have a mark, then the marks in those."""
    count = listed = 0
    for word in range(mask.size >> 3):
        words[count] = word
        count += to_bits(load_double(mask.address, word)) != 0
    for j in range(count):
        first = WORD * int(words[j])
        for k in range(WORD):
            places[listed] = first + k
            listed += mask[first + k]
    for place in range(mask.size & -WORD, mask.size):
        places[listed] = place
        listed += mask[place]


@inline
def _around(marks: Marks, place: int, step: int) -> int:
    """How many of the eight pixels this far off are set. Those beyond the sides wrap around."""
    mask, down, count = marks.mask, step * marks.width, 0
    if place >= down + step and place + down + step < mask.size:
        for row in (place - down, place + down):
            count += int(mask[row - step]) + int(mask[row]) + int(mask[row + step])
        count += int(mask[place - step]) + int(mask[place + step])
    return count


@hot
def _describe(marks: Marks, places: Vec, points: Mat) -> None:
    x, y, linked, free = marks.table[X], marks.table[Y], marks.table[LINKED], marks.table[FREE]
    firsts, width = marks.firsts, float(marks.width)
    for i in range(x.size):
        y[i] = math.floor((places[i] + 0.5) / width)
        x[i], free[i] = places[i] - y[i] * width, 1.0
    for i in range(x.size):
        place = int(places[i])
        points[i, 0], points[i, 1], linked[i] = x[i], y[i], _around(marks, place, 1) >= 2
        firsts[(place >> RUN_BITS) + 1] = from_bits(i + 1)
    latest = 0
    for run in range(firsts.size):
        latest = max(latest, to_bits(firsts[run]))
        firsts[run] = from_bits(latest)


@kernel
def list_marks(marks: Marks, points: Mat) -> bool:
    """Fill in the table and `points`. Returns False if there are filled regions."""
    places, inside = vector(marks.arena, points.rows + 1), 0
    _list_pixels(marks.mask, vector(marks.arena, points.rows + 1), places)
    for j in range(PROBES):
        place = int(places[j * points.rows // PROBES])
        inside += _around(marks, place, INSIDE) + _around(marks, place, 1) == 16
    marks.firsts = filled(marks.arena, (marks.mask.size >> RUN_BITS) + 2, 0.0)
    _describe(marks, places, points)
    return inside < MOST_INSIDE * PROBES


@inline
def _list_runs(marks: Marks, line: Vec, reach: float, numbers: Vec) -> int:
    """List, as integer bits, the marks of the runs that a strip meets. `numbers` has WORD spare."""
    inverse, last = 1.0 / (line[0] if abs(line[0]) > 1e-9 else 1e-9), marks.width - 1.0
    slope, offset, half = -line[1] * inverse, -line[2] * inverse, reach * abs(inverse)
    firsts, width, count, done = marks.firsts, marks.width, 0, 0
    for row in range(marks.height):
        left, right = max(slope * row + offset - half, 0.0), min(slope * row + offset + half, last)
        if left > right:
            continue
        start = max(to_bits(firsts[(row * width + int(left)) >> RUN_BITS]), done)
        done = to_bits(firsts[((row * width + int(right)) >> RUN_BITS) + 1])
        while True:  # a fixed number at a time, since a loop of varying length is mispredicted
            for k in range(WORD):
                numbers[count + k] = from_bits(start + k)
            count, start = count + min(done - start, WORD), start + WORD
            if start >= done:
                break
    return count


@hot
def gather_strip(marks: Marks, line: Vec, reach: float, strip: Mat) -> int:
    """List the marks within reach of a line a x + b y + c = 0, and count them.

    The rows of `strip` get their distances along it and across it, and their numbers.
    """
    a, b, c, x, y = line[0], line[1], line[2], marks.table[X], marks.table[Y]
    along, across, numbers, count = strip[0], strip[1], strip[2], 0
    for j in range(_list_runs(marks, line, reach, numbers)):
        i = to_bits(numbers[j])
        distance = a * x[i] + b * y[i] + c
        along[count], across[count], numbers[count] = b * x[i] - a * y[i], distance, i
        count += abs(distance) <= reach
    return count
