"""A Gaussian process over a linear mean: whiten the rows by a kernel, then update."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.linalg import lapack

from bayeslm.conjugate.blocks import Sparse, by_rows
from bayeslm.conjugate.evidence import log_evidence
from bayeslm.conjugate.integrate import Family, integrate, peak_settings
from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.marginals import Columns
from bayeslm.conjugate.mixture import Mixture
from bayeslm.conjugate.posterior import Basis, Numbers
from bayeslm.conjugate.quadrature import SCORES
from bayeslm.conjugate.update import Observations, PriorRows, update
from bayeslm.data.arguments import lined_up
from bayeslm.data.read import read
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Missing, Request
from bayeslm.limits import MOST_KERNEL_ROWS, check_entries
from bayeslm.messages import (
    NoPosteriorError,
    listing,
    number,
    one_of,
    ticker,
)
from bayeslm.models.each import fit_each
from bayeslm.models.existence import checked_prior
from bayeslm.models.kernels import MATERN, Process
from bayeslm.numerics.linalg import Array, norms, squares
from bayeslm.numerics.threads import BLOCK, blocks, own_threads
from bayeslm.priors import Prior
from bayeslm.priors.earlier import as_prior
from bayeslm.results.integrated import NODES, at_nodes, fitted_integral, has_nodes, read_posterior
from bayeslm.results.pack import (
    Fitted,
    evidence_variables,
)
from bayeslm.results.result import Kind, Result
from bayeslm.results.rows import other_rows, read_beside

_LOUDEST = 1e4  # past this amplitude the noise is lost in rounding
_SEARCHED = (500, 300)  # the most rows that are all searched for peaks: with one input, and more
_KERNELS = ("squared_exponential", *MATERN, "periodic")


@dataclass(frozen=True, eq=False)
class Kernel:
    """One smooth or repeating part of a :func:`gp`. What is left out is integrated out.

    With ``r`` the distance between two points, each input measured in its own length, the
    correlation is ``exp(-r**2 / 2)`` for the squared exponential, and Matern's of smoothness
    1/2, 3/2 or 5/2. For the periodic kernel it is ``exp(-2 sin(pi d / period)**2 / length**2)``
    at a distance ``d``, multiplied over the inputs.

    The priors ignore the data's units. The amplitude is half-Cauchy of scale 2, fading past
    10,000, in units of the noise at the mean weight. Among d inputs, a length is half-Cauchy of
    scale ``0.3 sqrt(d)`` times its input's range, or of scale 1 for the periodic kernel. A
    period's log is uniform from two typical gaps between the input's values to twice its range.

    Parameters
    ----------
    kind : {"squared_exponential", "matern12", "matern32", "matern52", "periodic"}
        The shape; "matern" is short for "matern52".
    length : float or sequence of float, optional
        For each input, in its units (days, for dates); for the periodic kernel, unitless.
    amplitude : float, optional
        This part's standard deviation, as a multiple of the noise's.
    period : float or sequence of float, optional
        For the periodic kernel, in each input's units. Give it if you know it.

    Examples
    --------
    >>> import bayeslm as blm
    >>> kernel = blm.models.Kernel("matern32", length=10)
    >>> post = blm.models.gp("volume ~ year", blm.datasets.load("nile"), kernel=kernel)
    >>> post.length.values
    array([[10.]])
    """

    kind: str = "squared_exponential"
    length: Input = None
    amplitude: float | None = None
    period: Input = None


def _settings_of(kernel: Kernel, names: list[str]) -> tuple[str, Array]:
    """A kernel's kind; and its amplitude, lengths and periods, with NaN for those left free."""
    kind = "matern52" if kernel.kind == "matern" else kernel.kind
    one_of("the kernel", kind, *_KERNELS)
    if kind != "periodic" and kernel.period is not None:
        raise ValueError(f"period is for the periodic kernel, not {kind}")
    parts = [[np.nan if kernel.amplitude is None else number("amplitude", kernel.amplitude)]]
    for name, given in (
        ("length", kernel.length),
        ("period", kernel.period if kind == "periodic" else 1),
    ):
        values = np.asarray(np.nan) if given is None else lined_up(given, name, ("input", names))
        if values.shape not in ((), (len(names),)) or (values <= 0).any():
            raise ValueError(
                f"{name} must be positive: one number, or one for each of {listing(names)}"
            )
        parts.append(np.broadcast_to(values, len(names)).tolist())
    return kind, np.concatenate(parts)


