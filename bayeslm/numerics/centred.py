"""The cross-products of centred columns, as a few rows."""

import numpy as np
from scipy import sparse

from bayeslm.numerics.gram import Gram, NotFiniteError
from bayeslm.numerics.linalg import Array, diagonal, norms
from bayeslm.numerics.sparse import sparse_gram
from bayeslm.numerics.sweep import Centres, shifted, sweep


def column_means(a: Array, weights: Array | None) -> Array:
    """The weighted means (..., 1, k) of ``a`` (..., n, k), over the rows in use."""
    if weights is None:
        return np.asarray(np.ones((1, a.shape[-2])) @ a / max(a.shape[-2], 1))
    total = weights.sum(-1)[..., None, None]
    used = np.where(weights[..., None] > 0, a, 0.0)
    return np.asarray(weights[..., None, :] @ used / np.where(total > 0, total, 1))


def centred_norms(Y: Array, weights: Array | None) -> Array:
    """The weighted lengths (..., q) of columns less their means."""
    with np.errstate(all="ignore"):
        apart = Y - column_means(Y, weights)
        if weights is not None:
            apart = (
                np.where(weights[..., None] > 0, apart, 0)
                * np.sqrt(weights, dtype=float)[..., None]
            )
        return norms(apart.mT)


def centred_rows(X: Array, Y: Array, weights: Array | None) -> Array:
    """Rows (..., m, p + q) with the weighted cross-products of ``[X, Y]`` less its means."""
    root_weights = None if weights is None else np.sqrt(weights, dtype=float)
    if sparse.issparse(X):
        with_ones = sparse.hstack([sparse.csr_array(np.ones((len(Y), 1))), X], format="csr")
        return centred_gram(sparse_gram(with_ones, Y, root_weights), 0)[:, 1:]
    X = np.broadcast_to(X, (*Y.shape[:-1], X.shape[-1]))
    with np.errstate(invalid="ignore"):
        centres = Centres(None, column_means(X, weights), column_means(Y, weights))
    if not (np.isfinite(centres.x).all() and np.isfinite(centres.y).all()):
        raise NotFiniteError("the rows hold a NaN or an infinity")
    if X.ndim == 2 and len(X) <= X.shape[1]:
        # The rows are already few, and factoring their cross-products would be most of a fit.
        return np.hstack(shifted(X, Y, root_weights, None, centres))
    return _as_rows(sweep(X, Y, root_weights, None, centres))


def centred_gram(gram: Gram, intercept: int) -> Array:
    """The same, from exact cross-products in which one column is all ones."""
    k = gram.exponent.shape[-1]
    order = np.roll(np.arange(k), -intercept)
    gram = gram.columns(order)
    sums = gram.rounded[..., 0, :]
    total = np.where(sums[..., :1] > 0, sums[..., :1], 1)
    # Only a column whose mean is most of it loses digits when rounded products are centred.
    far = 2 * sums**2 > total * diagonal(gram.rounded)
    basis = np.tile(np.eye(k), (*sums.shape[:-1], 1, 1))
    basis[..., 0, 1:] = np.where(far, -sums / total, 0.0)[..., 1:]
    cross = gram.in_basis(basis)
    cross -= cross[..., :1] * (cross[..., :1, :] / total[..., None])
    cross[..., 0, :] = cross[..., 0] = 0.0
    rows = np.ldexp(_as_rows(cross), gram.exponent[..., None, :])
    return np.roll(rows, intercept, axis=-1)


def _as_rows(cross: Array) -> Array:
    """A square root of the upper triangle of cross-products, singular or not."""
    lengths = np.sqrt(diagonal(cross).clip(0))[..., None, :]
    unit = np.where(lengths > 0, lengths, 1.0)
    values, vectors = np.linalg.eigh(cross / unit / unit.mT, "U")
    return np.asarray(np.sqrt(values.clip(0))[..., None] * vectors.mT * lengths)
