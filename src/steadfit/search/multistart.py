"""Find where a nonlinear curve's least squares should start.

Guesses of the nonlinear parameters are screened with the linear ones solved exactly (variable
projection). The best of each round is refined, and later rounds draw one part of the best fit
afresh. The search ends when several rounds have reached the same minimum.
"""

import math

from steadfit.data.blocks import Points, value_at, view_points
from steadfit.jit import (
    Struct,
    Vec,
    assign,
    hot,
    kernel,
    matrix,
    release,
    running_max,
    stack,
    stack_vector,
    vector,
)
from steadfit.models.guesses import (
    ANY,
    ANY_PERIODIC,
    LEAST_X,
    LEVEL_POINTS,
    LINEAR,
    LOW_X,
    LOWER,
    MIDDLE_X,
    MOST_POINTS,
    NOTES,
    RATE,
    START,
    UPPER,
    guess,
    is_broad_peak,
    survey,
    survey_misfit,
)
from steadfit.models.guide import Guide
from steadfit.numerics.chance import scramble
from steadfit.numerics.factor import cholesky
from steadfit.numerics.order import median
from steadfit.numerics.vectors import HUGE, add_scaled, copy, copy_matrix, dot, total
from steadfit.optim.constraints import enforce
from steadfit.optim.job import INFEASIBLE, OK, UNDEFINED, Job, Loss
from steadfit.optim.passes import residuals_of, run_pass
from steadfit.optim.refine import CLOSE, MOST_STEPS, refine
from steadfit.optim.setup import is_everything, take_sample
from steadfit.optim.tally import COST, GRAM, NO_MATRIX, tally_matrix

FIRST_POINTS = 256  # on which the search begins, for each part
# It goes on to four times as many while they show something new, up to a sixteenth of the rows:
LEAST_POINTS = 1 << 12
SCREENED = 24  # guesses in a round, for each unit of the model's effort
ROUNDS = 12  # the most rounds, for each part and unit of effort
AGREEING = 2  # rounds that must reach the best minimum, with one more for each part and effort
STEPS = 100  # of refinement in a round
SAME = 1e-5  # costs this close, relatively, are one minimum
EXPLAINED = 0.6  # of the variance: a fit that explains this has found the main feature
SIGNIFICANT = 15.0  # variances explained by each parameter, which no search finds in mere noise
FEATURE_POINTS, RAISED = 40.0, 0.2  # so many points are wanted above this part of a peak's height
UNEXPLAINED = 1e-3  # of the variance: a broad peak that leaves more may be the dip beside the peak
SURPRISE = 1.5  # a larger sample whose mean cost is this much higher holds a feature of its own


class _Search(Struct):
    points: Points
    notes: Vec
    trial: Vec
    params: Vec  # the best so far
    cost: float
    is_sound: bool  # it converged, with every parameter determined
    draws: int
    is_final: bool  # a first try that succeeds needs no finishing


@kernel
def _cost(job: Job, points: Points, params: Vec) -> float:
    return min(run_pass(job, points, stack(Loss), params, NO_MATRIX)[COST], HUGE)


@kernel
def project(job: Job, points: Points, params: Vec, keeps_given: bool) -> float:
    """Solve for the linear parameters, and return the cost."""
    model, top, loss, given = (
        job.problem.model,
        job.arena.top,
        stack(Loss),
        job.problem.model.guide.given,
    )
    chosen, count = vector(job.arena, model.dof + 1), 0
    for k in range(model.dof):
        is_held = given[LOWER, k] == given[UPPER, k] or keeps_given
        if model.guide.roles[k] == LINEAR:
            params[k] = given[START, k]
            if math.isnan(params[k]) or not is_held:
                params[k], chosen[count] = 0.0, k
                count += 1
    chosen[count] = model.dof
    tally = run_pass(job, points, loss, params, GRAM if count else NO_MATRIX)
    cost = tally[COST]
    if count:
        gram, part = tally_matrix(model, tally), matrix(job.arena, count + 1, count + 1)
        for j in range(count + 1):
            for k in range(j, count + 1):
                part[j, k] = gram[int(chosen[j]), int(chosen[k])]
        cholesky(part, part)
        for j in range(count - 1, -1, -1):
            value = part[j, count]
            for k in range(j + 1, count):
                value += part[j, k] * params[int(chosen[k])]
            params[int(chosen[j])] = -value / part[j, j] if part[j, j] > 0.0 else 0.0
            cost -= part[j, count] * part[j, count]
    release(job.arena, top)
    if job.problem.constraints.forms.rows:
        return _cost(job, points, params) if enforce(job, params) else HUGE
    return min(cost, HUGE)


