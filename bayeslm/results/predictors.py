"""A fit's predictors as a pandas frame, in which they can be set to other values."""

from collections.abc import Collection, Hashable, Sequence

import pandas as pd

from bayeslm.data.columns import read_column
from bayeslm.data.request import Input
from bayeslm.data.table import Table
from bayeslm.formula import dates
from bayeslm.formula.columns import in_order
from bayeslm.formula.design import Design
from bayeslm.numerics.linalg import Array


def predictor_frame(design: Design, data: Input, names: Sequence[str]) -> pd.DataFrame:
    """Numbers, times and categories, with a fresh index."""
    columns, index = Table(data).only(names, new=True).read(names)
    tidy = {name: _tidy(column, design.times.get(name)) for name, column in columns.items()}
    return pd.DataFrame(tidy, pd.RangeIndex(len(index)), copy=False)


def array_frame(design: Design, X: Array) -> pd.DataFrame:
    """The same for a fit to arrays."""
    frame = pd.DataFrame(X, columns=design.terms)
    return frame.assign(**{n: _times(frame[n], held) for n, held in design.times.items()})


def _tidy(column: pd.Series, held: str | None) -> pd.Series:
    column = column.reset_index(drop=True)
    if held is None and column.dtype == float:
        return column
    own = read_column(column, str(column.name)).as_fitted(held, str(column.name))
    if held and own.kind == "date":
        return _times(pd.Series(own.values, name=column.name), held)
    if own.kind == "text":  # as codes, which are quick to read again
        coded = pd.Categorical.from_codes(own.values, own.levels)
        return pd.Series(coded.reorder_categories(in_order(own.levels or [])), name=column.name)
    return pd.to_numeric(column) if own.kind == "number" else column


def _times(days: pd.Series, held: str) -> pd.Series:
    """Days as the dates or durations that a design counted in them."""
    kind, clock = dates.kind_and_clock(held)
    if dates.calendar(clock):
        raise ValueError(f"cannot draw or set {days.name!r}, which is in the {clock}; use predict")
    times = pd.Series(dates.moments(days.to_numpy()), name=days.name)
    if dates.is_zoned(clock):
        return times.dt.tz_localize("UTC").dt.tz_convert(dates.zone(clock) or "UTC")
    return times if kind == "date" else times - pd.Timestamp(0)


def factors_in(design: Design, frame: pd.DataFrame) -> list[str]:
    """The columns whose values are labels."""
    factors = design.parsed.factors if design.formula else []
    declared = {factor.args[0].value for factor in factors if factor.kind == "labels"}
    labels = ("text", "category", "boolean")
    return [
        name
        for name, dtype in zip(frame.columns, frame.dtypes, strict=True)
        if name in declared or (dtype.kind != "f" and read_column(frame[name], name).kind in labels)
    ]


def partners(design: Design, names: Collection[str], over: Sequence[str]) -> set[str]:
    """The columns that share a term, or a kernel that is ``over`` them, with any of these."""
    together = [set(over)]
    if design.formula:
        parsed = design.parsed
        varying = ((*term, *each.grouping) for each in parsed.groups for term in each.terms)
        terms = (*parsed.terms, *varying, *(s.args for s in parsed.smooths), *zip(parsed.offsets))
        together += [{name for factor in term for name in factor.columns()} for term in terms]
    return {name for own in together if not own.isdisjoint(names) for name in own}


def short(value: object, digits: int) -> str:
    """A predictor's value, for a label."""
    text = f"{value:.{digits}g}" if isinstance(value, float) else str(value)
    return text.removesuffix(" 00:00:00")


def levels_in(column: pd.Series) -> list[Hashable]:
    """The values that occur, in order."""
    return list(column.drop_duplicates().sort_values())
