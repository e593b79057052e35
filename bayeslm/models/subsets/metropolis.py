"""Averages over more submodels than can be listed, by many Metropolis chains at once."""

import math
from collections.abc import Callable

import numpy as np

from bayeslm.limits import check_entries
from bayeslm.models.subsets.submodels import BEST, Averages, ModelSpace, Submodels, thin, variances
from bayeslm.numerics.linalg import Array
from bayeslm.numerics.threads import BLOCK, blocks

CHAINS = 128
_WIDEST_START = 40  # free columns; a step's cost grows as the cube of the widest model


def warm_up(draws: int) -> int:
    """How many draws to make first and throw away."""
    return max(draws // 4, 60)


def sample_models(
    space: ModelSpace, draws: int, rng: np.random.Generator, tick: Callable[[], object]
) -> Averages:
    """Average over ``draws`` models from each chain; ``tick`` is called after each draw."""
    k = len(space.owner)
    # Every visit may be to a new model, which has its means and a few flags for each term.
    check_entries(CHAINS * draws * (1.4 * k + 10), "the draws", "take fewer")
    held, n_singular = _walk(space, draws, rng, tick)
    visits = held.reshape(-1, held.shape[-1])
    packed = np.packbits(visits, axis=1)
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, which, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    models = visits[first]
    share = counts / counts.sum()

    means = np.empty((len(models), k))
    log_weight = np.empty(len(models))
    second = np.zeros((k, k))
    variance = 0.0
    for block in blocks(len(models), 32 * BLOCK // (k + 1) ** 2):
        fits = Submodels.of(space.cross, models[block][:, space.owner])
        score = space.g.score(fits.k, fits.left)
        slopes, roots = fits.solve(k)
        noise, shrunk_noise = variances(score, fits.left, space.g.n)
        roots *= np.sqrt(share[block] * shrunk_noise)[:, None, None]
        outer = (slopes.T * (share[block] * score.square)) @ slopes
        second += outer + np.tensordot(roots, roots, ([0, 2], [0, 2]))
        means[block] = (slopes.T * score.mean).T
        variance += share[block] @ noise
        log_weight[block] = _log_weight(space, models[block])

    # Visits to the most probable models, whose weights are exact, fix the scale.
    order = np.argsort(-log_weight)
    weight = np.exp(log_weight[order] - log_weight[order[0]])
    top = slice(max(len(order) // 20, BEST))
    probability = weight[:BEST] * share[order[top]].sum() / weight[top].sum()
    # The chains are independent, so their scatter measures the error.
    chain_inclusion = held.mean(0)
    chain_means = np.array([means[chain].mean(0) for chain in which.reshape(draws, CHAINS).T])
    kept, kept_weight = thin(share)
    return Averages(
        inclusion=chain_inclusion.mean(0),
        mean=share @ means,
        second=second,
        variance=variance,
        best=models[order[:BEST]],
        best_probability=probability,
        kept=models[kept],
        kept_weight=kept_weight,
        n_models=len(models),
        n_singular=n_singular,
        errors=(_standard_error(chain_inclusion), _standard_error(chain_means)),
    )


def _standard_error(by_chain: Array) -> Array:
    return np.asarray(by_chain.std(0, ddof=1) / np.sqrt(CHAINS))


def _log_weight(space: ModelSpace, models: Array) -> Array:
    fits = Submodels.of(space.cross, models[:, space.owner])
    singular = fits.singular(space.g.n)
    log_factor = space.g.score(np.where(singular, 0, fits.k), fits.left).log_factor
    return np.where(
        singular, -np.inf, log_factor + space.log_prior[(models & ~space.forced).sum(1)]
    )


def _starts(space: ModelSpace, rng: np.random.Generator) -> Array:
    """A random model for each chain, from empty to large, so that chains which stick disagree."""
    widths = np.bincount(space.owner) * ~space.forced
    room = min((space.g.n - space.forced[space.owner].sum()) // 2, _WIDEST_START)
    rate = rng.random(CHAINS) * min(room / widths.sum(), 1)
    held = np.tile(space.forced, (CHAINS, 1))
    waiting = np.arange(CHAINS)
    while len(waiting):
        picked = rng.random(held[waiting].shape) < rate[waiting, None]
        picked |= picked @ space.parents | space.forced
        fits = picked @ widths <= room
        if fits.any():
            fits[fits] = np.isfinite(_log_weight(space, picked[fits]))
        held[waiting[fits]] = picked[fits]
        waiting = waiting[~fits]
        rate *= 0.8  # towards the forced terms alone, which are known to be regular
    return held


class _Moves:
    """Proposals for the free terms (CHAINS, t), each with the log of its Hastings ratio."""

    def __init__(self, space: ModelSpace, rng: np.random.Generator) -> None:
        free = np.flatnonzero(~space.forced)
        owns = (space.owner[:, None] == free).astype(float)
        self.likeness = owns.T @ space.cross[:-1, :-1] ** 4 @ owns + 0.01
        self.partners = (self.likeness**2 * (1 - np.eye(len(free)))).cumsum(1)
        self.parents = space.parents[np.ix_(free, free)]
        self.terms = np.eye(len(free), dtype=bool)
        self.rng = rng

    def propose(self, held: Array) -> tuple[Array, Array]:
        """One of the moves, at random."""
        moves = [self.single] * 5 + [self.swap] * 3 + [self.pair] * 2
        moves += [self.family] * (3 if self.parents.any() else 0)
        return moves[self.rng.integers(len(moves))](held)

    def single(self, held: Array) -> tuple[Array, Array]:
        """Flip one term (thm-model-walk)."""
        return held ^ self.terms[self._any_term()], np.zeros(CHAINS)

    def pair(self, held: Array) -> tuple[Array, Array]:
        """Flip a term and one like it, since their difference may matter when neither does."""
        term = self._any_term()
        partner = self._pick(self.partners[term])
        return held ^ (self.terms[term] | self.terms[partner]), np.zeros(CHAINS)

    def family(self, held: Array) -> tuple[Array, Array]:
        """Add a term with the parents that it lacks, or drop it with a random subset of them.

        The parents may be useless without it (thm-family-move). Guessing which are missing would
        be symmetric, but a three-way term has 64 subsets to guess from, and chains would stick.
        """
        term = self.rng.choice(np.flatnonzero(self.parents.any(1)), CHAINS)
        parents, dropping = self.parents[term], held[np.arange(CHAINS), term]
        coins = self.rng.random(held.shape) < 0.5
        some = parents & np.where(dropping[:, None], coins, ~held)
        log_subsets = parents.sum(1) * np.log(2)
        return held ^ (self.terms[term] | some), np.where(dropping, log_subsets, -log_subsets)

    def swap(self, held: Array) -> tuple[Array, Array]:
        """Exchange a term for one like it, since each may stand in for the other."""
        leave = (self.rng.random(held.shape) * held).argmax(1)
        offers = (self.likeness[leave] * ~held).cumsum(1)
        join = self._pick(offers)
        can = np.asarray(held.any(1) & ~held.all(1))
        proposal = held ^ (self.terms[leave] | self.terms[join]) & can[:, None]
        back = (self.likeness[join] * ~proposal).sum(1)
        return proposal, np.log(np.where(can, offers[:, -1], 1) / np.where(can, back, 1))

    def _any_term(self) -> Array:
        return self.rng.integers(len(self.terms), size=CHAINS)

    def _pick(self, cumulative: Array) -> Array:
        return np.asarray(
            (cumulative > self.rng.random((CHAINS, 1)) * cumulative[:, -1:]).argmax(1)
        )


def _walk(
    space: ModelSpace, draws: int, rng: np.random.Generator, tick: Callable[[], object]
) -> tuple[Array, int]:
    """The models held (draws, CHAINS, t), and the number of singular ones met."""
    free = np.flatnonzero(~space.forced)
    moves = _Moves(space, rng)
    parents = space.parents.astype(float) if space.parents.any() else None
    held = _starts(space, rng)
    current = _log_weight(space, held)
    history = np.empty((draws, *held.shape), bool)
    singular: set[bytes] = set()
    for draw in range(-warm_up(draws), draws):
        for _ in range(math.ceil(len(free) / 3)):
            proposal = held.copy()
            proposal[:, free], log_hastings = moves.propose(held[:, free])
            if parents is not None:
                orphaned = ((proposal @ parents > 0) & ~proposal).any(1)
                proposal[orphaned] = held[orphaned]
            offered = _log_weight(space, proposal)
            singular.update(map(bytes, np.packbits(proposal[np.isinf(offered)], axis=1)))
            accept = np.log1p(-rng.random(CHAINS)) + current < offered + log_hastings
            held[accept] = proposal[accept]
            current[accept] = offered[accept]
        history[max(draw, 0)] = held
        tick()
    return history, len(singular)
