"""mixture, against every allocation of a few rows, and against known clusters."""

from functools import cache
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, special, stats

import bayeslm as blm
from bayeslm import models, plot
from bayeslm.conjugate.lines import matching_order
from bayeslm.messages import NoPosteriorError

DRAWS = ["chain", "draw"]
pytestmark = pytest.mark.filterwarnings("ignore:.*the chains have not mixed")


def crossing(n=150):
    rng = np.random.default_rng(0)
    x, line = rng.uniform(-2, 2, n), (np.arange(n) % 3 == 0).astype(int)
    y = np.where(line, -1 - x, 1 + 2 * x) + 0.3 * rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": y, "line": line})


ROWS = crossing()


def mixture(*given, draws=200, **options):
    return models.mixture(*given, draws=draws, rng=0, **options)


@cache
def lines(k=2):
    return mixture("y ~ x", ROWS, k, draws=500)


def enumerated(X, Y, w, k):
    """The means of sum(share²), sum(share * B) and sum(share * Sigma), and of who is with whom.

    Each cluster's prior is MatrixNormalWishart(0, 0.5, 1, 6).
    """
    (n, p), q = X.shape, Y.shape[1]
    subsets = np.array(list(product([0, 1], repeat=n)))
    size, weight = subsets.sum(1), (subsets * w)[:, None]
    precision = X.T * weight @ X + 0.5 * np.eye(p)
    B = np.linalg.solve(precision, X.T * weight @ Y)
    S = np.eye(q) + Y.T * weight @ Y - B.mT @ precision @ B
    height = special.multigammaln((6 + size) / 2, q) + special.gammaln(size + 0.5)
    height -= (q * np.log(np.linalg.det(precision)) + (6 + size) * np.log(np.linalg.det(S))) / 2
    labels = np.array(list(product(range(k), repeat=n)))
    own = (labels[:, None] == np.arange(k)[:, None]) @ 2 ** np.arange(n)[::-1]
    chance = special.softmax(height[own].sum(1))
    share = (size + 0.5) / (n + k / 2)
    noise = S.reshape(2**n, -1) / (5 + size - q)[:, None]
    parts = share[:, None] * np.c_[(size + 1.5) / (n + k / 2 + 1), B.reshape(2**n, -1), noise]
    return np.r_[chance @ parts[own].sum(1), chance @ (labels[:, 1:] == labels[:, :1])]


@pytest.mark.parametrize(
    ("k", "q", "weighted", "draws"), [(2, 1, False, 40_000), (3, 2, True, 4000)]
)
def test_ten_rows_match_every_allocation_enumerated(k, q, weighted, draws):
    """The first case has a state of chance 0.001, which the batches' scatter must have seen."""
    rng, rows = np.random.default_rng(1), crossing(10)
    X, Y = np.c_[np.ones(10), rows.x], np.c_[rows.y, rows.y / 2 + rng.normal(size=10)][:, :q]
    w = rng.uniform(0.3, 3, 10) if weighted else np.ones(10)
    prior = blm.MatrixNormalWishart(0, 0.5, 1, 6)
    post = mixture(X, Y.squeeze(), k, prior=prior, weights=w, draws=draws)
    share, B = post.share.values.reshape(-1, k, 1), post.coef.values.reshape(-1, k, 2, q)
    noise = (post.noise_cov if q == 2 else post.sigma**2).values.reshape(-1, k, q, q)
    error = Y - X @ B
    logs = w * np.vecdot(error @ np.linalg.inv(noise), error)
    member = special.softmax(
        np.log(share) - (logs + np.log(np.linalg.det(noise))[..., None]) / 2, 1
    )
    parts = [share * a.reshape(len(a), k, -1) for a in (share, B, noise)]
    found = np.concatenate([*parts, member[..., 1:] * member[..., :1]], -1).sum(1)
    batches = found.reshape(40, -1, found.shape[1]).mean(1)
    assert (abs(batches.mean(0) - enumerated(X, Y, w, k)) < 4.5 * stats.sem(batches)).all()
    assert_allclose(post.membership, member.mean(0).T, atol=1e-9)


def test_crossing_lines_are_recovered_with_the_larger_first():
    post = lines()
    table = blm.summary(post)
    assert (abs(table.estimate - [[1, 2], [-1, -1]]) < 3 * table.sd).all() and table.sd.max() < 0.06
    assert_allclose(post.share.mean(DRAWS), [2 / 3, 1 / 3], atol=0.04)
    assert_allclose(blm.noise(post).estimate, 0.3, rtol=0.2)
    assert (post.membership.argmax("cluster").values == ROWS.line).mean() > 0.9
    assert post.r_hat.max() < 1.01


