"""Moderated variances: each group's own estimate, shrunk towards what the groups have in common.

The true variances are taken to follow a scaled inverse chi-square law, whose scale and degrees of
freedom are found from the spread of the estimates' logarithms (empirical Bayes; Smyth, 2004).
Groups that differ by no more than chance get one pooled variance, and others keep their own.
"""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

NEWTON_STEPS = 50  # a budget; the inverse of the trigamma function takes about five
LEAST_FREEDOM = 0.5  # a group with less says nothing of its noise


def _inverse_trigamma(value: float) -> float:
    """Newton's method on the reciprocal, which is nearly linear."""
    from scipy import special

    x = 0.5 + 1.0 / value
    for _ in range(NEWTON_STEPS):
        here, slope = special.zeta(2, x), -2 * special.zeta(3, x)
        step = here * (1 - here / value) / slope
        x += step
        if abs(step) < 1e-8 * x:
            break
    return x


def moderated(squares: Floats, freedom: Floats) -> tuple[Floats, float]:
    """The groups' variances from positive sums of squares, and the freedom that each borrows."""
    from scipy import special

    is_known = freedom >= LEAST_FREEDOM
    half, total = freedom[is_known] / 2, freedom.sum()
    if half.size > 1:
        logs = np.log(squares[is_known] / 2) - special.digamma(half)
        # A group with few points has a noisy logarithm, and counts for less.
        chance = special.zeta(2, half)
        weights = 1 / (chance + chance.mean())
        weights /= weights.sum()
        mean = weights @ logs
        excess = weights @ (logs - mean) ** 2 * half.size / (half.size - 1) - weights @ chance
        if excess > 0:
            prior = _inverse_trigamma(excess)
            common = math.exp(mean + special.digamma(prior)) / prior
            return (2 * prior * common + squares) / (2 * prior + freedom), 2 * prior
    return np.full(len(squares), squares.sum() / total if total > 1e-6 else math.nan), math.inf
