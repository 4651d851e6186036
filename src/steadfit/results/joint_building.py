"""From the solution of a joint fit to its groups' reports, and each group's own `Fit`.

A group's covariance has two independent parts: that of its own parameters with the shared ones
held, and that of the shared ones, carried to its own by the way in which they follow.
"""

import dataclasses
import math
import zlib
from typing import Any

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.methods import refit
from steadfit.optim import report
from steadfit.problem.joint import Solution
from steadfit.problem.sharing import Sharing
from steadfit.problem.specification import taken
from steadfit.results.building import build_fit
from steadfit.results.fit import Fit
from steadfit.results.joint import GroupTable, Membership
from steadfit.results.preview import with_fuller_preview

AFFECTED = 1e-6  # of a value's sensitivity: a larger part along a loose direction leaves it unknown


def _design_effects(solution: Solution, own_roots: Floats) -> Floats:
    """How much larger each group's variances are than plain ones, where its method says so.

    That is for uneven or correlated noise. It is the mean ratio (Rao and Scott, 1981).
    """
    reports, sums, layout = solution.reports, solution.refit.sums, solution.groups.layout
    is_flagged = (reports[:, report.IS_UNEVEN] > 0) | (reports[:, report.INFLATION] > 0)
    if not is_flagged.any() or solution.groups.is_absolute:
        return np.ones(len(reports))
    stated = reports[:, layout.errors : layout.params] ** 2
    with np.errstate(all="ignore"):
        plain = (own_roots**2).sum(axis=2) * (sums[:, refit.SQUARES] / sums[:, refit.SPARE])[
            :, None
        ]
        is_own = plain > 0
        ratios = np.where(is_own, stated / plain, 0.0).sum(axis=1) / is_own.sum(axis=1)
    return np.where(is_flagged & (ratios > 1), ratios, 1.0)


def _fields(solution: Solution) -> tuple[Floats, float]:
    """The searches' fields, brought up to date; and the R^2 of all the groups about one mean."""
    groups, found, labels = solution.groups, solution.refit, solution.search.labels
    fields, arrays, firsts = (
        solution.reports[:, : report.FIELDS].copy(),
        groups.arrays,
        groups.edges[:-1],
    )

    def total(values: Floats) -> Floats:
        return np.add.reduceat(np.where(labels, values, 0.0), firsts)

    given = arrays.get("weights", 1.0) / arrays.get("sigma", 1.0) ** 2
    is_used = np.isfinite(given) & (given > 0) & np.isfinite(arrays.get("y", 0.0))
    is_used = is_used & np.isfinite(arrays["x"]).reshape(len(labels), -1).all(axis=1)
    residuals, inliers = found.residuals, fields[:, report.N_INLIERS]
    if groups.family.kernels.second_component is not None:
        residuals = np.abs(residuals)
    mass, squares = total(given), total(given * residuals**2)
    spare = np.maximum(found.sums[:, refit.SPARE] - solution.reduced.leverage, 0.0)
    fields[:, report.FITTED] += fields[:, report.FREEDOM] - spare
    fields[:, report.FREEDOM], fields[:, report.RMSE] = (
        spare,
        np.sqrt(total(residuals**2) / inliers),
    )
    used = np.where(is_used, residuals, np.nan)
    fields[:, report.FORM_ERROR] = np.fmax.reduceat(used, firsts) - np.fmin.reduceat(used, firsts)
    with np.errstate(all="ignore"):
        variance = squares / np.where(spare > 1e-6, spare, np.nan)
        fresh = {report.SUM_SQUARES: found.sums[:, refit.LOSS_SUM]}
        fresh[report.SCALE] = np.sqrt(variance * inliers / mass)
        if not groups.is_absolute:
            fresh[report.NEW_NOISE] = np.sqrt(solution.variance * inliers / mass)
        # A group whose method weighted its rows keeps that method's own figures for the noise.
        is_plain = (total(np.abs(solution.search.shares - 1)) < 1e-9) & (not groups.is_soft)
        for field, values in fresh.items():
            fields[is_plain, field] = values[is_plain]
        if "y" not in arrays:
            return fields, math.nan
        means = total(given * arrays["y"]) / mass
        variation = total(given * np.abs(arrays["y"] - np.repeat(means, groups.sizes)) ** 2)
        fields[:, report.R2] = 1 - squares / variation
        between = mass @ np.abs(means - mass @ means / mass.sum()) ** 2
        return fields, 1 - squares.sum() / (variation.sum() + between)


