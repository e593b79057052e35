"""A model's blocks of penalised columns, their scaling, and their settings' default priors.

Every block is scaled so that its ``theta`` is its typical contribution over the noise, and
that is half-Cauchy. A setting is reached by ``log(theta)``, or by ``atanh`` of a correlation.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg, sparse, special

from bayeslm.conjugate.blocks import Priors, Shapes, Sparse
from bayeslm.formula.columns import sorted_codes
from bayeslm.formula.design import Design
from bayeslm.formula.expressions import Node
from bayeslm.messages import NoPosteriorError, listing, shown
from bayeslm.numerics.linalg import Array, norms

Inputs = Mapping[str, Array]
_UNKNOWN = np.empty((0, 0))


def standardiser(columns: Array, names: list[str], centred: Array, w: Array) -> Array:
    """For ``columns`` (r, n), centres and then multipliers that give mean squares of 1 / w."""
    centre = np.where(centred, columns @ w / w.sum(), 0.0)
    sizes = np.sqrt((columns - centre[:, None]) ** 2 @ w / len(w))
    if (flat := sizes <= 1e-14 * abs(centre) * w.mean() ** 0.5).any():
        raise NoPosteriorError(
            f"{listing(np.compress(flat, names))} does not vary in the rows used, so neither a "
            "group's slope nor the noise can depend on it"
        )
    return np.array([centre, 1 / sizes])


def standardised(inputs: Inputs, names: list[str], frame: Array) -> Array:
    """The named columns (r, n), under a :func:`standardiser`."""
    return np.asarray(
        (np.array([inputs[name] for name in names]) - frame[0, :, None]) * frame[1, :, None]
    )


def combinations(codes: Array) -> tuple[Array, Array]:
    """For codes (factors, n), each row's place among the distinct combinations; and those."""
    place = np.zeros(codes.shape[1], int)
    for own in codes.astype(int):
        place, distinct = sorted_codes(place * (own.max(initial=0) + 1) + own, "a grouping")
    first = np.empty(len(distinct), int)
    first[place] = np.arange(len(place))
    return place, codes[:, first]


def distinct_columns(values: Array) -> tuple[Array, Array]:
    """The same for any numbers (r, n), in the order of their first row, then their second."""
    codes = [np.unique(each, return_inverse=True)[1] for each in values]
    place, found = combinations(np.reshape(codes, values.shape))
    distinct = np.empty(found.shape)
    distinct[:, place] = values
    return place, distinct


