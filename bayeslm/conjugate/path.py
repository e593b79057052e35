"""The posterior at every value of a prior's free scale, from one decomposition.

Let the rows that the scale multiplies make up the share ``s**2`` of the posterior precision
along each of some axes. Multiplying them by ``exp(z)`` makes that precision
``1 + (exp(z) - 1) s**2`` times as large, and all else follows (thm-ridge-path-evidence).
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayeslm.conjugate.draws import Draws
from bayeslm.conjugate.evidence import log_volume
from bayeslm.conjugate.law import Conjugate, weighted_sum
from bayeslm.conjugate.quadrature import SCORES, Line, along_line
from bayeslm.conjugate.update import Data, PriorRows, Scale, stack_prior, update
from bayeslm.numerics.linalg import Array, norms, times
from bayeslm.numerics.threads import BLOCK, blocks
from bayeslm.numerics.triangle import Triangle

_REACH = (-30, 50)  # of z. Below it the scatter would be lost in rounding
_SUNK = -18  # a tail that falls as slowly as any can has its 2.5% point above this
_LEAST = 1e-10  # the part of the scatter that can be told from rounding


class Path(NamedTuple):
    """A posterior at z = 0, whose root's columns are those axes."""

    law: Conjugate
    share: Array  # (..., p): s
    pull: Array  # (..., p, q): the scaled rows' residuals along each axis, over the noise root
    scale: Scale

    @classmethod
    def of(cls, law: Conjugate, prior: PriorRows) -> "Path":
        """The path through the posterior that a prior has given."""
        assert prior.scale is not None and prior.rows is not None
        p, q = law.coef.shape[-2:]
        rows = prior.rows[..., : prior.scale.n_rows, :]
        root, coef = np.nan_to_num(law.root), np.nan_to_num(law.coef)  # NaN in a void cell
        left, share, axes = np.linalg.svd(rows[..., :p] @ root)
        residuals = left.mT @ (rows[..., :p] @ coef - rows[..., p:])
        exact = ~(norms(law.noise_root) > 0)[..., None] & np.eye(q, dtype=bool)
        pull = np.linalg.solve(np.nan_to_num(law.noise_root) + exact, residuals.mT).mT
        rest = [(0, 0)] * law.df.ndim + [(0, p - prior.scale.n_rows)]
        turned = replace(law, root=law.root @ axes.mT)
        return cls(
            turned, np.pad(share.clip(0, 1), rest), np.pad(pull, [*rest, (0, 0)]), prior.scale
        )

    def precision(self, z: Array) -> Array:
        """Along each axis (m, ..., p), as a multiple of that at z = 0."""
        precision: Array = np.exp(z)[..., None] * self.share**2
        precision += 1 - self.share**2
        return precision

    def _scatter(self, z: Array, precision: Array) -> tuple[Array, Array]:
        """The eigenvalues and vectors of the scatter, where that at z = 0 is the identity."""
        gain = np.expm1(z)[..., None] / precision
        if (q := self.pull.shape[-1]) == 1:
            values, vectors = 1 + np.vecdot(gain, self.pull[..., 0] ** 2)[..., None], np.eye(1)
        else:
            values, vectors = np.linalg.eigh(
                np.eye(q) + (self.pull.mT * gain[..., None, :]) @ self.pull
            )
        return values.clip(_LEAST), vectors

    def log_evidence(self, z: Array) -> Array:
        """At each of ``z`` (m, ...), less that at z = 0."""
        parts = []
        for part in blocks(len(z), 16 * BLOCK // self.pull.size):
            precision = self.precision(z[part])
            misfit = self.law.nu * np.log(self._scatter(z[part], precision)[0]).sum(-1)
            volume = np.einsum("...i->...", np.log(precision, out=precision))
            occam = self.scale.size * z[part] - self.pull.shape[-1] * volume
            parts.append((occam - misfit) / 2)
        return np.concatenate(parts)

    def line(self) -> Line:
        """The posterior of z."""
        z = grid_for(self.scale)
        column = z.reshape(-1, *[1] * self.law.df.ndim)
        return along_line(z, self.log_evidence(column) + self.scale.log_density(column))

    def at(self, z: Array) -> "Stretched":
        """The posterior at each of ``z`` (m, ...)."""
        law, precision = self.law, self.precision(z)
        values, vectors = self._scatter(z, precision)
        residuals = self.pull @ law.noise_root.mT
        steps = (np.expm1(z)[..., None] * self.share / precision)[..., None] * residuals
        coef = law.coef - _times(law.root, steps)
        noise_root = law.noise_root @ (vectors * np.sqrt(values)[..., None, :])
        df = np.broadcast_to(law.df, coef.shape[:-2])
        return Stretched(coef, law.root[None], noise_root, df, precision**-0.5)

    def moved(self, z: Array) -> "Path":
        """The same path, measured from ``z`` (...)."""
        precision = self.precision(z)
        values, vectors = self._scatter(z, precision)
        grown = np.exp(z / 2)[..., None]
        pull = (
            (grown / precision)[..., None] * self.pull @ (vectors / np.sqrt(values)[..., None, :])
        )
        law = self.at(z[None]).expanded()[0]
        scale = self.scale._replace(at=self.scale.at + z)
        return Path(law, (grown * self.share / np.sqrt(precision)).clip(0, 1), pull, scale)

    def as_prior_rows(self) -> PriorRows:
        """The whole posterior as a prior for more data, with its scale still free."""
        law, k = self.law, self.scale.n_rows
        inverse, residuals = np.linalg.inv(law.root), self.pull @ law.noise_root.mT
        scaled = self.share[..., None] * inverse
        scaled = np.concatenate([scaled, scaled @ law.coef - residuals], -1)[..., :k, :]
        # What the data and any other rows say is the posterior with the scale all but gone.
        gone = np.full((1, *law.df.shape), float(_REACH[0]))
        rest = self.at(gone)[0]
        fixed = stack_prior(rest.coef, inverse / rest.stretch[..., None], rest.noise_root.mT)
        volume = log_volume(np.linalg.slogdet(law.root)[1], law.noise_root, law.nu)
        rows = np.concatenate([scaled, fixed], -2)
        return PriorRows(rows, law.nu, volume + self.line().log_integral, scale=self.scale)


def grid_for(scale: Scale) -> Array:
    """Values of z. No data can pin it more tightly than the coefficients themselves would."""
    return np.arange(*_REACH, min(0.35, 1.1 / np.sqrt(scale.size + 1)))


def shortfall(line: Line) -> Array:
    """How far to move a path's start. Digits are lost if the posterior lies far below it."""
    return np.where(line.median < -7, line.median.clip(-15), 0.0)


def sinks(line: Line) -> Array:
    """Whether the posterior presses on the bottom of its reach, even from a moved start.

    An exact fit with more rows than the terms' rank has an evidence that never falls as the
    scale does, so that only rounding ends the integral.
    """
    return np.asarray(line.quantiles[..., SCORES.searchsorted(-2)] < _SUNK)


def anchored(
    data: Data, prior: PriorRows, law: Conjugate, R: Triangle
) -> tuple[PriorRows, Triangle, Path, Line]:
    """The path through ``law``, which the prior has given, or through a better start.

    The prior is returned as it was moved, with its triangle, which was ``R``.
    """
    for _ in range(3):
        path = Path.of(law, prior)
        line = path.line()
        if not (step := shortfall(line)).any():
            return prior, R, path, line
        prior = prior.at(step)
        moved, R = update(data, prior)
        law = replace(moved, df=law.df, coef=moved.coef + 0 * law.coef)  # void cells stay so
    path = Path.of(law, prior)
    return prior, R, path, path.line()


@dataclass(frozen=True)
class Stretched(Conjugate):
    """Laws along a first axis that share one root, whose columns each stretches."""

    stretch: Array  # (m, ..., r)

    def expanded(self) -> Conjugate:
        """With a root for each."""
        return Conjugate(
            self.coef, self.root * self.stretch[..., None, :], self.noise_root, self.df
        )

    def __getitem__(self, index: Any) -> "Stretched":
        if isinstance(index, tuple):  # nodes, and then cells, which may repeat along them
            cells = (a if a.ndim < index[0].ndim else a[0] for a in index[1:])
            root = self.root[(0, *cells)][None]
        else:
            root = self.root[0]
        return Stretched(
            self.coef[index], root, self.noise_root[index], self.df[index], self.stretch[index]
        )

    def term_scales(self) -> Array:
        """See :class:`Conjugate`."""
        sizes = norms(self.root)  # taken out, so that no square overflows
        lengths = self._lengths(self.root * (1 / sizes.clip(1e-300))[..., None])
        return np.asarray(sizes * np.sqrt(lengths, out=lengths))

    def project(self, X: Array) -> tuple[Array, Array]:
        """See :class:`Conjugate`."""
        return times(X, self.coef), self._lengths(times(X, self.root))

    def _lengths(self, loads: Array) -> Array:
        """The squared lengths (m, ..., n) of rows (1, ..., n, r), stretched by each node.

        The rows are overwritten.
        """
        lengths: Array = np.square(loads, out=loads)[0] @ np.moveaxis(self.stretch**2, 0, -1)
        return np.moveaxis(lengths, -1, 0)

    def mean_covariance(self, weight: Array) -> Array:
        """See :class:`Conjugate`."""
        noise = np.where(weight[..., None, None] == 0, 0.0, self.noise_mean())
        along = np.einsum("m...r,m...jl->...jlr", weight[..., None] * self.stretch**2, noise)
        root = self.root[0, ..., None, None, :, :]
        with np.errstate(invalid="ignore"):  # an infinite variance has no correlations
            return np.asarray(np.einsum("...jlik->...ijkl", (root * along[..., None, :]) @ root.mT))

    def pooled_root(self, weight: Array) -> Array:
        """See :class:`Conjugate`."""
        return np.asarray(self.root[0] * weighted_sum(weight, self.stretch**2)[..., None, :] ** 0.5)

    def log_density(self, coef: Array) -> Array:
        """See :class:`Conjugate`."""
        return self.expanded().log_density(coef)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Draws:
        """See :class:`Conjugate`."""
        noise_root = self.draw_noise(shape, rng)
        z = rng.standard_normal((*shape, *self.stretch.shape, self.coef.shape[-1]))
        steps = _times(self.root, z * self.stretch[..., None])
        return Draws(self.coef + steps @ noise_root.mT, noise_root)


def _times(root: Array, columns: Array) -> Array:
    """``root @ columns``, in one product if all of them share one root."""
    if math.prod(root.shape[:-2]) != 1:
        return np.asarray(root @ columns)
    return np.asarray(np.tensordot(columns, root.reshape(root.shape[-2:]), (-2, 1)).mT)
