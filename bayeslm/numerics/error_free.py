"""Matrix products without rounding, from ordinary BLAS calls.

A number is written as a sum of *digits*: floats that each hold 20 bits at a fixed
place. Two digits multiply to 40 bits, which leaves a float64 room to add thousands
of such products exactly, in any order and on any processor.

Digits lie along a new first axis, so ``digits.sum(0)`` is the value. With the
leading place ``top``, digit ``i`` is a multiple of ``2**(top - 20 * (i + 1))``.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bayeslm.numerics.linalg import Array

BITS = 20
# 80 bits hold whole every float64 within a factor 2**26 of its column's largest.
PLACES = 4
# The longest inner product of digits that is sure to stay within 53 bits.
LONGEST = 2**12
# The power of two given to zero, below that of any float.
NOTHING = -2000


def exponent(largest: Array) -> Array:
    """Powers ``e`` with ``largest / 2**e < 1/2``."""
    return np.where(largest > 0, np.frexp(largest)[1] + 1, NOTHING)


def split(terms: Array, places: int = PLACES, top: int = 0) -> Array:
    """The digits of ``terms.sum(0)``, for terms below ``2**(top - 1)`` in size."""
    rest = terms.copy()
    part = np.empty(terms.shape)
    digits = np.empty((places, *terms.shape[1:]))
    # A single term needs no sum and no carry, which saves a fifth of an exact fit.
    single = len(terms) == 1
    for i, rounder in enumerate(_rounders(places, top)):
        if single:
            part = digits[i : i + 1]
        np.add(rest, rounder, out=part)
        part -= rounder
        rest -= part
        if not single:
            part.sum(0, out=digits[i])
    return digits if single else carry(digits, top)


def carry(digits: Array, top: int) -> Array:
    """Pass each digit's overflow to the place before it, in place."""
    rounder = _rounders(len(digits) - 1, top).reshape(-1, *[1] * (digits.ndim - 1))
    # Counts fill few places, and 53 bits reach only two places up.
    used = np.flatnonzero(digits.any(tuple(range(1, digits.ndim))))
    start, stop = (max(used[0] - 2, 0), used[-1]) if used.size else (0, 0)
    lower, upper, rounder = digits[start + 1 : stop + 1], digits[start:stop], rounder[start:stop]
    for _ in range(2):
        over = lower + rounder
        over -= rounder
        lower -= over
        upper += over
    return digits


def multiply(a: Sequence[Array], b: Array, top: int = 0) -> Array:
    """The digits of ``a @ b``, with leading place ``top + 20``.

    The digits ``a``, which may be sparse matrices, have leading place ``top``, and ``b`` have 0.
    """
    batch = np.broadcast_shapes(a[0].shape[:-2], b.shape[1:-2])
    out = np.zeros((len(a) + len(b) + 1, *batch, a[0].shape[-2], b.shape[-1]))
    for i, digit in enumerate(a, start=2):
        # Many places are empty, and skipping them saves a fifth of a wide exact fit.
        if digit.size if sparse.issparse(digit) else digit.any():
            for j, other in enumerate(b):
                out[i + j] += digit @ other
    return carry(out, top + BITS)


def product(a: Array, b: Array) -> Array:
    """Terms that sum to ``a @ b``, to about 2**-80 of each column of ``|a| @ |b|``."""
    inner = exponent(abs(a).max(-2, keepdims=True))
    b = np.ldexp(b, inner.mT)
    outer = exponent(abs(b).max(-2, keepdims=True))
    digits = multiply(list(split(np.ldexp(a, -inner)[None])), split(np.ldexp(b, -outer)[None]))
    terms: Array = np.ldexp(digits, outer)
    return terms


def times(a: Array, b: Array) -> Array:
    """Two terms that sum exactly to ``a * b``, entry by entry (Dekker's product)."""
    a1, a2 = _halves(a)
    b1, b2 = _halves(b)
    rounded = a * b
    return np.array([rounded, ((a1 * b1 - rounded) + a1 * b2 + a2 * b1) + a2 * b2])


def subtract_products(start: Array, a: Array, b: Array) -> Array:
    """``start - (a * b).sum(-2)``, as if worked in twice the precision."""
    rounded, error = times(a, b)
    terms = np.concatenate([start, -rounded], axis=-2)
    # Rounded to a common place, the terms add exactly; what is left of them is tiny.
    rounder = 4 * abs(terms).sum(-2, keepdims=True)
    high = (terms + rounder) - rounder
    low = (terms - high).sum(-2, keepdims=True) - error.sum(-2, keepdims=True)
    difference: Array = high.sum(-2, keepdims=True) + low
    return difference


def _halves(a: Array) -> tuple[Array, Array]:
    stretched = a * (2.0**27 + 1)
    high = stretched - (stretched - a)
    return high, a - high


def _rounders(places: int, top: int) -> Array:
    """For each place, the number whose addition rounds a float to that place."""
    return 1.5 * 2.0 ** (52 + top - BITS * np.arange(1, places + 1))
