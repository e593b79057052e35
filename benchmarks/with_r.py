"""Beside R's lme4, mgcv and MCMCpack. R's start-up and its reading of the data are not timed."""

import io
import shutil
import subprocess
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import bayeslm as blm
from benchmarks import inputs
from benchmarks.fits import summarised
from benchmarks.harness import EFFECTIVE, Result, best_times
from benchmarks.models import sampled
from benchmarks.peers import SETTINGS

INSTALLED = "cat(all(c('lme4', 'mgcv', 'MCMCpack') %in% rownames(installed.packages())))"
TIMER = """
data <- read.csv(file("stdin"))
for (name in c(%s)) data[[name]] <- factor(data[[name]])
library(%s)
once <- function() { start <- Sys.time(); summary(%s); as.numeric(Sys.time() - start, "secs") }
cat(min(replicate(%d, once())))
"""
PROBIT = """
data <- read.csv(file("stdin"))
cat(median(sapply(1:3, function(seed) {
  time <- system.time(found <- MCMCpack::MCMCprobit(
    %s, data, b0 = 0, B0 = 1 / 4, burnin = %d, mcmc = %d, seed = seed))
  time[["elapsed"]] / min(coda::effectiveSize(found))
})))
"""


def in_r(script: str, data: str = "") -> str:
    return subprocess.run(
        ["Rscript", "-e", script], input=data, capture_output=True, text=True, check=True
    ).stdout


def named(package: str, function: str) -> str:
    version = in_r(f"cat(format(packageVersion('{package}')))")
    return f"R {package} {version}, `{function}`"


def beside(
    work: str,
    formula: str,
    data: pd.DataFrame,
    target: float | None,
    package: str = "lme4",
    function: str = "lmer",
    arguments: str = "",
) -> Result:
    """R's function gets the same formula, unless it has ``arguments`` of its own."""
    (ours,) = best_times([partial(summarised, formula, data, progress=False)], at_least=3)
    factors = ", ".join(f'"{name}"' for name in data.columns if f"| {name})" in formula)
    call = f"{function}({arguments or formula}, data = data)"
    script = TIMER % (factors, package, call, 2 if len(data) > 10**5 else 3)
    theirs = float(in_r(script, data.to_csv(index=False)))
    result = Result(work, ours, named(package, function), theirs, target, SETTINGS)
    return replace(result, headline=bool(target))


def lme4_data(name: str) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(in_r(f"write.csv(lme4::{name}, row.names = FALSE)")))


def groups(n: int) -> Iterator[Result]:
    rng, data = np.random.default_rng(0), inputs.frame(*inputs.arrays(n, 6))
    data["g"] = rng.integers(n // 100, size=n)
    data["y"] += rng.standard_normal(n // 100)[data.g]
    work = f"{n // 100:,} groups, {n:,} rows, 5 predictors"
    yield beside(work, inputs.formula(6) + " + (1 | g)", data, 20)
    formula = "y ~ service + (1 | s) + (1 | d)"
    yield beside("Crossed groups, InstEval", formula, lme4_data("InstEval")[: n // 5], 1)
    formula = "Reaction ~ Days + (1 + Days | Subject)"
    yield beside("Correlated slope, sleepstudy", formula, lme4_data("sleepstudy"), None)


def smooths(n: int) -> Iterator[Result]:
    """Both sides have the same 20 B-splines for each smooth."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(-2, 2, (n, 3)), columns=[*"abc"])
    data["y"] = np.sin(2 * data.a) + data.b**2 / 3 + data.c / 3 + rng.standard_normal(n)
    theirs = "y ~ " + " + ".join(f"s({name}, bs = 'ps', k = 20)" for name in "abc")
    case = partial(beside, f"Three smooths, {n:,} rows", "y ~ s(a) + s(b) + s(c)", data)
    yield case(2, "mgcv", "bam", theirs)
    yield case(None, "mgcv", "gam", theirs + ", method = 'REML'")


def probit(draws: int) -> Result:
    """Both sides have the same normal prior, and each estimates its own effective size."""
    formula, data = "vote ~ selfLR + age + educ + income", blm.datasets.load("anes96")
    prior = blm.Informative(0, 2, sigma=1)
    ours = sampled("944 × 5", blm.models.probit, formula, data, prior=prior, draws=draws)
    theirs = EFFECTIVE * float(in_r(PROBIT % (formula, draws // 5, 4 * draws), data.to_csv()))
    return Result(*ours, named("MCMCpack", "MCMCprobit"), theirs, 2, headline=True)


def run(options: Namespace) -> Iterator[Result]:
    if not shutil.which("Rscript") or in_r(INSTALLED) != "TRUE":
        print("Without R, lme4, mgcv and MCMCpack their rows are left as they were.")
        return
    n = 10**4 if options.smoke else 10**6
    yield from groups(n)
    yield from smooths(n // 10)
    yield probit(100 if options.smoke else 1000)
