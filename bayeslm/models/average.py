"""Averaging over the subsets of a formula's terms: a mixture over which of them are in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal, NamedTuple, Self

import numpy as np
import xarray as xr
from scipy.linalg import block_diag
from scipy.special import expit, softmax

from bayeslm import limits
from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.marginals import StudentMixture
from bayeslm.conjugate.mixture import Mixture
from bayeslm.conjugate.posterior import Numbers
from bayeslm.data.arguments import positions
from bayeslm.data.read import read
from bayeslm.data.regression import Regression
from bayeslm.data.request import Input, Missing, Request
from bayeslm.formula.design import Design
from bayeslm.formula.parse import term_name
from bayeslm.messages import (
    NoPosteriorError,
    counted,
    number,
    one_of,
    ticker,
    whole_number,
)
from bayeslm.models.each import fit_each, one_response
from bayeslm.models.subsets.enumeration import PARTS, enumerate_models, enumeration_cost
from bayeslm.models.subsets.metropolis import sample_models, warm_up
from bayeslm.models.subsets.sizes import log_model_prior
from bayeslm.models.subsets.submodels import KEPT, Averages, ModelSpace, Submodels, thin
from bayeslm.numerics.centred import column_means
from bayeslm.numerics.linalg import (
    EPS,
    Array,
    norms,
)
from bayeslm.numerics.shrinkage import LEAST_LEFT, FixedG, MixedG
from bayeslm.numerics.threads import blocks
from bayeslm.priors.shrinking import GMixture, GPrior, ZellnerSiow
from bayeslm.results.dataset import COEF, Variables
from bayeslm.results.pack import (
    Fitted,
    fingerprint,
    scalars,
)
from bayeslm.results.result import Kind, Result


def average(
    formula: Input,
    data: Input,
    *,
    prior: GPrior | GMixture | None = None,
    model_prior: Literal["uniform", "beta-binomial", "sparse"] | None = None,
    include: Sequence[str] | str = (),
    heredity: bool = True,
    weights: Input = None,
    missing: Missing = "drop",
    by: Input = None,
    dim: str | None = None,
    method: Literal["auto", "enumerate", "sample"] = "auto",
    draws: int = 400,
    rng: int | np.random.Generator | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Average over every subset of a formula's terms, weighting each by its evidence.

    The intercept is in every model, and a factor's columns enter together. All models
    use the same rows, which the columns may outnumber. Models with collinear columns
    are left out and counted.

    Parameters
    ----------
    formula, data, weights, missing, by, dim
        As for :func:`fit`, with one response, at most 300 columns and the data in memory.
    prior : GPrior, HyperG or ZellnerSiow, optional
        Each model's prior on its slopes. The default is ``GPrior()`` if the model prior is
        uniform, or would be by default, and otherwise ``ZellnerSiow()``.
    model_prior : {"uniform", "beta-binomial", "sparse"}, optional
        Every model is equally probable; or every number of free terms is; or each further term
        about halves the probability, by a beta-binomial(1, t) law for t free terms. The last two
        share a size's probability equally among the models that ``heredity`` allows.
        With p columns beside the intercept and n rows, the default is "uniform" while p is at
        most both n / 3 and sqrt(5 n). Past that it would fit noise, so the default is
        "beta-binomial" up to n / 2, and then "sparse", which expects few terms to matter. For
        many small effects among so many columns, use ``fit`` with ``Ridge``.
    include : sequence of str
        Terms that every model holds.
    heredity : bool
        Let an interaction in only with those of its lower terms that the formula has.
    method : {"auto", "enumerate", "sample"}
        By default, up to 25 free terms are enumerated exactly, or fewer if they have very
        many columns, and more are sampled. Up to 30 can be enumerated on request. The chains
        start from random models. They flip a term, flip or swap two similar ones, and add or
        drop an interaction together with its parents.
    draws, rng
        When sampling: the models kept from each of 128 chains, and a seed or generator.
    progress : bool
        Show a bar once the work has taken three seconds.

    Returns
    -------
    xarray.Dataset
        ``inclusion`` over ``predictor``; the averaged ``coef`` and ``sd`` over ``term``;
        the 20 best models over ``candidate``, as ``included``, ``probability`` and
        ``log_bayes_factor`` against the intercept alone; ``n_models`` and ``n_singular``.
        Sampling adds the Monte Carlo errors ``inclusion_mcse`` and ``coef_mcse``, and counts
        the models met. Means, sds and covariances are those of the whole average. Intervals
        and draws are those of the mixture, thinned to 4,096 components if it has more, or to
        fewer if its models have over 140 columns.
        The attribute ``model_prior`` names the prior used, as does the record in ``design``.

    Examples
    --------
    >>> import bayeslm as blm
    >>> found = blm.average("stack_loss ~ .", blm.datasets.load("stackloss"))
    >>> found.inclusion.to_series().round(2).to_dict()
    {'air_flow': 1.0, 'water_temp': 0.9, 'acid_conc': 0.23}
    """
    if model_prior is not None:
        one_of("model_prior", model_prior, "uniform", "beta-binomial", "sparse")
    one_of("method", method, "auto", "enumerate", "sample")
    if not isinstance(prior, GPrior | GMixture | None):
        raise TypeError(
            "prior must be GPrior, HyperG or ZellnerSiow, which alone give every submodel a prior "
            "of its own; for any other, fit the models that you want and use compare"
        )
    data = read(formula, data, Request(weights=weights, missing=missing, by=by, dim=dim))
    one_response(data, "average")
    slopes = np.delete(np.arange(len(data.design.terms)), data.intercept("average"))
    if not 0 < len(slopes) <= limits.MOST_AVERAGED:
        raise ValueError(
            f"average needs from 1 to {limits.MOST_AVERAGED} columns beside the intercept, "
            f"and has {len(slopes):,}"
        )
    names, owner, parents = _predictors(data.design, slopes)
    parents &= heredity
    forced = np.zeros(len(names), bool)
    wanted = [include] if isinstance(include, str) else include
    forced[positions([name for name in wanted if name != "Intercept"], names, "include")] = True
    forced |= parents[forced].any(0)
    log_prior = cache(partial(log_model_prior, parents=parents[np.ix_(~forced, ~forced)]))
    generator = np.random.default_rng(rng)
    used: set[str] = set()

    def fit_one(data: Regression) -> Fitted:
        units, cross = _standardise(data, slopes)
        n = int(data.n_obs)
        suited = _suited_model_prior(len(slopes), n)
        over_models = model_prior or suited
        used.add(over_models)
        # With g = n, large slopes are partly put down to noise, and sigma comes out too high.
        default = GPrior() if "uniform" in (suited, over_models) else ZellnerSiow()
        shrinkage = _shrinkage(default if prior is None else prior, n, cross)
        space = ModelSpace(cross, owner, parents, forced, log_prior(over_models), shrinkage)
        found = _explore(space, method, draws, generator, progress)
        notes = []
        if found.n_singular:
            notes.append(f"left out {counted(found.n_singular, 'model')} with collinear columns")
        if found.errors and found.errors[0].max() > 0.02:
            notes.append(
                f"an inclusion probability has a Monte Carlo error of "
                f"{found.errors[0].max():.3f}; take more draws"
            )
        variables = _variables(units, space, found) | fingerprint(data)
        options = {"slopes": slopes.tolist(), "weight": units.weight, "model_prior": over_models}
        return Fitted(variables, "partial", {"predictor": tuple(names)}, options, notes)

    post = fit_each(AVERAGE, replace(data, response_dim=False), fit_one, progress)
    # For the reader; each regression's record holds its own, which survives slicing.
    post.attrs["model_prior"] = " or ".join(sorted(used))
    return post


