"""What `detect` was asked for, and the task for each of its shapes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from steadfit.data.arrays import Floats, Rows
from steadfit.methods.choices import Method
from steadfit.models.family import Family
from steadfit.problem.options import make_task
from steadfit.problem.task import Task

BY_PARAMETER = "start", "fixed", "bounds"


def _has(family: Family, name: Any) -> bool:
    return str(name).partition("[")[0] in family.places


@dataclasses.dataclass(frozen=True)
class Request:
    """Shapes, a method, and those of `fit`'s options that were given."""

    families: list[Family]
    method: Method
    options: dict[str, Any]
    seed: int
    threads: int
    max_gap: float | None = None

    def options_of(self, family: Family, is_free: bool = False) -> dict[str, Any]:
        """The options for one shape. A parameter that no shape has is left in, to be refused."""
        own = {name: value for name, value in self.options.items() if name not in BY_PARAMETER}
        for option in () if is_free else BY_PARAMETER:
            given = self.options.get(option)
            if isinstance(given, Mapping):
                given = {
                    name: value
                    for name, value in given.items()
                    if _has(family, name) or not any(_has(other, name) for other in self.families)
                } or None
            if given is not None:
                own[option] = given
        if family.kernels.second_component is not None and len(self.families) > (
            family in self.families
        ):
            own.pop("normals", None)  # they are for the surfaces in the list
        return own

    def task(
        self, family: Family, x: Floats, method: Method | None = None, is_free: bool = False
    ) -> tuple[Task, Rows]:
        """The task for one shape, with or without its limits, and the rows with their weights."""
        options = self.options_of(family, is_free)
        return make_task(family, Rows(x), method or self.method, self.seed, options)

    @property
    def constrained(self) -> list[Family]:
        """The shapes that `fixed` or `bounds` apply to."""
        return [one for one in self.families if {"fixed", "bounds"} & set(self.options_of(one))]

    @property
    def fewest(self) -> float:
        """The least support that the method asks of a shape: a count, or a share below 1."""
        return float(self.method.settings().get("min_inliers", 0))
