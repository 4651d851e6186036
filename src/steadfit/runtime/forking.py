"""What a forked process cannot use. It is imported with the package, so as to see every fork."""

import os
import sys

_inherited: set[str] = set()


def has_working_polars() -> bool:
    """False in a fork of a process that had Polars: it would wait for threads that are gone."""
    return "polars" not in _inherited


def has_working_lazrs() -> bool:
    """The same for the threads of the LAZ decoder."""
    return "lazrs" not in _inherited


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        after_in_child=lambda: _inherited.update({"polars", "lazrs"} & {*sys.modules})
    )
