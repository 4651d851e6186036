"""Read a table from a text file."""

from steadfit.io.bulk import read_bulk
from steadfit.io.cells import Options
from steadfit.io.delimited import decode, text_layout
from steadfit.io.source import Source
from steadfit.io.table import Table

# Below this size, reading cell by cell takes less time than importing Polars.
BULK_FROM_BYTES = 1 << 18


def read_text(source: Source, encoding: str | None, options: Options) -> Table:
    """Read a long, regular table in bulk, and any other cell by cell."""
    if len(source.data) >= BULK_FROM_BYTES:
        table = read_bulk(source, encoding, options)
        if table is not None:
            return table
    layout, options = text_layout(decode(source.data[:], encoding)[0], options)
    return layout.table(options)
