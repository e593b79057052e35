"""The triangle from exact cross-products: right however the columns are scaled.

Cholesky's triangle of rounded cross-products is poor when columns are nearly
parallel, but it does point to a basis in which they are less so. Re-expressing the
exact cross-products in that basis and factoring again re-orthogonalises the columns
and refines the residuals at once. Each round gains up to seven digits.
"""

from typing import NamedTuple

import numpy as np

from bayeslm.numerics import error_free
from bayeslm.numerics.gram import Gram, moved_columns
from bayeslm.numerics.linalg import EPS, Array, diagonal, factor, log_det, squares
from bayeslm.numerics.triangle import Triangle

# A combination of columns counts as zero when it is this small beside its parts:
# no more than the rounding of inputs that were saved with 15 digits.
ROUNDING = 10 * EPS
# Past this many columns, exact work on them all is slow, so only those that need it get it.
WIDE = 40
_ROUNDS = 10


class _Products(NamedTuple):
    """Exact cross-products, and any rows beside them whose own are rounded."""

    gram: Gram
    rows: Array | None  # in the same units

    @property
    def lengths(self) -> Array:
        """The columns' (..., k)."""
        beside = 0.0 if self.rows is None else squares(self.rows.mT)
        return np.asarray(np.sqrt(diagonal(self.gram.rounded) + beside))

    def in_basis(self, basis: Array) -> Array:
        """See :class:`Gram`."""
        cross = self.gram.in_basis(basis)
        if self.rows is not None:
            rows, moved = self.rows.copy(), moved_columns(basis)
            rows[:, moved] = self.rows @ basis[:, moved]
            cross += rows.T @ rows
        return cross


class _Settled(NamedTuple):
    basis: Array  # (..., k, k): in which the leading columns are far from parallel
    whitener: Array  # what then makes those orthonormal
    rest: Array  # the other columns' sums of squares, once those are projected out
    lost: Array  # (..., k): combinations that are zero to rounding
    involved: Array  # (..., k): the columns in the first such leading combination

    def root(self) -> Array:
        """The basis that makes the leading columns orthonormal."""
        p = self.whitener.shape[-1]
        moved = moved_columns(self.basis[..., :p, :p])
        root = self.basis[..., :p, moved] @ self.whitener[..., moved, :]
        same = np.isin(np.arange(p), moved, invert=True)[:, None]
        return np.asarray(np.add(root, self.whitener, out=root, where=same))


def solve_exact(gram: Gram, p: int, extra: Array | None = None) -> Triangle:
    """The triangle of rows ``[X, Y]``, whose first ``p`` columns are ``X``, and ``extra`` rows."""
    products = _with_rows(gram, p, extra)
    gram = products.gram
    *batch, k = gram.exponent.shape
    identity = np.tile(np.eye(k), (*batch, 1, 1))
    fitted = _settle(products, identity, p, np.zeros(gram.exponent.shape, bool))
    exact_fit = fitted.lost[..., p:]
    involved = fitted.involved
    noise = np.sqrt(fitted.rest)[..., None] * np.eye(k - p)
    if k - p > 1:
        # Responses are mixed only now, so that a copied one cannot harm the rest.
        joint = _settle(products, fitted.basis.copy(), k, fitted.lost)
        involved = np.where(involved.any(-1, keepdims=True), involved, joint.involved)
        mixed = np.linalg.solve(joint.root()[..., p:, p:], np.eye(k - p)).mT
        noise = np.where(exact_fit[..., None], noise, mixed)

    # A column of zeros has no unit of its own.
    power = np.where(products.lengths > 0, gram.exponent, 0)[..., None]
    x_power = power[..., :p, :]
    y_power = power[..., p:, :]
    root = np.ldexp(fitted.root(), -x_power)
    with np.errstate(divide="ignore"):
        return Triangle(
            coef=np.ldexp(0.0 - fitted.basis[..., :p, p:], y_power.mT - x_power),
            root=root,
            noise_root=np.ldexp(noise, y_power),
            log_det_root=log_det(root),
            exact_fit=exact_fit,
            dependent=involved,
        )


