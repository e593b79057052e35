"""A design and its rows, whichever way they arrived."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslm.conjugate.update import Observations
from bayeslm.data.labels import Batch
from bayeslm.data.layout import Layout
from bayeslm.data.stacks import Stacks
from bayeslm.data.stamps import Stamps
from bayeslm.formula.design import Design
from bayeslm.formula.rows import Gaps
from bayeslm.messages import counted, listing, shown
from bayeslm.numerics.centred import centred_norms, centred_rows
from bayeslm.numerics.linalg import Array, dense
from bayeslm.numerics.triangle import Triangle


class Tally(NamedTuple):
    """What only the evidence needs from each regression's rows. Tallies of chunks add."""

    log_det_weights: Array
    checksum: Array  # of the responses, so that compare can tell data apart


class Arguments(NamedTuple):
    """What a result remembers of the arguments that read its data."""

    weights: str | None = None  # their column, or "" if they were values
    by: tuple[str, ...] = ()
    dim: str | None = None


@dataclass(frozen=True)
class Regression:
    """The rows of one regression, or of a batch of them.

    In a batch, either each row has its ``cell``, or the arrays have first axes that
    broadcast over the cells.

    Attributes
    ----------
    design
        Its ``terms`` and ``responses`` name the columns of X and Y.
    X, Y
        Arrays (..., n, p) and (..., n, q). Any ``offset`` has been taken off Y. If the request
        allows it, a wide factor makes X a sparse matrix.
    weights
        The rows' precisions (..., n); or a mask; or None. A row of weight zero is not used.
    """

    design: Design
    X: Array
    Y: Array
    weights: Array | None
    index: pd.Index  # the rows' labels
    response_dim: bool  # whether results have one
    n_given: Array  # each regression's rows, used or not, held or not
    gaps: Gaps = Gaps()
    dropped: int = 0  # a hash of the positions of the rows left out
    batch: Batch = Batch()
    cell: Array | None = None  # each row's place in the flattened batch
    inputs: Mapping[str, Array] = field(default_factory=dict)  # further columns (..., n)
    times: Stamps | None = None
    offset: Array | None = None  # (..., n, 1): the part of the mean that is known
    gross: Array | None = None  # with an offset, Y as it was given, for its checksum
    arguments: Arguments = Arguments()
    layout: Layout | None = None  # of new rows that came from xarray
    #: For one regression taken from a batch, that batch and its place there.
    within: tuple[Batch, tuple[int, ...]] | None = None

    @classmethod
    def empty(cls, design: Design, response_dim: bool) -> "Regression":
        """A design with no rows."""
        X, Y = np.empty((0, len(design.terms))), np.empty((0, len(design.responses)))
        return cls(design, X, Y, None, pd.RangeIndex(0), response_dim, np.asarray(0))

    def less(self, offset: Array | None) -> "Regression":
        """The regression of what an offset leaves of Y."""
        if offset is None:
            return self
        return replace(self, Y=self.Y - offset, offset=offset, gross=self.Y)

    def with_errors(self, column: str | None) -> "Regression":
        """With the weights divided by the squares of an input, the rows' standard errors."""
        if column is None:
            return self
        se = np.where(self.used, self.inputs[column], 1.0)
        if (bad := se <= 0).any():
            row = shown(self.index[np.argwhere(bad)[0, -1]])
            raise ValueError(
                f"standard errors must be positive, but {shown(column)} is {se[bad][0]:g} in "
                f"row {row}"
            )
        return replace(self, weights=self.w / se**2)

    @property
    def shift(self) -> Array:
        """What to add to a value on the scale of Y, to put it on that of the responses."""
        return np.zeros(()) if self.offset is None else self.offset

    @cached_property
    def used(self) -> Array:
        """Which rows (..., n) are used."""
        return np.ones(len(self.index), bool) if self.weights is None else self.weights > 0

    @property
    def used_anywhere(self) -> Array:
        """Which rows (n,) some regression uses."""
        return np.asarray(self.used.any(tuple(range(self.used.ndim - 1))))

    @cached_property
    def w(self) -> Array:
        """The weights as numbers, one for each row."""
        return np.ones(len(self.index)) if self.weights is None else self.weights.astype(float)

    @property
    def variance(self) -> Array:
        """Each row's noise variance over sigma**2; NaN if it is not used."""
        if self.weights is None:
            return np.broadcast_to(1.0, len(self.index))
        return 1 / np.where(self.used, self.weights, np.nan)

    @cached_property
    def n_obs(self) -> Array:
        """How many rows each regression uses."""
        if self.cell is None:
            own = Observations(self.X, self.Y, self.weights).n_obs
            return np.array(np.broadcast_to(own, self.batch.shape))
        if self.weights is None and len(self.index) == self.n_given.sum():
            return self.n_given  # no row is left out, and counting is a pass over them all
        cells = self.cell if self.weights is None else self.cell[self.used]
        return np.bincount(cells, minlength=self.n_given.size).reshape(self.batch.shape)

    @property
    def notes(self) -> list[str]:
        """What there is to warn of."""
        rows, first = self.gaps
        return [f"dropped {counted(rows, 'row')} with missing values in {listing(first)}"][:rows]

    def total(self, values: Array) -> Array:
        """For each regression, the sum of ``values`` (..., n) over its used rows."""
        if self.weights is not None:
            values = np.where(self.used, values, 0)
        if self.cell is None:
            return np.asarray(values.sum(-1) + np.zeros(self.batch.shape, int))
        size = int(np.prod(self.batch.shape))
        return np.bincount(self.cell.clip(0), values, size).reshape(self.batch.shape)

    def triangle(self, prior_rows: Array | None = None) -> Triangle:
        """Each regression's triangle, with a prior's rows beneath its own."""
        return self.stacks.triangle(prior_rows)

    @cached_property
    def tally(self) -> Tally:
        """Each regression's tally."""
        if self.gross is not None:  # so that models with other offsets can be compared
            return replace(self, Y=self.gross, gross=None).tally
        return Tally(*self.stacks.gather(lambda rows: tally(rows.Y, rows.weights)))

    def moments(self) -> Array:
        """``X'W`` times the first term and times the responses' sum (..., p, 2).

        They tell other predictors or weights apart, and unlike a hash they survive rounding.
        """
        return self.stacks.gather(lambda rows: [_moments(*rows)])[0]

    def centred(self) -> Array:
        """A few rows (..., m, p + q) with the cross-products of the centred columns."""
        return self.stacks.gather(lambda rows: [centred_rows(*rows)])[0]

    def response_sd(self) -> Array:
        """Each response's (..., q) about its mean, for a row of weight one."""
        return np.asarray(self._response_norms() / np.sqrt((self.n_obs - 1).clip(1))[..., None])

    def _response_norms(self) -> Array:
        return self.stacks.gather(lambda rows: [centred_norms(rows.Y, rows.weights)])[0]

    def ones(self) -> Array:
        """Which columns of X are all ones."""
        ones = np.ones(self.X.shape[-1], bool)
        # The first rows rule out most columns, which then need not be read.
        for rows in (slice(8), slice(None)):
            x = self.X[..., rows, ones]
            fine = (x == 1) | np.isnan(x) | ~self.used[..., rows, None]
            ones[ones] = fine.all(tuple(range(fine.ndim - 1)))
        return ones

    def intercept(self, who: str) -> int:
        """The place of the intercept, without which ``who`` cannot work."""
        terms = self.design.terms
        ones = self.ones() if self.design.formula is None else np.equal(terms, "Intercept")
        if not ones.any():
            raise ValueError(
                f"{who} leaves the intercept unshrunk, and this model has none; keep it in "
                "the formula, or give X a column of ones"
            )
        return int(ones.argmax())

    @cached_property
    def stacks(self) -> Stacks:
        """The rows, arranged for the solver."""
        if self.cell is None:
            return Stacks.of_axes(Observations(self.X, self.Y, self.weights), self.batch.shape)
        rows = self.complete()
        return Stacks.of_cells(
            Observations(rows.X, rows.Y, rows.weights), np.asarray(rows.cell), self.n_obs
        )

    def take(self, rows: Array) -> "Regression":
        """Some of the rows, by position."""
        return replace(
            self,
            **self._tables(lambda a: a[..., rows, :]),
            weights=None if self.weights is None else self.weights[..., rows],
            index=self.index[rows],
            layout=None if self.layout is None else self.layout.take(rows),
            cell=None if self.cell is None else self.cell[rows],
            inputs={name: values[..., rows] for name, values in self.inputs.items()},
            times=None if self.times is None else self.times.take(rows),
        )

    def complete(self) -> "Regression":
        """Only the rows that some regression uses."""
        if self.weights is None:
            return self
        used = self.used_anywhere
        rows = self if used.all() else self.take(np.flatnonzero(used))
        needless = rows.used.all() and self.weights.dtype == bool
        return replace(rows, weights=None) if needless else rows

    def cells(self) -> Iterator[tuple[tuple[int, ...], Array, "Regression"]]:
        """Each regression alone: its place in the batch, its rows' positions, and its rows."""
        shape = self.batch.shape
        n = len(self.index)
        if not shape:
            yield (), np.arange(n), self
            return
        if self.cell is not None:
            order = np.argsort(self.cell, kind="stable")
            ends = self.cell[order].searchsorted(np.arange(np.prod(shape) + 1))
        for i, place in enumerate(np.ndindex(shape)):
            rows = np.arange(n) if self.cell is None else order[ends[i] : ends[i + 1]]
            one = self._at(place) if self.cell is None else self.take(rows)
            one = replace(one, n_given=self.n_given[place], batch=Batch(), cell=None)
            yield place, rows, replace(one, within=(self.batch, place))

    def _tables(self, cut: Callable[[Array], Array]) -> dict[str, Any]:
        """The fields that are arrays (..., n, columns), each ``cut`` alike."""
        fields = {name: getattr(self, name) for name in ("X", "Y", "offset", "gross")}
        return {name: cut(a) for name, a in fields.items() if a is not None}

    def _at(self, place: tuple[int, ...]) -> "Regression":
        def pick(a: Array, core: int) -> Array:
            return np.asarray(np.broadcast_to(a, self.batch.shape + a.shape[-core:])[place])

        return replace(
            self,
            **self._tables(lambda a: pick(a, 2)),
            weights=None if self.weights is None else pick(self.weights, 1),
            inputs={name: pick(values, 1) for name, values in self.inputs.items()},
        )


