"""Blocks of coefficients with normal priors, integrated out of a regression (thm-reml).

The columns are ``[V, Z, E]``. V holds r columns for each level of one factor, and since no
row has two levels, they are eliminated level by level. Z holds all the other blocks, and is
sparse. E holds the population's terms and the response. K counts the columns of Z and E.

Arrays over the levels have that axis last, so that each step is one long vector operation.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from bayeslm.numerics.elimination import MOST_PAIRS, Elimination, Step, find_rounds, pairs
from bayeslm.numerics.elimination import Sparse as Sparse
from bayeslm.numerics.linalg import Array, invert_triangle
from bayeslm.numerics.threads import BLOCK, blocks

#: For each block of Z, a root T (m, r, r) of a level's covariance, and the count of its levels.
Priors: TypeAlias = list[tuple[Array, int]]
#: For each of the groupings with which Z begins, the counts of its terms and of its levels.
Shapes: TypeAlias = list[tuple[int, int]]

_WORTH_THINNING = 10**6  # multiplications that a node would take


def by_rows(places: Array, values: Array, width: int) -> Sparse:
    """The matrix whose row i has ``values[i]`` in the columns ``places[i]``."""
    starts = np.arange(len(places) + 1) * places.shape[1]
    return sparse.csr_array((values.ravel(), places.ravel(), starts), (len(places), width))


def on_levels(level: Array, V: Array, count: int) -> Sparse:
    """Columns V (r, n) spread over ``count`` levels: (n, r * count)."""
    return by_rows(level[:, None] + count * np.arange(len(V)), V.T, len(V) * count)


def level_by_level(a: Array) -> Sparse:
    """The matrix over V's columns that has a block (r, r, levels) for each level."""
    r, _, count = a.shape
    places = np.tile(np.arange(r * count).reshape(r, count).T, (r, 1))
    return by_rows(places, a.swapaxes(1, 2).reshape(-1, r), r * count)


def inverted(a: Array) -> tuple[Array, Array]:
    """Positive definite matrices (r, r, ...) inverted in place, and their log determinants."""
    log_det = np.zeros(a.shape[2:])
    for j in range(len(a)):
        pivot = a[j, j].copy()
        log_det += np.log(pivot)
        row, column = a[j] / pivot, a[:, j].copy()
        a -= column[:, None] * row
        a[j], a[:, j] = row, -column / pivot
        a[j, j] = 1 / pivot
    return a, log_det


def triangles(cross: Array) -> Array:
    """The upper Cholesky triangles (m, K, K), which may overwrite; NaN where there is none."""
    if len(cross) == 1:  # NumPy would spend half as long again on copies
        lower, failed = lapack.dpotrf(cross[0].T, lower=True, overwrite_a=True)
        return np.asarray(lower.T * np.nan if failed else lower.T)[None]
    try:
        return np.linalg.cholesky(cross).mT
    except np.linalg.LinAlgError:
        return np.concatenate([triangles(half) for half in np.array_split(cross, 2)])


def _diagonal_blocks(shapes: Shapes) -> tuple[Array, Array]:
    """The rows and columns at which each level's terms meet, over blocks that follow in turn."""
    found, start = [np.empty((2, 0), int)], 0
    for r, count in shapes:
        found.append(start + (count * np.indices((r, r, 1))[:2] + np.arange(count)).reshape(2, -1))
        start += r * count
    i, j = np.hstack(found)
    return i, j


def _precisions(priors: Priors, m: int) -> tuple[Array, Array]:
    """Their entries (m, ...) at :func:`_diagonal_blocks`, and the covariance's log determinant."""
    entries, log_det = [np.empty((m, 0))], np.zeros(m)
    for T, count in priors:
        inverse = invert_triangle(T.mT)
        entries.append((inverse @ inverse.mT).reshape(m, -1).repeat(count, 1))
        log_det += 2 * count * np.log(T.diagonal(0, 1, 2)).sum(-1)
    return np.hstack(entries), log_det


def _add_priors(cross: Array, priors: Priors, start: int = 0) -> Array:
    """Add the blocks' precisions in place, and give their covariance's log determinant."""
    log_det = np.zeros(len(cross))
    if priors:
        i, j = _diagonal_blocks([(T.shape[-1], count) for T, count in priors])
        entries, log_det = _precisions(priors, len(cross))
        cross[:, start + i, start + j] += entries
    return log_det


