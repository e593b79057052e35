"""Coefficients and noise that drift: forget a little, then update."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from bayeslm.conjugate.draws import Draws
from bayeslm.conjugate.forgetting import (
    Belief,
    Drift,
    Noise,
    Steps,
    at_nodes,
    begin,
    follow,
    thin,
    upper_root,
)
from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.mixture import Mixture
from bayeslm.conjugate.quadrature import SCORES, quantiles
from bayeslm.conjugate.update import PriorRows
from bayeslm.data.read import read
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Missing, Request, Time
from bayeslm.data.stamps import Stamps
from bayeslm.data.times import checked_step, in_time_order, time_labels, time_order
from bayeslm.formula.dates import UTC, is_zoned
from bayeslm.limits import check_entries
from bayeslm.messages import number, progress_bar
from bayeslm.models.discounts import (
    VARIANCE_DISCOUNT,
    Choice,
    Discounts,
    discrete_quantiles,
    scale_cells,
)
from bayeslm.models.each import fit_each
from bayeslm.models.existence import checked_prior
from bayeslm.models.forecast import with_zone
from bayeslm.numerics.linalg import Array, factor, log_det, norms, square_root
from bayeslm.numerics.solve import triangle
from bayeslm.numerics.threads import blocks
from bayeslm.priors import Prior
from bayeslm.priors.earlier import as_prior
from bayeslm.results.dataset import Variables
from bayeslm.results.integrated import NODES, mixture_variables, read_posterior, with_settings
from bayeslm.results.pack import Fitted, evidence_variables, scalars
from bayeslm.results.result import Kind, Result
from bayeslm.results.rows import read_beside

_KEPT = 32  # nodes at each time
_BLOCK = 2**18  # numbers in an array over all the nodes, for the rows that are filtered at once
_TIME = ("time",)
_log_sum = np.logaddexp.reduce  # logsumexp would take a fifth of a short fit
_NO_TIME = np.timedelta64(0, "s")


def dynamic(
    formula: Input,
    data: Input,
    *,
    discount: Input = None,
    variance_discount: Input = None,
    prior: Prior | xr.Dataset | None = None,
    weights: Input = None,
    time: Time = None,
    missing: Missing = "drop",
    by: Input = None,
    dim: str | None = None,
    prob: float = 0.95,
    progress: bool = True,
) -> xr.Dataset:
    """Follow a regression whose coefficients and noise drift from row to row.

    Before each row, the coefficients' precision is multiplied by `discount`, and the noise's
    scatter and degrees of freedom by `variance_discount`. With both at 1 the last posterior
    is that of :func:`~bayeslm.fit`. Discounts that you leave open, and a prior's free scale,
    are integrated out with the weights that the rows so far give them, so no time uses later
    responses. At a row with a missing value, time passes and nothing is learnt.
    :func:`~bayeslm.predict` looks one step beyond the last time.

    Parameters
    ----------
    formula, data, prior, weights, missing, by, dim
        As for :func:`~bayeslm.fit`, with the data in memory. Under the flat prior, results
        are NaN until the rows so far have a posterior; those rows fade by `discount` alone.
    discount : float, sequence of float or dict, optional
        In (0, 1]; the memory is about ``1 / (1 - discount)`` rows. One value is fixed, and
        several have equal prior weights. A dict such as ``{"x": 0.9}`` gives terms their
        own: a value, several, or None for the default's. A term that it leaves out does
        not drift. By default, with p terms, nothing drifts with probability ``0.1 / p``, and
        three cases share the rest: all terms drift together; one drifts alone; or the intercept
        and one slope drift, each at its own rate. Each discount is uniform, rounded to a grid
        that reaches down to 0.005. Such a slope turns about its column's mean so far, so that
        origins do not matter. With over 10 terms, only the intercept may drift alone.
    variance_discount : float or sequence of float, optional
        Likewise. If only `discount` is given, the noise does not drift. If neither is, it is
        1 with probability 0.5, and otherwise uniform from 0.7 to 1, rounded to six values;
        the noise then ages only at rows that are seen.
    time : str or False, optional
        As for :func:`var`. Zoned times are labelled as their clocks show them, or in UTC if
        those go back among the rows; the attribute ``time_zone`` of ``time`` says which.
    prob : float
        The probability inside the one-step intervals.
    progress : bool
        Show a bar once the work has taken three seconds.

    Returns
    -------
    xarray.Dataset
        The posterior after each row, as from :func:`~bayeslm.fit` but over ``time``. Each row's
        prediction from the rows before it: ``one_step``, ``one_step_lower``, ``one_step_upper``
        and ``log_density``. Their sum ``score``, which under a proper prior is the
        ``log_evidence``, and the ``scores`` given each pair of discounts. ``discount`` and
        ``variance_discount`` are the medians at the last time; where terms differ, the
        discount meant is their least. :func:`~bayeslm.settings` follows whatever is free
        through time. Each time keeps at most 32 nodes of its mixture, and
        ``integration_error`` says how far that moves the nodes' average limits for a
        coefficient, as a share of their width. The scores and settings use every node.

    Notes
    -----
    Let M be the mean of ``xx'`` so far, with the prior's precision added to the sum. A term
    with a discount d of its own takes random steps of variance ``(1 - d)**2 / d / M[j, j]``
    times the noise's. A shared discount would raise the variance V of an idle term without
    limit, so while ``trace(VM)`` is above 10,000 it gives way to steps of covariance
    ``(1 - d)**2 / d * inv(M)``.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.models.dynamic("volume ~ 1", blm.datasets.load("nile"), time="year")
    >>> float(post.discount), post.coef.dims
    (0.7, ('time', 'term'))
    >>> last = blm.settings(post).sel(time=1970, setting="discount")
    >>> float(last.lower), float(last.upper)
    (0.5, 0.875)
    """
    prob, belief = number("prob", prob, 0, 1), as_prior(prior)
    if variance_discount is None and discount is not None:
        variance_discount = 1
    betas = Choice.of(variance_discount, "variance_discount", VARIANCE_DISCOUNT)
    request = Request(
        belief.precedent, weights, missing, by, dim, every_row=True, timed=True, time=time
    )
    data = in_time_order(read(formula, data, request))
    if "time" in data.batch.dims:
        raise ValueError("the result has a dim called 'time', so no group or cell can; rename it")

    clock = data.times.column.clock if data.times else ""
    if (stamps := data.times) and is_zoned(clock) and _goes_back(stamps):
        data, clock = replace(data, times=stamps._replace(wall=stamps.exact)), UTC

    def fit_one(one: Regression) -> Fitted:
        checked_step(one)
        deltas = Discounts.of(discount, one)
        # Left to itself through a long gap, a low variance discount would use up all its df.
        ages = one.used | (variance_discount is not None)
        nodes = _Nodes.of(deltas, betas, checked_prior(one.complete(), belief))
        with np.errstate(all="ignore"):  # a plain discount may overflow before it gives way
            fitted = _fit(one, nodes, ages, prob, progress and not data.batch.dims)
        return fitted._replace(options={**fitted.options, "time": time})

    return with_zone(fit_each(DYNAMIC, data, fit_one, progress), clock)


def _goes_back(stamps: Stamps) -> bool:
    """Whether later rows show an earlier time on their clocks, or the same."""
    return bool(((np.diff(stamps.exact) > _NO_TIME) & (np.diff(stamps.wall) <= _NO_TIME)).any())


class _Nodes(NamedTuple):
    """Every set of discounts, with every scale of the prior and every variance discount."""

    deltas: Discounts
    betas: Choice
    prior: PriorRows
    z: Array
    edges: Array  # of the cells of z

    @classmethod
    def of(cls, deltas: Discounts, betas: Choice, prior: PriorRows) -> "_Nodes":
        """Place the nodes of the prior's scale, if it has one."""
        if prior.scale is None:
            return cls(deltas, betas, prior, np.zeros(1), np.arange(2.0))
        return cls(deltas, betas, prior, *scale_cells(len(deltas.weight) * len(betas.weight)))

    @property
    def shape(self) -> tuple[int, int, int]:
        """The variance discounts, the scales and the sets of discounts."""
        return len(self.betas.weight), len(self.z), len(self.deltas.weight)

    @property
    def drift(self) -> Drift:
        """The filters that they need, which the variance discounts share."""
        (_, scales, sets), deltas = self.shape, self.deltas
        return Drift(np.tile(deltas.values, scales), deltas.pivot, np.arange(scales).repeat(sets))

    def log_prior(self, still: Array, seen: int) -> Array:
        """Their log weights at the start, where ``seen`` rows gave the triangles ``still``."""
        log_z, scale, p = np.zeros(1), self.prior.scale, len(self.deltas.values)
        if scale:
            # Those rows, or an earlier posterior's, have already had a say in the scale.
            log_z = scale.log_density(self.z) + np.log(np.diff(self.edges))
            log_z += scale.size / 2 * self.z - (still.shape[-1] - p) * log_det(still[:, :p, :p])
            log_z -= (self.prior.nu + seen) * log_det(still[:, p:, p:])
        discounts = np.log(np.outer(self.betas.weight, self.deltas.weight))
        return np.asarray((log_z - _log_sum(log_z))[:, None] + discounts[:, None])

    def settings(self, weight: Array) -> dict[str, Array]:
        """Each free setting's quantiles, for the ``weight`` (n, ...) of the nodes."""
        of_sets, scale = weight.sum((1, 2)), self.prior.scale
        found = {name: discrete_quantiles(v, of_sets) for name, v in self.deltas.free.items()}
        if len(self.betas.values) > 1:
            found["variance_discount"] = discrete_quantiles(self.betas.values, weight.sum((2, 3)))
        if scale:
            z = quantiles(self.edges[1:], weight.sum((1, 3)).cumsum(1))
            found[scale.name] = np.sort(scale.value(z))
        return found

    def scores(self, log_prior: Array, log_mass: Array) -> Variables:
        """The scores and the medians, from the nodes' prior times their likelihood."""
        deltas, betas = self.deltas, self.betas
        before, after = (_log_sum(a, 1).T for a in (log_prior, log_mass))
        scores = [_log_sum(after[own]) - _log_sum(before[own]) for own in deltas.scored]
        score = _log_sum(after, None)
        weight, middle = np.exp(after - score)[None], len(SCORES) // 2
        medians = {
            "discount": discrete_quantiles(deltas.values.min(0), weight.sum(2))[0, middle],
            "variance_discount": discrete_quantiles(betas.values, weight.sum(1))[0, middle],
        }
        table = (("discount_tried", "variance_discount_tried"), np.array(scores))
        return {"scores": table} | scalars(medians | {"score": score})


