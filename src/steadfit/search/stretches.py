"""Judge a nonlinear curve's points by the stretch of x that they lie in.

Such a curve's noise often follows its height, and a slight misfit shows on a peak and not on the
baseline. Either puts whole stretches far outside the noise of the quiet majority. A point there is
excused if its neighbours are about as far out, unless the stretch is a feature of its own: one that
is not slight beside the curve's height, or that begins with a step.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Mat, Struct, Vec, kernel, matrix, stack, stack_vector
from steadfit.numerics.order import index_at, median, select, sort_indices
from steadfit.numerics.vectors import absolute, clamp, copy, fill, total
from steadfit.optim.job import Job, Loss
from steadfit.optim.losses import GAUSSIAN_MAD, SQUARES, TRIMMED
from steadfit.optim.noise import known_noise, measure, outlier_limit, rounding_limit
from steadfit.optim.refine import fit_members
from steadfit.search.unevenness import begin_spread, find_driver, update_spread

NARROWEST, WIDEST = 5, 127  # points in a running median
SCATTERED = 0.75  # of the outliers' share: if this many follow an inlier, they are not bunched
CROWDED = (
    0.27  # uneven noise alone makes up to this share of the inliers be followed by an outsider
)
NOISIER = 2.0  # times the majority's noise: from here on a stretch's own noise counts
SLIGHT = 0.25  # of the curve's height
SMOOTH = 0.7  # of their residuals: neighbours that differ by less follow a misfit. Noise gives 1.4.
STEP, STEP_NEIGHBOURS = 5.0, 12  # a step is so many times the differences to each side of it
STAYING, STAYED = 5, 0.7  # over so many points to each side, this much of it remains
ROUNDED_STEP = 2.5  # steps of rounding; rounding alone makes residuals differ by 2 at most
MEDIAN_EFFICIENCY = 0.37  # of a median size, as an estimate of the noise
MOST_KEPT = 0.99  # plain least squares that keeps this share, with no feature, is a fair start
HELD, CLOSE_ALONG = 0.9, 0.03  # of the curve's height
ROUNDS = 8
KNOT_ROUNDS = 12


class Row(Struct):
    """The sample in the order of x."""

    order: Vec
    residuals: Vec
    z: Vec
    fitted: Vec
    is_kept: Vec
    scratch: Vec
    noise: float  # of the majority
    height: float
    excused: int
    has_feature: bool


@kernel
def _median_size(z: Vec, centre: int, window: int) -> float:
    near = stack_vector(WIDEST)[: min(window, z.size)]
    first = min(max(centre - (near.size >> 1), 0), z.size - near.size)
    for j in range(near.size):
        near[j] = abs(z[first + j])
    return median(near)


@kernel
def _window(z: Vec, limit: float) -> int:
    """So many points that scattered outliers are nowhere their majority (Chernoff's bound).

    It is 0 if there are too many of them for that, and no stretch has more than its share.
    """
    inside = leaving = 0.0
    for k in range(1, z.size):
        was_inside = abs(z[k - 1]) <= limit
        inside, leaving = inside + was_inside, leaving + (was_inside and abs(z[k]) > limit)
    share = clamp(leaving / inside, 1e-3, 0.49)
    needed = -3.0 * math.log(float(z.size)) / math.log(4.0 * share * (1.0 - share))
    widest = min(float(WIDEST), z.size / 4.0)
    if needed > widest and share > max(CROWDED, SCATTERED * (1.0 - inside / (z.size - 1.0))):
        return 0
    return max(int(min(needed, widest)) | 1, NARROWEST)


@kernel
def excuse(job: Job, row: Row) -> None:
    z, kept, size = row.z, row.is_kept, row.z.size
    absolute(row.scratch, z)
    row.noise = max(median(row.scratch) / GAUSSIAN_MAD, known_noise(job))
    reach = outlier_limit(size, 1.0, MEDIAN_EFFICIENCY * size)
    limit = reach * row.noise + rounding_limit(job, row.noise)
    window, first, last, is_feature = _window(z, limit), 0, -size, False
    row.excused, row.has_feature = 0, False
    for k in range(size + window):
        if k - last == window:  # a stretch has ended
            row.has_feature |= is_feature
            for j in range(first, last + 1):
                is_outside = abs(z[j]) > limit
                kept[j] = 0.0 if is_outside and is_feature else kept[j]
                row.excused += is_outside and kept[j] > 0.0
        if k < size:
            kept[k] = abs(z[k]) <= limit
        if k < size and kept[k] == 0.0 and window:
            if k - last >= window:
                first, is_feature = k, False
            last, local = (
                k,
                max(_median_size(z, k, window), _median_size(z, k, min(3 * window, WIDEST))),
            )
            is_feature |= _median_size(row.residuals, k, window + 2) > SLIGHT * row.height
            local /= GAUSSIAN_MAD
            kept[k] = local > NOISIER * row.noise and abs(z[k]) <= reach * local


@kernel
def line_up(job: Job, sample: Points, params: Vec, residuals: Vec, z: Vec, row: Row) -> None:
    measure(job, sample, stack(Loss), params, residuals, z)
    low, high = math.inf, -math.inf
    for k in range(z.size):
        i = index_at(row.order, k)
        row.residuals[k], row.z[k] = residuals[i], z[i]
        row.fitted[k] = sample.coords[1, i] - residuals[i]
        low, high = min(row.fitted[k], low), max(row.fitted[k], high)
    row.height = high - low


@kernel
def _average_replicates(x: Vec, row: Row) -> Vec:
    """The kept residuals' mean at each x, since replicates may share an error.

    Leaves the curve's values there in `row.fitted`, and the x in `row.z`.
    """
    means, count, repeats, last = row.scratch, 0, 0, math.nan
    for k in range(row.z.size):
        if row.is_kept[k]:
            here = x[index_at(row.order, k)]
            count, repeats, last = count + (here != last), repeats + 1 if here == last else 1, here
            mean = means[count - 1] if repeats > 1 else 0.0
            means[count - 1] = mean + (row.residuals[k] - mean) / repeats
            row.fitted[count - 1], row.z[count - 1] = row.fitted[k], here
    return means[:count]


@kernel
def _shift(residuals: Vec, k: int, reach: int) -> float:
    """How much higher the residuals are just from k on than just before."""
    after, before = residuals[k : k + reach], residuals[max(k - reach, 0) : k]
    return total(after) / after.size - total(before) / before.size


@kernel
def has_step(x: Vec, row: Row, least: float) -> bool:
    """Whether the residuals jump, and stay, where the curve itself changes less."""
    residuals, fitted, near = _average_replicates(x, row), row.fitted, stack_vector(WIDEST)
    for k in range(1, residuals.size):
        jump = residuals[k] - residuals[k - 1]
        if abs(jump) <= max(least, 0.5 * abs(fitted[k] - fitted[k - 1])):
            continue
        is_lasting = _shift(residuals, k, STAYING) / jump > STAYED
        if is_lasting or _shift(residuals, k, 2) / jump > STAYED:
            count, roughness = 0, 0.0
            for j in range(
                max(k - STEP_NEIGHBOURS, 1), min(k + STEP_NEIGHBOURS + 1, residuals.size)
            ):
                near[count] = abs(residuals[j] - residuals[j - 1])
                roughness = max(roughness, 0.6 * near[count]) if abs(j - k) == 1 else roughness
                count += j != k
            roughness = (
                max(select(near[:count], (3 * count) >> 2), roughness) if count else math.inf
            )
            first = max(k - STEP_NEIGHBOURS, 1) - 1  # over a wider gap a smooth run moves further
            gap = (
                (row.z[k] - row.z[k - 1]) * (count + 1) / (row.z[first + count + 1] - row.z[first])
            )
            if abs(jump) > STEP * roughness * max(gap, 1.0) * (1.0 if is_lasting else 2.0):
                return True
    return False


@kernel
def varies_smoothly(row: Row) -> bool:
    """Whether the kept points' residuals are slight, and vary smoothly."""
    count = differences = sizes = before = 0.0
    for k in range(row.z.size):
        if row.is_kept[k]:
            value = row.residuals[k]
            count, sizes = count + 1.0, sizes + abs(value)
            differences, before = differences + abs(value - before), value
    return differences < SMOOTH * sizes and sizes < 0.5 * SLIGHT * row.height * count


@kernel
def _is_even(job: Job, row: Row) -> bool:
    """Whether the kept points show no uneven noise, no slight misfit and no coarse rounding."""
    is_rounded = row.noise < 0.5 * rounding_limit(job, row.noise)
    return not (row.excused > 1 or is_rounded or varies_smoothly(row))


@kernel
def take_in(job: Job, sample: Points, params: Vec, member: Vec, residuals: Vec, z: Vec) -> None:
    """Set a spread and a threshold that take in the members."""
    loss, size, count = job.estimate.loss, member.size, total(member)
    loss.spread.driver = find_driver(job, sample, residuals, member)
    job.estimate.is_uneven |= loss.spread.driver >= 0
    if loss.spread.driver >= 0:
        begin_spread(job, sample, residuals, member, loss.spread)
        for _ in range(KNOT_ROUNDS):
            update_spread(job, sample, residuals, member, loss.spread)
    measure(job, sample, loss, params, residuals, z)
    squares = farthest = 0.0
    for i in range(size):
        inside = abs(z[i]) if member[i] > 0.0 else 0.0
        squares, farthest = squares + inside * inside, max(farthest, inside)
    freedom = max(count - job.problem.model.dof, 1.0)
    loss.noise = math.sqrt(squares / freedom)
    reach = outlier_limit(job.problem.rows, 1.0, freedom)
    # The threshold has room for tails as heavy as the members', in all the rows.
    threshold = max(reach * loss.noise, farthest * 1.1 * reach / outlier_limit(count, 1.0, freedom))
    threshold, inliers = threshold + rounding_limit(job, loss.noise), 0
    for i in range(size):
        inliers += abs(z[i]) <= threshold
    job.estimate.inlier_share, job.estimate.least_threshold = inliers / size, threshold
    loss.kind = SQUARES
    if inliers < size:
        loss.kind, loss.tuning, loss.threshold = TRIMMED, threshold, threshold


@kernel
def _is_held(job: Job, row: Row) -> bool:
    """Whether kept points lie close along the curve's whole height, so that it has lost no peak."""
    low, high = math.inf, -math.inf
    for k in range(row.z.size):
        if row.is_kept[k]:
            low, high = min(row.fitted[k], low), max(row.fitted[k], high)
    noise = max(row.noise, rounding_limit(job, row.noise))
    return high - low > HELD * row.height and noise < CLOSE_ALONG * row.height


@kernel
def _settle(job: Job, sample: Points, params: Vec, member: Vec, work: Mat, row: Row) -> None:
    """Alternate the members and their least squares."""
    size = member.size
    fill(member, -1.0)
    for turn in range(ROUNDS):
        line_up(job, sample, params, work[0], work[1], row)
        excuse(job, row)
        changes = 0
        for k in range(size):
            changes += member[index_at(row.order, k)] != row.is_kept[k]
            member[index_at(row.order, k)] = row.is_kept[k]
        if changes <= size >> 8 or turn == ROUNDS - 1:
            break
        fit_members(job, sample, member, work[2], params, 10)


@kernel
def make_row(job: Job, x: Vec, row: Row) -> Mat:
    """Set up a row, and return four more vectors."""
    work = matrix(job.arena, 10, x.size)
    row.order, row.residuals, row.z = work[4], work[5], work[6]
    row.fitted, row.is_kept, row.scratch = work[7], work[8], work[9]
    sort_indices(row.order, x)
    return work[:4]


@kernel
def fit_by_stretches(job: Job, sample: Points, params: Vec) -> bool:
    """If the data call for it, move `params` on from the robust start, and set `job.estimate.loss`.

    Where that start leaves a feature aside, it may have let go of the curve's own peak. Then the
    work begins from plain least squares or, if there are outliers, from `job.work.loose`.
    """
    size, row, x, start = sample.coords.cols, stack(Row), sample.coords[0], job.work.loose
    work = make_row(job, x, row)
    member = work[3]
    line_up(job, sample, params, work[0], work[1], row)
    excuse(job, row)
    if not row.has_feature or _is_held(job, row):
        if _is_even(job, row):
            return False
        copy(start, params)
    if job.work.is_searched:
        line_up(job, sample, job.work.searched, work[0], work[1], row)
        excuse(job, row)
        if not (row.has_feature or _is_even(job, row)) and total(row.is_kept) >= MOST_KEPT * size:
            copy(start, job.work.searched)
    _settle(job, sample, start, member, work, row)
    if has_step(x, row, ROUNDED_STEP * rounding_limit(job, row.noise)):
        return False
    copy(params, start)
    job.estimate.is_uneven = row.excused > 0
    take_in(job, sample, params, member, work[0], work[1])
    return True
