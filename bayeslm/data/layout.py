"""Values for rows, put back on the dims of the xarray object that the rows came from."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeslm.data.labels import Batch, Dims, group_dims, plain_index, plain_name
from bayeslm.data.request import Input
from bayeslm.data.table import row_index
from bayeslm.numerics.linalg import Array


class Layout(NamedTuple):
    """Where rows lie in a Dataset."""

    data: xr.Dataset
    dims: Dims  # those that were flattened into rows
    places: Array  # each row's position among their entries

    @classmethod
    def of(cls, data: Input, index: pd.Index) -> "Layout | None":
        """The layout of the rows labelled by ``index``; None if the data have no dims."""
        data = data[0] if isinstance(data, tuple) else data
        if not isinstance(data, xr.Dataset | xr.DataArray):
            return None
        # A stacked dim's index goes by its levels' names.
        dims = [dim for dim in data.dims if data.get_index(dim).names == index.names]
        dims = dims or [dim for dim in index.names if dim in data.dims]
        if isinstance(data, xr.DataArray):
            dims = dims or [d for d in data.dims if d != "term" and data.sizes[d] == len(index)][:1]
            data = data.to_dataset(name="(values)")
        every = row_index(data, dims)
        if every.equals(index):
            return cls(data, tuple(dims), np.arange(len(index)))
        if every.is_unique and ((places := every.get_indexer(index)) >= 0).all():
            return cls(data, tuple(dims), places)
        return None

    def take(self, rows: Array) -> "Layout":
        """That of some of the rows."""
        return self._replace(places=self.places[rows])

    def arrange(self, out: xr.Dataset) -> xr.Dataset:
        """A result over ``obs``, made to line up with the data. Where no row is, it has NaN."""
        data = self.data
        out = out.drop_vars([dim for dim in self.dims if dim in out.coords and not out[dim].ndim])
        # A cell's dim had a suffix in case of a clash, which this result may not have.
        cells = {
            dim: own
            for own, dim in zip(data.dims, group_dims(list(data.dims)), strict=True)
            if dim in out.dims and own not in self.dims
        }
        taken = {*out.variables, *out.dims}
        free = {
            dim: own for dim, own in cells.items() if own not in taken and own == plain_name(own)
        }
        out = out.rename(free)

        rows = Batch.of(data, self.dims)
        labels = xr.Dataset(coords=rows.coords)
        labels = labels.drop_vars([name for name, each in labels.coords.items() if not each.ndim])
        names = {name: plain_name(name) for name in (*self.dims, *labels.coords)}
        for name in names:
            while names[name] in {*out.variables, *out.dims} - {"obs"}:
                names[name] = f"{names[name]}_row"
        labels = labels.rename({n: new for n, new in names.items() if n != new and n in labels})
        sizes = {names[dim]: data.sizes[dim] for dim in self.dims}
        labels = labels.rename_dims({d: names[d] for d in labels.dims if d not in sizes})
        spread = {name: self._spread(out.variables[name], sizes) for name in out.data_vars}
        out = xr.Dataset(spread, out.coords).assign_coords(labels.coords)

        for dim in [dim for dim in data.indexes if dim in out.dims and dim in out.indexes]:
            own = data.indexes[dim]
            plain = plain_index(own)
            if (plain.dtype.kind == "M" and plain.dtype != own.dtype) or not plain.equals(own):
                # xarray would find none of these labels among the data's, so go by position.
                out = out.reindex({dim: np.asarray(plain)}, copy=False).drop_indexes(dim)
        return out

    def _spread(self, variable: xr.Variable, sizes: dict[Hashable, int]) -> xr.Variable:
        if "obs" not in variable.dims:
            return variable
        axis, values = variable.dims.index("obs"), variable.values
        before, after = values.shape[:axis], values.shape[axis + 1 :]
        size = math.prod(sizes.values())
        if not np.array_equal(self.places, np.arange(size)):
            values = np.full((*before, size, *after), np.nan)
            np.moveaxis(values, axis, 0)[self.places] = np.moveaxis(variable.values, axis, 0)
        dims = (*variable.dims[:axis], *sizes, *variable.dims[axis + 1 :])
        return xr.Variable(dims, values.reshape((*before, *sizes.values(), *after)))


def over_obs(scores: xr.Dataset) -> xr.Dataset:
    """A result of ``loo`` with its rows along ``obs``, whatever dims they lie on."""
    dims = [dim for dim in scores.log_density.dims if dim not in scores.elpd.dims]
    if dims == ["obs"]:
        return scores
    labelled = scores.assign_coords({dim: scores[dim].values for dim in dims})
    labels = np.asarray(plain_index(row_index(labelled, dims)))
    bare = scores.drop_vars([n for n, each in scores.coords.items() if set(each.dims) & set(dims)])
    flat = bare.stack({"(rows)": dims}, create_index=False).rename_dims({"(rows)": "obs"})
    return flat.assign_coords(obs=labels).dropna("obs", how="all")
