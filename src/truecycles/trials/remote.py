"""Sides that are workers: the orders that they get, and the CPU and the baton that they share."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from truecycles.sampling.laps import TURN_SECONDS, Lap, Pace
from truecycles.sampling.loops import Loop
from truecycles.trials.sides import shuffler
from truecycles.workers.protocol import BatonOrder, Laps, Ready, RunLoop, Stop, TurnReport, WarmUp
from truecycles.workers.worker import Worker

T = TypeVar("T")


class _Withdrew(Exception):
    """A worker's target raised."""


class RemoteSides:
    """Runs one target in each worker."""

    def __init__(self, workers: Sequence[Worker], reports: Sequence[Any], cpu: int | None = None) -> None:
        """The workers have just given these reports. With no `cpu` to share, they get a random one."""
        self._workers, self.reports = workers, list(reports)
        """The latest from each worker."""
        if cpu is None and hasattr(os, "sched_getaffinity"):
            cpu = shuffler.choice(sorted(os.sched_getaffinity(0)))
        self._cpu, self._paces = cpu, list[Pace]()
        self.overlapped = False
        """Whether the sides have run at once."""

    def warm_up(self, known: Sequence[Pace] = ()) -> list[Pace] | None:
        """Warm each side up. Return None if they don't agree on the rounds of exact-count mode."""
        orders = [
            WarmUp(TURN_SECONDS, self._cpu, known[at] if known else None) for at in range(len(self._workers))
        ]
        self._paces = self._one_by_one(orders, Pace)
        return self._paces if len({pace.rounds for pace in self._paces}) == 1 else None

    def ask(self, order: Struct, expected: type[T]) -> list[T]:
        """Give every side the same order, one after the other."""
        return self._one_by_one([order] * len(self._workers), expected)

    def alone(self, side: int, loop: Loop) -> list[Lap]:
        """Run one side's loop. It starts on the shared CPU, and is free to leave."""
        return self._at_once({side: RunLoop(loop, self._cpu)}, Laps)[0].laps

    def in_turns(self, loops: Sequence[Loop], *, helped: bool) -> list[list[Lap]]:
        """Have the workers pass a baton straight to each other after every turn."""
        # A program that makes its worker's calls would wake on any idle CPU, unless it is held.
        held = not helped and any(pace.elsewhere for pace in self._paces)
        if len(loops) == 1 or not hasattr(os, "mkfifo") or any(p.rounds is not None for p in self._paces):
            return self._relayed(
                [RunLoop(replace(loop, turns=1, lead=0, sampled=1), self._cpu, held) for loop in loops],
                loops[0],
            )
        ring = shuffler.sample(range(len(loops)), len(loops))
        patience = min(*(worker.timeout / 2 for worker in self._workers), 1e6)  # JSON has no infinity
        with self._named_pipes(len(ring)) as pipes:
            orders = {
                side: RunLoop(
                    loops[side], self._cpu, held, BatonOrder(pipes[at - 1], pipes[at], at == 0, patience)
                )
                for at, side in enumerate(ring)
            }
            return [report.laps for report in self._at_once(orders, Laps)]

    def at_once(self, loops: Sequence[Loop]) -> list[list[Lap]]:
        """Hold every side to the shared CPU, and let the kernel alternate them."""
        self.overlapped = True
        order = shuffler.sample(range(len(loops)), len(loops))
        orders = {side: RunLoop(loops[side], self._cpu, held=True) for side in order}
        return [report.laps for report in self._at_once(orders, Laps)]

    def stop(self) -> list[Any]:
        """End the turns, and return what each worker then says."""
        for side, worker in enumerate(self._workers):
            while isinstance(self.reports[side], TurnReport):
                worker.send(Stop())
                self.reports[side] = worker.receive()
        return self.reports

    def _relayed(self, orders: Sequence[RunLoop], whole: Loop) -> list[list[Lap]]:
        """Order each turn from here, which gives each its own timeout and needs no named pipes."""
        rounds = [self._one_by_one(orders, Laps) for _ in range(whole.turns or 1)]
        return [[lap for report in own for lap in report.laps] for own in zip(*rounds, strict=True)]

    @contextlib.contextmanager
    def _named_pipes(self, count: int) -> Iterator[list[bytes]]:
        with tempfile.TemporaryDirectory(dir=self._workers[0].log.parent) as folder:
            pipes = [os.fsencode(os.path.join(folder, str(number))) for number in range(count)]
            for pipe in pipes:
                os.mkfifo(pipe)
            yield pipes

    def _one_by_one(self, orders: Sequence[Struct], expected: type[T]) -> list[T]:
        """Give each side its order once the one before has answered, with none always first."""
        sides = shuffler.sample(range(len(orders)), len(orders))
        answers = {side: self._at_once({side: orders[side]}, expected)[0] for side in sides}
        return [answers[side] for side in sorted(answers)]

    def _at_once(self, orders: dict[int, Any], expected: type[T]) -> list[T]:
        """Send all the orders before any has been answered. Return the answers in the order of the sides."""
        for side, order in orders.items():
            self._workers[side].send(order)
        for side in orders:
            self.reports[side] = self._workers[side].receive()
        if not all(isinstance(self.reports[side], expected) for side in orders):
            raise _Withdrew
        return [self.reports[side] for side in sorted(orders)]


def conduct(sides: RemoteSides, run: Callable[[], T]) -> T | None:
    """Return what `run` does with the sides, and stop them. It is None if one lacked a working target."""
    outcome = None
    if all(isinstance(report, Ready) for report in sides.reports):
        with contextlib.suppress(_Withdrew):
            outcome = run()
    sides.stop()
    return outcome
