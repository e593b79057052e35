"""Rows in, triangle out: from rounded cross-products where that is safe, else exact ones."""

import math
from collections.abc import Callable
from types import EllipsisType

import numpy as np
from scipy import sparse

from bayeslm.numerics.exact import solve_exact
from bayeslm.numerics.gram import Gram, check_pairs
from bayeslm.numerics.linalg import Array
from bayeslm.numerics.rounded import solve_rounded
from bayeslm.numerics.sparse import sparse_gram
from bayeslm.numerics.sweep import cell_blocks
from bayeslm.numerics.threads import BLOCK, in_threads, own_threads
from bayeslm.numerics.triangle import Triangle


def triangle(
    X: Array, Y: Array, weights: Array | None = None, extra: Array | None = None
) -> Triangle:
    """The triangle of the rows ``[sqrt(W) X, sqrt(W) Y; extra]``.

    ``X`` is (..., n, p), ``Y`` (..., n, q), ``weights`` (..., n) and ``extra``, a
    prior's rows, (..., m, p + q). Batch axes broadcast. No input is changed or copied
    whole. A row of weight zero is ignored, whatever it holds; a NaN or an infinity in
    any other raises ``NotFiniteError``.
    """
    if X.ndim == Y.ndim == 2 and (extra is None or extra.ndim == 2):
        # BLAS's own threads serve a small job better, but can double the time of a large one.
        if math.prod(X.shape) <= 8 * BLOCK:
            return _solve(X, Y, weights, extra)
        with own_threads():
            return _solve(X, Y, weights, extra)

    given = [X, Y, None if weights is None else weights[..., None], extra]
    batch = np.broadcast_shapes(*(a.shape[:-2] for a in given if a is not None))
    X = _flatten(X, batch)
    Y = _flatten(Y, batch)
    weights = None if weights is None else _flatten(weights[..., None], batch)[..., 0]
    extra = None if extra is None else _flatten(extra, batch)

    def part(cells: slice) -> Triangle:
        return _solve(X[cells], Y[cells], _pick(weights, cells), _pick(extra, cells))

    _, n, p = X.shape
    return _by_blocks(part, batch, n, p + Y.shape[-1])


def merged_triangle(gram: Gram, p: int, extra: Array | None) -> Triangle:
    """The same from compressed rows, of which the first ``p`` columns are ``X``."""
    *shape, k = gram.exponent.shape
    if not (batch := tuple(shape)):
        with own_threads():
            return solve_exact(gram, p, extra)
    places = np.arange(math.prod(batch))
    gram = gram.reshaped(places.shape)
    extra = None if extra is None else _flatten(extra, batch)

    def part(cells: slice) -> Triangle:
        return solve_exact(gram.cells(places[cells]), p, _pick(extra, cells))

    # A cell's digits take about the room of this many rows.
    return _by_blocks(part, batch, 12 * k, k)


def _by_blocks(
    part: Callable[[slice], Triangle], batch: tuple[int, ...], n: int, k: int
) -> Triangle:
    """The triangles of a batch of ``n`` by ``k`` regressions, a block of its cells at a time."""
    parts = in_threads(part, cell_blocks(math.prod(batch), n, k))
    fields = map(np.concatenate, zip(*parts, strict=True))
    return Triangle(*(field.reshape(batch + field.shape[1:]) for field in fields))


def compress(X: Array, Y: Array, weights: Array | None = None) -> Gram:
    """All that the triangle needs from one piece of the data. Pieces merge by ``+``."""
    with np.errstate(all="ignore"):
        root_weights = _root(weights)
        if sparse.issparse(X):
            return sparse_gram(X, Y, root_weights)
        check_pairs((X.shape[-1] + Y.shape[-1]) ** 2 / 2)
        # Undoing the rounded route's basis costs as much as this many rows done exactly.
        if X.ndim == 2 and len(X) > 1000 + 20 * X.shape[1]:
            attempt = solve_rounded(X, Y, root_weights, None)
            if attempt.safe:
                return attempt.gram()
        return Gram.of(X, Y, root_weights)


def _solve(X: Array, Y: Array, weights: Array | None, extra: Array | None) -> Triangle:
    p = X.shape[-1]
    # Overflow and NaN are expected on the rounded route, which then reports unsafe.
    with np.errstate(all="ignore"):
        if sparse.issparse(X) or not X.size:
            return solve_exact(compress(X, Y, weights), p, extra)
        root_weights = _root(weights)
        attempt = solve_rounded(X, Y, root_weights, extra)
        if attempt.safe.all() or attempt.triangle.dependent.any():
            return attempt.triangle
        unsafe = ... if X.ndim == 2 else ~attempt.safe
        gram = Gram.of(X[unsafe], Y[unsafe], _pick(root_weights, unsafe))
        redone = solve_exact(gram, p, _pick(extra, unsafe))
    if X.ndim == 2:
        return redone
    merged = Triangle(*map(np.array, attempt.triangle))
    for field, redone_field in zip(merged, redone, strict=True):
        field[unsafe] = redone_field
    return merged


def _root(weights: Array | None) -> Array | None:
    if weights is None:
        return None
    # A mask of the rows to use may stand for weights.
    return weights.astype(float) if weights.dtype == bool else np.sqrt(weights, dtype=float)


def _flatten(a: Array, batch: tuple[int, ...]) -> Array:
    core = a.shape[-2:]
    return np.broadcast_to(a, batch + core).reshape(math.prod(batch), *core)


def _pick(a: Array | None, cells: slice | Array | EllipsisType) -> Array | None:
    return None if a is None else a[cells]
