"""Student t laws and their mixtures, against SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from bayeslm.conjugate.marginals import StudentMixture, StudentT


def test_t_summaries_say_which_moments_are_missing():
    df = np.array([0.5, 1, 1.5, 2, 2.5, 7])
    found = StudentT(np.ones(6), np.full(6, 2.0), df).describe(0.8)
    assert_allclose(found["sd"], stats.t.std(df, scale=2) * [np.nan, np.nan, 1, 1, 1, 1])
    assert_allclose([found["lower"], found["upper"]], stats.t.interval(0.8, df, 1, 2))
    exact = StudentT(np.array([-1.0, 0, 1]), np.zeros(3), np.asarray(2.0))
    assert exact.prob_positive().tolist() == [0, 0.5, 1] and not exact.describe(0.9)["sd"].any()


@pytest.mark.parametrize("df", [1.5, 5.0, np.inf])
@pytest.mark.parametrize("atom", [False, True])
def test_mixture_summaries_match_their_components(df, atom):
    centre = np.array([[0, 1, 2], [0, -3, -1], [0, -40, 90], [0, 9, 9.5], [0, -9, -8], [0, 2, 3]])
    scale = np.array([[1, 1, 2], [1, 0.3, 1], [0.1, 0.2, 3], [1, 1, 1], [2, 1, 1], [1, 1.3, 1]])
    weight, smooth = np.array([0.07, 0.33, 0.6]), np.array([not atom, 1, 1])
    mixture = StudentMixture(centre, scale * smooth, np.asarray(df), weight)
    parts = stats.t(df, centre, scale)
    found = mixture.describe(0.8)
    assert_allclose(mixture.pdf(0.3), parts.pdf(0.3) @ (weight * smooth))

    def below(x):
        return np.where(smooth, parts.cdf(x[:, None]), x[:, None] >= 0) @ weight

    for end, level in [(found["lower"], 0.1), (found["upper"], 0.9)]:
        assert (below(end - 1e-7) < level).all() and (level < below(end + 1e-7)).all()
    assert_allclose(mixture.prob_positive(), 1 - below(np.zeros(6)), atol=1e-14)
    mean = centre @ weight
    # Not a matrix product: MKL warns of infinite variances, though it gives the right sum.
    sd = np.sqrt(((np.where(smooth, parts.var(), 0) + centre**2) * weight).sum(-1) - mean**2)
    assert_allclose([found["estimate"], found["sd"]], [mean, sd])
    width = (found["upper"] - found["lower"]) / np.ptp(stats.t.interval(0.8, df))
    assert_allclose(found["se"], sd if df > 2 else width)


def test_a_mass_at_zero_holds_the_quantiles_that_fall_in_it():
    centre = np.array([[0.0, 5], [0, -5], [0, 0]])
    found = StudentMixture(
        centre, np.array([0.0, 1]), np.asarray(np.inf), np.array([0.5, 0.5])
    ).describe(0.8)
    z = stats.norm.ppf(0.8)
    assert_allclose([found["lower"], found["upper"]], [[0, -5 - z, -z], [5 + z, 0, z]])


def test_one_light_component_with_much_of_the_variance_means_no_sd():
    scale = np.ones((3, 1000))
    scale[:, 0] = 1, 6, 9  # it supplies 0.1%, 3.5% and 7.5%
    mixture = StudentMixture(
        0 * scale, scale, np.asarray(np.inf), np.full(1000, 1e-3), unbounded=True
    )
    assert_array_equal(np.isinf(mixture.sd()), [False, False, True])
    few = StudentMixture(
        np.zeros(20), np.r_[3, np.ones(19)], np.asarray(np.inf), np.full(20, 0.05), unbounded=True
    )
    assert few.sd() == pytest.approx(1.4**0.5)


def test_quantiles_are_found_far_beyond_the_spread():
    # Half is normal, so the far quantile is not that of either component.
    law = StudentMixture(np.zeros(2), np.ones(2), np.array([1.0, np.inf]), np.full(2, 0.5))
    assert law.quantile(1 - 1e-7) == pytest.approx(stats.cauchy.isf(2e-7), 1e-7)


@pytest.mark.parametrize("place", [-30.0, -0.7, 1.3, 30.0])
@pytest.mark.parametrize("df", [[5.0, 5, 5], [3.0, 2.5, 40], [9.0, np.inf, 4]], ids=str)
def test_a_mixture_may_have_a_mass_away_from_zero_and_a_df_for_each_component(place, df):
    centre, scale, weight = np.array([[place, -1, 2], [0, 0.5, 1.5], [0.25, 0.3, 0.45]])
    law = StudentMixture(centre, scale, np.array(df), weight)
    smooth = stats.t(df[1:], centre[1:], scale[1:])

    def below(x):
        return weight[0] * (x >= place) + smooth.cdf(x) @ weight[1:]

    levels = [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]
    # Bisection closes in on a jump just as it does on a root.
    truth = [optimize.bisect(lambda x, u=u: below(x) - u, -99, 99) for u in levels]
    found = [law.quantile(level) for level in levels]
    assert_allclose(found, truth, atol=1e-8)
    assert place in found
    assert_allclose(law.prob_positive(), 1 - below(0.0))
    assert_allclose(law.pdf(0.4), smooth.pdf(0.4) @ weight[1:])
    mean = weight @ np.r_[place, smooth.mean()]
    square = weight @ np.r_[place**2, smooth.var() + smooth.mean() ** 2]
    assert_allclose([law.estimate, law.sd()], [mean, np.sqrt(square - mean**2)])


def test_one_component_with_no_variance_leaves_a_mixture_with_none():
    law = StudentMixture(np.zeros(2), np.ones(2), np.array([30.0, 2]), np.array([0.99, 0.01]))
    found = law.describe(0.9)
    assert found["sd"] == np.inf and np.isfinite(found["se"])
    assert_allclose(stats.t.cdf(found["upper"], [30, 2]) @ [0.99, 0.01], 0.95)
