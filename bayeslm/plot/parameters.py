"""Plots of the coefficients and of the noise."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayeslm.conjugate.marginals import Marginals
from bayeslm.data.arguments import positions, term_names
from bayeslm.limits import check_entries
from bayeslm.messages import listing
from bayeslm.numerics.linalg import Array
from bayeslm.plot.common import (
    COLOURS,
    as_text,
    axes,
    entry,
    finish,
    one_response,
    percent,
    row_axes,
    single,
    style,
)
from bayeslm.priors import Flat, GPrior, Informative, Prior, Ridge
from bayeslm.priors.conjugate import coefficient_matrix
from bayeslm.priors.shrinking import GMixture
from bayeslm.results.result import Result, unpack
from bayeslm.verbs import joint
from bayeslm.verbs.sample_prior import before_data
from bayeslm.verbs.summary import summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def coefficients(
    post: xr.Dataset | Mapping[str, xr.Dataset],
    *,
    prob: float = 0.95,
    terms: Sequence[str] | str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot each coefficient's estimate and credible interval.

    Each model, response and group gets a marker of its own. If there are more than seven, and
    fewer terms, they get the rows instead, as in a forest plot. An interval too short to see
    is also written out.

    Parameters
    ----------
    post : xarray.Dataset or mapping
        A posterior, an average or a model's result, or any selection of it; or several, by
        name. A dynamic model is shown at its last time.
    prob : float
        The probability inside each interval.
    terms : sequence of str, optional
        The terms to show, from the top; a factor's name stands for its columns. By default all,
        but for an intercept that would more than double the range of the axis.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.fit("stack_loss ~ .", blm.datasets.load("stackloss"))
    >>> ax = blm.plot.coefficients(post, terms=["air_flow", "water_temp"])
    >>> ax.get_xlabel()
    'Coefficient for stack_loss, with 95% credible interval'
    """
    named = isinstance(post, Mapping) and not isinstance(post, xr.Dataset)
    posts = {str(name): each for name, each in post.items()} if named else {"": post}
    if not posts:
        raise ValueError("give at least one model to plot")
    results = {name: unpack(each).latest() for name, each in posts.items()}  # type: ignore[arg-type]
    names = list(dict.fromkeys(term for each in results.values() for term in each.terms))
    labels, values = _intervals(results, names, prob)
    if terms is not None:
        rows = positions(_columns(terms, list(results.values()), names), names, "terms")
    else:
        rows = [i for i, name in enumerate(names) if name != "Intercept"]
        if not rows or not _range(values) > 2 * _range(values[:, rows]):
            rows = list(range(len(names)))
    names, values = [names[i] for i in rows], values[:, rows]
    check_entries(75 * values.size, "drawing so many intervals", "select fewer regressions")
    what = "Coefficient"
    if len(labels) > max(len(COLOURS), len(names)):
        labels, names, values = names, labels, values.swapaxes(0, 1)
        if len(labels) == 1:
            what, labels = f"Coefficient of {labels[0]}", [""]

    ax = row_axes(ax, names, len(labels))
    ax.axvline(0, color="0.6", linewidth=0.8)
    y = np.arange(len(names)) + 0.7 * ((np.arange(len(labels))[:, None] + 0.5) / len(labels) - 0.5)
    for i, label in enumerate(labels):
        look, (estimate, lower, upper) = style(i), values[i].T
        ax.hlines(y[i], lower, upper, color=look.colour)
        ax.plot(estimate, y[i], look.marker, color=look.colour, ms=5, label=entry(label))
    if len(labels) > 1:
        for row in range(1, len(names), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="0.95", lw=0, zorder=0)
    _write_out(ax, y, values)
    responses = {name for each in results.values() for name in each.responses}
    whose = f" for {responses.pop()}" if len(responses) == 1 else ""
    ax.set_xlabel(as_text(f"{what}{whose}, with {percent(prob)} credible interval"))
    return finish(ax)


def _intervals(
    results: Mapping[str, Result], terms: list[str], prob: float
) -> tuple[list[str], Array]:
    """Each series' label, and its estimates and limits (series, term, 3); NaN where it has none."""
    labels, values = [], []
    for name, result in results.items():
        table = summary(result.source, prob=prob)[["estimate", "lower", "upper"]].to_dataarray()
        table = table if "term" in table.dims else table.expand_dims("term")
        table = table.assign_coords(term=list(result.terms)).transpose(..., "term", "variable")
        for parts in itertools.product(*(table.get_index(dim) for dim in table.dims[:-2])):
            labels.append(", ".join(filter(None, [name, *map(str, parts)])))
        own = table.drop_duplicates("term").reindex(term=terms).values
        values.append(own.reshape(-1, len(terms), 3))
    return labels, np.concatenate(values)


