"""dynamic, against a Kalman filter and a loop over cross-products."""

import itertools
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.dense import known_prior
from helpers.tables import MACRO, NILE
from numpy.testing import assert_allclose
from oracle import assert_same_posterior, exact_posterior
from scipy import optimize, special, stats

import bayeslm as blm
from bayeslm import models
from bayeslm.conjugate.forgetting import thin
from bayeslm.conjugate.update import PriorRows
from bayeslm.messages import NoPosteriorError

MODULE = import_module("bayeslm.models.dynamic")
PRIOR = blm.NormalInverseGamma(0, 0.1, 2, 3)


@pytest.mark.parametrize(
    "prior",
    [
        None,
        blm.MatrixNormalWishart(1, 0.5, 2, 4),
        blm.GPrior(),
        blm.Informative(0, {"unemp": 1}, 2),
    ],
)
@pytest.mark.parametrize("left", ["infl", "infl + tbilrate"])
@pytest.mark.filterwarnings("ignore:there is no posterior before")
def test_no_discount_ends_at_the_static_fit(left, prior):
    formula, options = (f"{left} ~ unemp + I(year > 1990)", {"prior": prior, "weights": "pop"})
    post, static = (
        models.dynamic(formula, MACRO, discount=1, **options),
        blm.fit(formula, MACRO, **options),
    )
    assert_same_posterior(post.isel(time=-1), static)
    xr.testing.assert_allclose(blm.predict(post, MACRO), blm.predict(static, MACRO))
    if isinstance(prior, blm.MatrixNormalWishart):
        assert_allclose(post.log_evidence, static.log_evidence)


def test_discounting_is_a_kalman_filter_even_across_gaps():
    data = MACRO.assign(infl=MACRO.infl.mask(MACRO.index.isin([0, 50, 51, 202])))
    delta, beta = 0.9, 0.96
    with pytest.warns(UserWarning, match="dropped 4 rows"):
        post = models.dynamic(
            "infl ~ unemp",
            data,
            discount=delta,
            variance_discount=beta,
            prior=blm.NormalInverseGamma([1, 0], 0.1, 2, 3),
        )
    mean, C, scatter, df, score = np.array([1.0, 0]), 10 * np.eye(2), 6, 4, 0
    for t, (x, y) in enumerate(zip(np.c_[np.ones(203), data.unemp], data.infl, strict=True)):
        C, scatter, df = C + (1 / delta - 1) * C, beta * scatter, beta * df
        if not np.isnan(y):
            c, e = 1 + x @ C @ x, y - x @ mean
            law = stats.t(df, x @ mean, np.sqrt(c * scatter / df))
            assert_allclose(
                [post.one_step_upper[t], post.log_density[t]],
                [law.ppf(0.975), law.logpdf(y)],
                rtol=1e-8,
            )
            mean, C = mean + C @ x * e / c, C - np.outer(C @ x, C @ x) / c
            scatter, df, score = scatter + e * e / c, df + 1, score + law.logpdf(y)
        assert_allclose(
            [post.coef[t], post.se[t]], [mean, np.sqrt(C.diagonal() * scatter / df)], rtol=1e-8
        )
    assert_allclose(post.score, score)
    assert_allclose(
        blm.predict(post.isel(time=slice(100)), data[100:101]).upper, post.one_step_upper[100]
    )


def test_a_flat_start_is_weighted_least_squares_and_each_pair_is_scored():
    post = models.dynamic(
        "infl + tbilrate ~ unemp", MACRO, discount=[0.7, 0.9, 1], variance_discount=[0.9, 1]
    )
    assert post.coef[:3].isnull().all() and post.coef[3:].notnull().all()
    each = models.dynamic("infl + tbilrate ~ unemp", MACRO, discount=0.9, variance_discount=0.9)
    assert_allclose(post.scores.sel(discount_tried=0.9, variance_discount_tried=0.9), each.score)
    assert_allclose(post.score, special.logsumexp(post.scores) - np.log(6))
    assert post.discount == 0.7
    X, Y = np.c_[np.ones(203), MACRO.unemp], MACRO[["infl", "tbilrate"]].to_numpy()
    exact = exact_posterior(X[:60], Y[:60], 0.9 ** np.arange(60)[::-1])
    assert_allclose(each.coef[59], exact.coef, rtol=1e-9)
    df = 0.9 * float(each.df[59])
    shape = (1 + X[60] @ exact.V @ X[60] / 0.9) * 0.9 * exact.Psi / df
    assert_allclose(
        each.log_density[60], stats.multivariate_t(X[60] @ exact.coef, shape, df).logpdf(Y[60])
    )


