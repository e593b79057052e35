"""Many regressions, stacked for the solver, against one least-squares fit for each."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayeslm as blm
from bayeslm.conjugate.update import Observations
from bayeslm.data.stacks import Stacks
from bayeslm.numerics import solve
from bayeslm.numerics.threads import BLOCK

RTOL = 1e-10  # these designs are well conditioned, but a coefficient may be near zero


def least_squares(X, Y, weights, prior=None):
    rows = np.c_[X, Y][weights > 0] * np.sqrt(weights[weights > 0, None])
    rows = rows if prior is None else np.r_[rows, prior]
    return np.linalg.lstsq(rows[:, : X.shape[1]], rows[:, X.shape[1] :])[0]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("layout", ["shuffled", "sorted", "in runs", "in runs but for one row"])
def test_rows_reach_their_cells_in_their_given_order(order, weighted, layout, rng):
    n = 5 * BLOCK  # so that they are sorted in several parts
    cell = (rng.uniform(size=n) ** 2 * 700).astype(int)
    cell[cell == 5] = 6
    if layout != "shuffled":
        rank = np.arange(700) if layout == "sorted" else rng.permutation(700)
        cell = cell[rank[cell].argsort()]
    if layout == "in runs but for one row":
        cell[-1] = cell[0]
    X = np.asarray(np.c_[np.arange(n), cell], np.float32, order)
    Y, weights = rng.normal(size=(n, 1)), rng.uniform(1, 2, n) if weighted else None
    stacks = Stacks.of_cells(Observations(X, Y, weights), cell, np.bincount(cell)).stacks
    assert sorted(np.concatenate([cells for cells, _ in stacks])) == list(range(700))
    for cells, rows in stacks:
        for i, each in enumerate(cells):
            own = np.flatnonzero(cell == each)
            assert_array_equal(rows.X[i, : len(own)], X[own])
            assert_array_equal(rows.Y[i, : len(own)], Y[own])
            w = np.ones(rows.X.shape[1]) if rows.weights is None else rows.weights[i]
            assert_array_equal(w[: len(own)], weights[own] if weighted else 1)
            assert not w[len(own) :].any()


@pytest.mark.parametrize("count, n", [(6000, 40), (3, 3000)])
@pytest.mark.parametrize("prior", [None, "shared", "own"])
@pytest.mark.parametrize("design", ["shared", "own", "gaps"])
def test_each_cell_of_several_blocks_gets_its_own_fit(count, n, prior, design, rng, monkeypatch):
    monkeypatch.delattr(solve, "solve_exact")  # which would hide a fault of the quick route
    X = rng.normal(3, size=(1 if design == "shared" else count, n, 3))
    X[..., 0] = 1
    Y, weights = X.sum(-1, keepdims=True) + rng.normal(size=(count, n, 2)), np.ones((count, n))
    if design == "gaps":
        weights = rng.uniform(-0.2, 2, (count, n)).clip(0)
        X[weights == 0], Y[weights == 0] = np.nan, np.inf
    extra = None if prior is None else rng.normal(size=(count, 4, 5) if prior == "own" else (4, 5))
    rows = Observations(X, Y, weights if design == "gaps" else None)
    found = Stacks.of_axes(rows, (count,)).triangle(extra)
    for i in np.linspace(0, count - 1, 7, dtype=int):
        own = extra[i] if prior == "own" else extra
        assert_allclose(found.coef[i], least_squares(X[i % len(X)], Y[i], weights[i], own), RTOL)


def test_many_shuffled_groups_with_gaps_have_their_own_regions_and_densities(rng):
    n, count = 5 * BLOCK, 8000  # enough for every step to be shared among threads
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("xzy"))
    data["g"] = rng.integers(count, size=n)
    data.loc[::50, "z"] = np.nan
    with pytest.warns(UserWarning, match="dropped"):
        post = blm.fit("y ~ x + z", data, by="g")
    axes, density = blm.region(post).axes, blm.logpdf(post, 0 * post.coef)
    for g in (0, count // 2, count - 1):
        rows = data[data.g == g].dropna()
        X, df = np.c_[np.ones(len(rows)), rows.x, rows.z], len(rows) - 3
        coef, scatter, *_ = np.linalg.lstsq(X, rows.y)
        shape = np.linalg.inv(X.T @ X) * scatter / df
        assert_allclose(post.coef[g], coef, RTOL)
        assert_allclose(density[g], stats.multivariate_t(coef, shape, df).logpdf([0, 0, 0]), RTOL)
        own = axes[g].values
        assert_allclose(own @ own.T, shape * 3 * stats.f(3, df).ppf(0.95), RTOL)
