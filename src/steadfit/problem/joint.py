"""A joint fit of groups that share some values: minimise the sum of loss_g / variance_g.

This is variable projection (Golub and Pereyra, 1973). With the shared values held, each group is an
ordinary fit. Eliminating its own parameters leaves a small linear system in the shared ones, the
Schur complement, and a Gauss-Newton step solves the sum of those. So time and memory grow in
proportion to the number of groups.

The method's search runs on each group with the shared values fixed, which finds its own
parameters and its outliers. It runs again on any group that the steps have since moved far.
"""

import math
from typing import NamedTuple

import numpy as np

from steadfit.data.arrays import Booleans, Floats
from steadfit.errors import FitError, InputError
from steadfit.methods import refit
from steadfit.numerics.moderated_variance import moderated
from steadfit.optim import job, report
from steadfit.problem.groups import GroupedRows, Indices, Refit
from steadfit.problem.sharing import Sharing

TOLERANCE = 1e-4  # standard errors: a shorter step is not taken
MOST_STEPS = 100  # a budget; three are usual
HALVINGS = 20  # of a step that does not lower the cost
SEARCHES = 4  # a budget; the second seldom changes a label
FAR = 2.0  # standard deviations of a group's whole fit: after such a move it is searched again
RANK_TOLERANCE = 1e-10  # of a scaled singular value: some 1e6 roundings


class Reduced(NamedTuple):
    """The problem in the shared values alone, at one point."""

    moves: Floats  # (groups, shared, dof): how each group's local coordinates follow them
    slopes: Floats  # (groups, dof, shared): each group's part of the system, before weighting
    root: Floats  # (shared, rank): the covariance is root @ root.T
    loose: Floats  # (shared, any): the changes that the data do not determine
    step: Floats
    length: float  # of the step, in standard errors
    leverage: Floats  # each group's share of the shared values' degrees of freedom


class Solution(NamedTuple):
    """What `solve_jointly` found, for the groups that could be fitted."""

    groups: GroupedRows
    members: Indices  # their places among all the groups
    failures: dict[int, Exception]
    reports: Floats  # of each one's last search
    labels: Booleans
    shared: Floats
    refit: Refit
    reduced: Reduced
    variance: Floats
    borrowed: float  # degrees of freedom that each variance takes from the other groups
    is_converged: bool


def _reduce(sharing: Sharing, pulls: Floats, found: Refit, weights: Floats, at: Floats) -> Reduced:
    dof, flat = found.roots.shape[1], pulls.reshape(-1, len(at))
    sizes, turns = np.linalg.eigh(flat.T @ flat)
    # A direction cannot grow, nor a point slide along its axis: those changes are left out.
    is_possible = sizes > 1e-12 * sizes[-1]
    basis = np.eye(len(at)) if is_possible.all() else turns[:, is_possible]
    moves = pulls.transpose(0, 2, 1) @ found.moves
    triangles, gain = found.triangles[:, :dof, :dof], np.sqrt(weights)[:, None]
    slopes = triangles @ moves.transpose(0, 2, 1)
    system = (slopes * gain[:, :, None]).reshape(-1, len(at))
    target = (found.triangles[:, :dof, dof] * gain).ravel()
    # The columns are scaled by their lengths before the groups' own parameters absorbed a part.
    reach = (np.abs(triangles) @ np.abs(basis.T @ moves).transpose(0, 2, 1)) * gain[:, :, None]
    lengths = np.sqrt(np.einsum("gij,gij->j", reach, reach))
    basis = basis / np.where(lengths > 0, lengths, 1.0)
    left, values, right = np.linalg.svd(system @ basis, full_matrices=False)
    is_known = values > max(RANK_TOLERANCE, sharing.family.kernels.derivative_error)
    root = basis @ right[is_known].T / values[is_known]
    step = -root @ (target @ left[:, is_known])
    is_held = ((at <= sharing.lower) & (step < 0)) | ((at >= sharing.upper) & (step > 0))
    if is_held.any():
        gradient = target @ system
        is_held = ((at <= sharing.lower) & (gradient > 0)) | (
            (at >= sharing.upper) & (gradient < 0)
        )
        free = basis * ~is_held[:, None]
        step = -free @ np.linalg.lstsq(system @ free, target, RANK_TOLERANCE)[0]
    leverage = (left[:, is_known] ** 2).reshape(len(weights), -1).sum(axis=1)
    length = float(np.linalg.norm(system @ step))
    return Reduced(moves, slopes, root, basis @ right[~is_known].T, step, length, leverage)


