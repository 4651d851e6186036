"""`steadfit models`: what the registry has."""

from typing import Any

from steadfit.models.curves.fourier import Fourier
from steadfit.models.registry import CURVES, resolve
from steadfit.models.shapes.by_name import SHAPES

_NUMBERED = ["poly2", "rational1_1", "fourier1"]
_FOUND = {
    "spline": "a smooth curve, whose smoothness is found (--knots)",
    "peaks": "peaks on a baseline, whose number is found (--peak, --count, --baseline)",
    "segmented": "joined straight pieces, whose number is found (--breaks)",
}
_MORE = """
More curves
  poly5, rational2_3, fourier4   any degrees or number of harmonics; fourier needs --period
  gaussian+gaussian+linear       any sum of named curves and a formula, with one shared constant
  "a*exp(-k*x) + c"              any formula in x, or in x1, x2, ... for several columns"""


def model_names() -> list[str]:
    """Every name, with one of each numbered kind."""
    return [*SHAPES, "template", *CURVES, *_NUMBERED]


def catalogue() -> str:
    """Each shape with its parameters, and each curve with its equation."""
    lines = ["Shapes, fitted to points by orthogonal distance"]
    for name, shape in SHAPES.items():
        parameters = ", ".join(parameter.name for parameter in shape.family.parameters)
        lines.append(f"  {name:12} {shape.family.kernels.dims}D  {parameters}")
    lines.append(f"  {'template':12} 2D  position, rotation, scale of any --outline")
    lines.append("\nCurves, fitted to y against x")
    for name in [*CURVES, *_NUMBERED]:
        curve: Any = Fourier(1, period=360) if name == "fourier1" else resolve(name)
        equation = curve.family(1).equation(["x"], "y").replace("/ 360", "/ period")
        lines.append(f"  {name:16} {_FOUND.get(name, equation)}")
    return "\n".join([*lines, _MORE])
