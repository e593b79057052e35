"""What a call counts before it starts is about what it then holds."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.memory import peak_megabytes
from scipy import sparse

import bayeslm as blm
from bayeslm import limits
from bayeslm.sklearn import Regressor

pytestmark = pytest.mark.filterwarnings("ignore:dropped")


def table(n, levels=3, responses=1):
    rng = np.random.default_rng(0)
    Y = pd.DataFrame(np.exp(rng.normal(size=(n, responses)))).add_prefix("y")
    return Y.assign(x=rng.normal(size=n), g=pd.Categorical(np.arange(n) % levels))


def fitted(n, levels=3, responses=1, right="x + g", **options):
    data = table(n, levels, responses)
    left = " + ".join(f"log(y{j})" for j in range(responses))
    return blm.fit(f"{left} ~ {right}", data, **options), data


def gappy():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(10_000, 50))).add_prefix("x")
    data.loc[0, "x1"] = np.nan
    return blm.fit("x0 ~ .", data, prior=blm.GPrior()), data


def grid(cells, **options):
    rng = np.random.default_rng(0)
    data = xr.Dataset({name: (("cell", "t"), rng.normal(size=(cells, 12))) for name in "xy"})
    return blm.fit("y ~ x", data, dim="t", **options), data


def points(post):
    return post.coef.expand_dims(point=200)


CASES = {
    "predict": (lambda: fitted(100_000), blm.predict),
    "predict with a gap": (gappy, blm.predict),
    "predict on a grid": (lambda: grid(10_000), blm.predict),
    "loo": (lambda: fitted(100_000), blm.loo),
    "loo with a gap": (gappy, blm.loo),
    "diagnose": (lambda: fitted(100_000), blm.diagnose),
    "diagnose's draws": (lambda: fitted(100, 10, 10), blm.diagnose),
    "summary": (lambda: grid(30_000), lambda post, _: blm.summary(post)),
    "summary of nodes": (lambda: grid(500, prior=blm.Ridge()), lambda post, _: blm.summary(post)),
    "covariance": (lambda: fitted(200, 30, 30), lambda post, _: blm.covariance(post)),
    "region": (lambda: fitted(900, 400), lambda post, _: blm.region(post)),
    "region of nodes": (
        lambda: fitted(900, 300, 2, prior=blm.Ridge()),
        lambda post, _: blm.region(post),
    ),
    "anova": (lambda: fitted(900, 400), lambda post, _: blm.anova(post)),
    "logpdf": (lambda: grid(2000), lambda post, _: blm.logpdf(post, points(post))),
    "contrast": (lambda: grid(2000), lambda post, _: blm.contrast(post, ["x"] * 40)),
    "pairs": (lambda: fitted(900, 120), lambda *both: blm.means(*both, "g", pairs=True)),
    "simultaneous": (
        lambda: fitted(900, 100),
        lambda *both: blm.means(*both, "g", pairs=True, simultaneous=True),
    ),
    "sparse features": (
        lambda: (sparse.random_array((9000, 100), rng=0, format="csr"), np.sin(np.arange(9000))),
        Regressor().fit,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_call_is_refused_at_about_its_true_peak(case, monkeypatch):
    make, call = CASES[case]
    arguments = make()
    entries = peak_megabytes(lambda: call(*arguments)) * 1e6 / 8
    # One count serves calls that differ a little, so it may be up to twice the least of them.
    monkeypatch.setattr(limits, "MOST_ENTRIES", 2.2 * entries)
    call(*arguments)
    monkeypatch.setattr(limits, "MOST_ENTRIES", 0.8 * entries)
    with pytest.raises(ValueError, match="GB of memory"):
        call(*arguments)


@pytest.mark.parametrize(
    "call",
    [
        lambda post, data: blm.means(post, data, at=dict.fromkeys(["x", "y1"], range(10**5))),
        lambda post, data: blm.means(post, data, at={"x": range(10**5)}, pairs=True),
    ],
)
def test_a_vast_grid_of_scenarios_is_refused_before_it_is_made(call):
    data = table(50, responses=2)
    post = blm.fit("y0 ~ x + y1", data)

    def refused():
        with pytest.raises(ValueError, match="combinations of values"):
            call(post, data)

    assert peak_megabytes(refused) < 30


def test_many_regressions_are_refused_after_the_first(monkeypatch):
    post, _ = grid(3000)
    monkeypatch.setattr(limits, "MOST_ENTRIES", 30_000)
    with pytest.raises(ValueError, match=r"the answers.*select fewer regressions"):
        blm.contrast(post, "x", simultaneous=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda post, data: blm.predict(post, data[:1000], back="mean"),
        lambda post, data: blm.means(post, data, back="mean"),
    ],
)
def test_a_mean_in_its_own_units_takes_no_more_room_for_more_responses(call):
    one, four = fitted(1200), fitted(1200, responses=4)
    assert peak_megabytes(lambda: call(*four)) < 1.7 * peak_megabytes(lambda: call(*one))


def test_pairs_are_not_held_once_for_each_part_of_the_rows():
    post, data = fitted(7000, 50, right="x * g")
    dense = 8e-6 * (50 * 49 / 2) * 100  # the pairs' rows, of which each level is a part
    extra = peak_megabytes(lambda: blm.means(post, data, "g", pairs=True))
    assert extra - peak_megabytes(lambda: blm.means(post, data, "g")) < 5 * dense
