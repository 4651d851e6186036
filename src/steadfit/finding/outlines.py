"""Fit an image's outlines, all of one shape in one compiled loop."""

import dataclasses

import numpy as np

from steadfit.data.arrays import Floats, Rows
from steadfit.finding.groups import Groups
from steadfit.finding.request import Request
from steadfit.finding.scene import Numbers
from steadfit.methods import report
from steadfit.methods.choices import LeastSquares
from steadfit.planning import plain_task

LEEWAY = 1.0  # pixels, RMS, by which fixed= and bounds= may move a shape off its outline


def fit_outlines(
    request: Request, points: Floats, members: Numbers, ends: Numbers, names: list[str]
) -> Groups:
    """Fit groups of edge points, which end at these places in `members`, each by its shape."""
    request, sizes = dataclasses.replace(request, method=LeastSquares()), np.diff(ends, prepend=0)
    is_kept, is_mixed = np.ones(len(ends), bool), len(request.families) > 1
    tasks, reports = np.empty((2, len(ends)), object)
    for family in request.families:
        is_own = np.array(names, str) == family.name if is_mixed else np.ones(len(ends), bool)
        own = members[np.repeat(is_own, sizes)] if is_mixed else members
        task, rows = request.task(family, points.take(own, axis=0))
        stops = np.cumsum(sizes[is_own], dtype=float)
        found = task.run_many(rows, stops)[0]
        is_good = found[:, report.STATUS] == 0
        if task.limits is not None:
            free = plain_task(family, request.method, 0).run_many(Rows(rows.x), stops)[0]
            is_good &= found[:, report.RMSE] <= np.hypot(free[:, report.RMSE], LEEWAY)
        is_kept[is_own], tasks[is_own] = is_good, task
        reports[is_own] = np.fromiter(found, object, len(found))
    groups = Groups(tasks.tolist(), reports.tolist(), members, ends - sizes, ends)
    return groups if is_kept.all() else groups.take(np.flatnonzero(is_kept).tolist())
