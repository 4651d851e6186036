"""Choose among hypotheses on the noise and the outliers, by their penalised likelihood.

1. Start from least squares and from a robust fit.
2. Split off gross outliers behind a gap, and rows that repeat one reading.
3. If the residuals of least squares pass the quick tests, that is the answer.
4. Otherwise fit each hypothesis. One with outliers must beat the most generous one without any.

Nothing here changes the job's estimate: the result is a `Choice`, which `adoption` carries out.
"""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Struct, Vec, assign, filled, is_set, kernel, stack, vector
from steadfit.methods.auto.batches import holds_for_batches, is_few_batches
from steadfit.methods.auto.diagnostics import MANY, is_gaussian, is_scattered, is_uneven
from steadfit.methods.auto.gaps import Gap, find_gap, holds_under, is_gross
from steadfit.methods.auto.hypothesis import (
    BACKGROUND,
    FLAT_CLUTTER,
    NO_CLUTTER,
    ROUNDING_NOISE,
    Hypothesis,
    Scoring,
    allow_for_rounding,
    begin_hypothesis,
    begin_scoring,
    keep_better,
    score_subset,
)
from steadfit.methods.auto.lack_of_fit import (
    SOMEWHAT,
    has_correlated_inliers,
    is_lack_of_fit,
    is_smooth_misfit,
    largest_step,
)
from steadfit.methods.auto.likelihood import explain, fit_hypothesis, let_noise_vary, median_noise
from steadfit.methods.auto.minority import (
    BRIEF,
    DEEP,
    FLAT_POINTS,
    THINNER,
    THOROUGH,
    WIDE,
    find_band,
    outlier_distances,
    spans_data,
    stands_apart,
)
from steadfit.methods.auto.starts import (
    determines_model,
    fit_plainly,
    fit_relatively,
    fit_robustly,
    is_long_series,
    is_vague,
    spans_decades,
)
from steadfit.methods.auto.weighting import agrees_with_plain
from steadfit.numerics.vectors import HUGE, copy, fill
from steadfit.optim.job import Job, is_nonlinear_curve
from steadfit.optim.noise import standardised_residuals

# The prices of the departures from the textbook hypothesis, in nats. They were set so that about
# 97% of clean Gaussian data sets keep it, and checked on the real tables of the benchmarks.
UNEVEN_PRICE, CLUTTER_PRICE = 2.0, 6.0
CORE_PRICE = 4.5  # for clutter about Gaussian noise, unless the model may have the wrong shape
FEW_SPARE = 24.0  # over the spare points, added to the first
MINORITY_PRICE = 3.0  # times log n: the price of the best among about n^3 bands
STATED_BONUS = 3.5  # for noise that agrees with a stated sigma, since no scale had to be found
DECISIVE = 40.0  # nats of evidence for a gap, beyond which no other explanation is fitted
THIN = 12.0  # deviations at which half of a band's outliers must lie, if a wide fit explains much
MISSED = 4.0  # deviations, which noise does not reach
EXACT = 1.3  # times the rounding: a band with less noise is an identity that some rows obey
SCARCE, APART = 0.02, 8.0  # of the points: with more outliers, half must lie so many deviations out
COMPELLING = 0.7  # nats for each outlier
MOST_SEARCHED = 4  # parameters: with more, a search finds a minority only by luck
SHARP = 20.0  # deviations beyond which half the outliers lie, if no tail could explain them
SPLIT, FEW_IN_ALL = (
    0.65,
    512,
)  # a majority below this share of so few points may have bent to clutter
AGREES = 0.6  # of the noise of least squares: a robust fit with less has seen something else
FEW_POINTS = 10  # for each parameter: with fewer, the quick tests have too little power


