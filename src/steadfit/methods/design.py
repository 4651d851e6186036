"""Penalised least squares on a matrix that is held whole, and may have far more columns than rows.

The Gram matrix of all the columns is never formed. A sparse answer is found on a growing *working
set* of columns; a dense one through its residual, which has only one unknown for each row.
"""

import itertools
import math
from typing import Any

import numpy as np

from steadfit.data.arrays import Booleans, Floats
from steadfit.jit import Arena, Mat, Pool, Struct, Vec, kernel, release, stack
from steadfit.methods.engine.elastic_net import Net, net_root, solve_net
from steadfit.numerics.pseudo_inverse import least_squares
from steadfit.numerics.vectors import EPSILON

FIRST_COLUMNS = 96  # that join a working set at once; later as many as are not zero, if more
FEW_COLUMNS = 256  # with no more, all are in the working set
PICKING = 16  # picking a column out of the rows costs as much as streaming through this many
ROUGHNESS = 1e-4  # of a solve whose working set is still growing
ROUGH_ROUNDS = 12  # in which the working set can double, to far more than any number of rows
GAIN = 64 * EPSILON  # the least fall in the objective that is more than rounding
GLANCE = 8  # rows from which the columns' spread is judged
OFFSET = 100.0  # squared means over variances: up to this, products lose two digits at most
NEWTON_STEPS = 200  # a bound only: ten are usual
LINE_HALVINGS = 40
DUAL_CONDITION = (
    1e9  # of the rows' Gram matrix; above it two steps would leave fewer than 14 digits
)


class _Scratch(Struct):
    arena: Arena


_SCRATCH = Pool(_Scratch)


@kernel
def _call_net(
    scratch: _Scratch, columns: Mat, residual: Vec, terms: Mat, roughness: float, root: Mat
) -> float:
    """Solve; or, given a `root`, fill that. `terms` are the values, l1, l2 and the bounds."""
    net = stack(Net)
    release(scratch.arena, 0)
    net.columns, net.residual, net.values = columns, residual, terms[0]
    net.l1, net.l2, net.lower, net.upper = terms[1], terms[2], terms[3], terms[4]
    if root.rows:
        return net_root(scratch.arena, net, root)
    solve_net(scratch.arena, net, roughness)
    return 0.0


def _run_net(*arguments: Any) -> float:
    scratch = _SCRATCH.take()
    result = _call_net(scratch, *arguments)
    _SCRATCH.give(scratch)
    return result


def sparse_product(x: Floats, slopes: Floats) -> Floats:
    """x @ slopes, which is quicker where most slopes are zero."""
    used = np.flatnonzero(slopes)
    return x[:, used] @ slopes[used] if PICKING * used.size < slopes.size else x @ slopes


