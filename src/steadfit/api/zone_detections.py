"""`detect` among points by a zone method, which cannot search: each shape is fitted again."""

from typing import Any

from steadfit.data.arrays import Floats
from steadfit.detection.groups import Groups
from steadfit.detection.request import Request
from steadfit.results.building import build_fit


def refit_each(
    request: Request, points: Floats, groups: Groups
) -> tuple[Groups, dict[int, dict[str, Any]]]:
    """The shapes under the request's method, and each one's contacts as rows of all the points."""
    refitted, facts = [], {}
    for k, found_by in enumerate(groups.tasks):
        members, (task, rows) = groups.rows(k), request.task(found_by.family, points)
        own = rows.take(members)
        values, labels = task.run(own, request.threads)
        contacts = members[build_fit(task, values, labels, own).contacts]
        facts[k] = {"_details": {"contacts": sorted(contacts.tolist())}}
        refitted.append((task, values, members))
    return Groups.of(refitted)._replace(share=groups.share, seen=groups.seen), facts
