"""A mixture of regressions: give each row a cluster, and update within each."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayeslm.conjugate.clusters import Clusters
from bayeslm.conjugate.draws import Draws
from bayeslm.conjugate.evidence import proper_prior
from bayeslm.conjugate.gibbs import Frame, Pilot
from bayeslm.conjugate.lines import MATCHED, Lines
from bayeslm.conjugate.marginals import Columns
from bayeslm.conjugate.posterior import Basis, Posterior
from bayeslm.conjugate.quadrature import weighted_quantiles
from bayeslm.conjugate.update import PriorRows
from bayeslm.data.read import read
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Missing, Request
from bayeslm.limits import MOST_CLUSTERS, check_entries
from bayeslm.messages import NoPosteriorError, whole_number
from bayeslm.models import sampled
from bayeslm.models.each import fit_each
from bayeslm.models.existence import checked_prior
from bayeslm.numerics.linalg import Array, log_det
from bayeslm.priors import Prior
from bayeslm.priors.earlier import as_prior
from bayeslm.results.dataset import COEF, DRAWS, Variables
from bayeslm.results.draws import noise_variables
from bayeslm.results.integrated import with_settings
from bayeslm.results.pack import Fitted
from bayeslm.results.result import Kind, Result, unpack
from bayeslm.results.rows import basis_of, map_rows, new_rows

_CLUSTER = ("cluster",)


def mixture(
    formula: Input,
    data: Input,
    k: int = 2,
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
    """Cluster the rows by the regression that they follow.

    A row's cluster does not depend on its predictors. To cluster by where the rows lie, make
    those columns responses, as in ``"a + b ~ 1"``. Choose `k` with :func:`~bayeslm.loo`.

    Parameters
    ----------
    formula, data, weights, missing, by, dim
        As for :func:`~bayeslm.fit`, with the data in memory.
    k : int
        The count of clusters, at most 20. Their shares are Dirichlet(1/2), so a spare one empties.
    prior : Prior or xarray.Dataset, optional
        A proper prior with no free setting, which each cluster has. The default takes its scales
        from two fits: least squares, and k regressions that share one noise. The clusters'
        lines lie about the first, give or take twice its residuals' sd. Their noise covariance
        has ``q + 2`` df, for q responses, and half the second's as its mean.
    draws : int
        The draws kept from each of four Gibbs chains.
    rng : int or numpy.random.Generator, optional
        A seed or a generator.
    progress : bool
        Show a bar once the work has taken three seconds.

    Returns
    -------
    xarray.Dataset
        Draws of ``coef``, ``sigma`` and ``share`` for each ``cluster``, relabelled to agree and
        numbered from the largest; ``r_hat`` and ``ess``; and ``membership``, each row's probability
        of each cluster. Poor mixing is warned of. Functions of the coefficients answer for each
        cluster, and those of rows for the whole mixture, or for a cluster that you select.

    Examples
    --------
    >>> import bayeslm as blm
    >>> penguins = blm.datasets.load("penguins").dropna()
    >>> post = blm.models.mixture("bill_length_mm + bill_depth_mm ~ 1", penguins, k=3, rng=0)
    >>> blm.summary(post).estimate.sel(response="bill_depth_mm").values.ravel().round()
    array([18., 15., 18.])
    """
    k, belief = whole_number("k", k, 1, MOST_CLUSTERS), as_prior(prior)
    generator = np.random.default_rng(rng)

    def fit_one(data: Regression) -> Fitted:
        data = data.complete()
        (n, p), q = data.X.shape, data.Y.shape[1]
        sweep = n * (sampled.CHAINS * k * (p + 2.0 * q + 4) + 2 * (p + q))
        check_entries(sweep, "a sweep", "use fewer rows or clusters")
        rows = checked_prior(data, belief)
        if prior is not None and (rows.propriety != "proper" or rows.scale):
            raise ValueError(
                "a cluster may be empty, so a mixture needs a proper prior with no free setting; "
                "leave prior= out, or give one such as NormalInverseGamma"
            )
        if prior is None and n < k * p + q:
            raise NoPosteriorError(
                f"too few rows. {k} clusters need {k * p + q}, and there are {n}"
            )
        frame = Frame.about(Pilot.of(data, rows), rows, n)
        lines = Lines(frame.change.T @ np.hstack([data.X, data.Y]).T * np.sqrt(data.w), p)
        starts, noise = lines.peaks(k, sampled.CHAINS)
        if prior is None:
            rows = _default_prior(frame.pilot, n, noise)
            frame = Frame.about(frame.pilot, rows, n)
        sweeps = lines.sweeps(frame, starts / sampled.DISPERSION, generator)
        size = k * (min(n, MATCHED) + 2 * k + 8 * (p + q) * q)  # with what relabelling takes
        gauge, share = lines.relabelled(*sampled.run(sweeps, draws, size, progress))
        step, root = lines.regressions(gauge)
        coef = frame.pilot.fit.coef + frame.pilot.fit.root @ step
        fitted = sampled.fitted_draws(data, rows, coef, root, np.empty(0), _CLUSTER, share=share)
        chances = _chances(
            Clusters.of(Draws(coef, root), share), Basis(data.X, data.variance), data
        )
        fitted.variables["membership"] = (("obs", *_CLUSTER), chances)
        table = [weighted_quantiles(each, np.ones(each.size)) for each in share.reshape(-1, k).T]
        fitted = fitted._replace(labels={"cluster": np.arange(k)})
        return with_settings(fitted, {"share": np.array(table)}, None, _CLUSTER)

    data = read(formula, data, Request(belief.precedent, weights, missing, by, dim))
    # R² has no meaning for one cluster.
    return fit_each(MIXTURE, data, fit_one, progress).drop_vars("response_sd")


def _default_prior(pilot: Pilot, n: int, noise: Array) -> PriorRows:
    """About least squares, for clusters whose noise has roughly this root."""
    coef, root, scatter = pilot.fit[:3]
    q = len(noise)
    narrowing = np.exp((log_det(noise) - log_det(scatter)) / q) * np.sqrt(n)
    return proper_prior(
        coef, np.linalg.inv(root) * narrowing / 2 / np.sqrt(n), noise.T / 2**0.5, q + 2.0
    )


def _chances(clusters: Posterior, basis: Basis, rows: Regression) -> Array:
    """Each row's probability (n, k) of each cluster."""

    def work(posterior: Posterior, basis: Basis, Y: Array) -> Columns:
        assert isinstance(posterior, Clusters)
        return {"membership": posterior.membership(basis, Y).mean((0, 1)).T}

    return map_rows(work, clusters, basis, rows)["membership"]


