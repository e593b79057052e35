"""gp, against dense algebra and scikit-learn."""

import sys

import numpy as np
import pandas as pd
import pytest
from helpers.dense import ROOT, dense_evidence, known_prior
from helpers.grids import assert_limits, assert_matches, half_cauchy, krige, mesh, slope_under_ridge
from numpy.testing import assert_allclose
from oracle import exact_posterior
from scipy import linalg, special, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import bayeslm as blm
from bayeslm import models
from bayeslm.models.kernels import MATERN, Process


@pytest.mark.parametrize(
    ("kernel", "peer"),
    [
        (models.Kernel(length=[1, 3], amplitude=2), 4 * kernels.RBF([1, 3])),
        (models.Kernel("matern12", 2, 2), 4 * kernels.Matern(2, nu=0.5)),
        (models.Kernel("matern32", {"b": 3, "a": 1}, 2), 4 * kernels.Matern([1, 3], nu=1.5)),
        (
            [models.Kernel("matern", 2, 2), models.Kernel(length=5, amplitude=1)],
            4 * kernels.Matern(2, nu=2.5) + kernels.RBF(5),
        ),
        (models.Kernel("periodic", 0.8, 2, period=1.7), 4 * kernels.ExpSineSquared(0.8, 1.7)),
    ],
)
def test_gp_matches_scikit_learn_at_fixed_settings(rng, kernel, peer):
    data = pd.DataFrame(rng.uniform(0, 6, (45, 3)), columns=["a", "b", "w"]).eval("y = sin(a) + b")
    old, new = data[:40], data[40:]
    over = ["a"] if isinstance(getattr(peer, "k2", None), kernels.ExpSineSquared) else ["a", "b"]
    # With this prior the linear mean is one more kernel, 1 + a * a'.
    post = models.gp(
        f"y ~ {' + '.join(over)}",
        old,
        kernel=kernel,
        weights="w",
        prior=blm.NormalInverseGamma(0, 1, 3, 2),
    )
    theirs = GaussianProcessRegressor(
        peer + kernels.DotProduct(1), alpha=1 / old.w.to_numpy(), optimizer=None
    ).fit(old[over], old.y)
    mean, sd = theirs.predict(new[over], return_std=True)
    variance = (4 + old.y @ theirs.alpha_) / 46
    assert_allclose(blm.predict(post, new).estimate, mean, rtol=1e-8)
    assert_allclose(blm.predict(post, new, kind="mean").se ** 2, variance * sd**2, rtol=1e-7)
    assert_allclose(blm.predict(post, new).se ** 2, variance * (sd**2 + 1 / new.w), rtol=1e-7)
    marginal = stats.multivariate_t(None, theirs.L_ @ theirs.L_.T * 2 / 3, 6)
    assert_allclose(post.log_evidence, marginal.logpdf(old.y), rtol=1e-9)


def test_gp_is_a_regression_on_basis_functions(rng):
    x, Y = rng.uniform(0, 5, 33), rng.normal(size=(30, 2))
    # Bumps on a fine grid, with unit prior weights, add up to the squared exponential.
    centres = np.arange(-5, 10, 0.4)
    bumps = 3 * np.sqrt(0.4 * np.sqrt(2 / np.pi)) * np.exp(-((x[:, None] - centres) ** 2))
    X = np.c_[np.ones(33), x, bumps]
    exact = exact_posterior(
        X[:30],
        Y,
        None,
        (
            np.zeros((X.shape[1], 2)),
            np.diag(np.r_[0, 0, np.ones(len(centres))]),
            np.zeros((2, 2)),
            -2,
        ),
        20,
    )
    post = models.gp(X[:30, :2], Y, kernel=models.Kernel(length=1, amplitude=3))
    found = blm.predict(post, X[30:, :2], kind="mean")
    assert_allclose(post.se, exact.se[:2], rtol=1e-8)
    assert_allclose(found.estimate, X[30:] @ exact.coef, rtol=1e-8)
    assert_allclose(
        found.se**2,
        np.outer(((X[30:] @ exact.V) * X[30:]).sum(1), exact.Psi.diagonal()) / exact.df,
        rtol=1e-8,
    )


