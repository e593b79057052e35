"""The design matrix and the responses for a set of rows."""

import numpy as np

from bayeslm.formula.cells import refuse_empty
from bayeslm.formula.columns import in_order
from bayeslm.formula.design import Design
from bayeslm.formula.evaluate import evaluate, labels, open_codes, recode
from bayeslm.formula.expressions import Node
from bayeslm.formula.layout import Block
from bayeslm.formula.parse import as_typed
from bayeslm.formula.rows import Rows
from bayeslm.formula.thin import Sparsity, is_thin, overflow, sparse_columns
from bayeslm.limits import check_entries
from bayeslm.messages import listing, shown
from bayeslm.numerics import threads
from bayeslm.numerics.linalg import Array


def predictors(design: Design, rows: Rows, sparse: Sparsity = "never") -> Array:
    """X, as (n, p) with each column contiguous; or as a ``sparse`` matrix, if it is thin."""
    if not is_thin(design, len(rows), sparse):
        return _columns(design, design.blocks, len(design.terms), rows)
    X: Array = sparse_columns(design.blocks, _factors(design, design.blocks, rows), rows)
    return X


def _factors(design: Design, blocks: list[Block], rows: Rows) -> dict[Node, Array | list[Array]]:
    rows = rows.as_fitted(design.times, design.parsed.predictors)
    factors = dict.fromkeys(factor for block in blocks for factor in block.term)
    values = {factor: _values(factor, design, rows) for factor in factors}
    for block in blocks:
        if block.empty:
            refuse_empty(block, values, design.levels, rows)
    return values


def _room(blocks: list[Block], p: int, rows: Rows) -> float:
    """How many numbers it takes to make ``p`` dense columns, or to solve for them."""
    # A column of the table is read where it lies, unless rows are left out.
    made = {
        part.factor: len(part.names) if part.coding is None else 1
        for block in blocks
        for part in block.parts
        if part.factor.kind != "column" or part.coding is not None or rows.keep is not None
    }
    working = 2.5 * max(made.values(), default=0)  # of a spline, as it is evaluated
    return len(rows) * (p + sum(made.values()) + working) + 12 * p * min(p, len(rows))


def _columns(design: Design, blocks: list[Block], p: int, rows: Rows) -> Array:
    n = len(rows)
    coded = [f.text for block in blocks for f in block.term if f.text in design.levels]
    widest = max(coded, key=lambda name: len(design.levels[name]), default=None)
    cause = f"{shown(widest)} has {len(design.levels[widest]):,} levels; " if widest else ""
    check_entries(
        _room(blocks, p, rows), "the design matrix", cause + "use fewer terms or pass chunks"
    )
    out = np.empty((p, n))
    if not n:
        return out.T
    values = _factors(design, blocks, rows)
    products = [(block, choice) for block in blocks for choice in block.products()]

    def fill(columns: slice) -> None:
        for (block, choice), column in zip(products[columns], out[columns], strict=True):
            if not choice:
                column[:] = 1.0
            for place, (part, i) in enumerate(zip(block.parts, choice, strict=True)):
                own = values[part.factor]
                own = own[i] if part.coding is None else part.coding[i].take(own)
                if place:
                    with np.errstate(over="ignore", invalid="ignore"):
                        column *= own
                else:
                    column[:] = own
            if len(choice) > 1 and not (finite := np.isfinite(column)).all():
                raise overflow(block, rows, finite.argmin())

    threads.in_threads(fill, threads.blocks(p, 16 * threads.BLOCK // n))
    return out.T


def beside(design: Design, rows: Rows) -> dict[str, Array]:
    """What group effects, smooths and the noise read: columns and levels' codes, by name."""
    formula = design.parsed
    found: dict[str, Array] = {}
    for terms in filter(None, (*(each.terms for each in formula.groups), formula.noise)):
        names = design.names_of(terms)
        columns = _columns(design, design.blocks_of(terms), len(names), rows)
        found.update(zip(names, columns.T, strict=True))
    groupings = {factor.text: factor for each in formula.groups for factor in each.grouping}
    smoothed = {factor.text: factor for smooth in formula.smooths for factor in smooth.args}
    if not len(rows):
        return found | dict.fromkeys(groupings | smoothed, np.empty(0))
    rows = rows.as_fitted(design.times, formula.predictors)
    for name, factor in groupings.items():
        column = labels(factor, rows, design.state)
        found[name] = open_codes(column, design.levels[name], factor.args[0].text).astype(float)
    for name, factor in smoothed.items():
        found[name] = np.ravel(_values(factor, design, rows)).astype(float, copy=False)
    return found


def offset(design: Design, rows: Rows) -> Array | None:
    """The sum of the formula's offsets, as (n, 1); None if it has none."""
    if not design.parsed.offsets:
        return None
    total = np.zeros((len(rows), 1))
    for node in design.parsed.offsets if len(rows) else ():
        own = rows.as_fitted(design.times, node.columns())
        total[:, 0] += np.asarray(evaluate(node, own, design.state))
    return total


def responses(design: Design, rows: Rows) -> Array:
    """Y, as (n, q)."""
    columns = [response(design, node, rows) for node in design.parsed.responses]
    return columns[0][:, None] if len(columns) == 1 else np.stack(columns).T


def response(design: Design, node: Node, rows: Rows) -> Array:
    """One column of Y."""
    if not len(rows):
        return np.empty(0)
    rows = rows.as_fitted(design.times, node.columns())
    own = rows.columns[node.value] if node.kind == "column" else None
    if own and own.levels and len(levels := own.used_levels()) == 2:
        levels = in_order(levels) if own.kind == "text" else levels
        raise ValueError(
            f"the response {shown(node.text)} must hold numbers, but it holds {listing(levels)}; "
            f"to code it as 0 and 1, write I({as_typed(node)} == {shown(levels[1])})"
        )
    values = {} if node.kind == "labels" else evaluate(node, rows, design.state)
    if isinstance(values, dict):
        raise ValueError(f"the response {node.text} must be one column of numbers")
    return values


def _values(factor: Node, design: Design, rows: Rows) -> Array | list[Array]:
    """A categorical factor's codes, or a numeric factor's list of columns."""
    if factor.text in design.levels:
        column = labels(factor, rows, design.state)
        codes = recode(column, design.levels[factor.text], shown(factor.text), rows)
        return codes.astype(np.intp, copy=False)
    values = evaluate(factor, rows, design.state)
    return list(values.values()) if isinstance(values, dict) else [values]
