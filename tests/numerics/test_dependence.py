"""Collinear columns among many, found without exact cross-products."""

import numpy as np
import pytest
from numerics.problems import problem, spy

from bayeslm.numerics.exact import solve_exact
from bayeslm.numerics.gram import Gram
from bayeslm.numerics.solve import triangle

P = 120


def planted(kind, rng):
    X, Y = problem(700, p=P)
    X[:, 2:] = X[:, 2:] * np.geomspace(1e-4, 1e4, P - 2)
    if kind == "few":
        X[:, 30] = X[:, 20] + 2 * X[:, 22]
        return X, Y, [20, 22, 30]
    if kind == "shifted":
        X[:, 30] = X[:, 70] + 2000
        return X, Y, [1, 30, 70]
    if kind == "zero":
        X[:, 50] = 0
        return X, Y, [50]
    X[:, 2:] = np.eye(P - 2)[rng.permutation(700) % (P - 2)]  # with the intercept, in column 1
    return X, Y, list(range(1, P))


@pytest.mark.parametrize("kind", ["few", "shifted", "zero", "every level"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_columns_are_named_as_the_exact_route_names_them(kind, weighted, rng, monkeypatch):
    X, Y, expected = planted(kind, rng)
    weights, extra = None, None
    if weighted:
        weights, extra = rng.uniform(1, 9, 700), np.zeros((1, P + 2))
        weights[3], X[3] = 0, np.nan
    exact = solve_exact(Gram.of(X, Y, None if weights is None else weights**0.5), P)
    assert np.flatnonzero(exact.dependent).tolist() == expected
    exactly = spy(monkeypatch, Gram, "of")
    assert np.flatnonzero(triangle(X, Y, weights, extra).dependent).tolist() == expected
    assert not exactly


def test_columns_that_are_only_nearly_collinear_are_fitted(rng):
    X, Y, _ = planted("few", rng)
    X[:, 30] *= 1 + 1e-12 * np.cos(np.arange(700))
    assert not triangle(X, Y).dependent.any()


def test_a_priors_rows_can_tell_the_columns_apart(rng):
    X, Y, _ = planted("few", rng)
    assert not triangle(X, Y, None, 1e-9 * np.eye(P + 2)[[30]]).dependent.any()
