"""The family of a named curve, or of a sum of them with one shared constant."""

import collections
import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from steadfit.data.arrays import Floats, Rows
from steadfit.errors import InputError
from steadfit.expressions.calculus import gradient
from steadfit.expressions.graph import Graph, Symbol
from steadfit.expressions.machine import run
from steadfit.expressions.program import compile_program
from steadfit.jit import Mat, Vec, kernel, stack_matrix
from steadfit.jit.intrinsics import rint
from steadfit.models import guesses
from steadfit.models.base import Model
from steadfit.models.contract import Kernels
from steadfit.models.curves.nonlinear import Nonlinear
from steadfit.models.curves.terms import TERMS, Place, Term, polynomial_term
from steadfit.models.family import Family, Parameter
from steadfit.models.guesses import FREQUENCY, LANDMARKS, LARGEST_EXPONENT, LINEAR, LOWER, UPPER

MOST_TERMS = 30
MOST_DEGREE = 9
MOST_OUTPUTS = 1024  # public values, and those of their derivatives that are not always 0
TOLERANCE = 1e-4  # standard errors; the step after one of this size is some 30 times shorter


@kernel
def _sort_terms(values: Vec, jacobian: Mat, first: int, size: int, count: int, key: int) -> None:
    for done in range(1, count):
        for place in range(first + size * done, first, -size):
            for k in range(
                place, place + size * (values[place + key] < values[place - size + key])
            ):
                values[k], values[k - size] = values[k - size], values[k]
                for j in range(jacobian.cols):
                    jacobian[k, j], jacobian[k - size, j] = jacobian[k - size, j], jacobian[k, j]


@kernel
def _to_public(model: Kernels, params: Vec, values: Vec, jacobian: Mat) -> None:
    """After its program, the context holds what `SumFamily._publisher` lists."""
    table, dof, given = (
        model.context[int(model.context[model.context.size - 1]) :],
        model.dof,
        model.guide.given,
    )
    entries, groups = int(table[0]), table[2 : 2 + 4 * int(table[1])]
    places, out = table[2 + groups.size :], stack_matrix(MOST_OUTPUTS, 1)[: dof + entries]
    run(places[2 * entries :], params, out[:0], out[0], out[1:])
    for k in range(dof):
        values[k] = out[k, 0]
    for k in range(entries):
        jacobian[int(places[2 * k]), int(places[2 * k + 1])] = out[dof + k, 0]
    for k in range(0, groups.size, 4):
        first, size, count = int(groups[k]), int(groups[k + 1]), int(groups[k + 2])
        _sort_terms(values, jacobian, first, size, count, int(groups[k + 3]))
    for k in range(1, model.guide.roles.size):  # a phase with bounds takes the turn nearest them
        middle = 0.5 * given[LOWER, k] + 0.5 * given[UPPER, k]
        if model.guide.roles[k - 1] == FREQUENCY and abs(middle) < math.inf:
            values[k] += math.tau * rint((middle - values[k]) / math.tau)


def find_term(name: str) -> Term | None:
    """The term of this name, if there is one."""
    degree = re.fullmatch(r"poly([1-9])", name)
    return polynomial_term(int(degree[1])) if degree else TERMS.get(name)


def _automatic_origin(rates: Sequence[Any], least: Any) -> Any:
    fastest = functools.reduce(np.maximum, map(abs, rates))
    return least * (fastest * abs(least) > LARGEST_EXPONENT)


