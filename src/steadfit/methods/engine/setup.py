"""Prepare a job: its frame, its buffers and its sample."""

import math

from steadfit.data.blocks import BLOCK, SPARE_ROWS, Points, view_points, weigh_rows, width
from steadfit.data.repeats import drop_repeats
from steadfit.data.sampling import IN_ORDER, draw_rows, tame_range
from steadfit.jit import Arena, Mat, filled, is_set, kernel, matrix, stack, stack_vector, vector
from steadfit.methods.engine.job import OK, TOO_FEW, Job, Workspace
from steadfit.methods.engine.sums import SPARE_VECTORS
from steadfit.methods.engine.tally import tally_size
from steadfit.models.contract import ISOTROPIC, RAW, Y_ONLY
from steadfit.numerics.order import median
from steadfit.numerics.vectors import EPSILON, clamp, fill_matrix, scale

FRAME_POINTS = 64  # the most rows that the frame is chosen from; it need only be roughly right
NARROW = 8  # up to this many rows of coordinates and derivatives, a full block stays in L1 cache
ROUNDINGS = 16.0  # floating-point errors that may pile up in one residual
LEAST_RESOLUTION = (
    1e-12  # of the extent: a fit to exact data gets this close, and need not do better
)
RANK_TOLERANCES = 1e-14, 1e-6  # the range of the least singular value that counts, columns scaled


@kernel
def _draw(job: Job, count: int) -> Mat:
    store = matrix(job.arena, width(job.data) + SPARE_ROWS, min(count, job.data.x.rows))
    seed = IN_ORDER if job.is_streamed else job.settings.seed
    return store[:, : draw_rows(job.data, seed, store)]


@kernel
def _choose_frame(job: Job, store: Mat) -> None:
    model, dims = job.model, job.model.dims
    origin, unit = filled(job.arena, store.rows, 0.0), filled(job.arena, store.rows, 1.0)
    scratch = stack_vector(FRAME_POINTS)[: store.cols]
    widest = 0.0
    for k in range(dims):
        origin[k], unit[k] = tame_range(store[k], scratch)
        widest = max(widest, unit[k])
    if job.settings.counts:
        job.settings.sigma = math.sqrt(max(origin[dims - 1], 1.0))
    offset = 0.0
    for k in range(dims):
        size = widest if model.framing == ISOTROPIC else unit[k]
        unit[k] = size if size > 0.0 else (abs(origin[k]) if origin[k] else 1.0)
        offset = max(offset, abs(origin[k]) / unit[k])
    job.extent = job.magnitude = 1.0
    if model.framing == RAW:
        job.extent, offset = unit[dims - 1], abs(origin[dims - 1]) / unit[dims - 1]
        job.magnitude = job.extent * (1.0 + offset)
        for k in range(dims):
            origin[k], unit[k] = 0.0, 1.0
    for k in range(dims - 1 if model.framing == Y_ONLY else 0):
        origin[k], unit[k] = 0.0, 1.0
    rounding = ROUNDINGS * EPSILON * (1.0 + offset)
    job.resolution = job.extent * max(rounding, LEAST_RESOLUTION)
    least = (
        model.derivative_error
        if model.framing == RAW
        else max(model.derivative_error, 0.1 * rounding)
    )
    if model.is_curve and dims > 2 and job.data.x.itemsize == 4:  # columns that agree to float32
        least = max(least, 2.0**-24 * (1.0 + offset))
    job.rank_tolerance = clamp(least, RANK_TOLERANCES[0], RANK_TOLERANCES[1])
    model.frame.origin, model.frame.unit = origin, unit
    job.data.typical_weight = median(store[store.rows - 2]) if job.data.weights.rows else 1.0
    job.data.typical_sigma = median(store[store.rows - 1]) if job.data.sigma.rows else 1.0


@kernel
def allocate_workspace(job: Job, arena: Arena, work: Workspace) -> None:
    """Give a thread its buffers."""
    columns, dof = width(job.data), job.model.dof
    size = min(BLOCK if columns + dof <= NARROW else BLOCK >> 1, max(job.rows, dof))
    work.store = matrix(arena, columns + SPARE_ROWS, size)
    work.system = matrix(arena, dof + 1, size)
    work.spare = matrix(arena, SPARE_VECTORS, size)


@kernel
def prepare(job: Job, fewest: int) -> int:
    """Set up a job whose model, settings and data are in place. It needs `fewest` usable rows."""
    arena, dof, solver = job.arena, job.model.dof, job.solver
    store = _draw(job, max(fewest, min(8 + 4 * dof, FRAME_POINTS)))
    if store.cols < max(fewest, 1):
        return TOO_FEW
    _choose_frame(job, store[:, :FRAME_POINTS])
    job.model.anchor = filled(arena, job.model.dims, 0.0)
    if is_set(job.model.jump) and is_set(job.model.sideways):
        job.model.across = matrix(arena, dof, dof)
        fill_matrix(job.model.across, 0.0)
    allocate_workspace(job, arena, job.work)
    solver.tally = vector(arena, tally_size(job.model))
    solver.triangle = matrix(arena, dof + 1, dof + 1)
    solver.whitener = matrix(arena, dof, dof)
    solver.norms, solver.target = vector(arena, dof), vector(arena, dof)
    job.searched, job.loose = vector(arena, job.model.size), vector(arena, job.model.size)
    job.grain, job.loss.threshold = -1.0, math.inf
    return OK


@kernel
def take_sample(job: Job, count: int, out: Points) -> None:
    """Make `out` show the first `count` points of the job's sample, or all if there are fewer."""
    sample, frame = job.sample, job.model.frame
    if sample.coords.cols + job.repeats < count and not job.is_all_sampled:
        store = _draw(job, count)
        job.is_all_sampled = store.cols < count or store.cols == job.data.x.rows
        job.repeats = store.cols - drop_repeats(job.arena, store, job.model.dims, job.model.dof + 2)
        store, columns = store[:, : store.cols - job.repeats], store.rows - SPARE_ROWS
        for k in range(columns):
            values, origin, gain = store[k], frame.origin[k], 1.0 / frame.unit[k]
            for i in range(values.size):
                values[i] = (values[i] - origin) * gain
        scale(store[columns], store[columns], 1.0 / job.data.typical_weight)
        scale(store[columns + 1], store[columns + 1], 1.0 / job.data.typical_sigma)
        sample.coords = store[:columns]
        weigh_rows(store, job.settings.by_weight, sample)
    view_points(out, sample, 0, count)


@kernel
def is_everything(job: Job, points: Points) -> bool:
    """Whether these points of the sample are all the usable rows."""
    is_all = job.is_all_sampled and job.data.x.rows == job.rows and job.repeats == 0
    return is_all and points.coords.cols == job.sample.coords.cols


@kernel
def residual_unit(job: Job) -> float:
    """The length in the user's units of a residual of 1."""
    return job.model.frame.unit[job.model.dims - 1]


@kernel
def has_varying_x(job: Job) -> bool:
    """Whether any column of a curve's x takes two values in the usable rows."""
    points, size = stack(Points), FRAME_POINTS
    while True:
        take_sample(job, size, points)
        for k in range(job.model.dims - 1):
            for i in range(points.coords.cols):
                if points.coords[k, i] != points.coords[k, 0]:
                    return True
        if job.is_all_sampled and points.coords.cols == job.sample.coords.cols:
            return False
        size *= 64