def _variances(groups: GroupedRows, found: Refit, leverage: Floats) -> tuple[Floats, float]:
    """The groups' variances, and the freedom that each borrows. Stated noise leaves them at 1."""
    if groups.is_absolute:
        return np.ones(groups.count), math.inf
    freedom = np.maximum(found.sums[:, refit.SPARE] - leverage, 0.0)
    floor = found.sums[:, refit.ROUNDING] * groups.sizes
    return moderated(np.maximum(found.sums[:, refit.SQUARES], floor), freedom)


def _descend(sharing: Sharing, start: Solution, params: Floats) -> Solution:
    """Gauss-Newton steps in the shared values, halved where they fail."""
    groups, reports, labels, at = start.groups, start.reports, start.labels, start.shared
    limits, still = sharing.limits(at), np.zeros((groups.count, groups.family.kernels.dof))
    found = groups.refit(limits, reports, labels, params, still)
    if status := int(found.sums[:, refit.STATUS].max()):
        raise groups.task.failure(status, groups.batches[0].rows)
    leverage = np.full(groups.count, len(at) / groups.count)
    for _ in range(MOST_STEPS):
        variance, borrowed = _variances(groups, found, leverage)
        # With no spare points the fit is exact, and any weights will do.
        weights = 1 / np.where(variance > 0, variance, found.sums[:, refit.ROUNDING].max())
        reduced = _reduce(sharing, sharing.pulls(limits, at, found.values), found, weights, at)
        is_steady = np.abs(reduced.leverage - leverage).max() < TOLERANCE
        leverage, cost = reduced.leverage, weights @ found.sums[:, refit.LOSS_SUM]
        solution = start._replace(
            shared=at, refit=found, reduced=reduced, variance=variance, borrowed=borrowed
        )
        blur = weights @ (found.sums[:, refit.ROUNDING] * groups.sizes) + 1e-13 * cost
        if reduced.length**2 <= TOLERANCE**2 + blur:
            if is_steady:
                return solution._replace(is_converged=True)
            continue
        for halving in range(HALVINGS):
            trial = sharing.tidied(at + reduced.step / 2**halving)
            try:
                moved = sharing.limits(trial)
            except InputError:  # such as a radius below zero
                continue
            tried = groups.refit(moved, reports, labels, found.params, (trial - at) @ reduced.moves)
            is_sound = not tried.sums[:, refit.STATUS].any()
            if is_sound and weights @ tried.sums[:, refit.LOSS_SUM] <= cost + blur:
                at, limits, found = trial, moved, tried
                break
        else:
            return solution._replace(is_converged=reduced.length < 1.0)
    return solution._replace(is_converged=solution.reduced.length < math.sqrt(TOLERANCE))


def _first_search(groups: GroupedRows, sharing: Sharing, shared: Floats) -> Solution:
    reports, labels = groups.search(sharing.fixed(shared))
    statuses = reports[:, report.STATUS].astype(int)
    members, failures = np.flatnonzero(statuses == job.OK), {}
    for k in np.flatnonzero(statuses).tolist():
        rows = groups.batches[0].rows._replace(x=np.empty((groups.sizes[k], 0)))
        failures[k] = groups.task.failure(statuses[k], rows)
    if not members.size:
        raise failures[0]
    labels = labels[groups.row_numbers(members)] if failures else labels
    known = groups.subset(members), members, failures, reports[members], labels, shared
    return Solution(*known, None, None, None, 0.0, False)  # type: ignore[arg-type]


def solve_jointly(groups: GroupedRows, sharing: Sharing, shared: Floats) -> Solution:
    """The joint fit, from these shared values."""
    solution = _first_search(groups, sharing, shared)
    groups, reports, labels = solution.groups, solution.reports, solution.labels
    place = slice(groups.layout.params, groups.layout.origin)
    params, searched_at = reports[:, place].copy(), np.tile(shared, (groups.count, 1))
    for turn in range(SEARCHES):
        solution = _descend(sharing, solution, params)
        drift = solution.reduced.slopes @ (solution.shared - searched_at)[:, :, None]
        stale = np.flatnonzero((drift**2).sum(axis=(1, 2)) > FAR**2 * solution.variance)
        if not stale.size or turn == SEARCHES - 1:
            break
        fresh, fresh_labels = groups.subset(stale).search(sharing.fixed(solution.shared))
        is_fitted, params = fresh[:, report.STATUS] == job.OK, solution.refit.params
        searched_at[stale], renewed = solution.shared, stale[is_fitted]
        reports[renewed], params[renewed] = fresh[is_fitted], fresh[is_fitted, place]
        labels[groups.row_numbers(renewed)] = fresh_labels[
            np.repeat(is_fitted, groups.sizes[stale])
        ]
    return solution


def check_converged(solution: Solution) -> None:
    """Raise if the shared values did not settle."""
    if not solution.is_converged:
        raise FitError(
            f"Cannot fit {solution.groups.family.name} jointly: the shared values did not "
            "converge. Give start= or bounds= for them, or share fewer."
        )