def _logarithm(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


class SumFamily(Nonlinear):
    """Terms by name. An exponential's `origin` is chosen with the fit, unless it is given."""

    def __init__(self, names: tuple[str, ...], origin: float | None) -> None:
        names = tuple(sorted(names, key=names.index))  # like terms side by side
        self.names, self.name, self.origin = names, " + ".join(names), origin
        baselines = [name for name in names if name == "linear" or name not in TERMS]
        if len(baselines) > 1 or len(names) > MOST_TERMS:
            raise InputError(
                f"A sum may have {MOST_TERMS} terms, and one of them linear or a polynomial; "
                f"{self.name!r:.80} has more."
            )
        if {"hill", "power"} & set(names):
            self.undefined = "Check that no x is negative"
        self._terms = [term for name in names if (term := find_term(name))]
        self._is_step = names in (("logistic",), ("hill",))
        # The constant goes before the baseline's other values, or a lone step's; else last.
        self._constant_at = names.index(baselines[0]) if baselines else len(names) - self._is_step
        self._has_constant = set(names) != {"power"}
        self._name_parameters()
        self._trace()

    def _name_parameters(self) -> None:
        totals = collections.Counter(p.name for term in self._terms for p in term.parameters)
        seen: collections.Counter[str] = collections.Counter()
        lists, self._formulas = [], []
        for term in self._terms:
            seen.update(p.name for p in term.parameters)
            numbered = {name: f"{name}{seen[name]}" for name in seen if totals[name] > 1}
            lists.append([p._replace(name=numbered.get(p.name, p.name)) for p in term.parameters])
            words = re.split(r"(\w+)", term.formula)
            self._formulas.append("".join(numbered.get(word, word) for word in words))
        at = self._constant_at
        if self._is_step:
            lists[0][:1] = Parameter("bottom"), Parameter("top")
            self._formulas = ["bottom", self._formulas[0].replace("height", "(top - bottom)")]
        elif at < len(lists) and (size := lists[at][0].size):
            lists[at] = [Parameter("coef", size + 1)]
            self._formulas.insert(at, "coef[0]")
        elif self._has_constant:
            constant = "intercept" if at < len(lists) else "offset"
            lists.insert(at, [Parameter(constant)])
            self._formulas.insert(at, constant)
        self.parameters = tuple(parameter for one in lists for parameter in one)

    def _trace(self) -> None:
        graph, dof = Graph(), len(self.value_names)
        own = [graph.add("param", k) for k in range(dof + LANDMARKS)]
        roles = [role for term in self._terms for role in term.roles]
        parts = [k for k, term in enumerate(self._terms) for _ in term.roles]
        constant = sum(len(term.roles) for term in self._terms[: self._constant_at])
        if self._has_constant:
            roles.insert(constant, LINEAR)
            parts.insert(constant, -1)
        self._rates = [k for k, role in enumerate(roles) if role == guesses.RATE]
        self.is_provisional = self.origin is None and bool(self._rates)
        origin, (low, middle, least) = self.origin, own[dof:]
        if self.is_provisional:
            origin = _automatic_origin([own[k] for k in self._rates], least)
        at, public = Place(graph.add("x", 0), low, middle, origin), own[:dof]
        values = [own[constant]] if self._has_constant else []
        for part, term in enumerate(self._terms):
            first, count = parts.index(part), len(term.roles)
            built = term.build(at, *own[first : first + count])
            values.append(built.value)
            public[first : first + count] = map(graph.wrap, built.public)
            if isinstance(built.shift, Symbol):
                public[constant] += built.shift
        if self._is_step:
            public[1] += public[0]
        self.constant_place = constant if self._has_constant and not self._is_step else None
        self.inwards: dict[int, Callable[[float], float] | None] = {
            k: _logarithm if role == guesses.DOSE else None
            for k, role in enumerate(roles)
            if role == guesses.DOSE or (role == LINEAR and public[k] is not own[k])
        }
        searched = sorted({part for part, role in zip(parts, roles, strict=True) if role != LINEAR})
        self._compile(
            functools.reduce(Symbol.__add__, values),
            1,
            roles,
            self._publisher(public, parts),
            parts=[searched.index(part) if part in searched else 0 for part in parts],
            effort=1,
            size=dof + LANDMARKS,
            tolerance=TOLERANCE,
            to_public=_to_public,
        )

    def _publisher(self, public: list[Symbol], parts: list[int]) -> Floats:
        """Two counts; the groups of like terms; the places of the derivatives; their program."""
        entries = {
            (row, column): derivative
            for row, value in enumerate(public)
            for column, derivative in enumerate(gradient(value, len(public)))
            if derivative.constant != 0
        }
        groups = [
            (parts.index(k), len(term.roles), self.names.count(name), term.order)
            for k, (name, term) in enumerate(zip(self.names, self._terms, strict=True))
            if k == self.names.index(name)
        ]
        program = compile_program([*public, *entries.values()], len(public) + LANDMARKS)
        return np.hstack([len(entries), len(groups), *groups, *entries, program])

    def model(self, values: dict[str, Any]) -> Model:
        from steadfit.models.curves.named import NAMED, Sum

        settings = self.settings()
        if self.name in NAMED:
            return NAMED[self.name](**values, **settings)
        return Sum(self.name, values, **settings)

    def equation(self, x_names: Sequence[str], y_name: str) -> str:
        x = x_names[0]
        moved = (
            x if self.origin == 0 else f"({x} - {'origin' if self.origin is None else self.origin})"
        )
        return f"{y_name} = " + " + ".join(self._formulas).format(x=x, from_origin=moved)

    def settings(self) -> dict[str, Any]:
        return {"origin": self.origin} if self._rates else {}

    def as_fitted(self, params: Floats) -> Family:
        least = params[self.kernels.dof + guesses.LEAST_X]
        other = self._copy()
        other.origin = float(_automatic_origin(params[self._rates].tolist(), least)) + 0.0
        other.is_provisional = False
        return other

    def doubts(self, values: dict[str, Any], rows: Rows) -> list[str]:
        is_used = np.isfinite(np.column_stack([a for a in rows if a is not None])).all(axis=1)
        x, found = rows.x[is_used if rows.weights is None else is_used & (rows.weights > 0)], []
        x = x[x > 0] if "hill" in self.names and (x > 0).any() else x
        for name, value in values.items():
            if name.startswith(("center", "midpoint")) and not x.min() <= value <= x.max():
                found.append(
                    f"The {name}, {value:.4g}, lies outside the data, which run from {x.min():.4g} "
                    f"to {x.max():.4g}: it is an extrapolation. Measure over a wider range."
                )
        return found


sum_family = functools.lru_cache(maxsize=256)(SumFamily)