def gp(
    formula: Input,
    data: Input,
    *,
    kernel: str | Kernel | Sequence[str | Kernel] = "squared_exponential",
    over: str | Sequence[str] | None = None,
    prior: Prior | xr.Dataset | None = None,
    weights: Input = None,
    missing: Missing = "drop",
    by: Input = None,
    dim: str | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Fit a smooth function on top of a linear mean.

    The coefficients and the noise are integrated out exactly, and the kernel's free settings
    numerically; :class:`Kernel` gives their priors, and :func:`~bayeslm.settings` their
    posterior. Time grows as the cube of the rows, and the limit is 5,000 of them.

    Parameters
    ----------
    formula, data, prior, weights, missing, by, dim
        The linear mean, as for :func:`~bayeslm.fit`, with the data in memory. Several
        responses share the kernel.
    kernel : str, Kernel, or a sequence of them
        A :class:`Kernel` or its kind; several are added together.
    over : str or sequence of str, optional
        The numeric or date columns that the function depends on; by default those among the
        formula's predictors.
    progress : bool
        Show a bar once the work has taken three seconds.

    Returns
    -------
    xarray.Dataset
        The linear mean's posterior, as from :func:`~bayeslm.fit`; each ``kernel``'s
        median ``amplitude``, and ``length`` and ``period`` over ``input``; and the fitted rows,
        which :func:`~bayeslm.predict` needs. Its ``kind="mean"`` includes the function.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.models.gp("volume ~ 1", blm.datasets.load("nile"), over="year")
    >>> flow = blm.predict(post, {"year": [1880, 1940]}, kind="mean").estimate
    >>> bool(flow[0] > 1000 > flow[1])
    True
    """
    belief = as_prior(prior)
    inputs = [over] if isinstance(over, str) else list(over or ())
    data = read(formula, data, Request(belief.precedent, weights, missing, by, dim, inputs=inputs))
    if (most := data.n_obs.max()) > MOST_KERNEL_ROWS:
        raise ValueError(
            f"gp takes at most {MOST_KERNEL_ROWS:,} rows, and has {most:,}. Average nearby "
            "rows and weight them by their number, or use splines with fit"
        )
    names = list(data.inputs)
    listed = kernel if isinstance(kernel, list | tuple) else [kernel]
    kernels: list[Any] = [Kernel(k) if isinstance(k, str) else k for k in listed]
    if not kernels or not all(isinstance(k, Kernel) for k in kernels):
        raise TypeError(f"kernel must be a Kernel, its kind, or a list of them; got {kernel!r}")
    kinds, given = map(list, zip(*(_settings_of(k, names) for k in kernels), strict=True))

    def fit_one(data: Regression) -> Fitted:
        data = data.complete()
        if not names or not np.ptp(_points(data), axis=0).all():
            raise NoPosteriorError(
                f"gp needs columns that vary to be smooth over, and has {listing(names)}; "
                "name them with over="
            )
        rows = checked_prior(data, belief)
        free = _Free(data, kinds, np.array(given))
        # NumPy and SciPy may each bring a BLAS, and then their threads get in each other's way.
        with own_threads(), ticker(None, "step", progress) as tick:
            integral = integrate(free.family(rows), rows, tick)
        middle = [integral.quantiles[name][len(SCORES) // 2] for name in free.names]
        medians = free.given.copy()
        medians[np.isnan(medians)] = middle
        lengths, periods = np.split(medians[:, 1:], 2, axis=1)
        periodic = np.equal(kinds, "periodic")[:, None]
        variables = {
            **evidence_variables(data, None if rows.log_volume is None else integral.log_evidence),
            "amplitude": (("kernel",), medians[:, 0]),
            "length": (("kernel", "input"), lengths),
            "period": (("kernel", "input"), np.where(periodic, periods, np.nan)),
            "fitted_rows": (("row_axis", "column_axis"), _table(data)),
        }
        if integral.mixture.components > 1:
            variables["node_kernels"] = (
                (*NODES, "kernel", "kernel_axis"),
                free.settings(integral.z),
            )
        fitted = fitted_integral(integral, rows.propriety, variables)
        labels = {**fitted.labels, "kernel": tuple(kinds), "input": tuple(names)}
        return fitted._replace(labels=labels, options={"kernels": kinds, "over": names})

    return fit_each(GP, data, fit_one, progress)


def _points(data: Regression) -> Array:
    return np.column_stack(list(data.inputs.values()))


def _table(data: Regression) -> Array:
    return np.column_stack([data.w, _points(data), data.X, data.Y])


def _each(work: Callable[[Array], tuple[Array, ...]], settings: Array) -> list[Array]:
    """The arrays that ``work`` gives at each of many ``settings``, stacked."""
    with own_threads():
        first = work(settings[0])
        stacked = [np.empty((len(settings), *a.shape)) for a in first]
        for i, own in enumerate(settings):
            for out, values in zip(stacked, work(own) if i else first, strict=True):
                out[i] = values
    return stacked


def _update(
    process: Process, rows: Array, p: int, settings: Array, prior: PriorRows
) -> tuple[Conjugate, Array]:
    """The mean's posterior and the log evidence (thm-gp-evidence), at each of ``settings``."""
    n, k = rows.shape
    tall = n + n // 4  # as a whitener can be
    size = 1.5 * len(settings) * (tall + 4 * k) * k
    check_entries(size, "the nodes", "use fewer terms or inputs")

    def whitened(own: Array) -> tuple[Array, ...]:
        whitener, white = process.whitener(own), np.zeros((tall, k))
        found = whitener.times(rows)
        white[: len(found)] = found
        return white, np.asarray(2 * whitener.log_det)

    white, log_det_weights = _each(whitened, settings)
    uncounted = prior._replace(nu=prior.nu - (tall - n))  # the extra rows are no observations
    law, R = update(Observations(white[..., :p], white[..., p:]), uncounted)
    evidence = log_evidence(R, prior, np.asarray(n), log_det_weights)
    return law, np.where(R.dependent.any(1), -np.inf, evidence)


class _Free:
    """The settings that are NaN among those ``given``, reached by their logs in natural units."""

    def __init__(self, data: Regression, kinds: list[str], given: Array) -> None:
        self.data, self.kinds, self.given = data, kinds, given
        self.inputs, self.points = list(data.inputs), _points(data)
        self.free = np.isnan(given)
        self.span = np.ptp(self.points, axis=0)
        self.gap = np.array([np.median(np.diff(np.unique(x))) for x in self.points.T])
        self.periodic = np.equal(kinds, "periodic")[:, None]
        self.noise = noise = float(data.w.mean()) ** -0.5  # a typical row's
        self.units = self._pick(2 * noise, 0.3 * len(self.inputs) ** 0.5 * self.span, 1, self.span)
        self.is_amplitude, self.is_period = self._pick(1, 0, 0, 0) > 0, self._pick(0, 0, 0, 1) > 0
        least = self._pick(1e-6 * noise, 1e-3 * self.gap, 1e-3, np.minimum(2 * self.gap, self.span))
        most = self._pick(5 * _LOUDEST * noise, 1e6 * self.span, 1e6, 2 * self.span)
        self.bounds = np.log([least, most] / self.units)

    @property
    def names(self) -> list[str]:
        """As ``settings`` lists them. Several kernels are numbered from 1."""
        names = []
        for k, j in np.argwhere(self.free):
            which, i = divmod(j - 1, len(self.inputs))
            labels = [str(k + 1)] * (len(self.given) > 1) + [self.inputs[i]] * bool(j)
            names.append(
                ("length", "period", "amplitude")[which] + f"[{', '.join(labels)}]" * bool(labels)
            )
        return names

    def settings(self, z: Array) -> Array:
        """All the settings (m, kernels, 1 + 2 d) at points z."""
        settings = np.tile(self.given, (len(z), 1, 1))
        settings[:, self.free] = np.exp(z) * self.units
        return settings

    def family(self, prior: PriorRows) -> Family:
        """With as many nodes as the rows allow."""
        (n, d), count = self.points.shape, len(self.units)
        starts, climbs = self._starts(), Family._field_defaults["climbs"]
        if n > _SEARCHED[d > 1] and count:
            # The peaks of a sample of the rows cost little, and leave short climbs.
            size = _SEARCHED[0] * 2 // 3 if n > _SEARCHED[0] else n // 3
            some = np.random.default_rng(0).choice(n, size, replace=False)
            peaks = peak_settings(self._family(self.data.take(some), starts), prior)
            starts, climbs = np.vstack([starts, peaks]), 1 if n > _SEARCHED[0] else len(peaks)
        budget = np.clip(1e10 / (n**3 / 3 + 60 * n**2 * len(self.given)), 8 * count, 1000)
        return self._family(self.data, starts)._replace(budget=int(budget), climbs=climbs)

    def _family(self, data: Regression, starts: Array) -> Family:
        process = Process(self.kinds, _points(data), data.w)
        rows, p = np.hstack([data.X, data.Y]), data.X.shape[1]
        return Family(
            lambda z, prior: _update(process, rows, p, self.settings(z), prior),
            starts,
            self.bounds,
            self._log_prior,
            lambda z: dict(zip(self.names, (np.exp(z) * self.units).T, strict=True)),
        )

    def _log_prior(self, z: Array) -> Array:
        half_cauchy = (
            -np.log(np.pi * np.cosh(z)) - self.is_amplitude * (2 * np.exp(z) / _LOUDEST) ** 2
        )
        return np.asarray(
            np.where(self.is_period, -np.log(np.ptp(self.bounds, axis=0)), half_cauchy).sum(1)
        )

    def _pick(self, amplitude: float, smooth: Numbers, repeating: float, period: Numbers) -> Array:
        """The free entries of settings that have these values."""
        lengths = np.broadcast_to(
            np.where(self.periodic, repeating, smooth), (len(self.given), len(self.span))
        )
        columns = [
            np.full(self.periodic.shape, amplitude),
            lengths,
            np.broadcast_to(period, lengths.shape),
        ]
        return np.asarray(np.hstack(columns)[self.free])

    def _starts(self) -> Array:
        """Coarse and fine functions of all the inputs and of each alone, at each likely period."""
        d = len(self.span)
        shares = [np.full(d, share) for share in (0.5, 0.15, 0.04, 0.01)]
        shares += [
            np.where(alone, share, 3.0)
            for alone in np.eye(d)
            for share in (0.2, 0.05, 0.012)
            if d > 1
        ]
        # Each further kernel starts finer, so that like kernels do not stay alike.
        finer = 5.0 ** -np.arange(len(self.given))[:, None]
        periods = self._rhythms() if self.is_period.any() else [self.span]
        starts = [
            self._pick(amplitude * self.noise, self.span * share * finer, 1, period)
            for amplitude in (1, 6)
            for share in shares
            for period in periods
        ]
        return np.asarray(np.log(starts / self.units))

    def _rhythms(self) -> list[Array]:
        """For each input, the strongest wave beside a stiff or a supple trend; and its double."""
        from scipy.signal import lombscargle  # slow to import, and needed only here

        X, Y = self.data.X, self.data.Y
        periods = np.empty((3, len(self.span)))
        for j, x in enumerate(self.points.T):
            x = 2 * (x - x.min()) / self.span[j] - 1
            cycles = np.arange(1.5, max(min(self.span[j] / self.gap[j] / 2, 1000), 4), 0.1)
            for i, degree in enumerate(np.minimum([1, 6, 20], len(x) // 5)):
                trend = np.c_[X / norms(X.T), np.polynomial.chebyshev.chebvander(x, degree)]
                left = Y[:, 0] - trend @ np.linalg.lstsq(trend, Y[:, 0])[0]
                periods[i, j] = self.span[j] / cycles[lombscargle(x, left, np.pi * cycles).argmax()]
        return [*periods, *(2 * periods)]


def _fitted_table(result: Result) -> Array:
    table = result.read("fitted_rows", ("row_axis", "column_axis"))
    return np.asarray(table[table[:, 0] > 0])  # less the padding that a batch gives it


def _process(result: Result, table: Array) -> tuple[Process, Array, Array]:
    """The result's kernels on a ``table`` of rows, their settings at each node, and [X, Y]."""
    options = result.record.options
    d, p = len(options["over"]), len(result.terms)
    w, points, X, Y = np.split(table, [1, 1 + d, 1 + d + p], axis=1)
    parts = (result.read(name, ("kernel", "input")) for name in ("amplitude", "length", "period"))
    settings = np.column_stack(list(parts))[None]
    if settings.shape[1:] != (len(options["kernels"]), 1 + 2 * d):
        raise ValueError("cannot predict: this posterior lacks some of its kernels or inputs")
    if has_nodes(result):
        settings = at_nodes(result, "node_kernels", ("kernel", "kernel_axis"))
    rows = np.hstack([X, Y[:, result.response_places]])
    return Process(options["kernels"], points, w[:, 0]), settings, rows


def _rows(result: Result, data: Input, request: Request) -> Regression:
    return read_beside(result, data, replace(request, inputs=result.record.options["over"]))


def _basis(result: Result, rows: Regression, nodes: slice = slice(None)) -> Basis:
    """The linear mean plus the function, given the fitted rows."""
    process, settings, fitted = _process(result, _fitted_table(result))
    settings = settings[nodes]
    points, p = _points(rows), rows.X.shape[1]
    size = len(settings) * len(points) * (p + len(result.responses) + 2.0)
    check_entries(1.2 * size, "the function at every node", "predict fewer rows at a time")

    def conditioned(own: Array) -> tuple[Array, ...]:
        whitener = process.whitener(own)
        white, step = whitener.times(fitted), max(BLOCK // len(fitted), 128)
        parts = (process.loads(own, whitener, points[part]) for part in blocks(len(points), step))
        explained = ((each @ white, squares(each)) for each in parts)
        of_rows, of_variance = map(np.concatenate, zip(*explained, strict=True))
        variance = ((own[:, 0] ** 2).sum() - of_variance).clip(0)
        return rows.X - of_rows[:, :p], rows.variance, of_rows[:, p:], variance

    held: dict[int, tuple[Array, Array]] = {}

    def shocks(node: int, count: int, rng: np.random.Generator) -> Array:
        if node not in held:
            held.clear()  # first, so that two roots are never held
            held[node] = _root(process, settings[node], points)
        lower, places = held[node]
        return np.asarray((rng.standard_normal((count, lower.shape[1])) @ lower.T)[:, places])

    A, noise, offset, variance = _each(conditioned, settings)
    basis = Basis(A, noise, offset, variance, shocks if len(points) else None)
    return basis._replace(by_node=True) if len(settings) > 1 else basis.indexed(lambda a: a[0])


def _root(process: Process, settings: Array, points: Array) -> tuple[Array, Array]:
    """A root of the function's covariance at ``points`` given the fitted rows, and its order."""
    if (m := len(points)) > MOST_KERNEL_ROWS:
        raise ValueError(
            f"a function is drawn at {MOST_KERNEL_ROWS:,} rows at most, and there are "
            f"{m:,}; use a coarser grid, or predict"
        )
    whitener, parts = process.whitener(settings), blocks(m, max(m // 16, 32))
    known = [process.loads(settings, whitener, points[part]) for part in parts]
    del whitener  # at most two of the three square matrices are held at once
    left = np.empty((m, m))
    for i, part in enumerate(parts):
        left[: part.stop, part] = process.between(settings, points[: part.stop], points[part])
        for earlier, loads in zip(parts[: i + 1], known, strict=False):  # one triangle is read
            left[earlier, part] -= loads @ known[i].T
        np.nan_to_num(left[: part.stop, part], copy=False)
    # Pivoting copes with a smooth function's covariance, which is all but singular.
    pivoted, order, rank, _ = lapack.dpstrf(left.T, lower=True, overwrite_a=True)
    del known, loads
    return np.tril(pivoted[:, :rank]), np.argsort(order)


def _mixed(result: Result, rows: Regression, mix: Sparse) -> Basis:
    """The same for combinations of rows, whose functions' values are correlated."""
    process, settings, fitted = _process(result, _fitted_table(result))
    points, where = np.unique(_points(rows), axis=0, return_inverse=True)
    X, p = mix @ rows.X, rows.X.shape[1]
    size = 3.0 * len(X) * (len(X) + len(points) + len(fitted))
    check_entries(size, "the function's averages", "ask for fewer of them")
    mix = (mix @ by_rows(where.reshape(-1, 1), np.ones(len(where)), len(points))).tocsc()

    def against(own: Array, others: Array) -> Array:
        """The covariance of the function at ``others`` with each combination."""
        parts = blocks(len(points), 4 * BLOCK // len(others))
        return np.asarray(
            sum(mix[:, part] @ process.between(own, points[part], others) for part in parts)
        ).T

    def conditioned(own: Array) -> tuple[Array, ...]:
        whitener = process.whitener(own)
        loads = whitener.times(against(own, process.points)).T
        of_rows = loads @ whitener.times(fitted)
        return X - of_rows[:, :p], of_rows[:, p:], mix @ against(own, points) - loads @ loads.T

    def apart(own: Array) -> tuple[Array, ...]:
        A, offset, covariance = conditioned(own)
        return A, offset, covariance.diagonal().clip(0)

    def shocks(node: int, count: int, rng: np.random.Generator) -> Array:
        zero, own = np.zeros(len(X)), conditioned(settings[node])[2]
        return rng.multivariate_normal(zero, own, count, check_valid="ignore", method="eigh")

    A, offset, variance = _each(apart, settings)
    basis = Basis(A, variance * np.nan, offset, variance, shocks)
    return basis._replace(by_node=True) if len(settings) > 1 else basis.indexed(lambda a: a[0])


def _leave_one_out(result: Result, rows: Regression) -> Columns:
    """Exact, from the precision of the rows once the linear mean is integrated out."""
    table = _table(rows)
    fitted = _fitted_table(result)
    # In any order. A column that was computed, such as a spline's, repeats only to rounding.
    if table.shape != fitted.shape or not np.allclose(
        np.sort(table, 0), np.sort(fitted, 0), 1e-9, 1e-12
    ):
        raise other_rows(result)
    mixture = Mixture.of(result.posterior)
    process, settings, both = _process(result, table)
    p = rows.X.shape[1]

    def precisions(own: Array) -> tuple[Array, ...]:
        product, diagonal = process.whitener(own).precision(both)
        return product[:, :p], product[:, p:], diagonal

    return mixture.leave_dependent_out(*_each(precisions, settings))


GP = Kind(
    "gp",
    read_posterior,
    _basis,
    _rows,
    _leave_one_out,
    mixed=_mixed,
    basis_at=_basis,
    refuses={"prior=": "its coefficients leave out its function. Fit all the rows together"},
)