class Design:
    """Minimises sum(weights * (y - values[0] * constant - x @ values[1:])^2) plus the penalties.

    values[0] is spared them. `lower` and `upper` bound all the values. Each solve starts from the
    one before, so a sequence of nearby problems is quick.
    """

    def __init__(self, x: Floats, y: Floats, constant: Floats, lower: Floats, upper: Floats):
        self.x, self.y, self.constant, self.lower, self.upper = x, y, constant, lower, upper
        self.values = np.clip(np.zeros(lower.size), lower, upper)
        self.rank = lower.size
        self._l1 = self._l2 = 0.0
        self._is_rough = False
        self._gain, self._axis = np.ones(len(y)), np.zeros(len(y))
        self._row_products: dict[str, Any] = {}
        self._dual_freedom: Any = None

    def fresh(self) -> "Design":
        """The same problem with no start. It shares the products of the rows."""
        other = Design(self.x, self.y, self.constant, self.lower, self.upper)
        other._row_products = self._row_products
        return other

    def predict(self) -> Floats:
        """The fitted values."""
        return self._product(self.values[1:]) + self.values[0] * self.constant

    def _product(self, slopes: Floats) -> Floats:
        return sparse_product(self.x, slopes)

    def _weighted(self, vectors: Floats) -> Floats:
        """Weight vectors, and take out the part that the constant term explains. In place."""
        vectors *= self._gain
        vectors -= (vectors @ self._axis)[..., None] * self._axis
        return vectors

    def _columns(self, chosen: Any) -> Floats:
        return self._weighted(np.ascontiguousarray(self.x[:, chosen].T))

    def _terms(self, chosen: Any, values: Floats) -> Floats:
        terms = np.empty((5, values.size))
        terms[0], terms[1], terms[2] = values, self._l1, self._l2
        terms[3], terms[4] = self.lower[chosen], self.upper[chosen]
        return terms

    def pull(self, residual: Floats) -> Floats:
        """The product of a weighted residual with each weighted column."""
        return (self._gain * (residual - (residual @ self._axis) * self._axis)) @ self.x

    def solve(self, weights: Floats, l1: float, l2: float, is_rough: bool = False) -> Floats:
        """The minimum, which is also left in `values`. A rough one tries a single working set."""
        self._gain, self._l1, self._l2, self._is_rough = np.sqrt(weights), l1, l2, is_rough
        values, low, high = self.values, self.lower[0], self.upper[0]
        constant = self._gain * self.constant
        length = np.linalg.norm(constant)
        if low < high and length > 0:
            self._axis = constant / length
            self._solve_slopes(self.y)
            rest = self._gain * (self.y - self._product(values[1:]))
            values[0] = rest @ self._axis / length
            if low <= values[0] <= high:
                return values
        # The problem is convex, so a constant that wants to pass its bound ends on it.
        values[0], self._axis = min(max(values[0], low), high), np.zeros(constant.size)
        self._solve_slopes(self.y - values[0] * self.constant)
        return values

    def _solve_slopes(self, y: Floats) -> None:
        target, columns = self._weighted(y.copy()), self.x.shape[1]
        self._dual_freedom = None
        is_dense = self._l2 > 0 and self._l1 == 0 and columns > max(len(y), FEW_COLUMNS)
        if is_dense or not self._solve_sparse(target):
            self._solve_dense(target)

    def _excess(self, residual: Floats) -> Floats:
        """How much more the data pull on each value that is zero than l1 and its bounds resist."""
        pull, slopes = self.pull(-residual), self.values[1:]
        can_move = np.where(pull > 0, self.upper[1:] > 0, self.lower[1:] < 0) & (slopes == 0)
        return np.where(can_move, np.abs(pull) - 0.5 * self._l1, 0.0)

    def _solve_sparse(self, target: Floats) -> bool:
        """Solve on working sets. False, and unfinished, if more values than rows are not zero."""
        slopes, rows = self.values[1:], len(target)
        is_whole, is_exact = slopes.size <= FEW_COLUMNS or (self._l1 == 0 < self._l2), False
        chosen, residual = np.arange(slopes.size), -target
        if not is_whole:
            residual += self._weighted(self._product(slopes))
        tried = np.zeros(slopes.size, bool)  # in a set that was solved exactly, and left at zero
        best = math.inf
        for round_ in itertools.count():
            roughness = 0.0
            if not is_whole:
                kept, excess = np.flatnonzero(slopes), self._excess(residual)
                if self._l2 > 0 and kept.size > max(rows, FEW_COLUMNS):
                    return False
                wanted = int(np.count_nonzero((excess > 0) & ~tried))
                if is_exact and not wanted:
                    return True
                excess[kept] = math.inf
                size = min(kept.size + max(FIRST_COLUMNS, min(kept.size, wanted)), slopes.size)
                chosen = np.sort(np.argpartition(np.where(tried, 0.0, -excess), size - 1)[:size])
                is_growing = wanted > FIRST_COLUMNS and round_ < ROUGH_ROUNDS
                roughness = ROUGHNESS if is_growing and not is_exact else 0.0
            columns, terms = self._columns(chosen), self._terms(chosen + 1, slopes[chosen])
            residual = terms[0] @ columns - target
            _run_net(columns, residual, terms, roughness, None)
            if is_whole or self._is_rough:
                slopes[chosen] = terms[0]
                return True
            if ((terms[0] != 0) != (slopes[chosen] != 0)).any():
                tried[:] = False
            slopes[chosen], is_exact = terms[0], roughness == 0
            tried[chosen] = is_exact & (terms[0] == 0)
            cost = residual @ residual + np.abs(terms[0]) @ (self._l1 + self._l2 * np.abs(terms[0]))
            if is_exact and not cost < best * (1 - GAIN):  # what still pulls is rounding error
                break
            best = cost if is_exact else best
        return True

    def _row_gram(self, free: Booleans) -> tuple[Floats, float]:
        """The weighted rows' products over some columns, and the size that rounding is set by."""
        kept = self._row_products
        along = self.constant / (np.linalg.norm(self.constant) or 1.0)
        if not np.array_equal(free, kept.get("free", ())):
            part = self.x if free.all() else self.x[:, free]
            means = along @ part
            # Centring first keeps the products from cancelling; the means are put back if needed.
            spread = part[:GLANCE] - along[:GLANCE, None] * means
            if means @ means < OFFSET * len(part) * np.median(np.sum(spread * spread, axis=1)):
                means[:] = 0.0  # they are too small to be worth a copy of x
            else:
                part = part - along[:, None] * means
            kept.update(free=free, gram=part @ part.T, cross=part @ means, square=means @ means)
        gram = kept["gram"].copy()
        if not self._axis.any():
            cross = kept["cross"]
            gram += np.outer(cross, along) + np.outer(along, cross + kept["square"] * along)
        size = np.abs(np.diag(gram)) @ self._gain**2
        return self._weighted(self._weighted(gram).T), size

    def _respond(self, pull: Floats) -> tuple[Floats, Booleans]:
        """The values that are best under some pull, and which of them are free to follow it."""
        wanted = np.sign(pull) * np.maximum(np.abs(pull) - 0.5 * self._l1, 0.0) / self._l2
        is_free = (self.lower[1:] < wanted) & (wanted < self.upper[1:])
        is_free &= (wanted != 0) | (self._l1 == 0)
        return np.clip(wanted, self.lower[1:], self.upper[1:]), is_free

    def _solve_dense(self, target: Floats) -> None:
        """Newton's method on the dual: find u = target - columns @ values(u). It needs l2."""
        from scipy import linalg

        slopes, l2 = self.values[1:], self._l2
        is_plain = self._l1 == 0 and np.isinf([self.lower[1:], self.upper[1:]]).all()
        u = np.zeros(len(target)) if is_plain else target - self._weighted(self._product(slopes))
        pull, free, settled = np.zeros(slopes.size) if is_plain else self.pull(u), None, 0
        for _ in range(NEWTON_STEPS):
            slopes[:], now = self._respond(pull)
            if free is None or (now != free).any():
                free, settled, (gram, size) = now, 0, self._row_gram(now)
                gram += size / len(u) * np.outer(self._axis, self._axis)  # nothing lies that way
                gram[np.diag_indices(len(u))] += max(l2, len(u) * EPSILON * size)
                factor = linalg.cholesky(gram, overwrite_a=True, check_finite=False)
            elif settled == 2:
                break
            gap = target - u - self._weighted(self._product(slopes))
            step = l2 * linalg.cho_solve((factor, False), gap, check_finite=False)
            change = self.pull(step)
            share = 1.0 if is_plain else self._line_search(step @ (target - u), step, pull, change)
            u, pull, settled = u + share * step, pull + share * change, settled + 1
        self._dual_freedom = factor
        pivots = np.diag(factor)[self._gain > 0] ** 2
        if size > DUAL_CONDITION * pivots.min(initial=math.inf):
            self._refit_face(target, now)

    def _line_search(self, rise: float, step: Floats, pull: Floats, change: Floats) -> float:
        """How far along a step the dual objective rises: bisection on its slope."""
        low, high, share = 0.0, 1.0, 1.0
        for _ in range(LINE_HALVINGS):
            slope = rise - share * (step @ step) - change @ self._respond(pull + share * change)[0]
            low, high = (share, high) if slope >= -1e-9 * abs(rise) else (low, share)
            if high - low <= 0.05 * high:
                break
            share = 0.5 * (low + high)
        return low or share

    def _refit_face(self, target: Floats, free: Booleans) -> None:
        """Ridge on the free values as a minimum-norm problem, which bears columns of any size."""
        slopes, root = self.values[1:], math.sqrt(self._l2)
        shift = -0.5 * self._l1 / self._l2 * np.sign(slopes[free])
        slopes[free] = shift
        rest = target - self._weighted(self._product(slopes))
        joined = np.vstack([self._columns(free), root * np.eye(len(rest))]).T
        slopes[free] += least_squares(joined, rest[:, None], EPSILON)[0][: shift.size, 0]
        np.clip(self.values, self.lower, self.upper, out=self.values)

    def shortest(self, weights: Floats) -> Floats:
        """With no penalty: the minimum of least norm or, if that breaks a bound, another."""
        values, free, gain = self.values, self.lower < self.upper, np.sqrt(weights)[:, None]
        matrix = np.column_stack([self.constant, self.x]) * gain
        rest = gain * self.y[:, None] - matrix[:, ~free] @ values[~free, None]
        if free.any():
            found, inverse = least_squares(matrix[:, free], rest, EPSILON)
            values[free], self.rank = found[:, 0], inverse.rank + int(np.sum(~free))
        if ((values < self.lower) | (values > self.upper)).any():
            values[:] = np.clip(0.0, self.lower, self.upper)
            self.solve(weights, 0.0, 0.0)
        self._l1 = self._l2 = 0.0
        return values

    def curvature_root(self) -> tuple[float, Any, Floats]:
        """The last solve's effective number of free values; which have errors; and their root.

        A dense answer with more values than rows has no errors.
        """
        is_free = (self.lower < self.upper) & ((self.values != 0) | (self._l1 == 0))
        is_free[0] = self.lower[0] < self.upper[0]
        if self._l1 == self._l2 == 0:
            return self.rank - int(np.sum(~is_free)), np.empty(0, int), np.empty((0, 0))
        if self._dual_freedom is not None:
            from scipy.linalg import lapack

            left = self._l2 * np.sum(lapack.dtrtri(self._dual_freedom)[0] ** 2)
            return len(self.y) - left, np.empty(0, int), np.empty((0, 0))
        chosen = np.flatnonzero(is_free[1:])
        raw = np.ascontiguousarray(self.x[:, chosen].T) * self._gain
        constant = self._gain * self.constant
        length = np.linalg.norm(constant) if is_free[0] else math.inf
        means = raw @ constant / length**2
        raw -= means[:, None] * constant
        root, terms = (
            np.zeros((chosen.size + 1,) * 2),
            self._terms(chosen + 1, self.values[1:][chosen]),
        )
        inner = np.zeros((max(chosen.size, 1), chosen.size))
        fitted = _run_net(raw, np.zeros(len(self.y)), terms, 0.0, inner) + bool(is_free[0])
        root[0, 0], root[1:, 1:] = 1 / length, inner[: chosen.size]
        root[1:, 0] = -root[1:, 1:] @ means
        has_error = root.any(axis=0)
        return fitted, np.append(0, chosen + 1)[has_error], root[root.any(axis=1)][:, has_error]
