"""Fitting a regression with group effects, smooths or a model of its noise."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from bayeslm.conjugate.blocks import on_levels
from bayeslm.conjugate.integrate import Integral, integrate
from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.marginals import Columns
from bayeslm.conjugate.mixture import Mixture
from bayeslm.data.columns import read_column
from bayeslm.data.read import read
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Request
from bayeslm.data.sources import in_chunks
from bayeslm.data.table import as_vector
from bayeslm.formula.columns import numbers
from bayeslm.messages import NoPosteriorError, shown, ticker
from bayeslm.models.each import fit_each, one_response
from bayeslm.models.existence import checked_update, refuse_exact_fit
from bayeslm.models.multilevel import rows
from bayeslm.models.multilevel.family import CERTAIN, Multilevel, check_memory
from bayeslm.models.multilevel.parts import Parts, standardised
from bayeslm.models.multilevel.stored import NOISE_DRAWS, Stored
from bayeslm.numerics.linalg import Array
from bayeslm.priors import Informative, Prior
from bayeslm.priors.earlier import Earlier
from bayeslm.results.integrated import fitted_integral, read_posterior
from bayeslm.results.pack import Fitted, evidence_variables, fingerprint
from bayeslm.results.result import Kind, Result
from bayeslm.results.rows import map_rows, other_rows

_SUCH = "a model with group effects, smooths, noise= or se="


def fit_multilevel(
    formula: Input,
    table: Input,
    prior: Prior,
    request: Request,
    noise: Input,
    se: Input,
    progress: bool,
) -> xr.Dataset:
    """The result of ``fit`` for such a model."""
    if isinstance(prior, Earlier):
        raise ValueError(
            f"{_SUCH} cannot update an earlier posterior. Fit all the rows together, or state "
            "what you know with Informative"
        )
    if request.dim is None and in_chunks(formula, table):
        raise ValueError(f"{_SUCH} needs its rows in memory; join the chunks, or call .compute()")
    if noise is not None and not (isinstance(noise, str) and isinstance(formula, str)):
        raise TypeError("noise= is text such as '~ arm', and goes with a formula and a table")
    request = _with_errors(replace(request, noise=noise), se, isinstance(formula, str))
    data = read(formula, table, request).with_errors(request.se)
    one_response(data, _SUCH)
    parts = Parts.of(data.design)
    known = se is not None and data.design.noise is None
    if known and isinstance(prior, Informative):
        prior = replace(prior, sigma=1)  # so that its sds mean what they say
    options = {"se": request.se, "known": known} if se is not None else {}

    def fit_one(data: Regression) -> Fitted:
        return _fit(parts, data.complete(), prior, known, progress)._replace(options=options)

    return fit_each(MULTILEVEL, data, fit_one, progress)


def _with_errors(request: Request, se: Input, tabled: bool) -> Request:
    """Standard errors are read as a column if they are named, and else become the weights."""
    if se is None or isinstance(se, str) and tabled:
        return replace(request, se=se)
    if isinstance(se, str) or request.weights is not None:
        raise ValueError(
            "give se= as a column's name with a formula; or as values, and then without weights="
        )
    if np.ndim(se) == 1 and not isinstance(se, xr.DataArray):
        values = numbers(read_column(pd.Series(as_vector(se)), "se"), "se")
        se = pd.Series(values, se.index) if isinstance(se, pd.Series) else values
    elif not isinstance(se, xr.DataArray):
        se = np.ma.asarray(se, float).filled(np.nan)
    if (bad := np.asarray((se <= 0) | (se == np.inf))).any():
        raise ValueError(
            f"standard errors must be positive and finite, but one is {np.asarray(se)[bad][0]:g}"
        )
    return replace(request, weights=se**-2.0)


def _fit(parts: Parts, data: Regression, prior: Prior, known: bool, progress: bool) -> Fitted:
    check_memory(parts, data)
    prior_rows = prior.rows(data)
    plain, R, _ = checked_update(data, prior_rows)
    if not known:
        refuse_exact_fit(data, R)
    model = Multilevel(parts, data, plain, known)
    if prior_rows.rows is None:
        _refuse_spanned(model)
    family = model.family()
    with ticker(None, "step", progress) as tick:
        integral = integrate(family, prior_rows, tick)
    _refuse_noiseless(model.parts, integral, family.bounds)

    z = integral.z
    differ = parts.noise and (parts.groupings or parts.smooths)
    sums = [own for _, some in model.batches(z) for own in some.apart()] if differ else [model.sums]
    evidence = None if prior_rows.log_volume is None else integral.log_evidence
    variables = evidence_variables(data, evidence) or fingerprint(data)
    variables |= Stored(model.parts, z, sums, model.undo).variables()
    variables["input_moments"] = (("input_axis",), _input_moments(data))
    if parts.noise and integral.draws:
        drawn, sigma = integral.draws()
        logs = np.column_stack([np.log(sigma), model.parts.split(drawn)[-1]])
        variables["noise_draws"] = (NOISE_DRAWS, logs)
    # With sigma known only the intercept is flat, so other evidences have another constant.
    propriety = "flat intercept" if known and prior_rows.partial else prior_rows.propriety
    fitted = fitted_integral(integral, propriety, variables)
    if known:
        for name in {"df", "node_df", "noise_root", "node_noise_root"} & fitted.variables.keys():
            dims, values = fitted.variables[name]
            fitted.variables[name] = (dims, np.full_like(values, np.inf if "df" in name else 1))
    return fitted


def _refuse_spanned(model: Multilevel) -> None:
    """Refuse group effects that flat terms could make up, as the data say nothing of their sd."""
    data, E = model.data, model.columns.E[:, :-1]
    for grouping in model.parts.groupings:
        if grouping.count <= E.shape[1]:
            level = grouping.learnt(data.inputs, data.w)[1]
            columns = standardised(data.inputs, grouping.terms, grouping.frame)
            for term, v in zip(grouping.terms, columns, strict=True):
                loads = on_levels(level, (data.w * v)[None], grouping.count).T @ E
                if np.sum(loads**2) > (1 - 1e-6) * len(v):  # E is orthonormal
                    raise NoPosteriorError(
                        f"the population's terms already give each level of {shown(grouping.name)} "
                        f"its own {term}, so the data cannot separate its group effects from "
                        "those. Leave out one or the other"
                    )


def _refuse_noiseless(parts: Parts, integral: Integral, bounds: Array) -> None:
    """Refuse a posterior that has run to where the noise vanishes."""
    *own, _, slopes = parts.split((integral.mixture.weight @ integral.z / bounds[1])[None])
    for grouping, share in zip(parts.groupings, own, strict=True):
        if share[0, : len(grouping.terms)].max() > 0.9:
            raise NoPosteriorError(
                f"within the levels of {shown(grouping.name)} the response is fitted exactly, so "
                "there is no noise to tell from their effects. Keep one row for each level"
            )
    for name, share in zip(parts.noise, slopes[0], strict=True):
        if abs(share) > 0.9:
            raise NoPosteriorError(
                f"at one end of the noise's term {shown(name)} the response is fitted exactly, so "
                "the noise there has no size. Merge such levels, or leave the term out"
            )


def _input_moments(data: Regression, size: bool = False) -> Array:
    """By which loo knows the rows' groups, and what else X does not show."""
    cut = abs if size else np.asarray
    return np.array([cut(data.inputs[name]) @ cut(data.Y[:, 0]) for name in sorted(data.inputs)])


def _read(result: Result) -> Conjugate | Mixture:
    posterior = read_posterior(result)
    if not result.record.options.get("known"):
        return posterior
    mixture = Mixture.of(posterior)
    law = mixture.nodes
    law = replace(law, noise_root=law.noise_root * CERTAIN**0.5, df=np.full_like(law.df, CERTAIN))
    return replace(mixture, nodes=law) if posterior is mixture else law[0]


def _leave_one_out(result: Result, data: Regression) -> Columns:
    """Exact at each node, since given the effects the rows are independent."""
    fitted, own = result.read("input_moments", ("input_axis",)), _input_moments(data)
    if own.shape != fitted.shape or (abs(own - fitted) > 1e-10 * _input_moments(data, True)).any():
        raise other_rows(result)
    mixture = Mixture.of(result.posterior)
    return map_rows(Mixture.leave_one_out, mixture, rows.basis(result, data), data)


MULTILEVEL = Kind(
    "multilevel",
    _read,
    rows.basis,
    rows.read_rows,
    _leave_one_out,
    noise=rows.noise_at,
    mixed=rows.basis,
    basis_at=rows.basis_at,
    refuses={
        "prior=": "its coefficients leave out its groups, smooths and noise. Fit all the rows "
        "together"
    },
)
