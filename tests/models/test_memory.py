"""What a model counts against the limit on memory is about what it holds."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers.memory import peak_megabytes

import bayeslm as blm
from bayeslm import limits, models


def cells(rng):
    return xr.Dataset({"y": (("c", "t"), rng.normal(size=(3000, 20))), "x": ("t", np.arange(20))})


def free_penalties(rng):
    grid = cells(rng)
    return lambda: blm.fit("y ~ x", grid, dim="t", prior=blm.Ridge())


def lag_one(rng):
    grid = cells(rng)
    return lambda: models.arma("y ~ x", grid, dim="t")


def drifting(rng):
    X, y = rng.normal(size=(200, 20)), rng.normal(size=200)
    return lambda: models.dynamic(X, y, progress=False)


def paths(rng):
    post = models.var(rng.normal(size=(60, 3)), lags=2)
    return lambda: models.forecast(post, 50, rng=0)


def responses(rng):
    post = models.var(rng.normal(size=(60, 3)), lags=2)
    return lambda: models.impulse_response(post, 30, rng=0)


def function(rng):
    rows = pd.DataFrame(rng.normal(size=(3000, 21))).add_prefix("x")
    post = models.gp("x0 ~ .", rows[:40], over="x1", progress=False)
    return lambda: blm.predict(post, rows[:1000])


@pytest.mark.parametrize("make", [free_penalties, lag_one, drifting, paths, responses, function])
def test_a_call_is_refused_only_near_the_memory_that_it_takes(rng, monkeypatch, make):
    job = make(rng)
    held = peak_megabytes(job) * 1e6 / 8
    monkeypatch.setattr(limits, "MOST_ENTRIES", 1.3 * held)
    job()
    monkeypatch.setattr(limits, "MOST_ENTRIES", 0.75 * held)
    with pytest.raises(ValueError, match="GB of memory"):
        job()
