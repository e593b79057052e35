"""Prediction."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import xarray as xr

from bayeslm.conjugate.marginals import Columns
from bayeslm.conjugate.posterior import Basis, Posterior
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input
from bayeslm.messages import number, one_of
from bayeslm.numerics.linalg import Array
from bayeslm.numerics.threads import blocks
from bayeslm.results.cellwise import cellwise
from bayeslm.results.dataset import Variables
from bayeslm.results.logs import Back, Logs, medians
from bayeslm.results.result import Result, unpack
from bayeslm.results.rows import basis_of, map_rows, new_rows, row_dims, with_offset
from bayeslm.results.sizes import checked_draws

_AT_NODES = 2**26  # numbers: half a gigabyte, so that setting up the nodes again costs little


@cellwise
def predict(
    post: xr.Dataset,
    new: Input,
    *,
    kind: Literal["observation", "mean"] = "observation",
    prob: float = 0.95,
    weights: Input = None,
    back: Back = None,
) -> xr.Dataset:
    """Predict the response at new rows.

    Parameters
    ----------
    post : xarray.Dataset
        Any result, with all its terms.
    new : table or array_like
        The predictors; for a model fitted to arrays, rows of ``X``. A row with a
        missing value gives NaN. With many regressions each predicts every row, unless
        `new` has the ``by`` columns or the cells' dims: then each predicts its own.
    kind : {"observation", "mean"}
        A new observation, noise included, or the mean response.
    prob : float
        The probability inside the equal-tailed interval.
    weights : array_like, float or str, optional
        The new observations' precisions. After a weighted fit they are needed, unless
        `new` has the column that weighted it; otherwise they are 1.
    back : {"median", "mean"}, optional
        After ``log(y)``, answer in y's units, with its median or its mean as the ``estimate``.
        The interval is for an observation or, with ``kind="mean"``, for that median or mean.
        There is then no ``se`` or ``sd``, and the coordinate ``statistic`` says which was asked
        for. A mean is the median of its seeded draws, and needs any `weights`.

    Returns
    -------
    xarray.Dataset
        ``estimate``, ``se``, ``sd``, ``lower`` and ``upper`` as in :func:`summary`,
        over ``obs``, which keeps the rows' labels in a form that can be saved. For a Dataset
        or a DataArray they are over its own dims instead. They are lazy if Dask holds a grid's
        posterior, or a Dataset over its cells.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.fit("foodexp ~ income", blm.datasets.load("engel"))
    >>> blm.predict(post, {"income": [500, 1000]}).to_dataframe().round()
         estimate     se     sd  lower  upper
    obs
    0       390.0  115.0  115.0  164.0  616.0
    1       633.0  114.0  115.0  407.0  858.0
    """
    one_of("kind", kind, "observation", "mean")
    prob = number("prob", prob, 0, 1)
    noisy = kind == "observation"
    result = unpack(post).ahead()
    rows = new_rows(result, new, weights, weighted=noisy or result.kind.binary or back == "mean")
    logs = None if back is None else Logs.of(result, back)

    def describe(posterior: Posterior, basis: Basis, Y: Array) -> Columns:
        return posterior.predict(basis, noisy).describe(prob)

    def work(one: Result, rows: Regression) -> Variables:
        parts = [
            map_rows(describe, one.posterior, basis_of(one, own), own) for own in _parts(one, rows)
        ]
        columns = with_offset(_joined(parts), rows)
        if logs:
            columns = logs.undone(columns)
        if logs and back == "mean":
            drawn = _lognormal(one, rows, logs, prob)
            columns |= {"estimate": drawn["estimate"]} if noisy else drawn
        return {name: ((*row_dims(one, rows), "response"), a) for name, a in columns.items()}

    if logs is None:
        return result.labelled(result.each(work, rows), rows)
    variables = result.one_by_one(work, rows) if back == "mean" else result.each(work, rows)
    return result.labelled(variables, rows, statistic=back, response=logs.names)


def _lognormal(result: Result, rows: Regression, logs: Logs, prob: float) -> Columns:
    """The posterior of each row's mean in y's units."""
    rng, parts = np.random.default_rng(0), []
    draws = checked_draws(result, (1, 20_000 if len(rows.index) < 1000 else 4000), rng)
    for part in blocks(len(rows.index), 500 // len(result.responses)):
        own = rows.take(np.arange(len(rows.index))[part])
        mean, variance = draws.rows(basis_of(result, own), rng)
        parts.append(medians(logs.means(draws, mean + own.shift, variance)[0], prob))
    return _joined(parts)


def _parts(result: Result, rows: Regression) -> Iterator[Regression]:
    """The rows, some at a time if each has a basis of its own at every node."""
    n, p = len(rows.index), rows.X.shape[-1]
    step = _AT_NODES // (result.posterior.components * (p + 3)) if result.kind.basis_at else n
    if step >= n:
        yield rows
    else:
        yield from (rows.take(np.arange(*part.indices(n))) for part in blocks(n, step))


def _joined(parts: list[Columns]) -> Columns:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
