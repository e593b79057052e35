"""Labels whose type changes between chunks."""

from collections.abc import Hashable, Iterable
from numbers import Real

import numpy as np

from bayeslm.messages import shown


def refuse_drift(name: str, earlier: Iterable[Hashable], later: Iterable[Hashable]) -> None:
    """Refuse two chunks' labels for one column if they share no type.

    A reader guesses each chunk's dtype anew, so the file's ``01`` may arrive as 1 and then
    as "01". Its spelling is lost by then, and the two cannot safely be matched.
    """
    one, two = _examples(earlier), _examples(later)
    if one and two and one.keys().isdisjoint(two):
        (first, a), (second, b) = one.popitem(), two.popitem()
        raise ValueError(
            f"{shown(name)} is labelled by {first} in some chunks, such as {shown(a)}, and by "
            f"{second} in others, such as {shown(b)}, so like labels may not match; give the "
            "column one dtype, as with dtype={column: str} in pandas.read_csv"
        )


def _examples(labels: Iterable[Hashable]) -> dict[str, Hashable]:
    """A label of each kind."""
    return {_kind(label): label for label in {type(each): each for each in labels}.values()}


def _kind(label: Hashable) -> str:
    if isinstance(label, str):
        return "text"
    if isinstance(label, bool | np.bool_):
        return "booleans"
    if isinstance(label, Real):
        return "numbers"
    return f"{type(label).__name__}s" + " with a zone" * bool(getattr(label, "tzinfo", None))
