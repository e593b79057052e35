"""The triangle from rounded cross-products, with a verdict on its accuracy.

Cross-products lose few digits if the columns are far from parallel, so the rows are
first moved to such a basis: columns are centred when there is an intercept, and the
responses are replaced by their residuals from a pilot fit. If predictors are still
strongly correlated, a further pass mixes them to be nearly orthonormal.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from bayeslm.numerics import error_free
from bayeslm.numerics.dependence import dependence
from bayeslm.numerics.gram import Gram
from bayeslm.numerics.linalg import EPS, Array, diagonal, factor, log_det, squares
from bayeslm.numerics.sweep import Centres, find_centres, products, shifted, sweep
from bayeslm.numerics.threads import rows_per_block
from bayeslm.numerics.triangle import Triangle

# The relative error that a result may be estimated to have.
TOLERANCE = 1e-12

# The rows' cross-products for a given ``pilot``, ``mix`` and ``x_cross``; see ``products``.
Pass: TypeAlias = Callable[[Array, Array | None, Array | None], Array]


class Attempt(NamedTuple):
    """A triangle, where it is safe to use, and what it was made from."""

    triangle: Triangle
    safe: Array
    centres: Centres
    pilot: Array
    mix: Array | None
    upper: Array  # the Cholesky triangle in the basis of those three

    def gram(self) -> Gram:
        """The cross-products of the original rows, the basis undone exactly."""
        p, q = self.pilot.shape
        rows = self.upper.copy()
        if self.mix is not None:
            rows[:, :p] = np.linalg.solve(self.mix.T, rows[:, :p].T).T
        undo = np.eye(p + q + 1, p + q)
        undo[:p, p:] = self.pilot
        undo[-1] = np.append(self.centres.x, self.centres.y)
        ones = rows[:, [self.centres.intercept or 0]]
        return Gram.of_terms(error_free.product(np.hstack([rows, ones]), undo))


def solve_rounded(X: Array, Y: Array, root_weights: Array | None, extra: Array | None) -> Attempt:
    """Try up to three passes over the rows ``[X, Y]`` times ``root_weights``, and ``extra``."""
    n, p = X.shape[-2:]
    if root_weights is None and _shared(X) and (extra is None or _shared(extra)):
        X = X[:1]  # which is then centred and multiplied only once
        extra = None if extra is None else extra[:1]
    pass_over_rows, centres, pilot, x_cross = _start(X, Y, root_weights, extra)
    most = most_inflation(n, p + Y.shape[-1])
    mix = None
    dependent = np.zeros((*Y.shape[:-2], p + Y.shape[-1]), bool)
    for last in (False, False, True):
        cross = pass_over_rows(pilot, mix, x_cross)
        cholesky = factor(cross)
        sizes = diagonal(cross)
        inflation = cholesky.inflation(sizes)
        root = cholesky.whitener[..., :p, :p]
        if mix is None:
            x_sizes = sizes[..., :p]
            x_inflation = inflation
        else:
            root = mix @ root
        change = root @ cholesky.upper[..., :p, p:]
        stable = inflation <= most
        if last or stable.all():
            break
        if mix is None:
            x_inflation = cholesky.inflation(x_sizes)
            # With many columns, further passes would make a refusal far slower than a fit.
            if X.ndim == 2 and p > 40:
                dependent[:p] = dependence(cholesky, sizes, centres, X, root_weights, extra)
        # No further pass helps where there is a NaN, or predictors are near collinear.
        if dependent.any() or (stable | np.isnan(inflation) | (x_inflation > 1e12)).all():
            break
        pilot = pilot + change
        x_cross = cross[..., :p, :p]
        if (x_inflation > most / 2).any():
            mix = root
            x_cross = None

    coef = pilot + change
    log_det_root = log_det(root)
    noise_root = cholesky.upper[..., p:, p:].mT
    residual = np.sqrt(squares(noise_root))[..., None, :]
    # The rows were rounded before they were multiplied. In standard errors, this is
    # how far a coefficient moves for the residuals' rounding, and for the predictors'.
    y_error = np.sqrt(x_sizes[..., None, :]) @ abs(coef) / residual * EPS
    x_error = (EPS * x_inflation**0.5)[..., None, None]
    if centres.intercept is not None:
        _unshift(coef, root, centres, pilot, change, residual)

    count = n if root_weights is None else np.count_nonzero(root_weights, axis=-1)[..., None, None]
    of_noise = _tolerance(X) * count**0.5
    of_coef = of_noise * abs(coef) / (np.sqrt(squares(root))[..., None] * residual)
    # A coefficient near zero is judged against the noise and not against itself.
    accurate = y_error <= of_coef.clip(of_noise / 10, of_noise)
    # Repeated values, such as years, repeat their rounding, which then fails to average out.
    accurate &= x_error <= np.maximum(of_coef / (1 + count**0.5 / 16), of_noise / 1000)
    safe = stable & accurate.all((-2, -1))

    triangle = Triangle(
        coef, root, noise_root, log_det_root, np.zeros_like(dependent[..., p:]), dependent
    )
    return Attempt(triangle, safe, centres, pilot, mix, cholesky.upper)


def most_inflation(n: int, k: int) -> float:
    """The largest variance inflation that the cross-products of ``n`` by ``k`` numbers can bear.

    It multiplies the error of a block's sums. OpenBLAS keeps that to about ten roundings,
    but a BLAS that adds in order lets it grow as the root of the block's length.
    """
    roundings = max(16, math.sqrt(min(n, rows_per_block(n, k))))
    return TOLERANCE / (roundings * EPS)


def _shared(a: Array) -> bool:
    """Whether the cells of a batch all have the very same matrix."""
    return a.ndim == 3 and a.strides[0] == 0


def _tolerance(X: Array) -> float:
    """What to ask of rounded rows, given what exact cross-products would cost instead."""
    if X.ndim == 2 and X.size < 256:
        # Under a millisecond, for up to a digit more on NIST's Norris, Pontius and Longley.
        return TOLERANCE / 50
    n, p = X.shape[-2:]
    if p > 100:
        # Seconds to minutes, and only what Householder's QR would also lose is at stake.
        return TOLERANCE * 100 * max(1.0, float(p / n))
    return TOLERANCE


def _start(
    X: Array, Y: Array, root_weights: Array | None, extra: Array | None
) -> tuple[Pass, Centres, Array, Array | None]:
    """A way to pass over the rows, their centres, a pilot fit, and ``x_cross`` if known."""
    n, p = X.shape[-2:]
    stride = n // max(3 * p, 500)
    if stride < 4:
        centres = find_centres(X, Y, root_weights)
        x, y = shifted(X, Y, root_weights, extra, centres)
        cross = products(x, y)
        return partial(products, x, y), centres, _fit(cross, p), cross[..., :p, :p]

    # With many rows, an evenly spaced sample will do, and the prior in proportion.
    sample = (
        X[..., ::stride, :].astype(float),
        Y[..., ::stride, :],
        None if root_weights is None else root_weights[..., ::stride],
    )
    centres = find_centres(*sample)
    x, y = shifted(*sample, None if extra is None else extra / np.sqrt(stride), centres)
    centres = centres._replace(unconfirmed=centres.intercept is not None, finite=False)
    pilot = _fit(products(x, y), p)
    return partial(sweep, X, Y, root_weights, extra, centres), centres, pilot, None


def _fit(cross: Array, p: int) -> Array:
    """The coefficients of the last columns on the first ``p``."""
    upper, whitener = factor(cross)
    return whitener[..., :p, :p] @ upper[..., :p, p:]


def _unshift(
    coef: Array, root: Array, centres: Centres, pilot: Array, change: Array, residual: Array
) -> None:
    """Move the intercept's rows of ``coef`` and ``root``, in place, from the centres to zero."""
    j = centres.intercept or 0
    intercept = coef[..., j : j + 1, :]
    intercept_root = root[..., j : j + 1, :]
    intercept_root -= centres.x @ root
    move = centres.y - centres.x @ coef
    # The move is a difference of large numbers. Its rounding must be small beside the
    # intercept or beside the noise.
    needed = abs(centres.x) @ abs(coef) * (8 * EPS / TOLERANCE)
    noise = np.sqrt(squares(intercept_root))[..., None] * residual
    if not (needed <= np.maximum(abs(move + intercept), noise / 10)).all():
        move = error_free.subtract_products(centres.y, centres.x.mT, pilot)
        intercept -= centres.x @ change
    intercept += move
