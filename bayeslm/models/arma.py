"""Regression with ARMA errors: whiten, update, and integrate over the errors' parameters.

Filtering by ``(1 - ar(B)) / (1 + ma(B))`` turns the errors into white noise, once the
filter's state at the first row is known. That state is a few more coefficients, whose
prior is the stationary law. So each value of the parameters is one conjugate update.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeslm.conjugate.evidence import log_evidence
from bayeslm.conjugate.integrate import ROUGH, Family, integrate
from bayeslm.conjugate.lag_one import EDGE, NODES, LagOne, lag_rows, log_uniform
from bayeslm.conjugate.law import Conjugate, weighted_sum
from bayeslm.conjugate.marginals import StudentT
from bayeslm.conjugate.mixture import Mixture
from bayeslm.conjugate.posterior import Basis, Numbers
from bayeslm.conjugate.update import PriorRows
from bayeslm.data.arguments import lined_up
from bayeslm.data.read import read
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Missing, Request, Time
from bayeslm.data.table import Table, is_table
from bayeslm.data.times import Ending, coming_rows, ending, endings, in_time_order
from bayeslm.limits import check_entries
from bayeslm.messages import (
    NoPosteriorError,
    counted,
    listing,
    ticker,
    warn,
    whole_number,
)
from bayeslm.models.each import fit_each, one_response
from bayeslm.models.existence import checked_prior, checked_update, void_note
from bayeslm.numerics.linalg import (
    EPS,
    Array,
    diagonal,
    invert_triangle,
    log_det,
    norms,
    squares,
)
from bayeslm.numerics.threads import BLOCK, blocks
from bayeslm.numerics.triangle import Triangle
from bayeslm.priors import Prior
from bayeslm.priors.earlier import as_prior
from bayeslm.results.dataset import COEF, Variables
from bayeslm.results.integrated import with_settings
from bayeslm.results.pack import (
    Fitted,
    evidence_variables,
    pack,
    scalars,
)
from bayeslm.results.result import Kind, Result
from bayeslm.results.rows import new_rows, with_offset

_LIGHT = 1e-3  # of the heaviest node's weight; see StudentMixture


def arma(
    formula: Input,
    data: Input,
    *,
    order: tuple[int, int] | None = None,
    ar: Input = None,
    ma: Input = None,
    prior: Prior | xr.Dataset | None = None,
    time: Time = None,
    missing: Missing = "drop",
    by: Input = None,
    dim: str | None = None,
    nodes: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Fit a regression whose errors follow a stationary, invertible ARMA process.

    The errors are ``u[t] = ar[0] u[t-1] + ... + e[t] + ma[0] e[t-1] + ...``. Given those
    parameters the posterior is exact, first rows included. They are integrated out
    numerically, under a prior that is uniform in the partial autocorrelations.

    :func:`forecast` continues the series. :func:`~bayeslm.predict` is for rows far from it,
    whose errors the data say nothing about.

    The model rules a random walk out. If the errors are one, ``ar`` comes out near 1, the
    level's sd is given as infinite, and a trend's interval is far too narrow. Fit the
    differences instead, whose intercept is the trend; or use :func:`dynamic`.

    Parameters
    ----------
    formula, data, prior, by, dim
        As for :func:`~bayeslm.fit`, with one response and the data in memory. The prior's
        sigma is that of the shocks ``e``.
    order : (int, int), optional
        The numbers of AR and MA parameters: at most 4 together, and by default (1, 0).
    ar, ma : array_like, optional
        Known parameters, in place of `order`. They are not integrated over.
    time, missing
        As for :func:`var`.
    nodes : int, optional
        About the most values of the parameters to integrate over. Order (1, 0) needs only 24,
        and fits all groups or cells at once, unless the prior has a free scale.
    progress : bool
        Show a bar once the work has taken three seconds.

    Returns
    -------
    xarray.Dataset
        The posterior means ``coef``, ``ar``, ``ma`` and ``sigma``, with ``sd``, ``ar_sd`` and
        ``ma_sd``; ``log_evidence`` unless the prior is flat; ``ess``, the number of nodes that
        count, and the ``integration_error``; and over ``node``, each one's ``node_weight``,
        ``node_ar``, ``node_ma`` and conjugate law.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.models.arma("volume ~ 1", blm.datasets.load("nile"), time="year")
    >>> post.ar.values.round(1)
    array([0.5])
    """
    belief = as_prior(prior)
    known = _known(ar, "ar", -1), _known(ma, "ma", 1)
    free = ar is None and ma is None
    a, b = _orders(order) if free else map(len, known)
    if order is not None and not free and not np.array_equal(order, (a, b)):
        raise ValueError(f"order is {order!r}, but ar and ma give the order {(a, b)}; leave it out")
    budget = whole_number("nodes", 4096 if nodes is None else nodes, 64, 2**20)

    def parameters(z: Array) -> tuple[Array, Array]:
        """At points z, the inverse tanh of the partial autocorrelations."""
        if free:
            return _from_partial(np.tanh(z[:, :a])), -_from_partial(np.tanh(z[:, a:]))
        return np.tile(known[0], (len(z), 1)), np.tile(known[1], (len(z), 1))

    def report(z: Array) -> dict[str, Array]:
        pairs = zip(("ar", "ma"), parameters(z), strict=True)
        named = {f"{name}[{i}]": v for name, each in pairs for i, v in enumerate(each.T, 1)}
        return named if free else {}

    def fit_one(data: Regression) -> Fitted:
        options = ending(data)
        data = data.complete()
        rows = checked_prior(data, belief)
        size = (a + b) * free
        family = Family(
            lambda z, prior: _condition(data.X, data.Y, prior, *_padded(*parameters(z))),
            _starts(data, a, b) if size else np.empty((1, 0)),
            np.outer([-EDGE, EDGE], np.ones(size)),
            log_uniform,
            report,
            # A long series has a nearly normal posterior, which needs fewer nodes.
            budget if nodes or len(data.X) < 2000 else budget // 8,
            climbs=1 + 2 * size,
        )
        with ticker(None, "step", progress) as tick:
            integral = integrate(family, rows, tick)
        variables = _variables(integral.mixture, *parameters(integral.z))
        variables |= evidence_variables(
            data, None if rows.log_volume is None else integral.log_evidence
        )
        labels = _labels(a, b, integral.mixture.components)
        fitted = Fitted(variables, rows.propriety, labels, options, integral.notes)
        return with_settings(fitted, integral.quantiles, integral.error)

    request = Request(
        belief.precedent._replace(weights=None),
        None,
        missing,
        by,
        dim,
        every_row=True,
        timed=True,
        time=time,
    )
    data = in_time_order(read(formula, data, request))
    one_response(data, "arma")
    data = replace(data, response_dim=False)
    if (a, b) == (1, 0) and (abs(known[0]) < np.tanh(EDGE)).all():
        with suppress(NoPosteriorError):  # which is then explained below
            if (rows := belief.rows(data)).scale is None:
                return _fit_lag_one(data, rows, known[0])
    return fit_each(ARMA, data, fit_one, progress)


