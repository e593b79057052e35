"""How new rows, and the levels' own effects, follow from a result with blocks."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from bayeslm.conjugate.blocks import Sparse, Sums
from bayeslm.conjugate.loads import Given, Loads, level_shocks, level_variance
from bayeslm.conjugate.marginals import Columns
from bayeslm.conjugate.posterior import Basis
from bayeslm.conjugate.quadrature import noisy_quantiles
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Request
from bayeslm.data.table import Table
from bayeslm.limits import check_entries
from bayeslm.models.multilevel.parts import (
    Grouping,
    Inputs,
    combinations,
    distinct_columns,
    side_by_side,
    standardised,
)
from bayeslm.models.multilevel.stored import NOISE_DRAWS, Stored
from bayeslm.numerics.linalg import Array
from bayeslm.numerics.threads import blocks
from bayeslm.results.pack import read_conjugate
from bayeslm.results.result import Result
from bayeslm.results.rows import read_beside

_KNOTS = 64


def read_rows(result: Result, data: Input, request: Request) -> Regression:
    """A grouping's column may be absent, and so may the noise's if only means are wanted."""
    design = request.precedent.design
    if design and design.formula is not None and request.responses == "none":
        table = Table(data)
        absent = [name for name in design.parsed.groupers if not table.has(name)]
        design = replace(design, absent=absent, noise=design.noise if request.noisy else None)
        request = replace(request, precedent=request.precedent._replace(design=design))
    return read_beside(result, data, request)


def levels_of(grouping: Grouping, inputs: Inputs, n: int) -> Array:
    """Each row's place among the fitted levels. New ones are numbered on from those."""
    # An absent column puts all the rows in one new level.
    codes = np.array([inputs.get(name, np.full(n, np.nan)) for name in grouping.factors])
    new = np.fmax(np.nanmax(codes, initial=0), grouping.codes.max()) + 1
    place, distinct = combinations(np.hstack([grouping.codes, np.nan_to_num(codes, nan=new)]))
    renumbered = np.full(distinct.shape[1], -1)
    renumbered[place[: grouping.count]] = np.arange(grouping.count)
    renumbered[renumbered < 0] = np.arange(grouping.count, distinct.shape[1])
    return np.asarray(renumbered[place[grouping.count :]])


def _spread(level: Array, V: Array, count: int) -> list[Sparse]:
    """For each of the columns V (r, n), a matrix (n, levels)."""
    entries = (level, np.arange(len(level) + 1))
    return [sparse.csr_array((np.nan_to_num(v), *entries), (len(level), count)) for v in V]