@pytest.mark.parametrize(
    "kind", ["squared_exponential", "matern12", "matern32", "matern52", "periodic"]
)
def test_each_kernel_finds_a_shape_that_two_responses_share(rng, kind):
    t = np.sort(rng.uniform(0, 20, 80))
    wave = np.exp(np.sin(2 * np.pi * t / 4.3))
    data = {"t": t, "y": wave + rng.normal(size=80) / 3, "z": rng.normal(size=80) / 3 - wave}
    post = models.gp("y + z ~ t", data, kernel=kind, prior=blm.GPrior())
    found = blm.predict(post, data, kind="mean")
    truth = np.c_[wave, -wave]
    assert ((found.lower < truth) & (truth < found.upper)).mean() > 0.85
    assert (found.estimate - truth).std() < 0.27  # the noise's sd is a third
    assert kind != "periodic" or abs(post.period.item() - 4.3) < 0.05


@pytest.mark.parametrize(
    "kind", ["matern12", "matern32", "matern52", "squared_exponential", "periodic"]
)
def test_kernels_match_their_definitions(kind, rng):
    data = pd.DataFrame(rng.normal(size=(7, 3)), columns=["a", "b", "y"])
    length, period = [0.8, 1.3], [2.1, 0.9] if kind == "periodic" else None
    kernel = models.Kernel(kind, length, 1.7, period)
    post = models.gp("y ~ 0 + a + b", data, kernel=kernel, prior=known_prior(1))

    X = data[["a", "b"]].to_numpy()
    gap = X[:, None] - X
    gap = 2 * np.sin(np.pi * gap / period) if period else gap
    r = np.linalg.norm(gap / length, axis=-1)
    correlation = np.exp(-r * r / 2)
    if kind.startswith("matern"):
        nu = int(kind[-2]) / 2
        z = np.sqrt(2 * nu) * r + 1e-30  # the limit at zero is one
        correlation = 2 ** (1 - nu) / special.gamma(nu) * z**nu * special.kv(nu, z)
    assert_allclose(post.log_evidence, dense_evidence(X, data.y, 1.7**2 * correlation + np.eye(7)))


@pytest.mark.parametrize("q", [1, 2])
def test_a_sum_of_kernels_matches_its_dense_covariance(q, rng):
    data = pd.DataFrame(rng.normal(size=(10, 5)), columns=["t", "a", "b", "y", "z"])
    responses, w, prior = ["y", "z"][:q], rng.uniform(0.5, 2, 7), known_prior(q)
    parts = [models.Kernel("matern12", 0.7, 1.5), models.Kernel("periodic", 1.2, 0.6, 1.9)]
    formula = " + ".join(responses) + " ~ 0 + a + b"
    post = models.gp(formula, data[:7], kernel=parts, over="t", prior=prior, weights=w)
    found = blm.predict(post, data[7:], kind="mean")

    X, Y, t = data[["a", "b"]].to_numpy(), data[responses].to_numpy()[:7], data.t.to_numpy()
    gap = abs(t[:, None] - t)
    K = 2.25 * np.exp(-gap / 0.7) + 0.36 * np.exp(-2 * (np.sin(np.pi * gap / 1.9) / 1.2) ** 2)
    # With the coefficients integrated out, the linear mean is one more kernel.
    total, errors = K + X @ ROOT @ ROOT.T @ X.T, Y - X[:7] @ prior.mean
    W = np.linalg.inv(total[:7, :7] + np.diag(1 / w))
    left = np.diag(total[7:, 7:] - total[7:, :7] @ W @ total[:7, 7:])
    scatter = np.diag(prior.scale + errors.T @ W @ errors)
    mean = X[7:] @ prior.mean + total[7:, :7] @ W @ errors
    assert_allclose(found.estimate.values.reshape(3, q), mean)
    assert_allclose(found.se.values.reshape(3, q) ** 2, np.outer(left, scatter) / 11)
    if q == 1:
        truth = dense_evidence(X[:7], Y[:, 0], K[:7, :7] + np.diag(1 / w))
        assert_allclose(post.log_evidence, truth)


