"""Starting values for a nonlinear curve, drawn by each parameter's role from the data's scales.

Parameters in which the curve is linear are not drawn: the search solves for them.
"""

import math

from steadfit.data.blocks import Points
from steadfit.data.sampling import tame_range
from steadfit.jit import Vec, hot, inline, kernel, stack_matrix, stack_vector
from steadfit.models.contract import Kernels
from steadfit.numerics.chance import scramble
from steadfit.numerics.order import median
from steadfit.numerics.vectors import clamp, copy, dot, fill, total

# Roles. A dose is the logarithm of a centre.
# A pole is a coefficient of x^k in a denominator, with role POLE + k.
LINEAR, ANY, ANY_PERIODIC, CENTER, WIDTH, RATE, STEEPNESS, DOSE, EXPONENT, FREQUENCY, POLE = range(
    11
)

# Landmarks: numbers after the parameters proper, which centre and scale x inside a curve.
LOW_X, MIDDLE_X, LEAST_X, LANDMARKS = range(4)  # the last is of all rows, not just the sample

# Notes on the data. The strongest frequencies follow them.
LOW, SPAN, Y_MIDDLE, Y_SPAN, ROWS, PEAKS = range(6)
PEAK_COUNT = 6
NOTES = PEAKS + PEAK_COUNT

START, LOWER, UPPER = range(3)  # the rows of `Guide.given`

LARGEST_EXPONENT = 300.0  # an amplitude that is e to more than this would overflow its variance
LEVEL_POINTS = 15  # for the median of y, which need only be roughly right
SURVEYED = 256  # points from which the periodogram is taken
OVERSAMPLING = 4.0  # frequencies tried in the width of a periodogram's peak
USUAL_CYCLES = 20_000.0
# A search comes to so many points only if it has found nothing. It then tries more frequencies.
MOST_POINTS, MOST_CYCLES = 1 << 16, 500_000.0
CLEAR_PEAK = 0.6  # of the variance: no higher frequency need be tried after such a peak
BROAD = 0.13  # of the range of x; a dip that mimics a peak at one end is 0.17 wide or more
FLANK = 2.2  # widths from the centre, where the baseline begins
TOURNAMENT = 12  # the most random points, of which the worst fitted gives a centre


@hot
def _advance(cosine: Vec, sine: Vec, step_cosine: Vec, step_sine: Vec, y: Vec) -> float:
    """Turn each point's phasor to the next frequency, and return the power of y there."""
    real = imaginary = 0.0
    for i in range(y.size):
        c, s = cosine[i], sine[i]
        c, s = c * step_cosine[i] - s * step_sine[i], s * step_cosine[i] + c * step_sine[i]
        cosine[i], sine[i] = c, s
        real, imaginary = real + c * y[i], imaginary + s * y[i]
    return real * real + imaginary * imaginary


@kernel
def _find_frequencies(x: Vec, given: Vec, middle: float, cycles: float, notes: Vec) -> None:
    """The periodogram's highest peaks up to the mean Nyquist frequency, with outliers clipped."""
    work = stack_matrix(5, SURVEYED)[:, : x.size]
    y, heights = work[4], stack_vector(PEAK_COUNT)
    for i in range(y.size):
        y[i] = abs(given[i] - middle)
    reach, step = 2.0 * median(y), 1.0 / (OVERSAMPLING * notes[SPAN])
    reach = reach if reach > 0.0 else math.inf
    for i in range(y.size):
        angle = 2.0 * math.pi * step * (x[i] - notes[LOW])
        work[0, i], work[1, i], work[2, i], work[3, i] = 1.0, 0.0, math.cos(angle), math.sin(angle)
        y[i] = clamp(given[i] - middle, -reach, reach)
    mean = total(y) / y.size
    for i in range(y.size):
        y[i] -= mean
    fill(heights, 0.0)
    fill(notes[PEAKS : PEAKS + PEAK_COUNT], 2.0 * step)
    before = last = 0.0
    clear, end = CLEAR_PEAK * 0.5 * y.size * dot(y, y), math.inf
    for k in range(1, int(OVERSAMPLING * min(0.5 * (notes[ROWS] - 1.0), cycles)) + 1):
        power = _advance(work[0], work[1], work[2], work[3], y)
        if last > max(before, power) and last > heights[PEAK_COUNT - 1]:
            j = PEAK_COUNT - 1
            while j and heights[j - 1] < last:
                heights[j], notes[PEAKS + j] = heights[j - 1], notes[PEAKS + j - 1]
                j -= 1
            heights[j], notes[PEAKS + j] = last, (k - 1) * step
            end = min(end, 20.0 * k + 4.0 * y.size) if last > clear else end
        if k > end:
            break
        before, last = last, power


