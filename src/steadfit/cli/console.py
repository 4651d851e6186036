"""Results go to standard output, and all else to standard error."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import typer

from steadfit.errors import FitError, InputError

Item = TypeVar("Item")
NO_FIT, BAD_INPUT = 1, 2


def tell(message: str) -> None:
    """Print a message, with control characters spelled out so that no terminal obeys them."""
    from steadfit.io.notes import printable

    print(printable(message), file=sys.stderr)


def complain(error: Exception, about: str = "") -> int:
    """Report an error, and return the exit status that it calls for."""
    message = str(error) or "there is not enough memory. Fit fewer rows, with --where."
    place = "" if message.startswith(about) else f"{about}: "
    tell(f"Error: {place}{message}")
    return NO_FIT if isinstance(error, FitError) else BAD_INPUT


@contextmanager
def reporting() -> Iterator[None]:
    """End with a message and a status, and no traceback, after a user's mistake."""
    try:
        yield
    except (InputError, FitError, MemoryError) as error:
        raise typer.Exit(complain(error)) from None


@contextmanager
def progress() -> Iterator["Bars"]:
    """Progress bars, which are drawn only on a terminal and go when the work is done."""
    bars = Bars()
    try:
        yield bars
    finally:
        bars.stop()


class Bars:
    """One bar for each loop under way."""

    def __init__(self) -> None:
        self._display: Any = None

    def track(self, items: Sequence[Item], name: str) -> Iterable[Item]:
        """The items, counted as they are taken."""
        if len(items) < 2 or not sys.stderr.isatty():
            yield from items
            return
        from rich.console import Console
        from rich.progress import Progress

        if self._display is None:
            console = Console(stderr=True, soft_wrap=True, highlight=False, markup=False)
            self._display = Progress(
                console=console, transient=True, redirect_stdout=sys.stdout.isatty()
            )
            self._display.start()
        task = self._display.add_task(name, total=len(items))
        for item in items:
            yield item
            self._display.advance(task)
        self._display.remove_task(task)

    def stop(self) -> None:
        """Clear the bars."""
        if self._display is not None:
            self._display.stop()
