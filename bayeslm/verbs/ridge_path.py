"""The evidence along the ridge path."""

import numpy as np
import xarray as xr

from bayeslm.conjugate.evidence import log_evidence
from bayeslm.conjugate.path import anchored
from bayeslm.data.arguments import lined_up
from bayeslm.data.read import read
from bayeslm.data.request import Input, Request
from bayeslm.limits import check_entries
from bayeslm.messages import warn
from bayeslm.models.existence import checked_update, noiseless_notes
from bayeslm.priors.shrinking import Ridge, wide_ridge


def ridge_path(
    formula: Input, data: Input, *, penalties: Input = None, weights: Input = None
) -> xr.Dataset:
    """The evidence for many :class:`Ridge` penalties, from one decomposition.

    Parameters
    ----------
    formula, data, weights
        As for :func:`fit`, with the data in memory.
    penalties : array_like, optional
        By default 121, from a thousandth of the posterior median to a thousand times it.

    Returns
    -------
    xarray.Dataset
        Over ``penalty``: ``log_evidence``, as :func:`fit` would give it, and
        ``effective_slopes``, the number of slopes that the data and not the prior decide.

    Examples
    --------
    >>> import bayeslm as blm
    >>> path = blm.ridge_path("stack_loss ~ .", blm.datasets.load("stackloss"))
    >>> round(float(path.log_evidence.idxmax()), 1)
    0.5
    """
    data = read(formula, data, Request(weights=weights))
    if data.batch.dims:
        raise ValueError(f"X must have rows and columns only; got shape {data.X.shape}")
    notes: list[str] = []
    if found := wide_ridge(data, Ridge()):
        wide, scale = found
        path, line = wide.anchored(scale)
        anchor = wide.log_evidence(path)
    else:
        prior = Ridge().rows(data)
        if prior.scale is None:
            raise ValueError("a ridge path needs a term beside the intercept")
        law, R, notes = checked_update(data, prior)
        prior, R, path, line = anchored(data, prior, law, R)
        anchor = log_evidence(R, prior, data.n_obs, data.tally.log_det_weights)
    warn(*data.notes, *notes, *noiseless_notes(data, line))
    if penalties is None:
        grid = path.scale.value(line.median) * np.logspace(-3, 3, 121)
    else:
        grid = np.ravel(lined_up(penalties, "penalties"))
    if not grid.size or (grid <= 0).any():
        raise ValueError("penalties must be positive")
    check_entries(3.2 * grid.size * len(data.design.terms), "the path", "give fewer penalties")
    z = np.log(grid) - path.scale.at
    evidence = anchor + path.log_evidence(z)
    slopes = ((1 - path.share**2) / path.precision(z))[:, : path.scale.n_rows].sum(1)
    return xr.Dataset(
        {"log_evidence": ("penalty", evidence), "effective_slopes": ("penalty", slopes)},
        {"penalty": grid},
    )
