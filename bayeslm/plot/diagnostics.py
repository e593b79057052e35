"""Plots that look for what a model has missed."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayeslm.data.request import Input
from bayeslm.messages import counted, number, whole_number
from bayeslm.numerics.linalg import Array
from bayeslm.plot.common import (
    as_text,
    axes,
    choose_series,
    dots,
    finish,
    one_response,
    percent,
    style,
)
from bayeslm.plot.data import complete, fitted_values, scaled_residuals
from bayeslm.results.draws import labelled_draws
from bayeslm.results.result import unpack
from bayeslm.results.rows import new_rows
from bayeslm.verbs.diagnose import diagnosed

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def qq(
    post: xr.Dataset,
    data: Input,
    *,
    prob: float = 0.95,
    response: str | None = None,
    weights: Input = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the sorted studentised residuals against what normal noise would give.

    A bow shows skew, and ends that are steeper than the line show heavy tails. The band is for
    each point alone, so a few may leave it by chance. Past 20,000 rows, only some of those
    that overlap in the middle are drawn.

    Parameters
    ----------
    post, data, weights
        As for :func:`~bayeslm.diagnose`, but not a probit.
    prob : float
        The probability inside the band.
    response : str, optional
        Which response, if there are several.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bayeslm as blm
    >>> engel = blm.datasets.load("engel")
    >>> blm.plot.qq(blm.fit("foodexp ~ income", engel), engel).get_ylabel()
    'Studentised residual'
    """
    from scipy import stats  # slow to import

    prob = number("prob", prob, 0, 1)
    if unpack(post).kind.binary:
        raise ValueError("a probit's normal noise is latent, so it has no Q-Q plot; use predictive")
    table = _diagnosed(post, data, weights, response)
    values = np.sort(table.studentised.values)
    # Leaving a row out costs a degree of freedom.
    law = stats.t(float(post.df) - 1) if "df" in post else stats.norm()
    n = len(values)
    # In the middle of many rows the points overlap, and the band bends only near its ends.
    drawn, rank = (np.arange(1, n + 1) if n <= 20_000 else _ranks(n, 10_000)), _ranks(n, 100)
    expected = law.ppf((drawn - 0.5) / n)
    edges = law.ppf(stats.beta.interval(prob, rank, n + 1 - rank))
    ax = axes(ax)
    # The lone points at the ends matter most, so none is faded.
    ax.plot(
        expected, values[drawn - 1], "o", color=style(0).colour, ms=3.5, mew=0, rasterized=n > 5000
    )
    ends = expected[[0, -1]]
    ax.plot(ends, ends, "--", color="0.3", lw=0.8, label="normal noise")
    label = f"{percent(prob)} band"
    ax.fill_between(law.ppf((rank - 0.5) / n), *edges, color="0.5", alpha=0.2, lw=0, label=label)
    ax.set(xlabel="Expected quantile", ylabel="Studentised residual")
    return finish(ax)


def _ranks(n: int, count: int) -> Array:
    """Up to ``count`` from each half of 1 to n: all at the ends, and ever fewer inward."""
    low = np.geomspace(1, (n + 1) / 2, count).round().astype(int)
    return np.union1d(low, n + 1 - low)


def leverage(
    post: xr.Dataset,
    data: Input,
    *,
    response: str | None = None,
    weights: Input = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot studentised residuals against leverage, and name the three most influential rows.

    A row moves the fit most when it is far from zero on both axes. One that is fitted exactly
    has no studentised residual, and is not drawn.

    Parameters
    ----------
    post, data, weights
        As for :func:`~bayeslm.diagnose`.
    response : str, optional
        Which response, if there are several.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bayeslm as blm
    >>> plant = blm.datasets.load("stackloss")
    >>> blm.plot.leverage(blm.fit("stack_loss ~ .", plant), plant).lines[2].get_label()
    "row 20, Cook's distance 0.69"
    """
    table = _diagnosed(post, data, weights, response)
    x, y, cook = table.leverage.values, table.studentised.values, table.influence.values
    ax = axes(ax)
    ax.plot(x, y, "o", color=style(0).colour, **dots(len(x)))
    ax.axhline(0, color="0.3", linewidth=0.8)
    for i, row in enumerate(np.argsort(-cook)[:3], 1):
        own = str(table.get_index("obs")[row]).removesuffix(" 00:00:00")
        label = as_text(f"row {own}, Cook's distance {cook[row]:.2g}")
        look = style(i)
        ax.plot(x[row], y[row], look.marker, color=look.colour, ms=9, mfc="none", label=label)
    ax.update_datalim([(0, 0)])
    ax.margins(y=0.08)
    ax.locator_params(axis="x", nbins=5)  # small leverages have long labels
    ax.set(xlabel="Leverage", ylabel="Studentised residual")
    return finish(ax)


def _diagnosed(post: xr.Dataset, data: Input, weights: Input, response: str | None) -> xr.Dataset:
    """The rows that have a studentised residual, for one response."""
    name = one_response(post, response)[1]
    table = choose_series(diagnosed(post, data, weights, None), "response", name)[0]
    if "obs" not in table.dims:  # rows from xarray keep their own dims
        table = table.stack(obs=table.studentised.dims)
    if not (known := np.isfinite(table.studentised.values)).any():
        raise ValueError("no row can be predicted from the others, as there are too few")
    return table.isel(obs=known)


def autocorrelation(
    post: xr.Dataset,
    data: Input,
    *,
    lags: int = 20,
    prob: float = 0.95,
    response: str | None = None,
    weights: Input = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the residuals' correlation with those of earlier rows.

    Lags count rows, so sort the data by time. An incomplete row keeps its place. The residuals
    are those of :func:`residuals`: for ``arma`` they hold the correlation that it models.

    Parameters
    ----------
    post, data, weights
        As for :func:`residuals`, or a probit, whose residuals are from its probabilities.
    lags : int
        The longest lag, if there are rows enough.
    prob : float
        The probability that a correlation of independent noise falls in the band, roughly.
    response : str, optional
        Which response, if there are several.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bayeslm as blm
    >>> nile = blm.datasets.load("nile")
    >>> blm.plot.autocorrelation(blm.fit("volume ~ year", nile), nile).get_xlabel()
    'Lag, in rows'
    """
    from scipy.special import ndtri

    lags, prob = whole_number("lags", lags), number("prob", prob, 0, 1)
    result = unpack(one_response(post, response)[0]).whole("plot the data", responses=False)
    scaled = scaled_residuals(result, new_rows(result.latest(), data, weights, observed=True))[1]
    used = complete(scaled)
    e = np.where(used, scaled - scaled[used].mean(), 0)
    if not e.any():
        raise ValueError("these residuals do not vary, so they have no correlation")
    lag = np.arange(1, min(lags + 1, len(e)))
    correlation = np.array([e[k:] @ e[:-k] for k in lag]) / (e @ e)
    reach = ndtri((1 + prob) / 2) / np.sqrt(used.sum())
    ax = axes(ax)
    ax.plot(lag, correlation, "o", color=style(0).colour, ms=4)
    ax.vlines(lag, 0, correlation, color=style(0).colour)
    ax.axhline(0, color="0.3", linewidth=0.8)
    label = f"{percent(prob)} for independent noise"
    ax.axhspan(-reach, reach, color="0.5", alpha=0.2, lw=0, label=label)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="Lag, in rows", ylabel="Residual autocorrelation")
    return finish(ax)


