"""One regression, through each interface."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np

import bayeslm as blm
from benchmarks import inputs, peers
from benchmarks.harness import Case, Peer, Result, allowance, measure
from benchmarks.inputs import shape


def summarised(*args: object, **options: object) -> object:
    return blm.summary(blm.fit(*args, **options))


def arrays(n: int, p: int, target: float) -> Iterator[Case]:
    X, y = inputs.arrays(n, p)
    # One product that solves nothing shows what a fit could cost at best.
    bare = Peer("bare X'X", lambda: X.T @ X, rival=False)
    beside = [peers.statsmodels(X, y, target), peers.scikit_learn(X, y, 3), bare]
    yield Case(f"Arrays, {shape(n, p)}", partial(summarised, X, y), beside, headline=True)


def small() -> Iterator[Case]:
    X, y = inputs.arrays(100, 5)
    beside = [peers.statsmodels(X, y)]
    yield Case("Arrays, 100 × 5", partial(summarised, X, y), beside, headline=True)


def formulas(n: int, target: float) -> Iterator[Case]:
    data = inputs.frame(*inputs.arrays(n, 5))
    data["level"] = np.array(list("abcd"))[np.arange(n) % 4]
    formula = inputs.formula(5) + " + level"
    work, beside = f"Formula with a factor, {n:,} rows", [peers.formula_api(formula, data, target)]
    yield Case(work, partial(summarised, formula, data), beside, headline=True)


def interfaces(n: int) -> Iterator[Case]:
    def case(route: str, beside: list[Peer], *args: object, **options: object) -> Case:
        return Case(f"`fit`, {route}, {shape(n, 5)}", partial(blm.fit, *args, **options), beside)

    X, y = inputs.arrays(n, 5)
    data, formula, w = inputs.frame(X, y), inputs.formula(5), np.linspace(0.5, 2, n)
    yield case("arrays", [peers.lstsq(X, y)], X, y)
    yield case("weights", [peers.scikit_learn(X, y, weights=w)], X, y, weights=w)
    yield case("chunks", [], formula, inputs.chunks(data, 4))
    yield case("Dask frame", [], formula, dd.from_pandas(data, npartitions=4))
    lazy = da.from_array(X, (n // 4, 5)), da.from_array(y, n // 4)
    theirs = Peer(
        "Dask lstsq", lambda: da.linalg.lstsq(*lazy)[0].compute(), lacks=peers.UNCERTAINTY
    )
    yield case("Dask array", [theirs], *lazy)
    powers = np.vander(np.random.default_rng(1).uniform(1950, 2025, n), 5)
    lacks = f"{peers.UNCERTAINTY}, and the digits that rounding takes"
    yield case("powers of calendar years", [peers.lstsq(powers, y, lacks)], powers, y)


def factors(n: int, many: int, fewer: int) -> Iterator[Case]:
    fit = partial(blm.fit, "y ~ x + C(firm)")
    work = f"`fit`, a factor of {many:,} levels, {n:,} rows"
    yield Case(work, partial(fit, inputs.levels(n, many)), limit=270e6, headline=True)
    data = inputs.levels(n, fewer)
    limit = allowance("twice the fit in memory", partial(fit, data), 2)
    work = f"`fit`, a factor of {fewer:,} levels, {n:,} rows in 10 chunks"
    yield Case(work, partial(fit, inputs.chunks(data, 10)), [limit])


def refusal(n: int, p: int) -> Iterator[Case]:
    X, y = inputs.arrays(n, p)
    collinear = np.column_stack([X[:, :-1], X[:, 1] + X[:, 2]])

    def refused() -> None:
        try:
            blm.fit(collinear, y)
        except ValueError:
            return
        raise AssertionError("collinear columns were fitted")

    limit = allowance("three fits", partial(blm.fit, X, y), 3)
    yield Case(f"Refusing collinear columns, {shape(n, p)}", refused, [limit])


def cases(smoke: bool) -> Iterator[Case]:
    million = 2000 if smoke else 1_000_000
    yield from arrays(million, 10, target=10)
    yield from arrays(million, 50, target=15)
    yield from arrays(*((600, 60) if smoke else (50_000, 500)), target=10)
    yield from small()
    yield from formulas(200, target=1.5)
    yield from formulas(million, target=3)
    yield from interfaces(million)
    yield from interfaces(10 * million)
    yield from factors(*((2000, 15, 7) if smoke else (200_000, 1500, 700)))
    yield from refusal(*((200, 20) if smoke else (10_000, 1000)))


def run(options: Namespace) -> Iterator[Result]:
    return measure(cases(options.smoke))
