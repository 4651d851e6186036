"""Problems along the dimensions of xarray's arrays. xarray itself is never imported here."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from steadfit.errors import InputError
from steadfit.problem.rows import PER_ROW
from steadfit.results.fits import Axes


def is_labelled(value: Any) -> bool:
    """Whether this is a DataArray or a Dataset."""
    return type(value).__module__.startswith("xarray")


class Unlabelled(NamedTuple):
    """Stacked arrays for `fit_many`, with the points' axis where it expects that."""

    x: Any
    y: Any
    options: dict[str, Any]
    where: Any
    axes: Axes
    facts: dict[str, Any]


def _variable(data: Any, name: Any) -> Any:
    if data is None or not isinstance(name, str) or name == "poisson":
        return name
    if name not in data.variables:
        known = ", ".join(map(repr, data.variables))
        raise InputError(f"The dataset has no variable {name!r}. Choose from: {known}.")
    return data[name]


def _spread(value: Any, sizes: Mapping[Hashable, int], lead: Any, name: str) -> Any:
    """A DataArray's values along these dimensions, in their order; any other value as it is."""
    if not is_labelled(value):
        return value
    for dim in value.dims:
        index, own = lead.indexes.get(dim), value.indexes.get(dim)
        is_other = not (index is None or own is None or own.equals(index))
        if value.sizes[dim] != sizes.get(dim) or is_other:
            raise InputError(f"{name} does not line up with the data along {dim!r}. Align them.")
    return value.variable.set_dims(dict(sizes)).data


def unlabel(
    x: Any, y: Any, data: Any, dim: Hashable, options: dict[str, Any], where: Any, is_shape: bool
) -> Unlabelled:
    """The problems whose points lie along `dim`. Its coordinate is x, unless another is given."""
    if is_labelled(data) and not hasattr(data, "data_vars"):
        x, y, data = (data, None, None) if is_shape else (x, data, None)
    x, y = _variable(data, x), _variable(data, y)
    x, y = (None, x) if y is None and not is_shape else (x, y)
    lead = x if is_shape else y
    if not is_labelled(lead) or hasattr(lead, "data_vars"):
        raise InputError("dim= is for xarray: pass a DataArray, or name one of a Dataset as y.")
    if dim not in lead.dims:
        raise InputError(f"dim must name the points' dimension, one of {lead.dims}, not {dim!r}.")
    others = [name for name in lead.dims if name != dim]
    last = others[-1:] if is_shape else []  # the coordinates of a point
    dims = tuple(name for name in others if name not in last)
    if not dims:
        raise InputError(f"These data are one problem along {dim!r}. Call fit on them.")
    problems = {name: lead.sizes[name] for name in dims}
    points = problems | {dim: lead.sizes[dim]}
    whole = points | {name: lead.sizes[name] for name in last}
    x, options, facts = lead[dim] if x is None else x, dict(options), {}
    if not is_shape:
        names = tuple(str(getattr(a, "name", None) or other) for a, other in ((x, "x"), (y, "y")))
        units = tuple(str(getattr(a, "attrs", {}).get("units", "")) for a in (x, y))
        facts = {"_names": names, "_units": units}
        if isinstance(where, Mapping):
            plain = dict(zip(names, "xy", strict=True))
            where = {plain.get(key, key): value for key, value in where.items()}
    for name, value in options.items():
        if name in PER_ROW:
            sizes = whole if name == "normals" else points
            options[name] = _spread(_variable(data, value), sizes, lead, name)
        elif isinstance(value, Mapping):
            options[name] = {key: _spread(v, problems, lead, name) for key, v in value.items()}
    coords = {name: c.variable for name, c in lead.coords.items() if set(c.dims) <= set(dims)}
    is_shared = getattr(x, "dims", None) == (dim,)
    x = _spread(x, {dim: points[dim]} if is_shared else whole, lead, "x")
    where = _spread(where, points, lead, "where")
    return Unlabelled(x, _spread(y, points, lead, "y"), options, where, Axes(dims, coords), facts)