def test_a_rough_kernel_with_no_noise_has_the_evidence_of_ar_errors(rng):
    data = pd.DataFrame({"t": np.arange(8.0), "y": rng.normal(size=8)})
    kernel = models.Kernel("matern12", -1 / np.log(0.6), 1.25)
    post = models.gp("y ~ t", data, kernel=kernel, prior=known_prior(1), weights=np.full(8, 1e14))
    C = linalg.toeplitz(0.6 ** np.arange(8)) / 0.64
    assert_allclose(post.log_evidence, dense_evidence(np.c_[np.ones(8), data.t], data.y, C))


def test_an_amplitude_that_drowns_the_noise_is_refused(rng):
    data = pd.DataFrame({"t": np.repeat([0.0, 1], 4), "y": rng.normal(size=8)})
    with pytest.raises(ValueError, match="lost in rounding"):
        models.gp("y ~ 1", data, over="t", kernel=models.Kernel("matern12", 1, 2.0**40))


def test_a_period_matches_a_grid_and_a_given_amplitude_stays(rng):
    t = 100 + np.arange(40.0) / 4
    y = 3 * t + np.sin(2 * np.pi * t / 1.3) + 0.1 * rng.normal(size=40)
    post = models.gp("y ~ t", {"t": t, "y": y}, kernel=models.Kernel("periodic", amplitude=5))
    assert post.amplitude.item() == 5

    zl, zp = mesh(np.arange(-1.5, 3, 0.1), np.log(1.3) + np.arange(-0.015, 0.015, 3e-4))
    K = 25 * np.exp(-2 * (np.sin(np.pi * (t[:, None] - t) / np.exp(zp)) / np.exp(zl)) ** 2)
    grid = krige(K + np.eye(40), np.c_[t**0, t - 105], y, 0 * K[..., :1], 0, [0, 1])
    grid = grid.times(half_cauchy(zl))
    assert_matches(post, blm.summary(post).sel(term="t"), grid)
    assert_limits(blm.settings(post).sel(setting="period[t]"), np.exp(grid.quantiles(zp.ravel())))


def wiggle(rng, n, frequency=6, noise=0.3):
    x = np.sort(rng.uniform(size=n))
    return pd.DataFrame({"x": x, "y": np.sin(frequency * x) + noise * rng.normal(size=n)})


@pytest.mark.parametrize(("n", "frequency", "noise"), [(12, 6, 0.5), (12, 0, 1), (22, 25, 0.2)])
def test_the_amplitude_and_length_match_a_grid(rng, n, frequency, noise):
    data = wiggle(rng, n, frequency, noise)
    x, y = data.to_numpy().T
    za, zl = mesh(np.arange(-8, 8, 0.2), np.arange(-8, 9, 0.125))
    at = np.append(x, 0.52)
    K = 4 * np.exp(2 * za - ((at[:, None] - at) / (0.3 * np.ptp(x) * np.exp(zl))) ** 2 / 2)
    grid = krige(K[:, :n, :n] + np.eye(n), np.c_[x**0, x], y, K[:, :n, n:], K[:, n:, n:], [1, 0.52])
    grid = grid.times(half_cauchy(za) + half_cauchy(zl))

    post = models.gp("y ~ x", data)

    assert_matches(post, blm.predict(post, {"x": [0.52]}, kind="mean"), grid)
    logs = np.log(blm.settings(post).sel(setting="amplitude") / 2)
    assert_limits(logs, grid.quantiles(za.ravel()))


def test_a_penalty_and_an_amplitude_are_integrated_together(rng):
    data = wiggle(rng, 16).assign(u=rng.normal(size=16)).eval("y = 3 * y + 0.5 * u")
    x, y, u = data.to_numpy().T
    za, zt = mesh(np.arange(-8, 6, 0.2), np.arange(-9, 6, 0.2))
    K = 4 * np.exp(2 * za - ((x[:, None] - x) / 0.25) ** 2 / 2) + np.eye(16)
    grid = slope_under_ridge(K, u, y, np.exp(zt)).times(half_cauchy(za) + half_cauchy(zt))
    post = models.gp("y ~ u", data, over="x", kernel=models.Kernel(length=0.25), prior=blm.Ridge())
    assert_matches(post, blm.summary(post).sel(term="u"), grid)
    assert post.penalty == pytest.approx(blm.settings(post).estimate.sel(setting="penalty").item())


