"""The rows at which a fit is drawn: one predictor varies, and the rest are held."""

import textwrap
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslm.data.arguments import positions
from bayeslm.data.request import Input
from bayeslm.formula.design import Design
from bayeslm.numerics.linalg import Array
from bayeslm.plot.common import COLOURS
from bayeslm.results.predictors import (
    array_frame,
    factors_in,
    levels_in,
    partners,
    predictor_frame,
    short,
)

_STATED = 20  # held values; a title of more would leave the plot no room


@dataclass(frozen=True)
class Grid:
    """The part that each predictor plays in a plot."""

    frame: pd.DataFrame  # the predictors, in the rows used
    x: str
    ticks: list[Hashable]  # the levels of x, if it is a factor
    by: str | None  # the factor with a line for each level
    held: dict[str, Hashable]
    note: str  # the held values in words
    steps: int  # points along each line
    crossed: list[str]  # factors that have a mean only for the combinations in the rows

    @property
    def sideways(self) -> bool:
        """Whether the levels of x need a row each, since their names would not fit abreast."""
        return any(len(self.ticks) * (len(str(tick)) + 1) > 40 for tick in self.ticks)

    def xy(self, place: Any, value: Any) -> tuple[Any, Any]:
        """What belongs to x and what to the response, as the horizontal and the vertical."""
        return (value, place) if self.sideways else (place, value)

    def series(self) -> Iterator[tuple[Hashable, Array, Array, pd.DataFrame, Array]]:
        """Each line's level, its data's rows and places, its own rows and places."""
        frame, by = self.frame, self.by
        levels = [None] if by is None else levels_in(frame[by])
        for i, level in enumerate(levels):
            own = np.full(len(frame), True) if by is None else frame[by] == level
            points = frame[self.x][own]
            if self.ticks:
                values = pd.Series(self.ticks)
                places = np.arange(len(values)) + 0.8 * ((i + 0.5) / len(levels) - 0.5)
                which = pd.Index(values).get_indexer(pd.Index(points))
                dots = places[which] - 0.2 / len(levels)
            else:
                # A level seen at one value alone still gets a line of some length.
                span = points if _varies(points) else frame[self.x]
                ends = pd.Series([span.min(), span.max()])
                values = ends.quantile(np.linspace(0, 1, self.steps)).reset_index(drop=True)
                places, dots = values.to_numpy(), points.to_numpy()
            fixed = self.held if by is None else {**self.held, by: level}
            new = pd.DataFrame({self.x: values, **fixed})
            if self.crossed:
                known = frame[self.crossed].itertuples(index=False)
                keep = pd.MultiIndex.from_frame(new[self.crossed]).isin(set(known))
                new, places = new[keep], places[keep]
            yield level, np.asarray(own), dots, new, places


def choose_grid(
    design: Design,
    X: Array,
    data: Input,
    used: Array,
    x: str | None,
    over: Sequence[str],
    interacting: bool = False,
) -> Grid:
    """Give each predictor its part, judging by the ``used`` rows of ``data``.

    ``over`` names a Gaussian process's inputs, which come first and get a finer line. If only
    what is ``interacting`` with x matters, nothing else gets lines or a mention.
    """
    if design.formula is None:
        frame = array_frame(design, X[used])
    else:
        names = list(dict.fromkeys([*over, *design.parsed.predictors]))
        frame = predictor_frame(design, data, names)[used].reset_index(drop=True)
    factors = factors_in(design, frame)
    varying = [name for name in frame.columns if _varies(frame[name])]
    if x is None:
        if not varying:
            raise ValueError("no predictor varies in these data, so none can be x")
        x = min(varying, key=lambda name: (name not in over, name in factors))
    positions([x], list(frame.columns), "x", "predictor")
    matter = partners(design, [x], over) if interacting else set(frame.columns)
    others = [name for name in factors if name != x and name in matter]
    lone = len(others) == 1 and frame[others[0]].nunique() <= len(COLOURS)
    by = others[0] if lone else None
    held: dict[str, Hashable] = {
        name: frame[name].mode().iloc[0] if name in factors else frame[name].median()
        for name in frame.columns
        if name not in (x, by)
    }
    sparse = [block.term for block in design.blocks if block.empty] if design.empty else []
    crossed = [n for n in factors if any(n in f.columns() for term in sparse for f in term)]
    if together := [name for name in crossed if name in held]:
        held.update(
            zip(together, frame.value_counts(together).index.to_frame().iloc[0], strict=True)
        )
    # A design matrix's constant column is its intercept, which needs no mention.
    stated = {n: f"{n} = {short(v, 6)}" for n, v in held.items() if design.formula or n in varying}
    if design.formula:
        needed = design.parsed.without(design.parsed.groupers).predictors
        for name in set(design.parsed.groupers).intersection(held).difference(needed):
            del held[name]
            stated[name] = f"a new {name}"
    said = [each for name, each in stated.items() if name in matter]
    words = ", ".join(said[:_STATED]) + f", and {len(said) - _STATED} more" * (len(said) > _STATED)
    note = textwrap.fill(f"Held at {words}", 70) if words else ""
    ticks = levels_in(frame[x]) if x in factors else []
    return Grid(
        frame, x, ticks, by, held, note, 1000 if x in over and not interacting else 200, crossed
    )


def _varies(column: pd.Series) -> bool:
    return bool((column != column.iloc[0]).any())
