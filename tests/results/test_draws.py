"""Draws are made in blocks, which cost little memory and leave no mark on the result."""

import re
from functools import cache

import every_kind
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.memory import peak_megabytes
from numpy.testing import assert_allclose
from scipy import stats

import bayeslm as blm
from bayeslm import limits, models

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DATA = every_kind.table(800).assign(g=np.arange(800) % 8, h=np.arange(800) % 2)
FEW = DATA[:60]
NOISE = np.random.default_rng(1).normal(size=(400, 12))
GRID = xr.Dataset({"y": (("cell", "t"), NOISE)}, {"t": np.arange(12)})
POSTERIORS = {
    **{
        kind: lambda kind=kind: (every_kind.fitted(kind), DATA)
        for kind in "fit ridge horseshoe multilevel smooth average robust impute probit".split()
    },
    "var": lambda: (every_kind.fitted("var"), DATA[["y", "y2"]]),
    "gp": lambda: (every_kind.fitted("gp"), DATA[:400]),
    "mixture": lambda: (every_kind.fitted("mixture"), DATA),
    "offset": lambda: (blm.fit("y ~ x + offset(z)", DATA), DATA),
    "groups": lambda: (blm.fit("y ~ x", DATA, by="g"), DATA),
    "sampled groups": lambda: (models.robust("y ~ x", FEW, by="h", df=4, rng=0, draws=100), DATA),
    "many nodes and terms": lambda: (blm.fit("y ~ bs(z, df=20) + (1 + x | g)", DATA), DATA),
    "grid": lambda: (blm.fit("y ~ t", GRID, dim="t"), None),
    "grid with data": lambda: (blm.fit("y ~ t", GRID.head(cell=60), dim="t"), GRID.head(cell=60)),
}


@cache
def posterior(kind):
    return POSTERIORS[kind]()


def assert_frugal(job):
    sizes = []
    peak = peak_megabytes(lambda: sizes.append(job().nbytes / 1e6))
    assert sizes[0] > 20 and peak < 1.3 * sizes[0]


@pytest.mark.parametrize("kind", POSTERIORS)
def test_a_tree_takes_little_more_than_its_own_size(kind):
    post, data = posterior(kind)
    assert_frugal(lambda: blm.to_datatree(post, data, draws=1000, rng=0))


@pytest.mark.parametrize("kind", [*POSTERIORS, "arma", "dynamic"])
def test_so_do_draws(kind):
    post, data = posterior(kind) if kind in POSTERIORS else (every_kind.fitted(kind), DATA)
    assert_frugal(lambda: blm.sample(post, new=data, draws=1000, rng=0))


def test_and_a_priors_draws():
    assert_frugal(lambda: blm.sample_prior("y ~ x", DATA, prior=blm.Informative(0, 1, 1), rng=0))


@pytest.mark.parametrize("kind", ["offset", "groups", "sampled groups"])
def test_each_rows_density_and_draw_belong_to_the_parameters_beside_them(kind):
    post, data = posterior(kind)
    tree = blm.to_datatree(post, data, draws=200, rng=0)
    drawn = tree["posterior"].to_dataset()
    for name in {"g", "h"} & set(drawn.dims):
        drawn = drawn.sel({name: xr.DataArray(data[name].values, dims="obs")})
    x, z, y = (xr.DataArray(data[name].values, dims="obs") for name in "xzy")
    mean = drawn.coef.sel(term="Intercept") + drawn.coef.sel(term="x") * x + z * (kind == "offset")
    law = stats.t(4) if kind == "sampled groups" else stats.norm
    expected = xr.apply_ufunc(law.logpdf, (y - mean) / drawn.sigma) - np.log(drawn.sigma)
    assert_allclose(tree["log_likelihood"].y, expected.transpose("chain", "draw", "obs"))
    errors = ((tree["posterior_predictive"].y - mean) / drawn.sigma).values.ravel()
    assert stats.kstest(errors, law.cdf).pvalue > 1e-3


def test_draws_at_many_nodes_have_the_exact_predictive_distribution():
    post = blm.fit("y ~ bs(z, df=20) + (1 + x | g)", FEW, noise="~ x")
    new = DATA[:300].assign(g=lambda d: d.g + 4, z=lambda d: d.z.clip(-1, 1))  # some new levels
    for kind in ("mean", "observation"):
        drawn = blm.sample(post, new=new, kind=kind, rng=0).predicted
        exact = blm.predict(post, new, kind=kind, prob=0.8)
        inside = (exact.lower < drawn) & (drawn < exact.upper)
        # The errors of one row's share and of all the rows' are at most 0.0063.
        assert_allclose(inside.mean(["chain", "draw"]), 0.8, atol=0.03)
        assert_allclose(inside.mean(["chain", "obs"]).coarsen(draw=250).mean(), 0.8, atol=0.03)


def test_a_sampled_models_own_draws_keep_their_order_across_blocks():
    post = every_kind.fitted("robust")
    drawn = blm.sample(post, draws=40 * post.sizes["draw"], rng=0)
    assert_allclose(drawn.coef.isel(draw=slice(None, None, 40)), post.coef)


def test_too_large_a_tree_is_refused_before_anything_is_drawn():
    data = pd.DataFrame({"x": np.arange(100_000.0), "y": np.sin(np.arange(100_000))})
    post = blm.fit("y ~ x", data)

    def refused():
        with pytest.raises(ValueError, match=r"need 7\.1 GB.*is 4 GB.*draws=5\d\d .*out the data"):
            blm.to_datatree(post, data)

    assert peak_megabytes(refused) < 30


@pytest.mark.parametrize("kind", ["fit", "grid", "mixture", "sampled groups"])
def test_the_draws_that_a_refusal_offers_just_fit(kind, monkeypatch):
    post, data = posterior(kind)
    monkeypatch.setattr(limits, "MOST_ENTRIES", 10**7)
    with pytest.raises(ValueError, match="pass draws=") as refusal:
        blm.to_datatree(post, data, draws=10**9)
    most = int(re.search(r"draws=(\d+)", str(refusal.value))[1])
    assert 65 < peak_megabytes(lambda: blm.to_datatree(post, data, draws=most)) < 80
    with pytest.raises(ValueError, match=f"draws={most} "):
        blm.to_datatree(post, data, draws=most + 1)
