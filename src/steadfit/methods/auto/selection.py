"""Choose among hypotheses on the noise and the outliers, by their penalised likelihood.

1. Start from least squares and from a robust fit.
2. Split off gross outliers behind a gap, and rows that repeat one reading.
3. If the residuals of least squares pass the quick tests, that is the answer.
4. Otherwise fit each hypothesis. One with outliers must beat the most generous one without any.

Nothing here changes the job's estimate: the result is a `Choice`, which `adoption` carries out.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import assign, kernel, stack, vector
from steadfit.methods.auto.batches import holds_for_batches
from steadfit.methods.auto.censoring import compare_beside_point_mass
from steadfit.methods.auto.choice import CLUTTER_PRICE, DECISIVE, Choice, add_stated_bonus
from steadfit.methods.auto.comparison import passes_quick_tests
from steadfit.methods.auto.diagnostics import is_scattered
from steadfit.methods.auto.gaps import find_gap, holds_under, is_gross
from steadfit.methods.auto.hypothesis import (
    NO_CLUTTER,
    Scoring,
    allow_for_rounding,
    begin_scoring,
    score_subset,
)
from steadfit.methods.auto.lack_of_fit import (
    SOMEWHAT,
    has_correlated_inliers,
    is_smooth_misfit,
    largest_step,
)
from steadfit.methods.auto.likelihood import fit_hypothesis
from steadfit.methods.auto.majority import best_without_outliers, compare_majorities
from steadfit.methods.auto.minority import WIDE
from steadfit.methods.auto.starts import determines_model, fit_plainly, fit_robustly, is_long_series
from steadfit.numerics.vectors import HUGE, copy, fill
from steadfit.optim.job import Job, is_nonlinear_curve
from steadfit.optim.noise import standardised_residuals


@kernel
def _score(job: Job, choice: Choice) -> float:
    """The score of a choice, which one that the quick tests settled does not have yet."""
    if choice.best.score == -HUGE:
        fit_hypothesis(job, choice.scoring, choice.best, 0.0, -HUGE)
        add_stated_bonus(choice.scoring, choice.best)
    return choice.best.score


@kernel
def _lead_of_gap(job: Job, behind_gap: Choice, whole: Choice, noise: float) -> float:
    """The lead of the choice behind a gap over the best for all the points."""
    gap, best, variance = behind_gap.gap, whole.best, behind_gap.best.variance
    scoring = whole.scoring
    standardised_residuals(job, scoring.points, whole.robust, scoring.residuals, scoring.z)
    if variance.is_varied and not holds_under(job, scoring, gap, behind_gap.best.params):
        return -HUGE  # the robust fit, with its constant noise, had missed the noisy part
    whole.plain = vector(job.arena, whole.robust.size)
    copy(whole.plain, job.work.searched if is_nonlinear_curve(job) else whole.robust)
    is_near = fit_plainly(job, whole.scoring, whole.plain) < SOMEWHAT * whole.scoring.extent
    if is_nonlinear_curve(job) and is_near and largest_step(job, whole.scoring) < 0.5 * gap.typical:
        whole.is_lack_of_fit = True  # the curve can follow those points without a jump
        return -HUGE
    if variance.is_varied and variance.is_logarithmic and gap.evidence < DECISIVE:
        return -HUGE  # noise that grows over decades leaves gaps of its own
    if behind_gap.has_point_mass:  # then the scores are of different points
        return gap.evidence - DECISIVE
    if gap.evidence > DECISIVE and not variance.is_varied:
        best_without_outliers(job, whole.scoring, whole.plain, whole, best)
    else:
        compare_majorities(job, whole, noise, HUGE)
    lead = _score(job, behind_gap) + gap.likelihood - best.score
    if is_nonlinear_curve(job):  # its own narrow feature can leave a gap that is just significant
        lead -= max(CLUTTER_PRICE - 0.5 * max(gap.evidence - 2.0 * CLUTTER_PRICE, 0.0), 0.0)
    return lead


@kernel
def _needs_robust_start(job: Job, scoring: Scoring, choice: Choice) -> bool:
    """For a nonlinear curve that is costly, and needless if least squares shows no outlier."""
    if is_nonlinear_curve(job) and job.work.is_searched:
        copy(choice.robust, job.work.searched)
    elif is_long_series(job):
        fill(choice.robust, 0.0)
    else:
        return True
    noise = fit_plainly(job, scoring, choice.robust)
    if noise < 2.0 * WIDE * scoring.extent and passes_quick_tests(job, scoring, noise):
        return False
    choice.is_lack_of_fit = is_smooth_misfit(job, scoring, noise)
    return not choice.is_lack_of_fit


@kernel
def choose(job: Job, sample: Points, wants_tightest: bool, choice: Choice) -> bool:
    """Fill `choice` from the sample. False if there is not even a robust fit to start from.

    With `wants_tightest`, any significant band is preferred to a wider fit.
    """
    whole, behind_gap, trial, noise = stack(Scoring), stack(Choice), stack(Choice), HUGE
    begin_scoring(job, sample, whole)
    choice.robust = vector(job.arena, job.problem.model.size)
    choice.scoring, choice.gap.above, choice.gap.below = whole, math.inf, math.inf
    if _needs_robust_start(job, whole, choice):
        noise = fit_robustly(job, whole, choice.robust)
        if not noise < HUGE:
            return False
        standardised_residuals(job, sample, choice.robust, whole.residuals, whole.z)
        assign(behind_gap, choice)
        find_gap(whole, noise, behind_gap.gap)
        if behind_gap.gap.count:  # rounding is looked for only now, since that takes time
            allow_for_rounding(job, whole, noise)
            choice.scoring.rounding = whole.rounding
            find_gap(whole, noise, behind_gap.gap)
    gap = behind_gap.gap
    if gap.count:
        for i in range(whole.z.size):
            whole.chance[i] = not is_gross(gap, whole.z[i])
        is_plain = gap.evidence > DECISIVE and (
            not job.problem.model.is_curve or is_scattered(job, whole)
        )
        may_be_batches = job.problem.model.is_curve and not holds_for_batches(whole, gap)
        if determines_model(job, whole, choice.robust):
            score_subset(job, whole, whole.chance, behind_gap.scoring)
            compare_beside_point_mass(job, behind_gap, noise, wants_tightest)
            lead = gap.evidence
            if may_be_batches and has_correlated_inliers(job, behind_gap.scoring, behind_gap.best):
                lead = -HUGE
            elif not is_plain:
                assign(trial, choice)
                lead = _lead_of_gap(job, behind_gap, trial, noise)
                choice.is_lack_of_fit = trial.is_lack_of_fit and lead == -HUGE
                if lead < behind_gap.lead or behind_gap.alternative.size == 0:
                    is_robust = trial.best.clutter != NO_CLUTTER
                    behind_gap.alternative = trial.best.params if is_robust else trial.plain
                    behind_gap.lead = lead
            # Beside a minority, the points that were split off could hold a larger structure.
            if lead > 0.0 and (behind_gap.best.inliers >= gap.count or behind_gap.has_point_mass):
                assign(choice, behind_gap)
                return True
    compare_beside_point_mass(job, choice, noise, wants_tightest)
    return True
