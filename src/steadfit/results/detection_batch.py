"""Detections that are read together.

A photograph has hundreds, and whoever reads one reads them all. So their models and extents are
made in bulk, at a fraction of the cost of making each from its own report.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from steadfit.data.arrays import Floats, Rows
from steadfit.jit import Ints, Mat, Vec, hot, kernel
from steadfit.models.extent import WHOLE, Extent, arc, arc_angles, span_of, stretch
from steadfit.models.family import Family
from steadfit.models.shapes.circle import Circle
from steadfit.models.shapes.ellipse import Ellipse
from steadfit.models.shapes.line import Line
from steadfit.optim import report
from steadfit.results.detections import Detection
from steadfit.results.preview import Preview, take_preview

T = TypeVar("T")
Numbers = NDArray[np.intp]
IN_BULK = {shape.family: shape for shape in (Line, Circle, Ellipse)}
SIZE, COVERAGE, START, END, ANGLES, COLUMNS = 0, 1, 2, 4, 6, 8  # of a table of extents


@hot
def _gather(points: Mat, members: Ints, x: float, y: float, out: Mat) -> Mat:
    """Some points, from an origin."""
    for i in range(members.size):
        point = points[members[i]]
        out[i, 0], out[i, 1] = point[0] - x, point[1] - y
    return out[: members.size]


@kernel
def _measure_round(flat: Mat, values: Vec, room: Mat, out: Vec) -> None:
    """Of a circle or an ellipse, from its public values and its points about its centre."""
    major, minor, tilt = (values[2], values[3], values[4]) if values.size > 3 else (1.0, 1.0, 0.0)
    first, last, out[COVERAGE] = arc(flat, major, minor, tilt, room)
    out[SIZE] = span_of(flat, room[0])
    out[ANGLES], out[ANGLES + 1] = arc_angles(flat, first, last)
    for k in range(2):
        out[START + k], out[END + k] = values[k] + flat[first, k], values[k] + flat[last, k]


@kernel
def _measure(
    points: Mat,
    members: Ints,
    starts: Ints,
    stops: Ints,
    values: Mat,
    own: Mat,
    room: Mat,
    out: Mat,
) -> None:
    """A row of `out` for each run of members. A line has 4 values, a circle 3, an ellipse 5."""
    for k in range(out.rows):
        numbers, row, line = members[starts[k] : stops[k]], out[k], values[k]
        if values.cols == 4:
            along = _gather(points, numbers, 0.0, 0.0, own)
            row[SIZE] = stretch(along, line, line[2:], row[START:], row[END:])
        else:
            _measure_round(_gather(points, numbers, line[0], line[1], own), line, room, row)


def _instances(kind: type[T], fields: list[dict[str, Any]]) -> list[T]:
    """Frozen dataclasses whose fields need no checks."""
    made = [object.__new__(kind) for _ in fields]
    for _ in map(object.__setattr__, made, ["__dict__"] * len(made), fields):
        pass
    return made


def _extents(table: Floats, is_closed: bool) -> tuple[list[Extent], list[Any]]:
    sizes, coverages = table[:, :START].T.tolist()
    rows = zip(sizes, table[:, START:END], table[:, END:ANGLES], strict=True)
    if not is_closed:
        fields = [{"size": size, "start": start, "end": end} for size, start, end in rows]
        return _instances(Extent, fields), [None] * len(table)
    fields = [
        {"size": size, "angles": WHOLE}
        if coverage == 1
        else {"size": size, "start": start, "end": end, "angles": tuple(angles)}
        for (size, start, end), coverage, angles in zip(
            rows, coverages, table[:, ANGLES:].tolist(), strict=True
        )
    ]
    return _instances(Extent, fields), coverages


@dataclasses.dataclass(eq=False)
class DetectionBatch:
    """Shape k has `families[k]`, `reports[k]` and the points `members[starts[k]:stops[k]]`."""

    families: list[Family]
    reports: Sequence[Floats]
    points: Floats
    members: Numbers
    starts: Numbers
    stops: Numbers
    used: int  # of the points
    facts: dict[str, Any]  # that all the detections share
    bounded: list[tuple[str, ...]] | None  # under fixed= or bounds=, the values that reached one
    own_facts: dict[int, dict[str, Any]] = dataclasses.field(default_factory=dict)
    beside: dict[int, Numbers] = dataclasses.field(default_factory=dict)  # points shown with one

    def detection(self, number: int) -> Detection:
        """One of the detections, which leaves its points, model and extent here."""
        found, facts = object.__new__(_Gathered), self.facts.copy()
        values = facts["_report"] = self.reports[number]
        facts["_family"], facts["_number"], facts["_batch"] = self.families[number], number, self
        values[report.N] = self.used
        if number in self.own_facts:
            facts |= self.own_facts[number]
        if self.bounded:
            facts["_bounded"] = self.bounded[number]
        object.__setattr__(found, "__dict__", facts)
        return found

    def rows(self, number: int) -> Numbers:
        """The numbers of a shape's points."""
        return self.members[self.starts[number] : self.stops[number]]

    def _sample(self, number: int) -> tuple[Floats, Numbers]:
        """A bounded copy of a shape's points, with the outermost along each axis; their numbers."""
        numbers = self.rows(number)
        points = self.points.take(numbers, axis=0)
        chosen = take_preview(Rows(points)).numbers
        if chosen is not None:
            ends = [(column.argmin(), column.argmax()) for column in points.T]
            contacts = self.own_facts.get(number, {}).get("_details", {}).get("contacts", ())
            chosen = np.union1d(np.append(chosen, ends), np.flatnonzero(np.isin(numbers, contacts)))
            points, numbers = points[chosen], numbers[chosen]
        return points, numbers

    def preview(self, number: int) -> Preview:
        """A sample of a shape's points, and those that are shown beside them."""
        points, numbers = self._sample(number)
        if number in self.beside:
            numbers = np.append(numbers, self.beside[number])
            points = self.points.take(numbers, axis=0)
        return Preview(points, None, numbers)

    @functools.cached_property
    def _kinds(self) -> list[tuple[Family, list[int], Floats]]:
        """Each family, with the numbers of its shapes and a row of public values for each."""
        kinds = []
        for family in dict.fromkeys(self.families):
            own = [k for k, other in enumerate(self.families) if other is family]
            reports = np.array([self.reports[k] for k in own])
            values = reports[:, report.FIELDS :][:, : len(family.value_names)].copy()
            values.flags.writeable = False
            kinds.append((family, own, values))
        return kinds

    def _in_order(self, parts: list[list[Any]]) -> list[Any]:
        """Merge a list for each family."""
        if len(parts) == 1:
            return parts[0]
        by_family = {kind[0]: iter(part) for kind, part in zip(self._kinds, parts, strict=True)}
        return [next(by_family[family]) for family in self.families]

    def _models(self, family: Family, values: Floats) -> list[Any]:
        if family not in IN_BULK or self.bounded:  # a bound may leave an angle outside its range
            return [family.model(family.split(row)) for row in values]
        fields: list[dict[str, Any]] = [{} for _ in range(len(values))]
        for name, place in family.places.items():
            column = values[:, place].tolist() if type(place) is int else values[:, place]
            for own, value in zip(fields, column, strict=True):
                own[name] = value
        return _instances(IN_BULK[family], fields)

    @functools.cached_property
    def models(self) -> list[Any]:
        """Each shape's model."""
        return self._in_order([self._models(family, values) for family, _, values in self._kinds])

    def _measure(self, family: Family, own: list[int], values: Floats) -> Sequence[Sequence[Any]]:
        if family not in IN_BULK:
            pairs = [
                self.models[k].measure_extent(np.ascontiguousarray(self._sample(k)[0], float))
                for k in own
            ]
            return list(zip(*pairs, strict=True))
        runs, table = np.array([self.starts, self.stops], np.int64), np.empty((len(own), COLUMNS))
        most, members = int((runs[1] - runs[0]).max()), self.members.astype(np.int64, copy=False)
        room = np.empty((most, 2)), np.empty((2, most))
        _measure(self.points, members, *runs.take(own, 1), values.copy(), *room, table)
        return _extents(table, family is not Line.family)

    @functools.cached_property
    def measured(self) -> tuple[list[Extent], list[float | None]]:
        """Each shape's extent, and each one's coverage."""
        extents, coverages = zip(*(self._measure(*kind) for kind in self._kinds), strict=True)
        return self._in_order(list(extents)), self._in_order(list(coverages))


