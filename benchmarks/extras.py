"""Beside marginaleffects and conjugate-models, which the project does not install."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
from statsmodels.formula.api import ols

import bayeslm as blm
from benchmarks import inputs
from benchmarks.harness import Case, Peer, Result, measure


def averages(n: int, term: str) -> Iterator[Case]:
    """The peer averages a species' slopes over its own rows; ``slopes`` takes them all."""
    from marginaleffects import avg_predictions, avg_slopes

    formula, data = inputs.penguins(n, term)
    post, fitted = blm.fit(formula, data), ols(formula, data).fit()
    levels = {"species": list(data.species.cat.categories)}
    means = partial(avg_predictions, fitted, variables=levels, by="species")
    slopes = partial(avg_slopes, fitted, variables="x", by="species")
    size, peer = f"{n:,} rows, `{term} * g`", partial(Peer, "marginaleffects", target=3)
    ours = partial(blm.means, post, data, "species")
    yield Case(f"`means`, {size}", ours, [peer(means)], headline=term == "x")
    ours = partial(blm.slopes, post, data, "x", "species")
    yield Case(f"`slopes`, {size}", ours, [peer(slopes, lacks="the other levels' rows")])


def proper_prior(n: int, p: int) -> Iterator[Case]:
    from conjugate.distributions import NormalInverseGamma
    from conjugate.models import linear_regression

    X, y = inputs.arrays(n, p)
    prior = NormalInverseGamma(np.zeros(p), 1, 1, delta_inverse=np.eye(p))
    theirs = partial(linear_regression, X=X, y=y, prior=prior)
    yield Case(
        f"`fit`, proper prior, {inputs.shape(n, p)}",
        partial(blm.fit, X, y, prior=blm.NormalInverseGamma(0, 1, 1, 1)),
        [Peer("conjugate-models", theirs, lacks="any guard against rounding: it inverts X'X")],
    )


def run(options: Namespace) -> Iterator[Result]:
    if not (find_spec("marginaleffects") and find_spec("conjugate")):
        print("Without marginaleffects and conjugate-models their rows are left as they were.")
        return
    for term in ("x", "np.log(x)"):
        yield from measure(averages(1000 if options.smoke else 100_000, term))
    for size in [(2000, 10)] if options.smoke else [(1_000_000, 10), (50_000, 500)]:
        yield from measure(proper_prior(*size))
