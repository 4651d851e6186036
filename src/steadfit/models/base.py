"""The typed models that users hold: `fit.model`, or one that they build."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit.data.arrays import as_floats
from steadfit.errors import InputError
from steadfit.models.family import Parameter


class Model:
    """A curve or a shape. Subclasses are frozen dataclasses that compare by value."""

    def _fields(self) -> list[Any]:
        return [getattr(self, f.name) for f in dataclasses.fields(self) if f.compare]  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, Model) and dataclasses.is_dataclass(self)):
            return self is other
        return type(other) is type(self) and all(
            map(np.array_equal, self._fields(), other._fields())
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def _freeze(self, parameters: Sequence[Parameter]) -> None:
        """Check the parameters, and store them as floats and read-only arrays."""
        for name, size, is_direction, is_positive in parameters:
            value = np.array(as_floats(getattr(self, name), name), dtype=float)
            if value.shape != (() if size is None else (size,)) or not np.isfinite(value).all():
                wanted = "a finite number" if size is None else f"{size} finite numbers"
                raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")
            length = float(np.linalg.norm(value)) if is_direction else 1.0
            if (is_direction and length == 0) or (is_positive and (value < 0).any()):
                raise InputError(f"{name} cannot be {'zero' if is_direction else 'negative'}.")
            if is_direction and abs(length - 1) > 1e-15:
                value /= length
            value.flags.writeable = False
            object.__setattr__(self, name, value.item() if size is None else value)
