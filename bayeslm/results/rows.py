"""Rows of data set beside a result, for predicting or checking."""

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import sparse

from bayeslm.conjugate.blocks import Sparse
from bayeslm.conjugate.marginals import Columns
from bayeslm.conjugate.posterior import Basis, Posterior
from bayeslm.data.grid import Grid, with_weights
from bayeslm.data.groups import VALUES
from bayeslm.data.labels import Batch, Dims, group_dims, plain_index
from bayeslm.data.layout import Layout
from bayeslm.data.read import read_rows
from bayeslm.data.regression import Regression, stored_checksum
from bayeslm.data.request import Input, Request, Time
from bayeslm.data.table import Table
from bayeslm.formula.design import Design
from bayeslm.limits import check_entries
from bayeslm.messages import counted, listing, shown
from bayeslm.numerics.linalg import Array, dense
from bayeslm.numerics.threads import BLOCK, blocks, in_threads
from bayeslm.results.pack import MOMENTS
from bayeslm.results.result import Result


def new_rows(
    result: Result,
    data: Input,
    weights: Input = None,
    *,
    weighted: bool = True,
    observed: bool = False,
    time: Time = False,
    design: Design | None = None,
) -> Regression:
    """Every row of ``data``, with NaN in those that cannot be used.

    If ``weighted``, their weights are those given, or else the column that weighted the fit.
    If ``observed``, their responses are read too; and so are their times, as ``time`` says.
    A ``design`` that needs fewer columns may stand in for the result's.
    """
    record = result.record
    named = weighted and weights is None and record.weights and record.design.formula is not None
    if named and str(record.weights) in Table(data):
        weights = record.weights
    if weighted and weights is None and record.weights is not None:
        column = f"the column {shown(record.weights)} or " * bool(named)
        errors = "known" in record.options and not record.options.get("se")
        raise ValueError(
            f"this model was fitted with {'standard errors' if errors else 'weights'}, so an "
            f"observation's spread depends on its own: give {column}weights="
            + ("1 / se**2" if errors else ", on the fit's scale")
            + ". A mean (kind='mean') needs none" * (not observed and not result.kind.binary)
        )
    # Standard errors give the rows their weights, unless those are given in their place.
    se = (
        record.options.get("se") or None
        if weighted and (weights is None or record.weights is not None)
        else None
    )
    if se and not Table(data).has(se):
        raise ValueError(
            f"an observation's noise is its own standard error, so give the column {shown(se)}"
            + ". A mean (kind='mean') needs none" * (not observed)
        )
    request = Request(
        result.precedent._replace(design=design or record.design),
        weights if weighted else None,
        responses="all" if observed else "none",
        every_row=True,
        timed=time is not False,
        time=time,
        se=se,
        noisy=weighted,
        sparse="if large" if result.kind.sparse and not result.batch.dims else "never",
    )
    reader = read_beside if design else result.kind.rows or read_beside
    rows = reader(result, data, request).with_errors(se)
    _check_size(result, rows, observed)
    X, Y = (a.astype(float, copy=False) for a in (rows.X, rows.Y))
    if not rows.used.all():
        Y = np.where(rows.used[..., None], Y, np.nan)
        # On a grid, X may be shared with cells that do use the row.
        if rows.used.ndim == 1:
            X = X * np.where(rows.used, 1.0, np.nan)[:, None]
            X = sparse.csr_array(X) if sparse.issparse(X) else X
    return replace(rows, X=X, Y=Y, layout=Layout.of(data, rows.index))


def _check_size(result: Result, rows: Regression, observed: bool) -> None:
    """Refuse rows that would not fit beside their answers and, if ``observed``, their checks."""
    answers = len(rows.index) * np.prod(
        result.batch.shape if rows.cell is None else (), dtype=float
    )
    copies = 1 + observed if rows.used.all() else 3
    held = rows.X.size * (2 if sparse.issparse(rows.X) else 1)  # with the entries' places
    count = copies * held + (14 if observed else 10) * answers * len(result.responses)
    check_entries(count, "the rows and their answers", "use fewer rows, cells or responses")


