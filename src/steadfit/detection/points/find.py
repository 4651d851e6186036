"""A shape that has been grown, and what can be asked of it."""

import dataclasses
import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from steadfit.data.arrays import Floats, Rows
from steadfit.detection.points import footprint
from steadfit.detection.points.growth import LEAST_BREADTH
from steadfit.detection.points.scene import Numbers, make_tree
from steadfit.detection.points.territory import Territory
from steadfit.detection.points.tree import CHILD
from steadfit.detection.points.trials import TRIAL_POINTS
from steadfit.models.shapes.template import TemplateFamily
from steadfit.models.state import State

if TYPE_CHECKING:
    from steadfit.detection.points.seeker import Seeker

CRISP = 0.03  # noise over breadth, below which a shape is surely not several
CLOSED = 2.6  # radians of turning: about half a circle
# The most noise, over the breadth, of a flat and of a round shape whose residuals are not random.
# A flat over an arc of 0.5 radians has the first.
ROUGHEST = 0.065, 0.11
NEARLY_ALL = 0.9  # of a template's outline,
MOST_PARTS, EMPTY = 32, 0.15  # judged in so many parts, and by this share of the usual count
LEAST_CORE = 3.0  # deviations of the noise: a shape whose pieces are shorter is a row of blobs
THINNED, AROUND = 64, 6  # points of a surface, and neighbours of each, that show if it has area
OFF_CURVE = 0.3  # of the variance across a flat patch, that a quartic along it must leave
ABREAST = 2.5  # spacings along it, that the deviation which is left must reach
LINEAR = 0.04  # the ratio of their variances along an arc of a radian
EXACT = 1e-9  # of half the extent


@dataclasses.dataclass(eq=False)
class Find:
    """A shape that has been grown. `params` are in its seeker's frame; all else is the user's."""

    seeker: "Seeker"
    params: Floats
    noise: float
    threshold: float
    breadth: float
    core: float  # the deviation, the long way, of its largest connected piece
    is_warped: bool  # its residuals are not just noise
    numbers: Numbers  # of its rows
    members: Numbers  # those of them that are in the present scene, by their place in it
    evidence: float = math.inf
    unity: float = 1.0  # the share of its points in its largest connected piece
    is_sound: bool = True

    def only(self, members: Numbers) -> "Find":
        """The same shape, with these of the scene's points."""
        numbers = self.seeker.scene.numbers[members]
        return dataclasses.replace(self, numbers=numbers, members=members)

    @property
    def is_smooth(self) -> bool:
        """Whether it is thin enough to be a shape even if its residuals are not noise."""
        return self.noise < ROUGHEST[not self.seeker.is_flat] * min(self.breadth, self.core)

    @property
    def is_thin(self) -> bool:
        """Whether it is thin enough, for its breadth, to be a shape."""
        if self.is_warped:
            return self.is_smooth
        return LEAST_BREADTH * self.noise < self.breadth and LEAST_CORE * self.noise < self.core

    @functools.cached_property
    def coords(self) -> Floats:
        """Its points, with a row for each axis."""
        return np.ascontiguousarray(self.seeker.rows.x.take(self.numbers, axis=0).T, float)

    @functools.cached_property
    def probes(self) -> Numbers:
        """Some of its rows, in random order."""
        count = len(self.numbers)
        return np.random.default_rng(0).choice(self.numbers, min(count, TRIAL_POINTS), False)

    @functools.cached_property
    def seen(self) -> float:
        """The share of a template's outline that has points; 1 for other shapes."""
        seeker, family = self.seeker, self.seeker.task.family
        if not isinstance(family, TemplateFamily):
            return 1.0
        parts = min(max(len(self.numbers) // 4, 4), MOST_PARTS)
        shares = family.along(self.params, ((self.coords - seeker.origin) / seeker.unit).T)
        counts = np.histogram(shares, parts, (0, 1))[0]
        return float(np.mean(counts > EMPTY * np.median(counts[counts > 0])))

    @property
    def is_scan_line(self) -> bool:
        """Whether a surface's points lie along a curve or two, even when they are thinned out."""
        if self.seeker.span < 2 or len(self.probes) < 3 * AROUND:
            return False
        points = self.seeker.rows.x[self.probes[:THINNED]].astype(float)
        if (
            self.seeker.is_flat or self.turning < 1
        ):  # a range's noise stays in the sheet of its beam
            places, spreads, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
            left = np.linalg.lstsq(np.vander(places[:, 0], 5), places[:, 1])[1].sum()
            spacing = math.sqrt(12) * spreads[0] / len(self.numbers)
            if left < OFF_CURVE or math.sqrt(left) * spreads[1] < ABREAST * spacing:
                return True
        offsets = points[None] - points[:, None]
        nearest = np.argsort(np.square(offsets).sum(axis=2), axis=1)[:, :AROUND]
        around = points[nearest] - points[nearest].mean(axis=1, keepdims=True)
        _, narrow, long = np.linalg.eigvalsh(around.transpose(0, 2, 1) @ around / AROUND).T
        return bool(np.mean(narrow < np.minimum(LINEAR * long, 0.1 * self.breadth**2)) > 0.6)

    @functools.cached_property
    def faced(self) -> float:
        """The share of its points whose neighbours lie flat, in the scene that it was found in."""
        normals = self.seeker.scene.normals[:, self.members]
        return float(np.mean(np.square(normals).sum(axis=0) > 0.5)) if normals.size else 1.0

    @functools.cached_property
    def is_closed(self) -> bool:
        """Whether it turns so far that it cannot be a part of something else."""
        if self.seeker.is_template:
            return self.seen > NEARLY_ALL
        return not self.seeker.is_flat and self.turning > CLOSED

    @functools.cached_property
    def turning(self) -> float:
        """The angle of an arc whose normals vary as much as its own do."""
        return self.seeker.try_on(self.probes, self.params, False).turning

    @functools.cached_property
    def probe_rows(self) -> Rows:
        """The rows of its probes."""
        return self.seeker.rows.take(self.probes)

    @functools.cached_property
    def territory(self) -> Territory:
        """Where it lies."""
        seeker, job = self.seeker, self.seeker.job
        nodes, store = make_tree((self.coords - seeker.origin) / seeker.unit, footprint.LEAF_SIZE)
        covered = footprint.measure_leaves(nodes, store[:-1], seeker.span)
        if not seeker.is_flat and self.threshold < EXACT * seeker.unit:
            nodes[nodes[:, CHILD] == 0, footprint.MARGIN] = math.inf  # nothing is on it by chance
        units = np.full(seeker.model.dims, seeker.unit)
        return Territory(
            State(seeker.task.family, self.params, seeker.origin[:, 0], units),
            nodes.copy(),
            store[:-1],
            seeker.unit * covered ** (1 / seeker.span),
            self.noise,
            self.threshold,
            (
                job.problem.data.typical_weight,
                job.problem.data.typical_sigma,
                job.problem.settings.by_weight,
            ),
        )

    @functools.cached_property
    def box(self) -> Floats:
        """The least and the greatest of each coordinate."""
        return np.array([self.coords.min(axis=1), self.coords.max(axis=1)])
