"""Grow a candidate into a whole shape: its support, its fit and its noise, in turn."""

import math

from steadfit.data.blocks import Points
from steadfit.detection.points.neighbours import piece_sizes, principal_axes
from steadfit.detection.points.records import Field, Patch
from steadfit.detection.points.support import (
    ABOVE,
    BELOW,
    CONTRARY,
    CUT_PRICE,
    IN_BAND,
    KINDS,
    SLAB,
    Support,
    draw_numbers,
    find_support,
    gather,
    take_points,
)
from steadfit.jit import (
    Vec,
    hot,
    is_set,
    kernel,
    release,
    stack,
    stack_matrix,
    stack_vector,
    vector,
)
from steadfit.numerics.order import select
from steadfit.numerics.vectors import clamp, combine
from steadfit.optim.job import Job, Loss
from steadfit.optim.losses import TUKEY
from steadfit.optim.noise import known_noise, measure, moments_within, rounding_limit
from steadfit.optim.refine import ROUGH, refine
from steadfit.search.consensus import MARGIN, significant_contrast

ROUNDS = 16  # a patch about doubles in each
GRACE, QUICK_GROWTH = 2, 1.3  # after so many, one in space that is not sound must grow so much
FIT_POINTS = 1024  # the fit's own error is then a small part of the noise
SETTLED = 0.02, 0.12  # the changes in the count and in the threshold at which growth ends
BAND_DEVIATIONS = 2.0  # the band that tells a shape from clutter best holds 95% of it
THRESHOLD_DEVIATIONS = 2.5, 4.0  # the range of the threshold, from heavy clutter to none
BACKGROUND = 0.625  # of the slab's reach: beyond this, 5 deviations out, is only clutter
SHELL = 1.25  # the factor by which a threshold widens to take in a heavy tail
OVERSTATED = 3.0  # times the noise that is seen: a larger sigma= would only take in clutter
TAIL_SHARE = 0.003  # of the members: a shell with fewer to spare is no tail
SMALL_PIECE, LARGE_PIECE = 0.1, 24.0  # a piece under both this share and this count is chance
PEER = 0.7  # of the largest piece: one as large is no scrap, but such as another scan line
FARTHEST = 10.0  # deviations of a round shape's largest piece, within which the others lie
LEAST_BREADTH = 4.0  # deviations of the noise: anything stubbier is a blob
LEAST_NARROWNESS = 0.7  # of the breadth: wider flanks would reach out of the data
BREADTH_POINTS = 256
# Nats that clutter can gain from the choice of cells, and for each point, per unit of noise over
# breadth, from flanks that reach out of the data. Set so that under 1% of random scenes pass.
DOUBT, THICK_DOUBT = 2.0, 1.5
MOST_CROSSED = 0.55  # sparse shapes that cross one another reach 0.4
OWN_LINKS = 0.7  # of a point's neighbours, that lie in the slab of a shape that it belongs to
OCTILES = 0.435  # a Gaussian's deviation, over the range of its middle three quarters
SHORT_ROW, ROWS_BESIDE = 20, 3  # cells of a grid: a longer row stands out by its count alone
WARP_LAG = 3  # next neighbours in a cell may be those at a like distance from the shape


@kernel
def _settle_noise(job: Job, z: Vec, reach: float, patch: Patch) -> None:
    """The noise and the threshold, from the residuals of a support out to `reach`."""
    limit, dof = min(patch.threshold, BACKGROUND * reach), job.problem.model.dof
    outer = moments_within(z, reach)[0] - moments_within(z, BACKGROUND * reach)[0]
    clutter = outer / ((1.0 - BACKGROUND) * reach)  # points for each unit of |z|
    count, squares = moments_within(z, limit)
    own = max(count - clutter * limit, 0.5 * count)
    squares = max(squares - (count - own) * limit * limit / 3.0, 0.3 * squares)
    spare = max(own - dof, 1.0)
    patch.noise = math.sqrt(squares / spare)
    stated = min(known_noise(job), OVERSTATED * patch.noise)
    noise = max(patch.noise * (1.0 + 2.0 / spare), stated)  # as Student's t is wider
    peak = own / (noise * math.sqrt(0.5 * math.pi))
    even = math.sqrt(2.0 * math.log(max(peak / clutter, 1.0)))
    limit = noise * clamp(even, THRESHOLD_DEVIATIONS[0], THRESHOLD_DEVIATIONS[1])
    while limit < BACKGROUND * reach:
        shell = moments_within(z, SHELL * limit)[0] - moments_within(z, limit)[0]
        expected = clutter * (SHELL - 1.0) * limit
        if shell <= 2.0 * (expected + math.sqrt(expected)) + TAIL_SHARE * own + 1.0:
            break
        limit *= SHELL
    patch.threshold = max(limit, rounding_limit(job, patch.noise))