def _fit_lag_one(data: Regression, prior: PriorRows, known: Array) -> xr.Dataset:
    """Every regression at once, for AR(1) errors whose parameter may be ``known``."""
    batch, k = data.batch, data.X.shape[-1] + 1
    nodes = 1 if known.size else NODES
    count = (nodes + 3) * (4.5 * k**2 + 14) * data.n_obs.size + 5.0 * k * data.n_obs.max()
    check_entries(count, "the nodes", "take fewer regressions at once")
    plain, R, _ = checked_update(data, prior)
    exact = R.exact_fit[..., 0] & ~np.isnan(plain.df)
    live = ~(np.isnan(plain.df) | exact)
    if not live.any():
        raise NoPosteriorError

    def spread(values: Array) -> Array:
        """From the live regressions to the whole batch."""
        whole = np.full(batch.shape + values.shape[1:], np.nan)
        whole[live] = values
        return whole

    ends = endings(data, np.flatnonzero(live))
    given = np.zeros((0, k)) if prior.rows is None else prior.rows
    parts = (*data.stacks.gather(lag_rows), np.broadcast_to(given, batch.shape + given.shape[-2:]))
    series = LagOne.of(plain[live], *(part[live] for part in parts))
    why = "too few rows, collinear columns or no noise"
    table, error, notes = {}, None, [] if live.all() else [void_note(batch, ~live, why)]
    if known.size:
        phi, weight = np.full((1, len(ends)), known), np.ones((1, len(ends)))
        gain = series.log_evidence(known)[0]
    else:
        line = series.line()
        phi, weight, gain = np.tanh(line.nodes), line.weight, line.log_integral
        table, error = {"ar[1]": spread(np.tanh(line.quantiles))}, spread(line.error)
        if rough := (line.error > ROUGH).sum():
            where = f" in {counted(rough, 'regression')}" if batch.dims else ""
            notes.append(f"ar cannot be told from 1 or -1{where}; the errors are not stationary")

    ar = phi[..., None]
    found = _variables(Mixture(series.at(phi), weight), ar, ar[..., :0])
    variables = {name: (batch.dims + dims, spread(a)) for name, (dims, a) in found.items()}
    if prior.log_volume is not None:
        with np.errstate(divide="ignore", invalid="ignore"):  # in cells that are void
            evidence = log_evidence(R, prior, data.n_obs, 0.0) + spread(gain)
        variables |= evidence_variables(data, evidence)
    fitted = Fitted(variables, prior.propriety, _labels(1, 0, nodes), ends[0])
    warn(*data.notes, *notes)
    # A void cell takes the options of a live one, and most often all are alike.
    own = [ends[i] for i in (live.ravel().cumsum() - 1).clip(0).tolist()]
    options = own if any(end != ends[0] for end in ends) else []
    return pack(ARMA, data, with_settings(fitted, table, error, batch.dims), options)


