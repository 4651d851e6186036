"""Data that are not in memory at once: large files, memory-mapped arrays and Dask collections."""
