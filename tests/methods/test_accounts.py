"""The prior evidence for each number of inliers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from steadfit.jit import Vec, kernel
from steadfit.numerics.vectors import HUGE
from steadfit.search.accounts import _fill_priors


@kernel
def _priors(out: Vec, spent: int) -> None:
    _fill_priors(out, spent, (out.size + spent) >> 1)


@pytest.mark.parametrize(("size", "spent"), [(3, 2), (4, 0), (5, 3), (30, 4), (31, 4), (512, 3)])
def test_the_recurrence_gives_the_gamma_functions(size, spent):
    counts, found = np.arange(size + 1), np.empty(size + 1)
    exact = special.gammaln(0.5 * (counts - spent)) - np.log(special.comb(size, counts))
    _priors(found, spent)
    assert_allclose(found, np.where(2 * counts >= size + spent, exact, -HUGE), atol=1e-10)