class Choice(Struct):
    """The hypothesis that won, on the points of `scoring`, and what was split off before."""

    best: Hypothesis
    scoring: Scoring
    gap: Gap  # about `robust`
    robust: Vec
    plain: Vec  # least squares on the points of `scoring`
    alternative: Vec  # the parameters under the best opposite view of the outliers, or empty
    lead: float  # over that view, in nats
    textbook_score: float
    is_textbook: bool  # the noise is Gaussian and constant, as far as the tests can tell
    looks_gaussian: bool  # by the quick tests alone
    is_lack_of_fit: bool
    has_point_mass: bool
    is_censored: bool
    censored: float  # the reading
    is_vague: bool  # the noise is nearly as wide as the data


@kernel
def _with_stated_bonus(scoring: Scoring, hypothesis: Hypothesis) -> None:
    doubt = 1.0 + math.sqrt(2.0 / max(hypothesis.inliers - scoring.free, 1.0))
    if hypothesis.noise < doubt * scoring.stated:
        hypothesis.score += STATED_BONUS


@kernel
def _uneven_price(scoring: Scoring) -> float:
    """That of a free variance function, which among few points can single out any one."""
    return UNEVEN_PRICE + FEW_SPARE / max(scoring.z.size - scoring.free, 1.0)


@kernel
def _fit_generous(
    job: Job, scoring: Scoring, start: Vec, clutter: int, to_beat: float, out: Hypothesis
) -> None:
    """Skewed Student t noise with a variance function."""
    begin_hypothesis(job, start, True, clutter, out)
    let_noise_vary(job, scoring, out)
    price = _uneven_price(scoring) + (CLUTTER_PRICE if clutter != NO_CLUTTER else 0.0)
    fit_hypothesis(job, scoring, out, price, to_beat)


@kernel
def _best_without_outliers(
    job: Job, scoring: Scoring, plain: Vec, choice: Choice, best: Hypothesis
) -> None:
    """Constant Gaussian noise, Gaussian noise with a variance function, or generous noise."""
    trial, relative = stack(Hypothesis), vector(job.arena, plain.size)
    begin_hypothesis(job, plain, False, NO_CLUTTER, best)
    best.noise = fit_plainly(job, scoring, best.params)
    fit_hypothesis(job, scoring, best, 0.0, -HUGE)
    _with_stated_bonus(scoring, best)
    choice.textbook_score = textbook = best.score
    copy(relative, plain)
    is_relative = fit_relatively(job, scoring, relative)
    if is_relative and not scoring.stated:
        # The few large readings of a nonlinear curve can hide their noise in its parameters.
        price = 0.0 if is_nonlinear_curve(job) else UNEVEN_PRICE
        for power in (0.5, 1.0):  # as of counts, and of relative errors
            begin_hypothesis(job, relative, False, NO_CLUTTER, trial)
            trial.power, trial.variance.covariate = power, job.problem.model.dims - 1
            trial.variance.is_varied = trial.variance.is_logarithmic = True
            fit_hypothesis(job, scoring, trial, price, best.score)
            if choice.alternative.size == 0 or textbook - trial.score < choice.lead:
                choice.lead, choice.alternative = textbook - trial.score, trial.params
            keep_better(best, trial)
        if best.power:
            choice.alternative = plain[:0]
    begin_hypothesis(job, relative, False, NO_CLUTTER, trial)
    let_noise_vary(job, scoring, trial)
    fit_hypothesis(job, scoring, trial, _uneven_price(scoring), best.score)
    keep_better(best, trial)
    if not job.problem.model.is_curve:  # a long tail would take in whatever touches a shape
        return
    for start in (choice.robust, relative if is_relative else plain):
        _fit_generous(job, scoring, start, NO_CLUTTER, best.score, trial)
        keep_better(best, trial)


