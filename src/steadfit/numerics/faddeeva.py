"""The Faddeeva function w(z) = exp(-z^2) erfc(-iz) in the upper half-plane, without branches.

With Z = (L + iz) / (L - iz), w(z) = 2 p(Z) / (L - iz)^2 + 1 / (sqrt(pi) (L - iz)) for a real
polynomial p (Weideman, SIAM J. Numer. Anal. 31, 1994). It gives the Voigt profile and erfcx.
"""

import math

import numpy as np

from steadfit.jit import fma, inline

TERMS = 40  # measured against SciPy: the error is then at the level of rounding
POLE = math.sqrt(TERMS / math.sqrt(2.0))  # Weideman's L


def _coefficients() -> tuple[float, ...]:
    """Those of p, highest first: the cosine series of (L^2 + t^2) exp(-t^2), t = L tan(a / 2)."""
    angles = np.arange(1 - 2 * TERMS, 2 * TERMS) * (math.pi / (2 * TERMS))
    squares = (POLE * np.tan(angles / 2)) ** 2
    values = (POLE * POLE + squares) * np.exp(-np.minimum(squares, 700.0))
    waves = np.cos(np.outer(np.arange(TERMS, 0, -1), angles))
    return tuple(((waves * values).sum(axis=1) / (4 * TERMS)).tolist())


SERIES = _coefficients()
INVERSE_ROOT_PI = 1.0 / math.sqrt(math.pi)


@inline
def faddeeva(x: float, y: float) -> tuple[float, float]:
    """The real and the imaginary part of w(x + iy), for y >= 0."""
    gain = 1.0 / ((POLE + y) * (POLE + y) + x * x)
    real, imaginary = (POLE + y) * gain, x * gain  # of 1 / (L - iz)
    z_real, z_imaginary = 2.0 * POLE * real - 1.0, 2.0 * POLE * imaginary
    # A real polynomial at a complex place, by division by its real quadratic (Goertzel).
    trace, size = 2.0 * z_real, z_real * z_real + z_imaginary * z_imaginary
    a, b = SERIES[0], SERIES[1]
    for k in range(2, TERMS):
        a, b = fma(trace, a, b), fma(-size, a, SERIES[k])
    p_real, p_imaginary = 2.0 * fma(z_real, a, b), 2.0 * z_imaginary * a
    u = p_real * real - p_imaginary * imaginary + INVERSE_ROOT_PI
    v = p_real * imaginary + p_imaginary * real
    return u * real - v * imaginary, u * imaginary + v * real
