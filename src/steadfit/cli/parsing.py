"""From the text of flags to the arguments of `fit`."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from steadfit.cli.flags import Curves, Methods, Steering, given
from steadfit.errors import InputError
from steadfit.inputs.selection import Selection, shape_dims
from steadfit.io import Table, read
from steadfit.io.columns import Key
from steadfit.io.rows import is_text
from steadfit.methods.choices import Hough, Method
from steadfit.methods.registry import ALL_METHODS, METHODS, resolve_method
from steadfit.models.registry import resolve
from steadfit.optim.limits import Within

_AXES = {"x": (1, 0, 0), "y": (0, 1, 0), "z": (0, 0, 1)}
_FREE = "", "_", "none"
_COMMA_OUTSIDE_BRACKETS = r",(?![^()]*\))"


def number(text: str, flag: str) -> float:
    """A number, or an error that names the flag."""
    try:
        value = float(text)
    except ValueError:
        value = float("nan")
    if value != value:
        raise InputError(f"{flag} needs a number such as 0.5, not {text!r}.")
    return value


def _numbers(text: str, flag: str) -> Any:
    """One number or a tuple of them, with None for each that is left free."""
    parts = [part.strip() for part in text.strip().strip("()[]").split(",")]
    values = tuple(None if part.lower() in _FREE else number(part, flag) for part in parts)
    return values if len(values) > 1 else values[0]


def _numbers_or_tie(text: str, flag: str) -> Any:
    """The same or, if the text has a name in it, that text: a formula."""
    try:
        return _numbers(text, flag)
    except InputError:
        if text.lower() == "nan" or not re.search(r"(?<![\w.])[^\W\d_]", text):
            raise
        return text


def _pairs(texts: Iterable[str] | None, flag: str, example: str) -> Iterator[tuple[str, str]]:
    """The names and values of NAME=VALUE flags, of which each may hold several: a=1,b=2."""
    seen = set()
    for text in texts or ():
        for item in re.split(r",(?=\s*[^\W\d][\w\[\]]*\s*=)", text):
            name, sign, value = (part.strip() for part in item.partition("="))
            if not (name and sign and value):
                raise InputError(f"{flag} takes the form {example}, not {item!r}.")
            if name in seen:
                raise InputError(f"{flag} names {name!r} twice. Keep one.")
            seen.add(name)
            yield name, value


def _bounds(steering: Steering, dims: int) -> dict[str, Any]:
    bounds: dict[str, Any] = {}
    for name, text in _pairs(steering.bound, "--bound", "radius=10:40"):
        if text.count(":") != 1:
            raise InputError(f"--bound takes the form radius=10:40 or radius=10:, not {text!r}.")
        bounds[name] = tuple(_numbers(side, "--bound") for side in text.split(":"))
    for name, text in _pairs(steering.within, "--within", "normal=z:10"):
        axis, *angles = text.split(":")
        if len(angles) not in (1, 2) or name in bounds:
            raise InputError(
                "--within takes an axis and degrees, as in normal=z:10 or normal=0,0,1:80:90, "
                "for a direction that has no --bound."
            )
        degrees = tuple(number(angle, "--within") for angle in angles)
        if axis.lower() == "z" and dims == 2:
            raise InputError("A flat shape has no z axis. Give --within x, y, or one such as 1,1.")
        vector = _AXES.get(axis.lower(), ())[:dims] or _numbers(axis, "--within")
        bounds[name] = Within(vector, degrees if len(degrees) > 1 else degrees[0])
    return bounds


def _number_or_name(text: str | None) -> float | str | None:
    if text and re.fullmatch(r"[-+]?\d{16,}", text.strip()):  # a float would round it
        return int(text)
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def fit_options(steering: Steering, curves: Curves, dims: int) -> dict[str, Any]:
    """The options that were given, by `fit`'s names. Those for each row may name a column."""
    options: dict[str, Any] = {
        "bounds": _bounds(steering, dims) or None,
        "normals": steering.normals and steering.normals.split(","),
    }
    for option, flag, texts in (
        ("fixed", "--fix", steering.fix),
        ("start", "--start", steering.start),
    ):
        pairs = _pairs(texts, flag, "radius=0.05")
        read = _numbers_or_tie if option == "fixed" else _numbers
        options[option] = {name: read(text, flag) for name, text in pairs} or None
    either = {"sigma": steering.sigma, "x_sigma": curves.x_sigma, "l1": curves.l1, "l2": curves.l2}
    either["xy_correlation"] = curves.xy_correlation
    options |= {name: _number_or_name(text) for name, text in either.items()}
    for name in ("weights", "features", "pixel_size", "polarity", "min_distance"):
        options[name] = getattr(steering, name)
    return {name: value for name, value in options.items() if value is not None}


