"""A pass: reduce points, a block at a time, to a small *tally* that merges with others.

Apart from the sample, this is the only way in which a method touches the data. A tally is a
vector: the fields below, the inliers' coordinate sums, then a square matrix of side dof + 1.
"""

import math

from steadfit.data.blocks import Columns, Points, load_block, view_points
from steadfit.jit import (
    Flags,
    Mat,
    Vec,
    call_python,
    hot,
    inline,
    is_set,
    kernel,
    matrix,
    release,
    running_max,
    stack,
    vector,
)
from steadfit.jit.intrinsics import matrix_at
from steadfit.methods.counts import deviance_residuals, weigh_counts
from steadfit.methods.job import Job, Loss, Workspace
from steadfit.methods.losses import SQUARES, weigh
from steadfit.methods.spread import relative_noise
from steadfit.models.contract import Kernels
from steadfit.numerics.factor import absorb, add_gram
from steadfit.numerics.vectors import (
    HUGE,
    add_scaled,
    add_squares,
    combine,
    copy,
    copy_matrix,
    dot,
    fill,
    fill_matrix,
    multiply,
    total,
)

# What the matrix holds, for the weighted block (derivatives, residuals).
NO_MATRIX = 0
GRAM = 1
TRIANGLE = 2  # its QR factor, which keeps the accuracy that the Gram matrix squares away
MEAT = 3  # the middle of the sandwich estimate of covariance
MOMENTS = 4  # the Gram matrix of the coordinates, followed by ones

# Sums. "Kept" ones count each point by its weight under the loss.
USED, WEIGHT, COST, KEPT, CURVATURE, KEPT_SQUARES, PULL = range(7)
# Sums over the inliers, in a final pass only.
INLIERS, INLIER_WEIGHT, INLIER_SQUARES, PLAIN_SQUARES, Y_SQUARES, DEVIANCE = range(7, 13)
# Maxima over all points, in a final pass only: of r, of -r and of the standardised |r|.
HIGHEST, LOWEST, PEAK = range(13, 16)
CENTROID = 16

SPARE_VECTORS = 7
LEAST_CHUNK = 1 << 14  # rows: about 20 microseconds of work, so that threads share a pass evenly
MOST_CHUNKS = 64
CHUNK_VALUES = 1 << 22  # the most values in all chunks' tallies together
MOST_LEVERAGE = 0.99  # a point that decides its own fit would otherwise have infinite variance


@inline
def tally_size(model: Kernels) -> int:
    """The length of a tally."""
    return CENTROID + model.dims + (model.dof + 1) * (model.dof + 1)


@inline
def tally_matrix(model: Kernels, tally: Vec) -> Mat:
    """A tally's matrix. Only its upper half is used."""
    side = model.dof + 1
    return matrix_at(tally[CENTROID + model.dims :].address, side, side, side)


@kernel
def clear_tally(tally: Vec) -> None:
    """Make a tally that of no points."""
    fill(tally, 0.0)
    tally[HIGHEST] = tally[LOWEST] = -HUGE


@kernel
def merge_tallies(job: Job, tally: Vec, parts: Mat) -> None:
    """Add the tallies of the job's request, in order, to `tally`."""
    model, top = job.model, job.arena.top
    sums = CENTROID + model.dims if job.request.form == TRIANGLE else tally.size
    turned = matrix(job.arena, model.dof + 1, model.dof + 1)
    for index in range(parts.rows):
        part = parts[index]
        for k in range(HIGHEST, CENTROID):
            tally[k] = max(tally[k], part[k])
        add_scaled(tally[:HIGHEST], part, 1.0)
        add_scaled(tally[CENTROID:sums], part[CENTROID:], 1.0)
        if job.request.form == TRIANGLE:
            triangle = tally_matrix(model, part)
            for j in range(turned.rows):
                for k in range(turned.rows):
                    turned[j, k] = triangle[k, j]
            absorb(tally_matrix(model, tally), turned)
    release(job.arena, top)


