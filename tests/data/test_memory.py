"""A call that would pass the memory limit is refused, and one well within it is not."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.memory import peak_megabytes

import bayeslm as blm
from bayeslm import limits

pytestmark = pytest.mark.filterwarnings("ignore:.*(dropped|mixed well|exactly|Monte Carlo)")
QUIET = {"progress": False, "rng": 0}


def table(n, levels=2):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 7)), columns=list("xyzabcd"))
    data["firm"], data["half"] = rng.permutation(n) % levels, rng.random(n) < 0.5
    return data.assign(gappy=data.z.where(data.x > 0), last=data.firm.where(data.x > 0, levels - 1))


def grid():
    rng = np.random.default_rng(0)
    data = xr.Dataset({name: (("cell", "t"), rng.uniform(1, 2, (20_000, 100))) for name in "xyw"})
    data.y[::7, ::9] = np.nan
    return data


JOBS = {
    "spline": lambda: blm.fit("y ~ bs(x, df=12)", table(100_000)),
    "groups": lambda: blm.fit("y ~ x + C(firm)", table(60_000, 100), by="half"),
    "groups in chunks": lambda: blm.fit("y ~ x + z", [table(150_000, 25_000)] * 2, by="firm"),
    "a common level that fills its rows": lambda: blm.fit(
        "y ~ C(last, contr.sum)", table(60_000, 100)
    ),
    "grid": lambda: blm.fit("y ~ x", grid(), weights="w", dim="t"),
    "robust": lambda: blm.models.robust("y ~ C(firm)", table(100_000, 8), draws=8, **QUIET),
    "probit": lambda: blm.models.probit("half ~ C(firm)", table(10_000, 30), draws=8, **QUIET),
    "impute": lambda: blm.models.impute("y + gappy ~ x", table(8000), draws=8, **QUIET),
    "draws": lambda: blm.models.impute("y + a + b + c + d + gappy ~ x", table(60), **QUIET),
}


@pytest.mark.parametrize("name", JOBS)
def test_the_count_is_near_the_traced_peak(name, monkeypatch):
    peak = peak_megabytes(JOBS[name]) * 1e6 / 8
    monkeypatch.setattr(limits, "MOST_ENTRIES", 2 * peak)
    JOBS[name]()
    monkeypatch.setattr(limits, "MOST_ENTRIES", 0.6 * peak)
    with pytest.raises(ValueError, match="GB of memory"):
        JOBS[name]()


def test_new_rows_with_a_gap_count_their_copy_among_all_rows(monkeypatch):
    data = table(50_000)
    post = blm.fit("y ~ x + (a + b + c + d + z) ** 3", data)
    data.loc[0, "x"] = np.nan
    monkeypatch.setattr(limits, "MOST_ENTRIES", 2.5 * len(data) * post.sizes["term"])
    with pytest.raises(ValueError, match=r"the design matrix .* use fewer rows"):
        blm.predict(post, data)


def test_too_many_draws_of_models_are_refused():
    X = np.c_[np.ones(200), np.random.default_rng(0).normal(size=(200, 60))]
    with pytest.raises(ValueError, match=r"the draws would need .* take fewer"):
        blm.average(X[:, :-1], X[:, -1], draws=100_000)


def test_a_wide_average_keeps_no_more_components_than_can_be_read(monkeypatch):
    X = np.c_[np.ones(900), np.random.default_rng(0).normal(size=(900, 51))]
    X, y, forced = X[:, :-1], X[:, -1], [f"x{i}" for i in range(1, 39)]
    whole = blm.summary(blm.average(X, y, include=forced, prior=blm.GPrior(0.1)))
    monkeypatch.setattr(limits, "MOST_ENTRIES", 10**7)
    post = blm.average(X, y, include=forced, prior=blm.GPrior(0.1))
    assert peak_megabytes(lambda: blm.summary(post)) < 80
    assert (abs(blm.summary(post).upper - whole.upper) < 0.1 * post.sd).all()
