"""Long text tables: the layout comes from the two ends of the file, the rows from a library.

Every function here returns None for a file whose middle needs the cell-by-cell reader.
"""

from __future__ import annotations

import codecs
import io
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from steadfit.errors import InputError
from steadfit.io.cells import Kind, Options, judge_words, kind_of, read_columns
from steadfit.io.delimited import decode, find_separator, records, split_lines
from steadfit.io.layout import COMMENT, WHITESPACE, Layout, find_layout
from steadfit.io.source import Source
from steadfit.io.table import Column, Table

if TYPE_CHECKING:
    import polars as pl

# Taken from each end: hundreds of rows, and more than an instrument's preamble or footer.
END_BYTES = 1 << 15
_ISO_DATE = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[+-]\d\d:\d\d)?)?$"


def read_bulk(source: Source, encoding: str | None, options: Options) -> Table | None:
    """Read a table that runs unbroken from near the start of the file to near its end."""
    source = _as_utf8(source, encoding)
    data = source.data
    head = data[: data.find(b"\n", END_BYTES) + 1]
    tail = data[data.rfind(b"\n", 0, len(data) - END_BYTES) + 1 :]
    raw = (head + tail).splitlines(keepends=True)
    head_lines = head.count(b"\n")
    try:
        lines = split_lines(b"".join(raw).decode("utf-8-sig"))
        if len(head) + len(tail) > len(data) or len(head.splitlines()) != head_lines:
            return None
        separator = options.separator or find_separator(lines, options.decimal)
        options = replace(options, separator=separator)
        layout = find_layout(records(lines, separator), options)
    except (InputError, UnicodeError):
        return None
    first, last = layout.rows[0].line, layout.rows[-1].line
    sample = layout.table(options)
    if not (layout.is_regular and first <= head_lines < last and separator.isascii()):
        return None
    if raw[last - 1].count(b'"') % 2:  # The last row goes on into the next line.
        return None
    start = sum(map(len, raw[: first - 1])) or len(codecs.BOM_UTF8) * head.startswith(
        codecs.BOM_UTF8
    )
    stop = len(data) - sum(map(len, raw[last:]))
    notes = list(layout.notes)
    if separator == WHITESPACE:
        columns = _read_spaced(data[start:stop], layout, sample)
    else:
        whole_file = source.path is not None and stop == len(data)
        body = source if whole_file else Source(source.name, data[start:stop])
        columns = _Delimited(body, layout, sample, options, notes).read()
    return None if columns is None else Table(columns, units=layout.units, notes=notes)


def _as_utf8(source: Source, encoding: str | None) -> Source:
    head = source.data[:END_BYTES]
    # Cutting the sample after an ASCII byte keeps a UTF-8 character whole.
    sample = head.rstrip(bytes(range(128, 256))) if b"\0" not in head else head
    found = encoding or decode(sample, None)[1]
    if found.lower().replace("-", "").replace("_", "") in ("utf8", "ascii"):
        return source
    return Source(source.name, decode(source.data[:], encoding)[0].encode())


def _is_plain(column: Column) -> bool:
    """Whether a library's float parser gives the same numbers as ours for a sample column."""
    if column.values is None or column.verbatim or column.decimal == ",":
        return False
    pairs = zip(np.asarray(column.cells), column.values, strict=True)
    try:
        return all(value != value or float(cell) == value for cell, value in pairs)
    except ValueError:
        return False


def _read_spaced(body: bytes, layout: Layout, sample: Table) -> dict[str, Column] | None:
    if not all(map(_is_plain, sample.columns.values())):
        return None
    try:
        numbers = np.loadtxt(io.BytesIO(body), comments=None, ndmin=2)
    except ValueError:
        return None
    return {name: Column(numbers[:, at]) for name, at in layout.columns.items()}


