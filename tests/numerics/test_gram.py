"""Exact cross-products, against fractions."""

import numpy as np
import pytest
from numerics.problems import assert_alone_as_in_a_batch, fractions, problem, value
from numpy.testing import assert_allclose, assert_array_equal

from bayeslm.numerics.gram import Gram, NotFiniteError


def test_cross_products_are_exact_and_stay_so_when_merged(rng):
    rows = rng.uniform(1, 2, (12, 6)) * [1, 1, 1, 1, 1e9, -1e-9]
    rows[:, :4] = rng.integers(0, 9, (12, 4)) * [1, 1, 0, 1]
    rows[6:] *= 8
    scale, truth = rng.uniform(1, 300, 12), fractions(rows)
    first, second = (Gram.of(part[:, :2], part[:, 2:]) for part in (rows[:6], rows[6:]))
    assert_array_equal(value(first + second), truth.T @ truth)
    picked = truth[:6, [5, 2, 1]]
    assert_array_equal(value(first.columns(np.array([5, -1, 1]))), picked.T @ picked)

    scale[3], rows[3] = 0, np.nan
    truth *= fractions(scale)[:, None]
    error = value(Gram.of(rows[:, :2], rows[:, 2:], scale)) - truth.T @ truth
    assert (abs(error) <= 2.0**-90 * abs(truth.T @ truth)).all()
    with pytest.raises(NotFiniteError):
        Gram.of(rows[:, :2], rows[:, 2:])


def test_cross_products_of_many_full_rows_are_exact(rng):
    whole = rng.integers(2**52, 2**53, (9000, 2))
    truth = whole.astype(object)
    assert_array_equal(value(Gram.of(whole[:, :1] * 1.0, whole[:, 1:] * 1.0)), truth.T @ truth)


def test_cells_of_a_batch_can_be_picked_or_left_empty():
    X, Y = problem(4, batch=(3,), offset=3.0)
    rows = fractions(np.concatenate([X, Y], -1))[[2, 0, 0, 1]] * np.c_[[1, 0, 1, 1]][..., None]
    assert_array_equal(value(Gram.of(X, Y).cells(np.array([2, -1, 0, 1]))), rows.mT @ rows)


def test_a_change_of_basis_is_rounded_only_once(rng):
    X, Y = problem(8, apart=1e-9, noise=1e-9)
    gram = Gram.of(X, Y)
    rows = np.c_[X, Y] / 2.0**gram.exponent
    basis = np.linalg.inv(np.linalg.qr(rows, mode="r"))
    cross = gram.in_basis(basis)
    moved = fractions(rows) @ fractions(basis)
    assert_allclose(cross, (moved.T @ moved).astype(float), 1e-13, 1e-15)


def test_cross_products_of_tiny_terms_and_of_many_columns(rng):
    terms = rng.uniform(1, 2, (2, 3, 2)) * 1e-40
    rows = fractions(terms).sum(0)
    assert_array_equal(value(Gram.of_terms(terms)), rows.T @ rows)
    rows = rng.integers(-3, 4, (3, 131)) * 1.0
    gram = Gram.of(rows[:, :1], rows[:, 1:])
    rows /= 2.0 ** gram.exponent.clip(-9)
    assert_array_equal(gram.in_basis(2 * np.eye(131)), 4 * rows.T @ rows)


def test_a_batch_of_terms_gives_what_a_cell_gives_alone():
    assert_alone_as_in_a_batch(lambda X, Y: Gram.of_terms(X[None]).rounded)
