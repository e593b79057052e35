"""Partly missing responses: the conjugate update with a latent value in each gap."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from bayeslm.conjugate.draws import Draws
from bayeslm.conjugate.gibbs import Frame, Pilot
from bayeslm.conjugate.update import Observations, PriorRows
from bayeslm.data.read import read
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Missing, Request
from bayeslm.messages import (
    NoPosteriorError,
    counted,
    listing,
)
from bayeslm.models import sampled
from bayeslm.models.each import fit_each
from bayeslm.models.existence import checked_prior
from bayeslm.numerics.linalg import (
    Array,
    factor,
    square_root,
)
from bayeslm.numerics.solve import triangle
from bayeslm.priors import Prior
from bayeslm.priors.earlier import as_prior
from bayeslm.results.pack import (
    Fitted,
)
from bayeslm.results.result import Kind, Result
from bayeslm.results.rows import read_beside

_COMPLETED = 5  # completed tables kept from each chain


def impute(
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
    """Fit several responses, using the rows in which only some were observed.

    This is valid when responses are missing at random: whether one is missing may depend
    on what was observed, but not on its own value. A row with a missing predictor, or with
    no response at all, is left out as in :func:`~bayeslm.fit`.

    If two responses are never seen in the same row, the data cannot say how they go together
    given the rest. Such pairs are named, in a warning if the prior can say, and else in an error.

    Parameters
    ----------
    formula, data, prior, weights, missing, by, dim
        As for :func:`~bayeslm.fit`, with the data in memory. Under the flat prior, the
        complete rows alone must have a posterior. A prior's free setting, such as
        :class:`~bayeslm.Ridge`'s penalty, is sampled too; see :func:`~bayeslm.settings`.
    draws, rng, progress
        As for :func:`robust`.

    Returns
    -------
    xarray.Dataset
        Draws of ``coef``, ``sigma`` and ``noise_cov``; ``r_hat`` and ``ess``; over ``obs``,
        the responses with each gap filled by its posterior mean, ``imputed``, and
        ``imputed_sd``, which is zero where observed; and ``completed``, 20 draws of the whole
        table over ``imputation``, for analyses that should carry the uncertainty on.

    Examples
    --------
    >>> import bayeslm as blm
    >>> plant = blm.datasets.load("stackloss").astype(float)
    >>> plant.loc[[2, 9], "stack_loss"] = None
    >>> post = blm.models.impute("stack_loss + water_temp ~ air_flow", plant, rng=0)
    >>> int(post.n_obs), int((post.imputed_sd > 0).sum())
    (21, 2)
    """
    belief, generator = as_prior(prior), np.random.default_rng(rng)

    def fit_one(data: Regression) -> Fitted:
        data = data.complete()
        gaps = np.isnan(data.Y)
        (n, p), q = data.X.shape, data.Y.shape[1]
        # The completed tables; and each chain's rows, and its root for each row with a gap.
        sampled.check_sweep(n * (8 * p + 30 * q) + 20 * q * q * gaps.any(1).sum())
        rows, start = _start(data, gaps, belief)
        sums = np.zeros((2, gaps.sum()))
        kept: list[Array] = []

        def watch(i: int, drawn: Array) -> None:
            change = drawn - start[gaps]  # small, so that its squares keep their digits
            sums[:] += [change.sum(0), (change**2).sum(0)]
            if (i + 1) * _COMPLETED % draws < _COMPLETED:
                kept.extend(drawn)

        sweeps = _sweeps(Observations(data.X, start, data.w), gaps, rows, generator)
        coef, root, z = sampled.run(sweeps, draws, sampled.draw_size(data), progress, watch)
        shift, second = sums / (sampled.CHAINS * draws)
        mean = start.copy()
        mean[gaps] += shift
        sd = np.zeros(gaps.shape)
        sd[gaps] = np.sqrt(second - shift**2)
        completed = np.tile(start, (len(kept), 1, 1))
        completed[:, gaps] = kept

        def as_given(Y: Array) -> Array:
            return Y if data.gross is None else np.where(gaps, Y + data.shift, data.gross)

        fitted, dims = sampled.fitted_draws(data, rows, coef, root, z), ("obs", "response")
        fitted.variables.update(
            imputed=(dims, as_given(mean)),
            imputed_sd=(dims, sd),
            completed=(("imputation", *dims), as_given(completed)),
        )
        notes = [f"{each}, so their correlation rests on the prior" for each in _apart(data, gaps)]
        return fitted._replace(notes=[*notes, *fitted.notes])

    request = Request(belief.precedent, weights, missing, by, dim, responses="some")
    data = replace(read(formula, data, request), response_dim=True)
    return fit_each(IMPUTE, data, fit_one, progress)


def _apart(data: Regression, gaps: Array) -> list[str]:
    """A clause that names the pairs of responses which share no row, if there are any."""
    names = data.design.responses
    pairs = [(names[i], names[j]) for i, j in np.argwhere(np.triu(~(~gaps.T @ ~gaps)))]
    return [f"the responses paired in {listing(pairs)} are never seen together"] if pairs else []


def _start(data: Regression, gaps: Array, prior: Prior) -> tuple[PriorRows, Array]:
    """The prior's rows, and Y with its gaps filled by the complete rows' fit."""
    if (never := gaps.all(0)).any():
        names = listing(np.compress(never, data.design.responses))
        raise NoPosteriorError(f"{names} is never observed")
    rows = checked_prior(replace(data, Y=np.where(gaps, np.nanmean(data.Y, 0), data.Y)), prior)
    whole = ~gaps.any(1)
    complete = triangle(data.X[whole], data.Y[whole], None, rows.rows)
    if complete.dependent.any() or complete.exact_fit.any():
        causes = [f"the {counted(whole.sum(), 'complete row')} alone have no posterior"]
        raise NoPosteriorError(
            f"{', and '.join(_apart(data, gaps) + causes)}, so under this prior there may be "
            "none at all; give a proper prior, such as MatrixNormalWishart"
        )
    return rows, np.where(gaps, data.X @ complete.coef, data.Y)


def _sweeps(
    filled: Observations, gaps: Array, prior: PriorRows, rng: np.random.Generator
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Endless draws of B, the noise root, the prior's z and the responses in the ``gaps``."""
    X, w = filled.X, np.asarray(filled.weights)
    frame = Frame.about(Pilot.of(filled, prior), prior, len(X))
    pilot = frame.pilot.fit
    p, q = pilot.coef.shape
    rows = np.tile(np.hstack([X, filled.Y]) @ frame.change, (sampled.CHAINS, 1, 1))
    partial = np.flatnonzero(gaps.any(1))
    lacks = gaps[partial]
    patterns, which = np.unique(lacks, axis=0, return_inverse=True)
    both = patterns[:, :, None] & patterns[:, None, :]
    x, y = rows[0, partial, :p], rows[0, partial, p:]
    offset = X[partial] @ pilot.coef
    step, z = _dispersed(frame, rng)
    while True:
        inverse = np.linalg.inv(step.noise_root)
        precision = inverse.mT @ inverse
        mean = x @ step.coef
        # A gap's precision is that block of the noise precision (thm-gap-conditional).
        root = factor(np.where(both, precision[:, None], np.eye(q))).whitener[:, which.ravel()]
        pull = (np.where(lacks, 0.0, y - mean) @ precision * lacks)[..., None]
        shock = rng.standard_normal(pull.shape) / np.sqrt(w[partial, None, None])
        drawn = mean + (root @ (shock - root.mT @ pull))[..., 0]
        rows[:, partial, p:] = np.where(lacks, drawn, y)
        step, z = frame.redraw(rows, w, z, rng)
        yield pilot.coef + pilot.root @ step.coef, step.noise_root, z, (drawn + offset)[:, lacks]


