"""The data as they would be with some columns set, for each combination of values."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bayeslm.conjugate.blocks import Sparse
from bayeslm.data.groups import group_names
from bayeslm.data.request import Input
from bayeslm.data.table import Table
from bayeslm.messages import shown, suggestion
from bayeslm.numerics.linalg import Array
from bayeslm.results.predictors import array_frame, factors_in, levels_in, predictor_frame, short
from bayeslm.results.result import Result
from bayeslm.results.rows import cell_names, covering, new_rows

_MOST_VALUES = 50  # of a numeric column in by=
_CELL = "(cell)"


def predictors_of(result: Result, data: Input, noisy: bool = False) -> pd.DataFrame:
    """The columns that the means depend on, in every row. A grouping's may be absent."""
    design = result.record.design
    if design.formula is None:
        X = data[0] if isinstance(data, tuple) else data
        return array_frame(design, new_rows(result, X, weighted=False).X)
    absent = [name for name in design.parsed.groupers if not Table(data).has(name)]
    names = replace(design, absent=absent, noise=design.noise if noisy else None).parsed.predictors
    return predictor_frame(
        design, data, [*dict.fromkeys([*names, *result.record.options.get("over", ())])]
    )


class Rows(NamedTuple):
    """Complete rows to average over, in sets: one for each regression, or one for all."""

    frame: pd.DataFrame
    cell: Array  # each row's set; they are in order
    n_sets: int

    def own(self, place: int) -> "Rows":
        """Those of one regression, by its place in the flattened batch."""
        if self.n_sets == 1:
            return self
        part = slice(*self.cell.searchsorted([place, place + 1]))
        return Rows(self.frame.iloc[part], self.cell[part] - place, 1)


def own_rows(result: Result, data: Input, frame: pd.DataFrame) -> Rows:
    """The regressions of a batch share all the rows, unless the data say whose each is."""
    batch, cell = result.batch, None
    count = int(np.prod(batch.shape))
    if isinstance(data, xr.Dataset) and cell_names(data, batch.dims):
        data = covering(data, batch)
        if {dim for name in frame for dim in data[Table(data).key(name)].dims} & set(batch.dims):
            data = data.assign({_CELL: (batch.dims, np.arange(count).reshape(batch.shape))})
            frame = predictor_frame(result.record.design, data, [*frame, _CELL])
            cell = frame.pop(_CELL).to_numpy()
    elif batch.dims:
        cell = new_rows(result, data, weighted=False).cell
    if cell is None:
        frame = frame.dropna() if frame.isna().any(axis=None) else frame
        return Rows(frame, np.zeros(len(frame), int), 1)
    kept = np.flatnonzero(frame.notna().all(axis=1) & (cell >= 0))
    kept = kept[np.argsort(cell[kept], kind="stable")]
    return Rows(frame.take(kept), cell[kept], count)


