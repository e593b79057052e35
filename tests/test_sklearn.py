"""The scikit-learn estimator, against scikit-learn's own checks and other packages' answers."""

import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayeslm as blm
from bayeslm.sklearn import Regressor

ROUNDING = 1e-8  # for well-conditioned problems solved in two ways


def noisy(rng, n=30, p=3, shape=()):
    X = rng.normal(size=(n, p))
    return X, 5 + X @ rng.normal(size=(p, *shape)) + rng.normal(size=(n, *shape))


# Some of the checks' responses have no noise, which the package remarks on.
@pytest.mark.filterwarnings("ignore:the model fits .* exactly")
@parametrize_with_checks([Regressor(), Regressor(blm.Ridge(0.5))])
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(), (1,), (3,)])
def test_the_default_is_least_squares_in_scikit_learns_shapes(rng, shape):
    X, y = noisy(rng, shape=shape)
    ours, theirs = Regressor().fit(X, y), linear_model.LinearRegression().fit(X, y)
    mean, sd = ours.predict(X, return_std=True)
    assert ours.prior_ == blm.Flat()
    assert_allclose(ours.coef_, theirs.coef_, ROUNDING, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, ROUNDING, strict=True)
    assert_allclose(mean, theirs.predict(X), ROUNDING, strict=True)
    assert sd.shape == y.shape


def test_the_sd_is_that_of_a_new_observation(rng):
    X, y = noisy(rng)
    ols = sm.OLS(y, sm.add_constant(X)).fit()
    sd = ols.get_prediction().se_obs * np.sqrt(ols.df_resid / (ols.df_resid - 2))
    assert_allclose(Regressor().fit(X, y).predict(X, return_std=True)[1], sd, ROUNDING)


@pytest.mark.parametrize("prior", [None, blm.GPrior(), blm.Ridge(2.0), blm.Ridge(), blm.HyperG()])
@pytest.mark.parametrize("shape", [(), (2,)])
def test_a_weight_is_a_count_in_the_spread_and_the_evidence_too(rng, prior, shape):
    X, y = noisy(rng, shape=shape)
    counts = rng.integers(0, 4, len(X))
    weighted = Regressor(prior).fit(X, y, counts)
    repeated = Regressor(prior).fit(X.repeat(counts, 0), y.repeat(counts, 0))
    assert_allclose(weighted.predict(X, True), repeated.predict(X, True), ROUNDING)
    if prior is not None:
        evidence = [model.posterior_.log_evidence for model in (weighted, repeated)]
        assert_allclose(*evidence, ROUNDING)


@pytest.mark.parametrize("scale", [1, 1e9])
def test_counts_may_be_fractions_or_too_many_to_repeat(rng, scale):
    X, y = noisy(rng)
    counts = scale * rng.uniform(0.2, 3, len(X))
    glm = sm.GLM(y, sm.add_constant(X), freq_weights=counts).fit()
    post = Regressor().fit(X, y, counts).posterior_
    assert_allclose([post.coef, post.se], [glm.params, glm.bse], ROUNDING)


def test_a_feature_that_varies_only_in_the_last_row_is_kept(rng):
    X = np.c_[rng.normal(size=300), np.full(300, 2.0), np.arange(300) == 299]
    y = rng.normal(size=300)
    slopes = sm.OLS(y, sm.add_constant(X[:, ::2])).fit().params[1:]
    assert_allclose(Regressor().fit(X, y).coef_, [slopes[0], 0, slopes[1]], ROUNDING)


def test_weights_that_add_up_to_one_row_are_explained(rng):
    with pytest.raises(ValueError, match="holds counts, and these add up to 1 rows"):
        Regressor().fit(*noisy(rng, n=32), np.full(32, 1 / 32))


@pytest.mark.parametrize("shape", [(), (2,)])
def test_with_more_columns_than_rows_only_the_default_turns_to_ridge(rng, shape):
    X, y = noisy(rng, n=15, p=40, shape=shape)
    model = Regressor().fit(X, y)
    ridge = linear_model.Ridge(1).fit(X / X.std(0), y)
    assert model.prior_ == blm.Ridge(1)
    assert_allclose(model.coef_, ridge.coef_ / X.std(0), ROUNDING)
    with pytest.raises(ValueError, match="too few rows"):
        Regressor(blm.Flat()).fit(X, y)


@pytest.mark.parametrize("sparse", [0, 1])
def test_a_dummy_for_every_level_and_for_an_absent_one_can_be_fitted(sparse):
    penguins = blm.datasets.load("penguins").dropna()
    encoder = OneHotEncoder(categories=[["Adelie", "Chinstrap", "Emperor", "Gentoo"]])
    columns = make_column_transformer((encoder, ["species"]), sparse_threshold=sparse)
    pipeline = make_pipeline(columns, Regressor()).fit(penguins, penguins.body_mass_g)
    mean, sd = pipeline.predict(penguins, return_std=True)
    groups = penguins.groupby("species", observed=True).body_mass_g
    # With at least 68 birds a species, shrinkage moves a mean by under 1%.
    assert_allclose(mean, groups.transform("mean"), 0.01)
    assert_allclose(sd, (penguins.body_mass_g - groups.transform("mean")).std(), 0.02)
    assert pipeline[-1].coef_[2] == 0


def test_a_search_over_the_penalty_scores_as_scikit_learns_ridge_does(rng):
    X, y = noisy(rng, n=25, p=30)
    penalties, prior = [0.1, 10.0, 1000.0], blm.Ridge()
    ours = GridSearchCV(make_pipeline(Regressor(prior)), {"regressor__prior__penalty": penalties})
    ridge = make_pipeline(StandardScaler(), linear_model.Ridge())
    theirs = GridSearchCV(ridge, {"ridge__alpha": penalties})
    scores = [search.fit(X, y).cv_results_["mean_test_score"] for search in (ours, theirs)]
    assert_allclose(*scores, ROUNDING)
    assert prior == blm.Ridge()


def test_a_search_over_priors_rejects_one_that_shrinks_too_hard(rng):
    priors = [blm.GPrior(1e-3), None, blm.NormalInverseGamma(0, 1e6, 1, 1)]
    search = GridSearchCV(Regressor(), {"prior": priors}, error_score="raise").fit(*noisy(rng))
    assert search.best_params_ == {"prior": None}


@pytest.mark.parametrize("prior", [None, blm.Flat()])
def test_a_field_that_the_prior_lacks_is_refused(prior):
    with pytest.raises(ValueError, match="cannot set .'prior__penalty'."):
        Regressor(prior).set_params(prior__penalty=1)


def test_the_posterior_keeps_the_names_and_can_be_updated():
    plant = blm.datasets.load("stackloss")
    X, y = plant.drop(columns="stack_loss"), plant.stack_loss
    first = Regressor().fit(X[:10], y[:10]).posterior_
    assert list(first.term.values) == ["Intercept", *X]
    second = Regressor(first).fit(X[10:], y[10:])
    assert_allclose(second.coef_, linear_model.LinearRegression().fit(X, y).coef_, ROUNDING)


def test_scikit_learn_is_imported_only_when_asked_for():
    code = """
import sys
import bayeslm as blm
from bayeslm import *
assert "sklearn" not in sys.modules
sys.modules["sklearn"] = None
try:
    blm.sklearn
except ImportError as error:
    print(error)
del sys.modules["sklearn"]
print(blm.sklearn.Regressor())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "needs scikit-learn" in done.stdout
    assert done.stdout.endswith("Regressor()\n")
