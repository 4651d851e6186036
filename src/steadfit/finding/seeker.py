"""One kind of shape in a search: its job, which lasts for the whole search, and what it finds."""

import dataclasses
import functools
import math

import numpy as np

from steadfit.data.arrays import Booleans, Floats, Rows
from steadfit.data.blocks import BLOCK, SPARE_ROWS, Points
from steadfit.finding import footprint
from steadfit.finding.growth import LEAST_BREADTH, grow
from steadfit.finding.records import Field, Patch
from steadfit.finding.scene import Numbers, Scene, make_tree
from steadfit.finding.seeds import try_on, turning
from steadfit.jit import Array, Flags, Mat, Pool, Vec, kernel, release, stack
from steadfit.methods.job import NOT_CONVERGED, OK, Job
from steadfit.methods.least_squares import finish, first_sample
from steadfit.methods.losses import TRIMMED
from steadfit.methods.noise import rounding_limit
from steadfit.methods.passes import summarise
from steadfit.methods.report import N_TRIALS, STATUS, Layout, write_report
from steadfit.methods.run import Plan, Source, run_one
from steadfit.methods.setup import allocate_workspace
from steadfit.planning import Task

OPEN = -1  # the status of a job that is ready for a search
MOST_LOPSIDED = 0.25  # a flat band against a curved surface has 0.5 or more
LEAST_AGREEMENT = 0.7  # on a true surface only the points at a corner disagree
UNEVEN = 4.5  # deviations: a threshold beyond this had to take in noisier points
_JOBS = Pool(Job)


@kernel
def _open(job: Job, params: Vec) -> int:
    """A method that leaves its job prepared, with the rounding of the data measured."""
    first_sample(job, stack(Points))
    rounding_limit(job, 0.0)
    return OPEN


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
    """The ordinary last stage of a fit, on one shape's rows, under `job.loss`."""
    top, data = job.arena.top, job.data
    data.x, data.weights, data.sigma, data.extra = x, weights, sigma, data.y
    job.rows, job.labels, job.summary = x.rows, labels, job.summary[:0]
    allocate_workspace(job, job.arena, job.work)
    status = finish(job, params)
    if status in (OK, NOT_CONVERGED):  # a point on the threshold can swing in and out
        summarise(job, params)
        status = write_report(job, params, layout, out)
    out[STATUS], out[N_TRIALS] = status, job.trials
    release(job.arena, top)


class Seeker:
    """Seeks one family. One that is not `is_wanted` only keeps its shapes from passing for others.

    Attributes
    ----------
    unit : float
        The length, in the user's units, of 1 in the job's frame.
    """

    def __init__(self, task: Task, rows: Rows, is_wanted: bool, grain: float) -> None:
        self.task, self.rows, self.is_wanted, self.job = task, rows, is_wanted, _JOBS.take()
        self.model = task.family.kernels
        self.is_thread = bool(self.model.sideways)
        self.breadth = 1 if self.is_thread else self.model.dims - 1
        plan, out = Plan.from_buffer_copy(task.plan), np.empty(task.report_size)
        plan.method = _open.slot  # type: ignore[assignment]
        run_one(self.job, plan, Source(), *rows, np.empty(0, bool), out)
        self.is_open = out[STATUS] == OPEN
        if self.is_open:
            frame = self.job.model.frame
            self.origin = frame.origin.numpy()[: self.model.dims, None].copy()
            self.unit: float = frame.unit.numpy().item(0)
            self.job.grain = max(self.job.grain, grain / self.unit)
            self.job.coarsest_grain = max(self.job.coarsest_grain, self.job.grain)

    def close(self) -> None:
        """Give the job back."""
        _JOBS.give(self.job)

    def enter(self, scene: Scene) -> None:
        """Make `field` show a scene."""
        job, rows, size = self.job, self.rows, len(scene.numbers)
        weight, gain = np.ones(size), np.ones(size)
        if rows.sigma is not None:
            gain *= job.data.typical_sigma / rows.sigma[scene.numbers]
        if rows.weights is not None:
            weight *= rows.weights[scene.numbers] / job.data.typical_weight
        weight *= gain * gain
        gain = np.sqrt(weight) if job.settings.by_weight else gain
        self.coords = (scene.coords - self.origin) / self.unit
        if self.breadth == 2 and self.task.family.is_compiled:  # for the candidates
            normals = scene.normals / np.linalg.norm(scene.normals, axis=0)
            self.coords = np.vstack([self.coords, normals])
        self.scene, self._held, self._members = scene, (weight, gain), np.empty(size + 1)
        self.field = Field(
            points=Points(coords=Mat.of(self.coords), weight=Vec.of(weight), gain=Vec.of(gain)),
            normals=Mat.of(scene.normals[: 0 if self.is_thread else None]),
            links=Mat.of(scene.links),
            is_free=Flags(scene.is_free.ctypes.data, size),
            band=job.settings.threshold / self.unit,
        )
        job.sample = self.field.points

    def grow(self, params: Floats, threshold: float) -> "Find | None":
        """The shape that grows from a candidate. The threshold is in the user's units."""
        params = params.copy()
        patch = Patch(
            params=Vec.of(params), members=Vec.of(self._members), threshold=threshold / self.unit
        )
        grow(self.job, self.field, patch)
        if not patch.count:
            return None
        members = self._members[: patch.count].astype(np.intp)
        is_sound = (
            patch.evidence > 0
            and patch.lopsided < MOST_LOPSIDED
            and patch.agreement > LEAST_AGREEMENT
            and patch.breadth > max(LEAST_BREADTH * patch.noise, patch.threshold)
        )
        noise = max(patch.noise, self.job.resolution)
        sizes = noise * self.unit, patch.threshold * self.unit
        return Find(self, params, *sizes, members, self.scene.coords[:, members], is_sound)

    def try_on(self, members: Numbers, params: Floats | None = None) -> tuple[float, Floats]:
        """The noise of some of the scene's points about this shape, fitted unless it is given."""
        fitted = np.zeros(self.model.size) if params is None else params
        noise = try_on(self.job, self.field, members.astype(float), params is not None, fitted)
        return noise * self.unit, fitted

    def turning(self, members: Numbers, params: Floats) -> float:
        """The angle through which the shape turns among some of the scene's points."""
        return turning(self.job, self.field, members.astype(float), params)


