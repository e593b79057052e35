"""Each way of solving for many levels, or for many nodes of the noise, gives the dense answer."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers.multilevel import Curve, Dense, Group, interval, unbalanced
from numpy.testing import assert_allclose
from scipy import sparse, stats

import bayeslm as blm
from bayeslm import limits
from bayeslm.conjugate import blocks, columns, integrate
from bayeslm.models.multilevel import family
from bayeslm.models.multilevel.family import Multilevel
from bayeslm.models.multilevel.parts import Parts
from bayeslm.models.multilevel.stored import Stored
from bayeslm.results.result import unpack

DATA = unbalanced(3, n=260, groups=130, others=101).assign(
    room=lambda d: d.g // 2 * 2 % 128, school=lambda d: d.room // 16
)
NEW = DATA[:4].assign(g=[DATA.g[0], DATA.g[0], 999, 999])
LINE, SLOPE = ["1", "x"], ("Intercept", "x")
#: A formula, its terms, its blocks with the widest grouping first, and the noise's terms.
MODELS = {
    "crossed": ("(1 | g) + (1 | h)", LINE, [Group("g"), Group("h")], []),
    "nested": (
        "(1 | g) + (1 | room) + (1 | school)",
        LINE,
        [Group("g"), Group("room"), Group("school")],
        [],
    ),
    "slopes": (
        "(1 + x | g) + (1 + v | h)",
        LINE,
        [Group("g", *SLOPE), Group("h", "Intercept", "v")],
        [],
    ),
    "smooth": (
        "s(t, k=6) + (1 | g) + (1 | h)",
        [*LINE, f"(t - {DATA.t.mean()})"],
        [Group("g"), Group("h"), Curve("t", 6)],
        [],
    ),
    "noise": ("(1 | g) + (1 | h)", LINE, [Group("g"), Group("h")], ["v"]),
    "noise by a factor": ("(1 + x | g)", LINE, [Group("g", *SLOPE)], ["c"]),
}


def fitted(name, monkeypatch):
    """The fit and its dense twin, whose log evidences must differ only by a constant."""
    formula, terms, parts, noise = MODELS[name]
    calls, at = [], Multilevel.at
    monkeypatch.setattr(Multilevel, "at", lambda *given: calls.append(given) or at(*given))
    options = {"noise": f"~ {noise[0]}"} if noise else {}
    post = blm.fit(f"y ~ x + {formula}", DATA, weights="w", progress=False, **options)
    dense, (model, _, prior) = Dense(DATA, terms, parts, noise, DATA.w), calls[0]
    z = np.random.default_rng(0).normal(size=(4, dense.size))
    assert np.ptp(at(model, z, prior)[1] - dense.solver()(z).log_evidence) < 1e-9
    return post, dense, model


def traced(call):
    """The most numbers that a call holds, once it has imported what it needs."""
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1] // 8
    tracemalloc.stop()
    return peak


def assert_dense(post, dense):
    z, weight = Stored.read(unpack(post)).z, post.node_weight.values
    found = blm.predict(post, NEW, kind="mean")
    expected = interval(weight, dense.solver(NEW)(z))
    assert_allclose([found.lower, found.estimate, found.upper], expected, atol=1e-5)


@pytest.mark.parametrize("name", ["crossed", "nested", "slopes", "smooth"])
def test_sparse_elimination_gives_the_dense_posterior(name, monkeypatch):
    monkeypatch.setattr(blocks, "_WORTH_THINNING", 0)
    post, dense, model = fitted(name, monkeypatch)
    assert model.sums.dense_width < model.sums.within.shape[0] - 30
    assert_dense(post, dense)


def test_levels_that_join_too_many_pairs_give_it_too(monkeypatch):
    monkeypatch.setattr(blocks, "MOST_PAIRS", 0)
    monkeypatch.setattr(Multilevel, "_cost", lambda self: 1.0)  # for fewer nodes
    post, dense, model = fitted("slopes", monkeypatch)
    assert sparse.issparse(model.sums.between) and not sparse.issparse(model.sums.within)
    assert_dense(post, dense)


@pytest.mark.parametrize("name", ["noise", "noise by a factor"])
def test_the_noises_table_gives_the_dense_posterior(name, monkeypatch):
    post, dense, model = fitted(name, monkeypatch)
    assert model.cells
    assert_dense(post, dense)


def test_noise_beside_sparse_elimination_gives_it_too(monkeypatch):
    monkeypatch.setattr(blocks, "_WORTH_THINNING", 0)
    monkeypatch.setattr(Multilevel, "_cells", lambda self: None)
    monkeypatch.setattr(Multilevel, "_cost", lambda self: 1.0)  # for fewer nodes
    monkeypatch.setattr(Parts, "shapes", [(1, DATA.h.nunique())])
    post, dense, model = fitted("noise", monkeypatch)
    assert sparse.issparse(model.sums.within)
    assert_dense(post, dense)


def test_draws_through_sparse_elimination_have_the_dense_covariance(monkeypatch):
    monkeypatch.setattr(blocks, "_WORTH_THINNING", 0)
    post, dense, _ = fitted("crossed", monkeypatch)
    z, weight = Stored.read(unpack(post)).z, post.node_weight.values
    nodes = dense.solver(NEW)(z)
    apart = nodes.mean - weight @ nodes.mean
    expected = np.tensordot(weight * nodes.psi / (nodes.df - 2), nodes.covariance, 1)
    root = np.linalg.cholesky(expected + apart.T * weight @ apart)
    draws = blm.sample(post, draws=20_000, chains=1, new=NEW, kind="mean", rng=0).predicted[0]
    white = np.linalg.solve(root, (draws.values - weight @ nodes.mean).T)
    moments = np.vstack([white, (white[:, None] * white - np.eye(4)[..., None]).reshape(16, -1)])
    assert (abs(moments.mean(1)) < 4 * stats.sem(moments, axis=1)).all()


def test_crossed_levels_that_fill_in_count_against_the_limit(rng, monkeypatch):
    monkeypatch.setattr(family, "MOST_BESIDE", 150)
    monkeypatch.setattr(columns.Columns, "sums", None)  # the refusal comes before those
    data = pd.DataFrame({"g": np.arange(3000) // 6, "h": rng.integers(300, size=3000)})
    with pytest.raises(ValueError, match="must be solved together, and the limit is 150"):
        blm.fit("y ~ (1 | g) + (1 | h)", data.assign(y=rng.normal(size=3000)))


def test_nodes_that_would_not_fit_in_memory_are_refused_before_any_is_solved(monkeypatch):
    monkeypatch.setattr(limits, "MOST_ENTRIES", 2 * 10**5)
    monkeypatch.setattr(Multilevel, "at", None)
    with pytest.raises(ValueError, match="a multilevel fit would need"):
        blm.fit("y ~ C(h) + (1 | g)", DATA)


def test_so_are_nodes_whose_own_sums_would_not(monkeypatch):
    monkeypatch.setattr(limits, "MOST_ENTRIES", 2 * 10**5)
    monkeypatch.setattr(Multilevel, "at", None)
    with pytest.raises(ValueError, match="integrating over the settings would need"):
        blm.fit("y ~ (1 | g) + (1 | h)", DATA, noise="~ v")


def test_a_fit_is_refused_by_the_nodes_that_it_keeps_and_not_by_those_it_tries(monkeypatch):
    def fit():
        return blm.fit("y ~ C(h) + (1 + x | g)", DATA, progress=False)

    monkeypatch.setattr(integrate, "_ROOM", 10**5)
    peak = traced(fit)
    monkeypatch.setattr(limits, "MOST_ENTRIES", 1.6 * peak)  # LAPACK's copy is not traced
    fit()
    monkeypatch.setattr(limits, "MOST_ENTRIES", 0.7 * peak)
    with pytest.raises(ValueError, match="integrating over the settings would need"):
        fit()


@pytest.mark.parametrize("prior", [blm.GPrior(), blm.Ridge()])
def test_nodes_that_are_solved_again_give_the_same_posterior(prior, monkeypatch):
    kept = blm.fit("y ~ x + v + (1 | g)", DATA, prior=prior, progress=False)
    monkeypatch.setattr(integrate, "_ROOM", 200)
    again = blm.fit("y ~ x + v + (1 | g)", DATA, prior=prior, progress=False)
    for verb in (blm.summary, blm.settings, blm.effects):
        assert_allclose(verb(again).upper, verb(kept).upper, atol=1e-4)


def test_rows_that_would_not_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr(family, "learn", None)
    monkeypatch.setattr(limits, "MOST_ENTRIES", 10**6)
    with pytest.raises(ValueError, match="a multilevel fit would need"):
        blm.fit("y ~ x + v + (1 | g)", pd.concat([DATA] * 200, ignore_index=True))


@pytest.mark.parametrize("noise", [None, "~ x"])
def test_the_rows_are_counted_at_about_what_they_take(noise, rng, monkeypatch):
    data = pd.DataFrame({"g": np.arange(200_000) % 500, "x": rng.normal(size=200_000)})
    data["y"] = rng.normal(size=200_000) + rng.normal(size=500)[data.g]
    counts = []
    monkeypatch.setattr(family, "check_entries", lambda count, *_: counts.append(count))
    peak = traced(lambda: blm.fit("y ~ x + (1 | g)", data, noise=noise, progress=False))
    assert 0.7 * peak < counts[0] < 1.3 * peak


def test_the_noise_at_many_rows_is_that_at_each_alone(rng):
    post = blm.fit("y ~ x", DATA, noise="~ v + c", progress=False)
    new = pd.DataFrame({"x": 0, "v": rng.standard_t(3, 3000), "c": rng.integers(2, size=3000)})
    many, few = blm.noise(post, new).isel(obs=slice(100)), blm.noise(post, new[:100])
    for name in ("estimate", "lower", "upper"):
        assert (abs(many[name] - few[name]) < 1e-3 * (few.upper - few.lower)).all()


def test_nested_levels_may_outnumber_the_limit_on_columns(rng):
    """The design is balanced, so the analysis of variance estimates the sds."""
    data = pd.DataFrame({"pupil": np.arange(40_000) // 2, "room": np.arange(40_000) // 4})
    data["y"] = rng.normal(size=40_000) + rng.normal(size=20_000)[data.pupil]
    data["y"] += 2 * rng.normal(size=10_000)[data.room]
    y = data.y.to_numpy().reshape(-1, 2, 2)
    rows, pupils, rooms = (a.var(-1, ddof=1).mean() for a in (y, y.mean(2), y.mean((1, 2))))
    found = blm.settings(blm.fit("y ~ (1 | pupil) + (1 | room)", data, progress=False))
    assert_allclose(found.estimate, np.sqrt([pupils - rows / 2, rooms - pupils / 2]), rtol=1e-3)
