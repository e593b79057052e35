"""The rows that a formula sees: complete ones, with their weights and labels."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslm.formula.columns import Column, numbers
from bayeslm.messages import shown
from bayeslm.numerics.linalg import Array


class Gaps(NamedTuple):
    """How many rows lack a value, and for each column that lacks one, its first such row."""

    rows: int = 0
    first: dict[str, Hashable] = {}

    def merge(self, later: "Gaps") -> "Gaps":
        """Those of both sets of rows."""
        return Gaps(self.rows + later.rows, later.first | self.first)


@dataclass
class Rows:
    """The complete rows of a table that have a positive weight."""

    columns: dict[str, Column]
    weights: Array | None
    index: pd.Index  # of all rows, used or not
    keep: Array | None  # which are used; None for all
    gaps: Gaps

    def __len__(self) -> int:
        return len(self.index) if self.keep is None else int(np.count_nonzero(self.keep))

    def label(self, position: int | np.integer) -> str:
        """The user's label for a used row."""
        used = position if self.keep is None else self.keep.nonzero()[0][position]
        return shown(self.index[used])

    def numbers(self, name: str) -> Array:
        """A column that has to be numeric, as float64."""
        return numbers(self.columns[name], name)

    def times(self, names: Sequence[str]) -> dict[str, str]:
        """Which of these columns hold dates or durations, and on what clock."""
        columns = {name: self.columns[name] for name in names if name in self.columns}
        return {name: column.held for name, column in columns.items() if column.held}

    def as_fitted(self, times: Mapping[str, str], names: Sequence[str]) -> "Rows":
        """The same rows, with these columns read as a design's ``times`` were."""
        read = {name: self.columns[name].as_fitted(times.get(name), name) for name in names}
        return replace(self, columns=self.columns | read)

    def among_all(self, values: Array, fill: float = np.nan) -> Array:
        """``values`` for the used rows, put back among all rows."""
        if self.keep is None:
            return values
        out = np.full((len(self.index), *values.shape[1:]), fill, values.dtype, "F")
        for column, given in zip(np.atleast_2d(out.T), np.atleast_2d(values.T), strict=True):
            column[self.keep] = given
        return out
