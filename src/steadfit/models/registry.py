"""From whatever names a model to its family."""

import functools
import re
from typing import Any

from steadfit.errors import InputError, suggestion
from steadfit.models.curve import Curve
from steadfit.models.family import Family
from steadfit.models.linear import Linear
from steadfit.models.polynomial import Polynomial
from steadfit.models.shape import Shape
from steadfit.models.shapes import SHAPES, restore_shape, shape_family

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
    if issubclass(kind, Shape):
        return shape_family(model)
    if issubclass(kind, Curve):
        try:
            return kind()
        except TypeError:
            raise InputError(
                f"{kind.__name__} needs its settings: pass {kind.__name__}(...)."
            ) from None
    raise InputError(
        f'A model is a name such as "circle", a model object or a function, not {model!r:.80}.'
    )


def restore(name: str, dims: int, settings: dict[str, Any], given: Any = None) -> Family:
    """The family that has this name, number of coordinates and settings."""
    if shape := restore_shape(name, dims, settings, given):
        return shape
    model = resolve(name)
    return model.family(dims - 1) if isinstance(model, Curve) else model
