"""One pair of fresh workers, which take turns on one CPU for each benchmark."""

import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from truecycles.gate.lines import Line
from truecycles.gate.messages import Collected, Finished, Go, Order, Pin, Report, Run, Stop, Waiting
from truecycles.sampling.sampler import SIMILAR_BATCHES

_LONGEST_PAIR_SECONDS = 1.0
_SHORTEST_SLICE_SECONDS = 0.06
_FEWEST_TURNS = 20
_LONGEST_SLICE_SECONDS = 0.5
"""A slow benchmark gets this long to reach the fewest turns."""
_TURNS_PER_LAYOUT = 8


class Pair:
    """Lists here hold the baseline's entry, then the candidate's."""

    def __init__(self, lines: list[Line], benchmarks: int = 1) -> None:
        self._born, self._benchmarks = time.monotonic(), benchmarks
        self._slice = 0.0
        self._lines = lines
        self._shuffler = random.Random()

    def collected(self, side: int) -> Collected:
        report = self._lines[side].receive()
        assert isinstance(report, Collected)
        # A pair is worth about as much time in turns as it took to start.
        worth = min(time.monotonic() - self._born, _LONGEST_PAIR_SECONDS)
        self._slice = max(_SHORTEST_SLICE_SECONDS, worth / self._benchmarks)
        return report

    def measure(self, test: str, following: str | None) -> list[Finished]:
        reports = self._ask([Run(test, following)] * 2)
        if all(isinstance(report, Waiting) for report in reports):
            with _on_one_cpu(self._shuffler) as cpu:
                reports = self._take_turns(self._ask([Pin(cpu)] * 2))
        for side in self._order():
            while isinstance(reports[side], Waiting):
                self._lines[side].send(Stop())
                reports[side] = self._lines[side].receive()
        return [report for report in reports if isinstance(report, Finished)]

    def _take_turns(self, reports: list[Report]) -> list[Report]:
        started, turns = time.monotonic(), 0
        while len(waiting := [report for report in reports if isinstance(report, Waiting)]) == 2:
            limit = self._slice if turns >= _FEWEST_TURNS else _LONGEST_SLICE_SECONDS
            if turns and not waiting[0].exact and time.monotonic() - started >= limit:
                break
            turns += 1
            relocate = turns % _TURNS_PER_LAYOUT == 0
            reports = self._ask([Go(batch, relocate) for batch in _batches(*(w.batch for w in waiting))])
        return reports

    def _ask(self, orders: list[Order]) -> list[Report]:
        """One worker after the other, so that they never run at once."""
        reports = {}
        for side in self._order():
            self._lines[side].send(orders[side])
            reports[side] = self._lines[side].receive()
        return [reports[0], reports[1]]

    def _order(self) -> list[int]:
        return self._shuffler.sample((0, 1), 2)


def _batches(baseline: int, candidate: int) -> list[int]:
    """Batches of one size share their fixed costs, which then cancel in a ratio."""
    similar = 1 / SIMILAR_BATCHES < candidate / baseline < SIMILAR_BATCHES
    return [min(baseline, candidate)] * 2 if similar else [baseline, candidate]


@contextmanager
def _on_one_cpu(shuffler: random.Random) -> Iterator[int | None]:
    """The gate joins its workers there, so that the CPU never idles between turns."""
    if not hasattr(os, "sched_setaffinity"):
        yield None
        return
    allowed = os.sched_getaffinity(0)
    cpu = shuffler.choice(sorted(allowed))
    os.sched_setaffinity(0, {cpu})
    try:
        yield cpu
    finally:
        os.sched_setaffinity(0, allowed)