def _suited_model_prior(p: int, n: int) -> str:
    """The default for ``p`` columns: the mildest prior under which noise is not fitted.

    Under the uniform prior, useless columns take a share of the noise that grows like p / n,
    and sigma is known to a share of about 1 / sqrt(n).
    """
    if 3 * p <= n and p**2 <= 5 * n:
        return "uniform"
    return "beta-binomial" if 2 * p <= n else "sparse"


class _Units(NamedTuple):
    """How the slopes' columns and, last, the response were standardised."""

    slopes: Array  # their places among the terms
    means: Array
    lengths: Array  # of the centred columns
    weight: float  # the sum of the rows' weights

    @property
    def terms(self) -> Array:
        """The coefficients, from the level at the means and then the standardised slopes."""
        k = len(self.slopes)
        out = np.empty((k + 1, k + 1))
        out[self.slopes] = np.eye(k, k + 1, 1) / self.lengths[:-1, None]
        out[np.delete(np.arange(k + 1), self.slopes)] = np.append(
            1, -self.means[:-1] / self.lengths[:-1]
        )
        return out

    def moments(self, table: Array) -> tuple[Array, Array, Array]:
        """The mean and covariance of those, and the mean of sigma**2, from ``unit_moments``."""
        size = self.lengths[-1]
        covariance = block_diag(table[-1, -1] / self.weight, table[:-1, :-1])
        mean = np.append(self.means[-1], size * table[-1, :-1])
        return mean[:, None], size**2 * covariance, size**2 * table[-1:, -1:]