class Reduced(NamedTuple):
    """The posterior precision at m nodes, once V and any sparse columns of Z are integrated out."""

    cross: Array  # (m, kept, kept)
    kept: Array  # the columns of [Z, E] that are left
    log_det: Array  # of the covariance that the blocks give the rows, but for the kept ones' part
    steps: list[Step]


class _Plan(NamedTuple):
    """How the other groupings' columns stay sparse."""

    elimination: Elimination
    within: Array  # their values
    spread: Sparse  # from the levels' precisions to further values
    priors: tuple[Array, Array]  # which entries of their own precisions are held, and where
    within_border: Array  # (K, c): of the smooths' columns and E
    between_border: Array  # (c, r, levels)


@dataclass
class Sums:
    """All that the posterior needs of the rows. Within a level, V is ``Q R``.

    Dense sums may differ between nodes, which are then the first axis; the third, of R.
    """

    R: Array  # (r, r, levels)
    between: Sparse  # or dense; (K, r * levels): [Z, E]'Q
    within: Sparse  # or dense; (K, K): the cross-products of what Q leaves of [Z, E]
    shapes: Shapes = field(default_factory=list)
    _last: tuple[Array, ...] = (np.empty(0),)

    @classmethod
    def of(cls, R: Array, between: Sparse, within: Sparse, shapes: Shapes) -> "Sums":
        """Held in whichever way makes their products quicker."""
        K, width = between.shape
        thin = between.nnz < 0.1 * K * width and (K > 100 or K * K * width > _WORTH_THINNING)
        if thin and within.size < max(K * K / 2, 10**6) and _stays_sparse(between, shapes, len(R)):
            return cls(R, between.tocsr(), sparse.coo_array(within), shapes)
        within = within.toarray() if sparse.issparse(within) else within
        return cls(R, between.tocsr() if thin and K > 100 else between.toarray(), within)

    @classmethod
    def stacked(cls, each: list["Sums"]) -> "Sums":
        """Those of several nodes, which must then be dense."""
        if len(each) == 1:
            return each[0]
        R = np.stack([own.R for own in each], 2)
        return cls(R, np.array([own.between for own in each]), np.array([a.within for a in each]))

    def apart(self) -> list["Sums"]:
        """Each node's own."""
        if self.R.ndim == 3:
            return [self]
        each = zip(np.moveaxis(self.R, 2, 0), self.between, self.within, strict=True)
        return [Sums(*own) for own in each]

    @cached_property
    def _plan(self) -> _Plan | None:
        if not sparse.issparse(self.within):
            return None
        (r, _, count), k = self.R.shape, sum(a * b for a, b in self.shapes)
        C, within = self.between[:k], self.within
        entries = C.tocoo()
        term, level = np.divmod(entries.col, count)
        order = np.argsort(level, stable=True)
        row, term, level, value = (a[order] for a in (entries.row, term, level, entries.data))
        left, right = pairs(level)
        i, j = _diagonal_blocks(self.shapes)
        touches = sparse.csr_array((np.ones(len(row)), (row, level)), (k, count))
        pattern = touches @ touches.T + abs(within.tocsr()[:k, :k])
        pattern = sparse.triu(pattern + sparse.csr_array((np.ones(len(i)), (i, j))), 1)
        elimination = Elimination(pattern.row, pattern.col, k)

        upper = (within.row <= within.col) & (within.col < k)
        places = elimination.places(within.row[upper], within.col[upper])
        values = np.bincount(places, within.data[upper], elimination.size)
        # A pair that falls on the diagonal stands for its mirror image too.
        products = value[left] * value[right] * (1 + ((row[left] == row[right]) & (left < right)))
        weights = (term[left] * r + term[right]) * count + level[left]
        coords = elimination.places(row[left], row[right]), weights
        return _Plan(
            elimination,
            values,
            sparse.coo_array((products, coords), (len(values), r * r * count)),
            (i <= j, elimination.places(i, j)[i <= j]),
            within.tocsc()[:, k:].toarray(),
            self.between[k:].toarray().reshape(-1, r, count),
        )

    @property
    def dense_width(self) -> int:
        """The count of columns that are not eliminated sparsely."""
        K, plan = self.within.shape[-1], self._plan
        return int(K - plan.elimination.k + len(plan.elimination.core) if plan else K)

    def node_blocks(self, count: int, more: int = 0) -> list[slice]:
        """Slices of ``count`` nodes that can be worked on together, with ``more`` numbers each."""
        size = self.dense_width**2 + self.between.size + self.R.size
        if plan := self._plan:  # its many short steps need more nodes to share them
            size = (size + plan.elimination.work + plan.within_border.size) // 4
        return blocks(count, 4 * BLOCK // (size + more))

    def reduced(self, T: Array, priors: Priors) -> Reduced:
        """Each of V's levels has effects with the covariance ``TT'`` (m, r, r), over sigma**2."""
        if self._plan:
            return self._sparsely(self._plan, T, priors)
        # Neighbours on a lattice often differ only in the other blocks' settings.
        if not np.array_equal(T, (last := self._last)[0]):
            self._last = last = (T, *self._without_levels(T))
        cross = last[1].copy()
        return Reduced(cross, np.arange(cross.shape[-1]), last[2] + _add_priors(cross, priors), [])

    def _levels(self, T: Array) -> tuple[Array, Array]:
        """The precisions (r, r, m, levels) of the levels' projections, and a log determinant."""
        if self.R.ndim == 3:
            RT = T.transpose(2, 0, 1) @ self.R[:, None]
        else:
            RT = np.einsum("iaml,mac->icml", self.R, T)
        covariance = np.einsum("icml,jcml->ijml", RT, RT) + np.eye(len(RT))[..., None, None]
        precision, log_det = inverted(covariance)
        return precision, log_det.sum(-1)

    def _without_levels(self, T: Array) -> tuple[Array, Array]:
        """The cross-products (m, K, K) of [Z, E], once V's effects are integrated out."""
        (r, *_, count), C, K = self.R.shape, self.between, self.within.shape[-1]
        precision, log_det = self._levels(T)
        if sparse.issparse(C):
            shrunk = np.empty((len(T), K, K))
            for own, out in zip(np.moveaxis(precision, 2, 0), shrunk, strict=True):
                (C @ level_by_level(own) @ C.T).toarray(out=out)
        else:
            by_level = C.reshape(*C.shape[:-1], r, count)
            weighted = np.einsum("ij...l,...kjl->...kil", precision, by_level)
            # Nodes that share their sums make one long product.
            rows = (len(T) * K,) if C.ndim == 2 else (len(T), K)
            shrunk = (weighted.reshape(*rows, r * count) @ C.mT).reshape(-1, K, K)
        shrunk += self.within
        return shrunk, log_det

    def _sparsely(self, plan: _Plan, T: Array, priors: Priors) -> Reduced:
        (precision, log_det), elimination, m = self._levels(T), plan.elimination, len(T)
        values = plan.spread @ precision.transpose(0, 1, 3, 2).reshape(-1, m)
        values = values.reshape(-1, m) + plan.within[:, None]
        (held, places), groupings = plan.priors, len(self.shapes)
        entries, own = _precisions(priors[:groupings], m)
        values[places] += entries.T[held]
        K, c = plan.within_border.shape
        weighted = np.einsum("ijml,cjl->ilmc", precision, plan.between_border).reshape(-1, m * c)
        border = (self.between @ weighted).reshape(K, m, c) + plan.within_border[:, None]
        cross, steps = elimination.run(values, border)
        log_det += own + _add_priors(cross, priors[groupings:], len(elimination.core))
        log_det += sum(np.log(step.sizes).sum(0) for step in steps)
        return Reduced(cross, np.append(elimination.core, np.arange(K - c, K)), log_det, steps)


def eliminated_count(between: Sparse, shapes: Shapes, r: int) -> int:
    """How many of the other groupings' columns can be eliminated sparsely."""
    if not _stays_sparse(between, shapes, r):
        return 0
    touches = between.tocsr()[: sum(terms * count for terms, count in shapes)].astype(bool)
    # Transposing sorts the entries, and sooner than a sort would.
    pattern = (touches @ touches.T).T.tocsr().tocoo()
    upper = pattern.row < pattern.col
    alive = find_rounds(pattern.row[upper], pattern.col[upper], touches.shape[0])[-1]
    return int(np.sum(~alive))


def _stays_sparse(between: Sparse, shapes: Shapes, r: int) -> bool:
    """Whether the pairs of the other groupings' columns that V's levels join can be listed."""
    own = between.tocsr()[: sum(terms * count for terms, count in shapes)]
    joined = np.bincount(own.indices % (own.shape[1] // max(r, 1) or 1)).astype(float)
    return bool(own.nnz > 0 and joined @ joined / 2 <= MOST_PAIRS)