@dataclasses.dataclass(frozen=True)
class GroupBuilder:
    """Makes a group's `Fit` on demand."""

    solution: Solution
    table: GroupTable
    local_roots: Floats  # (groups, common + dof, dof)
    key: int
    annotate: Any  # of a group's place among all the groups, and its fit

    def __call__(self, number: int) -> Fit:
        solution, table = self.solution, self.table
        groups, found, layout = (
            solution.groups,
            solution.reports[number].copy(),
            solution.groups.layout,
        )
        span, root = slice(*groups.edges[number : number + 2]), self.local_roots[number]
        found[: layout.origin] = np.concatenate(
            [
                part[number]
                for part in (table.fields, table.values, table.errors, solution.refit.params)
            ]
        )
        square = np.linalg.qr(root, "r") if np.isfinite(root).all() else math.nan
        found[layout.root : layout.jacobian] = np.ravel(square)
        found[layout.jacobian : layout.spread] = solution.refit.jacobians[number].ravel()
        task, rows = groups.spec.bind(taken(groups.arrays, span))
        fit = build_fit(task, found, solution.search.labels[span].copy(), rows, warn=False)
        joint = Membership(
            self.key, number, table.common, table.roots[number], table.freedom[number]
        )
        fit = with_fuller_preview(fit, rows)._with(_joint=joint)
        return self.annotate(solution.members.item(number), fit)


def tabulate(solution: Solution, sharing: Sharing, annotate: Any) -> tuple[GroupBuilder, float]:
    """The builder of the groups' fits, which holds their table; and the joint R^2."""
    found, reduced, groups, layout = (
        solution.refit,
        solution.reduced,
        solution.groups,
        solution.groups.layout,
    )
    (fields, r2), places = _fields(solution), sharing.places
    freedom = np.minimum(
        solution.borrowed + fields[:, report.FREEDOM], fields[:, report.FREEDOM].sum()
    )
    own = found.jacobians @ found.roots.transpose(0, 2, 1)
    own[:, places] = 0.0
    effects, share = (
        _design_effects(solution, own),
        reduced.leverage / max(reduced.root.shape[1], 1),
    )
    # Weights that are themselves estimates add to a weighted mean's variance (Meier, 1953).
    growth = 1 + 4 * share @ ((1 - share) / (solution.borrowed + fields[:, report.FREEDOM]))
    is_known = np.isfinite(solution.variance).all()
    shared_root = reduced.root * math.sqrt(growth * (share @ effects) if is_known else math.nan)
    noise = np.sqrt(solution.variance * effects)[:, None, None]
    following = found.jacobians @ reduced.moves.transpose(0, 2, 1)
    following[:, places] = (
        np.eye(len(places)) * sharing.signs(solution.shared, found.values)[:, None]
    )
    roots = np.concatenate([following @ shared_root, own * noise], axis=2)
    is_fixed = sharing.own.lower == sharing.own.upper
    roots[:, is_fixed] = 0.0
    values, errors = found.values.copy(), np.hypot.reduce(roots, axis=2)
    values[:, places] = solution.shared * sharing.signs(solution.shared, values)
    values[:, is_fixed] = sharing.own.lower[is_fixed]
    is_loose = np.abs(following @ reduced.loose) > AFFECTED * np.abs(following) @ np.abs(
        reduced.loose
    )
    is_loose &= np.abs(following @ reduced.loose) > AFFECTED * np.abs(reduced.loose).max(
        axis=0, initial=0
    )
    unknown = np.isnan(solution.reports[:, layout.errors : layout.params]) & (
        fields[:, report.RANK, None] < groups.family.kernels.dof
    )
    errors[(is_loose.any(axis=2) | unknown) & ~is_fixed] = math.nan
    if groups.is_absolute:
        freedom = np.full(groups.count, math.inf)
    bounds = sharing.own.lower, sharing.own.upper
    table = GroupTable(fields, values, errors, roots, freedom, shared_root.shape[1], bounds)
    local = np.concatenate([shared_root.T @ reduced.moves, found.roots * noise], axis=1)
    return GroupBuilder(solution, table, local, zlib.crc32(values.tobytes()), annotate), r2
