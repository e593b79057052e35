"""The models, beside statsmodels and scikit-learn."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from statsmodels.api import RecursiveLS
from statsmodels.formula.api import mixedlm
from statsmodels.tsa.api import ARIMA, SARIMAX, VAR
from statsmodels.tsa.arima_process import ArmaProcess

import bayeslm as blm
from bayeslm import models
from benchmarks import inputs
from benchmarks.fits import summarised
from benchmarks.harness import EFFECTIVE, Case, Peer, Result, measure, sampling_time
from benchmarks.inputs import shape
from benchmarks.peers import SETTINGS


def sampled(size: str, model: Callable, *args: object, **options: object) -> tuple[str, float]:
    """A name for a sampler's work, and its time."""
    call = partial(model, *args, progress=False, **options)
    seconds = sampling_time(lambda seed: float(call(rng=seed).ess.min()))
    return f"`{model.__name__}`, {size}, {EFFECTIVE:,} effective draws", seconds


def impute(draws: int) -> Result:
    X, y = inputs.arrays(500, 5)
    rng = np.random.default_rng(1)
    Y = y[:, None] + rng.standard_normal((len(y), 3))
    Y[:, 1:][rng.random((len(y), 2)) < 0.2] = np.nan
    return Result(*sampled("500 × 5, 3 responses", models.impute, X, Y, draws=draws))


def autoregressions() -> Iterator[Case]:
    series = blm.datasets.load("macrodata")[["unemp", "tbilrate", "infl"]]
    post, fitted = models.var(series, lags=4), VAR(series).fit(4)
    peer = partial(Peer, "statsmodels VAR")
    yield Case(
        "`var`, 203 × 3, 4 lags",
        partial(models.var, series, lags=4),
        [peer(lambda: VAR(series).fit(4).stderr, lacks="the prior, and integrating over it")],
    )
    theirs = partial(fitted.forecast_interval, series.to_numpy(), 12)
    yield Case(
        "`forecast`, 12 steps",
        partial(models.forecast, post, 12, rng=0),
        [peer(theirs, lacks="the coefficients' uncertainty")],
    )
    yield Case(
        "`impulse_response`, 12 steps",
        partial(models.impulse_response, post, 12, rng=0),
        [peer(lambda: fitted.irf(12).stderr(orth=True), lacks="4,000 paths: it is asymptotic")],
    )


def dynamic(n: int, target: float | None = None) -> Iterator[Case]:
    X, rng = inputs.arrays(n, 3)[0], np.random.default_rng(1)
    drifting = (1 + 0.02 * rng.standard_normal(X.shape).cumsum(0)) / abs(X).mean(0)
    y = (X * drifting).sum(1) + rng.standard_normal(n)
    work, fit = f"`dynamic`, {shape(n, 3)}", partial(models.dynamic, X, y, progress=False)
    recursive = partial(Peer, "statsmodels RecursiveLS", lambda: RecursiveLS(y, X).fit(), target)
    one = partial(fit, discount=0.99)
    yield Case(f"{work}, one discount", one, [recursive(lacks="the drift")])
    if target:
        # Its coefficients are random walks, whose variances it finds by maximum likelihood.
        walks = {"time_varying_regression": True, "mle_regression": False}
        model = partial(SARIMAX, y, X, order=(0, 0, 0), **walks)
        fitted = Peer("statsmodels SARIMAX", lambda: model().fit(disp=0), target, lacks=SETTINGS)
        beside = [fitted, recursive(lacks="the drift, and integrating over its rate")]
        yield Case(f"{work}, integrating", fit, beside, headline=True)


def arma(n: int, target: float | None = None) -> Iterator[Case]:
    X, rng = inputs.arrays(n, 3)[0], np.random.default_rng(1)
    y = X.sum(1) + ArmaProcess([1, -0.6], [1, 0.3]).generate_sample(n, distrvs=rng.standard_normal)
    model = partial(ARIMA, y, X[:, 1:], (1, 0, 1))
    yield Case(
        f"`arma`, {shape(n, 3)}, order (1, 1)",
        partial(models.arma, X, y, order=(1, 1), progress=False),
        [Peer("statsmodels ARIMA", lambda: model().fit(), target, lacks=SETTINGS)],
        headline=bool(target),
    )


def gp(n: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(0, 10, n)})
    data["y"] = np.sin(data.x) + 0.3 * rng.standard_normal(n)
    process = GaussianProcessRegressor(1.0 * RBF() + WhiteKernel(), normalize_y=True)
    yield Case(
        f"`gp`, {n:,} rows",
        partial(models.gp, "y ~ 1", data, over="x", progress=False),
        [Peer("scikit-learn", partial(process.fit, data[["x"]], data.y), 1, lacks=SETTINGS)],
        headline=True,
    )


def multilevel() -> Iterator[Case]:
    formula, data = inputs.subjects()
    model = partial(mixedlm, "y ~ x", data, groups="g", re_formula="~x")
    peer = Peer("statsmodels MixedLM", lambda: model().fit().conf_int(), lacks=SETTINGS)
    yield Case("18 groups of 10 rows, correlated slope", partial(summarised, formula, data), [peer])


def cases(smoke: bool) -> Iterator[Case]:
    n = 50 if smoke else 1000
    yield from autoregressions()
    yield from arma(n, target=1)
    yield from arma(10 * n)
    yield from dynamic(n, target=1)
    yield from dynamic(100 * n)
    yield from gp(n // 2)
    yield from multilevel()


def run(options: Namespace) -> Iterator[Result]:
    yield from measure(cases(options.smoke))
    yield impute(100 if options.smoke else 1000)
