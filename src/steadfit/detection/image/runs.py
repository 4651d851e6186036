"""The segment that a strip of marks holds: its place, its width, its ends and its evidence.

A strip has a row each for the marks' distances along a line and across it, their numbers, and
whether they are free.
"""

import math

from steadfit.jit import Mat, Struct, Vec, assign, hot, kernel, stack
from steadfit.numerics.vectors import clamp, fill

THINNEST, THICKEST = 1.1, 5.0  # half widths; a band under 1 can stick on one tread of a staircase
FLANK = 4.0  # pixels beside a segment, from which the clutter there is judged
SHELL_SHARE = 0.25  # of the marks in one pixel across, that make the next part of the stroke
FILLS = 0.95, 0.5, 0.15  # the shares of their length that solid, dashed and dotted lines cover
HOPELESS = 8.0  # nats: clutter alone gives as much along most lines
CERTAIN = 300.0  # nats, from which no sparser reading of a line is tried
STILL = 0.3  # pixels: a refit that moves a thin run less leaves it the same marks
SHARED = 0.1  # of what a free mark gains: the price of each step along another line
SHORTEST = 12.0  # pixels: any curve is straight for nearly so long
BEYOND, GOES_ON = 0.25, 0.7  # of a run's length, and the share of that which an arc fills
SAG, TURNING = 0.75, 0.06  # pixels and radians: a run that exceeds both is an arc


class Run(Struct):
    """A stretch of the line across = offset + slope * along."""

    offset: float
    slope: float
    half: float  # of its width
    start: float
    stop: float
    evidence: float  # nats against clutter alone
    sag: float  # of its middle from its chord


@hot
def _count_between(strip: Mat, run: Run, low: float, high: float) -> float:
    along, across, count = strip[0], strip[1], 0.0
    offset, slope, start, stop = run.offset, run.slope, run.start, run.stop
    for i in range(along.size):
        distance = across[i] - offset - slope * along[i]
        is_in = (distance > low) & (distance <= high) & (along[i] >= start) & (along[i] < stop)
        count += 1.0 if is_in else 0.0
    return count


@hot
def _refit(strip: Mat, run: Run) -> None:
    """Least squares on the marks of a run, which also gives its sag."""
    along, across, middle = strip[0], strip[1], 0.5 * (run.start + run.stop)
    offset, slope, half, gain = run.offset, run.slope, run.half, 2.0 / (run.stop - run.start)
    n = su = sv = uu = uv = u3 = u4 = uuv = 0.0
    for i in range(along.size):
        u, v = (along[i] - middle) * gain, across[i] - offset - slope * along[i]
        w = 1.0 if (abs(v) <= half) & (abs(u) <= 1.0) else 0.0
        n, su, sv, uu, uv = n + w, su + w * u, sv + w * v, uu + w * u * u, uv + w * u * v
        u3, u4, uuv = u3 + w * u * u * u, u4 + w * u * u * u * u, uuv + w * u * u * v
    spread, skew = uu - su * su / n, u3 - uu * su / n
    if spread > 1e-6:
        tilt = (uv - su * sv / n) / spread
        run.offset += (sv - tilt * su) / n - tilt * gain * middle
        run.slope += tilt * gain
        run.sag = abs(uuv - uu * sv / n - tilt * skew) / (u4 - uu * uu / n - skew * skew / spread)


@hot
def _occupy(strip: Mat, run: Run, first: float, step: float, cells: Vec) -> int:
    """List the steps along the line that have a mark, and count them.

    Each is twice its number, plus 1 if the mark is free.
    """
    along, across, free, gain, count = strip[0], strip[1], strip[3], 1.0 / step, 0
    offset, slope, half = run.offset, run.slope, run.half
    fill(cells, -1.0)
    for i in range(along.size):
        place = int((along[i] - first) * gain)
        is_in = abs(across[i] - offset - slope * along[i]) <= half
        cells[place] = max(cells[place], free[i] if is_in else -1.0)
    for i in range(cells.size):
        value = cells[i]
        cells[count] = 2.0 * i + value
        count += value >= 0.0
    return count


