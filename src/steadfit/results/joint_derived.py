"""`derive` on a joint fit: one value, or one for each group."""

import functools
import re
from collections.abc import Sequence

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.results.derived import Derived, derive
from steadfit.results.joint import JointFit


def _each_interval(parts: Sequence[Derived], level: float) -> tuple[Floats, Floats]:
    lower, upper = zip(*(part.interval(level) for part in parts), strict=True)
    return np.array(lower), np.array(upper)


def derive_jointly(fit: JointFit, text: str) -> Derived:
    """See `JointFit.derive`."""
    base, formula = fit._family.base, re.sub(r"^\s*\w+\s*=(?!=)", "", str(text))
    own = {p.name: p.size for p in base.parameters if p.name not in fit.shared}
    words = re.findall(r"(?<![\w.])([^\W\d]\w*)(?:\[([0-9]+)\])?(?!\w|\s*\()", formula)
    chosen = {int(index) for name, index in words if index and own.get(name, 0) is None}
    if chosen or all(name in fit.shared or name == "pi" for name, _ in words):
        return derive(fit._with(_mentioned=[k for k in sorted(chosen) if k < len(fit)]), text)
    parts = [derive(group, text) for group in fit]
    values, errors = np.transpose([tuple(part) for part in parts])
    return Derived(parts[0].name, values, errors, functools.partial(_each_interval, parts))
