"""Binary outcomes: the conjugate update on a latent continuous response."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import special

from bayeslm.conjugate.draws import Draws
from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.marginals import Sampled
from bayeslm.conjugate.path import Path
from bayeslm.conjugate.posterior import Basis
from bayeslm.conjugate.update import PriorRows, Scale
from bayeslm.data.read import read
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Missing, Request
from bayeslm.messages import (
    NoPosteriorError,
    shown,
)
from bayeslm.models import sampled
from bayeslm.models.each import fit_each, one_response
from bayeslm.models.existence import collinear
from bayeslm.numerics.linalg import (
    EPS,
    Array,
    factor,
    norms,
    squares,
)
from bayeslm.numerics.solve import triangle
from bayeslm.numerics.threads import BLOCK, blocks, in_threads
from bayeslm.numerics.triangle import Triangle
from bayeslm.priors import Informative, Prior
from bayeslm.priors.earlier import as_prior
from bayeslm.results.dataset import COEF, DRAWS
from bayeslm.results.pack import (
    Fitted,
)
from bayeslm.results.result import Kind, Result

_LEVEL_SD = 2.5
# 1 / signal**2 is Gamma(2, rate 3), which is a beta prime whose second parameter has no limit.
_SIGNAL = Scale("signal", 0, 0, np.zeros(()), 2.0, 1e15, np.log(1e15 / 3), -0.5)
_KNOWN = 1e8  # a df at which a conjugate law's noise is as good as known
_TAILS = 10  # the proposal's df for few terms: heavy enough to cover any log-concave tail
_BATCH = 250  # proposals weighed at once, for each chain
_SWEEPS = 10  # through the latent responses for each draw, at most
_REACH = 25  # of z, beyond which a chart stops following it


def probit(
    formula: Input,
    data: Input,
    *,
    prior: Prior | xr.Dataset | None = None,
    weights: Input = None,
    missing: Missing = "drop",
    by: Input = None,
    dim: str | None = None,
    draws: int = 1000,
    rng: int | np.random.Generator | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Fit the probability of a binary outcome as ``Phi(x'b)``.

    :func:`~bayeslm.predict` then gives that probability, with its interval.

    Parameters
    ----------
    formula, data, missing, by, dim
        As for :func:`~bayeslm.fit`, with the data in memory. The response is 0 or 1, true
        or false, or a test such as ``I(answer == 'yes')``.
    prior : Prior, optional
        By default weakly informative, and the same however the terms are shifted, scaled
        or combined. The linear predictor at the columns' means is normal with sd 2.5. The
        slopes are normal with precision ``sum(h x x') / signal**2``, over centred rows x with
        leverages h, so each row's predictor differs from that level by about ``signal``.
        That is integrated out, with ``1 / signal**2 ~ Gamma(2, rate 3)``; see
        :func:`~bayeslm.settings`. Terms may be collinear, or outnumber the rows.

        The latent noise is 1, so any other prior is read at ``sigma = 1`` and its belief
        about the noise is ignored. Any free setting that it has is sampled too. If the
        outcomes can be separated, a prior that then has no posterior is refused: ``Flat()``,
        and by default ``Ridge()``, ``HyperG()`` and ``ZellnerSiow()``.
    weights : array_like or str, optional
        The latent responses' precisions. They are not counts.
    draws, rng, progress
        As for :func:`robust`.

    Returns
    -------
    xarray.Dataset
        Draws of ``coef`` from four chains, and their ``r_hat`` and ``ess``. Poor
        mixing is warned of, whether in the coefficients or in a setting.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.models.probit("vote ~ selfLR", blm.datasets.load("anes96"), rng=0)
    >>> blm.predict(post, {"selfLR": [2, 6]}).estimate.values.round(1)
    array([0. , 0.8])
    """
    belief = _WeaklyInformative() if prior is None else as_prior(prior)
    if isinstance(belief, Informative):
        belief = replace(belief, sigma=1.0)
    generator = np.random.default_rng(rng)

    def fit_one(data: Regression) -> Fitted:
        data = data.complete()
        y, (n, p) = _outcomes(data), data.X.shape
        sampled.check_sweep(n * (5 * p + 15) + 15 * p * p)
        given = belief.rows(data)
        rows = np.zeros((0, p + 1)) if given.rows is None else given.rows
        given = given._replace(rows=rows[rows[:, :p].any(1)])
        model = _Probit(data.X * ((2 * y - 1) * np.sqrt(data.w))[:, None], given)
        linear = triangle(data.X, data.Y, None, model.rows)
        if linear.dependent.any():
            raise collinear(data.design, linear.dependent)
        peak = model.peak()
        # Separation sends the mode off until some rows are all but certain.
        if len(model.rows) < p and (model.X @ peak.coef).max() > 4 and model.separates(linear.root):
            raise NoPosteriorError(
                "the terms separate the ones from the zeros, wholly or for some level, and this "
                "prior is flat in that direction. Leave prior= out for a weakly informative one, "
                "or drop the separating term"
            )
        if model.escapes(linear.root):
            raise NoPosteriorError(
                "the terms separate the ones from the zeros, and this prior's free scale lets the "
                "slopes grow without limit. Leave prior= out for a weakly informative one, or fix "
                "the scale, as in Ridge(1) or GPrior()"
            )
        model, peak = model.centred(peak)
        sweeps = model.sweeps(peak, sampled.CHAINS, generator)
        coef, z = sampled.run(sweeps, draws, sampled.draw_size(data), progress)
        return sampled.fitted_draws(data, model.prior, coef, None, z)

    data = read(formula, data, Request(belief.precedent, weights, missing, by, dim))
    one_response(data, "probit")
    if data.offset is not None:
        raise ValueError("probit takes no offset(); make it a term, whose slope is then fitted")
    return fit_each(PROBIT, data, fit_one, progress)


