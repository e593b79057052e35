"""One matrix-normal-inverse-Wishart law, and all that follows from it exactly."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from bayeslm.conjugate.draws import Draws
from bayeslm.conjugate.marginals import Columns, StudentT
from bayeslm.conjugate.posterior import Basis, Ellipsoid, Numbers, Posterior
from bayeslm.conjugate.student import inflate, log_gamma_ratio, per_df, t_cdf, variance_factor
from bayeslm.numerics.linalg import (
    Array,
    invert_triangle,
    log_det,
    norms,
    square_root,
    squares,
    times,
)
from bayeslm.numerics.threads import blocks, in_threads, rows_per_block


@dataclass(frozen=True)
class Conjugate(Posterior):
    """``B | Sigma ~ MN(coef, LL', Sigma)`` with ``Sigma ~ IW(GG', df + q - 1)``.

    Dropping rows of ``L`` or ``G`` gives the marginal law of the terms or responses
    that remain, so neither need be square, let alone triangular.
    """

    coef: Array  # (..., p, q)
    root: Array  # (..., p, r): L
    noise_root: Array  # (..., q, s): G
    df: Array  # (...): of every Student t

    @property
    def components(self) -> int:
        """One."""
        return 1

    @property
    def nu(self) -> Array:
        """The degrees of freedom of Sigma."""
        return np.asarray(self.df + (self.coef.shape[-1] - 1))

    @property
    def sigma_hat(self) -> Array:
        """Each response's ``sqrt(Psi[j, j] / df)``, as (..., q)."""
        return norms(self.noise_root) / np.sqrt(self.df)[..., None]

    def __getitem__(self, index: Any) -> "Conjugate":
        return Conjugate(self.coef[index], self.root[index], self.noise_root[index], self.df[index])

    def take(self, cells: Array) -> "Conjugate":
        """See :class:`Posterior`."""
        return self[np.unravel_index(cells, self.df.shape)]

    def linear(self, A: Array | None, offset: Numbers = 0.0, variance: Numbers = 0.0) -> StudentT:
        """Student t, by thm-mnw-marginals and thm-mnw-predictive."""
        if A is None:
            centre, scale = self.coef.copy(), self.term_scales()
        else:
            centre, leverage = self.project(A)
            leverage += variance
            scale = np.sqrt(leverage, out=leverage)
        if np.ndim(offset) or offset:
            centre += offset
        se = scale[..., None] * self.sigma_hat[..., None, :]
        return StudentT(centre, se, self.df[..., None, None])

    def term_scales(self) -> Array:
        """The root of each term's ``V[i, i]``."""
        return norms(self.root)

    def project(self, X: Array) -> tuple[Array, Array]:
        """``X @ coef`` (..., n, q) and each row's ``x'Vx`` (..., n), a block at a time."""
        batch = np.broadcast_shapes(X.shape[:-2], self.df.shape)
        n, q = X.shape[-2], self.coef.shape[-1]
        centre, leverage = np.empty((*batch, n, q)), np.empty((*batch, n))
        thin = sparse.issparse(X)
        columns = np.concatenate([self.coef, self.root], -1)
        columns = np.ascontiguousarray(columns if thin else columns.mT)

        def fill(rows: slice) -> None:
            # With the rows along the last axis, the sum of squares is a few long loops.
            both = times(X[rows], columns).mT if thin else columns @ X[..., rows, :].mT
            centre[..., rows, :] = both[..., :q, :].mT
            loads = both[..., q:, :]
            np.einsum("...ij,...ij->...j", loads, loads, out=leverage[..., rows])

        in_threads(fill, blocks(n, max(rows_per_block(n, self.root[..., :1, :].size), 256)))
        return centre, leverage

    def combine(self, terms: Array | None, responses: Array | None = None) -> Self:
        """Of the same family, by thm-matrix-normal and thm-inverse-wishart-marginal."""
        law = self
        if terms is not None:
            law = replace(law, coef=terms @ law.coef, root=terms @ law.root)
        if responses is not None:
            law = replace(law, coef=law.coef @ responses.T, noise_root=responses @ law.noise_root)
        return law

    def noise(self, prob: float) -> Columns:
        """Each variance is inverse gamma, by thm-inverse-wishart-marginal."""
        size, df = norms(self.noise_root), self.df[..., None]
        tail = (1 - prob) / 2
        has_mean = df > 1
        ratio = 1 / special.poch(np.where(has_mean, df - 1, np.nan) / 2, 0.5)
        return {
            "estimate": self.sigma_hat,
            "expected": inflate(size, np.where(has_mean, ratio, np.inf) / np.sqrt(2)),
            "lower": size / per_df(lambda d: np.sqrt(2 * special.gammainccinv(d / 2, tail)), df),
            "upper": size / per_df(lambda d: np.sqrt(2 * special.gammaincinv(d / 2, tail)), df),
        }

    def noise_mean(self) -> Array:
        """The mean of Sigma, by thm-inverse-wishart."""
        factor = variance_factor(self.df) / self.df
        return inflate(self.noise_root @ self.noise_root.mT, factor[..., None, None])

    def noise_moments(self) -> tuple[Array, Array]:
        """The precision is infinite where a response is fitted exactly."""
        exact = (norms(self.noise_root) == 0)[..., None] & np.eye(self.coef.shape[-1], dtype=bool)
        inverse = invert_triangle(square_root(np.concatenate([self.noise_root, exact], -1)).mT)
        precision = self.nu[..., None, None] * (inverse @ inverse.mT)
        return self.noise_mean(), np.where(exact, np.inf, precision)

    def covariance(self) -> Array:
        """A Kronecker product, by thm-mnw-marginals."""
        V = self.root @ self.root.mT
        return inflate(V[..., :, None, :, None], self.noise_mean()[..., None, :, None, :])

    def mean_covariance(self, weight: Array) -> Array:
        """The covariances' weighted sum along the first axis."""
        V, weight = self.root @ self.root.mT, weight[..., None, None]
        np.copyto(V, 0.0, where=weight == 0)
        noise = weight * np.where(weight == 0, 0.0, self.noise_mean())
        return np.asarray(np.einsum("m...ik,m...jl->...ijkl", V, noise))

    def pooled_root(self, weight: Array) -> Array:
        """A root (..., p, columns) of the weighted sum of V along the first axis."""
        return np.concatenate(list(self.root * np.sqrt(weight)[..., None, None]), -1)

    def log_density(self, coef: Array) -> Array:
        """That of the matrix t, thm-matrix-t."""
        if (norms(self.noise_root) == 0).any():
            raise ValueError("this posterior fits its rows exactly, so it has no density")
        p, q = self.coef.shape[-2:]
        rows, columns = _upper(self.root), _upper(self.noise_root)
        z = invert_triangle(rows) @ (coef - self.coef) @ invert_triangle(columns).mT
        known = np.asarray(np.isfinite(z).all((-2, -1)))
        z = np.where(known[..., None, None], z, 0.0)
        stretch = norms(z.mT) if q == 1 else np.linalg.svdvals(z)
        constant = log_gamma_ratio((self.nu[..., None] - np.arange(q)) / 2, p / 2).sum(-1)
        constant -= p * q / 2 * np.log(np.pi) + q * log_det(rows) + p * log_det(columns)
        density = constant - (self.nu + p) / 2 * np.log1p(stretch**2).sum(-1)
        return np.where(known, density, np.nan)

    def ellipsoid(self, prob: float) -> Ellipsoid:
        """The smallest region of that probability, by thm-t-ellipsoid."""
        p = self.coef.shape[-2]
        radius = np.sqrt(p * per_df(lambda df: special.fdtri(p, df, prob), self.df))
        root = self.root[..., None, :, :] * self.sigma_hat[..., None, None]
        return Ellipsoid(self.coef, root, np.asarray(radius))

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Draws:
        """Exact and independent, by thm-bartlett."""
        p, q = self.coef.shape[-2:]
        batch = self.df.shape
        noise_root = self.draw_noise(shape, rng)
        # All the draws of a cell share a root, so one product serves them.
        count, root = int(np.prod(shape)), _narrow(self.root)
        z = rng.standard_normal((*batch, count * q, root.shape[-1])) @ root.mT
        z = np.moveaxis(z.reshape(*batch, count, q, p), -3, 0).reshape(*shape, *batch, q, p)
        coef = z.mT * noise_root if q == 1 else z.mT @ noise_root.mT
        coef += self.coef
        return Draws(coef, noise_root)

    def draw_noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Roots of Sigma."""
        q, batch = self.coef.shape[-1], self.df.shape
        # A cell with no posterior draws with any df; its NaN roots mark the result.
        nu = np.where(np.isnan(self.df), q, self.nu)[..., None]
        bartlett = np.zeros((*shape, *batch, q, q))
        diagonal = rng.chisquare(nu - np.arange(q), bartlett.shape[:-1])
        bartlett[..., range(q), range(q)] = np.sqrt(diagonal)
        if q > 1:
            i, j = np.triu_indices(q, 1)
            bartlett[..., i, j] = rng.standard_normal((*shape, *batch, len(i)))
        return np.asarray(_narrow(self.noise_root) @ invert_triangle(bartlett))

    def leave_one_out(self, basis: Basis, Y: Array) -> Columns:
        """By thm-loo-downdate. Also each row's ``leverage``, its part of its own direction."""
        fitted, leverage = self.project(basis.A)
        if basis.offset is not None:
            fitted, leverage = fitted + basis.offset, leverage + basis.variance
        variance = basis.noise[..., None]
        h = leverage[..., None] / variance
        errors = np.subtract(Y, fitted, out=fitted)
        with np.errstate(divide="ignore", invalid="ignore"):
            errors /= 1 - h
            return self.held_out(errors, (1 - h) / variance) | {"leverage": h}

    def held_out(self, errors: Array, precision: Array) -> Columns:
        """By thm-loo-predictive, from rows' left-out ``errors`` and their precisions (..., n, 1).

        A row's ``share`` of the scatter is given too, as digits are lost when it nears one.
        """
        q, df = self.coef.shape[-1], self.df[..., None, None]
        lower = square_root(self.noise_root)
        errors = errors * np.sqrt(precision)
        own = errors / norms(lower)[..., None, :]
        own_share = own * own
        share = own_share if q == 1 else squares(errors @ invert_triangle(lower.mT))[..., None]
        constant = log_gamma_ratio((df - 1) / 2, q / 2) - log_det(lower)[..., None, None]
        density = np.log1p(-share) * ((df + q - 2) / 2)
        density += np.log(precision) * (q / 2) + (constant - q / 2 * np.log(np.pi))
        own *= np.sqrt((df - 1) / (1 - own_share))
        return {"log_density": density, "pit": t_cdf(own, df - 1), "share": share}


def _upper(root: Array) -> Array:
    """An upper triangular root of the same matrix, which that of a whole fit often is already."""
    if root.shape[-1] == root.shape[-2] and not (abs(np.tril(root, -1)) > 0).any():
        return root
    return square_root(root[..., ::-1, :])[..., ::-1, ::-1]


def _narrow(root: Array) -> Array:
    """A root of the same matrix with no more columns than rows."""
    return root if root.shape[-1] <= root.shape[-2] else square_root(root)


def weighted_sum(weight: Array, values: Array) -> Array:
    """Along the first axis. What has no weight counts for nothing, even if it is infinite."""
    weight = weight.reshape(weight.shape + (1,) * (values.ndim - weight.ndim))
    return np.asarray((weight * np.where(weight == 0, 0.0, values)).sum(0))
