"""Many regressions, held as stacks that each have one number of rows."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayeslm.conjugate.update import Observations
from bayeslm.numerics.linalg import Array
from bayeslm.numerics.regroup import regrouped
from bayeslm.numerics.sweep import cell_blocks
from bayeslm.numerics.threads import in_threads
from bayeslm.numerics.triangle import Triangle


class Stacks(NamedTuple):
    """Every cell of a batch of this ``shape``, once. Padding has weight zero."""

    shape: tuple[int, ...]
    stacks: list[tuple[Array, Observations]]  # some cells, and their rows along a first axis

    @classmethod
    def of_cells(cls, rows: Observations, cell: Array, counts: Array) -> "Stacks":
        """Stack rows by their ``cell``. Cells of like size share a stack, to limit padding."""
        shape, counts = counts.shape, counts.ravel()
        if (counts == counts[0]).all() and (cell[1:] >= cell[:-1]).all():
            even = (
                a if a is None else a.reshape(len(counts), counts[0], *a.shape[1:]) for a in rows
            )
            return cls(shape, [(np.arange(len(counts)), Observations._make(even))])
        classes = np.ceil(4 * np.log2(counts + 1.0)).astype(np.uint8)
        members = [np.flatnonzero(classes == each) for each in np.bincount(classes).nonzero()[0]]
        # The stacks lie end to end in one table, so that each column is moved in one pass.
        starts, spans, end = np.empty_like(counts), [], 0
        for cells in members:
            height = counts[cells].max()
            starts[cells] = end + height * np.arange(len(cells))
            spans.append((slice(end, end := end + height * len(cells)), height))
        tables = [rows.X, rows.Y] + ([] if rows.weights is None else [rows.weights[:, None]])
        tables = regrouped(tables, cell, counts, starts, end)
        stacks = []
        for cells, (span, height) in zip(members, spans, strict=True):
            X, Y, *w = (a[span].reshape(len(cells), height, a.shape[1]) for a in tables)
            weights = w[0][..., 0] if w else None
            if not w and (counts[cells] < height).any():
                weights = np.arange(height) < counts[cells, None]
            stacks.append((cells, Observations(X, Y, weights)))
        return cls(shape, stacks)

    @classmethod
    def of_axes(cls, rows: Observations, shape: tuple[int, ...]) -> "Stacks":
        """Stack arrays that broadcast over ``shape``. Cells with no rows are set apart."""
        X, Y, weights = rows
        if not shape:
            return cls(shape, [(np.arange(1), rows)])
        size = math.prod(shape)
        n = X.shape[-2]

        def flat(a: Array) -> Array:
            return np.broadcast_to(a, shape + a.shape[-2:]).reshape(size, *a.shape[-2:])

        X = X.reshape(1, *X.shape[-2:]) if X.size == n * X.shape[-1] else flat(X)
        Y = flat(Y)
        w = None if weights is None else flat(weights[..., None])[..., 0]
        if w is None or (live := np.asarray(w.any(-1))).all():
            return cls(shape, [(np.arange(size), Observations(X, Y, w))])
        stacks = [(np.flatnonzero(~live), Observations(X[:1, :0], Y[:, :0][~live]))]
        if live.any():
            own = None if (w[live] == 1).all() else w[live]
            shared = X if len(X) == 1 else X[live]
            stacks.append((np.flatnonzero(live), Observations(shared, Y[live], own)))
        return cls(shape, stacks)

    def triangle(self, prior_rows: Array | None) -> Triangle:
        """Each cell's triangle. A prior's rows may be shared, or each cell's own."""
        if not self.shape:
            return self.stacks[0][1].triangle(prior_rows)
        if prior_rows is not None and prior_rows.ndim > 2:
            own = prior_rows.reshape(-1, *prior_rows.shape[-2:])
            return Triangle(*self._joined(lambda cells, rows: rows.triangle(own[cells])))

        def solve(rows: Observations) -> Triangle:
            if not rows.X.shape[-2]:  # cells with no rows are all alike
                rows = Observations(rows.X[:1], rows.Y[:1])
            return rows.triangle(prior_rows)

        return Triangle(*self.gather(solve))

    def gather(self, work: Callable[[Observations], Sequence[Array]]) -> Sequence[Array]:
        """The arrays that ``work`` gives for each cell, put in the batch's order.

        It is handed a block of one stack's cells at a time, on several threads.
        """
        return self._joined(lambda _, rows: work(rows)) if self.shape else work(self.stacks[0][1])

    def _joined(self, work: Callable[[Array, Observations], Sequence[Array]]) -> list[Array]:
        pieces = []
        for cells, (X, Y, weights) in self.stacks:
            for part in cell_blocks(len(cells), X.shape[1], X.shape[2] + Y.shape[2]):
                w = None if weights is None else weights[part]
                pieces.append(
                    (cells[part], Observations(X if len(X) == 1 else X[part], Y[part], w))
                )
        pieces.sort(key=lambda piece: -piece[1].Y.size)  # so that the threads finish together
        parts = in_threads(lambda piece: [np.asarray(a, order="C") for a in work(*piece)], pieces)
        out = [np.empty((math.prod(self.shape), *a.shape[1:]), a.dtype) for a in parts[0]]
        for (cells, _), own in zip(pieces, parts, strict=True):
            for whole, values in zip(out, own, strict=True):
                whole[cells] = values
        return [a.reshape(self.shape + a.shape[1:]) for a in out]
