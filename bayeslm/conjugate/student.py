"""Student's t law in one dimension (thm-t-density, thm-t-moments)."""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayeslm.numerics.linalg import EPS, Array
from bayeslm.numerics.threads import BLOCK, blocks, in_threads

_LEAST_DF = 20  # for which a series about the normal reaches full precision


def t_cdf(t: Array, df: Array) -> Array:
    """The distribution function, on several threads if there are many values."""
    if np.isinf(df).all():
        return np.asarray(special.ndtr(t))
    if t.size < 2000:
        return np.asarray(special.stdtr(df, t))
    values = t.ravel()
    dfs = df.ravel()[:1] if df.min() == df.max() else np.broadcast_to(df, t.shape).ravel()
    parts = in_threads(
        lambda part: _by_series(values[part], dfs if dfs.size == 1 else dfs[part]),
        blocks(t.size, BLOCK),
    )
    return np.concatenate(parts).reshape(t.shape)


def _by_series(t: Array, df: Array) -> Array:
    """The same, as good as SciPy's and several times as quick, except far out in the tails."""
    with np.errstate(all="ignore"):
        u = np.log1p(t * t / df)
        beyond = ~((u < 1.5) & (df > 0) & (df < 1e100))
        u[beyond] = 0.0
        steps = int(np.ceil((_LEAST_DF - df.min(where=df > 0, initial=_LEAST_DF)) / 2))
        tails, constant = _tails(u, df / 2 + steps)
        if steps:
            # Each step down in a adds a term to the incomplete beta function I_x(a, 1/2).
            x, terms = np.exp(-u), np.zeros(t.shape)
            for i in reversed(range(steps)):
                constant /= df / 2 + i + 0.5
                terms *= x
                terms += constant
                constant *= df / 2 + i
            tails += terms * np.exp(-df / 2 * u) * np.sqrt(-np.expm1(-u))
    cdf = np.where(t > 0, 1 - tails / 2, tails / 2)
    cdf[beyond] = special.stdtr(np.broadcast_to(df, t.shape)[beyond], t[beyond])
    return cdf


def _tails(u: Array, a: Array) -> tuple[Array, Array]:
    """Both tails of a t with ``2a`` degrees of freedom, and ``1 / B(a, 1/2)``.

    Their edge is where ``log(1 + t**2 / 2a) = u``. They are the integral from there up of
    ``exp(-rate s) g(s) / sqrt(s) / B(a, 1/2)``. Each power of ``s`` in the series of ``g`` is
    integrated by parts down to the zeroth, which gives a normal tail.
    """
    rate = a - 0.25
    # The terms shrink by about this factor with each power, so a few often do.
    shrink = max(u.max(), 9 / rate.min(where=rate > 9, initial=9e3)) / (2 * np.pi)
    degree = min(int(np.log(EPS) / np.log(shrink)) + 1, len(_SERIES) - 1)
    carried, total = np.zeros(a.shape), np.zeros(u.shape)
    for j in range(degree, 0, -1):
        carried += _SERIES[j]
        total *= u
        total += carried
        carried *= j - 0.5
        carried /= rate
    constant = np.sqrt(rate / np.pi) / (1 + carried)
    total *= constant / rate * np.sqrt(u) * np.exp(-rate * u)
    return special.erfc(np.sqrt(rate * u)) + total, constant


def _series(degree: int) -> Array:
    """Taylor's coefficients of ``g(s) = sqrt(s/2 / sinh(s/2))``, from those of ``s g'/g``."""
    even = np.arange(2, degree + 1, 2)
    slope = np.zeros(degree + 1)
    slope[even] = (-1) ** (even // 2) * special.zeta(even) / (2 * np.pi) ** even
    g = np.ones(degree + 1)
    for n in range(1, degree + 1):
        g[n] = slope[n:0:-1] @ g[:n] / n
    return g


_SERIES = _series(24)


def t_pdf(t: Array, df: Array) -> Array:
    """The density."""
    df = np.minimum(df, 1e15)  # which is normal to rounding
    constant = log_gamma_ratio(df / 2, 0.5) - np.log(df * np.pi) / 2
    return np.asarray(np.exp(constant - (df + 1) / 2 * np.log1p(t * t / df)))


def per_df(function: Callable[[Array], Array], df: Array) -> Array:
    """A costly function of ``df``, worked out once for each distinct value."""
    if df.size == 1:
        return function(df)
    values, which = np.unique(df, return_inverse=True)
    return function(values)[which].reshape(df.shape)


def variance_factor(df: Array) -> Array:
    """The variance over the squared scale: infinite for df <= 2, and NaN for df <= 1."""
    finite = df > 2
    factor = 1 / (1 - 2 / np.where(finite, df, 3.0))
    return np.where(finite, factor, np.where(df > 1, np.inf, np.nan))


def inflate(scale: Array, factor: Array) -> Array:
    """``scale * factor``, where a scale of zero stays zero even for an infinite factor."""
    if np.isfinite(factor).all():
        return np.asarray(scale * factor)
    return scale * np.where(scale == 0, 0.0, factor)


def log_gamma_ratio(a: Array | float, step: float) -> Array:
    """``log Gamma(a + step) - log Gamma(a)``, which keeps its digits for huge ``a``."""
    return np.asarray(special.gammaln(step) - special.betaln(a, step))
