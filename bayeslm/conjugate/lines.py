"""The sampler for rows that each follow one of k regressions (thm-mixture-gibbs).

A cluster's regression is held as its gauge ``[-B; I] W``, where ``WW'`` is the noise's precision
and W is an upper triangle. That takes a row ``[x, y]`` straight to its standardised errors.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeslm.conjugate.gibbs import Frame
from bayeslm.numerics.linalg import Array, factor, invert_triangle, log_det
from bayeslm.numerics.threads import BLOCK, blocks

_ALPHA = 0.5  # of the shares' Dirichlet prior: small enough for a spare cluster to empty
_STARTS, _ROWS = 32, 1000  # of the search for peaks
MATCHED = 400  # rows by which the draws' labels are made to agree


class Lines(NamedTuple):
    """Rows ``[x, y]`` (p + q, n) in the frame of one regression, times their weights' roots."""

    columns: Array
    p: int

    def scores(self, gauge: Array, share: Array) -> Array:
        """The log density (..., k, n) of a row's cluster and response, but for a constant."""
        d, q = gauge.shape[-2:]
        errors = gauge.mT.reshape(-1, d) @ self.columns
        errors *= errors
        scores = errors.reshape(*share.shape, q, -1).sum(-2) if q > 1 else errors
        scores = scores.reshape(*share.shape, -1)
        scores *= -0.5
        scores += (np.log(share + 1e-300) + log_det(gauge[..., -q:, :]))[..., None]
        return np.asarray(scores)

    def cross(self, shares: Array) -> Array:
        """The cross-products (..., p + q, p + q) of these shares (..., n) of the rows."""
        weighted = (self.columns * shares[..., None, :]).reshape(-1, shares.shape[-1])
        return np.reshape(weighted @ self.columns.T, (*shares.shape[:-1], len(self.columns), -1))

    def some(self, count: int) -> "Lines":
        """At most so many of the rows, and always the same ones."""
        chosen = np.sort(np.random.default_rng(0).permutation(self.columns.shape[1])[:count])
        return Lines(self.columns[:, chosen], self.p)

    def peaks(self, k: int, chains: int) -> tuple[Array, Array]:
        """The rows' scores at the best peaks of k lines with one noise, and the best's noise root.

        A shared noise cannot collapse. The peaks are climbed by EM, from lines through random rows.
        """
        few, p, rng = self.some(_ROWS), self.p, np.random.default_rng(0)
        (d, n), ridge = few.columns.shape, 1e-4 / self.columns.shape[1] * np.eye(p)
        spread = few.columns[p:] @ few.columns[p:].T / n
        ranks = rng.random((_STARTS, k, n)).argsort(-1)
        chances, share = (ranks <= p).astype(float), np.full((_STARTS, k), 1 / k)
        before = np.inf
        for step in range(100):
            cross = few.cross(chances)
            coef = np.linalg.solve(cross[..., :p, :p] + ridge, cross[..., :p, p:])
            left = (cross[..., p:, p:] - cross[..., p:, :p] @ coef).sum(1) / max(n - k * p, 1)
            left = left + 1e-9 * spread if step else np.broadcast_to(spread / k**2, left.shape)
            noise = np.linalg.cholesky(left)
            gauge = np.eye(d, d - p, -p) - np.pad(coef, [(0, 0), (0, 0), (0, d - p), (0, 0)])
            gauge = gauge @ invert_triangle(noise.mT)[:, None]
            chances, heights = _normalised(few.scores(gauge, share))
            share, height = chances.mean(-1), heights.sum((1, 2))
            if np.median(abs(height - before)) < 0.01:
                break
            before = height
        # Rounding makes one peak of the climbs that met.
        levels, best = np.unique(-np.rint(height), return_index=True)
        best = np.resize(best[levels < levels[0] + 6], chains)
        # Peaks may also tie. One that pairs the rows quite differently gets a chain.
        alike, own = (((a @ chances.mT) ** 2).sum((1, 2)) for a in (chances[best[0]], chances))
        apart = (own + own[best[0]] - 2 * alike) * (-np.rint(height) == levels[0])
        if apart.max() > n * n / (5 * k):
            best[-1] = apart.argmax()
        return self.scores(gauge[best], share[best]), noise[height.argmax()]

    def sweeps(
        self, frame: Frame, scores: Array, rng: np.random.Generator
    ) -> Iterator[tuple[Array, Array]]:
        """Endless draws of each cluster's gauge and share, from the rows' first ``scores``.

        Take the triangle of a cluster's cross-products. Its inverse times standard normals, stacked
        on Bartlett's triangle (thm-bartlett), is a draw of the gauge.
        """
        (chains, k, n), p, d = scores.shape, self.p, len(self.columns)
        q, clusters, running = d - p, np.arange(k)[:, None], np.tri(k)
        free, (i, j) = 1 - np.tri(d, q, -p), np.nonzero(np.eye(d, q, -p))
        # The shapes of gamma draws: halves of Bartlett's df, and then the Dirichlet's.
        empty = np.append((frame.nu - n - np.arange(q)[::-1]) / 2, _ALPHA)
        each = np.append(np.full(q, 0.5), 1.0)
        while True:
            ends = running @ np.exp(scores - scores.max(1, keepdims=True))
            passed = rng.random((chains, 1, n)) * ends[:, -1:] > ends[:, :-1]
            member = (passed.sum(1, np.int8, keepdims=True) == clusters).astype(float)
            gammas = rng.standard_gamma(empty + each * member.sum(2, keepdims=True))
            shocks = rng.standard_normal((chains, k, d, q)) * free
            shocks[..., i, j] = np.sqrt(2 * gammas[..., :q])
            gauge = factor(self.cross(member) + frame.fixed).whitener @ shocks
            share = gammas[..., q] / gammas[..., q].sum(1, keepdims=True)
            scores = self.scores(gauge, share)
            yield gauge, share

    def relabelled(self, gauge: Array, share: Array) -> tuple[Array, Array]:
        """So that a label stands for the same rows in every draw; the largest cluster is first."""
        few, k = self.some(MATCHED), share.shape[-1]
        gauges, shares = gauge.reshape(-1, *gauge.shape[2:]), share.reshape(-1, k)
        chances, fits = np.empty((len(shares), k, few.columns.shape[1])), np.empty(len(shares))
        for part in blocks(len(shares), BLOCK // chances[0].size):
            scores = few.scores(gauges[part], shares[part])
            fits[part], chances[part] = scores.max(1).sum(-1), _normalised(scores)[0]
        order = matching_order(chances, int(fits.argmax()))
        sizes = np.take_along_axis(shares, order, 1).mean(0)
        index = (*np.indices(share.shape)[:2], order[:, np.argsort(-sizes)].reshape(share.shape))
        return gauge[index], share[index]

    def regressions(self, gauge: Array) -> tuple[Array, Array]:
        """The coefficients in the frame, and the lower root of the noise."""
        root = invert_triangle(gauge[..., self.p :, :])
        return -gauge[..., : self.p, :] @ root, root.mT


def _normalised(scores: Array) -> tuple[Array, Array]:
    """The chances (m, k, n) that scores give, and the log of each row's total (m, 1, n)."""
    top = scores.max(1, keepdims=True)
    chances = np.exp(scores - top)
    total = chances.sum(1, keepdims=True)
    chances /= total
    return chances, top + np.log(total)


def matching_order(chances: Array, pivot: int) -> Array:
    """For chances (draws, cluster, n), the order of each draw's clusters that makes them agree.

    Each draw is matched to the ``pivot``, and then to the mean of all, until none changes.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and needed only here

    count, k, n = chances.shape
    flat, target, order = chances.reshape(-1, n), chances[pivot], np.empty(0, int)
    for _ in range(20):
        before, likeness = order, (flat @ target.T).reshape(count, k, k).mT
        order = likeness.argmax(-1)
        # Where no two labels want the same cluster, there is nothing to solve.
        for draw in np.flatnonzero((np.sort(order) != np.arange(k)).any(1)):
            order[draw] = linear_sum_assignment(-likeness[draw])[1]
        if np.array_equal(order, before):
            break
        target = (order.T[..., None] == np.arange(k)).reshape(k, -1) @ flat / count
    return order
