"""From the rows of a regression with blocks to their sums, at one set of weights or at many."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayeslm.conjugate.blocks import Shapes, Sparse, Sums, on_levels
from bayeslm.numerics.linalg import Array


class Columns(NamedTuple):
    """The rows of a regression. Z is ``raw @ frame``, which would be less sparse."""

    level: Array  # (n,)
    V: Array  # (r, n)
    raw: Sparse
    frame: Sparse
    E: Array  # (n, p + 1)
    shapes: Shapes

    def projected(self, weights: Array | None) -> tuple["Columns", Array, Array]:
        """Weighted, with Q for V and what Q leaves for E; then R, and Q'E.

        E is differenced before it is squared, which keeps its digits if levels differ widely.
        """
        raw, E, V = self.raw, self.E, self.V
        if weights is not None:
            root = np.sqrt(weights)
            E, V = root[:, None] * E, root * V
            raw = sparse.diags_array(root) @ raw if raw.shape[1] else raw
        R, of_E = np.empty((0, 0, 1)), E[:0]
        if len(V):
            V, R = _orthogonalised(self.level, V)
            Q = on_levels(self.level, V, R.shape[-1])
            of_E = Q.T @ E
            E = E - Q @ of_E
        return self._replace(V=V, raw=raw, E=E), R, of_E

    def sums(self, weights: Array | None) -> Sums:
        """At one set of weights."""
        (level, V, raw, frame, E, shapes), R, of_E = self.projected(weights)
        if not raw.shape[1]:
            return Sums(R, of_E.T.copy(), E.T @ E)
        columns = raw.T.tocsr()
        of_raw = columns @ on_levels(level, V, R.shape[-1])
        ZZ, ZE = columns @ raw - of_raw @ of_raw.T, frame.T @ (columns @ E)
        if len(ZE) < 30:  # sparse stacks would take longer than all the rest
            frame = frame.toarray()
            between = np.vstack([frame.T @ of_raw, of_E.T])
            return Sums(R, between, np.block([[frame.T @ ZZ @ frame, ZE], [ZE.T, E.T @ E]]))
        between = sparse.vstack([frame.T @ of_raw, sparse.csr_array(of_E.T)])
        within = sparse.block_array([[frame.T @ ZZ @ frame, ZE], [ZE.T, E.T @ E]])
        return Sums.of(R, between, within, shapes)


def _orthogonalised(level: Array, V: Array) -> tuple[Array, Array]:
    """Gram and Schmidt's QR in all levels at once. A column that adds nothing is left at zero."""
    r, count = len(V), level.max(initial=-1) + 1
    Q, R = V.copy(), np.zeros((r, r, count))
    for j in range(r):
        for i in range(j):
            R[i, j] = np.bincount(level, Q[i] * Q[j])
            Q[j] -= R[i, j][level] * Q[i]
        left = np.bincount(level, Q[j] ** 2)
        adds = left > 1e-14 * (R[:j, j] ** 2).sum(0)
        R[j, j] = np.sqrt(left * adds)
        Q[j] *= (adds / (R[j, j] + ~adds))[level]
    return Q, R


class Reweighted:
    """Dense sums at many nodes, each of which multiplies the weights in some cells of the rows.

    Cross-products are linear in the multipliers, so each cell's are found only once.
    """

    def __init__(self, columns: Columns, weights: Array | None, cell: Array) -> None:
        (level, Q, raw, frame, E, _), self.R, of_E = columns.projected(weights)
        r, _, count = self.R.shape
        self.of_E = of_E.T.reshape(E.shape[1], r, count)
        self.frame = sparse.block_diag([frame, sparse.eye_array(E.shape[1])]).toarray()
        rest = sparse.hstack([raw, sparse.csr_array(E)], "csr")
        left = sparse.hstack([sparse.csr_array(Q.T), rest], "coo")
        right = sparse.hstack([on_levels(level, Q, count), rest], "csr")
        self.shape, cells = (left.shape[1], right.shape[1]), cell.max() + 1
        coords = cell[left.row] * left.shape[1] + left.col, left.row
        by_cell = sparse.csr_array((left.data, coords), (cells * left.shape[1], len(E)))
        self.table = (by_cell @ right).reshape(cells, -1).T.tocsr()

    def sums(self, multipliers: Array) -> Sums:
        """For multipliers (m, cells)."""
        m, (c, r, count) = len(multipliers), self.of_E.shape
        cross = np.ascontiguousarray((self.table @ multipliers.T).T).reshape(m, *self.shape)
        # Cholesky's steps make Q orthonormal again: it is the new one times a triangle S.
        on_Q = cross[..., : r * count].reshape(m, self.shape[0], r, count)
        for j in range(r):
            size = on_Q[:, j, j]
            on_Q[:, :, j] /= np.sqrt(np.where(size > 0, size, np.inf))[:, None]
            on_Q[:, :, j + 1 :] -= on_Q[:, :, j, None] * on_Q[:, None, j + 1 : r, j]
        S, between = on_Q[:, :r].swapaxes(1, 2), on_Q[:, r:].reshape(m, len(self.frame), r * count)
        within = cross[:, r:, r * count :] - between @ between.mT
        between[:, -c:] += np.einsum("mjil,cil->mcjl", S, self.of_E).reshape(m, c, r * count)
        if len(self.frame) > self.frame.shape[1]:  # there are smooths
            between, within = self.frame.T @ between, self.frame.T @ within @ self.frame
        return Sums(np.einsum("mjil,ial->jaml", S, self.R), between, within)
