"""From what a model has found to the Dataset that it returns."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayeslm.conjugate.law import Conjugate
from bayeslm.data.labels import Dims
from bayeslm.data.regression import Regression, stored_checksum
from bayeslm.formula.dates import units
from bayeslm.numerics.linalg import Array
from bayeslm.results.dataset import COEF, DRAWS, Variables, build
from bayeslm.results.record import Record
from bayeslm.results.result import Kind, Result, design_ids

MOMENTS: Dims = ("term", "moment_axis")
TOTALS = ("n_obs", "checksum", "log_evidence")
_LAW: dict[str, Dims] = {
    "coef": COEF,
    "coef_root": ("term", "coef_axis"),
    "noise_root": ("response", "noise_axis"),
    "df": (),
}


class Fitted(NamedTuple):
    """What a model has found."""

    variables: Variables
    propriety: str  # its prior's
    labels: Mapping[str, Any] = {}  # of its own dims
    options: Mapping[str, Any] = {}  # for the record; JSON must be able to hold them
    notes: Sequence[str] = ()  # what there is to warn of


def pack(
    kind: Kind, data: Regression, fitted: Fitted, options: Sequence[Mapping[str, Any]] = ()
) -> xr.Dataset:
    """The result. The regressions of a batch may each have their own ``options``."""
    design, batch = data.design, data.batch
    weights, by, dim = data.arguments
    dropped = data.dropped if "log_evidence" in fitted.variables else 0
    how = (kind.name, fitted.propriety, weights, list(by), dim, dropped)
    texts = [Record(design, *how, dict(each)).to_json() for each in options or [fitted.options]]
    variables = fitted.variables | {
        "n_obs": (batch.dims, data.n_obs),
        "n_dropped": (batch.dims, np.asarray(data.n_given - data.n_obs)),
        "design": ((), np.array(texts[0])),
    }
    if len(set(texts)) > 1:
        variables["design"] = (batch.dims, np.reshape(texts, batch.shape))
    if kind.name != "linear" or "moments" in variables:  # else the posterior itself shows it
        variables["response_sd"] = ((*batch.dims, "response"), data.response_sd())
    variables |= _design_id(variables)
    groups = {str(dim): np.asarray(index) for dim, index in batch.labels.items()} if by else {}
    labels: dict[str, Any] = {"term": tuple(design.terms), "response": tuple(design.responses)}
    labels |= {**fitted.labels, **groups}
    post = build(variables, labels, [batch.coords], () if data.response_dim else ("response",))

    # Attributes do not survive every operation, so none is read back.
    post.attrs = {"formula": design.formula or "(arrays)", "prior": fitted.propriety}
    if kind.name != "linear":
        post.attrs["model"] = kind.name
    if design.times:
        post.attrs["time_units"] = "; ".join(
            f"{name}: {units(held)}" for name, held in design.times.items()
        )
    return post


def _design_id(variables: Variables) -> Variables:
    """For each of many regressions, a number that stands for its ``design``.

    Joining Datasets may keep only the first one's ``design``, but this goes where ``coef`` goes.
    It is NaN where ``coef`` is, so that filling a gap in the one fills the other.
    """
    dims, coef = variables["coef"]
    own = tuple(dim for dim in dims if dim not in COEF + DRAWS)
    if not own:
        return {}
    void = np.isnan(coef).all(tuple(i for i, dim in enumerate(dims) if dim not in own))
    ids = design_ids(variables["design"][1])
    ids = ids.reshape(ids.shape + (1,) * (void.ndim - ids.ndim))
    return {"design_id": (own, np.where(void, np.nan, ids))}


def scalars(values: Mapping[str, Array | float], batch: Dims = ()) -> Variables:
    """Variables with one value for each regression."""
    return {name: (batch, np.asarray(value)) for name, value in values.items()}


def fingerprint(data: Regression) -> Variables:
    """What ``compare`` and ``loo`` know the fitted rows by."""
    batch = data.batch.dims
    moments = {"moments": ((*batch, *MOMENTS), data.moments())}
    return scalars({"checksum": stored_checksum(data.tally.checksum)}, batch) | moments


def total(result: Result, name: str) -> Array:
    """One of ``TOTALS``, over all the rows that a chain of updates has seen."""
    value = result.read(name)
    if f"earlier_{name}" in result.source.variables:
        value = value + np.nan_to_num(result.read(f"earlier_{name}"))
    return stored_checksum(np.nan_to_num(value).astype(np.uint64)) if name == "checksum" else value


def evidence_variables(data: Regression, log_evidence: Array | float | None) -> Variables:
    """``log_evidence``, if there is one, and the fingerprint of what it is the evidence of."""
    if log_evidence is None:
        return {}
    return scalars({"log_evidence": log_evidence}, data.batch.dims) | fingerprint(data)


def conjugate_variables(law: Conjugate, batch: Dims = ()) -> Variables:
    """One conjugate law, with the ``se`` and ``sigma_hat`` that are there for the user."""
    return law_variables(law, law.coef, law.linear(None).se, law.sigma_hat, batch)


def law_variables(
    law: Conjugate, coef: Array, se: Array, sigma_hat: Array, batch: Dims
) -> Variables:
    """The same, with those and the centre given."""
    return {
        "coef": (batch + COEF, coef),
        "se": (batch + COEF, se),
        "sigma_hat": ((*batch, "response"), sigma_hat),
        "df": (batch, law.df),
        "coef_root": (batch + _LAW["coef_root"], law.root),
        "noise_root": (batch + _LAW["noise_root"], law.noise_root),
    }


def read_conjugate(result: Result) -> Conjugate:
    """The law that :func:`conjugate_variables` stored, or any slice of it."""
    law = Conjugate(*(result.read(name, dims) for name, dims in _LAW.items()))
    design = result.records[0].design
    if law.root.shape[-1] < len(design.terms) or law.noise_root.shape[-1] < len(design.responses):
        raise ValueError(
            "coef_axis and noise_axis must stay whole; select terms or responses instead"
        )
    return law