class _Block(NamedTuple):
    """Every node, before any of some rows and after each."""

    rows: slice
    coef: Array  # (p, q, n + 1, filters)
    root: Array
    steps: Steps
    noise: Noise
    log_mass: Array  # (n + 1, ...): a node's prior times its likelihood


def _fit(data: Regression, nodes: _Nodes, ages: Array, prob: float, progress: bool) -> Fitted:
    """Run the filters, and keep of each time what the result holds."""
    times, prior = time_labels(data), nodes.prior
    n, k = len(times), data.X.shape[1] + data.Y.shape[1]
    kept = min(math.prod(nodes.shape), _KEPT)
    advice = "use fewer terms or rows, or give a discount"
    check_entries(_entries(nodes, kept, n, k), "the path of posteriors", advice)
    X, Y = (np.where(data.used[:, None], a, 0.0) for a in (data.X, data.Y))
    first = _rows_needed(X, Y, data.w, prior)
    X_seen = np.where(data.used[:, None], X, np.nan)

    variables: Variables = {}
    tables: Variables = {}
    for block in _filter(np.hstack([X, Y]), data.w, first, nodes, ages, progress):
        rows, end = block.rows, min(block.rows.stop, n)
        if not variables:
            log_prior = block.log_mass[0]
        top = block.log_mass.max((1, 2, 3), keepdims=True)
        # A weight that underflowed would slow everything that touched it.
        weight = np.exp((block.log_mass - top).clip(-600))
        total = weight.sum((1, 2, 3), keepdims=True)
        weight /= total
        density = np.where(data.used[rows], np.diff(np.ravel(top + np.log(total))), np.nan)
        found = _keep(block, weight, nodes.betas.values, X_seen[rows], data.variance[rows], prob)
        _place(variables, found | {"log_density": (_TIME, density)}, end, n)
        _place(tables, {name: (_TIME, t) for name, t in nodes.settings(weight).items()}, end, n)
    for name in ("one_step", "one_step_lower", "one_step_upper"):
        variables[name] = (variables[name][0], variables[name][1] + data.shift)
    variables |= nodes.scores(log_prior, block.log_mass[-1])
    score = variables["score"][1]
    variables |= evidence_variables(data, score if prior.propriety == "proper" else None)

    notes = []
    if data.used[:first].sum() > 10 + 2 * k:
        notes.append(
            f"there is no posterior before the time {times[first - 1]}, so earlier "
            "rows are not scored, and only set the start; a proper prior would use them all"
        )
    labels = {
        "time": np.asarray(times),
        "discount_tried": nodes.deltas.tried,
        "variance_discount_tried": nodes.betas.values,
        str(NODES[0]): np.arange(kept),
    }
    settings = {name: table for name, (_, table) in tables.items()}
    error = variables.pop("integration_error")[1]
    fitted = Fitted(variables, prior.propriety, labels, notes=notes)
    return with_settings(fitted, settings, error, _TIME)


