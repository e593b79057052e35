"""The laws of single quantities: Student t, a mixture of those, or draws."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy import special

from bayeslm.conjugate.student import inflate, per_df, t_cdf, t_pdf, variance_factor
from bayeslm.numerics.linalg import Array

Columns: TypeAlias = dict[str, Array]


class Marginals(Protocol):
    """A law for each entry of an array."""

    @property
    def estimate(self) -> Array:
        """The mean, or the centre of a t that has none."""

    @property
    def variance(self) -> Array:
        """The squared scale of a t, and else the variance with each t at its squared scale."""

    def describe(self, prob: float) -> Columns:
        """``estimate``, ``se``, ``sd``, and the equal-tailed interval ``lower`` to ``upper``."""

    def prob_positive(self) -> Array:
        """The probability of lying above zero."""

    def pdf(self, x: float) -> Array:
        """The density, leaving out any mass that lies on one point."""


class StudentT(NamedTuple):
    """Student t laws; ``df`` broadcasts against the others."""

    estimate: Array
    se: Array
    df: Array

    @property
    def variance(self) -> Array:
        """See :class:`Marginals`."""
        return np.asarray(self.se**2)

    def describe(self, prob: float) -> Columns:
        """See :class:`Marginals`, and thm-t-interval."""
        half = self.se * per_df(lambda df: -special.stdtrit(df, (1 - prob) / 2), self.df)
        return {
            "estimate": self.estimate,
            "se": self.se,
            "sd": inflate(self.se, np.sqrt(variance_factor(self.df))),
            "lower": self.estimate - half,
            "upper": self.estimate + half,
        }

    def prob_positive(self) -> Array:
        """See :class:`Marginals`."""
        with np.errstate(divide="ignore", over="ignore"):  # an exact fit has no spread
            t = self.estimate / np.where(self.estimate == 0, 1.0, self.se)
        return t_cdf(t, self.df)

    def pdf(self, x: float) -> Array:
        """See :class:`Marginals`."""
        return t_pdf((x - self.estimate) / self.se, self.df) / self.se


class StudentMixture(NamedTuple):
    """Mixtures of t laws along the last axis. Components of scale zero share one point."""

    centre: Array
    scale: Array
    df: Array  # infinite for normal components
    weight: Array
    #: If the components sample a family whose scales have no limit, the weight beside the
    #: heaviest's up to which one counts as light.
    unbounded: float = 0.0
    exact: tuple[Array, Array] | None = None  # the mean and sd, if the components are a sample

    @property
    def estimate(self) -> Array:
        """See :class:`Marginals`."""
        return self.exact[0] if self.exact else np.vecdot(self.centre, self.weight)

    @property
    def variance(self) -> Array:
        """See :class:`Marginals`."""
        apart = self.centre - np.vecdot(self.centre, self.weight)[..., None]
        return np.asarray(np.vecdot(apart**2 + self.scale**2, self.weight))

    def sd(self) -> Array:
        """The standard deviation (thm-averaged-moments)."""
        if self.exact:
            return self.exact[1]
        within = inflate(self.scale**2 * self.weight, variance_factor(self.df))
        between = np.vecdot((self.centre - self.estimate[..., None]) ** 2, self.weight)
        sd = np.sqrt(between + within.sum(-1))
        if not self.unbounded:
            return np.asarray(sd)
        # If light components supply much of the variance, more would only add to it.
        share = np.maximum(0.05, 10 * self.weight.max(-1))
        lone = within.max(-1) > share * within.sum(-1)
        light = self.weight < self.unbounded * self.weight.max(-1, keepdims=True)
        return np.where(lone | (np.vecdot(within, light) > 0.05 * within.sum(-1)), np.inf, sd)

    def describe(self, prob: float) -> Columns:
        """See :class:`Marginals`. ``se`` is the sd or, failing that, the interval's scale."""
        sd = self.sd()
        lower, upper = self.quantile((1 - prob) / 2), self.quantile((1 + prob) / 2)
        heaviest = np.asarray(np.atleast_1d(self.df).min(-1))
        half = per_df(lambda df: special.stdtrit(df, (1 + prob) / 2), heaviest)
        se = np.where(np.isfinite(sd), sd, (upper - lower) / 2 / half)
        return {"estimate": self.estimate, "se": se, "sd": sd, "lower": lower, "upper": upper}

    def prob_positive(self) -> Array:
        """See :class:`Marginals`."""
        scale, weight = self._smooth()
        above = np.vecdot(t_cdf(self.centre / scale, self.df), weight)
        return np.asarray(above + np.vecdot(self.weight - weight, self.centre > 0))

    def pdf(self, x: float) -> Array:
        """See :class:`Marginals`."""
        scale, weight = self._smooth()
        return np.asarray(np.vecdot(t_pdf((x - self.centre) / scale, self.df) / scale, weight))

    def quantile(self, level: float) -> Array:
        """The point with ``level`` of the probability below it."""
        shape = self.estimate.shape
        scale, weight = self._smooth()
        df = np.atleast_1d(self.df)
        height = weight / scale * per_df(lambda df: t_pdf(np.zeros(()), df), df)
        centre, scale, weight, height = (
            a.reshape(-1, a.shape[-1])
            for a in np.broadcast_arrays(self.centre, scale, weight, height)
        )
        dfs = np.broadcast_to(self.df, (*shape, df.shape[-1])).reshape(-1, df.shape[-1])
        shared = (self.df == self.df.flat[:1]).all()

        def smooth_part(x: Array, which: Array) -> tuple[Array, Array, Array]:
            widths, df = scale[which], dfs[:1] if shared else dfs[which]
            z = (x[:, None] - centre[which]) / widths
            cdf, df = t_cdf(z, df), np.minimum(df, 1e15)  # which is normal to rounding
            density = height[which] * np.exp(np.log1p(z * z / df) * (-0.5 - df / 2))
            total, slopes = density.sum(-1), z * (-1 - df) / ((df + z * z) * widths)
            share = density / np.where(total > 0, total, 1.0)[:, None]
            return np.vecdot(cdf, weight[which]), total, np.vecdot(share, slopes)

        mean = np.vecdot(self.centre, self.weight)
        width = np.sqrt(
            np.vecdot((self.centre - mean[..., None]) ** 2 + self.scale**2, self.weight)
        )
        with np.errstate(divide="ignore"):  # normal components have no limit to their df
            usual = (
                df[..., 0] if df.shape[-1] == 1 else np.asarray(1 / np.vecdot(1 / df, self.weight))
            )
        start = np.ravel(mean + width * per_df(lambda df: special.stdtrit(df, level), usual))
        target, point = np.full(len(start), level), np.full(len(start), np.nan)
        if (mass := 1 - weight.sum(-1)).max(initial=0) > 1e-12:
            place = np.where(self.scale == 0, self.centre, -np.inf).max(-1).ravel()
            with np.errstate(invalid="ignore"):  # an entry with no such point has it at -inf
                below = smooth_part(place, np.arange(len(place)))[0]
            target = np.where(level > below, level - mass, level)
            point = np.where((below <= level) & (level <= below + mass), place, np.nan)
        # Where the components all but coincide, as with many rows, the start is the answer.
        if self.df.shape[-1:] in ((), (1,)):
            with np.errstate(divide="ignore", invalid="ignore"):
                apart = np.vecdot((self.centre - mean[..., None]) ** 2, self.weight) / width**2
                unlike = 1 - apart - (np.vecdot(self.scale, self.weight) / width) ** 2
                error = (
                    apart**1.5
                    + apart / np.atleast_1d(self.df)[..., 0]
                    + (apart * abs(unlike)) ** 0.5
                    + unlike
                )
            point = np.where(np.isnan(point) & (error.ravel() < 1e-8), start, point)
        start[~np.isnan(point)] = np.nan
        found = invert_cdf(smooth_part, target, start, np.ravel(width), min(level, 1 - level))
        return np.where(np.isnan(point), found, point).reshape(shape)

    def _smooth(self) -> tuple[Array, Array]:
        """The scales and weights of the continuous part."""
        point = self.scale == 0
        return np.where(point, 1.0, self.scale), self.weight * ~point


