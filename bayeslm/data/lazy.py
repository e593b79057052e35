"""Data that Dask holds, and such Datasets a block at a time."""

import itertools
import operator
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import xarray as xr

from bayeslm.data.labels import Batch, Dims
from bayeslm.data.request import Input, Missing
from bayeslm.numerics.linalg import Array

#: For each dim of a grid's cells, the lengths of its blocks.
Cuts: TypeAlias = Mapping[Hashable, tuple[int, ...]]


def is_dask(data: Input) -> bool:
    """Whether this is a Dask array or frame, told without loading Dask."""
    return type(data.data if isinstance(data, xr.DataArray) else data).__module__.startswith("dask")


def is_lazy(data: Input) -> bool:
    """Whether this is an xarray object with some part that Dask holds."""
    if isinstance(data, xr.DataArray):
        return data.chunks is not None
    return isinstance(data, xr.Dataset) and any(v.chunks for v in data.variables.values())


def computed(data: xr.Dataset, keys: Iterable[Hashable]) -> xr.Dataset:
    """The data with these variables in memory, so that reading one twice computes it once."""
    lazy = {key: data.variables[key] for key in keys if data.variables[key].chunks}
    return data.assign(xr.Dataset(lazy).compute().variables) if lazy else data


def each_block(data: xr.Dataset) -> Iterator[xr.Dataset]:
    """The blocks in turn, computed; data in memory are one block."""
    if not is_lazy(data):
        yield data
        return
    for _, where in _blocks(data.unify_chunks().chunksizes):
        yield data.isel(where).compute()


def lazily(
    data: xr.Dataset,
    batch: Dims,
    dim: str,
    work: Callable[[xr.Dataset, Missing], xr.Dataset],
    missing: Missing,
) -> xr.Dataset:
    """Map ``work(block, missing)`` over blocks that each hold whole cells."""
    # One cell with one made-up gap shows the result's layout, and finds a bad prior now.
    layout = work(stand_in(data, (*batch, dim)), "drop")
    cuts = cuts_for([data], batch, data.sizes[dim])
    variables = map_cells(
        lambda block: work(block, missing), [data], cuts, layout.drop_vars("design")
    )
    coords = layout.drop_dims(batch).assign_coords(Batch.of(data, batch).coords).coords
    return xr.Dataset(variables | {"design": layout.variables["design"]}, coords, layout.attrs)


def stand_in(data: xr.Dataset, dims: Dims) -> xr.Dataset:
    """The first entry along ``dims``, with gaps in place of whatever would have to be computed."""
    corner = data.isel({dim: slice(1) for dim in dims if dim in data.dims})
    gaps = {
        name: (v.dims, np.full(v.shape, *(("NaT", v.dtype) if v.dtype.kind in "Mm" else [np.nan])))
        for name, v in corner.variables.items()
        if v.chunks
    }
    return corner.assign(gaps)


def cuts_for(parts: Sequence[xr.Dataset], cells: Dims, width: int) -> Cuts:
    """Blocks of whole cells, each of which stands for ``width`` numbers.

    They are the blocks that the parts have, unless those would be too large for Dask.
    """
    import dask
    from dask.array.core import normalize_chunks
    from dask.utils import parse_bytes

    ends = {dim: {0, parts[0].sizes[dim]} for dim in cells}
    for variable in (v for part in parts for v in part.variables.values()):
        for dim, lengths in variable.chunksizes.items():
            ends.get(dim, set()).update(itertools.accumulate(lengths))
    cuts = [tuple(np.diff(sorted(each)).tolist()) for each in ends.values()]
    most = max(parse_bytes(dask.config.get("array.chunk-size")) // (8 * max(width, 1)), 1)
    if np.prod([max(each) for each in cuts], dtype=float) > most:
        cuts = normalize_chunks("auto", tuple(map(sum, cuts)), most, "i1", tuple(cuts))
    return dict(zip(cells, cuts, strict=True))


def map_cells(
    work: Callable[..., xr.Dataset], parts: Sequence[xr.Dataset], cuts: Cuts, layout: xr.Dataset
) -> dict[Hashable, xr.Variable]:
    """The variables of ``work(*parts)``, as Dask arrays with one task for each block of cells.

    ``layout`` is what ``work`` gives for one cell. This is not ``xarray.map_blocks``, which takes
    none of pandas' own dtypes, and may give two jobs on the same data the same name.
    """
    from dask.array import Array as DaskArray
    from dask.highlevelgraph import HighLevelGraph

    name = f"bayeslm-{uuid.uuid4().hex}"
    lazy = {
        (i, key): v.copy(data=v.data.rechunk([cuts.get(dim, -1) for dim in v.dims]))
        for i, part in enumerate(parts)
        for key, v in part.variables.items()
        if v.chunks
    }
    held = [part.drop_vars([key for j, key in lazy if j == i]) for i, part in enumerate(parts)]
    slots = [_Slot(i, key, v.dims, key in parts[i].coords) for (i, key), v in lazy.items()]
    names = list(layout.data_vars)

    def key_of(array: str, dims: Dims, place: Mapping[Hashable, int]) -> tuple[Any, ...]:
        return array, *(place.get(dim, 0) for dim in dims)

    tasks: dict[Any, Any] = {}
    picks: list[dict[Any, Any]] = [{} for _ in names]
    for place, where in _blocks(cuts):
        own = [part.isel(where, missing_dims="ignore") for part in held]
        sources = [key_of(v.data.name, v.dims, place) for v in lazy.values()]
        task = key_of(name, tuple(cuts), place)
        tasks[task] = (partial(_run, work, own, slots, names), sources)
        for i, key in enumerate(names):
            picks[i][key_of(f"{key}-{name}", layout.variables[key].dims, place)] = (
                operator.getitem,
                task,
                i,
            )

    shared = HighLevelGraph.from_collections(name, tasks, [v.data for v in lazy.values()])
    variables = {}
    for key, layer in zip(names, picks, strict=True):
        one, array = layout.variables[key], f"{key}-{name}"
        graph = HighLevelGraph(
            {**shared.layers, array: layer}, {**shared.dependencies, array: {name}}
        )
        chunks = [cuts.get(dim, (size,)) for dim, size in one.sizes.items()]
        variables[key] = xr.Variable(one.dims, DaskArray(graph, array, chunks, one.dtype))
    return variables


class _Slot(NamedTuple):
    """Where a computed array belongs."""

    part: int
    name: Hashable
    dims: Dims
    is_coord: bool


def _run(
    work: Callable[..., xr.Dataset],
    parts: list[xr.Dataset],
    slots: list[_Slot],
    names: list[Hashable],
    arrays: list[Array],
) -> list[Array]:
    parts = [part.copy() for part in parts]
    for slot, values in zip(slots, arrays, strict=True):
        part = parts[slot.part]
        (part.coords if slot.is_coord else part)[slot.name] = (slot.dims, values)
    out = work(*parts)
    return [out.variables[name].values for name in names]


def _blocks(cuts: Cuts) -> Iterator[tuple[dict[Hashable, int], dict[Hashable, slice]]]:
    """Each block's number along each dim, and its slice."""
    edges = {dim: [0, *itertools.accumulate(lengths)] for dim, lengths in cuts.items()}
    for numbers in np.ndindex(*map(len, cuts.values())):
        place = dict(zip(cuts, numbers, strict=True))
        yield place, {dim: slice(*edges[dim][i : i + 2]) for dim, i in place.items()}
