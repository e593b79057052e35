"""Joint draws of any result's parameters, and of its rows.

They are made a block of draws at a time and written straight into the result, so that little
else is held beside it.
"""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import xarray as xr

from bayeslm import limits
from bayeslm.conjugate.clusters import Clusters
from bayeslm.conjugate.draws import Draws
from bayeslm.conjugate.marginals import Columns
from bayeslm.conjugate.posterior import Basis, Posterior
from bayeslm.data.labels import Dims
from bayeslm.data.regression import Regression
from bayeslm.messages import whole_number
from bayeslm.numerics.linalg import Array, squares
from bayeslm.numerics.threads import BLOCK, blocks
from bayeslm.results.dataset import COEF, DRAWS, Variables
from bayeslm.results.result import Result
from bayeslm.results.rows import basis_of, row_dims

_WORKING = 1.1  # what a large call holds, as a multiple of its result


def labelled_draws(
    result: Result,
    rows: Regression | None,
    chains: int | None,
    draws: int | None,
    rng: int | np.random.Generator | None,
    noisy: bool = True,
    remedy: str = "give fewer rows",
) -> xr.Dataset:
    """The parameters and, for any ``rows``, ``predicted``; and ``log_density`` if they have a Y.

    If those rows make the result too large, the refusal offers this ``remedy``.
    """
    held = result.source.sizes
    chains = whole_number("chains", held.get("chain", 4) if chains is None else chains)
    draws = whole_number("draws", held.get("draw", 1000) if draws is None else draws)
    count, generator = chains * draws, np.random.default_rng(rng)
    at_once = result.reads_at_once(rows) or not result.batch.dims
    singles = iter([(result, rows, {})]) if at_once else result.singles(rows)
    first = next(singles)

    # One draw, which is thrown away, shows which parameters there are.
    example = _parameters(first[0], first[0].posterior.draw((1, 1), np.random.default_rng(0)))
    lead = () if at_once else result.batch.dims
    dims = {name: lead + own for name, (own, _) in example.items()}
    sizes = {d: n for own, a in example.values() for d, n in zip(own, a.shape[2:], strict=True)}
    sizes |= dict(zip(result.batch.dims, result.batch.shape, strict=True))
    if rows is not None:
        sizes["obs"] = len(rows.index)
        dims["predicted"] = (*row_dims(result, rows), "response")
        if noisy and rows.Y.shape[-1]:
            dims["log_density"] = row_dims(result, rows)
    shapes = {name: [sizes[d] for d in own] for name, own in dims.items()}
    width = sum(map(math.prod, shapes.values()))
    _check_size(chains, draws, width, rows, remedy)

    out: Columns = {}

    def keep(name: str, values: Array, where: Mapping[Hashable, Any], which: Array) -> None:
        if name not in out:  # only now, when the room that made the first values is free again
            out[name] = np.full((count, *shapes[name]), np.nan)
        # A regression's own rows need no other dim to say whose they are.
        own = out[name][:, *(where[d] for d in lead if d in dims[name])]
        scattered = "obs" in where and "obs" in dims[name]
        own[np.ix_(which, where["obs"]) if scattered else which] = values[0]

    # Blocks are a small share of the result, but not so short that Python's own time counts.
    room = max(count * width // 128, BLOCK // 4)
    # Where rows outweigh the parameters, those are drawn all at once.
    of_rows = width - sum(math.prod(shapes[name]) for name in example)
    step = max(room, 4 * BLOCK, count * of_rows // 32) // sum(a.size for _, a in example.values())
    for one, own_rows, obs in chain([first], singles):
        where = {**one.place, **obs}
        for which, drawn in _in_blocks(one.posterior, count, step, generator):
            for name, (_, values) in _parameters(one, drawn).items():
                keep(name, values, where, which)
            if own_rows is not None:
                for part, found in _of_rows(one, drawn, own_rows, noisy, room, generator):
                    for name, values in found.items():
                        keep(name, values, where, which[part])

    variables = {n: (DRAWS + dims[n], a.reshape(chains, draws, *shapes[n])) for n, a in out.items()}
    used = sizes.keys() - {*COEF, "obs"}
    labels = {str(dim): result.source[dim].values for dim in used if dim in result.source.coords}
    return result.labelled(variables, rows, None, **labels)


def _check_size(chains: int, draws: int, width: int, rows: Regression | None, remedy: str) -> None:
    """Refuse draws of ``width`` numbers each that would not fit, and say how many would."""
    # The rows are held throughout, and one draw is the least that can be worked on.
    beside = 8 * width + (0 if rows is None else rows.X.size + rows.Y.size)
    most = int((limits.MOST_ENTRIES - beside) / (_WORKING * chains * width))
    advice = f"pass draws={most} or fewer" if most > 0 else "select fewer regressions or chains"
    limits.check_entries(
        _WORKING * chains * draws * width + beside,
        f"{chains * draws:,} draws of {width:,} numbers each",
        advice if rows is None else f"{advice}, or {remedy}",
    )


def _in_blocks(
    posterior: Posterior, count: int, step: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Draws]]:
    """What ``posterior.draw`` gives, as blocks of one chain each, with their positions."""
    for part in blocks(count, step):
        which = np.arange(*part.indices(count))
        if isinstance(posterior, Draws):
            yield which, posterior.at(which[None] * posterior.components // count)
        else:
            yield which, posterior.draw((1, len(which)), rng)


def _parameters(result: Result, drawn: Draws) -> Variables:
    """Arrays whose first axes, chain and draw, are left out of their dims."""
    batch, kind = result.batch.dims, result.kind
    variables = {"coef": (batch + COEF, drawn.coef)}
    if not kind.binary:
        variables |= noise_variables(drawn.noise_root, batch, "response" in result.source.dims)
    for name, (own, values) in (kind.settings(result) if kind.settings else {}).items():
        variables[name] = (batch + own, values[drawn.node, *np.indices(result.batch.shape)])
    return variables


def _of_rows(
    result: Result, drawn: Draws, rows: Regression, noisy: bool, room: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Columns]]:
    """Positions among the draws, and their rows' values, about ``room`` numbers at a time."""
    *cells, p, q = drawn.coef.shape[2:]
    n = max(len(rows.index), 1)
    clusters = result.source.sizes["cluster"] if isinstance(drawn, Clusters) else 1
    each = n * q * clusters * (math.prod(cells) if rows.cell is None else p)
    step = min(room, 8 * BLOCK) // each
    for basis, places, first in _bases(result, drawn, rows, 2 * room // (n * (p + 3))):
        for part in blocks(len(places), step):
            some = drawn.at(places[None, part])
            some = replace(some, node=np.asarray(some.node) - first)
            yield places[part], _simulate(some, basis, rows, noisy, rng)


def _bases(
    result: Result, drawn: Draws, rows: Regression, step: int
) -> Iterator[tuple[Basis, Array, int]]:
    """The basis, if need be ``step`` nodes at a time; the draws that it is for; its first node.

    A node's draws come together, since setting it up may take a factorisation.
    """
    node = np.asarray(drawn.node).ravel()
    if result.kind.basis_at is None or drawn.node is None:
        basis = basis_of(result, rows)
        yield basis, node.argsort(stable=True) if basis.by_node else np.arange(drawn.components), 0
        return
    for part in blocks(result.posterior.components, step):
        if len(own := np.flatnonzero((part.start <= node) & (node < part.stop))):
            yield (
                result.kind.basis_at(result, rows, part),
                own[node[own].argsort(stable=True)],
                part.start,
            )


def _simulate(
    drawn: Draws, basis: Basis, rows: Regression, noisy: bool, rng: np.random.Generator
) -> Columns:
    Y = rows.Y
    if rows.cell is not None:  # each row becomes a batch of its own, beside its group's draws
        drawn, basis, Y = (
            drawn.take(rows.cell.clip(0)),
            basis.indexed(lambda a: a[:, None]),
            Y[:, None],
        )
    mean, variance = drawn.rows(basis, rng)
    found = {
        "predicted": drawn.observe(mean, variance, rng) if noisy else drawn.expected(mean, variance)
    }
    if noisy and Y.shape[-1]:
        found["log_density"] = drawn.log_likelihood(Y, mean, variance)
    if rows.cell is not None:
        found = {name: values[:, :, :, 0] for name, values in found.items()}
    if rows.offset is not None:
        found["predicted"] += rows.offset
    return found


def noise_variables(root: Array, dims: Dims, response_dim: bool) -> Variables:
    """``sigma`` and, for several responses, ``noise_cov``, from draws of G."""
    variables = {"sigma": ((*dims, "response"), np.sqrt(squares(root)))}
    if response_dim:
        variables["noise_cov"] = ((*dims, "response", "response2"), root @ root.mT)
    return variables