@kernel
def _choose_members(job: Job, field: Field, support: Support, z: Vec, patch: Patch) -> None:
    """The support's points within the threshold, but for those in small, separate pieces."""
    members, count = patch.members, 0
    for i in range(support.numbers.size):
        members[count] = support.numbers[i]
        is_near = abs(z[int(support.numbers[i])]) <= patch.threshold
        count += is_near and support.kinds[i] != CONTRARY
    sizes, largest = vector(job.arena, count), 0.0
    parents, counts = vector(job.arena, z.size), vector(job.arena, z.size)
    piece_sizes(field.links, members[:count], parents, counts, sizes)
    for i in range(count):
        largest = max(largest, sizes[i])
    patch.count = core = peers = 0
    for i in range(count):
        counts[core] = members[i]
        core, peers = core + (sizes[i] == largest), peers + (sizes[i] >= PEER * largest)
    dims, coords = job.problem.model.dims, field.points.coords
    mean, variances, axes = stack_vector(3), stack_vector(3), stack_matrix(3, 3)[:dims, :dims]
    if core:
        principal_axes(coords[:dims], counts[:core], mean, variances, axes)
        patch.core, patch.unity = math.sqrt(variances[0]), peers / count
    # A round shape bends to meet scraps far away. Those that are its own can merge with it later.
    reach = math.inf if field.is_flat or largest < LARGE_PIECE else FARTHEST * patch.core
    for i in range(count):
        squares = 0.0
        for k in range(dims):
            squares += (coords[k, int(members[i])] - mean[k]) ** 2
        members[patch.count] = members[i]
        is_near = sizes[i] >= PEER * largest or squares < reach * reach
        patch.count += is_near and sizes[i] >= min(SMALL_PIECE * largest, LARGE_PIECE)


