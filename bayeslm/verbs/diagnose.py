"""Residuals, leverage, influence and R²."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayeslm.conjugate.marginals import Columns
from bayeslm.conjugate.mixture import Mixture
from bayeslm.conjugate.posterior import Basis, Posterior
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input
from bayeslm.messages import number
from bayeslm.numerics.centred import centred_rows
from bayeslm.numerics.linalg import Array, norms
from bayeslm.results.dataset import COEF, Variables
from bayeslm.results.result import Result, unpack
from bayeslm.results.rows import among_all, basis_of, fitted_rows, map_rows, other_rows, were_fitted
from bayeslm.results.sizes import check_each, checked_draws

_DRAWS, _ROWS = 4000, 2000


def diagnose(
    post: xr.Dataset, data: Input, *, weights: Input = None, prob: float = 0.95
) -> xr.Dataset:
    """Show how each fitted row sits in the model, and how much the model explains.

    Under the flat prior these are the classical measures. They are exact for any t posterior;
    for others the same formulas take the posterior's variances. A probit's are for the
    probability, and its R² is that of the latent response.

    Parameters
    ----------
    post : xarray.Dataset
        A result of anything but ``dynamic``, with all its terms.
    data : table or tuple
        The rows that it was fitted to; ``(X, y)`` for a model fitted to arrays.
    weights : array_like or str, optional
        The fit's weights, if they were not a column of `data`.
    prob : float
        The probability inside the interval for R².

    Returns
    -------
    xarray.Dataset
        For each row used, as in :func:`loo`: its posterior mean ``fitted``; ``residual``;
        ``studentised``, the residual with the row left out, over its standard error; ``leverage``,
        the weight of its own response in its fitted value; and ``influence``, Cook's distance.
        ``r2`` is the median of the means' variance over that plus the noise's, and ``r2_lower``
        to ``r2_upper`` its interval, from seeded draws.

    Examples
    --------
    >>> import bayeslm as blm
    >>> plant = blm.datasets.load("stackloss")
    >>> found = blm.diagnose(blm.fit("stack_loss ~ .", plant), plant)
    >>> int(found.influence.idxmax()), round(float(found.r2), 1)
    (20, 0.9)
    """
    return diagnosed(post, data, weights, number("prob", prob, 0, 1))


def diagnosed(post: xr.Dataset, data: Input, weights: Input, prob: float | None) -> xr.Dataset:
    """The same; with no ``prob``, without the draws that R² costs."""
    result = unpack(post)
    result.require("diagnose")
    result = result.whole("diagnose the fit", responses=False)
    rows = fitted_rows(result, data, weights)
    if not were_fitted(result, rows):
        raise other_rows(result)

    def work(one: Result, rows: Regression) -> Variables:
        own = rows.complete()  # a cell may not use every row
        variables = one.over(("obs", "response"), among_all(_measures(one, own), rows))
        if prob is None:
            return variables
        levels = np.quantile(_r2(one, own), [0.5, (1 - prob) / 2, (1 + prob) / 2], axis=0)
        return variables | one.over(
            ("response",), dict(zip(("r2", "r2_lower", "r2_upper"), levels, strict=True))
        )

    return result.labelled(result.one_by_one(work, rows), rows)


def _moments(result: Result, rows: Regression) -> Columns:
    """Each row's mean, the variance of that, and the variance of its noise."""
    posterior, basis = result.posterior, basis_of(result, rows)
    n, p = rows.X.shape
    unit = posterior.linear(np.zeros((1, p)), 0.0, np.ones(1)).variance
    if isinstance(posterior, Mixture) and not basis.by_node and unit.size == 1 and n > p**2:
        # Each node would take a pass over the rows, and one law has the same two moments.
        posterior = replace(posterior.collapsed(), coef=posterior.linear(None).estimate)

    def moments(posterior: Posterior, basis: Basis, Y: Array) -> Columns:
        mean = posterior.predict(basis, False)
        if result.kind.binary:
            noise = mean.estimate * (1 - mean.estimate)
        elif basis.by_node:
            assert isinstance(posterior, Mixture)
            noise = basis.noise.T @ (posterior.weight[:, None] * posterior.nodes.sigma_hat**2)
        else:
            noise = basis.noise[:, None] * unit
        return {"fitted": mean.estimate, "doubt": mean.variance, "noise": noise}

    return map_rows(moments, posterior, basis, rows)


def _measures(result: Result, rows: Regression) -> Columns:
    fitted, doubt, noise = _moments(result, rows).values()
    residual = rows.Y[:, result.response_places] - fitted
    df = result.read("df") if "df" in result.source.variables else np.inf
    if result.record.prior == "flat" and "moments" not in result.source and not result.kind.basis:
        _check_scatter(result, rows, residual, noise**0.5, df)
    spare = np.where(df > 1, 1 - 1 / df, np.nan)  # the share that is left without a row
    with np.errstate(divide="ignore", invalid="ignore"):  # a row may be fitted exactly
        leverage = (doubt / noise).clip(0, 1)
        inner = residual / np.sqrt(noise * np.where(leverage < 1 - 1e-10, 1 - leverage, np.nan))
        return {
            "fitted": fitted + rows.shift,
            "residual": residual,
            "studentised": inner * np.sqrt(spare / (1 - inner**2 / df).clip(0)),
            "leverage": leverage,
            "influence": inner**2 * leverage / (1 - leverage) / leverage.sum(0),
        }


def _check_scatter(
    result: Result, rows: Regression, residual: Array, scale: Array, df: Array | float
) -> None:
    """A flat fit keeps no fingerprint of its rows, but their residuals must give its sigma."""
    (n, p), q = rows.X.shape, residual.shape[1]
    if result.record.model == "linear" and df == n - p - q + 1 and scale.all():
        gap = abs(norms((residual / scale).T) - df**0.5) - 1e-3
        if (gap > 0).any():
            rounding = 1e-13 * abs(rows.X) @ abs(result.read("coef", COEF))
            if (gap > norms((rounding / scale).T)).any():
                raise other_rows(result)


def _r2(result: Result, rows: Regression) -> Array:
    """Draws (count, q). Rows count by their weights, so that the noise is sigma's."""
    rng, n = np.random.default_rng(0), len(rows.index)
    draws = checked_draws(result, (1, _DRAWS), rng)
    if result.kind.basis is None:  # a few rows then have the same scatter as all
        few = centred_rows(rows.X, np.zeros((n, 1)), rows.weights)[:, : rows.X.shape[1]]
        explained = (np.tensordot(few, draws.coef, (1, -2)) ** 2).sum(0) / max(n - 1, 1)
        noise = np.ones(1)
    else:
        rows = rows.take(np.sort(rng.permutation(n)[:_ROWS]))
        check_each(result, 3 * _DRAWS * rows.Y.size, "the draws of R²")
        mean, variance = draws.rows(basis_of(result, rows), rng)
        mean -= np.average(mean, -2, rows.w, keepdims=True)
        explained = rows.w @ mean**2 / max(len(rows.w) - 1, 1)
        noise = (variance * rows.w).mean(-1, keepdims=True)
    noise = noise * (draws.noise_root**2).sum(-1) * draws.error_variance
    return np.asarray((explained / (explained + noise))[0])
