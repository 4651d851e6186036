"""The Hough transform for the lines of an edge map or a drawing, whose set pixels are the points.

In each round a sample of the marks that no line has yet votes, and each peak is followed along
the image. Marks in strokes vote first, since specks would only raise the accumulator's floor.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.data.arrays import Floats
from steadfit.detection.image.marks import (
    FREE,
    LINKED,
    WORD,
    Marks,
    X,
    Y,
    as_mask,
    gather_strip,
    list_marks,
)
from steadfit.detection.image.runs import HOPELESS, SHORTEST, THINNEST, Run, find_run, is_straight
from steadfit.detection.points.scene import Numbers
from steadfit.detection.points.support import gather
from steadfit.jit import (
    Flags,
    Mat,
    Pool,
    Struct,
    Vec,
    filled,
    hot,
    inline,
    kernel,
    matrix,
    release,
    stack,
    stack_vector,
    vector,
)
from steadfit.numerics.order import sort
from steadfit.numerics.vectors import fill
from steadfit.search.votes import BACKGROUND_BINS, count_votes, peak_heights

# Marks in strokes begin with the first and all marks with the second. Later rounds take the next.
VOTERS = 1280, 4096, 32768
ANGLES = 180
BINS = 512  # across the diagonal: turning by half a step then moves its ends by about two
FINEST_BIN = 1.0  # pixels
DEVIATIONS, FEWEST_VOTES = 3.5, 3.0  # by which a peak stands above the votes beside it
STRIP_BINS = 3.0  # to each side of a peak, that are searched for its line
STRIP_MARGIN = 8.0  # pixels, for a thick stroke and its flanks
TILTS = 8  # to each side, in the finer vote within a strip
FINE_VOTERS = 384
PASSES = 4  # along a line, while it keeps turning
MOST_ROUNDS = 40
CROWD = 4  # lines in a round, which may have hidden others
MOST_MISSES = 5, 300  # peaks in a row that are no line, in a round of all marks and of strokes
CELL_BITS = 24  # of a sort key, that hold a peak's cell
WIDEST_GAP = 0.25  # of a line's length, across which it goes on
# A run's note has its two ends, and then these. END is that of its marks among the members.
LENGTH, OWNER, END, NOTE_SIZE = range(4, 8)
_MARKS = Pool(Marks)


class Ledger(Struct):
    """The lines so far, and the buffers for following a peak."""

    members: Vec
    notes: Mat
    lines: int
    strip: Mat
    cells: Vec
    radius: float  # of the image, about its middle
    density: float  # marks in a pixel


@hot
def _eligible(table: Mat, least_linked: float, numbers: Vec) -> int:
    free, linked, count = table[FREE], table[LINKED], 0
    for i in range(free.size):
        numbers[count] = i
        count += (free[i] > 0.0) & (linked[i] >= least_linked)
    return count


@hot
def _tilt_to_votes(marks: Marks, strip: Mat, least_linked: float, reach: float, run: Run) -> None:
    """The finer vote, for a line's offset and slope within a strip."""
    arena, top, count = marks.arena, marks.arena.top, 0
    numbers = vector(arena, strip.cols + 1)
    for i in range(strip.cols):
        numbers[count] = i
        count += (strip[3, i] > 0.0) & (marks.table[LINKED, int(strip[2, i])] >= least_linked)
    size = min(count, FINE_VOTERS if least_linked else count)
    voters, offsets, votes = matrix(arena, 2, size), vector(arena, size), filled(arena, size, 1.0)
    middle, best = 0.0, 0.0
    for j in range(size):
        i = int(numbers[int(j * (count / size))])
        voters[0, j], voters[1, j] = strip[0, i], strip[1, i]
        middle += strip[0, i] / size
    for j in range(size):
        voters[0, j] -= middle
    counts, normal = vector(arena, 2 * int(reach) + 2), stack_vector(2)
    for turn in range(2 * TILTS + 1):  # the least tilt first, so that it wins a tie
        normal[0], normal[1] = (
            ((turn + 1) >> 1) * (1 - 2 * (turn & 1)) * math.pi / (ANGLES * TILTS),
            1.0,
        )
        _project(offsets, voters, normal[0], 1.0)
        fill(counts, 0.0)
        count_votes(offsets, votes, 0.5 * counts.size, counts)
        for k in range(1, counts.size - 2):
            pair = counts[k] + counts[k + 1]
            if pair > best:
                best, run.slope = pair, -normal[0]
                run.offset = k + 0.5 + counts[k + 1] / pair - 0.5 * counts.size + normal[0] * middle
    release(arena, top)


