"""Exact cross-products of rows that are mostly zeros, as those of a wide factor are."""

from functools import reduce
from operator import add

import numpy as np
from scipy import sparse

from bayeslm.numerics import error_free
from bayeslm.numerics.gram import PLACES, TOP, Gram, check_pairs, pair_keys
from bayeslm.numerics.linalg import Array
from bayeslm.numerics.threads import BLOCK, blocks

# A column that has a value in more than one row of this many is treated as dense.
_THIN = 16


def sparse_gram(X: sparse.csr_array, Y: Array, root_weights: Array | None) -> Gram:
    """What ``Gram.of`` gives, for finite rows, in time that grows with the values held."""
    n = X.shape[0]
    # So no thin column has more values in a block than can be summed exactly.
    step = min(_THIN * error_free.LONGEST, 2 * BLOCK * n // (X.nnz + 1))
    parts = (
        _of_block(X[rows], Y[rows], None if root_weights is None else root_weights[rows])
        for rows in blocks(n, max(step, error_free.LONGEST))
    )
    return reduce(add, parts)


def _of_block(X: sparse.csr_array, Y: Array, root_weights: Array | None) -> Gram:
    n, p = X.shape
    k = p + Y.shape[1]
    dense = np.bincount(X.indices, minlength=p) > n // _THIN
    full, thin = X[:, dense].toarray(), X[:, ~dense]
    among_full = Gram.of(full, Y, root_weights)
    # Here the thin columns come first, and the dense ones and the responses follow.
    t = thin.shape[1]
    weighting = None if root_weights is None else root_weights.repeat(np.diff(thin.indptr))
    largest = np.zeros(t)
    np.maximum.at(largest, thin.indices, abs(thin.data) * (1 if weighting is None else weighting))
    power = np.append(error_free.exponent(largest), among_full.exponent)
    own = _digits(thin.data, power[thin.indices], weighting)
    others = _digits(np.vstack([full.T, Y.T]), power[t:, None], root_weights)
    used = [(i, _like(thin, digit)) for i, digit in enumerate(own) if digit.any()]

    # Any two columns that meet in a row have a product, whichever places it fills.
    pattern = _like(thin, np.ones(thin.nnz))
    first, second = sparse.triu(pattern.T @ pattern).coords
    check_pairs(len(first) + t * (k - t))
    within = np.zeros((PLACES, len(first)))
    across = np.zeros((PLACES, k - t, t))
    rows = others.reshape(-1, n).T.copy()
    for i, a in used:
        across[i + 3 : i + 3 + len(others)] += (a.T @ rows).T.reshape(len(others), k - t, t)
        for j, b in used:
            within[i + j + 3] += (a.T @ b)[first, second]

    order = np.concatenate([np.flatnonzero(~dense), np.flatnonzero(dense), np.arange(p, k)])
    keys = [
        pair_keys(order[first], order[second]),
        pair_keys(order[t:, None], order[:t]).ravel(),
        pair_keys(*(order[t + each] for each in among_full.pairs)),
    ]
    digits = np.hstack([within, across.reshape(PLACES, -1), among_full.digits])
    kept = digits.any(0)  # in sorted rows, a level that fills a block meets no other
    digits = error_free.carry(digits.compress(kept, 1), TOP)
    return Gram(np.concatenate(keys)[kept], digits, power[order.argsort()])


def _digits(values: Array, power: Array, root_weights: Array | None) -> Array:
    """Those of the weighted values, in units of ``2**power``."""
    scaled = np.ldexp(values, np.where(power == error_free.NOTHING, 0, -power))
    if root_weights is None:
        return error_free.split(scaled[None])
    return error_free.split(error_free.times(scaled, root_weights), error_free.PLACES + 1)


def _like(pattern: sparse.csr_array, values: Array) -> sparse.csr_array:
    return sparse.csr_array((values, pattern.indices, pattern.indptr), pattern.shape)
