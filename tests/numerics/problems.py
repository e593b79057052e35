"""Problems and checks that the tests of the solver share."""

from fractions import Fraction

import numpy as np
from numpy.testing import assert_allclose

fractions = np.vectorize(Fraction, otypes=[object])


def problem(n, p=3, q=2, *, ones=1, offset=0.0, apart=1.0, noise=1.0, batch=()):
    """Column ``ones`` is the intercept, and the first and last differ by ``apart``."""
    rng = np.random.default_rng(n)
    X = rng.normal(size=(*batch, n, p))
    X[..., -1] = X[..., 0] + apart * X[..., -1]
    X += offset
    if ones is not None:
        X[..., ones] = 1
    return X, X @ rng.uniform(1, 2, (p, q)) + noise * rng.normal(size=(*batch, n, q))


def assert_fits(found, X, Y, scale=None, extra=None, tolerance=1e-9):
    rows = np.concatenate([X, Y], -1) * (1 if scale is None else scale[..., None])
    rows = rows if extra is None else np.concatenate([rows, extra], -2)
    p, upper = X.shape[-1], np.linalg.qr(rows, mode="r")
    root, noise = np.linalg.inv(upper[..., :p, :p]), upper[..., p:, p:]
    assert_allclose(found.coef, root @ upper[..., :p, p:], tolerance)
    for mine, theirs in [(found.root, root), (found.noise_root, noise.mT)]:
        size = np.linalg.norm(theirs, axis=-1, keepdims=True)
        mine, theirs = mine / size, theirs / size
        assert_allclose(mine @ mine.mT, theirs @ theirs.mT, 0, tolerance)
    assert_allclose(found.log_det_root, np.linalg.slogdet(root)[1], tolerance)
    assert not found.dependent.any() and not found.exact_fit.any()


def spy(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or real(*args))
    return calls


def value(gram):
    units = fractions(2.0 ** gram.exponent.clip(-999))
    whole, (i, j) = fractions(np.zeros(gram.rounded.shape)), gram.pairs
    whole[..., i, j] = whole[..., j, i] = fractions(gram.digits).sum(0)
    return whole * units[..., None] * units[..., None, :]


def assert_alone_as_in_a_batch(job):
    """``job(X, Y)`` gives one cell of a batch what it gives that cell alone."""
    # No two axes have the same length, so a wrong one cannot pass for the right one.
    X, Y = problem(11, p=4, q=3, ones=None, batch=(2, 5))
    alone = job(X[1, 3], Y[1, 3])
    assert np.isfinite(alone).all()
    assert_allclose(job(X, Y)[1, 3], alone, atol=1e-12, strict=True)