@kernel
def _is_admissible(job: Job, scoring: Scoring, hypothesis: Hypothesis, to_beat: float) -> bool:
    """Flat clutter must leave a majority of inliers and, if there is much of it, stand apart."""
    size = scoring.z.size
    fewest = 0.5 * (size + scoring.free)
    if not job.problem.model.is_curve:
        fewest = min(fewest, FEW_POINTS * 0.6 * scoring.free)
    if not fewest <= hypothesis.inliers < size:
        return False
    if not determines_model(job, scoring, hypothesis.params):
        return False
    outliers = size - hypothesis.inliers
    if outliers < 3.0 + SCARCE * size or not job.problem.model.is_curve:
        return True
    is_compelling = hypothesis.has_tails and hypothesis.score - to_beat > COMPELLING * outliers
    return is_compelling or stands_apart(job, scoring, hypothesis, APART)


@kernel
def _fit_core(job: Job, scoring: Scoring, start: Vec, to_beat: float, core: Hypothesis) -> None:
    """Constant Gaussian noise over flat clutter."""
    begin_hypothesis(job, start, False, FLAT_CLUTTER, core)
    core.noise = median_noise(job, scoring, start)
    if core.noise < MISSED * scoring.stated:  # a few points give a rougher estimate than that
        core.noise = scoring.stated
    price = CLUTTER_PRICE if is_nonlinear_curve(job) else CORE_PRICE
    fit_hypothesis(job, scoring, core, price, to_beat)
    _with_stated_bonus(scoring, core)
    if not _is_admissible(job, scoring, core, to_beat):
        core.score = -HUGE


@kernel
def _is_sharp(job: Job, scoring: Scoring, core: Hypothesis) -> bool:
    """Whether Gaussian inliers of even noise stand far apart from their outliers."""
    if core.score == -HUGE or not stands_apart(job, scoring, core, SHARP):
        return False
    for i in range(scoring.z.size):
        scoring.chance[i] = abs(scoring.z[i]) <= 3.0 * core.noise
    return not is_uneven(job, scoring, scoring.chance, 0.5)


@kernel
def _hides_clutter(job: Job, choice: Choice, core: Hypothesis, uneven: Hypothesis) -> bool:
    """Whether a variance function only explains, as noise, outliers that keep to one region.

    Noise is centred on the model, so least squares would agree with the fit that it weights.
    """
    scoring, is_curve = choice.scoring, job.problem.model.is_curve
    if not is_curve and choice.gap.count >= FLAT_POINTS:  # some of that clutter will lie nearer
        return True
    if scoring.z.size - core.inliers < FLAT_POINTS or (
        is_curve and not _is_sharp(job, scoring, core)
    ):
        return False
    if is_curve:
        is_far = uneven.clutter != NO_CLUTTER
    else:
        is_far = outlier_distances(job, scoring, core)[0] > APART
    return is_far or not agrees_with_plain(job, scoring, uneven, choice.plain)


@kernel
def _best_with_clutter(job: Job, choice: Choice, core: Hypothesis, best: Hypothesis) -> None:
    """`core`, the same from the best start without outliers, or generous noise over clutter."""
    scoring, wide, trial = choice.scoring, choice.best, stack(Hypothesis)
    _fit_core(job, scoring, wide.params, max(core.score, wide.score), trial)
    keep_better(core, trial)
    assign(best, core)
    if job.problem.model.is_curve:
        _fit_generous(job, scoring, choice.robust, FLAT_CLUTTER, max(core.score, wide.score), trial)
        if _is_admissible(job, scoring, trial, wide.score):
            keep_better(best, trial)
    leader = best if best.score > wide.score else wide
    if (
        leader.variance.is_varied
        and core.score > -HUGE
        and _hides_clutter(job, choice, core, leader)
    ):
        score = leader.score + DECISIVE
        assign(best, core)
        best.score = score


