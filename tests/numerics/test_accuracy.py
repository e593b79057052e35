"""Digits kept on hard problems, and collinearity told from bad conditioning."""

import json
import math
import threading
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import assert_same_posterior, exact_posterior
from threadpoolctl import threadpool_info, threadpool_limits

import bayeslm as blm
from bayeslm.numerics import sweep
from bayeslm.numerics.exact import solve_exact
from bayeslm.numerics.gram import Gram
from bayeslm.numerics.rounded import solve_rounded
from bayeslm.numerics.solve import triangle

NIST = "Norris Pontius NoInt1 NoInt2 Filip Longley Wampler1 Wampler2 Wampler3 Wampler4 Wampler5"


def digits(found, right):
    """NIST's log relative error, at its worst; absolute where the answer is zero."""
    right = np.array(right, float).reshape(np.shape(found))
    return -np.log10(
        np.max(abs(np.asarray(found) - right) / np.where(right, abs(right), 1)) + 1e-17
    )


def in_chunks(X, y, size):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    return blm.fit("y ~ 0 + .", (frame.iloc[i : i + size] for i in range(0, len(X), size)))


@pytest.mark.filterwarnings("ignore:the model fits")
@pytest.mark.parametrize("name", NIST.split())
def test_nist_in_any_row_order(shared, rng, name):
    certified = json.loads((shared / "nist" / "certified.json").read_text())[name]
    data = pd.read_csv(shared / "nist" / f"{name}.csv")
    powers = " + ".join(f"I(x**{k})" for k in range(1, certified.get("degree", 0) + 1))
    formula = f"y ~ {int(certified['intercept'])} + {'.' if name == 'Longley' else powers}"
    for _ in range(15):
        rows = data.iloc[rng.permutation(len(data))]
        for post in (blm.fit(formula, rows), blm.fit(formula, [rows.head(2), rows.iloc[2:]])):
            least = min(digits(post.coef, certified["coef"]), digits(post.se, certified["se"]))
            assert least >= (7.5 if name == "Filip" else 13)


def hard_problem(kind, rng, n=150):
    noise, ones = rng.normal(size=n), np.ones(n)
    if kind.startswith("years"):
        X = rng.integers(1950, 2025, n)[:, None] ** np.arange(int(kind[-1]) + 1.0)
        return X, np.sin(X[:, 1] / 20) + noise / 10
    if kind == "timestamps":
        t = 1.7e9 + rng.uniform(0, 60, n)
        return np.c_[ones, t, noise], 3e-2 * (t - 1.7e9) + rng.normal(size=n)
    if kind == "tiny noise":
        X = np.c_[ones, rng.normal(size=(n, 3))]
        return X, X @ [1e7, 3e6, -2e6, 0.5] + 1e-6 * noise
    if kind == "late shift":
        late = np.arange(n) >= n - 3
        return np.c_[ones, rng.normal(size=n) + 1e9 * late, late], noise + 1e8 * late
    if kind == "huge residual":
        X = np.arange(n)[:, None] ** np.arange(6.0)
        Q = np.linalg.qr(X)[0]
        return X, X.sum(1) + 1e13 * (noise - Q @ (Q.T @ noise))
    if kind == "nearly parallel":
        x = rng.normal(size=n)
        return np.c_[x, ones, x + 1e-12 * rng.normal(size=n)], x + noise
    return np.c_[ones, 1e-200 * noise, 1e200 * rng.normal(size=n)], rng.normal(size=n) + noise


HARD = ["years 2", "years 3", "years 5", "timestamps", "tiny noise", "late shift",
        "huge residual", "nearly parallel", "extreme units"]  # fmt: skip


@pytest.mark.parametrize("kind", HARD)
def test_hard_problems_keep_twelve_digits_by_every_route(rng, kind):
    X, y = hard_problem(kind, rng)
    w = 10 ** rng.uniform(-3, 3, len(y))
    exact = exact_posterior(X, y, digits=90)
    stacked = blm.fit(np.stack([X, rng.normal(size=X.shape)]), np.stack([y, w])).isel(batch=0)
    for post in (blm.fit(X, y), in_chunks(X, y, 7), stacked):
        assert min(digits(post.coef, exact.coef), digits(post.se, exact.se)) >= 12
    exact, post = exact_posterior(X, y, w, digits=90), blm.fit(X, y, weights=w)
    assert min(digits(post.coef, exact.coef), digits(post.se, exact.se)) >= 12


@pytest.mark.parametrize("kind", [k for k in HARD if k != "huge residual"])
def test_many_rows_agree_with_exact_cross_products(rng, kind):
    X, y = hard_problem(kind, rng, 60_000)
    exact = solve_exact(Gram.of(X, y[:, None]), X.shape[1])
    se = np.hypot.reduce(exact.root, axis=1) * exact.noise_root[0] / np.sqrt(len(X) - X.shape[1])
    for post in (blm.fit(X, y), in_chunks(X, y, 9000)):
        assert digits(post.se, se) >= 12
        assert (
            abs(post.coef - exact.coef[:, 0]) <= 1e-12 * np.maximum(abs(post.coef), 25 * se)
        ).all()


def in_order(a, b):
    """The matrix product as reference BLAS sums it, one term after another."""
    return np.cumsum(a[:, :, None] * b, axis=1)[:, -1]


