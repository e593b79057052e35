"""Which rows of a table are used, with their weights and labels."""

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr

from bayeslm.data.columns import read_column
from bayeslm.data.request import Input
from bayeslm.data.table import Table, as_vector, levels_like, numbered, row_index
from bayeslm.formula.columns import Column, numbers
from bayeslm.formula.rows import Gaps, Rows
from bayeslm.messages import counted, listing, shown
from bayeslm.numerics.threads import BLOCK, in_threads

WEIGHTS = "(weights)"


def select(
    table: Table, names: Sequence[str], weights: Input = None, also: Mapping[str, Column] = {}
) -> Rows:
    """Read the named columns, and keep the rows that are complete in them and in ``also``."""
    named = [weights] if isinstance(weights, str) else []
    series, index = table.read([*names, *named])
    columns = {name: read_column(each, name) for name, each in series.items()}
    columns = dict(also) | columns
    if weights is not None and not named:
        weights = align(weights, table.labels(index), table.labelled, "weights")
        columns[WEIGHTS] = read_column(weights, "weights")
        weights = WEIGHTS
    return complete(columns, index, weights)


def complete(columns: Mapping[str, Column], index: pd.Index, weights: str | None) -> Rows:
    """Leave out rows with a missing value or with no weight."""
    keep = np.ones(len(index), bool)
    w = None
    if weights is not None:
        if columns[weights].kind == "date":
            raise ValueError("weights must be numbers, and these are dates")
        w = numbers(columns[weights], weights)
        if (bad := w < 0).any():
            raise ValueError(
                f"weights are precisions and cannot be negative, but row "
                f"{shown(index[bad.argmax()])} has {w[bad.argmax()]:g}"
            )
        keep = w != 0
    wanted = keep.copy()
    suspects = []
    gaps = {}
    for name, column in columns.items():
        if column.levels is None and np.isfinite(column.values).all():
            continue
        suspects.append(name)
        if (missing := column.missing() & wanted).any():
            gaps[name] = index[missing.argmax()]
            keep &= ~missing
    whole, kept = keep.all(), list(columns.values())
    if not whole:
        places = np.flatnonzero(keep)
        each = in_threads if len(places) > 4 * BLOCK else map
        kept = list(each(lambda column: column.take(places), kept))
    rows = Rows(
        dict(zip(columns, kept, strict=True)),
        w if whole or w is None else w[keep],
        index,
        None if whole else keep,
        Gaps(0 if whole else int(np.count_nonzero(wanted & ~keep)), gaps),
    )
    for name in suspects:
        column = rows.columns[name]
        if column.levels is None and (bad := np.isinf(column.values)).any():
            raise ValueError(
                f"column {shown(name)} is infinite in row {rows.label(bad.argmax())}; "
                "correct the value, or set it to NaN to leave the row out"
            )
    return rows


def align(values: Input, index: pd.Index, by_label: bool, name: str) -> pd.Series:
    """Values for each row, matched by label when both sides have labels."""
    if name == "weights" and isinstance(values, Real):
        return pd.Series(values, index)
    if isinstance(values, pd.DataFrame):
        values = values.iloc[:, 0] if values.shape[1] == 1 else values.to_numpy()
    if isinstance(values, xr.DataArray) and values.ndim > 1 and index.nlevels > 1:
        values = pd.Series(values.values.ravel(), row_index(values, values.dims))
    values = levels_like(as_vector(values), index)
    if not isinstance(values, pd.Series):
        if not isinstance(values, list) and np.ndim(values) != 1:
            raise ValueError(f"{name} must be one value a row; got shape {np.shape(values)}")
        values, by_label = pd.Series(values, copy=False), False
    if by_label and not values.index.equals(index):
        if numbered(values.index) or numbered(index):
            raise ValueError(
                f"the labels of {name} differ from the rows', and one side has only the default "
                "numbers 0, 1, 2, ..., which need not stand for the same rows. If they do, take "
                f"{name} with .loc[rows.index]; or pass .to_numpy() to match by position"
            )
        matchable = values.index.is_unique and values.index.nlevels == index.nlevels
        absent = index[~index.isin(values.index)] if matchable else index
        if len(absent):
            cause = f"lack {listing(absent, 3)}" if matchable else "cannot be told apart"
            raise ValueError(
                f"the labels of {name} {cause}, so they do not match the rows'; "
                "give both the same index, or pass .to_numpy() to match by position"
            )
        return values.reindex(index)
    if len(values) != len(index):
        raise ValueError(
            f"{name} has {counted(len(values), 'value')} for {counted(len(index), 'row')}"
        )
    return values
