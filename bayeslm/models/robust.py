"""Student-t errors: the conjugate update with a latent weight on each row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import softmax

from bayeslm.conjugate.draws import Draws
from bayeslm.conjugate.gibbs import Frame, Pilot
from bayeslm.conjugate.update import Observations, PriorRows
from bayeslm.data.read import read
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Missing, Request
from bayeslm.messages import (
    NoPosteriorError,
    number,
)
from bayeslm.models import sampled
from bayeslm.models.each import fit_each
from bayeslm.models.existence import checked_prior
from bayeslm.numerics.linalg import (
    Array,
    invert_triangle,
    log_det,
    norms,
    square_root,
    squares,
)
from bayeslm.numerics.solve import triangle
from bayeslm.numerics.triangle import Triangle
from bayeslm.priors import Prior
from bayeslm.priors.earlier import as_prior
from bayeslm.results.pack import (
    Fitted,
)
from bayeslm.results.result import Kind, Result

_SUBSETS = 256  # if a fifth of the rows are wild, one in 87 subsets of 20 rows is clean
_HEATS = ((2, 48), (4, 24), (10, 16))  # reweightings, and the fits that go on after them
_SEARCHED = 1000  # rows, at most, among which the subsets compete
_NEGLIGIBLE = 15  # a peak this far below the best, in log mass, does not matter


def robust(
    formula: Input,
    data: Input,
    *,
    df: float = 4,
    prior: Prior | xr.Dataset | None = None,
    weights: Input = None,
    missing: Missing = "drop",
    by: Input = None,
    dim: str | None = None,
    draws: int = 1000,
    rng: int | np.random.Generator | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Fit a regression whose errors are Student t, so that wild responses count for little.

    Under the flat prior the fit resists fewer than ``(n - p) / (df + 1)`` wild responses among
    n rows with p terms, however wild they are. That is its breakdown point: about a fifth of
    the rows by default, and about ``1 / (df + q)`` of them for q responses. One row with wild
    enough *predictors* can still take the fit with it.

    Outliers that mask each other, or lie far out among the predictors, give the posterior
    several peaks. These are sought from fits to random subsets of p rows. The chains start on
    different peaks, and leap among all that matter, up to 16. With more than about 20 terms
    and many outliers, no subset may be clean, and a peak may be missed.

    Parameters
    ----------
    formula, data, prior, weights, missing, by, dim
        As for :func:`~bayeslm.fit`, with the data in memory. A prior's free setting, such as
        :class:`~bayeslm.Ridge`'s penalty, is sampled too; see :func:`~bayeslm.settings`.
    df : float
        The errors' degrees of freedom; fewer means heavier tails.
    draws : int
        The draws kept from each of four Gibbs chains.
    rng : int or numpy.random.Generator, optional
        A seed or a generator.
    progress : bool
        Show a bar once the work has taken three seconds.

    Returns
    -------
    xarray.Dataset
        Draws of ``coef`` and of the errors' scale ``sigma`` (and ``noise_cov``, for several
        responses); the coefficients' ``r_hat`` and ``ess``; and each row's mean latent
        ``weight`` over ``obs``, which is small for an outlier. Poor mixing is warned of, whether
        in the coefficients, the noise or a setting.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.models.robust("stack_loss ~ .", blm.datasets.load("stackloss"), rng=0)
    >>> int(post.weight.idxmin())
    20
    """
    df, belief = number("df", df), as_prior(prior)
    generator = np.random.default_rng(rng)

    def fit_one(data: Regression) -> Fitted:
        data = data.complete()
        (n, p), q = data.X.shape, data.Y.shape[1]
        # Each chain weights the rows, each peak has its residuals, and each subset a triangle.
        sampled.check_sweep(n * (8 * p + 40 * q) + 3 * _SUBSETS * (p + q) ** 2)
        rows = checked_prior(data, belief)
        sweeps = _Student(data.X, data.Y, data.w, rows, df).sweeps(generator)
        latent, size = np.zeros(n), sampled.draw_size(data)
        coef, root, z = sampled.run(
            sweeps, draws, size, progress, lambda _, w: np.add(latent, w.sum(0), out=latent)
        )
        fitted = sampled.fitted_draws(data, rows, coef, root, z)
        fitted.variables["weight"] = (("obs",), latent / (sampled.CHAINS * draws))
        return fitted._replace(options={"df": df})

    data = read(formula, data, Request(belief.precedent, weights, missing, by, dim))
    return fit_each(ROBUST, data, fit_one, progress)


