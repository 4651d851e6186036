"""Read a table from a text file."""

from dataclasses import replace

from steadfit.io.cells import Options
from steadfit.io.delimited import decode, find_separator, records, split_lines
from steadfit.io.layout import find_layout
from steadfit.io.source import Source
from steadfit.io.table import Table

# Below this size, reading cell by cell takes less time than importing Polars.
BULK_FROM_BYTES = 1 << 19


def read_text(source: Source, encoding: str | None, options: Options) -> Table:
    """Read a long, regular table in bulk, and any other cell by cell."""
    if len(source.data) >= BULK_FROM_BYTES:
        from steadfit.io.bulk import read_bulk

        if (table := read_bulk(source, encoding, options)) is not None:
            return table
    lines = split_lines(decode(source.data[:], encoding)[0])
    separator = options.separator or find_separator(lines, options.decimal)
    options = replace(options, separator=separator)
    return find_layout(records(lines, separator), options).table(options)
