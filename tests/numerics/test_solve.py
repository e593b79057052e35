"""The choice between rounded and exact cross-products, for one fit, a batch or pieces."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from numerics.problems import assert_alone_as_in_a_batch, assert_fits, problem, spy, value
from numpy.testing import assert_allclose, assert_array_equal
from oracle import exact_posterior
from threadpoolctl import threadpool_limits

from bayeslm.numerics import solve
from bayeslm.numerics.exact import solve_exact
from bayeslm.numerics.gram import Gram
from bayeslm.numerics.solve import compress, triangle


@cache
def hard_problem(kind, level):
    settings = {"noise": dict(noise=level), "apart": dict(apart=level)}
    X, Y = problem(90, **settings.get(kind, dict(offset=1 / level)))
    return X, Y, exact_posterior(X, Y, digits=80)


@pytest.mark.parametrize("kind", ["noise", "apart", "offset"])
@pytest.mark.parametrize("first", [0, 4, 8])
def test_digits_hold_on_both_sides_of_the_choice_of_route(kind, first):
    for level in 10.0 ** -np.arange(first, first + 4):
        X, Y, truth = hard_problem(kind, level)
        found = triangle(X, Y)
        assert (abs(found.coef - truth.coef) <= 1e-12 * np.maximum(abs(truth.coef), truth.se)).all()
        assert_allclose((found.root**2).sum(1), np.diag(truth.V), 1e-11)
        assert_allclose((found.noise_root**2).sum(1), np.diag(truth.Psi), 1e-11)


def test_only_the_hard_cells_of_a_batch_take_the_exact_route(rng, monkeypatch):
    X, Y = problem(100, batch=(2, 2))
    weights, extra = rng.uniform(1, 2, (2, 100)), 1e-9 * rng.normal(size=(2, 1, 1, 5))
    examined = spy(monkeypatch, solve, "solve_exact")
    triangle(X, Y, weights, extra), triangle(X[0, 0], Y[0, 0])
    assert not examined
    X[1, 0], Y[1, 0] = problem(100, noise=1e-5)
    found = triangle(X, Y, weights, extra)
    assert [len(gram.exponent) for gram, *_ in examined] == [1]
    assert_fits(found, X, Y, np.sqrt(weights), np.broadcast_to(extra, (2, 2, 1, 5)))


@pytest.mark.parametrize("batched", range(3))
def test_any_one_argument_may_bring_the_batch(batched, rng):
    given = [*problem(30), rng.normal(size=(2, 5))]
    full = [np.stack([a, a * (2 if i == batched else 1)]) for i, a in enumerate(given)]
    given[batched] = full[batched]
    assert_fits(triangle(*given[:2], None, given[2]), *full[:2], None, full[2])


@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_prior_alone_has_a_triangle(batch, rng):
    X, Y = np.zeros((*batch, 0, 3)), np.zeros((*batch, 0, 1))
    extra = rng.normal(size=(*batch, 6, 4))
    assert_fits(triangle(X, Y, None, extra), X, Y, None, extra)


@pytest.mark.parametrize(
    "settings", [{}, dict(ones=None), dict(apart=0.01), dict(offset=50.0, ones=0)]
)
def test_long_pieces_are_compressed_quickly_and_merge(settings, rng, monkeypatch):
    X, Y = problem(1300, **settings)
    weights, exactly = rng.uniform(1, 2, 1300), spy(monkeypatch, Gram, "of")
    long, short = (compress(X[s], Y[s], weights[s]) for s in (slice(1200), slice(1200, None)))
    assert [len(call[0]) for call in exactly] == [100]
    assert_fits(solve_exact(long + short, 3), X, Y, np.sqrt(weights))


def test_short_pieces_are_compressed_exactly(rng):
    rows = rng.integers(0, 9, (1050, 4))
    assert_array_equal(value(compress(rows[:, :3] * 1.0, rows[:, 3:] * 1.0)), rows.T @ rows)


def test_a_batch_of_many_rows_gives_what_a_cell_gives_alone():
    assert_alone_as_in_a_batch(lambda X, Y: triangle(X.repeat(190, -2), Y.repeat(190, -2)).coef)


def test_a_large_batch_is_solved_in_parts_that_keep_their_order(monkeypatch):
    X, Y = problem(30, batch=(10_000,))
    parts = spy(monkeypatch, solve, "_solve")
    coef = triangle(X, Y).coef
    assert len(parts) > 1
    assert_allclose(coef, np.linalg.pinv(X) @ Y)


def test_a_long_fit_holds_little_memory(rng):
    X = rng.normal(size=(150_000, 5))
    with threadpool_limits(1):  # each thread would hold a block of its own
        triangle(X[:, :4], X[:, 4:])  # first, for any imports
        tracemalloc.start()
        try:
            triangle(X[:, :4], X[:, 4:])
            assert tracemalloc.get_traced_memory()[1] < X.nbytes / 2
        finally:
            tracemalloc.stop()
