"""Linear combinations of coefficients."""

import numpy as np
import xarray as xr

from bayeslm.conjugate.marginals import Columns
from bayeslm.conjugate.posterior import Basis, Posterior
from bayeslm.conjugate.together import joint_draws, widened
from bayeslm.data.combinations import read_combinations
from bayeslm.data.request import Input
from bayeslm.messages import number
from bayeslm.numerics.linalg import Array
from bayeslm.results.cellwise import cellwise
from bayeslm.results.dataset import Variables
from bayeslm.results.result import Result, unpack
from bayeslm.verbs.summary import tabulate


@cellwise
def contrast(
    post: xr.Dataset,
    spec: Input,
    *,
    responses: Input = None,
    simultaneous: bool = False,
    prob: float = 0.95,
) -> xr.Dataset:
    """Summarise linear combinations of the coefficients.

    Parameters
    ----------
    post : xarray.Dataset
        Any result, or a selection that keeps the terms used.
    spec : str, dict, list or array_like
        Text such as ``"a - b"`` or ``"(a + b) / 2 - 1"``; weights such as
        ``{"a": 1, "b": -1}``; a list of either, or a dict that names each; or a
        matrix with a row a combination and a column a term.
    responses : str, dict, list or array_like, optional
        Combinations of the responses, written the same way. By default each response
        is reported on its own.
    simultaneous : bool
        Widen the intervals until all of a response's hold together with probability `prob`.
    prob : float
        The probability inside the equal-tailed credible interval.

    Returns
    -------
    xarray.Dataset
        The variables of :func:`summary`, over ``contrast``; lazy if those would be.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.fit("body_mass_g ~ species", blm.datasets.load("penguins").dropna())
    >>> gap = blm.contrast(post, "species[T.Gentoo] - species[T.Chinstrap]")
    >>> gap.estimate.values.round(), gap.se.values.round()
    (array([1359.]), array([70.]))
    """
    prob = number("prob", prob, 0, 1)
    result = unpack(post)
    terms = read_combinations(spec, result.terms, "spec", "term")
    names = result.responses
    across = None
    if responses is not None:
        mixed = read_combinations(responses, result.responses, "responses", "response")
        if mixed.constants.any():
            raise ValueError("responses cannot add a constant; put it in spec")
        names, across = mixed.names, mixed.weights

    def work(one: Result) -> Variables:
        law, offset = one.posterior.combine(terms.weights, across), terms.constants[:, None]
        columns = tabulate(law.linear(None, offset), prob)
        if simultaneous:
            columns = _together(one, law, offset, columns, prob)
        return one.over(("contrast", "response"), columns)

    return result.labelled(result.each(work), prob=prob, contrast=terms.names, response=names)


def _together(
    result: Result, law: Posterior, offset: Array, columns: Columns, prob: float
) -> Columns:
    """Widened intervals. Each regression has the same seed, so a grid's blocks do not matter."""
    basis = Basis(np.eye(len(offset)), np.ones(len(offset)), offset)
    shape = columns["se"].shape
    size = (result.grid_size if result.batch.dims else 1) * shape[-2] * shape[-1] + len(
        result.terms
    )
    if not result.batch.dims:
        return widened(columns, joint_draws(law, basis, size), prob)
    flat = {name: a.reshape(-1, *shape[-2:]).copy() for name, a in columns.items()}
    for cell in np.flatnonzero(~np.isnan(flat["estimate"]).all((1, 2)))[:, None]:
        own = {name: a[cell] for name, a in flat.items()}
        for name, values in widened(own, joint_draws(law.take(cell), basis, size), prob).items():
            flat[name][cell] = values
    return {name: a.reshape(shape) for name, a in flat.items()}
