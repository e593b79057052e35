"""Functions of each cell's posterior, which leave a lazy grid lazy."""

import inspect
from collections.abc import Callable, Hashable
from copy import deepcopy
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
import xarray as xr

from bayeslm.data.grid import with_weights
from bayeslm.data.labels import Batch, Dims, plain_index, plain_name
from bayeslm.data.lazy import computed, cuts_for, is_dask, is_lazy, map_cells, stand_in
from bayeslm.data.request import Input
from bayeslm.data.table import Table
from bayeslm.results.result import GRID_SIZE, Result, unpack
from bayeslm.results.rows import cell_names, covering

Arguments = ParamSpec("Arguments")


def cellwise(verb: Callable[Arguments, xr.Dataset]) -> Callable[Arguments, xr.Dataset]:
    """Have ``verb`` answer lazily, a block of cells at a time, if Dask holds ``post`` or ``new``.

    No cell's answer may depend on another cell.
    """
    signature = inspect.signature(verb)

    @wraps(verb)
    def perhaps_lazily(*args: Arguments.args, **kwargs: Arguments.kwargs) -> xr.Dataset:
        if any(map(is_lazy, (*args, *kwargs.values()))):
            options = signature.bind(*args, **kwargs).arguments
            if (out := _lazily(verb, options.pop("post"), options)) is not None:
                return out
        return verb(*args, **kwargs)

    return perhaps_lazily


def _lazily(
    verb: Callable[..., xr.Dataset], post: Input, options: dict[str, Any]
) -> xr.Dataset | None:
    """None if there is no lazy grid, or the answer may not run over its cells."""
    if not isinstance(post, xr.Dataset) or not {"coef", "design"} <= post.variables.keys():
        return None
    result = unpack(_with_designs(post), load=False)
    cells = _cells(result)
    new: Input = options.get("new")
    if not cells or not result.grid_size or (new is not None and result.records[0].by):
        return None  # after by=, a row may name its own regression

    parts = [result.source.assign_attrs({GRID_SIZE: result.grid_size})]
    own_names: dict[Hashable, Hashable] = {}  # of the cells' dims, in the new data
    needed = _needed(result, new, options.get("weights"))
    if isinstance(new, xr.Dataset):
        new = _unread_as_zeros(options.pop("new"), needed)
        if isinstance(options.get("weights"), xr.DataArray):
            new, options["weights"] = with_weights(new, options["weights"], None)
        own_names = {dim: own for dim, own in cell_names(new, cells).items() if own != dim}
        parts.append(covering(new, Batch.of(result.source, cells)))
    elif is_dask(new) or hasattr(new, "collect"):  # once, and not again for each block
        options["new"] = Table(new).only(needed).data if needed else new
    held = [post.variables["coef"], *(v for part in parts[1:] for v in part.variables.values())]
    if not any(dim in cells for variable in held for dim in variable.chunksizes):
        return None
    options = deepcopy(options)  # the caller may change a table before this is computed

    def work(post: xr.Dataset, *new: xr.Dataset) -> xr.Dataset:
        return verb(post, *(each.rename(own_names) for each in new), **options)

    # One cell of gaps shows the answer's layout, and finds a bad argument now.
    corners = [stand_in(part, cells) for part in parts]
    layout = work(corners[0].assign(coef=corners[0].coef.variable * np.nan), *corners[1:])
    restored = {dim: own for dim, own in own_names.items() if dim not in layout.dims}
    layout = layout.rename(_reversed(restored))
    width = max(v.size for each in (layout, *corners) for v in each.variables.values())
    variables = map_cells(work, parts, cuts_for(parts, cells, width), layout)
    out = xr.Dataset(variables, _coords(layout, result.batch, cells, parts))
    for dim in out.indexes.keys() - layout.indexes.keys():  # by position, as in Layout.arrange
        labels = plain_index(new.indexes[own_names.get(dim, dim)])
        out = out.reindex({dim: np.asarray(labels)}).drop_indexes(dim)
    return out.rename(restored)


def _reversed(names: dict[Hashable, Hashable]) -> dict[Hashable, Hashable]:
    return {new: old for old, new in names.items()}


def _with_designs(post: xr.Dataset) -> xr.Dataset:
    """With ``design`` in memory; and if each cell has its own, with none left empty by a join."""
    post = computed(post, ["design"])
    if not post.design.ndim:
        return post
    texts = post.design.values
    known = np.vectorize(lambda text: type(text) is str and text != "", [bool])(
        texts.astype(object)
    )
    return post.assign(
        design=(post.design.dims, np.where(known, texts, texts.flat[known.argmax()]))
    )


def _cells(result: Result) -> Dims:
    """The dims of separate regressions, which a model's own times and clusters are not."""
    kind, one = result.kind, stand_in(result.source, result.batch.dims)
    own = kind.together(kind.latest(one)).coef.dims
    return tuple(dim for dim in result.batch.dims if dim in own)


def _needed(result: Result, new: Input, weights: Input) -> list[str]:
    """The columns of new data that may be read."""
    record = result.records[0]
    if new is None or record.design.formula is None:
        return []
    table = Table(new)
    if result.kind.rows:  # which may read any
        return list(map(str, table.columns))
    names = [*record.design.parsed.predictors, weights, record.weights]
    return [name for name in names if isinstance(name, str) and table.has(name)]


def _unread_as_zeros(new: xr.Dataset, needed: list[str]) -> xr.Dataset:
    """Such a variable still says which dims the rows have, and now costs nothing."""
    keys = set(map(Table(new).key, needed))
    unread = [key for key in new.data_vars if new.variables[key].chunks and key not in keys]
    return new.assign({key: xr.zeros_like(new.variables[key], bool) for key in unread})


def _coords(
    layout: xr.Dataset, batch: Batch, cells: Dims, parts: list[xr.Dataset]
) -> xr.Coordinates:
    """The layout's coordinates, with the true ones wherever it has one cell's or made-up gaps."""
    lazy = {plain_name(k): c.variable for p in parts for k, c in p.coords.items() if c.chunks}
    coords = layout.drop_vars(layout.data_vars)
    for name, own in coords.variables.items():
        source = lazy.get(name, lazy.get(str(name).removesuffix("_row")))
        if source is not None and not set(own.dims) & set(cells):
            coords = coords.assign_coords({name: (own.dims, source.data, source.attrs)})
    over_cells = [name for name, own in coords.variables.items() if set(own.dims) & set(cells)]
    whole = xr.Dataset(coords=batch.coords)
    whole = whole.drop_vars(whole.coords.keys() - set(over_cells))
    return coords.drop_vars(over_cells).assign_coords(whole.coords).coords
