"""The kernels' dense algebra, for matrices that Python holds.

NumPy and SciPy each bring a BLAS, whose idle threads spin: a fit that used both took twice as long.
"""

import math
from typing import Any

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.data.blocks import load_array
from steadfit.jit import Arena, Array, Mat, Pool, Struct, Vec, filled, kernel, matrix, release
from steadfit.jit.intrinsics import matrix_at, take_ticket
from steadfit.numerics.factor import cholesky, invert_transposed, solve_transposed, solve_triangle
from steadfit.numerics.products import add_products
from steadfit.numerics.vectors import dot, fill_matrix
from steadfit.optim.elastic_net import GRAM_BLOCK
from steadfit.runtime.threads import in_threads

PART_PRODUCTS = 1 << 24  # multiplications that are worth a thread: a third of a millisecond
PART_POINTS = 2  # for each variable, at least, or adding the parts up would take as long
MOST_PARTS = 8


class Scratch(Struct):
    """Memory for a kernel that Python calls."""

    arena: Arena


_SCRATCH = Pool(Scratch)


def with_scratch(call: Any, *arguments: Any) -> Any:
    """Call a kernel whose first argument is a `Scratch`."""
    scratch = _SCRATCH.take()
    result = call(scratch, *arguments)
    _SCRATCH.give(scratch)
    return result


@kernel
def _multiply_parts(scratch: Scratch, x: Array, first: int, counter: Vec, parts: Mat) -> None:
    """Fill rows of `parts`, each from its own run of rows of x, until none is left to take."""
    release(scratch.arena, 0)
    block, width = matrix(scratch.arena, x.cols, GRAM_BLOCK), x.cols - first
    origin, unit = filled(scratch.arena, x.cols, 0.0), filled(scratch.arena, x.cols, 1.0)
    while True:
        k = take_ticket(counter)
        if k >= parts.rows:
            return
        part = matrix_at(parts[k].address, x.cols, width, width)
        fill_matrix(part, 0.0)
        stop = x.rows * (k + 1) // parts.rows
        for row in range(x.rows * k // parts.rows, stop, GRAM_BLOCK):
            some = block[:, : stop - row]
            load_array(some, x, row, origin, unit)
            add_products(part, some, some[first:], first)


def gram_of(x: Floats, threads: int, first: int = 0) -> Floats:
    """The upper half of x.T @ x, from a column on. The threads do not change its bits."""
    points, size = x.shape
    most = min(
        points * size * (size - first) // (2 * PART_PRODUCTS), points // (PART_POINTS * size)
    )
    count = min(
        max(most & -2, 1 + (size * points * (size - first) > 8 * PART_PRODUCTS)), MOST_PARTS
    )
    parts, counter = np.empty((count, size * (size - first))), np.zeros(1)
    in_threads(lambda: with_scratch(_multiply_parts, x, first, counter, parts), min(threads, count))
    for part in parts[1:]:
        parts[0] += part
    return parts[0].reshape(size, size - first)


@kernel
def _least_pivot(triangle: Mat, gram: Mat, size: int) -> float:
    least = 1.0
    for j in range(size):
        least = min(triangle[j, j] / math.sqrt(gram[j, j]) if triangle[j, j] else 0.0, least)
    return least


def factorise(gram: Floats, judged: int | None = None) -> tuple[Floats, float]:
    """The triangle of a Gram matrix's upper half, and the least pivot of the first variables.

    A pivot is the part of a variable, relative to its length, that earlier ones do not explain.
    """
    triangle = np.empty(gram.shape)
    cholesky(triangle, gram)
    return triangle, _least_pivot(triangle, gram, len(gram) if judged is None else judged)


def solve_gram(triangle: Floats, side: Floats) -> Floats:
    """The inverse of a triangle's Gram matrix, times a vector."""
    solution = side.copy()
    solve_transposed(triangle, solution)
    solve_triangle(triangle, solution)
    return solution


@kernel
def _inverse_trace(scratch: Scratch, triangle: Mat) -> float:
    release(scratch.arena, 0)
    inverse, trace = matrix(scratch.arena, triangle.rows, triangle.rows), 0.0
    invert_transposed(inverse, triangle)
    for j in range(inverse.rows):
        trace += dot(inverse[j][: j + 1], inverse[j])
    return trace


def inverse_trace(triangle: Floats) -> float:
    """The trace of the inverse of a triangle's Gram matrix."""
    return float(with_scratch(_inverse_trace, triangle))
