"""Priors that shrink the slopes, and leave the intercept and the noise flat."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from bayeslm.conjugate.update import PriorRows, Scale
from bayeslm.conjugate.wide import Wide
from bayeslm.data.regression import Regression
from bayeslm.formula.design import Design
from bayeslm.messages import NoPosteriorError, number
from bayeslm.numerics.linalg import Array, diagonal, invert_triangle, norms, square_root
from bayeslm.priors.base import Prior


@dataclass(frozen=True)
class GPrior(Prior):
    """Zellner's g-prior, which is worth ``1 / g`` of the data and centred at no effect.

    Given the noise, the slopes are normal about zero with `g` times the covariance of
    their least-squares estimates, so each shrinks by ``g / (1 + g)``. The intercept and
    the noise stay flat, so its evidence compares only with those of the g-priors and
    of :class:`Ridge`. The terms must not be collinear.

    Parameters
    ----------
    g : float, optional
        By default the number of rows, which makes the prior worth one row.

    Examples
    --------
    >>> import bayeslm as blm
    >>> data = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}
    >>> blm.fit("y ~ x", data, prior=blm.GPrior()).coef.values.round(2)
    array([0.55, 0.88])
    """

    g: float | None = None

    def rows(self, data: Regression) -> PriorRows:
        """See :class:`~bayeslm.Prior`."""
        g = data.n_obs.clip(1) if self.g is None else np.asarray(number("g", self.g))
        return _g_rows(data, g, "GPrior")


def _g_rows(data: Regression, g: Array, who: str) -> PriorRows:
    slopes = _slopes(data, who)
    p, n = len(data.design.terms), data.n_obs
    if not data.batch.dims and n < p:
        raise NoPosteriorError(
            f"too few rows. {who} needs as many rows as terms, {p:,}, and has {n:,}. "
            "Use fewer terms, or Ridge"
        )
    flat = data.triangle()
    # Collinear terms get no rows, so that they are still found and named.
    void = np.asarray(flat.dependent[..., :p].any(-1) & ~flat.dependent[..., p:].any(-1))
    root = np.where(void[..., None, None], np.eye(p), flat.root)[..., slopes, :]
    inverse = invert_triangle(square_root(root).mT).mT if len(slopes) else root[..., :0]
    return _on_slopes(data, slopes, inverse * (~void / np.sqrt(g))[..., None, None])


class GMixture(Prior):
    """A g-prior whose g has a prior of its own."""

    def rows(self, data: Regression) -> PriorRows:
        """See :class:`~bayeslm.Prior`."""
        n = data.n_obs.clip(1)
        return _free(_g_rows(data, n, type(self).__name__), data, self._scale(n))

    def log_density(self, log_g: Array, n: int) -> Array:
        """The log density of log g, for ``n`` rows."""
        return self._scale(np.asarray(n)).log_density(np.log(n) - log_g)

    @abstractmethod
    def _scale(self, n: Array) -> Scale:
        """The prior of 1 / g, which multiplies the precision, from g = n."""


@dataclass(frozen=True)
class HyperG(GMixture):
    """A g-prior in which g has the density ``(a - 2) / 2 * (1 + g)**(-a / 2)``.

    The data then say how much to shrink, and g is integrated out; see :func:`settings`.

    Parameters
    ----------
    a : float
        Above 2 and below 20. At 4 the shrinkage is uniform; less favours less shrinkage.

    Examples
    --------
    >>> import bayeslm as blm
    >>> plant = blm.datasets.load("stackloss")
    >>> blm.average("stack_loss ~ .", plant, prior=blm.HyperG()).inclusion.values.round(1)
    array([1. , 0.9, 0.2])
    """

    a: float = 3

    def _scale(self, n: Array) -> Scale:
        return Scale("g", 0, 0, -np.log(n), number("a", self.a, 2, 20) / 2 - 1, 1.0, 0.0, -1.0)


@dataclass(frozen=True)
class ZellnerSiow(GMixture):
    """A g-prior with ``g ~ InvGamma(1/2, n/2)``, which makes the slopes Cauchy.

    The data then say how much to shrink, and g is integrated out; see :func:`settings`.

    Examples
    --------
    >>> import bayeslm as blm
    >>> plant = blm.datasets.load("stackloss")
    >>> found = blm.average("stack_loss ~ .", plant, prior=blm.ZellnerSiow())
    >>> found.inclusion.values.round(1)
    array([1. , 0.9, 0.2])
    """

    def _scale(self, n: Array) -> Scale:
        # A gamma law is a beta prime whose second parameter has no limit.
        return Scale("g", 0, 0, -np.log(n), 0.5, 1e15, np.log(2e15 / n), -1.0)


@dataclass(frozen=True)
class Ridge(Prior):
    """Independent normal priors on the standardised slopes.

    Given the noise sigma, a slope times its column's standard deviation is normal about
    zero with variance ``sigma**2 / penalty``. Given the penalty, the centre is the
    ridge estimate, whatever the predictors' units, and there may be more terms than rows. The
    intercept and the noise stay flat, as in :class:`GPrior`.

    Parameters
    ----------
    penalty : float, optional
        By default it is integrated out. For k slopes it is then ``k / theta**2``, where theta,
        the slopes' typical joint effect over the noise, is half-Cauchy of scale 1.
        ``penalty`` is its median; see :func:`settings`.

    Examples
    --------
    >>> import bayeslm as blm
    >>> post = blm.fit("stack_loss ~ .", blm.datasets.load("stackloss"), prior=blm.Ridge())
    >>> round(float(post.penalty), 1)
    0.6
    """

    penalty: float | None = None

    def rows(self, data: Regression) -> PriorRows:
        """See :class:`~bayeslm.Prior`."""
        slopes, sds = slope_sds(data, data.centred(), "Ridge")
        n = data.n_obs.clip(1)
        given = self.penalty is not None
        penalty = np.full(
            n.shape, number("penalty", self.penalty) if given else max(len(slopes), 1)
        )
        root = (np.sqrt(penalty)[..., None] * sds)[..., None] * np.eye(len(slopes))
        rows = _on_slopes(data, slopes, root)._replace(given={"penalty": penalty})
        return rows if given else _free(rows, data, penalty_scale(penalty))


def penalty_scale(penalty: Array | float) -> Scale:
    """The prior of a free penalty, from its median, which is the number of slopes."""
    at = np.asarray(np.log(penalty))
    return Scale("penalty", 0, 0, at, 0.5, 0.5, at)


def wide_ridge(data: Regression, prior: Prior) -> tuple[Wide, Scale] | None:
    """The rows and the penalty, if this is one ridge regression with no more rows than terms."""
    p, q = len(data.design.terms), len(data.design.responses)
    if type(prior) is not Ridge or data.batch.dims or not q < data.n_obs <= min(p, len(data.Y)):
        return None
    intercept = data.intercept("Ridge")
    penalty = p - 1 if prior.penalty is None else number("penalty", prior.penalty)
    rows = data.complete()
    # A penalty that vanishes beside the rows may leave the terms collinear or the fit exact.
    if penalty < 1e-9 * p * rows.w.size:
        return None
    with np.errstate(all="ignore"):  # the solver reports what is not finite
        wide = Wide.of(rows.X, rows.Y, rows.w, intercept)
    return (wide, penalty_scale(penalty)) if wide else None


def slope_sds(data: Regression, centred: Array, who: str) -> tuple[Array, Array]:
    """The places of the slopes, and their columns' sds, from the ``centred`` rows."""
    slopes = _slopes(data, who)
    sds = norms(centred[..., slopes].mT) / np.sqrt(data.n_obs.clip(1))[..., None]
    if (sds == 0).any() and data.design.formula is not None:
        sds = np.where(sds == 0, _stand_in_sds(data.design, slopes, sds), sds)
    return slopes, sds


