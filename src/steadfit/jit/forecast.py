"""Which kernels a run is likely to need next: static branch prediction over the call graph.

Each call site gets a probability from the branches that lead to it (Ball and Larus, "Branch
prediction for free", 1993). A kernel's chance is that of its likeliest path from a kernel that
has run.
"""

import ast
import functools
import heapq
import inspect
import itertools
import types
from collections.abc import Iterator
from typing import Any

# The chances that a branch is ever taken, that a loop's body ever runs, and that a run goes on past
# a branch that returns. Tuned on the first fits of circles, curves and images.
BRANCH, LOOP, PAST_RETURN = 0.45, 0.95, 0.85
LEAST_CHANCE = 0.05  # a budget: below it, compiling ahead is not worth a core


@functools.cache
def _functions(module: types.ModuleType) -> dict[str, ast.FunctionDef]:
    try:
        body = ast.parse(inspect.getsource(module)).body
    except OSError:  # an install with no source
        return {}
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}


def _in_block(block: list[ast.stmt], chance: float) -> Iterator[tuple[ast.expr, float]]:
    for statement in block:
        yield from _in_node(statement, chance)
        if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
            chance *= PAST_RETURN


def _in_node(node: ast.AST, chance: float) -> Iterator[tuple[ast.expr, float]]:
    """What each call calls, and the chance that it is reached."""
    if isinstance(node, ast.If):
        yield from _in_node(node.test, chance)
        yield from _in_block(node.body, chance * BRANCH)
        yield from _in_block(node.orelse, chance * BRANCH)
    elif isinstance(node, ast.For | ast.While):
        yield from _in_node(node.iter if isinstance(node, ast.For) else node.test, chance)
        yield from _in_block(node.body, chance * LOOP)
    elif isinstance(node, ast.IfExp | ast.BoolOp):
        parts = node.values if isinstance(node, ast.BoolOp) else [node.test, node.body, node.orelse]
        for place, part in enumerate(parts):
            yield from _in_node(part, chance * BRANCH if place else chance)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _in_node(child, chance)
        if isinstance(node, ast.Call):
            yield node.func, chance


def _named(node: ast.expr, scope: dict[str, Any]) -> Any:
    if isinstance(node, ast.Attribute) and inspect.ismodule(module := _named(node.value, scope)):
        return getattr(module, node.attr, None)
    return scope.get(node.id) if isinstance(node, ast.Name) else None


@functools.cache
def callees(kernel: Any) -> dict[Any, float]:
    """The kernels that a kernel calls by name, each with the chance that it does."""
    function, found = kernel.function, dict[Any, float]()
    node = _functions(inspect.getmodule(function)).get(function.__name__)
    for name, chance in _in_block(node.body, 1.0) if node else ():
        if isinstance(callee := _named(name, function.__globals__), type(kernel)):
            found[callee] = max(chance, found.get(callee, 0.0))
    return found


class Forecast:
    """Hands out each kernel once, the likeliest first."""

    def __init__(self) -> None:
        self._chances: dict[Any, float] = {}
        self._queue: list[tuple[float, int, Any]] = []
        self._given: set[Any] = set()
        self._order = itertools.count(0, -1)  # among equals the last, which the run reaches last

    def note(self, kernel: Any) -> None:
        """Take in that a kernel is being run."""
        self._given.add(kernel)
        self._raise(kernel, 1.0)

    def _raise(self, kernel: Any, chance: float) -> None:
        if chance > self._chances.get(kernel, LEAST_CHANCE):
            self._chances[kernel] = chance
            if not kernel.policy.is_inline:
                heapq.heappush(self._queue, (-chance, next(self._order), kernel))
            for callee, own in callees(kernel).items():
                self._raise(callee, chance * own)

    def take(self) -> Any:
        """The likeliest kernel that has neither run nor been handed out; None if there is none."""
        while self._queue:
            if (kernel := heapq.heappop(self._queue)[2]) not in self._given:
                self._given.add(kernel)
                return kernel
        return None