class _State(NamedTuple):
    """A point of the posterior, for each of several chains or peaks."""

    coef: Array  # (k, p, q)
    noise: Array  # (k, q, q): a root of Sigma
    z: Array  # (k,): the prior's free scale


class _Peaks(NamedTuple):
    """The posterior's peaks. About each, ``B = coef + root @ u @ noise'`` with u near standard."""

    top: _State
    root: Array  # (k, p, p)
    inverse: Array  # of root
    whitener: Array  # (k, q, q): the inverse of the noise root
    log_volume: Array  # (k,): of the map from u and the whitened Sigma, to B and Sigma

    def nearest(self, coef: Array) -> Array:
        """The peak that has the best claim to each of ``coef``."""
        u = self.inverse @ (coef[:, None] - self.top.coef) @ self.whitener.mT
        return np.asarray((squares(u).sum(-1) / 2 + self.log_volume).argmin(1))

    def carried(self, state: _State, here: Array, there: Array) -> _State:
        """The points that stand to the peaks ``there`` as these do to the peaks ``here``."""
        top = self.top
        stretch = top.noise[there] @ self.whitener[here]
        step = self.root[there] @ (self.inverse[here] @ (state.coef - top.coef[here])) @ stretch.mT
        z = state.z + top.z[there] - top.z[here]
        return _State(top.coef[there] + step, stretch @ state.noise, z)


