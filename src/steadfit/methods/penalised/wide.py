"""Every method for a linear model with too few rows to a column for random samples to help.

The robust methods start from the constant and reweight the penalised fit. Such a fit follows each
point closely, so the noise and the outliers are judged by residuals as if the point were left out.
"""

import functools
import math

import numpy as np

from steadfit.data.arrays import Booleans, Floats, Rows
from steadfit.data.lattice import lattice_step
from steadfit.methods.m_estimates import INLIER_DEVIATIONS
from steadfit.methods.penalised.design import Design
from steadfit.methods.penalised.tall import (
    AUTO,
    JUST_OVER,
    LEAST_SQUARES,
    M_ESTIMATE,
    SCALE_ROUNDS,
    SETTLED,
    tuning_constant,
)
from steadfit.optim import job, report
from steadfit.optim.job import MOST_KNOTS
from steadfit.optim.losses import GAUSSIAN_MAD, HUBER, SQUARES, TRIMMED, TUKEY, weigh
from steadfit.optim.noise import LATTICE_POINTS, ONE_STEP, outlier_limit
from steadfit.optim.penalty import loss_factor
from steadfit.optim.setup import LEAST_RESOLUTION

MAD_EFFICIENCY = 0.37  # the median size of n residuals is worth this many squares
SATURATED = 0.9  # the mean leverage from which a fit leaves too little to judge the noise by
EASING = 0.6  # the factor on l1 from one round to the next
CONVERGED = 1e-7  # of the noise: the change in the residuals at which reweighting ends
MOST_ROUNDS = 2000
MEMORY = 5  # earlier rounds that Anderson's extrapolation combines


class Weighted:
    """The usable rows, with their weights in the sum of squares and their residuals' gains."""

    def __init__(self, rows: Rows, settings: job.Settings) -> None:
        assert rows.y is not None
        given = np.ones(len(rows.x)) if rows.weights is None else rows.weights.astype(float)
        sigma = np.full(len(given), settings.sigma or 1.0) if rows.sigma is None else rows.sigma
        with np.errstate(all="ignore"):
            prior = given / np.square(sigma, dtype=float)
            sums = rows.y + prior
            for array in (rows.x, rows.extra):
                if array is not None:  # a product is the quickest pass that finds NaN and infinity
                    columns = array.reshape(len(given), math.prod(array.shape[1:]))
                    sums += columns @ np.zeros(columns.shape[1], columns.dtype)
        self.weigh = settings.weigh
        self.is_used: Booleans = np.isfinite(sums) & (prior > 0)
        self.rows = rows if self.is_used.all() else rows.take(self.is_used)
        self.prior, sigma = prior[self.is_used], sigma[self.is_used]
        self.is_absolute = rows.sigma is not None or settings.sigma > 0
        is_varied = rows.sigma is not None and sigma.size
        self.typical_sigma = float(np.median(sigma)) if is_varied else settings.sigma or 1.0
        self.gain = self.typical_sigma / sigma
        if settings.by_weight and sigma.size and (is_varied or rows.weights is not None):
            self.gain = np.sqrt(self.prior / np.median(self.prior))

    def under(self, kind: int, tuning: float, residuals: Floats) -> tuple[Floats, float]:
        """The weights of the sum of squares that touches a loss here, and the loss itself."""
        if kind == SQUARES:
            return self.prior, float(self.prior @ residuals**2)
        factor = loss_factor(kind, tuning / self.typical_sigma)
        weights, terms = np.empty(residuals.size), self.prior / self.gain**2
        cost, _ = weigh(
            job.Loss(kind=kind, tuning=tuning, weigh=self.weigh),
            residuals * self.gain,
            terms,
            weights,
        )
        return factor * weights * self.prior, factor * cost


