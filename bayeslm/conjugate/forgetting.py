"""The filter of thm-drift-kalman, for many sets of discounts at once.

The filter's matrices are small and many, so inside it the batch axes come last: each
operation is then one long loop. The very last axis runs over the sets of discounts.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayeslm.numerics.linalg import Array, diagonal, invert_triangle, square_root

#: The size of tr(VM) from which a discount gives way to a steady step (thm-drift-steady).
LIMIT = 1e4
_RUN = 8  # rows


class Drift(NamedTuple):
    """How the coefficients move, at each of m nodes."""

    discount: Array  # (p, m)
    pivot: Array  # (p,): 1 at the intercept if slopes turn about their columns' means
    prior: Array  # (m,): which of the priors it starts from

    @property
    def together(self) -> Array:
        """Whether all the terms share one discount."""
        return np.asarray((self.discount == self.discount[0]).all(0))

    def steps(self, still: Array, seen: Array) -> "Steps":
        """From the root ``still`` (p, p, n, priors) of V when ``seen`` (n,) rows never fade."""
        step = still * np.sqrt(seen.clip(1))[:, None]
        R, together = _last(invert_triangle(_first(step))), self.together
        if not together.all():
            ones = np.einsum("ijtm,j->itm", R, self.pivot)
            means = np.einsum("itm,ijtm->jtm", ones, R) * (1 - self.pivot[:, None, None])
            means /= _squares(ones) if self.pivot.any() else 1.0
            directions = np.eye(len(R))[..., None, None] - np.multiply.outer(self.pivot, means)
            step = np.concatenate(
                [step, directions / np.sqrt(_squares(R - ones[:, None] * means))], -1
            )
        step = step.take(self.prior + R.shape[-1] * ~together, -1)
        step *= ((1 - self.discount) / np.sqrt(self.discount))[:, None]
        return Steps(R.take(self.prior, -1), step, self.discount[0] ** -0.5, LIMIT * together)


class Steps(NamedTuple):
    """What forgetting does at n times and m nodes."""

    R: Array  # (p, p, n, m): a root of the mean ``M = R'R`` of xx'
    steady: Array  # (p, p, n, m): a root of the steady step's covariance
    growth: Array  # (m,): of V's root, under a plain discount
    limit: Array  # (m,): zero if the terms have their own discounts

    def is_plain(self, root: Array, t: int | slice = slice(None)) -> Array:
        """Whether the next step from this root of V is a plain discount."""
        scaled = np.einsum("ij...,jk...->ik...", self.R[:, :, t], root)
        return np.asarray(np.einsum("ij...,ij...->...", scaled, scaled) < self.limit)

    def forget(self, root: Array, t: int | slice = slice(None)) -> Array:
        """A root (p, 2p, ...) of V one step on."""
        plain = self.is_plain(root, t)
        parts = [root * np.where(plain, self.growth, 1.0), self.steady[:, :, t] * (1.0 - plain)]
        return np.concatenate(parts, 1)

    def of(self, nodes: Array) -> "Steps":
        """For each time's own ``nodes`` (n, k)."""
        R, steady = at_nodes(self.R, nodes), at_nodes(self.steady, nodes)
        return Steps(R, steady, self.growth[nodes], self.limit[nodes])


def at_nodes(matrices: Array, nodes: Array) -> Array:
    """From (a, b, n, m), each time's own ``nodes`` (n, k), with the batch still last in memory."""
    a, b, n, m = matrices.shape
    return np.asarray(matrices.reshape(a, b, -1).take(nodes + m * np.arange(n)[:, None], -1))


class Belief(NamedTuple):
    """The coefficients' centre (p, q, ...) and an upper root (p, p, ...) of their V."""

    coef: Array
    root: Array

    @classmethod
    def of(cls, triangle: Array, p: int) -> "Belief":
        """From the triangles (..., p or more, p + q) of some rows."""
        root = invert_triangle(triangle[..., :p, :p])
        return cls(_last(root @ triangle[..., :p, p:]), _last(root))


class Filtered(NamedTuple):
    """What n rows did. The beliefs are those before any of them, and after each."""

    coef: Array  # (p, q, n + 1, m)
    root: Array  # (p, p, n + 1, m)
    errors: Array  # (q, n, m): one-step errors over sqrt(c), where c = 1 + x'Rx
    spread: Array  # (n, m): sqrt(c)

    @property
    def last(self) -> Belief:
        """The belief after them all."""
        return Belief(self.coef[:, :, -1], self.root[:, :, -1])


