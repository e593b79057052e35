"""Gaussian elimination of many sparse symmetric matrices that share one pattern.

Columns that do not touch one another are eliminated together, in a few long vector operations.
Such rounds go on while they pay, and leave a dense core. Nested factors leave next to nothing.

The k sparse columns are held as the ``values`` (entries, m) of their upper triangle. Beside
them may be c dense columns, which are held as a ``border`` (k + c, m, c) and join the core.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from bayeslm.numerics.linalg import Array
from bayeslm.numerics.threads import BLOCK, blocks

Sparse: TypeAlias = Any  # an array from scipy.sparse

_SMALL = 24  # columns, which LAPACK finishes sooner than another round would
MOST_PAIRS = 2 * 10**7  # that are listed at once, which takes 2 GB for a moment


def pairs(owner: Array) -> tuple[Array, Array]:
    """The places ``left <= right`` of all the pairs that have one ``owner``, which is sorted."""
    places, ends = np.arange(len(owner)), np.bincount(owner).cumsum()[owner]
    counts = ends - places
    return places.repeat(counts), np.arange(counts.sum()) - (counts.cumsum() - ends).repeat(counts)


def _adding(places: Array) -> tuple[Array, Sparse]:
    """The distinct places, and the matrix that sums what falls on each."""
    distinct, which = np.unique(places, return_inverse=True)
    entries = (np.ones(len(places)), which, np.arange(len(places) + 1))
    return distinct, sparse.csc_array(entries, (len(distinct), len(places)))


def _apart(i: Array, j: Array, alive: Array, ties: Array) -> Array:
    """A mask of columns with few neighbours, of which no two are joined by an entry (i, j)."""
    degree = np.bincount(np.append(i, j), minlength=len(alive))
    # With more neighbours than this, a column is cheaper as part of the core.
    free, chosen = alive & (degree < 8 + alive.sum() / 16), np.zeros_like(alive)
    rank = degree + ties
    for _ in range(2):
        both = free[i] & free[j]
        i, j, best = i[both], j[both], free.copy()
        best[np.where(rank[i] > rank[j], i, j)] = False
        chosen |= best
        free[i[best[j]]] = free[j[best[i]]] = free[best] = False
    return chosen


class Round(NamedTuple):
    """Some pivots. Their arms are the entries that join them to later columns."""

    pivots: Array
    owner: Array  # each arm's pivot, by its place among those
    column: Array  # each arm's other end
    arms: Array  # their places among the values
    left: Array  # the pairs of arms that share a pivot
    right: Array
    onto_values: tuple[Array, Sparse]  # where those pairs' products fall
    onto_border: tuple[Array, Sparse]  # where the arms' do


class Step(NamedTuple):
    """A round's pivots (pivots, m), and its arms (arms, m) and border (pivots, m, c) over those."""

    round: Round
    sizes: Array
    arms: Array
    border: Array

    def substitute(self, x: Array) -> None:
        """Complete ``x`` (k + c, m, draws) at the pivots, where it holds standard shocks."""
        own, (_, m, c) = self.round, self.border.shape
        pulls = (self.arms[..., None] * x[own.column]).reshape(len(self.arms), m * x.shape[-1])
        found = x[own.pivots] / np.sqrt(self.sizes)[..., None]
        pulled, adding = _adding(own.owner)
        found[pulled] -= (adding @ pulls).reshape(len(pulled), *x.shape[1:])
        x[own.pivots] = found - (self.border.swapaxes(0, 1) @ x[-c:].swapaxes(0, 1)).swapaxes(0, 1)


def find_rounds(i: Array, j: Array, k: int) -> tuple[list[Any], Array, Array]:
    """What makes each round; then the core's entries as keys ``i * k + j``, and its mask."""
    alive = np.ones(k, bool)
    keys = _union([i.astype(int) * k + j])
    ties = np.random.default_rng(0).random(k)  # in their own order, a chain would go singly
    found, work = [], 0
    while alive.sum() > _SMALL:
        i, j = np.divmod(keys, k)
        chosen = _apart(i, j, alive, ties)
        if chosen.sum() < 4 + alive.sum() / 50:
            break
        touched = chosen[i] | chosen[j]
        arms = np.where(chosen[i], keys, j * k + i)[touched]
        owner, column = np.divmod(np.sort(arms), k)
        work += int(np.sum(np.bincount(owner) ** 2)) // 2
        if work > MOST_PAIRS:
            break
        left, right = pairs(owner)
        filled, adding = _adding(column[left] * k + column[right])
        found.append((np.flatnonzero(chosen), owner, column, left, right, filled, adding))
        keys = _union([keys[~touched], filled[filled % (k + 1) > 0]])
        alive &= ~chosen
    return found, keys, alive