@hot
def _take(marks: Marks, ledger: Ledger, strip: Mat, run: Run, is_line: bool) -> None:
    """Give a run's marks to a new line. Those of an arc are only kept from voting again."""
    count = int(ledger.notes[ledger.lines - 1, END]) if ledger.lines else 0
    along, across, numbers, free, members, first = (
        strip[0],
        strip[1],
        strip[2],
        strip[3],
        ledger.members,
        count,
    )
    offset, slope, half, start, stop = run.offset, run.slope, run.half, run.start, run.stop
    for i in range(strip.cols):
        is_near = (abs(across[i] - offset - slope * along[i]) <= half) & (free[i] > 0.0)
        members[count] = numbers[i]
        count += is_near & (along[i] >= start) & (along[i] < stop)
    flags = marks.table[FREE if is_line else LINKED]
    for j in range(first, count):
        flags[int(members[j])] -= 1.0
    ledger.notes[ledger.lines, END] = count


@kernel
def _note(ledger: Ledger, line: Vec, run: Run) -> None:
    """Add a run to the list, as a line of its own or as part of a longer one that it continues."""
    note, a, b = ledger.notes[ledger.lines], line[0], line[1]
    for k in range(2):
        along = run.stop if k else run.start
        across = run.offset + run.slope * along - line[2]
        note[2 * k], note[2 * k + 1] = b * along + a * across, b * across - a * along
    note[LENGTH], note[OWNER] = run.stop - run.start, ledger.lines
    for number in range(ledger.lines):
        other = ledger.notes[number]
        length, apart, gap = other[LENGTH], 0.0, math.inf
        dx, dy = (other[2] - other[0]) / length, (other[3] - other[1]) / length
        for k in range(2):
            x, y = note[2 * k] - other[0], note[2 * k + 1] - other[1]
            apart = max(apart, abs(dx * y - dy * x))
            gap = min(gap, abs(dx * x + dy * y - 0.5 * length) - 0.5 * length)
        if apart < run.half + 0.5 and gap < WIDEST_GAP * length:
            note[OWNER] = other[OWNER]
    ledger.lines += 1


@kernel
def _follow(marks: Marks, ledger: Ledger, line: Vec, least_linked: float, reach: float) -> bool:
    """Look for a segment near a line, and take it."""
    run, strip, middle = stack(Run), ledger.strip, 0.5 * (marks.width - 1)
    convincing, run.half = 2.0 * math.log(marks.mask.size), THINNEST
    for turn in range(PASSES):
        strip = ledger.strip[:, : gather_strip(marks, line, reach, ledger.strip)]
        gather(strip[3], marks.table[FREE], strip[2])
        run.offset = run.slope = 0.0
        if turn == 0:
            _tilt_to_votes(marks, strip, least_linked, reach, run)
        a, b = line[0], line[1]
        # One mark of a thin line falls in each step, and the steps cover the image.
        step = 1.0 / max(abs(a), abs(b))
        first = b * middle - a * 0.5 * (marks.height - 1) - ledger.radius - 0.25
        cells, before = ledger.cells[: int(2.0 * ledger.radius / step) + 2], run.evidence
        find_run(strip, run, ledger.density, first, step, cells)
        if run.evidence < max(0.5 * convincing, HOPELESS):
            return False
        is_long = (
            run.stop - run.start > 0.1 * ledger.radius and abs(run.slope) < 0.5 * math.pi / ANGLES
        )
        if (
            (is_long and run.evidence > 10.0 * convincing and run.sag < 0.3)
            or run.evidence <= before
            or turn == PASSES - 1
        ):
            break
        length, reach = math.hypot(1.0, run.slope), run.half + STRIP_MARGIN
        line[0], line[1] = (a - run.slope * b) / length, (b + run.slope * a) / length
        line[2] = (line[2] - run.offset) / length
    is_line = run.evidence > convincing and is_straight(strip, run, step)
    _take(marks, ledger, strip, run, is_line)
    if is_line and ledger.lines + 1 < ledger.notes.rows:
        _note(ledger, line, run)
    return is_line


