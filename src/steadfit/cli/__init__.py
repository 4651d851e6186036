"""The `steadfit` command. Nothing heavy is imported until a command runs."""

import gc
import sys


def main() -> None:
    """Run the command line, and exit with its status."""
    # Importing Numba makes many objects and no garbage: collecting less often saves a third.
    gc.set_threshold(1_000_000)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a column's name may not fit the terminal's encoding
            stream.reconfigure(errors="backslashreplace")
    from steadfit.cli.app import app

    try:
        app(prog_name="steadfit", windows_expand_args=False)  # a*x is no file pattern
    finally:
        gc.freeze()  # spares the last collection, at exit
