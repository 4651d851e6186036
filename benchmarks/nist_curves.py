"""NIST's certified nonlinear regressions, as formulas."""

import numpy as np

from scenes.nist_curves import FORMULAS, finds_minimum, load, started_digits


def _rows():
    yield "Problem", "Digits from start 1", "From start 2", "Minimum with no start"
    scores, found = [], 0
    for name in FORMULAS:
        problem = load(name)
        scores += [started_digits(problem, start) for start in problem.starts]
        found += (is_found := finds_minimum(problem))
        yield name, f"{scores[-2]:.1f}", f"{scores[-1]:.1f}", "yes" if is_found else "no"
    yield "All", f"least {min(scores):.1f}", f"mean {np.mean(scores):.2f}", f"{found} of 27"


def tables():
    yield "NIST's nonlinear regressions", _rows()
