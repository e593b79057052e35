"""One regression, or one for each group, from data that arrive in chunks."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bayeslm.data.encode import encode, fitted_design, read_formula, select_rows
from bayeslm.data.groups import group_names
from bayeslm.data.lazy import is_dask
from bayeslm.data.pieces import Piece
from bayeslm.data.read import admitted, grouped, read_rows
from bayeslm.data.regression import Regression, no_rows
from bayeslm.data.request import Input, Request
from bayeslm.data.sources import Stream, Tree, row_blocks
from bayeslm.data.table import Table
from bayeslm.formula.design import Design
from bayeslm.formula.evaluate import blaming
from bayeslm.formula.learn import learn, learn_state, settle, survey
from bayeslm.formula.parse import Formula
from bayeslm.formula.rows import Gaps, Rows
from bayeslm.formula.transforms import State


def read_chunks(formula: Input, data: Input, request: Request, progress: bool) -> Regression:
    """A formula on an iterable of tables or on a Dask frame; or X and y held by Dask."""
    # Each chunk has only its own groups; those of an earlier fit are added at the end.
    precedent = request.precedent._replace(groups={}, weights=None)
    each = replace(request, precedent=precedent, sparse="always")
    if isinstance(formula, str):
        design, piece = _from_tables(formula, data, each, progress)
    else:
        source = Tree(row_blocks([formula, data, request.weights, request.by]), progress)
        piece = source.reduce(partial(_array_piece, Request(each.precedent)), Piece.merge)
        design = piece.design
    return admitted(piece.regression(design, request), request)


def _array_piece(request: Request, block: tuple[Input, ...]) -> Piece:
    X, y, weights, by, labels = block
    return Piece.of(*read_rows(X, y, replace(request, weights=weights, by=by), labels))


@dataclass(frozen=True)
class _Reader:
    """How to read a chunk. It travels to Dask's workers, so it holds no data."""

    text: str
    formula: Formula
    request: Request

    def measure(self, measure: Callable[[Rows], Any], chunk: Input) -> Any:
        _, rows, _ = select_rows(Table(chunk), self.formula, self.request)
        return measure(rows) if len(rows) else None

    def piece(self, design: Design | None, state: dict[str, State], chunk: Input) -> Piece:
        table, rows, groups = select_rows(Table(chunk), self.formula, self.request)
        seen = None
        if design is None and len(rows):
            seen = survey(self.formula, state, rows)
            design = settle(self.text, self.formula, state, seen, so_far=True)
        elif design is None:
            design = Design(
                self.text, [], [y.text for y in self.formula.responses], list(self.formula.dot)
            )
        data = grouped(encode(design, table, rows, self.request), groups, rows.keep, self.request)
        return replace(Piece.of(data, groups), survey=seen)


def _from_tables(text: str, data: Input, request: Request, progress: bool) -> tuple[Design, Piece]:
    """Levels are gathered as the chunks go by.

    Centres, knots and contrasts other than the default must be known first, so they take
    passes of their own.
    """
    formula, source = _open(text, data, request, progress)
    reader = _Reader(text, formula, request)

    def scan(measure: Callable[[Rows], Any], merge: Callable[[Any, Any], Any]) -> Any:
        if not source.repeats:
            raise ValueError(
                "that needs all the data, and this stream can be read only once. Pass a list "
                "of chunks or a Dask frame; or put the numbers in the formula, as in "
                "scale(x, center=5, scale=2), poly(x, 2, raw=True), bs(x, knots=[...], "
                "lower_bound=0, upper_bound=9) and C(g, contr.sum, levels=[...])"
            )
        if (result := source.reduce(partial(reader.measure, measure), merge)) is None:
            raise ValueError("there are no complete rows to fit")
        return result

    design = fitted_design(request)
    coded = [f for f in formula.factors if f.kind == "labels" and f.value.contrasts]
    if not design and (unsettled := [f for f in coded if not f.value.levels]):
        with blaming(unsettled[0]):
            design = learn(text, formula, scan)
    state = design.state if design else learn_state(formula, scan)
    piece = source.reduce(partial(reader.piece, design, state), Piece.merge)
    if not design and piece.survey is None:
        raise no_rows(max(piece.sums[1].sum(), piece.gaps.rows), piece.gaps)
    return design or settle(text, formula, state, piece.survey), piece


def _open(
    text: str, data: Input, request: Request, progress: bool
) -> tuple[Formula, Stream | Tree]:
    """The formula, which the first chunk's columns complete, and the chunks."""
    by = group_names(request.by)
    if not isinstance(request.weights, str | None) or (request.by is not None and not by):
        raise ValueError("with chunks, give weights= and by= as the names of columns")
    if is_dask(data):
        table = Table(data)
        formula = read_formula(text, table, request)
        keys = set(map(table.key, filter(None, (*formula.columns, *by, request.weights))))
        needed = data[[key for key in data.columns if key in keys]]
        return formula, Tree(needed.to_delayed(), progress)
    chunks = iter(data)
    if (first := next(chunks, None)) is None:
        raise no_rows(0, Gaps())
    source = Stream(data, progress, begun=itertools.chain([first], chunks))
    return read_formula(text, Table(first), request), source
