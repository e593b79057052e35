"""A scikit-learn estimator. It needs the ``sklearn`` extra, and is imported only when asked for."""

from contextlib import suppress
from dataclasses import is_dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayeslm.data.read import read
from bayeslm.data.regression import Regression, Tally, tally
from bayeslm.data.request import Input, Request
from bayeslm.limits import check_entries
from bayeslm.messages import NoPosteriorError, warn
from bayeslm.models.fit import LINEAR, fit, fit_linear
from bayeslm.numerics.linalg import Array
from bayeslm.priors import Flat, Prior, Ridge
from bayeslm.priors.earlier import as_prior
from bayeslm.results.pack import pack
from bayeslm.verbs.predict import predict

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        'bayeslm.sklearn needs scikit-learn; run pip install "scikit-learn>=1.7"'
    ) from error

__all__ = ["Regressor"]


class Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Bayesian linear regression with an intercept, for pipelines and searches.

    Parameters
    ----------
    prior : Prior or xarray.Dataset, optional
        As for :func:`~bayeslm.fit`; a search can set its fields, as in ``prior__penalty``. By
        default it is :class:`~bayeslm.Flat`, which gives least squares. Where that has no
        posterior, as with a dummy for every level or more columns than rows, the default is
        ``Ridge(penalty=1)``, which shrinks little. To shrink as the data say, give ``Ridge()``.
        A given prior is never replaced.

    Attributes
    ----------
    coef_
        The slopes' centre, as an array with a first axis for the responses if ``y`` has columns.
    intercept_
        The intercept's centre, likewise.
    posterior_
        A Dataset, for the package's other functions. Its terms are ``Intercept`` and the
        features' names, or ``x0``, ``x1``, .... Under the default or ``Ridge`` a constant feature
        is left out of it, and is zero in ``coef_``.
    prior_
        The prior that was used: a ``Prior``, or an earlier posterior.

    Examples
    --------
    >>> import bayeslm as blm
    >>> engel = blm.datasets.load("engel")
    >>> model = blm.sklearn.Regressor().fit(engel[["income"]], engel.foodexp)
    >>> mean, sd = model.predict(engel[["income"]], return_std=True)
    >>> model.coef_.round(3), round(mean[0]), round(sd[0])
    (array([0.485]), 351, 115)
    """

    def __init__(self, prior: Prior | xr.Dataset | None = None) -> None:
        self.prior = prior

    def fit(self, X: Input, y: Input, sample_weight: Input = None) -> Self:
        """Find the posterior.

        As elsewhere in scikit-learn, `sample_weight` holds counts: a row of weight 3 is three
        rows. Their scale therefore matters, so weights that are only relative should average 1.
        The ``weights`` of :func:`~bayeslm.fit` are precisions, and add no degrees of freedom.
        """
        shrinks = self.prior is None or isinstance(self.prior, Ridge)
        least = 2 if shrinks and sample_weight is None else 1
        options = {"multi_output": True, "y_numeric": True, "ensure_min_samples": least}
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=float, **options)
        design, y, counts = self._design(X), np.asarray(y, float), None
        if sample_weight is not None:
            counts = _check_sample_weight(sample_weight, X, dtype=float, ensure_non_negative=True)
            if not counts.any():
                raise ValueError("every sample_weight is zero, so there are no rows to fit")
            design, y, counts = design[counts > 0], y[counts > 0], counts[counts > 0]
        features = design.columns[1:]
        if shrinks:
            # A fold may lack a level. Its column says nothing, and Ridge has no sd to scale it by.
            design = design.drop(columns=_constant(design)[1:])
        self.prior_, self.posterior_ = _with_prior(design, y, counts, self.prior)
        coef = self.posterior_.coef
        self.intercept_ = coef.values[0]
        self.coef_ = coef.reindex(term=features, fill_value=0.0).values.T
        return self

    def predict(self, X: Input, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The mean at each row; with `return_std`, also a new observation's sd, noise included."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=float, reset=False)
        if not return_std:
            return np.asarray(X @ self.coef_.T + self.intercept_)
        found = predict(self.posterior_, self._design(X)[self.posterior_.term.values])
        return found.estimate.values, found.sd.values

    def set_params(self, **params: Any) -> Self:
        """Set ``prior``, or its fields. Priors cannot change, so the latter makes a new one."""
        nested = [name for name in params if name.startswith("prior__")]
        fields = {name.removeprefix("prior__"): params.pop(name) for name in nested}
        super().set_params(**params)
        if fields:
            prior: Any = self.prior
            if not is_dataclass(type(prior)) or not fields.keys() <= vars(prior).keys():
                raise ValueError(
                    f"cannot set {nested} on a prior of type {type(prior).__name__}; give one "
                    "that has such a field, as in Regressor(Ridge()) for prior__penalty"
                )
            self.prior = replace(prior, **fields)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _design(self, X: Input) -> pd.DataFrame:
        names = list(getattr(self, "feature_names_in_", (f"x{i}" for i in range(X.shape[1]))))
        # A matrix from a formula may have a column of that name already.
        names = ["Intercept", *(name + "_" * (name == "Intercept") for name in names)]
        check_entries(2.0 * X.shape[0] * len(names), "the features", "use fewer rows or features")
        dense = X if isinstance(X, np.ndarray) else X.toarray()
        return pd.DataFrame(np.insert(dense, 0, 1.0, axis=1), columns=names, copy=False)


def _constant(design: pd.DataFrame) -> pd.Index:
    """The columns that have one value. The first rows rule out most, which are then not read."""
    values = design.to_numpy()
    constant = (values[:100] == values[0]).all(0)
    constant[constant] = (values[:, constant] == values[0, constant]).all(0)
    return design.columns[constant]


class _Counted(Regression):
    """Rows that stand for ``n_given`` rows of weight one, with the same cross-products."""

    @cached_property
    def n_obs(self) -> Array:
        return self.n_given

    @cached_property
    def tally(self) -> Tally:
        return tally(self.Y * self.w[:, None], None)


def _with_prior(
    X: pd.DataFrame, y: Array, counts: Array | None, prior: Prior | xr.Dataset | None
) -> tuple[Prior | xr.Dataset, xr.Dataset]:
    """The prior to use, and its posterior."""
    if prior is None:
        with suppress(NoPosteriorError):
            return _with_prior(X, y, counts, Flat())
        # A free penalty has no posterior when repeated rows, as in a bootstrap, fit exactly.
        prior = Ridge(1.0)
    if counts is None:
        return prior, fit(X, y, prior=prior)
    own = as_prior(prior)
    rows = read(X, y, Request(own.precedent, counts))
    data = _Counted(
        *(rows.design, rows.X, rows.Y, rows.weights, rows.index, rows.response_dim),
        n_given=np.asarray(counts.sum()),
    )
    try:
        fitted = fit_linear(data, own)
    except NoPosteriorError as error:
        error.add_note(f"sample_weight holds counts, and these add up to {counts.sum():g} rows")
        raise
    warn(*fitted.notes)
    return prior, pack(LINEAR, data, fitted)
