"""Look for a thinner structure within a fit that holds only about half of a few points.

A fit to the majority must take in clutter if the structure is a little less than half. It bends
to do so, above all on the unseen side of an arc, and is still too thin to look like clutter.
"""

import math

from steadfit.data.blocks import Points, keep_points
from steadfit.jit import Vec, kernel, matrix, stack, vector
from steadfit.numerics.chance import trials_needed
from steadfit.numerics.vectors import copy, total
from steadfit.optim.job import Job, is_nonlinear_curve
from steadfit.search.accounts import (
    Account,
    Scales,
    adopt,
    allow_fewer,
    clutter_width,
    concentrate,
    held_evidence,
    make_scales,
    weigh_account,
)
from steadfit.search.minimal_samples import Proposer, make_proposer, propose, sample_size
from steadfit.search.mixture import separate
from steadfit.search.ties import is_made_of_ties

MOST_POINTS = 512  # with more, the clutter's own density shows what belongs to it
BARE = 0.65  # of the points: a larger majority had no need of clutter
CROWDED = 1.0  # points of clutter that the fit's band is expected to hold
KEPT, PURE = 0.5, 0.65  # of the members: the least that a structure has; and the usual
PER_PARAMETER = 4  # inliers, with fewer of which some subset is always thin
CONFIDENCE, MOST_TRIALS = 0.99, 60
PROMISING = 0.5  # nats for each member: a trial this near the best is worth refitting
MARGIN, THINNER = 5.0, 0.7  # nats; and of the noise


@kernel
def _search(job: Job, scales: Scales, member: Vec, best: Account) -> None:
    """Improve on an account from minimal samples of the members."""
    points, members, proposer, trial = scales.points, stack(Points), stack(Proposer), stack(Account)
    members.coords = matrix(job.arena, points.coords.rows, member.size)
    keep_points(members, points, member)
    trial.params = vector(job.arena, best.params.size)
    make_proposer(job, best.params, proposer)
    for _ in range(min(trials_needed(CONFIDENCE, PURE, sample_size(job)), MOST_TRIALS)):
        found = propose(job, members, proposer)
        for k in range(found.rows):
            copy(trial.params, found[k])
            weigh_account(job, scales, trial)
            if trial.evidence > best.evidence - PROMISING * members.coords.cols:
                concentrate(job, scales, trial, best)
    job.work.solver.uses_qr = False


@kernel
def thin_out(job: Job, sample: Points, params: Vec) -> None:
    """Replace `params` and the loss, if a part of the members is a clearly likelier structure."""
    size, loss = sample.coords.cols, job.estimate.loss
    if (
        size > MOST_POINTS
        or job.estimate.inlier_share > BARE
        or job.estimate.is_vague
        or job.problem.settings.counts
    ):
        return
    band = 2.0 * loss.threshold / clutter_width(job, sample)
    if is_nonlinear_curve(job) or band * (1.0 - job.estimate.inlier_share) * size < CROWDED:
        return
    scales, best, member = stack(Scales), stack(Account), vector(job.arena, size)
    make_scales(job, sample, scales)
    allow_fewer(
        scales,
        max(int(KEPT * job.estimate.inlier_share * size), PER_PARAMETER * job.problem.model.dof),
    )
    held = held_evidence(job, scales, params, member)
    if total(member) <= scales.fewest:
        return
    best.params, best.evidence = vector(job.arena, params.size), -math.inf
    copy(best.params, params)
    _search(job, scales, member, best)
    weigh_account(job, scales, best)
    for i in range(size):
        member[i] = scales.work[1, i] <= best.limit
    is_better = best.evidence > held + MARGIN and best.noise < THINNER * loss.noise
    if is_better and not is_made_of_ties(job, sample, member):
        copy(params, best.params)
        adopt(job, scales, best)
        separate(job, sample, params, job.estimate.inlier_share, member)