@hot
def _best_stretch(steps: Vec, hit: float, miss: float) -> tuple[float, int, int]:
    """The stretch with the greatest sum over its marks and gaps (Kadane's algorithm)."""
    best, gained, lowest, start, stop, begun = 0.0, 0.0, math.inf, 0, 0, 0
    for j in range(steps.size):
        place = int(steps[j]) >> 1
        lost = miss * (place - j)
        begun = begun if gained + lost > lowest else place
        lowest = min(lowest, gained + lost)
        gained += hit * ((int(steps[j]) & 1) * (1.0 + SHARED) - SHARED)
        total = gained + lost - lowest
        start, stop = (begun, place + 1) if total > best else (start, stop)
        best = max(best, total)
    return best, start, stop


@kernel
def _find_ends(strip: Mat, run: Run, density: float, first: float, step: float, cells: Vec) -> None:
    chance = clamp(1.0 - math.exp(-2.0 * run.half * step * density), 1e-4, 0.9)
    steps = cells[: _occupy(strip, run, first, step, cells)]
    run.evidence = 0.0
    for share in FILLS:
        covered = share + (1.0 - share) * chance
        best, start, stop = _best_stretch(steps, math.log(covered / chance), math.log(1.0 - share))
        if best > run.evidence:
            run.evidence, run.start, run.stop = best, first + step * start, first + step * stop
        if best > CERTAIN:
            break


@kernel
def _widen(strip: Mat, run: Run, clutter: float) -> None:
    """Take in the rest of a thick stroke. `clutter` is the count in a pixel's width by chance."""
    middle = _count_between(strip, run, -run.half, run.half) - 2.0 * run.half * clutter
    least = clutter + SHELL_SHARE * middle / (2.0 * (run.half - THINNEST) + 1.0)
    for side in (-1.0, 1.0):
        while run.half < THICKEST:
            edge = side * (run.half + 0.4)
            if not _count_between(strip, run, edge - 0.5, edge + 0.5) > least:
                break
            run.half, run.offset = run.half + 0.5, run.offset + 0.5 * side


@kernel
def find_run(strip: Mat, run: Run, density: float, first: float, step: float, cells: Vec) -> None:
    """Settle a run from its offset, slope and width. `cells` are steps along, from `first` on."""
    _find_ends(strip, run, density, first, step, cells)
    if run.evidence < HOPELESS:
        return
    length = run.stop - run.start
    offset, slope = run.offset, run.slope
    for _ in range(3):
        half = run.half
        _refit(strip, run)
        _widen(strip, run, density * length)
        if run.half == half:
            break
    below = _count_between(strip, run, -run.half - FLANK, -run.half)
    above = _count_between(strip, run, run.half, run.half + FLANK)
    beside = max(density, max(below, above) / (FLANK * length))
    moved = abs(run.offset - offset + (run.slope - slope) * run.start)
    moved = max(moved, abs(run.offset - offset + (run.slope - slope) * run.stop))
    if moved > STILL or run.half > THINNEST or beside > 3.0 * density or run.evidence < CERTAIN:
        _find_ends(strip, run, beside, first, step, cells)
    _refit(strip, run)


@kernel
def _curves_away(strip: Mat, run: Run, step: float) -> bool:
    """Whether the stroke goes on beyond both ends, and drifts to one side."""
    beyond, length = stack(Run), BEYOND * (run.stop - run.start)
    assign(beyond, run)
    sides, reach, corner = 0, run.half + FLANK, 2.0 * run.half  # where a side may turn off squarely
    for start in (run.start - length - corner, run.stop + corner):
        beyond.start, beyond.stop = start, start + length
        more = _count_between(strip, beyond, 0.7, reach) - _count_between(
            strip, beyond, -reach, -0.7
        )
        sides += int(more >= GOES_ON * length / step) - int(-more >= GOES_ON * length / step)
    return abs(sides) == 2


@kernel
def is_straight(strip: Mat, run: Run, step: float) -> bool:
    """Whether a run is long and straight enough to be a segment."""
    length = run.stop - run.start
    is_arc = run.sag > SAG and 8.0 * run.sag > TURNING * length
    is_arc = is_arc or (TURNING * length < 4.0 * FLANK and _curves_away(strip, run, step))
    whole = stack(Run)  # with its corners, which other lines may have taken
    assign(whole, run)
    whole.start, whole.stop = run.start - 2.0 * THINNEST, run.stop + 2.0 * THINNEST
    corners = _count_between(strip, whole, -0.5, 0.5) - _count_between(strip, run, -0.5, 0.5)
    return length + corners >= max(SHORTEST, 6.0 * run.half) and not is_arc
