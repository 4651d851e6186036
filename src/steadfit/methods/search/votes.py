"""Cast votes by a model's rule, and find the peaks.

The grid is laid over a `Ballot`'s own centre and reach, so its size is bounded wherever the
points lie.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import (
    Mat,
    Struct,
    Vec,
    filled,
    hot,
    is_set,
    kernel,
    release,
    stack,
    stack_vector,
    vector,
)
from steadfit.jit.intrinsics import from_bits, shift_right, to_bits, wrapping_product
from steadfit.methods.engine.constraints import enforce, publish
from steadfit.methods.engine.job import Job
from steadfit.methods.engine.passes import residuals_of
from steadfit.methods.search.candidates import Proposer, make_proposer, propose
from steadfit.methods.search.casting import cast_pair
from steadfit.numerics.chance import GOLDEN
from steadfit.numerics.vectors import clamp, copy, fill

BACKGROUND_BINS = 4  # on each side of a peak, whose mean is taken off it
ANGLE_REACH = 1.5  # radians, or cosines, that count as much as the points' reach


class Ballot(Struct):
    """The terms of a vote. Lengths are in the frame."""

    points: Points
    votes: Vec  # each point's
    center: Vec
    reach: float  # of the points from the centre
    steps: int  # along each swept axis
    bins: int  # of the offset
    cell: float  # its side in the user's units; for sampled votes, that which found the best peak


@kernel
def orientation(job: Job, ballot: Ballot, index: int, offset: float, params: Vec) -> None:
    """The swept model with this number, at this offset."""
    rule, turns = job.settings.voting, stack_vector(2)
    turns[0] = (index // ballot.steps if rule.swept == 2 else index) / ballot.steps
    turns[1] = (index % ballot.steps) / ballot.steps
    rule.orient(turns, ballot.center, offset, params)


@hot
def count_votes(offsets: Vec, votes: Vec, half_range: float, counts: Vec) -> None:
    """Histogram offsets, which are spoilt. The two end bins take all that lie beyond."""
    gain, middle, last = 0.5 * counts.size / half_range, 0.5 * counts.size, counts.size - 1.0
    for i in range(offsets.size):
        offsets[i] = from_bits(int(max(min(offsets[i] * gain + middle, last), 0.0)))
    for i in range(offsets.size):
        counts[to_bits(offsets[i])] += votes[i]


@kernel
def sweep_row(job: Job, ballot: Ballot, index: int, counts: Vec) -> None:
    """The votes for each offset at one orientation."""
    top = job.arena.top
    params, offsets = vector(job.arena, job.model.size), vector(job.arena, ballot.votes.size)
    orientation(job, ballot, index, 0.0, params)
    residuals_of(job, ballot.points, params, offsets)
    fill(counts, 0.0)
    count_votes(offsets, ballot.votes, job.settings.voting.breadth * ballot.reach, counts)
    counts[0] = counts[counts.size - 1] = 0.0
    release(job.arena, top)


@hot
def peak_heights(counts: Vec, heights: Vec) -> None:
    """Fill in how far each pair of bins stands above those beside it, but for the outermost."""
    share, inner = 1.0 / BACKGROUND_BINS, heights[BACKGROUND_BINS:]
    for i in range(counts.size - 2 * BACKGROUND_BINS - 1):
        beside = 0.0
        for k in range(BACKGROUND_BINS):
            beside += counts[i + k] + counts[i + BACKGROUND_BINS + 2 + k]
        inner[i] = counts[i + BACKGROUND_BINS] + counts[i + BACKGROUND_BINS + 1] - share * beside


@kernel
def highest(values: Vec) -> int:
    """The place of the first of the largest values."""
    best = 0
    for i in range(values.size):
        best = i if values[i] > values[best] else best
    return best


@kernel
def _is_allowed(job: Job, ballot: Ballot, params: Vec) -> bool:
    """Whether the constraints leave a swept model about where it is. It is moved onto them."""
    before, moved = stack_vector(4)[: params.size], 0.0
    copy(before, params)
    if not enforce(job, params):
        return False
    for k in range(params.size):
        moved = max(moved, abs(params[k] - before[k]) / (1.0 + abs(before[k])))
    return moved < 2.0 * math.pi / ballot.steps


@kernel
def swept_peaks(job: Job, ballot: Ballot, peaks: Mat) -> int:
    """Fill rows of `peaks` with the models at the highest peaks, and return how many there are."""
    rule, top = job.settings.voting, job.arena.top
    rows = ballot.steps * (ballot.steps if rule.swept == 2 else 1)
    counts, heights = vector(job.arena, ballot.bins), vector(job.arena, ballot.bins)
    best, offsets = vector(job.arena, rows), vector(job.arena, rows)
    width = 2.0 * rule.breadth * ballot.reach / ballot.bins
    for index in range(rows):
        sweep_row(job, ballot, index, counts)
        peak_heights(counts, heights)
        place = BACKGROUND_BINS + highest(
            heights[BACKGROUND_BINS : counts.size - BACKGROUND_BINS - 1]
        )
        best[index], offsets[index] = heights[place], (place + 1.0 - 0.5 * ballot.bins) * width
        if job.constraints.forms.rows:  # a peak that breaks them comes after all that do not
            orientation(job, ballot, index, offsets[index], peaks[0])
            best[index] *= 1.0 if _is_allowed(job, ballot, peaks[0]) else 1e-9
    count = 0
    for _ in range(peaks.rows):
        index = highest(best)
        orientation(job, ballot, index, offsets[index], peaks[count])
        count += job.constraints.forms.rows == 0 or enforce(job, peaks[count])
        for row in range(-1, 2 if rule.swept == 2 else 0):
            middle = index + (row * ballot.steps if rule.swept == 2 else 0)
            fill(best[min(max(middle - 1, 0), rows) : max(middle + 2, 0)], -math.inf)
    release(job.arena, top)
    return count


@kernel
def _cast_pairs(job: Job, ballot: Ballot, trials: int, models: Mat, values: Mat, votes: Vec) -> int:
    count, size = 0, job.model.size
    for _ in range(trials):
        vote, tolerance = cast_pair(job, ballot.points, ballot.votes, models[count][:size])
        if vote > 0.0:
            publish(job, models[count][:size], values[count])
            votes[count], models[count, size], count = vote, tolerance, count + 1
    return count


@kernel
def cast_samples(
    job: Job, ballot: Ballot, trials: int, models: Mat, values: Mat, votes: Vec
) -> int:
    """List the models through random samples, with their public values and votes; count them.

    A further column of `models` gets how far each may be out, where the rule says.
    """
    if is_set(job.settings.voting.cast):
        return _cast_pairs(job, ballot, trials, models, values, votes)
    proposer, count = stack(Proposer), 0
    make_proposer(job, models[0][: job.model.size], proposer)
    copy(job.model.anchor, ballot.center)
    top = job.arena.top
    for _ in range(trials if ballot.votes.size >= proposer.picks.size else 0):
        found, vote = propose(job, ballot.points, proposer), math.inf
        for j in range(proposer.picks.size):
            vote = min(vote, ballot.votes[int(proposer.picks[j])])
        for k in range(min(found.rows, models.rows - count)):
            copy(models[count][: job.model.size], found[k])
            models[count, job.model.size] = 0.0
            publish(job, found[k], values[count])
            votes[count], count = vote, count + 1
        release(job.arena, top)
    return count


@kernel
def _cell_of(values: Vec, gains: Vec, mask: int) -> int:
    key = 0
    for k in range(values.size):
        place = math.floor(clamp((values[k] * gains[k]) + 0.5, -1e18, 1e18))
        key = wrapping_product(key ^ shift_right(key, 32) ^ place, GOLDEN)
    return shift_right(key, 24) & mask


@kernel
def sampled_peaks(job: Job, values: Mat, votes: Vec, cell: float, turn: float, voters: Mat) -> None:
    """For each of the fullest cells, list some of its voters in a row of `voters`, then -1.

    Cells have these sides in length and in angle, and are hashed into a table a few times as long
    as the list of votes, however many axes there are.
    """
    top, is_length, size = job.arena.top, job.settings.voting.is_length, 64
    while size < 4 * votes.size:
        size *= 2
    counts, latest = filled(job.arena, size, 0.0), filled(job.arena, size, -1.0)
    earlier, gains = vector(job.arena, votes.size), vector(job.arena, values.cols)
    for k in range(gains.size):
        gains[k] = is_length[k] / cell if is_length[k] else 1.0 / turn
    for i in range(votes.size):
        place = _cell_of(values[i], gains, size - 1)
        counts[place] += votes[i]
        earlier[i], latest[place] = latest[place], i
    for row in range(voters.rows):
        place = highest(counts)
        voter, counts[place], latest[place] = latest[place], 0.0, -1.0
        for j in range(voters.cols):
            voters[row, j] = voter
            voter = earlier[int(voter)] if voter >= 0.0 else -1.0
    release(job.arena, top)
