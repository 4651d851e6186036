"""One kind of shape in a search, with its job, which lasts for the whole search."""

from typing import NamedTuple

import numpy as np

from steadfit.data.arrays import Booleans, Floats, Rows
from steadfit.data.blocks import Points
from steadfit.detection.points.find import Find
from steadfit.detection.points.growth import grow
from steadfit.detection.points.records import Field, Patch
from steadfit.detection.points.scene import Numbers, Scene
from steadfit.detection.points.seeds import TRIALS, Sweep, next_seed
from steadfit.detection.points.trials import Shape, try_on
from steadfit.jit import Array, Flags, Mat, Pool, Vec, kernel, release, stack
from steadfit.methods.choices import Hough
from steadfit.methods.hough import find_peak, open_ballot
from steadfit.methods.run import Plan, Source, run_one
from steadfit.models.shapes.template import TemplateFamily
from steadfit.optim.finish import finish
from steadfit.optim.job import NOT_CONVERGED, OK, Job
from steadfit.optim.losses import TRIMMED
from steadfit.optim.noise import rounding_limit
from steadfit.optim.objective import Objective
from steadfit.optim.passes import summarise
from steadfit.optim.report import N_TRIALS, STATUS, TUNING, Layout, write_report
from steadfit.optim.setup import allocate_buffers
from steadfit.problem.task import Task
from steadfit.search.consensus import find_consensus
from steadfit.search.initial import first_sample
from steadfit.search.votes import VoteGrid

FLAT_SHAPES = "line", "plane", "line3d"
OPEN = -1  # the status of a job that is ready for a search
MOST_LOPSIDED = 0.25  # a flat band against a curved surface has 0.5 or more
LEAST_AGREEMENT = 0.7  # on a true surface only the points at a corner disagree
UNEVEN = 4.5  # deviations: a threshold beyond this had to take in noisier points
WARPED = 0.15  # the share of the residuals' variance that neighbours have in common
FINER = 3.0  # a neighbourhood this many times thinner than a shape's noise is a structure within it
FINE_SHARE = 0.3
LIMITED_TRIAL = 4  # trials that one under fixed= or bounds= counts as
SLOW_TRIAL = 16  # trials that one of a shape written in Python counts as
LEAST_SEEN = 0.6  # of a template's outline: any corner matches a part of most
UNDER_A_STEP = 0.97  # a threshold that leaves out the next layer of a grid
FINE_STEP = 0.03  # of half the extent: coarser steps are slices, taken on purpose
_JOBS = Pool(Job)


@kernel
def _open(job: Job, params: Vec) -> int:
    """A method that leaves its job prepared, with the rounding of the data measured."""
    sample = stack(Points)
    first_sample(job, sample)
    if job.problem.settings.resolution:  # one that is too fine is refused before any search
        open_ballot(job, sample, sample.weight, 1, stack(VoteGrid))
    rounding_limit(job, 0.0)
    return OPEN


@kernel
def _cell(job: Job) -> float:
    """The side of a cell of the Hough transform over the whole scene."""
    top, vote_grid = job.arena.top, stack(VoteGrid)
    open_ballot(job, job.work.sample, job.work.sample.weight, TRIALS, vote_grid)
    release(job.arena, top)
    return vote_grid.cell


@kernel
def _conclude(
    job: Job,
    layout: Layout,
    x: Array,
    weights: Array,
    sigma: Array,
    params: Vec,
    labels: Flags,
    out: Vec,
) -> None:
    """The ordinary last stage of a fit, on one shape's rows, under `job.estimate.loss`."""
    top, data = job.arena.top, job.problem.data
    data.x, data.weights, data.sigma, data.extra = x, weights, sigma, data.y
    job.problem.rows, job.estimate.labels, job.estimate.summary = (
        x.rows,
        labels,
        job.estimate.summary[:0],
    )
    allocate_buffers(job, job.arena, job.work.buffers)
    status = finish(job, params)
    if status in (OK, NOT_CONVERGED):  # a point on the threshold can swing in and out
        summarise(job, params)
        status = write_report(job, params, stack(Objective), layout, out)
    out[STATUS], out[N_TRIALS] = status, job.estimate.trials
    release(job.arena, top)