@kernel
def _try(job: Job, search: _Search, steps: int) -> bool:
    """Refine the trial, and keep it if it is the best. True if it equals the best before."""
    job.work.solver.uses_qr = False
    tolerance = job.problem.model.tolerance if search.is_final else 10.0 * CLOSE
    status = refine(job, search.points, stack(Loss), search.trial, tolerance, steps)
    is_sound = status == OK and job.work.solver.rank == job.problem.model.dof
    cost = min(job.work.solver.tally[COST], HUGE) if status != UNDEFINED else HUGE
    count = search.points.coords.cols
    margin = (SAME + 100.0 * CLOSE * CLOSE / count) * cost + count * job.work.resolution**2
    is_same = abs(cost - search.cost) <= margin and cost < HUGE
    if cost < search.cost - margin or (is_same and is_sound and not search.is_sound):
        copy(search.params, search.trial)
        search.cost, search.is_sound = cost, is_sound
    return is_same


@kernel
def _prefer_positive(job: Job, search: _Search) -> None:
    """A formula's width that only appears squared comes out positive; so do signs that cancel."""
    params, roles, dof = search.params, job.problem.model.guide.roles, job.problem.model.dof
    for j in range(dof):
        for k in range(j, dof):
            is_open = roles[j] in (ANY, ANY_PERIODIC) or roles[k] in (ANY, ANY_PERIODIC)
            if is_open and params[j] < 0.0 and params[k] < 0.0:
                a, b = params[j], params[k]
                params[j], params[k] = -a, -b
                if _cost(job, search.points, params) > search.cost * (1.0 + 1e-9):
                    params[j], params[k] = a, b


@kernel
def _keep_order(job: Job, search: _Search, start: Vec) -> None:
    """Where like terms have changed places on the way from the user's start, change them back."""
    params, trial, roles = search.params, search.trial, job.problem.model.guide.roles
    for j in range(roles.size):
        for k in range(j + 1, roles.size):
            is_crossed = (params[j] - params[k]) * (start[j] - start[k]) < 0.0
            for span in range(1, min(k - j, roles.size - k) + 1):
                if not (is_crossed and roles[j + span - 1] == roles[k + span - 1] != LINEAR):
                    break
                copy(trial, params)
                copy(trial[j : j + span], params[k:])
                copy(trial[k : k + span], params[j:])
                if project(job, search.points, trial, False) <= search.cost * (1.0 + SAME):
                    copy(params, trial)
                    break


@hot
def _centre(out: Vec, y: Vec, weight: Vec) -> float:
    """Take its mean from y, and return the weighted sum of squares."""
    mean, squares = dot(y, weight) / total(weight), 0.0
    for i in range(out.size):
        out[i] = y[i] - mean
        squares += weight[i] * out[i] * out[i]
    return squares