@pytest.mark.parametrize("product", [np.dot, in_order])
def test_whatever_the_rounded_route_calls_safe_is_accurate(rng, monkeypatch, product):
    monkeypatch.setattr(sweep, "multiplier", lambda _: product)
    verdicts = []
    for _ in range(300):
        n, p = int(10 ** rng.uniform(1.3, 4.3)), rng.integers(2, 7)
        X = rng.normal(size=(n, p))
        X += rng.normal(size=(n, 1)) * 10 ** rng.uniform(-1, 3)
        X = (np.round(X) if rng.random() < 0.3 else X) + rng.normal(size=p) * 10 ** rng.uniform(
            0, 6
        )
        if rng.random() < 0.8:
            X[:, rng.integers(p)] = 1
        Y = X @ rng.normal(size=(p, 1)) + rng.normal(size=(n, 1)) * 10 ** rng.uniform(-4, 2)
        with np.errstate(all="ignore"):
            found, safe, *_ = solve_rounded(X, Y, None, None)
        verdicts.append(safe)
        if safe:
            exact = solve_exact(Gram.of(X, Y), p)
            spread = np.linalg.norm(exact.root, axis=1, keepdims=True)
            size = np.maximum(abs(exact.coef), spread * exact.noise_root / 10)
            assert (abs(found.coef - exact.coef) <= 2e-12 * size).all()
            assert_allclose(found.noise_root, exact.noise_root, rtol=1e-12)
            assert_allclose(np.linalg.norm(found.root, axis=1), spread[:, 0], rtol=1e-12)
    assert 0.25 < np.mean(verdicts) < 0.9


@pytest.mark.parametrize("n", [8, 5000])
@pytest.mark.parametrize("units", [1, 1e-12, 1e150])
def test_collinearity_is_found_in_any_units(rng, n, units):
    a, b, c = rng.normal(size=(3, n)) + [[0], [2000], [0]]
    total = (0.1 * a + 0.7 * b) * units
    data = {"y": rng.normal(size=n), "a": a, "c": c, "b": b / units}
    saved = [float(f"{value:.15g}") for value in total]
    for column in (total, saved):
        with pytest.raises(ValueError, match=r"\['a', 'b', 'total'\] are collinear"):
            blm.fit("y ~ a + c + b + total", data | {"total": column})
    wobble = 1e-9 * units * rng.normal(size=n)
    assert np.isfinite(blm.fit("y ~ a + c + b + total", data | {"total": total + wobble}).se).all()


def test_a_column_that_is_one_in_all_rows_but_one_is_no_intercept(rng):
    X = np.c_[np.ones(20_000), rng.normal(5, 1, 20_000)]
    X[1, 0], y = 0, rng.normal(3, 1, 20_000)
    assert_allclose(blm.fit(X, y).coef, np.linalg.lstsq(X, y)[0], rtol=1e-9)


def test_nearly_equal_responses_keep_their_evidence(rng):
    X, y = np.c_[np.ones(30), rng.normal(size=30)], rng.normal(size=30)
    Y, given = (
        np.c_[y, y + 1e-9 * rng.normal(size=30)],
        (np.zeros((2, 2)), np.eye(2), 1e-20 * np.eye(2), 2),
    )
    post = blm.fit(X, Y, prior=blm.MatrixNormalWishart(*given))
    assert_allclose(post.log_evidence, exact_posterior(X, Y, None, given).log_evidence, rtol=1e-12)


@pytest.mark.parametrize("kind", ["C", "F", "float32", "gaps", "hard"])
def test_a_large_fit_copies_little_and_changes_nothing(rng, kind):
    X = rng.normal(size=(600_000, 12)).astype(
        "f4" if kind == "float32" else "f8", order="F" if kind == "F" else "C"
    )
    y = X @ np.arange(12.0) + rng.normal(size=len(X)) * (1e-9 if kind == "hard" else 1)
    X[[5, 70_000], 3] = np.nan if kind == "gaps" else X[[5, 70_000], 3]
    X.flags.writeable = y.flags.writeable = False
    with threadpool_limits(2), warnings.catch_warnings(action="ignore"):
        before = threadpool_info()
        tracemalloc.start()
        post = blm.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert threadpool_info() == before
    assert peak < X.nbytes / 4
    assert_allclose(post.coef, np.arange(12), atol=0.01)


def test_threads_change_no_bit_and_settings_survive_concurrent_fits(rng):
    X, Y = rng.normal(size=(200_000, 6)), rng.normal(size=(200_000, 1))
    with threadpool_limits(1):
        alone = triangle(X, Y)
    with threadpool_limits(2):
        before, results = threadpool_info(), []
        threads = [
            threading.Thread(target=lambda: results.append(triangle(X, Y))) for _ in range(4)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert threadpool_info() == before
        assert (triangle(X, Y).coef == alone.coef).all()
    assert len(results) == 4
    for result in results:
        assert_allclose(result.coef, alone.coef, rtol=1e-10)


def test_an_offset_of_a_billion_changes_only_the_intercept(four):
    shifted = blm.fit("y ~ x", four + 1e9).isel(term=[1])
    assert_same_posterior(shifted, blm.fit("y ~ x", four).isel(term=[1]), rtol=1e-14)


@pytest.mark.parametrize("wobble", [0, 1e-10])
def test_a_few_collinear_columns_are_named_among_many(rng, wobble):
    X, y = rng.normal(5, 1, size=(400, 140)), rng.normal(size=400)
    X[:, 0], X[:, 90] = 1, X[:, 7] - X[:, 30] / 3 + 2 + wobble * rng.normal(size=400)
    if not wobble:
        with pytest.raises(ValueError, match=r"\['x0', 'x7', 'x30', 'x90'\] are collinear"):
            blm.fit(X, y)
        return
    # The same columns' span, with the near dependence taken out by hand.
    tame = X.copy()
    tame[:, 90] = [math.fsum([c, -a, b / 3, -2]) for a, b, c in X[:, [7, 30, 90]]]
    assert_allclose(blm.fit(X, y).coef[90], np.linalg.lstsq(tame, y, rcond=0)[0][90], rtol=1e-3)
