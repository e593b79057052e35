"""Leave-one-out."""

import numpy as np
import xarray as xr

from bayeslm.conjugate.importance import WORST_SHAPE
from bayeslm.data.regression import Regression, stored_checksum, tally
from bayeslm.data.request import Input
from bayeslm.messages import counted, listing, warn
from bayeslm.numerics.linalg import Array
from bayeslm.results.dataset import COEF, DRAWS, Variables
from bayeslm.results.result import Result, unpack
from bayeslm.results.rows import (
    among_all,
    basis_of,
    fitted_rows,
    map_rows,
    other_rows,
    row_dims,
    were_fitted,
)


def loo(post: xr.Dataset, data: Input, *, weights: Input = None) -> xr.Dataset:
    """Predict each fitted row from all the others, without refitting.

    This is exact for ``fit``, ``var`` and ``gp``. An average reweighs its models, and a sampled
    model its draws, by Pareto-smoothed importance weights; a row that those cannot be trusted
    for is warned of. Settings that were integrated out are weighed again without the row,
    while the prior keeps the scales that it took from the predictors.
    A ``var``'s row still serves as a lag for the rows after it.

    Parameters
    ----------
    post : xarray.Dataset
        A whole result of anything but ``arma`` and ``dynamic``.
    data : table or tuple
        The rows that it was fitted to; ``(X, y)`` for a model fitted to arrays.
    weights : array_like or str, optional
        The fit's weights, if they were not a column of `data`.

    Returns
    -------
    xarray.Dataset
        Over ``obs``, or over a Dataset's own dims with NaN where no row was used,
        each used row's ``log_density`` and its ``pit``, the predictive
        probability of a smaller response, which is uniform if the model is right. Their
        sum ``elpd`` and its standard error ``elpd_se``, for each regression. Pass several
        results to :func:`compare` for their differences. Under the flat prior, a row that
        alone decides a coefficient has no prediction; it is NaN, with a warning. A sampled
        model adds each row's ``pareto_k``, which should be below 0.7. A binary outcome's
        ``pit`` is placed at random within its step.

    Examples
    --------
    >>> import bayeslm as blm
    >>> plant = blm.datasets.load("stackloss")
    >>> found = blm.loo(blm.fit("stack_loss ~ .", plant), plant)
    >>> round(float(found.elpd), 1), int(found.pit.idxmin())
    (-58.7, 20)
    """
    result = unpack(post)
    result.require("loo")
    result = result.whole("leave rows out")
    rows = fitted_rows(result, data, weights)
    if not were_fitted(result, rows):
        raise other_rows(result)

    variables = result.each(_held_out, rows)
    density = variables["log_density"][1]
    void = np.asarray(np.isnan(result.read("coef", DRAWS + COEF)).all((-4, -3, -2, -1)))
    with np.errstate(invalid="ignore", divide="ignore"):
        n = rows.n_obs
        elpd = np.where(void, np.nan, rows.total(density))
        mean = (elpd / n)[..., None] if rows.cell is None else (elpd / n).ravel()[rows.cell]
        se = np.sqrt(rows.total((density - mean) ** 2) * n / (n - 1))
    live = ~void[..., None] if rows.cell is None else ~void.ravel()[rows.cell]
    warn(*_notes(variables, rows, np.isnan(density) & rows.used & live))
    variables.pop("rare_share", None)
    variables |= result.over((), {"elpd": elpd, "elpd_se": np.asarray(se)})
    variables["checksum"] = (
        row_dims(result, rows),
        np.broadcast_to(_hashes(rows), density.shape).copy(),
    )
    if result.kind.binary:
        variables["binary"] = ((), np.asarray(True))
    return result.labelled(variables, rows)


def _hashes(rows: Regression) -> Array:
    """Each row's checksum, by which ``compare`` sees that it pairs the same rows."""
    Y = rows.Y if rows.gross is None else rows.gross
    return stored_checksum(tally(Y[..., None, :], rows.used[..., None]).checksum)


def _held_out(result: Result, rows: Regression) -> Variables:
    own = rows if result.kind.batched else rows.complete()  # a cell may not use every row
    if result.kind.leave_one_out:
        scores = result.kind.leave_one_out(result, own)
    else:
        posterior = result.posterior
        scores = map_rows(type(posterior).leave_one_out, posterior, basis_of(result, own), own)
    scores = scores if own is rows else among_all(scores, rows)
    dims = row_dims(result, rows)
    variables = {name: (dims, values[..., 0]) for name, values in scores.items()}
    return variables | {"pit": ((*dims, "response"), scores["pit"])}


def _notes(variables: Variables, rows: Regression, lost: Array) -> list[str]:
    def named(which: Array, what: str) -> list[str]:
        labels = rows.index[which.reshape(-1, which.shape[-1]).any(0)]
        count = which.sum()
        return [f"{counted(count, 'row')} {what.format(listing(labels))}"] if count else []

    notes = named(
        lost,
        "cannot be predicted from the others, {}, so elpd is NaN. Merge rare levels, or use a "
        "proper prior",
    )
    for name, limit in (("pareto_k", WORST_SHAPE), ("rare_share", 0.5)):
        if name in variables:
            notes += named(
                variables[name][1] > limit,
                "moved the posterior so far that reweighting it may be off, {}. To be sure, "
                "refit without each and predict it",
            )
    return notes
