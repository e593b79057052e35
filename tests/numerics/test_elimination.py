"""Sparse elimination, against dense algebra on the same matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from bayeslm.numerics.elimination import Elimination, pivots_variance

K, C, M = 200, 3, 2
COLUMNS = np.arange(1, K)
#: Where the entries above the diagonal are.
PATTERNS = {
    "tree": (COLUMNS // 4, COLUMNS),
    "chain": (COLUMNS - 1, COLUMNS),
    "diagonal": (COLUMNS[:0], COLUMNS[:0]),
    "scattered": np.nonzero(np.triu(np.random.default_rng(0).random((K, K)) < 0.02, 1)),
}


def eliminated(name, rng):
    """Diagonally dominant matrices with a dense border; and their elimination."""
    i, j = PATTERNS[name]
    a = np.zeros((M, K + C, K + C))
    a[:, i, j] = rng.normal(size=(M, len(i)))
    a[..., K:] = rng.normal(size=(M, K + C, C))
    a = a + a.mT
    a += np.eye(K + C) * (1 + abs(a).sum(-1, keepdims=True))
    plan = Elimination(i, j, K)
    i, j = np.append(i, np.arange(K)), np.append(j, np.arange(K))
    values = np.zeros((plan.size, M))
    values[plan.places(i, j)] = a[:, i, j].T
    core, steps = plan.run(values, a[..., K:].swapaxes(0, 1).copy())
    return a, np.append(plan.core, K + np.arange(C)), core, steps


@pytest.mark.parametrize("name", PATTERNS)
def test_the_core_is_the_schur_complement(rng, name):
    a, kept, core, steps = eliminated(name, rng)
    assert len(kept) < K / 2
    assert_allclose(np.linalg.inv(core), np.linalg.inv(a)[:, kept][..., kept], atol=1e-13)
    pivots = sum(np.log(step.sizes).sum(0) for step in steps)
    assert_allclose(pivots + np.linalg.slogdet(core)[1], np.linalg.slogdet(a)[1], rtol=1e-13)


@pytest.mark.parametrize("name", PATTERNS)
def test_substitution_gives_a_root_of_the_inverse(rng, name):
    a, kept, core, steps = eliminated(name, rng)
    x = np.repeat(np.eye(K + C)[:, None], M, 1)
    x[kept[:, None], :, kept] = np.linalg.cholesky(np.linalg.inv(core)).transpose(1, 2, 0)
    for step in reversed(steps):
        step.substitute(x)
    root = x.swapaxes(0, 1)
    assert_allclose(root @ root.mT, np.linalg.inv(a), atol=1e-13)


@pytest.mark.parametrize("name", PATTERNS)
def test_the_pivots_variance_is_that_given_the_core(rng, name):
    a, kept, _, steps = eliminated(name, rng)
    A, B = rng.normal(size=(5, 7)), rng.normal(size=(7, K))
    gone = np.setdiff1d(np.arange(K), kept)
    loads = (A @ B)[:, gone]
    expected = np.diag(loads @ np.linalg.solve(a[1][np.ix_(gone, gone)], loads.T))
    found = pivots_variance(steps, sparse.csr_array(A), sparse.csr_array(B), 1)
    assert_allclose(found, expected, rtol=1e-12)
