"""The sharing out of work."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from bayeslm.numerics import threads


@pytest.mark.parametrize(("count", "step"), [(0, 3), (1, 0), (3, 0), (7, 3), (6, 3), (100, 1)])
def test_blocks_cover_each_row_once(count, step):
    rows = np.arange(count)
    parts = threads.blocks(count, step)
    assert parts and np.concatenate([rows[part] for part in parts]).tolist() == rows.tolist()
    assert all(rows[part].size for part in parts[1:])
    assert all(part.stop - part.start == max(step, 1) for part in parts)
    assert threads.sum_over_blocks(lambda part: rows[part].sum(), count, step) == rows.sum()


class StandIn:
    """A BLAS with two threads, whose limit is kept on the given object."""

    def __init__(self, setting):
        self.setting = setting

    def info(self):
        return [{"num_threads": getattr(self.setting, "count", 2)}]

    def limit(self, limits):
        undo = ExitStack()
        undo.callback(setattr, self.setting, "count", self.info()[0]["num_threads"])
        self.setting.count = limits
        return undo


@pytest.fixture(params=["this machine's", "one limit for the process", "a limit for each thread"])
def blas(request, monkeypatch):
    """A BLAS that is allowed two threads."""
    if request.param == "this machine's":
        found = ThreadpoolController().select(user_api="blas")
    else:
        found = StandIn(threading.local() if "each" in request.param else SimpleNamespace())
        monkeypatch.setattr(threads, "_blas", lambda: found)
    with found.limit(limits=2):
        if allowed(found) != {2}:
            pytest.skip("threadpoolctl cannot give this BLAS two threads")
        yield found


def allowed(blas):
    return {pool["num_threads"] for pool in blas.info()}


def workers(items):
    return set(threads.in_threads(lambda _: threading.get_ident(), items))


def test_threads_are_borrowed_from_blas_and_given_back(blas):
    def borrow():
        with threads.own_threads() as count:
            return count

    with ThreadPoolExecutor(1) as other:
        own = other.submit(allowed, blas).result()
        with threads.own_threads():
            assert allowed(blas) == {1}
            assert borrow() == 2 and other.submit(borrow).result() == 1
        assert allowed(blas) == {2}
        assert other.submit(borrow).result() == min(own)


def test_each_worker_has_one_blas_thread_and_the_caller_s_error_settings(blas):
    with np.errstate(over="raise"):
        seen = threads.in_threads(lambda i: (i, allowed(blas), np.geterr()["over"]), range(21))
    assert seen == [(i, {1}, "raise") for i in range(21)]
    assert allowed(blas) == {2}


def test_threads_are_started_only_for_jobs_that_can_use_them(blas):
    def summers(count):
        seen = set()
        threads.sum_over_blocks(lambda _: seen.add(threading.get_ident()) or 0, count, 1)
        return seen

    me = threading.get_ident()
    assert workers("a") == {me} and me not in workers("ab")
    assert summers(1) == {me} and me not in summers(1000)
    with blas.limit(limits=1):
        assert workers("ab") == {me}


def test_no_threads_are_added_to_a_blas_that_cannot_be_limited(monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(user_api=[]))
    assert workers(range(100)) == {threading.get_ident()}


def test_rows_with_no_columns_still_make_a_block():
    assert threads.rows_per_block(10, 0) > 0
