"""Draws of several regressions, of which each row follows one."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from bayeslm.conjugate.draws import Draws
from bayeslm.conjugate.marginals import Marginals, StudentMixture
from bayeslm.conjugate.posterior import Basis
from bayeslm.numerics.linalg import Array, norms, square_root

_MIXED = 500  # draws that a predictive interval mixes


@dataclass(frozen=True)
class Clusters(Draws):
    """Its own coefficients are the clusters' average, which give the mean response.

    The means of rows have an axis over the clusters, after chain and draw.
    """

    each: Draws = field(kw_only=True)  # with that axis as its batch
    share: Array = field(kw_only=True)  # (chain, draw, cluster)

    @classmethod
    def of(cls, each: Draws, share: Array) -> "Clusters":
        """From each cluster's draws."""
        weight = share[..., None, None]
        pooled = np.concatenate(list(np.moveaxis(weight**0.5 * each.noise_root, 2, 0)), -1)
        return cls((weight * each.coef).sum(2), square_root(pooled), each=each, share=share)

    def at(self, places: Array) -> Self:
        """See :class:`Draws`."""
        share = self.share.reshape(self.components, -1)[places]
        return replace(super().at(places), each=self.each.at(places), share=share)

    def chains(self, part: slice) -> Self:
        """See :class:`Draws`."""
        return replace(super().chains(part), each=self.each.chains(part), share=self.share[part])

    def predict(self, basis: Basis, noisy: bool) -> Marginals:
        """An observation's distribution may have a peak for each cluster."""
        mean = super().predict(basis, False)
        if not noisy:
            return mean
        few = self.draw((1, min(_MIXED, self.components)), np.random.default_rng(0))
        # Each cluster keeps the share and the mean that all the draws give it.
        (share, line), (own_share, own_line) = self._averages(), few._averages()
        coef = (few.each.coef + line - own_line).reshape(-1, *self.coef.shape[2:])
        centre = np.moveaxis(basis.A @ coef, 0, -1)
        sigma = norms(few.each.noise_root).reshape(centre.shape[-1], -1).T
        weight = (few.share * share / own_share).ravel() / few.components
        centre += (mean.estimate - centre @ weight)[..., None]
        return StudentMixture(
            centre, np.sqrt(basis.noise)[:, None, None] * sigma, np.asarray(np.inf), weight
        )

    def _averages(self) -> tuple[Array, Array]:
        """Each cluster's mean share, and its mean coefficients weighted by that."""
        share = self.share.mean((0, 1)).clip(1e-300)
        return share, ((self.share / share)[..., None, None] * self.each.coef).mean((0, 1))

    def rows(self, basis: Basis, rng: np.random.Generator) -> tuple[Array, Array]:
        """See :class:`Draws`."""
        return self.each.rows(basis, rng)

    def expected(self, mean: Array, variance: Array) -> Array:
        """See :class:`Draws`."""
        return np.asarray((self.share[..., None, None] * mean).sum(2))

    def expected_exp(self, mean: Array, variance: Array, base: Array) -> Array:
        """See :class:`Draws`."""
        return self.expected(self.each.expected_exp(mean, variance, base), variance)

    def observe(self, mean: Array, variance: Array, rng: np.random.Generator) -> Array:
        """Each row draws its own cluster."""
        chances = rng.random((*mean.shape[:2], 1, mean.shape[3]))
        cluster = (chances > self.share.cumsum(2)[:, :, :-1, None]).sum(2, keepdims=True)
        return np.take_along_axis(self.each.observe(mean, variance, rng), cluster[..., None], 2)[
            :, :, 0
        ]

    def log_likelihood(self, Y: Array, mean: Array, variance: Array) -> Array:
        """See :class:`Draws`."""
        return np.asarray(logsumexp(joint(self.each, self.share, Y, mean, variance), 2))

    def cdf(self, Y: Array, mean: Array, variance: Array) -> Array:
        """See :class:`Draws`."""
        return self.expected(self.each.cdf(Y, mean, variance), variance)

    def membership(self, basis: Basis, Y: Array) -> Array:
        """At each draw, each row's chance of each cluster (chain, draw, cluster, n)."""
        logs = joint(self.each, self.share, Y, basis.A @ self.each.coef, basis.noise)
        return np.asarray(softmax(logs, 2))


def joint(each: Draws, share: Array, Y: Array, mean: Array, variance: Array) -> Array:
    """The log density (..., cluster, n) of a row's cluster and response (thm-mixture-gibbs)."""
    return np.asarray(
        np.log(share.clip(1e-300))[..., None] + each.log_likelihood(Y, mean, variance)
    )
