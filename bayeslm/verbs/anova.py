"""Whether a whole term could be zero."""

import numpy as np
import xarray as xr
from scipy import special

from bayeslm.conjugate.law import Conjugate
from bayeslm.formula.design import Design
from bayeslm.formula.parse import term_name
from bayeslm.numerics.linalg import Array, norms, square_root, squares
from bayeslm.results.dataset import Variables
from bayeslm.results.result import Result, unpack
from bayeslm.results.sizes import check_ellipsoid, checked_draws

_DRAWS = 20_000


def anova(post: xr.Dataset) -> xr.Dataset:
    """Ask of each term of the formula how far zero lies from its coefficients' posterior.

    These are type II tests: a term is judged beside all others, but not beside the interactions
    that contain it. The order of the terms and the coding of the factors do not matter.

    Parameters
    ----------
    post : xarray.Dataset
        Any result, with all its terms. Of a smooth only the straight line is judged; for its
        bends see its ``edf`` in :func:`settings`, or :func:`compare`.

    Returns
    -------
    xarray.Dataset
        Over ``predictor``: its count of coefficients ``df``; ``statistic``, the squared distance
        of zero in standard errors, over ``df``; and ``tail``, the posterior mass beyond the
        ellipsoid through zero. Under the flat prior these are the classical F and its p-value.
        If the posterior is not a t, its covariance takes the scale's place, and ``tail`` comes
        from seeded draws.

    Examples
    --------
    >>> import bayeslm as blm
    >>> penguins = blm.datasets.load("penguins").dropna()
    >>> blm.anova(blm.fit("bill_length_mm ~ species * sex", penguins)).to_dataframe().round(2)
                 df  statistic  tail
    predictor
    species       2     650.48   0.0
    sex           1     211.81   0.0
    species:sex   2       2.28   0.1
    """
    result = unpack(post).latest().whole("judge its terms", responses=False, together=False)
    tests = _tests(result.record.design)
    sizes = np.array([len(own) for own, _ in tests.values()], int)

    def work(one: Result) -> Variables:
        check_ellipsoid(one, len(one.terms))
        law = one.posterior
        centre, root, _ = law.ellipsoid(0.5)
        if not isinstance(law, Conjugate):
            count = min(_DRAWS, max(2 * 10**6 // centre.size, _DRAWS // 10))
            draws = checked_draws(one, (1, count), np.random.default_rng(0))
            apart = np.moveaxis(draws.coef[0] - centre, (0, -1), (-1, -3)).copy()
        statistic, tail = np.empty((2, *centre.shape[:-2], len(tests), centre.shape[-1]))
        for i, (own, containing) in enumerate(tests.values()):
            # Whitened after the terms that contain it, it is independent of them.
            columns, r = containing + own, len(own)
            whiten = _whitener(root[..., columns, :])[..., -r:, :]
            distance = squares((whiten @ centre.mT[..., columns, None])[..., 0])
            statistic[..., i, :] = distance / r
            if isinstance(law, Conjugate):
                tail[..., i, :] = special.fdtrc(r, law.df[..., None], distance / r)
            else:
                drawn = squares((whiten @ apart[..., columns, :]).mT)
                beyond = drawn >= distance[..., None] * (1 - 1e-9)
                tail[..., i, :] = np.where(np.isnan(distance), np.nan, beyond.mean(-1))
        return one.over(("predictor", "response"), {"statistic": statistic, "tail": tail})

    variables: Variables = {"df": (("predictor",), sizes)}
    exact = result.kind.batched and isinstance(result.posterior, Conjugate)
    variables |= result.each(work) if exact else result.one_by_one(work)
    return result.labelled(variables, predictor=tuple(tests))


def _whitener(root: Array) -> Array:
    """A lower triangle that makes rows with this root standard; NaN if one has no spread."""
    sizes = norms(root)[..., None]
    fine = (sizes > 0).all(-2, keepdims=True)
    unit = np.where(fine, root / np.where(fine, sizes, 1), np.eye(*root.shape[-2:]))
    return np.asarray(np.linalg.inv(square_root(unit)) / np.where(fine, sizes.mT, np.nan))


def _tests(design: Design) -> dict[str, tuple[list[int], list[int]]]:
    """For each term but the intercept, its columns and those of the terms that contain it."""
    if design.formula is None:
        return {name: ([i], []) for i, name in enumerate(design.terms) if name != "Intercept"}
    columns, tests = design.columns, {}
    lines = {smooth.args[0].text for smooth in design.parsed.smooths}
    named = {term: {factor.text for factor in term} for term in columns if term}
    for term, factors in named.items():
        wider = [i for other, own in named.items() if factors < own for i in columns[other]]
        tests["line of " * bool(factors & lines) + term_name(term)] = (columns[term], wider)
    return tests
