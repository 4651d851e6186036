"""Arithmetic on a table's columns, such as "Chan*0.0274". The parser of formulas reads it."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.errors import InputError
from steadfit.expressions.graph import FUNCTIONS, Graph, Symbol
from steadfit.expressions.parser import IMAGINARY_UNIT, parse
from steadfit.io.levels import indicator, level_name, split_level
from steadfit.io.table import Table

_COMPARED = r"\s*(?P<sign>[=!]=)\s*(?P<quote>['\"])(?P<level>.*?)(?P=quote)"


def with_placeholders(
    table: Table, text: str, names: list[str], ignores_case: bool = True
) -> tuple[str, dict[str, str]]:
    """The text with an identifier for each of these columns, and the column of each identifier.

    A name may hold spaces, dots or signs. Any column may stand in backquotes, or be compared with
    a quoted word: `state == "treated"` becomes the indicator `state[treated]`.
    """
    used: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        word, is_compared = match["name"], match["sign"] is not None
        name = table.find(word.strip("`"))
        is_call = word in FUNCTIONS and text[match.end() :].lstrip()[:1] == "("
        if name is None or is_call or not (is_compared or word[0] == "`" or name in names):
            return match[0]
        key = level_name(name, match["level"].strip()) if is_compared else name
        word = used.setdefault(key, f"_column{len(used)}")
        return f"(1 - {word})" if match["sign"] == "!=" else word

    # A name that reads as a number is a number, unless it is in backquotes.
    words = [name for name in table.names if not re.fullmatch(r"[-+.\deE]*\d\.?", name)]
    known = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    pattern = rf"(?P<name>`[^`]+`|(?<![\w.])(?:{known})(?![\w.]))(?:{_COMPARED})?"
    plain = re.sub(pattern, placeholder, text, flags=re.IGNORECASE if ignores_case else 0)
    return plain.strip(), {word: name for name, word in used.items()}


def names_in(table: Table, key: str | int) -> list[str]:
    """The columns that a name, a position, an indicator or an expression draws on."""
    if name := table.find(key):
        return [name]
    if not isinstance(key, str):
        return []
    keys = (
        [key] if split_level(table, key) else with_placeholders(table, key, table.names)[1].values()
    )
    return [(split_level(table, key) or (key,))[0] for key in keys]


def is_expression(table: Table, text: str) -> bool:
    """Whether text that is no column's name is arithmetic, rather than a misspelt name."""
    return bool(re.search(r"[-+*/^%`<>]|[=!]=|\w\(", text)) and (
        bool(names_in(table, text)) or bool(re.search(r"[*^]", text))
    )


def stored_values(table: Table, key: str | int) -> NDArray[Any]:
    """A column's numbers, real or complex, or the zeros and ones of an indicator."""
    if isinstance(key, str) and (level := split_level(table, key)):
        return indicator(table, *level)
    values = table.columns[name].values if (name := table.find(key)) else None
    return values if values is not None and values.dtype.kind == "c" else table[key]


def _apply(operation: str, *operands: Any) -> Any:
    if operation == "guarded":
        return np.where(operands[0] == 0, 0.0, operands[0] * operands[1])
    if hasattr(np, operation):
        return 1.0 * getattr(np, operation)(*operands)
    from scipy import special  # it takes longer to import than the rest of a reader

    if not hasattr(special, operation):
        raise InputError(f"{operation} is for a model's formula, and not for columns.")
    return getattr(special, operation)(*operands)


def evaluate(table: Table, text: str) -> NDArray[Any]:
    """One value for each row; NaN or infinite where the arithmetic is undefined."""
    plain, columns = with_placeholders(table, text, table.names)
    graph, inputs = Graph(), list[Any]()

    def lookup(word: str) -> Symbol:
        inputs.append(
            1j if word == IMAGINARY_UNIT else stored_values(table, columns.get(word, word))
        )
        return graph.add("x", len(inputs) - 1)

    try:
        result = parse(plain, graph, lookup)
    except InputError as error:
        if not str(error).startswith("In the formula"):
            raise
        problem = re.sub(r"_column\d+", lambda m: columns.get(m[0], m[0]), str(error))
        raise InputError(
            f"{text!r:.80} is neither a column nor arithmetic on the columns {table.listing()}: "
            + re.split(r", at position \d+: ", problem)[-1]
        ) from None
    values: list[Any] = []
    with np.errstate(all="ignore"):
        for operation, *operands in graph.nodes:
            if operation in ("const", "x"):
                values.append(operands[0] if operation == "const" else inputs[operands[0]])
            else:
                values.append(_apply(operation, *(values[k] for k in operands)))
    return np.broadcast_to(values[result.number], len(table))