def invert_cdf(
    law: Callable[[Array, Array], tuple[Array, Array, Array]],
    target: Array,
    start: Array,
    width: Array,
    tail: float,
) -> Array:
    """Where each distribution function reaches its ``target``; NaN where ``start`` is.

    ``law(x, which)`` gives the functions, densities and log densities' slopes of the entries
    ``which``. This is Halley's method, within a bracket that it bisects if a step would leave.
    """
    x = start.copy()
    low, high = np.full(len(x), -np.inf), np.full(len(x), np.inf)
    todo = np.flatnonzero(np.isfinite(x))
    for step in range(200):
        if not len(todo):
            break
        now = x[todo]
        probability, density, slope = law(now, todo)
        gap = probability - target[todo]
        low[todo] = np.where(gap < 0, now, low[todo])
        high[todo] = np.where(gap < 0, high[todo], now)
        reach = width[todo] * 2.0**step
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            newton = gap / density
            # Far from the answer the slope says little, so its say is limited.
            bend = np.fmin(np.fmax(newton * slope / 2, -0.5), 0.5)
            new = now - (newton / (1 - bend)).clip(-reach, reach)
            inside = (low[todo] <= new) & (new <= high[todo])
            x[todo] = np.where(inside, new, np.where(gap == 0, now, (low[todo] + high[todo]) / 2))
        # A step cubes the error, so this leaves about 1e-11.
        todo = todo[~inside & (gap != 0) | (abs(gap) > 2e-4 * tail)]
    return x


class Sampled(NamedTuple):
    """Draws along the last axis."""

    values: Array

    @property
    def estimate(self) -> Array:
        """See :class:`Marginals`."""
        return np.asarray(self.values.mean(-1))

    @property
    def variance(self) -> Array:
        """See :class:`Marginals`."""
        return np.asarray(self.values.var(-1, ddof=1))

    def describe(self, prob: float) -> Columns:
        """See :class:`Marginals`. ``se`` is the sd."""
        lower, upper = np.quantile(self.values, [(1 - prob) / 2, (1 + prob) / 2], axis=-1)
        sd = self.values.std(-1, ddof=1)
        return {
            "estimate": self.estimate,
            "se": sd,
            "sd": sd.copy(),
            "lower": lower,
            "upper": upper,
        }

    def prob_positive(self) -> Array:
        """See :class:`Marginals`."""
        return np.asarray((self.values > 0).mean(-1))

    def pdf(self, x: float) -> Array:
        """A normal kernel estimate, of Scott's bandwidth."""
        width = self.values.std(-1, keepdims=True) * self.values.shape[-1] ** -0.2
        return np.asarray(StudentT(self.values, width, np.asarray(np.inf)).pdf(x).mean(-1))
