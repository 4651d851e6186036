"""The covariance between two fits, which is not zero if they are groups of one joint fit."""

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.results.fit import Fit


def public_roots(a: Fit, b: Fit) -> tuple[Floats, Floats]:
    """A and B, with cov(a) = A @ A.T, cov(b) = B @ B.T and cov(a, b) = A @ B.T.

    The first columns of a group's root are the errors that it has in common with the others.
    """
    first, second = a._public_root, b._public_root
    if a._report is b._report:
        return first, second
    is_joint = a._joint is not None and b._joint is not None and a._joint.key == b._joint.key
    if is_joint and a._joint.group == b._joint.group:
        return first, second
    common = a._joint.common if is_joint else 0
    own = first.shape[1] - common
    return (
        np.pad(first, ((0, 0), (0, second.shape[1] - common))),
        np.hstack([second[:, :common], np.zeros((len(second), own)), second[:, common:]]),
    )
