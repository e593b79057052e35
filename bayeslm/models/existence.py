"""Whether a regression has a posterior, and if not, why."""

import numpy as np

from bayeslm.conjugate.law import Conjugate
from bayeslm.conjugate.path import anchored, sinks
from bayeslm.conjugate.quadrature import Line
from bayeslm.conjugate.update import PriorRows, update
from bayeslm.data.labels import Batch
from bayeslm.data.regression import Regression
from bayeslm.formula.collinearity import explain
from bayeslm.formula.design import Design
from bayeslm.messages import NoPosteriorError, counted, listing, shown
from bayeslm.numerics.linalg import Array
from bayeslm.numerics.triangle import Triangle
from bayeslm.priors import Prior


def checked_update(data: Regression, prior: PriorRows) -> tuple[Conjugate, Triangle, list[str]]:
    """The update, and what there is to warn of. In a batch, a cell with no posterior is NaN."""
    design = data.design
    enough = data.n_obs > len(design.responses) - 1 - prior.nu
    if not data.batch.dims and not enough:
        raise _too_few(design, int(data.n_obs), float(prior.nu))
    law, R = update(data, prior)
    if not data.batch.dims and R.dependent.any():
        raise collinear(design, R.dependent)

    notes = []
    if (void := ~enough | R.dependent.any(-1)).any():
        coef, root, noise_root = (
            np.where(void[..., None, None], np.nan, a) for a in (R.coef, R.root, R.noise_root)
        )
        law = Conjugate(coef, root, noise_root, np.where(void, np.nan, law.df))
        causes = {"too few rows": (~enough).sum(), "collinear columns": (void & enough).sum()}
        why = ", ".join(f"{count:,} with {cause}" for cause, count in causes.items() if count)
        notes.append(void_note(data.batch, void, why))
    if (exact := (R.exact_fit & ~void[..., None]).reshape(-1, len(design.responses))).any():
        where = f" in {counted(exact.any(1).sum(), 'regression')}" if data.batch.dims else ""
        notes.append(
            f"the model fits {listing(np.compress(exact.any(0), design.responses))} "
            f"exactly{where}, so the posterior has no spread beyond rounding"
        )
    return law, R, notes


def noiseless_notes(data: Regression, line: Line) -> list[str]:
    """What there is to warn of if a prior's free scale, along this ``line``, has no bottom."""
    if not (count := sinks(line).sum()):
        return []
    where = f" in {counted(count, 'regression')}" if data.batch.dims else ""
    note = (
        f"the model fits {listing(data.design.responses)} exactly{where}, with rows to spare, "
        "so the posterior allows no noise and no shrinkage. If rows repeat, drop the repeats; "
        "or give the prior's penalty or scale"
    )
    # So few different values could be fitted whatever they were, and only repeats deny the noise.
    if not where and 0 < len(np.unique(data.Y[data.used], axis=0)) <= len(data.design.terms):
        raise NoPosteriorError(note)
    return [note]


def checked_prior(data: Regression, prior: Prior) -> PriorRows:
    """The prior's rows for a model, once the plain regression is seen to have a posterior."""
    rows = prior.rows(data)
    law, R, _ = checked_update(data, rows)
    refuse_exact_fit(data, R)
    if rows.scale and (notes := noiseless_notes(data, anchored(data, rows, law, R)[-1])):
        raise NoPosteriorError(notes[0])
    return rows


def refuse_exact_fit(data: Regression, R: Triangle) -> None:
    """Refuse rows that leave a model of the noise nothing to work on."""
    if R.exact_fit.any():
        raise NoPosteriorError(
            f"the terms fit {listing(data.design.responses)} exactly, so there is no noise "
            "to model; use a plain fit of those terms, or give a proper prior"
        )


def void_note(batch: Batch, void: Array, why: str) -> str:
    """What to say of the regressions of a batch that have no posterior."""
    return (
        f"{void.sum():,} of {counted(void.size, 'regression')} have no posterior and are NaN "
        f"({why}; the first is {batch.name(np.argwhere(void)[0])})"
    )


def collinear(design: Design, dependent: Array) -> NoPosteriorError:
    """Name the columns of a linear dependence, and say what to do."""
    p = len(design.terms)
    if responses := np.compress(dependent[p:], design.responses).tolist():
        return NoPosteriorError(
            f"of the responses {listing(responses)}, one is a copy or "
            f"a linear combination of the others{' and the terms' * bool(dependent[:p].any())}. "
            f"Leave one out, or give {_proper(design)}"
        )
    trouble = explain(design, np.flatnonzero(dependent[:p]).tolist())
    return NoPosteriorError(f"{trouble}, or give {_proper(design)}")


def _proper(design: Design) -> str:
    name = "NormalInverseGamma" if len(design.responses) == 1 else "MatrixNormalWishart"
    return f"a proper prior, such as {name}"


def _too_few(design: Design, n: int, nu: float) -> NoPosteriorError:
    p, q = len(design.terms), len(design.responses)
    many = [f"{shown(f)} has {len(v):,} levels" for f, v in design.levels.items() if 2 * len(v) > n]
    remedy = f"or give {_proper(design)}"
    if n > q:  # Ridge leaves the intercept and the noise to the rows
        intercept = "" if "Intercept" in design.terms else " and an intercept"
        remedy = f"or shrink them with prior=Ridge(){intercept}, {remedy}"
    return NoPosteriorError(
        f"too few rows. With {counted(p, 'term')} and "
        f"{counted(q, 'response')} this prior needs at least {int(q - 1 - nu) + 1:,} rows, and "
        f"has {n:,}{''.join(f'; {each}' for each in many)}. Use fewer terms, {remedy}"
    )
