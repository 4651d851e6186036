"""Files and frames in: tables, point clouds and images."""

from steadfit.io.reading import as_table, read
from steadfit.io.table import Table

__all__ = ["Table", "as_table", "read"]
