"""A posterior whose settings were integrated out, to and from a result's variables.

Beside its nodes it keeps the variables of one conjugate law, which sum it up.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayeslm.conjugate.integrate import Integral
from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.marginals import StudentMixture
from bayeslm.conjugate.mixture import Mixture
from bayeslm.conjugate.path import Path
from bayeslm.conjugate.quadrature import Line
from bayeslm.conjugate.update import Scale
from bayeslm.data.labels import Dims
from bayeslm.numerics.linalg import Array
from bayeslm.results.dataset import COEF, Variables
from bayeslm.results.pack import Fitted, conjugate_variables, law_variables, read_conjugate, scalars
from bayeslm.results.result import Result

NODES: Dims = ("node_axis",)
_NODE_LAW: dict[str, Dims] = {
    "node_coef": COEF,
    "node_root": ("term", "coef_axis"),
    "node_noise_root": ("response", "noise_axis"),
    "node_df": (),
}
_SCALE = ("at", "a", "b", "log_unit", "power")
#: Settings that are also variables of their own, which hold their medians.
_NAMED = ("penalty", "tightness")


def with_settings(
    fitted: Fitted, quantiles: Mapping[str, Array], error: Array | float | None, batch: Dims = ()
) -> Fitted:
    """The same, with each setting's quantiles (..., scores) and any integral's ``error``."""
    if not quantiles:
        return fitted
    table = np.stack(list(quantiles.values()), -2)
    variables = fitted.variables | {
        "setting_quantiles": ((*batch, "setting_axis", "score_axis"), table)
    }
    medians = {
        name: quantiles[name][..., table.shape[-1] // 2] for name in _NAMED if name in quantiles
    }
    variables |= scalars(medians | ({} if error is None else {"integration_error": error}), batch)
    return fitted._replace(
        variables=variables, labels={**fitted.labels, "setting_axis": tuple(quantiles)}
    )


def summed_up(mixture: Mixture, law: Conjugate, batch: Dims = ()) -> Variables:
    """The variables of a ``law`` that stands for a mixture, with the mixture's own moments."""
    marginals = mixture.linear(None)
    centre, se = marginals.estimate, marginals.sd()
    if (heavy := ~np.isfinite(se) & ~np.isnan(centre)).any():
        parts = (np.broadcast_to(a, (*se.shape, a.shape[-1]))[heavy] for a in marginals[:4])
        se[heavy] = StudentMixture._make([*parts, *marginals[4:]]).describe(0.95)["se"]
    return law_variables(law, centre, se, mixture.sigma_hat, batch)


def mixture_variables(mixture: Mixture, batch: Dims = ()) -> Variables:
    """A mixture; or, if it has one node, just that law."""
    if mixture.components == 1:
        return conjugate_variables(mixture.nodes[0], batch)
    arrays = zip(_NODE_LAW.items(), vars(mixture.nodes).values(), strict=True)
    nodes = {name: (NODES + batch + dims, values) for (name, dims), values in arrays}
    nodes["node_weight"] = (NODES + batch, mixture.weight)
    return summed_up(mixture, mixture.collapsed(), batch) | nodes


def fitted_integral(integral: Integral, propriety: str, variables: Variables) -> Fitted:
    """What a model has found by ``integrate``, with ``variables`` of its own."""
    # Numbered nodes let xarray join results that have different counts of them.
    labels = {str(NODES[0]): np.arange(integral.mixture.components)}
    variables = mixture_variables(integral.mixture) | variables
    fitted = Fitted(variables, propriety, labels, notes=integral.notes)
    return with_settings(fitted, integral.quantiles, integral.error)


def fitted_path(
    path: Path, line: Line, propriety: str, batch: Dims, brief: Path | None = None
) -> Fitted:
    """A prior's scale integrated out. The nodes share their rows, so only the path is kept.

    It must start from the line's median. A ``brief`` one with the same marginals saves time.
    """
    scale, median = path.scale, line.median
    z = line.nodes - median
    numbers = [np.broadcast_to(getattr(scale, name), median.shape) for name in _SCALE]
    variables = summed_up(Mixture((brief or path).at(z), line.weight), path.law, batch) | {
        "path_coef": (batch + COEF, path.law.coef),
        "path_share": ((*batch, "coef_axis"), path.share),
        "path_pull": ((*batch, "coef_axis", "noise_axis"), path.pull),
        "path_scale": ((*batch, "scale_axis"), np.stack(numbers, -1)),
        "node_z": (batch + NODES, np.moveaxis(z, 0, -1)),
        "node_weight": (batch + NODES, np.moveaxis(line.weight, 0, -1)),
    }
    values = scale.value(np.moveaxis(line.quantiles, -1, 0) - median)
    table = {scale.name: np.sort(np.moveaxis(values, 0, -1))}
    fitted = Fitted(
        variables, propriety, options={"scale": scale.name, "scaled_rows": scale.n_rows}
    )
    return with_settings(fitted, table, line.error, batch)


def read_path(result: Result) -> Path | None:
    """The path that :func:`fitted_path` stored, or any slice of it; None if there is none."""
    options = next((each.options for each in result.records if "scale" in each.options), None)
    if options is None or "path_share" not in result.source.variables:
        return None
    law = read_conjugate(result)
    # A single law that was joined to mixtures has a path along which nothing moves.
    share = np.nan_to_num(result.read("path_share", ("coef_axis",)))
    pull = np.nan_to_num(result.read("path_pull", ("coef_axis", "noise_axis")))
    coef = result.read("path_coef", COEF)
    count = options["scaled_rows"]
    numbers = np.moveaxis(result.read("path_scale", ("scale_axis",)), -1, 0)
    numbers = np.nan_to_num(numbers, nan=1.0)  # any prior serves a cell that has no posterior
    scale = Scale(options["scale"], count, count * pull.shape[-1], *numbers)
    return Path(replace(law, coef=np.where(np.isnan(coef), law.coef, coef)), share, pull, scale)


def has_nodes(result: Result) -> bool:
    """Whether it holds a mixture, and not only the gaps left by joining it to one."""
    stored = "node_weight" in result.source.variables
    return stored and not np.isnan(result.read("node_weight", NODES)).all()


def at_nodes(result: Result, name: str, core: Dims = ()) -> Array:
    """A variable with the nodes first, less any that only pad one regression of a batch."""
    axis = len(result.batch.dims)
    values = np.moveaxis(result.read(name, NODES + core), axis, 0)
    weight = result.read("node_weight", NODES)
    return values if axis else values[weight > 0]


def read_posterior(result: Result) -> Conjugate | Mixture:
    """A conjugate law or a mixture, whichever was stored."""
    if not has_nodes(result):
        return read_conjugate(result)
    weight = at_nodes(result, "node_weight")
    if path := read_path(result):
        single = np.isnan(weight) & ~np.isnan(path.law.df)
        z = np.where(single, 0.0, at_nodes(result, "node_z"))
        return Mixture(path.at(z), np.where(single, 1 / len(z), weight))
    return Mixture(Conjugate(*(at_nodes(result, *each) for each in _NODE_LAW.items())), weight)
