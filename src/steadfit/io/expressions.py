"""Arithmetic on a table's columns, such as "Chan*0.0274". It is parsed, never executed."""

import ast
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.errors import InputError, suggestion
from steadfit.io.table import Table

_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_NAMES = (
    "abs sqrt cbrt square exp expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan arctan2 "
    "sinh cosh tanh hypot radians degrees deg2rad rad2deg floor ceil sign minimum maximum"
)
_FUNCTIONS = {name: getattr(np, name) for name in _NAMES.split()}


def _with_placeholders(table: Table, text: str) -> tuple[str, dict[str, str]]:
    """The text with an identifier for each column's name, which may hold spaces, dots or signs."""
    used: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        name = table.find(match[0].strip("`"))
        if name is None or (match[0] in _FUNCTIONS and text[match.end() :].lstrip()[:1] == "("):
            return match[0]
        return used.setdefault(name, f"_column{len(used)}")

    # A name that reads as a number is a number, unless it is in backquotes.
    words = [name for name in table.names if not re.fullmatch(r"[-+.\deE]*\d\.?", name)]
    names = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    pattern = rf"`[^`]+`|(?<![\w.])(?:{names})(?![\w.])"
    plain = re.sub(pattern, placeholder, text, flags=re.IGNORECASE)
    return plain.replace("^", "**").strip(), {word: name for name, word in used.items()}


def names_in(table: Table, key: str | int) -> list[str]:
    """The columns that a name, a position or an expression draws on."""
    if name := table.find(key):
        return [name]
    return list(_with_placeholders(table, key)[1].values()) if isinstance(key, str) else []


def is_expression(table: Table, text: str) -> bool:
    """Whether text that is no column's name is arithmetic, rather than a misspelt name."""
    return bool(re.search(r"[-+*/^%`]|\w\(", text)) and (
        bool(names_in(table, text)) or bool(re.search(r"[*^]", text))
    )


def _value(node: ast.expr, table: Table, columns: dict[str, str]) -> Any:
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.Name("pi"):
            return np.pi
        case ast.Name(word):
            return table[columns.get(word, word)]
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            function, operands = _OPERATORS[type(operator)], [operand]
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            function, operands = _OPERATORS[type(operator)], [left, right]
        case ast.Call(ast.Name(word), operands, []):
            if word not in _FUNCTIONS:
                raise InputError(f"There is no function {word!r}.{suggestion(word, _FUNCTIONS)}")
            function = _FUNCTIONS[word]
            if len(operands) != function.nin:
                raise InputError(f"{word} takes {function.nin} values, not {len(operands)}.")
        case _:
            raise SyntaxError
    return function(*(_value(operand, table, columns) for operand in operands))


def evaluate(table: Table, text: str) -> NDArray[np.float64]:
    """One value for each row; NaN or infinite where the arithmetic is undefined."""
    plain, columns = _with_placeholders(table, text)
    try:
        with np.errstate(all="ignore"):
            values = _value(ast.parse(plain, mode="eval").body, table, columns)
    except InputError:
        raise
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        raise InputError(
            f"{text!r:.80} is neither a column nor arithmetic on the columns {table.listing()}. "
            "Use + - * / ^, brackets, and functions such as log and cos."
        ) from None
    return np.broadcast_to(values, len(table))
