"""Every function and plot on every kind of posterior, at two sizes, the second ten times the first.

Nothing here has a peer. The tables show where time or memory grows faster than the job.
"""

import io
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from inspect import isfunction
from itertools import zip_longest
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayeslm as blm
from bayeslm import models, plot
from benchmarks import inputs
from benchmarks.harness import Call, peak_bytes
from benchmarks.tables import Table, duration, memory

FORMULA, PRIOR = "y ~ x + z", blm.NormalInverseGamma(0, 0.1, 2, 2)
SLOPES, FEW = ["x", "z"], {"draws": 50, "rng": 0}
SLOW = 1  # seconds; a slower call is not repeated, at the next size or to trace its memory


def table(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x, z, e, e2 = rng.standard_normal((4, n))
    g = np.arange(n) // inputs.GROUP_ROWS
    y = 1 + 2 * x + np.sin(2 * z) + rng.standard_normal(g[-1] + 1)[g] / 2 + e
    more = {"hit": y > 1, "lines": np.where(rng.random(n) < 0.6, 2, -2) * x + e}
    more["gappy"] = np.where(rng.random(n) < 0.2, np.nan, y / 2 + e2)
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": y, "y2": y / 2 - z + e2} | more)


def wide(n: int, terms: int | None = None) -> pd.DataFrame:
    """By default with a term for every ten rows."""
    extra = np.random.default_rng(1).standard_normal((n, (terms or n // 10) - 3))
    return table(n)[["y", *SLOPES]].join(pd.DataFrame(extra).add_prefix("v"))


def fitter(model: Callable, formula: str = FORMULA, **options: object) -> Callable:
    return partial(model, formula, progress=False, **options)


#: How to fit each kind, the smaller count of rows, and how to make those.
KINDS: dict[str, tuple[Callable, int, Callable]] = {
    "flat prior": (fitter(blm.fit), 100_000, table),
    "two responses": (fitter(blm.fit, "y + y2 ~ x + z", prior=blm.GPrior()), 10_000, table),
    "a term for every 10 rows": (fitter(blm.fit, "y ~ ."), 500, wide),
    "by=": (fitter(blm.fit, by="g", prior=PRIOR), 10_000, table),
    "dim=": (fitter(blm.fit, dim="time"), 10_000, lambda n: inputs.cells(table(n))),
    "Ridge": (fitter(blm.fit, prior=blm.Ridge()), 10_000, table),
    "Horseshoe": (fitter(blm.fit, prior=blm.Horseshoe(), rng=0), 300, table),
    "group effects": (fitter(blm.fit, f"{FORMULA} + (1 + x | g)"), 10_000, table),
    "smooth, noise=": (fitter(blm.fit, "y ~ x + s(z)", noise="~ x"), 1000, table),
    "average": (fitter(blm.average, "y ~ ."), 100, partial(wide, terms=10)),
    "var": (partial(models.var, lags=2), 10_000, lambda n: table(n)[["y", "y2"]]),
    "arma": (fitter(models.arma), 1000, table),
    "dynamic": (fitter(models.dynamic), 100, table),
    "gp": (fitter(models.gp, over="z"), 100, table),
    "robust": (fitter(models.robust, rng=0), 300, table),
    "probit": (fitter(models.probit, "hit ~ x + z", rng=0), 300, table),
    "impute": (fitter(models.impute, "y + gappy ~ x + z", rng=0), 300, table),
    "mixture": (fitter(models.mixture, "lines ~ x + z", rng=0), 300, table),
}


def calls(post: object, data: object) -> dict[str, Call]:
    """Each public function that reads a posterior, or that makes what a plot needs."""
    one = {"response": "y"} if "response" in post.dims else {}
    ahead = partial(models.forecast, post, 12, new=None if "lags" in post else data.head(12), rng=0)
    direct = [
        *(partial(f, post) for f in (blm.summary, blm.table, blm.anova, blm.covariance)),
        *(partial(f, post) for f in (blm.effects, blm.settings, plot.coefficients)),
        *(partial(f, post) for f in (plot.correlation, plot.inclusion)),
        *(partial(f, post, data) for f in (blm.predict, blm.noise, blm.diagnose, blm.loo)),
        *(partial(f, post, data) for f in (models.membership, plot.effects, plot.clusters)),
        *(partial(f, post, data, **one) for f in (plot.fit, plot.partial, plot.residuals)),
        *(partial(f, post, data, **one) for f in (plot.qq, plot.leverage, plot.autocorrelation)),
        partial(blm.contrast, post, np.ones((1, post.sizes["term"]))),
        partial(blm.means, post, data, at={"z": [0, 1]}),
        partial(blm.slopes, post, data, "x"),
        partial(blm.region, post, SLOPES),
        partial(blm.sample, post, new=data, chains=1, **FEW),
        partial(blm.to_datatree, post, data, chains=1, **FEW),
        partial(blm.compare, {"a": post, "b": post}),
        partial(models.impulse_response, post, 12, rng=0),
        partial(plot.region, post, SLOPES, **one),
        partial(plot.prior_posterior, blm.Informative(0, 3, 1), post, "x", **one),
        partial(plot.predictive, post, data, rng=0, **one),
        partial(plot.path, post, "x"),
        ahead,
    ]
    return {name(call.func): call for call in direct} | {
        "logpdf": lambda: blm.logpdf(post, post.coef),
        "plot.forecast": lambda: plot.forecast(ahead(), **one),
        "plot.calibration": lambda: plot.calibration(blm.loo(post, data), **one),
    }


def without_posterior(data: pd.DataFrame) -> dict[str, Call]:
    path = partial(blm.ridge_path, FORMULA, data)
    return {
        "sample_prior": partial(blm.sample_prior, FORMULA, data, prior=PRIOR, chains=1, **FEW),
        "ridge_path": path,
        "plot.evidence": lambda: plot.evidence(path()),
    }


def name(function: Callable) -> str:
    return "plot." * (".plot." in function.__module__) + function.__name__


def drawn(call: Call) -> None:
    """A plot costs little until it is rendered."""
    try:
        if isinstance(found := call(), plt.Axes):
            found.figure.savefig(io.BytesIO(), format="png")
    finally:
        plt.close("all")


def timed(call: Call) -> tuple[object, float]:
    start = perf_counter()
    return call(), perf_counter() - start


def survey(kind: str, sizes: list[int]) -> Table:
    """A call that is refused has no row. Memory is traced at the last size that a call reaches."""
    fit, _, make = KINDS[kind]
    times: dict[str, list[float]] = {}
    latest: dict[str, Call] = {}
    for n in sizes:
        data = make(n)
        post, seconds = timed(partial(fit, data))
        times.setdefault("the fit", []).append(seconds)
        latest["the fit"] = partial(fit, data)
        others = without_posterior(data) if kind == "flat prior" else {}
        for what, call in (calls(post, data) | others).items():
            if max(times.get(what, [0])) > SLOW:
                continue
            try:
                seconds = timed(partial(drawn, call))[1]
            except (ValueError, TypeError):
                if what in times:  # a refusal at the larger size alone is a limit
                    print(f"{what} refuses {n:,} rows of {kind}")
                continue
            times.setdefault(what, []).append(seconds)
            latest[what] = call
    rows = []
    for what, found in times.items():
        cells = zip_longest((f"{n:,} rows" for n in sizes), map(duration, found), fillvalue="")
        # Rendering is not traced: its memory is Matplotlib's.
        peak = memory(peak_bytes(latest[what])) if found[-1] < SLOW else ""
        plt.close("all")
        rows.append({kind: what, **dict(cells), "Peak": peak})
    return Table(rows)


def run(options: Namespace) -> Iterator[Table]:
    plt.switch_backend("agg")
    drawn(lambda: plot.qq(blm.fit(FORMULA, table(10)), table(10)))  # imports are not timed
    seen = set()
    for kind, (_, n, _) in KINDS.items():
        found = survey(kind, [min(n, 200)] if options.smoke else [n, 10 * n])
        seen |= {row[kind] for row in found.rows}
        yield found
    public = (getattr(module, each) for module in (blm, models, plot) for each in module.__all__)
    fitters = {fit.func.__name__ for fit, *_ in KINDS.values()}
    if missed := {name(each) for each in public if isfunction(each)} - fitters - seen:
        raise RuntimeError(f"these public functions were never timed: {sorted(missed)}")