@hot
def _divide_into(divisors: Vec, values: Vec) -> None:
    for i in range(divisors.size):
        divisors[i] = values[i] / divisors[i]


@kernel
def standardise(job: Job, loss: Loss, points: Points, residuals: Vec, z: Vec) -> Vec:
    """The residuals, scaled to have the same noise: in `z`, unless they have it already."""
    if job.settings.counts:
        deviance_residuals(job, points, residuals, z)
        residuals = z
    elif loss.spread.knots.size:
        relative_noise(job.model, loss.spread, points, residuals, z)
        _divide_into(z, residuals)
        residuals = z
    if points.gain.size and not job.settings.counts:
        multiply(z, residuals, points.gain)
        return z
    return residuals


@hot
def _term_weights(terms: Vec, weight: Vec, residuals: Vec, z: Vec) -> None:
    """What multiplies rho(z) in the objective, given that `weight` multiplies r^2 near zero."""
    for i in range(terms.size):
        ratio = residuals[i] / z[i]
        terms[i] = weight[i] * (ratio * ratio if (ratio > 0.0) & (ratio < math.inf) else 1.0)


@hot
def _add_weighted(weights: Vec, prior: Vec, residuals: Vec, tally: Vec) -> None:
    """Add up the loss's `weights`, and replace them by the roots of the points' whole weights."""
    used = weight = kept = squares = pull = 0.0
    for i in range(weights.size):
        share, given, residual = weights[i], prior[i], residuals[i]
        share = share if given > 0.0 else 0.0
        whole = share * given
        residual = residual if whole > 0.0 else 0.0
        square = whole * residual * residual
        used += given > 0.0
        weight, kept = weight + given, kept + share
        squares, pull = squares + square, pull + share * square
        weights[i] = math.sqrt(whole)
    tally[USED] += used
    tally[WEIGHT] += weight
    tally[KEPT] += kept
    tally[KEPT_SQUARES] += squares
    tally[PULL] += pull


@hot
def _add_extremes(residuals: Vec, tally: Vec) -> float:
    """Track the residuals' extremes, and return their sum of squares."""
    highest, lowest, squares = -HUGE, -HUGE, 0.0
    for i in range(residuals.size):
        value = residuals[i]
        highest, lowest = running_max(highest, value), running_max(lowest, -value)
        squares += value * value
    tally[HIGHEST], tally[LOWEST] = max(highest, tally[HIGHEST]), max(lowest, tally[LOWEST])
    return squares


@hot
def _add_inliers(
    threshold: float, residuals: Vec, z: Vec, weight: Vec, kept: Vec, tally: Vec
) -> None:
    """Add up the inliers, and leave in `kept` their weights, with 0 for the other points."""
    highest, lowest, peak = tally[HIGHEST], tally[LOWEST], tally[PEAK]
    count = mass = squares = plain = 0.0
    for i in range(kept.size):
        value, size, is_used = residuals[i], min(abs(z[i]), HUGE), weight[i] > 0.0
        is_inside = is_used & (size <= threshold)
        highest = running_max(highest, min(value, HUGE) if is_used else -HUGE)
        lowest = running_max(lowest, min(-value, HUGE) if is_used else -HUGE)
        peak = running_max(peak, size if is_used else 0.0)
        share, square = weight[i] if is_inside else 0.0, value * value if is_inside else 0.0
        count, mass = count + is_inside, mass + share
        squares, plain = squares + share * square, plain + square
        kept[i] = share
    tally[HIGHEST], tally[LOWEST], tally[PEAK] = highest, lowest, peak
    tally[INLIERS] += count
    tally[INLIER_WEIGHT] += mass
    tally[INLIER_SQUARES] += squares
    tally[PLAIN_SQUARES] += plain