def predictive(
    post: xr.Dataset,
    data: Input,
    *,
    draws: int = 50,
    response: str | None = None,
    weights: Input = None,
    rng: int | np.random.Generator | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the response's density among those of data sets drawn from the posterior.

    If the model is right, the observed curve looks like one of the others. For a probit the
    curves are the share of ones, in up to ten groups of rows by their fitted probability.

    Parameters
    ----------
    post, data, weights
        As for :func:`residuals`, or a probit; but not ``dynamic``.
    draws : int
        How many data sets to draw, each at the rows of `data`.
    response : str, optional
        Which response, if there are several.
    rng : int or numpy.random.Generator, optional
        A seed or a generator.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bayeslm as blm
    >>> engel = blm.datasets.load("engel")
    >>> blm.plot.predictive(blm.fit("foodexp ~ income", engel), engel, rng=0).get_xlabel()
    'foodexp'
    """
    unpack(post).require("plot.predictive")
    post, name = one_response(post, response)
    result = unpack(post).whole("plot the data", responses=False)
    rows = new_rows(result, data, weights, observed=True)
    y = (rows.Y + rows.shift)[:, result.response_places[0]]
    used = complete(y)
    rows = replace(rows, Y=rows.Y[:, :0], layout=None).take(np.flatnonzero(used))
    drawn = labelled_draws(result, rows, 1, draws, rng).predicted.values[0]
    sets = [y[used], *drawn]
    if result.kind.binary:
        x, curves = _shares(sets, fitted_values(result, rows)[0][:, 0])
        labels = {"xlabel": f"Fitted probability of {as_text(name)}", "ylabel": "Share of ones"}
    else:
        x, curves = _densities(sets)
        labels = {"xlabel": as_text(name), "ylabel": "Density"}
    ax = axes(ax)
    marker = "o" * result.kind.binary
    ax.plot(x, curves[0], "k", marker=marker, lw=2, zorder=3, label="observed")
    lines = ax.plot(x, curves[1:].T, color=style(0).colour, marker=marker, ms=2, lw=0.6, alpha=0.3)
    lines[0].set_label(f"{counted(draws, 'data set')} from the posterior")
    ax.set(**labels)
    return finish(ax)


def _densities(sets: list[Array]) -> tuple[Array, Array]:
    """Each set's kernel density, with the first's bandwidth. Binning first makes it quick."""
    from scipy.ndimage import gaussian_filter1d

    n = len(sets[0])
    # The axis needs only a rough range, for which every set's share of the rows will do.
    step = max(n * len(sets) // 1_000_000, 1)
    pooled = np.concatenate([each[i % step :: step] for i, each in enumerate(sets)])
    width = 0.9 * (sets[0].std() or pooled.std() or 1) * n**-0.2
    span = np.r_[sets[0], np.quantile(pooled, [0.002, 0.998])]
    ends = span.min() - 3 * width, span.max() + 3 * width
    edges, gap = np.linspace(*ends, 513, retstep=True)
    counts = np.array([np.histogram(each, 512, ends)[0] for each in sets])
    curves = gaussian_filter1d(counts / (gap * n), width / gap, mode="constant")
    return edges[1:] - gap / 2, curves


def _shares(sets: list[Array], chance: Array) -> tuple[Array, Array]:
    """The mean chance, and each set's mean, in groups that never part equal chances."""
    groups = int(np.clip(len(chance) // 10, 2, 10))
    group = np.quantile(chance, np.arange(1, groups) / groups).searchsorted(chance)
    both = np.vstack([chance, *sets])
    means = np.array([both[:, group == g].mean(1) for g in np.unique(group)]).T
    return means[0], means[1:]
