"""What a column holds: numbers, times or labels, and which entries are missing."""

import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from bayeslm.formula import dates
from bayeslm.formula.misread import text_trouble
from bayeslm.messages import listing, shown
from bayeslm.numerics.linalg import Array

Level: TypeAlias = str | int | float  # as JSON holds it


class Column(NamedTuple):
    """Numbers with NaN for missing, or codes into ``levels`` with -1 for missing."""

    values: Array
    kind: str  # number, boolean, date, duration, text or category
    levels: list[Level] | None = None
    clock: str = ""  # of dates; see formula.dates
    text: "Column | None" = None  # dates as they were spelt, for use as labels

    @property
    def held(self) -> str | None:
        """What a design saves of it, if it holds times."""
        return dates.held(self.kind, self.clock) if self.kind in ("date", "duration") else None

    def missing(self) -> Array:
        """Where there is no value."""
        return np.isnan(self.values) if self.levels is None else self.values < 0

    def take(self, rows: Array) -> "Column":
        """Some of the rows."""
        return self._replace(values=self.values[rows], text=self.text and self.text.take(rows))

    def as_labels(self, name: str) -> "Column":
        """The same column, with each distinct value a level."""
        if self.levels is not None or self.text:
            return self.text or self
        codes, distinct = sorted_codes(self.values, name)
        if self.kind == "date":
            levels = _date_labels(distinct, self.clock)
        else:
            levels = (distinct.astype(bool) if self.kind == "boolean" else distinct).tolist()
        return Column(codes, "category", list(map(json_level, levels)))

    def as_fitted(self, fitted: str | None, name: str) -> "Column":
        """The same column, on the clock of what it ``held`` when a model was fitted."""
        if fitted is None and self.text:
            return self.text
        kind, clock = dates.kind_and_clock(fitted) if fitted else (None, "")
        if self.levels is None and (self.kind if self.held else None) != kind:
            raise ValueError(
                f"column {shown(name)} held {kind or 'no dates or duration'}s when the model was "
                f"fitted, but now holds {self.kind}s; convert it"
            )
        try:
            if self.kind == "date":
                values = dates.on_clock(self.values, self.clock, clock)
                return self._replace(values=values, clock=clock)
            # Some text is a date only in the light of the fit, as 2010-11 or 2001-02-30 is.
            if kind == "date" and self.levels and all(map(dates.is_iso, self.levels)):
                read = [dates.typed(str(level).strip(), clock) for level in self.levels]
                return Column(np.append(read, np.nan)[self.values], kind, None, clock, self)
        except ValueError as error:
            raise ValueError(
                f"cannot read column {shown(name)} as it was fitted: {error}"
            ) from None
        return self

    def used_levels(self) -> list[Level]:
        """The levels that occur, in their order."""
        levels = self.levels or []
        counts = np.bincount(self.values, minlength=len(levels))
        return [levels[i] for i in counts.nonzero()[0].tolist()]


def _date_labels(values: Array, clock: str) -> list[Any]:
    """Dates as their clock shows them. An hour that it shows twice keeps its offset."""
    times = pd.to_datetime(np.rint(values * 864e5), unit="ms")
    if (tz := dates.zone(clock)) is None:
        return list(times)
    wall = dates.on_the_wall(times, clock)
    twice = wall.tz_localize(tz, ambiguous="NaT").isna()
    return list(np.where(twice, times.tz_localize("UTC").tz_convert(tz), wall.astype(object)))


def sorted_codes(values: Array, name: str) -> tuple[Array, Array]:
    """Each value's place among the sorted distinct values, or -1 for NaN; and those values."""
    if values.dtype.kind == "i" and len(values) > 1000:
        low, high = int(values.min()), int(values.max())
        if high - low < len(values):  # marking them is then several times as quick as hashing
            offsets = (
                np.subtract(values, low, dtype=np.intp) if low else np.asarray(values, np.intp)
            )
            present = np.zeros(high - low + 1, bool)
            present[offsets] = True
            codes = offsets if present.all() else (present.cumsum() - 1)[offsets]
            return codes, (present.nonzero()[0] + low).astype(values.dtype)
    codes, distinct = pd.factorize(values, sort=True)
    if distinct.dtype.kind == "f":
        distinct = distinct.astype(float)
        if (abs(distinct) >= 2**53).any():
            raise ValueError(
                f"{shown(name)} has labels as large as {abs(distinct).max():g}, which cannot "
                "be told apart as floats; give them as text"
            )
    return codes, distinct


def json_level(level: object) -> Level:
    """A level as JSON holds it, the same whichever dtype it arrived in."""
    if type(level) is str or type(level) is int:
        return level
    if isinstance(level, np.datetime64):
        level = pd.Timestamp(level)
    elif isinstance(level, np.generic):
        level = level.item()
    if isinstance(level, float) and level.is_integer():
        return int(level)
    if isinstance(level, bytes):
        return level.decode(errors="backslashreplace")
    if isinstance(level, str | int | float):
        return level
    return str(level).removesuffix(" 00:00:00")


def in_order(levels: Iterable[Any]) -> list[Any]:
    """Levels sorted, numbers before text."""
    levels = list(levels)
    texts = sorted(level for level in levels if isinstance(level, str))
    return sorted(level for level in levels if not isinstance(level, str)) + texts


def numbers(column: Column, name: str) -> Array:
    """The values of a column that has to be numeric, as float64."""
    if column.levels is None or not len(column.values):
        return column.values.astype(float, copy=False)
    levels = column.take(column.values >= 0).used_levels()
    trouble = text_trouble(name, levels) if column.kind == "text" else None
    raise ValueError(
        trouble
        or f"column {shown(name)} must hold numbers here, but it holds "
        f"{'text' if column.kind == 'text' else 'categories'}: {listing(levels, 3)}"
    )


def folded(name: str) -> str:
    """Text with one spelling for each accent, and for letters that look alike."""
    return unicodedata.normalize("NFKC", name)


def plainly(text: str) -> str:
    """The same, with case and spacing made alike too."""
    return " ".join(folded(text).casefold().split())
