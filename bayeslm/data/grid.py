"""The variables of an xarray Dataset, as rows along one dim for each cell of the others."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeslm.data.cells import (
    Usage,
    anywhere,
    as_rows,
    everywhere,
    holds_labels,
    is_numeric,
    spanned,
)
from bayeslm.data.encode import fitted_design, read_formula, read_inputs, refuse_learnt_responses
from bayeslm.data.labels import Batch, Dims, group_dims
from bayeslm.data.lazy import computed, each_block, is_lazy
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Request
from bayeslm.data.rows import WEIGHTS, align
from bayeslm.data.stamps import along, read_stamps
from bayeslm.data.table import Table, refuse_crossing
from bayeslm.formula import matrix
from bayeslm.formula.design import Design
from bayeslm.formula.expressions import Node
from bayeslm.formula.learn import Survey, learn_state, settle, survey
from bayeslm.formula.margins import perhaps_crossed
from bayeslm.formula.parse import Formula
from bayeslm.formula.rows import Rows
from bayeslm.limits import check_entries
from bayeslm.messages import shown, suggestion
from bayeslm.numerics.linalg import Array

_MOST_HELD = 10**8  # entries of a mask that is computed once, and not again on each pass


class Grid(NamedTuple):
    """A Dataset, which Dask may hold, with its design settled."""

    data: xr.Dataset
    design: Design
    batch: Dims
    request: Request  # any weights are now the name of a variable

    @classmethod
    def open(cls, text: Input, data: Input, request: Request) -> "Grid":
        """Find the cells of a Dataset, and learn a formula's design from all of them."""
        dim = request.dim
        if request.by is not None or not isinstance(text, str):
            raise ValueError("dim= needs a formula and a Dataset, and cannot be used with by=")
        if isinstance(data, xr.DataArray) and data.name is not None:
            data = data.to_dataset()
        if not isinstance(data, xr.Dataset):
            raise TypeError("dim= is for an xarray Dataset; for the groups of a table use by=")
        if not isinstance(dim, str) or dim not in data.dims:
            raise ValueError(f"the data have no dim {dim!r}; {suggestion(dim, data.dims)}")
        formula = read_formula(text, Table(data), request)
        data, weights = with_weights(data, request.weights, dim)
        names = (*formula.columns, *(request.inputs or ()), request.time, weights)
        keys = [Table(data).key(name) for name in names if name]
        if dim not in data[keys[0]].dims:
            raise ValueError(f"the response {shown(keys[0])} does not vary along {shown(dim)}")
        refuse_crossing(data, keys)
        batch = tuple(dict.fromkeys(d for key in keys for d in data[key].dims if d != dim))
        keys += along(data, dim).columns if request.timed else []  # any may hold the times
        data = data[list(dict.fromkeys(keys))]
        # A dim or label that results use for something else gets a suffix.
        labels = [*batch, *(n for n, c in data.coords.items() if dim not in c.dims)]
        renames = dict(zip(labels, group_dims(labels), strict=True))
        data = data.rename({old: new for old, new in renames.items() if old != new})
        batch = tuple(renames[d] for d in batch)
        request = replace(request, weights=weights)
        design = fitted_design(request) or _learn(text, formula, data, (*batch, dim), request)
        return cls(data, design, batch, request)

    def read(self) -> Regression:
        """The regressions. A predictor that is the same in every cell is coded only once."""
        data, design, request = self.data, self.design, self.request
        dims = (*self.batch, request.dim)
        formula = design.parsed
        size = np.prod([data.sizes[d] for d in dims], dtype=float)
        check_entries(size, "the grid", "chunk it with Dask")

        def laid_out(values: Array, rows: Rows, shape: tuple[int, ...]) -> Array:
            return rows.among_all(values).reshape(*shape, *values.shape[1:])

        names = [*formula.predictors, *(request.inputs or ())]
        outcomes = formula.outcomes if request.responses != "none" else []
        data = computed(
            data, map(Table(data).key, filter(None, (*names, *outcomes, request.weights)))
        )
        usage = Usage.of(data, formula, request)
        check_entries(size * self._copies(usage), "the grid", "chunk it with Dask")

        def rows_of(names: Sequence[str], copied: bool = False) -> tuple[Rows, tuple[int, ...]]:
            bounded = usage.bounded.issuperset(names)
            if bounded and copied:  # which cannot fail, so unused entries need not be taken out
                return as_rows(data, names, dims, everywhere(), checked=True)
            whole = bounded and usage.missing.keys().isdisjoint(names)
            return as_rows(data, names, dims, usage.used, checked=whole)

        rows, shape = rows_of(names, bool(outcomes) and _only_copies(design) and not request.inputs)
        X = laid_out(matrix.predictors(design, rows), rows, shape)
        offset = matrix.offset(design, rows)
        offset = None if offset is None else laid_out(offset, rows, shape)
        design, inputs = read_inputs(design, rows, request)
        inputs = {name: laid_out(values, rows, shape) for name, values in inputs.items()}
        columns = []
        for node in formula.responses if request.responses != "none" else ():
            rows, shape = rows_of(node.columns())
            columns.append(laid_out(matrix.response(design, node, rows), rows, shape)[..., None])
        Y = np.empty((X.shape[-2], 0))
        if columns:
            Y = columns[0] if len(columns) == 1 else np.block(list(np.broadcast_arrays(*columns)))

        weights = None
        if request.weights:
            rows, shape = as_rows(data, [request.weights], dims, usage.used, request.weights)
            weights = rows.among_all(np.asarray(rows.weights), 0.0).reshape(shape)
        if (gaps := usage.gaps(data, dims)).rows:
            used = usage.used.set_dims(dims).values
            weights = used if weights is None else weights * used

        index = data.get_index(request.dim)
        batch = Batch.of(data, self.batch)
        times = None
        if request.timed:
            times = read_stamps(along(data, request.dim), index, request.time, ())
        return Regression(
            design,
            X,
            Y,
            weights,
            index,
            response_dim=len(design.responses) > 1,
            n_given=np.full(batch.shape, len(index)),
            gaps=gaps,
            batch=batch,
            inputs=inputs,
            times=times,
        ).less(offset)

    def _copies(self, usage: Usage) -> float:
        """How many numbers a fit holds for each entry of the grid."""
        data, design, request = self.data, self.design, self.request
        p, q = len(design.terms), len(design.responses) * (request.responses != "none")
        predictors = [data.variables[Table(data).key(name)] for name in design.parsed.predictors]
        varies = any(dim in each.dims for each in predictors for dim in self.batch)
        # Gaps and weights each take a copy of the rows that are used, and a mask.
        masks = bool(usage.missing) + bool(request.weights)
        posteriors = 3 * (p + q) ** 2 / max(data.sizes[request.dim], 1) if q else 0
        return (1.5 + masks / 2) * p * varies + (1 + masks) * q + 2 * masks + posteriors


