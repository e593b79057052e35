"""The evidence along the ridge path."""

import numpy as np
import pytest

import bayeslm as blm


def test_wide_rows_that_repeat_are_refused(rng):
    X, y = np.c_[np.ones(10), rng.normal(size=(10, 40))], rng.normal(size=10)
    with pytest.raises(ValueError, match="drop the repeats"):
        blm.ridge_path(np.tile(X, (2, 1)), np.tile(y, 2))