def _is_depth_map(job: Job) -> bool:
    """Whether one coordinate of three is finely rounded, so that its levels are no planes."""
    if (
        job.problem.model.dims < 3
        or not 0 < job.work.coarsest_grain < FINE_STEP * job.problem.extent
    ):
        return False
    coords = job.work.sample.coords.numpy()[:3]
    return sum(2 * len(np.unique(values)) < len(values) for values in coords) == 1


class Seeker:
    """Seeks one family. One that is not `is_wanted` only keeps its shapes from passing for others.

    Attributes
    ----------
    unit : float
        The length, in the user's units, of 1 in the job's frame.
    span : int
        1 for a curve and 2 for a surface.
    """

    def __init__(self, task: Task, rows: Rows, is_wanted: bool, grain: float) -> None:
        self.task, self.rows, self.is_wanted, self.job = task, rows, is_wanted, _JOBS.take()
        self.model = task.family.kernels
        self.is_thread = bool(self.model.second_component)
        self.is_flat = task.family.name in FLAT_SHAPES
        self.span = 1 if self.is_thread else self.model.dims - 1
        plan, out = Plan.from_buffer_copy(task.plan), np.empty(task.report_size)
        self.is_template = isinstance(task.family, TemplateFamily)
        plan.objective.solve = _open.slot  # type: ignore[assignment]
        run_one(self.job, plan, Source(), *rows, np.empty(0, bool), out)
        self.is_open = out[STATUS] == OPEN
        if self.is_open:
            frame = self.job.problem.model.frame
            self.origin = frame.origin.numpy()[: self.model.dims, None].copy()
            self.unit: float = frame.unit.numpy().item(0)
            if _is_depth_map(self.job):
                self.job.work.grain = self.job.work.coarsest_grain
            if (
                self.job.work.grain > FINE_STEP * self.job.problem.extent
            ):  # a pitch: each layer stands alone
                self.job.work.grain = self.job.work.coarsest_grain = (
                    UNDER_A_STEP * self.job.work.grain
                )
            elif self.job.work.coarsest_grain > FINE_STEP * self.job.problem.extent:
                self.job.work.coarsest_grain = self.job.work.grain
            self.job.work.grain = max(self.job.work.grain, grain / self.unit)
            self.job.work.coarsest_grain = max(self.job.work.coarsest_grain, self.job.work.grain)

    def close(self) -> None:
        """Give the job back."""
        _JOBS.give(self.job)

    def _points(self, numbers: Numbers, coords: Floats) -> Points:
        """Some rows in the job's frame. `coords` are theirs, with a row for each axis."""
        job, rows = self.job, self.rows
        store = np.ones((len(coords) + 2, len(numbers)))
        weight, gain, dims = store[-2], store[-1], self.model.dims
        store[:dims], store[dims:-2] = (coords[:dims] - self.origin) / self.unit, coords[dims:]
        if rows.sigma is not None:
            gain *= job.problem.data.typical_sigma / rows.sigma[numbers]
        if rows.weights is not None:
            weight *= rows.weights[numbers] / job.problem.data.typical_weight
        weight *= gain * gain
        if job.problem.settings.by_weight:
            np.sqrt(weight, out=gain)
        points = Points(coords=Mat.of(store[:-2]), weight=Vec.of(weight), gain=Vec.of(gain))
        points.held = store
        return points

    def enter(self, scene: Scene) -> None:
        """Make `field` show a scene."""
        job, size, coords = self.job, len(scene.numbers), scene.coords
        has_normals = scene.has_normals or self.is_template
        if has_normals and not self.is_thread and self.task.family.is_compiled:
            coords = np.vstack([coords, scene.normals])  # for the candidates
            job.problem.data.extra = Array(0, 0, self.model.dims)
        self.scene, self._members = scene, np.empty(size + 1)
        job.work.sample = self._held = self._points(scene.numbers, coords)
        self.field = Field(
            points=self._held,
            normals=Mat.of(scene.normals[: 0 if self.is_thread else None]),
            links=Mat.of(scene.links),
            thickness=Vec.of(scene.thickness),
            is_free=Flags(scene.is_free.ctypes.data, size),
            is_flat=self.is_flat,
            band=job.problem.settings.threshold / self.unit,
        )

    def grow(self, params: Floats, threshold: float) -> "Find | None":
        """The shape that grows from a candidate. The threshold is in the user's units."""
        params = params.copy()
        patch = Patch(
            params=Vec.of(params), members=Vec.of(self._members), threshold=threshold / self.unit
        )
        grow(self.job, self.field, patch)
        if not patch.count:
            return None
        scene, members = self.scene, self._members[: patch.count].astype(np.intp)
        noise = max(patch.noise, self.job.work.resolution) * self.unit
        is_fine = np.count_nonzero(FINER * scene.thickness[members] < noise)
        is_warped = bool(patch.warp > WARPED or is_fine > FINE_SHARE * patch.count)
        is_warped &= patch.noise > self.job.work.resolution
        find = Find(
            self,
            params,
            noise,
            patch.threshold * self.unit,
            patch.breadth * self.unit,
            patch.core * self.unit,
            is_warped,
            scene.numbers[members],
            members,
            patch.evidence,
            patch.unity,
        )
        find.is_sound = (
            patch.evidence > patch.doubt
            and patch.lopsided < MOST_LOPSIDED
            and patch.agreement > LEAST_AGREEMENT
            and patch.breadth > patch.threshold
            and find.is_thin
            and find.seen >= LEAST_SEEN
            and not find.is_scan_line
        )
        return find

    def seed(self, sweep: Sweep) -> "tuple[Floats, float] | None":
        """The next candidate of a sweep, with its threshold."""
        params = np.zeros(self.model.size)
        patch = Patch(params=Vec.of(params))
        has_rule = isinstance(self.task.method, Hough) or self.is_template
        sweep.search = (find_peak if has_rule else find_consensus).slot  # type: ignore[assignment]
        is_found = next_seed(self.job, self.field, sweep, patch)
        return (params, patch.threshold * self.unit) if is_found else None

    def trials(self, wanted: int) -> int:
        """How many trials this shape may have, where a quick one would get so many."""
        wanted //= 1 if self.task.limits is None else LIMITED_TRIAL
        wanted //= 1 if self.task.family.is_compiled else SLOW_TRIAL
        return int(min(wanted, getattr(self.task.method, "max_trials", None) or wanted))

    def try_on(self, numbers: Numbers, params: Floats | None = None, refit: bool = True) -> "Trial":
        """This shape on some rows, in random order: from `params`, or else from its own start."""
        fitted = np.zeros(self.model.size) if params is None else params.copy()
        shape, z = Shape(params=Vec.of(fitted)), np.empty(len(numbers))
        points = self._points(numbers, self.rows.x.take(numbers, axis=0).T)
        try_on(self.job, points, params is not None, refit, shape, z)
        sizes = shape.noise * self.unit, shape.breadth * self.unit
        return Trial(self, fitted, *sizes, shape.turning, z * self.unit)

    def conclude(self, find: Find, rows: Rows) -> tuple[Floats, Booleans]:
        """Fit the rows that a shape was given. Returns the report, and which rows are inliers."""
        job = self.job
        job.estimate.loss.kind, job.estimate.is_uneven = (
            TRIMMED,
            find.threshold > UNEVEN * find.noise,
        )
        job.estimate.loss.tuning = job.estimate.loss.threshold = (
            job.problem.settings.threshold or find.threshold
        ) / self.unit
        out, labels = np.empty(self.task.report_size), np.ones(len(rows.x), bool)
        layout = self.task.plan.layout
        _conclude(job, layout, rows.x, rows.weights, rows.sigma, find.params.copy(), labels, out)
        if isinstance(self.task.method, Hough):
            out[TUNING] = _cell(job)
        return out, labels


class Trial(NamedTuple):
    """How well a shape suits some rows. Lengths are in the user's units."""

    seeker: Seeker
    params: Floats
    noise: float
    breadth: float
    turning: float
    residuals: Floats
