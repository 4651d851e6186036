"""Long work on threads, while the calling thread reports progress and answers Ctrl-C."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from steadfit.errors import InputError
from steadfit.runtime.threads import TICK_SECONDS

#: Called with how much is done and how much there is.
Tell = Callable[[int, int], object]
QUIET_SECONDS = 1.0  # work that ends sooner shows nothing unless asked to


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def showing(progress: bool | Tell | None, what: str) -> Iterator[Tell]:
    """What to tell of progress: the user's function, or a line that goes when the work is done.

    None shows the line on a terminal or in a notebook, once the work has proved long.
    """
    if callable(progress):
        yield progress
        return
    if progress is not None and not isinstance(progress, bool):
        raise InputError(f"progress is True, False or a function(done, total), not {progress!r}.")
    start, width = time.monotonic(), 0
    due = start if progress else start + QUIET_SECONDS
    is_shown = _is_watched() if progress is None else progress

    def tell(done: int, total: int) -> None:
        nonlocal due, width
        if is_shown and done and (now := time.monotonic()) >= due:
            left = (now - start) * (total - done) / done
            line = f"steadfit: {done:,} of {total:,} {what}, {left:,.0f} s left"
            print(f"\r{line:{width}}", end="", file=sys.stderr, flush=True)
            due, width = now + TICK_SECONDS, len(line)

    try:
        yield tell
    finally:
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
