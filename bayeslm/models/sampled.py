"""What the sampled models share: running chains, packing their draws, and reading them."""

from collections.abc import Callable, Iterator

import numpy as np

from bayeslm.conjugate.chains import mixing
from bayeslm.conjugate.draws import Draws
from bayeslm.conjugate.quadrature import weighted_quantiles
from bayeslm.conjugate.update import PriorRows
from bayeslm.data.arguments import positions
from bayeslm.data.labels import Dims
from bayeslm.data.regression import Regression
from bayeslm.limits import check_entries
from bayeslm.messages import progress_bar, whole_number
from bayeslm.numerics.linalg import Array
from bayeslm.results.dataset import COEF, DRAWS
from bayeslm.results.draws import noise_variables
from bayeslm.results.integrated import with_settings
from bayeslm.results.pack import Fitted, fingerprint
from bayeslm.results.result import Result

CHAINS = 4
#: Chains start this many times as far apart as the posterior is thought to be wide.
DISPERSION = 3

#: What no sampled model can do.
REFUSALS = {
    "compare": "it is sampled, so it has no evidence. Compare the results of loo",
    "prior=": "it is held as draws, which are not conjugate. Fit all the rows together",
}


def draw_size(data: Regression) -> int:
    """The numbers that a draw of B and Sigma takes, until it has been packed and checked."""
    p, q = data.X.shape[1], data.Y.shape[1]
    return int(3 * p * q + 5 * q * q + 25)


def check_sweep(count: float) -> None:
    """Refuse a sampler whose working arrays would hold too many numbers."""
    check_entries(count, "a sweep", "use fewer rows or terms")


def run(
    sweeps: Iterator[tuple[Array, ...]],
    draws: int,
    size: int,
    progress: bool,
    watch: Callable[[int, Array], object] | None = None,
) -> list[Array]:
    """The parts of each sweep, as (chain, draw, ...), after a warm-up.

    A draw takes ``size`` numbers, with the copies that are later made of it.
    If there is a ``watch``, the last part is shown to it and is not kept.
    """
    draws = whole_number("draws", draws, 8)
    check_entries(float(CHAINS * draws * size), "the draws", "take fewer")
    warm_up = max(draws // 5, 100)
    kept = []
    for i, sweep in zip(
        progress_bar(range(-warm_up, draws), "draw", progress), sweeps, strict=False
    ):
        if i >= 0:
            kept.append(sweep[:-1] if watch else sweep)
            if watch:
                watch(i, sweep[-1])
    return [np.stack(each, axis=1) for each in zip(*kept, strict=True)]


def fitted_draws(
    data: Regression,
    prior: PriorRows,
    coef: Array,
    noise_root: Array | None,
    z: Array,
    over: Dims = (),
    **more: Array,
) -> Fitted:
    """Draws of B, any noise root and any free scale's z. Poor mixing in any of them is noted.

    They, and any ``more`` parameters, may run ``over`` further dims after chain and draw.
    """
    r_hat, ess = mixing(coef)
    variables = {
        "coef": (DRAWS + over + COEF, coef),
        "r_hat": (over + COEF, r_hat),
        "ess": (over + COEF, ess),
    }
    variables |= fingerprint(data)
    checked, settings = {"coef": (r_hat, ess)}, {}
    variables |= {name: (DRAWS + over, values) for name, values in more.items()}
    checked |= {name: mixing(values) for name, values in more.items() if np.ptp(values)}
    if noise_root is not None:
        variables |= noise_variables(noise_root, DRAWS + over, data.response_dim)
        sigma = variables["sigma"][1]
        checked["sigma"] = mixing(sigma)
        if sigma.shape[-1] > 1:
            unit = noise_root / sigma[..., None]
            i, j = np.triu_indices(sigma.shape[-1], 1)
            checked["the correlations in noise_cov"] = mixing((unit @ unit.mT)[..., i, j])
    if scale := prior.scale:
        checked[scale.name] = mixing(z)
        settings[scale.name] = np.sort(scale.value(weighted_quantiles(z.ravel(), np.ones(z.size))))
    return with_settings(Fitted(variables, prior.propriety, notes=_poor(checked)), settings, None)


def _poor(checked: dict[str, tuple[Array, Array]]) -> list[str]:
    """What to say of these R-hats and effective sizes; nothing if all are good."""
    r_hat, ess = (np.concatenate(each, axis=None) for each in zip(*checked.values(), strict=True))
    limit = 1.01 + 4 / ess.min()
    poor = [name for name, (r, size) in checked.items() if not r.max() <= limit or size.min() < 400]
    if not poor:
        return []
    return [
        f"the chains have not mixed well in {' and '.join(poor)}: R-hat is up to "
        f"{r_hat.max():.3f} and the effective sample size down to {ess.min():.0f}; take more "
        "draws, or use a tighter prior"
    ]


def read_draws(result: Result, name: str = "coef", over: Dims = ()) -> Draws:
    """The draws that :func:`fitted_draws` stored, or any slice of them."""
    if len(result.responses) == 1:
        noise_root = result.read("sigma", (*DRAWS, *over, "response", "noise_axis"))
    else:
        columns = positions(
            result.responses, list(result.source.get_index("response2")), "noise_cov"
        )
        covariance = result.read("noise_cov", (*DRAWS, *over, "response", "response2"))
        noise_root = np.linalg.cholesky(covariance[..., columns])
    return Draws(result.read(name, DRAWS + over + COEF), noise_root)