def membership(post: xr.Dataset, new: Input, *, weights: Input = None) -> xr.DataArray:
    """The probability that each of some new rows belongs to each cluster.

    Parameters
    ----------
    post : xarray.Dataset
        A whole result of :func:`mixture`.
    new : table or tuple
        Predictors and responses; ``(X, y)`` for a model fitted to arrays. A gap gives NaN.
    weights : array_like or str, optional
        The rows' precisions, as for :func:`~bayeslm.predict`.

    Returns
    -------
    xarray.DataArray
        Over ``obs`` and ``cluster``.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.models.mixture("y ~ 1", {"y": [1, 2, 3, 2, 1, 3, 21, 22, 23]}, rng=0)
    >>> blm.models.membership(post, {"y": [2, 22]}).values.round()
    array([[1., 0.],
           [0., 1.]])
    """
    result = unpack(post).whole("find the rows' clusters")
    if "cluster_coef" not in result.source:
        raise ValueError("membership needs a result of mixture, with all its clusters")
    rows = new_rows(result, new, weights, observed=True)

    def work(one: Result, rows: Regression) -> Variables:
        chances = _chances(one.posterior, basis_of(one, rows), rows)
        return {"membership": (("obs", *_CLUSTER), chances)}

    return result.labelled(result.each(work, rows), rows, cluster=post.cluster.values)["membership"]


def _together(post: xr.Dataset) -> xr.Dataset:
    """With ``coef`` for the mean response, so that the clusters are no longer a batch."""
    if "cluster" not in post.coef.dims:
        return post
    if (abs(post.share.sum("cluster", skipna=False) - 1) > 1e-5).any():
        raise ValueError("this mixture lacks some of its clusters; keep them all, or select one")
    mean = (post.coef * post.share).sum("cluster", skipna=False)
    return post.assign(cluster_coef=post.coef, coef=mean).drop_vars("design_id", errors="ignore")


def _read(result: Result) -> Draws:
    if "cluster_coef" not in result.source:
        return sampled.read_draws(result)
    each = sampled.read_draws(result, "cluster_coef", _CLUSTER)
    return Clusters.of(each, result.read("share", DRAWS + _CLUSTER))


def _parameters(result: Result) -> Variables:
    """Each cluster's own, for every draw."""
    law = result.posterior
    if not isinstance(law, Clusters):
        return {"share": ((), result.read("share", DRAWS).ravel())}
    each = replace(
        law.each, noise_root=law.each.noise_root.reshape(-1, *law.each.noise_root.shape[2:])
    )
    return noise_variables(each.noise_root, _CLUSTER, "response" in result.source.dims) | {
        "coef": (_CLUSTER + COEF, each.coef.reshape(-1, *each.coef.shape[2:])),
        "share": (_CLUSTER, law.share.reshape(law.components, -1)),
    }


_SEVERAL = "its rows follow several lines, so none has one residual; use plot.clusters, or loo"
MIXTURE = Kind(
    "mixture",
    _read,
    settings=_parameters,
    together=_together,
    refuses=sampled.REFUSALS | dict.fromkeys(["diagnose", "plot.residuals"], _SEVERAL),
)