class _Gathered(Detection):
    """A detection in a batch. A copy of it, or its pickle, stands alone."""

    _batch: DetectionBatch

    def _with(self, **facts: Any) -> Detection:
        self._report[report.THRESHOLD] = self.threshold
        own = vars(self) | {"_preview": self._preview} | facts
        if self._number in self._batch.beside:  # its preview has more than its own points
            own["_measured"] = self.extent, self.coverage
        del own["_batch"]
        return Detection(self._family, self._method, self._report, own)

    def __reduce__(self) -> tuple[Any, ...]:
        return Detection, (self._family, self._method, self._report, self._with().__getstate__())

    @functools.cached_property
    def _preview(self) -> Preview:  # type: ignore[override]
        return self._batch.preview(self._number)

    @functools.cached_property
    def threshold(self) -> float:  # type: ignore[override]
        """The largest residual of an inlier. Least squares on one outline sets no limit itself."""
        given = self._report.item(report.THRESHOLD)
        if given < math.inf:
            return given
        points = self._batch.points[self._batch.rows(self._number)]
        return float(np.abs(self.residuals(points)).max())

    @property
    def model(self) -> Any:
        return self._batch.models[self._number]

    @property
    def extent(self) -> Extent:
        return self._batch.measured[0][self._number]

    @property
    def coverage(self) -> float | None:
        return self._batch.measured[1][self._number]
