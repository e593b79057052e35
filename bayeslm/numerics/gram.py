"""Cross-products held exactly, so that pieces of data merge without loss."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayeslm.limits import check_entries
from bayeslm.numerics import error_free
from bayeslm.numerics.linalg import Array, multiplier
from bayeslm.numerics.threads import BLOCK, SUBTOTALS, blocks, in_threads, sum_over_blocks

TOP = 2 * error_free.BITS  # room for 2**40 rows
# Rows that are themselves exact products are longer than a float, and get a place more.
PLACES = 2 * (error_free.PLACES + 1) + 2
_STRIDE = 2**16  # above any number of columns


class NotFiniteError(ValueError):
    """The rows hold a NaN or an infinity."""


def check_pairs(count: float) -> None:
    """Refuse the exact products of this many pairs of columns, if they are too many."""
    # Twelve digits each, and their working copies.
    check_entries(120.0 * count, "the exact cross-products", "use fewer terms or groups")


def pair_keys(i: Array, j: Array) -> Array:
    """One number for each pair of columns, in either order."""
    return np.asarray(np.minimum(i, j).astype(np.int64) * _STRIDE + np.maximum(i, j))


@dataclass(frozen=True)
class Gram:
    """``A'A`` for rows ``A``, with column j in units of ``2**exponent[j]``.

    Rounding ``A'A`` to float64 is what squares the condition number. These digits
    are not rounded, so nothing is lost when they are later subtracted. A pair of columns
    that is not among the ``keys`` has the product zero, as two levels of a factor do.
    """

    keys: Array  # (pairs,)
    digits: Array  # (places, ..., pairs)
    exponent: Array  # (..., k)

    @classmethod
    def of(cls, X: Array, Y: Array, root_weights: Array | None = None) -> "Gram":
        """The cross-products of ``[X, Y]`` (..., n, k), rows times ``root_weights``."""
        n, p = X.shape[-2:]
        k = p + Y.shape[-1]
        check_pairs(k * k // 2)
        step = min(max(BLOCK // (2 * k), 8 * k), error_free.LONGEST)

        def columns(rows: slice) -> Array:
            # Rows run along the last axis, which keeps NumPy's inner loops long.
            pair = [X[..., rows, :].mT, Y[..., rows, :].mT]
            out = np.empty((*X.shape[:-2], k, pair[0].shape[-1]))
            np.concatenate(pair, axis=-2, out=out)
            if root_weights is not None:  # a row of weight zero may hold NaN
                np.copyto(out, 0.0, where=root_weights[..., None, rows] == 0)
            return out

        def largest(rows: slice) -> Array:
            size = abs(columns(rows))
            if root_weights is not None:
                size *= root_weights[..., None, rows]
            return np.asarray(size.max(-1, initial=0.0))

        size = np.max(in_threads(largest, blocks(n, step)), axis=0)
        if not np.isfinite(size).all():
            raise NotFiniteError("the rows hold a NaN or an infinity")
        power = error_free.exponent(size)

        def cross(rows: slice) -> Array:
            scaled = np.ldexp(columns(rows), np.where(size > 0, -power, 0)[..., None])
            if root_weights is None:
                return _cross(scaled[None])
            return _cross(error_free.times(scaled, root_weights[..., None, rows]))

        # Each subtotal of many columns takes hundreds of megabytes, and more while it grows.
        subtotals = min(math.ceil(2**21 / k**2), SUBTOTALS)
        return cls.full(error_free.carry(sum_over_blocks(cross, n, step, subtotals), TOP), power)

    @classmethod
    def of_terms(cls, terms: Array) -> "Gram":
        """The cross-products of a few rows, given as the exact sum ``terms.sum(0)``."""
        power = error_free.exponent(abs(terms).max((0, -2), initial=0.0)) + 1
        return cls.full(_cross(np.ldexp(terms, -power[..., None, :]).mT), power)

    @classmethod
    def full(cls, digits: Array, exponent: Array) -> "Gram":
        """From the digits of every pair, in the order of the upper triangle's rows."""
        return cls(pair_keys(*_upper(exponent.shape[-1])), digits, exponent)

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """The two columns of each key."""
        return np.divmod(self.keys, _STRIDE)

    @cached_property
    def rounded(self) -> Array:
        """``A'A`` (..., k, k), still in the columns' units."""
        return self._square(self.digits.sum(0))

    def __add__(self, other: "Gram") -> "Gram":
        power = np.maximum(self.exponent, other.exponent)
        keys, mine, theirs = self.keys, self.at(power).digits, other.at(power).digits
        if np.array_equal(keys, other.keys):
            return Gram(keys, error_free.carry(mine + theirs, TOP), power)
        keys, places = np.unique(np.append(keys, other.keys), return_inverse=True)
        check_pairs(len(keys))
        digits = np.zeros((*mine.shape[:-1], len(keys)))
        digits[..., places[: len(self.keys)]] = mine
        digits[..., places[len(self.keys) :]] += theirs
        return Gram(keys, error_free.carry(digits, TOP), power)

    def columns(self, which: Array) -> "Gram":
        """The cross-products of some columns; -1 stands for a column of zeros."""
        place = np.full(self.exponent.shape[-1] + 1, -1)
        place[which] = np.arange(len(which))
        i, j = (place[each] for each in self.pairs)
        kept = (i >= 0) & (j >= 0)
        power = np.where(which < 0, error_free.NOTHING, self.exponent[..., which])
        return Gram(pair_keys(i, j)[kept], self.digits.compress(kept, -1), power)

    def cells(self, which: Array) -> "Gram":
        """Some cells of a batch; -1 stands for a cell with no rows."""
        present = (which >= 0)[:, None]
        power = np.where(present, self.exponent[which], error_free.NOTHING)
        return Gram(self.keys, self.digits[:, which] * present, power)

    def reshaped(self, batch: tuple[int, ...]) -> "Gram":
        """The same cells, as a batch of this shape."""
        digits = self.digits.reshape(PLACES, *batch, len(self.keys))
        return Gram(self.keys, digits, self.exponent.reshape(*batch, self.exponent.shape[-1]))

    def at(self, power: Array) -> "Gram":
        """The same in the coarser units ``2**power``."""
        change = np.where(self.exponent == error_free.NOTHING, 0, self.exponent - power)
        if not change.any():  # as for most chunks of a stream
            return Gram(self.keys, self.digits, power)
        i, j = self.pairs
        shift = change[..., i] + change[..., j]
        # Often the largest value has grown in only one column of many.
        moved = shift.any(tuple(range(shift.ndim - 1)))
        digits = self.digits.copy()
        scaled = np.ldexp(digits[..., moved], shift[..., moved])
        digits[..., moved] = error_free.split(scaled, PLACES, TOP)
        return Gram(self.keys, digits, power)

    def in_basis(self, basis: Array) -> Array:
        """``T'(A'A)T``, rounded once, for the triangle ``T`` that ``basis`` is cut to, in place.

        Its columns keep 80 bits. The work grows with those that differ from the identity's.
        """
        moved = moved_columns(basis)
        whole = self.rounded.copy()
        if not len(moved):
            return whole
        columns = basis[..., moved]
        power = error_free.exponent(abs(columns).max(-2, keepdims=True))
        digits = error_free.split(np.ldexp(columns, -power)[None])
        basis[..., moved] = np.ldexp(digits.sum(0), power)
        among = np.zeros((*basis.shape[:-2], len(moved), len(moved)))
        matrices = self._matrices

        def fill(some: slice) -> None:
            half = error_free.multiply(matrices, digits[..., some], TOP)
            beside = np.ldexp(half.sum(0), power[..., some])
            whole[..., moved[some]] = beside
            whole[..., moved[some], :] = beside.mT
            upto = slice(some.stop)
            both = error_free.multiply(list(half.mT), digits[..., upto], TOP + error_free.BITS)
            rows = both.sum(0)
            among[..., some, upto] = rows
            among[..., upto, some] = rows.mT

        # A few columns at a time, since the digits of a product take 20 times its room.
        in_threads(fill, blocks(len(moved), 128))
        whole[..., moved[:, None], moved] = np.ldexp(among, power + power.mT)
        return whole

    @cached_property
    def _matrices(self) -> list[Array]:
        """Each place's digits as a matrix, sparse if few pairs have a product."""
        k = self.exponent.shape[-1]
        if self.exponent.ndim > 1 or len(self.keys) > k * k / 4:
            return list(self._square(self.digits))
        i, j = self.pairs
        halves = (sparse.csr_array((d / (1 + (i == j)), (i, j)), (k, k)) for d in self.digits)
        return [half + half.T for half in halves]

    def _square(self, values: Array) -> Array:
        """Symmetric matrices, from a value (..., pairs) for each key."""
        k, (i, j) = self.exponent.shape[-1], self.pairs
        out = np.zeros((*values.shape[:-1], k, k))
        out[..., i, j] = out[..., j, i] = values
        return out


