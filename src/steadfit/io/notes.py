"""Wording shared by the notes that readers leave on a table."""

from collections.abc import Sequence

# Enough examples to find the trouble, and few enough for one sentence.
MOST_EXAMPLES = 5
# Enough of a line to recognise it.
MOST_QUOTED_CHARACTERS = 40


def counted(count: int, noun: str) -> str:
    """Return "1 line" or "2 lines"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def quoted(text: str) -> str:
    """Quote the start of a user's text, with control characters escaped."""
    text = text.strip()
    cut = len(text) > MOST_QUOTED_CHARACTERS
    return repr(text[:MOST_QUOTED_CHARACTERS] + "..." * cut)


def examples(places: Sequence[tuple[int, str]], noun: str, total: int | None = None) -> str:
    """List the first few (line number, text) pairs, of `total` when not all are given."""
    shown = ", ".join(f"{quoted(text)} on {noun} {line}" for line, text in places[:MOST_EXAMPLES])
    rest = (total or len(places)) - MOST_EXAMPLES
    return f"{shown} and {rest} more" if rest > 0 else shown


def printable(text: str) -> str:
    """The user's text with control characters spelled out, so that no terminal obeys them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