def _standardise(data: Regression, slopes: Array) -> tuple[_Units, Array]:
    if data.n_obs < 4:
        raise NoPosteriorError(f"too few rows: average needs at least 4, and has {data.n_obs}")
    columns = np.append(slopes, -1)
    rows = data.centred()[:, columns]
    means = np.append(*(column_means(a, data.weights) for a in (data.X, data.Y)))[columns]
    weight = float(data.w.sum())
    lengths = norms(rows.T)
    varies = lengths > 8 * EPS * np.sqrt(weight) * abs(means)
    if not varies[-1]:
        raise NoPosteriorError(
            f"the response {data.design.responses[0]!r} is constant, so there is nothing to explain"
        )
    lengths = np.where(varies, lengths, 1.0)
    rows = rows * varies / lengths
    return _Units(slopes, means, lengths, weight), rows.T @ rows


def _predictors(design: Design, slopes: Array) -> tuple[list[str], Array, Array]:
    """The predictors' names, each column's predictor, and which needs which."""
    if design.formula is None:
        k = len(slopes)
        return [design.terms[i] for i in slopes], np.arange(k), np.zeros((k, k), bool)
    columns = [block.term for block in design.blocks for _ in block.products() if block.term]
    terms = list(dict.fromkeys(columns))
    parents = np.array([[set(b) < set(a) for b in terms] for a in terms])
    return list(map(term_name, terms)), np.array(list(map(terms.index, columns))), parents


def _shrinkage(prior: GPrior | GMixture, n: int, cross: Array) -> FixedG:
    if isinstance(prior, GPrior):
        return FixedG(n, n if prior.g is None else number("g", prior.g))
    # No model leaves less of the scatter than the full one does.
    slopes = np.linalg.lstsq(cross[:-1, :-1], cross[:-1, -1], rcond=1e-15)[0]
    least_left = max(float(1 - cross[-1, :-1] @ slopes), LEAST_LEFT)
    return MixedG(n, lambda log_g: prior.log_density(log_g, n), min(len(slopes), n - 1), least_left)


def _explore(
    space: ModelSpace, method: str, draws: int, rng: np.random.Generator, progress: bool
) -> Averages:
    free, cost = int((~space.forced).sum()), enumeration_cost(space)
    if method == "enumerate" and (free > 30 or cost > limits.MOST_LISTED):
        raise ValueError(
            f"{free} free terms are too many to enumerate: the limit is 30, or fewer if they "
            "have many columns. Use method='sample', or force some in with include="
        )
    forced = space.forced[space.owner]
    if Submodels.of(space.cross, forced[None]).singular(space.g.n).any():
        raise NoPosteriorError("the terms in include= are collinear, or outnumber the rows")
    if (
        not free
        or method == "enumerate"
        or (method == "auto" and free <= 25 and cost <= limits.MOST_LISTED / 4)
    ):
        with ticker(PARTS, "part", progress) as tick:
            return enumerate_models(space, tick)
    draws = whole_number("draws", draws, 4, 100_000)
    with ticker(draws + warm_up(draws), "draw", progress) as tick:
        return sample_models(space, draws, rng, tick)


def _variables(units: _Units, space: ModelSpace, found: Averages) -> Variables:
    covariance = found.second - np.outer(found.mean, found.mean)
    moments = np.block([[covariance, found.mean[:, None]], [found.mean, found.variance]])
    coef, sd = _mean_and_sd(units.terms, *units.moments(moments), 0.0)
    best = Submodels.of(space.cross, found.best[:, space.owner])
    used, shrinkage, weight = _components(space, found)
    variables: Variables = {
        "inclusion": (("predictor",), found.inclusion),
        "coef": (COEF, coef),
        "sd": (COEF, sd),
        "included": (("candidate", "predictor"), found.best),
        "probability": (("candidate",), found.best_probability),
        "log_bayes_factor": (("candidate",), space.g.score(best.k, best.left).log_factor),
        **scalars({"n_models": found.n_models, "n_singular": found.n_singular}),
        # The rest is what is read back, in standardised units.
        "unit_cross": (("unit_axis", "unit_axis2"), space.cross),
        "unit_moments": (("unit_axis", "unit_axis2"), moments),
        "unit_mean": (("unit_axis",), units.means),
        "unit_length": (("unit_axis",), units.lengths),
        "mixture_columns": (("component", "slope_axis"), used),
        "mixture_shrinkage": (("component",), shrinkage),
        "mixture_weight": (("component",), weight),
    }
    if found.errors:
        # The intercept's error is at most the sum of those that the slopes pass on to it.
        errors = abs(units.terms[:, 1:]) @ found.errors[1] * units.lengths[-1]
        variables["inclusion_mcse"] = (("predictor",), found.errors[0])
        variables["coef_mcse"] = (("term",), errors)
    return variables