def _labels(a: int, b: int, nodes: int) -> dict[str, Array]:
    return {"ar_lag": np.arange(1, a + 1), "ma_lag": np.arange(1, b + 1), "node": np.arange(nodes)}


def _known(given: Input, name: str, sign: int) -> Array:
    values = np.zeros(0) if given is None else np.ravel(lined_up(given, name))
    if (
        len(values) > 24
        or (abs(np.roots(np.append(1, sign * values))) >= 1).any()
        or np.isnan(_state_covariance(*_padded(-sign * values[None], np.zeros((1, 0))))).any()
    ):
        raise ValueError(
            f"{name} must be {'invertible' if sign > 0 else 'stationary'}, with at "
            f"most 24 lags; got {given!r}"
        )
    return values


def _orders(order: tuple[int, int] | None) -> tuple[int, int]:
    if order is None:
        return 1, 0
    if np.shape(order) != (2,):
        raise ValueError(f"order must be a pair, such as (1, 0); got {order!r}")
    a, b = (whole_number("each order", k, 0, 4) for k in order)
    whole_number("the sum of the orders", a + b, 0, 4)
    return a, b


def _padded(ar: Array, ma: Array) -> tuple[Array, Array]:
    """With zeros up to the state's size."""
    both = np.zeros((2, *ar.shape[:-1], max(ar.shape[-1], ma.shape[-1], 1)))
    both[0, ..., : ar.shape[-1]], both[1, ..., : ma.shape[-1]] = ar, ma
    return both[0], both[1]


