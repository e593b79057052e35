"""The same work in other libraries."""

from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

from benchmarks import inputs
from benchmarks.harness import Peer

LOOP = 1000
UNCERTAINTY = "all uncertainty"
SETTINGS = "the settings' uncertainty: it finds one peak"


def statsmodels(X: np.ndarray, y: np.ndarray, target: float | None = None) -> Peer:
    return Peer("statsmodels", lambda: sm.OLS(y, X).fit().conf_int(), target)


def formula_api(formula: str, data: pd.DataFrame, target: float | None = None) -> Peer:
    return Peer("statsmodels", lambda: smf.ols(formula, data).fit().conf_int(), target)


def loop(X: np.ndarray, y: np.ndarray, target: float | None = None) -> Peer:
    """The loop gets ready-made arrays, so it pays nothing for formulas or grouping."""
    Xs, ys = inputs.stacked(X, y)
    few = list(zip(ys[:LOOP], Xs[:LOOP], strict=True))
    return Peer(
        "statsmodels loop",
        lambda: [sm.OLS(*pair).fit().conf_int() for pair in few],
        target,
        scale=len(Xs) / len(few),
        lacks="the formula and the grouping",
    )


def prediction(fitted: Any, new: Any, target: float | None = None) -> Peer:
    return Peer("statsmodels", lambda: fitted.get_prediction(new).conf_int(obs=True), target)


def scikit_learn(
    X: np.ndarray, y: np.ndarray, target: float | None = None, weights: Any = None
) -> Peer:
    """It adds an intercept of its own, so it is not given ours."""
    return Peer(
        "scikit-learn",
        lambda: LinearRegression().fit(X[:, 1:], y, weights),
        target,
        lacks=UNCERTAINTY,
    )


def lstsq(X: np.ndarray, y: np.ndarray, lacks: str = UNCERTAINTY) -> Peer:
    return Peer("NumPy lstsq", lambda: np.linalg.lstsq(X, y), lacks=lacks)
