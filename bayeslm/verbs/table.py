"""A table to read or publish."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from bayeslm.formula.design import Design
from bayeslm.limits import check_entries
from bayeslm.messages import number
from bayeslm.numerics.linalg import square_root, squares
from bayeslm.results.pack import read_conjugate, total
from bayeslm.results.result import Result, unpack
from bayeslm.results.text import TextTable, rounded
from bayeslm.verbs.settings import settings
from bayeslm.verbs.summary import tabulate

#: By part of the table and name: an estimate, its se, its interval and its P(> 0).
Lines: TypeAlias = dict[tuple[int, str], list[str]]
_MOST = 100  # regressions side by side


def table(post: xr.Dataset | Mapping[Hashable, xr.Dataset], *, prob: float = 0.95) -> pd.DataFrame:
    """Tabulate one model, or several side by side.

    Each number is rounded at the second digit of its uncertainty. For numbers to compute with,
    use :func:`summary`.

    Parameters
    ----------
    post : xarray.Dataset or dict
        Any result or a selection of it, or several by name. Each response, and each of up to
        100 regressions, gets a column. Or what :func:`means`, :func:`contrast` and their like
        return, which is tabulated with the intervals that it has.
    prob : float
        The probability inside the equal-tailed credible intervals.

    Returns
    -------
    pandas.DataFrame
        Text, which prints whole. Its ``to_latex``, ``to_markdown`` and ``to_html`` keep names as
        they are. It lists the terms and baseline levels, any :func:`settings`, sigma, the rows
        used, and adjusted R², which is one less the noise's variance over the response's. R² is
        left out where the noise has no one size, after an update, and under the flat prior with no
        ``Intercept``; see :func:`diagnose`.

    Examples
    --------
    >>> import bayeslm as blm
    >>> penguins = blm.datasets.load("penguins").dropna()
    >>> blm.table(blm.fit("bill_depth_mm ~ sex", penguins))
                 estimate    se    95% interval  P(> 0)
    Intercept       16.43  0.14  [16.15, 16.71]  >0.999
    sex[female]  baseline
    sex[T.male]      1.47  0.20    [1.07, 1.86]  >0.999
    σ               1.830        [1.701, 1.981]
    adjusted R²     0.136
    n                 333
    """
    prob = number("prob", prob, 0, 1)
    if isinstance(post, xr.Dataset) and {"estimate", "lower", "upper"} <= post.data_vars.keys():
        return _answers(post)
    named = isinstance(post, Mapping) and not isinstance(post, xr.Dataset)
    posts: Mapping[Hashable, Any] = post if named else {"": post}
    singles = [
        each for name, own in posts.items() for each in _singles(str(name), unpack(own).latest())
    ]
    if not singles:
        raise ValueError("there is nothing to tabulate; give a posterior, or a dict of them")
    models = [(name, _lines(one, prob)) for name, one in singles]
    keys = sorted({key: 0 for _, lines in models for key in lines}, key=lambda key: key[0])
    index, level = [name for _, name in keys], f"{100 * prob:g}%"
    if len(models) == 1 and not named:
        cells = [(models[0][1][key] + [""] * 3)[:4] for key in keys]
        return TextTable(cells, index, ["estimate", "se", f"{level} interval", "P(> 0)"])
    cells = [[" ".join(lines.get(key, [])[::2]) for _, lines in models] for key in keys]
    columns = pd.Index([name for name, _ in models], name=f"estimate [{level}]")
    return TextTable(cells, index, columns)


def _answers(found: xr.Dataset) -> pd.DataFrame:
    check_entries(60 * found.estimate.size, "the table", "select fewer answers")
    columns = found[["estimate", "lower", "upper"]].reset_coords(drop=True)
    frame = (columns if columns.dims else columns.expand_dims("row")).to_dataframe()
    cells = [_with_interval(*row)[::2] for row in frame.to_numpy()]
    index = [
        ", ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in frame.index
    ]
    level = f"{float(found.interval_pct):g}% " if "interval_pct" in found.coords else ""
    return TextTable(cells, index, ["estimate", f"{level}interval"])


def _singles(name: str, result: Result) -> Iterator[tuple[str, Result]]:
    """Each regression and response alone, and a heading for it."""
    post = result.source
    dims = [*result.batch.dims, *{"response"}.intersection(post.coef.dims)]
    shape = [post.sizes[dim] for dim in dims]
    if np.prod(shape) > _MOST:
        raise ValueError(
            f"a table holds {_MOST} regressions at most, and this has {np.prod(shape):,}; "
            "select some, or use summary"
        )
    for place in np.ndindex(*shape):
        where = dict(zip(dims, place, strict=True))
        labels = [str(post.get_index(dim)[i]) for dim, i in where.items()]
        yield ", ".join(filter(None, [name, *labels])), unpack(post.isel(where))


def _lines(result: Result, prob: float) -> Lines:
    count = {(4, "n"): [f"{np.nan_to_num(total(result, 'n_obs')):.0f}"]}
    if result.is_void:
        return count
    found = {n: a[:, 0] for n, a in tabulate(result.posterior.linear(None), prob).items()}
    lines: Lines = {}
    baselines = _baselines(result.record.design)
    for i, term in enumerate(result.terms):
        lines |= {(0, level): ["baseline"] for level in baselines.get(term, ())}
        se, chance = found["se"][i], found["prob_positive"][i]
        limits = _with_interval(found["estimate"][i], found["lower"][i], found["upper"][i], se)
        sure = ">0.999" if chance > 0.999 else "<0.001" if chance < 0.001 else f"{chance:.3f}"
        lines[0, term] = [limits[0], rounded(se, se), limits[2], sure]
    if "setting_quantiles" in result.source:
        for name, *values in (
            settings(result.source, prob=prob)
            .to_dataframe()[["estimate", "lower", "upper"]]
            .dropna()
            .itertuples()
        ):
            lines[1, name] = _with_interval(*values)
    if not (result.kind.binary or result.record.options.get("known")):
        sigma = result.posterior.noise(prob)
        lines[2, "σ"] = _with_interval(*(sigma[n].item() for n in ("estimate", "lower", "upper")))
        if np.isfinite(share := _unexplained(result, sigma["estimate"].item())):
            lines[3, "adjusted R²"] = [f"{1 - share:z.3f}"]
    return lines | count


def _with_interval(
    estimate: float, lower: float, upper: float, se: float | None = None
) -> list[str]:
    # A skewed interval takes its digits from its nearer end.
    spread = min(estimate - lower, upper - estimate) / 2 if se is None else se
    centre, *limits = (rounded(value, spread) for value in (estimate, lower, upper))
    return [centre, "", f"[{', '.join(limits)}]"]


def _baselines(design: Design) -> dict[str, list[str]]:
    """For the first column of each term, the levels from which its factors are measured."""
    found = {}
    for block in design.blocks if design.formula else ():
        coded = [p for p in block.parts if p.coding is not None and p.names != [p.factor.text]]
        found[next(iter(block.names()), "")] = [
            f"{part.factor.text}[{design.levels[part.factor.text][i]}]"
            for part in coded
            for i in np.flatnonzero(~np.any(part.coding, axis=0))
        ]
    return found


def _unexplained(result: Result, sigma: float) -> float:
    """The noise's variance over the response's; NaN if that is not known."""
    held, record = result.source.variables, result.record
    if record.design.noise or "earlier_n_obs" in held:
        return np.nan
    if "response_sd" in held:
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(
                (sigma / result.read("response_sd")) ** 2 * result.posterior.error_variance
            )
    if record.model != "linear" or record.prior != "flat" or "Intercept" not in result.terms:
        return np.nan
    # With no prior the slopes' precision is the predictors' own scatter.
    law, n, p = read_conjugate(result), result.read("n_obs"), len(record.design.terms)
    slopes = np.not_equal(result.terms, "Intercept")
    left = squares(law.noise_root).item()
    if len(slopes) < p or not left:
        return np.nan
    explained = squares(np.linalg.solve(square_root(law.root[slopes]), law.coef[slopes, 0]))
    return float(left / (left + explained) * (n - 1) / (n - p))
