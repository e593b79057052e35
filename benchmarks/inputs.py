"""Seeded regressions whose columns have ordinary offsets and unequal scales."""

import numpy as np
import pandas as pd
import xarray as xr

import bayeslm as blm

GROUP_ROWS = 100


def arrays(n: int, p: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """An intercept, then spreads from 0.1 to 100 and means up to five spreads out."""
    rng, scale = np.random.default_rng(seed), np.geomspace(0.1, 100, p)
    X = rng.standard_normal((n, p))
    X += 5 * np.cos(np.arange(p))
    X *= scale
    X[:, 0] = 1
    return X, X @ (1 / scale) + rng.standard_normal(n)


def frame(X: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X[:, 1:]).add_prefix("x").assign(y=y)


def formula(p: int) -> str:
    return "y ~ " + " + ".join(f"x{j}" for j in range(p - 1))


def stacked(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return X.reshape(-1, GROUP_ROWS, X.shape[1]), y.reshape(-1, GROUP_ROWS)


def groups(data: pd.DataFrame, ragged: bool = False) -> pd.DataFrame:
    """Equal groups in order, or groups of unequal size with the rows shuffled."""
    labels = np.arange(len(data)) // GROUP_ROWS
    if ragged:
        labels = np.random.default_rng(0).integers(labels[-1] + 1, size=len(data))
    return data.assign(group=labels)


def cells(data: pd.DataFrame) -> xr.Dataset:
    dims = ("cell", "time")
    return xr.Dataset(
        {name: (dims, data[name].to_numpy().reshape(-1, GROUP_ROWS)) for name in data}
    )


def levels(n: int, count: int) -> pd.DataFrame:
    """A predictor, and a factor whose levels each move the response."""
    rng = np.random.default_rng(0)
    x, firm = rng.normal(5, 2, n), rng.integers(count, size=n)
    y = x + rng.standard_normal(count)[firm] + rng.standard_normal(n)
    return pd.DataFrame({"y": y, "x": x, "firm": firm})


def chunks(data: pd.DataFrame, count: int) -> list[pd.DataFrame]:
    size = len(data) // count
    return [data.iloc[i : i + size] for i in range(0, len(data), size)]


def subjects() -> tuple[str, pd.DataFrame]:
    """The shape of lme4's sleepstudy: 18 subjects on 10 days, each with a line of their own."""
    rng, (g, x) = np.random.default_rng(0), np.divmod(np.arange(180), 10)
    level, slope = rng.normal([250, 10], [25, 6], (18, 2))[g].T
    y = level + slope * x + rng.normal(0, 25, 180)
    return "y ~ x + (1 + x | g)", pd.DataFrame({"y": y, "x": x, "g": g})


def penguins(n: int, term: str) -> tuple[str, pd.DataFrame]:
    """Their rows resampled, and a formula in which a ``term`` of x differs by species."""
    data = blm.datasets.load("penguins").dropna().sample(n, replace=True, random_state=0)
    data = data.reset_index(drop=True).astype({"species": "category", "sex": "category"})
    data["x"] = data.flipper_length_mm + np.random.default_rng(0).standard_normal(n)
    return f"body_mass_g ~ {term} * species + sex", data


def shape(*sizes: int) -> str:
    return " × ".join(f"{size:,}" for size in sizes)
