"""Figures of merit on real tables, where the truth is unknown but a fit can contradict itself.

Every figure is about the slope of the first column. The tables are from R's packages.
"""

import warnings

import numpy as np
from scipy import stats

import steadfit as sf
from scenes.reference import REFERENCE_DATA

PATH = REFERENCE_DATA / "real_tables.npz"
SPLITS = 3


def load():
    """Each table with its first column alone, and the wider ones whole. y is the last column."""
    with np.load(PATH) as archive:
        tables = list(archive.values())
    return {
        "one": [table[:, [0, -1]] for table in tables],
        "several": [table for table in tables if table.shape[1] > 2],
    }


def _fit(table, method, seed=0):
    """The slope, half of its 95% interval, the share of rows set aside, and whether it warned."""
    try:
        with warnings.catch_warnings(action="ignore"):
            fit = sf.fit("linear", table[:, :-1], table[:, -1], method=method, seed=seed)
    except sf.FitError:
        return np.nan, np.nan, 0.0, True
    low, high = np.reshape(fit.interval()["slope"], (2, -1))[:, 0]
    slope = np.ravel(fit.params["slope"])[0]
    return slope, (high - low) / 2, 1 - fit.n_inliers / fit.n, bool(fit.warnings)


def _sandwich_half_width(table):
    """That of least squares with HC3 errors."""
    x, y = table[:, :-1] - table[:, :-1].mean(axis=0), table[:, -1] - table[:, -1].mean()
    influence = np.linalg.pinv(x)
    leverage = np.minimum(1 / len(y) + np.einsum("ij,ji->i", x, influence), 0.999)
    left_out = (y - x @ (influence @ y)) / (1 - leverage)
    return np.linalg.norm(influence[0] * left_out) * stats.t.ppf(0.975, len(y) - table.shape[1])


def _with_outliers(table, rng):
    extra = table[rng.integers(len(table), size=len(table) // 4)]
    extra[:, -1] = table[:, -1].max() + np.ptp(table[:, -1]) * rng.uniform(0.5, 3, len(extra))
    return np.vstack([table, extra])


def _judge(table, method, rng):
    slope, reach, aside, has_warned = _fit(table, method)
    usual, tiny = _sandwich_half_width(table), 1e-9 * abs(slope)
    gaps = []
    for _ in range(SPLITS):
        is_first = rng.permutation(len(table)) % 2 == 0
        one, other = _fit(table[is_first], method), _fit(table[~is_first], method)
        gaps.append(abs(one[0] - other[0]) / (np.hypot(one[1], other[1]) + tiny))
    shuffled = _fit(rng.permutation(table), method, seed=1)[0]
    return {
        "agree": np.mean(np.less(gaps, 1)),
        "wild": 1 - np.mean(np.less_equal(gaps, 5 / 1.96)),
        "majority": aside > 0.5,
        "unwarned": aside > 0.5 and not has_warned,
        "unsteady": not abs(shuffled - slope) <= reach / 1.96 + tiny,
        "planted": abs(_fit(_with_outliers(table, rng), method)[0] - slope) <= usual + tiny,
        "width": reach / usual,
    }


def figures(tables, method, seed=0):
    """The share of the tables with each outcome, and the median width of the interval."""
    rng = np.random.default_rng(seed)
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = [_judge(table, method, rng) for table in tables]
    shares = {name: np.mean([row[name] for row in rows]) for name in rows[0]}
    return shares | {"width": np.nanmedian([row["width"] for row in rows])}
