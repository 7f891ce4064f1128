"""One pair of fresh workers, which measure one benchmark after another."""

import os
import random
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from truecycles.gate.messages import Collected, RunTest
from truecycles.workers.worker import Lost, Worker


class Pair:
    """Lists here hold the baseline's entry, then the candidate's."""

    def __init__(self, workers: list[Worker]) -> None:
        self._born, self.workers = time.monotonic(), workers
        self.start_seconds = 0.0

    def collected(self, side: int) -> Collected:
        report = self.workers[side].receive()
        assert isinstance(report, Collected)
        self.start_seconds = time.monotonic() - self._born
        return report

    def tell(self, order: RunTest) -> list[Any]:
        reports = {}
        for side in random.Random().sample((0, 1), 2):  # one after the other, so that they never run at once
            self.workers[side].send(order)
            reports[side] = self.workers[side].receive()
        return [reports[0], reports[1]]


def visit_each(
    names: Sequence[str],
    start: Callable[[], AbstractContextManager[Pair]],
    visit: Callable[[Pair, str, str | None], object],
) -> dict[str, Lost | None]:
    """One pass over benchmarks, which takes new workers only after a loss. `visit` also gets the next name.

    Returns the error for each whose worker was lost, and None for each that was not collected.
    """
    waiting, missed = list(names), dict[str, Lost | None]()
    while waiting:
        blamed = len(waiting)
        try:
            with start() as pair:
                collected, blamed = [pair.collected(side).tests for side in range(len(pair.workers))], 1
                while waiting:
                    if all(waiting[0] in tests for tests in collected):
                        visit(pair, waiting[0], next(iter(waiting[1:]), None))
                    else:
                        missed[waiting[0]] = None
                    waiting.pop(0)
        except Lost as lost:
            missed |= dict.fromkeys(waiting[:blamed], lost)
            del waiting[:blamed]
    return missed


def told(lost: Lost) -> str:
    """Without the name of the copy in which it happened."""
    return str(lost).replace(f"{lost.subject.root}{os.sep}", "")


def sentence(lost: Lost) -> str:
    return f"{lost.subject.label[0].upper()}{lost.subject.label[1:]}, {told(lost)}"