@pytest.mark.parametrize(("a", "b", "c", "d"), [(1e-8, 0, 1e9, 0), (1e3, 2e9, 1e-3, -1e3)])
def test_units_and_origins_are_immaterial(a, b, c, d):
    moved = ROWS.assign(x=a * ROWS.x + b, y=c * ROWS.y + d)
    post = mixture("y ~ x", moved, draws=500)
    assert_allclose(post.membership, lines().membership, atol=0.01)
    for found, before in (
        (post.coef[..., 1] * a / c, lines().coef[..., 1]),
        (post.sigma / c, lines().sigma),
    ):
        # Five errors of the gap between two runs of 2,000 draws.
        assert (abs((found - before).mean(DRAWS)) < 0.16 * before.std(DRAWS)).all()
        assert_allclose(found.std(DRAWS), before.std(DRAWS), rtol=0.11)


def test_the_bills_find_the_species_as_responses_but_not_as_a_regression():
    birds = blm.datasets.load("penguins").dropna()

    def agreement(formula):
        found = mixture(formula, birds, 3).membership.argmax("cluster").values
        return pd.crosstab(found, birds.species.values).max(axis=1).sum() / len(birds)

    assert agreement("bill_length_mm + bill_depth_mm ~ 1") > 0.94
    assert agreement("bill_depth_mm ~ bill_length_mm") < 0.85


@pytest.mark.parametrize("copies", [1, 6])
def test_no_cluster_collapses_onto_a_few_rows(copies):
    odd = pd.DataFrame({"x": [-1.5, 1.5] * copies, "y": [5.0, 7] * copies})  # on a line exactly
    post = mixture("y ~ x", pd.concat([ROWS, odd], ignore_index=True), 3)
    assert post.sigma.min() > 0.02  # the likelihood is unbounded as it falls to zero
    assert_allclose(post.coef.mean(DRAWS)[:2], [[1, 2], [-1, -1]], atol=0.15)


def test_a_spare_cluster_empties():
    assert lines(3).share.median(DRAWS)[2] < 0.03
    assert_allclose(lines(3).coef.median(DRAWS)[:2], lines().coef.median(DRAWS), atol=0.04)


def test_shuffled_labels_are_put_back():
    rng = np.random.default_rng(0)
    truth = np.arange(30) % 3 == np.arange(3)[:, None]
    chances = special.softmax(3 * truth + rng.normal(size=(50, 3, 30)), 1)
    shuffle = rng.random((50, 3)).argsort(1)
    order = matching_order(np.take_along_axis(chances, shuffle[..., None], 1), 7)
    assert_array_equal(np.take_along_axis(shuffle, order, 1), [shuffle[7]] * 50)


def test_chains_whose_labels_differ_are_relabelled_before_r_hat(monkeypatch):
    def switching(*given, run=models.sampled.run):
        parts = run(*given)
        for part in parts:
            part[::2, 100:] = part[::2, 100:, ::-1].copy()
        return parts

    expected = lines()
    monkeypatch.setattr(models.sampled, "run", switching)
    post = mixture("y ~ x", ROWS, draws=500)
    for name in ("coef", "sigma", "share", "r_hat"):
        assert_allclose(post[name], expected[name], rtol=1e-12)


def test_chains_that_settle_on_different_peaks_are_reported():
    corners = np.tile([[1, 1], [1, -1], [-1, 1], [-1, -1]], (30, 1))
    Y = corners + np.repeat(np.random.default_rng(0).normal(0, 0.1, (30, 2)), 4, 0) * corners
    Y[:, 1] = Y[:, 0].reshape(30, 4)[::-1, [0, 2, 1, 3]].ravel()  # so that two splits tie
    with pytest.warns(UserWarning, match="not mixed well in coef"):
        post = mixture("a + b ~ 1", {"a": Y[:, 0], "b": Y[:, 1]})
    assert post.r_hat.max() > 1.2


@pytest.mark.filterwarnings("error::UserWarning")
def test_good_mixing_is_not_warned_of():
    assert mixture("y ~ x", ROWS, draws=500).ess.min() > 400


def test_new_rows_have_the_membership_that_bayes_rule_gives():
    post, x, y, w = lines(), np.array([-0.7, -0.5, 2]), np.array([-0.4, -0.1, 5]), [1, 0.2, 3]
    law = stats.norm(post.coef.values @ [x**0, x], post.sigma.values[..., None] / np.sqrt(w))
    joint = post.share.values[..., None] * law.pdf(y)
    expected = (joint / joint.sum(2, keepdims=True)).mean((0, 1)).T
    assert_allclose(models.membership(post, {"x": x, "y": y}, weights=w), expected, atol=1e-10)
    assert_allclose(models.membership(post, ROWS), post.membership, atol=1e-10)
    assert models.membership(post, {"x": [0, 1], "y": [1, np.nan]})[1].isnull().all()


