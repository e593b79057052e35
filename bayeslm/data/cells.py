"""Which entries of a Dataset its cells use, and those entries as rows."""

import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeslm.data.columns import read_column
from bayeslm.data.labels import Dims
from bayeslm.data.request import Request
from bayeslm.data.rows import complete
from bayeslm.data.table import Table, flatten
from bayeslm.formula.columns import Column, numbers
from bayeslm.formula.parse import Formula
from bayeslm.formula.rows import Gaps, Rows
from bayeslm.numerics.linalg import Array


@cache  # and not a constant, since making any variable loads Dask
def everywhere() -> xr.Variable:
    """The mask that rules nothing out."""
    return xr.Variable((), True)


class Usage(NamedTuple):
    """Masks that broadcast over a grid. Those of lazy variables are lazy."""

    used: xr.Variable  # complete, and of positive weight
    wanted: xr.Variable  # not of weight zero
    missing: dict[str, xr.Variable]  # for each variable that is read, and may have gaps
    bounded: set[str]  # the variables that are seen to hold numbers, none of them infinite

    @classmethod
    def of(cls, data: xr.Dataset, formula: Formula, request: Request) -> "Usage":
        """Choose among a grid's entries as ``select_rows`` does among a table's rows."""
        outcomes = formula.outcomes if request.responses != "none" else []
        others = [*formula.predictors, *(request.inputs or ())]
        wanted = everywhere()
        if weights := request.weights:
            others.append(weights)
            wanted = _mask(data, weights, lambda column: numbers(column, weights) != 0)
        table, names = Table(data), (*outcomes, *others)
        numeric = {name: data.variables[table.key(name)] for name in names}
        numeric = {name: v for name, v in numeric.items() if _holds_numbers(v)}
        finite = {name for name, v in numeric.items() if np.isfinite(v.values).all()}
        bounded = {n for n, v in numeric.items() if n in finite or not np.isinf(v.values).any()}
        masks = {name: _mask(data, name, Column.missing) for name in names if name not in finite}
        missing = {name: mask for name, mask in masks.items() if mask.chunks or mask.values.any()}
        known = {name: ~mask for name, mask in missing.items()}

        def has(names: Sequence[str]) -> xr.Variable:
            return _all(*(known[name] for name in names if name in known))

        seen = has(outcomes)
        if request.responses == "some":
            seen = reduce(operator.or_, (has(y.columns()) for y in formula.responses))
        return cls(_all(wanted, seen, has(others)), wanted, missing, bounded)

    def gaps(self, data: xr.Dataset, dims: Dims) -> Gaps:
        """The entries that are left out for a missing value, in all the cells."""
        first = {}
        for name, missing in self.missing.items():
            own = spanned(dims, [missing])
            if (lost := _all(missing, anywhere(self.wanted, own))).values.any():
                first[name] = _Labels(data, own)[flatten(lost, _sizes(data, own)).argmax()]
        if not first:
            return Gaps()
        lost = flatten(_all(self.wanted, ~self.used), _sizes(data, dims))
        return Gaps(int(np.count_nonzero(lost)), first)


class _Labels:
    """The labels of the entries along some dims, flattened, and made only when one is named."""

    def __init__(self, data: xr.Dataset, dims: Dims) -> None:
        self.data, self.sizes = data, _sizes(data, dims)

    def __len__(self) -> int:
        return math.prod(self.sizes.values())

    def __getitem__(self, position: int | np.integer) -> Hashable:
        place = np.unravel_index(position, tuple(self.sizes.values()))
        each = tuple(self.data.get_index(d)[i] for d, i in zip(self.sizes, place, strict=True))
        return each if len(each) > 1 else each[0]


def as_rows(
    data: xr.Dataset,
    names: Sequence[str],
    dims: Dims,
    used: xr.Variable,
    weights: str | None = None,
    checked: bool = False,
) -> tuple[Rows, tuple[int, ...]]:
    """Variables as rows, and their shape over ``dims``: 1 where none of them varies.

    An entry that cells share is one row, which is kept if it is ``used`` in any of them.
    If all are kept, ``checked`` variables are not searched for gaps or infinities.
    """
    table = Table(data)
    variables = {name: data.variables[table.key(name)] for name in names}
    own = spanned(dims, list(variables.values()))
    sizes = _sizes(data, own)
    columns = {name: _column(flatten(v, sizes), name) for name, v in variables.items()}
    index, shape = _Labels(data, own), tuple(sizes.get(d, 1) for d in dims)
    if not (kept := anywhere(used, own)).values.all():
        columns["(used)"] = Column(flatten(kept, sizes).astype(np.int8) - 1, "category", [])
    elif checked:
        return Rows(columns, None, index, None, Gaps()), shape
    return complete(columns, index, weights), shape


def anywhere(mask: xr.Variable, dims: Sequence[Hashable]) -> xr.Variable:
    """Where along ``dims`` the mask holds, anywhere along its other dims."""
    others = [dim for dim in mask.dims if dim not in dims]
    return mask.any(others) if others else mask


def spanned(dims: Dims, variables: Sequence[xr.Variable]) -> Dims:
    """The rows' dim, which is the last, and those along which any variable runs."""
    return tuple(d for d in dims if d == dims[-1] or any(d in v.dims for v in variables))


def is_numeric(variable: xr.Variable) -> bool:
    """Whether the dtype alone shows numbers, booleans or times."""
    return isinstance(variable.dtype, np.dtype) and variable.dtype.kind in "fiubMm"


def holds_labels(variable: xr.Variable, name: str) -> bool:
    """Whether a variable holds text or categories; if it is lazy, whether it may."""
    if is_numeric(variable):
        return False
    return bool(variable.chunks) or _whole(variable, name).levels is not None


def _holds_numbers(variable: xr.Variable) -> bool:
    """Whether a variable is in memory, and holds numbers that are not times."""
    return is_numeric(variable) and variable.dtype.kind not in "Mm" and not variable.chunks


def _all(*masks: xr.Variable) -> xr.Variable:
    """Where every mask holds. One that rules nothing out is spared its pass over the grid."""
    telling = [mask for mask in masks if mask is not everywhere()]
    return reduce(operator.and_, telling) if telling else everywhere()


def _sizes(data: xr.Dataset, dims: Dims) -> Mapping[Hashable, int]:
    return {dim: data.sizes[dim] for dim in dims}


def _column(values: Array, name: str) -> Column:
    return read_column(pd.Series(values, copy=False), name)


def _whole(variable: xr.Variable, name: str) -> Column:
    return _column(flatten(variable, variable.sizes), name)


def _mask(data: xr.Dataset, name: str, test: Callable[[Column], Array]) -> xr.Variable:
    """A test of each entry of a variable, read as a table's column would be."""
    variable = data.variables[Table(data).key(name)]

    def tested(block: Array) -> Array:
        return test(_column(block.ravel(), name)).reshape(block.shape)

    if variable.chunks:
        return xr.Variable(variable.dims, variable.data.map_blocks(tested, meta=np.empty(0, bool)))
    return xr.Variable(variable.dims, test(_whole(variable, name)).reshape(variable.shape))
