"""Small pieces of batched linear algebra that the rest of the package shares."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack

from bayeslm.limits import check_entries

Array: TypeAlias = NDArray[Any]

EPS = float(np.finfo(float).eps)


def multiplier(a: Array) -> Callable[[Array, Array], Array]:
    """The matrix product for arrays like ``a``.

    ``np.dot`` knows no batches, but unlike ``@`` it lets other threads run even when
    the result is small. A long fit takes half as long again without it.
    """
    return np.dot if a.ndim == 2 else np.matmul


def times(A: Array, B: Array) -> Array:
    """``A @ B``, where ``A`` may be a sparse matrix and ``B`` a batch."""
    if not sparse.issparse(A):
        return np.asarray(A @ B)
    beside = A @ np.moveaxis(B, -2, 0).reshape(B.shape[-2], -1)
    return np.moveaxis(beside.reshape(-1, *B.shape[:-2], B.shape[-1]), 0, -2)


def dense(A: Array) -> Array:
    """A sparse matrix as an array, and an array as it is."""
    if not sparse.issparse(A):
        return A
    check_entries(2.0 * math.prod(A.shape), "the rows' columns", "use fewer rows")
    return np.asarray(sparse.csr_array(A).toarray())


def diagonal(a: Array) -> Array:
    """The diagonals of ``a`` (..., k, k)."""
    return a.diagonal(0, -2, -1)


def norms(a: Array) -> Array:
    """The lengths of the rows of ``a``, safe where their squares would overflow."""
    # hypot would add a fifth to a large batch of fits, so there we first try without it.
    # Small arrays keep it, since its bits do not depend on their layout in memory: a
    # posterior read back from a file then gives the very same summary.
    if a.size > 1000:
        unguarded: Array = np.sqrt(squares(a))
        if not ((unguarded < 1e-140) | (unguarded > 1e140)).any():
            return unguarded
    lengths: Array = np.hypot.reduce(a, axis=-1, initial=0.0)
    return lengths


def squares(a: Array) -> Array:
    """The squared lengths of the rows of ``a``."""
    total: Array = np.einsum("...i,...i->...", a, a)
    return total


def log_det(triangular: Array) -> Array:
    """``log |det|`` of triangular matrices."""
    total: Array = np.log(abs(diagonal(triangular))).sum(-1)
    return total


def square_root(root: Array) -> Array:
    """A lower triangle ``T`` with ``TT' = root root'``, for any (..., k, r >= k)."""
    if root.shape[-2:] == (1, 1):  # as for one response, at every sweep of a sampler
        return np.asarray(abs(root))
    lower = np.asarray(np.linalg.qr(root.mT, mode="r")).mT
    # QR leaves each column's sign free; fixing it makes results comparable.
    return np.where(diagonal(lower)[..., None, :] < 0, -lower, lower)


def invert_triangle(upper: Array) -> Array:
    """Back-substitute the identity through upper triangles (..., k, k).

    The inverse of a singular one holds infinities or NaN.
    """
    k = upper.shape[-1]
    # The loop at the end pays only for many small matrices, but it alone survives a singular one.
    if upper.ndim == 2:
        # A general solver would add half to the time of a wide fit.
        solved, zero_pivot = lapack.dtrtri(upper)
        if zero_pivot <= 0:
            return np.asarray(solved)
    elif k == 1:
        return np.asarray(1 / upper)
    elif k > 24:
        return np.reshape([invert_triangle(a) for a in upper.reshape(-1, k, k)], upper.shape)
    elif upper.size < 16 * k * k and diagonal(upper).all():
        return np.linalg.solve(upper, np.eye(k))
    a = np.ascontiguousarray(_batch_last(upper))
    out = np.zeros_like(a)
    for i in reversed(range(k)):
        out[i, i] = 1 / a[i, i]
        below = out[i + 1 :, i + 1 :]
        out[i, i + 1 :] = np.einsum("j...,jk...->k...", a[i, i + 1 :], below) / -a[i, i]
    return np.ascontiguousarray(_batch_first(out))


def _batch_last(a: Array) -> Array:
    """Matrices as (k, k, ...), where each step of an elimination is a long vector operation.

    LAPACK would spend several times as long entering and leaving each small matrix.
    """
    return a.transpose(-2, -1, *range(a.ndim - 2))


def _batch_first(a: Array) -> Array:
    return a.transpose(*range(2, a.ndim), 0, 1)


class Factor(NamedTuple):
    """The Cholesky triangle of cross-products, and its inverse."""

    upper: Array
    whitener: Array

    def inflation(self, sizes: Array) -> Array:
        """The largest variance inflation factor among the columns of these ``sizes``.

        ``sizes`` are the leading columns' sums of squares. Rounding in the
        cross-products is magnified by about this much.
        """
        k = sizes.shape[-1]
        factors = squares(self.whitener[..., :k, :k]) * sizes
        # A column of zeros has no size to inflate, and is as singular as can be.
        factors = np.where(sizes == 0, np.inf, factors)
        largest: Array = np.asfortranarray(factors).max(-1)  # so that NumPy's loop is the batch
        return largest


def factor(cross: Array) -> Factor:
    """Factor the upper triangle of cross-products (..., k, k), even singular ones.

    A matrix that is singular to working precision is shifted first. Its inflation
    is then enormous, so it only ever serves to choose a better basis.
    """
    k = cross.shape[-1]
    if k > 12 or cross.size < 200 * k * k:
        try:
            upper = np.linalg.cholesky(cross, upper=True)
        except np.linalg.LinAlgError:
            upper = _shifted_cholesky(cross)
        return Factor(upper, invert_triangle(upper))
    # The steps that take the cross-products to U take the identity beside them to U^-T.
    a = np.zeros((k, 2 * k, *cross.shape[:-2]))
    a[:, :k] = _batch_last(cross)
    with np.errstate(all="ignore"):
        for i in range(k):
            a[i, :i] = 0.0
            a[i, k + i] = 1.0
            row = a[i, i : k + i + 1]
            row -= np.einsum("j...,jk...->k...", a[:i, i], a[:i, i : k + i + 1])
            row /= np.sqrt(row[0])
    upper, whitener = _batch_first(a[:, :k]), _batch_first(a[:, k:]).mT
    if (failed := np.isnan(upper[..., -1, -1])).any():  # some pivot was not positive
        upper[failed] = _shifted_cholesky(cross[failed])
        whitener[failed] = invert_triangle(upper[failed])
    return Factor(upper, whitener)


def _shifted_cholesky(cross: Array) -> Array:
    k = cross.shape[-1]
    lengths = np.sqrt(diagonal(cross))[..., None, :]
    lengths = np.where(lengths == 0, 1.0, lengths)
    unit = np.nan_to_num(cross / lengths / lengths.mT)  # a NaN comes back with the lengths
    margin = 16 * k * EPS
    if k > 100:  # where eigenvalues take several times as long as trying the least shift
        with suppress(np.linalg.LinAlgError):
            return np.asarray(np.linalg.cholesky(unit + margin * np.eye(k), upper=True) * lengths)
    least = np.linalg.eigvalsh(unit, "U")[..., :1, None]
    shift = np.where(least < margin, margin + abs(least), 0.0)
    return np.asarray(np.linalg.cholesky(unit + shift * np.eye(k), upper=True) * lengths)