def _outcomes(data: Regression) -> Array:
    y = data.Y[:, 0]
    if (odd := (y != 0) & (y != 1)).any():
        raise ValueError(
            f"the response {shown(data.design.responses[0])} must be 0 or 1, but is "
            f"{y[odd.argmax()]:g} in row {shown(data.index[odd.argmax()])}; write a test, as in "
            "I(y == 2) ~ x"
        )
    return y


class _WeaklyInformative(Prior):
    """A prior on the rows' linear predictors, so that it ignores how the terms are written."""

    def rows(self, data: Regression) -> PriorRows:
        X, (n, p) = data.X, data.X.shape
        sizes = norms(X.T)
        divisors = np.where(sizes > 0, sizes, 1.0)
        basis, lengths, axes = np.linalg.svd(X / divisors, full_matrices=n < p)
        rank = int((lengths > 50 * p * EPS).sum())
        basis, unseen = basis[:, :rank], axes[rank:] / divisors
        # There is a level if the terms can make a constant, with or without an intercept.
        level = int(n * squares(basis.mean(0)) > 1 - 1e-9)
        basis, centred = basis - level * basis.mean(0), X - level * X.mean(0)
        root_leverage = norms(basis)[:, None]
        # The rows sqrt(h_i) x_i, turned so that as few as possible hold their cross-products.
        turn = np.linalg.svd(root_leverage * basis, full_matrices=False)[0][:, : rank - level]
        slopes = turn.T @ (root_leverage * centred)
        # What moves no row, as among collinear terms, is measured in the columns' sds.
        sds = norms(centred.T) / np.sqrt(n)
        rest = np.linalg.qr((unseen * sds).T)[0].T * sds * np.sqrt(p - level)
        rows = np.vstack([slopes, rest, np.tile(X.mean(0) / _LEVEL_SD, (level, 1))])
        scale = _SIGNAL._replace(n_rows=p - level, size=p - level) if p > level else None
        return PriorRows(np.c_[rows, np.zeros(p)], 0, 0.0, scale=scale)