def _entries(nodes: _Nodes, kept: int, n: int, k: int) -> float:
    """The numbers in a result with n times and k columns, and in the shortest block."""
    (betas, scales, sets), p = nodes.shape, len(nodes.deltas.values)
    q, settings = k - p, len(nodes.deltas.free) + (betas > 1) + (scales > 1)
    each_time = (kept + 0.5) * (2 * p * p + k * q + 3) + len(SCORES) * 2 * settings + 4 * k
    return n * each_time + 170.0 * scales * sets * (p * p + betas * q * q / 4)


def _place(whole: Variables, part: Variables, end: int, n: int) -> None:
    """Copy the times that lead up to ``end`` into arrays over all n, which start as NaN."""
    for name, (dims, values) in part.items():
        axis = dims.index("time")
        if name not in whole:
            shape = (*values.shape[:axis], n, *values.shape[axis + 1 :])
            whole[name] = (dims, np.full(shape, np.nan))
        values = values.swapaxes(0, axis)[-end:]  # a proper prior comes before the first time
        whole[name][1].swapaxes(0, axis)[end - len(values) : end] = values


def _rows_needed(X: Array, Y: Array, weights: Array, prior: PriorRows) -> int:
    """How many it takes for a posterior to exist."""

    def has_posterior(n: int) -> bool:
        found = triangle(X[:n], Y[:n], weights[:n], prior.rows)
        return not (found.dependent.any() or found.exact_fit.any())

    # The fewest that leave the noise a degree of freedom are most often enough.
    low = high = int(
        np.append(0, weights > 0).cumsum().searchsorted(Y.shape[1] - 1 - prior.nu, "right")
    )
    while high < len(X) and not has_posterior(high):
        low, high = high + 1, min(4 * high + 1, len(X))
    return bisect_left(range(len(X)), True, low, high, key=has_posterior)


