"""One pass over the rows: their cross-products in a basis, a block at a time.

The basis turns rows into ``[x mix, y - x pilot]``, where ``x`` and ``y`` are the
columns of ``X`` and ``Y`` less their centres.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeslm.numerics.linalg import Array, multiplier
from bayeslm.numerics.threads import BLOCK, blocks, rows_per_block, sum_over_blocks


class Centres(NamedTuple):
    """What to subtract from each column."""

    intercept: int | None  # a column of ones, without which nothing is subtracted
    x: Array  # (..., 1, p)
    y: Array  # (..., 1, q)
    unconfirmed: bool = False  # the intercept has been seen only in a sample of the rows
    finite: bool = False  # even the rows of weight zero have been seen to hold no NaN


def cell_blocks(count: int, n: int, k: int) -> list[slice]:
    """Equal blocks of ``count`` regressions of ``n`` rows and ``k`` columns.

    Each costs some hundreds of short calls, so they are longer than blocks of rows.
    """
    number = math.ceil(count * k * (n + k) / (16 * BLOCK))
    if number > 1:
        number += number % 2  # or one of two threads would be idle at the end
    return blocks(count, math.ceil(count / max(number, 1)))


def find_centres(X: Array, Y: Array, root_weights: Array | None) -> Centres:
    """The columns' weighted means if one of them is an intercept, and otherwise zeros."""
    share = np.ones((1, X.shape[-2]))
    if root_weights is not None:
        share = np.square(root_weights[..., None, :])
    total = (share @ np.ones((X.shape[-2], 1))).clip(1e-300)

    # One row in use rules out most columns, which then need not be read.
    first = 0 if root_weights is None else root_weights.argmax()
    for j in np.flatnonzero(X[np.unravel_index(first, X.shape[:-1])] == 1).tolist():
        if _all_ones(X[..., j], root_weights):
            sums = [share @ X, share @ Y]
            finite = [bool(np.isfinite(each).all()) for each in sums]
            for i, a in enumerate((X, Y)):
                if root_weights is not None and not finite[i]:
                    sums[i] = share @ _cleared(a.astype(float), root_weights)
            sums[0][..., j] = 0.0
            return Centres(j, sums[0] / total, sums[1] / total, finite=all(finite))
    return Centres(None, np.zeros(X[..., :1, :].shape), np.zeros(Y[..., :1, :].shape))


def shifted(
    X: Array, Y: Array, root_weights: Array | None, extra: Array | None, centres: Centres
) -> tuple[Array, Array]:
    """A few rows, centred and weighted, above the ``extra`` rows shifted likewise."""
    x = _less(X, centres.x)
    y = _less(Y, centres.y)
    if centres.unconfirmed and not _all_ones(x[..., centres.intercept], root_weights):
        x[:] = np.nan  # which sends the caller to exact cross-products
    if root_weights is not None:
        x *= root_weights[..., None]
        y *= root_weights[..., None]
        if not (centres.finite or root_weights.all()):
            x, y = _cleared(x, root_weights), _cleared(y, root_weights)
    if extra is None:
        return x, y
    p = x.shape[-1]
    ones = extra[..., [centres.intercept or 0]]
    x = np.concatenate([x, extra[..., :p] - ones * centres.x], -2)
    y = np.concatenate([y, extra[..., p:] - ones * centres.y], -2)
    return x, y


def _all_ones(column: Array, root_weights: Array | None) -> bool:
    """Whether a column holds one in every row that is used."""
    other = column != 1
    return not other.any() or (root_weights is not None and not (other & (root_weights > 0)).any())


def _less(a: Array, centres: Array) -> Array:
    """``a - centres``, laid out in a batch so that NumPy's loops run down the columns."""
    if not a.ndim == centres.ndim == 3 or (a.shape[2] > 8 and a.strides[1] > a.strides[2]):
        return np.asarray(a - centres)  # long rows are not worth transposing
    columns = np.subtract(a.transpose(2, 0, 1), centres.transpose(2, 0, 1), order="C")
    return np.asarray(columns.transpose(1, 2, 0))


def _cleared(a: Array, root_weights: Array) -> Array:
    """``a`` with zeros written over its rows of weight zero, which may hold NaN."""
    # Multiplying the bits is several times as quick as assigning through a mask.
    bits = a.view(np.int64)
    bits *= (root_weights > 0).astype(np.int64)[..., None]
    return a


def products(
    x: Array,
    y: Array,
    pilot: Array | None = None,
    mix: Array | None = None,
    x_cross: Array | None = None,
) -> Array:
    """The upper triangle of the cross-products of ``[x mix, y - x pilot]``.

    ``x_cross`` is the predictors' block, if an earlier pass has it in the same basis.
    With hundreds of predictors, that block is nearly all the work.
    """
    times = multiplier(x)
    if pilot is not None:
        y = y - times(x, pilot)
    if mix is not None:
        x = times(x, mix)
    p = x.shape[-1]
    k = p + y.shape[-1]
    cross = np.zeros((*y.shape[:-2], k, k))
    if x_cross is not None:
        cross[..., :p, :p] = x_cross
    elif x.ndim > 2 and p < 16:
        # On tiny matrices BLAS's general product is far quicker than its symmetric one,
        # which NumPy would choose for x'x. Setting one column apart avoids that.
        cross[..., :1, :1] = x[..., :1].mT @ x[..., :1]
        cross[..., :p, 1:p] = x.mT @ x[..., 1:]
    else:
        cross[..., :p, :p] = times(x.mT, x)
    cross[..., :p, p:] = times(x.mT, y)
    cross[..., p:, p:] = times(y.mT, y)
    return cross


def sweep(
    X: Array,
    Y: Array,
    root_weights: Array | None,
    extra: Array | None,
    centres: Centres,
    pilot: Array | None = None,
    mix: Array | None = None,
    x_cross: Array | None = None,
) -> Array:
    """The same as ``products`` of ``shifted``, for any number of rows."""
    n, p = X.shape[-2:]
    k = p + Y.shape[-1]
    step = max(rows_per_block(n, k), 4 * k)
    tiled = centres
    if X.ndim == 2 and X.flags.c_contiguous:
        # Subtracting a whole block is one long loop for NumPy, and not one a row.
        tiled = centres._replace(x=centres.x.repeat(step, -2))
    placeholder = None if x_cross is None else np.zeros(())

    def block(rows: slice) -> Array:
        given = X[..., rows, :], Y[..., rows, :]
        weighting = None if root_weights is None else root_weights[..., rows]
        if rows.stop < n:
            x, y = shifted(*given, weighting, None, tiled)
        else:
            x, y = shifted(*given, weighting, extra, centres)
        return products(x, y, pilot, mix, placeholder)

    cross = sum_over_blocks(block, n, step)
    if x_cross is not None:
        cross[..., :p, :p] = x_cross
    return cross
