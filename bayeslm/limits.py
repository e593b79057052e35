"""The sizes past which a request is refused before any memory is spent on it."""

import math

MOST_COLUMNS = 5_000  # of a design matrix
MOST_AVERAGED = 300  # columns to average over
MOST_LISTED = 2 * 10**10  # numbers to work through when enumerating models: 30 terms
MOST_KERNEL_ROWS = 5_000  # of a Gaussian process: 200 MB for each matrix over them
MOST_LEVELS = 1_000_000  # of a model's widest grouping
MOST_BESIDE = 6_000  # columns beside that grouping: terms, smooths and other groupings' levels
MOST_SETTINGS = 20  # of group effects, smooths and noise
MOST_CLUSTERS = 20
MOST_ENTRIES = 5 * 10**8  # that one call holds at once: 4 GB, which leaves room in 6 GB
MOST_DISTINCT = 5_000_000  # values kept to place a spline's knots across chunks


def check_entries(count: float, what: str, advice: str) -> None:
    """Refuse a call that would hold too many numbers at once.

    The ``count`` is of float64 numbers, in the result and in the working arrays together.
    """
    if count > MOST_ENTRIES:
        needed = math.ceil(min(count, 1e300) * 8e-8) / 10  # rounded up, so never shown as the limit
        raise ValueError(
            f"{what} would need {needed:,.1f} GB of memory, and the limit is "
            f"{MOST_ENTRIES * 8e-9:g} GB; {advice}"
        )
