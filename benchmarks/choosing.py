"""Choosing priors and models: averaging, leave-one-out and shrinkage."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.linear_model import RidgeCV

import bayeslm as blm
from benchmarks import inputs, peers
from benchmarks.harness import Case, Peer, Result, allowance, measure
from benchmarks.inputs import shape


def candidates(n: int, terms: int) -> tuple[np.ndarray, np.ndarray]:
    """Slopes that fade into the noise, so that many models share the probability."""
    X, _ = inputs.arrays(n, terms + 1)
    slopes = 0.7 ** np.arange(terms) / X[:, 1:].std(0)
    return X, X[:, 1:] @ slopes + np.random.default_rng(1).standard_normal(n)


def averaging(X: np.ndarray, y: np.ndarray, **options: object) -> partial:
    return partial(blm.average, X, y, progress=False, **options)


def enumerated(terms: int) -> Iterator[Case]:
    X, y = candidates(200, terms)
    subsets = np.random.default_rng(0).random((peers.LOOP, terms + 1)) < 0.5
    subsets[:, 0] = True
    loop = Peer(
        "NumPy lstsq loop",
        lambda: [np.linalg.lstsq(X[:, used], y)[1] for used in subsets],
        target=250,
        scale=2**terms / peers.LOOP,
        lacks="weighing and averaging the models",
    )
    work, fixed = f"`average`, {2**terms:,} models of 200 rows", averaging(X, y)
    yield Case(work, fixed, [loop], headline=True)
    limit = allowance("ten times the g-prior's time", fixed, 10)
    yield Case(f"{work}, `HyperG`", averaging(X, y, prior=blm.HyperG()), [limit])


def shrunk(n: int, p: int, target: float | None = None) -> Iterator[Case]:
    X, y = inputs.arrays(n, p)
    search = partial(RidgeCV(np.logspace(-3, 3, 121)).fit, X[:, 1:] / X[:, 1:].std(0), y)
    ridge = partial(Peer, "scikit-learn RidgeCV", search, lacks=peers.UNCERTAINTY)
    size, fit = shape(n, p), partial(blm.fit, X, y)
    if n > p:
        beside = [peers.scikit_learn(X, y)]
        yield Case(f"`fit`, `GPrior`, {size}", partial(fit, prior=blm.GPrior()), beside)
    ours = partial(fit, prior=blm.Ridge())
    yield Case(f"`fit`, `Ridge`, {size}", ours, [ridge(target)], headline=bool(target))
    yield Case(f"`ridge_path`, {size}", partial(blm.ridge_path, X, y), [ridge()])


def cases(smoke: bool) -> Iterator[Case]:
    yield from enumerated(10 if smoke else 20)
    most, sampled = (12, 8) if smoke else (25, 41)
    every = averaging(*candidates(200, most), method="enumerate")
    yield Case(f"`average`, {2**most:,} models of 200 rows", every, limit=1e9)
    some = averaging(*candidates(72, sampled), method="sample", rng=0)
    yield Case(f"`average`, {sampled} terms, 72 rows, sampled", some)

    X, y = inputs.arrays(2000 if smoke else 1_000_000, 10)
    limit = allowance("five fits", partial(blm.fit, X, y), 5)
    yield Case(f"`loo`, {shape(*X.shape)}", partial(blm.loo, blm.fit(X, y), (X, y)), [limit])

    yield from shrunk(500 if smoke else 10_000, 20)
    yield from shrunk(*((20, 40) if smoke else (100, 500)), target=1)


def run(options: Namespace) -> Iterator[Result]:
    return measure(cases(options.smoke))
