"""Time a call beside its peers, and measure the memory it allocates."""

import tracemalloc
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter

from benchmarks.tables import duration, figure, memory

Call = Callable[[], object]
ROUNDS = 5
EFFECTIVE = 1000  # samplers are timed for this many effective draws
GOAL, BRIEF = 2, 1e-3  # the ratio to reach beside any rival, on a job of more seconds than this


@dataclass
class Peer:
    """Another way to do the work. Its time is multiplied by ``scale``."""

    name: str
    call: Call
    target: float | None = None
    scale: float = 1
    lacks: str = ""  # what it leaves out of bayeslm's answer
    rival: bool = True  # or else only a yardstick, which does another job


def allowance(name: str, call: Call, times: float) -> Peer:
    """A target that limits the cost to so many times that of another call."""
    return Peer(name, call, target=1, scale=times, rival=False)


@dataclass
class Case:
    """If it is a ``headline``, the speed page shows it beside its first peer."""

    work: str
    ours: Call
    peers: Sequence[Peer] = ()
    limit: float | None = None  # on the peak memory, in bytes
    headline: bool = False


@dataclass
class Result:
    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    target: float | None = None
    lacks: str = ""
    rival: bool = True
    peak: float | None = None
    limit: float | None = None
    headline: bool = False

    @property
    def ratio(self) -> float | None:
        return self.peer_seconds and self.peer_seconds / self.seconds

    @property
    def is_loss(self) -> bool:
        if self.limit and self.peak >= self.limit:
            return True
        goal = GOAL if self.rival and self.seconds > BRIEF else 0
        return bool(self.peer) and self.ratio < max(goal, self.target or 0)

    def cells(self) -> dict[str, str]:
        ours, targets = [duration(self.seconds)], [f"{self.target:g}×"] if self.target else []
        if self.limit:
            ours.append(memory(self.peak))
            targets.append(f"under {memory(self.limit)}")
        return {
            "Work": self.work,
            "bayeslm": ", ".join(ours),
            "Peer": self.peer,
            "Ratio": f"{figure(self.ratio)}×" if self.peer else "",
            "Target": ", ".join(targets),
        }


def best_times(calls: Sequence[Call], at_least: int = 2) -> list[float]:
    """The calls take turns, so that a busy spell on the machine slows them all.

    The first round is the warm-up: taking the least time discards it. A call drops
    out once it has used a second in all and has run ``at_least`` times.
    """
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, seen in zip(calls, times, strict=True):
            if len(seen) >= at_least and sum(seen) > 1:
                continue
            # A brief call repeats, since its rival has just emptied the caches.
            until = perf_counter() + 0.005
            while (start := perf_counter()) < until or not seen:
                call()
                seen.append(perf_counter() - start)
    return [min(seen) for seen in times]


def measure(cases: Iterable[Case]) -> Iterator[Result]:
    """For each case a result beside each of its peers, or a lone one if it has none."""
    for case in cases:
        # Twice at least, so that no figure is a cold start's.
        calls = [case.ours, *(peer.call for peer in case.peers)]
        ours, *theirs = best_times(calls, 2)
        results = [
            Result(case.work, ours, p.name, seconds * p.scale, p.target, p.lacks, p.rival)
            for p, seconds in zip(case.peers, theirs, strict=True)
        ] or [Result(case.work, ours)]
        results[0].headline = case.headline
        if case.limit:
            results[0].peak, results[0].limit = peak_bytes(case.ours), case.limit
        yield from results


def peak_bytes(call: Call) -> int:
    """Tracing slows a call down, so this one is not timed."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def sampling_time(effective: Callable[[int], float], seeds: int = 3) -> float:
    """The median time for EFFECTIVE draws, from a seeded call that gives its effective size."""
    found = []
    for seed in range(seeds):
        start, size = perf_counter(), effective(seed)
        found.append(EFFECTIVE * (perf_counter() - start) / size)
    return sorted(found)[seeds // 2]