@pytest.mark.parametrize("weight", [1e-8, 1e8])
def test_units_origins_and_the_scale_of_the_weights_change_nothing(rng, weight):
    data = wiggle(rng, 25)
    moved = pd.DataFrame({"x": 1e-9 * (data.x + 100), "y": 1e12 * (data.y - 50)})
    expected = blm.predict(models.gp("y ~ x", data), data, kind="mean")
    found = blm.predict(models.gp("y ~ x", moved, weights=np.full(25, weight)), moved, kind="mean")
    assert_allclose(found.upper / 1e12 + 50, expected.upper, atol=1e-4)


def test_many_rows_take_few_nodes(rng):
    few, many = (models.gp("y ~ x", wiggle(rng, n, 40), progress=False) for n in (12, 900))
    assert many.integration_error < 0.02
    assert many.sizes["node_axis"] < 50 and few.sizes["node_axis"] > 200
    assert many.sigma_hat == pytest.approx(0.3, rel=0.1)


def test_one_fine_input_is_found_among_eight():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.uniform(size=(320, 8)), columns=list("abcdefgh"))
    data["y"] = np.sin(25 * data.h) + data.a**2 + 0.1 * rng.normal(size=320)
    post = models.gp("y ~ .", data[:120], progress=False)
    assert (data.y[120:] - blm.predict(post, data[120:]).estimate.values).std() < 0.2
    assert post.length.idxmin("input").item() == "h" and post.integration_error < 0.3


def test_a_period_is_found_under_a_curved_trend_on_uneven_dates(rng):
    t = np.sort(rng.uniform(0, 100, 80))
    y = 5 * np.sin(t / 25) + np.exp(np.sin(2 * np.pi * t / 7.3)) + 0.3 * rng.normal(size=80)
    data = {"day": pd.Timestamp("2020") + pd.to_timedelta(t, "D"), "y": y}
    post = models.gp("y ~ day", data, kernel=["squared_exponential", "periodic"])
    assert post.period.max() == pytest.approx(7.3, rel=0.01)


def test_a_function_with_no_noise_is_interpolated():
    x = np.linspace(0, 1, 41)
    post = models.gp("y ~ x", {"x": x[::2], "y": np.sin(6 * x[::2])})
    assert_allclose(blm.predict(post, {"x": x}).estimate, np.sin(6 * x), atol=1e-3)


@pytest.mark.parametrize(
    ("kinds", "d", "length", "way"),
    [
        (["squared_exponential"], 1, 0.8, "_by_landmarks"),
        (["squared_exponential"], 1, 0.45, "_by_landmarks"),  # after a first try with too few
        (["squared_exponential"], 1, 0.02, "_by_cholesky"),
        (["squared_exponential"], 2, 20, "_by_landmarks"),
        (["squared_exponential", "periodic"], 1, 2, "_by_landmarks"),
        (["matern32", "periodic"], 1, 2, "_by_cholesky"),
        (["matern52"], 2, 2, "_by_cholesky"),
        *(([kind], 1, length, "_by_strips") for kind in MATERN for length in (1e-3, 0.5, 300)),
    ],
)
def test_each_way_of_whitening_inverts_the_covariance(rng, monkeypatch, kinds, d, length, way):
    # Rounding makes ties, and the rows come in no order.
    points, w = rng.uniform(0, 10, (513, d)).round(2), rng.uniform(0.2, 5, 513)
    peers = {kind: kernels.Matern(length, nu=int(kind[-2]) / 2) for kind in MATERN}
    peers["squared_exponential"] = kernels.RBF(length)
    peers["periodic"] = kernels.ExpSineSquared(length, 1.7)
    C = 49 * sum(peers[kind](points) for kind in kinds) + np.diag(1 / w)
    for other in {"_by_strips", "_by_cholesky"} - {way}:
        monkeypatch.delattr(Process, other)

    settings = np.tile(np.r_[7, [length] * d, [1.7] * d], (len(kinds), 1))
    whitener = Process(kinds, points + 64, w).whitener(settings)

    A = whitener.times(np.eye(513))
    assert_allclose(A.T @ A @ C, np.eye(513), atol=1e-8)
    assert_allclose(-2 * whitener.log_det, np.linalg.slogdet(C)[1], atol=1e-8, rtol=0)
    P, diagonal = whitener.precision(np.eye(513))
    assert_allclose(P, np.linalg.inv(C), atol=1e-8)
    assert_allclose(diagonal, P.diagonal(), rtol=1e-9)


