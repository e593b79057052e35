"""Settings are integrated out, and never chosen and then treated as known.

Given its settings, a model is one conjugate update. So its posterior is a mixture over
them, weighted by each value's evidence times its prior density.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.mixture import Mixture
from bayeslm.conjugate.peaks import Peak, find_peaks
from bayeslm.conjugate.quadrature import Rule, noisy_quantiles, place_nodes, weighted_quantiles
from bayeslm.conjugate.thinning import thinned
from bayeslm.conjugate.update import PriorRows
from bayeslm.limits import check_entries
from bayeslm.numerics.linalg import Array, norms
from bayeslm.numerics.threads import blocks

_NEGLIGIBLE = 1e-5  # the posterior mass of the nodes that are not kept
_SHARP = 0.06  # settings known this well are nearly normal, and hardly move the answer
_DRAWS = 16384
_ROOM = 5 * 10**7  # numbers in the nodes that are solved at once
ROUGH = 0.3  # the error that is warned of


class Family(NamedTuple):
    """A model's one idea, at points ``z`` (m, d) that stand for its d free settings."""

    #: The m conjugate laws, and their log evidences. The prior may have a first axis too.
    at: Callable[[Array, PriorRows], tuple[Conjugate, Array]]
    starts: Array = np.empty((1, 0))  # (s, d): dispersed points to climb from
    bounds: Array = np.empty((2, 0))  # the least and the greatest z
    log_prior: Callable[[Array], Array] = lambda z: np.zeros(len(z))  # a density, normalised
    report: Callable[[Array], dict[str, Array]] = lambda z: {}  # the settings, by name
    budget: int = 1000  # about the most nodes that it can afford
    climbs: int = 4
    #: Further settings to report, which cost as much as a node.
    measure: Callable[[Array, PriorRows], dict[str, Array]] = lambda z, prior: {}
    in_noise_units: tuple[str, ...] = ()  # how the names begin of those that are multiples of sigma
    #: Whether to take fewer nodes at a sharp peak, and to keep only a few that stand for all.
    thrifty: bool = False
    size: float = 1  # the numbers that it takes to keep a node in a result, if they can be many


class Integral(NamedTuple):
    """A posterior with its settings integrated out."""

    mixture: Mixture
    z: Array  # the family's settings at each node
    log_evidence: float
    quantiles: dict[str, Array]  # of each setting, at quadrature.SCORES
    error: float  # an estimate of the integral's relative error
    #: Draws of z and sigma_hat, for what varies much more between the nodes than within them.
    draws: Callable[[], tuple[Array, Array]] | None = None

    @property
    def notes(self) -> list[str]:
        """What there is to warn of."""
        rough = (
            f"the settings are integrated only to within about {self.error:.0%}; give some of "
            "them, or use a simpler model"
        )
        return [rough] if self.error > ROUGH else []