def begin(still: Array, priors: Array, rows: Array, drift: Drift) -> tuple[Array, Array]:
    """Each node's triangle (m, k, k) after the ``rows`` that it takes for a posterior to exist.

    A flat prior has no V, so these rows go into triangles. ``still`` holds those that forget
    nothing, for each of the ``priors``. Also gives the factor by which each node faded them.
    """
    p, k = len(drift.discount), rows.shape[1]
    seen = np.array([rows.any(1).sum()])
    steps = drift.steps(Belief.of(still, p).root[:, :, None], seen)

    def absorb(plain: Array) -> tuple[Array, Array]:
        fade, D = drift.discount[0] ** plain, _first(steps.steady[:, :, 0] * ~plain)
        triangle = priors[drift.prior]
        # The first p columns are for the step's own normals, which the QR integrates out.
        stacked = np.zeros((len(fade), p + k + 1, p + k))
        stacked[:, :p, :p] = np.eye(p)
        for row in rows:
            stacked[:, p:-1, :p] = -triangle[..., :p] @ D
            stacked[:, p:-1, p:] = triangle * np.sqrt(fade)[:, None, None]
            stacked[:, -1, p:] = row
            triangle = square_root(stacked.mT).mT[:, p:, p:]
        return triangle, fade

    found = absorb(drift.together)
    plain = steps.is_plain(Belief.of(found[0], p).root, 0)
    return found if (plain == drift.together).all() else absorb(plain)


def follow(
    start: Belief, still: Belief, rows: Array, drift: Drift, seen: Array
) -> tuple[Filtered, Steps, Belief]:
    """Filter ``rows`` (n, p + q), and move on the ``still`` beliefs, which forget nothing."""
    # Side by side is far quicker, and right unless some discount has to give way.
    count, priors = len(drift.prior) * drift.together.all(), still.root.shape[-1]
    pairs = zip(still, start, strict=True)
    both = Belief(*(np.concatenate([a, b[..., :count]], -1) for a, b in pairs))
    faded = fade_rows(both, rows, np.append(np.ones(priors), drift.discount[0, :count]))
    stills, found = (Filtered(*(a[..., own] for a in faded)) for own in np.s_[:priors, priors:])
    steps = drift.steps(stills.root, seen)
    if not count or not steps.is_plain(found.root).all():
        found = _advance(start, rows[..., None], steps.forget)
    return found, steps, stills.last


def fade_rows(start: Belief, rows: Array, discount: Array) -> Filtered:
    """Filter ``rows`` (n, p + q) with a plain ``discount`` (m,) at every step.

    A loop over all the rows would be slow, so they are cut into runs that advance side
    by side. Each run's start is a regression with fading weights (thm-drift-weights).
    """
    (n, k), p = rows.shape, len(start.root)
    length = max(_RUN, p)
    runs = np.concatenate([rows, np.zeros((length - n % length, k))]).reshape(-1, length, k)
    fade = np.sqrt(discount)[:, None, None]
    inverse = invert_triangle(_first(start.root))
    first = np.concatenate([inverse, inverse @ _first(start.coef)], -1)
    own = _top(fade ** np.arange(length)[::-1, None] * runs[:-1, None], p)
    tops = _running(np.concatenate([first[None], own]), fade**length)
    starts = Belief.of(tops * np.sign(diagonal(tops))[..., None], p)
    # With the runs innermost, the loops are long however few the discounts.
    starts = Belief(*(a.mT.copy() for a in starts))
    starts.coef[..., 0], starts.root[..., 0] = start
    found = _advance(starts, np.moveaxis(runs, 0, -1)[:, :, None], lambda L, _: L / fade[..., 0])

    def joined(values: Array, count: int) -> Array:
        in_order = np.moveaxis(values[..., :length, :, :], -1, -3)
        return in_order.reshape(*values.shape[:-3], -1, len(discount))[..., :count, :]

    return Filtered(*map(joined, found, (n + 1, n + 1, n, n)))


def _running(tops: Array, fade: Array) -> Array:
    """Each of ``tops`` (n, m, p, k) merged with all before it, which ``fade`` at every step.

    Neighbours are merged in pairs, and those in pairs again, so the loop is only log n long.
    """
    if len(tops) == 1:
        return tops

    def merged(earlier: Array, later: Array) -> Array:
        return _top(np.concatenate([fade * earlier, later], -2), tops.shape[-2])

    out = tops.copy()
    out[1::2] = _running(merged(tops[:-1:2], tops[1::2]), fade**2)
    out[2::2] = merged(out[1:-1:2], tops[2::2])
    return out


def _top(rows: Array, p: int) -> Array:
    """The first p rows of their triangle, each of either sign."""
    return np.asarray(np.linalg.qr(rows, mode="r"))[..., :p, :]


