"""Beside Bambi with its default priors, and beside PyMC with the same priors as bayeslm."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import bayeslm as blm
from benchmarks import inputs
from benchmarks.fits import summarised
from benchmarks.harness import EFFECTIVE, Case, Peer, Result, measure, sampling_time
from benchmarks.models import sampled

TARGET = 5
PRECISION, SHAPE, SCALE = 0.1, 2.0, 2.0  # of each cluster's normal-inverse-gamma prior


def crossing(n: int) -> tuple:
    import pymc as pm

    rng = np.random.default_rng(0)
    X = np.c_[np.ones(n), rng.normal(size=n)]
    y = np.where(rng.random(n) < 0.6, 2, -2) * X[:, 1] + rng.normal(size=n)
    with pm.Model() as model:
        share = pm.Dirichlet("share", np.full(2, 0.5))
        sigma = pm.math.sqrt(pm.InverseGamma("variance", SHAPE, SCALE, shape=2))
        coef = pm.Normal("coef", 0, sigma[:, None] / PRECISION**0.5, shape=(2, 2))
        pm.NormalMixture("y", share, mu=pm.math.dot(X, coef.T), sigma=sigma, observed=y)
    prior = blm.NormalInverseGamma(0, PRECISION, SHAPE, SCALE)
    ours = partial(blm.models.mixture, X, y, k=2, prior=prior)
    return f"`mixture`, {n} rows, two crossing lines", ours, model, by_slope


def by_slope(coef: np.ndarray) -> np.ndarray:
    """Relabelled, since chains that number the clusters differently would seem not to mix."""
    return np.take_along_axis(coef, coef[..., 1:].argsort(-2), -2)


def sparse(n: int, k: int) -> tuple:
    import pymc as pm

    rng, prior = np.random.default_rng(0), blm.Horseshoe()
    X = rng.normal(size=(n, k))
    X = (X - X.mean(0)) / X.std(0)
    y = 3 + X[:, :5] @ [3, -2, 2, 1.5, 1] + rng.normal(size=n)
    with pm.Model() as model:
        level, sigma = pm.Flat("level"), pm.math.exp(pm.Flat("log_sigma"))
        scales = pm.HalfCauchy("tau", prior.scale(k, n)) * pm.HalfCauchy("local", 1, shape=k)
        slopes = sigma * scales * pm.Normal("z", shape=k)
        pm.Deterministic("coef", pm.math.concatenate([level[None], slopes]))
        pm.Normal("y", level + pm.math.dot(X, slopes), sigma, observed=y)
    ours = partial(blm.fit, np.c_[np.ones(n), X], y, prior=prior)
    return f"`Horseshoe`, {n} × {k}, five real slopes", ours, model, np.asarray


def worst(coef: np.ndarray) -> float:
    """The least bulk effective size, by one estimator for both sides."""
    import arviz

    flat = xr.Dataset({"coef": (("chain", "draw", "term"), coef.reshape(*coef.shape[:2], -1))})
    return float(arviz.ess(flat)["coef"].min())


def beside_pymc(draws: int, work: str, ours: Callable, model: object, relabel: Callable) -> Result:
    """Each side runs once, with its warm-up timed. PyMC's NUTS keeps its default settings."""
    import pymc as pm

    ours(draws=8, rng=0, progress=False)  # imports are left out, as PyMC's compiling is
    start = perf_counter()
    post = ours(draws=2 * draws, rng=0, progress=False)
    seconds, size = perf_counter() - start, worst(post.coef.values)

    # The clock starts at the first tuning step, by when the model has compiled.
    ticks = []
    with model:
        found = pm.sample(
            draws,
            tune=draws,
            chains=2,
            cores=1,
            nuts_sampler="pymc",
            random_seed=0,
            progressbar=False,
            compute_convergence_checks=False,
            callback=lambda **_: ticks.append(perf_counter()),
        )
    theirs = (ticks[-1] - ticks[0]) / worst(relabel(found.posterior["coef"].values))
    # Where it diverges its draws may be biased, and their effective size is rough.
    diverged = round(100 * float(found.sample_stats["diverging"].mean()))
    peer = f"PyMC, {diverged}% diverging" if diverged else "PyMC"
    work = f"{work}, {EFFECTIVE:,} effective draws"
    return Result(work, EFFECTIVE * seconds / size, peer, EFFECTIVE * theirs, TARGET, headline=True)


def by_bambi(formula: str, data: pd.DataFrame, draws: int, seed: int = 0, **model: object) -> Any:
    import bambi

    options = {"tune": draws, "chains": 2, "random_seed": seed, "progressbar": False}
    return bambi.Model(formula, data, **model).fit(draws, **options)


def closed_forms(draws: int) -> Iterator[Case]:
    formula, data = inputs.formula(5), inputs.frame(*inputs.arrays(200, 5))
    yield Case(
        f"`fit` and `sample`, 200 × 5, 2 chains of {draws:,} draws",
        lambda: blm.sample(blm.fit(formula, data), draws=draws, chains=2, rng=0),
        [Peer("Bambi", partial(by_bambi, formula, data, draws))],
    )
    yield Case(
        "18 groups of 10 rows, correlated slope",
        partial(summarised, *inputs.subjects()),
        [Peer("Bambi", partial(by_bambi, *inputs.subjects(), draws), 50)],
        headline=True,
    )


def robust(draws: int) -> Result:
    """Bambi runs once, compiling included, with its degrees of freedom fixed as bayeslm's are."""
    import arviz

    formula, data = inputs.formula(5), inputs.frame(*inputs.arrays(200, 5))

    def effective(seed: int) -> float:
        found = by_bambi(formula, data, draws, seed, family="t", priors={"nu": 4})
        sizes = arviz.ess(found, var_names=["Intercept", *data.columns[:-1]])
        return min(float(size) for size in sizes.data_vars.values())

    ours = sampled("200 × 5", blm.models.robust, formula, data, draws=draws)
    return Result(*ours, "Bambi", sampling_time(effective, 1), 10, headline=True)


def run(options: Namespace) -> Iterator[Result]:
    if not find_spec("bambi"):
        print("Bambi is not installed, so this section's rows are left as they were.")
        return
    draws, k = (20, 10) if options.smoke else (500, 200)
    yield from measure(closed_forms(2 * draws))
    yield robust(2 * draws)
    for case in (crossing(200), sparse(60, k)):
        yield beside_pymc(draws, *case)