class _Joint:
    """The log posterior of a family's settings and then its prior's. It keeps what nodes give."""

    def __init__(self, family: Family, prior: PriorRows, tick: Callable[[], object]) -> None:
        self.family, self.prior, self.tick = family, prior, tick
        self.d = family.starts.shape[1]
        free = prior.scale is not None
        self.starts = np.pad(family.starts, [(0, 0), (0, int(free))])
        self.bounds = np.hstack([family.bounds, [[-45] * free, [45] * free]])
        self.laws: list[Conjugate] | None = []
        self.sigmas: list[Array] = []  # the first response's sigma_hat, beside its df
        self.places: dict[bytes, int] = {}
        self.count = 0

    def _prior(self, z: Array) -> PriorRows:
        return self.prior.at(z[:, -1]) if self.prior.scale else self.prior

    def _solved(self, z: Array) -> Iterator[tuple[Array, Conjugate, Array]]:
        """Some of the nodes at a time, with their laws and log evidences."""
        for part in blocks(len(z), int(_ROOM / self.family.size)):
            yield z[part], *self.family.at(z[part, : self.d], self._prior(z[part]))

    def _keep(self, z: Array, law: Conjugate) -> None:
        self.places.update(zip(_keys(z), itertools.count(self.count)))
        self.sigmas.append(np.column_stack([law.sigma_hat[:, 0], law.df]))
        self.count += len(z)
        # Most nodes are not wanted in the end, so large laws are rather solved again.
        if self.laws is not None and self.count * self.family.size <= 5 * _ROOM:
            self.laws.append(law)
        else:
            self.laws = None

    def __call__(self, z: Array, keep: bool = False) -> Array:
        heights = np.full(len(z), -np.inf)
        inside = ((self.bounds[0] <= z) & (z <= self.bounds[1])).all(1)
        if inside.any():
            z, scale, evidences = z[inside], self.prior.scale, []
            for some, law, evidence in self._solved(z):
                evidences.append(evidence)
                if keep:
                    self._keep(some, law)
            found = np.concatenate(evidences) + (
                self.family.log_prior(z[:, : self.d])
                + (scale.log_density(z[:, -1]) if scale else 0)
            )
            heights[inside] = np.where(np.isnan(found), -np.inf, found)
        self.tick()
        return heights

    def peaks(self) -> list[Peak]:
        return find_peaks(self, self.starts, self.bounds, self.family.climbs)

    def rule(self) -> Rule:
        """Nodes about the peaks. If a few outweigh the rest, they may lie on a missed one."""
        peaks, climbs = self.peaks(), self.family.climbs
        for _ in range(3):
            sharp = (
                len(peaks) == 1 and len(peaks[0].root) <= 2 and norms(peaks[0].root).max() < _SHARP
            )
            spare = sharp and self.family.thrifty and self.family.budget < 1000
            rule = place_nodes(partial(self, keep=True), peaks, 30 if spare else self.family.budget)
            if rule.error < ROUGH / 2:
                break
            heaviest = rule.nodes[np.argsort(-rule.log_mass)[:climbs]]
            before, peaks = peaks, find_peaks(self, heaviest, self.bounds, climbs, peaks)
            if {*map(id, peaks)} == {*map(id, before)}:
                break
        return rule

    def _places(self, z: Array) -> list[int]:
        return [self.places[key] for key in _keys(z)]

    def take_laws(self, z: Array) -> Conjugate:
        """Those at some nodes. The others' are let go."""
        check_nodes(len(z), self.family.size)
        wanted = self._places(z) if self.laws else slice(None)
        laws, self.laws = self.laws or [law for _, law, _ in self._solved(z)], None
        columns = zip(*(vars(law).values() for law in laws), strict=True)
        return Conjugate(*(np.concatenate(each)[wanted] for each in columns))

    def quantiles(self, rule: Rule) -> dict[str, Array]:
        """Those of each setting, by name."""
        family, scale, z = self.family, self.prior.scale, rule.points.clip(*self.bounds)
        nodes = rule.live
        measured = family.measure(nodes[:, : self.d], self._prior(nodes))
        values = family.report(z[:, : self.d]) | {n: rule.at_points(a) for n, a in measured.items()}
        values |= {scale.name: scale.value(z[:, -1])} if scale else {}
        if scaled := [name for name in values if name.startswith(family.in_noise_units)]:
            sigma, df = self._sigma(rule)
        return {
            name: noisy_quantiles(each * sigma, rule.point_weight, df)
            if name in scaled
            else weighted_quantiles(each, rule.point_weight)
            for name, each in values.items()
        }

    def _sigma(self, rule: Rule) -> tuple[Array, float]:
        """The first response's sigma_hat at each of a rule's points, and its df."""
        sigma, df = np.concatenate(self.sigmas)[self._places(rule.live)].T
        return np.exp(rule.at_points(np.log(sigma))), float(df[0])

    def draws(self, rule: Rule) -> tuple[Array, Array]:
        """Evenly spread draws of the family's settings, and sigma_hat at each."""
        ends = rule.point_weight.cumsum()
        picks = ends.searchsorted((np.arange(_DRAWS) + 0.5) / _DRAWS * ends[-1])
        return rule.points[picks, : self.d], self._sigma(rule)[0][picks]


def _keys(z: Array) -> list[bytes]:
    """Each point's bytes."""
    return list(np.ascontiguousarray(z).view(f"V{z[0].nbytes}").ravel().tolist())


def check_nodes(count: int, size: float) -> None:
    """Refuse a result that would keep ``count`` nodes, each of which takes ``size`` numbers."""
    check_entries(count * size, "integrating over the settings", "use fewer terms or levels")


def integrate(family: Family, prior: PriorRows, tick: Callable[[], object] = int) -> Integral:
    """Integrate over a family's free settings and its prior's together."""
    joint = _Joint(family, prior, tick)
    if not joint.starts.size:
        law, evidence = family.at(np.empty((1, 0)), prior)
        return Integral(Mixture(law, np.ones(1)), np.empty((1, 0)), float(evidence[0]), {}, 0.0)
    rule = joint.rule()
    weight = softmax(rule.log_mass)
    order = np.argsort(weight)
    kept = np.sort(order[weight[order].cumsum() > _NEGLIGIBLE])
    weight = weight[kept] / weight[kept].sum()
    if family.thrifty and len(kept) > (32 if rule.nodes.shape[1] == 1 else 0):
        weight = thinned(rule.nodes[kept], weight)
        kept, weight = kept[weight > 0], weight[weight > 0]
    mixture = Mixture(joint.take_laws(rule.nodes[kept]), weight)
    table = joint.quantiles(rule)
    z = rule.nodes[kept, : joint.d]
    total = float(logsumexp(rule.log_mass))
    return Integral(mixture, z, total, table, rule.error, partial(joint.draws, rule))


def peak_settings(family: Family, prior: PriorRows) -> Array:
    """The family's settings at each peak, such as may start the climbs of a dearer family."""
    joint = _Joint(family, prior, int)
    return np.array([peak.centre[: joint.d] for peak in joint.peaks()])
