"""Autoregressions: the conjugate update with lags as predictors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from bayeslm.conjugate.marginals import Columns, Sampled
from bayeslm.data.arrays import read_weights
from bayeslm.data.groups import group_names
from bayeslm.data.read import read
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Missing, Precedent, Request, Time
from bayeslm.data.stamps import along, time_column
from bayeslm.data.table import Table, is_table
from bayeslm.data.times import checked_step, ending, in_time_order, time_order
from bayeslm.formula.design import Design
from bayeslm.formula.parse import parse
from bayeslm.limits import MOST_COLUMNS, check_entries
from bayeslm.messages import counted, listing, number, warn, whole_number
from bayeslm.models.each import fit_all
from bayeslm.models.fit import fit_linear
from bayeslm.models.left_out import leave_one_out
from bayeslm.numerics.linalg import Array, square_root
from bayeslm.priors import Prior
from bayeslm.priors.earlier import as_prior
from bayeslm.priors.minnesota import Minnesota
from bayeslm.results.dataset import COEF, Variables
from bayeslm.results.integrated import read_posterior
from bayeslm.results.pack import Fitted, pack, read_conjugate, scalars
from bayeslm.results.result import Kind, Result, unpack
from bayeslm.results.rows import read_beside


def var(
    frame: Input,
    *,
    lags: int | Sequence[int] = 1,
    prior: Prior | xr.Dataset | Literal["minnesota"] | None = None,
    time: Time = None,
    missing: Missing = "drop",
    by: Input = None,
    dim: str | None = None,
) -> xr.Dataset:
    """Fit each series on an intercept and on the last values of all of them.

    The posterior is exact, given the first `lags` rows and the prior; :class:`Minnesota`'s
    tightness is integrated out. Pass it to :func:`forecast` and :func:`impulse_response`;
    :func:`~bayeslm.predict` on a table of the series gives each row's prediction from the
    rows before it.

    Parameters
    ----------
    frame : table, Series or array_like
        A column for each series.
    lags : int or sequence of int
        The number of lags; or several to choose from by their evidence, all fitted to the
        rows that the longest can use. Choosing needs a prior that has an evidence.
    prior : Prior, xarray.Dataset or "minnesota", optional
        As for :func:`~bayeslm.fit`, so flat by default; or :class:`Minnesota`.
    time : str or False, optional
        The column of times. By default they are an index of dates, else the only column of
        dates, else the index. The rows are sorted by them, and their steps must be even. Mere
        row numbers sort nothing, and are refused if a column such as ``year`` shows another
        order or a gap. False takes the rows as they come.
    missing : {"drop", "raise"}
        What to do about incomplete rows at either end. One in the middle is always an error.
    by, dim
        As for :func:`~bayeslm.fit`. All the regressions get one number of lags.

    Returns
    -------
    xarray.Dataset
        A posterior as from :func:`~bayeslm.fit`, with terms such as ``gdp.l2``; also ``lags``,
        the ``recent`` values, the median ``tightness`` under :class:`Minnesota`, and
        ``lag_log_evidence`` over ``lag_order`` if there was a choice. ``explosive`` is the share
        of 400 draws whose series would grow without limit; a system of over 135 lagged values
        uses fewer, and past 460 it is NaN.

    Examples
    --------
    >>> import bayeslm as blm
    >>> series = blm.datasets.load("macrodata")[["unemp", "tbilrate"]]
    >>> post = blm.models.var(series, lags=2)
    >>> round(float(post.coef.sel(term="unemp.l1", response="unemp")), 1)
    1.6
    """
    named = isinstance(prior, str) and prior.lower() == "minnesota"
    prior = Minnesota() if named else as_prior(prior)
    groups = Precedent(None, prior.precedent.groups)
    series = _series(
        frame, Request(groups, None, missing, by, dim, every_row=True, timed=True, time=time)
    )
    series = in_time_order(series)
    endings = {place: ending(one) for place, _, one in series.cells()}
    q = len(series.design.responses)
    orders = sorted(
        {whole_number("lags", k, 1, (MOST_COLUMNS - 1) // q) for k in np.ravel(lags).tolist()}
    )
    if not orders:
        raise ValueError("lags must hold at least one number")
    if orders[-1] >= series.n_obs.max():
        given = counted(series.n_obs.max(), "row")
        raise ValueError(f"too few rows: lags={lags} needs more than the {given} given")

    def fit_one(data: Regression) -> Fitted:
        data = data.complete()
        fitted = fit_linear(data, prior)
        recent = np.append(data.Y[-1], data.X[-1, 1:-q]).reshape(-1, q)
        fitted.variables["recent"] = (("lag", "response"), recent)
        return fitted._replace(
            options={**fitted.options, **endings[data.within[1] if data.within else ()]}
            | {"time": time}
        )

    longest = _lagged(series, orders[-1], observed=True)
    candidates = [_shortened(longest, order) for order in orders]
    fits = [fit_all(data, fit_one) for data in candidates]
    best = 0
    choice: Variables = {}
    if np.ndim(lags):
        if "log_evidence" not in fits[0][0].variables:
            raise ValueError(
                "a flat prior has no evidence to choose lags by; use prior=Minnesota()"
            )
        evidence = np.stack([fitted.variables["log_evidence"][1] for fitted, _ in fits], -1)
        best = int(evidence[~np.isnan(evidence).any(-1)].sum(0).argmax())
        choice["lag_log_evidence"] = ((*series.batch.dims, "lag_order"), evidence)
    fitted, options = fits[best]
    fitted.variables.update(choice | scalars({"lags": orders[best]}))
    warn(*longest.notes, *fitted.notes)
    fitted = fitted._replace(labels={**fitted.labels, "lag_order": orders})
    post = pack(VAR, candidates[best], fitted, options)
    draws = _draws_to_judge(orders[best] * q)
    generator = np.random.default_rng(0)
    shares = unpack(post).one_by_one(
        lambda one: _explosive(one.posterior.draw((draws or 1,), generator).coef)
    )
    return post.assign(shares)


def _formula(names: list[str]) -> str:
    """Each series as a response, so that a table of them is read as any other."""
    return " + ".join(f"`{n}`" if n and "`" not in n else f"Q({n!r})" for n in names) + " ~ 1"


def _ones(frame: Input) -> Array:
    if not hasattr(frame, "__len__"):
        raise TypeError(f"the series must be a table or an array; got {type(frame).__name__}")
    return np.ones((len(frame), 1))


def _series(frame: Input, request: Request) -> Regression:
    """The series, as the responses of a regression."""
    if isinstance(frame, xr.DataArray) and request.dim is not None:
        frame = frame.to_dataset(name=frame.name or "y")
    if not is_table(frame):
        return read(_ones(frame), frame, request)
    table = Table(frame)
    by = group_names(request.by)
    gridded = request.dim is not None and isinstance(frame, xr.Dataset)
    time = time_column(along(frame, request.dim) if gridded else table, request.time, by)
    names = [str(n) for n in table.columns if str(n) not in (time, *by)]
    if not names:
        raise ValueError("the table has no column for a series")
    series = read(_formula(names), frame, request)
    design = Design(None, ["Intercept"], names, zones=series.design.zones)
    return replace(series, design=design, response_dim=True)


def _lagged(series: Regression, lags: int, observed: bool) -> Regression:
    """For each row: a one, the row before, the one before that, and so on."""
    names = series.design.responses
    n = len(series.index)
    shape = (n,) if series.cell is not None else (*series.batch.shape, n)
    check_entries(2.5 * np.prod(shape, dtype=float) * len(names) * lags, "the lags", "use fewer")
    X = np.full((*shape, 1 + len(names) * lags), np.nan)
    for place, rows, one in series.cells():
        past = np.pad(
            np.where(one.used[:, None], one.Y, np.nan), [(lags, 0), (0, 0)], constant_values=np.nan
        )
        shifts = (past[lags - lag :][: len(rows)] for lag in range(1, lags + 1))
        X[place if series.cell is None else rows] = np.column_stack([np.ones(len(rows)), *shifts])
    terms = ["Intercept", *(f"{name}.l{lag}" for lag in range(1, lags + 1) for name in names)]
    used = ~np.isnan(X).any(-1) & (series.used | (not observed))
    Y = series.Y if observed else series.Y[..., :0]
    design = Design(None, terms, names, zones=series.design.zones)
    return replace(series, design=design, X=X, Y=Y, weights=used, dropped=0)


def _shortened(data: Regression, lags: int) -> Regression:
    """The same rows, with only the first ``lags``."""
    p = 1 + lags * len(data.design.responses)
    return replace(
        data, design=replace(data.design, terms=data.design.terms[:p]), X=data.X[..., :p]
    )


def _rows(result: Result, frame: Input, request: Request) -> Regression:
    """Each row of the series, with the rows before it as its predictors."""
    record = result.record
    names = record.design.responses
    observed = request.responses == "all"
    if is_table(frame):
        text = _formula(names)
        design = Design(text, ["Intercept"], [y.text for y in parse(text).responses])
    else:
        if isinstance(frame, tuple) or np.shape(frame)[1:] not in ((), (len(names),)):
            raise ValueError(f"a var takes the series themselves, {listing(names)}, not their lags")
        design = Design(None, ["Intercept"], names)
        frame = (_ones(frame), frame)
    precedent = request.precedent._replace(design=replace(design, zones=record.design.zones))
    whole = Request(precedent, every_row=True, timed=True, time=record.options.get("time"))
    series = replace(read_beside(result, frame, whole), design=record.design)
    order = time_order(series)
    series = series.take(order)
    for _, _, one in series.cells():
        checked_step(one)
    lags = (len(record.design.terms) - 1) // len(names)
    # If the lags were chosen, the fit used only the rows that the longest could.
    tried = result.source.coords.get("lag_order", lags) if observed else lags
    rows = _shortened(_lagged(series, int(np.max(tried)), observed), lags).take(order.argsort())
    weights = read_weights(request.weights, rows.index, True, False)
    return rows if weights is None else replace(rows, weights=np.where(rows.used, weights, 0.0))


def _recur(slopes: Array, state: Array, shocks: Array) -> Array:
    """Paths (steps, ..., m, q) from ``state`` (..., m, lags * q); every draw moves at once."""
    steps, size, q = len(shocks), state.shape[-1], shocks.shape[-1]
    # With the latest values first, each state is a slice of one history.
    history = np.empty((*state.shape[:-1], steps * q + size))
    history[..., -size:] = state
    paths = np.empty(shocks.shape)
    for now, shock, start in zip(paths, shocks, range(steps * q, 0, -q), strict=True):
        np.matmul(history[..., start : start + size], slopes, out=now)
        now += shock
        history[..., start - q : start] = now
    return paths


def _describe(result: Result, paths: Array, degree: Array, prob: float) -> Columns:
    """Draws (steps, draws, ...) that are polynomials of this ``degree`` in Student t quantities.

    Their variance exists only if the df exceed twice the degree.
    """
    values = np.moveaxis(paths, 1, -1).copy()
    values.sort()  # quantiles are found three times as quickly by way of this
    columns = Sampled(values).describe(prob)
    df = result.read("df")
    none = (df <= 2 * degree) & (degree > 0)
    columns["sd"][none] = np.where(columns["sd"][none] > 0, np.inf, 0.0)
    half = (columns["upper"] - columns["lower"])[none] / 2
    columns["se"][none] = half / stdtrit(df, (1 + prob) / 2)
    return columns


def _explosive(coef: Array) -> Variables:
    """The share of draws (draws, p, q) whose series would grow without limit.

    That needs a root of the companion matrix outside the unit circle, and squaring the matrix is
    far quicker than finding its roots. A power shorter than one rules that out, and one whose
    trace exceeds its size proves it.
    """
    size, q = coef.shape[1] - 1, coef.shape[2]
    coef = coef[: _draws_to_judge(size)]
    if not len(coef):
        return scalars({"explosive": np.nan})
    power = np.tile(np.eye(size, k=q), (len(coef), 1, 1))
    power[..., :q] = coef[:, 1:]
    stable = 0
    with np.errstate(over="ignore"):  # a length may, if the series' units are far apart
        for _ in range(20):
            power = power @ power
            short = np.einsum("ijk,ijk->i", power, power) < 1
            stable += short.sum()
            if (decided := short | (abs(np.einsum("ijj->i", power)) > size)).all():
                break
            power = power[~decided] if decided.any() else power
    return scalars({"explosive": (len(coef) - stable) / len(coef)})


def _draws_to_judge(size: int) -> int:
    """As many as take about a second for a large system; none if that is too few to tell."""
    count = min(400, 10**9 // size**3)
    return count if count >= 10 else 0


def _forecast(
    result: Result, steps: int | None, new: Input, prob: float, draws: int, rng: np.random.Generator
) -> Variables:
    """Exact for one step, and simulated beyond."""
    if new is not None:
        raise ValueError("new= is for the predictors of an arma model, and a var has none")
    count = steps or 8
    draws = whole_number("draws", draws, 2)
    p, q = len(result.terms), len(result.responses)
    size = draws * q * ((3 + 2 * np.prod(result.batch.shape, dtype=float)) * count + 2 * p)
    check_entries(size, "the paths", "take fewer draws or steps")

    def work(one: Result) -> Variables:
        law = one.posterior
        state = one.read("recent", ("lag", "response")).reshape(1, -1)
        drawn = law.draw((draws,), rng)
        z = np.moveaxis(rng.standard_normal((count, draws, q)), 0, 1)
        shocks = drawn.coef[:, :1] + np.moveaxis(z @ drawn.noise_root.mT, 1, 0)[:, :, None]
        starts = np.broadcast_to(state, (draws, 1, p - 1))
        paths = _recur(drawn.coef[:, 1:], starts, shocks)[:, :, 0]
        columns = _describe(one, paths, np.arange(1, count + 1), prob)
        centre = one.read("coef", COEF)
        intercepts = np.broadcast_to(centre[:1], (count, 1, q))
        columns["estimate"] = _recur(centre[1:], state, intercepts)[:, 0]
        for name, exact in law.linear(np.c_[1.0, state], 0.0, 1.0).describe(prob).items():
            columns[name][0] = exact[0]
        variables = one.over(("step", "response"), columns)
        return (
            variables
            | _explosive(drawn.coef)
            | {"paths": (("draw", "step", "response"), np.moveaxis(paths, 1, 0))}
        )

    return result.one_by_one(work)


def impulse_response(
    post: xr.Dataset,
    steps: int = 8,
    *,
    orthogonal: bool = True,
    prob: float = 0.95,
    draws: int = 4000,
    rng: int | np.random.Generator | None = None,
) -> xr.Dataset:
    """How each series of a :func:`var` moves after a shock to one of them.

    Parameters
    ----------
    post : xarray.Dataset
        The result of :func:`var`.
    steps : int
        How far to follow the shock.
    orthogonal : bool
        Use uncorrelated shocks of one sd, each of which moves only its own and later columns
        at once, so that the columns' order matters. Otherwise use a unit change in one error.
    prob, draws, rng
        The probability inside each pointwise band, the number of draws, and their seed.

    Returns
    -------
    xarray.Dataset
        Over ``step``, from 0, ``response`` and ``shock``: the ``estimate`` at the posterior's
        centre, and the draws' ``sd``, ``lower`` and ``upper``; and ``explosive``, as for
        :func:`var`. An sd that does not exist is infinite.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.models.var(blm.datasets.load("macrodata")[["unemp", "tbilrate"]], lags=2)
    >>> dict(blm.models.impulse_response(post, rng=0).sizes)
    {'step': 9, 'response': 2, 'shock': 2}
    """
    prob = number("prob", prob, 0, 1)
    steps, draws = whole_number("steps", steps, 0), whole_number("draws", draws, 2)
    result = unpack(post)
    if result.kind is not VAR:
        raise ValueError("cannot follow a shock: this is not the result of var")
    result = result.whole("follow a shock")
    p, q = len(result.terms), len(result.responses)
    size = 3.0 * draws * q * (q * (steps + 1) + p)
    check_entries(size, "the responses", "take fewer draws or steps")
    generator = np.random.default_rng(rng)

    def follow(coef: Array, noise_root: Array) -> Array:
        shocks = np.zeros((steps + 1, *noise_root.shape[:-1], q))
        shocks[0] = square_root(noise_root).mT if orthogonal else np.eye(q)
        return _recur(coef[..., 1:, :], np.zeros((*noise_root.shape[:-1], p - 1)), shocks).mT

    def work(one: Result) -> Variables:
        law = one.posterior
        central = read_conjugate(one)
        drawn = law.draw((draws,), generator)
        columns = _describe(
            one, follow(drawn.coef, drawn.noise_root), np.arange(steps + 1) + orthogonal, prob
        )
        columns["estimate"] = follow(
            one.read("coef", COEF), central.noise_root / np.sqrt(central.nu)
        )
        del columns["se"]
        return one.over(("step", "response", "shock"), columns) | _explosive(drawn.coef)

    variables = result.one_by_one(work)
    return result.labelled(variables, prob=prob, shock=result.responses, step=np.arange(steps + 1))


VAR = Kind(
    "var",
    read_posterior,
    rows=_rows,
    leave_one_out=leave_one_out,
    forecast=_forecast,
    batched=True,
    refuses={
        "means": "its predictors are its own past; use impulse_response",
        "plot.fit": "it has no one curve to draw; use plot.forecast or plot.residuals",
    },
)