def _starts(data: Regression, a: int, b: int) -> Array:
    """An even spread of points z, and a resonance at each of the strongest waves.

    A wave under noise is a root near the unit circle, which an MA root all but cancels.
    Its peak is too narrow for an even spread to find.
    """
    from scipy.stats import qmc  # slow to import, and needed only here

    starts = list(2.4 * (qmc.Sobol(a + b, rng=0).random(2 ** (1 + a + b)) - 0.5))
    left = (data.Y - data.X @ np.linalg.lstsq(data.X, data.Y)[0])[:, 0]
    size = 4 * len(left)
    power = abs(np.fft.rfft(left, size))
    crests = np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] > power[2:])) + 1
    waves = np.cos(2 * np.pi * crests[np.argsort(-power[crests])[:3]] / size)

    def roots(count: int, cosine: float, radius: float) -> Array:
        """The partial autocorrelations of ``count`` lags that have such a root."""
        pair = [2 * radius * cosine / (1 + radius**2), -(radius**2), 0, 0]
        return np.array([radius * cosine] if count == 1 else pair[:count])

    for cosine in [*waves, 1.0, -1.0] if a else []:
        for ar, ma in ((0.99, 0.9), (0.95, 0.6)):
            starts.append(np.arctanh(np.append(roots(a, cosine, ar), roots(b, cosine, ma))))
    return np.array(starts)


def _from_partial(partial: Array) -> Array:
    """AR coefficients (m, k) from partial autocorrelations; all of (-1, 1) is stationary."""
    ar = partial.copy()
    for j in range(1, partial.shape[1]):
        ar[:, :j] -= partial[:, j, None] * ar[:, j - 1 :: -1]
    return ar


def _transition(ar: Array) -> Array:
    """F (m, r, r). An error is its shock plus ``s[0]``, then ``s <- F s + (ar + ma) shock``."""
    F = np.eye(ar.shape[1], k=1)[None].repeat(len(ar), 0)
    F[:, :, 0] = ar
    return F


def _state_covariance(ar: Array, ma: Array) -> Array:
    """The state's stationary covariance over sigma**2, which solves ``P = FPF' + gg'``.

    It is NaN where several roots are so near the unit circle that it is lost in rounding.
    """
    (m, r), F, g = ar.shape, _transition(ar), ar + ma
    system = np.eye(r * r) - np.einsum("mik,mjl->mijkl", F, F).reshape(m, r * r, r * r)
    lost = np.linalg.slogdet(system)[0] <= 0  # a stationary process has a positive determinant
    system[lost] = np.eye(r * r)
    shock = (g[:, :, None] * g[:, None]).reshape(m, r * r, 1)
    return np.where(lost[:, None, None], np.nan, np.linalg.solve(system, shock).reshape(m, r, r))


