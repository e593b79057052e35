"""A design matrix that is mostly zeros, built from its factors' codes."""

import itertools
import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from bayeslm.formula.design import Design
from bayeslm.formula.expressions import Node
from bayeslm.formula.layout import Block, Part
from bayeslm.formula.rows import Rows
from bayeslm.limits import check_entries
from bayeslm.numerics.linalg import Array

Sparsity: TypeAlias = Literal["never", "if large", "always"]

# Under contr.sum one level fills a row, and so gives every pair of columns an exact product.
_FULLEST = 2_500


def is_thin(design: Design, n: int, when: Sparsity) -> bool:
    """Whether ``n`` rows of the design are better held as a sparse matrix."""
    p = len(design.terms)
    # Short of this, rounded products of dense columns are as quick as exact ones of sparse.
    large = p > 64 and n > p and n * p**2 > 10**8
    wanted = n > 0 and (when == "always" or when == "if large" and large)
    if not wanted:
        return False
    usual = _values_in_a_row(design.blocks, lambda _, counts: counts.mean())
    fullest = _values_in_a_row(design.blocks, lambda _, counts: counts.max())
    return 0 < 8 * usual <= p and fullest <= _FULLEST


def _values_in_a_row(blocks: list[Block], pick: Callable[[Node, Array], Array]) -> float:
    """How many entries are not zero, on average over rows with the levels that are picked."""

    def count(part: Part) -> Array | int:
        if part.coding is None:
            return len(part.names)
        return pick(part.factor, np.count_nonzero(part.coding, axis=0))

    return sum(float(np.mean(math.prod(map(count, block.parts)))) for block in blocks)


def sparse_columns(
    blocks: list[Block], values: Mapping[Node, Array | list[Array]], rows: Rows
) -> sparse.csr_array:
    """The blocks' columns, from each factor's codes or its list of numeric columns."""
    held = len(rows) * _values_in_a_row(blocks, lambda factor, counts: counts[values[factor]])
    # A value and its place, in a block and again in the whole; and the codes.
    check_entries(6 * held, "the design matrix", "pass chunks")

    def of_part(part: Part) -> sparse.csr_array:
        if part.coding is None:
            return _whole(np.transpose(values[part.factor]))
        column, level = np.divmod(np.flatnonzero(part.coding), part.coding.shape[1])
        entries = part.coding[column, level].astype(float)
        by_level = sparse.csr_array((entries, (level, column)), part.coding.T.shape)
        return by_level[values[part.factor]]

    def of_block(block: Block) -> sparse.csr_array:
        own = reduce(_crossed, list(map(of_part, block.parts)) or [_whole(np.ones((len(rows), 1)))])
        if len(block.parts) > 1 and not (finite := np.isfinite(own.data)).all():
            raise overflow(block, rows, own.indptr.searchsorted(finite.argmin(), "right") - 1)
        return own[:, list(itertools.islice(block.kept(), own.shape[1]))] if block.empty else own

    return sparse.hstack(list(map(of_block, blocks)), format="csr")


def overflow(block: Block, rows: Rows, place: np.integer) -> ValueError:
    """The error for a product that is too large for a float."""
    names = ":".join(part.factor.text for part in block.parts)
    return ValueError(f"{names} overflows in row {rows.label(place)}")


def _whole(columns: Array) -> sparse.csr_array:
    """Every entry of a dense matrix, which is far quicker than seeking its zeros."""
    n, k = columns.shape
    places = np.tile(np.arange(k, dtype=np.int32), n), np.arange(0, n * k + 1, k, dtype=np.int32)
    return sparse.csr_array((columns.astype(float).ravel(), *places), (n, k))


def _crossed(a: sparse.csr_array, b: sparse.csr_array) -> sparse.csr_array:
    """Every product of a column of ``a`` with one of ``b``; those of ``a`` vary fastest."""
    beside = b[np.arange(a.shape[0]).repeat(np.diff(a.indptr))]  # a row for each entry of a
    counts = np.diff(beside.indptr)
    with np.errstate(over="ignore", invalid="ignore"):
        entries = a.data.repeat(counts) * beside.data
    columns = a.indices.repeat(counts) + a.shape[1] * beside.indices
    shape = a.shape[0], a.shape[1] * b.shape[1]
    return sparse.csr_array((entries, columns, beside.indptr[a.indptr]), shape)