@hot
def _squares_within(threshold: float, judged: Vec, z: Vec, weight: Vec) -> float:
    squares = 0.0
    for i in range(z.size):
        is_inside = (abs(judged[i]) <= threshold) & (weight[i] > 0.0)
        squares += weight[i] * z[i] * z[i] if is_inside else 0.0
    return squares


@hot
def _label(labels: Flags, kept: Vec) -> None:
    for i in range(labels.size):
        labels[i] = kept[i] > 0.0


@kernel
def _add_moments(model: Kernels, coords: Mat, kept: Vec, scratch: Vec, tally: Vec) -> None:
    """Add the inliers' centroid, or a curve's mean and square of y. Empty `kept` means all."""
    for k in range(0 if model.uses_anchor else model.dims - model.is_curve, model.dims):
        weighted = coords[k]
        if kept.size:
            weighted = scratch
            multiply(weighted, coords[k], kept)
        tally[CENTROID + k] += total(weighted)
        if model.is_curve:
            tally[Y_SQUARES] += dot(weighted, coords[k])


@kernel
def _add_meat(whitener: Mat, system: Mat, work: Mat, meat: Mat) -> None:
    """Add each point's influence, inflated by its leverage as if it had been left out (HC3)."""
    dof, row, factor = system.rows - 1, work[0], work[1]
    fill(factor, 1.0)
    for j in range(whitener.rows):
        combine(row, whitener[j], system[:dof])
        add_squares(factor, row, -1.0)
    for i in range(factor.size):
        factor[i] = system[dof, i] / max(factor[i], 1.0 - MOST_LEVERAGE)
    for j in range(dof):
        multiply(system[j], system[j], factor)
    add_gram(meat[:dof, :dof], system[:dof])


@kernel
def _tally_plain(job: Job, points: Points, residuals: Vec, tally: Vec) -> None:
    """The sums when all weights are 1 and all points inliers: most of the work falls away."""
    count = float(residuals.size)
    if job.request.is_final:
        squares = _add_extremes(residuals, tally)
        tally[PEAK] = max(tally[HIGHEST], tally[LOWEST])
        tally[INLIERS] = tally[INLIER_WEIGHT] = tally[INLIERS] + count
        tally[INLIER_SQUARES] = tally[PLAIN_SQUARES] = tally[INLIER_SQUARES] + squares
        _add_moments(job.model, points.coords, residuals[:0], residuals[:0], tally)
    else:
        squares = dot(residuals, residuals)
    for k in (USED, WEIGHT, KEPT, CURVATURE):
        tally[k] += count
    for k in (COST, KEPT_SQUARES, PULL):
        tally[k] += squares


@hot
def clear_outside(region: Mat, coords: Mat, weights: Vec, scratch: Vec) -> None:
    """Set to 0 the weights of the points outside a loss's region."""
    for k in range(region.rows):
        combine(scratch, region[k], coords[: region.cols - 1])
        least = region[k, region.cols - 1]
        for i in range(weights.size):
            weights[i] = weights[i] if scratch[i] >= least else 0.0


