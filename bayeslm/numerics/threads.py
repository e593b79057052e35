"""Blocks of work that fit in cache, shared among the threads that BLAS may use."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, reduce
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from bayeslm.numerics.linalg import Array

Item = TypeVar("Item")
Result = TypeVar("Result")

# Entries in a block: half a megabyte, which stays in a core's own cache.
BLOCK = 2**16
# Partial sums held at once: enough to occupy the threads, and few enough to take little room.
SUBTOTALS = 16

_lock = threading.Lock()
_local = threading.local()


def rows_per_block(count: int, width: int) -> int:
    """How many of ``count`` rows, each ``width`` numbers wide, to work on at once.

    Threads take turns at Python's lock between calls, so a big job gets longer blocks.
    """
    return min(max(count * width // 64, BLOCK), 4 * BLOCK) // max(width, 1)


def blocks(count: int, step: int) -> list[slice]:
    """Consecutive slices of length ``step`` that cover ``range(count)``."""
    step = max(step, 1)
    return [slice(start, start + step) for start in range(0, max(count, 1), step)]


@contextmanager
def own_threads() -> Iterator[int]:
    """Take over BLAS's threads and give their number; put the setting back after.

    BLAS shares a small block poorly, so each of our threads runs its own blocks on
    one BLAS thread. The setting may be global to the process, so only one caller holds
    it at a time, and any other works alone. A BLAS that threadpoolctl cannot see, such
    as Apple's, keeps its threads, and we add none to compete with them.
    """
    if held := getattr(_local, "count", 0):
        yield held
    elif _lock.acquire(blocking=False):
        try:
            blas = _blas()
            _local.count = min((pool["num_threads"] for pool in blas.info()), default=1)
            with blas.limit(limits=1):
                yield _local.count
        finally:
            _local.count = 0
            _lock.release()
    else:
        yield 1


@contextmanager
def lent_threads() -> Iterator[None]:
    """Give BLAS back any threads that were taken over, for one large call."""
    with _blas().limit(limits=getattr(_local, "count", 0) or None):
        yield


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """``work`` applied to each item, in order, on several threads if that pays."""
    if len(items) < 2:
        return [work(item) for item in items]
    errors = np.geterr()  # NumPy keeps this setting per thread

    def run(share: slice) -> list[Result]:
        with np.errstate(**errors):
            return [work(item) for item in items[share]]

    with own_threads() as count:
        if count == 1:
            return run(slice(None))
        # A few long tasks for each thread, since every hand-over waits for Python's lock.
        shares = blocks(len(items), math.ceil(len(items) / (4 * count)))
        # Under MKL or OpenMP the limit holds only in the thread that set it.
        with ThreadPoolExecutor(count, initializer=lambda: _blas().limit(limits=1)) as pool:
            return [result for results in pool.map(run, shares) for result in results]


def sum_over_blocks(
    work: Callable[[slice], Array], count: int, step: int, subtotals: int = SUBTOTALS
) -> Array:
    """The sum of ``work`` over ``count`` rows, taken in blocks of ``step``.

    The order of the additions is fixed, so the number of threads changes no bit.
    """

    def subtotal(run: list[slice]) -> Array:
        return reduce(np.add, map(work, run))

    parts = blocks(count, step)
    if len(parts) < 8:  # starting threads would cost more than they save
        return subtotal(parts)
    runs = [parts[run] for run in blocks(len(parts), math.ceil(len(parts) / subtotals))]
    return reduce(np.add, in_threads(subtotal, runs))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
