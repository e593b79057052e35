"""The one door: any data in, a Regression out."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayeslm.data.arguments import positions
from bayeslm.data.arrays import checked, from_arrays
from bayeslm.data.encode import design_for, encode, read_formula, select_rows
from bayeslm.data.grid import Grid
from bayeslm.data.groups import (
    Grouping,
    as_column,
    given_groups,
    group_batch,
    group_columns,
    group_names,
    places,
    recorded,
)
from bayeslm.data.regression import Arguments, Regression, no_rows
from bayeslm.data.request import Input, Request
from bayeslm.data.sources import in_chunks
from bayeslm.data.stamps import read_stamps
from bayeslm.data.table import Table, is_table
from bayeslm.limits import check_entries
from bayeslm.messages import listing, one_of, shown
from bayeslm.numerics.linalg import Array


def read(formula: Input, data: Input, request: Request) -> Regression:
    """Rows to fit, from a formula and data in memory or from X and y."""
    if request.dim is not None:
        return admitted(Grid.open(formula, data, request).read(), request)
    if in_chunks(formula, data):
        raise TypeError(
            "only fit takes chunks, and not under Horseshoe; this needs its data in memory"
        )
    table = None
    if isinstance(formula, str) and request.by is not None:
        table, request = Table(data), replace(request, by=as_column(request.by, data))
    return admitted(read_rows(formula, data, request)[0], request, table)


def read_unchecked(X: Input, y: Input, request: Request) -> Regression | None:
    """Plain arrays, not searched for missing values; None for any other data."""
    if isinstance(X, str) or any(a is not None for a in (request.weights, request.by, request.dim)):
        return None
    return admitted(from_arrays(X, y, request)[0], request)


def admitted(data: Regression, request: Request, table: Table | None = None) -> Regression:
    """The same, if there is something to fit and any missing values are allowed."""
    one_of("missing", request.missing, "drop", "raise")
    if data.gaps.rows and request.missing == "raise":
        name, row = next(iter(data.gaps.first.items()))
        raise ValueError(
            f"values are missing in {listing(data.gaps.first)}, first for {shown(name)} in row "
            f"{shown(row)}; fill them in, or pass missing='drop' to leave such rows out"
        )
    # A grid may be all gaps, as one block of a map may be all sea.
    if not data.n_obs.any() and (request.by is not None or not data.batch.dims):
        raise no_rows(max(data.n_given.sum(), data.gaps.rows), data.gaps)
    by = recorded(request.by, table)
    weights = request.weights if isinstance(request.weights, str | None) else ""
    return replace(data, arguments=Arguments(weights, tuple(by), request.dim))


def read_rows(
    formula: Input, data: Input, request: Request, labels: pd.Index | None = None
) -> tuple[Regression, dict[str, Grouping]]:
    """The rows of one table or of X and y, however few, and their groups.

    Arrays that are one block of more take that block's ``labels``, if they have none.
    """
    whole = held = None
    if isinstance(formula, str):
        whole = Table(data)
        parsed = read_formula(formula, whole, request)
        table, rows, groups = select_rows(whole, parsed, request)
        regression = encode(design_for(formula, parsed, rows, request), table, rows, request)
        held = None if request.every_row else rows.keep
    else:
        regression, labelled = from_arrays(formula, data, request)
        if labels is not None and not labelled:
            regression = replace(regression, index=labels)
        if regression.batch.dims and request.by is not None:
            raise ValueError("with by= or Dask, X must have rows and columns only; see dim=")
        groups = {} if request.by is None else given_groups(request, regression.index, labelled)
        regression = checked(regression, request, group_columns(groups, request.by))
        regression = replace(regression, inputs=_array_inputs(regression, request))
    if request.timed:
        whole = Table(formula) if is_table(formula) else whole
        times = read_stamps(whole, regression.index, request.time, group_names(request.by))
        regression = replace(regression, times=times)
    return grouped(regression, groups, held, request), groups


def grouped(
    data: Regression, groups: dict[str, Grouping], held: Array | None, request: Request
) -> Regression:
    """A regression for each group. Of the rows that ``groups`` cover, it has those ``held``."""
    if not groups:
        return data
    # The rows are copied into padded stacks. Columns that a formula made count too.
    copies = 1.2 + (data.design.formula is not None)
    check_entries(
        copies * (data.X.size + data.Y.size) + 4 * len(data.Y),
        "sorting the rows into groups",
        "fit a few groups at a time, or pass chunks",
    )
    labels = {name: group.labels for name, group in groups.items()}
    batch = group_batch(labels, request.precedent.groups, data.X.shape[-1] + data.Y.shape[-1])
    cell = places(groups, batch)
    known = cell[cell >= 0] if cell.min(initial=0) < 0 else cell
    counts = np.bincount(known, minlength=int(np.prod(batch.shape)))
    cell = cell if held is None else cell[held]
    if zones := {name: group.clock for name, group in groups.items() if group.clock}:
        data = replace(data, design=replace(data.design, zones=zones))
    return replace(data, batch=batch, cell=cell, n_given=counts.reshape(batch.shape), dropped=0)


def _array_inputs(data: Regression, request: Request) -> dict[str, Array]:
    """The columns of X that are asked for, or else those that vary."""
    if request.inputs is None:
        return {}
    terms = data.design.terms
    X = data.X.astype(float)
    chosen = positions(request.inputs, terms, "over")
    if not chosen:
        chosen = np.ptp(X[np.broadcast_to(data.used, X.shape[:-1])], axis=0).nonzero()[0].tolist()
    return {terms[j]: X[..., j] for j in chosen}
