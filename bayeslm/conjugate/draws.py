"""A posterior held as draws, and the observations that those draws give."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from bayeslm.conjugate.importance import pareto_smoothed
from bayeslm.conjugate.marginals import Columns, Marginals, Sampled, StudentMixture
from bayeslm.conjugate.posterior import Basis, Ellipsoid, Numbers, Posterior
from bayeslm.conjugate.student import log_gamma_ratio, t_cdf
from bayeslm.numerics.linalg import (
    Array,
    invert_triangle,
    log_det,
    norms,
    square_root,
    squares,
    times,
)

_MIXED = 1000  # draws that a predictive interval mixes


@dataclass(frozen=True)
class Draws(Posterior):
    """Draws of B and of a root G of ``Sigma = GG'``, along the axes chain and draw."""

    coef: Array  # (chain, draw, ..., p, q)
    noise_root: Array  # (chain, draw, ..., q, s)
    tails: float = np.inf  # the errors are Student t with these df
    node: Array | None = None  # (chain, draw): the component that each came from

    @property
    def components(self) -> int:
        """The number of draws."""
        return int(np.prod(self.coef.shape[:2]))

    @property
    def error_variance(self) -> float:
        """See :class:`Posterior`."""
        return 1 / (1 - 2 / self.tails) if self.tails > 2 else np.inf

    def chains(self, part: slice) -> Self:
        """Some of the chains."""
        node = None if self.node is None else self.node[part]
        return replace(self, coef=self.coef[part], noise_root=self.noise_root[part], node=node)

    def at(self, places: Array) -> Self:
        """The draws at ``places`` (chain, draw), which count along the chains joined end to end."""
        index = np.unravel_index(places, self.coef.shape[:2])
        node = places if self.node is None else self.node[index]
        return replace(self, coef=self.coef[index], noise_root=self.noise_root[index], node=node)

    def take(self, cells: Array) -> Self:
        """See :class:`Posterior`."""
        index: tuple[Any, ...] = (
            slice(None),
            slice(None),
            *np.unravel_index(cells, self.coef.shape[2:-2]),
        )
        return replace(self, coef=self.coef[index], noise_root=self.noise_root[index])

    def linear(self, A: Array | None, offset: Numbers = 0.0, variance: Numbers = 0.0) -> Marginals:
        """Any noise is mixed over exactly, which is smoother than drawing it."""
        values = _last(self.coef)
        values = (values if A is None else np.tensordot(A, values, 1)) + np.asarray(offset)[
            ..., None
        ]
        if not np.any(variance):
            return Sampled(values)
        few = slice(None, None, -(-self.components // _MIXED))
        scale = np.sqrt(variance)[..., None, None] * _last(norms(self.noise_root))[:, few]
        centre = values[..., few] + (values.mean(-1) - values[..., few].mean(-1))[..., None]
        weight = np.full(centre.shape[-1], 1 / centre.shape[-1])
        return StudentMixture(centre, scale, np.asarray(self.tails), weight)

    def combine(self, terms: Array | None, responses: Array | None = None) -> Self:
        """See :class:`Posterior`."""
        coef = self.coef if terms is None else terms @ self.coef
        if responses is None:
            return replace(self, coef=coef)
        return replace(self, coef=coef @ responses.T, noise_root=responses @ self.noise_root)

    def noise(self, prob: float) -> Columns:
        """See :class:`Posterior`. The estimate is that of the mean precision, as sigma_hat is."""
        sigma = _last(norms(self.noise_root))
        columns = Sampled(sigma).describe(prob)
        interval = {name: columns[name] for name in ("lower", "upper")}
        return {"estimate": (sigma**-2).mean(-1) ** -0.5, "expected": sigma.mean(-1), **interval}

    def noise_moments(self) -> tuple[Array, Array]:
        """See :class:`Posterior`."""
        Sigma = self.noise_root @ self.noise_root.mT
        return Sigma.mean((0, 1)), np.linalg.inv(Sigma).mean((0, 1))

    def covariance(self) -> Array:
        """See :class:`Posterior`."""
        flat = _last(self.coef).reshape(-1, self.components)
        return np.cov(flat).reshape(2 * self.coef.shape[2:])

    def log_density(self, coef: Array) -> Array:
        """Refused."""
        raise ValueError(
            "this posterior is held as draws, which give no formula for its density; "
            "use sample for the draws, or region for where they lie"
        )

    def ellipsoid(self, prob: float) -> Ellipsoid:
        """Shaped by the draws' covariance."""
        draws = self.coef.reshape(-1, *self.coef.shape[2:])
        centre = draws.mean(0)
        root = np.moveaxis(draws - centre, (0, -1), (-1, -3)) / np.sqrt(len(draws))
        return Ellipsoid.holding(centre, root, draws, prob)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Self:
        """Its own draws at even steps, in order; they repeat if more are asked for."""
        count = int(np.prod(shape))
        return self.at(np.arange(count).reshape(shape) * self.components // count)

    def leave_one_out(self, basis: Basis, Y: Array) -> Columns:
        """By weighting each draw with one over the row's likelihood; see ``pareto_k``."""
        mean = self.rows(basis, np.random.default_rng(0))[0]
        likelihood = _last(self.log_likelihood(Y, mean, basis.noise))
        log_weight, k = pareto_smoothed(-likelihood)
        pit = np.vecdot(_last(self.cdf(Y, mean, basis.noise)), np.exp(log_weight)[:, None])
        density = logsumexp(log_weight + likelihood, axis=-1, keepdims=True)
        return {"log_density": density, "pit": pit, "pareto_k": k[:, None]}

    def rows(self, basis: Basis, rng: np.random.Generator) -> tuple[Array, Array]:
        """Joint draws of the rows' means (chain, draw, ..., n, q), and their noise variances."""
        if not basis.by_node:
            return self._means(basis, 0, rng), basis.noise
        mean = np.empty((*self.coef.shape[:2], basis.A.shape[-2], self.coef.shape[-1]))
        for node in np.unique(np.asarray(self.node)).tolist():
            own = self.node == node
            draws = replace(self, coef=self.coef[own], noise_root=self.noise_root[own])
            mean[own] = draws._means(basis.indexed(lambda a, k=node: a[k]), node, rng)  # type: ignore[misc]
        return mean, basis.noise[self.node]

    def _means(self, basis: Basis, node: int, rng: np.random.Generator) -> Array:
        mean = times(basis.A, self.coef)
        if basis.offset is not None:
            mean += basis.offset
        if basis.shocks is not None:
            shocks = basis.shocks(node, int(np.prod(mean.mT.shape[:-1])), rng).reshape(
                mean.mT.shape
            )
            mean += (square_root(self.noise_root) @ shocks).mT
        return mean

    def expected(self, mean: Array, variance: Array) -> Array:
        """The expected response of rows whose linear predictor is ``mean``."""
        return mean

    def expected_exp(self, mean: Array, variance: Array, base: Array) -> Array:
        """The same for ``exp(base * y)``."""
        if np.isfinite(self.tails):
            raise ValueError("with Student t errors in its log, y has no mean; use back='median'")
        spread = variance[..., None] * squares(self.noise_root)[..., None, :]
        return np.asarray(np.exp(base * mean + base**2 * spread / 2))

    def observe(self, mean: Array, variance: Array, rng: np.random.Generator) -> Array:
        """Observations of such rows."""
        if np.isfinite(self.tails):  # thm-student-latent-weights
            variance = variance * self.tails / rng.chisquare(self.tails, mean.shape[:-1])
        errors = rng.standard_normal(mean.shape) @ self.noise_root.mT
        return np.asarray(mean + errors * np.sqrt(variance)[..., None])

    def log_likelihood(self, Y: Array, mean: Array, variance: Array) -> Array:
        """The log density (chain, draw, ..., n) of each row of ``Y``."""
        q, lower = Y.shape[-1], square_root(self.noise_root)
        errors, whitener = Y - mean, invert_triangle(lower.mT)
        distance = squares(errors * whitener if q == 1 else errors @ whitener) / variance
        volume = q / 2 * np.log(2 * np.pi * variance) + log_det(lower)[..., None]
        if np.isinf(self.tails):
            return np.asarray(-distance / 2 - volume)
        constant = log_gamma_ratio(self.tails / 2, q / 2) - q / 2 * np.log(self.tails / 2)
        return np.asarray(
            constant - volume - (self.tails + q) / 2 * np.log1p(distance / self.tails)
        )

    def cdf(self, Y: Array, mean: Array, variance: Array) -> Array:
        """The chance (chain, draw, n, q) of a smaller response than each in ``Y``."""
        scale = np.sqrt(variance)[..., None] * norms(self.noise_root)[..., None, :]
        return t_cdf((Y - mean) / scale, np.asarray(self.tails))


def _last(values: Array) -> Array:
    """With the axes chain and draw joined, and moved to the end."""
    return np.moveaxis(values.reshape(values.shape[0] * values.shape[1], *values.shape[2:]), 0, -1)
