"""The parent's side of taking turns: the one sampler, over targets in other processes."""

import os
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from truecycles.results.profiles import OwnTimes
from truecycles.runners.workers.protocol import (
    BeginProfile,
    EndProfile,
    Forget,
    Pin,
    Profiling,
    Ready,
    SampleGently,
    Stop,
    TurnReport,
    WarmUp,
)
from truecycles.sampling.sampler import Sampled, Sampler
from truecycles.sampling.turns import Alignment, Contender, Lap, Pace, Turn
from truecycles.stats.stopping import Schedule

T = TypeVar("T")


class Worker(Protocol):
    def send(self, message: Any) -> None: ...

    def receive(self) -> Any: ...


def take_turns(
    workers: Sequence[Worker],
    reports: Sequence[Any],
    schedule: Schedule,
    aligned: Mapping[int, Alignment] | None = None,
    beside: Mapping[int, Contender] | None = None,
) -> tuple[Sampled | None, list[Any]]:
    """Sample workers that have just given these reports. Returns what each says after its last turn.

    There is no outcome unless all had a target, measured it in one way, and kept it to the end.
    `beside` are targets in this process, by their places among all.
    """
    return _conduct(workers, reports, lambda remotes, cpu: _sample(remotes, cpu, schedule, aligned, beside))


def profile_turns(workers: Sequence[Worker], reports: Sequence[Any], seconds: float) -> list[OwnTimes] | None:
    """Likewise, with their stacks being sampled. None if a worker fails, or may make no calls of its own."""

    def profile(remotes: list[_Remote], cpu: _SharedCpu) -> list[OwnTimes]:
        answers = [remote.ask(BeginProfile(seconds), Profiling) for remote in remotes]
        for remote in remotes if any(answer.waits for answer in answers) else ():
            remote.ask(SampleGently(), Ready)
        _sample(remotes, cpu, Schedule(looks=[seconds], room=seconds, rivals=True), None)
        return [remote.ask(EndProfile(), OwnTimes) for remote in remotes]

    return _conduct(workers, reports, profile)[0]


def _conduct(
    workers: Sequence[Worker], reports: Sequence[Any], run: Callable[[list["_Remote"], "_SharedCpu"], T]
) -> tuple[T | None, list[Any]]:
    cpu = _SharedCpu()
    remotes = cpu.remotes = [
        _Remote(worker, report, cpu) for worker, report in zip(workers, reports, strict=True)
    ]
    outcome = None
    try:
        if all(isinstance(report, Ready) for report in reports):
            outcome = run(remotes, cpu)
    except _Withdrew:
        pass
    finally:
        cpu.leave()
    for remote in remotes:
        while isinstance(remote.report, TurnReport):
            remote.tell(Stop())
    return outcome, [remote.report for remote in remotes]


def _sample(
    remotes: list["_Remote"],
    cpu: "_SharedCpu",
    schedule: Schedule,
    aligned: Mapping[int, Alignment] | None,
    beside: Mapping[int, Contender] | None = None,
) -> Sampled | None:
    contenders: list[Contender] = [*remotes]
    for place, contender in (beside or {}).items():
        contenders.insert(place, contender)
    sampler = Sampler(contenders, schedule, one_process=False, aligned=aligned)
    sampler.warm_up()
    if len({pace.rounds for pace in sampler.paces}) > 1:
        return None
    # Exact-count mode has no warm-up, so its first turns show whether there are threads.
    cpu.turns_to_wait = len(remotes) * (sampler.paces[0].rounds is not None)
    cpu.note(threaded=any(pace.threaded for pace in sampler.paces))
    return sampler.take_rounds()


class _Withdrew(Exception):
    """A worker's target raised."""


class _Remote:
    """A `Contender` in a worker."""

    def __init__(self, worker: Worker, report: Any, cpu: "_SharedCpu") -> None:
        self.report = report
        self._worker, self._cpu = worker, cpu

    def warm_up(self, seconds: float) -> Pace:
        return self.ask(WarmUp(seconds), Pace)

    def take(self, turn: Turn) -> Lap:
        lap = self.ask(turn, Lap)
        self._cpu.note(threaded=lap.threaded)
        return lap

    def forget(self) -> None:
        self.ask(Forget(), Ready)

    def ask(self, order: Struct, expected: type[T]) -> T:
        self.tell(order)
        if not isinstance(self.report, expected):
            raise _Withdrew
        return self.report

    def tell(self, order: Struct) -> None:
        self._worker.send(order)
        self.report = self._worker.receive()


class _SharedCpu:
    """Workers that use one thread share one CPU, and so one clock and one neighbour. This thread joins them,
    so that the CPU never idles between turns."""

    def __init__(self) -> None:
        self.remotes: list[_Remote] = []
        self.turns_to_wait = 0
        self._allowed: set[int] | None = None

    def note(self, *, threaded: bool) -> None:
        if threaded:
            self.turns_to_wait = -1
            self._release()
        elif self.turns_to_wait == 0:
            self._take()
        self.turns_to_wait -= 1

    def _take(self) -> None:
        if hasattr(os, "sched_setaffinity"):
            self._allowed = os.sched_getaffinity(0)
            cpu = random.Random().choice(sorted(self._allowed))
            os.sched_setaffinity(0, {cpu})
            for remote in self.remotes:
                remote.ask(Pin(cpu), Ready)

    def _release(self) -> None:
        if self._allowed:
            self.leave()
            for remote in self.remotes:
                remote.ask(Pin(None), Ready)

    def leave(self) -> None:
        if allowed := self._allowed:
            self._allowed = None
            os.sched_setaffinity(0, allowed)