@kernel
def _estimate_peak(points: Points, notes: Vec, out: Vec) -> None:
    """A lone peak's centre, at the point furthest from the median, and its width at half height."""
    x, y, top = points.coords[0], points.coords[1], 0
    for i in range(y.size):
        top = i if abs(y[i] - notes[Y_MIDDLE]) > abs(y[top] - notes[Y_MIDDLE]) else top
    height, count, centre = y[top] - notes[Y_MIDDLE], 0.0, 0.0
    for i in range(y.size):
        is_high = (y[i] - notes[Y_MIDDLE]) / height > 0.5
        count, centre = count + is_high, centre + is_high * (x[i] - x[top])
    out[1] = 0.45 * notes[SPAN] * count / y.size  # a Gaussian's deviation is 0.42 of that width
    out[0] = x[top] + (centre / count if abs(centre / count) < out[1] else 0.0)


@kernel
def _is_periodic(model: Kernels) -> bool:
    """Whether a frequency may have to be drawn."""
    roles, is_periodic = model.guide.roles, False
    for k in range(roles.size):
        is_periodic |= roles[k] in (FREQUENCY, ANY_PERIODIC) and math.isnan(
            model.guide.given[START, k]
        )
    return is_periodic


@kernel
def survey_misfit(model: Kernels, points: Points, misfit: Vec, notes: Vec) -> None:
    """Note the frequencies that a fit has left, which a trend or a stronger wave may hide."""
    if _is_periodic(model):
        _find_frequencies(points.coords[0], misfit, 0.0, USUAL_CYCLES, notes)


@kernel
def survey(model: Kernels, points: Points, rows: int, notes: Vec, params: Vec) -> bool:
    """Take notes on a sample of so many rows, and begin `params` from the user's start.

    True if that, or a direct estimate, leaves none of the nonlinear ones to be drawn.
    """
    x, roles, dof = points.coords[0], model.guide.roles, model.dof
    low, high, scratch = math.inf, -math.inf, stack_matrix(2, LEVEL_POINTS)[:, : x.size]
    for i in range(x.size):
        low, high = min(x[i], low), max(x[i], high)
    notes[LOW], notes[SPAN], notes[ROWS] = low, high - low if high > low else 1.0, rows
    copy(params[:dof], model.guide.given[START])
    missing = first = 0
    for k in range(dof - 1, -1, -1):
        if roles[k] != LINEAR and math.isnan(params[k]):
            missing, first = missing + 1, k
    if missing == 0:
        return True
    copy(scratch[0], points.coords[model.dims - 1])
    notes[Y_MIDDLE] = median(scratch[0])
    if missing == 2 and roles[first] == CENTER and roles[first + 1] == WIDTH and dof == 4:
        _estimate_peak(points, notes, params[first:])
        missing = 0
    else:
        notes[Y_SPAN] = 2.0 * tame_range(scratch[0], scratch[1])[1]
    if _is_periodic(model):
        cycles = MOST_CYCLES if x.size >= MOST_POINTS else max(USUAL_CYCLES, 0.5 * x.size)
        _find_frequencies(x, points.coords[model.dims - 1], notes[Y_MIDDLE], cycles, notes)
    return missing == 0


@kernel
def is_broad_peak(model: Kernels, notes: Vec, params: Vec) -> bool:
    """Whether a peak is so broad that, on one side, the data show no baseline."""
    is_broad, low, span = False, notes[LOW], notes[SPAN]
    for k in range(1, model.dof):
        width, room = abs(params[k]), min(params[k - 1] - low, low + span - params[k - 1])
        is_broad |= model.guide.roles[k] == WIDTH and width > max(BROAD * span, room / FLANK)
    return is_broad


@kernel
def needs_notice(model: Kernels, params: Vec, estimates: Vec) -> bool:
    """Whether a fitted centre may lie outside the data."""
    roles, marks, is_doubtful = model.guide.roles, params[model.dof :], False
    for k in range(roles.size):
        is_doubtful |= roles[k] == DOSE
        if roles[k] == CENTER:
            is_doubtful |= abs(params[k] - marks[MIDDLE_X]) > marks[MIDDLE_X] - marks[LOW_X]
    return is_doubtful


@inline
def _uniform(bits: int, k: int) -> float:
    return scramble(bits, k) * 2.0**-62


@inline
def _between(bits: int, k: int, low: float, high: float) -> float:
    """Uniform in the logarithm."""
    return low * math.pow(high / low, _uniform(bits, k))


