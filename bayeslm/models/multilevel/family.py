"""The posterior of one regression with blocks, at given settings and then over them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayeslm.conjugate.blocks import Sums, eliminated_count, on_levels, triangles
from bayeslm.conjugate.columns import Columns, Reweighted
from bayeslm.conjugate.evidence import log_volume
from bayeslm.conjugate.integrate import Family, check_nodes
from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.update import PriorRows
from bayeslm.data.regression import Regression
from bayeslm.limits import MOST_BESIDE, MOST_LEVELS, check_entries
from bayeslm.messages import NoPosteriorError, counted, shown
from bayeslm.models.multilevel.parts import (
    Grouping,
    Parts,
    distinct_columns,
    side_by_side,
    standardised,
    standardiser,
)
from bayeslm.numerics.linalg import Array, invert_triangle, log_det, squares
from bayeslm.numerics.threads import BLOCK, blocks

#: A known sigma is held as a posterior with this many df, which is normal to rounding.
CERTAIN = 1e15
_REACH = 21  # of log(theta): a billion times the noise
_ROOT_COPIES = 5.5  # of a node's root, that are held while the nodes are pooled


def learn(parts: Parts, data: Regression, known: bool) -> tuple[Parts, Columns]:
    """The blocks' levels and scaling, and their columns; E is left to be filled."""
    inputs, w, n = data.inputs, data.w, len(data.index)
    learnt = [each.learnt(inputs, w) for each in parts.groupings]
    parts = replace(parts, groupings=[grouping for grouping, _ in learnt])
    _check_levels(parts)
    _check_width(data.X.shape[1] + sum(each.node.value.k for each in parts.smooths))
    columns = []
    for grouping, level in (learnt[i] for i in parts.order):
        columns.append(
            (level, standardised(inputs, grouping.terms, grouping.frame), grouping.count)
        )
        _check_separable(grouping, level, known)
    level, V, _ = columns.pop(0) if columns else (np.zeros(n, int), np.empty((0, n)), 0)
    splines = [each.splines(inputs) for each in parts.smooths]
    curves = [each.learnt(own, w) for each, own in zip(parts.smooths, splines, strict=True)]
    parts = replace(parts, smooths=curves)
    if parts.noise:
        noise = np.array([inputs[name] for name in parts.noise])
        frame = standardiser(noise, parts.noise, np.asarray(True), np.ones(n))
        parts = replace(parts, noise_frame=frame)
    raw = side_by_side([*(on_levels(*each) for each in columns), *splines], n)
    return parts, Columns(level, V, raw, parts.frame(), data.Y, parts.shapes)


def _check_levels(parts: Parts) -> None:
    for each in parts.groupings:
        if each.count > MOST_LEVELS:
            raise ValueError(
                f"{shown(each.name)} has {each.count:,} levels, and the limit is {MOST_LEVELS:,}"
            )


def check_memory(parts: Parts, data: Regression) -> None:
    """Refuse, before any work, rows and terms that would be too many even with few nodes."""
    (n, p), curves = data.X.shape, sum(not each.level for each in parts.smooths)
    effects = sum(len(each.terms) for each in parts.groupings)
    row = 8 + 4.2 * p + 4 * (effects + len(parts.noise)) + 14 * curves
    nodes = _fewest_nodes(parts) * _ROOT_COPIES * p**2
    check_entries(n * row + nodes, "a multilevel fit", "use fewer rows or terms")


def _fewest_nodes(parts: Parts) -> int:
    """About the least that a result keeps."""
    return 1 + 4 * parts.size


def _check_width(width: int) -> None:
    if width > MOST_BESIDE:
        raise ValueError(
            f"the model has {width:,} columns of terms, smooths and crossed levels that must be "
            f"solved together, and the limit is {MOST_BESIDE:,}; leave out or merge some"
        )


def _checked_sums(columns: Columns, weights: Array | None) -> Sums:
    """Nested or thinly crossed levels are eliminated sparsely, and do not count as wide."""
    level, V, raw, frame, E, shapes = columns
    # The pattern alone is much cheaper than the sums, so a refusal comes from that.
    if (width := frame.shape[1] + E.shape[1] - 1) > MOST_BESIDE:
        touched = abs(raw).T @ on_levels(level, np.ones_like(V), level.max() + 1)
        _check_width(width - eliminated_count(touched, shapes, len(V)))
    sums = columns.sums(weights)
    _check_width(sums.dense_width - 1)
    return sums


def _check_separable(grouping: Grouping, level: Array, known: bool) -> None:
    name, r = shown(grouping.name), len(grouping.terms)
    if grouping.count < 2:
        raise NoPosteriorError(
            f"{name} has only one level in the rows used, so nothing shows how its levels "
            "differ; leave its group effects out"
        )
    if not known and np.bincount(level).max() <= r:
        raise NoPosteriorError(
            f"no level of {name} has more than {counted(r, 'row')}, and each has "
            f"{counted(r, 'effect')} of its own, so the data cannot separate those from the "
            "noise. Group more coarsely, or give the rows' standard errors as se="
        )


