"""From whatever names a model to its family."""

import dataclasses
import difflib
import functools
import re
from typing import Any

from steadfit.errors import InputError, suggestion
from steadfit.models.curve import Curve
from steadfit.models.curves.basis import Basis
from steadfit.models.curves.formula import Formula
from steadfit.models.curves.fourier import Fourier
from steadfit.models.curves.function import Function
from steadfit.models.curves.linear import Linear
from steadfit.models.curves.named import NAMED, Sum
from steadfit.models.curves.peaks import Peaks
from steadfit.models.curves.polynomial import Polynomial
from steadfit.models.curves.rational import Rational
from steadfit.models.curves.segmented import Segmented
from steadfit.models.curves.terms import is_named, split_sum
from steadfit.models.family import Family
from steadfit.models.shape import Shape
from steadfit.models.shapes.by_name import SHAPES, restore_shape, shape_family

CURVES: dict[str, type[Curve]] = {"linear": Linear, **NAMED, "peaks": Peaks, "segmented": Segmented}


#: Other words for the models, which are offered and not taken: the user should see what is fitted.
_SYNONYMS = {
    "poly2": "parabola quadratic polynomial poly",
    "poly3": "cubic",
    "poly4": "quartic",
    "linear": "straight regression trend affine",
    "gaussian": "gauss normal bell",
    "lorentzian": "cauchy lorentz",
    "exponential": "exp decay growth",
    "exponential + exponential": "biexponential double_exponential",
    "logistic": "sigmoid boltzmann",
    "hill": "4pl dose_response dose-response ec50 ic50",
    "sine": "sin cos cosine sinusoid wave",
    "damped_sine": "damped_cosine ringdown oscillator",
    "michaelis_menten": "michaelis langmuir saturation hyperbola",
    "power": "power_law powerlaw allometric",
    "emg": "exgaussian tailing",
    "skewed_gaussian": "skewnormal skew_normal",
    "spline": "smooth loess lowess smoothing_spline",
    "segmented": "piecewise broken_stick breakpoint hinge",
    "peaks": "spectrum chromatogram multipeak",
    "a*log(x) + b": "log logarithm logarithmic",
    "circle": "arc ring",
    "sphere": "ball",
    "cylinder": "pipe tube",
}


def _nearest(word: str, known: list[str]) -> str:
    """A sentence that offers the model that a word most likely means, or ""."""
    meanings = {other: name for name, others in _SYNONYMS.items() for other in others.split()}
    meanings |= {name: name for name in known}
    near = difflib.get_close_matches(word.casefold().replace(" ", "_"), meanings, n=1)
    return f" Did you mean {meanings[near[0]]!r}?" if near else ""


def _unknown(text: str) -> InputError:
    known = [*SHAPES, *CURVES, "poly2", "fourier2", "rational1_2"]
    words = [word.strip() for word in text.split("+")]
    wrong = next((word for word in words if word.casefold() not in known), "")
    if not wrong:
        alone = next((word for word in words if not is_named(word.casefold())), text)
        return InputError(f"{alone} cannot be a term of a sum such as {text!r:.200}.")
    return InputError(
        f"There is no model {text!r:.200}.{_nearest(wrong, known)} The models are "
        f"{', '.join(known)}, sums of the curves, and formulas in x."
    )


@functools.lru_cache(maxsize=256)
def _by_name(text: str) -> Family | Curve:
    name = text.strip().casefold()
    if name in SHAPES:
        return SHAPES[name].family
    if name in CURVES:
        return CURVES[name]()
    if degree := re.fullmatch(r"poly([0-9]{1,9})", name):
        return Polynomial(int(degree[1]))
    if degrees := re.fullmatch(r"rational([0-9]{1,9})_([0-9]{1,9})", name):
        return Rational(int(degrees[1]), int(degrees[2]))
    if count := re.fullmatch(r"fourier([0-9]{1,9})", name):
        raise InputError(f"{name} needs its period: Fourier({count[1]}, period), or --period.")
    terms = split_sum(text)
    if terms and all(map(is_named, terms)):
        return Sum(" + ".join(terms))
    is_in_x = re.search(r"(?<![^\W\d])x[0-9]*\b", text)
    is_constant = len(terms) > 1 and len(terms[-1]) < 3  # as in "gaussian + c"
    if re.fullmatch(r"[\w\s+-]*", name) and not (is_in_x or is_constant):
        raise _unknown(text)
    if len(terms) > 1 and terms[-1]:
        return Sum(" + ".join(terms))
    formula = Formula(text.strip())
    if not formula.columns:
        raise InputError(
            f"The formula {text!r:.200} has no variable. Call it x, or x1, x2, ... if there are "
            f"several.{suggestion(name, [*SHAPES, *CURVES])}"
        )
    return formula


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
    if callable(model) and kind is not model:
        return Function(model)
    raise InputError(
        f'A model is a name such as "circle", a model object or a function, not {model!r:.80}.'
    )


def restore(name: str, dims: int, settings: dict[str, Any], given: Any = None) -> Family:
    """The family that has this name, number of coordinates and settings."""
    if shape := restore_shape(name, dims, settings, given):
        return shape
    if "function" in settings:
        if not callable(given):
            raise InputError(f"This is a fit of your own function, {name}. Pass it as model=.")
        family = Function(given, dict.fromkeys(settings["function"]))._family(dims - 1)
        if list(family.places) != settings["function"]:
            raise InputError(f"The fit's function has parameters {settings['function']}.")
        return family
    if "functions" in settings:
        given = Basis(given) if isinstance(given, list | tuple) else given
        if not (isinstance(given, Basis) and len(given.functions) == settings["functions"]):
            raise InputError(
                f"This is a fit of a basis of {settings['functions']} functions. Pass it as model=."
            )
        return given.family(dims - 1)
    if "period" in settings:
        return Fourier(int(name.removeprefix("fourier")), **settings).family(dims - 1)
    model = resolve(name)
    if isinstance(model, Curve):
        return (dataclasses.replace(model, **settings) if settings else model).family(dims - 1)
    return model