def _stand_in_sds(design: Design, slopes: Array, sds: Array) -> Array:
    """For a column that does not vary, as when a group lacks a level, an sd in its own units.

    That is the largest among the columns with the same numeric parts, and 1/2 if it has none.
    """
    units = [
        frozenset(
            part.names[i]
            for part, i in zip(block.parts, choice, strict=True)
            if part.coding is None
        )
        for block in design.blocks
        for choice in block.products()
    ]
    out = np.empty_like(sds)
    for unit in set(units):
        alike = np.array([units[j] == unit for j in slopes])
        out[..., alike] = sds[..., alike].max(-1, keepdims=True, initial=0) if unit else 0.5
    return out


def _free(rows: PriorRows, data: Regression, scale: Scale) -> PriorRows:
    """With the precision of all the slopes left free, if there are any."""
    k, q = len(data.design.terms) - 1, len(data.design.responses)
    return rows._replace(scale=scale._replace(n_rows=k, size=k * q)) if k else rows


def _slopes(data: Regression, who: str) -> Array:
    return np.delete(np.arange(len(data.design.terms)), data.intercept(who))


def _on_slopes(data: Regression, slopes: Array, root: Array) -> PriorRows:
    """Slopes about zero, with a triangular ``root`` of their precision."""
    q = len(data.design.responses)
    rows = np.zeros((*root.shape[:-1], len(data.design.terms) + q))
    rows[..., slopes] = root
    with np.errstate(divide="ignore"):  # a zero leads to an error later, or to a NaN cell
        volume = -q * np.log(abs(diagonal(root))).sum(-1)
    return PriorRows(rows, -1, volume, partial=True)