@kernel
def _tally_weighted(
    job: Job, work: Mat, points: Points, system: Mat, labels: Flags, tally: Vec
) -> None:
    """The sums in general. Leaves the rows of `system` weighted."""
    loss, residuals = job.request.loss, system[system.rows - 1]
    z = judged = standardise(job, loss, points, residuals, work[0])
    if loss.judge.size:
        job.model.evaluate(job.model, loss.judge, points.coords, work[5], system[:0])
        judged = standardise(job, loss, points, work[5], work[6])
    prior, terms, weights = points.weight, work[2], work[3]
    if prior.size == 0:
        prior = work[1]
        fill(prior, 1.0)
    if loss.is_weighted:
        relative_noise(job.model, loss.spread, points, residuals, work[4])
        multiply(work[4], work[4], work[4])
        _divide_into(work[4], prior)
        prior = work[4]
    given = prior
    if job.settings.counts:
        prior = work[4]
        weigh_counts(job, points, residuals, given, prior)
    if job.request.is_final:
        _add_inliers(loss.threshold, residuals, judged, prior, terms, tally)
        if job.settings.counts:
            tally[DEVIANCE] += _squares_within(loss.threshold, judged, z, given)
        _add_moments(job.model, points.coords, terms, weights, tally)
        _label(labels, terms)
    if loss.kind == SQUARES and not job.settings.counts:
        fill(weights, 1.0)
        _add_weighted(weights, prior, residuals, tally)
        tally[COST], tally[CURVATURE] = tally[KEPT_SQUARES], tally[KEPT]
    else:
        if z.address == residuals.address:
            terms = prior
        elif job.settings.counts:
            terms = given
        else:
            _term_weights(terms, prior, residuals, z)
        if loss.region.rows:
            copy(work[2], terms)
            terms = work[2]
            clear_outside(loss.region, points.coords, terms, weights)
        cost, curvature = weigh(loss, judged, terms, weights)
        tally[COST] += _squares_within(loss.tuning, judged, z, terms) if loss.judge.size else cost
        tally[CURVATURE] += curvature
        _add_weighted(weights, prior, residuals, tally)
    if job.request.form != NO_MATRIX:
        for k in range(system.rows):
            multiply(system[k], system[k], weights)


@hot
def _tally_moments(coords: Mat, tally: Vec, gram: Mat) -> None:
    """`MOMENTS` of two or three coordinates when all weights are 1, with no copy."""
    x, y, z, one = coords[0], coords[1], coords[coords.rows - 1], coords.rows
    sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
    for i in range(x.size):
        u, v = x[i], y[i]
        sx, sy, xx, xy, yy = sx + u, sy + v, xx + u * u, xy + u * v, yy + v * v
    for i in range(x.size if one == 3 else 0):
        w = z[i]
        sz, xz, yz, zz = sz + w, xz + x[i] * w, yz + y[i] * w, zz + w * w
    for j, k, value in ((0, 0, xx), (0, 1, xy), (1, 1, yy), (0, 2, xz), (1, 2, yz), (2, 2, zz)):
        gram[j, k] += value
    for j, value in ((0, sx), (1, sy), (2, sz)):
        gram[j, one] += value
    gram[one, one] += x.size
    for k in (USED, WEIGHT, KEPT, CURVATURE):
        tally[k] += x.size


@inline
def _add_system(form: int, square: Mat, system: Mat) -> None:
    if form == GRAM:
        add_gram(square, system)
    else:
        absorb(square, system)


@kernel
def _tally_block(job: Job, work: Workspace, points: Points, labels: Flags, tally: Vec) -> None:
    model, request, size = job.model, job.request, points.coords.cols
    system, spare, form = work.system[:, :size], work.spare[:, :size], request.form
    jacobian = system[: 0 if form == NO_MATRIX else model.dof]
    if form == MOMENTS and points.weight.size == 0:
        _tally_moments(points.coords[: model.dims], tally, tally_matrix(model, tally))
        return
    if form == MOMENTS:
        copy_matrix(system[: model.dims], points.coords)
        fill_matrix(system[model.dims :], 1.0)
    else:
        model.evaluate(model, request.params, points.coords, system[model.dof], jacobian)
    is_plain = (
        request.loss.kind == SQUARES and points.weight.size + labels.size + job.settings.counts == 0
    )
    is_plain &= not (request.is_final and request.loss.spread.knots.size > 0)
    for i in range(size if request.is_final and is_set(model.sideways) else 0):
        system[model.dof, i] = abs(system[model.dof, i])
    if not is_plain:
        _tally_weighted(job, spare, points, system, labels, tally)
    else:
        _tally_plain(job, points, system[model.dof], tally)
    square = tally_matrix(model, tally)
    if form == MEAT:
        _add_meat(request.whitener, system, spare, square)
    elif form == MOMENTS:
        add_gram(square, system[: model.dims + 1])
    elif form != NO_MATRIX:
        _add_system(form, square, system)
        if is_set(model.sideways):  # a second equation for each point, whose residual is 0
            model.sideways(model, request.params, points.coords, jacobian)
            fill(system[model.dof], 0.0)
            for k in range(0 if is_plain else model.dof):
                multiply(system[k], system[k], spare[3])
            _add_system(form, square, system)


