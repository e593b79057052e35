"""The table of coefficients."""

import numpy as np
import xarray as xr

from bayeslm.conjugate.marginals import Columns, Marginals, Sampled
from bayeslm.messages import listing, number
from bayeslm.results.cellwise import cellwise
from bayeslm.results.dataset import COEF, DRAWS, Variables
from bayeslm.results.result import Result, unpack
from bayeslm.results.sizes import check_each, summary_size


@cellwise
def summary(post: xr.Dataset | xr.DataArray, *, prob: float = 0.95) -> xr.Dataset:
    """Summarise each coefficient's posterior.

    Parameters
    ----------
    post : xarray.Dataset or xarray.DataArray
        A posterior, or any selection of its terms and responses; or the result of
        :func:`average` or of a model in :mod:`~bayeslm.models`. Where the law is not a t,
        ``se`` is its sd, and sampled models add ``r_hat`` and ``ess``.
        Or any array over ``chain`` and ``draw``, such as a ratio of the coefficients that
        :func:`sample` gives. Where a few draws swamp the rest, as a ratio's may, ``estimate``
        is their median and ``se`` the scale of their interval.
    prob : float
        The probability inside the equal-tailed credible interval.

    Returns
    -------
    xarray.Dataset
        Over ``term``: the centre ``estimate``; the t law's scale ``se``, which under
        the flat prior is the classical standard error; the standard deviation ``sd``,
        infinite if ``df <= 2`` and NaN if ``df <= 1``; the interval ``lower`` to
        ``upper``, which holds ``interval_pct`` percent; and ``prob_positive``.
        They are lazy if Dask holds a grid's posterior.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.fit("foodexp ~ income", blm.datasets.load("engel"))
    >>> blm.summary(post, prob=0.9).to_dataframe()[["estimate", "lower", "upper"]].round(2)
               estimate   lower   upper
    term
    Intercept    147.48  121.12  173.83
    income         0.49    0.46    0.51
    """
    prob = number("prob", prob, 0, 1)
    if isinstance(post, xr.DataArray):
        return _of_draws(post, prob)
    if isinstance(post, xr.Dataset) and "draw" in post.dims and "design" not in post:
        raise ValueError(
            "this is not a bayeslm posterior, but draws; summarise one array of them, such as "
            "draws.coef"
        )
    result = unpack(post)

    def work(one: Result) -> Variables:
        check_each(one, len(one.terms) * summary_size(one), "the summary")
        return one.over(COEF, tabulate(one.posterior.linear(None), prob))

    variables = result.each(work)
    if "r_hat" in post.variables:
        variables |= result.over(COEF, {n: result.read(n, COEF).copy() for n in ("r_hat", "ess")})
    return result.labelled(variables, prob=prob)


def _of_draws(draws: xr.DataArray, prob: float) -> xr.Dataset:
    if not (over := [dim for dim in DRAWS if dim in draws.dims]) or "draw" not in over:
        raise ValueError(
            f"summary takes a posterior, or an array over chain and draw; got one over "
            f"{listing(draws.dims)}"
        )
    ordered = draws.transpose(..., *over)
    kept = ordered.isel(dict.fromkeys(over, 0), drop=True)
    values = np.asarray(ordered, float).reshape(*kept.shape, -1)
    with np.errstate(invalid="ignore"):  # some may be infinite
        columns = tabulate(Sampled(values), prob)
        lower, median, upper = np.quantile(values, [0.025, 0.5, 0.975], axis=-1)
    scale = (upper - lower) / 3.92
    wild = (scale > 0) & ~(columns["sd"] < 2 * scale)
    columns["estimate"] = np.where(wild, median, columns["estimate"])
    columns["se"] = np.where(wild, scale, columns["se"])
    columns["prob_positive"] = np.where(np.isnan(median), np.nan, columns["prob_positive"])
    coords = {**kept.coords, "interval_pct": round(100 * prob, 10)}
    return xr.Dataset({name: (kept.dims, a) for name, a in columns.items()}, coords)


def tabulate(marginals: Marginals, prob: float) -> Columns:
    """The columns of a summary."""
    return marginals.describe(prob) | {"prob_positive": marginals.prob_positive()}
