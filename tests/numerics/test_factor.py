import numpy as np
import pytest
from numpy.testing import assert_allclose

from steadfit.numerics import factor

sizes = pytest.mark.parametrize("size", [1, 2, 4, 7, 13])


def block_of(size, points=41):
    return np.random.default_rng([size, points]).normal(size=(size, points))


def triangle_of(block):
    return np.linalg.cholesky(block @ block.T).T.copy()


@sizes
def test_gram_matrices_add_up(size):
    block, gram = block_of(size), np.ones((size, size))
    factor.add_gram(gram, block)
    assert_allclose(np.triu(gram), np.triu(1 + block @ block.T), atol=1e-12)


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_a_weighted_gram_matrix_leaves_out_points_of_weight_zero(size):
    block, weights, gram = block_of(size), np.arange(41.0), np.ones((size, size))
    expected = 1 + weights * block @ block.T
    block[:, 0] = np.nan
    factor.add_weighted_gram(gram, block, weights)
    assert_allclose(np.triu(gram), np.triu(expected), atol=1e-11)


@sizes
def test_blocks_are_absorbed_one_after_another(size):
    block, triangle = block_of(size), np.zeros((size, size))
    for part in np.split(block, [3, 20], axis=1):
        factor.absorb(triangle, part.copy())
    assert_allclose(triangle, triangle_of(block), atol=1e-12)


def test_absorbing_keeps_what_the_gram_matrix_loses():
    triangle = np.zeros((2, 2))
    factor.absorb(triangle, np.array([[1.0, 0], [1, 1e-12]]))
    assert triangle[1, 1] == pytest.approx(1e-12, abs=1e-24)


@sizes
def test_cholesky_and_its_solves(size):
    block, triangle, inverse = block_of(size), np.empty((size, size)), np.empty((size, size))
    gram = block @ block.T
    factor.cholesky(triangle, np.triu(gram))
    assert_allclose(triangle, triangle_of(block), atol=1e-12)
    factor.invert_transposed(inverse, triangle)
    assert_allclose(inverse.T @ inverse, np.linalg.inv(gram), atol=1e-14)
    values = np.arange(1.0, size + 1)
    factor.solve_transposed(triangle, values)
    factor.solve_triangle(triangle, values)
    assert_allclose(gram @ values, np.arange(1, size + 1))


def test_a_variable_with_no_pivot_gets_a_row_of_zeros():
    triangle = np.empty((3, 3))
    factor.cholesky(triangle, np.array([[4.0, 4, 2], [0, 4, 2], [0, 0, 10]]))
    assert triangle.tolist() == [[2, 2, 1], [0, 0, 0], [0, 0, 3]]


@pytest.mark.parametrize("removed", [0, 3, 6])
def test_removing_a_variable(removed):
    block = block_of(7)
    triangle = triangle_of(block)
    factor.remove_variable(triangle, removed)
    others = np.delete(np.delete(triangle, removed, 0), removed, 1)
    assert_allclose(others, triangle_of(np.delete(block, removed, 0)), atol=1e-12)
    assert (
        triangle[removed].tolist() == triangle[:, removed].tolist() == np.eye(7)[removed].tolist()
    )


@sizes
def test_inverting_and_solving_a_square(size):
    square, inverse, solution = block_of(size, size), np.empty((size, size)), np.empty(size)
    square[0, 0] *= size == 1  # so that it must pivot
    factor.invert(inverse, square.copy())
    assert_allclose(inverse, np.linalg.inv(square), atol=1e-11)
    assert factor.solve_square(np.vstack([square, -np.ones(size)]), solution)
    assert_allclose(solution @ square, 1)
    assert not factor.solve_square(np.zeros((size + 1, size)), solution)


@sizes
def test_jacobi_gives_the_singular_values(size):
    before = block_of(size, size) * np.geomspace(1, 1e-6, size)[:, None]
    rows, turn = before.copy(), np.empty((size, size))
    factor.orthogonalise(rows, turn)
    assert_allclose(turn.T @ rows, before, atol=1e-14)
    lengths = np.sort(np.linalg.norm(rows, axis=1))[::-1]
    assert_allclose(lengths, np.linalg.svd(before, compute_uv=False), rtol=1e-8)


@pytest.mark.parametrize("size", [5, 8, 9, 13, 17, 64, 65, 131])
@pytest.mark.parametrize("points", [3, 203])
def test_tiles_cover_a_matrix_of_any_size(size, points):
    block = np.random.default_rng(size).normal(size=(size, points))
    gram, triangle, inverse = np.eye(size), np.empty((size, size)), np.empty((size, size))
    factor.add_gram(gram, block)
    whole = block @ block.T + np.eye(size)
    assert_allclose(np.triu(gram), np.triu(whole), atol=1e-12)
    factor.cholesky(triangle, gram)
    assert_allclose(triangle, np.linalg.cholesky(whole).T, atol=1e-11)
    factor.invert_transposed(inverse, triangle)
    assert_allclose(inverse, np.linalg.inv(triangle).T, atol=1e-11)


def test_an_empty_variable_among_many_changes_no_other_row():
    block, triangle = np.random.default_rng(0).normal(size=(90, 200)), np.empty((90, 90))
    block[70] = 0.0
    factor.cholesky(triangle, block @ block.T)
    others = np.arange(90) != 70
    assert not triangle[70].any()
    assert_allclose(triangle[others][:, others], triangle_of(block[others]), atol=1e-11)
