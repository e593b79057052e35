"""Whether Markov chains have mixed (thm-chain-average-variance)."""

import numpy as np
from scipy import fft, special

from bayeslm.numerics.linalg import Array
from bayeslm.numerics.threads import BLOCK, blocks


def mixing(draws: Array) -> tuple[Array, Array]:
    """Split, rank-normalised R-hat and the bulk effective size, for (chain, draw, ...)."""
    flat = draws.reshape(*draws.shape[:2], -1)
    # A few at a time, since the work takes ten times the room of the draws.
    parts = blocks(flat.shape[-1], 2 * BLOCK // flat[..., 0].size)
    r_hat, ess = np.hstack([_mixing(flat[..., part]) for part in parts])
    return r_hat.reshape(draws.shape[2:]), ess.reshape(draws.shape[2:])


def _mixing(draws: Array) -> Array:
    half = draws.shape[1] // 2
    # Each half counts as a chain, so that a drift within one shows up too.
    split = np.concatenate([draws[:, :half], draws[:, -half:]])
    split = np.moveaxis(split, -1, 0)
    bulk = _normal_scores(split)
    tails = _normal_scores(abs(split - np.median(split, (1, 2), keepdims=True)))
    with np.errstate(divide="ignore", invalid="ignore"):  # for chains that never move
        r_hat = np.maximum(_r_hat(bulk), _r_hat(tails))
        return np.array([r_hat, _effective_size(bulk)])


def _normal_scores(x: Array) -> Array:
    flat = x.reshape(len(x), -1)
    ranks = np.empty(flat.shape)
    for row, values in zip(ranks, flat, strict=True):
        _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
        row[:] = (counts.cumsum() - (counts - 1) / 2)[which]  # ties share their mean rank
    return np.asarray(special.ndtri((ranks - 3 / 8) / (flat.shape[1] + 1 / 4))).reshape(x.shape)


def _variances(x: Array) -> tuple[Array, Array]:
    """Within a chain, and over all."""
    within = x.var(-1, ddof=1).mean(-1)
    return within, within * (1 - 1 / x.shape[-1]) + x.mean(-1).var(-1, ddof=1)


def _r_hat(x: Array) -> Array:
    within, overall = _variances(x)
    return np.sqrt(overall / within)


def _effective_size(x: Array) -> Array:
    n, size = x.shape[-1], x[0].size
    power = abs(fft.rfft(x - x.mean(-1, keepdims=True), 2 * n)) ** 2
    covariance = fft.irfft(power.mean(1))[:, : n - n % 2] / n
    within, overall = _variances(x)
    correlation = 1 - (within[:, None] - covariance) / overall[:, None]
    correlation[:, 0] = 1
    # Geyer's rule: sums of neighbouring lags are positive and falling, until noise takes over.
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1).clip(0)
    return np.asarray(size / np.maximum(2 * pairs.sum(1) - 1, 1 / np.log10(size)))
