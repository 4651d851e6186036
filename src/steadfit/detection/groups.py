"""What a search hands to the result: shapes, best first, each with its report and its points."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadfit.data.arrays import Floats, Rows
from steadfit.detection.points.assignment import Share
from steadfit.problem.task import Task

Numbers = NDArray[np.intp]


class Groups(NamedTuple):
    """Shape k has `tasks[k]`, `reports[k]` and the rows `members[starts[k]:stops[k]]`."""

    tasks: Sequence[Task]
    reports: Sequence[Floats]
    members: Numbers
    starts: Numbers
    stops: Numbers
    share: Share | None = None  # among points, what gives other rows to the same shapes
    seen: tuple[str, ...] = ()  # the kinds of all the shapes among points, reported or not

    @classmethod
    def of(cls, found: Sequence[tuple[Task, Floats, Numbers]]) -> "Groups":
        """From each shape's task, report and rows."""
        sizes = np.array([len(numbers) for *_, numbers in found], np.intp)
        members = np.concatenate([np.empty(0, np.intp), *(numbers for *_, numbers in found)])
        stops = np.cumsum(sizes)
        return cls(
            [one[0] for one in found], [one[1] for one in found], members, stops - sizes, stops
        )

    def rows(self, index: int) -> Numbers:
        """One shape's rows."""
        return self.members[self.starts[index] : self.stops[index]]

    def take(self, chosen: Sequence[int]) -> "Groups":
        """Some of the shapes."""
        some = Groups.of([(self.tasks[k], self.reports[k], self.rows(k)) for k in chosen])
        return some._replace(share=self.share and self.share.take(chosen), seen=self.seen)


@dataclasses.dataclass
class Found:
    """The shapes in some data, before they are limited and dressed as results."""

    groups: Groups
    points: Floats
    used: int
    facts: dict[str, Any]  # that all the fits share
    image: NDArray[Any] | None = None
    rows: Rows | None = None  # the points with their weights
