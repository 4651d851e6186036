"""Find every shape among points: search a sample, share out all the rows, and fit each share."""

from collections.abc import Sequence

import numpy as np

from steadfit.data.arrays import Floats, Rows
from steadfit.finding.census import Census
from steadfit.finding.groups import Groups
from steadfit.finding.request import Request
from steadfit.finding.scene import Numbers, Scene, in_parts
from steadfit.finding.seeker import Find, Seeker
from steadfit.methods import report
from steadfit.models.shapes import SHAPES

SAMPLE = 30_000  # points in a scene: a shape with 0.2% of them is still beyond doubt
PROGRESS = 0.6  # another scene is drawn from the rows left over, if they are under this share
THREADED_ROWS = 100_000
# Shapes that are looked for unasked, so that they are not taken for the one that was asked for.
LOOK_ALIKES = {
    "line": ("circle",),
    "circle": ("line",),
    "ellipse": ("line",),
    "plane": ("sphere", "cylinder"),
    "sphere": ("plane", "cylinder"),
    "cylinder": ("plane", "sphere"),
    "cone": ("plane", "sphere"),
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

    def work(start: int, stop: int) -> None:
        part = rows.take(slice(start, stop))
        for label in range(first, len(finds)):
            finds[label].claim(part, claims[0, start:stop], claims[1, start:stop], label)

    in_parts(work, len(rows.x), threads, THREADED_ROWS)


def _fit_shares(finds: Sequence[Find], rows: Rows, labels: Floats) -> Groups:
    """Fit the wanted shapes to their rows, and rank them by the length or area that they cover."""
    small = labels.astype(np.int16 if len(finds) < 2**15 else np.int32)
    order = np.argsort(small, kind="stable")
    ends = np.searchsorted(small[order], np.arange(-1, len(finds), dtype=small.dtype), "right")
    ranked = []
    for label, find in enumerate(finds):
        numbers = order[ends[label] : ends[label + 1]]
        if find.seeker.is_wanted and len(numbers) > find.seeker.model.dof:
            own = Rows._make(None if a is None else a.take(numbers, axis=0) for a in rows)
            found, is_inlier = find.conclude(own)
            if found[report.STATUS] == 0:
                ranked.append((find.size, (find.seeker.task, found, numbers[is_inlier])))
    return Groups.of([group for _, group in sorted(ranked, key=lambda pair: -pair[0])])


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
        census.explore(Scene(rows, drawn, normals, request.threads))
        _share_out(census.finds, census.settled, rows, claims, request.threads)
        left = pool[claims[1][pool] < 0]
        pool = left if len(pool) > SAMPLE and len(left) < PROGRESS * len(pool) else left[:0]
    return claims[1]


def find_among_points(
    request: Request, x: Floats, normals: Floats | None = None, grain: float = 0.0
) -> tuple[Groups, Rows, int]:
    """The shapes, the rows with their weights, and how many of those are usable.

    `normals` stand in for the user's, and no threshold is narrower than `grain`.
    """
    asked = [family.name for family in request.families]
    names = dict.fromkeys(other for name in asked for other in LOOK_ALIKES.get(name, ()))
    seekers = []
    for family in request.families + [SHAPES[name].family for name in names if name not in asked]:
        task, rows = request.task(family, x)
        normals, rows = normals if rows.extra is None else rows.extra, rows._replace(extra=None)
        seekers.append(Seeker(task, rows, family in request.families, grain))
    pool, groups = usable_rows(rows), Groups.of([])
    ready = sorted((one for one in seekers if one.is_open), key=lambda one: one.model.dof)
    if any(one.is_wanted for one in ready):
        census = Census(ready)
        labels = _search(request, census, rows, pool, normals)
        groups = _fit_shares(census.finds, rows, labels)
    for seeker in seekers:
        seeker.close()
    return groups, rows, len(pool)
