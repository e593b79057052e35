"""Linear combinations of coefficients."""

import numpy as np
import xarray as xr
from scipy import sparse

from bayeslm.conjugate.posterior import Basis
from bayeslm.conjugate.together import joint_draws, widened
from bayeslm.data.combinations import read_combinations
from bayeslm.data.request import Input
from bayeslm.messages import number
from bayeslm.results.cellwise import cellwise
from bayeslm.results.dataset import Variables
from bayeslm.results.result import Result, unpack
from bayeslm.results.sizes import check_each, joint_size, summary_size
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

    m = len(terms.names)

    def work(one: Result) -> Variables:
        check_each(one, m * (3 * len(one.terms) + summary_size(one)), "the answers", "contrasts")
        law, offset = one.posterior.combine(terms.weights, across), terms.constants[:, None]
        columns = tabulate(law.linear(None, offset), prob)
        if simultaneous:
            basis = Basis(sparse.eye_array(m, format="csr"), np.ones(m), offset)
            size = joint_size(one, columns["se"].size, result.grid_size)
            columns = widened(columns, joint_draws(law, basis, size), prob)
        return one.over(("contrast", "response"), columns)

    # Each regression has the same seed, so a grid's blocks do not matter.
    variables = result.one_by_one(work) if simultaneous else result.each(work)
    return result.labelled(variables, prob=prob, contrast=terms.names, response=names)