@kernel
def _try_band(job: Job, choice: Choice, wants_tightest: bool, band: Hypothesis) -> None:
    """Score a minority structure within the choice so far, if a search finds one."""
    scoring, wide = choice.scoring, choice.best
    noise = median_noise(job, scoring, wide.params)
    is_wide = noise > WIDE * scoring.extent
    band.score = -HUGE
    is_split = wide.inliers < SPLIT * scoring.z.size
    is_thin = wide.noise < WIDE * scoring.extent and (
        choice.looks_gaussian or wide.clutter != NO_CLUTTER
    )
    is_doubtful = 2.0 * wide.inliers < 0.9 * scoring.z.size or (
        is_split and scoring.z.size <= FEW_IN_ALL
    )
    if noise <= max(scoring.stated, scoring.rounding) or (is_thin and not is_doubtful):
        return
    if is_thin:  # the search must see that fit's own contrast, which tells it when to stop
        noise = max(noise, 4.0 * wide.noise / THINNER)
    is_hard = is_nonlinear_curve(job) or job.problem.model.dof > MOST_SEARCHED
    if job.problem.model.is_curve and is_hard and not choice.is_vague:
        return
    effort = THOROUGH if is_split else BRIEF
    is_wide &= not job.problem.model.is_curve or noise > 2.0 * WIDE * scoring.extent
    if is_wide and not is_thin and (choice.is_vague or not choice.looks_gaussian):
        effort = DEEP
    begin_hypothesis(job, wide.params, False, BACKGROUND, band)
    if not find_band(job, scoring, noise, effort, wants_tightest, band):
        return
    if not job.problem.model.is_curve and (
        choice.is_vague or stands_apart(job, scoring, band, SHARP)
    ):
        band.score = max(wide.score, 0.0) + 2.0 * DECISIVE  # its contrast is evidence enough
        if choice.is_vague or band.noise < 0.5 * wide.noise:
            band.clutter = FLAT_CLUTTER
            return
    if wide.score == -HUGE:
        fit_hypothesis(job, scoring, wide, 0.0, -HUGE)
    to_beat = explain(job, scoring, wide)
    copy(scoring.background, scoring.density)
    rounding, is_curve = scoring.rounding, job.problem.model.is_curve
    if is_curve and not wants_tightest:  # readings are no finer than their spacing
        scoring.rounding = max(rounding, ROUNDING_NOISE * scoring.ties.spacing)
    fit_hypothesis(job, scoring, band, 0.0, to_beat)
    band.score = wide.score + explain(job, scoring, band) - to_beat
    if not wants_tightest:
        band.score -= MINORITY_PRICE * math.log(scoring.z.size)
        is_exact = band.noise < EXACT * scoring.rounding
        is_part = is_curve and not choice.is_vague and (is_exact or not spans_data(job, scoring))
        is_part = is_part or (is_curve and is_few_batches(scoring))
        is_part = is_part or not determines_model(job, scoring, band.params)
        is_part = is_part or (is_curve and has_correlated_inliers(job, scoring, band))
        if is_part or not stands_apart(job, scoring, band, THIN):
            band.score = -HUGE
    scoring.rounding = rounding


@kernel
def _is_textbook(job: Job, scoring: Scoring, noise: float) -> bool:
    """The quick tests, on the residuals in `scoring`, whose deviation is `noise`."""
    if noise <= job.work.resolution:
        return True
    if is_set(job.problem.model.second_component):
        return is_gaussian(scoring, noise, False)
    fill(scoring.chance, 1.0)
    is_usual = is_gaussian(scoring, max(noise, scoring.stated), noise > scoring.stated)
    return is_usual and not is_uneven(job, scoring, scoring.chance, 0.0)


