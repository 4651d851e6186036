"""The errors and the warning that steadfit raises."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The data, a file or an option cannot be used as given."""


class MissingError(InputError, AttributeError):
    """A result was asked for something that it does not have."""


class FitError(RuntimeError):
    """The input is well formed, but the model cannot be fitted to it."""


class FitWarning(UserWarning):
    """A fit was found, but part of it should not be taken at face value."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or "" when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""
