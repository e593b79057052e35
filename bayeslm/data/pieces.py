"""What is kept of one chunk of rows, and how two such pieces merge."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayeslm.conjugate.update import Observations
from bayeslm.data.groups import Grouping, group_batch, group_index
from bayeslm.data.labels import Batch
from bayeslm.data.regression import Regression, Tally
from bayeslm.data.request import Request
from bayeslm.formula.columns import in_order
from bayeslm.formula.design import Design
from bayeslm.formula.drift import refuse_drift
from bayeslm.formula.learn import Survey
from bayeslm.formula.rows import Gaps
from bayeslm.limits import MOST_COLUMNS
from bayeslm.messages import listing, shown
from bayeslm.numerics.centred import centred_gram
from bayeslm.numerics.gram import Gram, check_pairs
from bayeslm.numerics.linalg import Array, norms
from bayeslm.numerics.solve import compress, merged_triangle
from bayeslm.numerics.triangle import Triangle


@dataclass(frozen=True)
class Piece:
    """Some rows, in space that depends on their terms and groups but not on their number."""

    design: Design  # with the terms met so far
    response_dim: bool
    groups: list[tuple[Hashable, ...]]  # each cell's labels; without by=, one cell with none
    orders: dict[str, pd.Index | None]  # each group column's declared order, if any
    gram: Gram  # of a batch (cells,)
    sums: tuple[Array, ...]  # each cell's rows used, rows given, and tally
    gaps: Gaps
    ones: frozenset[str]  # of an X given as it is, the columns that are all ones
    survey: Survey | None = None

    @classmethod
    def of(cls, data: Regression, groups: dict[str, Grouping]) -> "Piece":
        """Compress one chunk."""
        keys: list[tuple[Hashable, ...]] = [()]
        if data.cell is not None:
            # Only the groups that are present, which with several columns may be few.
            present = np.flatnonzero(data.n_given)
            codes = zip(data.batch.labels.values(), data.n_given.nonzero(), strict=True)
            keys = list(zip(*(labels[code] for labels, code in codes), strict=True))
            data = replace(
                data,
                batch=Batch({"cell": pd.RangeIndex(len(keys))} if keys else {}),
                cell=present.searchsorted(data.cell) if keys else None,
                n_given=data.n_given.ravel()[present],
            )
        if data.batch.dims:
            check_pairs(len(keys) * len(data.design.terms) ** 2 / 2)
            digits, power = data.stacks.gather(_compressed)
            gram = Gram.full(np.moveaxis(digits, -2, 0), power)
        else:
            gram = compress(data.X, data.Y, data.weights).reshaped((1,))
        return cls(
            data.design,
            data.response_dim,
            keys,
            {name: group.order for name, group in groups.items()},
            gram,
            tuple(map(np.ravel, (data.n_obs, data.n_given, *data.tally))),
            data.gaps,
            frozenset(() if data.design.formula else np.compress(data.ones(), data.design.terms)),
        )

    def merge(self, other: "Piece") -> "Piece":
        """The piece for the rows of both."""
        terms = list(dict.fromkeys(self.design.terms + other.design.terms))
        groups = list(dict.fromkeys(self.groups + other.groups))
        if len(terms) > 2 * MOST_COLUMNS:  # until the baselines are known, each has a column too
            raise ValueError(
                f"the chunks need more than the limit of {MOST_COLUMNS:,} columns, such as "
                f"{shown(terms[-1])}; leave out identifiers, or merge rare levels"
            )
        check_pairs(len(groups) * max(len(self.gram.keys), len(other.gram.keys)))
        a, b = self._arranged(terms, groups), other._arranged(terms, groups)
        return Piece(
            replace((self if self.groups else other).design, terms=terms),
            a.response_dim,
            groups,
            self._shared_orders(other),
            a.gram + b.gram,
            tuple(map(np.add, a.sums, b.sums)),
            a.gaps.merge(b.gaps),
            a.ones & b.ones,
            a.survey.merge(b.survey) if a.survey and b.survey else a.survey or b.survey,
        )

    def regression(self, design: Design, request: Request) -> Regression:
        """The regression on all the rows."""
        labels = {}
        for i, (name, order) in enumerate(self.orders.items()):
            present = group_index(in_order(dict.fromkeys(key[i] for key in self.groups)))
            labels[name] = present if order is None else order[order.isin(present)]
        p, q = len(design.terms), len(design.responses)
        batch = group_batch(labels, request.precedent.groups, p + q)
        check_pairs(int(np.prod(batch.shape)) * len(self.gram.keys))
        whole = self._arranged(design.terms, list(itertools.product(*batch.labels.values())))
        if whole.sums[1].sum() < self.sums[1].sum():
            raise ValueError(
                f"the labels of {listing(self.orders)} differ in dtype between chunks, and no "
                "one dtype holds them all; give each column one dtype"
            )
        n_obs, n_given, *tally = (a.reshape(batch.shape) for a in whole.sums)
        empty = Regression.empty(replace(design, zones=self.design.zones), self.response_dim)
        return Merged(
            **vars(replace(empty, n_given=n_given, gaps=self.gaps, batch=batch)),
            gram=whole.gram.reshaped(batch.shape),
            counts=n_obs,
            sums=Tally(*tally),
            constant=np.isin(design.terms, list(self.ones)),
        )

    def _shared_orders(self, other: "Piece") -> dict[str, pd.Index | None]:
        """The declared orders on which both agree, if their labels can be matched."""
        if not (self.groups and other.groups):  # a column of gaps has an arbitrary dtype
            return (self if self.groups else other).orders
        if changed := self.design.zones.items() ^ other.design.zones.items():
            raise ValueError(
                f"the times in {shown(min(changed)[0])} have a zone in only some chunks, or "
                "several zones, so like labels may not match; give the column one dtype"
            )
        # Within a piece, a column's labels are all of one type.
        for name, mine, theirs in zip(self.orders, self.groups[0], other.groups[0], strict=True):
            refuse_drift(name, [mine], [theirs])
        return {
            name: order if order is not None and order.equals(other.orders[name]) else None
            for name, order in self.orders.items()
        }

    def _arranged(self, terms: list[str], groups: list[tuple[Hashable, ...]]) -> "Piece":
        """The same rows, for these terms and groups; any that it lacks are zero."""
        gram, sums = self.gram, self.sums
        if terms != (own := self.design.terms):
            responses = np.arange(len(own), gram.exponent.shape[-1])
            gram = gram.columns(np.append(_places(terms, own), responses))
        if groups != self.groups:
            which = _places(groups, self.groups)
            gram = gram.cells(which)
            sums = tuple(np.append(a, np.zeros(1, a.dtype))[which] for a in sums)
        return replace(self, gram=gram, sums=sums)


@dataclass(frozen=True, kw_only=True)
class Merged(Regression):
    """Regressions whose rows are gone, and whose exact cross-products are left."""

    gram: Gram
    counts: Array
    sums: Tally
    constant: Array

    @property
    def n_obs(self) -> Array:
        """See :class:`Regression`."""
        return self.counts

    def triangle(self, prior_rows: Array | None = None) -> Triangle:
        """See :class:`Regression`."""
        return merged_triangle(self.gram, len(self.constant), prior_rows)

    @property
    def tally(self) -> Tally:
        """See :class:`Regression`."""
        return self.sums

    def moments(self) -> Array:
        """See :class:`Regression`."""
        p, power = len(self.constant), self.gram.exponent
        with np.errstate(all="ignore"):
            cross = np.ldexp(self.gram.rounded, power[..., None] + power[..., None, :])
            return np.stack([cross[..., :p, 0], cross[..., :p, p:].sum(-1)], -1)

    def centred(self) -> Array:
        """See :class:`Regression`."""
        return centred_gram(self.gram, self.intercept("this prior"))

    def _response_norms(self) -> Array:
        p = len(self.constant)
        ones = self.constant | np.isin(
            self.design.terms, "Intercept" if self.design.formula else []
        )
        if not ones.any():  # the sums were not kept
            return np.full(self.gram.exponent[..., p:].shape, np.nan)
        return norms(centred_gram(self.gram, int(ones.argmax()))[..., p:].mT)

    def ones(self) -> Array:
        """See :class:`Regression`."""
        return self.constant


def _compressed(rows: Observations) -> tuple[Array, Array]:
    gram = compress(*rows)
    return np.moveaxis(gram.digits, 0, -2), gram.exponent


def _places(wanted: Sequence[Hashable], have: Sequence[Hashable]) -> Array:
    place = {each: i for i, each in enumerate(have)}
    return np.array([place.get(each, -1) for each in wanted], int)
