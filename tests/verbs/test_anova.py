"""Whole terms, and single rows, against statsmodels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xarray as xr
from every_kind import DATA, fitted
from helpers.tables import UNBALANCED as ROWS
from numpy.testing import assert_allclose
from scipy import stats

import bayeslm as blm

MEASURES = ["fitted", "residual", "studentised", "leverage", "influence"]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("g", ["g", "C(g, Sum)", "C(g, Helmert)"])
@pytest.mark.parametrize("terms", ["g + h + x", "g * h + z", "x * g * h", "g + g:x"])
def test_anova_is_the_type_two_table(terms, g, weights):
    found = blm.anova(blm.fit(f"y ~ {terms}".replace("g", g), ROWS, weights=weights))
    fit = smf.wls(f"y ~ {terms}", ROWS, weights=ROWS.w if weights else 1.0).fit()
    expected = sm.stats.anova_lm(fit, typ=2).drop("Residual")
    names = [name.replace(g, "g") for name in found.predictor.values]
    assert sorted(names) == sorted(expected.index)
    assert_allclose(found.to_dataframe(), expected.loc[names, ["df", "F", "PR(>F)"]], rtol=1e-8)


def test_a_spline_is_judged_whole():
    found = blm.anova(blm.fit("y ~ bs(x, df=4) + g", ROWS)).sel(predictor="bs(x, df=4)")
    full, short = (smf.ols(f, ROWS).fit() for f in ("y ~ bs(x, df=4) + g", "y ~ g"))
    assert_allclose([found.statistic, found["tail"], found.df], full.compare_f_test(short))


def test_a_region_takes_a_factors_name():
    post = blm.fit("y ~ C(g) * h + x", ROWS)
    for name, columns in {
        "g": ["C(g)[T.b]", "C(g)[T.c]"],
        "C(g)": ["C(g)[T.b]", "C(g)[T.c]"],
        "h:g": ["C(g)[T.b]:h[T.v]", "C(g)[T.c]:h[T.v]"],
    }.items():
        xr.testing.assert_identical(blm.region(post, name), blm.region(post, columns))
    assert list(blm.region(post, ["x", "h"]).term) == ["x", "h[T.v]"]
    with pytest.raises(ValueError, match="'k'"):
        blm.region(post, "k")


@pytest.mark.parametrize("model", ["robust", "probit", "ridge", "multilevel", "arma", "average"])
def test_the_tail_of_any_posterior_is_the_share_of_its_draws_beyond_zero(model):
    post = fitted(model)
    drawn = blm.sample(post, draws=5000, rng=5).coef.sel(term="z")
    centre = drawn.mean(["chain", "draw"])
    found = blm.anova(post).sel(predictor="z")
    expected = (abs(drawn - centre) >= abs(centre)).mean(["chain", "draw"])
    assert_allclose(found["tail"], expected, atol=0.02)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("terms", ["x * g + h", "0 + x + z", "C(g, Sum) * h + bs(x, df=4)"])
def test_diagnose_gives_the_classical_measures(terms, weights):
    found = blm.diagnose(blm.fit(f"y ~ {terms}", ROWS, weights=weights), ROWS)
    fit = smf.wls(f"y ~ {terms}", ROWS, weights=ROWS.w if weights else 1.0).fit()
    whitened = sm.OLS(fit.model.wendog, fit.model.wexog).fit().get_influence()
    expected = [fit.fittedvalues, fit.resid, whitened.resid_studentized_external]
    expected += [whitened.hat_matrix_diag, whitened.cooks_distance[0]]
    assert_allclose(found[MEASURES].to_array(), expected, rtol=1e-8)


@pytest.mark.parametrize("weights", [None, "w"])
def test_r2_is_that_of_simulation(weights, rng):
    w = ROWS.w.values if weights else np.ones(len(ROWS))
    fit = smf.wls("y ~ x + g", ROWS, weights=w).fit()
    variance = fit.ssr / rng.chisquare(fit.df_resid, 20_000)
    apart = rng.multivariate_normal(np.zeros(4), fit.normalized_cov_params, len(variance))
    means = (fit.params.values + variance[:, None] ** 0.5 * apart) @ fit.model.exog.T
    explained = (means - np.average(means, 1, w, keepdims=True)) ** 2 @ w / (len(w) - 1)
    found = blm.diagnose(blm.fit("y ~ x + g", ROWS, weights=weights), ROWS, prob=0.8)
    expected = np.quantile(explained / (explained + variance), [0.5, 0.1, 0.9])
    assert_allclose([found.r2, found.r2_lower, found.r2_upper], expected, atol=0.005)


def test_leverage_under_a_prior_is_the_pull_of_a_rows_own_response():
    def fit(data):
        return blm.fit("y ~ x + z", data, prior=blm.NormalInverseGamma(0, 20, 3, 2))

    moved = ROWS.assign(y=ROWS.y + (ROWS.index == 4))
    found = blm.diagnose(fit(ROWS), ROWS).sel(obs=4)
    assert_allclose(found.leverage, blm.diagnose(fit(moved), moved).fitted[4] - found.fitted)
    without = blm.predict(fit(ROWS.drop(index=4)), ROWS[4:5])
    assert_allclose(found.studentised, (ROWS.y[4] - without.estimate) / without.se)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: blm.fit("y ~ x + z", ROWS, prior=blm.Ridge()),
        lambda: blm.fit("y + y2 ~ x + z", ROWS, prior=blm.Ridge()),
        lambda: blm.average("y ~ x + z + g", ROWS),
        lambda: blm.fit("y ~ x + (1 | g)", ROWS, noise="~ z"),
    ],
    ids=["ridge", "two responses", "average", "multilevel"],
)
def test_a_mixtures_leverage_is_the_variance_of_the_mean_over_that_of_the_noise(fit):
    post = fit()
    mean, new = (blm.predict(post, ROWS, kind=kind) for kind in ("mean", "observation"))
    found = blm.diagnose(post, ROWS)
    assert_allclose(found.fitted, mean.estimate)
    # These variances widen the nodes' squared scales by df / (df - 2), but not their spread.
    assert_allclose(found.leverage, mean.sd**2 / (new.sd**2 - mean.sd**2), rtol=0.03)


def test_a_probits_residuals_are_for_the_probability():
    post = fitted("probit")
    latent = post.coef.values.reshape(-1, 3) @ sm.add_constant(DATA[["x", "z"]]).values.T
    found, explained = blm.diagnose(post, DATA), latent.var(1, ddof=1)
    assert_allclose(found.residual, DATA.hit - stats.norm.cdf(latent).mean(0), atol=1e-12)
    assert_allclose(found.r2, np.median(explained / (explained + 1)), atol=0.005)


def test_a_row_that_is_fitted_exactly_has_no_studentised_residual():
    data = ROWS.assign(first=ROWS.index == 0)
    found = blm.diagnose(blm.fit("y ~ x + first", data), data)
    assert_allclose(found.leverage[0], 1)
    assert found.studentised.isnull().values.tolist() == list(data["first"])
    assert blm.diagnose(blm.fit("y ~ x", ROWS[:3]), ROWS[:3]).studentised.isnull().all()


def test_an_exact_fit_knows_its_own_rows():
    data = ROWS.assign(y=1 + ROWS.x / 3)
    with pytest.warns(UserWarning, match="exactly"):
        post = blm.fit("y ~ x", data)
    assert_allclose(blm.diagnose(post, data).r2, 1)


def test_an_offset_is_part_of_the_fitted_value():
    found = blm.diagnose(blm.fit("y ~ x + offset(z)", ROWS), ROWS)
    fit = smf.ols("I(y - z) ~ x", ROWS).fit()
    assert_allclose([found.fitted, found.residual], [fit.fittedvalues + ROWS.z, fit.resid])


@pytest.mark.filterwarnings("ignore:dropped")
@pytest.mark.parametrize("form", ["polars", "dict", "gaps", "arrays", "far"])
def test_the_form_of_the_data_does_not_matter(form):
    X = sm.add_constant(ROWS[["x", "z"]]).values
    data = {
        "polars": pl.DataFrame(ROWS.to_dict("list")),
        "dict": ROWS.to_dict("list"),
        "gaps": pd.concat([ROWS[:2].assign(y=np.nan), ROWS], ignore_index=True),
        "arrays": (X, ROWS.y.values),
        "far": ROWS.assign(x=ROWS.x + 1e7, y=ROWS.y + 1e7),
    }[form]
    post = blm.fit(*data) if form == "arrays" else blm.fit("y ~ x + z", data)
    plain = blm.fit("y ~ x + z", ROWS)
    found, expected = (blm.diagnose(*each)[MEASURES[1:]] for each in ((post, data), (plain, ROWS)))
    assert_allclose(found.to_array(), expected.to_array(), atol=1e-7)
    assert_allclose(blm.anova(post).statistic[-2:], blm.anova(plain).statistic, rtol=1e-7)


@pytest.mark.parametrize("route", ["by", "dim"])
def test_each_regression_and_response_of_a_batch_is_judged_alone(route):
    data = ROWS.assign(g=np.tile(list("cab"), 30), t=np.arange(90) // 3)
    given = data if route == "by" else data.set_index(["g", "t"]).to_xarray()
    post = blm.fit("y + y2 ~ x * z", given, **{route: "g" if route == "by" else "t"})
    terms, rows = blm.anova(post), blm.diagnose(post, given)
    for name, part in data.groupby("g"):
        alone = blm.fit("y + y2 ~ x * z", part)
        xr.testing.assert_allclose(terms.sel(g=name, drop=True), blm.anova(alone))
        expected = blm.diagnose(alone, part)
        own = rows.sel(g=name) if route == "dim" else rows.sel(obs=part.index, g=name)
        for measure in (*MEASURES, "r2"):
            assert_allclose(own[measure], expected[measure], rtol=1e-8)
    one = post.sel(g=name, response="y2")
    assert_allclose(blm.anova(one).statistic, terms.statistic.sel(g=name, response="y2"))
    assert_allclose(blm.diagnose(post.sel(g=name), part).influence, expected.influence)


def test_a_cell_with_no_rows_is_nan():
    data = ROWS[(ROWS.g != "c") | (ROWS.h != "v")]
    with pytest.warns(UserWarning, match="no posterior"):
        post = blm.fit("y ~ x", data, by=["g", "h"])
    empty = [[False, False], [False, False], [False, True]]
    assert blm.anova(post).statistic[..., 0].isnull().values.tolist() == empty
    found = blm.diagnose(post, data)
    assert found.r2.isnull().values.tolist() == empty
    assert_allclose(found.leverage.sum(), 5 * 2)


def test_other_rows_and_some_of_the_terms_are_refused():
    post = blm.fit("y ~ x + g", ROWS)
    with pytest.raises(ValueError, match="not the 90 rows"):
        blm.diagnose(post, ROWS.assign(y=ROWS.y2))
    with pytest.raises(ValueError, match="lacks"):
        blm.anova(post.sel(term=["x"]))