@dataclass(frozen=True)
class Grouping:
    """All the terms that vary between the levels of one grouping."""

    name: str
    factors: list[str]
    terms: list[str]
    runs: list[int]  # how many terms in turn are correlated with one another
    codes: Array = None  # type: ignore[assignment]  # (factors, levels), of those that occur
    frame: Array = None  # type: ignore[assignment]  # a standardiser

    @cached_property
    def size(self) -> int:
        """Its count of settings."""
        return sum(run * (run + 1) // 2 for run in self.runs)

    @property
    def count(self) -> int:
        """Of its levels."""
        return int(self.codes.shape[1])

    @property
    def width(self) -> int:
        """Its count of columns."""
        return self.count * len(self.terms)

    def learnt(self, inputs: Inputs, w: Array) -> tuple[Self, Array]:
        """With its levels and scaling; and each row's level."""
        level, codes = combinations(np.array([inputs[name] for name in self.factors]))
        runs = np.repeat(np.arange(len(self.runs)), self.runs)
        intercept = np.equal(self.terms, "Intercept")
        # A slope that is correlated with an intercept has a prior that ignores its origin.
        centred = np.isin(runs, runs[intercept]) & ~intercept
        columns = np.array([inputs[name] for name in self.terms])
        frame = standardiser(columns, self.terms, centred, w)
        return replace(self, codes=codes, frame=frame), level

    def units(self) -> Array:
        """The matrix that takes a level's effects to the data's own units and origins."""
        centre, multiplier = self.frame
        return np.asarray(
            np.diag(multiplier) - np.outer(np.equal(self.terms, "Intercept"), centre * multiplier)
        )

    @cached_property
    def _pairs(self) -> list[tuple[int, int, int]]:
        """Each pair of correlated terms, and the count of those from the first to its run's end."""
        ends = np.cumsum([0, *self.runs]).tolist()
        return [
            (i, j, end - i)
            for start, end in itertools.pairwise(ends)
            for i, j in itertools.combinations(range(start, end), 2)
        ]

    def root(self, z: Array) -> Array:
        """A lower triangle (m, r, r) of a level's covariance, built from partial correlations."""
        r = len(self.terms)
        T = np.exp(z[:, :r, None]) * np.eye(r)
        for (i, j, _), partial in zip(self._pairs, z[:, r:].T, strict=True):
            T[:, j, i] = T[:, j, j] * np.tanh(partial)
            T[:, j, j] /= np.cosh(partial)
        return np.asarray(T)

    def log_prior(self, z: Array) -> Array:
        """These beta distributions make the correlation matrix uniform."""
        if not self._pairs:
            return half_cauchy(z)
        r = len(self.terms)
        shape = np.array([left / 2 for *_, left in self._pairs])
        partial = -2 * shape * np.log(np.cosh(z[:, r:])) - special.betaln(0.5, shape)
        return np.asarray(half_cauchy(z[:, :r]) + partial.sum(1))

    def report(self, z: Array) -> dict[str, Array]:
        """Its sds, over sigma, and its correlations."""
        root = self.units() @ self.root(z)
        sds = norms(root)
        found = {f"sd({term} | {self.name})": sds[:, i] for i, term in enumerate(self.terms)}
        for i, j, _ in self._pairs:
            name = f"cor({self.terms[i]}, {self.terms[j]} | {self.name})"
            found[name] = np.vecdot(root[:, i], root[:, j]) / sds[:, i] / sds[:, j]
        return found


def half_cauchy(z: Array) -> Array:
    """The joint log density of the logs (m, d) of independent half-Cauchy settings."""
    return np.asarray(-np.log(np.pi * np.cosh(z)).sum(1))


def groupings(design: Design) -> list[Grouping]:
    """Those of a formula, with the terms of each gathered."""
    found: dict[frozenset[str], Grouping] = {}
    for each in design.parsed.groups:
        factors, terms = [factor.text for factor in each.grouping], design.names_of(each.terms)
        so_far = found.get(frozenset(factors), Grouping(each.name, factors, [], []))
        if twice := [term for term in terms if (so_far.terms + terms).count(term) > 1]:
            raise ValueError(
                f"the formula has {shown(twice[0])} vary by {shown(each.name)} twice. An intercept "
                f"is implied, so write (1 + x | {each.name}), or (1 + x || {each.name}) for "
                "independent effects"
            )
        runs = [len(terms)] if each.correlated else [1] * len(terms)
        found[frozenset(factors)] = replace(
            so_far, terms=so_far.terms + terms, runs=so_far.runs + runs
        )
    return list(found.values())


@dataclass(frozen=True)
class Smooth:
    """One curve: a smooth term, in one level of any ``by`` factor."""

    name: str
    node: Node
    level: int | None
    state: list[float]
    frame: Array = None  # type: ignore[assignment]  # from the splines to the block's columns

    def splines(self, inputs: Inputs) -> Sparse:
        """Its B-splines (n, k), which are zero in the rows of other levels."""
        line, *by = (inputs[factor.text] for factor in self.node.args)
        rows = np.flatnonzero(by[0] == self.level) if by else slice(None)
        which, heights = self.node.value.at(np.nan_to_num(line[rows]), self.state)
        starts = np.zeros(len(line) + 1, np.int32)
        starts[1:][rows] = 4
        entries = (heights.ravel(), which.ravel(), starts.cumsum(dtype=np.int32))
        return sparse.csr_array(entries, (len(line), self.node.value.k))

    def learnt(self, splines: Sparse, w: Array) -> Self:
        """The penalty becomes a prior of independent normals (thm-penalty-as-prior)."""
        spline = self.node.value
        free = 1 if spline.cyclic else 2  # the constant and the line, which no difference sees
        _, sizes, axes = np.linalg.svd(spline.differences())
        bends, straight = axes[:-free].T / sizes[: spline.k - free], axes[-free:].T
        cross = (splines.T @ (sparse.diags_array(w) @ splines)).toarray()
        whole = np.sum(bends * (cross @ bends))
        bends -= straight @ linalg.pinvh(straight.T @ cross @ straight) @ straight.T @ cross @ bends
        size = np.sum(bends * (cross @ bends))
        if not size > 1e-12 * whole:
            raise NoPosteriorError(
                f"{self.name} needs at least {free + 1} distinct values to bend between; use a "
                "straight line or a factor"
            )
        return replace(self, frame=bends * np.sqrt(splines.nnz / 4 / size))


def smooths(design: Design) -> list[Smooth]:
    """Those of a formula."""
    found = []
    for node in design.parsed.smooths:
        line, state = node.args[0].text, design.state[node.args[0].text]
        found += [Smooth(line, node, None, state)] * (not node.by)
        for by in node.by:
            for i, level in enumerate(design.levels[by.text]):
                found.append(Smooth(f"{line}:{by.args[0].text}[{level}]", node, i, state))
    names = [each.name for each in found]
    if len(set(names)) < len(names):
        raise ValueError(f"the formula has the smooth {max(names, key=names.count)} twice")
    return found


@dataclass(frozen=True)
class Parts:
    """All of a model's blocks, and the terms of its noise. Settings come in that order."""

    groupings: list[Grouping]
    smooths: list[Smooth]
    noise: list[str]
    noise_frame: Array

    @classmethod
    def of(cls, design: Design) -> "Parts":
        """Before any rows are seen."""
        if design.formula is None:  # arrays, with se=
            return cls([], [], [], _UNKNOWN)
        return cls(
            groupings(design), smooths(design), design.names_of(design.parsed.noise)[1:], _UNKNOWN
        )

    @property
    def size(self) -> int:
        """The count of settings."""
        return sum(each.size for each in self.groupings) + len(self.smooths) + len(self.noise)

    @cached_property
    def order(self) -> list[int]:
        """The groupings from the widest, which is eliminated level by level."""
        return sorted(range(len(self.groupings)), key=lambda i: -self.groupings[i].width)

    @property
    def shapes(self) -> Shapes:
        """Those of the groupings but the widest, if they are to be eliminated sparsely."""
        others = [self.groupings[i] for i in self.order[1:]]
        # Where the noise has settings, each node would have to plan that afresh.
        if self.noise and sum(each.width for each in others) < 500:
            return []
        return [(len(each.terms), each.count) for each in others]

    def split(self, z: Array) -> list[Array]:
        """The settings (m, d) of each grouping; then of all the smooths; then of the noise."""
        order = self.order  # z begins with the widest's, which a lattice varies least often
        sizes = [*(self.groupings[i].size for i in order), len(self.smooths)]
        ends = [0, *itertools.accumulate(sizes), None]
        *own, curves, slopes = (z[:, a:b] for a, b in itertools.pairwise(ends))
        return [*(own[order.index(i)] for i in range(len(own))), curves, slopes]

    def priors(self, z: Array) -> tuple[Array, Priors]:
        """The root of the widest grouping's covariance; and the other blocks' with their counts."""
        *own, curves, _ = self.split(z)
        found = [(self.groupings[i].root(own[i]), self.groupings[i].count) for i in self.order]
        widest = found.pop(0)[0] if found else np.empty((len(z), 0, 0))
        thetas = np.exp(curves.T)[..., None, None]
        return widest, found + [
            (t, s.frame.shape[1]) for t, s in zip(thetas, self.smooths, strict=True)
        ]

    def frame(self) -> Sparse:
        """From the other blocks' raw columns to their scaled ones."""
        others = [sparse.eye_array(self.groupings[i].width) for i in self.order[1:]]
        frames = [*others, *(sparse.coo_array(each.frame) for each in self.smooths)]
        return sparse.block_diag(frames, "csr") if frames else sparse.csr_array((0, 0))

    def log_prior(self, z: Array) -> Array:
        """The noise's slopes are standard normal, on standardised columns."""
        *own, curves, slopes = self.split(z)
        normal = -(slopes**2 + np.log(2 * np.pi)).sum(1) / 2
        pairs = zip(self.groupings, own, strict=True)
        return np.asarray(
            sum(g.log_prior(each) for g, each in pairs) + half_cauchy(curves) + normal
        )

    def report(self, z: Array) -> dict[str, Array]:
        """The settings that follow from z alone."""
        *own, _, slopes = self.split(z)
        found: dict[str, Array] = {}
        for grouping, each in zip(self.groupings, own, strict=True):
            found |= grouping.report(each)
        for j, name in enumerate(self.noise):
            found[f"noise({name})"] = slopes[:, j] * self.noise_frame[1, j]
        return found

    def noise_variance(self, inputs: Inputs, z: Array) -> Array:
        """Each row's (m, n) at weight one, over sigma**2."""
        if not self.noise:
            return np.ones((len(z), 1))
        slopes = self.split(z)[-1]
        return np.asarray(np.exp(2 * slopes @ standardised(inputs, self.noise, self.noise_frame)))


def side_by_side(raw: list[Sparse], n: int) -> Sparse:
    """Blocks of columns, of which there may be none."""
    return sparse.hstack(raw, "csr") if raw else sparse.csr_array((n, 0))