def fitted_rows(result: Result, data: Input, weights: Input) -> Regression:
    """The rows of ``data`` that a fit would use, in some regression or other."""
    rows = new_rows(result, data, weights, observed=True).complete()
    if not len(rows.index):
        raise ValueError("the data have no complete row")
    return rows


def were_fitted(result: Result, rows: Regression) -> bool:
    """Whether these are its rows. Those that name no group are judged in every regression."""
    held = result.source.variables
    if (rows.n_obs != result.read("n_obs")).any():
        return False
    if "checksum" in held:
        if (abs(result.read("checksum") - stored_checksum(rows.tally.checksum)) > 0).any():
            return False
    if "moments" not in held:
        return True
    sizes = replace(rows, X=abs(rows.X), Y=abs(rows.Y)).moments()
    with np.errstate(invalid="ignore"):
        return not (abs(result.read("moments", MOMENTS) - rows.moments()) > 1e-10 * sizes).any()


def other_rows(result: Result) -> ValueError:
    """The error for rows that should have been the fitted ones, and are not."""
    remedy = "name the groups' column in by=" if result.record.by == [VALUES] else "add that"
    grouped = (
        f". Each row must say which of {listing(result.batch.dims)} it belongs to, so {remedy}; "
        "or else select one regression, and pass only its rows"
    )
    return ValueError(
        f"these are not the {counted(result.read('n_obs').sum(), 'row')} and weights that the "
        f"posterior was fitted to; for other rows use predict{grouped * bool(result.batch.dims)}"
    )


def read_beside(result: Result, data: Input, request: Request) -> Regression:
    """Rows under the request's design. Those that name a group or a cell are its own."""
    design = request.precedent.design or result.record.design
    if design.formula is None:
        return _arrays(design, data, request)
    if isinstance(data, xr.Dataset) and result.record.by != [VALUES]:
        if cell_names(data, result.batch.dims):
            return _on_grid(result, design, covering(data, result.batch), request)
    columns = dict(zip(group_dims(result.record.by), result.record.by, strict=True))
    by = [columns.get(dim) for dim in result.batch.dims]
    if by and all(name is not None and name in Table(data) for name in by):
        request = replace(request, by=by)
    rows = read_rows(design.formula, data, request)[0]
    for dim, labels in rows.batch.labels.items():
        if len(unseen := labels[len(known := result.batch.labels[dim]) :]):
            raise ValueError(
                f"{shown(columns[dim])} has {listing(unseen)}, for which there is no "
                f"regression; the posterior has {listing(known)}"
            )
    return rows


def _arrays(design: Design, data: Input, request: Request) -> Regression:
    observed = request.responses != "none"
    if observed and not (isinstance(data, tuple) and len(data) == 2):
        raise TypeError("this model was fitted to arrays, so give the data as (X, y)")
    X, y = data if observed else (data, None)
    if isinstance(X, str):
        raise TypeError("X must be an array or a table; got str")
    rows = read_rows(X, y, request)[0]
    if rows.batch.dims:
        raise ValueError(f"X must have rows and columns only; got shape {rows.X.shape}")
    if rows.design.responses != design.responses:
        raise ValueError(f"y must hold the responses {listing(design.responses)}")
    return rows


def cell_names(data: xr.Dataset, cells: Dims) -> dict[Hashable, Hashable]:
    """For each of a result's dims ``cells`` that the data have, their own name for it."""
    names = zip(group_dims(list(data.dims)), data.dims, strict=True)
    return {dim: own for dim, own in names if dim in cells}


def covering(data: xr.Dataset, batch: Batch) -> xr.Dataset:
    """The data's part for these cells, in their order and under the names of their dims."""
    names = cell_names(data, batch.dims)
    data = data.rename({own: dim for dim, own in names.items() if own != dim})
    for dim in names:
        labels, own = batch.labels[dim], plain_index(data.get_index(dim))
        by_label = dim in data.indexes and dim in (batch.coords or ()) and not own.equals(labels)
        if by_label and own.is_unique:
            places = own.get_indexer(labels)  # sel would take boolean labels for a mask
            data = data.isel({dim: places[places >= 0]})
        if data.sizes[dim] != len(labels) or (by_label and not own.is_unique):
            raise ValueError(
                f"the new data must cover the posterior's cells along {listing(batch.dims)}"
            )
    return data


