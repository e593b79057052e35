"""The nodes that ``dynamic`` weighs, with their prior: discounts, and a prior's free scale."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayeslm.conjugate.quadrature import SCORES
from bayeslm.data.arguments import lined_up, positions
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input
from bayeslm.numerics.linalg import Array

_MOST_ALONE = 10  # terms; past that, only the intercept may drift alone
_MOST_COMBINED = 2048  # sets of discounts by term; past that, an even sample stands for them


class Choice(NamedTuple):
    """The values that one discount may take, and their prior probabilities."""

    values: Array
    weight: Array

    @classmethod
    def of(cls, given: Input, name: str, default: "Choice") -> "Choice":
        """Equal chances for the values that are ``given``, if any are."""
        if given is None:
            return default
        values = np.ravel(lined_up(given, name))
        if not values.size or not ((values > 0) & (values <= 1)).all():
            raise ValueError(f"{name} must be above 0 and at most 1; got {given!r}")
        return cls(values, np.full(len(values), 1 / len(values)))

    @classmethod
    def uniform(cls, *grid: float) -> "Choice":
        """A law uniform from 1 down to the end of a falling ``grid``, rounded to that grid."""
        values = np.array(grid)
        edges = np.r_[1, (values[1:] + values[:-1]) / 2, values[-1]]
        return cls(values, np.diff(edges) / (values[-1] - 1))

    def or_fixed(self, chance: float) -> "Choice":
        """The same, but with this ``chance`` of the discount 1."""
        return Choice(np.append(1.0, self.values), np.append(chance, (1 - chance) * self.weight))


# A prior that leans toward 1 misses the slow drift of a short series, and then covers too little.
DISCOUNT = Choice.uniform(
    *(0.9999, 0.9997, 0.999, 0.998, 0.997, 0.995, 0.993, 0.99, 0.985, 0.98, 0.975, 0.97, 0.96),
    *(0.95, 0.94, 0.93, 0.915, 0.9, 0.875, 0.85, 0.825, 0.8, 0.75, 0.7, 0.65, 0.6, 0.55, 0.5),
    *(0.4, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02, 0.01, 0.005),
).or_fixed(0.1)
VARIANCE_DISCOUNT = Choice.uniform(0.995, 0.98, 0.95, 0.9, 0.8, 0.7).or_fixed(0.5)
# These grids are coarser, since each term has its own.
_ALONE = Choice.uniform(
    0.999, 0.997, 0.99, 0.98, 0.96, 0.93, 0.9, 0.85, 0.8, 0.7, 0.6, 0.45, 0.3, 0.15, 0.05, 0.005
)
_PAIRED = Choice.uniform(0.99, 0.96, 0.9, 0.8, 0.6, 0.3, 0.05)


class Discounts(NamedTuple):
    """m sets of discounts for the p terms."""

    values: Array  # (p, m)
    pivot: Array  # (p,): see Drift
    weight: Array
    tried: Array  # the labels of the scores
    scored: Array  # (tried, m): the sets that each score is of
    free: dict[str, Array]  # each setting's value in each set

    @classmethod
    def of(cls, given: Input, data: Regression) -> "Discounts":
        """From what was passed as ``discount``."""
        terms = data.design.terms
        if isinstance(given, pd.Series) and given.index.inferred_type == "string":
            given = given.to_dict()
        if isinstance(given, Mapping):
            return _by_term(given, terms)
        values, weight = Choice.of(given, "discount", DISCOUNT)
        sets, pivot = np.tile(values, (len(terms), 1)), np.zeros(len(terms))
        free = {"discount": values} if len(values) > 1 else {}
        shared = cls(sets, pivot, weight, values, np.eye(len(values), dtype=bool), free)
        return _with_own_rates(shared, data) if given is None and len(terms) > 1 else shared


def _with_own_rates(shared: Discounts, data: Regression) -> Discounts:
    """Add two families, each as likely as a shared drift: a term alone, and one with the level."""
    terms, p = data.design.terms, len(data.design.terms)
    ones = data.complete().ones() if data.design.formula is None else np.equal(terms, "Intercept")
    intercept = ones & (ones.cumsum() == 1)
    level = np.flatnonzero(intercept).tolist()
    lone = range(p) if p <= _MOST_ALONE else level
    families = (
        [{j: _ALONE} for j in lone],
        [{i: _PAIRED, j: _PAIRED} for i in level for j in lone if i != j],
    )
    sets, weights = [shared.values], [shared.weight]
    for family in families:
        for choices in family:
            own, weight = _combinations(choices, p)
            sets.append(own)
            weights.append(weight * (1 - shared.weight[0]) / len(family))
    values, weight = np.hstack(sets), np.hstack(weights)
    # Each term's share of a drift falls with their number, so the chance of none must too.
    weight[0] /= p
    weight[1:] *= (1 - weight[0]) / weight[1:].sum()
    by_term = {f"discount[{term}]": row for term, row in zip(terms, values, strict=True)}
    return Discounts(
        values,
        1.0 * intercept,
        weight,
        shared.tried,
        np.eye(len(shared.tried), len(weight), dtype=bool),
        {"discount": values.min(0)} | by_term,
    )


def _by_term(given: Mapping[str, Input], terms: list[str]) -> Discounts:
    """The discounts that the user gave to terms. The others stay fixed, so nothing pivots."""
    choices = {
        j: Choice.of(value, f"the discount of {terms[j]!r}", DISCOUNT)
        for j, value in zip(positions(given, terms, "discount"), given.values(), strict=True)
    }
    values, weight = _combinations(choices, len(terms))
    free = {f"discount[{terms[j]}]": values[j] for j, c in choices.items() if len(c.values) > 1}
    tried = np.unique(values.min(0))[::-1]
    scored = tried[:, None] == values.min(0)
    return Discounts(values, np.zeros(len(terms)), weight, tried, scored, free)


def _combinations(choices: Mapping[int, Choice], p: int) -> tuple[Array, Array]:
    """The sets (p, m) that some terms' independent ``choices`` make, and their probabilities."""
    each = [choices.get(j, Choice(np.ones(1), np.ones(1))) for j in range(p)]
    sizes = [len(choice.values) for choice in each]
    if math.prod(sizes) <= _MOST_COMBINED:
        picks = np.array(list(itertools.product(*map(range, sizes)))).T
        weight = np.prod([c.weight[i] for c, i in zip(each, picks, strict=True)], axis=0)
    else:
        from scipy.stats import qmc  # slow to import, and needed only here

        # The sample favours the grid's close values near 1, which a long series tells apart.
        even = qmc.Sobol(p, rng=0).random(_MOST_COMBINED).T
        chances = [(c.weight + 1 / len(c.weight)) / 2 for c in each]
        picks = np.array([c.cumsum().searchsorted(u) for c, u in zip(chances, even, strict=True)])
        ratios = [(c.weight / own)[i] for c, own, i in zip(each, chances, picks, strict=True)]
        weight = np.prod(ratios, axis=0)
    return np.array([c.values[i] for c, i in zip(each, picks, strict=True)]), weight / weight.sum()


def scale_cells(others: int) -> tuple[Array, Array]:
    """Nodes z for a prior's free scale, and the edges of their cells.

    They crowd about zero and reach to 25 either way. The more ``others`` there are to cross
    them with, the fewer they are.
    """
    count = int(np.clip(4000 // others, 13, 101)) | 1
    places = 2.5 * np.sinh(np.arange(-count, count + 1) * 3 / (count - 1))
    return places[1::2], places[::2]


def discrete_quantiles(values: Array, weight: Array) -> Array:
    """At ``SCORES``, for a setting that has the ``values`` (m,) with the ``weight`` (n, m)."""
    distinct = np.unique(values)
    cdf = weight @ (values[:, None] <= distinct[:-1])
    # The margin settles a tie, such as the median of two equal weights, whatever the rounding.
    reached = (ndtr(SCORES) - 1e-9).searchsorted(cdf, "right")
    # A quantile lies above as many values as have not reached its level.
    n, size = len(cdf), len(SCORES) + 1
    counts = np.bincount((reached + size * np.arange(n)[:, None]).ravel(), minlength=n * size)
    return np.asarray(distinct[counts.reshape(n, size).cumsum(1)[:, :-1]])
