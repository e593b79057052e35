"""Plots of fits and residuals are read back from the Axes and compared with statsmodels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from helpers.plots import FORMULA, MACRO, OLS, POST, PROBIT, SLOPES, VAR, edges, line
from helpers.tables import NILE, PLANT, VOTES
from numpy.testing import assert_allclose
from scipy import stats

import bayeslm as blm
from bayeslm import plot

HOLED = PLANT.assign(acid_conc=PLANT.acid_conc.where(PLANT.index != 3))
# Each of these is set up to be least squares, with the error that it may have.
PLAIN = {
    "arma": (blm.models.arma(FORMULA, PLANT, order=(0, 0)), 1e-6),
    "gp": (blm.models.gp(FORMULA, PLANT, kernel=blm.models.Kernel(length=1, amplitude=1e-6)), 1e-6),
    "robust": (blm.models.robust(FORMULA, PLANT, df=1e6, draws=2000, rng=0), 0.4),
}


@pytest.mark.parametrize("form", ["pandas", "polars", "arrays"])
def test_bands_are_the_classical_ones_at_the_values_stated(form):
    post, data = (POST, pl.DataFrame(PLANT.to_dict("list")) if form == "polars" else PLANT)
    if form == "arrays":
        data = PLANT[SLOPES].assign(one=1.0), PLANT.stack_loss
        post = blm.fit(*data)
    ax = plot.fit(post, data, x="water_temp", prob=0.9)
    x, mean = line(ax, "posterior mean")
    expected = OLS.get_prediction(pd.DataFrame({"water_temp": x, "air_flow": 58}))
    assert ax.get_title() == "Held at air_flow = 58"
    assert (x[0], x[-1]) == (17, 27)
    assert_allclose(mean, expected.predicted_mean, rtol=1e-9)
    for band, noisy in zip(ax.collections, (True, False), strict=True):
        assert_allclose(edges(band), expected.conf_int(noisy, alpha=0.1), rtol=1e-9)


def test_posterior_lines_spread_as_the_mean_does_whatever_the_order_of_terms():
    ax = plot.fit(POST.isel(term=[2, 0, 1]), PLANT, lines=500, rng=0)
    ends = [each.get_ydata()[-1] for each in ax.lines if each.get_alpha() == 0.25]
    at = OLS.get_prediction(pd.DataFrame({"air_flow": [80], "water_temp": [20]}))
    law = stats.t(OLS.df_resid, at.predicted_mean[0], at.se_mean[0])
    assert len(ends) == 500
    assert stats.kstest(ends, law.cdf).pvalue > 1e-3


@pytest.mark.parametrize("factor", ["species", "year"])
def test_a_lone_factor_gets_a_line_for_each_level(factor):
    birds = blm.datasets.load("penguins")
    formula = f"body_mass_g ~ C({factor}) * flipper_length_mm"
    with pytest.warns(UserWarning, match="dropped 2 rows"):
        ax = plot.fit(blm.fit(formula, birds), birds)
    for level, own in birds.dropna(subset="body_mass_g").groupby(factor):
        x, y = line(ax, str(level))
        own_line = np.polyfit(own.flipper_length_mm, own.body_mass_g, 1)
        assert_allclose(y, np.polyval(own_line, x), rtol=1e-9)
        assert x[-1] == own.flipper_length_mm.max()


def test_a_title_counts_the_held_values_that_it_has_no_room_for(rng):
    data = pd.DataFrame(rng.normal(size=(100, 31))).add_prefix("x")
    title = plot.fit(blm.fit("x0 ~ .", data), data).get_title().replace("\n", " ")
    assert title.count("=") == 20 and title.endswith(", and 9 more")


def test_several_factors_are_held_at_their_commonest_levels(penguins):
    post = blm.fit("body_mass_g ~ species + sex + bill_depth_mm", penguins)
    assert plot.fit(post, penguins).get_title() == "Held at species = Adelie, sex = male"


def test_a_factor_on_the_axis_shows_its_group_means(penguins):
    ax = plot.fit(blm.fit("body_mass_g ~ species", penguins), penguins)
    means = penguins.groupby("species").body_mass_g.mean()
    assert_allclose(line(ax, "posterior mean")[1], means, rtol=1e-9)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == list(means.index)


def test_dates_stay_dates():
    air = blm.datasets.load("co2").dropna()
    x, _ = line(plot.fit(blm.fit("co2 ~ date", air), air), "posterior mean")
    assert (x[0], x[-1]) == (air.date.min(), air.date.max())


def test_after_a_weighted_fit_a_new_observations_band_needs_its_weight():
    post = blm.fit("stack_loss ~ air_flow", PLANT, weights="acid_conc")
    wls = smf.wls("stack_loss ~ air_flow", PLANT, weights=PLANT.acid_conc).fit()
    ax = plot.fit(post, PLANT)
    new = pd.DataFrame({"air_flow": line(ax, "posterior mean")[0]})
    expected = wls.get_prediction(new, weights=80)
    (band,) = ax.collections
    assert_allclose(edges(band), expected.conf_int())
    ax = plot.fit(post, PLANT, weight=80)
    assert_allclose(edges(ax.collections[0]), expected.conf_int(obs=True))
    assert ax.get_legend().texts[-1].get_text() == "95% for a new observation of weight 80"


def test_an_offset_is_in_the_points_the_line_and_the_fitted_values():
    post = blm.fit("stack_loss ~ offset(air_flow)", PLANT)
    gap = (PLANT.stack_loss - PLANT.air_flow).mean()
    ax = plot.fit(post, PLANT)
    x, mean = line(ax, "posterior mean")
    assert_allclose(mean, x + gap)
    assert_allclose(ax.lines[0].get_ydata(), PLANT.stack_loss)
    assert_allclose(plot.residuals(post, PLANT).lines[0].get_xdata(), PLANT.air_flow + gap)


def test_residuals_are_scaled_by_their_weights():
    post = blm.fit(FORMULA, PLANT, weights="acid_conc")
    wls = smf.wls(FORMULA, PLANT, weights=PLANT.acid_conc).fit()
    drawn = plot.residuals(post, PLANT).lines[0].get_data()
    assert_allclose(drawn, [wls.fittedvalues, wls.wresid], rtol=1e-9)
    with pytest.raises(ValueError, match="fitted with weights"):
        plot.residuals(post, PLANT.drop(columns="acid_conc"))


@pytest.mark.parametrize("kind", PLAIN)
def test_a_model_that_reduces_to_least_squares_is_drawn_as_it(kind):
    post, error = PLAIN[kind]
    ax = plot.fit(post, PLANT)
    x, mean = line(ax, "posterior mean")
    right = OLS.get_prediction(pd.DataFrame({"air_flow": x, "water_temp": 20}))
    assert_allclose(mean, right.predicted_mean, atol=error)
    assert_allclose(edges(ax.collections[0]), right.conf_int(obs=True), atol=error)
    points = plot.residuals(post, PLANT).lines[0].get_xydata()
    assert_allclose(points, np.c_[OLS.fittedvalues, OLS.resid], atol=error)
    ax = plot.coefficients(post, terms=OLS.params.index)
    assert_allclose(ax.lines[1].get_xdata(), OLS.params, atol=error)


def test_a_gp_is_drawn_over_an_input_that_its_formula_lacks():
    ax = plot.fit(blm.models.gp("volume ~ 1", NILE, over="year"), NILE)
    x, mean = line(ax, "posterior mean")
    assert ax.get_xlabel() == "year"
    assert mean[x < 1890].mean() > 1000 > mean[x > 1910].mean()


def test_a_probit_has_one_band_about_the_probability():
    ax = plot.fit(PROBIT, VOTES)
    x, chance = line(ax, "posterior mean")
    right = smf.probit("vote ~ selfLR", VOTES).fit(disp=0).predict(pd.DataFrame({"selfLR": x}))
    assert_allclose(chance, right, atol=0.01)
    assert (len(ax.collections), ax.get_ylabel()) == (1, "Probability of vote")
    assert len(plot.coefficients(PROBIT).collections) == 1


@pytest.mark.parametrize("draw", [plot.fit, plot.residuals])
@pytest.mark.parametrize("arrays", [False, True])
def test_impute_shows_every_row_that_has_the_response(draw, arrays):
    pair = HOLED[SLOPES].assign(one=1.0), HOLED[["stack_loss", "acid_conc"]]
    post = blm.models.impute(*(pair if arrays else ("acid_conc + " + FORMULA, HOLED)), rng=0)
    for response, rows in (("stack_loss", 21), ("acid_conc", 20)):
        ax = draw(post, pair if arrays else HOLED, response=response)
        assert len(ax.lines[0].get_xdata()) == rows


def test_a_var_has_the_residuals_of_a_regression_on_lags():
    right = smf.ols(
        "tbilrate ~ " + "+".join(f"{y}.shift({k})" for y in MACRO for k in (1, 2)), MACRO
    ).fit()
    points = plot.residuals(VAR, MACRO, response="tbilrate").lines[0].get_xydata()
    assert_allclose(points, np.c_[right.fittedvalues, right.resid], atol=1e-9)


@pytest.mark.parametrize("lines", [0, 3])
@pytest.mark.parametrize("right", ["species:island", "species:island:sex"])
def test_a_fit_is_drawn_only_in_the_cells_that_have_rows(penguins, right, lines):
    post = blm.fit(f"body_mass_g ~ 0 + {right}", penguins)
    ax = blm.plot.fit(post, penguins, lines=lines, rng=0)
    drawn = [y for line in ax.lines if line.get_zorder() == 3 for y in line.get_ydata()]
    means = penguins.groupby(right.split(":")).body_mass_g.mean().to_numpy()
    assert len(drawn) == 5 if right == "species:island" else len(drawn) > 0
    assert all(np.isclose(y, means).any() for y in drawn)