@kernel
def _run_rounds(job: Job, search: _Search, plain: Vec) -> None:
    model, points, guide, trial = (
        job.problem.model,
        search.points,
        job.problem.model.guide,
        search.trial,
    )
    drawn, misfit = vector(job.arena, trial.size), vector(job.arena, plain.size)
    agreeing, surveyed, left = 0, HUGE, stack_vector(NOTES)
    copy(left, search.notes)
    for turn in range(ROUNDS * guide.n_parts * guide.effort):
        is_fresh = guide.n_parts == 1 or search.cost == HUGE or turn % 3 == 0
        part = -1 if is_fresh else (turn - turn // 3) % guide.n_parts
        least, before, is_led = HUGE, search.cost, search.cost < HUGE and (turn & 1 or not is_fresh)
        if is_led and search.cost < surveyed:
            surveyed = search.cost
            residuals_of(job, points, search.params, misfit)
            survey_misfit(model, points, misfit, left)
        notes = left if is_led else search.notes
        for _ in range(SCREENED * guide.effort):
            search.draws += 1
            copy(drawn, search.params)
            bits = scramble(job.problem.settings.seed + 1, search.draws)
            guess(model, points, plain if is_fresh else misfit, notes, bits, part, drawn)
            cost = project(job, points, drawn, False)
            if cost < least:
                least = cost
                copy(trial, drawn)
        if least < HUGE and _try(job, search, STEPS):
            agreeing += is_fresh
        elif search.cost < before:
            agreeing = 1 if is_fresh else 0
        if agreeing >= AGREEING + guide.n_parts * guide.effort and search.is_sound:
            break
    if search.cost < HUGE and job.problem.constraints.forms.rows == 0:
        _prefer_positive(job, search)


@kernel
def _is_started(guide: Guide) -> bool:
    """Whether the user gave all that cannot be solved for."""
    is_given = True
    for k in range(guide.roles.size):
        is_given &= guide.roles[k] == LINEAR or not math.isnan(guide.given[START, k])
    return is_given


@kernel
def _search_points(job: Job, search: _Search) -> bool:
    """Improve on the best fit to `search.points`. True if it explains most of their variance."""
    model, points, trial = job.problem.model, search.points, search.trial
    plain, is_given = vector(job.arena, points.coords.cols), _is_started(model.guide)
    variation = _centre(plain, points.coords[model.dims - 1], points.weight)
    enough = (1.0 - EXPLAINED) * variation
    if survey(model, points, job.problem.rows, search.notes, trial):
        if project(job, points, trial, True) < HUGE:
            _try(job, search, MOST_STEPS if is_given else STEPS)
        is_broad = is_broad_peak(model, search.notes, search.params)
        is_found = is_given or search.cost < (UNEXPLAINED * variation if is_broad else enough)
        search.is_final &= search.is_sound and is_found
        if is_given and not search.is_sound:  # the given linear values may have led it astray
            copy(trial[: model.dof], model.guide.given[START])
            if project(job, points, trial, False) < HUGE:
                _try(job, search, MOST_STEPS)
        if search.is_sound and is_found:
            return True
        given = matrix(job.arena, UPPER + 1, model.dof)
        copy_matrix(given, model.guide.given)
        for k in range(model.dof if is_given else 0):  # that start leads nowhere
            given[START, k] = given[LOWER, k] if given[LOWER, k] == given[UPPER, k] else math.nan
        model.guide.given = given
        survey(model, points, job.problem.rows, search.notes, trial)
    search.is_final = False
    _run_rounds(job, search, plain)
    return search.is_sound and search.cost < enough


@kernel
def _show(job: Job, sample: Points, count: int, is_counts: bool, search: _Search) -> None:
    """Let the search see so many points. Counts are weighted by their own size, as Neyman did."""
    points = search.points
    view_points(points, sample, 0, count)
    if is_counts:
        y, weight = points.coords[job.problem.model.dims - 1], vector(job.arena, points.coords.cols)
        for i in range(y.size):
            weight[i] = points.weight[i] / max(y[i], 1.0)
        points.weight = weight


@kernel
def search_sample(job: Job, sample: Points, params: Vec) -> int:
    """Set `params`, whose landmarks are in place, to the best least-squares fit that is found."""
    search, guide, top, is_counts = (
        stack(_Search),
        stack(Guide),
        job.arena.top,
        job.problem.settings.counts,
    )
    search.notes, search.trial = stack_vector(NOTES), vector(job.arena, params.size)
    search.params, search.cost = params, HUGE
    copy(search.trial, params)
    assign(guide, job.problem.model.guide)
    gain = job.problem.model.shift_gain  # only a plain sum of squares can be projected
    job.problem.settings.counts, job.problem.model.shift_gain = False, 0.0
    count = MOST_POINTS if _is_started(guide) else FIRST_POINTS * guide.n_parts
    _show(job, sample, count if 2 * count < sample.coords.cols else MOST_POINTS, is_counts, search)
    is_whole = sample.coords.address == job.work.sample.coords.address and is_everything(
        job, search.points
    )
    search.is_final = is_whole and job.problem.model.tolerance > 0.0 and not (is_counts or gain)
    is_clear = _search_points(job, search)
    if is_whole:
        job.work.is_converged = search.is_final
    while search.points.coords.cols < sample.coords.cols:
        count, expected = search.points.coords.cols, SURPRISE * search.cost
        _show(job, sample, 4 * count, is_counts, search)
        copy(search.trial, params)
        search.cost, expected = HUGE, expected * search.points.coords.cols / count
        _try(job, search, STEPS)
        if not (is_clear and search.cost <= expected):
            before = search.cost
            is_clear = _search_points(job, search) or (
                search.cost == before and _is_significant(job, search.points, params)
            )
        elif search.is_sound:
            break
    if (
        search.cost < HUGE
        and job.problem.model.size == job.problem.model.dof
        and _is_started(guide)
        and not search.is_final
    ):
        _keep_order(job, search, guide.given[START])
    job.problem.model.guide, job.problem.settings.counts, job.problem.model.shift_gain = (
        guide,
        is_counts,
        gain,
    )
    job.work.solver.uses_qr &= search.is_final
    release(job.arena, top)
    if search.cost == HUGE:
        return (
            INFEASIBLE
            if job.problem.constraints.forms.rows and not enforce(job, params)
            else UNDEFINED
        )
    return OK


@kernel
def _place_landmarks(job: Job, x: Vec, marks: Vec) -> None:
    low, high, roles = math.inf, -math.inf, job.problem.model.guide.roles
    for i in range(x.size):
        low, high = min(x[i], low), max(x[i], high)
    marks[LOW_X], marks[MIDDLE_X], has_rate = low, 0.5 * low + 0.5 * high, False
    for k in range(roles.size):
        has_rate |= roles[k] == RATE
    for row in range(job.problem.data.x.rows if has_rate and not job.work.is_all_sampled else 0):
        value = value_at(job.problem.data.x, row, 0)
        low = value if -math.inf < value < low else low
    marks[LEAST_X] = low


@kernel
def _is_significant(job: Job, sample: Points, params: Vec) -> bool:
    y, cost = sample.coords[job.problem.model.dims - 1], _cost(job, sample, params)
    gain = _centre(vector(job.arena, y.size), y, sample.weight) - cost
    return job.problem.settings.counts or gain > SIGNIFICANT * job.problem.model.dof * cost / y.size


@kernel
def _points_needed(job: Job, sample: Points, params: Vec) -> int:
    """The size of a sample that has enough points on the curve's feature, however narrow."""
    y, top = sample.coords[job.problem.model.dims - 1], job.arena.top
    fitted = vector(job.arena, y.size)
    residuals_of(job, sample, params, fitted)
    add_scaled(fitted, y, -1.0)
    scratch = stack_vector(LEVEL_POINTS)
    copy(scratch, fitted)
    count = _count_raised(fitted, median(scratch))
    release(job.arena, top)
    return int(min(FEATURE_POINTS / count, 1.0) * y.size)


@hot
def _count_raised(values: Vec, level: float) -> float:
    height = count = 0.0
    for i in range(values.size):
        height = running_max(height, min(abs(values[i] - level), HUGE))
    for i in range(values.size):
        count += abs(values[i] - level) > RAISED * height
    return count


@kernel
def find_start(job: Job, params: Vec) -> int:
    """Set `params` to where least squares should start. The search is made once for a job."""
    model, sample, found = job.problem.model, stack(Points), job.work.searched
    if not job.work.is_searched:
        take_sample(job, min(max(job.problem.rows >> 4, LEAST_POINTS), MOST_POINTS), sample)
        for k in range(model.dof):
            found[k] = 1.0
        if model.size > model.dof:
            _place_landmarks(job, sample.coords[0], found[model.dof :])
        status = search_sample(job, sample, found)
        if status == OK and not job.work.is_all_sampled and not _is_significant(job, sample, found):
            take_sample(job, MOST_POINTS, sample)  # a narrow feature may lie between the points
            status = search_sample(job, sample, found)
        if status != OK:
            return status
        job.work.is_searched = True
        if sample.coords.cols > FIRST_POINTS:
            job.work.points_needed = _points_needed(job, sample, found)
    copy(params, found)
    return OK
