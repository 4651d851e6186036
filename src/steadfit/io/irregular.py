"""Long text tables with comments, repeated headers or ragged rows among their data.

Polars picks out the lines that are not plain rows. The table finder judges only those, with their
neighbours and the two ends of the file, and its verdicts are written back into the lines.
"""

from __future__ import annotations

import csv
import io
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadfit.io.cells import Options
from steadfit.io.delimited import text_layout
from steadfit.io.layout import COMMENT, WHITESPACE, Layout

if TYPE_CHECKING:
    import polars as pl


class Mended(NamedTuple):
    """The data rows alone, each with all its cells, and the line that each came from."""

    body: bytes
    lines: NDArray[np.intp]
    layout: Layout
    notes: list[str]


def _is_plain_row(lines: pl.Series, width: int, separator: str) -> pl.Series:
    """Whether each line has the right number of cells, a number among them, and no comment."""
    mark = rf"\x{{{ord(separator):x}}}"
    cell = rf'(?:"[^"]*"|[^{mark}"]*)'
    return (
        lines.str.contains(rf"^{cell}(?:{mark}{cell}){{{width - 1}}}$")
        & lines.str.contains(rf'(?:^|{mark}) *"?[-+]?[.,]?\d[\d.,:/eE+ -]*"?(?:{mark}|$)')
        & ~lines.str.contains(rf'^"?{COMMENT.pattern}| # ')
    )


def _joined(cells: list[str], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL, lineterminator="").writerow(cells)
    return text.getvalue()


def mend(text: str, ends: tuple[int, int], found: Layout, options: Options) -> Mended | None:
    """Tidy a table whose layout was `found` from so many lines at each end.

    Returns None if the rest of the file changes that layout, or a cell runs over a line end.
    """
    import polars as pl

    separator = options.separator or ","
    written = pl.Series([text.removesuffix("\n")]).str.split("\n").explode(empty_as_null=False)
    lines = written = written.str.strip_suffix("\r")
    if separator == WHITESPACE:
        lines = lines.str.strip_chars().str.replace_all(r"\s\s+|[^\S ]", " ")
    heading = lines.head(found.rows[0].line - 1).implode()
    is_odd = (lines.is_in(heading) | ~_is_plain_row(lines, found.width, separator)).to_numpy()
    is_judged = np.convolve(is_odd, [1, 1, 1], "same") > 0
    is_judged[: ends[0]] = is_judged[-ends[1] :] = True
    numbers = np.flatnonzero(is_judged)
    judged = written.gather(numbers)
    if judged.str.contains(r'^(?:[^"]*"[^"]*")*[^"]*"[^"]*$|\r').any():  # An open quote.
        return None
    layout, _ = text_layout("\n".join(judged), options)
    first, last = (int(numbers[row.line - 1]) for row in (layout.rows[0], layout.rows[-1]))
    is_same = (layout.columns, layout.width) == (found.columns, found.width)
    if not (is_same and first < ends[0] and last >= len(lines) - ends[1]):
        return None
    places = numbers[[row.line - 1 for row in layout.rows]]
    is_row = ~is_judged
    is_row[places] = True
    rows = zip(layout.rows, is_odd[places], strict=True)
    tidied = [_joined(list(row.cells), separator) for row, is_changed in rows if is_changed]
    lines = lines.scatter(places[is_odd[places]], pl.Series(tidied, dtype=pl.String))
    body = lines.filter(is_row).str.join("\n").cast(pl.Binary).item()
    for where in layout.odd.values():
        where[:] = [(int(numbers[line - 1]) + 1, text) for line, text in where]
    return Mended(body, np.flatnonzero(is_row) + 1, layout, layout.all_notes(options.place))