@kernel
def _compare_wide(job: Job, choice: Choice, robust_noise: float, noise: float) -> None:
    """Choose among the hypotheses that hold for most of the points."""
    scoring, best, core, other = choice.scoring, choice.best, stack(Hypothesis), stack(Hypothesis)
    allow_for_rounding(job, scoring, robust_noise)
    _fit_core(job, scoring, choice.robust, -HUGE, core)
    # Many far outliers about a Gaussian core are the usual case, and need no other hypothesis.
    is_plain = core.inliers <= scoring.z.size - MANY and _is_sharp(job, scoring, core)
    if is_plain and (not job.problem.model.is_curve or is_scattered(job, scoring)):
        assign(other, core)
    else:
        _best_without_outliers(job, scoring, choice.plain, choice, best)
        choice.is_textbook = not (best.has_tails or best.variance.is_varied)
        _best_with_clutter(job, choice, core, other)
    if other.score > best.score and is_lack_of_fit(job, scoring, other, choice.plain, noise):
        choice.is_lack_of_fit, choice.is_textbook = True, False
    elif other.score > -HUGE:
        lead = best.score - other.score
        if lead < choice.lead or choice.alternative.size == 0 or lead < 0.0:
            choice.lead, choice.alternative = (
                abs(lead),
                other.params if lead > 0.0 else choice.plain,
            )
        choice.is_textbook &= best.score > other.score
        keep_better(best, other)


@kernel
def _compare(job: Job, choice: Choice, robust_noise: float, wants_tightest: bool) -> None:
    """Set `choice.best` for the points of `choice.scoring`, and how far it leads."""
    scoring, best, band = choice.scoring, choice.best, stack(Hypothesis)
    plain, size = vector(job.arena, choice.robust.size), scoring.z.size
    is_whole = is_nonlinear_curve(job) and size == job.work.sample.coords.cols
    copy(plain, job.work.searched if is_whole else choice.robust)
    noise = fit_plainly(job, scoring, plain)
    choice.plain, choice.is_vague = plain, is_vague(job, scoring, min(noise, robust_noise))
    choice.is_textbook = choice.looks_gaussian = _is_textbook(job, scoring, noise)
    begin_hypothesis(job, plain, False, NO_CLUTTER, best)
    best.noise, best.inliers = max(noise, scoring.rounding), size
    fewest = FEW_POINTS * scoring.free
    if is_nonlinear_curve(job) and not spans_decades(job, scoring):
        fewest *= 0.5  # its start was accepted only if it is narrow, so little can be masked
    is_clear = (size >= fewest or is_long_series(job)) and robust_noise > AGREES * noise
    is_settled = (choice.looks_gaussian and is_clear) or noise <= job.work.resolution
    if choice.is_lack_of_fit:
        choice.is_textbook = False
        return
    # A shape whose best majority is a wide band has nothing to compare but what lies within it.
    is_searched = not job.problem.model.is_curve and choice.is_vague
    if is_searched:
        _try_band(job, choice, wants_tightest, band)
    if not (is_settled or (is_searched and band.score > -HUGE)):
        _compare_wide(job, choice, robust_noise, noise)
    if choice.is_lack_of_fit:
        return
    if not is_searched:
        _try_band(job, choice, wants_tightest, band)
    if band.score > best.score and not is_lack_of_fit(job, scoring, band, plain, noise):
        choice.lead, choice.alternative = band.score - best.score, best.params
        choice.is_textbook = choice.is_vague = False
        assign(best, band)


@kernel
def _misses_point_mass(job: Job, scoring: Scoring, params: Vec, limit: float) -> bool:
    """Whether a curve lies beyond a limit from a quarter of the rows of the point mass."""
    y, count = scoring.points.coords[job.problem.model.dims - 1], 0
    standardised_residuals(job, scoring.points, params, scoring.residuals, scoring.z)
    for i in range(y.size):
        count += y[i] == scoring.ties.value and abs(scoring.z[i]) > limit
    return 4 * count >= scoring.ties.count


@kernel
def _is_at_both_ends(points: Points, value: float) -> bool:
    """Whether the rows of least and of greatest x have this reading, as on a peak's baseline."""
    x, y, first, last = points.coords[0], points.coords[1], 0, 0
    for i in range(x.size):
        first, last = i if x[i] < x[first] else first, i if x[i] > x[last] else last
    return y[first] == value and y[last] == value