def _columns(terms: Sequence[str] | str, results: list[Result], known: list[str]) -> list[str]:
    """The columns that the names stand for in any result; a name that has none is kept."""
    columns = []
    for name in term_names(terms):
        found = [own for each in results for own in each.columns_of(name) if own in known]
        columns += found or [name]
    return list(dict.fromkeys(columns))


def _range(values: Array) -> float:
    """The length of an axis that holds the values, and zero."""
    return float(np.ptp(np.append(values[np.isfinite(values)], 0)))


def _write_out(ax: "Axes", y: Array, values: Array) -> None:
    """Give in the margin the intervals that the scale of the others hides."""
    width = values[..., 2] - values[..., 1]
    hidden = (width > 0) & (width < 0.015 * _range(values))
    room = 72 * ax.bbox.height / ax.figure.dpi / y.size  # points for each
    if hidden.any() and room > 11:
        texts = [
            "{1:z.{0}f} ({2:z.{0}f} to {3:z.{0}f})".format(max(0, 1 - int(np.log10(w) // 1)), *row)
            for w, row in zip(width[hidden], values[hidden], strict=True)
        ]
        margin = ax.secondary_yaxis("right")
        margin.set_ticks(y[hidden], texts, fontsize=min(8, room / 2))


def region(
    post: xr.Dataset,
    terms: Sequence[str] | str,
    *,
    prob: float | Sequence[float] = 0.95,
    response: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the joint credible ellipse of two coefficients.

    Parameters
    ----------
    post : xarray.Dataset
        Any result, or a selection that keeps the two terms; a dynamic model at its last time.
    terms : sequence of str
        The terms on the horizontal and the vertical axis, or a factor that has two.
    prob : float or sequence of float
        The probability inside the ellipse, or inside each of several.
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
    >>> post = blm.fit("stack_loss ~ .", blm.datasets.load("stackloss"))
    >>> ax = blm.plot.region(post, ["air_flow", "water_temp"], prob=[0.5, 0.95])
    >>> ax.get_ylabel()
    'Coefficient of water_temp'
    """
    post, name = one_response(post, response)
    if len(terms := unpack(post).columns_of(terms)) != 2:
        raise ValueError(f"terms must name two terms; got {listing(terms)}")
    last = unpack(post).latest().source
    regions = {p: joint.region(last, terms, prob=p) for p in np.ravel(prob).tolist()}
    if not regions:
        raise ValueError("prob must hold at least one probability")
    angle = np.linspace(0, 2 * np.pi, 361)
    ax = axes(ax)
    for i, p in enumerate(sorted(regions)):
        centre = regions[p].centre.values
        x, y = centre[:, None] + regions[p].axes.values @ [np.cos(angle), np.sin(angle)]
        label = f"{percent(p)} region"
        ax.fill(x, y, color=style(0).colour, alpha=0.12, linewidth=0)
        ax.plot(x, y, color=style(0).colour, linestyle=style(i).dashes, label=label)
    ax.plot(*centre, "k+", markersize=8, label="estimate")
    ax.set_xlabel(f"Coefficient of {as_text(terms[0])}")
    ax.set_ylabel(f"Coefficient of {entry(terms[1])}")
    return finish(ax, as_text(name))


def prior_posterior(
    prior: Prior | xr.Dataset,
    post: xr.Dataset,
    term: str,
    *,
    response: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot one coefficient's density before and after the data.

    Parameters
    ----------
    prior : Prior or xarray.Dataset
        :class:`~bayeslm.Informative`, :class:`~bayeslm.NormalInverseGamma`,
        :class:`~bayeslm.MatrixNormalWishart`, :class:`~bayeslm.Flat` or an earlier
        posterior. A prior that is flat for this term is drawn as a level line.
    post : xarray.Dataset
        Any result, or a selection that keeps the term. Draws are smoothed,
        and an average's mass at zero is left out.
    term : str
        The coefficient's term.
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
    >>> prior = blm.NormalInverseGamma([100, 0.6], [1, 4e6], shape=2, scale=2e4)
    >>> post = blm.fit("foodexp ~ income", engel, prior=prior)
    >>> blm.plot.prior_posterior(prior, post, "income").get_xlabel()
    'Coefficient of income for foodexp'
    """
    post, name = one_response(post, response)
    law = _marginal(post, term, name)
    centre, scale = _place(law)
    if not scale > 0:
        raise ValueError("this posterior has no spread, so it has no density")
    steps = np.linspace(-4.5, 4.5, 301)
    x = centre + scale * steps
    result = unpack(post)
    if result.kind.binary and isinstance(prior, Informative):
        prior = replace(prior, sigma=1.0)
    if (earlier := _prior_marginal(prior, result, term, name)) is None:
        before, label = np.full(len(x), 0.02 / scale), "prior (flat; height arbitrary)"
    else:
        # A vague prior is cut short, or the posterior would be too thin to see.
        prior_centre, prior_scale = _place(earlier)
        reach = max(25 * scale, 1.5 * abs(prior_centre - centre))
        x = np.append(
            x, np.clip(prior_centre + prior_scale * steps, centre - reach, centre + reach)
        )
        x = np.union1d(x, np.linspace(x.min(), x.max(), 301))
        before, label = _density(earlier, x), "prior"
    after = _density(law, x)
    ax = axes(ax)
    ax.plot(x, before, "--", color=style(1).colour, label=label)
    ax.plot(x, after, color=style(0).colour, label="posterior")
    ax.fill_between(x, after, color=style(0).colour, alpha=0.12, linewidth=0)
    ax.set_xlabel(f"Coefficient of {as_text(term)} for {as_text(name)}")
    ax.set_ylabel("Density")
    ax.set_ylim(0, None, auto=None)
    return finish(ax)


def _prior_marginal(
    prior: Prior | xr.Dataset, result: Result, term: str, response: str
) -> Marginals | None:
    """One coefficient's law under a prior, or None if that is flat."""
    if isinstance(prior, xr.Dataset):
        return _marginal(prior, term, response)
    if not isinstance(prior, Prior):
        raise TypeError(
            f"the prior must be a prior or an earlier posterior; got {type(prior).__name__}"
        )
    if isinstance(prior, Flat):
        return None
    if isinstance(prior, GPrior | GMixture | Ridge):
        raise ValueError(
            f"{type(prior).__name__} scales with the noise and leaves that flat, so it "
            "gives a coefficient no density to draw"
        )
    design = result.record.design
    if isinstance(prior, Informative):
        sd = coefficient_matrix(prior.sd, "sd", design, fill=np.inf)
        named = np.isfinite(sd[:, 0])
        if not named[design.terms.index(term)]:
            return None
        # Given the noise the terms are independent, so any sd serves for the flat ones.
        prior = replace(prior, sd=np.where(named[:, None], sd, sd[named][0]))
    law = before_data(design, prior, True)
    if result.kind.binary:  # sigma is 1, as it would be after endless rows
        law = law.assign(df=1e16, noise_root=xr.full_like(law.noise_root, 1e8))
    return _marginal(law, term, response)


def _marginal(post: xr.Dataset, term: str, response: str) -> Marginals:
    """One coefficient's law."""
    positions([response], unpack(post).responses, "the plot", "response")
    result = single(unpack(one_response(post, response)[0]).latest())
    (i,) = positions([term], result.terms, "the plot")
    pick = np.eye(1, len(result.terms), i)
    return result.posterior.combine(pick).linear(None)


def _place(law: Marginals) -> tuple[float, float]:
    columns = law.describe(0.95)
    return columns["estimate"].item(), columns["se"].item()


def _density(law: Marginals, x: Array) -> Array:
    return np.array([law.pdf(point).item() for point in x])


def correlation(post: xr.Dataset, *, ax: "Axes | None" = None) -> "Axes":
    """Plot how the responses' noises are correlated, as a table in colour.

    The correlations are those of the posterior mean of the noise covariance. Under
    the flat prior, with an intercept, they are the correlations of the residuals.

    Parameters
    ----------
    post : xarray.Dataset
        Any result with several responses.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bayeslm as blm
    >>> states = blm.datasets.load("statecrime")
    >>> ax = blm.plot.correlation(blm.fit("violent + murder ~ poverty", states))
    >>> ax.images[0].get_array().shape
    (2, 2)
    """
    result = single(unpack(post).latest())
    names = [as_text(y) for y in result.responses]
    if len(names) < 2:
        raise ValueError(
            "a correlation needs several responses, and this result has one; "
            "fit takes several, as in 'y1 + y2 ~ x'"
        )
    covariance = np.asarray(result.posterior.noise_moments()[0])
    if not np.isfinite(covariance).all():
        raise ValueError("with so few rows the noise covariance has no mean; use sample")
    if not (sds := np.sqrt(covariance.diagonal())).all():
        raise ValueError("a response is fitted exactly, so it has no noise to correlate")
    matrix = covariance / np.outer(sds, sds)
    ax = axes(ax)
    image = ax.imshow(matrix, cmap="RdBu", vmin=-1, vmax=1)
    if len(names) <= 10:  # with more, the numbers would overlap
        for (i, j), value in np.ndenumerate(matrix):
            ink = "white" if abs(value) > 0.6 else "black"
            ax.text(j, i, f"{value:z.2f}", ha="center", va="center", color=ink)
    ax.set_xticks(range(len(names)), names, rotation=90 * (sum(map(len, names)) > 24))
    ax.set_yticks(range(len(names)), names)
    if len(names) > 10:
        ax.tick_params(labelsize=100 / len(names) + 1)
    ax.figure.colorbar(image, ax=ax, label="Noise correlation")
    return ax
