"""Which group each row belongs to."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeslm.data.columns import as_times, read_column
from bayeslm.data.labels import Batch, group_dims
from bayeslm.data.request import Input, Request
from bayeslm.data.rows import align
from bayeslm.data.table import Table
from bayeslm.formula.columns import Column, in_order, sorted_codes
from bayeslm.formula.dates import is_zoned, on_the_wall
from bayeslm.limits import check_entries
from bayeslm.messages import listing, shown
from bayeslm.numerics.linalg import Array

UNNAMED = "group"
VALUES = ""  # in a record, in place of a name: no column of new rows says their groups


class Grouping(NamedTuple):
    """One column of group labels, coded in the order that results will use."""

    column: Column
    labels: pd.Index
    order: pd.Index | None = None  # all of a categorical's labels, used or not
    clock: str = ""  # of zoned dates, the one that the labels show


def group_names(by: Input) -> list[str]:
    """The columns that ``by`` names; none if it holds the labels themselves."""
    if isinstance(by, str):
        return [by]
    listed = isinstance(by, list | tuple) and all(isinstance(each, str) for each in by)
    return list(by) if listed and len(set(by)) == len(by) else []


def read_groups(table: Table, request: Request) -> dict[str, Grouping]:
    """The groups of a table's rows, from columns' names or from labels."""
    series, index = table.read(group_names(request.by))
    if not series:
        return given_groups(request, table.labels(index), table.labelled)
    return {name: _grouping(each, name, request) for name, each in series.items()}


def given_groups(request: Request, index: pd.Index, by_label: bool) -> dict[str, Grouping]:
    """The groups, from a label for each row."""
    if isinstance(labels := request.by, str):
        raise ValueError("with arrays, give by= a label for each row, not a column's name")
    name = str(getattr(labels, "name", None) or UNNAMED)
    return {name: _grouping(align(labels, index, by_label, "by"), name, request)}


def as_column(by: Input, data: Input) -> Input:
    """A column's name in place of that very column, so that new rows can say their groups.

    The name alone shows nothing, since whatever is derived from a column keeps it.
    """
    pandas = isinstance(by, pd.Series) and isinstance(data, pd.DataFrame | Mapping)
    xarray = isinstance(by, xr.DataArray) and isinstance(data, xr.Dataset)
    if (pandas or xarray) and isinstance(by.name, str) and by.name in data:
        return by.name if by.equals(data[by.name]) else by
    return by


def recorded(by: Input, table: Table | None) -> list[str]:
    """The columns in which new rows may say their groups."""
    if by is None or group_names(by):
        return group_names(by)
    mistakable = getattr(by, "name", None) or (table is not None and UNNAMED in table)
    return [VALUES if mistakable else UNNAMED]


def group_columns(groups: Mapping[str, Grouping], by: Input) -> dict[str, Column]:
    """The groups' codes, under names that hide no other column."""
    return {name if group_names(by) else "(by)": group.column for name, group in groups.items()}


def group_batch(
    labels: Mapping[str, pd.Index], known: Mapping[Hashable, pd.Index], k: int
) -> Batch:
    """Regressions of ``k`` columns for these groups, after any that are already ``known``."""
    grid = dict(zip(group_dims(list(labels)), labels.values(), strict=True))
    for dim in grid.keys() & known.keys():
        new = grid[dim].difference(known[dim])
        grid[dim] = known[dim].append(new) if len(new) else known[dim]
    check_entries(
        4 * k * k * np.prod([len(each) for each in grid.values()], dtype=float),
        "the groups' posteriors",
        "use fewer groups, or join nested labels into one column",
    )
    return Batch(grid)


def places(groups: Mapping[str, Grouping], batch: Batch) -> Array:
    """Each row's place in the flattened batch, or -1 if a label is missing."""
    codes = [
        group.column.values
        if labels is group.labels
        else np.append(labels.get_indexer(group.labels), -1)[group.column.values]
        for group, labels in zip(groups.values(), batch.labels.values(), strict=True)
    ]
    place = codes[0].astype(np.intp, copy=False)
    for each, size in zip(codes[1:], batch.shape[1:], strict=True):
        place = np.where((place < 0) | (each < 0), -1, place * size + each)
    return place


def group_index(levels: Sequence[Hashable]) -> pd.Index:
    """Levels as labels that any netCDF file can hold."""
    if any(isinstance(level, str) for level in levels):
        index = pd.Index(list(map(str, levels)), dtype=object)
        if not index.is_unique:
            raise ValueError(
                f"the groups {listing(index[index.duplicated()])} are labelled both by "
                "number and by text; give the column one dtype"
            )
        return index
    return pd.Index(levels)


def _grouping(series: pd.Series, name: str, request: Request) -> Grouping:
    column = read_column(series, name)
    column = column.text or column
    if column.levels is None:
        # Numbers and times are their own labels, and are not tidied one by one.
        timed = column.kind in ("date", "duration")
        values = as_times(series, column.kind) if timed else column.values
        codes, distinct = sorted_codes(values, name)
        labels = pd.Index(distinct.astype(bool) if column.kind == "boolean" else distinct)
        if labels.dtype.kind == "f" and (labels % 1 == 0).all():
            labels = labels.astype(int)  # a missing label had made floats of them
        clock = ""
        if is_zoned(column.clock):
            earlier = request.precedent.design
            clock = (earlier.zones if earlier else {}).get(name, column.clock)
            labels = on_the_wall(labels, clock)
            if not labels.is_unique:
                raise ValueError(
                    f"the clocks go back in {shown(name)}, so two groups would be called "
                    f"{labels[labels.duplicated()][0]}; convert it with tz_convert('UTC')"
                )
        return Grouping(Column(codes, "category", []), labels, clock=clock)
    if column.kind == "category":
        levels, order = column.take(column.values >= 0).used_levels(), group_index(column.levels)
    else:  # text has only the levels that occur
        levels, order = in_order(column.levels), None
    place = {level: i for i, level in enumerate(levels)}
    codes = np.array([*(place.get(level, -1) for level in column.levels), -1])[column.values]
    return Grouping(Column(codes, "category", []), group_index(levels), order)
