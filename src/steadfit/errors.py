"""The errors and the warning that steadfit raises."""

import difflib
import numbers
import os
import sys
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import Any


class InputError(ValueError):
    """The data, a file or an option cannot be used as given."""


class MissingError(InputError, AttributeError):
    """A result was asked for something that it does not have."""


class FitError(RuntimeError):
    """The input is well formed, but the model cannot be fitted to it."""


class FitWarning(UserWarning):
    """A fit was found, but part of it should not be taken at face value."""


def warn(messages: Iterable[str]) -> None:
    """Issue `FitWarning`s from the line of the user's code that called into steadfit."""
    for message in messages:
        frame: FrameType | None = sys._getframe()
        package, level = os.path.dirname(__file__) + os.sep, 1
        while frame is not None and frame.f_code.co_filename.startswith(package):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, FitWarning, stacklevel=level)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or "" when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""


def check_number(name: str, value: Any, low: float, high: float, wanted: str) -> None:
    """Refuse anything but None or a number strictly between two limits."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if value is not None and not (is_number and low < value < high):
        raise InputError(f"{name} must be {wanted}, not {value!r}.")


def check_whole(name: str, value: Any, least: int) -> int:
    """Refuse anything but a whole number from `least` up."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
    return int(value)