class Effects:
    """Some combinations of a result's effects.

    ``grouped`` has, for each grouping and each of its terms, a matrix over its levels, any new
    ones last. ``splines`` has a matrix for each smooth.
    """

    def __init__(self, stored: Stored, grouped: list[list[Sparse]], splines: list[Sparse], n: int):
        self.stored, parts = stored, stored.parts
        counts = [each.count for each in parts.groupings]
        self.new = [[V[:, k:] for V in own] for own, k in zip(grouped, counts, strict=True)]
        widest, *others = [[V[:, : counts[i]] for V in grouped[i]] for i in parts.order] or [[]]
        levels = np.flatnonzero(sum(np.bincount(V.indices, minlength=V.shape[1]) for V in widest))
        widest = [V[:, levels] if len(levels) < V.shape[1] else V for V in widest]
        whole = side_by_side([*widest, *(V for own in others for V in own), *splines], n)
        self.loads = Loads(levels, widest, whole, parts.frame())

    def _given(self, nodes: slice) -> Given:
        parts, z, sums, _ = self.stored
        own = Sums.stacked(sums[nodes] if len(sums) > 1 else sums)
        return Given(own, *parts.priors(z[nodes]), self.loads)

    def _new(self, nodes: slice) -> Iterator[tuple[list[Sparse], Array]]:
        """The loads on each grouping's new levels, and those levels' prior covariances."""
        parts = self.stored.parts
        settings = parts.split(self.stored.z[nodes])
        for grouping, V, z in zip(parts.groupings, self.new, settings, strict=False):
            if count := V[0].shape[1]:
                T = grouping.root(z)
                yield V, np.moveaxis(T @ T.mT, 0, -1)[..., None].repeat(count, -1)

    def _shocks(self, node: int, count: int, rng: np.random.Generator) -> Array:
        nodes = slice(node, node + 1)
        new = (level_shocks(V, own[:, :, 0], count, rng) for V, own in self._new(nodes))
        return np.asarray(sum(new, self._given(nodes).shocks(0, count, rng)))

    def basis(self, X: Array, noise: Array) -> Basis:
        """That of ``X b`` plus these effects, with ``noise`` (m, n) for an observation."""
        _, z, sums, undo = self.stored
        m, (n, p) = len(z), X.shape
        check_entries(m * n * (p + 4.0), "the effects at every node", "take fewer rows at a time")
        # Rows come first in memory, as they are used a block at a time.
        means, variance = np.empty((n, p + 1, m)), np.empty((n, m))
        alone = len(sums) > 1 and any(sparse.issparse(own.between) for own in sums)
        for nodes in blocks(m, 1) if alone else sums[0].node_blocks(m, n * (p + 1) // 64):
            given = self._given(nodes)
            means[..., nodes] = given.mean(undo * np.append(np.ones(p), -1))
            new = (level_variance(V, own) for V, own in self._new(nodes))
            variance[:, nodes] = sum(new, given.variance())
        means[:, :p] += X[..., None]
        A, offset = np.split(means.transpose(2, 0, 1), [p], -1)
        basis = Basis(A, np.broadcast_to(noise, (m, n)), offset, variance.T, self._shocks)
        return basis._replace(by_node=True) if m > 1 else basis.indexed(lambda a: a[0])


def basis(result: Result, rows: Regression, mix: Sparse | None = None) -> Basis:
    """The population's terms plus the rows' own effects; or those of ``mix @ rows``.

    Such an average is over the whole population of any grouping whose column is absent.
    """
    return _basis(Stored.read(result), rows, mix)


def basis_at(result: Result, rows: Regression, nodes: slice) -> Basis:
    """The same at some of the nodes."""
    stored = Stored.read(result)
    sums = stored.sums[nodes] if len(stored.sums) > 1 else stored.sums
    return _basis(stored._replace(z=stored.z[nodes], sums=sums), rows, None)


def _basis(stored: Stored, rows: Regression, mix: Sparse | None) -> Basis:
    parts, inputs, n = stored.parts, rows.inputs, len(rows.index)
    grouped = []
    for each in parts.groupings:
        level = levels_of(each, inputs, n)
        V = standardised(inputs, each.terms, each.frame)
        V *= mix is None or set(each.factors) <= inputs.keys()
        grouped.append(_spread(level, V, max(each.count, level.max(initial=0) + 1)))
    splines = [each.splines(inputs) for each in parts.smooths]
    if mix is not None:
        grouped = [[mix @ V for V in own] for own in grouped]
        effects = Effects(stored, grouped, [mix @ each for each in splines], mix.shape[0])
        return effects.basis(mix @ rows.X, np.asarray(np.nan))
    noise = parts.noise_variance(inputs, stored.z) if rows.design.noise else 1.0
    return Effects(stored, grouped, splines, n).basis(rows.X, noise * rows.variance)


def noise_at(result: Result, rows: Regression, prob: float) -> Columns:
    """Each row's sigma (n, 1) at weight one: its sigma_hat times a part that only the df decide."""
    parts, logs = Stored.read(result).parts, result.read("noise_draws", NOISE_DRAWS)
    columns = standardised(rows.inputs, parts.noise, parts.noise_frame)[:, rows.used]
    law, scores = read_conjugate(result), special.ndtri([(1 - prob) / 2, (1 + prob) / 2])
    ratio = (law.noise(prob)["expected"] / law.sigma_hat).item()

    def describe(row: Array) -> list[float]:
        each = np.exp(logs @ np.append(1, row))
        limits = noisy_quantiles(each, np.ones(len(each)), float(law.df), scores)
        return [np.mean(each**-2) ** -0.5, ratio * each.mean(), *limits]

    found = np.full((len(rows.index), 4, 1), np.nan)
    found[rows.used] = _smoothly(describe, columns)[..., None]
    return dict(zip(("estimate", "expected", "lower", "upper"), found.swapaxes(0, 1), strict=True))


def _smoothly(describe: Callable[[Array], list[float]], columns: Array) -> Array:
    """Four positive, smooth functions (n, 4) of each of ``columns`` (r, n).

    Among columns that differ only in the most varied row, they are interpolated between knots.
    """
    from scipy.interpolate import Akima1DInterpolator  # slow to import, and needed only here

    order = np.argsort([len(np.unique(each)) for each in columns], stable=True)
    which, distinct = distinct_columns(columns[order])
    found, line, back = np.empty((distinct.shape[1], 4)), distinct[-1], np.argsort(order)
    starts = np.flatnonzero(np.diff(distinct[:-1]).any(0)) + 1
    for run in np.split(np.arange(len(line)), starts) if len(line) else ():
        knots = run
        if len(run) > 3 * _KNOTS:  # even in rank; and even in value, with a knot on either side
            x = line[run]
            above = x.searchsorted(np.linspace(x[0], x[-1], _KNOTS)[1:-1])
            ranks = np.linspace(0, len(run) - 1, _KNOTS, dtype=int)
            knots = run[np.unique([*ranks, *above, *(above - 1)])]
        logs = np.log([describe(each) for each in distinct[:, knots][back].T])
        found[run] = np.exp(
            logs if knots is run else Akima1DInterpolator(line[knots], logs)(line[run])
        )
    return np.asarray(found[which])


def level_basis(result: Result, which: int) -> tuple[Array, Basis]:
    """The codes of a grouping's levels, and their effects' basis, a term at a time."""
    stored = Stored.read(result)
    parts = stored.parts
    own = parts.groupings[which]
    grouped = [[sparse.csr_array((own.width, g.count))] * len(g.terms) for g in parts.groupings]
    level = np.tile(np.arange(own.count), len(own.terms))
    grouped[which] = _spread(level, own.units().T.repeat(own.count, 1), own.count)
    splines = [sparse.csr_array((own.width, len(each.frame))) for each in parts.smooths]
    effects = Effects(stored, grouped, splines, own.width)
    return own.codes, effects.basis(np.zeros((own.width, len(result.terms))), np.zeros(()))
