"""The posterior of averages over scenarios, which ``means`` and ``slopes`` share."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bayeslm.conjugate.blocks import Sparse
from bayeslm.conjugate.marginals import Sampled
from bayeslm.conjugate.posterior import Basis
from bayeslm.conjugate.together import joint_draws, widened
from bayeslm.data.groups import group_names
from bayeslm.data.labels import Batch, group_dims, plain_index
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input
from bayeslm.limits import check_entries
from bayeslm.messages import number
from bayeslm.numerics.linalg import Array
from bayeslm.numerics.threads import BLOCK, blocks
from bayeslm.results.dataset import COEF, DRAWS, Variables
from bayeslm.results.logs import Back, Logs, medians
from bayeslm.results.predictors import factors_in, partners
from bayeslm.results.result import Result
from bayeslm.results.rows import basis_of, mixed_basis
from bayeslm.results.scenarios import Rows, Scenarios, crossed
from bayeslm.results.sizes import check_each, checked_draws, joint_size, summary_size
from bayeslm.verbs.summary import tabulate

#: From a frame, the rows to evaluate, and any matrix that takes them back to the frame's.
Reader: TypeAlias = Callable[[Result, pd.DataFrame], tuple[Regression, Sparse | None]]
#: Rows; a matrix that averages them in each scenario; and one that takes those to the answers.
Piece: TypeAlias = tuple[Regression, Sparse, Sparse]
_DRAWS = 4000


def averaged(
    result: Result,
    data: Rows,
    scenarios: Scenarios,
    read: Reader,
    by: Input,
    pairs: bool,
    back: Back,
    simultaneous: bool,
    prob: float,
) -> xr.Dataset:
    """Over each regression's rows, for the options of ``means``."""
    prob = number("prob", prob, 0, 1)
    logs = None if back is None else Logs.of(result, back)
    count = math.prod(scenarios.shape)
    each = math.prod(map(len, scenarios.balanced.values()))
    levels = math.prod(len(scenarios.gridded[n]) for n in group_names(by) or scenarios.gridded)
    answers = count * (levels - 1) // 2 if pairs else count
    # Each scenario is a row of a table, and has a weight in every answer that it bears on.
    width = 3 * (len(scenarios.gridded | scenarios.balanced) + 3)
    size = width * count * each + 12 * answers * (each + 2 * pairs)
    check_entries(size, "the combinations of values", "set fewer columns, or fewer values")
    combine = sparse.kron(sparse.eye_array(count), np.full((1, each), 1 / each), "csc")
    grid = {name: np.asarray(plain_index(pd.Index(own))) for name, own in scenarios.gridded.items()}
    labels: dict[str, Input] = dict(
        zip(map(str, group_dims(list(grid))), grid.values(), strict=True)
    )
    if pairs:
        if logs and back == "median" and logs.shift.any():
            raise ValueError("after log1p(y), medians have no ratio; use back='mean'")
        names, differences = scenarios.pairs(by, "/" if back == "median" else "-")
        combine = differences @ combine
        labels = {
            "contrast": np.array(names),
            **dict([*labels.items()][len(group_names(by) or grid) :]),
        }
    if logs:
        labels = {name + "_group" * (name == "statistic"): own for name, own in labels.items()}
    shape = tuple(map(len, labels.values()))

    linear = not (result.kind.binary or back == "mean")

    def pieces(one: Result) -> Iterator[Piece]:
        place = tuple(one.place.values())
        sets = data.own(int(np.ravel_multi_index(place, result.batch.shape))) if place else data
        empty = np.diff(sets.cell.searchsorted(np.arange(sets.n_sets + 1))) == 0
        if (empty & ~np.isnan(one.read("coef", DRAWS + COEF)).all((-4, -3, -2, -1)).ravel()).any():
            raise ValueError("the data have no complete row to average over")
        lone = replace(one, batch=Batch())  # the rows are read once, and not for each regression
        for frame, average, onward in _frames(
            one, _crossings(one, scenarios, sets, combine, linear)
        ):
            rows, values = read(lone, frame)
            yield rows, average if values is None else average @ values, onward

    def work(one: Result) -> Variables:
        each = 3 * len(one.terms) + summary_size(one) if linear else 4 * _DRAWS * len(one.responses)
        check_each(one, answers * each, f"{answers:,} averages", "values")
        if not linear:
            values = _drawn(one, pieces(one), logs)
            columns = (
                medians(values, prob)
                if logs
                else tabulate(Sampled(np.moveaxis(values, 0, -1)), prob)
            )
        else:
            basis = reduce(_added, (_basis(one, *piece) for piece in pieces(one)))
            if one.batch.dims and data.n_sets > 1:
                basis = basis.indexed(partial(_by_cell, shape=one.batch.shape))
            columns = tabulate(one.posterior.linear(*basis.mean()), prob)
            if simultaneous:
                values = joint_draws(one.posterior, basis, joint_size(one, columns["se"].size))
        columns = widened(columns, values, prob) if simultaneous else columns
        columns = logs.undone(columns) if logs and back == "median" else columns
        columns = {n: a.reshape(*one.batch.shape, *shape, -1) for n, a in columns.items()}
        return one.over((*labels, "response"), columns)

    said = {"statistic": back, "response": logs.names} if logs else {}
    alone = result.kind.mixed or simultaneous or back == "mean"
    variables = result.one_by_one(work) if alone else result.each(work)
    return result.labelled(variables, None, prob, **labels, **said)