@dataclass(frozen=True)
class Scenarios:
    """Columns that are ``gridded`` to report on, held ``fixed``, or ``balanced`` over levels."""

    gridded: dict[str, list[Hashable]]
    fixed: dict[str, Hashable]
    balanced: dict[str, list[Hashable]]

    @classmethod
    def of(
        cls,
        result: Result,
        frame: pd.DataFrame,
        by: Input,
        at: Mapping[str, Input] | None,
        balance: bool,
    ) -> "Scenarios":
        """From the options of ``means``."""
        design, at = result.record.design, dict(at or {})
        for name in (*(by := group_names(by)), *at):
            if name not in frame:
                raise ValueError(
                    f"the model's mean does not depend on {shown(name)}, so setting it would "
                    f"change nothing; {suggestion(name, frame.columns)}"
                )
        frame = frame.dropna() if frame.isna().any(axis=None) else frame
        factors = factors_in(design, frame)
        gridded = {name: levels_in(frame[name]) for name in by if name not in at}
        if many := [n for n in gridded if n not in factors and len(gridded[n]) > _MOST_VALUES]:
            raise ValueError(
                f"{shown(many[0])} is a number with {len(gridded[many[0]]):,} values; choose some, "
                f"as in at={{{shown(many[0])}: [...]}}"
            )
        given = {
            n: v if pd.api.types.is_list_like(v) and np.ndim(v) else None for n, v in at.items()
        }
        fixed: dict[str, Any] = {
            n: np.asarray(at[n])[()] for n in at if given[n] is None and n not in by
        }
        for name in at.keys() - fixed.keys():
            gridded[name] = list(pd.Index([at[name]] if given[name] is None else given[name]))
        gridded = {name: gridded[name] for name in (*by, *at) if name in gridded}
        if (
            not all(gridded.values())
            or pd.isna([*fixed.values(), *itertools.chain(*gridded.values())]).any()
        ):
            raise ValueError("by= and at= need complete rows and values that are not missing")
        grouped = design.parsed.groupers if design.formula else []
        others = [n for n in factors if balance and n not in (*gridded, *fixed, *grouped)]
        return cls(gridded, fixed, {name: levels_in(frame[name]) for name in others})

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the grid."""
        return tuple(map(len, self.gridded.values()))

    def settings(self) -> pd.DataFrame:
        """A row for each scenario. Those that are averaged into one answer lie together."""
        values = self.gridded | self.balanced
        sizes = [len(own) for own in values.values()]
        count = int(np.prod(sizes))
        places = dict(zip(values, np.indices(sizes).reshape(len(sizes), count), strict=True))
        values |= {name: [value] for name, value in self.fixed.items()}
        first = np.zeros(count, int)
        columns = {n: _compact(own).take(places.get(n, first)) for n, own in values.items()}
        return pd.DataFrame(columns, pd.RangeIndex(count))

    def rest(self, rows: Rows, without: Sequence[str] = ()) -> tuple[pd.DataFrame, Sparse]:
        """The rows of the columns that are not set, and the share that each has of each set."""
        rest = rows.frame.drop(columns=[*self.gridded, *self.fixed, *self.balanced, *without])
        places = np.arange(len(rest))
        if rest.shape[1] == 0:
            return rest[:1], sparse.csr_array(np.ones((rows.n_sets, 1)))
        if all(dtype.kind not in "fMm" for dtype in rest.dtypes):  # then most rows repeat
            alike = rest.groupby(list(rest.columns), observed=True)
            rest, places = alike.size().index.to_frame(index=False), alike.ngroup().to_numpy()
        ends = rows.cell.searchsorted(np.arange(rows.n_sets + 1))
        sizes = np.diff(ends)
        entries = (np.repeat(1 / sizes.clip(1), sizes), places, ends)
        share = sparse.csr_array(entries, (rows.n_sets, len(rest)), copy=True)
        share.sum_duplicates()
        return rest, share

    def pairs(self, by: Input, sign: str) -> tuple[list[str], Sparse]:
        """Each difference between the levels of ``by``, or else of the whole grid; and its name."""
        names = group_names(by) or list(self.gridded)
        levels = [
            ", ".join(short(value, 12) for value in each)
            for each in itertools.product(*(self.gridded[name] for name in names))
        ]
        if len(levels) < 2:
            raise ValueError(
                "pairs=True needs by= with two levels or more, or several values in at="
            )
        first, second = np.triu_indices(len(levels), 1)
        identity = sparse.eye_array(len(levels), format="csr")
        differences = identity[first] - identity[second]
        labels = [f"{levels[i]} {sign} {levels[j]}" for i, j in zip(first, second, strict=True)]
        others = sparse.eye_array(math.prod(self.shape) // len(levels))
        return labels, sparse.kron(differences, others, "csc")


def _compact(values: list[Hashable]) -> Input:
    """As an array in which many copies are quick to read."""
    return pd.Categorical(values) if isinstance(values[0], str) else pd.Index(values).array


def crossed(settings: pd.DataFrame, rest: pd.DataFrame) -> pd.DataFrame:
    """All the ``rest`` for each row of ``settings`` in turn."""
    columns = {name: column.array.repeat(len(rest)) for name, column in settings.items()}
    every = pd.concat([rest] * len(settings), ignore_index=True)
    return pd.concat([pd.DataFrame(columns, every.index, copy=False), every], axis=1)
