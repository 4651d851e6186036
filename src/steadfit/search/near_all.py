"""Keep all the points of a slightly wrong curve, whose least squares stays near every one."""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Mat, Vec, kernel, stack, vector
from steadfit.numerics.order import index_at, median
from steadfit.numerics.vectors import copy, fill, largest_size, total
from steadfit.optim.job import Job, Loss
from steadfit.optim.noise import measure
from steadfit.optim.refine import ROUGH, refine
from steadfit.search.stretches import (
    SLIGHT,
    Row,
    excuse,
    has_step,
    line_up,
    make_row,
    take_in,
    varies_smoothly,
)

PLIANT = 0.24  # of the drift from a part's fit. A line through a kink leaves a quarter or more.
TOP = 0.5  # of a peak's height: from here up is its top, where an outlier would seldom fall
TALLER = 2.0  # times that height: a reading further above it is no part of the peak
FLANK = 0.1, 0.85  # of a feature's height. Wrong readings seldom come in such degrees,
FEWEST_IN_FEATURE = 3  # and so many in a row
WIDEST_GAP = 0.25  # of the range of x: points beyond such a gap are a group of their own
MAJORITY = 0.55  # of the points: a part this large may well be the structure


@kernel
def _keep_all(job: Job, sample: Points, plain: Vec, work: Mat, params: Vec) -> None:
    copy(params, plain)
    job.estimate.loss = stack(Loss)
    job.estimate.loss.threshold = math.inf
    fill(work[3], 1.0)
    take_in(job, sample, params, work[3], work[0], work[1])


@kernel
def is_slightly_wrong(job: Job, sample: Points, params: Vec, share: float) -> bool:
    """Whether all the points are one smooth run about their least squares, which is then taken.

    Among few points, the stretch where a slightly wrong line touches them passes for a structure.
    But if `params` fit a large `share` of them, the rest may drift far from it only where the
    curve is pliant enough to follow all of them closely.
    """
    row, x, plain = stack(Row), sample.coords[0], job.work.loose
    work, gap = make_row(job, x, row), 0.0
    for k in range(1, x.size):
        gap = max(gap, x[index_at(row.order, k)] - x[index_at(row.order, k - 1)])
    if gap > WIDEST_GAP * (x[index_at(row.order, x.size - 1)] - x[index_at(row.order, 0)]):
        return False
    line_up(job, sample, params, work[0], work[1], row)
    drift = largest_size(row.residuals)
    is_far = share > MAJORITY and drift > SLIGHT * row.height
    copy(plain, params)
    refine(job, sample, stack(Loss), plain, ROUGH, 10)
    line_up(job, sample, plain, work[0], work[1], row)
    if is_far and largest_size(row.residuals) > min(PLIANT * drift, 0.5 * SLIGHT * row.height):
        return False
    excuse(job, row)
    if (
        total(row.is_kept) < x.size
        or not varies_smoothly(row)
        or has_step(x, row, job.work.resolution)
    ):
        return False
    _keep_all(job, sample, plain, work, params)
    return True


@kernel
def regain_feature(job: Job, sample: Points, params: Vec) -> None:
    """Go back to least squares if it stays near every point of a feature that `params` gave up.

    A precise baseline otherwise outweighs a peak or a rise whose shape is not quite the model's.
    """
    row, x, plain = stack(Row), sample.coords[0], stack(Loss)
    residuals, z = vector(job.arena, x.size), vector(job.arena, x.size)
    measure(job, sample, plain, params, residuals, z)
    drift = largest_size(residuals)
    measure(job, sample, plain, job.work.searched, residuals, z)
    if largest_size(residuals) > PLIANT * drift:
        return
    work, flank, streak, longest, is_top = make_row(job, x, row), 0, 0, 0, False
    line_up(job, sample, params, work[0], work[1], row)
    copy(row.scratch, row.fitted)
    level = median(row.scratch)
    for k in range(x.size):
        share = abs(row.residuals[k]) / drift
        if share == 1.0 and 0 < k < x.size - 1 and drift < TALLER * row.height:
            is_top = (row.fitted[k] - level) * row.residuals[k] > TOP * row.height * drift
        streak = streak + 1 if share > FLANK[0] else 0
        flank, longest = flank + (FLANK[0] < share < FLANK[1]), max(streak, longest)
    if is_top or (flank >= 2 and (longest >= FEWEST_IN_FEATURE or row.height < 0.5 * drift)):
        line_up(job, sample, job.work.searched, work[0], work[1], row)
        _keep_all(job, sample, job.work.searched, work, params)
        job.estimate.is_uneven, job.estimate.is_vague = True, False
