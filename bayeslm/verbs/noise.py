"""The posterior of the noise."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayeslm.conjugate.marginals import Columns
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input
from bayeslm.messages import number
from bayeslm.results.cellwise import cellwise
from bayeslm.results.dataset import Variables
from bayeslm.results.result import Result, unpack
from bayeslm.results.rows import new_rows, row_dims


@cellwise
def noise(post: xr.Dataset, new: Input = None, *, prob: float = 0.95) -> xr.Dataset:
    """Summarise the posterior of the noise's standard deviation, sigma.

    Parameters
    ----------
    post : xarray.Dataset
        Any result, or a selection of its terms and responses. For ``robust`` sigma is the
        errors' scale, and for ``arma`` the shocks' standard deviation.
    new : table, optional
        Rows at which to give sigma, for an observation of weight 1. They need only the columns
        of the fit's ``noise=``. Without them, such a model's sigma is that at the mean of
        its noise's terms.
    prob : float
        The probability inside the equal-tailed credible interval.

    Returns
    -------
    xarray.Dataset
        For each response's sigma: ``estimate``, which is ``sigma_hat``; the posterior mean
        ``expected``; and the interval ``lower`` to ``upper``. At the estimate the precision is
        its posterior mean, unless a slight chance of no noise would decide that. With several
        responses also ``noise_cov`` and ``noise_precision``, the means of the noise
        covariance and of its inverse, over ``response`` and ``response2``.
        They are lazy if Dask holds a grid's posterior.

    Examples
    --------
    >>> import bayeslm as blm
    >>> sigma = blm.noise(blm.fit("foodexp ~ income", blm.datasets.load("engel")))
    >>> [round(float(sigma[name])) for name in ("lower", "estimate", "upper")]
    [105, 114, 126]
    """
    prob = number("prob", prob, 0, 1)
    result = unpack(post)
    result.require("noise")
    if new is not None:
        return _at_rows(result.latest(), new, prob)

    def work(one: Result) -> Variables:
        variables = one.over(("response",), one.posterior.noise(prob))
        if "response" in post.dims:
            covariance, precision = one.posterior.noise_moments()
            moments = {"noise_cov": covariance, "noise_precision": precision}
            variables |= one.over(("response", "response2"), moments)
        return variables

    return result.labelled(result.each(work))


def _at_rows(result: Result, new: Input, prob: float) -> xr.Dataset:
    design = result.record.design
    if design.formula is not None:  # the mean's columns are not needed
        design = replace(design, formula="_ ~ 1", terms=["Intercept"], dot=[])
    rows = new_rows(result, new, weighted=False, design=design if design.formula else None)

    def work(one: Result, rows: Regression) -> Variables:
        if one.kind.noise and design.noise and len(design.parsed.noise) > 1:
            columns = one.kind.noise(one, rows, prob)
        else:
            columns = _scaled(one.posterior.noise(prob), rows)
        return {name: ((*row_dims(one, rows), "response"), a) for name, a in columns.items()}

    return result.labelled(result.each(work, rows), rows)


def _scaled(sigma: Columns, rows: Regression) -> Columns:
    """Each regression's sigma (..., q), for each of the rows (..., n, q)."""
    scale = np.sqrt(rows.variance)[..., None]
    if rows.cell is None:
        return {name: a[..., None, :] * scale for name, a in sigma.items()}
    own = rows.cell.clip(0)
    return {name: a.reshape(-1, a.shape[-1])[own] * scale for name, a in sigma.items()}
