"""A Gaussian process's covariance, and three ways to whiten rows by it that agree to rounding.

Cholesky's triangle always serves. A smooth function needs only a few of its columns, and
Matern's function of one input lets it be found a block at a time.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.spatial.distance import cdist

from bayeslm.numerics.linalg import EPS, Array, invert_triangle, log_det, squares
from bayeslm.numerics.threads import blocks, lent_threads

#: Matern's correlation is ``exp(-r)`` times a polynomial with these coefficients.
MATERN: dict[str, list[float]] = {"matern12": [1], "matern32": [1, 1], "matern52": [1, 1, 1 / 3]}

_FAR = 200  # exp(-_FAR) stands for anything less, which spares subnormal numbers, as they are slow
_LARGE = 800  # rows, whose factorisation gains from several threads
_STRIP = 64  # rows of the covariance that are worked on at once
_LANDMARKS = 60  # for each input, the fewest that are tried
_LEFT_OUT = 1e-9  # the variance that they may miss in all the rows together, over the noise's


class Part(NamedTuple):
    """One kernel at its settings, and points in coordinates in which its length is one."""

    kind: str
    variance: float
    places: Array

    @classmethod
    def of(cls, kind: str, settings: Array, points: Array, origin: Array) -> "Part":
        """For an amplitude, d lengths and d periods."""
        lengths, periods = settings[1:].reshape(2, -1)
        points = points - origin  # taken off first, so that dates keep their digits
        if kind == "periodic":
            # On a circle the chord is twice the sine of half the angle.
            angles = 2 * np.pi / periods * points
            points, lengths = np.hstack([np.cos(angles), np.sin(angles)]), np.tile(lengths, 2)
        stretch = 2 * len(MATERN[kind]) - 1 if kind in MATERN else 0.5
        return cls(kind, settings[0] ** 2, points * (stretch**0.5 / lengths))

    def between(self, a: Array, b: Array) -> Array:
        """The covariance over sigma**2 of places ``a`` with places ``b``."""
        r = cdist(a, b, "euclidean" if self.kind in MATERN else "sqeuclidean")
        r.clip(0, _FAR, out=r)
        *lower, top = MATERN.get(self.kind, [1])
        factor = self.variance * top
        for coefficient in reversed(lower):
            factor *= r
            factor += self.variance * coefficient
        covariance: Array = np.exp(np.negative(r, out=r), out=r)
        covariance *= factor
        return covariance


class Whitener(NamedTuple):
    """A matrix A for which ``A'A`` is the inverse of the rows' covariance. It may be tall."""

    log_det: Array
    times: Callable[[Array], Array]
    #: ``A'A`` times some columns, and its diagonal.
    precision: Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Process:
    """Kernels that add, at rows of these weights. ``settings`` hold a row for each kernel."""

    kinds: list[str]
    points: Array
    weights: Array

    def between(self, settings: Array, a: Array, b: Array) -> Array:
        """The covariance over sigma**2 of the function at points ``a`` and at points ``b``."""
        pairs = zip(self._parts(settings, a), self._parts(settings, b), strict=True)
        terms = (one.between(one.places, other.places) for one, other in pairs)
        return sum(terms, next(terms))

    def loads(self, settings: Array, whitener: Whitener, points: Array) -> Array:
        """Those of the function at each of ``points`` on the whitened rows."""
        return whitener.times(self.between(settings, points, self.points).T).T

    def whitener(self, settings: Array) -> Whitener:
        """By the quickest way that is open."""
        parts, (n, d) = self._parts(settings, self.points), self.points.shape
        if MATERN.keys().isdisjoint(self.kinds):
            return self._by_landmarks(parts) or self._by_cholesky(parts)
        if len(parts) == d == 1 and n > 3 * _STRIP:
            return self._by_strips(parts[0])
        return self._by_cholesky(parts)

    def _parts(self, settings: Array, points: Array) -> list[Part]:
        pairs = zip(self.kinds, settings, strict=True)
        return [Part.of(kind, own, points, self.points[0]) for kind, own in pairs]

    def _by_cholesky(self, parts: list[Part]) -> Whitener:
        n = len(self.points)
        total = np.empty((n, n))
        for rows in blocks(n, _STRIP if n > 2 * _STRIP else n):  # only one triangle is read
            total[rows, rows.start :] = _among(parts, rows, slice(rows.start, n))
        with lent_threads() if n > _LARGE else nullcontext():
            lower = _triangle(total, self.weights)
        return Whitener(
            -log_det(lower),
            partial(_divided, lower),
            lambda a: _precision(np.triu(invert_triangle(lower.T)).T, a),
        )

    def _by_landmarks(self, parts: list[Part]) -> Whitener | None:
        """If the values at a few rows decide all the others, the covariance is ``F F'``."""
        variance, root_weights = sum(part.variance for part in parts), np.sqrt(self.weights)
        allowed = _LEFT_OUT + 10 * EPS * variance * self.weights.sum()
        count = _LANDMARKS * self.points.shape[1]
        while count <= len(self._spread_out):
            marks, count = self._spread_out[:count], 2 * count
            among = _among(parts, marks, marks).T
            lower, order, rank, _ = lapack.dpstrf(among, 10 * EPS * variance, lower=True)
            if rank > 0.8 * len(marks):
                continue
            F = _divided(lower[:rank, :rank], _among(parts, slice(None), marks[order[:rank] - 1]).T)
            if abs(variance - squares(F.T)) @ self.weights < allowed:
                return _beside_noise(F.T * root_weights[:, None], root_weights)
        return None

    @cached_property
    def _spread_out(self) -> Array:
        """A quarter of the rows, each as far as can be from those before it."""
        places = (self.points - self.points[0]) / np.ptp(self.points, axis=0).clip(1e-300)
        chosen, gaps = np.zeros(len(places) // 4, int), np.full(len(places), np.inf)
        for i in range(1, len(chosen)):
            np.minimum(gaps, squares(places - places[chosen[i - 1]]), out=gaps)
            chosen[i] = gaps.argmax()
        return chosen

    @cached_property
    def _strips(self) -> list[Array]:
        order = np.argsort(self.points[:, 0])
        return [order[rows] for rows in blocks(len(order), _STRIP)]

    def _by_strips(self, part: Part) -> Whitener:
        """Cholesky's triangle for the rows in order, without the part below its diagonal blocks.

        With ``f(t) = exp(-t) [1, t, t**2]``, points t and u to either side of an edge have the
        covariance ``f(t) H f(u)'``. So three numbers carry all that the rows before it say.
        """
        m = len(coefficients := MATERN[part.kind])
        H = [
            [math.comb(i + j, i) * [*coefficients, 0, 0][i + j] for j in range(m)] for i in range(m)
        ]
        pascal = np.array([[math.comb(j, i) for j in range(m)] for i in range(m)])

        def f(t: Array) -> Array:
            t = np.minimum(t, _FAR)[..., None]
            return np.asarray(np.exp(-t) * t ** np.arange(m))

        x = part.places[np.concatenate(self._strips), 0]
        edges = x[np.append(0, np.cumsum([len(rows) for rows in self._strips]) - 1)]
        strip = np.arange(len(x)) // _STRIP
        from_edge, to_edge = f(x - edges[strip]), part.variance * f(edges[strip + 1] - x) @ H
        # f(t + step) = f(t) @ shift, by the binomial theorem.
        shifts = f(np.diff(edges))[:, np.arange(m) - np.arange(m)[:, None]] * pascal
        explained, steps = np.zeros((m, m)), []
        for rows, own, shift in zip(self._strips, blocks(len(x), _STRIP), shifts, strict=True):
            past, known = from_edge[own], from_edge[own] @ explained
            left = part.between(x[own, None], x[own, None])
            left -= known @ past.T
            lower = _triangle(left, self.weights[rows])
            ahead = _divided(lower, to_edge[own] - known @ shift.T)
            explained = shift @ explained @ shift.T + ahead.T @ ahead
            steps.append((rows, past, lower, ahead, shift))

        def times(a: Array) -> Array:
            carried, whites = np.zeros((m, a.shape[1])), []
            for rows, past, lower, ahead, shift in steps:
                whites.append(_divided(lower, a[rows] - past @ carried))
                carried = shift @ carried + ahead.T @ whites[-1]
            return np.concatenate(whites)

        volume = np.log(np.concatenate([step[2].diagonal() for step in steps])).sum()
        return Whitener(-volume, times, lambda a: _precision(times(np.eye(len(x))), a))


def _among(parts: list[Part], a: slice | Array, b: slice | Array) -> Array:
    terms = (part.between(part.places[a], part.places[b]) for part in parts)
    return sum(terms, next(terms))


def _triangle(covariance: Array, weights: Array | float) -> Array:
    """The lower Cholesky triangle of a covariance's upper part plus noise, written over it.

    What lies above the diagonal is left as it was.
    """
    covariance.flat[:: len(covariance) + 1] += 1 / weights
    lower, failed = lapack.dpotrf(covariance.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise ValueError("the kernel's amplitude is so large that the noise is lost in rounding")
    return np.asarray(lower)


def _divided(lower: Array, a: Array) -> Array:
    return np.asarray(blas.dtrsm(1.0, lower, a, lower=True))


def _precision(A: Array, a: Array) -> tuple[Array, Array]:
    return A.T @ (A @ a), squares(A.T)


def _beside_noise(F: Array, root_weights: Array) -> Whitener:
    """For weighted rows of covariance ``I + F F'``, from the triangle L of ``I + F'F``.

    A column's squared length, once whitened, is the least ``|a - F b|**2 + |b|**2``. A square
    whitener would find it by cancellation, and lose a loud function's predictive variance.
    """
    lower = _triangle(F.T @ F, 1.0)

    def times(a: Array) -> Array:
        a = a * root_weights[:, None]
        b = blas.dtrsm(1.0, lower, _divided(lower, F.T @ a), lower=True, trans_a=True)
        return np.concatenate([a - F @ b, b])

    def precision(a: Array) -> tuple[Array, Array]:
        G, weights = _divided(lower, F.T) * root_weights, root_weights**2  # by Woodbury's identity
        return weights[:, None] * a - G.T @ (G @ a), weights - squares(G.T)

    return Whitener(np.log(root_weights).sum() - log_det(lower), times, precision)
