"""The triangle from rounded cross-products, and the verdict on its accuracy."""

import numpy as np
import pytest
from numerics.problems import assert_fits, fractions, problem, spy
from numpy.testing import assert_allclose

from bayeslm.numerics import rounded
from bayeslm.numerics.rounded import solve_rounded
from bayeslm.numerics.solve import triangle

ORDINARY = {
    "plain": (dict(n=200), 1),
    "no intercept": (dict(n=200, ones=None), 1),
    "offset": (dict(n=900, offset=30.0, ones=0), 1),
    "sampled": (dict(n=2400, offset=5.0), 1),
    "sampled, no intercept": (dict(n=2400, ones=None), 1),
    "several blocks": (dict(n=14_000, offset=5.0), 1),
    "correlated": (dict(n=400, apart=0.01), 2),
    "correlated and sampled": (dict(n=2400, apart=0.01), 2),
    "batch": (dict(n=100, batch=(3,), offset=2.0), 1),
    "sampled batch": (dict(n=2100, batch=(2,)), 1),
    "wide": (dict(n=200, p=104), 2),
}


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("case", ORDINARY)
def test_ordinary_data_takes_the_rounded_route_in_few_passes(case, extras, rng, monkeypatch):
    settings, passes = ORDINARY[case]
    X, Y = problem(**settings)
    scale = extra = None
    if extras:
        scale = rng.uniform(0.5, 2, X.shape[:-1])
        scale[..., 5::7] = 0
        extra = 0.01 * rng.normal(size=(*X.shape[:-2], 4, X.shape[-1] + 2))
    factored = spy(monkeypatch, rounded, "factor")
    attempt = solve_rounded(X, Y, scale, extra)
    assert attempt.safe.all() and attempt.centres.intercept == settings.get("ones", 1)
    assert len(factored) <= 1 + passes
    assert_fits(attempt.triangle, X, Y, scale, extra)


def test_a_poor_pilot_costs_one_more_pass(monkeypatch):
    X, Y = problem(2400)
    X[::4, 0] *= 1e-5  # the sampled rows say little about this column
    Y[::4] += np.cos(np.arange(600))[:, None]
    swept = spy(monkeypatch, rounded, "sweep")
    attempt = solve_rounded(X, Y, None, None)
    assert attempt.safe and attempt.mix is None
    assert [call[-1] is None for call in swept] == [True, False]
    assert_fits(attempt.triangle, X, Y)


@pytest.mark.parametrize(
    "settings",
    [dict(noise=1e-7), dict(apart=1e-5), dict(apart=1e-9), dict(offset=1e7, ones=None)]
    + [dict(n=20, noise=1e-3), dict(n=2400, noise=1e-8), dict(n=120, p=101, noise=1e-9)],
    ids=str,
)
def test_hard_data_is_refused_by_the_rounded_route(settings):
    with np.errstate(all="ignore"):
        assert not solve_rounded(*problem(**{"n": 200} | settings), None, None).safe


def test_a_column_of_ones_only_in_the_sample_is_no_intercept():
    X, Y = problem(2400)
    X[7, 1], weights = 3.0, np.ones(2400)
    with np.errstate(all="ignore"):
        assert (
            not solve_rounded(X, Y, None, None).safe and not solve_rounded(X, Y, weights, None).safe
        )
    assert_fits(triangle(X, Y), X, Y)
    weights[7] = 0
    assert solve_rounded(X, Y, weights, None).safe


def exact_coef(X, y):
    """Least squares by elimination in fractions."""
    rows = fractions(np.c_[X, y])
    cross = rows.T[:-1] @ rows
    for j in range(len(cross)):
        pivot = cross[j] / cross[j, j]
        cross -= np.outer(cross[:, j], pivot)
        cross[j] = pivot
    return cross[:, -1].astype(float)


@pytest.mark.parametrize("n", [100, 2000])
def test_a_small_intercept_keeps_its_digits_beside_large_shifts(n, rng):
    x = 1e6 + 64 * rng.normal(size=(n, 2))
    X, y = np.c_[x[:, 0], np.ones(n), x[:, 1]], x @ [1.1, 2.3] + rng.normal(size=n)
    # With the fitted intercept taken off, what is left of it is far below its error.
    y -= np.linalg.lstsq(X - [1e6, 0, 1e6], y)[0] @ [-1e6, 1, -1e6]
    attempt = solve_rounded(X, y[:, None], None, None)
    se = np.linalg.norm(attempt.triangle.root[1]) * attempt.triangle.noise_root[0, 0] / n**0.5
    assert attempt.safe and abs(attempt.triangle.coef[1, 0] - exact_coef(X, y)[1]) < 1e-12 * se


def test_the_intercept_is_moved_exactly_only_where_it_would_cancel(monkeypatch):
    exactly = spy(monkeypatch, rounded.error_free, "subtract_products")
    for intercept, noise, cancels in [(0, 1, 1), (1e3, 1, 0), (0, 1e4, 0)]:
        X, Y = problem(200, q=1, noise=noise)
        X[:, [0, 2]] += 100
        Y = 100 * X[:, :1] + Y
        Y += intercept - np.linalg.lstsq(X, Y)[0][1]
        exactly.clear()
        solve_rounded(X, Y, None, None)
        assert len(exactly) == cancels


@pytest.mark.parametrize(
    ("n", "p", "size", "tolerance"),
    [(60, 3, 1, 2e-14), (400, 3, 1, 1e-12), (400, 3, 0, 1e-13), (220, 101, 1, 1e-10)],
)
def test_the_rounded_route_ends_where_rounding_would_pass_the_tolerance(n, p, size, tolerance, rng):
    basis = np.linalg.qr(rng.normal(size=(n, p + 1)))[0]
    coef = np.r_[size, np.ones(p - 1)]
    # Rounding each row moves a coefficient by this many standard errors, at unit noise.
    moved = 2.0**-52 * coef.sum() / n**0.5
    for margin in 0.7, 1.4:
        y = basis @ np.r_[coef, moved / tolerance * margin]
        assert solve_rounded(basis[:, :p], y[:, None], None, None).safe == (margin > 1)


@pytest.mark.parametrize(("apart", "signal", "safe"), [(0.1, 0, 1), (1e-4, 0, 0), (1e-3, 1e3, 1)])
def test_correlated_columns_are_safe_only_if_their_effects_are_clear(apart, signal, safe, rng):
    u, v, noise = np.linalg.qr(rng.normal(size=(400, 3)))[0].T
    y = noise + signal * apart * v
    assert solve_rounded(np.c_[u, u + apart * v], y[:, None], None, None).safe == safe


def test_no_further_pass_is_spent_on_hopeless_data(monkeypatch):
    X, Y = problem(200)
    passes = spy(monkeypatch, rounded, "products")
    with np.errstate(all="ignore"):
        assert not solve_rounded(X, Y * np.nan, None, None).safe
        assert not solve_rounded(X[:, [0, 1, 0]], Y, None, None).safe
    assert len(passes) == 4  # a pilot and one pass for each


def test_a_sampled_pilot_weighs_the_prior_in_proportion():
    X, Y = problem(8000, ones=None)
    extra = 90 * np.eye(3, 5) + np.c_[np.zeros((3, 3)), np.full((3, 2), 50.0)]
    attempt = solve_rounded(X, Y, None, extra)
    # The pilot saw one row in 16, and is close only if it saw the prior in proportion.
    assert_allclose(attempt.pilot, attempt.triangle.coef, atol=0.1)
