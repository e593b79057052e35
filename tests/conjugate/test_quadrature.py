"""Peaks and nodes, on densities whose integrals are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayeslm.conjugate.integrate import Family, integrate
from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.peaks import Peak, find_peaks
from bayeslm.conjugate.quadrature import SCORES, along_line, noisy_quantiles, place_nodes
from bayeslm.conjugate.update import PriorRows

SHAPE = 0.01 * (np.eye(4) + 3) * np.outer([1, 2, 0.1, 3], [1, 2, 0.1, 3])


def two_peaks(z):
    wide, narrow = stats.norm.logpdf(z, -2, 0.6).sum(1), stats.norm.logpdf(z, 2, 0.15).sum(1)
    return np.logaddexp(np.log(0.7) + wide, np.log(0.3) + narrow)


def banana(z):
    return stats.norm.logpdf(z[:, 0]) + stats.norm.logpdf(z[:, 1], z[:, 0] ** 2 / 2, 0.3)


def plateau(z):
    """Uniform from -5 to 5 with soft edges, beside a normal."""
    edges = special.log_expit(2 * (z[:, 0] + 5)) + special.log_expit(2 * (5 - z[:, 0]))
    return edges - np.log(10) + stats.norm.logpdf(z[:, 1:], 0, 0.2).sum(1)


def tilted(z):
    return np.reshape(stats.multivariate_normal.logpdf(z, np.ones(4), SHAPE), len(z))


#: Each integrates to one. Its dimension, its last coordinate's mean, and the error allowed.
DENSITIES = [
    (two_peaks, 1, -0.8, 1e-4),
    (two_peaks, 2, -0.8, 1e-3),
    (two_peaks, 4, -0.8, 0.02),
    (banana, 2, 0.5, 1e-3),
    (plateau, 1, 0, 1e-4),
    (plateau, 2, 0, 1e-4),
    (plateau, 4, 0, 0.02),
    (tilted, 4, 1, 0.02),
]


def peaks_of(density, d):
    starts = np.outer([-3, -1, 0.5, 1.8], np.ones(d))
    return find_peaks(density, starts, np.outer([-30, 30], np.ones(d)), 4)


@pytest.mark.parametrize(("density", "d", "mean", "allowed"), DENSITIES)
def test_the_nodes_hold_the_mass_and_do_not_understate_their_error(density, d, mean, allowed):
    rule = place_nodes(density, peaks_of(density, d), 4000)
    error = abs(special.logsumexp(rule.log_mass))
    assert error < allowed and rule.error < allowed
    assert error < 3 * rule.error + 1e-6  # it is an estimate, like a standard error
    assert_allclose(special.softmax(rule.log_mass) @ rule.nodes[:, -1], mean, atol=5 * allowed)


@pytest.mark.parametrize("budget", [16, 64, 256])
@pytest.mark.parametrize(("density", "d"), [(banana, 2), (two_peaks, 2), (tilted, 4)])
def test_a_small_budget_is_kept_and_owns_up_to_its_error(density, d, budget):
    rule = place_nodes(density, peaks_of(density, d), budget)
    assert len(rule.nodes) <= 2 * budget
    assert abs(special.logsumexp(rule.log_mass)) < 3 * rule.error


def test_each_peak_is_found_once_with_its_width_and_mass():
    wide, narrow = peaks_of(two_peaks, 2)
    for peak, centre, sd, mass in ((wide, -2, 0.6, 0.7), (narrow, 2, 0.15, 0.3)):
        assert_allclose(peak.centre, centre, atol=0.02)
        assert_allclose(peak.root, sd * np.eye(2), atol=1e-3)
        assert_allclose(2 * np.pi * np.exp(peak.log_mass), mass, rtol=1e-3)
    (peak,) = peaks_of(tilted, 4)
    assert_allclose(peak.root @ peak.root.T, SHAPE, rtol=1e-3)


def test_a_peak_that_no_start_leads_to_is_climbed_from_the_nodes():
    def at(z, prior):
        near, far = stats.norm.logpdf(z, 0, 0.5).sum(1), stats.norm.logpdf(z, 2, 0.4).sum(1)
        ones = np.ones((len(z), 1, 1))
        return Conjugate(ones, ones, ones, ones[:, 0, 0]), np.logaddexp(near, far + 20)

    family = Family(at, np.full((1, 4), -0.5), np.outer([-9, 9], np.ones(4)), budget=64)
    found = integrate(family, PriorRows(None, 0))
    assert abs(found.log_evidence - 20) < 3 * found.error < 0.5


def test_a_line_gives_each_cell_its_integral_quantiles_and_moments():
    z, shapes = np.arange(-30, 10, 0.05), np.array([0.7, 3, 40])
    line = along_line(z, stats.loggamma.logpdf(z[:, None], shapes) + [0, 5, np.nan])
    assert_allclose(line.log_integral, [0, 5, np.nan], atol=1e-8)
    for i, law in enumerate(map(stats.loggamma, shapes[:2])):
        assert_allclose(line.quantiles[i], law.ppf(special.ndtr(SCORES)), atol=1e-3)
        moments = [line.weight[:, i] @ line.nodes[:, i] ** k for k in (1, 2, 3)]
        assert_allclose(moments, [law.moment(k) for k in (1, 2, 3)], rtol=1e-4)


@pytest.mark.parametrize("df", [2, 30, 1e6, 1e15])
def test_a_root_of_chi_squared_times_the_noise_is_a_root_of_f(df):
    logs = np.linspace(-8, 3, 20_000)
    weight = stats.chi2.pdf(5 * np.exp(2 * logs), 5) * np.exp(2 * logs)
    found = noisy_quantiles(7 * np.exp(logs), weight, df)
    square = stats.f(5, df) if df < 1e9 else stats.chi2(5, scale=1 / 5)
    assert_allclose(found, 7 * square.ppf(special.ndtr(SCORES)) ** 0.5, rtol=1e-3)


def test_one_value_times_the_noise_has_the_noises_quantiles():
    expected = 3 * np.sqrt(12 / stats.chi2.isf(special.ndtr(SCORES), 12))
    assert_allclose(noisy_quantiles(np.array([3.0]), np.ones(1), 12), expected, rtol=1e-4)


def test_dear_nodes_about_a_plain_peak_are_evaluated_once():
    sds, calls = np.array([0.3, 1.0, 0.05]), []

    def heights(z):
        calls.append(len(z))
        return stats.norm.logpdf(z, 0, sds).sum(1)

    rule = place_nodes(heights, [Peak(np.zeros(3), np.diag(sds), 0.0)], 128)
    assert calls == [128]
    assert abs(special.logsumexp(rule.log_mass)) < rule.error < 0.07
