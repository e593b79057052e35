"""The coefficients' joint law: covariance, density and credible regions."""

import math
from collections.abc import Sequence

import numpy as np
import xarray as xr

from bayeslm.conjugate.mixture import Mixture
from bayeslm.data.arguments import lined_up, positions
from bayeslm.data.request import Input
from bayeslm.messages import listing, number
from bayeslm.numerics.linalg import Array
from bayeslm.numerics.threads import BLOCK, blocks, in_threads
from bayeslm.results.dataset import COEF, Variables
from bayeslm.results.result import Result, unpack
from bayeslm.results.sizes import check_each, check_ellipsoid, summary_size


def covariance(post: xr.Dataset) -> xr.DataArray:
    """The posterior covariance of the coefficients.

    This is ``df / (df - 2)`` times the classical covariance under the flat prior. It
    is infinite if ``df <= 2``, and NaN if ``df <= 1``.

    Parameters
    ----------
    post : xarray.Dataset
        Any result, or a selection of its terms and responses.

    Returns
    -------
    xarray.DataArray
        Over ``term`` and ``term2``; with several responses, over ``term``,
        ``response``, ``term2`` and ``response2``.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.fit("foodexp ~ income", blm.datasets.load("engel"))
    >>> round(float(blm.covariance(post).sel(term="Intercept", term2="income")), 3)
    -0.205
    """
    result = unpack(post)
    p, q = len(result.terms), len(result.responses)

    def work(one: Result) -> Variables:
        copies = 4 if isinstance(one.posterior, Mixture) else 2
        check_each(one, copies * (p * q) ** 2 + p * summary_size(one) / 2, "the covariance")
        return one.over((*COEF, "term2", "response2"), {"covariance": one.posterior.covariance()})

    return result.labelled(result.each(work))["covariance"]


def logpdf(post: xr.Dataset, coef: Input) -> xr.DataArray:
    """The log posterior density of the coefficients, with the noise integrated out.

    Parameters
    ----------
    post : xarray.Dataset
        A result that is neither sampled nor an average. A selection of terms or responses
        gives their marginal density.
    coef : array_like
        Values shaped like ``post.coef``, aligned by label if they have labels. Further
        dims, such as those of :func:`sample`'s draws, hold several points.

    Returns
    -------
    xarray.DataArray
        One value a point.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.fit("y ~ x", {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]})
    >>> round(float(blm.logpdf(post, {"Intercept": 0, "x": 1})), 3)
    -0.851
    """
    result = unpack(post)
    points = _points(result, coef)
    outer = [dim for dim in points.dims if dim not in (*result.batch.dims, *COEF)]

    count, p = math.prod(points.sizes[dim] for dim in outer), len(result.terms)
    check_each(result, (3 * p * len(result.responses) + 2) * count, "the densities", "points")

    def work(one: Result) -> Variables:
        if isinstance(one.posterior, Mixture):
            check_each(one, 4 * one.posterior.components * p**2, "the density at every node")
        dims = (*outer, *one.batch.dims)
        own = points.variable.isel(one.place, missing_dims="ignore").set_dims((*dims, *COEF))
        return {"log_density": (dims, one.posterior.log_density(own.values))}

    density = result.labelled(result.each(work))["log_density"].transpose(*outer, ...)
    own = {name: c for name, c in points.coords.items() if c.dims and set(c.dims) <= set(outer)}
    return density.assign_coords(own)


def _points(result: Result, coef: Input) -> xr.DataArray:
    """``coef`` with the dims term and response, in the posterior's order."""
    labels = {"term": list(result.terms), "response": list(result.responses)}
    dims = [dim for dim in COEF if dim in result.source.dims]
    if not isinstance(coef, xr.DataArray):
        values = lined_up(coef, "coef", *((str(dim), labels[str(dim)]) for dim in dims))
        count = values.ndim - len(dims)
        cells = result.batch.dims if count >= len(result.batch.dims) else ()
        outer = ["point", *(f"point{i}" for i in range(2, count + 1))][: count - len(cells)]
        if count < 0:
            raise ValueError(f"coef has shape {values.shape}; it needs the axes {listing(dims)}")
        coef = xr.DataArray(values, dims=(*outer, *cells, *dims))
    for dim in (*result.batch.dims, *COEF):
        wanted = labels.get(str(dim)) or result.source.get_index(dim)
        if dim in coef.indexes:
            # By position, since sel takes boolean labels for a mask.
            places = coef.indexes[dim].get_indexer_for(wanted)
            if (places < 0).any():
                lacking = [label for label in wanted if label not in coef.indexes[dim]]
                raise ValueError(f"coef gives no value for the {dim} {listing(lacking)}")
            coef = coef.isel({dim: places})
        if coef.sizes.get(dim, len(wanted) if dim in result.batch.dims else 1) != len(wanted):
            raise ValueError(f"coef needs a value for each {dim} in {listing(wanted)}")
    points: xr.DataArray = coef
    return points


def region(
    post: xr.Dataset, terms: Sequence[str] | str | None = None, *, prob: float = 0.95
) -> xr.Dataset:
    """An ellipsoid that holds some coefficients jointly.

    It is the set of ``b`` with ``(b - centre)' shape^-1 (b - centre) <= radius**2``.
    With several responses there is one region for each. For a t law it is the smallest
    region of its probability. For any other it takes the shape of the covariance,
    and holds that share of draws.

    Parameters
    ----------
    post : xarray.Dataset
        Any result, or a selection that keeps the terms used.
    terms : sequence of str, optional
        The terms, by default all. A factor's or an interaction's name stands for all its columns.
    prob : float
        The probability inside the region.

    Returns
    -------
    xarray.Dataset
        ``centre``, ``shape`` (a t law's scale matrix), ``radius``, and the semi-axes
        ``axes`` over ``term`` and ``axis``, longest first. The boundary is
        ``centre + axes @ u`` for unit vectors ``u``.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.fit("stack_loss ~ .", blm.datasets.load("stackloss"))
    >>> round(float(blm.region(post, ["air_flow", "water_temp"]).radius), 2)
    2.68
    """
    prob = number("prob", prob, 0, 1)
    result = unpack(post)
    names = result.terms if terms is None else result.columns_of(terms)
    picks = np.equal.outer(positions(names, result.terms, "terms"), range(len(result.terms)))

    def work(one: Result) -> Variables:
        check_ellipsoid(one, len(names))
        centre, root, radius = one.posterior.combine(picks.astype(float)).ellipsoid(prob)
        axes = _semi_axes(root) * radius[..., None, None, None]
        return {
            **one.over(COEF, {"centre": centre}),
            **one.over(("response", "term", "term2"), {"shape": root @ root.mT}),
            **one.over((), {"radius": radius}),
            **one.over(("response", "term", "axis"), {"axes": axes}),
        }

    return result.labelled(result.each(work), prob=prob, term=names)


def _semi_axes(root: Array) -> Array:
    """Those of the ellipsoids ``root @ u``, as columns, longest first."""
    flat = np.nan_to_num(root).reshape(-1, *root.shape[-2:])

    def of_part(part: slice) -> Array:
        directions, lengths, _ = np.linalg.svd(flat[part], full_matrices=False)
        # A direction's sign is arbitrary; fix it, so that results repeat on any machine.
        directions *= np.where(directions[:, :1] < 0, -1, 1)
        return np.asarray(directions * lengths[:, None])

    axes = np.concatenate(in_threads(of_part, blocks(len(flat), BLOCK // max(flat[:1].size, 1))))
    return axes.reshape(*root.shape[:-1], axes.shape[-1])
