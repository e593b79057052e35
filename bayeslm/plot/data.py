"""Plots that set a fitted model beside its data."""

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayeslm.conjugate.marginals import Columns
from bayeslm.conjugate.posterior import Basis, Posterior
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input
from bayeslm.messages import counted, number, shown, whole_number
from bayeslm.numerics.linalg import Array
from bayeslm.plot.common import (
    Style,
    as_text,
    axes,
    dots,
    entry,
    finish,
    one_response,
    percent,
    row_axes,
    style,
)
from bayeslm.plot.grid import Grid, choose_grid
from bayeslm.results.result import Result, unpack
from bayeslm.results.rows import basis_of, map_rows, new_rows
from bayeslm.verbs.predict import predict
from bayeslm.verbs.sample import sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MEAN, _NEW = 0.3, 0.12  # the opacities of the two bands


def fit(
    post: xr.Dataset,
    data: Input,
    *,
    x: str | None = None,
    lines: int = 0,
    bands: bool | Literal["mean"] = True,
    prob: float = 0.95,
    response: str | None = None,
    weight: float | None = None,
    rng: int | np.random.Generator | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the data against one predictor, with the fit and its uncertainty.

    If just one of the other predictors is a factor, with at most seven levels, each
    level gets a line. The rest are held at their median or commonest value, which the
    title states for up to 20; a grouping is held at a new level. The points are the data
    as they are.

    Parameters
    ----------
    post : xarray.Dataset
        Any result but that of ``var`` or ``dynamic``, with all its terms. A probit has one
        band, for the probability.
    data : table or tuple
        The predictors and the response; ``(X, y)`` for a model fitted to arrays.
    x : str, optional
        The column on the horizontal axis; by default the first that is not a factor. A factor
        with many or long names goes down the side.
    lines : int
        Draw this many mean lines from the posterior, in place of the bands.
    bands : bool or "mean"
        Whether to shade the bands; ``"mean"`` leaves out that for a new observation.
    prob : float
        The probability inside the bands for the mean and for a new observation.
    response : str, optional
        Which response, if there are several.
    weight : float, optional
        The precision of the new observation. After a weighted fit no one band suits all
        the rows, so without this only the mean's is drawn; a weighted probit needs it.
    rng : int or numpy.random.Generator, optional
        A seed or a generator, for `lines`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bayeslm as blm
    >>> plant = blm.datasets.load("stackloss")
    >>> ax = blm.plot.fit(blm.fit("stack_loss ~ air_flow + water_temp", plant), plant)
    >>> ax.get_xlabel(), ax.get_title()
    ('air_flow', 'Held at water_temp = 20')
    """
    lines = whole_number("lines", lines, 0)
    prob = number("prob", prob, 0, 1)
    if bands not in (True, False, "mean"):
        raise ValueError(f"bands must be True, False or 'mean'; got {shown(bands)}")
    unpack(post).require("plot.fit")
    post, name = one_response(post, response)
    result = unpack(post).whole("plot the data", responses=False)
    rows = new_rows(result, data, weighted=False, observed=True)
    binary = result.kind.binary
    weight = None if weight is None else number("weight", weight)
    unknown = weight is None and (
        result.record.weights is not None or "se" in result.record.options
    )
    if binary and unknown:
        raise ValueError("this probit was fitted with weights; give the weight= to draw it for")
    shaded = ["the probability" if binary else "the mean"] if bands else []
    if bands and bands != "mean" and not (binary or unknown):
        shaded.append("a new observation" + (f" of weight {weight:g}" if weight else ""))
    y = (rows.Y + rows.shift)[:, result.response_places[0]]
    used = complete(y)
    grid = choose_grid(rows.design, rows.X, data, used, x, result.record.options.get("over", ()))
    series = list(grid.series())
    if lines:  # in one call, so that the lines of every level come from the same draws
        every = pd.concat([new for *_, new, _ in series], ignore_index=True)
        drawn = sample(post, draws=lines, chains=1, new=every, kind="mean", weights=weight, rng=rng)
        ends = np.cumsum([len(new) for *_, new, _ in series])
        curves = np.split(drawn.predicted.values[0].T, ends[:-1])
    ax = grid_axes(ax, grid)
    for i, (level, own, places, new, across) in enumerate(series):
        look = style(i)
        ax.plot(*grid.xy(places, y[used][own]), look.marker, color=look.colour, **dots(len(own)))
        mean = predict(post, new, kind="mean", prob=prob, weights=weight)
        # Between the levels of a factor there is nothing to join.
        trace: dict[str, Any] = {"color": look.colour, "linestyle": look.dashes}
        if grid.ticks:
            trace.update(linestyle="none", marker=look.marker, markersize=7)
        lone = {"label": "posterior mean", "color": "black"}
        named = lone if grid.by is None else {"label": entry(level)}
        ax.plot(*grid.xy(across, mean.estimate.values), zorder=3, **trace)[0].set(
            **named, **halo(len(own))
        )
        if lines:
            trace.update(
                {"marker": "|" if grid.sideways else "_"} if grid.ticks else {"linestyle": "-"}
            )
            ax.plot(*grid.xy(across, curves[i]), alpha=0.25, linewidth=0.6, zorder=1, **trace)
            continue
        if len(shaded) > 1:
            band(ax, grid, across, predict(post, new, prob=prob, weights=weight), look, _NEW)
        if shaded:
            band(ax, grid, across, mean, look, MEAN)
    return annotate(ax, grid, "Probability of " * binary + name, lines, prob, shaded)


def halo(count: int) -> dict[str, Any]:
    """A white edge for a line that so many points of its own colour would hide."""
    from matplotlib.patheffects import withStroke

    return {"path_effects": [withStroke(linewidth=3.5, foreground="w")]} if count > 2000 else {}


def grid_axes(ax: "Axes | None", grid: Grid) -> "Axes":
    """Axes on which the levels of x are named, if it has any."""
    if grid.sideways:
        return row_axes(ax, grid.ticks, 1 if grid.by is None else grid.frame[grid.by].nunique())
    ax = axes(ax)
    if grid.ticks:
        ax.set_xticks(range(len(grid.ticks)), map(as_text, grid.ticks))
        ax.set_xlim(-0.6, len(grid.ticks) - 0.4)
    return ax


def band(ax: "Axes", grid: Grid, x: Array, table: xr.Dataset, look: Style, alpha: float) -> None:
    """Shade from ``lower`` to ``upper``: along a line, or at each level of a factor."""
    lower, upper = table.lower.values, table.upper.values
    if grid.ticks:
        bars = ax.hlines if grid.sideways else ax.vlines
        bars(x, lower, upper, color=look.colour, alpha=alpha, lw=8, zorder=2.5)
    else:
        ax.fill_between(x, lower, upper, color=look.colour, alpha=alpha, lw=0, zorder=2.5)


def annotate(
    ax: "Axes", grid: Grid, response: str, lines: int, prob: float, bands: list[str]
) -> "Axes":
    """Name the axes, the values held, and what the shading means."""
    colour = style(0).colour if grid.by is None else "0.2"
    # Empty lines are entries that stay if the user draws the legend again.
    key = partial(ax.plot, [], [], color=colour, solid_capstyle="butt")
    if lines:
        label = f"{counted(lines, 'draw')} from the posterior"
        key(alpha=0.5, lw=0.6, label=label)
    else:
        alphas = [MEAN + _NEW, _NEW] if len(bands) > 1 else [MEAN] * len(bands)
        for alpha, what in zip(alphas, bands, strict=True):
            key(alpha=alpha, lw=7, label=f"{percent(prob)} for {what}")
    across, up = grid.xy(grid.x, response)
    ax.set(xlabel=as_text(across), ylabel=as_text(up))
    if grid.note:
        ax.set_title(as_text(grid.note), fontsize="medium")
    return finish(ax, None if grid.by is None else as_text(grid.by))


def residuals(
    post: xr.Dataset,
    data: Input,
    *,
    response: str | None = None,
    weights: Input = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot residuals against fitted values, where a curve or a funnel shows a misfit.

    Dotted lines mark twice the estimated noise on either side of zero, if the
    residuals have one such scale. For ``var`` and ``dynamic`` the fitted values come from
    the rows before. For ``arma`` they are the regression's mean, so the residuals are
    correlated in time.

    Parameters
    ----------
    post : xarray.Dataset
        A posterior, an average, or the result of any model but ``probit``, with all
        its terms.
    data : table or tuple
        The predictors and the response; ``(X, y)`` for a model fitted to arrays.
    response : str, optional
        Which response, if there are several.
    weights : array_like or str, optional
        The rows' precisions, as for :func:`~bayeslm.predict`. Each residual is
        multiplied by the root of its weight, so that all should have one spread.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bayeslm as blm
    >>> engel = blm.datasets.load("engel")
    >>> blm.plot.residuals(blm.fit("foodexp ~ income", engel), engel).get_xlabel()
    'Fitted foodexp'
    """
    unpack(post).require("plot.residuals")
    post, name = one_response(post, response)
    result = unpack(post).whole("plot the data", responses=False)
    rows = new_rows(result.latest(), data, weights, observed=True)
    fitted, scaled, noise = scaled_residuals(result, rows)
    weighted = rows.weights is not None and rows.weights.dtype != bool
    used = complete(scaled)
    ax = axes(ax)
    ax.plot(fitted[used], scaled[used], "o", color=style(0).colour, **dots(used.sum()))
    ax.axhline(0, color="0.3", linewidth=0.8)
    if noise is not None:
        for side, label in ((2, "twice sigma"), (-2, None)):
            ax.axhline(side * noise.item(), color="0.3", ls=":", label=label)
    ax.set_xlabel(f"Fitted {as_text(name)}")
    ax.set_ylabel("Weighted residual" if weighted else "Residual")
    return finish(ax)


def scaled_residuals(result: Result, rows: Regression) -> tuple[Array, Array, Array | None]:
    """One response's fitted values, its weighted residuals, and their scale if they have one."""
    fitted, noise = (result.kind.fitted or fitted_values)(result, rows)
    scaled = (rows.Y[:, result.response_places[0]] - fitted[:, 0]) / np.sqrt(rows.variance)
    return (fitted + rows.shift)[:, 0], scaled, noise


def fitted_values(result: Result, rows: Regression) -> tuple[Array, Array | None]:
    """Each row's posterior mean, and sigma unless the nodes scale it each in their own way."""

    def estimate(posterior: Posterior, basis: Basis, Y: Array) -> Columns:
        return {"estimate": posterior.predict(basis, False).estimate}

    basis = basis_of(result, rows)
    sigma = (
        None
        if (abs(basis.noise - rows.variance) > 0).any()
        else result.posterior.noise(0.5)["estimate"]
    )
    if basis.by_node or result.kind.binary:
        return map_rows(estimate, result.posterior, basis, rows)["estimate"], sigma
    A, offset, _ = basis.mean()
    return A @ result.posterior.linear(None).estimate + offset, sigma


def complete(y: Array) -> Array:
    """Which rows can be used, given a response that is NaN in the others."""
    used: Array = np.isfinite(y)
    if not used.any():
        raise ValueError("the data have no complete row to plot")
    return used