@kernel
def _draw(role: int, x: Vec, misfit: Vec, notes: Vec, bits: int) -> float:
    span, sign = notes[SPAN], 1.0 if _uniform(bits, 0) < 0.5 else -1.0
    if role in (CENTER, DOSE):
        best = int(_uniform(bits, 1) * x.size)
        for k in range(int(_uniform(bits, 2) ** 3 * TOURNAMENT * (1.0 + x.size / 100.0))):
            i = int(_uniform(bits, 3 + k) * x.size)
            best = i if abs(misfit[i]) > abs(misfit[best]) else best
        return x[best] if role == CENTER else math.log(x[best] if x[best] > 0.0 else 1e-3 * span)
    if role == WIDTH:
        return span * _between(bits, 1, min(0.7 / x.size, 0.05), 0.6)
    if role == RATE:
        return (sign if _uniform(bits, 2) < 0.5 else 1.0) * _between(bits, 1, 0.2, 100.0) / span
    if role == STEEPNESS:
        return sign * _between(bits, 1, 2.0, 100.0) / span
    if role == EXPONENT:
        return sign * _between(bits, 1, 0.3, 5.0)
    if role == FREQUENCY:
        peak = notes[PEAKS + int(PEAK_COUNT * _uniform(bits, 1) ** 3)]
        return peak + (_uniform(bits, 2) - 0.5) * 0.5 / span
    reach = max(abs(notes[LOW]), abs(notes[LOW] + span))
    size = _between(bits, 1, 0.03, 30.0) / reach
    return (sign if _uniform(bits, 2) < 0.4 else 1.0) * math.pow(size, role - POLE)


@kernel
def _draw_any(role: int, x: Vec, misfit: Vec, notes: Vec, bits: int) -> float:
    """A formula's parameter may be a place, a length, a rate, a height or a pure number."""
    choice, sign = _uniform(bits, -1), -1.0 if _uniform(bits, -2) < 0.25 else 1.0
    if role == ANY_PERIODIC and _uniform(bits, -3) < 0.5:
        frequency = _draw(FREQUENCY, x, misfit, notes, bits)
        frequency *= 2.0 * math.pi if _uniform(bits, -4) < 0.5 else 1.0
        return frequency if choice < 0.6 else 1.0 / frequency
    if choice < 0.2:
        return sign * _draw(CENTER, x, misfit, notes, bits)
    if choice < 0.5:
        length = _draw(WIDTH, x, misfit, notes, bits) * (1.0 if choice < 0.4 else 10.0)
        return sign * math.pow(length, (1.0, -1.0, 1.0, -1.0, 1.0, -1.0, 2.0, -2.0)[bits & 7])
    if choice < 0.65:
        return _draw(POLE + 1 + int(3.0 * _uniform(bits, -3) ** 2), x, misfit, notes, bits)
    if choice < 0.92:
        return sign * _between(bits, 1, 0.1, 10.0)
    level = notes[Y_SPAN] if choice < 0.96 else abs(notes[Y_MIDDLE])
    return sign * level * _between(bits, 1, 0.3, 3.0)


@kernel
def _confine(value: float, lower: float, upper: float, bits: int) -> float:
    """A value within bounds. Two bounds say where to look, so half the draws are spread there."""
    if upper - lower < math.inf and not (lower <= value <= upper and bits & 16):
        if lower * upper > 0.0:
            return _between(bits, -5, lower, upper)
        return lower + (upper - lower) * _uniform(bits, -5)
    if lower <= value <= upper:
        return value
    if lower <= -value <= upper:
        return -value
    return lower + abs(value) if value < lower else upper - abs(value)


@kernel
def guess(
    model: Kernels, points: Points, misfit: Vec, notes: Vec, bits: int, part: int, params: Vec
) -> None:
    """Draw the nonlinear parameters of one part, or of all if that is -1, but for given ones.

    Centres are drawn where the `misfit` is large.
    """
    guide, given = model.guide, model.guide.given
    for k in range(model.dof):
        role, own = int(guide.roles[k]), scramble(bits, k)
        if role == LINEAR or (part >= 0 and guide.parts[k] != part):
            continue
        x, value = points.coords[(own >> 8) % (model.dims - 1)], given[START, k]
        if math.isnan(value):
            if role in (ANY, ANY_PERIODIC):
                value = _draw_any(role, x, misfit, notes, own)
            else:
                value = _draw(role, x, misfit, notes, own)
            value = _confine(value, given[LOWER, k], given[UPPER, k], own)
        params[k] = value
