"""Which columns a formula's terms become, and what they are called."""

import itertools
import math
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from bayeslm.formula.columns import Level
from bayeslm.formula.expressions import Node
from bayeslm.formula.parse import Term, term_name
from bayeslm.formula.transforms import State
from bayeslm.limits import MOST_COLUMNS
from bayeslm.messages import listing, shown
from bayeslm.numerics.linalg import Array

Item = TypeVar("Item")
_Choice = tuple[tuple[Node, bool], ...]  # factors, and whether each drops a level


class Part(NamedTuple):
    """One factor's columns within a term."""

    factor: Node
    names: list[str]
    coding: Array | None  # (columns, levels) for a categorical factor


class Block(NamedTuple):
    """Every product of one column from each part."""

    term: Term
    parts: list[Part]
    empty: frozenset[tuple[int, ...]] = frozenset()  # combinations of levels with no column

    def products(self) -> Iterator[tuple[int, ...]]:
        """A column from each part; the first part varies fastest."""
        ranges = [range(len(part.names)) for part in self.parts]
        return itertools.compress(_crossed(ranges), self.kept())

    def kept(self) -> Iterator[bool]:
        """For each product, whether it has a column."""
        if not self.empty:
            return itertools.repeat(True)
        coded = [part.coding is not None for part in self.parts]
        choices = _crossed([range(len(part.names)) for part in self.parts])
        return (tuple(itertools.compress(c, coded)) not in self.empty for c in choices)

    def names(self) -> list[str]:
        """The names of the products."""
        names = itertools.compress(_crossed([part.names for part in self.parts]), self.kept())
        return [":".join(each) or "Intercept" for each in names]


def _crossed(choices: Sequence[Sequence[Item]]) -> Iterator[tuple[Item, ...]]:
    return (choice[::-1] for choice in itertools.product(*choices[::-1]))


def lay_out(
    terms: Sequence[Term],
    levels: Mapping[str, list[Level]],
    state: Mapping[str, State],
    booleans: Container[str],
    empty: Mapping[str, list[list[int]]],
) -> list[Block]:
    """The blocks of the design matrix, in order."""
    blocks = []
    width = 0
    spanned: set[frozenset[Node]] = set()
    for term in terms:
        counts = {f.text: len(levels[f.text]) for f in term if f.text in levels}
        for name, count in counts.items():
            _check_width(count, f"{shown(name)}, with {count:,} levels,")
        _check_width(
            math.prod(max(count, 2) for count in counts.values()), f"the term {term_name(term)}"
        )
        for choice in _choices(term, levels, spanned):
            # Against False, a boolean is the column of 0 and 1 that bears its own name.
            parts = [
                Part(factor, [factor.text], np.eye(2)[1:])
                if reduced and factor.text in booleans
                else _part(factor, reduced, levels, state)
                for factor, reduced in choice
            ]
            width += math.prod(len(part.names) for part in parts)
            _check_width(width, f"with the term {term_name(term)}, the model")
            blocks.append(Block(term, parts, frozenset(map(tuple, empty.get(term_name(term), ())))))
    return blocks


def _check_width(count: int, what: str) -> None:
    if count > MOST_COLUMNS:
        raise ValueError(
            f"{what} needs more than the limit of {MOST_COLUMNS:,} columns. Leave out "
            "identifiers, merge rare levels, or use by= for a regression a group"
        )


def _choices(
    term: Term, levels: Mapping[str, list[Level]], spanned: set[frozenset[Node]]
) -> list[_Choice]:
    """Code a term so that it adds just what earlier terms do not span.

    All of a factor's levels span the same space as a constant and the factor less one
    level. So a term is a sum of pieces, in which each categorical factor is either
    reduced or absent. New pieces are kept, and paired up again where they can be.
    """
    options = [[(f, True), None] if f.text in levels else [(f, False)] for f in term]
    pieces = [tuple(filter(None, piece)) for piece in itertools.product(*options)]
    new = [piece for piece in pieces if frozenset(dict(piece)) not in spanned]
    spanned.update(frozenset(dict(piece)) for piece in new)
    kept: dict[frozenset[tuple[Node, bool]], _Choice] = {}
    for piece in sorted(new, key=len):
        while partners := [p for p in piece if p[1] and frozenset(piece) - {p} in kept]:
            order = list(kept)
            pair = min(partners, key=lambda p: order.index(frozenset(piece) - {p}))
            del kept[frozenset(piece) - {pair}]
            piece = tuple((p[0], False) if p == pair else p for p in piece)
        kept[frozenset(piece)] = piece
    return sorted(kept.values(), key=len)


def _part(
    factor: Node, reduced: bool, levels: Mapping[str, list[Level]], state: Mapping[str, State]
) -> Part:
    name = factor.text
    if name in levels:
        return _coded(factor, levels[name], reduced)
    if factor.kind == "transform":
        # The first entry of any state is a value that the transform accepts.
        trial = factor.value.apply(np.array(state[name][:1]), state[name])
        if isinstance(trial, dict):
            if not trial:
                raise ValueError(f"{name} makes no columns; raise its df or degree")
            return Part(factor, [f"{name}[{key}]" for key in trial], None)
    return Part(factor, [name], None)


def _coded(factor: Node, levels: list[Level], reduced: bool) -> Part:
    name = factor.text
    if reduced and len(levels) < 2:
        raise ValueError(
            f"{shown(name)} has only the level {listing(levels)} in the rows used, so there "
            "is nothing to compare it with; leave it out of the formula"
        )
    contrasts = factor.value.contrasts if factor.kind == "labels" else None
    if contrasts is None:
        names = [f"{name}[{'T.' * reduced}{each}]" for each in levels[reduced:]]
        return Part(factor, names, np.eye(len(levels), dtype=bool)[int(reduced) :])
    try:
        with np.errstate(all="raise", under="ignore"):
            coding = contrasts.get_coding_matrix(levels, reduced_rank=reduced)
        matrix = np.asarray_chkfinite(coding.to_numpy(float).T)
    except (ValueError, TypeError, LookupError, ArithmeticError):
        raise ValueError(
            f"the contrasts in {name} do not fit its levels, {listing(levels)}"
        ) from None
    pattern = contrasts.get_factor_format(levels, reduced_rank=reduced)
    return Part(factor, [pattern.format(name=name, field=f) for f in coding.columns], matrix)