def test_a_late_start_is_warned_of():
    with pytest.warns(UserWarning, match="no posterior before the time 128"):
        models.dynamic("infl ~ I(year > 1990)", MACRO)


@pytest.mark.parametrize("q", [1, 2])
@pytest.mark.parametrize("flat", [False, True])
def test_the_filter_matches_a_loop_over_cross_products(q, flat, rng):
    n, delta, beta = 24, 0.9, 0.8
    X, Y, w = rng.normal(size=(n, 2)), rng.normal(size=(n, q)), rng.uniform(0.5, 2, n)
    w[[1, 12]] = 0
    prior = None if flat else known_prior(q)
    post = models.dynamic(X, Y, discount=delta, variance_discount=beta, prior=prior, weights=w)

    if flat:
        first = 3 + q  # the rows that it takes for a posterior to exist
        assert post.log_density[:first].isnull().all() and post.df[: first - 1].isnull().all()
        rows = np.c_[X, Y][:first]
        S = rows.T * w[:first] * delta ** np.arange(first)[::-1] @ rows
        A, moment, df = S[:2, :2], S[:2, 2:], 1
        Psi = S[2:, 2:] - moment.T @ np.linalg.solve(A, moment)
    else:
        first, A, Psi, df = 0, prior.precision, prior.scale, 4
        moment = A @ prior.mean
    for t in range(first, n):
        A, moment, Psi, df, truth = delta * A, delta * moment, beta * Psi, beta * df, np.nan
        if w[t]:
            error = Y[t] - X[t] @ np.linalg.solve(A, moment)
            c = 1 / w[t] + X[t] @ np.linalg.solve(A, X[t])
            truth = stats.multivariate_t.logpdf(error, shape=c * Psi / df, df=df)
            A, moment = A + w[t] * np.outer(X[t], X[t]), moment + w[t] * np.outer(X[t], Y[t])
            Psi, df = Psi + np.outer(error, error) / c, df + 1
        now = post.isel(time=t)
        L, G = now.coef_root.values, now.noise_root.values.reshape(q, -1)
        assert_allclose(now.log_density, truth)
        assert_allclose(now.coef.values.reshape(2, q), np.linalg.solve(A, moment), atol=1e-12)
        assert_allclose(L @ L.T, np.linalg.inv(A))
        assert_allclose(G @ G.T, Psi)
        assert_allclose(now.df, df)