def _condition(
    X: Array, y: Array, prior: PriorRows, ar: Array, ma: Array
) -> tuple[Conjugate, Array]:
    """The law of the coefficients and the last state, and the log evidence, at each row (m, r)."""
    from scipy.signal import lfilter  # slow to import, and needed only here

    (n, p), (m, r) = X.shape, ar.shape
    k = p + r + 1
    check_entries((8.0 * m * k + 5 * n) * k, "the nodes", "use fewer terms or nodes")
    stationary = _state_covariance(ar, ma)
    lost = np.isnan(stationary[:, 0, 0])
    values, vectors = np.linalg.eigh(np.where(lost[:, None, None], 0.0, stationary))
    start = np.zeros((m, k, r))
    start[:, p:-1] = (vectors * np.sqrt(values.clip(0))[:, None]).mT
    series = np.concatenate([X.T, np.zeros((r, n)), y.T])
    # Beneath the whitened rows go the first state's prior and then the coefficients'.
    given = np.zeros((0, p + 1)) if prior.rows is None else prior.rows
    below = np.zeros((m, r + given.shape[-2], k))
    below[:, :r], below[:, r:, [*range(p), -1]] = np.eye(r, k, p), given
    over, under = (np.concatenate([np.ones((m, 1)), a], 1) for a in (-ar, ma))
    upper, end = np.empty((m, k, k)), np.empty(start.shape)
    for block in blocks(m, BLOCK // series.size):
        white = np.empty((len(ar[block]), k, n + below.shape[1]))
        white[..., n:] = below[block].mT
        for out, i in zip(white, range(m)[block], strict=True):
            out[:, :n], end[i] = lfilter(over[i], under[i], series, zi=start[i])
        # The filter has rounded the rows, so the exact solver would keep no more digits than QR.
        upper[block] = np.linalg.qr(white.mT, mode="r")
    lost |= (abs(diagonal(upper)) <= 4 * EPS * norms(upper.mT)).any(1)
    upper[lost] = np.eye(k)
    root, noise_root = invert_triangle(upper[:, :-1, :-1]), abs(upper[:, -1:, -1:])
    R = Triangle(root @ upper[:, :-1, -1:], root, noise_root, log_det(root), lost, lost)
    evidence = np.where(lost, -np.inf, log_evidence(R, prior, np.asarray(n), 0.0))
    # The last state is linear in the coefficients and the first state.
    coef, last = R.coef.copy(), end[:, :-1].mT
    coef[:, p:], root[:, p:] = last @ coef - end[:, -1:].mT, last @ root
    return Conjugate(coef, root, noise_root, np.full(m, prior.nu + n, float)), evidence


def _ahead(ar: Array, ma: Array, steps: int) -> tuple[Array, Array]:
    """Coming errors' loads on the last state (m, steps, r), and own variances over sigma**2."""
    F, loads = _transition(ar), np.empty((len(ar), steps, ar.shape[1]))
    row = np.tile(np.eye(1, ar.shape[1]), (len(ar), 1, 1))
    for step in range(steps):
        loads[:, step], row = row[:, 0], row @ F
    echoes = squares(loads[:, :-1] @ (ar + ma)[..., None])
    return loads, np.cumsum(np.c_[np.ones(len(ar)), echoes], axis=1)


def _variables(mixture: Mixture, ar: Array, ma: Array) -> Variables:
    """The nodes, and the moments that they give. The dims of any batch go unnamed."""
    law, weight = mixture.nodes, mixture.weight
    node_ar, node_ma = _padded(ar, ma)
    k = law.coef.shape[-2]
    coef = Mixture(law, weight, np.eye(k - node_ar.shape[-1], k), _LIGHT).linear(None)
    variables: Variables = {"coef": (COEF, coef.estimate), "sd": (COEF, coef.sd())}
    for name, values in (("ar", ar), ("ma", ma)):
        if values.size:
            mean = weighted_sum(weight, values)
            sd = np.sqrt(weighted_sum(weight, (values - mean) ** 2))
            variables |= {name: ((f"{name}_lag",), mean), f"{name}_sd": ((f"{name}_lag",), sd)}
    # The nodes share their df, so the mean of sigma is one multiple of the noise's root.
    pooled = replace(law[0], noise_root=weighted_sum(weight, law.noise_root))
    sigma = pooled.noise(0.5)["expected"][..., 0]
    variables |= scalars({"sigma": sigma, "df": law.df[0], "ess": 1 / (weight**2).sum(0)})
    nodes = {
        "node_weight": ((), weight),
        "node_ar": (("state_axis",), node_ar),
        "node_ma": (("state_axis",), node_ma),
        "node_coef": (("joint_axis",), law.coef[..., 0]),
        "node_root": (("joint_axis", "coef_axis"), law.root),
        "node_noise_root": ((), law.noise_root[..., 0, 0]),
    }
    for name, (dims, values) in nodes.items():
        variables[name] = (("node", *dims), np.moveaxis(values, 0, weight.ndim - 1))
    return variables


def _at_nodes(result: Result, name: str, *dims: str) -> Array:
    """A variable with the nodes first. In a batch, each one's heaviest node fills its padding."""
    weight, values = (
        np.moveaxis(result.read(f"node_{each}", ("node", *core)), len(result.batch.dims), 0)
        for each, core in (("weight", ()), (name, dims))
    )
    if not result.batch.dims:
        return np.asarray(values[weight > 0])
    if name == "weight":
        return np.where(np.isnan(result.read("df")), np.nan, np.nan_to_num(weight))
    heaviest = values[(np.nan_to_num(weight).argmax(0), *np.indices(result.batch.shape))]
    return np.where(np.isnan(values), heaviest, values)


class _Known(Mixture):
    """One node, as when the parameters are given. Its ``se`` is then a t law's scale."""

    def linear(self, A: Array | None, offset: Numbers = 0.0, variance: Numbers = 0.0) -> Any:
        return StudentT(*(a[0] for a in self.nodes.linear(self._rows(A), offset, variance)))


def _read(result: Result) -> Mixture:
    if result.is_void and not result.batch.dims:
        raise ValueError("this regression has no posterior; select one that is not NaN")
    weight = _at_nodes(result, "weight")
    nodes = Conjugate(
        _at_nodes(result, "coef", "joint_axis", "response"),
        _at_nodes(result, "root", "joint_axis", "coef_axis"),
        _at_nodes(result, "noise_root", "response", "noise_axis"),
        np.broadcast_to(result.read("df"), weight.shape),
    )
    # The nodes of format 1 lay evenly by weight, so that no light ones marked a tail.
    light = _LIGHT if "setting_quantiles" in result.source.variables else 1e-30
    law = _Known if len(weight) == 1 else Mixture
    return law(nodes, weight, np.eye(nodes.coef.shape[-2])[result.term_places], light)


def _parameters(result: Result) -> tuple[Array, Array]:
    return _at_nodes(result, "ar", "state_axis"), _at_nodes(result, "ma", "state_axis")


def _settings(result: Result) -> Variables:
    sizes = result.source.sizes
    return {
        name: ((f"{name}_lag",), values[..., : sizes[f"{name}_lag"]])
        for name, values in zip(("ar", "ma"), _parameters(result), strict=True)
        if f"{name}_lag" in sizes
    }


def _basis(result: Result, rows: Regression) -> Basis:
    """Rows far from the series and from one another, whose errors have the stationary law."""
    variance = 1 + _state_covariance(*_parameters(result))[:, :1, 0]
    noise = variance if rows.weights is None else variance * rows.variance
    A = np.broadcast_to(rows.X, (len(variance), *rows.X.shape))
    return Basis(A, np.broadcast_to(noise, A.shape[:2]), by_node=True)


def _forecast(result: Result, steps: int | None, new: Input, prob: float, **_: object) -> Variables:
    """Exact, given the nodes."""
    design = result.record.design
    if new is None:
        if design.formula is None or design.parsed.predictors:
            raise ValueError("this model has predictors; give their coming values as new=")
        new = pd.DataFrame(index=range(steps or 8))
    coming = new_rows(result, new, weighted=False, time=_time_in(new, result.record.options))

    def work(one: Result, rows: Regression) -> Variables:
        rows = rows.take(coming_rows(one.record.options, rows, steps))
        if len(X := rows.X) < (steps or 1):
            raise ValueError(f"new has {len(X):,} rows, and the forecast needs one for each step")
        if not rows.used.all():
            raise ValueError(
                f"new has missing values in {listing(rows.gaps.first)}; a forecast needs every row"
            )
        mixture = _read(one)
        check_entries(5.0 * len(X) * mixture.nodes.coef.size, "the forecast", "use fewer steps")
        loads, variance = _ahead(*_parameters(one), len(X))
        A = np.concatenate([np.broadcast_to(X, (len(loads), *X.shape)), loads], axis=-1)
        joint = replace(mixture, terms=np.eye(A.shape[-1]))
        columns = joint.linear(A, 0.0, variance).describe(prob)
        return one.over(("step", "response"), with_offset(columns, rows))

    return result.each(work, coming)


def _time_in(new: Input, end: Ending) -> Time:
    """Where new rows say their times: under the fitted ones' name, or else wherever dates are."""
    name = end.get("years", end).get("source")
    if name is not None and is_table(new) and name in Table(new):
        return str(name)
    return None if "clock" in end else False


_DEPENDENT = "its rows' errors depend on one another, so a row has no likelihood of its own."
ARMA = Kind(
    "arma",
    _read,
    _basis,
    settings=_settings,
    forecast=_forecast,
    batched=True,
    refuses={
        "loo": f"{_DEPENDENT} Refit with GPrior, and compare the evidences",
        "to_datatree with data": f"{_DEPENDENT} Leave the data out",
        "prior=": "it is a mixture, which is not conjugate. Fit the whole series together",
    },
)