def with_weights(data: xr.Dataset, weights: Input, dim: Hashable) -> tuple[xr.Dataset, str | None]:
    """The data with the weights among its variables, and their name."""
    if weights is None or isinstance(weights, str):
        return data, weights
    if isinstance(weights, pd.Series):
        labels = Table(data).labels(data.get_index(dim))
        weights = align(weights, labels, True, "weights").to_numpy()
    if not isinstance(weights, xr.DataArray):
        weights = (
            xr.DataArray(np.ravel(weights), dims=[dim])
            if np.ndim(weights)
            else xr.DataArray(weights)
        )
    try:
        reordered = {
            d: data.indexes[d]
            for d, own in weights.indexes.items()
            if d in data.indexes and not own.equals(data.indexes[d])
        }
        return data.assign({WEIGHTS: weights.sel(reordered)}), WEIGHTS
    except (KeyError, ValueError, pd.errors.InvalidIndexError):
        raise ValueError(
            f"weights must have a value for each label along {dim!r} and its other dims"
        ) from None


def _learn(text: str, formula: Formula, data: xr.Dataset, dims: Dims, request: Request) -> Design:
    """One design for all the cells, from the rows that some cell uses.

    Lazy data are computed only as far as centres, knots and levels call for.
    """
    refuse_learnt_responses(formula, "with dim= the cells share one design")
    table = Table(data)
    variables = {
        name: data.variables[table.key(name)].to_base_variable() for name in formula.columns
    }
    untyped = [f for f in formula.factors if not _typed_out(f)]
    transformed = _names(formula.transforms)
    levelled = _names(_with_levels_to_learn(formula, variables))

    @cache
    def used() -> xr.Variable:
        own = spanned(dims, [variables[name] for name in transformed | levelled])
        mask = anywhere(Usage.of(data, formula, request).used, own)
        return mask.compute() if mask.size <= _MOST_HELD else mask

    def scan(
        columns: dict[str, xr.Variable],
        mask: xr.Variable,
        measure: Callable[[Rows], Any],
        merge: Callable[[Any, Any], Any],
    ) -> Any:
        own = spanned(dims, list(columns.values()))
        # The labels are for errors to name a row by.
        labels = {dim: data.get_index(dim).to_flat_index() for dim in own}
        whole = xr.Dataset(columns | {"(used)": anywhere(mask, own)}).assign_coords(labels)
        blocks = (
            as_rows(block, list(columns), dims, block.variables["(used)"])[0]
            for block in each_block(whole)
        )
        if results := [measure(rows) for rows in blocks if len(rows)]:
            return reduce(merge, results)
        raise ValueError("there are no rows to fit: no cell has a complete row of positive weight")

    numbers = {name: variables[name] for name in transformed}
    state = learn_state(formula, lambda measure, merge: scan(numbers, used(), measure, merge))

    # Of the other variables only the kind matters, so a stand-in of the same dtype will do.
    inspected = _names([*formula.responses, *formula.offsets, *untyped])
    count = np.arange(data.sizes[dims[-1]])
    for name, own in variables.items():
        if name not in levelled and (is_numeric(own) or (own.chunks and name not in inspected)):
            variables[name] = xr.Variable(dims[-1], count.astype(own.dtype))
    # Checking a comparison's label against the used rows is not worth computing them.
    masked = levelled or (formula.comparisons and not is_lazy(data))
    mask = used() if masked else everywhere()
    seen = scan(variables, mask, partial(survey, formula, state), Survey.merge)
    return settle(text, formula, state, seen)


