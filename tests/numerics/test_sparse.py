"""Exact cross-products of sparse rows, against fractions."""

import numpy as np
import pytest
from numerics.problems import fractions, value
from numpy.testing import assert_array_equal
from scipy import sparse

from bayeslm.numerics.sparse import sparse_gram


def rows(n, rng, levels=24):
    """An intercept, a slope for each level, a column of zeros, and a second factor."""
    level, other = np.eye(levels)[rng.integers(levels, size=(2, n))]
    slopes = level * rng.uniform(1, 2, (n, 1)) * np.geomspace(1e-9, 1e9, levels)
    return np.c_[np.ones(n), slopes, np.zeros(n), other], rng.uniform(-2, -1, (n, 2))


def test_sparse_cross_products_are_exact(rng):
    X, Y = rows(90, rng)
    truth = fractions(np.c_[X, Y])
    assert_array_equal(value(sparse_gram(sparse.csr_array(X), Y, None)), truth.T @ truth)


def test_weights_are_multiplied_in_exactly(rng):
    X, Y = rows(90, rng)
    scale = rng.uniform(1, 300, 90)
    truth = fractions(np.c_[X, Y]) * fractions(scale)[:, None]
    truth = truth.T @ truth
    error = value(sparse_gram(sparse.csr_array(X), Y, scale)) - truth
    assert (abs(error) <= 2.0**-90 * abs(truth)).all()


@pytest.mark.parametrize("levels", [2, 17])
def test_long_sums_of_full_floats_stay_exact(levels, rng):
    n = 150_000
    x, y = rng.integers(2**52, 2**53, (2, n))
    level = rng.integers(levels, size=n)
    X = sparse.csr_array((x * 1.0, (np.arange(n), level)))
    found = value(sparse_gram(X, y[:, None] * 1.0, None))
    own, beside = (a[level == 1].astype(object) for a in (x, y))
    assert found[1].tolist() == [0, own @ own, *[0] * (levels - 2), own @ beside]
