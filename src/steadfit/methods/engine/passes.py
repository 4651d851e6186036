"""A pass: reduce points, a block at a time, to a small *tally* that merges with others.

Apart from the sample, this is the only way in which a method touches the data.
"""

from steadfit.data.blocks import Columns, Points, load_block, view_points
from steadfit.jit import (
    Flags,
    Vec,
    call_python,
    is_set,
    kernel,
    matrix,
    release,
    stack,
    vector,
)
from steadfit.methods.engine.job import Job, Loss, Workspace
from steadfit.methods.engine.losses import SQUARES
from steadfit.methods.engine.sums import tally_block
from steadfit.methods.engine.tally import (
    CENTROID,
    MEAT,
    NO_MATRIX,
    USED,
    asked_part,
    clear_tally,
    merge_tallies,
    tally_size,
)
from steadfit.numerics.vectors import (
    copy,
)

LEAST_CHUNK = 1 << 14  # rows: about 20 microseconds of work, so that threads share a pass evenly
LEAST_CHUNK_VALUES = 1 << 17  # with many parameters, so many values are enough,
CHUNK_STEP = 64  # in a multiple of so many rows, and at least
ROWS_TO_MERGE = 4  # so many for each parameter, which keeps merging to a few percent
LEAST_SHARED = 1 << 19  # values that make two chunks in any case
MOST_CHUNKS = 64
CHUNK_VALUES = 1 << 22  # the most values in all chunks' tallies together


@kernel
def chunk_rows(job: Job) -> int:
    """The rows in a chunk. It depends on the problem alone, so threads do not change the sums."""
    most = min(MOST_CHUNKS, max(CHUNK_VALUES // tally_size(job.model), 1))
    least = max(LEAST_CHUNK_VALUES // job.model.dof, ROWS_TO_MERGE * job.model.dof)
    if least >= LEAST_CHUNK:
        return (job.rows // (most * LEAST_CHUNK) + 1) * LEAST_CHUNK
    count = min(max(job.rows // least, 1 + (job.rows * job.model.dof > LEAST_SHARED)), most)
    count -= count & 1 if count > 1 else 0  # an odd one would keep all threads but one waiting
    return (job.rows // (count * CHUNK_STEP) + 1) * CHUNK_STEP


@kernel
def tally_rows(
    job: Job, work: Workspace, data: Columns, labels: Flags, start: int, stop: int, tally: Vec
) -> None:
    """Run the job's request over a range of rows. A final pass fills `labels`, if given."""
    points, request = stack(Points), job.request
    by_weight = job.settings.by_weight and (request.is_final or request.loss.kind != SQUARES)
    by_weight |= job.settings.by_weight and request.form == MEAT
    clear_tally(asked_part(job, tally))
    for first in range(start, stop, work.store.cols):
        store = work.store[:, : stop - first]
        load_block(data, job.model.frame, first, store, by_weight, points)
        wanted = labels[first : first + store.cols] if labels.size else labels
        tally_block(job, work, points, wanted, tally)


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
    clear_tally(asked_part(job, tally))
    if points.coords.cols:
        block, size = stack(Points), job.work.store.cols
        for first in range(0, points.coords.cols, size):
            view_points(block, points, first, first + size)
            tally_block(job, job.work, block, job.labels[:0], tally)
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