class Elimination:
    """The rounds for k columns that have entries at ``i < j``, and on the diagonal."""

    def __init__(self, i: Array, j: Array, k: int) -> None:
        self.k = k
        found, keys, alive = find_rounds(i, j, k)
        gone = [np.minimum(a, b) * k + np.maximum(a, b) for _, a, b, *_ in found]
        # The diagonal comes first, so that a pivot's place among the values is its column.
        self.keys = _union([keys, *gone])
        self.size, self.core = k + len(self.keys), np.flatnonzero(alive)
        self.rounds = [
            Round(
                pivots,
                pivots.searchsorted(owner),
                column,
                self.places(owner, column),
                left,
                right,
                (self.places(*np.divmod(filled, k)), adding),
                _adding(column),
            )
            for pivots, owner, column, left, right, filled, adding in found
        ]
        self.work = max([self.size, *(len(own.left) for own in self.rounds)])  # a node's numbers
        i, j = (np.append(self.core, each) for each in np.divmod(keys, k))
        among = alive.cumsum() - 1
        self.in_core = among[i], among[j], self.places(i, j)

    def places(self, i: Array, j: Array) -> Array:
        """Those of some entries among the values."""
        keys = np.minimum(i, j).astype(int) * self.k + np.maximum(i, j)
        return np.where(i == j, i, self.k + self.keys.searchsorted(keys))

    def run(self, values: Array, border: Array) -> tuple[Array, list[Step]]:
        """The core's Schur complements (m, core + c, core + c), and the steps. It overwrites."""
        (_, m, c), k, steps = border.shape, self.k, []
        for own in self.rounds:
            sizes, arms, beside = values[own.pivots], values[own.arms], border[own.pivots]
            step = Step(own, sizes, arms / sizes[own.owner], beside / sizes[..., None])
            places, adding = own.onto_values
            values[places] -= adding @ (step.arms[own.left] * arms[own.right])
            places, adding = own.onto_border
            products = (step.arms[..., None] * beside[own.owner]).reshape(-1, m * c)
            border[places] -= (adding @ products).reshape(-1, m, c)
            border[k:] -= (step.border.transpose(1, 2, 0) @ beside.swapaxes(0, 1)).swapaxes(0, 1)
            steps.append(step)
        (i, j, places), size = self.in_core, len(self.core) + c
        core = np.zeros((m, size, size))
        core[:, i, j] = core[:, j, i] = values[places].T
        core[..., -c:] = border[np.append(self.core, k + np.arange(c))].swapaxes(0, 1)
        core[:, -c:] = core[..., -c:].mT.copy()
        return core, steps


def _union(keys: list[Array]) -> Array:
    """A stable sort merges runs that are sorted already, which np.unique would not see."""
    merged = np.sort(np.concatenate(keys), stable=True)
    return np.asarray(merged[np.diff(merged, prepend=-1) > 0])


def pivots_variance(steps: list[Step], A: Sparse, B: Sparse, node: int) -> Array:
    """That of ``A @ B @ x``, for x with one of the matrices as its precision, given its core."""
    pivots = np.concatenate([step.round.pivots for step in steps])
    order = np.full(B.shape[1], -1)
    order[pivots] = np.arange(len(pivots))
    i = order[np.concatenate([step.round.pivots[step.round.owner] for step in steps])]
    j = order[np.concatenate([step.round.column for step in steps])]
    arms = np.concatenate([step.arms[:, node] for step in steps])
    pull = sparse.csr_array((-arms[j >= 0], (i[j >= 0], j[j >= 0])), (len(pivots),) * 2)
    # An arm leads to a later round, so the series for the triangle's inverse ends.
    inverse = sparse.eye_array(len(pivots), format="csr")
    while pull.nnz:
        inverse, pull = inverse + inverse @ pull, pull @ pull
    sizes = np.concatenate([step.sizes[:, node] for step in steps])
    B = B[:, pivots] @ inverse
    parts = blocks(A.shape[0], BLOCK)  # whose rows may each fill in
    return np.concatenate([(A[part] @ B).power(2) @ (1 / sizes) for part in parts])