class WideFit:
    """One fit. After `run`, its `kind`, `tuning` and `threshold` describe the final loss."""

    def __init__(
        self, data: Weighted, settings: job.Settings, lower: Floats, upper: Floats, threads: int
    ) -> None:
        self.data, self.settings, count = data, settings, data.prior.size
        self.y = np.asarray(data.rows.y, float)
        x = np.asarray(data.rows.x, float).reshape(count, -1)
        self.design = Design(x, self.y, np.ones(count), lower, upper, threads)
        self.l1 = self.l2 = 0.0
        self.kind, self.tuning, self.threshold = SQUARES, 0.0, math.inf
        if settings.penalty.search != LEAST_SQUARES:
            self.restart()

    @functools.cached_property
    def resolution(self) -> float:
        """The residual that floating-point error alone can cause."""
        return LEAST_RESOLUTION * (float(np.abs(self.y).max()) or 1.0)

    @functools.cached_property
    def grain(self) -> float:
        """The step between the levels of a y that has few, such as a rating. It is no outlier."""
        return lattice_step(self.y[:LATTICE_POINTS].copy(), self.resolution, 0.0)

    def restart(self) -> None:
        """Go back to the constant."""
        self.kind, self.tuning, self.threshold = SQUARES, 0.0, math.inf
        self.residuals, self.weights = self.y - np.median(self.y), self.data.prior
        self.left_out, self.leverage = self.residuals * self.data.gain, 0.0

    def _solve(self, weights: Floats, least_l1: float = 0.0, is_rough: bool = False) -> None:
        if self.l1 or self.l2:
            self.design.solve(weights, max(self.l1, least_l1), self.l2, is_rough)
        else:
            self.design.shortest(weights)
        self.residuals, self.weights = self.y - self.design.predict(), weights

    def _leave_out(self) -> None:
        """Estimate each residual without its own point's pull, from the mean leverage."""
        shares = self.weights / self.data.prior
        shares = shares / shares.max()
        count = max(float(shares.sum()), 1.0)
        fitted = (
            self.design.curvature_root()[0] if self.l2 else np.count_nonzero(self.design.values)
        )
        self.leverage = min(fitted / count, 1 - (LEAST_RESOLUTION if self.l2 else 1 / count))
        odds = self.leverage / (1 - self.leverage)
        self.left_out = self.residuals * self.data.gain * (1 + shares * odds)

    @property
    def noise(self) -> float:
        """The standard deviation of the majority."""
        middle = float(np.median(np.abs(self.left_out)))
        return max(
            middle / GAUSSIAN_MAD, self.grain / INLIER_DEVIATIONS * ONE_STEP, self.resolution
        )

    def _discount_remote_rows(self) -> None:
        """The lasso's bias grows with a row's distance from the rest. That makes it no outlier."""
        columns = self.design.x[:, np.flatnonzero(self.design.values[1:])]
        if self.l1 and columns.size:
            squares = (columns - np.average(columns, axis=0, weights=self.weights)) ** 2
            typical = np.average(squares, axis=0, weights=self.weights)
            distance = np.nansum(squares / typical, axis=1)
            self.left_out /= np.sqrt(np.fmax(distance / columns.shape[1], 1.0))

    def _limit(self) -> float:
        """The size of residual from which points are outliers."""
        count, sizes = self.y.size, np.abs(self.left_out)
        noise = max(self.noise, self.data.typical_sigma * self.data.is_absolute)
        freedom, far = MAD_EFFICIENCY * count, sizes[sizes > INLIER_DEVIATIONS * noise]
        if far.size and np.median(far) > noise * outlier_limit(count, far.size, freedom):
            return INLIER_DEVIATIONS * noise  # as a group, these are beyond chance
        return noise * outlier_limit(count, 1.0, freedom)

    def _follow_noise(self, kind: int, factor: float = 1.0) -> None:
        """Reweight under a loss whose scale follows the residuals, until that settles.

        l1 is eased down from where all slopes are zero, or the fit would take up the outliers
        before it had found the trend that shows them.
        """
        self.restart()
        least_l1 = math.inf if self.l1 else 0.0
        for _ in range(SCALE_ROUNDS):
            noise, shrunk = self.noise, self.left_out / self.data.gain
            weights = (
                factor
                * self.data.under(kind, tuning_constant(self.settings, kind) * noise, shrunk)[0]
            )
            if least_l1 == math.inf:
                pull = weights * (self.residuals - weights @ self.residuals / weights.sum())
                least_l1 = 2 * np.abs(pull @ self.design.x).max()
            least_l1 *= EASING
            self._solve(weights, least_l1, is_rough=True)
            self._leave_out()
            is_settled = least_l1 <= self.l1 and abs(self.noise - noise) <= SETTLED * noise
            if is_settled or self.leverage > SATURATED:
                break

    def _objective(self) -> float:
        slopes = self.design.values[1:]
        penalty = self.l1 * np.abs(slopes).sum() + self.l2 * (slopes @ slopes)
        return self.data.under(self.kind, self.tuning, self.residuals)[1] + float(penalty)

    def _converge(self) -> bool:
        """Reweight to the minimum, with Anderson's extrapolation wherever that does better."""
        asked, best, history = self.residuals, math.inf, list[tuple[Floats, Floats]]()
        accepted = asked
        for _ in range(MOST_ROUNDS):
            weights = self.data.under(self.kind, self.tuning, asked)[0]
            if not 0 < weights.sum() < math.inf:
                return False
            self._solve(weights)
            if not np.isfinite(self.residuals).all():
                return False
            if len(history) > 1 and self._objective() > best * (1 + LEAST_RESOLUTION):
                asked, history = accepted, []
                continue
            best, accepted, gap = self._objective(), self.residuals, self.residuals - asked
            if np.abs(gap * self.data.gain).max() <= CONVERGED * self.tuning + self.resolution:
                return True
            history = [*history[-MEMORY:], (accepted, gap)]
            changes, gaps = np.diff(history, axis=0).transpose(1, 2, 0)
            asked = accepted - changes @ np.linalg.lstsq(gaps, gap, rcond=None)[0]
        return False

    def _m_estimate(self) -> int:
        kind, given = self.settings.loss, self.settings.threshold
        if not given:
            self._follow_noise(kind)
        elif kind != HUBER:  # which alone has one minimum, whatever the start
            factor = loss_factor(kind, given / self.data.typical_sigma)
            self._follow_noise(TUKEY, factor / loss_factor(TUKEY, 1.0))
        noise = self.noise
        self.kind, self.tuning = kind, given or tuning_constant(self.settings, kind) * noise
        is_done = self._converge()
        if given:
            self._leave_out()
            noise = self.noise
        self.threshold = self.tuning if kind == TUKEY else INLIER_DEVIATIONS * noise
        return job.OK if is_done else job.NOT_CONVERGED

    def _consensus(self) -> int:
        """Least squares on the points that a redescending fit keeps."""
        given, prior, gain = self.settings.threshold, self.data.prior, self.data.gain
        self._follow_noise(TUKEY, 1 / loss_factor(TUKEY, 1.0))
        threshold, weights = given, prior[:0]
        for _ in range(SCALE_ROUNDS):
            self._discount_remote_rows()
            before, judged = weights, self.residuals * gain if given else self.left_out
            threshold = given or max(self._limit(), threshold)  # which only rises, so this ends
            weights = prior * (np.abs(judged) <= threshold)
            if not weights.any():
                return job.NO_CONSENSUS
            if np.array_equal(weights, before):
                break
            if weights.all():  # the same bits as least squares, which starts afresh
                self.design = self.design.fresh()
            self._solve(weights)
            self._leave_out()
        threshold = max(threshold, JUST_OVER * np.abs(self.residuals * gain)[weights > 0].max())
        count, fewest = np.count_nonzero(self.weights), self.settings.min_inliers
        if count < prior.size or self.settings.penalty.search != AUTO:
            self.kind, self.tuning, self.threshold = TRIMMED, threshold, threshold
        return job.NO_CONSENSUS if count < fewest * (prior.size if fewest < 1 else 1) else job.OK

    def run(self, l1: float, l2: float) -> int:
        """Fit with these penalties, and return the status."""
        self.l1, self.l2, search = l1, l2, self.settings.penalty.search
        status = job.OK
        if search == LEAST_SQUARES:
            self._solve(self.data.prior)
        else:
            self.restart()
            status = self._m_estimate() if search == M_ESTIMATE else self._consensus()
        return status if np.isfinite(self.residuals).all() else job.UNDEFINED

    def outlook(self) -> tuple[Floats, float]:
        """The method's weights for the present residuals, and its tuning constant."""
        search, kind = self.settings.penalty.search, self.settings.loss
        if search == LEAST_SQUARES:
            return self.data.prior, 0.0
        if search != M_ESTIMATE:
            return self.data.prior * (np.abs(self.left_out) <= self._limit()), 0.0
        tuning = self.settings.threshold or tuning_constant(self.settings, kind) * self.noise
        least = 0.0 if self.leverage or kind != TUKEY else self.noise  # the constant is no fit yet
        return self.data.under(kind, max(tuning, least), self.left_out / self.data.gain)[0], tuning

    def _fields(self, is_inlier: Booleans, fitted: float) -> Floats:
        data, out, count = self.data, np.zeros(report.FIELDS), int(is_inlier.sum())
        prior, residuals, y = data.prior[is_inlier], self.residuals[is_inlier], self.y[is_inlier]
        squares, freedom = prior @ residuals**2, max(count - fitted, 0.0)
        out[[report.N, report.N_INLIERS]] = self.y.size, count
        out[[report.FREEDOM, report.FITTED, report.RANK]] = freedom, fitted, self.design.rank
        with np.errstate(all="ignore"):
            variance = squares * count / prior.sum() / freedom if freedom > 1e-6 else math.nan
            variation = prior @ (y - prior @ y / prior.sum()) ** 2
            out[report.R2] = 1 - squares / variation if variation > 0 else math.nan
            out[report.RMSE] = np.sqrt(residuals @ residuals / count)
        out[[report.SCALE, report.NEW_NOISE]] = math.sqrt(variance)
        if data.is_absolute:
            out[report.NEW_NOISE] = 1 / math.sqrt(np.median(data.prior))
        out[[report.SUM_SQUARES, report.FORM_ERROR]] = squares, np.ptp(self.residuals)
        out[[report.LOSS, report.TUNING, report.THRESHOLD]] = self.kind, self.tuning, self.threshold
        out[[report.L1, report.L2]] = self.l1, self.l2
        out[report.HAS_LABELS] = count < data.is_used.size
        out[report.NEEDS_NOTICE] = self.design.rank < self.design.values.size
        return out

    def write_report(self) -> tuple[Floats, Booleans]:
        """A compact report, whose root covers only the values with errors; and the labels."""
        data, values = self.data, self.design.values
        is_inlier = np.abs(self.residuals * data.gain) <= self.threshold
        is_inlier = self.weights > 0 if self.kind == TRIMMED else is_inlier
        fitted, support, root = self.design.curvature_root()
        fields = self._fields(is_inlier, fitted)
        # The weights hold the loss's factor, which the noise must share.
        factor = 1.0
        if self.kind not in (SQUARES, TRIMMED):
            factor = loss_factor(self.kind, self.tuning / data.typical_sigma)
        mean_weight = data.prior[is_inlier].sum() / max(is_inlier.sum(), 1)
        root *= math.sqrt(
            factor * (1.0 if data.is_absolute else mean_weight * fields[report.SCALE] ** 2)
        )
        errors = np.full(values.size, math.nan)
        errors[support] = np.sqrt(np.einsum("ij,ij->j", root, root))
        root = root if (errors[support] > 0).all() else root[:0]  # the noise is unknown, or 0
        labels = data.is_used.copy()
        labels[data.is_used] = is_inlier
        frame = np.repeat([0.0, 1.0], values.size)
        parts = fields, values, errors, values, frame, root.ravel(), np.zeros(4 + MOST_KNOTS)
        return np.concatenate(parts), labels
