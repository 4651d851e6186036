"""Split an expression in complex arithmetic into its real and imaginary parts.

Roots, logarithms and powers take their principal values, as NumPy's do.
"""

from collections.abc import Callable

from steadfit.expressions.calculus import operands
from steadfit.expressions.graph import FUNCTIONS, Graph, Node, Symbol, Untraceable

Pair = tuple[Symbol, Symbol]


def _times(a: Symbol, b: Symbol) -> Symbol:
    """A product in which zeros and ones leave no work."""
    if a.constant == 0 or b.constant == 1:
        return a
    return b if b.constant == 0 or a.constant == 1 else a * b


def _plus(a: Symbol, b: Symbol) -> Symbol:
    return b if a.constant == 0 else a if b.constant == 0 else a + b


def _minus(a: Symbol, b: Symbol) -> Symbol:
    return a if b.constant == 0 else -b if a.constant == 0 else a - b


def _multiply(u: Pair, v: Pair) -> Pair:
    (a, b), (c, d) = u, v
    return _minus(_times(a, c), _times(b, d)), _plus(_times(a, d), _times(b, c))


def _square_length(u: Pair) -> Symbol:
    return _plus(_times(u[0], u[0]), _times(u[1], u[1]))


def _divide(u: Pair, v: Pair) -> Pair:
    if v[1].constant != 0:
        u, v = _multiply(u, (v[0], -v[1])), (_square_length(v), v[1])
    real, imaginary = (part if part.constant == 0 else part / v[0] for part in u)
    return real, imaginary


def _exp(u: Pair) -> Pair:
    size = u[0].graph.wrap(1.0) if u[0].constant == 0 else FUNCTIONS["exp"](u[0])
    return _times(size, FUNCTIONS["cos"](u[1])), _times(size, FUNCTIONS["sin"](u[1]))


def _log(u: Pair) -> Pair:
    return 0.5 * FUNCTIONS["log"](_square_length(u)), FUNCTIONS["arctan2"](u[1], u[0])


def _power(u: Pair, v: Pair) -> Pair:
    return _exp(_multiply(_log(u), v))


def _tanh(u: Pair) -> Pair:
    """Divided through by cosh(2a), which may overflow where the result is simply 1."""
    a, b = 2.0 * u[0], 2.0 * u[1]
    small = FUNCTIONS["exp"](-abs(a))
    inverse = 2.0 * small / (1.0 + small * small)
    below = 1.0 + FUNCTIONS["cos"](b) * inverse
    return FUNCTIONS["tanh"](a) / below, FUNCTIONS["sin"](b) * inverse / below


def _turned(u: Pair, sign: float) -> Pair:
    """u times i, or times -i."""
    return -sign * u[1], sign * u[0]


def _product(first: str, second: str, u: Pair) -> Symbol:
    graph = u[0].graph
    return graph.apply(first, u[0]) * graph.apply(second, u[1])


_RULES: dict[str, Callable[..., Pair]] = {
    "add": lambda u, v: (_plus(u[0], v[0]), _plus(u[1], v[1])),
    "subtract": lambda u, v: (_minus(u[0], v[0]), _minus(u[1], v[1])),
    "multiply": _multiply,
    "guarded": _multiply,
    "divide": _divide,
    "power": _power,
    "exp": _exp,
    "log": _log,
    "sqrt": lambda u: _power(u, (u[0].graph.wrap(0.5), u[0].graph.wrap(0.0))),
    "absolute": lambda u: (FUNCTIONS["sqrt"](_square_length(u)), u[0].graph.wrap(0.0)),
    "sin": lambda u: (_product("sin", "cosh", u), _product("cos", "sinh", u)),
    "cos": lambda u: (_product("cos", "cosh", u), -_product("sin", "sinh", u)),
    "sinh": lambda u: (_product("sinh", "cos", u), _product("cosh", "sin", u)),
    "cosh": lambda u: (_product("cosh", "cos", u), _product("sinh", "sin", u)),
    "tanh": _tanh,
    "tan": lambda u: _turned(_tanh(_turned(u, 1.0)), -1.0),
}


def split(value: Symbol, unit: Node) -> Pair:
    """The two parts of a value, in a new graph. The leaf `unit` stands for the imaginary unit."""
    graph = Graph()
    zero, pairs = graph.wrap(0.0), list[Pair]()
    for node in value.graph.nodes[: value.number + 1]:
        inputs = [pairs[k] for k in operands(node)]
        if not inputs:
            pairs.append((zero, graph.wrap(1.0)) if node == unit else (graph.add(*node), zero))
        elif all(imaginary.constant == 0 for _, imaginary in inputs):
            pairs.append((graph.apply(node[0], *(real for real, _ in inputs)), zero))
        elif node[0] in _RULES:
            pairs.append(_RULES[node[0]](*inputs))
        else:
            raise Untraceable(f"{node[0]} does not take a complex value")
    return pairs[-1]
