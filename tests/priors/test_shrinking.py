"""The g-prior and ridge, against closed forms and scikit-learn."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers.grids import assert_limits, assert_matches, half_cauchy, krige, mesh
from helpers.tables import PLANT
from numpy.testing import assert_allclose
from oracle import assert_same_posterior, exact_posterior, moments, random_problem
from scipy import special, stats
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import bayeslm as blm
from bayeslm.conjugate.wide import _complete
from bayeslm.results.result import unpack


@pytest.mark.parametrize("q", [1, 3])
def test_the_g_prior_shrinks_and_gives_the_closed_form_bayes_factor(rng, q):
    X, Y, w, _ = random_problem(rng, 25, 4, q)
    post = blm.fit(X, Y, weights=w, prior=blm.GPrior(7))
    null = blm.fit(X[:, :1], Y, weights=w, prior=blm.GPrior(7))
    flat, mean = exact_posterior(X, Y, w), exact_posterior(X[:, :1], Y, w)
    assert post.df == 25 - q
    assert_allclose(post.coef[1:], 7 / 8 * flat.coef[1:], rtol=1e-9)
    assert_allclose(moments(post)[0][1:, 1:], 7 / 8 * flat.V[1:, 1:], rtol=1e-9)
    assert_allclose(moments(post)[1], (mean.Psi + 7 * flat.Psi) / 8, rtol=1e-9)
    left = np.linalg.eigvals(np.linalg.solve(mean.Psi, flat.Psi)).real
    expected = q * 21 / 2 * np.log(8) - 12 * np.log1p(7 * left).sum()
    assert_allclose(blm.compare({0: null, 1: post}).log_bayes_factor, [0, expected], rtol=1e-8)
    heavier = {p: blm.fit(X[:, :p], Y, weights=10 * w, prior=blm.GPrior(7)) for p in (1, 4)}
    assert_allclose(blm.compare(heavier).log_bayes_factor, [0, expected], rtol=1e-8)


@pytest.mark.parametrize(("n", "p"), [(40, 5), (12, 30)])
def test_ridge_matches_scikit_learn_and_the_dense_evidence(rng, n, p):
    X, _, _, _ = random_problem(rng, n, p, 1)
    Z = StandardScaler().fit_transform(X[:, 1:])
    y = Z[:, :4].sum(1) + 2 * rng.normal(size=n)
    contrasts = np.linalg.svd(np.ones((n, 1)))[0][:, 1:].T

    def log_evidence(penalty):  # in kernel form, with the intercept projected out
        K = contrasts @ (np.eye(n) + Z @ Z.T / penalty) @ contrasts.T
        return (
            -(
                np.linalg.slogdet(K)[1]
                + (n - 1) * np.log(contrasts @ y @ np.linalg.solve(K, contrasts @ y))
            )
            / 2
        )

    post = blm.fit(X, y, prior=blm.Ridge(2.5))

    peer = Ridge(alpha=2.5).fit(Z, y)
    assert_allclose(blm.predict(post, X).estimate, peer.predict(Z), rtol=1e-8)
    path = blm.ridge_path(X, y, penalties=[0.1, 3, 500])
    expected = [log_evidence(each) for each in (0.1, 3, 500)]
    assert_allclose(np.diff(path.log_evidence), np.diff(expected), rtol=1e-8)
    assert_allclose(path.log_evidence[1], blm.fit(X, y, prior=blm.Ridge(3)).log_evidence)
    hat = Z @ np.linalg.solve(Z.T @ Z + 3 * np.eye(p - 1), Z.T)
    assert_allclose(path.effective_slopes[1], np.trace(hat))


def test_with_one_slope_ridge_is_a_g_prior_in_any_units():
    g = blm.fit("stack_loss ~ air_flow", PLANT, prior=blm.GPrior(21 / 4))
    ridge = blm.fit("stack_loss ~ air_flow", PLANT, prior=blm.Ridge(4))
    assert_same_posterior(ridge, g)
    other = blm.fit("stack_loss ~ I(air_flow * 1e6 + 1e9)", PLANT, prior=blm.Ridge(4))
    assert_allclose(blm.compare({"g": g, "ridge": ridge, "units": other}).probability, 1 / 3)


@pytest.mark.parametrize(
    "prior", [blm.GPrior(), blm.Ridge(), blm.Informative({"year": 1}, {"year": 2}, 300)]
)
def test_priors_work_by_group_and_in_chunks(penguins, prior):
    formula, options = (
        "body_mass_g ~ year + bill_length_mm",
        {"prior": prior, "weights": "bill_depth_mm"},
    )
    chunks = [penguins.iloc[i::3] for i in range(3)]
    assert_same_posterior(
        blm.fit(formula, chunks, **options), blm.fit(formula, penguins, **options), 1e-5
    )
    alone = blm.fit(formula, penguins.query("species == 'Gentoo'"), **options)
    for data in (penguins, chunks):
        assert_same_posterior(
            blm.fit(formula, data, by="species", **options).sel(species="Gentoo"), alone, 1e-5
        )


@pytest.mark.parametrize("prior", [blm.GPrior(), blm.HyperG(), blm.Ridge(2), blm.Ridge()])
def test_shrinking_priors_say_what_they_cannot_do(four, prior):
    with pytest.raises(ValueError, match="has none"):
        blm.fit("y ~ 0 + x", four, prior=prior)
    with pytest.raises(ValueError, match=r"\['Intercept', 'z'\] are collinear"):
        blm.fit("y ~ x + z", four.assign(z=0.1), prior=prior)
    data = pd.concat([four.assign(g="a"), four.assign(g="b", x=1)])
    with pytest.warns(UserWarning, match="1 of 2 regressions"):
        assert blm.fit(
            "y ~ x", data, by="g", prior=prior
        ).log_evidence.isnull().values.tolist() == [False, True]


def dense_ridge_evidence(X, Y, penalty):
    """Up to a constant, with a flat intercept and noise."""
    Z, Y = stats.zscore(X), Y - Y.mean(0)
    C = np.eye(len(Z)) + Z @ Z.T / penalty
    scatter = np.linalg.slogdet(Y.T @ np.linalg.solve(C, Y))[1]
    return -(Y.shape[1] * np.linalg.slogdet(C)[1] + (len(Z) - 1) * scatter) / 2


def ridge_fit(X, Y):
    return blm.fit(np.c_[np.ones(len(X)), X], Y, prior=blm.Ridge())


def assert_penalty_matches_a_grid(X, Y):
    z, k = np.arange(-6, 13, 0.02), X.shape[1]
    heights = [dense_ridge_evidence(X, Y, k / np.exp(2 * each)) for each in z] + half_cauchy(z)
    cdf = special.softmax(heights).cumsum()
    expected = np.log(k) - 2 * np.interp([0.975, 0.025], cdf, z + 0.01)
    assert_limits(np.log(blm.settings(ridge_fit(X, Y))), expected)
    return heights


def test_the_penalty_is_right_for_responses_in_far_apart_units(rng):
    X = rng.normal(size=(13, 3))
    Y = (X @ rng.normal(size=(3, 2)) + rng.normal(size=(13, 2))) * [1e-9, 50]
    assert_penalty_matches_a_grid(X, Y)


@pytest.mark.parametrize("faint", [7.0, 8.0])
def test_the_penalty_spans_two_peaks(faint, rng):
    _, common, apart, rest = np.linalg.qr(np.c_[np.ones(30), rng.normal(size=(30, 3))])[0].T
    # A strong direction and a faint one each ask for a penalty of their own.
    X = np.c_[common + 1e-3 * apart, common - 1e-3 * apart]
    heights = assert_penalty_matches_a_grid(X, (8 * common + faint * apart + 5 * rest)[:, None])
    assert (np.diff(np.sign(np.diff(heights))) < 0).sum() == 2


@pytest.mark.parametrize(
    ("name", "n", "k", "size"),
    [
        *((name, 25, 3, size) for name in ("Ridge", "HyperG", "ZellnerSiow") for size in (0, 20)),
        ("Ridge", 6, 1, 0.3),
        ("Ridge", 12, 30, 0.5),
    ],
)
def test_a_free_scale_matches_a_grid(name, n, k, size, rng):
    X = rng.normal(size=(n, k)) * rng.uniform(0.5, 3, k) + 1
    y = size * X @ rng.normal(size=k) + rng.normal(size=n)
    Z, (z,) = X - X.mean(0), mesh(np.arange(-14, 22, 0.05))
    if name == "Ridge":  # z is the log of theta**2
        V, log_prior = np.diag(1 / (k * Z.var(0))), half_cauchy(z / 2) - np.log(2)
    else:
        law = stats.lomax(0.5) if name == "HyperG" else stats.invgamma(0.5, scale=n / 2)
        V, log_prior = np.linalg.inv(Z.T @ Z), np.ravel(law.logpdf(np.exp(z)) + z)
    V = np.exp(z) * V
    ones = np.ones((n, 1))
    grid = krige(np.eye(n) + Z @ V @ Z.T, ones, y, Z @ V[..., :1], V[:, :1, :1], 0).times(log_prior)

    post = blm.fit(np.c_[ones, X], y, prior=getattr(blm, name)())

    assert_matches(post, blm.summary(post).isel(term=1), grid)
    logs = (
        np.log(k) - grid.quantiles(z.ravel())[::-1]
        if name == "Ridge"
        else grid.quantiles(z.ravel())
    )
    assert_limits(np.log(blm.settings(post)), logs)
    null = krige(np.eye(n)[None], ones, y, 0 * ones, 0, 0).height[0]
    factor = post.log_evidence - blm.fit(ones, y, prior=blm.GPrior()).log_evidence
    # The grid leaves out a thousandth of the prior, at its ends.
    assert_allclose(factor, special.logsumexp(grid.height, b=0.05) - null, atol=2e-3)


@pytest.mark.parametrize("size", [1e4, 1e8, 1e11])
def test_overwhelming_slopes_are_not_shrunk_and_leave_the_noise_alone(size, rng):
    X = rng.normal(size=(30, 3))
    y = size * X.sum(1) + rng.normal(size=30)
    post, flat = ridge_fit(X, y), blm.fit(np.c_[np.ones(30), X], y)
    assert (abs(post.coef - flat.coef) < 0.01 * flat.se).all()
    # Far out, theta's prior is 1 / theta**2, which gives sigma one more power and a df less.
    assert_allclose(post.sigma_hat, flat.sigma_hat * np.sqrt(26 / 25), rtol=1e-3)


@pytest.mark.parametrize("prior", [blm.Ridge(), blm.HyperG(), blm.ZellnerSiow()])
def test_a_free_scale_ignores_units_origins_and_the_scale_of_the_weights(prior):
    moved = PLANT.assign(air_flow=PLANT.air_flow * 1e-30, water_temp=PLANT.water_temp + 1e7)
    moved["stack_loss"] = 1e40 * (PLANT.stack_loss + 1e3)
    a = blm.fit("stack_loss ~ .", PLANT, prior=prior)
    b = blm.fit("stack_loss ~ .", moved, prior=prior, weights=np.full(21, 1e6))
    assert_allclose(blm.settings(b).to_array(), blm.settings(a).to_array(), rtol=1e-6)
    assert_allclose(blm.summary(b).upper[1:] / [1e70, 1e40, 1e40], blm.summary(a).upper[1:], 1e-6)


@pytest.mark.parametrize("again", [np.r_[:9, 0], np.r_[:9, :9], np.tile(np.r_[:9], 100)])
def test_repeated_rows_that_can_all_be_fitted_are_refused_or_else_warned_of(rng, again):
    X, y = np.c_[np.ones(9), rng.normal(size=(9, 30))][again], rng.normal(size=9)[again]
    noisy = y + rng.normal(size=len(y))
    rows = pd.DataFrame(X[:, 1:]).add_prefix("x").assign(y=y)
    with pytest.raises(ValueError, match="exactly, with rows to spare"):
        blm.fit(X, y, prior=blm.Ridge())
    with pytest.warns(UserWarning, match="exactly, with rows to spare"):
        blm.fit("y ~ .", [rows[:5], rows[5:]], prior=blm.Ridge())
    with pytest.warns(UserWarning, match="exactly in 1 regression, with rows to spare"):
        blm.fit(np.stack([X, X]), np.stack([y, noisy]), prior=blm.Ridge())
    with pytest.raises(ValueError, match="exactly, with rows to spare"):
        blm.models.robust(X, y, prior=blm.Ridge())
    assert blm.fit(X, noisy, prior=blm.Ridge()).sigma_hat > 0.01
    assert blm.fit(X, y, prior=blm.Ridge(1.0)).sigma_hat > 0.001


@pytest.mark.parametrize("prior", [blm.Ridge(), blm.HyperG()])
def test_faint_noise_is_not_taken_for_none(rng, prior):
    X = np.c_[np.ones(50), rng.normal(size=(50, 3))]
    y = X @ [1.0, 2, 3, 4]
    assert_allclose(blm.fit(X, y + 1e-9 * rng.normal(size=50), prior=prior).sigma_hat, 1e-9, 0.3)
    with pytest.warns(UserWarning, match="exactly, with rows to spare"):
        blm.fit(X, y, prior=prior)


@pytest.mark.parametrize("q", [1, 2])
def test_nodes_that_share_a_root_collapse_as_if_each_had_its_own(rng, q):
    X, Y = np.c_[np.ones(12), rng.normal(size=(12, 4))], rng.normal(size=(12, q))
    shared = unpack(blm.fit(X, Y, prior=blm.Ridge())).posterior
    own = replace(shared, nodes=shared.nodes.expanded())
    assert_allclose(shared.collapsed().root, own.collapsed().root, atol=1e-12)


def wide_problem(rng, shape, q):
    """Twelve rows that take each way through the decomposition, with the intercept third."""
    p = {"square": 12, "long": 60}.get(shape, 20)
    X = rng.normal(size=(12, p))
    if shape == "repeats":
        X[6:] = X[:6]
    if shape == "smooth":
        X = rng.normal(size=(12, 2)) @ rng.normal(size=(2, p)) + 1e-4 * X
    if shape == "dummies":
        X = np.eye(12)[:, np.r_[0, 1, 1:12, 5:12]]
    Y = X[:, :1] + rng.normal(size=(12, q)) * (1e-4 if shape == "smooth" else 1)
    X = (X + 3) * np.geomspace(1e-3, 1e3, p)
    X[:, 2] = 1
    return X, Y + 50


SHAPES = ["square", "long", "repeats", "smooth", "dummies"]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("q", [1, 2])
@pytest.mark.parametrize("penalty", [1e-3, 40])
def test_a_wide_ridge_is_the_exact_update(rng, shape, q, penalty):
    (X, Y), w = wide_problem(rng, shape, q), rng.uniform(0.2, 3, 12)
    precision = penalty * (w @ (X - np.average(X, 0, w)) ** 2) / 12
    precision[2] = 0
    exact = exact_posterior(X, Y, w, (0 * X.T @ Y, np.diag(precision), np.zeros((q, q)), -1))
    post = blm.fit(X, Y, weights=w, prior=blm.Ridge(penalty))
    (V, Psi), sds = moments(post), np.sqrt(exact.V.diagonal())
    assert_allclose((post.coef - exact.coef) / exact.se, 0, atol=1e-8)
    assert_allclose((V - exact.V) / np.outer(sds, sds), 0, atol=1e-9)
    assert_allclose(Psi, exact.Psi, rtol=1e-9)
    assert post.df == exact.df and post.penalty == penalty


class Solved(blm.Prior):
    """Ridge, but left to the solver however wide it is."""

    def rows(self, data):
        return blm.Ridge().rows(data)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("q", [1, 2])
def test_a_wide_free_penalty_gives_what_the_solver_does(rng, shape, q):
    (X, Y), w = wide_problem(rng, shape, q), np.append(0, rng.uniform(0.2, 3, 12))
    X, Y = np.vstack([X[0], X]), np.vstack([Y[0] + 9, Y])
    wide, solved = (blm.fit(X, Y, weights=w, prior=prior) for prior in (blm.Ridge(), Solved()))
    assert_allclose(wide.log_evidence, solved.log_evidence, atol=1e-5)
    assert_allclose(np.log(wide.penalty), np.log(solved.penalty), atol=5e-3)
    more = X[:5], Y[:5] + rng.normal(size=(5, q))
    updated = (blm.fit(*more, weights=np.ones(5), prior=post) for post in (wide, solved))
    for a, b in ((wide, solved), updated):
        assert_allclose((a.coef - b.coef) / b.se, 0, atol=1e-4)
        assert_allclose(a.se, b.se, rtol=1e-3)
        assert_allclose(a.se, blm.summary(a).sd, rtol=1e-9)


def test_a_direction_that_the_reflection_cannot_move_is_still_completed():
    axes, rest = -np.eye(2, 5), np.empty((5, 3))
    _complete(axes.copy(), np.ones(5), rest)
    assert_allclose(rest @ rest.T + axes.T @ axes, np.eye(5), atol=1e-14)


def test_wide_groups_are_each_their_own_fit(rng):
    X, y = np.c_[np.ones(31), rng.normal(size=(31, 110))], rng.normal(size=31)
    g = np.repeat([0, 1, 2], [18, 12, 1])
    with pytest.warns(UserWarning, match="1 of 3 regressions"):
        post = blm.fit(X, y, by=g, prior=blm.Ridge())
    found = blm.summary(post)
    for i in (0, 1):
        alone = blm.summary(blm.fit(X[g == i], y[g == i], prior=Solved()))
        assert_allclose((found.upper[i] - alone.upper) / alone.sd, 0, atol=1e-3)
    with pytest.warns(UserWarning, match="1 of 4 regressions"):
        later = blm.fit(X, y, by=np.where(g == 1, 3, 0), prior=post)
    assert_allclose(later.log_evidence[-1], post.log_evidence[1], atol=1e-5)
    y[0] = np.nan
    with pytest.warns(UserWarning, match="dropped"):
        stacked = blm.fit(X[:30].reshape(2, 15, -1), y[:30].reshape(2, 15), prior=blm.Ridge())
    assert stacked.n_obs.values.tolist() == [14, 15]


def test_a_wide_ridge_still_names_what_is_wrong(rng):
    X, y = np.c_[np.ones(8), rng.normal(size=(8, 20))], rng.normal(size=8)
    with pytest.raises(ValueError, match="collinear"):
        blm.fit(np.c_[X, np.full(8, 0.1)], y, prior=blm.Ridge())
    with pytest.raises(ValueError, match="one is a copy"):
        blm.fit(X, np.c_[y, 2 * y], prior=blm.Ridge())
    with pytest.warns(UserWarning, match="dropped 1 row"):
        assert blm.fit(X, np.append(y[1:], np.nan), prior=blm.Ridge()).n_obs == 7


def test_a_slight_chance_of_no_noise_does_not_decide_sigma_hat(rng):
    post = blm.fit(
        np.c_[np.ones(60), rng.normal(size=(60, 200))], rng.normal(size=60), prior=blm.Ridge()
    )
    half = blm.noise(post, prob=0.8)
    assert half.lower < post.sigma_hat < half.upper