class _Delimited:
    """The rows between the header and the footer, read by Polars."""

    def __init__(
        self, body: Source, layout: Layout, sample: Table, options: Options, notes: list[str]
    ) -> None:
        self.body = body
        self.layout = layout
        self.sample = sample.columns
        self.options = options
        self.notes = notes
        self.first_line = layout.rows[0].line

    def read(self) -> dict[str, Column] | None:
        """Ask for floats where the sample has them; text is the slower, second try."""
        import polars as pl

        plain = [name for name, column in self.sample.items() if _is_plain(column)]
        frame = self._frame(plain) if plain else None
        lines = None
        if frame is None or (0 not in frame.null_count().row(0) and _blank(frame).any()):
            if (frame := self._frame([])) is None:
                return None
            filled = ~_blank(frame)
            lines = filled.arg_true().to_numpy().astype(np.int64) + self.first_line
            frame = frame if filled.all() else frame.filter(filled)
        unnamed = [at for at in range(frame.width) if at not in self.layout.columns.values()]
        if any(frame.to_series(at).str.strip_chars().ne("").any() for at in unnamed):
            return None
        columns = {}
        for name, at in self.layout.columns.items():
            series = frame.to_series(at)
            if series.dtype == pl.Float64:
                columns[name] = Column(series.to_numpy())
                continue
            if lines is None:
                lines = np.arange(frame.height, dtype=np.int64) + self.first_line
            if (column := self._from_text(name, series, frame, lines)) is None:
                return None
            columns[name] = column
        return columns

    def _frame(self, plain: list[str]) -> pl.DataFrame | None:
        import polars as pl

        names = {at: name for name, at in self.layout.columns.items()}
        schema = {
            str(at): pl.Float64 if names.get(at) in plain else pl.String
            for at in range(self.layout.width)
        }
        gaps = {
            str(self.layout.columns[name]): gap
            for name in plain
            for gap in np.asarray(self.sample[name].cells)
            if gap.strip() and kind_of(gap) is Kind.GAP
        }
        path = self.body.path
        try:
            return pl.read_csv(
                path.absolute() if path else self.body.data[:],
                has_header=False,
                skip_lines=self.first_line - 1 if path else 0,
                separator=self.options.separator or ",",
                schema=schema,
                null_values=gaps or None,
                glob=False,
            )
        except pl.exceptions.PolarsError:
            return None

    def _from_text(
        self, name: str, cells: pl.Series, frame: pl.DataFrame, lines: np.typing.NDArray[np.int64]
    ) -> Column | None:
        import polars as pl

        from steadfit.io.frames import polars_seconds

        sample = self.sample[name]
        written = [cell.strip() for cell in np.asarray(sample.cells) if kind_of(cell)]
        text = cells.str.strip_chars()
        if sample.values is None and written:
            # The cell-by-cell reader takes a quote after a space to open a quoted cell.
            return None if cells.str.contains(r'^ +"').any() else Column(cells=cells)
        if sample.doubt and "date_order" not in sample.doubt:
            return None
        is_date = pl.Series(written, dtype=pl.String).str.contains(_ISO_DATE).any()
        try:
            if is_date:
                iso = text.set(~text.str.contains(_ISO_DATE).fill_null(False), None)
                numbers = polars_seconds(iso.str.to_datetime(time_zone="UTC", strict=False))
            elif sample.decimal == ",":
                swapped = text.str.replace_many([",", "."], [".", ","])
                numbers = swapped.cast(pl.Float64, strict=False)
            else:
                numbers = text.cast(pl.Float64, strict=False)
        except pl.exceptions.PolarsError:
            return None
        rest = (numbers.is_null() & text.ne("")).arg_true()
        kinds = {cell: kind_of(cell) for cell in cells.gather(rest).unique()}
        if Kind.NUMBER in kinds.values():  # Other dates, thousands marks and the like.
            if not sample.verbatim or is_date:
                return None
            texts = {name: cells.fill_null("").to_list()}
            return read_columns(texts, lines, self.options, self.notes)[name]
        words = []
        if Kind.WORD in kinds.values():
            for row, others in zip(rest, frame[rest].fill_null("").iter_rows(), strict=True):
                if kinds[cell := cells[row]] is Kind.WORD:
                    # A comment, a repeated header or a second table changes the layout.
                    others = tuple(map(str, others))
                    if COMMENT.match(others[0]) or Kind.NUMBER not in map(kind_of, others):
                        return None
                    words.append((int(lines[row]), cell))
        if not judge_words(name, numbers.count(), words, self.notes):
            return Column(cells=cells)
        return Column(numbers.to_numpy(), cells, verbatim=sample.verbatim or bool(words))


def _blank(frame: pl.DataFrame) -> pl.Series:
    import polars as pl

    texts = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    return texts.select(pl.all_horizontal(pl.all().is_null())).to_series()