def _moments(X: Array, Y: Array, weights: Array | None) -> Array:
    if weights is not None and not (used := weights[..., None] > 0).all():
        X, Y = np.where(used, X, 0.0), np.where(used, Y, 0.0)
    sides = np.empty((*np.broadcast_shapes(X.shape[:-2], Y.shape[:-2]), 2, X.shape[-2]))
    sides[..., 0, :], sides[..., 1, :] = dense(X[..., :1])[..., 0], Y.sum(-1, dtype=float)
    with np.errstate(all="ignore"):  # what overflows is not compared
        if weights is not None:
            sides *= weights[..., None, :]
        return np.asarray((sides @ X).mT)


def no_rows(given: Array | int, gaps: Gaps) -> ValueError:
    """The error for data with nothing to fit."""
    if not given:
        return ValueError("there are no rows to fit: the data are empty")
    cause = f"a missing value in {listing(gaps.first)}" if gaps.first else "zero weight"
    return ValueError(f"there are no rows to fit: each of the {counted(given, 'row')} has {cause}")


def dropped_hash(keep: Array | None) -> int:
    """A hash of the positions of the rows left out; 0 if none is."""
    return 0 if keep is None else int(tally(np.flatnonzero(~keep)[:, None] + 1, None).checksum)


def stored_checksum(checksum: Array) -> Array:
    """Its last 52 bits, which still add, as a float, which survives any file or operation."""
    return np.asarray(checksum % np.uint64(2**52), float)


def tally(Y: Array, weights: Array | None) -> Tally:
    """The tally of ``Y`` (..., n, q), over the rows of positive weight.

    The checksum sums a scrambling of each value modulo 2**64, so order is immaterial.
    """
    bits = np.add(Y, 0.0, dtype=float).view(np.uint64)  # adding makes -0.0 into 0.0
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(0x9E3779B97F4A7C15)
    if weights is None:
        return Tally(np.zeros(Y.shape[:-2]), np.asarray(bits.sum((-2, -1))))
    used = weights > 0
    total = (bits * used[..., None]).sum((-2, -1))
    return Tally(np.log(np.where(used, weights, 1.0)).sum(-1), np.asarray(total))
