"""A series' rows in the order of their times, which must be evenly spaced; and what comes next."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayeslm.data.regression import Regression, dropped_hash
from bayeslm.data.stamps import ELSE, Stamps
from bayeslm.data.steps import MOST_DRIFT, Step, dates_after, find_step
from bayeslm.data.witnesses import check_file_order, is_even, year_column
from bayeslm.formula import dates
from bayeslm.formula.misread import date_trouble
from bayeslm.messages import listing, shown
from bayeslm.numerics.linalg import Array

#: Where a series ends, as JSON: its ``last`` time and its step. Dates have a ``clock``, and are
#: in UTC if the step is ``elapsed`` time. Unless they are row numbers, they have a ``source``.
Ending: TypeAlias = Mapping[str, Any]


def time_order(data: Regression) -> Array:
    """The rows' positions, earliest first. Row numbers are not times, and move no row."""
    stamps = data.times
    if stamps is None or stamps.row_numbers:
        return np.arange(len(data.index))
    return np.argsort(stamps.column.values, kind="stable")


def in_time_order(data: Regression) -> Regression:
    """The same rows, earliest first."""
    order = time_order(data)
    if (np.diff(order) > 0).all():
        return data
    data = data.take(order)
    return replace(data, dropped=dropped_hash(data.used)) if data.dropped else data


def checked_step(data: Regression) -> Step:
    """The step between one regression's sorted rows, which must be even."""
    stamps = data.times
    if stamps is None or len(stamps.exact) < 2:
        return {"step": 1}
    column, name = stamps.column, stamps.name or "the index"
    if column.levels is not None:
        raise ValueError(
            f"{trouble} {ELSE}"
            if (trouble := date_trouble(name, column.levels))
            else f"{name} holds text or labels, such as {listing(column.levels, 3)}, and not "
            f"times; convert it with pandas.to_datetime, or name a column with time=. {ELSE}"
        )
    if (lost := column.missing()).any():
        raise ValueError(
            f"the time in {name} is missing in row {shown(data.index[lost.argmax()])}; fill it "
            f"in, or leave the row out. {ELSE}"
        )
    if stamps.others is not None:
        check_file_order(stamps.others)
    steps = np.diff(column.values.astype(float))

    def refusal(trouble: str, i: np.integer, advice: str) -> ValueError:
        return ValueError(
            f"the times in {name} {trouble}: {stamps.wall[i + 1]} follows {stamps.wall[i]}. "
            f"{advice}. {ELSE}"
        )

    if (steps < 0).any():
        advice = "Row numbers may not be times, so name those with time=, or use sort_index"
        raise refusal("are out of order", steps.argmin(), advice)
    if (steps == 0).any():
        advice = "Keep one row for each time, or tell several series apart with by="
        raise refusal("are repeated", steps.argmin(), advice)
    even = is_even(steps)
    advice = "Put the absent rows back, say with asfreq or reindex"
    if column.kind != "date" and even.all():
        return {"step": float(steps.mean())}
    if column.kind == "date":
        if step := _date_step(stamps, daily=steps.min() > 0.9):
            return step
        advice += "; an index with freq=CustomBusinessDay(holidays=...) may skip holidays"
    # After a weekend, the longest step is likelier to be the gap than the first long one.
    raise refusal("have a gap or are unevenly spaced", steps.argmax(), advice)


def _date_step(stamps: Stamps, daily: bool) -> Step | None:
    """When the clocks change, days follow them and hours do not, unless the rows show so."""
    if not dates.is_zoned(stamps.column.clock):
        return find_step(stamps.wall, stamps.freq)
    by_clock = daily or (stamps.freq is not None and not isinstance(stamps.freq, pd.offsets.Tick))
    for elapsed in (not by_clock, by_clock):
        times = stamps.exact if elapsed else stamps.wall
        if times.is_monotonic_increasing and (step := find_step(times, stamps.freq)):
            return step | {"elapsed": elapsed}
    return None


def time_labels(data: Regression) -> pd.Index:
    """One regression's times, as their clock shows them."""
    return pd.RangeIndex(len(data.index)) if data.times is None else data.times.wall


def ending(data: Regression) -> Ending:
    """Where one regression's sorted, used rows end. A hole among them is refused."""
    step, stamps = checked_step(data), data.times
    used = np.flatnonzero(data.used)
    if not len(used):
        return {}
    if (holes := np.diff(used) > 1).any():
        raise ValueError(
            f"a value is missing in {listing(data.gaps.first)} at the time "
            f"{time_labels(data)[used[holes.argmax()] + 1]}, and leaving that row out would "
            "close up a gap in time. Fill it in, or fit a stretch with no gap"
        )
    last = used[-1]
    if stamps is None or len(stamps.exact) < 2:
        return {"last": float(last)} | step
    if stamps.column.kind == "date":
        time = (stamps.exact if step.get("elapsed") else stamps.wall)[last]
        return {"last": str(time), **step, "clock": stamps.column.clock, "source": stamps.name}
    found = {"last": float(stamps.exact[last])} | step
    if stamps.others is None or not stamps.row_numbers:
        return found | {"source": stamps.name}
    # Years that were never named as the times can still say which rows come next.
    if (year := year_column(stamps.others)) and (np.diff(years := stamps.others[year]) > 0).all():
        each = float(np.diff(years).mean())
        found["years"] = {"last": float(years.iloc[last]), "step": each, "source": year}
    return found


