"""Leaving each row out of a linear regression."""

from dataclasses import replace

import numpy as np

from bayeslm.conjugate.marginals import Columns
from bayeslm.conjugate.mixture import Mixture
from bayeslm.conjugate.student import t_cdf
from bayeslm.conjugate.update import Observations, PriorRows, update
from bayeslm.data.regression import Regression
from bayeslm.numerics.linalg import Array, dense, norms
from bayeslm.results.pack import read_conjugate
from bayeslm.results.result import Result
from bayeslm.results.rows import basis_of, map_rows, other_rows

_NEAR = 1e-6  # a row this near to owning a direction, or the scatter, is refitted


def leave_one_out(result: Result, rows: Regression) -> Columns:
    """Exact. A row whose formulas would lose their digits is refitted, if the prior is flat."""
    law = read_conjugate(result)
    if not (law.df > 1).any() or (norms(law.noise_root) == 0).all():
        raise ValueError(
            "cannot leave a row out: no posterior would be left, as there are too few rows "
            "or they are fitted exactly"
        )
    if isinstance(mixture := result.posterior, Mixture):
        return map_rows(Mixture.leave_one_out, mixture, basis_of(result, rows), rows)
    scores = map_rows(type(law).leave_one_out, law, basis_of(result, rows), rows)
    h, share = scores.pop("leverage")[..., 0], scores.pop("share")[..., 0]
    p, q = law.coef.shape[-2:]
    flat = result.record.prior == "flat" and not (law.nu > rows.n_obs - p).any()
    # With no prior, the fitted rows account for all of every direction and of the scatter.
    unexplained = np.fmax(abs(rows.total(h) - p), abs(rows.total(share * (1 - h)) - q))
    if flat and ((unexplained > 1e-3) & ~np.isnan(law.df)).any():
        raise other_rows(result)
    near = np.fmax(h, share)
    if flat and not result.batch.dims:
        _refit_rows(scores, np.flatnonzero(near > 1 - _NEAR), rows)
    else:
        lost = near > 1 - _NEAR**2
        scores["log_density"][lost] = scores["pit"][lost] = np.nan
    return scores


def _refit_rows(scores: Columns, which: Array, rows: Regression) -> None:
    """Replace some rows' scores. A row that has a column to itself needs no refit to fail."""
    if not len(which):
        return
    lone = (rows.X != 0).sum(0) == 1
    for i in which.tolist():
        hopeless = dense(rows.X[[i]])[0, lone].any()
        found = (np.nan, np.nan) if hopeless else _refit_without(i, rows)
        scores["log_density"][i], scores["pit"][i] = found


def _refit_without(i: int, rows: Regression) -> tuple[Array | float, Array | float]:
    """Row ``i``'s log density and PIT by a flat-prior fit to the others, or NaN if none exists."""
    others = Observations(rows.X, rows.Y, rows.w * (np.arange(len(rows.X)) != i))
    law, R = update(others, PriorRows(None, -rows.X.shape[1]))
    if R.dependent.any() or not norms(R.noise_root).all():
        return np.nan, np.nan
    row = law.combine(dense(rows.X[[i]]))
    row = replace(row, root=np.append(row.root, np.sqrt([[rows.variance[i]]]), axis=1))
    centre, se, df = row.linear(None)
    return row.log_density(rows.Y[[i]]), t_cdf((rows.Y[i] - centre[0]) / se[0], df[0])