def moved_columns(basis: Array) -> Array:
    """The columns in which any of the matrices (..., k, k) differs from the identity."""
    differs = basis != np.eye(basis.shape[-1], dtype=bool)
    return np.flatnonzero(differs.any(tuple(range(basis.ndim - 1))))


def _upper(k: int) -> tuple[Array, ...]:
    return np.tri(k, dtype=bool).T.nonzero()


def _cross(terms: Array) -> Array:
    """The digits of the upper triangle of ``CC'``, for ``C = terms.sum(0)`` (..., k, n) < 1/2."""
    *batch, k, _ = terms.shape[1:]
    # Counts and dummies fill only the first place, and then cost a sixteenth.
    # So each place keeps only the columns that use it, unless most do.
    parts: list[tuple[int, Array | None, Array]] = []
    for place, digit in enumerate(error_free.split(terms, error_free.PLACES + (len(terms) > 1))):
        used = np.flatnonzero(digit.any((*range(len(batch)), -1)))
        if len(used) > k / 2:
            parts.append((place, None, digit))
        elif len(used):
            parts.append((place, used, digit[..., used, :]))
    # Each pair is added once, and a place's square at half; the transpose is the rest.
    out = np.zeros((PLACES, *batch, k, k))
    for (i, rows, a), (j, columns, b) in itertools.combinations_with_replacement(parts, 2):
        pair = multiplier(a)(a, b.mT)
        if rows is not None and columns is not None:
            rows = rows[:, None]
        where = (slice(None) if each is None else each for each in (rows, columns))
        out[i + j + 3][(..., *where)] += pair / 2 if i == j else pair
    first, second = _upper(k)
    flat = out.reshape(PLACES, *batch, k * k)
    return error_free.carry(
        flat.take(first * k + second, -1) + flat.take(second * k + first, -1), TOP
    )
