"""Handing a posterior to ArviZ."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayeslm.data.labels import free_name
from bayeslm.data.request import Input
from bayeslm.results.draws import labelled_draws
from bayeslm.results.result import unpack
from bayeslm.results.rows import fitted_rows


def to_datatree(
    post: xr.Dataset,
    data: Input = None,
    *,
    draws: int | None = None,
    chains: int | None = None,
    weights: Input = None,
    rng: int | np.random.Generator | None = None,
) -> xr.DataTree:
    """Draws in the layout that ArviZ reads.

    ArviZ 1.x takes the result as it is; give it to ``arviz.from_datatree`` for 0.23.

    Parameters
    ----------
    post : xarray.Dataset
        Any result; a whole one if `data` is given.
    data : table or tuple, optional
        The fitted data; ``(X, y)`` for a model fitted to arrays. Rows that the fit
        left out are left out here.
    draws, chains, rng
        As for :func:`sample`.
    weights : array_like or str, optional
        The fit's weights, if they were not a column of `data`.

    Returns
    -------
    xarray.DataTree
        The group ``posterior``, and with `data` also ``posterior_predictive``,
        ``log_likelihood`` and ``observed_data``. These three each hold one variable,
        named for the response, or ``y`` if there are several.

    Raises
    ------
    ValueError
        If it would need over 4 GB, as 4,000 draws do at about 57,000 rows. The message says
        how many draws would fit.

    Examples
    --------
    >>> import bayeslm as blm
    >>> engel = blm.datasets.load("engel")
    >>> tree = blm.to_datatree(blm.fit("foodexp ~ income", engel), engel, rng=0)
    >>> dict(tree["log_likelihood"]["foodexp"].sizes)
    {'chain': 4, 'draw': 1000, 'obs': 235}
    """
    result = unpack(post)
    if data is None:
        return xr.DataTree.from_dict(
            {"posterior": labelled_draws(result, None, chains, draws, rng)}
        )
    result.require("to_datatree with data")
    result = result.whole("pair draws with the data")
    rows = replace(fitted_rows(result, data, weights), layout=None)  # ArviZ takes no gaps
    remedy = "leave out the data, for the group 'posterior' alone"
    drawn = labelled_draws(result, rows, chains, draws, rng, remedy=remedy)
    groups = {"posterior": drawn.drop_dims("obs")}
    dims, shape = drawn.predicted.dims[2:], drawn.predicted.shape[2:]
    Y = rows.Y + rows.shift
    Y = Y if "response" in dims else Y[..., 0]
    drawn["observed"] = (dims, np.broadcast_to(Y, shape).copy())
    if rows.index.nlevels > 1 or not rows.index.is_unique:
        # ArviZ finds rows by label, so each needs a plain one of its own.
        drawn = drawn.drop_vars([n for n, each in drawn.coords.items() if "obs" in each.dims])
        drawn = drawn.assign_coords(obs=np.arange(len(rows.index)))
    name = "y" if "response" in dims else result.responses[0]
    name = free_name(name, "_response", drawn.coords)
    parts = {
        "posterior_predictive": "predicted",
        "log_likelihood": "log_density",
        "observed_data": "observed",
    }
    groups |= {group: drawn[part].to_dataset(name=name) for group, part in parts.items()}
    return xr.DataTree.from_dict(groups)
