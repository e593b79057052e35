"""A weighted mixture of conjugate laws (thm-averaged-posterior)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayeslm.conjugate.draws import Draws
from bayeslm.conjugate.law import Conjugate, weighted_sum
from bayeslm.conjugate.marginals import Columns, StudentMixture, invert_cdf
from bayeslm.conjugate.posterior import Basis, Ellipsoid, Numbers, Posterior
from bayeslm.conjugate.student import variance_factor
from bayeslm.numerics.linalg import Array, norms, square_root, squares
from bayeslm.numerics.threads import BLOCK, blocks

_BOUNDARY_DRAWS = 40_000  # they place a 95% ellipsoid's boundary to within 0.1%


@dataclass(frozen=True)
class Mixture(Posterior):
    """Laws along a first axis, the nodes, which comes before any batch."""

    nodes: Conjugate
    weight: Array  # (m, ...)
    terms: Array | None = None  # (p, k), if the nodes are in coordinates with B = terms @ coef
    unbounded: float = 0.0  # see StudentMixture

    @classmethod
    def of(cls, law: Posterior) -> "Mixture":
        """One conjugate law as a mixture of one node; a mixture as it is."""
        if isinstance(law, Conjugate):
            return cls(law[None], np.ones((1, *law.df.shape)))
        assert isinstance(law, Mixture)
        return law

    @property
    def components(self) -> int:
        """The number of nodes."""
        return len(self.weight)

    @property
    def cells(self) -> int:
        """See :class:`Posterior`."""
        return int(self.weight[0].size)

    def take(self, cells: Array) -> Self:
        """See :class:`Posterior`."""
        index = (
            np.arange(self.components)[:, None],
            *np.unravel_index(cells, self.weight.shape[1:]),
        )
        return replace(self, nodes=self.nodes[index], weight=self.weight[index])

    def linear(
        self, A: Array | None, offset: Numbers = 0.0, variance: Numbers = 0.0
    ) -> StudentMixture:
        """See :class:`Posterior`. The arguments may have a first axis over the nodes."""
        centre, scale, df = self.nodes.linear(self._rows(A), offset, variance)
        df = df[:1] if ((df == df[0]) | np.isnan(df)).all() else df
        arrays = (centre, scale, df, self.weight[..., None, None])
        centre, scale, df, weight = (np.moveaxis(a, 0, -1) for a in arrays)
        return StudentMixture(centre, scale, df, weight, self.unbounded)

    def combine(self, terms: Array | None, responses: Array | None = None) -> Self:
        """See :class:`Posterior`."""
        return replace(self, nodes=self.nodes.combine(None, responses), terms=self._rows(terms))

    def noise(self, prob: float) -> Columns:
        """See :class:`Posterior`. The estimate is ``sigma_hat``."""
        each = self.nodes.noise(prob)
        shape = each["estimate"].shape
        half_scatter, half_df, weight = (
            np.broadcast_to(a, shape).reshape(len(a), -1).T
            for a in (
                norms(self.nodes.noise_root) ** 2 / 2,
                self.nodes.df[..., None] / 2,
                self.weight[..., None],
            )
        )

        def law(log_sigma: Array, which: Array) -> tuple[Array, Array, Array]:
            gamma, a = half_scatter[which] * np.exp(-2 * log_sigma[:, None]), half_df[which]
            density = 2 * np.exp(a * np.log(gamma) - gamma - special.gammaln(a))
            parts = np.array([special.gammaincc(a, gamma), density, 2 * (gamma - a) * density])
            cdf, density, slope = np.vecdot(parts, weight[which])
            return cdf, density, slope / np.where(density > 0, density, 1.0)

        columns = {
            "estimate": self.sigma_hat,
            "expected": weighted_sum(self.weight, each["expected"]),
        }
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no noise
            width = weighted_sum(self.weight, np.log(each["upper"] / each["lower"])).ravel()
            for name, level in (("lower", (1 - prob) / 2), ("upper", (1 + prob) / 2)):
                start = weighted_sum(self.weight, np.log(each[name])).ravel()
                limit = invert_cdf(law, np.full(len(start), level), start, width, (1 - prob) / 2)
                columns[name] = np.exp(limit).reshape(shape[1:])
        return columns

    @property
    def sigma_hat(self) -> Array:
        """Each response's sigma at which its precision is the posterior mean.

        A slight chance of no noise, as with more terms than rows, can decide that mean.
        Where it does, the mean of the nodes' own is given instead.
        """
        sigma = self.nodes.sigma_hat
        top = sigma.max(0)  # taken out, so that no square overflows
        with np.errstate(divide="ignore", invalid="ignore"):
            by_precision = weighted_sum(self.weight, (top / sigma) ** 2) ** -0.5
            typical = weighted_sum(self.weight, sigma / top)
        slight = weighted_sum(self.weight, sigma <= top * by_precision) < 0.05
        relative = np.where(slight & (by_precision < 0.8 * typical), typical, by_precision)
        return np.where(top == 0, 0.0, top * relative)

    def noise_moments(self) -> tuple[Array, Array]:
        """See :class:`Posterior`."""
        covariance, precision = self.nodes.noise_moments()
        with np.errstate(invalid="ignore"):  # infinite covariances of both signs
            return weighted_sum(self.weight, covariance), weighted_sum(self.weight, precision)

    def covariance(self) -> Array:
        """Within the nodes plus between them (thm-averaged-moments)."""
        nodes = self.nodes.combine(self.terms)
        apart = (nodes.coef - weighted_sum(self.weight, nodes.coef)) * self.weight[
            ..., None, None
        ] ** 0.5
        between = np.einsum("m...ij,m...kl->...ijkl", apart, apart, optimize=True)
        infinite = np.isinf(self.linear(None).sd())
        both = infinite[..., None, None] & infinite[..., None, None, :, :]
        with np.errstate(invalid="ignore"):  # infinite covariances of both signs
            return np.where(both, np.inf, nodes.mean_covariance(self.weight) + between)

    def collapsed(self) -> Conjugate:
        """The one conjugate law that has its centre and, as nearly as may be, its spread."""
        nodes, q = self.nodes.combine(self.terms), self.nodes.coef.shape[-1]
        coef, df = weighted_sum(self.weight, nodes.coef), weighted_sum(self.weight, nodes.df)
        root_weight, sigma = self.weight[..., None, None] ** 0.5, self.sigma_hat[..., None, :]
        noisier = squares(nodes.sigma_hat / self.sigma_hat)
        between = np.concatenate(list(root_weight * (nodes.coef - coef) / sigma), -1)
        within = nodes.pooled_root(self.weight * noisier)
        root = square_root(np.concatenate([within, between], -1)) / q**0.5
        noise = root_weight * nodes.noise_root / nodes.df[..., None, None] ** 0.5
        noise_root = square_root(np.concatenate(list(noise), -1))
        noise_root *= (sigma * df[..., None, None] ** 0.5).mT / norms(noise_root)[..., None]
        return Conjugate(coef, root, noise_root, df)

    def log_density(self, coef: Array) -> Array:
        """See :class:`Posterior`."""
        nodes, batch = self.nodes.combine(self.terms), self.weight.shape[1:]
        shape = np.broadcast_shapes(coef.shape[:-2], batch)
        points = np.broadcast_to(coef, shape + coef.shape[-2:]).reshape(
            -1, 1, *batch, *coef.shape[-2:]
        )
        parts = [
            special.logsumexp(nodes.log_density(points[part]), 1, self.weight)
            for part in blocks(len(points), 16 * BLOCK // nodes.coef.size)
        ]
        return np.concatenate(parts).reshape(shape)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Draws:
        """A node by its weight, and then a draw from its law."""
        batch = self.weight.shape[1:]
        ends = self.weight.cumsum(0)
        chances = rng.random((int(np.prod(shape)), *batch)) * ends[-1]
        node = np.zeros(chances.shape, int)
        for end in ends[:-1]:
            node += chances >= end
        parts = [
            self.nodes[(node[part], *np.indices(batch))].draw((), rng)
            for part in blocks(len(node), 16 * BLOCK // self.nodes.root[0].size)
        ]
        coef = np.concatenate([part.coef for part in parts])
        noise_root = np.concatenate([part.noise_root for part in parts])
        draws = Draws(
            coef.reshape(shape + coef.shape[1:]),
            noise_root.reshape(shape + noise_root.shape[1:]),
            node=node.reshape(shape + batch),
        )
        return draws.combine(self.terms)

    def ellipsoid(self, prob: float) -> Ellipsoid:
        """Shaped by its covariance, and sized by draws, for a few regressions at a time."""
        if not (batch := self.weight.shape[1:]):
            return self._ellipsoid(prob)
        plain, cells = Mixture(**vars(self)), np.arange(self.cells)  # a subclass may not draw
        parts = [plain.take(cells[i])._ellipsoid(prob) for i in blocks(self.cells, 8)]
        fields = map(np.concatenate, zip(*parts, strict=True))
        return Ellipsoid(*(a.reshape(batch + a.shape[1:]) for a in fields))

    def _ellipsoid(self, prob: float) -> Ellipsoid:
        nodes, centre = self.nodes.combine(self.terms), self.linear(None).estimate
        factor = variance_factor(nodes.df)
        weight = self.weight * np.where(np.isinf(factor), 1.0, factor)  # else a t gives its scale
        sigma = nodes.sigma_hat / (unit := nodes.sigma_hat.max(0).clip(1e-300))
        within = np.stack([nodes.pooled_root(weight * s**2) for s in np.moveaxis(sigma, -1, 0)], -3)
        apart = (nodes.coef - centre) * self.weight[..., None, None] ** 0.5
        parts = [within * unit[..., None, None], np.moveaxis(apart, (0, -1), (-1, -3))]
        count = np.clip(2e6 // np.prod(centre.shape[-2:]), _BOUNDARY_DRAWS // 10, _BOUNDARY_DRAWS)
        draws = self.draw((1, int(count)), np.random.default_rng(0)).coef[0]
        return Ellipsoid.holding(centre, np.concatenate(parts, -1), draws, prob)

    def leave_one_out(self, basis: Basis, Y: Array) -> Columns:
        """Exact at each node."""
        A = basis.A if self.terms is None else basis.A @ self.terms
        return self.pool(self.nodes.leave_one_out(basis._replace(A=A), Y))

    def leave_dependent_out(self, PX: Array, PY: Array, diagonal: Array) -> Columns:
        """The same for rows of precision P over Sigma, from ``P X``, ``P Y`` and P's diagonal."""
        fitted, leverage = self.nodes.project(PX)
        # A row that alone decides a coefficient has no prediction.
        precision = np.where(leverage < (1 - 1e-10) * diagonal, diagonal - leverage, np.nan)[
            ..., None
        ]
        return self.pool(self.nodes.held_out((PY - fitted) / precision, precision))

    def pool(self, each: Columns) -> Columns:
        """Mix the nodes' left-out laws, by the weights that the other rows alone give them.

        ``rare_share`` is the part of that weight on nodes that hold a ten-thousandth of the
        posterior. If it is large, nodes that were never placed might have mattered too.
        """
        weight = self.weight[..., None, None]
        lightest = np.sort(weight, axis=0)
        rare = weight <= (lightest * (lightest.cumsum(0) < 1e-4)).max(0)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_weight = np.log(weight) - each["log_density"]
            # At a node that all but fits a row exactly, that row's law is lost in rounding.
            log_weight = np.where(rare & np.isnan(log_weight), -np.inf, log_weight)
            density = -special.logsumexp(log_weight, axis=0)
            weight = np.exp(log_weight + density)
        pit = (weight * np.where(weight == 0, 0.0, each["pit"])).sum(0)
        return {"log_density": density, "pit": pit, "rare_share": (weight * rare).sum(0)}

    def _rows(self, A: Array | None) -> Array | None:
        return self.terms if A is None else A if self.terms is None else A @ self.terms
