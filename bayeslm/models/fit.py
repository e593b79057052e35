"""Linear regression: the conjugate update, and nothing more."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import xarray as xr

from bayeslm.conjugate.evidence import log_evidence
from bayeslm.conjugate.path import anchored, grid_for
from bayeslm.conjugate.update import PriorRows
from bayeslm.data.chunks import read_chunks
from bayeslm.data.grid import Grid
from bayeslm.data.lazy import is_lazy, lazily
from bayeslm.data.read import admitted, read, read_unchecked
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Missing, Precedent, Request
from bayeslm.data.sources import in_chunks
from bayeslm.formula.parse import is_multilevel
from bayeslm.limits import check_entries
from bayeslm.messages import warn
from bayeslm.models.each import fit_each
from bayeslm.models.existence import checked_update, noiseless_notes
from bayeslm.models.horseshoe import fit_horseshoe
from bayeslm.models.left_out import leave_one_out
from bayeslm.models.multilevel.model import fit_multilevel
from bayeslm.models.wide import are_many_wide, fit_wide
from bayeslm.numerics.gram import NotFiniteError
from bayeslm.priors import Horseshoe, Prior
from bayeslm.priors.earlier import Earlier, as_prior, remembered
from bayeslm.results.integrated import fitted_path, read_posterior
from bayeslm.results.pack import (
    Fitted,
    conjugate_variables,
    evidence_variables,
    fingerprint,
    pack,
    scalars,
)
from bayeslm.results.result import Kind


def fit(
    formula: Input,
    data: Input,
    *,
    prior: Prior | xr.Dataset | None = None,
    weights: Input = None,
    noise: str | None = None,
    se: Input = None,
    missing: Missing = "drop",
    by: Input = None,
    dim: str | None = None,
    draws: int = 1000,
    rng: int | np.random.Generator | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Find the exact posterior of a linear regression.

    Call it as ``fit(formula, data)`` or as ``fit(X, y)``.

    Parameters
    ----------
    formula : str or array_like
        A formula such as ``"y ~ x + group"``, or ``"y1 + y2 ~ x"`` for several
        responses. It may have group effects, as in ``(1 + x | g)``, ``(1 + x || g)`` or
        ``(1 | a/b)``, and smooths, as in ``s(x)`` or ``s(x, k=30, by=g, cyclic=True)``; see
        :func:`effects` and :func:`settings`.
        Or the design matrix ``X``, used as given: no intercept is added.
        It may be a Dask array, or have leading axes that hold many regressions.
        DataArrays are matched by their dims' names and labels, which the result keeps.
    data : table or array_like
        A pandas, polars or Arrow frame, a dict of columns or an xarray Dataset. Or
        an iterable of such tables, or a Dask frame, to fit in constant memory. Or
        the response ``y``, with a column for each response if there are several.
    prior : Prior or xarray.Dataset, optional
        :class:`Flat` by default. An earlier posterior is updated with the new rows,
        and its levels, knots, centring and column of weights are reused; a new group
        starts from the prior that the others began with. ``n_obs`` then counts the new
        rows, and ``log_evidence`` is theirs given the old ones.
    weights : array_like or str, optional
        Each row's precision, as values or as a column's name: a row of weight ``w``
        has noise variance ``sigma**2 / w``. Rows of weight zero are left out.
    noise : str, optional
        Terms in which the log of the noise's sd is linear, as in ``"~ arm"`` or ``"~ log(x)"``.
    se : array_like or str, optional
        Each row's known standard error, as in a meta-analysis; sigma is then 1. With `noise`,
        even ``"~ 1"``, they are known only up to the factor that it describes.
    missing : {"drop", "raise"}
        Leave out rows with a missing value and warn, or raise an error.
    by : str, list of str or array_like, optional
        Fit one regression for each group: a column's name, several names, or a label
        for each row. Levels, knots and centring come from all the groups together.
    dim : str, optional
        For a Dataset, fit one regression along this dim in every cell of the others.
        If Dask holds the data, the result is lazy and nothing is warned of.
    draws : int
        Under :class:`Horseshoe`, which alone is sampled, the draws kept from each of four chains.
    rng : int or numpy.random.Generator, optional
        A seed or a generator for those.
    progress : bool, optional
        Show a bar once the work has taken three seconds. By default one is shown while
        sampling or integrating over groups, smooths or noise, and none while reading chunks.

    Returns
    -------
    xarray.Dataset
        ``coef`` and ``se`` over ``term`` (and ``response``), ``sigma_hat``, ``df``,
        ``n_obs``, ``n_dropped``, ``log_evidence`` under a proper prior, and what the
        other functions read: ``coef_root``, ``noise_root`` and ``design``.
        If the model or prior has free settings, the posterior is a mixture over them:
        ``coef`` is the mean, ``se`` the sd, and ``integration_error`` the integral's error.
        Among many regressions, one that has no posterior is NaN and is warned of.

    Raises
    ------
    ValueError
        If no posterior exists, or the input is ambiguous. The message says why.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.fit("foodexp ~ income", blm.datasets.load("engel"))
    >>> round(float(post.coef.sel(term="income")), 3)
    0.485
    """
    prior = as_prior(prior)
    if noise is not None or se is not None or isinstance(formula, str) and is_multilevel(formula):
        request = Request(Precedent(), weights, missing, by, dim, multilevel=True)
        return fit_multilevel(formula, data, prior, request, noise, se, progress is not False)
    request = Request(prior.precedent, weights, missing, by, dim)
    if isinstance(prior, Horseshoe):
        rows, generator = read(formula, data, request), np.random.default_rng(rng)
        return fit_horseshoe(rows, prior, draws, generator, progress is not False)
    if dim is not None and is_lazy(data):
        return _fit_lazily(Grid.open(formula, data, request), prior, request)
    if dim is None and in_chunks(formula, data):
        return _result(read_chunks(formula, data, request, bool(progress)), prior)
    # Looking for NaN first would cost a third as much as the fit.
    with suppress(NotFiniteError):
        unchecked = read_unchecked(formula, data, request)
        if unchecked and not are_many_wide(unchecked, prior):
            return _result(unchecked, prior)
    return _result(read(formula, data, replace(request, sparse="if large")), prior)