@pytest.mark.parametrize("kind", ["squared_exponential", "matern52"])
def test_many_rows_predict_and_leave_out_as_scikit_learn_does(rng, kind):
    data = wiggle(rng, 300).sample(frac=1, random_state=0)
    peer = 900 * (kernels.Matern(0.3, nu=2.5) if kind == "matern52" else kernels.RBF(0.3))
    theirs = GaussianProcessRegressor(peer + kernels.DotProduct(1), alpha=1, optimizer=None)
    prior = blm.NormalInverseGamma(0, 1, 3, 2)
    post = models.gp("y ~ x", data, kernel=models.Kernel(kind, 0.3, 30), prior=prior)

    def predictive(old, new):
        mean, sd = theirs.fit(old[["x"]], old.y).predict(new[["x"]], return_std=True)
        df = 6 + len(old)
        return stats.t(df, mean, np.sqrt((4 + old.y @ theirs.alpha_) / df * (sd**2 + 1)))

    new = pd.DataFrame({"x": np.linspace(-1, 2, 31)})  # far past both ends
    assert_allclose(blm.predict(post, new).upper, predictive(data, new).ppf(0.975), atol=1e-7)
    left_out = predictive(data[1:], data[:1]).logpdf(data.y[:1])
    assert_allclose(blm.loo(post, data).log_density[:1], left_out, atol=1e-8)


def test_draws_of_a_function_at_many_rows_have_its_spread(rng):
    post = models.gp("y ~ 1", wiggle(rng, 20), over="x", kernel=models.Kernel("matern32", 0.2, 3))
    new = {"x": rng.uniform(-0.5, 1.5, 600)}
    drawn = blm.sample(post, new=new, kind="mean", draws=1000, rng=0).predicted
    # An sd from 4,000 draws errs by 1.2%, so this is five standard errors.
    assert_allclose(drawn.std(("chain", "draw")), blm.predict(post, new, kind="mean").sd, rtol=0.06)


def test_a_search_that_starts_on_a_sample_finds_what_the_whole_search_does(rng, monkeypatch):
    data = pd.DataFrame(rng.uniform(size=(310, 2)), columns=["a", "b"])
    data["y"] = np.sin(4 * data.a) + np.sin(120 * data.b) + 0.4 * rng.normal(size=310)
    sampled = models.gp("y ~ a + b", data, prior=blm.GPrior(), progress=False)
    monkeypatch.setattr(sys.modules[models.gp.__module__], "_SEARCHED", (500, 500))
    whole = models.gp("y ~ a + b", data, prior=blm.GPrior(), progress=False)
    assert abs(sampled.log_evidence - whole.log_evidence) < 2 * whole.integration_error
    assert sampled.length.sel(input="b") < 0.03


def test_a_loud_smooth_function_keeps_its_predictive_variance(rng):
    x, at = rng.uniform(0, 5, (260, 1)), np.array([[1.0], [3.0]])
    process, settings = Process(["squared_exponential"], x, np.ones(260)), np.array([[1e4, 1, 1]])
    loads = process.loads(settings, process.whitener(settings), at)

    peer = GaussianProcessRegressor(1e8 * kernels.RBF(1.0), alpha=1.0, optimizer=None)
    sd = peer.fit(x, np.zeros(260)).predict(at, return_std=True)[1]
    assert_allclose(1e8 - (loads**2).sum(1), sd**2, rtol=1e-4)


def test_many_rows_are_predicted_in_parts_and_not_refused(rng, monkeypatch):
    data = pd.DataFrame({"x": np.arange(20.0), "y": rng.normal(size=20)})
    post, new = blm.models.gp("y ~ x", data, over="x"), {"x": np.linspace(0, 20, 3000)}
    whole = blm.predict(post, new)
    size = 5 * 3000 * post.sizes["node_axis"]
    monkeypatch.setattr("bayeslm.limits.MOST_ENTRIES", size)
    monkeypatch.setattr("bayeslm.verbs.predict._AT_NODES", size // 4)
    assert_allclose(blm.predict(post, new).to_dataarray(), whole.to_dataarray(), 1e-7, 1e-9)
