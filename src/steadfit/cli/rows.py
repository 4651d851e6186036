"""The input's rows with what was found for each, as --out writes them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.cli.batch import Case
from steadfit.errors import InputError
from steadfit.inputs.selection import Selection
from steadfit.io import as_table
from steadfit.io.cloud_writing import COLOUR_NAMES
from steadfit.io.table import POINT_NAMES, unique_names

Columns = dict[str, NDArray[Any]]
# Red, green and blue of the points on no shape, and of each shape in turn (Okabe-Ito's colours).
GREY = 160, 160, 160
COLOURS = (0, 114, 178), (230, 159, 0), (0, 158, 115), (213, 94, 0), (86, 180, 233), (204, 121, 167)


def _gathered(cases: Sequence[Case], found: Callable[[Case], Columns], blank: Columns) -> Columns:
    """Each case's columns, put in their rows of the file."""
    for case in cases:
        if case.error is None and case.selection is not None:
            kept = case.selection.kept
            rows = np.arange(len(next(iter(blank.values())))) if case.rows is None else case.rows
            for name, values in found(case).items():
                blank[name][rows if kept is None else rows[kept]] = values
    return blank


def _as_cloud(frame: Any, names: Sequence[str]) -> Any:
    """The frame with x, y and z, which a flat shape's columns can stand in for."""
    import polars as pl

    if not set(POINT_NAMES) <= set(frame.columns):
        if not (len(names) in (2, 3) and set(names) <= set(frame.columns)):
            raise InputError("These rows are not points in x, y and z. Write .csv or .parquet.")
        points = [*map(frame.get_column, names), pl.zeros(len(frame), eager=True)]
        axes = [axis.alias(name) for axis, name in zip(points, POINT_NAMES, strict=False)]
        rest = frame.drop(names)
        rest.columns = unique_names([*POINT_NAMES, *rest.columns])[len(axes) :]
        frame = pl.DataFrame(axes).hstack(rest)
    if not all(frame[name].dtype.is_numeric() for name in POINT_NAMES):
        raise InputError("Some coordinates are not numbers. Write .csv or .parquet.")
    return frame


def _with_rows(case: Case) -> Case:
    """An image has no rows of its own, so its edge points stand in."""
    if case.selection is None or case.selection.table is not None:
        return case
    backdrop = getattr(case.result, "_backdrop", None)
    if case.error is None and backdrop is None:
        raise InputError(f"{case.name} has no rows for --out. Use --table, --json or --plot.")
    points = np.empty((0, 2)) if backdrop is None else backdrop.points
    table = as_table({"x": points[:, 0], "y": points[:, 1]})
    return dataclasses.replace(case, selection=Selection(points, None, {}, ("x", "y"), table))


def labelled_rows(
    cases: Sequence[Case], found: Callable[[Case], Columns], label: str, is_cloud: bool
) -> Any:
    """A frame of one file's rows with "residual" and a `label`: "inlier", or a shape's number.

    `found` gives those two for the selected rows of a case.
    """
    import polars as pl

    cases = [_with_rows(case) for case in cases]
    first = cases[0]
    source = first.selection if first.rows is None else first.whole
    assert source is not None
    assert source.table is not None
    frame, count = source.table.to_frame(), len(source.table)
    none = np.zeros(count, np.uint8) if label == "inlier" else np.full(count, -1, np.int32)
    added = _gathered(cases, found, {"residual": np.full(count, np.nan), label: none})
    if is_cloud:
        frame = _as_cloud(frame, source.names)
        shape = added[label].astype(int) - (label == "inlier")
        colours = np.array([*COLOURS, GREY], np.uint8)[
            np.where(shape < 0, -1, shape % len(COLOURS))
        ]
        added |= dict(zip(COLOUR_NAMES, colours.T, strict=True))
    # The new columns keep their names, so that viewers and scripts find them.
    frame.columns = unique_names([*added, *frame.columns])[len(added) :]
    return frame.hstack([pl.Series(name, v.copy(), nan_to_null=True) for name, v in added.items()])