def fit_linear(data: Regression, prior: Prior) -> Fitted:
    """The posterior of each regression, all at once, with any free scale integrated out."""
    if wide := fit_wide(data, prior):
        return remembered(prior, PriorRows(None, -1), data, wide)
    rows = prior.rows(data)
    batch = data.batch.dims
    if rows.scale and batch:
        k = len(data.design.terms) + len(data.design.responses)
        count = data.n_obs.size * (10.0 * len(grid_for(rows.scale)) + 14 * k**2)
        advice = "give its value, or take fewer regressions at once, as Dask's chunks do"
        check_entries(count, f"integrating over the {rows.scale.name}", advice)
    law, R, notes = checked_update(data, rows)
    if rows.scale is None:
        fitted = Fitted(
            conjugate_variables(law, batch) | scalars(rows.given, batch), rows.propriety
        )
        log_integral = np.zeros(())
    else:
        rows, R, path, line = anchored(data, rows, law, R)
        fitted = fitted_path(path.moved(line.median), line, rows.propriety, batch)
        log_integral = line.log_integral
        notes += noiseless_notes(data, line)
    if rows.log_volume is not None:
        with np.errstate(divide="ignore", invalid="ignore"):  # in cells that are void
            evidence = log_evidence(R, rows, data.n_obs, data.tally.log_det_weights) + log_integral
        fitted.variables.update(
            evidence_variables(data, np.where(np.isnan(law.df), np.nan, evidence))
        )
    elif rows.rows is not None:  # with no prior rows at all, the posterior is its own fingerprint
        fitted.variables.update(fingerprint(data))
    return remembered(prior, rows, data, fitted._replace(notes=notes))


def _result(data: Regression, prior: Prior) -> xr.Dataset:
    if are_many_wide(data, prior):
        return fit_each(LINEAR, data, lambda one: fit_linear(one, prior))
    fitted = fit_linear(data, prior)
    warn(*fitted.notes, *data.notes)
    return pack(LINEAR, data, fitted)


def _fit_lazily(grid: Grid, prior: Prior, request: Request) -> xr.Dataset:
    def regressions(block: xr.Dataset, missing: Missing) -> Regression:
        return admitted(grid._replace(data=block).read(), replace(request, missing=missing))

    def work(block: xr.Dataset, missing: Missing) -> xr.Dataset:
        data = regressions(block, missing)
        return pack(LINEAR, data, fit_linear(data, prior))

    if not grid.batch or not is_lazy(grid.data):  # or only the variables that it does not use are
        return _result(regressions(grid.data.compute(), request.missing), prior)
    # A block finds its part of an earlier posterior by label, so bare dims get some for a while.
    numbered = {}
    if isinstance(prior, Earlier):
        before, now = prior.result.source, grid.data
        bare = [d for d in grid.batch if d not in now.coords and d not in before.coords]
        numbered = {d: np.arange(now.sizes[d]) for d in bare if before.sizes.get(d) == now.sizes[d]}
        prior = as_prior(before.assign_coords(numbered))
    data = grid.data.assign_coords(numbered)
    return lazily(data, grid.batch, str(request.dim), work, request.missing).drop_vars(numbered)


LINEAR = Kind("linear", read_posterior, leave_one_out=leave_one_out, batched=True, sparse=True)
