"""Reading a posterior, beside statsmodels, SciPy and scikit-learn."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy.stats import matrix_t, multivariate_t
from sklearn.linear_model import BayesianRidge
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

import bayeslm as blm
from benchmarks import inputs, peers
from benchmarks.harness import Case, Peer, Result, measure
from benchmarks.inputs import shape


def coefficients(terms: int) -> Iterator[Case]:
    X, y = inputs.arrays(4 * terms, terms)
    post, fitted, row = blm.fit(X, y), sm.OLS(y, X).fit(), np.ones((1, terms))
    moments = fitted.params, fitted.cov_params(), fitted.df_resid
    law = partial(multivariate_t, *moments, allow_singular=True)
    cached = partial(Peer, "statsmodels", lacks="the work, which its fit has done already")
    scipy = partial(Peer, "SciPy multivariate_t")
    for call, peer in (
        (partial(blm.summary, post), cached(fitted.conf_int)),
        (partial(blm.covariance, post), cached(fitted.cov_params)),
        (partial(blm.contrast, post, row), cached(lambda: fitted.t_test(row).conf_int())),
        (partial(blm.logpdf, post, post.coef), scipy(lambda: law().logpdf(fitted.params))),
        (partial(blm.sample, post, rng=0), scipy(lambda: law().rvs(4000, 0), lacks="draws of σ")),
    ):
        yield Case(f"`{call.func.__name__}`, {terms} terms", call, [peer])


def draws(count: int) -> Iterator[Case]:
    X, y = inputs.arrays(200, 10)
    post = blm.fit(X, y[:, None] + np.random.default_rng(1).normal(size=(200, 3)))
    L, S = post.coef_root.values, post.noise_root.values
    law = matrix_t(post.coef.values, L @ L.T, S @ S.T, df=float(post.df))
    yield Case(
        f"`sample`, {count:,} draws, 10 terms, 3 responses",
        partial(blm.sample, post, draws=count, chains=1, rng=0),
        [Peer("SciPy matrix_t", partial(law.rvs, count, np.random.default_rng(0)), 5)],
    )


def predictions(n: int) -> Iterator[Case]:
    (X, y), new = inputs.arrays(1000, 10), inputs.arrays(n, 10, seed=1)
    work, ours = f"`predict`, {shape(n, 10)}", partial(blm.predict, blm.fit(X, y), new[0])
    yield Case(work, ours, [peers.prediction(sm.OLS(y, X).fit(), new[0], 2)], headline=True)
    formula, data, rows = inputs.formula(10), inputs.frame(X, y), inputs.frame(*new)
    ours = partial(blm.predict, blm.fit(formula, data), rows)
    yield Case(f"{work}, formula", ours, [peers.prediction(ols(formula, data).fit(), rows)])


def checking(n: int) -> Iterator[Case]:
    formula, data = inputs.penguins(n, "x")
    post, fitted = blm.fit(formula, data), ols(formula, data).fit()
    peer = Peer("statsmodels", partial(anova_lm, fitted, typ=2))
    yield Case(f"`anova`, {n:,} rows", partial(blm.anova, post), [peer])
    lacks = "reading the rows, which its fit keeps; left-out residuals; and R²'s interval"
    peer = Peer("statsmodels", lambda: fitted.get_influence().cooks_distance, lacks=lacks)
    yield Case(f"`diagnose`, {n:,} rows", partial(blm.diagnose, post, data), [peer])


def datatree(n: int) -> Iterator[Case]:
    X, y = inputs.arrays(n, 10)
    call = partial(blm.to_datatree, blm.fit(X, y), (X, y), rng=0)
    yield Case(f"`to_datatree`, {shape(n, 10)}, 4,000 draws", call, limit=1.3 * call().nbytes)


def estimator(n: int, p: int) -> Iterator[Case]:
    X, y = inputs.arrays(n, p)
    ours, features, size = blm.sklearn.Regressor(), X[:, 1:], shape(n, p)
    beside = [peers.scikit_learn(X, y)]
    yield Case(f"`Regressor.fit`, {size}", partial(ours.fit, features, y), beside)
    mine, theirs = (
        partial(model.fit(features, y).predict, features, return_std=True)
        for model in (ours, BayesianRidge())
    )
    work = f"`Regressor.predict` with `return_std`, {size}"
    yield Case(work, mine, [Peer("scikit-learn BayesianRidge", theirs)])


def cases(smoke: bool) -> Iterator[Case]:
    million = 2000 if smoke else 1_000_000
    yield from coefficients(5)
    yield from coefficients(20 if smoke else 500)
    yield from draws(million // 10)
    yield from predictions(million)
    yield from checking(million // 10)
    yield from datatree(million // 100)
    yield from estimator(million, 10)


def run(options: Namespace) -> Iterator[Result]:
    return measure(cases(options.smoke))
