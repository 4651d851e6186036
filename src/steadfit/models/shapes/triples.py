"""Vectors in space as tuples, which stay in registers."""

from steadfit.jit import Mat, inline

Triple = tuple[float, float, float]


@inline
def row(table: Mat, k: int) -> Triple:
    """table[k]."""
    return table[k, 0], table[k, 1], table[k, 2]


@inline
def put(table: Mat, k: int, a: Triple) -> None:
    """table[k] = a."""
    table[k, 0], table[k, 1], table[k, 2] = a


@inline
def inner(a: Triple, b: Triple) -> float:
    """a . b."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Triple, b: Triple) -> Triple:
    """a x b."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def times(s: float, a: Triple) -> Triple:
    """s a."""
    return s * a[0], s * a[1], s * a[2]


@inline
def plus(a: Triple, s: float, b: Triple) -> Triple:
    """a + s b."""
    return a[0] + s * b[0], a[1] + s * b[1], a[2] + s * b[2]


@inline
def mix(table: Mat, k: int, a: Triple) -> Triple:
    """a @ table[k : k + 3]."""
    first = times(a[0], row(table, k))
    return plus(plus(first, a[1], row(table, k + 1)), a[2], row(table, k + 2))
