"""Long text tables with comments, repeated headers or ragged rows among their data.

Polars picks out the lines that are not plain rows. The table finder judges only those, with their
neighbours and the two ends of the file, and what it decides is written back into the lines. Both
passes go a block at a time, so that the tidied rows are the only copy of the file in memory.
"""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadfit.io.cells import Options
from steadfit.io.delimited import text_layout
from steadfit.io.layout import COMMENT, WHITESPACE, Layout
from steadfit.io.source import Source

if TYPE_CHECKING:
    import polars as pl

BLOCK_BYTES = 1 << 22  # a budget: its lines take a few times as much


class Mended(NamedTuple):
    """The data rows alone, each with all its cells, and the line that each came from."""

    body: bytes
    lines: NDArray[np.uint32]
    layout: Layout
    notes: list[str]


def _patterns(separator: str) -> tuple[str, str]:
    """Regular expressions for the separator and for one cell."""
    mark = rf"\x{{{ord(separator):x}}}"
    return mark, rf'(?:"[^"]*"|[^{mark}"]*)'


def _is_plain_row(lines: pl.Series, width: int, separator: str) -> pl.Series:
    """Whether each line has the right number of cells, a number among them, and no comment."""
    mark, cell = _patterns(separator)
    return (
        lines.str.contains(rf"^{cell}(?:{mark}{cell}){{{width - 1}}}$")
        & lines.str.contains(rf'(?:^|{mark}) *"?[-+]?[.,]?\d[\d.,:/eE+ -]*"?(?:{mark}|$)')
        & ~lines.str.contains(rf'^"?{COMMENT.pattern}| # ')
    )


def _joined(cells: list[str], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL, lineterminator="").writerow(cells)
    return text.getvalue()


def _blocks(source: Source, separator: str) -> Iterator[tuple[int, pl.Series, pl.Series]]:
    """The lines above each block, and its lines: as written, and with single separators."""
    import polars as pl

    above = 0
    with source.open() as stream:
        while block := stream.read(BLOCK_BYTES) + stream.readline():
            text = block.decode("utf-8" if above else "utf-8-sig").removesuffix("\n")
            lines = written = pl.Series([text]).str.split("\n")[0].str.strip_suffix("\r")
            if separator == WHITESPACE:
                lines = lines.str.strip_chars().str.replace_all(r"\s\s+|[^\S ]", " ")
            yield above, written, lines
            above += len(lines)


def _lines_to_judge(
    source: Source, ends: tuple[int, int], found: Layout, separator: str
) -> tuple[dict[int, str], set[int], int]:
    """The lines that the table finder must see, by place; the odd ones; and the count of all."""
    judged, odd, heading, count = dict[int, str](), set[int](), None, 0
    last_lines: list[str] = []
    for above, written, lines in _blocks(source, separator):
        heading = lines.head(found.rows[0].line - 1).implode() if heading is None else heading
        is_odd = (lines.is_in(heading) | ~_is_plain_row(lines, found.width, separator)).to_numpy()
        is_judged = np.convolve(is_odd, [1, 1, 1])[1:-1] > 0
        is_judged[: max(ends[0] - above, 1)] = is_judged[-1] = True
        places = np.flatnonzero(is_judged)
        judged.update(zip((places + above).tolist(), written.gather(places), strict=True))
        odd.update((np.flatnonzero(is_odd) + above).tolist())
        last_lines, count = [*last_lines, *written.tail(ends[1])][-ends[1] :], above + len(lines)
    judged.update(enumerate(last_lines, count - len(last_lines)))
    return dict(sorted(judged.items())), odd, count


def _in_order(lines: pl.Series, order: list[int], separator: str) -> pl.Series:
    """Plain rows with their cells taken in this order."""
    mark, cell = _patterns(separator)
    cells = mark.join([f"({cell})"] * len(order))
    return lines.str.replace(f"^{cells}$", separator.join(f"${{{at + 1}}}" for at in order))


def mend(source: Source, ends: tuple[int, int], found: Layout, options: Options) -> Mended | None:
    """Tidy a table in UTF-8 whose layout was `found` from so many lines at each end.

    Returns None if the rest of the file changes that layout, or a cell runs over a line end.
    """
    import polars as pl

    separator = options.separator or ","
    judged, odd, count = _lines_to_judge(source, ends, found, separator)
    if any(line.count('"') % 2 or "\r" in line for line in judged.values()):  # An open quote.
        return None
    layout, _ = text_layout("\n".join(judged.values()), options)
    numbers = list(judged)
    rows = {numbers[row.line - 1]: row for row in layout.rows}
    is_same = (layout.columns, layout.width) == (found.columns, found.width)
    if not (is_same and min(rows) < ends[0] and max(rows) >= count - ends[1]):
        return None
    is_row = np.ones(count, bool)
    is_row[numbers], is_row[list(rows)] = False, True
    changed = np.array(sorted(odd & rows.keys()), np.intp)
    orders = [(numbers[line - 1], order) for line, order in layout.orders]
    body = io.BytesIO()
    for above, _, lines in _blocks(source, separator):
        for (start, order), (stop, _) in zip(orders, [*orders[1:], (count, [])], strict=False):
            places = np.arange(max(start - above, 0), min(stop - above, len(lines)))
            lines = lines.scatter(places, _in_order(lines.gather(places), order, separator))
        own = changed[(changed >= above) & (changed < above + len(lines))]
        tidied = [_joined(list(rows[place].cells), separator) for place in own.tolist()]
        lines = lines.scatter(own - above, pl.Series(tidied, dtype=pl.String))
        kept = lines.filter(is_row[above : above + len(lines)]) + "\n"
        body.write(kept.str.join("").cast(pl.Binary).item())
    for where in layout.odd.values():
        where[:] = [(numbers[line - 1] + 1, text) for line, text in where]
    origins = np.arange(1, count + 1, dtype=np.uint32)[is_row]
    return Mended(body.getvalue(), origins, layout, layout.all_notes(options.place))
