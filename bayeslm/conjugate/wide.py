"""Ridge with no more rows than terms, from a decomposition the size of the rows.

The n rows see only n - 1 directions among the standardised slopes. Along those, each
coefficient has a regression of its own, and along the rest the prior stands.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslm.conjugate.evidence import log_volume
from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.path import Path, shortfall
from bayeslm.conjugate.quadrature import Line
from bayeslm.conjugate.update import Scale
from bayeslm.numerics.linalg import Array, diagonal, norms, square_root, squares

#: A column that varies by less than this part of its size may be constant but for rounding.
_FAINT = 1e-7
_TINY = 1e-140  # the square of anything less may have underflowed


class Wide(NamedTuple):
    """The centred rows' slopes over their sds, as ``U diag(lengths) axes``."""

    lengths: Array  # (r,)
    loads: Array  # (r, q): U'Y
    axes: Array  # (r, p)
    sds: Array  # (p,): one for the intercept
    means: Array  # (p + q,): zero for the intercept
    intercept: int
    weights: Array

    @classmethod
    def of(cls, X: Array, Y: Array, weights: Array, intercept: int) -> "Wide | None":
        """None if a column may be constant or a response redundant, as the solver must judge."""
        n, p = X.shape
        rows = np.hstack([X, Y], dtype=float)
        first, rest = rows[0], rows[1:]
        # One reflection takes out the means, and with them the first row.
        share = weights / weights.sum()
        rest -= first
        step = share[1:] @ rest
        rest -= step / (1 + np.sqrt(share[0]))
        rest *= np.sqrt(weights[1:, None])
        means, sizes = first + step, np.sqrt(squares(rest.T))
        means[intercept], sizes[intercept] = 0.0, np.sqrt(n)
        least = _FAINT * np.sqrt(weights.sum()) * abs(means) + _TINY
        if not ((least < sizes) & (sizes < 1 / _TINY)).all():
            return None
        X, Y, sds = rest[:, :p], rest[:, p:], sizes[:p] / np.sqrt(n)
        if Y.shape[1] > 1 and (diagonal(square_root(Y.T)) < _FAINT * sizes[p:]).any():
            return None
        X /= sds
        left, lengths, axes = _svd(X, intercept)
        return cls(lengths, left.T @ Y, axes, sds, means, intercept, weights)

    def seen(self, scale: Scale) -> Path:
        """The path of the coefficients that the rows see, from the penalty at ``scale``."""
        r, q = self.loads.shape
        root = (self.lengths**2 + np.exp(scale.at)) ** -0.5
        share = np.exp(scale.at / 2) * root
        residuals = share[:, None] * self.loads
        noise_root = square_root(residuals.T)
        coef = (self.lengths * root**2)[:, None] * self.loads
        law = Conjugate(coef, np.diag(root), noise_root, np.asarray(r - q + 1.0))
        pull = np.linalg.solve(noise_root, residuals.T * self.lengths * root).T
        return Path(law, share.clip(0, 1), pull, scale._replace(n_rows=r, size=r * q))

    def anchored(self, scale: Scale) -> tuple[Path, Line]:
        """That path and its line, from a start that keeps their digits."""
        path = self.seen(scale)
        line = path.line()
        for _ in range(3):
            if not (step := shortfall(line)):
                break
            path = self.seen(path.scale._replace(at=path.scale.at + step))
            line = path.line()
        return path, line

    def log_evidence(self, seen: Path) -> Array:
        """At the start of that path (thm-mnw-evidence). The other directions' volumes cancel."""
        law, w = seen.law, self.weights
        shrunk = np.log(seen.share).sum() - np.log(w.sum()) / 2
        jacobian = law.coef.shape[1] / 2 * (np.log(w).sum() - len(w) * np.log(np.pi))
        return np.asarray(log_volume(shrunk, law.noise_root, law.nu) + jacobian)

    def whole(self, seen: Path) -> Path:
        """The path of every term. Its axes are those seen, those unseen, and the level."""
        (r, q), p, j = self.loads.shape, len(self.sds), self.intercept
        k, spread, unseen = p - 1, diagonal(seen.law.root), np.exp(-seen.scale.at / 2)
        # Filled in place, since each copy of it would cost as much as the decomposition.
        root = np.empty((p, p))
        _complete(np.vstack([np.eye(1, p, j), self.axes]), unseen / self.sds, root[:, r:k])
        np.multiply(self.axes.T / self.sds[:, None], spread, root[:, :r])
        root[:, k] = 0.0
        # The intercept is the level at the means, less the slopes' part there.
        root[j] = -self.means[:p] @ root
        root[j, k] = self.weights.sum() ** -0.5

        coef = root[:, :r] @ (seen.law.coef / spread[:, None])
        coef[j] += self.means[p:]
        share = np.concatenate([seen.share, np.ones(k - r), [0.0]])
        pull = np.vstack([seen.pull, np.zeros((k + 1 - r, q))])
        scale = seen.scale._replace(n_rows=k, size=k * q)
        return Path(replace(seen.law, coef=coef, root=root), share, pull, scale)


def merged(whole: Path, r: int) -> Path:
    """With one axis for all but the ``r`` seen, which leaves each term's distribution alone."""
    root = whole.law.root
    root = np.column_stack([root[:, :r], norms(root[:, r:-1]), root[:, -1]])
    share = np.append(whole.share[:r], [1.0, 0.0])
    pull = np.vstack([whole.pull[: r + 1], whole.pull[-1]])
    return Path(replace(whole.law, root=root), share, pull, whole.scale)


def _svd(rows: Array, intercept: int) -> tuple[Array, Array, Array]:
    """By the rows' eigenproblem, which is five times as quick, unless it would cost four digits."""
    values, left = np.linalg.eigh(rows @ rows.T)
    if values[0] < 1e-4 * values[-1]:
        # The intercept is taken out, or an axis of no length might stray into it.
        left, lengths, axes = np.linalg.svd(np.delete(rows, intercept, 1), full_matrices=False)
        return left, lengths, np.insert(axes, intercept, 0, 1)
    lengths = np.sqrt(values)
    return left, lengths, (left / lengths).T @ rows


def _complete(axes: Array, sizes: Array, out: Array) -> None:
    """Fill ``out`` (p, p - r) with the directions that orthonormal ``axes`` (r, p) lack.

    They are the last columns of the reflection that exchanges the axes with ``-[I, 0]``.
    Each row is multiplied by its entry of ``sizes``. The axes are overwritten.
    """
    r, p = axes.shape
    inverse = np.full((r, r), np.inf)
    with suppress(np.linalg.LinAlgError):
        inverse = np.linalg.inv(axes[:, :r] + np.eye(r))
    if abs(inverse).max() < 100:
        right = -inverse @ axes[:, r:]
        axes[np.diag_indices(r)] += 1
        axes *= sizes
        np.matmul(axes.T, right, out)
        out[np.arange(r, p), np.arange(p - r)] += sizes[r:]
    else:  # some direction is all but in its place already, which leaves the mirror ill defined
        out[:] = np.linalg.qr(axes.T, "complete")[0][:, r:] * sizes[:, None]
