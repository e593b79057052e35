"""The triangle from exact cross-products."""

import numpy as np
import pytest
from numerics.problems import assert_fits, problem, spy
from numpy.testing import assert_allclose

from bayeslm.numerics.exact import solve_exact
from bayeslm.numerics.gram import Gram
from bayeslm.numerics.solve import triangle


@pytest.mark.parametrize("q", [1, 2, 3])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_the_exact_route_fits_ordinary_data(q, batch, rng, monkeypatch):
    X, Y = problem(30, q=q, batch=batch)
    X, extra = X * [1e-3, 1, 1e4], rng.normal(size=(2, 3 + q))
    rounds = spy(monkeypatch, Gram, "in_basis")
    found = solve_exact(Gram.of(X, Y), 3, extra)
    assert len(rounds) <= (3 if q == 1 else 6)
    assert_fits(found, X, Y, None, np.broadcast_to(extra, (*batch, 2, 3 + q)))


def test_each_cell_names_its_own_first_dependence():
    X, Y = problem(20, p=5, batch=(6,))
    X[1, :, 3] = 0.1 * X[1, :, 0] - 30 * X[1, :, 2]
    X[2, :, 2] = 0
    X[3, :, 2], X[3, :, 4] = 1e9 * X[3, :, 0], X[3, :, 3]
    Y[4, :, 1] = 3 * Y[4, :, 0]
    Y[5, :, 0] = X[5] @ np.arange(5.0)
    for found in solve_exact(Gram.of(X, Y), 5), triangle(X, Y):
        named = [np.flatnonzero(cell).tolist() for cell in found.dependent]
        assert named == [[], [0, 2, 3], [2], [0, 2], [5, 6], []]
        assert found.exact_fit[[0, 5]].tolist() == [[False, False], [True, False]]
        assert_allclose(found.coef[5, :, 0], np.arange(5), atol=1e-13)
        left = np.linalg.lstsq(X[5], Y[5, :, 1])[1][0]
        assert_allclose((found.noise_root[5] ** 2).sum(1), [0, left], atol=1e-24)
        assert_allclose(found.coef[0], np.linalg.lstsq(X[0], Y[0])[0])


@pytest.mark.parametrize(("apart", "collinear"), [(1e-13, False), (3e-16, True)])
def test_columns_are_collinear_only_to_rounding(apart, collinear):
    assert triangle(*problem(30, apart=apart)).dependent.any() == collinear


def test_columns_that_never_settle_are_reported_as_dependent(monkeypatch):
    monkeypatch.setattr("bayeslm.numerics.exact._ROUNDS", 1)
    for apart, unsettled in [(1, False), (1e-6, True)]:
        found = solve_exact(Gram.of(*problem(20, q=1, apart=apart)), 3)
        assert found.dependent.tolist() == [unsettled] * 3 + [False]