def _advance(start: Belief, rows: Array, forget: Callable[[Array, int], Array]) -> Filtered:
    """Forget, predict and learn for each of ``rows`` (n, p + q, ...) in turn."""
    n, (p, q, *batch) = len(rows), start.coef.shape
    coef, root = np.empty((p, q, n + 1, *batch)), np.empty((p, p, n + 1, *batch))
    errors, spread = np.empty((q, n, *batch)), np.empty((n, *batch))
    coef[:, :, 0], root[:, :, 0] = start
    for t, (x, y) in enumerate(zip(rows[:, :p], rows[:, p:], strict=True)):
        S, before = forget(root[:, :, t], t), coef[:, :, t]
        # A root of the joint covariance of the coefficients and the row, whose triangle
        # is [root, gain sqrt(c); 0, sqrt(c)]. No variance is found by subtraction.
        joint = np.zeros((p + 1, S.shape[1] + 1, *batch))
        joint[:p, 1:], joint[p, 0] = S, 1.0
        np.einsum("i...,ij...->j...", x, S, out=joint[p, 1:])
        upper = upper_root(joint)
        spread[t], root[:, :, t + 1] = upper[p, p], upper[:p, :p]
        errors[:, t] = error = (y - np.einsum("i...,ij...->j...", x, before)) / upper[p, p]
        np.add(before, upper[:p, p, None] * error, out=coef[:, :, t + 1])
    return Filtered(coef, root, errors, spread)


def upper_root(root: Array) -> Array:
    """The upper triangle (k, k, ...) with ``UU' = root root'``, by Gram-Schmidt from below.

    ``root`` is overwritten.
    """
    upper = np.zeros((len(root), len(root), *root.shape[2:]))
    for j in reversed(range(len(root))):
        products = np.einsum("ij...,j...->i...", root[: j + 1], root[j], out=upper[: j + 1, j])
        if j:
            above = root[:j]
            above -= (products[:j] / products[j])[:, None] * root[j]
    upper /= np.sqrt(np.einsum("jj...->j...", upper))
    return upper


class Noise(NamedTuple):
    """The scatter (..., b, m, q, q) and df (..., b, m or 1), for each of b variance discounts."""

    scatter: Array
    df: Array

    def follow(self, errors: Array, seen: Array, ages: Array, discounts: Array) -> "Noise":
        """Before any of the ``errors`` (q, n, m) and after each, by thm-drift-beta-shock.

        It is discounted at the rows where it ``ages``, which include all that are ``seen``.
        """
        from scipy.signal import lfilter  # slow to import, and needed only here

        def faded_sums(start: Array, news: Array) -> Array:
            sums = np.empty((ages.sum() + 1, *start.shape))
            sums[0], sums[1:] = start, news[ages, None]
            if start.size > 500:  # then a step over all the nodes is quicker than lfilter
                fade = (discounts * np.ones(start.shape).T).T.copy()
                for before, after in itertools.pairwise(sums):
                    after += fade * before
            else:
                for j, discount in enumerate(discounts):
                    sums[:, j] = lfilter([1], [1, -discount], sums[:, j], axis=0)
            return sums if ages.all() else sums[np.append(0, ages.cumsum())]

        return Noise(
            faded_sums(self.scatter, np.einsum("itm,jtm->tmij", errors, errors)),
            faded_sums(self.df, seen[:, None]),
        )

    def log_densities(self, spread: Array, discounts: Array) -> Array:
        """Of the rows that led from each time to the next, with ``sqrt(c)`` as ``spread``."""
        q, df = self.scatter.shape[-1], discounts[:, None] * self.df[:-1]
        size = np.log(self.scatter[..., 0, 0]) if q == 1 else np.linalg.slogdet(self.scatter)[1]
        # A response that stands still for long enough fades the scatter to nothing.
        size.clip(q * np.log(np.finfo(float).tiny), out=size)
        faded = size[:-1] + q * np.log(discounts)[:, None]
        density = (faded - size[1:]) * ((df + q) / 2)
        density -= np.multiply(faded, 0.5, out=faded)
        density += gammaln((df + q) / 2) - gammaln(df / 2) - q * np.log(np.pi) / 2
        density -= q * np.log(spread)[:, None]
        return np.asarray(density)


def thin(weight: Array, count: int, offset: float = 0.5**0.5) -> tuple[Array, Array]:
    """Which ``count`` nodes to keep of each row of ``weight`` (n, m), and their new weights.

    Nodes above a threshold keep their weights, and the rest are met at even steps of it,
    so that over a uniform ``offset`` every weight is kept on average (thm-drift-thinning).
    """
    n, m = weight.shape
    if m <= count:
        return np.broadcast_to(np.arange(m), weight.shape), weight
    weight = weight.clip(1e-300)
    ordered = np.sort(weight)
    sums = ordered[:, :-count].sum(1, keepdims=True) + ordered[:, -count:].cumsum(1)
    threshold = (sums / np.arange(1, count + 1)).min(1, keepdims=True)
    ends = np.minimum(weight / threshold, 1).cumsum(1)
    # One search serves all rows, once each is lifted above the last.
    rows = np.arange(n)[:, None]
    kept = (ends + count * rows).ravel().searchsorted(np.arange(count) + offset + count * rows)
    return kept - m * rows, np.maximum(weight.ravel()[kept], threshold)


def _squares(a: Array) -> Array:
    return np.asarray(np.einsum("i...,i...->...", a, a))


def _first(matrices: Array) -> Array:
    return np.moveaxis(matrices, (0, 1), (-2, -1))


def _last(matrices: Array) -> Array:
    return np.moveaxis(matrices, (-2, -1), (0, 1))
