"""Find every shape among points: search a sample, share out all the rows, and fit each share."""

import math
from collections.abc import Sequence

import numpy as np

from steadfit.data.arrays import Floats, Rows
from steadfit.detection.groups import Groups
from steadfit.detection.points.census import Census
from steadfit.detection.points.find import Find
from steadfit.detection.points.scene import Numbers, Scene
from steadfit.detection.points.scraps import is_real
from steadfit.detection.points.seeker import Seeker
from steadfit.detection.points.territory import Share
from steadfit.detection.request import Request
from steadfit.models.shapes.by_name import SHAPES
from steadfit.optim import report
from steadfit.runtime.threads import in_parts

SAMPLE = 30_000  # points in a scene: a shape with 0.2% of them is still beyond doubt
PROGRESS = 0.6  # another scene is drawn from the rows left over, if they are under this share
LEAST_ARC = 2.0  # radians of turning: any curved edge in a photograph is an arc of less
FEW_POINTS = 300  # of a real scene's sample: so few may be scattered scraps, so they count half
THREADED_ROWS = 100_000
# Shapes that are looked for unasked, so that they are not taken for the one that was asked for.
LOOK_ALIKES = {
    "line": ("circle",),
    "circle": ("line",),
    "ellipse": ("line",),
    "plane": ("sphere", "cylinder"),
    "sphere": ("plane", "cylinder"),
    "cylinder": ("plane", "sphere"),
    "cone": ("plane", "sphere", "cylinder"),
    "template": ("circle",),
    "circle3d": ("line3d",),
    "line3d": ("circle3d",),
}


def usable_rows(rows: Rows) -> Numbers:
    """The numbers of the rows that are finite and have weight."""
    with np.errstate(all="ignore"):
        total = rows.x @ np.ones(rows.x.shape[1], rows.x.dtype)
        for values in (rows.weights, rows.sigma):
            total = total if values is None else total + np.log(values)
    return np.flatnonzero(np.isfinite(total))


def _share_out(finds: Sequence[Find], first: int, rows: Rows, claims: Floats, threads: int) -> None:
    """Let the shapes from `first` on claim rows. `claims` has each row's cost and label."""

    territories = [find.territory for find in finds]

    def work(start: int, stop: int) -> None:
        part = rows.take(slice(start, stop))
        for label in range(first, len(finds)):
            territories[label].claim(part, claims[0, start:stop], claims[1, start:stop], label)

    in_parts(work, len(rows.x), threads, THREADED_ROWS)


def _fit_shares(finds: Sequence[Find], rows: Rows, labels: Floats, is_image: bool) -> Groups:
    """Fit the wanted shapes to their rows, and rank them by the length or area that they cover."""
    small = labels.astype(np.int16 if len(finds) < 2**15 else np.int32)
    order = np.argsort(small, kind="stable")
    ends = np.searchsorted(small[order], np.arange(-1, len(finds), dtype=small.dtype), "right")
    ranked = []
    for label, find in enumerate(finds):
        numbers = order[ends[label] : ends[label + 1]]
        is_stray_arc = is_image and not find.seeker.is_flat and find.turning < LEAST_ARC
        if find.seeker.is_wanted and not is_stray_arc and len(numbers) > find.seeker.model.dof:
            own = Rows._make(None if a is None else a.take(numbers, axis=0) for a in rows)
            found, is_inlier = find.seeker.conclude(find, own)
            if found[report.STATUS] == 0:
                ranked.append((label, (find.seeker.task, found, numbers[is_inlier])))
    few = FEW_POINTS if is_real(finds) and rows.x.shape[1] == 3 else 0
    sizes = [one.territory.size / math.sqrt(1 + few / len(one.numbers)) for one in finds]
    ranked.sort(key=lambda pair: -sizes[pair[0]])
    share = Share([find.territory for find in finds], [label for label, _ in ranked])
    return Groups.of([group for _, group in ranked])._replace(share=share)


def _search(
    request: Request, census: Census, rows: Rows, pool: Numbers, normals: Floats | None
) -> Floats:
    """Explore samples of the rows in `pool`, and return each row's shape."""
    random = np.random.default_rng(census.seekers[0].task.seed)
    claims = np.empty((2, len(rows.x)))
    claims[0], claims[1] = np.inf, -1
    while len(pool):
        drawn = pool
        if len(pool) > SAMPLE:
            drawn = pool[np.sort(random.choice(len(pool), SAMPLE, replace=False, shuffle=False))]
        before = list(census.finds)
        census.explore(Scene(rows, drawn, normals, request.threads))
        first = len(before) if census.finds[: len(before)] == before else 0
        if before and not first:  # some have merged, so their claims have lapsed
            claims[0], claims[1] = np.inf, -1
        _share_out(census.finds, first, rows, claims, request.threads)
        left = pool[claims[1][pool] < 0]
        pool = left if len(pool) > SAMPLE and len(left) < PROGRESS * len(pool) else left[:0]
    return claims[1]


def find_among_points(
    request: Request, x: Floats, normals: Floats | None = None, grain: float = 0.0
) -> tuple[Groups, Rows, int]:
    """The shapes, the rows with their weights, and how many of those are usable.

    An image's edge points come with their `normals` and a `grain`: the narrowest threshold.
    """
    asked = [family.name for family in request.families]
    names = dict.fromkeys(other for name in asked for other in LOOK_ALIKES.get(name, ()))
    others = [SHAPES[name].family for name in names if name not in asked]
    seekers = []
    for number, family in enumerate(request.families + others + request.constrained):
        is_wanted = number < len(asked)
        task, rows = request.task(family, x, is_free=not is_wanted)
        normals, rows = normals if rows.extra is None else rows.extra, rows._replace(extra=None)
        seekers.append(Seeker(task, rows, is_wanted, grain))
    pool, groups = usable_rows(rows), Groups.of([])
    ready = [one for one in seekers if one.is_open]
    if any(one.is_wanted for one in ready):
        census = Census(ready)
        labels = _search(request, census, rows, pool, normals)
        groups = _fit_shares(census.finds, rows, labels, grain > 0)
    for seeker in seekers:
        seeker.close()
    return groups, rows, len(pool)