def test_the_predictive_has_a_peak_for_each_line():
    post, new = lines(), {"x": [2.0]}
    drawn = blm.sample(post, new=new, draws=500, rng=0).predicted.values.ravel()
    grid = np.linspace(-6, 8, 141)
    peaks = signal.find_peaks(stats.gaussian_kde(drawn)(grid), prominence=0.01)[0]
    assert_allclose(grid[peaks], [-3, 5], atol=0.25)
    table = blm.predict(post, new)
    limits = np.r_[table.lower, table.upper]
    below = stats.norm.cdf(limits[:, None, None, None], post.coef.values @ [1, 2], post.sigma)
    assert_allclose((below * post.share.values).sum(-1).mean((1, 2)), [0.025, 0.975], atol=0.002)
    assert_allclose(blm.predict(post.sel(cluster=1), new).estimate, -3, atol=0.2)


@pytest.mark.filterwarnings("ignore:.*moved the posterior")
def test_loo_chooses_the_count_of_clusters():
    elpd = blm.compare({k: blm.loo(lines(k), ROWS) for k in (1, 2, 3)}).elpd.to_series()
    one, two, three = (elpd[elpd.index.astype(int) == k].item() for k in (1, 2, 3))
    assert two > one + 100 and two > three - 1


def test_gaps_offsets_and_arrays_give_the_draws_of_the_plain_table():
    expected = mixture("y ~ x", ROWS[1:])
    holed = ROWS.assign(x=ROWS.x.where(ROWS.index > 0), y=ROWS.y + ROWS.line)
    with pytest.warns(UserWarning, match="dropped 1 row"):
        post = mixture("y ~ x + offset(line)", holed)
    assert_allclose(post.coef, expected.coef, rtol=1e-6)
    assert_allclose(post.membership.sel(obs=expected.obs), expected.membership, atol=1e-6)
    assert_allclose(models.membership(post, holed)[1:], expected.membership, atol=1e-6)
    pair = np.c_[np.ones(149), ROWS.x[1:]], ROWS.y.values[1:]
    assert_allclose(models.membership(mixture(*pair), pair), expected.membership, atol=1e-6)


def test_each_group_has_its_own_clusters():
    both = pd.concat([ROWS.assign(g="a"), ROWS.assign(g="b", y=9 - ROWS.y)], ignore_index=True)
    both = both.sample(frac=1, random_state=0)
    post = mixture("y ~ x", both, by="g")
    assert_allclose(post.coef.sel(term="x").mean(DRAWS), [[2, -1], [-2, 1]], atol=0.1)
    assert_allclose(post.membership.sortby("obs"), np.tile(lines().membership, (2, 1)), atol=0.03)
    assert_allclose(models.membership(post, both), post.membership, atol=1e-9)


def test_the_predictive_plot_draws_both_peaks():
    y = np.random.default_rng(0).normal(size=200) + np.tile([0, 20], 100)
    ax = plot.predictive(mixture("y ~ 1", {"y": y}), {"y": y}, rng=0)
    for x, density in (line.get_data() for line in ax.lines):
        low, middle, high = np.interp([0, 10, 20], x, density)
        assert middle < min(low, high) / 3
    plt.close("all")


def test_the_plot_colours_each_row_by_its_cluster():
    post = lines()
    ax = plot.clusters(post, ROWS)
    drawn = [line.get_data() for line in ax.lines if len(line.get_xdata())]
    for c, (x, y) in enumerate(drawn):
        own = ROWS[post.membership.argmax("cluster").values == c]
        assert_allclose(ax.collections[c].get_offsets(), own[["x", "y"]])
        assert_allclose(np.polyfit(x, y, 1)[::-1], post.coef.mean(DRAWS)[c])
    assert len(drawn) == 2
    legend = plot.clusters(post.sel(cluster=[1, 0]).transpose("cluster", ...), ROWS).get_legend()
    assert legend.get_texts()[0].get_text() == f"1 ({post.share.mean(DRAWS).values[1]:.0%})"
    plt.close("all")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        *[(lambda k=k: mixture("y ~ x", ROWS, k), ValueError, "k must") for k in (0, 21)],
        (lambda: mixture("y ~ x", ROWS, prior=blm.Flat()), ValueError, "proper prior"),
        (lambda: mixture("y ~ x", ROWS[:4]), NoPosteriorError, "too few rows"),
        (lambda: mixture("I(2 * x) ~ x", ROWS), NoPosteriorError, "exact"),
        (lambda: models.membership(blm.fit("y ~ x", ROWS), ROWS), ValueError, "of mixture"),
        (lambda: models.membership(lines().sel(cluster=0), ROWS), ValueError, "all its clusters"),
        (lambda: models.membership(lines(), ROWS[["x"]]), ValueError, "'y'"),
        (lambda: blm.predict(lines(3).sel(cluster=[0, 1]), ROWS), ValueError, "lacks some"),
    ],
)
def test_what_has_no_meaning_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()
