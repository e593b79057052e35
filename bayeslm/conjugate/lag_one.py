"""Regressions with AR(1) errors, at every value of the parameter, from one pass over the rows.

For ``phi >= 0`` the whitened rows' cross-products are ``(1 - phi)**2`` times those of the
rows, plus ``phi`` times those of their differences, plus ``phi (1 - phi)`` times those of the
first and last rows. For ``-phi``, sums take the place of differences. Nothing is subtracted.
"""

from typing import NamedTuple

import numpy as np

from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.quadrature import Line, along_line
from bayeslm.conjugate.update import Observations
from bayeslm.numerics.linalg import Array, diagonal, factor, log_det
from bayeslm.numerics.threads import BLOCK, blocks, in_threads

EDGE = 8  # of z = arctanh(phi), where phi is within 2e-7 of one
NODES = 24  # which place a limit to about 1e-4 of its interval


def log_uniform(z: Array) -> Array:
    """The log density of points (m, d) whose tanh is uniform."""
    return np.asarray(np.log(0.5 / np.cosh(z) ** 2).sum(1))


def lag_rows(rows: Observations) -> list[Array]:
    """What stands for series whose used rows are consecutive.

    That is triangles (..., 3, k, k) of the rows, their differences and their sums; and the
    first and last rows (..., 2, k).
    """
    X, Y, weights = rows
    *batch, n, p = (*Y.shape[:-1], X.shape[-1])
    # Rows of zeros at the end give a triangle its full size, however short the series.
    Z, used = np.zeros((*batch, n + p + 2, p + 1)), np.zeros((*batch, n + p + 2, 1), bool)
    used[..., :n, 0] = True if weights is None else weights > 0
    np.copyto(Z[..., :n, :p], X, where=used[..., :n, :])
    np.copyto(Z[..., :n, p:], Y, where=used[..., :n, :])
    now, before, both = Z[..., 1:, :], Z[..., :-1, :], used[..., 1:, :] & used[..., :-1, :]
    parts = (Z, (now - before) * both, (now + before) * both)
    first = used.argmax(-2, keepdims=True)
    ends = np.concatenate([first, first + used.sum(-2, keepdims=True) - 1], -2)
    triangles = np.stack([np.linalg.qr(part, mode="r") for part in parts], -3)
    return [triangles, np.take_along_axis(Z, ends, -2)]


class LagOne(NamedTuple):
    """c regressions, each in the basis that makes its plain cross-products the identity."""

    plain: Conjugate  # the posterior at phi = 0
    crosses: Array  # (c, 5, k, k): of the rows, differences, sums, ends and prior
    last: Array  # (c, k): the last row, as it was given

    @classmethod
    def of(cls, plain: Conjugate, triangles: Array, ends: Array, prior: Array) -> "LagOne":
        """From :func:`lag_rows`, and a ``prior``'s rows."""
        unit = 1 / plain.noise_root
        basis = np.block([[plain.root, -plain.coef * unit], [0 * plain.coef.mT, unit]])
        parts = (rows @ basis for rows in (*triangles.swapaxes(0, 1), ends, prior))
        return cls(plain, np.stack([rows.mT @ rows for rows in parts], 1), ends[:, 1])

    def _whitened(self, phi: Array, cells: Array | slice = slice(None)) -> Array:
        """The cross-products (c, m, k, k) at ``phi``, which is (c, m) or (m,)."""
        crosses, size = self.crosses[cells], abs(phi)
        shares = [(1 - size) ** 2, phi.clip(0), (-phi).clip(0), size * (1 - size), size**0]
        flat = np.stack(shares, -1) @ crosses.reshape(len(crosses), 5, -1)
        return np.asarray(flat.reshape(*flat.shape[:2], *crosses.shape[2:]))

    def log_evidence(self, phi: Array, cells: Array | slice = slice(None)) -> Array:
        """At each of ``phi`` (m,), less that at zero; as (m, c)."""
        upper = np.linalg.cholesky(self._whitened(phi, cells), upper=True)
        misfit = (self.plain.df[cells, None] - 1) * np.log(diagonal(upper)[..., -1])
        return np.asarray(np.log1p(-(phi**2)) / 2 - log_det(upper) - misfit).T

    def line(self) -> Line:
        """The posterior of z, under a prior that is uniform in phi."""
        # No series can pin z more tightly than 1 / sqrt(df). Like lengths share a grid.
        steps = 0.8 * 2 ** -(np.ceil(2 * np.log2(self.plain.df + 16)) / 4)
        jobs = []
        for step in np.unique(steps):
            cells, z = np.flatnonzero(steps == step), np.arange(-EDGE, EDGE, step)
            jobs += [(z, cells[part]) for part in blocks(len(cells), BLOCK // len(z))]

        def along(job: tuple[Array, Array]) -> Line:
            z, cells = job
            parts = blocks(len(z), 16 * BLOCK // self.crosses[cells].size)
            heights = np.concatenate([self.log_evidence(np.tanh(z[i]), cells) for i in parts])
            return along_line(z, heights + log_uniform(z[:, None])[:, None], NODES // 2)

        back = np.concatenate([cells for _, cells in jobs]).argsort()
        fields = zip(zip(*in_threads(along, jobs), strict=True), (1, 1, 0, 0, 0), strict=True)
        return Line(*(np.concatenate(each, axis).take(back, axis) for each, axis in fields))

    def at(self, phi: Array) -> Conjugate:
        """At ``phi`` (m, c), the law of the coefficients and then of phi times the last error."""
        plain = self.plain
        upper, inverse = factor(self._whitened(phi.T).swapaxes(0, 1))
        root = plain.root @ inverse[..., :-1, :-1]
        coef = plain.coef + root @ upper[..., :-1, -1:] * plain.noise_root
        x, y, phi = self.last[:, None, :-1], self.last[:, None, -1:], phi[..., None, None]
        return Conjugate(
            np.block([[coef], [phi * (y - x @ coef)]]),
            np.block([[root, 0 * coef], [-phi * (x @ root), 0 * phi]]),
            upper[..., -1:, -1:] * plain.noise_root,
            np.broadcast_to(plain.df, phi.shape[:2]),
        )
