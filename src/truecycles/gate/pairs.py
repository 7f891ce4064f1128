"""One pair of fresh workers, which measure one benchmark after another."""

import random
import time
from typing import Any

from truecycles.gate.lines import Line
from truecycles.gate.messages import Collected, Finished, RunTest
from truecycles.stats.trials import Trial
from truecycles.trials.pairing import Pairing

_SHORTEST_SECONDS = 0.02
_LONGEST_SECONDS = 0.5
"""For each side of a benchmark, and of all together. Slow calls and rare costs take longer."""


class Pair:
    """Lists here hold the baseline's entry, then the candidate's."""

    def __init__(self, lines: list[Line], benchmarks: int = 1, cpu: int | None = None) -> None:
        self._born, self._benchmarks, self._cpu = time.monotonic(), benchmarks, cpu
        self.lines = lines
        self.start_seconds = 0.0

    def collected(self, side: int) -> Collected:
        report = self.lines[side].receive()
        assert isinstance(report, Collected)
        self.start_seconds = time.monotonic() - self._born
        return report

    def tell(self, order: RunTest) -> list[Any]:
        reports = {}
        for side in random.Random().sample((0, 1), 2):  # one after the other, so that they never run at once
            self.lines[side].send(order)
            reports[side] = self.lines[side].receive()
        return [reports[0], reports[1]]

    def measure(
        self, test: str, following: str | None, pairing: Pairing
    ) -> tuple[Trial | None, list[Finished]]:
        """A pair is worth about as much time in measuring as it took to start."""
        seconds = max(min(self.start_seconds / 2, _LONGEST_SECONDS) / self._benchmarks, _SHORTEST_SECONDS)
        return pairing.run(self.lines, self.tell(RunTest(test, following)), seconds, self._cpu)
