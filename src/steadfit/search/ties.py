"""Tell a structure from rows that merely share a value of x or of y."""

from steadfit.data.blocks import Points
from steadfit.jit import Vec, kernel, vector
from steadfit.numerics.order import select, sort
from steadfit.optim.job import Job

TIED, TIE_POINTS = 0.7, 100  # of the members; and the other rows among which ties are counted


@kernel
def _is_on_few_levels(job: Job, sample: Points, member: Vec) -> bool:
    """Where x has replicates, any wild curve through a few of its values looks like a structure."""
    if not job.problem.model.is_curve or job.problem.model.dims != 2:
        return False
    x, seen, count, has_others = (
        sample.coords[0],
        vector(job.arena, 2 * job.problem.model.dof),
        0,
        False,
    )
    for wanted in (True, False):
        for i in range(x.size):
            is_new = (member[i] > 0.5) == wanted
            for k in range(count):
                is_new &= seen[k] != x[i]
            if is_new and wanted:
                if count == seen.size:
                    return False
                seen[count], count = x[i], count + 1
            has_others |= is_new and not wanted
    return has_others


@kernel
def _is_one_reading(job: Job, sample: Points, member: Vec) -> bool:
    """Whether a curve's members share one or two values of y, as counts and clipped values do.

    That is a structure only amid clutter that shows no trend, and has no such ties of its own.
    """
    y, others = sample.coords[job.problem.model.dims - 1], vector(job.arena, member.size)
    inside, inliers, count = vector(job.arena, member.size), 0, 0
    for i in range(y.size if job.problem.model.is_curve else 0):
        inside[inliers], others[count] = y[i], y[i]
        inliers, count = inliers + (member[i] > 0.5), count + (member[i] <= 0.5)
    if inliers == 0:
        return False
    low, high = select(inside[:inliers], inliers // 5), select(inside[:inliers], 4 * inliers // 5)
    tied = 0
    for i in range(inliers):
        tied += inside[i] == low or inside[i] == high
    if tied < TIED * inliers:
        return False
    others, ties = others[: min(count, TIE_POINTS)], 0
    sort(others)
    for i in range(1, others.size):
        ties += others[i] == others[i - 1]
    return not job.estimate.is_vague or ties > 0.5 * others.size


@kernel
def is_made_of_ties(job: Job, sample: Points, member: Vec) -> bool:
    """Whether a curve's members only look like a structure, for sharing values of x or of y."""
    return _is_on_few_levels(job, sample, member) or _is_one_reading(job, sample, member)
