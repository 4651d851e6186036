"""From a model's name and the flags of its settings to the model."""

import dataclasses
import os
import re
from typing import Any

import numpy as np

from steadfit.cli.flags import Curves, Reporting, Steering
from steadfit.errors import InputError
from steadfit.inputs.selection import shape_dims
from steadfit.io import Table, read
from steadfit.io.columns import choose_columns
from steadfit.models.curve import Curve
from steadfit.models.curves.fourier import Fourier
from steadfit.models.registry import resolve

#: For each flag of a curve's form, the settings that it may stand for, and whose they are.
_FORMS = {
    "count": (("count", "breaks"), "peaks and segmented"),
    "peak": (("shape",), "peaks"),
    "baseline": (("baseline",), "peaks"),
    "knots": (("knots",), "a spline"),
    "breaks": (("breaks",), "segmented"),
}


def _template(steering: Steering) -> Any:
    from steadfit.models.shapes.template import Template

    if steering.outline is None:
        raise InputError("A template needs --outline: a table of its vertices, or an image of it.")
    data = read(steering.outline)
    if isinstance(data, Table):
        data = np.column_stack([data[key] for key in choose_columns(data, 2)])
    return Template(data, closed=not steering.open_outline)


def _models(names: list[str], steering: Steering) -> list[Any]:
    for name in names:
        if "." in name and os.path.isfile(name):
            raise InputError(f"{name} is a file, and the model comes first: MODEL FILE.")
    is_template = [name.strip().casefold() == "template" for name in names]
    if (steering.outline is not None or steering.open_outline) and not any(is_template):
        raise InputError("--outline and --open-outline are for the shape template.")
    return [
        _template(steering) if it else name for name, it in zip(names, is_template, strict=True)
    ]


def chosen_shapes(text: str, steering: Steering) -> list[Any]:
    """The shapes in a list such as plane,cylinder."""
    shapes = _models(text.split(","), steering)
    for shape in shapes:
        if shape_dims(shape) is None:
            raise InputError(f"detect finds shapes, and {shape} is a curve. See 'steadfit models'.")
    return shapes


def _with_form(model: Any, name: str, curves: Curves) -> Any:
    """The model with the flags that give the form of peaks, a spline or straight pieces."""
    given = {flag: value for flag in _FORMS if (value := getattr(curves, flag)) is not None}
    if not given:
        return model
    curve, settings = resolve(model), {}
    fields = {field.name for field in dataclasses.fields(curve)} if isinstance(curve, Curve) else ()
    for flag, value in given.items():
        names, owner = _FORMS[flag]
        field = next((it for it in names if it in fields), None)
        if field is None:
            raise InputError(f"--{flag} is for {owner}, not for {name}. Leave it out.")
        settings[field] = value
    return dataclasses.replace(curve, **settings)  # type: ignore[type-var]


def chosen_model(name: str, steering: Steering, curves: Curves, writing: Reporting) -> Any:
    """The curve or shape that a name and the flags stand for."""
    (model,) = _models([name], steering)
    if curves.period is not None:
        terms = re.fullmatch(r"fourier([0-9]{1,9})", name.strip().casefold())
        if terms is None:
            hint = "For a sine, use --fix frequency=..." if "sine" in name else "Leave it out."
            raise InputError(f"--period is for fourier1, fourier2 and so on. {hint}")
        model = Fourier(int(terms[1]), curves.period)
    model = _with_form(model, name, curves)
    if curves.origin is not None:
        curve: Any = resolve(model)
        if not isinstance(curve, Curve) or "origin" not in curve.family(1).settings():
            raise InputError("--origin is for exponential, alone or in a sum. Leave it out.")
        model = dataclasses.replace(curve, origin=curves.origin)  # type: ignore[call-arg]
    if curves.log is not None:
        if curves.log not in ("x", "y", "xy", "none"):
            raise InputError(f"--log takes x, y, xy or none, not {curves.log!r}.")
        if writing.plot is None or shape_dims(model) is not None:
            raise InputError("--log sets the axes of a curve's --plot. Leave it out.")
    return model
