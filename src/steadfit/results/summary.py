"""A fit as text for a terminal, and as HTML for a notebook."""

import html
import math
from typing import NamedTuple

import numpy as np

from steadfit.io.notes import printable
from steadfit.methods.choices import Auto
from steadfit.results.fit import Fit
from steadfit.results.notices import find_notes, listed

MOST_VALUES = 40  # rows of the table
EXACT_DIGITS = 12  # shown of a value whose error is zero or unknown
LISTED_OUTLIERS = 8


def rounded(value: float, error: float, size: float | None = None) -> str:
    """A value to the second significant digit of an error, in the notation that suits `size`."""
    size = max(abs(value if size is None else size), error if error > 0 else 0.0)
    if not (math.isfinite(value) and 10.0**-EXACT_DIGITS * size < error < math.inf):
        return f"{value:.{EXACT_DIGITS if size != error and size == abs(value) else 2}g}"
    place, power = math.floor(math.log10(error)) - 1, math.floor(math.log10(size))
    if power >= -4 and place <= 3:
        return f"{round(value, -place) + 0.0:.{max(-place, 0)}f}"
    return f"{value / 10.0**power:.{power - place}f}e{power}"


def column_names(fit: Fit) -> tuple[str, ...]:
    """The names of the coordinates; for a curve, y is last."""
    dims = fit._family.kernels.dims
    if fit._names:
        return tuple(map(printable, fit._names))
    if fit._family.kernels.is_curve and dims > 2:
        return (*(f"x{k}" for k in range(1, dims)), "y")
    return ("x", "y", "z")[:dims]


def column_units(fit: Fit) -> tuple[str, ...]:
    """Each coordinate's unit, or "" where the file gave none."""
    return tuple(map(printable, vars(fit).get("_units") or [""] * fit._family.kernels.dims))


def headline(fit: Fit) -> str:
    """The model and the method, in one line."""
    return f"{printable(fit._family.name)} fit ({method_line(fit)})"


def method_line(fit: Fit) -> str:
    """The method that ran, and why."""
    if not isinstance(fit._method, Auto):
        return fit.method.name
    if fit.method.name == "lsq":
        return "auto: no outliers, so least squares"
    how = "least squares on the inliers" if fit.method.name == "ransac" else "inliers amid clutter"
    return f"auto: {how}"


class _Summary(NamedTuple):
    title: str
    equation: str
    table: list[tuple[str, ...]]
    facts: list[tuple[str, str]]
    remarks: list[str]


def _table(fit: Fit) -> list[tuple[str, ...]]:
    values, errors = fit._part("values"), fit._part("errors")
    lower, upper = (
        np.hstack([limits[side] for limits in fit.interval().values()]) for side in (0, 1)
    )
    rows: list[tuple[str, ...]] = [("", "value", "error", "95% interval")]
    for k, name in enumerate(fit.param_names[:MOST_VALUES]):
        value, error = float(values[k]), float(errors[k])
        is_known = error > 10.0**-EXACT_DIGITS * abs(value)
        span = " to ".join(rounded(float(end[k]), error, value) for end in (lower, upper))
        shown = (
            "unknown" if math.isnan(error) else rounded(error, error, value) if is_known else "0"
        )
        rows.append((printable(name), rounded(value, error), shown, span if is_known else ""))
    if len(values) > MOST_VALUES:
        rows.append((f"({len(values) - MOST_VALUES} more)", "", "", ""))
    return rows


def _facts(fit: Fit) -> list[tuple[str, str]]:
    rows = f"{fit.n:,} used"
    if fit.n_skipped:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in fit._skipped.items())
        rows += f", {fit.n_skipped:,} skipped" + (f" ({reasons})" if reasons else "")
    facts = [("rows", rows)]
    if math.isfinite(fit.threshold):
        aside = fit.n - fit.n_inliers
        text = f"{fit.n_inliers:,} within {fit.threshold:.3g}; {aside or 'none':} set aside"
        if 0 < aside <= LISTED_OUTLIERS and not fit.n_skipped and fit._preview is not None:
            numbers = [str(row + 1) for row in np.flatnonzero(~fit.inliers)]
            text += f" (row{'s' * (aside > 1)} {listed(numbers)}, counting from 1)"
        facts.append(("inliers", text))
    facts.append(("noise", "unknown" if math.isnan(fit.scale) else f"{fit.scale:.3g}"))
    if fit.r2 is None:
        facts.append(("form error", f"{fit.form_error:.3g} over all rows"))
    elif math.isfinite(fit.r2):
        facts.append(("R^2", f"{fit.r2:.6g}"))
    return facts


def notes(fit: Fit) -> list[str]:
    """What helps in reading the result: on the fit, its residuals, and the file that was read."""
    return [*map(printable, [*find_notes(fit), *vars(fit).get("_file_notes", ())])]


def _summarise(fit: Fit) -> _Summary:
    *x_names, y_name = column_names(fit)
    return _Summary(
        headline(fit),
        printable(fit._family.equation(x_names, y_name)),
        _table(fit),
        _facts(fit),
        [f"Warning: {printable(text)}" for text in fit.warnings] + notes(fit),
    )


def aligned(rows: list[tuple[str, ...]]) -> list[str]:
    """Lines of a table: the first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


def as_text(fit: Fit) -> str:
    """The summary that `print(fit)` shows."""
    summary = _summarise(fit)
    width = max(len(label) for label, _ in summary.facts)
    blocks = [
        [summary.title, *filter(None, [summary.equation])],
        aligned(summary.table),
        [f"{label:{width}}  {text}" for label, text in summary.facts],
        summary.remarks,
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def html_table(rows: list[tuple[str, ...]]) -> str:
    """A table whose first column names its rows."""
    cells = (
        f"<tr><th>{html.escape(row[0])}</th>"
        + "".join(f"<td>{html.escape(cell)}</td>" for cell in row[1:])
        for row in rows
    )
    return f"<table>{'</tr>'.join(cells)}</tr></table>"


def as_html(fit: Fit) -> str:
    """The summary that a notebook shows."""
    summary = _summarise(fit)
    return (
        f"<div><b>{html.escape(summary.title)}</b><br><code>{html.escape(summary.equation)}</code>"
        + html_table(summary.table)
        + html_table(list(summary.facts))
        + "".join(f"<p>{html.escape(remark)}</p>" for remark in summary.remarks)
        + "</div>"
    )
