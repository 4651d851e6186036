"""Read a table from a text file."""

import numpy as np

from steadfit.io.bulk import read_bulk
from steadfit.io.cells import Options
from steadfit.io.clocks import settle_clocks
from steadfit.io.delimited import decode, encoding_notes, text_layout
from steadfit.io.source import Source
from steadfit.io.table import Column, Table

# Below this size, reading cell by cell takes less time than importing Polars.
BULK_FROM_BYTES = 1 << 18


def _without_count(table: Table) -> Table:
    """A lone column under a count of its values, or of the rows of the square matrix they fill."""
    if table.names != ["c1"] or table.numeric_names != ["c1"] or table.columns["c1"].verbatim:
        return table
    count, values = table[0][0], table[0][1:]
    if not (count > 1 and count.is_integer() and len(values) in (count, min(count, 1e9) ** 2)):
        return table
    if (values == np.round(values)).all():  # the count would not stand out
        return table
    columns = values.reshape(int(count), -1).T
    note = f"Took the first number, {count:.0f}, as the count of the rows."
    named = {f"c{k}": Column(column) for k, column in enumerate(columns, 1)}
    return Table(named, notes=[*table.notes, note])


def read_text(source: Source, encoding: str | None, options: Options) -> Table:
    """Read a long, regular table in bulk, and any other cell by cell."""
    table = read_bulk(source, encoding, options) if len(source.data) >= BULK_FROM_BYTES else None
    if table is None:
        text, found = decode(source.data[:], encoding)
        layout, options = text_layout(text, options)
        table = layout.table(options)
        table.notes += encoding_notes(found, encoding)
    return _without_count(settle_clocks(table, options.clock))
