"""A formula on the rows of one table."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayeslm.data.groups import Grouping, group_columns, group_names, read_groups
from bayeslm.data.regression import Regression, dropped_hash, no_rows
from bayeslm.data.request import Request
from bayeslm.data.rows import select
from bayeslm.data.table import Table
from bayeslm.formula import matrix
from bayeslm.formula.columns import Column
from bayeslm.formula.design import Design
from bayeslm.formula.learn import learn
from bayeslm.formula.parse import Formula, is_multilevel, parse
from bayeslm.formula.rows import Rows
from bayeslm.limits import check_entries
from bayeslm.messages import listing, shown
from bayeslm.numerics.linalg import Array


def read_formula(text: str, table: Table, request: Request) -> Formula:
    """Parse a formula for a table. Its "." leaves out the weights and the groups."""
    earlier = fitted_design(request)
    column = request.precedent.weights
    if column and request.weights is column and column not in table:
        raise ValueError(
            f"the earlier rows were weighted by the column {shown(column)}, which these lack; "
            "add it, or pass weights="
        )
    if earlier and earlier.formula == text:
        return earlier.parsed
    if is_multilevel(text) and not request.multilevel:
        raise ValueError(
            "only fit takes group effects and smooths. Here, use C(group) for a coefficient a "
            "group, or a spline such as cr(x, df=4, constraints='center')"
        )
    taken = (request.weights, request.se, *group_names(request.by))
    taken = tuple(name for name in taken if isinstance(name, str))
    names = [str(name) for name in table.columns if name not in taken] if "." in text else []
    if earlier is None:
        return parse(text, tuple(names), request.noise)
    if _shape(parse(text, tuple(earlier.dot or names))) != _shape(earlier.parsed):
        raise ValueError(
            f"the prior is a posterior for {earlier.formula!r}, which has other terms or "
            f"responses than {text!r}; use the same formula"
        )
    return earlier.parsed


def fitted_design(request: Request) -> Design | None:
    """The design that a formula must keep to, if an earlier one has settled it."""
    design = request.precedent.design
    return design if design and design.formula is not None else None


def _shape(formula: Formula) -> tuple[set[frozenset[str]], set[str]]:
    terms = {frozenset(factor.text for factor in term) for term in formula.terms}
    terms |= {frozenset([f"offset({node.text})"]) for node in formula.offsets}
    return terms, {response.text for response in formula.responses}


def select_rows(
    table: Table, formula: Formula, request: Request
) -> tuple[Table, Rows, dict[str, Grouping]]:
    """The columns that are needed, the usable rows, and the groups of all the rows."""
    outcomes = formula.outcomes if request.responses != "none" else []
    names = [*formula.predictors, *(request.inputs or ())]
    table = table.only(
        [*outcomes, *names, request.weights, *group_names(request.by)], new=not outcomes
    )
    groups = {} if request.by is None else read_groups(table, request)
    also = group_columns(groups, request.by)
    if request.responses == "some":
        each = [select(table, node.columns()) for node in formula.responses]
        seen = np.any([rows.among_all(np.ones(len(rows)), 0) for rows in each], axis=0)
        also["every response"] = Column(np.where(seen, 0, np.nan), "number")
        outcomes = []
    return table, select(table, [*outcomes, *names], request.weights, also), groups


def design_for(text: str, formula: Formula, rows: Rows, request: Request) -> Design:
    """The earlier design if there is one, or else the one that these rows teach."""
    if design := fitted_design(request):
        return design
    if not len(rows):
        raise no_rows(len(rows.index), rows.gaps)
    if request.responses != "all":
        refuse_learnt_responses(formula, "not every response is read")
    return learn(text, formula, lambda measure, _: measure(rows))


def refuse_learnt_responses(formula: Formula, reason: str) -> None:
    """Refuse responses that would need a centre or a scale from the data."""
    if learnt := [n.text for y in formula.responses for n in y.walk() if n.kind == "transform"]:
        raise ValueError(
            f"{reason}, so the response cannot use {listing(learnt)}; compute it as a column first"
        )


def encode(design: Design, table: Table, rows: Rows, request: Request) -> Regression:
    """X and Y for the ``rows`` of a table, or for all its rows if the request says so."""
    X = matrix.predictors(design, rows, request.sparse if request.by is None else "never")
    if request.responses == "all":
        Y = matrix.responses(design, rows)
    elif request.responses == "some":
        each = {node: select(table, node.columns()) for node in design.parsed.responses}
        Y = np.column_stack([r.among_all(matrix.response(design, y, r)) for y, r in each.items()])
        Y = Y if rows.keep is None else Y[rows.keep]
    else:
        Y = np.empty((len(rows), 0))
    offset = matrix.offset(design, rows)
    design, inputs = read_inputs(design, rows, request)
    index, weights = rows.index, rows.weights
    if rows.keep is not None and request.every_row:
        if not sparse.issparse(X):  # the complete rows' columns, their X, and that of all rows
            check_entries(3.0 * len(index) * X.shape[1], "the design matrix", "use fewer rows")
        # In a sparse X any row stands in for one that is not used, which has weight zero.
        X = X[(rows.keep.cumsum() - 1).clip(0)] if sparse.issparse(X) else rows.among_all(X)
        Y = rows.among_all(Y)
        offset = None if offset is None else rows.among_all(offset)
        inputs = {name: rows.among_all(values) for name, values in inputs.items()}
        weights = rows.keep if weights is None else rows.among_all(weights, 0.0)
    elif rows.keep is not None:
        index = index[rows.keep]
    counts = (np.asarray(len(rows.index)), rows.gaps, dropped_hash(rows.keep))
    response_dim = len(design.responses) > 1
    return Regression(design, X, Y, weights, index, response_dim, *counts, inputs=inputs).less(
        offset
    )


def read_inputs(design: Design, rows: Rows, request: Request) -> tuple[Design, Mapping[str, Array]]:
    """The request's inputs, and a design that remembers which of them are times."""
    beside = matrix.beside(design, rows)
    if request.inputs is None:
        return design, beside
    numeric = [factor for factor in design.parsed.factors if factor.text not in design.levels]
    used = (name for factor in numeric for name in factor.columns())
    names = request.inputs or [name for name in used if rows.columns[name].levels is None]
    if request.every_row and len(rows):  # new rows, whose inputs were fitted before
        rows = rows.as_fitted(design.times, names)
    inputs = {name: rows.numbers(name) for name in names}
    return replace(design, times=design.times | rows.times(names)), beside | inputs