@inline
def _is_peak(pair: float, height: float, fewest: float) -> bool:
    """Whether a pair of bins with these votes, so many more than those beside, is no chance."""
    return (height - fewest) * abs(height - fewest) > DEVIATIONS * DEVIATIONS * (pair - height)


@hot
def _count_peaks(counts: Vec, heights: Vec, fewest: float) -> int:
    count = 0
    for k in range(counts.size - 1):
        count += _is_peak(counts[k] + counts[k + 1], heights[k], fewest)
    return count


@hot
def _project(offsets: Vec, voters: Mat, a: float, b: float) -> None:
    x, y = voters[0], voters[1]
    for i in range(offsets.size):
        offsets[i] = a * x[i] + b * y[i]


@hot
def _list_peaks(counts: Vec, heights: Vec, fewest: float, row: int, keys: Vec, count: int) -> int:
    for k in range(BACKGROUND_BINS + 1, counts.size - BACKGROUND_BINS - 2):
        if _is_peak(counts[k] + counts[k + 1], heights[k], fewest):
            keys[count] = -float((int(heights[k]) << CELL_BITS) + row * counts.size + k)
            count += heights[k - 1] < heights[k] >= heights[k + 1] and count < keys.size - 1
    return count


@hot
def _stands_out(voters: Mat, normal: Vec, offset: float, width: float, fewest: float) -> bool:
    """Whether a peak still stands, now that the voters of some lines have gone."""
    x, y, votes, inside, around = voters[0], voters[1], voters[2], 0.0, 0.0
    a, b = normal[0], normal[1]
    for i in range(x.size):
        distance = abs(a * x[i] + b * y[i] - offset)
        inside += votes[i] if distance <= width else 0.0
        around += votes[i] if distance <= (BACKGROUND_BINS + 1) * width else 0.0
    return _is_peak(inside, inside - (around - inside) / BACKGROUND_BINS, fewest)