def test_rows_before_a_late_start_count_as_they_have_faded(rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    X[:19, 1] = 0
    with pytest.warns(UserWarning, match="no posterior before the time 19"):
        post = models.dynamic(X, y, discount=0.9)
    assert post.df[:19].isnull().all()
    assert_allclose(post.df[19], (1 - 0.9**20) / 0.1 - 2)


def test_a_weak_prior_fades_until_the_filter_starts(rng):
    class OnTheFirstTerm(blm.Prior):
        def rows(self, data):
            return PriorRows(np.array([[2.0, 0, 1]]), -1)

    X, y = rng.normal(size=(9, 2)), rng.normal(size=9)
    X[:3, 1] = 0
    post = models.dynamic(X, y, discount=0.5, prior=OnTheFirstTerm())
    rows = np.r_[[[2.0, 0, 1]], np.c_[X, y][:4]] * np.sqrt(0.5 ** np.arange(4, -1, -1))[:, None]
    coef, scatter, *_ = np.linalg.lstsq(rows[:, :2], rows[:, 2])
    L = post.coef_root.values[3]
    assert post.df[:3].isnull().all()
    assert_allclose(post.coef[3], coef)
    assert_allclose(L @ L.T, np.linalg.inv(rows[:, :2].T @ rows[:, :2]))
    assert_allclose((post.noise_root[3] ** 2).sum(), scatter)
    # Faded so fast, the four rows count for less than the terms need.
    assert models.dynamic(X, y, discount=0.1, prior=OnTheFirstTerm()).df[3] == 1


def test_a_series_that_never_has_a_posterior_is_refused(rng):
    with pytest.raises(NoPosteriorError, match="collinear"):
        models.dynamic(np.ones((9, 2)), rng.normal(size=9))


def series(rng, n=60):
    """A level and one slope drift, and another slope does not."""
    x, z = rng.normal(size=(2, n))
    level, slope = 0.2 * rng.normal(size=(2, n)).cumsum(1)
    return pd.DataFrame({"x": x + 1, "z": z, "y": level + slope * x - z + rng.normal(size=n)})


def kalman(data, forget):
    """The centres, their scales and the log densities under PRIOR; ``forget(V, M)`` gives R."""
    X = np.c_[np.ones(len(data)), data.drop(columns="y")]
    mean, V, scatter, df, path = np.zeros(X.shape[1]), 10 * np.eye(X.shape[1]), 6, 4, []
    for t, (x, y) in enumerate(zip(X, data.y, strict=True)):
        R = forget(V, (0.1 * np.eye(len(x)) + X[:t].T @ X[:t]) / max(t, 1))
        c, e = 1 + x @ R @ x, y - x @ mean
        density = stats.t.logpdf(e, df, 0, np.sqrt(c * scatter / df))
        mean, V = mean + R @ x * e / c, R - np.outer(R @ x, R @ x) / c
        scatter, df = scatter + e * e / c, df + 1
        path.append((mean, np.sqrt(V.diagonal() * scatter / df), density))
    return [np.array(each) for each in zip(*path, strict=True)]


def assert_follows(post, path, rtol=1e-9):
    for name, expected in zip(("coef", "se", "log_density"), path, strict=True):
        assert_allclose(post[name], expected, rtol=rtol, atol=rtol)


def mixture_limit(level, weight, centre, scale, df):
    def gap(x):
        return weight @ special.stdtr(df, (x - centre) / scale) - level

    return optimize.brentq(gap, -1e6, 1e6, xtol=1e-12)


def test_listed_discounts_give_the_mixture_of_single_fits_by_the_rows_so_far(rng):
    data = series(rng)
    data.loc[[20, 21], "y"] = np.nan
    deltas, betas = [0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 1], [0.85, 0.9, 0.95, 1]

    def fit(delta, beta):
        with pytest.warns(UserWarning, match="dropped 2 rows"):
            return models.dynamic(
                "y ~ x", data, discount=delta, variance_discount=beta, prior=PRIOR
            )

    post, pairs = fit(deltas, betas), np.array(list(itertools.product(deltas, betas)))
    each = xr.concat([fit(*pair) for pair in pairs], "pair", join="outer")
    so_far = each.log_density.fillna(0).cumsum("time").values
    weight = special.softmax(so_far, axis=0)
    assert_allclose(
        [post.log_evidence, post.log_density.sum()], special.logsumexp(so_far[:, -1]) - np.log(32)
    )
    assert_allclose(post.scores.values.ravel(), so_far[:, -1])
    table, settings = blm.summary(post), blm.settings(post)
    for t in (3, 21, 58):
        w, now, after = weight[:, t], each.isel(time=t, term=1), each.isel(time=t + 1)
        centre, scale, df = now.coef.values, now.se.values, now.df.values
        variance = w @ (scale**2 * df / (df - 2) + (centre - w @ centre) ** 2)
        assert_allclose([post.coef[t, 1], post.se[t, 1] ** 2], [w @ centre, variance])
        assert_allclose(table.upper[t, 1], mixture_limit(0.975, w, centre, scale, df))
        df = df * pairs[:, 1]
        scale = (after.one_step_upper - after.one_step).values / stats.t.ppf(0.975, df)
        lower = mixture_limit(0.025, w, after.one_step.values, scale, df)
        ahead = blm.predict(post.isel(time=t), data[t + 1 : t + 2])
        assert_allclose([post.one_step_lower[t + 1], ahead.lower.item()], lower)
        for name, values in zip(("discount", "variance_discount"), pairs.T, strict=True):
            found = settings.sel(setting=name).isel(time=t)
            expected = np.quantile(values, [0.025, 0.5, 0.975], weights=w, method="inverted_cdf")
            assert_allclose([found.lower, found.estimate, found.upper], expected)
    assert post.discount == settings.estimate[-1, 0] and (post.integration_error == 0).all()


@pytest.mark.parametrize("prior", [blm.Ridge(), blm.HyperG(), blm.ZellnerSiow(), "earlier"])
def test_with_no_discount_a_free_scale_is_integrated_as_fit_does(prior, rng):
    data = series(rng, 30)
    data.loc[:3, "y"] = 0  # so that the rows before the start have a say in the scale
    if prior == "earlier":
        prior = blm.fit("y ~ x + z", series(rng, 12), prior=blm.Ridge())
    post = models.dynamic("y ~ x + z", data, discount=1, prior=prior).isel(time=-1)
    static = blm.fit("y ~ x + z", data, prior=prior)
    found, expected = blm.summary(post), blm.summary(static)
    for limit in ("lower", "upper"):
        assert (
            abs(found[limit] - expected[limit]) < 0.005 * (expected.upper - expected.lower)
        ).all()
    assert_allclose(blm.settings(post).estimate, blm.settings(static).estimate, rtol=0.02)
    if "log_evidence" in post:
        assert_allclose(post.log_evidence, static.log_evidence, atol=1e-3)


@pytest.mark.parametrize("discount", [None, {"x": None}])
def test_no_time_uses_later_rows_however_they_are_cut_into_blocks(discount, rng, monkeypatch):
    data = series(rng)
    whole = models.dynamic("y ~ x + z", data, discount=discount)
    monkeypatch.setattr(MODULE, "_BLOCK", 1)
    early = models.dynamic("y ~ x + z", data[:40], discount=discount)
    for name in (name for name in early if "time" in early[name].dims):
        assert_allclose(early[name], whole[name].isel(time=slice(40)), rtol=1e-8, atol=1e-10)


def test_thinning_keeps_heavy_nodes_exactly_and_the_rest_on_average(rng):
    weight = special.softmax(3 * rng.normal(size=(2, 50)), axis=1)
    weight[1, 3:] = 0
    total = np.zeros_like(weight)
    for offset in np.arange(0.5, 1000) / 1000:
        kept, share = thin(weight, 8, offset)
        assert (np.diff(kept) > 0).all()
        assert_allclose(share.sum(1), weight.sum(1))
        assert share[0, kept[0] == weight[0].argmax()] == weight[0].max()
        total[[[0], [1]], kept] += share / 1000
    assert_allclose(total, weight, atol=1 / 8 / 1000)  # one offset's share of the threshold


def test_thinning_moves_limits_by_about_the_stated_error(monkeypatch):
    post = models.dynamic("volume ~ 1", NILE).isel(time=slice(10, None))
    monkeypatch.setattr(MODULE, "_KEPT", 1000)
    full = models.dynamic("volume ~ 1", NILE).isel(time=slice(10, None))
    assert post.sizes["node_axis"] == 32 < full.sizes["node_axis"]
    found, expected = blm.summary(post), blm.summary(full)
    moved = abs(found.upper - expected.upper) / (expected.upper - expected.lower)
    assert moved.mean() < 0.005 and moved.mean() < 2 * post.integration_error.mean() < 0.02
    assert_allclose(post.log_density, full.log_density)


def test_discounts_by_term_are_a_kalman_filter_with_steady_steps(rng):
    data, delta = series(rng), np.array([1, 0.8, 0.95])
    post = models.dynamic("y ~ x + z", data, discount={"z": 0.95, "x": 0.8}, prior=PRIOR)
    assert_follows(
        post, kalman(data, lambda V, M: V + np.diag((1 - delta) ** 2 / delta / M.diagonal()))
    )
    ahead = blm.predict(post.isel(time=slice(30)), data[30:31])
    assert_allclose(ahead.upper, post.one_step_upper[30])


def test_a_flat_start_by_term_is_generalised_least_squares(rng):
    data = series(rng, 12)
    data.loc[:10, "z"] = 0
    post = models.dynamic("y ~ x + z", data, discount={"x": 0.5})
    X, x, age = np.c_[np.ones(12), data.x, data.z], data.x.to_numpy(), np.arange(12)[::-1]
    K = np.eye(12) + np.outer(x, x) * np.minimum.outer(age, age) * 0.5 / np.mean(x**2)
    V = np.linalg.inv(X.T @ np.linalg.solve(K, X))
    coef = V @ X.T @ np.linalg.solve(K, data.y)
    residual = data.y - X @ coef
    assert_allclose(post.coef[-1], coef)
    assert_allclose(post.se[-1] ** 2, V.diagonal() * (residual @ np.linalg.solve(K, residual)) / 9)


def test_equal_discounts_for_all_terms_are_the_shared_one(rng):
    data = series(rng)
    shared = models.dynamic("y ~ x", data, discount=0.9)
    for given in ({"Intercept": 0.9, "x": 0.9}, pd.Series(0.9, ["x", "Intercept"])):
        xr.testing.assert_identical(models.dynamic("y ~ x", data, discount=given), shared)


def test_many_open_discounts_by_term_are_sampled_evenly(rng, monkeypatch):
    data, given = series(rng, 40), {"Intercept": [1, 0.8], "x": None, "z": None}
    post = models.dynamic("y ~ x + z", data, discount=given)
    monkeypatch.setattr(import_module("bayeslm.models.discounts"), "_MOST_COMBINED", 4096)
    assert_allclose(post.score, models.dynamic("y ~ x + z", data, discount=given).score, atol=0.03)
    assert list(blm.settings(post).setting) == [f"discount[{term}]" for term in given]


@pytest.mark.parametrize(
    ("given", "words"),
    [({"xx": 0.9}, "unknown term 'xx'"), ({"x": [0.9, 0]}, "discount of 'x' must be above 0")],
)
def test_bad_discounts_by_term_are_refused(given, words, rng):
    with pytest.raises(ValueError, match=words):
        models.dynamic("y ~ x", series(rng), discount=given)


def test_the_default_ignores_origins_and_units(rng):
    data = series(rng)
    post = models.dynamic("y ~ x + z", data)
    moved = models.dynamic("y ~ x + z", data.assign(x=2000 + data.x / 50, y=7 * data.y - 3))
    assert_allclose(moved.one_step_upper, 7 * post.one_step_upper - 3, rtol=1e-6)
    assert_allclose(moved.coef[:, 1], 350 * post.coef[:, 1], rtol=1e-6)


def test_an_idle_terms_discount_gives_way_to_steady_steps(rng):
    data = series(rng, 300).drop(columns="z")
    data.loc[40:289, "x"] = 3.0

    def forget(V, M):
        return V / 0.8 if np.trace(V @ M) < 1e4 else V + 0.05 * np.linalg.inv(M)

    post = models.dynamic("y ~ x", data, discount=0.8, prior=PRIOR)
    assert_follows(post, kalman(data, forget), rtol=1e-7)
    assert post.se[289, 1] < 2 * post.se[120, 1]


@pytest.mark.parametrize("discount", [None, 0.005, 0.5, {"x": 0.5}])
def test_a_predictor_that_stands_still_costs_no_digits(discount, rng):
    x = np.r_[rng.normal(size=20), np.zeros(1200), 1]
    y = x + 0.3 * rng.normal(size=len(x)).cumsum() + rng.normal(size=len(x))
    post = models.dynamic("y ~ x", {"x": x, "y": y}, discount=discount)
    assert post.se[10:].max() < 2000 and abs(post.coef[10:]).max() < 200
    if not isinstance(discount, dict):  # a fixed intercept depends on the origin
        moved = models.dynamic("y ~ x", {"x": x + 100.1, "y": y}, discount=discount)
        assert_allclose(moved.one_step, post.one_step, atol=1e-7)


def test_a_start_long_after_the_first_rows_have_faded_is_finite(rng):
    data = {"x": np.r_[rng.normal(size=5), np.zeros(400)], "y": rng.normal(size=405)}
    with pytest.warns(UserWarning, match="no posterior before the time 400"):
        post = models.dynamic("y ~ x + late", data | {"late": np.arange(405) >= 400}, discount=0.1)
    assert (post.se[400:] < 1e4).all()


def test_by_default_a_long_gap_leaves_the_noise_known(rng):
    data = series(rng, 200)
    data.loc[50:189, "y"] = np.nan
    with pytest.warns(UserWarning, match="dropped 140 rows"):
        post = models.dynamic("y ~ x", data)
    assert_allclose(blm.noise(post).upper[189], blm.noise(post).upper[49])
    assert_allclose(post.df[189], post.df[49])
    # A shared discount gives way once the mean's sd is about 100 times the noise's.
    assert 0 < post.one_step_upper[190] - post.one_step[190] < 2 * 100 * post.sigma_hat[189]


def test_a_mixture_and_a_single_law_still_predict_once_joined(rng):
    data = series(rng)
    fits = [models.dynamic("y ~ x", data, discount=given) for given in (0.7, [0.7, 0.9])]
    joined = xr.concat(fits, "fit", join="outer", data_vars="all")
    for i, post in enumerate(fits):
        assert_allclose(blm.predict(joined.isel(fit=i), data).upper, blm.predict(post, data).upper)


def test_the_default_follows_a_random_walk_with_no_noise(rng):
    y = rng.normal(size=300).cumsum()
    post = models.dynamic("y ~ 1", {"y": y})
    assert post.discount <= 0.15
    assert (y - post.one_step)[30:].std() < 1.02 * np.diff(y)[29:].std()


@pytest.mark.parametrize("discount", [None, {"x": None}])
def test_one_drifting_slope_among_fixed_ones_is_covered(discount, rng):
    inside = []
    for _ in range(20):
        x, z, noise, steps = rng.normal(size=(4, 200))
        slope = 0.2 * steps.cumsum()
        data = {"x": x, "z": z, "y": 1 + slope * x - z + noise}
        post = models.dynamic("y ~ x + z", data, discount=discount)
        table = blm.summary(post.sel(term="x").isel(time=slice(10, None)))
        inside.append((table.lower < slope[10:]) & (slope[10:] < table.upper))
    assert np.mean(inside) > 0.9


@pytest.mark.parametrize("by", [None, "g"])
def test_one_step_predictions_put_the_offset_back(rng, by):
    data = pd.DataFrame(rng.normal(size=(40, 3)), columns=["x", "known", "y"]).assign(g="a")
    options = {"discount": [0.8, 0.95], "by": by}
    found = models.dynamic("y ~ x + offset(known)", data, **options)
    plain = models.dynamic("y ~ x", data.assign(y=data.y - data.known), **options)
    for name in ("one_step", "one_step_lower", "one_step_upper"):
        assert_allclose(found[name], plain[name] + data.known.to_numpy())
    assert_allclose(found.log_density, plain.log_density)


@pytest.mark.parametrize("response", ["y", "y + z"])
def test_hundreds_of_nodes_score_as_each_does_alone(rng, response):
    data, prior = series(rng), blm.MatrixNormalWishart(0, 0.1, 1, 3)
    data.loc[[5, 6, 30], "y"] = np.nan
    deltas, betas = np.linspace(0.02, 1, 90), np.linspace(0.7, 1, 6)

    def fitted(delta, beta):
        how = {"discount": delta, "variance_discount": beta, "prior": prior}
        return models.dynamic(f"{response} ~ x", data, **how)

    with pytest.warns(UserWarning, match="dropped 3 rows"):
        scores = fitted(deltas, betas).scores
        for i, j in [(0, 0), (40, 5), (80, 2), (89, 3)]:
            assert_allclose(scores[i, j], fitted(deltas[i], betas[j]).score, rtol=1e-9)
