"""`steadfit models`: what the registry has."""

from typing import Any

from steadfit.models.registry import CURVES, resolve
from steadfit.models.shapes import SHAPES

_NUMBERED = ["poly2"]


def model_names() -> list[str]:
    """Every name, with one of each numbered kind."""
    return [*SHAPES, *CURVES, *_NUMBERED]


def catalogue() -> str:
    """Each shape with its parameters, and each curve with its equation."""
    lines = ["Shapes, fitted to points by orthogonal distance"]
    for name, shape in SHAPES.items():
        parameters = ", ".join(parameter.name for parameter in shape.family.parameters)
        lines.append(f"  {name:12} {shape.family.kernels.dims}D  {parameters}")
    lines.append("\nCurves, fitted to y against x")
    for name in [*CURVES, *_NUMBERED]:
        curve: Any = resolve(name)
        lines.append(f"  {name:12} {curve.family(1).equation(['x'], 'y')}")
    return "\n".join(lines)
