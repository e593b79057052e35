"""Nodes and weights that stand for the posterior of some settings, on an unbounded scale.

On an even lattice the trapezium rule is good to about ``2 exp(-2 pi**2 sd**2 / step**2)``,
so a step of one sd is plenty. Past two settings a lattice grows too fast, and Sobol's
points take its place.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from bayeslm.conjugate.peaks import Heights, Peak
from bayeslm.numerics.linalg import Array, factor, log_det

#: The normal scores at which a setting's quantiles are kept; those of 95% are among them.
SCORES = special.ndtri(0.975) * np.arange(-16, 17) / 8

_TAILS = 5  # the df of the t law into which Sobol's points are bent


def quantiles(values: Array, cdf: Array, scores: Array = SCORES) -> Array:
    """At ``scores``, for rising ``values`` (g,) and their distribution function (..., g)."""
    flat = np.nan_to_num(cdf).reshape(-1, len(values)).clip(1e-15, 1 - 1e-15)
    flat = np.maximum.accumulate(flat, axis=1)
    rows = np.arange(len(flat))[:, None]
    # One search serves all rows, once each is lifted above the last.
    above = (flat + rows).ravel().searchsorted(special.ndtr(scores) + rows) - rows * len(values)
    below, above = (above - 1).clip(0, len(values) - 1), above.clip(0, len(values) - 1)
    low, high = special.ndtri(flat[rows, below]), special.ndtri(flat[rows, above])
    part = ((scores - low) / np.where(high > low, high - low, 1.0)).clip(0, 1)
    found = (values[below] + part * (values[above] - values[below])).reshape(*cdf.shape[:-1], -1)
    return np.where(np.isnan(cdf[..., :1]), np.nan, found)


def weighted_quantiles(values: Array, weight: Array) -> Array:
    """At ``SCORES``, for many weighted ``values``."""
    order = np.argsort(values)
    share = weight[order] / weight.sum()
    return quantiles(values[order], share.cumsum() - share / 2)


def noisy_quantiles(values: Array, weight: Array, df: float, scores: Array = SCORES) -> Array:
    """The same for positive ``values`` times an independent ``sqrt(df / chi-squared)``."""
    logs = np.log(values)
    margins = -np.log(special.chdtri(df, [1e-6, 1 - 1e-6]) / df) / 2
    seen = logs[weight > 1e-9 * weight.max()]
    grid, step = np.linspace(seen.min() + margins[0], seen.max() + margins[1], 1024, retstep=True)
    # Each value's mass is shared between its neighbours on the grid.
    along = ((logs - grid[0]) / step).clip(0, len(grid) - 1.001)
    place = along.astype(int)
    passed = np.bincount(place, weight * (along - place), len(grid))
    mass = np.bincount(place, weight, len(grid)) - np.diff(passed, prepend=0)
    first, last = np.floor(margins / step).astype(int) + [0, 1]
    edges = (np.arange(first, last) + 0.5) * step
    spread = np.diff(special.chdtrc(df, df * np.exp(-2 * edges)), prepend=0, append=1)
    cdf = np.convolve(mass, spread).cumsum()[-first:][: len(grid)]
    return np.exp(quantiles(grid + step / 2, cdf / weight.sum(), scores))


class Line(NamedTuple):
    """The posterior of one setting, for each regression of a batch."""

    nodes: Array  # (m, ...)
    weight: Array
    log_integral: Array
    quantiles: Array  # (..., scores)
    error: Array

    @property
    def median(self) -> Array:
        """Zero for a regression that has no posterior."""
        return np.nan_to_num(self.quantiles[..., len(SCORES) // 2])


def along_line(z: Array, heights: Array, count: int = 20) -> Line:
    """From log densities (g, ...) on an even grid that is fine enough for any peak.

    The grid is cut into ``count`` bins, and each gives way to the two nodes that share its
    first three moments. So few nodes serve, whatever the shape.
    """
    step, batch = z[1] - z[0], heights.shape[1:]
    heights = heights.reshape(len(z), -1).T
    void = np.asarray(np.isnan(heights).any(1))
    heights = np.where(void[:, None], -(z**2), heights)
    top = heights.max(1, keepdims=True)
    used = np.flatnonzero((heights > top - 30).any(0))
    z, mass = z[used[0] : used[-1] + 1], np.exp(heights[:, used[0] : used[-1] + 1] - top)
    total = mass.sum(1, keepdims=True)
    mass /= total

    # The root gives the tails more bins than their mass would.
    room = np.sqrt(np.sqrt(mass)) * (mass > 1e-8)
    bins = (count * (room.cumsum(1) - room / 2) / room.sum(1, keepdims=True)).astype(int)
    bins = bins.clip(0, count - 1) + count * np.arange(len(mass))[:, None]

    def sums(values: Array | float) -> Array:
        return np.bincount(bins.ravel(), (mass * values).ravel(), count * len(mass))

    share = sums(1.0)
    divisor = np.where(share > 0, share, 1.0)
    centre = np.where(share > 0, sums(z) / divisor, np.repeat(mass @ z, count))
    apart = z - centre[bins]
    sd = np.sqrt(sums(apart * apart) / divisor)
    skew = sums(apart * apart * apart) / divisor / np.where(sd > 1e-9, sd, 1.0) ** 3
    reach = np.sqrt(1 + skew**2 / 4) * [[-1], [1]]
    nodes = (centre + sd * (skew / 2 + reach)).T.reshape(len(mass), -1)
    weight = (share * (1 - skew / 2 / reach) / 2).T.reshape(len(mass), -1)

    # The error is that in a shrinkage factor, and the mass at the grid's ends.
    middle = (mass @ z)[:, None]
    gap = np.vecdot(weight, special.expit(nodes - middle)) - np.vecdot(
        mass, special.expit(z - middle)
    )
    error = abs(gap) + mass[:, 0] + mass[:, -1]
    cdf = mass.cumsum(1) + np.diff(mass, append=0.0) / 24  # at each cell's far edge
    found = (weight, top + np.log(total * step), quantiles(z + step / 2, cdf), error[:, None])
    weight, log_integral, table, error = (np.where(void[:, None], np.nan, a) for a in found)
    return Line(
        nodes.T.reshape(-1, *batch),
        weight.T.reshape(-1, *batch),
        log_integral.reshape(batch),
        table.reshape(*batch, -1),
        error.reshape(batch),
    )


class Rule(NamedTuple):
    """The posterior of d settings."""

    nodes: Array  # (m, d), all of which have been evaluated
    log_mass: Array
    error: float  # an estimate of the integral's relative error
    points: Array  # more of them, where that is free, for the settings' own quantiles
    point_weight: Array
    between: Callable[[Array], Array] = np.asarray  # from values at the nodes to the points

    @property
    def live(self) -> Array:
        """The nodes at which there is a posterior."""
        return np.asarray(self.nodes[np.isfinite(self.log_mass)])

    def at_points(self, values: Array) -> Array:
        """A smooth function at the points, from its values at the live nodes."""
        every = np.full(len(self.nodes), np.nan)
        every[np.isfinite(self.log_mass)] = values
        return np.nan_to_num(self.between(every), nan=values[0])


def place_nodes(heights: Heights, peaks: list[Peak], budget: int) -> Rule:
    """About ``budget`` nodes at most, for a log density with these ``peaks``."""
    lattice = _lattice(heights, peaks, budget) if len(peaks[0].centre) <= 2 else None
    return lattice if lattice and lattice.error < 0.05 else _sobol(heights, peaks, budget)


def _lattice(heights: Heights, peaks: list[Peak], budget: int) -> Rule | None:
    """Grow from every peak until the density has fallen, and halve any step that is too long."""
    origin, d = peaks[0].centre, len(peaks[0].centre)
    # Nodes are dear when there are many rows, and then the settings hardly vary.
    fine = budget >= 10**d
    step, fall = (1.0, min(2 * np.log(budget), 12)) if fine else (1.5, np.log(budget))
    basis = step * peaks[0].root
    moves = np.vstack([np.eye(d, dtype=int), -np.eye(d, dtype=int), np.zeros(d, int)])
    index, nodes, height = np.empty((0, d), int), np.empty((0, d)), np.empty(0)
    seeds = np.zeros((1, d), int)
    shares = special.softmax([peak.log_mass for peak in peaks])
    while True:
        places = np.rint(np.linalg.solve(basis, np.transpose([p.centre - origin for p in peaks])).T)
        inner = np.vstack([seeds, places.astype(int)])
        while True:
            # Each place is found where it is first listed, so among the known if it is there.
            listed = np.vstack([index, (inner[:, None] + moves).reshape(-1, d)])
            keys = listed @ [2**31, 1][-d:]
            _, first, which = np.unique(keys, return_index=True, return_inverse=True)
            new = listed[first[first >= len(index)]]
            if not len(new):
                break
            if len(index) + len(new) > 2 * budget:
                return None
            z = origin + new @ basis.T
            index, nodes = np.vstack([index, new]), np.vstack([nodes, z])
            height = np.append(height, heights(z))
            inner = index[height > height.max() - fall]

        # Each node's neighbours give the slope and the curvature along each axis.
        near = first[which[len(index) :]].reshape(len(inner), -1)
        own = height[near[:, -1:]]
        up, down = np.split(np.maximum(height[near[:, :-1]] - own, -fall - 2), 2, axis=1)
        weight = special.softmax(own[:, 0])
        steep = [np.sum(np.linalg.solve(peak.root, basis) ** 2, axis=0) for peak in peaks]
        errors = np.maximum(weight @ _aliasing(-up - down), shares @ _aliasing(np.array(steep)))
        halve = np.where(errors > 1e-5, 2, 1)
        if (halve == 1).all() or len(index) * halve.prod() > 1.5 * budget:
            break
        index, basis, seeds = index * halve, basis / halve, inner * halve

    log_mass = height + np.linalg.slogdet(basis)[1]
    edge = 1 - np.exp(special.logsumexp(own) - special.logsumexp(height))
    # Within its cell, the density about each node follows that slope and curvature.
    reach = 0.5 if fine else 2.5  # a coarse lattice's outer cells are too few to use
    # Fibonacci's lattice, in which no two points share a coordinate.
    offsets = reach * ((np.outer(np.arange(233), [1, 144][:d]) % 233 + 0.5) / 116.5 - 1)
    logs = own + _parabolas(up, down, offsets)
    if not fine:
        top = [own.argmax()]
        inner, near, logs = inner[top], near[top], logs[top]

    def between(values: Array) -> Array:
        sides = np.nan_to_num(values[near[:, :-1]] - values[near[:, -1:]])
        return np.ravel(values[near[:, -1:]] + _parabolas(sides[:, :d], sides[:, d:], offsets))

    centres = basis @ inner.T + origin[:, None]
    points = (centres[..., None] + (basis @ offsets.T)[:, None]).reshape(d, -1).T
    # Past the outer nodes lies about as much mass again; less, if the steps are long.
    error = float(errors.sum() + edge * (1 if fine else np.exp(-fall / 4)))
    return Rule(nodes, log_mass, error, points, special.softmax(logs).ravel(), between)


def _parabolas(up: Array, down: Array, offsets: Array) -> Array:
    """The change at ``offsets`` (k, d), from those (m, d) one step either way along each axis."""
    return np.asarray((up - down) / 2 @ offsets.T + (up + down) / 2 @ offsets.T**2)


def _aliasing(curvature: Array) -> Array:
    """The trapezium rule's error, where the log density has this curvature per step squared."""
    return np.asarray(2 * np.exp(-2 * np.pi**2 / np.maximum(curvature, 0.1)))


