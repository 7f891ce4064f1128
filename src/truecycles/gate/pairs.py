"""One pair of fresh workers, which take turns at each benchmark."""

import random
import time
from dataclasses import replace
from statistics import fmean
from typing import Any

from truecycles.gate.lines import Line
from truecycles.gate.messages import Collected, Finished, RunTest
from truecycles.runners.workers.pacing import take_turns
from truecycles.sampling.sampler import Sampled
from truecycles.stats.stopping import LOOKS, WANTED_CALLS, Schedule

_LONGEST_PAIR_SECONDS = 1.0
_SHORTEST_SLICE_SECONDS = 0.06
_LARGE_SUITE = 20
_HASTE = 2
"""A large suite's first look, and the slices of its quick benchmarks, are up to this many times shorter."""
_FEWEST_TURNS = 20
_LONGEST_SLICE_SECONDS = 0.5
"""A slow benchmark gets this long to reach the fewest turns."""
_SHORTEST_TURN_SECONDS = 100e-6
"""Passing the turn to another process takes about this long, and shorter batches would not get warm."""
_ROUNDS_IN_A_LAYOUT = 8
"""The turn after a move is the noisiest, and each pair brings a new layout anyway."""
RARE_COSTS = 100
"""A slice lasts this many times as long as the largest rare cost, so that one more or less hardly shows."""


class Scouting:
    """A benchmark's first pair runs as a comparison does, and shows what the later ones need."""

    def __init__(self, most_seconds: float, benchmarks: int = 1) -> None:
        self._haste = _HASTE if benchmarks >= _LARGE_SUITE else 1
        looks = sorted({LOOKS[0] / self._haste, *LOOKS})
        self._first = Schedule(
            looks=[seconds for seconds in looks if seconds < most_seconds] + [most_seconds],
            room=max(most_seconds, LOOKS[-1]),
            rivals=True,
            checked=True,
            turn=_SHORTEST_TURN_SECONDS,
            stay=_ROUNDS_IN_A_LAYOUT,
        )
        self.found: Sampled | None = None

    def schedule(self, seconds: float) -> Schedule:
        if not (found := self.found):
            return self._first
        for_turns = min(_FEWEST_TURNS * found.round_seconds, _LONGEST_SLICE_SECONDS)
        for_calls = WANTED_CALLS * found.round_seconds / min(fmean(side.calls) for side in found.series)
        shortest = min(max(for_calls, _SHORTEST_SLICE_SECONDS / self._haste), _SHORTEST_SLICE_SECONDS)
        seconds = max(seconds, shortest, for_turns, min(RARE_COSTS * found.rarest, self._first.looks[-1]))
        # Every worker meets a periodic cost at the same calls, so equal slices would all lean one way.
        seconds *= random.Random().uniform(0.75, 1.25)
        return replace(
            self._first, looks=[seconds], checked=False, turn=max(self._first.turn, found.turn_seconds)
        )


class Pair:
    """Lists here hold the baseline's entry, then the candidate's."""

    def __init__(self, lines: list[Line], benchmarks: int = 1) -> None:
        self._born, self._benchmarks = time.monotonic(), benchmarks
        self._slice = 0.0
        self.lines = lines

    def collected(self, side: int) -> Collected:
        report = self.lines[side].receive()
        assert isinstance(report, Collected)
        # A pair is worth about as much time in turns as it took to start.
        worth = min(time.monotonic() - self._born, _LONGEST_PAIR_SECONDS)
        self._slice = worth / self._benchmarks
        return report

    def tell(self, order: RunTest) -> list[Any]:
        reports = {}
        for side in random.Random().sample((0, 1), 2):  # one after the other, so that they never run at once
            self.lines[side].send(order)
            reports[side] = self.lines[side].receive()
        return [reports[0], reports[1]]

    def measure(
        self, test: str, following: str | None, scouting: Scouting
    ) -> tuple[Sampled | None, list[Finished]]:
        reports = self.tell(RunTest(test, following))
        schedule, aligned = scouting.schedule(self._slice), scouting.found.aligned if scouting.found else None
        outcome, finished = take_turns(self.lines, reports, schedule, aligned)
        scouting.found = scouting.found or outcome
        return outcome, finished