@kernel
def chunk_rows(job: Job) -> int:
    """The rows in a chunk. It depends on the problem alone, so threads do not change the sums."""
    most = min(MOST_CHUNKS, max(CHUNK_VALUES // tally_size(job.model), 1))
    return (job.rows // (most * LEAST_CHUNK) + 1) * LEAST_CHUNK


@kernel
def tally_rows(
    job: Job, work: Workspace, data: Columns, labels: Flags, start: int, stop: int, tally: Vec
) -> None:
    """Run the job's request over a range of rows. A final pass fills `labels`, if given."""
    points = stack(Points)
    clear_tally(tally)
    for first in range(start, stop, work.store.cols):
        store = work.store[:, : stop - first]
        load_block(data, job.model.frame, first, store, job.settings.by_weight, points)
        wanted = labels[first : first + store.cols] if labels.size else labels
        _tally_block(job, work, points, wanted, tally)


@kernel
def _tally_whole(job: Job, tally: Vec) -> None:
    size, top = chunk_rows(job), job.arena.top
    labels = job.labels if job.request.is_final else job.labels[:0]
    if job.rows <= size:
        tally_rows(job, job.work, job.data, labels, 0, job.rows, tally)
        return
    part = matrix(job.arena, 1, tally.size)
    for start in range(0, job.rows, size):
        tally_rows(job, job.work, job.data, labels, start, min(start + size, job.rows), part[0])
        merge_tallies(job, tally, part)
    release(job.arena, top)


@kernel
def run_pass(job: Job, points: Points, loss: Loss, params: Vec, form: int) -> Vec:
    """Tally points of the sample, or `job.whole`. The result is `job.solver.tally`."""
    request, tally = job.request, job.solver.tally
    request.params, request.loss, request.form = params, loss, form
    clear_tally(tally)
    if points.coords.cols:
        block, size = stack(Points), job.work.store.cols
        for first in range(0, points.coords.cols, size):
            view_points(block, points, first, first + size)
            _tally_block(job, job.work, block, job.labels[:0], tally)
    elif is_set(job.driver):
        call_python(job.driver)
    else:
        _tally_whole(job, tally)
    return tally


@kernel
def summarise(job: Job, params: Vec) -> None:
    """Make the final pass under `job.loss`, which labels the rows and fills `job.summary`."""
    labels, foreseen, job.foreseen = job.labels, job.foreseen, job.foreseen[:0]
    is_known = foreseen.size > 0 and foreseen[0] == job.loss.threshold
    for k in range(params.size if is_known else 0):
        is_known &= foreseen[1 + k] == params[k]
    if is_known:
        job.summary = foreseen[1 + params.size :]
        return
    if job.loss.kind == SQUARES and job.solver.tally[USED] == job.rows:
        job.labels = labels[:0]  # all True: the result says so without a byte per row
    job.request.is_final = True
    job.summary = vector(job.arena, CENTROID + job.model.dims)
    copy(job.summary, run_pass(job, job.whole, job.loss, params, NO_MATRIX))
    job.request.is_final, job.labels = False, labels


@kernel
def residuals_of(job: Job, points: Points, params: Vec, out: Vec) -> None:
    """The residuals of points of the sample."""
    model, size = job.model, job.work.store.cols
    for first in range(0, points.coords.cols, size):
        coords = points.coords[:, first : first + size]
        model.evaluate(model, params, coords, out[first : first + size], job.work.system[:0])