def whitened(data: Regression, plain: Conjugate) -> tuple[Array, Array, Array]:
    """Columns E in which ``plain``, the posterior with no blocks, is standard.

    Their cross-products lose no digits to an offset or to collinear terms. The matrices
    that take ``[X, y]`` to E, and back, come second and third.
    """
    p, ones = data.X.shape[1], data.ones()
    basis = np.block([[plain.root, -plain.coef], [np.zeros(p), 1]])
    shift = np.zeros((p + 1, p + 1))
    if ones.any():
        shift[ones.argmax()] = np.append(data.X.mean(0) * ~ones, data.Y.mean())
    centred = np.empty((p + 1, len(data.X)))
    np.subtract(data.X.T, shift.sum(0)[:p, None], out=centred[:p])
    np.subtract(data.Y[:, 0], shift[:, p].sum(), out=centred[p])
    basis += shift @ basis
    identity = np.eye(p + 1)
    return centred.T @ basis, (identity - shift) @ basis, np.linalg.inv(basis) @ (identity + shift)


class Multilevel:
    """A regression's rows, ready to be solved at any settings. If sigma is ``known``, it is 1."""

    def __init__(self, parts: Parts, data: Regression, plain: Conjugate, known: bool) -> None:
        self.parts, columns = learn(parts, data, known)
        E, self.basis, self.undo = whitened(data, plain)
        self.columns, self.data, self.known = columns._replace(E=E), data, known
        self.weights = None if data.weights is None else data.w
        self.sums = _checked_sums(self.columns, self.weights)
        # The noise's columns are centred, so its settings leave the weights' product alone.
        self.log_det_weights = 0.0 if self.weights is None else np.log(self.weights).sum()
        self.log_det_basis = np.linalg.slogdet(plain.root)[1]
        if parts.noise:
            self.noise = standardised(data.inputs, parts.noise, self.parts.noise_frame)
            self.cells = self._cells()

    def _cells(self) -> tuple[Array, Reweighted] | None:
        """The noise's distinct columns, and a table of their sums; if that saves time."""
        columns, between, n = self.columns, self.sums.between, len(self.data.w)
        width = len(columns.V) + columns.raw.nnz / n + columns.E.shape[1]  # a row's entries
        size = between.shape[0] * sum(between.shape)  # a node's, which the table makes dense
        too_wide = width > 30 or (sparse.issparse(between) and size > 2 * BLOCK)
        too_long = n * width > 2 * 10**7  # to list the entries, which would take over 1 GB
        if too_wide or too_long or self.parts.size == 1:  # one setting has too few nodes
            return None
        cell, distinct = distinct_columns(self.noise)
        if min(n * width**2, distinct.shape[1] * size) > 32 * BLOCK:
            return None
        return distinct, Reweighted(columns, self.weights, cell)

    def batches(self, z: Array) -> Iterator[tuple[slice, Sums]]:
        """Nodes that are worked on together, and their sums."""
        if not self.parts.noise:
            yield from ((part, self.sums) for part in self.sums.node_blocks(len(z)))
            return
        slopes = self.parts.split(z)[-1]
        if self.cells:
            noise, table = self.cells
            for part in blocks(len(z), 2 * BLOCK // max(table.table.shape)):
                yield part, table.sums(np.exp(-2 * slopes[part] @ noise))
            return
        for i, own in enumerate(slopes):
            yield slice(i, i + 1), self.columns.sums(self.data.w * np.exp(-2 * own @ self.noise))

    def _triangles(self, z: Array, prior: PriorRows) -> Iterator[tuple[Array, Array]]:
        """Those of some nodes at a time, and the log determinant that the blocks give."""
        c = len(self.basis)
        rows = np.empty((0, c)) if prior.rows is None else prior.rows
        if self.known:  # what a prior says of sigma is moot
            rows = rows * rows[..., :-1].any(-1, keepdims=True)
        rows = np.broadcast_to(rows @ self.basis, (len(z), *rows.shape[-2:]))
        for part, sums in self.batches(z):
            cross, _, gone, _ = sums.reduced(*self.parts.priors(z[part]))
            cross[:, -c:, -c:] += rows[part].mT @ rows[part]
            cross[:, -1, -1] += self.known  # so that an exact fit has a triangle
            upper = triangles(cross)
            yield upper, gone + 2 * log_det(upper[:, :-c, :-c])

    @np.errstate(invalid="ignore", divide="ignore")
    def at(self, z: Array, prior: PriorRows) -> tuple[Conjugate, Array]:
        """The population's posterior and the log evidence (thm-reml), at each of z."""
        n, p = self.data.X.shape
        found = ((a[:, -p - 1 :, -p - 1 :].copy(), b) for a, b in self._triangles(z, prior))
        corners, log_dets = map(np.concatenate, zip(*found, strict=True))
        root = invert_triangle(corners[:, :p, :p])
        coef = self.basis[:p, :p] @ (root @ corners[:, :p, p:]) - self.basis[:p, p:]
        noise_root, df = corners[:, p:, p:], np.full(len(z), prior.nu + n, float)
        before = 0.0 if prior.log_volume is None else prior.log_volume
        log_det_root = self.log_det_basis + log_det(root)
        if self.known:
            after = log_det_root - (noise_root[:, 0, 0] ** 2 - 1 + n * np.log(2)) / 2
            before = before - _noise_volume(prior)
            noise_root, df = np.full_like(noise_root, CERTAIN**0.5), np.full(len(z), CERTAIN)
        else:
            after = log_volume(log_det_root, noise_root, df)
        jacobian = (self.log_det_weights - log_dets - n * np.log(np.pi)) / 2
        law = Conjugate(coef, self.basis[:p, :p] @ root, noise_root, df)
        return law, after - before + jacobian

    def edf(self, z: Array, prior: PriorRows) -> dict[str, Array]:
        """Each smooth's count of columns, less the share of them that its prior decides."""
        curves = self.parts.smooths
        if not curves:
            return {}
        ends = np.cumsum([0, *(each.frame.shape[1] for each in curves)])
        corners = self._triangles(z, prior)
        size = ends[-1] + len(self.basis)
        variances = np.vstack(
            [squares(invert_triangle(a[:, -size:-1, -size:-1])) for a, _ in corners]
        )
        thetas = np.exp(self.parts.split(z)[-2])
        return {
            f"edf({each.name})": each.node.value.k
            - 1
            - variances[:, ends[j] : ends[j + 1]].sum(1) / thetas[:, j] ** 2
            for j, each in enumerate(curves)
        }

    def family(self) -> Family:
        """With as many nodes as their cost allows."""
        parts = self.parts
        ordered = [parts.groupings[i] for i in parts.order]
        reach = [np.repeat([_REACH, 7], [r := len(g.terms), g.size - r]) for g in ordered]
        reach.append(np.full(len(parts.smooths), _REACH))
        is_theta = np.concatenate([*reach, np.zeros(len(parts.noise))]) == _REACH
        if parts.noise:  # one row's sd is at most a million times another's
            columns = standardised(self.data.inputs, parts.noise, parts.noise_frame)
            reach.append(14 / np.ptp(columns, axis=1))
        bounds = np.outer([-1, 1], np.concatenate(reach))
        cost = self._cost()
        starts = np.outer([-0.5, -2.5, 1.5, 4, 8][: 5 if cost < 1e-3 else 1], is_theta)
        # Sobol's points converge more slowly with more settings, or the long tails of few levels.
        hard = parts.size + any(g.count < 12 for g in ordered)
        effort = 1 if cost > 2e-3 or hard < 4 else 4 if parts.size < 6 else 8
        budget = effort * int(np.clip(0.02 / cost, 100 if cost > 0.02 else 300, 2048))
        check_nodes(_fewest_nodes(parts), self._size())
        return Family(
            self.at,
            starts,
            bounds,
            parts.log_prior,
            parts.report,
            budget=budget,
            climbs=2 if parts.smooths else 1,
            measure=self.edf,
            in_noise_units=("sd(",),
            thrifty=True,
            size=self._size(),
        )

    def _size(self) -> float:
        """The numbers that it takes to keep a node."""
        sums, size = self.sums, _ROOT_COPIES * len(self.basis) ** 2
        if self.parts.noise and self.parts.size > len(self.parts.noise):
            between = np.prod(sums.between.shape) if self.cells else 2 * sums.between.size
            size += 2.0 * (2 * sums.within.size + between + sums.R.size)
        return float(size)

    def _cost(self) -> float:
        """About how many seconds a node would take alone, and with no sparse columns."""
        sums, columns = self.sums, self.columns
        K, r = sums.within.shape[0], len(sums.R)
        own = 2e-6 + 2e-11 * K**3 + 1e-8 * (K**2 + r * sums.R.size + r * sums.between.size)
        again = 5e-4 + 1e-8 * (columns.E.size + columns.V.size + 10 * columns.raw.nnz)
        return float(own + again * bool(self.parts.noise))


def _noise_volume(prior: PriorRows) -> Array | float:
    """The part of a proper prior's volume that is sigma's."""
    if prior.propriety != "proper" or prior.rows is None:
        return 0.0
    scale = np.sqrt(np.sum(prior.rows[..., -1] ** 2 * ~prior.rows[..., :-1].any(-1), -1))
    return log_volume(0.0, scale[..., None, None], prior.nu)
