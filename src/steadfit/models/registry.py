"""From whatever names a model to its family."""

import functools
import re
from typing import Any

from steadfit.errors import InputError, suggestion
from steadfit.models.base import CompiledShape, Curve
from steadfit.models.circle import Circle
from steadfit.models.family import Family
from steadfit.models.line import Line
from steadfit.models.linear import Linear
from steadfit.models.plane import Plane
from steadfit.models.polynomial import Polynomial

SHAPES = {shape.family.name: shape for shape in (Line, Circle, Plane)}
CURVES = {"linear": Linear}


@functools.lru_cache(maxsize=256)
def _by_name(text: str) -> Family | Curve:
    name = text.strip().casefold()
    if name in SHAPES:
        return SHAPES[name].family
    if name in CURVES:
        return CURVES[name]()
    if degree := re.fullmatch(r"poly([0-9]{1,9})", name):
        return Polynomial(int(degree[1]))
    known = [*SHAPES, *CURVES, "poly2"]
    raise InputError(
        f"There is no model {text!r}.{suggestion(name, known)} The models are {', '.join(known)}."
    )


def resolve(model: Any) -> Family | Curve:
    """A shape's family, or a curve, whose family depends on the columns of x."""
    if isinstance(model, str):
        return _by_name(model)
    if isinstance(model, Curve):
        return model
    kind = model if isinstance(model, type) else type(model)
    if issubclass(kind, CompiledShape):
        return kind.family
    if issubclass(kind, Curve):
        try:
            return kind()
        except TypeError:
            raise InputError(f"{kind.__name__} needs its settings: pass {kind.__name__}(...).") from None  # fmt: skip
    raise InputError(f'A model is a name such as "circle", a model object or a function, not {model!r:.80}.')  # fmt: skip


def restore(name: str, dims: int, settings: dict[str, Any], given: Any = None) -> Family:
    """The family that has this name, number of coordinates and settings."""
    model = resolve(name)
    return model.family(dims - 1) if isinstance(model, Curve) else model
