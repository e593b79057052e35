"""The posterior of combinations of the blocks' effects, given the population's terms."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayeslm.conjugate.blocks import Priors, Sparse, Sums, inverted, level_by_level, triangles
from bayeslm.numerics.elimination import pivots_variance
from bayeslm.numerics.linalg import Array, invert_triangle
from bayeslm.numerics.threads import BLOCK, blocks


class Loads(NamedTuple):
    """Some combinations of the blocks' effects, such as those that new rows have."""

    levels: Array  # of V's levels, those that occur
    V: list[Sparse]  # for each of its r columns, (n, those levels)
    whole: Sparse  # those side by side, and then the raw columns of Z
    frame: Sparse


class Given:
    """The normal distribution of some loads at m nodes, given the population's terms and sigma.

    Z's effects and E's coefficients are a triangle's inverse times ``(shocks, coefficients)``.
    Given those, the levels' effects are independent.
    """

    def __init__(self, sums: Sums, T: Array, priors: Priors, loads: Loads) -> None:
        self.loads, self.k, self.K = loads, loads.frame.shape[1], sums.within.shape[-1]
        cross, self.kept, _, self.steps = sums.reduced(T, priors)
        k = self.dense = int(np.sum(self.kept < self.k))
        self.solved = np.broadcast_to(np.eye(len(self.kept)), cross.shape).copy()
        if k:
            root = invert_triangle(triangles(cross[:, :k, :k].copy()))
            self.solved[:, :k, :k] = root
            self.solved[:, :k, k:] = -root @ (root.mT @ cross[:, :k, k:])
        r, *_, count = sums.R.shape
        R, inverse = sums.R[..., loads.levels], np.linalg.inv(T)
        R = R if R.ndim == 4 else R[:, :, None]
        prior = np.moveaxis(inverse.mT @ inverse, 0, -1)[..., None]
        self.covariance = inverted(prior + np.einsum("aiml,ajml->ijml", R, R))[0]
        self.gain = np.einsum("iaml,jaml->ijlm", self.covariance, R)
        columns = (count * np.arange(r)[:, None] + loads.levels).ravel()
        self.between = sums.between[..., columns] if len(columns) < r * count else sums.between

    def _carried(self, values: Array, rng: np.random.Generator | None = None) -> Array:
        """The loads (n, c, m) that go with ``values`` (m, kept, c) of the kept columns.

        The other columns are at their means given those, or are drawn by ``rng``.
        """
        (m, _, c), loads = values.shape, self.loads
        x = np.zeros((self.K, m, c))
        if rng and self.steps:
            x[:] = rng.standard_normal((self.K, 1, c))
        x[self.kept] = values.swapaxes(0, 1)
        for step in reversed(self.steps):
            step.substitute(x)
        flat = x.mT.reshape(self.K, c * m)
        if self.between.ndim == 3:
            explained = (self.between.mT @ x.swapaxes(0, 1)).transpose(1, 2, 0)
        else:
            explained = self.between.T @ flat
        explained = explained.reshape(len(loads.V), len(loads.levels), c, m)
        effects = np.einsum("ijlm,jlcm->ilcm", -self.gain, explained).reshape(-1, c * m)
        return np.reshape(
            loads.whole @ np.vstack([effects, loads.frame @ flat[: self.k]]), (-1, c, m)
        )

    def _in_parts(self, values: Array, rng: np.random.Generator | None = None) -> Iterator[Array]:
        for part in blocks(
            values.shape[-1], 32 * BLOCK // (max(self.loads.whole.shape) * len(values))
        ):
            yield self._carried(values[..., part], rng)

    def mean(self, of_E: Array) -> Array:
        """The loads' means (n, c, m), at each column of coefficients ``of_E`` (p + 1, c)."""
        return self._carried(self.solved[..., self.dense :] @ of_E)

    def variance(self) -> Array:
        """Each load's (n, m), over sigma**2."""
        loads = self.loads
        total = np.zeros((loads.whole.shape[0], len(self.solved)))
        total += level_variance(loads.V, self.covariance)
        for part in self._in_parts(self.solved[..., : self.dense]) if self.dense else ():
            total += np.einsum("ncm,ncm->nm", part, part)
        for node in range(len(self.solved) if self.steps else 0):
            # V's effects follow Z's, so the loads on those come down to loads on these.
            follow = level_by_level(-self.gain[..., node]) @ self.between[: self.k].T
            on_Z = sparse.vstack([follow, loads.frame], "csr")
            total[:, node] += pivots_variance(self.steps, loads.whole, on_Z, node)
        return total

    def shocks(self, node: int, count: int, rng: np.random.Generator) -> Array:
        """Joint draws (count, n) of the loads less their mean, over sigma."""
        values = self.solved[..., : self.dense] @ rng.standard_normal((self.dense, count))
        shared = np.hstack([part[..., node] for part in self._in_parts(values, rng)]).T
        return np.asarray(
            shared + level_shocks(self.loads.V, self.covariance[:, :, node], count, rng)
        )


def level_variance(V: list[Sparse], covariance: Array) -> Array | float:
    """That (n, m) of loads on independent levels, whose covariances are (r, r, m, levels)."""
    if not V:
        return 0.0
    i, j = np.triu_indices(len(V))
    products = sparse.hstack(
        [(1 + (a < b)) * V[a] * V[b] for a, b in zip(i, j, strict=True)], "csr"
    )
    return np.asarray(products @ covariance[i, j].mT.reshape(-1, covariance.shape[2]))


def level_shocks(
    V: list[Sparse], covariance: Array, count: int, rng: np.random.Generator
) -> Array | float:
    """Draws (count, n) of the same, at one node."""
    values, vectors = np.linalg.eigh(np.moveaxis(covariance, -1, 0))
    root = vectors * np.sqrt(values.clip(0))[:, None]
    effects = root @ rng.standard_normal((*values.shape, count))
    return sum((each @ effects[:, j]).T for j, each in enumerate(V))