class _Student(NamedTuple):
    """A Gibbs sampler over the latent weights, with leaps among the peaks."""

    X: Array
    Y: Array
    w: Array
    prior: PriorRows
    df: float

    def sweeps(self, rng: np.random.Generator) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Endless draws of B, the noise root, the prior's z and the expected latent weights."""
        X, Y, chains = self.X, self.Y, sampled.CHAINS
        (n, p), q = X.shape, Y.shape[1]
        pilots = self.pilots(rng)
        peaks, frame = self.peaks(pilots), Frame.about(pilots[0], self.prior, n)
        # The root gives small peaks more than their share of offers, as masses are rough.
        offers = softmax(self._log_mass(peaks) / 2)
        best, rows = pilots[0].fit, np.hstack([X, Y]) @ frame.change
        x, y = rows[:, :p].copy(), rows[:, p:].copy()

        home = np.arange(chains) % len(pilots)
        coef, noise, z = (each[home] for each in peaks.top)
        step = peaks.root[home] @ rng.standard_normal((chains, p, q)) @ noise.mT
        expected = self._expected(Y - X @ (coef + sampled.DISPERSION * step), noise)
        z = rng.normal(z, sampled.DISPERSION * pilots[0].z_sd)
        shape = (self.df + q) / 2
        while True:
            latent = rng.standard_gamma(shape, expected.shape) * (expected / shape)
            drawn, z = frame.redraw(rows, self.w * latent, z, rng)
            state = _State(best.coef + best.root @ drawn.coef, drawn.noise_root, z)
            errors = y - x @ drawn.coef
            if len(pilots) > 1:
                state = self.leap(state, peaks, offers, rng)
                errors, z = Y - X @ state.coef, state.z
            expected = self._expected(errors, state.noise)
            yield *state, expected

    def log_density(self, state: _State) -> Array:
        """The log posterior of B, Sigma and z, up to a constant."""
        (n, p), q = self.X.shape, self.Y.shape[1]
        coef, noise, z = state
        height = (self.df + q) * np.log(self._expected(self.Y - self.X @ coef, noise)).sum(-1) / 2
        if (rows := self.prior.at(z).rows) is not None:
            height -= _distances(rows[..., p:] - rows[..., :p] @ coef, noise).sum(-1) / 2
        if scale := self.prior.scale:
            height += scale.log_density(z) + scale.size * z / 2
        return np.asarray(height - (n + self.prior.nu + p + q + 1) * np.linalg.slogdet(noise)[1])

    def leap(self, state: _State, peaks: _Peaks, offers: Array, rng: np.random.Generator) -> _State:
        """A Metropolis move to a like point of another peak (thm-metropolis-leap)."""
        here = peaks.nearest(state.coef)
        there = (np.log(offers) + rng.gumbel(size=(len(here), len(offers)))).argmax(1)
        moved = peaks.carried(state, here, there)
        bonus = peaks.log_volume - np.log(offers)
        odds = self.log_density(moved) + bonus[there] - self.log_density(state) - bonus[here]
        # From a point that another peak claims, there would be no leap back.
        accept = (peaks.nearest(moved.coef) == there) & (
            odds > -rng.standard_exponential(len(here))
        )
        return _State(*(np.where(accept, a.T, b.T).T for a, b in zip(moved, state, strict=True)))

    def pilots(self, rng: np.random.Generator) -> list[Pilot]:
        """A fit at each peak that matters, the heaviest first."""
        X, n = self.X, len(self.X)
        if (first := self._settled(np.ones(n))) is None:
            raise NoPosteriorError(
                "most rows lie exactly on one fit, so Student-t errors would shrink to nothing. "
                "Raise df, or give a proper prior"
            )
        leverage = self.w * squares(X @ self._fit(np.ones((1, n))).root[0])
        rows = np.arange(n)
        if n > _SEARCHED:  # a sample, with any far row or rare level among it
            rows = np.union1d(rng.choice(n, _SEARCHED), np.argsort(-leverage)[: 2 * X.shape[1]])
        # A free scale is all but released, as it may have been set by the outliers.
        loose = self.prior.at(np.asarray(min(first.z, 0) - 10))
        few = _Student(X[rows], self.Y[rows], self.w[rows], loose, self.df)
        starts = list(self._weights(few._contenders(first.fit, leverage[rows], rng)))

        # With many terms, this start is clean more often than any subset.
        low, high = np.quantile(X, [0.25, 0.75], axis=0)
        far = ((abs(X - (low + high) / 2) > 2.5 * (high - low)) & (high > low)).any(1)
        if (far := far | (leverage > 0.5)).any():
            starts.append(1.0 - far)

        found, known = [first], self._weights(first.fit)
        for start in starts:
            if _differ(start, known) and (pilot := self._settled(start)):
                found.append(pilot)
        peaks = self.peaks(found)
        latent = self._expected(self.Y - X @ peaks.top.coef, peaks.top.noise)
        mass = self._log_mass(peaks)
        kept = _distinct(latent, mass, _HEATS[-1][1])
        return [found[i] for i in kept if mass[i] > mass[kept[0]] - _NEGLIGIBLE]

    def peaks(self, pilots: list[Pilot]) -> _Peaks:
        """Where these fits lie, and how wide they are."""
        fits = Triangle(*map(np.array, zip(*(pilot.fit for pilot in pilots), strict=True)))
        top = _State(fits.coef, self._noise(fits), np.array([pilot.z for pilot in pilots]))
        inverses = np.linalg.inv(fits.root), np.linalg.inv(top.noise)
        return _Peaks(top, fits.root, *inverses, self._log_volume(fits))

    def _fit(self, latent: Array) -> Triangle:
        """The update under each set of ``latent`` weights (k, n)."""
        return triangle(self.X[None], self.Y[None], self.w * latent, self.prior.rows)

    def _contenders(self, first: Triangle, leverage: Array, rng: np.random.Generator) -> Triangle:
        """Fit random subsets of p rows, and reweight them in heats that only the best survive."""
        X, Y, (n, p) = self.X, self.Y, self.X.shape
        # Half of the subsets favour far rows, since a peak may follow just one of them.
        favour = np.where(np.arange(_SUBSETS)[:, None] % 2, leverage + 0.1 / n, 1.0)
        chosen = np.argsort(rng.standard_exponential(favour.shape) / favour)[:, :p]
        # A trace of the other rows settles what a subset leaves open, such as a missing level.
        latent = np.tile(1e-6 * self._weights(first), (_SUBSETS, 1))
        np.put_along_axis(latent, chosen, n / p, axis=1)
        fits = _sound(self._fit(latent))
        # A subset fits its own rows exactly, so the median of the others gives the noise.
        errors = np.sqrt(self.w)[:, None] * (Y - X @ fits.coef)
        typical = np.sort(abs(errors), axis=1)[:, min((n + p) // 2, n - 1)]
        typical = np.maximum(typical, 1e-9 * norms(self._noise(first)))
        latent = self._expected(Y - X @ fits.coef, typical[..., None] * np.eye(Y.shape[1]))
        for steps, places in _HEATS:
            for _ in range(steps):
                if not len(latent):
                    return fits
                fits = _sound(self._fit(latent))
                latent = self._weights(fits)
            top = _State(fits.coef, self._noise(fits), np.zeros(len(latent)))
            kept = _distinct(latent, self.log_density(top) + self._log_volume(fits), places)
            fits, latent = Triangle(*(each[kept] for each in fits)), latent[kept]
        return fits

    def _settled(self, latent: Array) -> Pilot | None:
        """Reweight until the weights settle, which takes the fit clear of even wild responses."""
        for _ in range(2000):
            pilot = Pilot.of(Observations(self.X, self.Y, self.w * latent), self.prior)
            if pilot.fit.exact_fit.any() or pilot.fit.dependent.any():
                break
            before, latent = latent, self._weights(pilot.fit)
            if latent.min() < 1e-200:
                break
            if (abs(latent - before) < 0.02 * latent).all():
                return pilot
        return None

    def _expected(self, errors: Array, root: Array) -> Array:
        """The latent weights' means (thm-student-latent-weights)."""
        distances = self.w * _distances(errors, root)
        return np.asarray((self.df + errors.shape[-1]) / (self.df + distances))

    def _weights(self, fit: Triangle) -> Array:
        return self._expected(self.Y - self.X @ fit.coef, self._noise(fit))

    def _noise(self, fit: Triangle) -> Array:
        return np.asarray(fit.noise_root / np.sqrt(len(self.X) + self.prior.nu))

    def _log_volume(self, fit: Triangle) -> Array:
        p, q = fit.coef.shape[-2:]
        return np.asarray(q * fit.log_det_root + (p + q + 1) * log_det(self._noise(fit)))

    def _log_mass(self, peaks: _Peaks) -> Array:
        """Roughly: height times width."""
        return np.asarray(self.log_density(peaks.top) + peaks.log_volume)


def _sound(fits: Triangle) -> Triangle:
    """Those of a batch that exist, and leave some noise."""
    sound = ~(fits.dependent.any(-1) | fits.exact_fit.any(-1))
    return Triangle(*(each[sound] for each in fits))


def _differ(latent: Array, other: Array) -> Array:
    """Whether two fits disagree about some row, and so belong to different peaks."""
    return np.asarray(abs(latent - other).max(-1) > 0.3)


def _distinct(latent: Array, mass: Array, most: int) -> list[int]:
    """The heaviest fits that all differ, in order, given their ``latent`` weights (k, n)."""
    kept: list[int] = []
    left = np.argsort(-mass)
    while len(left) and len(kept) < most:
        kept.append(left[0])
        left = left[_differ(latent[left], latent[left[0]])]
    return kept


def _distances(errors: Array, root: Array) -> Array:
    """``e' Sigma^-1 e`` for each row of ``errors``, where ``Sigma = root root'``."""
    if root.shape[-1] == 1:
        return np.asarray((errors[..., 0] / root[..., 0]) ** 2)
    return squares(errors @ invert_triangle(square_root(root).mT))


def _read(result: Result) -> Draws:
    return replace(sampled.read_draws(result), tails=result.record.options["df"])


ROBUST = Kind("robust", _read, refuses=sampled.REFUSALS)
