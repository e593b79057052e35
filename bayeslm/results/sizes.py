"""Refusing an answer that would not fit in memory, by multiples that were measured."""

import math

import numpy as np

from bayeslm.conjugate.draws import Draws
from bayeslm.conjugate.mixture import Mixture
from bayeslm.limits import check_entries
from bayeslm.results.result import Result


def check_each(result: Result, count: float, what: str, fewer: str = "terms") -> None:
    """Refuse to hold ``count`` numbers for each of its regressions."""
    advice = f"take fewer {fewer}, or select fewer responses or regressions"
    check_entries(float(count) * math.prod(result.batch.shape), what, advice)


def summary_size(result: Result) -> int:
    """The numbers that it takes to summarise one quantity, for all a regression's responses."""
    law = result.posterior
    return (2 if isinstance(law, Draws) else 16) * law.components * len(result.responses)


def check_ellipsoid(result: Result, terms: int) -> None:
    """Refuse to shape an ellipsoid for so many terms, from the roots that its posterior has."""
    law, p = result.posterior, len(result.terms)
    each = 6 * p
    if isinstance(law, Mixture) and not result.batch.dims:  # a batch's come a few at a time
        each += 3 * len(law.nodes.root) * p + 4 * 4000
    workspace = 4 * p / max(math.prod(result.batch.shape), 1)  # LAPACK's, which all of them reuse
    count = (each * len(result.responses) + workspace) * terms
    check_each(result, count, "the terms' joint region")


def checked_draws(result: Result, shape: tuple[int, int], rng: np.random.Generator) -> Draws:
    """Draws of its parameters, on which an answer is to rest."""
    count, p, q = math.prod(shape), len(result.terms), len(result.responses)
    check_each(result, 4 * count * q * (p + q), f"the {count:,} draws behind this answer")
    return result.posterior.draw(shape, rng)


def joint_size(result: Result, answers: int, cells: int = 1) -> int:
    """The numbers in a draw for simultaneous intervals, if each of ``cells`` has its ``answers``.

    The larger this is, the fewer are drawn, but never fewer than 2,000.
    """
    p, q = len(result.terms), len(result.responses)
    parameters = q * (p + q - 1)
    check_each(result, 4.5 * 2000 * (answers + parameters), "simultaneous intervals", "of them")
    return cells * answers + parameters
