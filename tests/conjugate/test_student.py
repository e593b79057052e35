"""Student's t distribution function, against SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from bayeslm.conjugate.student import t_cdf


@pytest.mark.parametrize("df", [0.3, 1.0, 4.0, 19.5, 20.0, 50.0, 3001.0, 1e6])
def test_the_quick_t_distribution_function_matches_scipy(df):
    t = np.append(np.linspace(-12, 12, 20_001), [np.inf, -np.inf, np.nan, 1e200])
    assert_allclose(t_cdf(t, np.asarray(df)), special.stdtr(df, t), rtol=1e-12)


@pytest.mark.parametrize("df", [4.0, 900.0, 3001.0, [3001.0, 1e7], [5.0, 1e7]], ids=str)
def test_long_arrays_of_t_probabilities_match_scipy(df):
    t, df = np.linspace(-25, 8, 10_002).reshape(-1, 2), np.asarray(df)
    assert_allclose(t_cdf(t, df)[::25], special.stdtr(df, t[::25]), 1e-11)


def test_each_probability_keeps_its_own_degrees_of_freedom(rng):
    df = np.append([np.nan, np.inf, 0.0, -1.0], np.geomspace(0.5, 1e4, 3000))
    t = rng.uniform(-8, 8, df.size)
    assert_allclose(t_cdf(t, df), special.stdtr(df, t), rtol=1e-13)


@pytest.mark.parametrize("reach", [1e-9, 0.1, 1.8, 50.0])
def test_the_series_gives_the_closed_forms(reach):
    t = np.linspace(-reach, reach, 2001)
    assert_allclose(t_cdf(t, np.asarray(1.0)), np.arctan2(1, -t) / np.pi, rtol=2e-14)
    assert_allclose(t_cdf(t, np.asarray(2.0)), (1 + t / np.hypot(t, 2**0.5)) / 2, 2e-14, 2e-16)