def with_covariance(chosen: Selection, curves: Curves) -> dict[str, Any]:
    """A selection's options. --covariance becomes sigma, with --sigma squared on its diagonal."""
    if curves.covariance is None:
        return chosen.options
    matrix, sigma = np.asarray(read(curves.covariance), float), chosen.options.get("sigma", 0.0)
    if chosen.table is None or chosen.numbers is not None or isinstance(sigma, str):
        raise InputError("--covariance is for a whole table, and not for --by or counts.")
    if matrix.shape != (len(chosen.table),) * 2:
        raise InputError(
            f"--covariance needs a row and a column for each of the {len(chosen.table)} rows, "
            f"but its shape is {matrix.shape}."
        )
    matrix = matrix if chosen.kept is None else matrix[np.ix_(chosen.kept, chosen.kept)]
    return chosen.options | {"sigma": matrix + np.eye(len(matrix)) * np.square(sigma)}


def model_names(text: str) -> list[str]:
    """The models in a list such as linear,poly2."""
    names = [""]
    for part in text.split(","):  # a comma within brackets belongs to a formula
        is_open = names[-1].count("(") > names[-1].count(")")
        names[-1:] = [f"{names[-1]},{part}"] if is_open else [names[-1], part]
    return [name.strip() for name in names[1:]]


def _settings_of(method: type[Method]) -> set[str]:
    return {field.name for field in dataclasses.fields(method)}


def _method_settings(flags: Methods) -> dict[str, Any]:
    settings = given(flags)
    settings.pop("method", None)
    for key in {"min_inliers", "stop_inliers"} & set(settings):
        settings[key] = int(settings[key]) if settings[key].is_integer() else settings[key]
    return settings


def _owners(settings: Iterable[str]) -> str:
    return "; ".join(
        f"--{key.replace('_', '-')} is for "
        + " or ".join(kind.name for kind in ALL_METHODS.values() if key in _settings_of(kind))
        for key in settings
    )


def _can_vote(model: Any, columns: int) -> bool:
    resolved: Any = resolve(model)
    try:
        Hough().settings_for(
            resolved if shape_dims(model) is not None else resolved.family(columns)
        )
    except InputError:
        return False
    return True


def compared_methods(flags: Methods, model: Any, columns: int = 1) -> list[Method] | None:
    """The methods that are listed, or else all, each with those of the settings that it has."""
    settings = _method_settings(flags)
    if flags.method is not None:
        kinds = [type(resolve_method(name.strip())) for name in flags.method.split(",")]
    elif settings:
        kinds = [
            kind for kind in METHODS.values() if kind is not Hough or _can_vote(model, columns)
        ]
    else:
        return None
    if unused := set(settings).difference(*map(_settings_of, kinds)):
        raise InputError(f"None of these methods has that setting: {_owners(sorted(unused))}.")
    return [
        kind(**{key: settings[key] for key in _settings_of(kind) & {*settings}}) for kind in kinds
    ]


def chosen_method(flags: Methods) -> Method:
    """The method that is named or, failing that, the first one that has the settings given."""
    name, settings = flags.method, _method_settings(flags)
    kinds = list(ALL_METHODS.values()) if name is None else [type(resolve_method(name))]
    for kind in kinds:
        if set(settings) <= _settings_of(kind):
            return kind(**settings)
    subject = f"The method {name} does not have" if name else "No one method has"
    raise InputError(f"{subject} these settings: {_owners(settings)}. Leave one out.")


def column_keys(table: Table, texts: Iterable[str] | None) -> list[Key] | None:
    """Columns from lists such as A,B. A name comes before any other reading of the text."""
    keys: list[Key] = []
    for text in texts or ():
        parts = [text] if text in table else re.split(_COMMA_OUTSIDE_BRACKETS, text)
        for part in map(str.strip, parts):
            is_position = part not in table and re.fullmatch(r"-?[0-9]{1,9}", part)
            keys.append(int(part) if is_position else part)
    return keys or None


def _condition(table: Table, key: Key, text: str) -> Any:
    """A range or a list of values. Times hold colons, so their ranges are written low..high."""
    name = table.find(key)
    if name and (is_text(table, key) or table.columns[name].verbatim):
        if text in set(table.text(key)):
            return [text]
        if is_text(table, key):
            return text.split(",")
    ends = text.split(".." if ".." in text else ":")
    if len(ends) > 2:
        raise InputError(f"--where {key}={text} is unclear. Write a range of times as low..high.")
    if len(ends) == 2:
        return tuple(_number_or_name(end.strip() or None) for end in ends)
    return [_number_or_name(value) for value in text.split(",")]


def conditions(table: Table, texts: Iterable[str] | None) -> dict[Key, Any] | None:
    """`where`, from flags such as z=1.25:1.35."""
    where: dict[Key, Any] = {}
    for text in texts or ():
        # A column's name may itself hold "=".
        splits = [(text[: sign.start()], text[sign.end() :]) for sign in re.finditer("==?", text)]
        splits = [split for split in splits if split[0] in table] or splits
        if not splits or (splits[0][0].strip()[-1:] in "<>!" and splits[0][0] not in table):
            raise InputError(f"--where takes z=1.25:1.35, z=5: or site=A,B, not {text!r}.")
        name, value = splits[0]
        key = (column_keys(table, [name]) or [name])[0]
        if key in where:
            raise InputError(f"--where names {name!r} twice. Give one range, or values as A,B.")
        condition = _condition(table, key, value.strip())
        is_one = isinstance(condition, list) and len(condition) == 1
        where[key] = condition[0] if is_one else condition
    return where or None
