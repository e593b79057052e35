"""Transforms that learn from the fitted rows, and repeat themselves on new ones.

Each is built from the options typed in a formula. ``learn`` gives its state, a flat
list of numbers, and sees the data only through ``scan(measure, merge)``, which
measures each chunk and merges the results. One chunk or many, the code is the same.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np
from formulaic.transforms import basis_spline, natural_cubic_spline

from bayeslm.limits import MOST_COLUMNS, MOST_DISTINCT
from bayeslm.messages import number, one_of, whole_number
from bayeslm.numerics.linalg import Array

Scan: TypeAlias = Callable[[Callable[[Array], Any], Callable[[Any, Any], Any]], Any]
State: TypeAlias = list[float]


class Transform(Protocol):
    """A function of one numeric column, with a state."""

    def learn(self, scan: Scan) -> State:
        """Work out the state from the fitted rows."""

    def apply(self, x: Array, state: State) -> Array | dict[Any, Array]:
        """One column, or several by name."""


@dataclass(frozen=True)
class Scale:
    """``(x - center) / scale``, by default the mean and the standard deviation."""

    center: float = True
    scale: float = True
    ddof: float = 1

    def __post_init__(self) -> None:
        number("center", self.center, -np.inf)
        number("ddof", self.ddof, -1)
        if self.scale is not False:
            number("scale", self.scale)

    @np.errstate(over="ignore", invalid="ignore")
    def learn(self, scan: Scan) -> State:
        """The centre and the scale."""
        center, scale = float(self.center), float(self.scale or 1)
        if self.center is True:
            total, n = scan(lambda x: np.array([x.sum(), len(x)]), operator.add)
            center = total / n
        if self.scale is True:
            total, n = scan(lambda x: np.array([((x - center) ** 2).sum(), len(x)]), operator.add)
            if not (n > self.ddof and np.sqrt(total / n) > 1e-15 * abs(center)):
                raise ValueError("its values do not vary, so they have no scale")
            scale = np.sqrt(total / (n - self.ddof))
        if not np.isfinite([center, scale]).all():
            raise ValueError("its values are too large; use larger units")
        return [center, scale]

    def apply(self, x: Array, state: State) -> Array:
        """Shift and rescale."""
        center, scale = state
        return (x - center) / scale


@dataclass(frozen=True)
class Poly:
    """Polynomials of degree 1 and up, orthonormal over the fitted rows unless raw."""

    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        whole_number("degree", self.degree, 1, 100)
        _switch("raw", self.raw)

    def learn(self, scan: Scan) -> State:
        """The three-term recurrence: a length and a centre for each degree in turn."""
        state: State = []
        for _ in range(0 if self.raw else self.degree + 1):
            size, moment = scan(partial(_moments, state=list(state)), operator.add)
            if len(state) > 2 and not size > 1e-26 * (state[-2] ** 2 + state[1] ** 2) or not size:
                raise ValueError("it needs more distinct values than its degree")
            state += [np.sqrt(size), moment / size]
        return state

    def apply(self, x: Array, state: State) -> dict[Any, Array]:
        """The polynomials at ``x``."""
        if self.raw:
            return {power: x ** (power + 1) for power in range(self.degree)}
        return dict(enumerate(_recur(x, state)[2:-1], start=1))


def _switch(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def _recur(x: Array, state: State) -> list[Array]:
    """Zero, the polynomials that ``state`` defines, and the next one unscaled."""
    out = [np.zeros(len(x)), np.ones(len(x))]
    for length, centre in zip(state[::2], state[1::2], strict=True):
        out[-1] /= length
        out.append((x - centre) * out[-1] - length * out[-2])
    return out


def _moments(x: Array, state: State) -> Array:
    squared = _recur(x, state)[-1] ** 2
    return np.array([squared.sum(), x @ squared])


class _Spline:
    """What the splines share. The state is both bounds, the inner knots, and any more."""

    df: int | None
    knots: Sequence[float] | None
    lower_bound: float | None
    upper_bound: float | None
    extrapolation: str

    def __post_init__(self) -> None:
        one_of("extrapolation", self.extrapolation, "raise", "extend", "clip", "zero")
        if self.df is not None:
            whole_number("df", self.df, 1, MOST_COLUMNS)
            if self.knots is not None:
                raise ValueError("give df or knots, not both")
        if not isinstance(self.knots, list | tuple | None):
            raise ValueError("knots must be a list of numbers")
        for value in (self.lower_bound, self.upper_bound, *(self.knots or ())):
            if value is not None or value in (self.knots or ()):
                number("each knot and bound", value, -np.inf)

    def _place(self, scan: Scan, inner: int, distinct: bool) -> State:
        lower, upper = self.lower_bound, self.upper_bound
        if lower is None or upper is None:
            least, most = scan(lambda x: np.array([x.min(), -x.max()]), np.minimum)
            lower = least if lower is None else lower
            upper = -most if upper is None else upper
        if self.df is not None and inner < 0:
            raise ValueError(f"df must be at least {self.df - inner}")
        knots = sorted(self.knots or ())
        if self.df is not None and inner:
            values, counts = scan(
                lambda x: np.unique(x[(x >= lower) & (x <= upper)], return_counts=True),
                _merge_counts,
            )
            if not len(values):
                raise ValueError("no value lies between its bounds")
            ends = np.arange(1, len(values) + 1) if distinct else counts.cumsum()
            rank = np.linspace(0, ends[-1] - 1, inner + 2)[1:-1]
            below, above = (
                values[ends.searchsorted(r(rank), "right")] for r in (np.floor, np.ceil)
            )
            knots = list(below + (above - below) * (rank % 1))
        if not lower < upper or not all(lower <= knot <= upper for knot in knots):
            raise ValueError(f"its knots must lie in a range, but that is {lower:g} to {upper:g}")
        return [lower, upper, *knots]

    def _options(self, x: Array, state: State) -> dict[str, Any]:
        lower, upper, *knots = state
        if self.extrapolation == "raise" and (out := (x < lower) | (x > upper)).any():
            raise ValueError(
                f"the value {x[out.argmax()]:g} is outside its range, {lower:g} to "
                f"{upper:g}. To extrapolate, fit with extrapolation='extend' in the "
                "spline, or with a wider lower_bound= and upper_bound="
            )
        bounds = {"lower_bound": lower, "upper_bound": upper}
        return {"knots": knots, "extrapolation": self.extrapolation, "_state": {}, **bounds}


def _merge_counts(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    values = np.append(a[0], b[0])
    order = values.argsort(kind="stable")  # which merges two sorted runs in one pass
    values, counts = values[order], np.append(a[1], b[1])[order]
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf))
    if len(firsts) > MOST_DISTINCT:
        raise ValueError(
            f"placing knots among over {MOST_DISTINCT:,} distinct values needs them all "
            "in memory; give knots=[...] in place of df"
        )
    return values[firsts], np.add.reduceat(counts, firsts)


@dataclass(frozen=True)
class BSpline(_Spline):
    """B-splines, with knots at quantiles."""

    df: int | None = None
    knots: Sequence[float] | None = None
    degree: int = 3
    include_intercept: bool = False
    lower_bound: float | None = None
    upper_bound: float | None = None
    extrapolation: str = "raise"

    def learn(self, scan: Scan) -> State:
        """The bounds and knots."""
        whole = _switch("include_intercept", self.include_intercept)
        inner = (self.df or 0) - self._degree() - whole
        return self._place(scan, inner, distinct=False)

    def apply(self, x: Array, state: State) -> dict[Any, Array]:
        """The basis at ``x``."""
        options = {"degree": self._degree(), "include_intercept": self.include_intercept}
        return dict(basis_spline(x, **options, **self._options(x, state)))

    def _degree(self) -> int:
        return whole_number("degree", self.degree, 0, 20)


@dataclass(frozen=True)
class CubicSpline(_Spline):
    """Natural or cyclic cubic splines, with knots at quantiles of the distinct values."""

    df: int | None = None
    knots: Sequence[float] | None = None
    lower_bound: float | None = None
    upper_bound: float | None = None
    constraints: str | None = None
    cyclic: bool = False
    extrapolation: str = "extend"

    def learn(self, scan: Scan) -> State:
        """The bounds and knots, then the mean of each free column if centred."""
        if self.df is None and self.knots is None:
            raise ValueError("give df or knots")
        centred = self.constraints is not None
        inner = (self.df or 0) - 2 + centred + _switch("cyclic", self.cyclic)
        state = self._place(scan, inner, distinct=True)
        if len(set(state)) < 3 and not self.cyclic:
            raise ValueError("it needs a knot between its bounds; raise df or give knots")
        if not centred:
            return state
        one_of("constraints", self.constraints, "center")
        sums = scan(lambda x: np.sum(list(self._basis(x, state).values()), 1), operator.add)
        return state + list(sums / sums.sum())  # the free columns sum to one in each row

    def apply(self, x: Array, state: State) -> dict[Any, Array]:
        """The basis at ``x``."""
        if self.constraints is None:
            return self._basis(x, state)
        count = (len(state) + self.cyclic) // 2
        return self._basis(x, state[:count], np.array([state[count:]]))

    def _basis(self, x: Array, state: State, constraints: Any = None) -> dict[Any, Array]:
        options = self._options(x, state)
        return dict(natural_cubic_spline(x, constraints=constraints, cyclic=self.cyclic, **options))


def without_constant(transform: Any) -> str | None:
    """For a spline whose columns sum to one, the option under which they do not."""
    if isinstance(transform, CubicSpline) and transform.constraints is None:
        return "constraints='center'"
    whole = isinstance(transform, BSpline) and transform.include_intercept
    return "include_intercept=False" if whole else None


TRANSFORMS: dict[str, Callable[..., Transform]] = {
    "center": lambda: Scale(scale=False),
    "scale": Scale,
    "standardize": lambda center=True, rescale=True, ddof=0: Scale(center, rescale, ddof),
    "poly": Poly,
    "bs": BSpline,
    "cr": CubicSpline,
    "cs": CubicSpline,
    "cc": partial(CubicSpline, cyclic=True),
}