def _with_rows(gram: Gram, p: int, extra: Array | None) -> _Products:
    if extra is None:
        return _Products(gram, None)
    if gram.exponent.ndim == 1 and p > WIDE:
        # A prior's rows are rounded already, and their digits would take twelve times the room.
        gram = gram.at(np.maximum(gram.exponent, error_free.exponent(abs(extra).max(0, initial=0))))
        return _Products(gram, np.ldexp(extra, -gram.exponent))
    extra = np.broadcast_to(extra, gram.exponent.shape[:-1] + extra.shape[-2:])
    return _Products(gram + Gram.of(extra[..., :p], extra[..., p:]), None)


def _settle(products: _Products, basis: Array, pivots: int, skip: Array) -> _Settled:
    """Move ``basis``, in place, to part the first ``pivots`` columns and clear the rest of them."""
    lengths = products.lengths
    lead = slice(pivots)
    tail = slice(pivots, None)
    involved = np.zeros(skip.shape, bool)
    weak = np.ones(pivots, bool)
    for left in reversed(range(_ROUNDS)):
        cross = products.in_basis(basis)
        floor = (ROUNDING * (lengths[..., None, :] @ abs(basis))[..., 0, :]) ** 2
        lost = skip | (diagonal(cross) <= floor)
        vanished = (lost & ~skip)[..., lead]
        if vanished.any():
            first = vanished.argmax(-1)[..., None]
            combination = np.take_along_axis(basis, first[..., None], -1)[..., 0]
            fresh = vanished.any(-1) & ~involved.any(-1)
            involved = np.where(fresh[..., None], members(lengths * combination, first), involved)

        # A cell known to be singular stands still while the others finish.
        live = (~lost[..., lead] & ~involved.any(-1, keepdims=True))[..., None]
        if weak.any():
            whitener, weak = _factored(cross[..., lead, lead], live)
        overlap = whitener.mT @ (live * cross[..., lead, tail])
        explained = squares(overlap.mT)
        rest = np.maximum(diagonal(cross)[..., tail] - explained, 0.0)
        basis[..., tail] -= basis[..., lead] @ (whitener @ overlap)
        if not left or not weak.any() and (explained <= floor[..., tail]).all():
            break
        which = np.flatnonzero(weak.any(tuple(range(weak.ndim - 1))))
        basis[..., which] = basis[..., lead] @ whitener[..., which]
    involved[..., lead] |= weak  # which never settled
    lost[..., tail] = rest <= floor[..., tail]
    return _Settled(basis, whitener, rest, lost, involved)


def _factored(cross: Array, live: Array) -> tuple[Array, Array]:
    """The whitener of the ``live`` columns, and which (..., k) need a better basis first."""
    k = cross.shape[-1]
    if not live.all():
        cross = np.where(live & live.mT, cross, np.eye(k))
    cholesky = factor(cross)
    sizes = diagonal(cross)
    if cross.ndim > 2 or k <= WIDE:
        return cholesky.whitener, (cholesky.inflation(sizes) >= 4)[..., None].repeat(k, -1)
    # A column that is nearly a combination of earlier ones makes all that follow look weak.
    weak = sizes > 1e4 * diagonal(cholesky.upper) ** 2
    if not weak.any():
        weak = np.einsum("ij,ij,i->j", cholesky.whitener, cholesky.whitener, sizes) > 64
    return cholesky.whitener, weak


def members(parts: Array, column: Array) -> Array:
    """Which of the ``parts`` (..., k) of a vanishing combination count. It ends at ``column``."""
    share = abs(parts)
    largest = share.max(-1, keepdims=True)
    # A column of zeros has no parts, and is its own dependence.
    itself = np.arange(share.shape[-1]) == column
    return np.asarray(np.where(largest > 0, share > 1e-7 * largest, itself))