@kernel
def _crossed_share(field: Field, members: Vec, z: Vec, reach: float) -> float:
    """The share of members that lie in some thin structure which leaves the band.

    One sweep of a scanner, or one level of a depth camera, is an exact plane made of such points.
    """
    crossed = tried = 0.0
    for j in range(0, members.size, 1 + members.size // BREADTH_POINTS):
        point, inside = int(members[j]), 0.0
        for k in range(field.links.cols):
            inside += abs(z[int(field.links[point, k])]) <= reach
        crossed += field.thickness[point] < math.inf and inside < OWN_LINKS * field.links.cols
        tried += 1.0
    return crossed / tried


@kernel
def _contrast(inside: float, flanks: float, share: float) -> float:
    """The log-likelihood ratio of these counts, against a band with `share` of the points."""
    both = inside + flanks
    if not inside > share * both:
        return 0.0
    outside = flanks * math.log(flanks / ((1.0 - share) * both)) if flanks else 0.0
    return inside * math.log(inside / (share * both)) + outside


@kernel
def chance_contrast(job: Job, points: int, band: float) -> float:
    """The contrast that chance does not reach, among all samples or all shapes a band apart."""
    places = job.problem.model.dof * math.log(max(2.0 * job.problem.extent / band, 2.0))
    return min(significant_contrast(job, points), places + MARGIN)


@hot
def _warp(members: Vec, z: Vec) -> float:
    """Members are in the order of the support's cells, so those a few places apart are near."""
    products = squares = 0.0
    for i in range(WARP_LAG, members.size):
        here, before = z[int(members[i])], z[int(members[i - WARP_LAG])]
        products, squares = products + here * before, squares + 0.5 * (here**2 + before**2)
    return max(products / squares - 3.0 / math.sqrt(members.size), 0.0)


@kernel
def breadth_of(job: Job, points: Points) -> float:
    """The deviation of most of a shape's points along it, the narrow way."""
    dims, size, top = job.problem.model.dims, min(points.coords.cols, BREADTH_POINTS), job.arena.top
    mean, variances, axes = stack_vector(3), stack_vector(3), stack_matrix(3, 3)[:dims, :dims]
    along, breadth = vector(job.arena, size), math.inf
    for i in range(size):
        along[i] = i
    principal_axes(points.coords[:dims], along, mean, variances, axes)
    for k in range(1 if is_set(job.problem.model.second_component) else dims - 1):
        combine(along, axes[k], points.coords[:dims, :size])
        low, high = select(along, size >> 3), select(along, size - 1 - (size >> 3))
        breadth = min(breadth, min(OCTILES * (high - low), math.sqrt(variances[k])))
    release(job.arena, top)
    return breadth


@hot
def _flanks(field: Field, z: Vec, band: float, reach: float) -> float:
    """The points in both flanks, or more if one is clearly the denser: twice its own."""
    above = below = 0.0
    for i in range(z.size):
        above += 1.0 if field.is_free[i] & (z[i] > band) & (z[i] <= reach) else 0.0
        below += 1.0 if field.is_free[i] & (z[i] < -band) & (z[i] >= -reach) else 0.0
    return max(above + below, 2.0 * max(above, below) - math.sqrt(above + below))


@kernel
def _filled_contrast(job: Job, field: Field, z: Vec, patch: Patch) -> float:
    """The log-likelihood ratio of a short, exact row of a grid's cells, against those beside it.

    A cell holds one point at most, so a full row says more than its count alone does.
    """
    step, is_line = job.work.coarsest_grain, field.is_flat and job.problem.model.dims == 2
    if not (
        is_line and step > 0.0 and patch.noise <= job.work.resolution and patch.count < SHORT_ROW
    ):
        return 0.0
    cells = max(math.sqrt(12.0) * patch.breadth / step, patch.count + 1e-9)
    chance = (_flanks(field, z, 0.5 * step, (ROWS_BESIDE + 0.5) * step) + 1.0) / cells
    chance /= 2 * ROWS_BESIDE
    return _contrast(patch.count - 2.0, cells - patch.count, chance)


@kernel
def _judge(job: Job, field: Field, support: Support, z: Vec, band: float, patch: Patch) -> None:
    """Fill in what speaks for and against a patch."""
    counts, is_thread = support.counts, is_set(job.problem.model.second_component)
    inside, flanks = min(counts[IN_BAND], float(patch.count)), counts[ABOVE] + counts[BELOW]
    patch.agreement = counts[IN_BAND] / (counts[IN_BAND] + counts[CONTRARY])
    crossed = _crossed_share(field, patch.members[: patch.count], z, SLAB * band)
    patch.agreement *= crossed < MOST_CROSSED
    uneven = 0.0 if is_thread else abs(counts[ABOVE] - counts[BELOW])
    patch.lopsided = (uneven - 2.0 * math.sqrt(flanks)) / inside
    inside -= job.problem.model.sample_size  # any candidate gets those
    evidence = (
        _contrast(inside, flanks + max(uneven - math.sqrt(flanks), 0.0), 1.0 / SLAB)
        - CUT_PRICE * support.cuts
    )
    ratio = 2.0 * SLAB
    while ratio * band < LEAST_NARROWNESS * patch.breadth:  # a thin band says more with each point
        flanks = _flanks(field, z, band, ratio * band)
        evidence = max(evidence, _contrast(inside, flanks, 1.0 / ratio) - CUT_PRICE * support.cuts)
        ratio *= SLAB
    evidence = max(evidence, _filled_contrast(job, field, z, patch))
    patch.doubt = THICK_DOUBT * patch.count * patch.noise / patch.breadth
    patch.evidence = evidence - chance_contrast(job, z.size, band) - DOUBT
    patch.warp = _warp(patch.members[: patch.count], z)


@kernel
def _grow_once(job: Job, field: Field, residuals: Vec, z: Vec, patch: Patch) -> bool:
    """One round. Returns whether the patch is worth another."""
    support, members, loss, plain = stack(Support), stack(Points), stack(Loss), stack(Loss)
    support.counts, before, threshold = stack_vector(KINDS), patch.count, patch.threshold
    band = clamp(BAND_DEVIATIONS * patch.noise, 0.5 * threshold, threshold)
    find_support(job, field, patch.params, z, band, patch.purity, support)
    _choose_members(job, field, support, z, patch)
    if patch.count <= job.problem.model.sample_size + 1 or support.counts[IN_BAND] == 0.0:
        patch.count = 0
        return False
    patch.purity = support.counts[IN_BAND] / support.numbers.size
    drawn = draw_numbers(job, patch.members[: patch.count], FIT_POINTS)
    take_points(job, field.points, drawn, members)
    patch.breadth = breadth_of(job, members)
    _judge(job, field, support, z, band, patch)
    loss.kind, loss.tuning = TUKEY, 2.0 * threshold
    refine(job, members, loss, patch.params, ROUGH, 5)
    measure(job, field.points, plain, patch.params, residuals, z)
    near = vector(job.arena, support.numbers.size)
    gather(near, z, support.numbers)
    _settle_noise(job, near, SLAB * band, patch)
    patch.threshold = max(patch.threshold, field.band)
    if patch.breadth < 0.5 * LEAST_BREADTH * patch.noise:
        return False
    is_settled = abs(patch.count - before) <= SETTLED[0] * before + 1.0
    return not (is_settled and abs(patch.threshold - threshold) <= SETTLED[1] * threshold)


@kernel
def grow(job: Job, field: Field, patch: Patch) -> None:
    """Grow a patch from its `params` and `threshold`. It ends with no members if it finds none."""
    arena, top, size = job.arena, job.arena.top, field.is_free.size
    residuals, z = vector(arena, size), vector(arena, size)
    measure(job, field.points, stack(Loss), patch.params, residuals, z)
    patch.threshold = max(max(patch.threshold, field.band), rounding_limit(job, patch.threshold))
    patch.count, patch.purity, patch.noise = 0, 0.8, 0.5 * patch.threshold
    for turn in range(ROUNDS):
        mark, before = arena.top, patch.count
        goes_on = _grow_once(job, field, residuals, z, patch)
        release(arena, mark)
        is_failing = patch.evidence < patch.doubt or patch.breadth < LEAST_BREADTH * patch.noise
        is_stuck = (
            turn >= GRACE
            and job.problem.model.dims > 2
            and is_failing
            and patch.count < QUICK_GROWTH * before
        )
        if is_stuck or not goes_on:
            break
    release(arena, top)