@kernel
def _round(marks: Marks, ledger: Ledger, least_linked: float, turn: int) -> bool:
    """Vote, and follow the peaks. Returns whether some marks had no vote."""
    arena, table, line = marks.arena, marks.table, stack_vector(3)
    numbers = vector(arena, table.cols + 1)
    count = _eligible(table, least_linked, numbers)
    size = min(count, VOTERS[int(least_linked == 0.0) + int(turn > 0)])
    voters, offsets, chosen = matrix(arena, 3, size), vector(arena, size), vector(arena, size)
    across, down = 0.5 * (marks.width - 1), 0.5 * (marks.height - 1)
    stride = count / size
    for j in range(size):
        chosen[j] = numbers[min(int(j * stride) + turn, count - 1)]
        voters[0, j], voters[1, j] = (
            table[X, int(chosen[j])] - across,
            table[Y, int(chosen[j])] - down,
        )
    fill(voters[2], 1.0)
    fewest = max(FEWEST_VOTES, 0.6 * SHORTEST * size / max(count, 1))
    width = max(2.0 * ledger.radius / BINS, FINEST_BIN)
    bins, peaks = 2 * (int(ledger.radius / width) + BACKGROUND_BINS + 4), 0
    counts, heights, keys = (
        vector(arena, bins),
        filled(arena, bins, 0.0),
        vector(arena, 16 * ANGLES),
    )
    for row in range(ANGLES if size else 0):
        _project(
            offsets, voters, math.cos(math.pi * row / ANGLES), math.sin(math.pi * row / ANGLES)
        )
        fill(counts, 0.0)
        count_votes(offsets, voters[2], 0.5 * bins * width, counts)
        peak_heights(counts, heights)
        if _count_peaks(counts, heights, fewest):
            peaks = _list_peaks(counts, heights, fewest, row, keys[: peaks + 64], peaks)
    sort(keys[:peaks])
    misses, reach = 0, max(STRIP_BINS * width, width + STRIP_MARGIN)
    for j in range(peaks):
        row, place = divmod(int(-keys[j]) & ((1 << CELL_BITS) - 1), bins)
        offset, is_line = (place + 1.0 - 0.5 * bins) * width, True
        while is_line and misses < MOST_MISSES[int(least_linked)]:
            line[0], line[1] = math.cos(math.pi * row / ANGLES), math.sin(math.pi * row / ANGLES)
            if not _stands_out(voters, line, offset, width, fewest):
                break
            line[2] = -offset - line[0] * across - line[1] * down
            is_line = _follow(marks, ledger, line, least_linked, reach)
            misses = 0 if is_line else misses + 1
            for i in range(size):
                number = int(chosen[i])
                voters[2, i] = table[FREE, number] * (table[LINKED, number] >= least_linked)
    return size < count


@kernel
def _find_lines(marks: Marks, points: Mat, members: Vec, notes: Mat) -> int:
    """Returns how many lines there are, or -1 if the image has filled regions."""
    arena, ledger = marks.arena, stack(Ledger)
    release(arena, 0)
    marks.table = matrix(arena, 4, points.rows)
    if not list_marks(marks, points):
        return -1
    ledger.members, ledger.notes, ledger.strip = (
        members,
        notes,
        matrix(arena, 4, points.rows + WORD),
    )
    ledger.radius = 0.5 * math.hypot(marks.width, marks.height)
    ledger.cells, ledger.density = (
        vector(arena, int(2.0 * ledger.radius) + 2),
        points.rows / marks.mask.size,
    )
    for least_linked in (1.0, 0.0):
        for turn in range(MOST_ROUNDS):
            top, before = arena.top, ledger.lines
            is_sample = _round(marks, ledger, least_linked, turn)
            release(arena, top)
            if ledger.lines == before or not (is_sample or ledger.lines > before + CROWD):
                break
    return ledger.lines


def find_marked_lines(image: NDArray[Any]) -> tuple[Floats, Numbers, Numbers] | None:
    """The marks of a two-valued image, the numbers of those on each line, and where those end.

    The longest line comes first. None if the image is not an edge map or a drawing.
    """
    if (masked := as_mask(image)) is None:
        return None
    (mask, count), marks = masked, _MARKS.take()
    marks.mask, (marks.height, marks.width) = Flags(mask.ctypes.data, mask.size), mask.shape
    points, members = np.empty((count, 2)), np.empty(count + 1)
    notes = np.empty((count // 4 + 2, NOTE_SIZE))
    lines = _find_lines(marks, points, members, notes)
    _MARKS.give(marks)
    if lines < 0:
        return None
    stops, (lengths, owners) = notes[:lines, END].astype(np.intp), notes[:lines, [LENGTH, OWNER]].T
    order = np.lexsort((owners, -lengths[owners.astype(np.intp)]))
    starts = np.append(0, stops[:-1])
    parts = [members[starts[k] : stops[k]] for k in order]
    is_last = np.diff(owners[order], append=-1) != 0
    stops = np.cumsum([len(part) for part in parts], dtype=np.intp)[is_last]
    return points, np.concatenate([members[:0], *parts]).astype(np.intp), stops