@lru_cache(16)
def _even_points(d: int, count: int) -> Array:
    """Sobol's, with independent t coordinates. They take longer to find than a small fit."""
    from scipy.stats import qmc  # slow to import, and needed only here

    return np.asarray(special.stdtrit(_TAILS, qmc.Sobol(d, rng=0).random(count)))


def _sobol(heights: Heights, peaks: list[Peak], budget: int) -> Rule:
    """Even points, bent into a mixture of t laws that is first fitted to the posterior.

    Weights make up the difference. Nothing is random from one call to the next.
    """
    d, count = len(peaks[0].centre), max(2 ** int(np.log2(budget)), 16)
    even = _even_points(d, 2 * count)

    def weigh(parts: list[Peak], count: int) -> tuple[Array, Array]:
        # Every part keeps some nodes, in case its mass has been misjudged.
        shares = 0.8 * special.softmax([part.log_mass for part in parts]) + 0.2 / len(parts)
        counts = np.ceil(count * shares).astype(int)
        # Each takes its own stretch of the points, or else their errors would add up.
        own = np.split(even, counts.cumsum())
        z = np.vstack([p.centre + u @ p.root.T for p, u in zip(parts, own, strict=False)])
        density = special.logsumexp(_log_t(parts, z) + np.log(counts)[:, None], axis=0)
        return z, heights(z) - density

    parts = peaks
    trials: list[float] = []
    for _ in range(16 if count >= 32 * d else 0):
        # When nodes are dear, the first trial is a whole rule, as a lone peak seldom needs more.
        whole = count <= 128 and len(parts) == 1 and not trials
        z, log_mass = weigh(parts, count if whole else count // 4)
        if whole and (rule := _weighted(z, log_mass, [])).error < 0.07:
            return rule
        trials.append(special.logsumexp(log_mass))
        parts = _refitted(parts, z, log_mass)
        # Along a ridge the parts keep moving, and each trial finds a different mass.
        if len(trials) >= 4 and np.std(trials[-3:]) < 0.1:
            break
    return _weighted(*weigh(parts, count), trials)


def _weighted(z: Array, log_mass: Array, trials: list[float]) -> Rule:
    weight = special.softmax(log_mass)
    # The error of random points, and the scatter of the last trials, which sees thin ridges.
    error = np.sqrt(max(weight @ weight - 1 / len(z), 0) + 1 / len(z) ** 2)
    error = np.hypot(error, np.std([*trials[-3:], special.logsumexp(log_mass)]))
    return Rule(z, log_mass, float(error), z, weight)


def _log_t(parts: list[Peak], z: Array) -> Array:
    """Each part's log density (parts, m), with independent t coordinates."""
    height = (
        special.gammaln((_TAILS + 1) / 2) - special.gammaln(_TAILS / 2) - np.log(_TAILS * np.pi) / 2
    )
    logs = []
    for centre, root, _ in parts:
        u = np.linalg.inv(root) @ (z - centre).T
        logs.append((height - (_TAILS + 1) / 2 * np.log1p(u**2 / _TAILS)).sum(0) - log_det(root))
    return np.array(logs)


def _refitted(parts: list[Peak], z: Array, log_mass: Array) -> list[Peak]:
    """Parts that better match the weighted points, by a few steps of EM."""
    d = z.shape[1]
    # Flattening the weights keeps enough points in play to take moments from.
    for power in 0.7 ** np.arange(80):
        weight = special.softmax(power * log_mass)
        if (count := 1 / (weight @ weight)) > 0.05 * len(z) + d:
            break
    # A curved ridge needs more parts than it has peaks, so the heaviest is cut in two.
    parts = sorted(parts, key=lambda part: -part.log_mass)
    # But one part that fits well is left whole, as its points are then the most even.
    fits = len(parts) == 1 and count > len(z) / 2
    if count > 10 * d * len(parts) and not fits:
        centre, root, mass = parts[0]
        directions, lengths, _ = np.linalg.svd(root)
        halves = (centre + side * lengths[0] * directions[:, 0] for side in (-0.7, 0.7))
        parts = [*(Peak(half, root, mass - np.log(2)) for half in halves), *parts[1:]]
    before = parts
    for _ in range(5):
        masses = np.array([part.log_mass for part in parts])[:, None]
        owned = special.softmax(_log_t(parts, z) + masses, axis=0) * weight
        parts = [_moved(old, z, share) for old, share in zip(before, owned, strict=True)]
    return parts


def _moved(old: Peak, z: Array, share: Array) -> Peak:
    """A part moved toward its points' moments, as far as their number warrants."""
    mass = share.sum() + 1e-30
    count, d = mass**2 / (share @ share + 1e-50), z.shape[1]
    centre = old.centre + (share @ z / mass - old.centre) * count / (count + 1)
    trust = count / (count + 2 * d)
    # Four fifths, since a t law's variance exceeds its scale's.
    seen = 0.8 * ((z - centre).T * share / mass) @ (z - centre)
    root = factor(trust * seen + (1 - trust) * old.root @ old.root.T).upper.T
    return Peak(centre, root, float(np.log(mass)))
