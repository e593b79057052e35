"""Adjusted means and average slopes: averages of the design's rows (thm-adjusted-means)."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from bayeslm.conjugate.blocks import Sparse, by_rows
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input
from bayeslm.formula import dates
from bayeslm.messages import shown, suggestion
from bayeslm.numerics.linalg import Array, dense
from bayeslm.results.logs import Back
from bayeslm.results.predictors import factors_in
from bayeslm.results.result import Result, unpack
from bayeslm.results.rows import new_rows
from bayeslm.results.scenarios import Scenarios, own_rows, predictors_of
from bayeslm.verbs.averaging import averaged


def means(
    post: xr.Dataset,
    data: Input,
    by: Input = None,
    *,
    at: Mapping[str, Input] | None = None,
    balance: bool = False,
    pairs: bool = False,
    back: Back = None,
    simultaneous: bool = False,
    prob: float = 0.95,
) -> xr.Dataset:
    """Average the mean response over some rows, as if all had each level of a factor in turn.

    These are adjusted, or marginal, means. A probit's are probabilities.

    Parameters
    ----------
    post : xarray.Dataset
        Any result but that of ``var``, with all its terms.
    data : table or array_like
        The rows to average over, usually the fitted ones. Each counts once, unless it lacks a
        predictor. Leave out a grouping's column to average over its whole population. Among
        many regressions each takes its own rows, if the data say which those are.
    by : str or list of str, optional
        The columns to set to each value that they have in `data`.
    at : dict, optional
        For some columns, a value to set them to, or a list of values to take in turn.
    balance : bool
        Weigh the levels of the other factors equally, and not as the rows have them.
    pairs : bool
        Give the differences between the levels of `by`, or else between the values of `at`.
    back : {"median", "mean"}, optional
        After ``log(y)``, answer in y's units. The median is the geometric mean of the rows'
        medians, and its pairs are ratios. The mean comes from seeded draws.
    simultaneous : bool
        Widen the intervals until all hold together with probability `prob`.
    prob : float
        The probability inside each equal-tailed credible interval.

    Returns
    -------
    xarray.Dataset
        The variables of :func:`summary`, over a dim for each column of `by` and each list in
        `at`; with `pairs`, over ``contrast``. With `back` they are the posterior median
        ``estimate``, ``lower`` and ``upper``, and the coordinate ``statistic`` says of what.

    Examples
    --------
    >>> import bayeslm as blm
    >>> penguins = blm.datasets.load("penguins").dropna()
    >>> post = blm.fit("body_mass_g ~ flipper_length_mm * species + sex", penguins)
    >>> blm.means(post, penguins, by="species").estimate.values.round()
    array([3909., 3804., 4643.])
    """
    noisy = back == "mean"
    result = _ready(post, noisy)
    frame = predictors_of(result, data, noisy)

    def read(one: Result, new: pd.DataFrame) -> tuple[Regression, None]:
        return new_rows(one, new, weighted=noisy), None

    scenarios = Scenarios.of(result, frame, by, at, balance)
    rows = own_rows(result, data, frame)
    return averaged(result, rows, scenarios, read, by, pairs, back, simultaneous, prob)


def slopes(
    post: xr.Dataset,
    data: Input,
    x: str,
    by: Input = None,
    *,
    at: Mapping[str, Input] | None = None,
    balance: bool = False,
    pairs: bool = False,
    simultaneous: bool = False,
    prob: float = 0.95,
) -> xr.Dataset:
    """Average the slope of the mean response along one column, through whatever terms use it.

    These are average marginal effects. A probit's are of the probability. A jump, such as
    ``I(x > 0)`` makes, adds nothing.

    Parameters
    ----------
    post, data
        As for :func:`means`.
    x : str
        A numeric column. For dates the slope is per day.
    by, at, balance, pairs, simultaneous, prob
        As for :func:`means`.

    Returns
    -------
    xarray.Dataset
        As from :func:`means`.

    Examples
    --------
    >>> import bayeslm as blm
    >>> penguins = blm.datasets.load("penguins").dropna()
    >>> post = blm.fit("body_mass_g ~ flipper_length_mm * species + sex", penguins)
    >>> blm.slopes(post, penguins, "flipper_length_mm", by="species").estimate.values.round(1)
    array([18.4, 13.3, 27.4])
    """
    result = _ready(post)
    frame = predictors_of(result, data)
    if x not in frame:
        raise ValueError(f"the model's mean does not depend on {shown(x)}; {suggestion(x, frame)}")
    if factors_in(result.record.design, frame[[x]]):
        raise ValueError(
            f"{shown(x)} is a factor, and has no slope; use means(by={shown(x)}, pairs=True)"
        )
    options = result.record.options
    if "matern12" in options.get("kernels", ()) and x in options["over"]:
        raise ValueError("a matern12 curve is too rough to have a slope; use means with at=")
    scenarios = Scenarios.of(result, frame, by, at, balance)
    rows = own_rows(result, data, frame)
    names = _idle(result, x) - {*scenarios.gridded, *scenarios.balanced}
    idle = {name: rows.frame[name].iloc[0] for name in names if len(rows.frame)}
    scenarios = replace(scenarios, fixed=idle | scenarios.fixed)
    read = partial(_differenced, x=frame[x].agg(["min", "max"]))
    return averaged(result, rows, scenarios, read, by, pairs, None, simultaneous, prob)


def _ready(post: xr.Dataset, noisy: bool = False) -> Result:
    result = unpack(post)
    result.require("means")
    weighted = result.record.weights is not None or "se" in result.record.options
    if weighted and (noisy or result.kind.binary):
        raise ValueError("after a weighted fit this mean depends on each row's weight; use predict")
    return result.ahead()


def _idle(result: Result, x: str) -> set[str]:
    """The columns on which the slope cannot depend, so that one value of each will do."""
    design = result.record.design
    if result.kind.binary or result.kind.mixed or design.empty:
        return set()
    if design.formula is None:
        return set(design.terms)
    terms = (*design.parsed.terms, *((node,) for node in design.parsed.offsets))
    matter: set[str] = set()
    for term in terms:
        if own := [factor for factor in term if x in factor.columns()]:
            straight = len(own) == 1 and own[0].kind == "column"
            matter |= {n for factor in term for n in factor.columns()} - (
                {x} if straight else set()
            )
    return set(design.parsed.predictors) - matter


def _differenced(
    result: Result, new: pd.DataFrame, x: pd.Series
) -> tuple[Regression, Sparse | None]:
    """The rows' slopes along x; or rows just above and below, and a matrix that gives them.

    ``x`` holds the least and the greatest of that column's values in the data.
    """
    name, n, timed = str(x.name), len(new), x.dtype.kind in "Mm"
    unit = pd.Timedelta(days=1) if timed else 1.0
    here: Input = new[name].astype(x.dtype).array if timed else new[name].to_numpy(float)
    low, high = x
    size = (high - low) / unit or 1.0
    if timed:  # several ticks of the clock, which counts days since 1970 in a float
        size = max(size, 1e-4)
    else:  # a log bends on the scale of x itself
        near = here.clip(1e-9 * size, size) if low > 0 else size
        size = np.maximum(near, 1e-9 * abs(here))
    # A gp's variance is a second difference, which a short step would lose in rounding.
    step = (1e-4 if "kernels" in result.record.options else 2e-6) * size * unit
    # A spline or a root may not exist just outside the data.
    inside = (low < high) & (low <= here) & (here <= high)
    up, down = here + step, here - step
    up[inside & (up > high)] = high
    down[inside & (down < low)] = low

    def read(*points: Input) -> tuple[Regression, Array]:
        """The rows at each of the points, and the distances between those."""
        moved = (new.assign(**{name: pd.Series(each, copy=False)}) for each in points)
        stacked = pd.concat(moved, ignore_index=True)
        every = stacked[name]
        # Times are rounded as the design rounds them.
        at = dates.days(every.to_numpy(f"{x.dtype.kind}8[us]")) if timed else every.to_numpy()
        return new_rows(result, stacked, weighted=False), -np.diff(at.reshape(-1, n), axis=0)

    rows, (run,) = read(up, down)
    above, below = rows.X[:n], rows.X[n:]
    rise = above - below
    if result.record.design.formula and _can_jump(result, name):
        # A jump spoils one third of the step, and the median leaves that one out.
        thirds, runs = read(up, up - (up - down) / 3, down + (up - down) / 3, down)
        rises = -np.diff(dense(thirds.X).reshape(4, n, -1), axis=0)
        rise = np.median(rises / runs[..., None], axis=0) * run[:, None]
    if not (result.kind.binary or result.kind.mixed or rows.offset is not None):
        return replace(rows, X=rise / run[:, None]), None
    rise = dense(rise)
    # Differences are taken before any sum, which would round them away.
    X = np.vstack([above, above - rise] if result.kind.binary else [rise, np.zeros_like(rise)])
    pairs = np.arange(2 * n).reshape(2, n).T
    return replace(rows, X=X), by_rows(pairs, np.outer(1 / run, [1, -1]), 2 * n)


def _can_jump(result: Result, name: str) -> bool:
    steps = (np.floor, np.ceil, np.rint, np.trunc, np.sign, np.mod, np.floor_divide)
    nodes = (node for factor in result.record.design.parsed.factors for node in factor.walk())
    return any(name in n.columns() and (n.kind == "test" or n.value in steps) for n in nodes)
