"""The horseshoe: ridge regression with a penalty for each slope, and those sampled in turn."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.linalg import lapack

from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.update import PriorRows, Scale
from bayeslm.data.regression import Regression
from bayeslm.messages import NoPosteriorError, listing
from bayeslm.models import sampled
from bayeslm.models.each import fit_each
from bayeslm.models.existence import refuse_exact_fit
from bayeslm.numerics.centred import column_means
from bayeslm.numerics.linalg import Array, log_det, norms, squares
from bayeslm.priors.horseshoe import Horseshoe
from bayeslm.priors.shrinking import slope_sds
from bayeslm.results.pack import Fitted
from bayeslm.results.result import Kind

_SWEEPS = 6  # for each draw that is kept, since a slope is slow to leave zero or return to it
_WIDEST = 1e11  # of a slope's variance times the rows. Past it, wide data lose their noise


def fit_horseshoe(
    data: Regression, prior: Horseshoe, draws: int, rng: np.random.Generator, progress: bool
) -> xr.Dataset:
    """The result of ``fit`` under this prior."""

    def fit_one(data: Regression) -> Fitted:
        data = data.complete()
        (n, p), q, centred = data.X.shape, data.Y.shape[1], data.centred()
        slopes, sds = slope_sds(data, centred, "Horseshoe")
        _check(data, slopes, sds, centred[:, p:])
        sizes = norms(centred[:, p:].T)
        chain = _Chain(centred[:, slopes] / sds, centred[:, p:] / sizes, n, prior.scale(p - 1, n))
        sweeps = itertools.islice(chain.sweeps(rng), 0, None, _SWEEPS)
        standard, root, z = sampled.run(sweeps, draws, 4 * p * q, progress)  # with the copies below

        # The mean response at the predictors' means is independent of the slopes.
        coef, root = np.zeros((*z.shape, p, q)), sizes[:, None] * root
        coef[..., slopes, :] = standard * sizes / sds[:, None]
        level = rng.standard_normal((*z.shape, 1, q)) @ root.mT / np.sqrt(data.w.sum())
        level += column_means(data.Y, data.weights) - column_means(data.X, data.weights) @ coef
        coef[..., [data.intercept("Horseshoe")], :] = level
        rows = PriorRows(None, -1, 0.0, True, Scale("tau", 0, 0, np.zeros(()), 0.5, 0.5, 0.0, 0.5))
        return sampled.fitted_draws(data, rows, coef, root, z)

    return fit_each(HORSESHOE, data, fit_one, progress)


def _check(data: Regression, slopes: Array, sds: Array, Y: Array) -> None:
    terms, (n, p) = data.design.terms, data.X.shape
    if not len(slopes) or not sds.all():
        constant = [terms[j] for j in slopes[sds == 0]] or terms
        raise NoPosteriorError(f"Horseshoe needs slopes that vary, and {listing(constant)} do not")
    if np.linalg.matrix_rank(Y / norms(Y.T).clip(1e-300)) < Y.shape[1]:
        raise NoPosteriorError("a response is constant, or a linear combination of the others")
    if n > p and not (flat := data.triangle()).dependent.any():
        refuse_exact_fit(data, flat)
        return
    X, Y = data.centred()[:, slopes] / sds, Y / norms(Y.T)
    coef, _, rank, _ = np.linalg.lstsq(X, Y, 1e-13)
    if rank < n - 1 and np.linalg.matrix_rank(Y - X @ coef, 1e-12) < Y.shape[1]:
        raise NoPosteriorError(
            "the terms fit a response exactly with rows to spare, which leaves no noise. "
            "If rows repeat, drop the repeats"
        )


class _Chain(NamedTuple):
    """Gibbs' sampler (thm-horseshoe-gibbs), on a few rows with the centred data's scatter."""

    X: Array
    Y: Array
    n: int
    scale: float  # tau's

    def sweeps(self, rng: np.random.Generator) -> Iterator[tuple[Array, Array, Array]]:
        """Endless draws of the standardised slopes, the noise root, and z = log(tau**2)."""
        (m, k), q, chains = self.X.shape, self.Y.shape[1], sampled.CHAINS
        z = -np.log(k * self.n) + sampled.DISPERSION * rng.standard_normal(chains)
        precision = 1 / rng.standard_cauchy((chains, k)) ** 2  # 1 / lambda**2
        df, each = np.full(chains, self.n - q, float), np.arange(chains)
        while True:
            # Tau moves with the slopes and the noise integrated out, or they would hold it still.
            both = z + np.array([[0], [1]]) * rng.standard_normal(chains) * rng.lognormal(
                0, 0.5, chains
            )
            local = 1 / np.sqrt(precision.clip(1e-100))
            Z = self.X * local[:, None]
            prior, noise = rng.standard_normal((chains, k, q)), rng.standard_normal((chains, m, q))
            tau = np.exp(both / 2)[..., None, None]
            sides = np.concatenate(np.broadcast_arrays(self.Y, tau * (Z @ prior) + noise), -1)
            solved, log_dets = _ridge(Z, tau, sides)
            left = np.concatenate([self.Y - tau * (Z @ solved[..., :q]), solved[..., :q]], -2)
            scatter = np.linalg.cholesky(left.mT @ left)
            height = both / 2 - np.logaddexp(both, 2 * np.log(self.scale))
            height -= q * log_dets + (self.n - 1) * log_det(scatter)
            pick = ((height[1] - height[0] > np.log(rng.random(chains))).astype(int), each)
            z, solved = both[pick], solved[pick]

            # A draw from the prior, less the fit to data that it would give, has the right spread.
            root = Conjugate(solved[..., :q], solved, scatter[pick], df).draw_noise((), rng)
            scaled = solved[..., :q] + (prior - solved[..., q:]) @ root.mT
            coef = tau[pick] * local[..., None] * scaled
            rate = local**2 * squares(scaled @ np.linalg.inv(root).mT) / 2
            for _ in range(3):  # these steps cost little
                mixer = rng.standard_exponential(rate.shape) / (1 + precision)
                precision = rng.standard_gamma((q + 1) / 2, rate.shape) / (rate + mixer)
            if m < k:
                precision = np.maximum(precision, self.n * np.exp(z)[:, None] / _WIDEST)
            yield coef, root, z


def _ridge(Z: Array, tau: Array, sides: Array) -> tuple[Array, Array]:
    """The fits of ``sides`` on ``tau * Z`` at penalty 1, and half the log determinant.

    Either order of the product serves, and the smaller makes the cost linear in the larger.
    """
    wide = Z.shape[-2] < Z.shape[-1]
    cross = tau**2 * (Z @ Z.mT if wide else Z.mT @ Z) + np.eye(min(Z.shape[-2:]))
    lower = np.linalg.cholesky(cross)
    given = sides if wide else tau * (Z.mT @ sides)
    pairs = zip(
        lower.reshape(-1, *lower.shape[2:]), given.reshape(-1, *given.shape[2:]), strict=True
    )
    solved = np.reshape([lapack.dpotrs(a.T, b)[0] for a, b in pairs], given.shape)
    return tau * (Z.mT @ solved) if wide else solved, log_det(lower)


HORSESHOE = Kind("horseshoe", sampled.read_draws, refuses=sampled.REFUSALS)
