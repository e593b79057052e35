"""Many regressions at once, beside a loop."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr
from scipy.signal import lfilter
from statsmodels.tsa.api import ARIMA

import bayeslm as blm
from benchmarks import inputs, peers
from benchmarks.fits import summarised
from benchmarks.harness import Case, Peer, Result, measure
from benchmarks.inputs import GROUP_ROWS, shape


def regressions(count: int) -> Iterator[Case]:
    X, y = inputs.arrays(count * GROUP_ROWS, 5)
    data, fit = inputs.frame(X, y), partial(summarised, inputs.formula(5))

    def case(route: str, call: partial, target: float, headline: bool = False) -> Case:
        work = f"{count:,} regressions of {shape(GROUP_ROWS, 5)}, {route}"
        return Case(work, call, [peers.loop(X, y, target)], headline=headline)

    yield case("stacked arrays", partial(summarised, *inputs.stacked(X, y)), 50)
    yield case("`dim=`", partial(fit, inputs.cells(data), dim="time"), 50, headline=True)
    yield case("`by=`, sorted", partial(fit, inputs.groups(data), by="group"), 50)
    ragged = inputs.groups(data, ragged=True)
    yield case(
        "`by=`, ragged and sorted", partial(fit, ragged.sort_values("group"), by="group"), 30
    )
    yield case("`by=`, ragged and shuffled", partial(fit, ragged, by="group"), 30, headline=True)


def trends(side: int, few: int) -> Iterator[Case]:
    """A map whose cells each have their own trend, and their own correlation in time."""
    rng, year = np.random.default_rng(0), np.arange(GROUP_ROWS, dtype=float)
    ar, slopes = rng.uniform(0, 0.8, side**2), rng.normal(0, 0.02, side**2)
    noise = [lfilter([1], [1, -each], rng.standard_normal(len(year))) for each in ar]
    y = np.outer(slopes, year) + noise
    grid = xr.Dataset({"y": (("lat", "lon", "year"), y.reshape(side, side, -1))}, {"year": year})
    fit = partial(blm.models.arma, "y ~ year", grid, order=(1, 0), dim="year", progress=False)
    loop = Peer(
        "statsmodels ARIMA loop",
        lambda: [ARIMA(own, year, (1, 0, 0)).fit().conf_int() for own in y[:few]],
        target=100,
        scale=len(y) / few,
        lacks=peers.SETTINGS,
    )
    work = f"`arma(dim=)`, {len(y):,} trends with AR(1) noise, {len(year)} rows each"
    yield Case(work, lambda: blm.summary(fit()), [loop], headline=True)


def run(options: Namespace) -> Iterator[Result]:
    yield from measure(regressions(20 if options.smoke else 10_000))
    yield from measure(trends(*((2, 1) if options.smoke else (100, 40))))
