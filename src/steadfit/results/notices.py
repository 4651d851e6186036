"""What a user should be told about a fit, in plain words: warnings, and milder notes."""

import numpy as np

from steadfit.optim import report
from steadfit.optim.job import RIVAL
from steadfit.results.curve_notices import curve_notes, curve_warnings
from steadfit.results.fit import Fit

MOST_NAMES = 8


def listed(names: list[str]) -> str:
    """Names in a sentence, cut short if there are many."""
    more = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def find_warnings(fit: Fit) -> tuple[str, ...]:
    """The reasons not to take a fit at face value."""
    found, family = [], fit._family
    if fit._report[report.RANK] < family.kernels.dof:
        names = [fit.param_names[k] for k in np.flatnonzero(np.isnan(fit._part("errors")))]
        chosen = (
            "the minimum-norm answer"
            if family.kernels.is_linear and not fit._bounded
            else "one answer of many"
        )
        found.append(
            f"The data do not determine {listed(names)}: this is {chosen}, and the errors are "
            "NaN. Remove or fix what is redundant, or add data that tell them apart."
        )
    if fit._report[report.NEEDS_NOTICE] == report.ADRIFT:
        is_loose = ~(fit._part("errors") < np.abs(fit._part("values")))
        names = [fit.param_names[k] for k in np.flatnonzero(is_loose)] or ["some parameters"]
        found.append(
            f"The best fit is not pinned down: {listed(names)} can drift far while the curve "
            "hardly changes. Fix or bound one, measure over a wider range, or fit a simpler model."
        )
    if fit._report[report.RIVAL_SHARE] >= RIVAL:
        found.append(
            f"The points set aside hold another {family.name} that is about as well supported. "
            "Fit them too, or use bounds= to say which is meant."
        )
    return (*found, *curve_warnings(fit))


def find_notes(fit: Fit) -> list[str]:
    """What else helps in reading the result."""
    notes = []
    if fit._report[report.IS_VAGUE]:
        notes.append("No clear structure: the residuals are nearly as wide as the data.")
    if fit._report[report.IS_UNEVEN] == report.WEIGHTED:
        notes.append("The noise grows in proportion along x, and the points are weighted by it.")
    elif fit._report[report.IS_UNEVEN]:
        notes.append("The noise varies across the data, and the errors allow for that.")
    if inflation := fit._report[report.INFLATION]:
        notes.append(
            "Neighbouring residuals are correlated, so the errors are a block estimate: "
            f"up to {inflation:.1f} times the usual ones."
        )
    if fit.l1 or fit.l2:
        used = " and ".join(f"{n} = {v:.4g}" for n, v in (("l1", fit.l1), ("l2", fit.l2)) if v)
        zeros = np.count_nonzero((fit._part("values") == 0) & np.isnan(fit._part("errors")))
        zeroed = f", which sets {zeros:,} of the values to zero" * bool(zeros)
        notes.append(f"Penalised by {used}{zeroed}. The errors hold only as a rough guide.")
    if fit._bounded:
        notes.append(f"Held at a bound: {listed(list(fit._bounded))}. The errors ignore bounds.")
    if fit._report[report.FREEDOM] < 1e-6 and not fit._is_absolute:
        notes.append("There are no spare points, so the errors are unknown.")
    return [*notes, *curve_notes(fit)]