def _dispersed(frame: Frame, rng: np.random.Generator) -> tuple[Draws, Array]:
    """Each chain's first step, noise root and z.

    Rows with gaps may say little of the correlations, so these start all over their range.
    """
    fit, z, z_sd = frame.pilot
    (p, q), chains = fit.coef.shape, sampled.CHAINS
    noise = fit.noise_root / np.sqrt(frame.nu)
    step = sampled.DISPERSION * rng.standard_normal((chains, p, q)) @ noise.T
    root = square_root(noise @ rng.standard_normal((chains, q, q + 1))) / np.sqrt(q)
    return Draws(step, root), rng.normal(z, sampled.DISPERSION * z_sd, chains)


class _PartlyObserved(Draws):
    """Draws under which a row is judged by the responses that it has."""

    def log_likelihood(self, Y: Array, mean: Array, variance: Array) -> Array:
        out = np.full(mean.shape[:-1], np.nan)
        for seen in np.unique(~np.isnan(Y), axis=0):
            if seen.any():
                own = (np.isnan(Y) != seen).all(1)
                part = Draws(self.coef, self.noise_root[..., seen, :])
                out[..., own] = part.log_likelihood(
                    Y[own][:, seen], mean[:, :, own][..., seen], variance[own]
                )
        return out


def _read(result: Result) -> Draws:
    draws = sampled.read_draws(result)
    return _PartlyObserved(draws.coef, draws.noise_root)


def _rows(result: Result, data: Input, request: Request) -> Regression:
    observed = request.responses == "all"
    return read_beside(result, data, replace(request, responses="some") if observed else request)


IMPUTE = Kind("impute", _read, rows=_rows, refuses=sampled.REFUSALS)