class _Crossing(NamedTuple):
    """Each of the ``settings`` with each row of the ``rest``, and the weights of the two."""

    settings: pd.DataFrame
    combine: Sparse  # (answers, settings)
    rest: pd.DataFrame
    share: Sparse  # (sets, rest)

    def rows(self, part: slice) -> tuple[pd.DataFrame, Sparse, Sparse]:
        own, sets = self.settings[part], sparse.eye_array(self.share.shape[0])
        average = sparse.kron(sparse.eye_array(len(own)), self.share, "csr")
        return crossed(own, self.rest), average, sparse.kron(self.combine[:, part], sets, "csr")


def _crossings(
    result: Result, scenarios: Scenarios, rows: Rows, combine: Sparse, linear: bool
) -> list[_Crossing]:
    """Those whose sums are the answers.

    If the mean is ``linear``, a column that shares no term with one that varies adds the same in
    every scenario. Then the first takes all the rows, and the departures from it take a few.
    That is done only if factors vary, since a number far out could swamp the other scenarios.
    """
    design, whole = (
        result.record.design,
        _Crossing(scenarios.settings(), combine, *scenarios.rest(rows)),
    )
    varied = [*scenarios.gridded, *scenarios.balanced]
    linked = partners(design, varied, result.record.options.get("over", ()))
    idle = [name for name in whole.rest if name not in linked]
    levels = varied and factors_in(design, rows.frame[varied]) == varied
    if not (linear and idle and levels) or design.empty:
        return [whole]
    few, share = scenarios.rest(rows, without=idle)
    if 2 * len(few) > len(whole.rest):
        return [whole]
    total = sparse.csc_array(combine.sum(1)[:, None])
    departures = sparse.csc_array(combine - total @ sparse.eye_array(1, len(whole.settings)))
    return [
        whole._replace(settings=whole.settings[:1], combine=total),
        _Crossing(whole.settings, departures, crossed(whole.rest[idle][:1], few), share),
    ]


def _frames(
    result: Result, crossings: list[_Crossing]
) -> Iterator[tuple[pd.DataFrame, Sparse, Sparse]]:
    """Their rows and those rows' weights, in parts that fit in memory."""
    p = len(result.terms)
    if result.kind.mixed:  # effects that are not among the terms tie the scenarios together
        size = sum(len(c.rest) * (p * len(c.settings) + 2.0 * c.combine.nnz) for c in crossings)
        check_entries(size, "the rows", "use fewer of them")
        frames, averages, onward = zip(*(each.rows(slice(None)) for each in crossings), strict=True)
        every = pd.concat(frames, ignore_index=True)
        yield every, sparse.block_diag(averages, "csr"), sparse.hstack(onward, "csr")
    else:
        for each in crossings:
            yield from map(
                each.rows, blocks(len(each.settings), 16 * BLOCK // (len(each.rest) * p))
            )


def _basis(result: Result, rows: Regression, average: Sparse, onward: Sparse) -> Basis:
    if result.kind.mixed:
        return mixed_basis(result, rows, onward @ average)
    return mixed_basis(result, rows, average).indexed(onward.dot)


def _by_cell(values: Array, shape: tuple[int, ...]) -> Array:
    """From (answers times cells, k) to (..., answers, k), for a batch of that shape."""
    return np.moveaxis(values.reshape(-1, *shape, values.shape[-1]), 0, -2)


def _added(a: Basis, b: Basis) -> Basis:
    """Only rows that the coefficients alone decide come in several parts."""
    return a._replace(A=a.A + b.A, offset=None if a.offset is None else a.offset + b.offset)


def _drawn(result: Result, pieces: Iterator[Piece], logs: Logs | None) -> Array:
    """Draws (count, answers, q), where the mean is not linear in the coefficients."""
    rng = np.random.default_rng(0)
    count = result.posterior.components if result.kind.binary else _DRAWS
    draws, total = checked_draws(result, (count, 1), rng), np.zeros(())
    for rows, average, onward in pieces:
        basis, mix, found = basis_of(result, rows), onward @ average, []
        for part in blocks(count, 64 * BLOCK // (len(rows.index) * len(result.responses))):
            some = draws.chains(part)
            mean, variance = some.rows(basis, rng)
            mean += rows.shift
            values = logs.means(some, mean, variance) if logs else some.expected(mean, variance)
            flat = np.moveaxis(values[:, 0], 1, 0).reshape(len(rows.index), -1)
            found.append(np.moveaxis((mix @ flat).reshape(mix.shape[0], len(values), -1), 0, 1))
        total = total + np.concatenate(found)
    return total