def _filter(
    rows: Array, w: Array, first: int, nodes: _Nodes, ages: Array, progress: bool
) -> Iterator[_Block]:
    """Start from the ``first`` rows, and go through the rest a block at a time."""
    drift, betas, (count, scales, _) = nodes.drift, nodes.betas.values, nodes.shape
    (p, m), k = drift.discount.shape, rows.shape[1]
    rows, seen, q = rows * np.sqrt(w)[:, None], w > 0, k - p

    def with_prior(rows: Array) -> Array:
        own = nodes.prior.at(nodes.z).rows
        parts = [np.zeros((k, k)), rows] + ([] if own is None else [own])
        stacked = np.concatenate([np.broadcast_to(a, (scales, *a.shape[-2:])) for a in parts], 1)
        return square_root(stacked.mT).mT

    static = with_prior(rows[:first])
    start, fade = begin(static, with_prior(rows[:0]), rows[:first], drift)
    # The first rows count for as much as they have faded to.
    df = nodes.prior.nu + seen[:first].sum() - q + 1
    df = np.maximum(df - (1 - fade[:, None] ** np.arange(first)[::-1]) @ seen[:first], min(df, 1))
    scatter = start[:, p:, p:].mT @ start[:, p:, p:]
    df = df[:1] if (df == df[0]).all() else df  # which spares nearly all the gamma functions
    noise = Noise(scatter[None].repeat(count, 0), df[None].repeat(count, 0))
    belief, still = Belief.of(start, p), Belief.of(static, p)
    log_mass = nodes.log_prior(static, seen[:first].sum())

    so_far = np.append(0, seen.cumsum())
    length = max(_BLOCK // (m * max(2 * p * p, count * q * q)), 16)
    for part in progress_bar(blocks(len(rows) - first, length), "block", progress):
        now = slice(first + part.start, first + part.stop)
        found, steps, still = follow(
            belief, still, rows[now], drift, so_far[now.start : now.stop + 1]
        )
        noises = noise.follow(found.errors, seen[now], ages[now], betas)
        density = noises.log_densities(found.spread / np.sqrt(w[now, None]), betas)
        density[~seen[now]] = 0.0
        log_masses = np.concatenate([log_mass[None], density.reshape(-1, *nodes.shape)]).cumsum(0)
        yield _Block(now, found.coef, found.root, steps, noises, log_masses)
        belief, log_mass = found.last, log_masses[-1]
        noise = Noise(noises.scatter[-1], noises.df[-1])


def _keep(
    block: _Block, weight: Array, betas: Array, X: Array, variance: Array, prob: float
) -> Variables:
    """The thinned mixture at each of a block's times, and its prediction of the next row."""
    # Thinning runs through each filter's variance discounts before the next filter's.
    by_filter = weight.reshape(len(weight), len(betas), -1).mT.reshape(len(weight), -1)
    kept, share = (a.T for a in thin(by_filter, _KEPT))
    t, (i, j) = np.arange(len(weight)), np.divmod(kept, len(betas))
    coef, root = at_nodes(block.coef, i.T), at_nodes(block.root, i.T)
    ahead = upper_root(block.steps.of(i.T).forget(root))
    coef, root, ahead = (a.transpose(3, 2, 0, 1) for a in (coef, root, ahead))
    scatter, df, beta = block.noise.scatter, block.noise.df, betas[j]
    scatter, df = scatter[t, j, i], np.broadcast_to(df, scatter.shape[:3])[t, j, i]
    noise_root = np.sqrt(scatter) if scatter.shape[-1] == 1 else factor(scatter).upper.mT
    mixture = Mixture(Conjugate(coef, root, noise_root, df), share)

    before = Conjugate(coef, ahead, noise_root * beta[..., None, None] ** 0.5, df * beta)[:, :-1]
    law = before[0] if len(kept) == 1 else Mixture(before, share[:, :-1])
    step = law.linear(X[:, None], 0.0, variance[:, None]).describe(prob)
    names = {"one_step": "estimate", "one_step_lower": "lower", "one_step_upper": "upper"}
    prefix, dims, own = ("", _TIME, 0) if len(kept) == 1 else ("node_", NODES + _TIME, slice(None))
    return {
        **mixture_variables(mixture, _TIME),
        f"{prefix}ahead_root": ((*dims, "term", "coef_axis"), ahead[own]),
        f"{prefix}ahead_variance_discount": (dims, beta[own]),
        **{name: (("time", "response"), step[column][:, 0]) for name, column in names.items()},
        "integration_error": (_TIME, _thinning_error(block, weight, mixture)),
    }


def _thinning_error(block: _Block, weight: Array, kept: Mixture) -> Array:
    """How far the nodes' average limits have moved, over the distance between those limits."""
    if weight[0].size == kept.components:
        return np.zeros(len(weight))
    scatter, df = block.noise
    weight = weight.reshape(scatter.shape[:3])
    sigma = np.einsum("tbm,tbmq->tmq", weight / np.sqrt(df), np.sqrt(scatter.diagonal(0, -2, -1)))
    centre = np.einsum("pqtm,tm->tpq", block.coef, weight.sum(1))
    scale = np.einsum("ptm,tmq->tpq", norms(np.moveaxis(block.root, 1, -1)), sigma)
    own = kept.linear(None)
    moved = abs(own.estimate - centre) + 2 * abs(np.vecdot(own.scale, own.weight) - scale)
    return np.asarray((moved / (4 * scale)).max((1, 2)))


_NO_JOINT_LAW = (
    "each time of a dynamic model rests on different rows, so the times have no joint "
    "law to draw from. Select one, as in post.isel(time=-1); or give sample new="
)


class _Laws(Conjugate):
    """The law at each time, given the rows up to that time."""

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Draws:
        raise ValueError(_NO_JOINT_LAW)


class _Mixtures(Mixture):
    """The same, where it is a mixture."""

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Draws:
        raise ValueError(_NO_JOINT_LAW)


def _read(result: Result) -> Conjugate | Mixture:
    law = read_posterior(result)
    if "time" not in result.batch.dims:
        return law
    return _Mixtures(**vars(law)) if isinstance(law, Mixture) else _Laws(**vars(law))


def _latest(post: xr.Dataset) -> xr.Dataset:
    if "time" not in post.dims:
        return post
    # Groups may end at different times.
    df = post.variables["df"]
    last = df.notnull().cumsum("time").argmax("time")
    return post.isel(time=last).drop_vars("time", errors="ignore")


def _ahead(post: xr.Dataset) -> xr.Dataset:
    last = _latest(post)
    held = dict(last.variables)
    if not held.keys() & {"ahead_root", "node_ahead_root"}:  # format 1 has one plain discount
        held["ahead_root"] = held["coef_root"] * held["discount"] ** -0.5
        held["ahead_variance_discount"] = held["variance_discount"]
    law = {}
    for prefix, root in (("", "coef_root"), ("node_", "node_root")):
        if (beta := held.get(f"{prefix}ahead_variance_discount")) is not None:
            law[root] = held[f"{prefix}ahead_root"]
            law[f"{prefix}noise_root"] = held[f"{prefix}noise_root"] * beta**0.5
            law[f"{prefix}df"] = held[f"{prefix}df"] * beta
    return last.assign(law)


def _one_step(result: Result, rows: Regression) -> tuple[Array, None]:
    if result.source.sizes.get("time") != len(rows.index):
        raise ValueError(
            "a dynamic model's residuals need a row of data for each of its times; it has "
            f"{result.source.sizes.get('time', 1):,} and the data have {len(rows.index):,}"
        )
    return result.read("one_step", ("response",))[time_order(rows).argsort()] - rows.shift, None


def _rows(result: Result, data: Input, request: Request) -> Regression:
    """Rows with responses are the fitted ones, whose times say which prediction is whose."""
    if request.responses != "none":
        request = replace(request, timed=True, time=result.record.options.get("time", False))
    return read_beside(result, data, request)


_DRIFTS = "each row follows coefficients of its own time"
DYNAMIC = Kind(
    "dynamic",
    _read,
    rows=_rows,
    fitted=_one_step,
    latest=_latest,
    ahead=_ahead,
    batched=True,
    refuses={
        "loo": f"{_DRIFTS}. Its score already sums predictions from the rows before each",
        "to_datatree with data": f"{_DRIFTS}. Leave the data out, and select one time",
        "diagnose": f"{_DRIFTS}; use plot.residuals",
        "plot.predictive": f"{_DRIFTS}; use plot.residuals",
        "plot.fit": f"{_DRIFTS}; use plot.path or plot.residuals",
        "compare": "its score is an evidence only if it starts from a proper prior. Give one",
    },
)