def _with_levels_to_learn(formula: Formula, variables: dict[str, xr.Variable]) -> list[Node]:
    """The factors whose levels, or whose combinations of levels, the rows must show."""

    def labelled(factor: Node) -> bool:
        if factor.kind == "column":
            return holds_labels(variables[factor.value], factor.value)
        return factor.kind == "labels" and not _typed_out(factor)

    def boolean(node: Node) -> bool:
        return node.kind == "test" or (
            node.kind == "column" and variables[node.value].dtype.kind in "bO"
        )

    crossed = [f for f in perhaps_crossed(formula) if labelled(f) or any(map(boolean, f.walk()))]
    return [*filter(labelled, formula.factors), *(crossed if len(crossed) > 1 else ())]


def _only_copies(design: Design) -> bool:
    """Whether each column of X is the intercept or a numeric variable as it stands."""
    formula = design.parsed
    columns = all(node.kind == "column" for node in (*formula.factors, *formula.offsets))
    return columns and not design.levels and all(len(term) < 2 for term in formula.terms)


def _typed_out(factor: Node) -> bool:
    """Whether this is a column whose levels the formula lists."""
    return factor.kind == "labels" and bool(factor.value.levels) and factor.args[0].kind == "column"


def _names(nodes: Iterable[Node]) -> dict[str, None]:
    """The columns that these read, as an ordered set."""
    return dict.fromkeys(name for node in nodes for name in node.columns())
