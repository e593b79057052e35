"""Rows moved so that those of each cell lie together, in their given order."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csc_array, csr_array

from bayeslm.numerics.linalg import Array
from bayeslm.numerics.threads import BLOCK, blocks, in_threads


def regrouped(
    tables: Sequence[Array], cell: Array, counts: Array, starts: Array, size: int
) -> list[Array]:
    """Tables of ``size`` rows, where the ``counts`` rows of each ``cell`` follow from its start."""
    parts = blocks(len(cell), max(2 * BLOCK, 8 * len(starts)))
    places_of = _places(cell, counts, starts, parts)
    out = []
    pairs: list[tuple[Array, Array]] = []  # a column, and the one that it is sorted into
    for a in tables:
        table = np.zeros((size, a.shape[1]), a.dtype, "C" if a.flags.c_contiguous else "F")
        out.append(table)
        if a.flags.c_contiguous and a.shape[1] > 1:  # a whole row then moves as one item
            a, table = (each.view(f"V{a.itemsize * a.shape[1]}") for each in (a, table))
        pairs += zip(a.T, table.T, strict=True)
    ones = np.empty(0)
    if pairs[0][0].dtype == float and (pairs[0][0] == 1).all():
        ones = pairs.pop(0)[1]  # an intercept need not be sorted, only written

    def move(i: int) -> None:
        places = places_of(i)
        for source, target in pairs:
            target[places] = source[parts[i]]
        np.array_split(ones, len(parts))[i][:] = 1

    in_threads(move, range(len(parts)))
    return out


def _places(
    cell: Array, counts: Array, starts: Array, parts: list[slice]
) -> Callable[[int], Array]:
    """Where the rows go, as a function of the number of their part."""
    begins = np.r_[True, cell[1:] != cell[:-1]]
    if np.count_nonzero(begins) == np.count_nonzero(counts):  # they lie together already
        runs = cell[begins]
        whole = (starts[runs] - np.flatnonzero(begins)).repeat(counts[runs])
        whole += np.arange(len(cell))
        return lambda i: whole[parts[i]]

    def by_cell(part: slice) -> csc_array:
        # Transposing a sparse matrix is a counting sort, several times as quick as argsort.
        own = cell[part].astype(np.int32)
        entries = np.ones(len(own), bool), own, np.arange(len(own) + 1, dtype=np.int32)
        return csr_array(entries, shape=(len(own), len(starts))).tocsc()

    sorts = in_threads(by_cell, parts)
    sizes = np.diff([each.indptr for each in sorts])
    firsts = starts + sizes.cumsum(0) - sizes

    def of_part(i: int) -> Array:
        order = sorts[i].indices.astype(np.intp)
        places: Array = np.empty_like(order)
        places[order] = (firsts[i] - sorts[i].indptr[:-1]).repeat(sizes[i]) + np.arange(len(order))
        return places

    return of_part
