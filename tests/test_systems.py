import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from steadfit.api.solve import solve, solve_homogeneous
from steadfit.errors import InputError


def random(rng, shape, is_complex):
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if is_complex else 0)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("spread", [1, 1e3])
@pytest.mark.parametrize(
    ("m", "n", "rank"), [(30, 5, 5), (30, 6, 3), (5, 5, 5), (5, 5, 2), (4, 9, 4), (6, 20, 3)]
)
def test_agrees_with_numpy(m, n, rank, spread, is_complex):
    rng = np.random.default_rng([m, n, rank])
    a = random(rng, (m, rank), is_complex) @ random(rng, (rank, n), is_complex)
    a = a * np.geomspace(1, spread, n)
    b = np.column_stack([a @ random(rng, n, is_complex), random(rng, m, True)])
    found, inverse = solve(a, b), np.linalg.pinv(a, rtol=1e-12)
    assert found.rank == rank
    assert_allclose(found.x, inverse @ b, atol=1e-10)
    assert_allclose(found.pseudo_inverse, inverse, atol=1e-10)
    assert_allclose(found.residual, np.linalg.norm(a @ inverse @ b - b, axis=0), atol=1e-8)
    assert found.consistent.tolist() == [True, rank == m]
    assert found.condition == pytest.approx(np.linalg.cond(a) if rank == min(m, n) else np.inf)
    null = found.null_space
    assert_allclose(null.conj().T @ null, np.eye(n - rank), atol=1e-13)
    assert_allclose(a @ null, 0, atol=1e-12 * spread)


def test_one_right_hand_side_gives_plain_values():
    found = solve([[1, 0], [0, 1], [1, 1]], [1, 1, 0])
    assert_allclose(found.x, [1 / 3, 1 / 3])
    assert found.consistent is False
    assert found.residual == pytest.approx(2 / np.sqrt(3))
    assert pickle.loads(pickle.dumps(found)).null_space.shape == (2, 0)


@pytest.mark.parametrize("sizes", [(1e20, 1), (1e-200, 1e-200), (1e200, 1e-100)])
def test_units_do_not_change_the_rank(sizes):
    k = np.arange(50)
    found = solve(np.column_stack([np.cos(k), np.sin(k)]) * sizes, 2 * np.cos(k) + 3 * np.sin(k))
    assert (found.rank, found.consistent) == (2, True)
    assert_allclose(found.x * sizes, [2, 3], rtol=1e-13)


def test_float32_is_judged_at_its_own_precision():
    rng = np.random.default_rng(0)
    a = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 5))
    found = solve(a.astype(np.float32), a.sum(axis=1).astype(np.float32))
    assert (found.rank, found.consistent) == (2, True)


def test_a_small_inconsistency_is_seen():
    assert not solve([[1, 1], [1, 1]], [1, 1 + 1e-12]).consistent


def test_the_zero_matrix():
    found = solve(np.zeros((3, 2)), [1, 0, 0])
    assert (found.rank, found.consistent, found.x.tolist()) == (0, False, [0, 0])
    assert_allclose(found.null_space, np.eye(2))
    assert_allclose(found.pseudo_inverse, np.zeros((2, 3)))


def test_the_arrays_are_neither_changed_nor_kept():
    a = np.asfortranarray(np.random.default_rng(1).normal(size=(9, 3)))
    before, found = a.copy(), solve(a, a[:, 0])
    solve_homogeneous(a)
    assert (a == before).all()
    a[:] = 0
    assert_allclose(found.pseudo_inverse, np.linalg.pinv(before), atol=1e-14)


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        ([1, 2], [1, 2], "shape"),
        ([[1, 2]], [1, 2], "1 rows"),
        ([[1, np.nan]], [1], "missing"),
        ([[1j]], np.ma.masked_all(1, complex), "missing"),
        ([["a"]], [1], "text"),
        ([[1, 2], [3]], [1, 2], "lengths"),
        (np.empty((0, 2)), [], "shape"),
        ([[1e-300]], [1e300], "too large"),
    ],
)
def test_bad_input(a, b, words):
    with pytest.raises(InputError, match=words):
        solve(a, b)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("shape", [(20, 4), (4, 4), (3, 4), (2, 7), (5, 1)])
def test_homogeneous(shape, is_complex):
    a = random(np.random.default_rng(2), shape, is_complex)
    found, least = solve_homogeneous(a), max(np.linalg.eigvalsh(a.conj().T @ a)[0], 0)
    assert np.linalg.norm(found.x) == pytest.approx(1)
    assert np.linalg.norm(a @ found.x) == pytest.approx(found.residual, abs=1e-14)
    assert found.residual**2 == pytest.approx(least, abs=1e-13)
    assert found.x[np.argmax(abs(found.x))] == pytest.approx(abs(found.x).max())