class _Probit(NamedTuple):
    """Signed rows (n, p), and a prior that is read at a noise of one.

    A state (..., p + 1) holds B and then z. If the prior has no free scale, it holds only B.
    """

    X: Array
    prior: PriorRows

    @property
    def rows(self) -> Array:
        """The prior's (m, p + 1)."""
        return np.asarray(self.prior.rows)

    def log_density(self, states: Array) -> Array:
        """The log posterior at each of ``states``, up to a constant. A lone B has z = 0."""
        coef, z = np.split(states, [self.X.shape[1]], axis=1)
        parts = blocks(len(coef), BLOCK // len(self.X))
        fit = in_threads(lambda part: special.log_ndtr(coef[part] @ self.X.T).sum(1), parts)
        height, misfit = np.concatenate(fit), coef @ self.rows[:, :-1].T - self.rows[:, -1]
        if z.size and (scale := self.prior.scale):
            misfit[:, : scale.n_rows] *= np.exp(z / 2)
            height += scale.log_density(z[:, 0]) + scale.size * z[:, 0] / 2
        return np.asarray(height - squares(misfit) / 2)

    def peak(self, start: Triangle | None = None) -> Triangle:
        """The mode and curvature at z = 0. Each Newton step is a weighted conjugate update."""
        coef = start.coef[:, 0] if start else np.zeros(self.X.shape[1])
        for _ in range(100):
            eta = self.X @ coef
            hazard = np.exp(-(eta**2) / 2 - special.log_ndtr(eta)) / np.sqrt(2 * np.pi)
            found = triangle(
                self.X, (eta + 1 / (hazard + eta))[:, None], hazard * (hazard + eta), self.rows
            )
            tries = coef + np.outer(0.5 ** np.arange(6), found.coef[:, 0] - coef)
            heights = self.log_density(np.vstack([tries, coef]))
            if not heights.max() > heights[-1] + 1e-9:
                break
            coef = tries[heights.argmax()]
        return found._replace(coef=coef[:, None])

    def centred(self, peak: Triangle) -> tuple["_Probit", Triangle]:
        """The same posterior and its peak, with z measured from about its median."""
        model = self
        for _ in range(8):
            if not (path := model._path(peak)) or abs(z := path.line().median) < 0.1:
                break
            model = model._replace(prior=model.prior.at(z))
            peak = model.peak(peak)
        return model, peak

    def _path(self, fit: Triangle) -> Path | None:
        """How a normal law at z = 0 moves with z."""
        law = Conjugate(fit.coef, fit.root, np.full((1, 1), _KNOWN**0.5), np.asarray(_KNOWN))
        return Path.of(law, self.prior) if self.prior.scale else None

    def separates(self, root: Array) -> bool:
        """Whether some direction that the prior leaves flat makes no row less likely."""
        from scipy.linalg import null_space
        from scipy.optimize import linprog  # slow to import, and seldom needed

        known = self.rows[:, :-1] @ root
        Z = self.X @ root @ (null_space(known) if len(known) else np.eye(len(root)))
        if not Z.size:
            return False
        Z = np.linalg.qr(Z)[0] * np.sqrt(len(Z))
        return bool(linprog(-Z.sum(0), -Z, np.zeros(len(Z)), bounds=(-1, 1)).fun < -1e-5)

    def escapes(self, root: Array) -> bool:
        """Whether every row can be made certain, under a scale whose tail cannot bear that.

        Each flat direction then gains room in proportion to the prior's sd, whose own
        tail falls as the power ``2 a``.
        """
        (n, p), scale = self.X.shape, self.prior.scale
        if scale is None or 2 * scale.a > p - len(self.rows):
            return False
        from scipy.optimize import linprog

        return bool(linprog(np.zeros(p), -self.X @ root, -np.ones(n), bounds=(None, None)).success)

    def sweeps(
        self, peak: Triangle, chains: int, rng: np.random.Generator
    ) -> Iterator[tuple[Array, Array]]:
        """Endless draws of B (chains, p, 1) and z, by proposals from a fitted t law.

        Where those are often refused, each is followed by moves that need no such fit.
        """
        p, chart = len(peak.coef), _Chart.about(peak, self._path(peak))

        def weigh(points: Array) -> tuple[Array, Array]:
            states, log_volume = chart.states(points)
            return states, self.log_density(states) + log_volume - proposal.log_density(points)

        size = p + (chart.path is not None)
        proposal = _Proposal(np.zeros(size), np.eye(size), _TAILS + 4 * p)
        for _ in range(6):
            points = proposal.draw(500, rng)
            share = special.softmax(weigh(points)[1])
            efficiency = 1 / (500 * share @ share)
            if efficiency > 0.7 or efficiency * 500 < 2 * p and p > 20:
                break
            proposal = proposal.refitted(points, share)

        # Outcomes that the peak separates leave a long tail, which few trial points reach.
        poor = efficiency < 0.4 or chart.path and (self.X @ peak.coef > 0).all()
        gibbs = self._gibbs(peak, rng) if poor else None
        now, height = np.zeros((chains, size)), np.full(chains, -np.inf)
        while True:
            states, heights = weigh(proposal.draw(_BATCH * chains, rng))
            heights = heights.reshape(_BATCH, chains)
            bars = heights + rng.standard_exponential(heights.shape)
            for offer, offered, bar in zip(
                states.reshape(_BATCH, chains, size), heights, bars, strict=True
            ):
                accept = bar > height
                now = np.where(accept[:, None], offer, now)
                height = np.where(accept, offered, height)
                if gibbs:
                    now, density = self._rescaled(gibbs(now), chart, rng)
                    points, log_volume = chart.points(now)
                    height = density + log_volume - proposal.log_density(points)
                yield now[:, :p, None], now[:, p:].sum(1)

    def _gibbs(self, peak: Triangle, rng: np.random.Generator) -> Callable[[Array], Array]:
        """A redraw of B given z, by sweeps through the latent responses."""
        (n, p), rows = self.X.shape, self.rows
        fit = triangle(self.X, np.zeros((n, 1)), None, rows)
        path = self._path(fit)
        root = path.law.root if path else fit.root
        X, pulls = self.X @ root, rows[:, -1:] * (rows[:, :-1] @ root)
        scaled, fixed = (
            each.sum(0) for each in np.split(pulls, [path.scale.n_rows if path else 0])
        )
        inverse = np.linalg.inv(root)
        # Each sweep forgets about one part in this many (thm-probit-gibbs-memory).
        memory = np.linalg.norm(inverse @ peak.root, 2) ** 2
        count = int(np.clip(memory / 2, 1, _SWEEPS))

        def redraw(states: Array) -> Array:
            u, z = states[:, :p] @ inverse.T, states[:, p:]
            precision = path.precision(z[:, 0]) if path else np.ones(p)
            pull = fixed + np.exp(z.sum(1, keepdims=True)) * scaled
            for _ in range(count):
                eta = u @ X.T
                # A normal cut at zero, by inverting its distribution function in logs.
                below = special.log_ndtr(eta) - rng.standard_exponential(eta.shape)
                moment = (eta - special.ndtri_exp(below)) @ X + pull
                u = moment / precision + rng.standard_normal(u.shape) / np.sqrt(precision)
            return np.hstack([u @ root.T, z])

        return redraw

    def _rescaled(
        self, states: Array, chart: "_Chart", rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Metropolis moves where the latent responses hardly go, and the new log densities."""
        p, height = self.X.shape[1], self.log_density(states)

        def consider(offer: Array, log_jacobian: Array) -> None:
            offered = self.log_density(offer)
            accept = offered + log_jacobian + rng.standard_exponential(len(offer)) > height
            states[accept], height[accept] = offer[accept], offered[accept]

        # Outcomes that are all but separated fix B's direction, and not its length.
        stretch, shift = rng.normal(0, rng.lognormal(0, 0.7, (2, len(states), 1)))
        stretch = stretch / 2
        offer = np.hstack([states[:, :p] * np.exp(stretch), states[:, p:] - 2 * stretch])
        consider(offer, p * stretch[:, 0])
        if chart.path:  # z moves, and takes along whatever part of B the data leave free
            points, before = chart.points(states)
            points[:, p:] += 2 * shift
            offer, after = chart.states(points)
            consider(offer, after - before)
        return states, height


class _Chart(NamedTuple):
    """Coordinates in which the posterior is roughly standard normal, whatever z is."""

    centre: Array
    root: Array
    inverse: Array
    path: Path | None
    z_sd: float

    @classmethod
    def about(cls, peak: Triangle, path: Path | None) -> "_Chart":
        root = path.law.root if path else peak.root
        line = path.line() if path else None
        z_sd = np.sqrt(line.weight @ line.nodes**2) if line else 1.0
        return cls(peak.coef[:, 0], root, np.linalg.inv(root), path, float(z_sd))

    def states(self, points: Array) -> tuple[Array, Array]:
        """The states at these points, and the log Jacobian there."""
        u, z = np.split(points, [len(self.root)], axis=1)
        z = self.z_sd * z
        centre, stretch = self._given(z)
        return np.hstack([centre + (u * stretch) @ self.root.T, z]), np.log(stretch).sum(1)

    def points(self, states: Array) -> tuple[Array, Array]:
        """The points of these states, and that same Jacobian."""
        coef, z = np.split(states, [len(self.root)], axis=1)
        centre, stretch = self._given(z)
        u = (coef - centre) @ self.inverse.T / stretch
        return np.hstack([u, z / self.z_sd]), np.log(stretch).sum(1)

    def _given(self, z: Array) -> tuple[Array, Array]:
        if self.path is None:
            return self.centre, np.ones((len(z), 1))
        law = self.path.at(z[:, 0].clip(-_REACH, _REACH))
        return law.coef[..., 0], law.stretch


class _Proposal(NamedTuple):
    centre: Array
    upper: Array  # the Cholesky triangle of its scale
    df: float

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        z = rng.standard_normal((count, len(self.centre))) @ self.upper
        return np.asarray(self.centre + z / np.sqrt(rng.chisquare(self.df, (count, 1)) / self.df))

    def log_density(self, points: Array) -> Array:
        distance = squares(np.linalg.solve(self.upper.T, (points - self.centre).T).T)
        return np.asarray(-(self.df + len(self.centre)) / 2 * np.log1p(distance / self.df))

    def refitted(self, points: Array, share: Array) -> "_Proposal":
        """Move toward the points' weighted moments, as far as their number warrants."""
        count, p = 1 / (share @ share), len(self.centre)
        centre = self.centre + (share @ points - self.centre) * count / (count + 3)
        seen = ((points - centre).T * share) @ (points - centre)
        trust = count / (count + 3 * p)
        scale = trust * seen + (1 - trust) * self.upper.T @ self.upper
        return _Proposal(centre, factor(scale).upper, max(5, p))


class _ProbitDraws(Draws):
    """Draws of B, where a row is one if its latent response is positive."""

    def predict(self, basis: Basis, noisy: bool) -> Sampled:
        """The probability of a one, which is all that there is to say of an observation."""
        chances = self.expected(
            np.tensordot(self.coef[..., 0], basis.A, (-1, -1))[..., None], basis.noise
        )
        return Sampled(np.moveaxis(chances.reshape(self.components, -1, 1), 0, -1))

    def expected(self, mean: Array, variance: Array) -> Array:
        return np.asarray(special.ndtr(mean / np.sqrt(variance)[..., None]))

    def observe(self, mean: Array, variance: Array, rng: np.random.Generator) -> Array:
        return np.where(super().observe(mean, variance, rng) > 0, 1.0, 0.0)

    def log_likelihood(self, Y: Array, mean: Array, variance: Array) -> Array:
        return np.asarray(special.log_ndtr(((2 * Y - 1) * mean)[..., 0] / np.sqrt(variance)))

    def cdf(self, Y: Array, mean: Array, variance: Array) -> Array:
        """A point within the outcome's own step, so that it is uniform if the model is right."""
        zero = 1 - self.expected(mean, variance)
        # Seeded by the rows, so that a result repeats while its blocks differ.
        share = np.random.default_rng(np.frombuffer(mean[0, 0].tobytes(), np.uint32)).random(
            Y.shape
        )
        return np.asarray(np.where(Y > 0, zero + share * (1 - zero), share * zero))


def _read(result: Result) -> Draws:
    coef = result.read("coef", DRAWS + COEF)
    return _ProbitDraws(coef, np.ones((*coef.shape[:2], 1, 1)))


PROBIT = Kind(
    "probit",
    _read,
    binary=True,
    refuses=sampled.REFUSALS
    | {
        "noise": "its latent noise is fixed at 1. For how sure an outcome is, use predict",
        "plot.residuals": "its residuals are latent; use plot.fit, or plot.calibration of loo",
    },
)
