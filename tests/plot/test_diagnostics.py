"""The diagnostic plots are read back from the Axes and compared with SciPy and statsmodels."""

import every_kind
import matplotlib.pyplot as plt
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers.plots import BOTH, FORMULA, OLS, POST, PROBIT, edges, line
from helpers.tables import PLANT, VOTES
from numpy.testing import assert_allclose
from scipy import stats

import bayeslm as blm
from bayeslm import plot

PLOTS = {
    "qq": plot.qq,
    "leverage": plot.leverage,
    "autocorrelation": plot.autocorrelation,
    "predictive": lambda *given, **options: plot.predictive(*given, rng=0, **options),
}
REFUSED = {
    "dynamic": {"qq", "leverage", "predictive"},
    "probit": {"qq"},
    "mixture": {"qq", "leverage"},
}


def test_a_qq_plot_sets_studentised_residuals_against_their_t_distribution():
    ax = plot.qq(POST, PLANT, prob=0.9)
    expected, drawn = ax.lines[0].get_data()
    t, rank = stats.t(OLS.df_resid - 1), np.arange(1, 22)
    assert_allclose(drawn, np.sort(OLS.get_influence().resid_studentized_external))
    assert_allclose(t.cdf(expected), (rank - 0.5) / 21)
    # The k-th smallest of n values is below x when at least k of them are.
    below = stats.binom.sf(rank[:, None] - 1, 21, t.cdf(edges(ax.collections[0])))
    assert_allclose(below, [[0.05, 0.95]] * 21)


def test_a_qq_plot_of_many_rows_keeps_every_point_near_its_ends(rng):
    n = 50_000
    y = rng.standard_t(5, n)
    expected, drawn = plot.qq(blm.fit("y ~ 1", {"y": y}), {"y": y}).lines[0].get_data()
    inner = np.sort(stats.zscore(y, ddof=1)) * np.sqrt(n / (n - 1))
    right = inner * np.sqrt((n - 2) / (n - 1 - inner**2))
    place = (stats.t.cdf(expected, n - 2) * n - 0.5).round().astype(int)
    assert_allclose(drawn, right[place], atol=1e-9)
    assert len(place) < n / 4 and {*range(500), *range(n - 500, n)} <= {*place}
    assert np.diff(expected[500:-500]).max() < 0.005  # far less than a marker's width


def test_leverage_is_that_of_the_weighted_rows_and_the_influential_ones_are_named():
    data = PLANT.rename(index="_run ${}$".format)
    root = np.sqrt(data.acid_conc.to_numpy())
    right = sm.OLS(root * OLS.model.endog, root[:, None] * OLS.model.exog).fit().get_influence()
    ax = plot.leverage(blm.fit(FORMULA, data, weights="acid_conc"), data)
    points = np.c_[right.hat_matrix_diag, right.resid_studentized_external]
    assert_allclose(ax.lines[0].get_xydata(), points)
    cook = right.cooks_distance[0]
    for row in np.argsort(cook)[-3:]:
        label = rf"row _run \${row}\$, Cook's distance {cook[row]:.2g}"
        assert_allclose(np.ravel(line(ax, label)), points[row])


@pytest.mark.filterwarnings("ignore:.*dropped")
@pytest.mark.parametrize("gaps", [[], [3, 4, 11]])
def test_autocorrelation_keeps_the_place_of_a_gap(gaps):
    data = PLANT.assign(air_flow=PLANT.air_flow.mask(PLANT.index.isin(gaps)))
    residuals = smf.ols(FORMULA, data).fit().resid.reindex(data.index)
    ax = plot.autocorrelation(blm.fit(FORMULA, data), data, lags=6)
    right = sm.tsa.acf(residuals, nlags=6, missing="conservative")
    assert_allclose(ax.lines[0].get_xydata(), np.c_[1:7, right[1:]])
    assert_allclose(ax.patches[0].get_y(), stats.norm.ppf(0.025) / np.sqrt(21 - len(gaps)))


def test_the_predictive_curves_are_kernel_densities_of_the_data_and_of_draws():
    post = blm.fit(FORMULA + " + offset(acid_conc)", PLANT, weights="water_temp")
    ax = plot.predictive(post, PLANT, draws=5, rng=1)
    y = PLANT.stack_loss.to_numpy()
    drawn = blm.sample(post, draws=5, chains=1, new=PLANT, rng=1).predicted.values[0]
    width = 0.9 * y.std() * 21**-0.2
    for curve, values in zip(ax.lines, [y, *drawn], strict=True):
        x, density = curve.get_data()
        right = stats.norm.pdf(x[:, None], values, width).mean(1)
        assert_allclose(density, right, atol=0.02 * right.max())  # binning moves each value


def test_a_probits_check_is_the_share_of_ones_by_fitted_probability():
    ax = plot.predictive(PROBIT, VOTES, draws=400, rng=0)
    chance, share = line(ax, "observed")
    by_level = VOTES.groupby("selfLR").vote.mean()
    assert_allclose(share[-3:], by_level[-3:])
    replicas = np.array([each.get_ydata() for each in ax.lines[1:]])
    assert (abs(replicas.mean(0) - chance) < 4 * stats.sem(replicas)).all()


@pytest.mark.parametrize("name", PLOTS)
@pytest.mark.parametrize("kind", [*every_kind.MODELS, "ridge", "smooth", "horseshoe"])
def test_every_kind_is_drawn_or_told_what_to_use(kind, name):
    post = every_kind.fitted(kind)
    options = every_kind.response(post)
    if name in REFUSED.get(kind, ()):
        with pytest.raises(ValueError, match="; use "):
            PLOTS[name](post, every_kind.DATA, **options)
        assert not plt.get_fignums()
    else:
        y = PLOTS[name](post, every_kind.DATA, **options).lines[0].get_ydata()
        assert np.isfinite(y).all() and np.ptp(y) > 0


@pytest.mark.parametrize("name", PLOTS)
def test_arrays_and_xarray_give_the_plot_that_a_table_does(name):
    right = PLOTS[name](POST, PLANT).lines[0].get_ydata()
    pair, dataset = (OLS.model.exog, OLS.model.endog), PLANT.to_xarray()
    for post, data in (blm.fit(*pair), pair), (blm.fit(FORMULA, dataset), dataset):
        assert_allclose(PLOTS[name](post, data).lines[0].get_ydata(), right, atol=1e-9)


@pytest.mark.parametrize("name", PLOTS)
def test_the_response_chosen_is_the_one_drawn(name):
    with pytest.raises(ValueError, match="with response="):
        PLOTS[name](BOTH, PLANT)
    alone = PLOTS[name](POST, PLANT).lines[0].get_ydata()
    for response, same in ("stack_loss", True), ("acid_conc", False):
        drawn = PLOTS[name](BOTH, PLANT, response=response).lines[0].get_ydata()
        # A second response costs a degree of freedom, which rescales the residuals a little.
        assert np.isclose(drawn.max(), alone.max(), rtol=0.05) == same
