"""A mixture of conjugate laws, against weighted sums of SciPy's laws."""

import numpy as np
import pytest
from helpers.laws import random_law
from helpers.sampling import assert_mean
from numpy.testing import assert_allclose
from scipy import integrate, stats

from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.mixture import Mixture
from bayeslm.conjugate.posterior import Basis
from bayeslm.conjugate.update import update_by_qr

WEIGHT = np.array([0.2, 0.5, 0.3])


def stacked(laws):
    return Conjugate(*map(np.array, zip(*(vars(law).values() for law in laws), strict=True)))


@pytest.fixture(params=[[9.0, 9, 9], [6.0, 11, 30]], ids=["one df", "a df each"])
def mixed(request, rng):
    """A mixture over two of three coordinates, and each node's mean, V, Psi and df."""
    laws, terms = [random_law(rng, df=df) for df in request.param], rng.normal(size=(2, 3))
    parts = [
        (terms @ a.coef, terms @ a.root @ a.root.T @ terms.T, a.noise_root @ a.noise_root.T, a.df)
        for a in laws
    ]
    return Mixture(stacked(laws), WEIGHT, terms), parts


def by_weight(values):
    return np.tensordot(WEIGHT, list(values), 1)


def test_predictions_are_a_weighted_sum_of_t_laws(mixed, rng):
    mixture, parts = mixed
    A, offset = rng.normal(size=(2, 4, 2))
    law = mixture.linear(A, offset, 0.5)
    each = [
        stats.t(
            df, A @ B + offset, np.sqrt(np.outer(np.diag(A @ V @ A.T) + 0.5, np.diag(Psi)) / df)
        )
        for B, V, Psi, df in parts
    ]
    found, mean = law.describe(0.8), by_weight(t.mean() for t in each)
    assert_allclose(found["estimate"], mean)
    assert_allclose(found["sd"] ** 2, by_weight(t.var() + t.mean() ** 2 for t in each) - mean**2)
    assert_allclose(by_weight(t.cdf(found["lower"]) for t in each), 0.1, atol=1e-9)
    assert_allclose(by_weight(t.cdf(found["upper"]) for t in each), 0.9, atol=1e-9)
    assert_allclose(law.prob_positive(), by_weight(t.sf(0) for t in each))


def test_the_noise_is_a_weighted_sum_of_inverse_wisharts(mixed):
    mixture, parts = mixed
    found = mixture.noise(0.8)
    for j in range(2):
        each = [stats.invgamma(df / 2, scale=Psi[j, j] / 2) for *_, Psi, df in parts]
        ends = np.square([found["lower"][j], found["upper"][j]])
        assert_allclose(by_weight(law.cdf(ends) for law in each), [0.1, 0.9], atol=1e-9)
        assert_allclose(found["expected"][j], by_weight(law.expect(np.sqrt) for law in each))
        precision = by_weight(law.expect(np.reciprocal) for law in each)
        assert_allclose(found["estimate"][j], precision**-0.5)
    covariance, precision = mixture.noise_moments()
    scales = [(float(df) + 1, Psi) for *_, Psi, df in parts]
    assert_allclose(covariance, by_weight(stats.invwishart(nu, Psi).mean() for nu, Psi in scales))
    assert_allclose(
        precision, by_weight(stats.wishart(nu, np.linalg.inv(Psi)).mean() for nu, Psi in scales)
    )


def test_the_covariance_and_the_draws_have_the_moments_of_the_nodes(mixed, rng):
    mixture, parts = mixed
    mean = by_weight(B.ravel() for B, *_ in parts)
    square = by_weight(np.kron(V, Psi) / (df - 2) + np.outer(B, B) for B, V, Psi, df in parts)
    assert_allclose(mixture.covariance().reshape(4, 4), square - np.outer(mean, mean))

    draws = mixture.draw((4, 5000), rng)
    coef, G = draws.coef.reshape(-1, 4), draws.noise_root.reshape(20_000, 2, -1)
    assert_mean(coef[:, None] * coef[..., None], square)
    assert_mean(draws.node.reshape(-1, 1) == np.arange(3), WEIGHT)
    for node, (B, _, Psi, df) in enumerate(parts):
        own = draws.node.ravel() == node
        assert_mean(coef[own], B.ravel())
        assert_mean((G @ G.mT)[own], Psi / (df - 2))


def test_a_combination_has_the_density_of_a_weighted_sum_of_multivariate_t_laws(mixed, rng):
    mixture, parts = mixed
    A, mix, points = rng.normal(size=(2, 2)), np.array([1.0, -2]), rng.normal(size=(3, 5, 2))
    truth = by_weight(
        stats.multivariate_t.pdf(points, A @ B @ mix, A @ V @ A.T * (mix @ Psi @ mix) / df, df)
        for B, V, Psi, df in parts
    )
    assert_allclose(mixture.combine(A, mix[None]).log_density(points[..., None]), np.log(truth))


def test_leaving_a_row_out_weighs_the_nodes_afresh(rng):
    X, y, variance = rng.normal(size=(8, 2)), rng.normal(size=8), rng.uniform(0.5, 2, 8)
    spreads = [0.1, 1.0, 10.0]  # each node's prior variance for the coefficients

    def evidences(y):
        """Of the first rows, which are multivariate t under each prior."""
        x, noise = X[: len(y)], np.diag(variance[: len(y)])
        shapes = [(noise + spread * x @ x.T) / 4 for spread in spreads]
        return np.array([stats.multivariate_t.pdf(y, shape=shape, df=4) for shape in shapes])

    def density(last):
        return evidences(np.r_[y[:-1], last]).sum() / evidences(y[:-1]).sum()

    laws = [
        update_by_qr(
            X, y[:, None], 1 / variance, np.zeros((2, 1)), np.eye(2) / s**0.5, np.eye(1), 4
        )
        for s in spreads
    ]
    mixture = Mixture(stacked(laws), evidences(y) / evidences(y).sum(), np.eye(2))
    found = mixture.leave_one_out(Basis(X, variance), y[:, None])
    assert_allclose(found["log_density"][-1], np.log(density(y[-1])))
    assert_allclose(found["pit"][-1], integrate.quad(density, -np.inf, y[-1])[0])


def test_the_ellipsoid_has_the_covariance_and_holds_its_share(mixed, rng):
    mixture, _ = mixed
    centre, root, radius = mixture.ellipsoid(0.9)
    draws = mixture.draw((50_000,), rng).coef
    for j, own in enumerate(root):
        ratio = own @ own.T / mixture.covariance()[:, j, :, j]
        assert_allclose(ratio, ratio[0, 0], rtol=1e-9)
        scores = np.linalg.solve(own, (draws - centre)[..., j].T)
        assert_allclose((np.linalg.norm(scores, axis=0) < radius).mean(), 0.9, atol=0.008)
