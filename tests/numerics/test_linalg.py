"""Small pieces of batched linear algebra."""

import numpy as np
import pytest
from numerics.problems import assert_alone_as_in_a_batch
from numpy.testing import assert_allclose

from bayeslm.numerics import linalg


@pytest.mark.parametrize("rows", [2, 600])
@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_norms_neither_overflow_nor_vanish(rows, unit):
    assert_allclose(linalg.norms(np.tile([3.0, -4], (rows, 1)) * unit), np.full(rows, 5 * unit))


@pytest.mark.parametrize("shape", [(3, 3), (2, 3, 3), (4, 5, 3, 3), (2, 25, 25), (3, 70, 4, 4)])
def test_factors_multiply_back_and_give_the_inflation(shape, rng):
    k = shape[-1]
    rows = rng.normal(size=(*shape[:-2], 2 * k, k))
    cross = rows.mT @ rows
    found, sizes = linalg.factor(np.triu(cross)), linalg.diagonal(cross)
    assert_allclose(found.upper.mT @ found.upper, cross, atol=1e-12)
    assert_allclose(found.whitener @ found.upper, np.broadcast_to(np.eye(k), shape), atol=1e-12)
    assert_allclose(linalg.square_root(rows.mT), found.upper.mT, atol=1e-12)
    truth = (linalg.diagonal(np.linalg.inv(cross)) * sizes).max(-1)
    assert_allclose(found.inflation(sizes), truth)


@pytest.mark.parametrize("copies", [1, 100])
def test_singular_matrices_factor_without_harming_their_neighbours(copies):
    cross = np.array([[[4.0, 2], [2, 5]], [[4, 2e3], [2e3, 1e6]], [[9, 0], [0, 0]]])
    cross = np.tile(cross, (copies, 1, 1))
    found = linalg.factor(cross)
    assert_allclose(found.upper[0], [[2, 1], [0, 2]], 1e-15)
    assert_allclose((found.upper.mT @ found.upper)[1], cross[1], 1e-13)
    inflation = found.inflation(linalg.diagonal(cross))
    assert inflation[0] == pytest.approx(1.25) and inflation[1] > 1e13 and inflation[2] == np.inf


def test_a_singular_triangle_does_not_stop_its_batch():
    with np.errstate(all="ignore"):
        found = linalg.invert_triangle(np.array([[[2.0, 1], [0, 4]], [[1, 1], [0, 0]]]))
    assert_allclose(found[0], [[0.5, -0.125], [0, 0.25]])
    assert np.isinf(found[1, 1, 1])


@pytest.mark.parametrize("shape", [(3, 3), (30, 30), (2, 30, 30)])
def test_a_singular_triangle_has_no_finite_inverse(shape):
    upper = np.triu(np.ones(shape))
    upper[..., 1, 1] = 0
    with np.errstate(all="ignore"):
        assert np.isinf(linalg.invert_triangle(upper)[..., 1, 1]).all()


def test_a_matrix_made_indefinite_by_rounding_still_factors():
    cross = np.array([[1, 1 + 1e-12], [1 + 1e-12, 1]])
    upper = linalg.factor(cross).upper
    assert_allclose(upper.T @ upper, cross, 1e-11)


def test_a_batch_gives_what_a_cell_gives_alone():
    assert_alone_as_in_a_batch(lambda X, Y: linalg.norms(X))
    assert_alone_as_in_a_batch(lambda X, Y: linalg.factor(X.mT @ X * np.diag([1, 1, 0, 1])).upper)