def endings(data: Regression, cells: Array) -> list[Ending]:
    """The same for some ``cells`` of a flattened batch, none of which is empty.

    Series that end together and skip nothing are parts of the longest, which answers for all.
    """
    batch, n, stamps = data.batch, len(data.index), data.times
    if not batch.dims:
        return [ending(data)]
    if data.cell is None:
        used = np.broadcast_to(data.used, (*batch.shape, n)).reshape(-1, n)[cells]
        first, last = used.argmax(1), n - 1 - used[:, ::-1].argmax(1)
        lengths, keys, regular = np.full(len(cells), n), last, np.True_
    else:
        order = np.argsort(data.cell, kind="stable")
        starts, stops = (data.cell[order].searchsorted(cells, side) for side in ("left", "right"))
        seen = np.flatnonzero(data.used[order])
        first, last = seen[seen.searchsorted(starts)], seen[seen.searchsorted(stops) - 1]
        lengths, keys, regular = stops - starts, last - starts, np.True_
        if stamps is not None:
            # Each row's place among all the times; -1 if it has none.
            times = np.where(stamps.column.missing(), np.nan, stamps.column.values)
            place = pd.factorize(times, sort=True)[0][order]
            skips = np.append(0, np.diff(place) != 1).cumsum()
            regular = (skips[starts] == skips[stops - 1]) & (place[starts] >= 0)
            regular &= stamps.others is None  # else each has columns of its own to be checked
            keys = place[last] * n + place[stops - 1]
    regular = regular & (last - first + 1 == data.n_obs.ravel()[cells])
    keys = np.where(regular, keys, -1 - np.arange(len(cells))).tolist()
    found: dict[int, Ending] = {}
    for i in np.argsort(-lengths, kind="stable").tolist():
        if keys[i] not in found:
            if data.cell is None:
                one = replace(data, weights=used[i])
            else:
                one = data.take(order[starts[i] : stops[i]])
            try:
                found[keys[i]] = ending(one)
            except ValueError as error:
                where = batch.name([int(j) for j in np.unravel_index(cells[i], batch.shape)])
                raise ValueError(f"for {where}: {error}") from None
    return [found[key] for key in keys]


def _coming(end: Ending, count: int) -> pd.Index:
    """The next times, in UTC if their step is elapsed time."""
    last, step = end["last"], end["step"]
    if isinstance(step, str):
        return dates_after(last, end, count, dates.calendar(end.get("clock", "")))
    times = last + step * np.arange(1, count + 1)
    return pd.Index(times.astype(int) if (times % 1 == 0).all() else times)


def times_after(end: Ending, count: int) -> Array:
    """The next times, as their clock shows them."""
    times = _coming(end, count)
    return np.asarray(dates.on_the_wall(times, end["clock"]) if end.get("elapsed") else times)


def coming_rows(end: Ending, rows: Regression, count: int | None) -> Array:
    """The positions of the next ``count`` times among new rows; by default, of all later ones.

    Rows that do not say their times are taken as they come.
    """
    end, stamps = end.get("years", end), rows.times
    dated = isinstance(end["step"], str)
    named = stamps is not None and stamps.name is not None and stamps.name == end.get("source")
    if stamps is None or not (named or (dated and _is_dated(stamps))):
        return np.arange(len(rows.index))[:count]
    name = stamps.name or "the index"
    if stamps.column.levels is not None:
        raise ValueError(
            date_trouble(name, stamps.column.levels) or f"in new, {name} holds text and not times"
        )
    if dated:
        given = _on_its_clock(end, stamps, name)
        wanted = Stamps.of(pd.Series(_coming(end, count or len(given) or 1)), name).column.values
        last = dates.typed(end["last"], end["clock"] if dates.calendar(end["clock"]) else "")
        slack = MOST_DRIFT if "places" in end else 1e-11
    elif stamps.column.kind == "date":
        raise ValueError(f"in new, {name} holds dates, but it held numbers in the fit; convert it")
    else:
        given = stamps.column.values.astype(float)
        wanted = _coming(end, count or len(given) or 1).to_numpy(float)
        last, slack = end["last"], end["step"] / 4
    later = np.flatnonzero(given > last + slack)
    later = later[given[later].argsort()]
    wanted = wanted[: count or len(later) or 1]
    first = given[later].searchsorted(wanted - slack)
    found = given[later].searchsorted(wanted + slack, "right") - first
    if (wrong := found != 1).any():
        i = int(wrong.argmax())
        raise ValueError(
            f"new has {found[i] or 'no'} rows for step {i + 1}, whose time is "
            f"{pd.Index(times_after(end, i + 1))[-1]}, and it needs one. Its rows are matched by "
            f"{name}; to take them as they come, leave that out"
        )
    return np.asarray(later[first])


def _is_dated(stamps: Stamps) -> bool:
    return stamps.column.kind == "date" or bool(date_trouble("", stamps.column.levels or []))


def _on_its_clock(end: Ending, stamps: Stamps, name: str) -> Array:
    """New dates in days, counted as the series' own coming ones are."""
    clock = end["clock"]
    # A mere offset from UTC changes with the season, and each day keeps to its own.
    offsets = (c == dates.UNNAMED or c.startswith(dates.UTC) for c in (clock, stamps.column.clock))
    if all(offsets) and not end["elapsed"]:
        return dates.days(np.asarray(stamps.wall))
    values = stamps.column.as_fitted(dates.held("date", clock), name).values
    if end.get("elapsed") or not dates.is_zoned(clock):
        return values
    return dates.days(np.asarray(dates.on_the_wall(dates.moments(values), clock)))
