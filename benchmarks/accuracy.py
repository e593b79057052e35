"""Correct digits on NIST's reference sets and on the test suite's hard problems."""

import json
import shutil
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.solvers import SOLVERS, Answer, r_lm
from benchmarks.tables import Table, machine, versions

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from numerics.test_accuracy import HARD, digits, hard_problem  # noqa: E402
from oracle import exact_posterior  # noqa: E402

# A name, X, y, and the right coefficients and standard errors.
Problem = tuple[str, np.ndarray, np.ndarray, tuple[Any, Any]]


def nist(folder: Path) -> Iterator[Problem]:
    for name, right in json.loads((folder / "certified.json").read_text()).items():
        data = pd.read_csv(folder / f"{name}.csv", float_precision="round_trip")
        y, X = data.pop("y").to_numpy(float), data.to_numpy(float)
        if X.shape[1] == 1:
            X = X ** np.arange(1, right["degree"] + 1)
        if right["intercept"]:
            X = np.c_[np.ones(len(X)), X]
        yield name, X, y, (right["coef"], right["se"])


def hard() -> Iterator[Problem]:
    for kind in HARD:
        X, y = hard_problem(kind, np.random.default_rng(0))
        exact = exact_posterior(X, y, digits=90)
        yield kind, X, y, (exact.coef, exact.se)


def attempt(solve: Callable[..., Answer], X: np.ndarray, y: np.ndarray) -> Answer:
    """A refusal is an answer with no correct digit."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return solve(X, y)
    except ValueError:
        return (np.full(X.shape[1], np.nan),) * 2


def least_digits(answers: Any, right: tuple[Any, Any]) -> list[float]:
    """For the coefficients, then for the standard errors if there are any."""
    with np.errstate(all="ignore"):
        found = [list(map(digits, answer, right)) for answer in answers]
    return np.nan_to_num(found).clip(0, 15).min(axis=0).round(1).tolist()


def shown(found: list[float]) -> str:
    return " / ".join(f"{abs(value):.1f}" for value in found)


def table(name: str, problems: Iterator[Problem], orders: int) -> Table:
    lines, r = [], []
    for problem, X, y, right in problems:
        rng = np.random.default_rng(0)
        rows = np.array([rng.permutation(len(y)) for _ in range(orders)])
        answers = {
            solver: [attempt(solve, X[i], y[i]) for i in rows] for solver, solve in SOLVERS.items()
        }
        if shutil.which("Rscript"):
            answers["R lm"], version = r_lm(X[rows], y[rows])
            r = [f"R {version}"]
        found = {solver: shown(least_digits(a, right)) for solver, a in answers.items()}
        lines.append({"Problem": problem} | found)
    used = ", ".join(versions(["statsmodels", "scikit-learn", "mpmath"]) + r)
    return Table(lines, f"{machine()} {used}. Row orders: {orders}.", name)


def run(options: Namespace) -> Iterator[Table]:
    orders = 2 if options.smoke else 20
    if options.nist:
        yield table("accuracy-nist", nist(options.nist), orders)
    else:
        print("Without --nist FOLDER the NIST table is left as it was.")
    yield table("accuracy-hard", hard(), orders)
