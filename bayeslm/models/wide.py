"""A ridge regression with no more rows than terms, which the solver would fit far more slowly."""

from bayeslm.conjugate.wide import merged
from bayeslm.data.regression import Regression
from bayeslm.models.existence import noiseless_notes
from bayeslm.priors import Prior, Ridge
from bayeslm.priors.shrinking import wide_ridge
from bayeslm.results.integrated import fitted_path
from bayeslm.results.pack import Fitted, conjugate_variables, evidence_variables, scalars

_WIDE = 100  # terms


def fit_wide(data: Regression, prior: Prior) -> Fitted | None:
    """The posterior, if this is one such regression."""
    if not isinstance(prior, Ridge) or not (found := wide_ridge(data, prior)):
        return None
    wide, scale = found
    if prior.penalty is not None:
        seen = wide.seen(scale)
        variables = conjugate_variables(wide.whole(seen).law)
        variables |= scalars({"penalty": float(prior.penalty)})
        return Fitted(variables | evidence_variables(data, wide.log_evidence(seen)), "partial")
    seen, line = wide.anchored(scale)
    evidence = evidence_variables(data, wide.log_evidence(seen) + line.log_integral)
    path = wide.whole(wide.seen(seen.scale._replace(at=seen.scale.at + line.median)))
    del found, wide  # its axes are as large as the rows, and the nodes can use their room
    fitted = fitted_path(path, line, "partial", (), merged(path, len(seen.share)))
    fitted.variables.update(evidence)
    return fitted._replace(notes=noiseless_notes(data, line))


def are_many_wide(data: Regression, prior: Prior) -> bool:
    """Whether these are many such regressions, which are far quicker one at a time."""
    many = bool(data.batch.dims and len(data.index)) and isinstance(prior, Ridge)
    return many and max(data.n_obs.max(), _WIDE) <= len(data.design.terms)
