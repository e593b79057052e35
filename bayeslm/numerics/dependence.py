"""A dependence among many columns, shown by a few passes over the rows."""

from functools import partial

import numpy as np

from bayeslm.numerics.exact import ROUNDING, members
from bayeslm.numerics.linalg import Array, Factor, diagonal, squares
from bayeslm.numerics.sweep import Centres, shifted
from bayeslm.numerics.threads import rows_per_block, sum_over_blocks


def dependence(
    cholesky: Factor,
    sizes: Array,
    centres: Centres,
    X: Array,
    root_weights: Array | None,
    extra: Array | None,
) -> Array:
    """The columns (p,) of the first near dependence, if it proves to be one to rounding.

    The rounded triangle gives a combination of columns that nearly vanishes. Taking out what
    the earlier columns explain of it, again and again, leaves nothing if they are collinear.
    """
    n, p = X.shape
    upper, root = cholesky.upper[:p, :p], cholesky.whitener[:p, :p]
    weak = (diagonal(upper) ** 2 <= 1e-6 * sizes[:p]) | (sizes[:p] == 0)
    j = weak.argmax()
    if not weak.any() or not np.isfinite(root).all():
        return np.zeros(p, bool)
    root = root[:, : j + 1].copy()
    root[centres.intercept or 0] -= centres.x[0] @ root
    uncentred = Centres(None, np.zeros((1, p)), np.zeros((1, 0)))

    def sums(combination: Array, rows: slice) -> Array:
        weighting = None if root_weights is None else root_weights[rows]
        prior = None if extra is None or rows.stop < n else extra[:, :p]
        x = shifted(X[rows], X[rows, :0], weighting, prior, uncentred)[0]
        left = x @ combination
        return np.concatenate([left @ x, squares(x.T), [left @ left]])

    combination = root[:, j]
    for _ in range(4):
        total = sum_over_blocks(partial(sums, combination), n, rows_per_block(n, p))
        parts = np.sqrt(total[p:-1]) * combination
        if np.sqrt(total[-1]) <= ROUNDING * abs(parts).sum():
            return members(parts, np.asarray(j))
        combination = combination - root[:, :j] @ (total[:p] @ root[:, :j])
    return np.zeros(p, bool)
