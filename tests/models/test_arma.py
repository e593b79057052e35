"""arma, against statsmodels and dense algebra."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.dense import MEAN, ROOT, dense_evidence, known_prior
from helpers.grids import assert_limits, assert_matches, half_cauchy, krige, mesh, slope_under_ridge
from helpers.memory import peak_megabytes
from helpers.tables import NILE
from numpy.testing import assert_allclose
from scipy import linalg, signal, special, stats
from statsmodels.tsa.api import ARIMA
from statsmodels.tsa.arima_process import arma_acovf

import bayeslm as blm
from bayeslm import models
from bayeslm.conjugate.update import PriorRows
from bayeslm.models.arma import _condition, _from_partial


def arma_data(rng, ar, ma, n=60):
    x = rng.normal(size=n + 4)
    noise = signal.lfilter([1, *ma], [1, *-np.array(ar, float)], rng.normal(size=n + 200))[-n - 4 :]
    data = pd.DataFrame({"x": x, "y": 10 + 2 * x + noise})
    return data[:n], data[n:]


def dense(data, future, ar, ma):
    """By dense algebra: the flat log evidence, and t laws for coef and the future."""
    n, X = (len(data), np.c_[np.ones(len(data) + len(future)), np.append(data.x, future.x)])
    full = linalg.toeplitz(arma_acovf(np.r_[1, -np.array(ar, float)], np.r_[1, ma], len(X)))
    inverse = np.linalg.inv(full[:n, :n])
    V = np.linalg.inv(X[:n].T @ inverse @ X[:n])
    coef = V @ X[:n].T @ inverse @ data.y
    e, gain = data.y.to_numpy() - X[:n] @ coef, full[n:, :n] @ inverse
    scatter, left = e @ inverse @ e, X[n:] - gain @ X[:n]
    evidence = (
        np.linalg.slogdet(inverse)[1] + np.linalg.slogdet(V)[1] - (n - 2) * np.log(scatter)
    ) / 2
    shape = np.append(
        V.diagonal(), (full[n:, n:] - gain @ full[:n, n:] + left @ V @ left.T).diagonal()
    )
    return (evidence, np.append(coef, X[n:] @ coef + gain @ e), np.sqrt(shape * scatter / (n - 2)))


@pytest.mark.parametrize(
    ("ar", "ma"),
    [
        ([0.9], []),
        ([], [-0.95]),
        ([0.5, -0.3], [0.4]),
        ([0.5], [-0.5]),
        ([0.2], [0.3, 0.2, -0.4]),
        ([], []),
    ],
)
def test_known_arma_parameters_give_the_exact_likelihood(rng, ar, ma):
    data, future = arma_data(rng, ar, ma)
    post, (_, centre, scale) = (
        models.arma("y ~ x", data, ar=ar, ma=ma),
        dense(data, future, ar, ma),
    )
    found = [blm.summary(post), models.forecast(post, new=future)]
    assert_allclose(
        np.concatenate([each.upper for each in found]),
        stats.t.ppf(0.975, 58, centre, scale),
        rtol=1e-9,
    )
    # A prior that pins the coefficients and the noise makes the evidence the likelihood.
    pinned = blm.NormalInverseGamma([10, 2], 1e14, shape=1e7, scale=1.3e7)
    peer = ARIMA(data.y, data.x, order=(len(ar), 0, len(ma))).loglike(np.r_[10, 2, ar, ma, 1.3])
    assert_allclose(
        models.arma("y ~ x", data, ar=ar, ma=ma, prior=pinned).log_evidence, peer, atol=1e-4
    )
    far = blm.predict(post, future).sd ** 2 - blm.predict(post, future, kind="mean").sd ** 2
    assert_allclose(
        far,
        arma_acovf(np.r_[1, -np.array(ar, float)], np.r_[1, ma])[0]
        * post.node_noise_root.item() ** 2
        / 56,
    )


@pytest.mark.parametrize(
    ("order", "points"), [((1, 0), 200), ((0, 1), 200), ((1, 1), 36), ((2, 0), 36)]
)
def test_arma_integration_matches_a_dense_grid(rng, order, points):
    data, future = arma_data(rng, [0.5][: order[0]], [0.3][: order[1]], n=40)
    nodes, widths = special.roots_legendre(points)
    grid = np.stack(np.meshgrid(*[nodes] * sum(order)), -1).reshape(-1, sum(order))
    mass = np.prod(np.meshgrid(*[widths] * sum(order)), axis=0).ravel()
    if order == (2, 0):
        grid[:, 0] *= 1 - grid[:, 1]
    evidence, centre, scale = map(
        np.array,
        zip(*(dense(data, future, g[: order[0]], g[order[0] :]) for g in grid), strict=True),
    )
    weight = special.softmax(evidence + np.log(mass))

    post = models.arma("y ~ x", data, order=order)

    assert_allclose(
        np.concatenate([post[name] for name in ("ar", "ma") if name in post]),
        weight @ grid,
        atol=2e-3,
    )
    assert_allclose(post.coef, weight @ centre[:, :2], atol=1e-3)
    lower = np.append(blm.summary(post).lower, models.forecast(post, new=future).lower)
    assert_allclose(weight @ stats.t.cdf(lower, 38, centre, scale), 0.025, atol=5e-4)


def test_a_long_arma_series_finds_its_narrow_posterior(rng):
    data, _ = arma_data(rng, [0.5, 0.3], [0.6], n=3000)
    post, peer = (
        models.arma("y ~ x", data, order=(2, 1), nodes=512),
        ARIMA(data.y, data.x, order=(2, 0, 1)).fit(),
    )
    mean, sd = (np.r_[post.coef, post.ar, post.ma], np.r_[post.sd, post.ar_sd, post.ma_sd])
    assert (abs(mean - peer.params[:-1]) < 0.25 * sd).all()
    assert_allclose(sd, peer.bse[:-1], rtol=0.15)


def test_arma_evidence_integrates_over_the_parameter(rng):
    data, prior = (arma_data(rng, [0.5], [], n=30)[0], blm.NormalInverseGamma(0, 0.01, 2, 2))
    nodes, widths = special.roots_legendre(60)
    X = np.c_[np.ones(30), data.x]
    heights = [
        stats.multivariate_t(
            None, linalg.toeplitz(r ** np.arange(30)) / (1 - r * r) + 100 * X @ X.T, 4
        ).logpdf(data.y)
        for r in nodes
    ]
    assert_allclose(
        models.arma("y ~ x", data, prior=prior).log_evidence,
        special.logsumexp(heights, b=widths / 2),
        atol=2e-3,
    )


@pytest.mark.parametrize("nodes", [1024, 2048, 8192])
def test_a_level_that_may_be_wandering_has_an_infinite_sd_and_a_steady_interval(nodes):
    table = blm.summary(models.arma("volume ~ center(year)", NILE, order=(1, 1), nodes=nodes))
    assert np.isinf(table.sd[0]) and np.isfinite(table.sd[1])
    assert 35 < table.se[0] < 55


def test_partial_autocorrelations_are_the_last_yule_walker_coefficients():
    rho = np.array([1, 0.6, 0.1, -0.2, 0.1])
    fits = [linalg.solve_toeplitz(rho[:k], rho[1 : k + 1]) for k in range(1, 5)]
    assert_allclose(_from_partial(np.array([[fit[-1] for fit in fits]]))[0], fits[-1])


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(("ar", "ma"), [([0.5, -0.3, 0.1], [0.4, 0.2]), ([0.2], [-0.5])], ids=str)
def test_arma_fits_and_forecasts_match_the_dense_covariance(ar, ma, flat, rng):
    X, y, new = rng.normal(size=(9, 2)), rng.normal(size=9), rng.normal(size=(4, 2))
    post = models.arma(X, y, ar=ar, ma=ma, prior=None if flat else known_prior(1))
    found = models.forecast(post, new=new)

    echo = signal.lfilter(np.r_[1, ma], np.r_[1, -np.array(ar)], np.eye(1, 200)[0])
    C = linalg.toeplitz(np.correlate(echo, echo, "full")[199:212])
    W, known = np.linalg.inv(C[:9, :9]), np.linalg.inv(ROOT @ ROOT.T) * (not flat)
    V, pull = np.linalg.inv(X.T @ W @ X + known), C[9:, :9] @ W
    coef = V @ (X.T @ W @ y + known @ MEAN[:, 0])
    errors, moved, df = y - X @ coef, coef - MEAN[:, 0], 7 if flat else 13
    scatter = errors @ W @ errors + moved @ known @ moved + (0 if flat else 1.5**2)
    spread = C[9:, 9:] - pull @ C[:9, 9:] + (new - pull @ X) @ V @ (new - pull @ X).T
    assert_allclose(post.coef, coef)
    assert post.df == df
    assert_allclose(found.estimate, new @ coef + pull @ errors)
    assert_allclose(found.sd**2, np.diag(spread) * scatter / (df - 2))
    if not flat:
        assert_allclose(post.log_evidence, dense_evidence(X, y, C[:9, :9]))


def test_flat_nodes_have_the_restricted_likelihood_and_collinear_ones_have_none(rng):
    t = np.arange(8.0)[:, None]
    X, y, ar = np.c_[t**0, t], rng.normal(size=(8, 1)), np.full((1, 1), 0.6)
    flat = PriorRows(None, -2)
    with np.errstate(all="ignore"):
        assert _condition(X[:, [1, 1]], y, flat, ar, 0 * ar)[1] == -np.inf
    W = np.linalg.inv(0.6 ** abs(t - t.T) / 0.64)
    scatter = y.T @ (W - W @ X @ np.linalg.solve(X.T @ W @ X, X.T @ W)) @ y
    truth = np.log(np.linalg.det(W) / np.linalg.det(X.T @ W @ X) / scatter[0, 0] ** 6) / 2
    truth += special.gammaln(3) - 4 * np.log(np.pi)
    assert_allclose(_condition(X, y, flat, ar, 0 * ar)[1], truth)


def test_a_long_series_is_fitted_in_little_memory(rng):
    X, y, ar = rng.normal(size=(4000, 2)), rng.normal(size=(4000, 1)), np.full((2, 1), 0.5)
    assert peak_megabytes(lambda: _condition(X, y, PriorRows(None, -2), ar, ar)) < 2


def covariance_of_order_1_1(ar, ma, n):
    lag = linalg.toeplitz(np.arange(n))
    later = (1 + ar * ma) * (ar + ma) * ar ** (lag - 1).clip(0)
    return np.where(lag == 0, 1 + 2 * ar * ma + ma**2, later) / (1 - ar**2)


@pytest.mark.parametrize(("ar", "ma"), [(0, 0), (0.9, 0.4), (0.3, -0.9)])
def test_intervals_at_order_1_1_match_a_grid(rng, ar, ma):
    data, _ = arma_data(rng, [ar], [ma], n=24)
    za, zm = mesh(*[np.arange(-6, 6, 0.1)] * 2)
    K = covariance_of_order_1_1(np.tanh(za), np.tanh(zm), 24)
    grid = krige(K, np.c_[np.ones(24), data.x], data.y.to_numpy(), 0 * K[..., :1], 0, [0, 1])
    grid = grid.times(-2 * np.log(np.cosh(za) * np.cosh(zm)).ravel())
    post = models.arma("y ~ x", data, order=(1, 1))
    assert_matches(post, blm.summary(post).sel(term="x"), grid)
    for name, z in (("ar[1]", za), ("ma[1]", zm)):
        assert_limits(blm.settings(post).sel(setting=name), np.tanh(grid.quantiles(z.ravel())))


def test_a_penalty_and_an_ar_parameter_are_integrated_together(rng):
    x, y = arma_data(rng, [0.7], [], n=20)[0].eval("y = y - 1.7 * x").to_numpy().T
    za, zt = mesh(np.arange(-4, 6, 0.1), np.arange(-9, 6, 0.2))
    grid = slope_under_ridge(covariance_of_order_1_1(np.tanh(za), 0, 20), x, y, np.exp(zt))
    grid = grid.times(half_cauchy(zt) - 2 * np.log(np.cosh(za)).ravel())
    post = models.arma("y ~ x", {"x": x, "y": y}, prior=blm.Ridge())
    assert_matches(post, blm.summary(post).sel(term="x"), grid)


def test_the_parameters_ignore_units_and_origins(rng):
    data, _ = arma_data(rng, [0.5], [0.3])
    a, b = (models.arma("y ~ x", d, order=(1, 1)) for d in (data, 1e-20 * (data + 1e3)))
    assert_allclose(blm.settings(a).to_array(), blm.settings(b).to_array(), atol=1e-3)


def test_a_faint_wave_is_found_as_a_pair_of_roots_near_the_circle(rng):
    y = 0.9 * np.sin(2 * np.pi * np.arange(200) / 7) + rng.normal(size=200)
    root = np.roots([1, *-models.arma("y ~ 1", {"y": y}, order=(2, 2), progress=False).ar.values])[
        0
    ]
    assert abs(root) > 0.95 and 2 * np.pi / abs(np.angle(root)) == pytest.approx(7, rel=0.02)


def test_four_lags_agree_with_maximum_likelihood(rng):
    data, _ = arma_data(rng, [-0.95], [0.8], n=200)
    post = models.arma("y ~ x", data, order=(4, 0), progress=False)
    peer = ARIMA(data.y, data.x, order=(4, 0, 0)).fit()
    assert (abs(post.ar - peer.arparams) < 0.3 * post.ar_sd).all()


def test_roots_that_are_lost_in_rounding_get_no_weight_and_raise_nothing(rng):
    corners = np.stack(np.meshgrid(*[[-8.0, 8]] * 4), -1).reshape(-1, 4)
    ar, y = _from_partial(np.tanh(corners)), rng.normal(size=(30, 1))
    evidence = _condition(y**0, y, PriorRows(None, -1), ar, 0 * ar)[1]
    assert np.isneginf(evidence).any() and not np.isnan(evidence).any()


@pytest.mark.parametrize("known", [{"ar": [0.5, 0.1], "ma": [0.2]}, {"ma": [0.2]}, {"ar": [0.5]}])
def test_an_order_must_be_that_of_the_known_parameters(known):
    with pytest.raises(ValueError, match="ar and ma give the order"):
        models.arma("volume ~ 1", NILE, order=(1, 1), **known)
    order = tuple(len(known.get(name, ())) for name in ("ar", "ma"))
    post = models.arma("volume ~ 1", NILE, order=order, **known)
    assert post.equals(models.arma("volume ~ 1", NILE, **known))


def test_a_forecast_puts_the_offset_back(rng):
    data = pd.DataFrame(rng.normal(size=(43, 3)), columns=["x", "known", "y"])
    net = data.assign(y=data.y - data.known)
    found = models.forecast(models.arma("y ~ x + offset(known)", data[:40], ar=0.6), new=data[40:])
    plain = models.forecast(models.arma("y ~ x", net[:40], ar=0.6), new=net[40:])
    for name in ("estimate", "lower", "upper"):
        assert_allclose(found[name], plain[name] + data.known[40:].to_numpy())
    assert_allclose(found.sd, plain.sd)
    with pytest.raises(ValueError, match="new="):
        models.forecast(models.arma("y ~ offset(known)", data, ar=0.6), 2)


def test_a_given_parameter_gives_the_standard_errors_of_generalised_least_squares(rng):
    data, future = arma_data(rng, [0.6], [], n=12)
    post, scale = models.arma("y ~ x", data, ar=0.6), dense(data, future, [0.6], [])[2]
    assert_allclose(np.append(blm.summary(post).se, models.forecast(post, new=future).se), scale)


@pytest.mark.parametrize(
    ("ar", "n"), [(0.3, 6), (-0.97, 30), (0.5, 40), (0.99, 40), (0.9, 150), (0.0, 150)]
)
def test_intervals_at_order_1_0_match_a_fine_grid(rng, ar, n):
    data, _ = arma_data(rng, [ar], [], n=n)
    (z,) = mesh(np.arange(-7, 7, 0.02))
    K = covariance_of_order_1_1(np.tanh(z), 0, n)
    post = models.arma("y ~ x", data)
    for j in range(2):
        grid = krige(
            K, np.c_[np.ones(n), data.x], data.y.to_numpy(), 0 * K[..., :1], 0, np.eye(2)[j]
        )
        grid = grid.times(-2 * np.log(np.cosh(z)).ravel())
        assert_limits(blm.summary(post).isel(term=j), grid.interval(), share=5e-4)
    assert_limits(blm.noise(post), grid.noise(), share=5e-4)
    assert_limits(blm.settings(post), np.tanh(grid.quantiles(z.ravel())))


@pytest.mark.parametrize("ar", [-0.999999, -0.4, 0.0, 0.7, 0.999999])
@pytest.mark.parametrize("prior", [None, blm.GPrior(), blm.NormalInverseGamma(1, 0.1, 2, 3)])
def test_the_sums_for_one_lag_agree_with_the_filter(rng, ar, prior):
    data, future = (part.assign(x=part.x + 1e4) for part in arma_data(rng, [0.5], []))
    summed, filtered = (models.arma("y ~ x", data, ar=a, prior=prior) for a in ([ar], [ar, 0]))
    for verb in (blm.summary, lambda post: models.forecast(post, new=future)):
        assert_allclose(verb(summed).upper, verb(filtered).upper, rtol=1e-7)
    if prior:
        assert_allclose(summed.log_evidence, filtered.log_evidence, rtol=1e-9)


def ragged_map(rng):
    """Cells that start and end at their own times; one is sea, one too short and one constant."""
    y = signal.lfilter([1], [1, -0.6], rng.normal(size=(3, 3, 50)))
    y[0, 0], y[0, 2, 2:], y[2, 2] = np.nan, np.nan, 4.0
    y[1, 0, :30] = y[1, 1, 41:] = y[1, 2, :5] = y[1, 2, 41:] = np.nan
    dims, times = ("lat", "lon", "time"), pd.date_range("2000", periods=50, freq="MS")
    coords = {"lat": [1, 2, 3], "lon": [4, 5, 6], "time": times}
    return xr.Dataset({"y": (dims, y), "x": (dims, rng.normal(size=y.shape))}, coords)


@pytest.mark.filterwarnings("ignore:dropped")
@pytest.mark.parametrize("route", ["dim", "by", "by, less the gaps"])
@pytest.mark.parametrize(
    "options", [{}, {"ar": 0.4}, {"prior": blm.GPrior()}, {"prior": blm.Ridge()}, {"order": (0, 1)}]
)
def test_each_cell_of_a_ragged_map_has_its_own_fit(rng, route, options):
    grid = ragged_map(rng)
    grid.y[0, 2] = np.nan if "prior" in options else grid.y[0, 2]  # two rows are enough for those
    table = grid.to_dataframe().reset_index().sample(frac=1, random_state=0)
    table = table if route == "by" else table.dropna()
    data, how = (grid, {"dim": "time"}) if route == "dim" else (table, {"by": ["lat", "lon"]})
    with pytest.warns(UserWarning, match="3 of 9 regressions have no posterior"):
        post = models.arma("y ~ x", data, **how, **options)
    new = {"x": [0.0, 1.0]}
    verbs = (lambda fit: fit, blm.summary, blm.noise, lambda fit: models.forecast(fit, new=new))
    found = [verb(post) for verb in verbs]
    assert all(each.isel(lat=0, lon=0)[name].isnull().all() for each in found[1:] for name in each)
    for lat, lon in [(1, 5), (2, 4), (2, 5), (2, 6), (3, 4)]:
        alone = models.arma(
            "y ~ x", grid.sel(lat=lat, lon=lon, drop=True).to_dataframe(), **options
        )
        for verb, whole in zip(verbs, found, strict=True):
            own, expected = whole.sel(lat=lat, lon=lon), verb(alone)
            for name in expected.keys() - {"design", "n_dropped", "integration_error"}:
                if "node" not in expected[name].dims:
                    assert_allclose(own[name], expected[name], rtol=1e-7, err_msg=name)
        assert (own.time == expected.time).all()


@pytest.mark.filterwarnings("ignore:dropped")
def test_a_hole_in_one_series_of_many_is_refused_by_name(rng):
    grid = ragged_map(rng)
    grid.y[2, 1, 20] = np.nan
    table = grid.to_dataframe().reset_index()
    for data, how, message in [
        (grid, {"dim": "time"}, "missing in .* at the time 2001-09"),
        (table, {"by": ["lat", "lon"]}, "missing in .* at the time 2001-09"),
        (table.dropna(), {"by": ["lat", "lon"]}, "have a gap"),
    ]:
        with pytest.raises(ValueError, match=f"for lat=3, lon=5: .*{message}"):
            models.arma("y ~ x", data, **how)


def test_a_parameter_at_the_edge_of_its_range_is_warned_of(rng):
    with pytest.warns(UserWarning, match="ar cannot be told from 1 or -1"):
        models.arma("y ~ 1", {"y": (-1.0) ** np.arange(200) + 1e-6 * rng.normal(size=200)})


def test_the_regions_of_many_cells_are_those_of_each(rng):
    grid = xr.Dataset({name: (("cell", "t"), rng.normal(size=(10, 30))) for name in "xy"})
    post = models.arma("y ~ x", grid, dim="t")
    whole, last = blm.region(post).isel(cell=9), blm.region(post.isel(cell=9))
    assert_allclose(whole.centre, last.centre)
    # Each rests on its own 40,000 draws. The level's variance has no limit, so it is left out.
    reach = [each.radius * each["shape"][1, 1] ** 0.5 for each in (whole, last)]
    assert_allclose(*reach, rtol=0.1)