def _components(space: ModelSpace, found: Averages) -> tuple[Array, Array, Array]:
    """Models and values of ``g / (1 + g)``, with weights, that stand for the mixture."""
    used = found.kept[:, space.owner]
    places, nodes, weights = [], [], []
    for block in blocks(len(used), 256):
        fits = Submodels.of(space.cross, used[block])
        joint = softmax(space.g.joint(fits.k, fits.left), -1) * found.kept_weight[block, None]
        place, node = np.nonzero(joint > 1e-10 * joint.max(-1, keepdims=True))
        places.append(place + block.start)
        nodes.append(node)
        weights.append(joint[place, node])
    # Reading the result takes six times the room of the components' roots.
    room = limits.MOST_ENTRIES / (6 * (used.shape[1] + 1) * (used.sum(1).max() + 1))
    picked, weight = thin(np.concatenate(weights), min(KEPT, int(room)))
    shrinkage = expit(space.g.log_g)[np.concatenate(nodes)[picked]]
    return used[np.concatenate(places)[picked]], shrinkage, weight / weight.sum()


def _mean_and_sd(
    A: Array, mean: Array, covariance: Array, noise_cov: Array, variance: Numbers
) -> tuple[Array, Array]:
    """Of rows ``A`` of the standardised coefficients, plus noise (thm-averaged-moments)."""
    own = np.vecdot(A @ covariance, A).clip(0) + variance * noise_cov[0, 0]
    return A @ mean, np.sqrt(own)[:, None]


@dataclass(frozen=True, kw_only=True)
class _Average(Mixture):
    """A sample of the models, with the exact moments of them all."""

    moments: tuple[Array, Array, Array]

    def linear(
        self, A: Array | None, offset: Numbers = 0.0, variance: Numbers = 0.0
    ) -> StudentMixture:
        mean, sd = _mean_and_sd(np.asarray(self._rows(A)), *self.moments, variance)
        return super().linear(A, offset, variance)._replace(exact=(mean + offset, sd))

    def combine(self, terms: Array | None, responses: Array | None = None) -> Self:
        if responses is not None:
            raise ValueError("an average has one response, so responses= has none to combine")
        return super().combine(terms)

    def covariance(self) -> Array:
        terms = np.asarray(self.terms)
        return np.asarray(terms @ self.moments[1] @ terms.T)[:, None, :, None]

    def log_density(self, coef: Array) -> Array:
        raise ValueError(
            "an average gives a term a mass at zero, so it has no density; use summary or sample"
        )


def _read(result: Result) -> Mixture:
    options, axes = result.record.options, ("unit_axis", "unit_axis2")
    means, lengths = (result.read(name, axes[:1]) for name in ("unit_mean", "unit_length"))
    units = _Units(np.array(options["slopes"]), means, lengths, options["weight"])
    weight = result.read("mixture_weight", ("component",))
    real = weight > 0  # a batch pads the components
    s = result.read("mixture_shrinkage", ("component",))[real]
    used = result.read("mixture_columns", ("component", "slope_axis"))[real].astype(bool)
    used, which = np.unique(used, axis=0, return_inverse=True)
    fits = Submodels.of(result.read("unit_cross", axes), used)
    slopes, roots = fits.solve(used.shape[1])

    # Each node is thm-g-prior-posterior, in which the level is apart from the slopes.
    which, size = which.ravel(), lengths[-1]
    coef = np.c_[np.full(len(s), means[-1]), size * s[:, None] * slopes[which]]
    root = np.pad(roots, [(0, 0), (1, 0), (1, 0)])[which]
    root *= np.sqrt(s)[:, None, None]
    root[:, 0, 0] = units.weight**-0.5
    noise_root = size * np.sqrt(1 - s * (1 - fits.left[which]))
    df = np.full(len(s), result.read("n_obs") - 1.0)
    nodes = Conjugate(coef[..., None], root, noise_root[:, None, None], df)
    moments = units.moments(result.read("unit_moments", axes))
    return _Average(nodes, weight[real], units.terms[result.term_places], moments=moments)


AVERAGE = Kind(
    "average",
    _read,
    refuses={
        "compare": "an average already weighs its models. Compare the results of loo",
        "prior=": "it is a mixture, which is not conjugate. Average over all the rows together",
    },
)