@kernel
def _compare_beside_point_mass(
    job: Job, choice: Choice, robust_noise: float, wants_tightest: bool
) -> None:
    """`_compare`, without the rows of any point mass, and then decide if those are censored."""
    model, whole = job.problem.model, stack(Scoring)
    y, count, value = choice.scoring.points.coords[model.dims - 1], 0, 0.0
    if model.is_curve and not (wants_tightest or job.problem.settings.counts):
        count, value = choice.scoring.ties.count, choice.scoring.ties.value
    if count == 0 or y.size - count < 2.0 * choice.scoring.free + 4.0:
        _compare(job, choice, robust_noise, wants_tightest)
        return
    assign(whole, choice.scoring)
    choice.is_lack_of_fit = False  # which the point mass may have caused
    is_other, start = filled(job.arena, y.size, 1.0), choice.robust
    for i in range(y.size):
        is_other[i] = y[i] != value
    score_subset(job, whole, is_other, choice.scoring)
    choice.robust = vector(job.arena, start.size)
    copy(choice.robust, start)
    _compare(job, choice, fit_robustly(job, choice.scoring, choice.robust), wants_tightest)
    choice.is_censored = (
        2 * count < y.size
        and choice.best.noise < 2.0 * WIDE * whole.extent
        and not choice.is_lack_of_fit
        and _misses_point_mass(job, whole, choice.best.params, MISSED * choice.best.noise)
        and not has_correlated_inliers(job, choice.scoring, choice.best)
    )
    if choice.is_censored and is_nonlinear_curve(job):  # the rows may be the curve's own plateau
        limit = 0.5 * MISSED * choice.best.noise
        is_missed = _misses_point_mass(job, whole, job.work.searched, limit)
        choice.is_censored = is_missed and not _is_at_both_ends(whole.points, value)
    choice.censored, choice.is_textbook, choice.robust = value, False, start
    choice.has_point_mass = True
    if not choice.is_censored:  # its rows are part of the data
        copy(choice.plain, job.work.searched if is_nonlinear_curve(job) else start)
        fit_plainly(job, whole, choice.plain)
        if 2 * count >= y.size or choice.best.clutter == NO_CLUTTER:
            begin_hypothesis(job, choice.plain, False, NO_CLUTTER, choice.best)
            choice.best.noise, choice.best.inliers = fit_plainly(job, whole, choice.plain), y.size
            choice.scoring, choice.alternative = whole, start[:0]


@kernel
def _score(job: Job, choice: Choice) -> float:
    """The score of a choice, which one that the quick tests settled does not have yet."""
    if choice.best.score == -HUGE:
        fit_hypothesis(job, choice.scoring, choice.best, 0.0, -HUGE)
        _with_stated_bonus(choice.scoring, choice.best)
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
        _best_without_outliers(job, whole.scoring, whole.plain, whole, best)
    else:
        _compare_wide(job, whole, noise, HUGE)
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
    if noise < 2.0 * WIDE * scoring.extent and _is_textbook(job, scoring, noise):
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
            _compare_beside_point_mass(job, behind_gap, noise, wants_tightest)
            lead = gap.evidence
            if may_be_batches and has_correlated_inliers(job, behind_gap.scoring, behind_gap.best):
                lead = -HUGE
            elif not is_plain:
                assign(trial, choice)
                lead = _lead_of_gap(job, behind_gap, trial, noise)
                choice.is_lack_of_fit = trial.is_lack_of_fit and lead == -HUGE
                if lead < behind_gap.lead or behind_gap.alternative.size == 0:
                    behind_gap.lead, behind_gap.alternative = lead, trial.plain
            # Beside a minority, the points that were split off could hold a larger structure.
            if lead > 0.0 and (behind_gap.best.inliers >= gap.count or behind_gap.has_point_mass):
                assign(choice, behind_gap)
                return True
    _compare_beside_point_mass(job, choice, noise, wants_tightest)
    return True