@dataclasses.dataclass(eq=False)
class Find:
    """A shape that has been grown. `params` are in its seeker's frame; all else is the user's."""

    seeker: Seeker
    params: Floats
    noise: float
    threshold: float
    members: Numbers  # in the scene that it was found in
    coords: Floats
    is_sound: bool

    @functools.cached_property
    def _tree(self) -> tuple[Floats, Floats]:
        seeker = self.seeker
        nodes, store = make_tree((self.coords - seeker.origin) / seeker.unit, footprint.LEAF_SIZE)
        footprint.set_margins(nodes, seeker.model.dims, seeker.breadth)
        return nodes.copy(), store[:-1]

    @functools.cached_property
    def box(self) -> Floats:
        """The least and the greatest of each coordinate."""
        return np.array([self.coords.min(axis=1), self.coords.max(axis=1)])

    @property
    def size(self) -> float:
        """The length covered, or the root of the area."""
        breadth = self.seeker.breadth
        return float(self.seeker.unit * footprint.covered(*self._tree, breadth) ** (1 / breadth))

    def claim(
        self, rows: Rows, costs: Floats, labels: Floats, label: int, widen: float = 1
    ) -> None:
        """Give this label to the rows that the shape explains better than their present cost."""
        unit, dims = self.seeker.unit, self.seeker.model.dims
        claim = footprint.Claim(
            params=Vec.of(self.params),
            nodes=Mat.of(self._tree[0]),
            threshold=widen * self.threshold / unit,
            noise=self.noise / unit,
            price=math.log(self.noise),
            label=label,
        )
        store = np.empty((2 + dims + SPARE_ROWS, BLOCK))
        footprint.claim_rows(
            self.seeker.job, claim, rows.x, rows.weights, rows.sigma, store, costs, labels
        )

    def conclude(self, rows: Rows) -> tuple[Floats, Booleans]:
        """Fit the rows that it was given. Returns the report, and which rows are inliers."""
        seeker, job = self.seeker, self.seeker.job
        job.loss.kind, job.is_uneven = TRIMMED, self.threshold > UNEVEN * self.noise
        job.loss.tuning = job.loss.threshold = self.threshold / seeker.unit
        out, labels = np.empty(seeker.task.report_size), np.ones(len(rows.x), bool)
        layout = seeker.task.plan.layout
        _conclude(job, layout, rows.x, rows.weights, rows.sigma, self.params.copy(), labels, out)
        return out, labels