def _on_grid(result: Result, design: Design, data: xr.Dataset, request: Request) -> Regression:
    """Variables that run over the cells' own dims, and over one more for the rows."""
    table = Table(data)
    batch = result.batch
    names = design.parsed.predictors if request.responses == "none" else design.parsed.columns
    names = [*names, *(request.inputs or ())]
    used = {dim for name in names for dim in data[table.key(name)].dims} or set(data.dims)
    others = used - set(batch.dims)
    if len(others) > 1:
        raise ValueError(
            f"the new data must have one dim beside the cells', and have {listing(others)}"
        )
    dim = str(others.pop()) if others else "obs"
    data = data if dim in data.dims else data.expand_dims(dim)
    data, weights = with_weights(data, request.weights, dim)
    data = data.assign({"(cells)": (batch.dims, np.empty(batch.shape))})
    return Grid(data, design, batch.dims, replace(request, dim=dim, weights=weights)).read()


def basis_of(result: Result, rows: Regression) -> Basis:
    """How these rows follow from the result's coefficients."""
    kind = result.kind
    return kind.basis(result, rows) if kind.basis else Basis(rows.X, rows.variance)


def mixed_basis(result: Result, rows: Regression, mix: Array | Sparse) -> Basis:
    """The same for the means of ``mix @ rows``, such as their averages and differences."""
    mix = sparse.csr_array(mix)
    if result.kind.mixed:
        basis = result.kind.mixed(result, rows, mix)
    else:
        basis = Basis(_mixed(mix, rows.X), np.full(mix.shape[0], np.nan))
    if rows.offset is None:
        return basis
    return basis._replace(offset=mix @ rows.offset + (0 if basis.offset is None else basis.offset))


def _mixed(mix: Sparse, X: Array) -> Array:
    if sparse.issparse(X) or X.flags.c_contiguous:
        return dense(mix @ X)
    # SciPy would first copy the whole of X into rows.
    return np.stack([mix @ column for column in X.T], 1)


def with_offset(columns: Columns, rows: Regression) -> Columns:
    """Columns (..., n, q) that describe the rows' values, with any offset put back."""
    if rows.offset is None:
        return columns
    moved = ("estimate", "lower", "upper")
    return {name: a + rows.offset if name in moved else a for name, a in columns.items()}


def among_all(columns: Columns, rows: Regression) -> Columns:
    """Columns (n, q) of one regression's used rows, with NaN put in for its other ``rows``."""
    if rows.used.all():
        return columns
    places = rows.used.cumsum() - 1
    return {name: np.where(rows.used[:, None], a[places], np.nan) for name, a in columns.items()}


def row_dims(result: Result, rows: Regression) -> Dims:
    """The dims of a value for each row."""
    return (*(result.batch.dims if rows.cell is None else ()), "obs")


def map_rows(
    work: Callable[..., Columns], posterior: Posterior, basis: Basis, rows: Regression
) -> Columns:
    """Arrays (..., n, q or 1) from ``work(posterior, basis, Y)``, on blocks that fit in memory."""
    n = len(rows.index)
    cell = rows.cell
    if cell is None and posterior.components == 1:
        return work(posterior, basis, rows.Y)

    def shared(part: slice) -> Columns:
        return work(posterior, basis.indexed(lambda a: a[..., part, :]), rows.Y[..., part, :])

    def own(part: slice) -> Columns:
        # Each row becomes a batch of its own, beside a copy of its group's law.
        law = posterior.take(np.asarray(cell)[part].clip(0))
        columns = work(law, basis.indexed(lambda a: a[part, None]), rows.Y[part, None])
        return {name: values[..., 0, :] for name, values in columns.items()}

    q = len(rows.design.responses)
    k, laws = rows.X.shape[-1] + q, posterior.components * q
    if cell is None:
        parts = in_threads(shared, blocks(n, 4 * BLOCK // (laws * posterior.cells)))
    else:
        parts = list(map(own, blocks(n, 16 * BLOCK // (k * max(k, laws)))))
    return {name: np.concatenate([part[name] for part in parts], -2) for name in parts[0]}
