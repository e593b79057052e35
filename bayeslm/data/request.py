"""What a caller asks of the reader."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import pandas as pd

from bayeslm.formula.design import Design
from bayeslm.formula.thin import Sparsity

#: What users pass as a table, an array, weights or labels; the reader checks which it is.
Input: TypeAlias = Any
Missing: TypeAlias = Literal["drop", "raise"]
Time: TypeAlias = str | Literal[False] | None


class Precedent(NamedTuple):
    """What an earlier fit has settled for any later rows."""

    design: Design | None = None
    groups: Mapping[Hashable, pd.Index] = {}
    weights: str | None = None  # for an update: their column, or "" if they were values


@dataclass(frozen=True)
class Request:
    """How to read the data. The first options are those of ``fit``."""

    precedent: Precedent = Precedent()
    weights: Input = None
    missing: Missing = "drop"
    by: Input = None
    dim: str | None = None
    #: Whether a row needs all of the responses or only some; or none is read.
    responses: Literal["all", "some", "none"] = "all"
    #: Numeric columns to hold as they are. If empty, those that the predictors use.
    inputs: Sequence[str] | None = None
    #: Whether to hold the unusable rows too, with weight zero.
    every_row: bool = False
    #: Whether to read the rows' times, and the ``time=`` that says where they are.
    timed: bool = False
    time: Time = None
    #: Whether group effects and smooths are offered; any noise's formula; and any column of
    #: standard errors, by whose squares the weights are divided.
    multilevel: bool = False
    noise: str | None = None
    se: str | None = None
    #: Whether the rows' noise matters, and not only their means.
    noisy: bool = True
    #: Whether X is a sparse matrix, if a wide factor leaves it mostly zeros.
    sparse: Sparsity = "never"

    def __post_init__(self) -> None:
        if self.se is not None:
            object.__setattr__(self, "inputs", [self.se])
        # Weights of 1 would put the new rows on another scale than the earlier ones.
        if self.weights is None and self.precedent.weights == "":
            raise ValueError(
                "the earlier rows were fitted with weights; pass those of these rows as "
                "weights=, on the same scale"
            )
        if self.weights is None:
            object.__setattr__(self, "weights", self.precedent.weights)
