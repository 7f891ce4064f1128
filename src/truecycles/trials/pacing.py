"""The parent's side of a trial: orders to workers that hold a target, and the CPU that they share."""

import os
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from truecycles.results.profiles import OwnTimes
from truecycles.sampling.sampler import Sampled, Sampler
from truecycles.sampling.turns import Alignment, Contender, Lap, Pace, Turn
from truecycles.stats.stopping import Schedule
from truecycles.workers.protocol import (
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
from truecycles.workers.worker import Worker

T = TypeVar("T")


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
    return conduct(workers, reports, lambda group: _sample(group, schedule, aligned, beside))


def profile_turns(workers: Sequence[Worker], reports: Sequence[Any], seconds: float) -> list[OwnTimes] | None:
    """Likewise, with their stacks being sampled. None if a worker fails, or may make no calls of its own."""

    def profile(group: Group) -> list[OwnTimes]:
        answers = group.ask(BeginProfile(seconds), Profiling)
        if any(answer.waits for answer in answers):
            group.ask(SampleGently(), Ready)
        _sample(group, Schedule(looks=[seconds], room=seconds, rivals=True))
        return group.ask(EndProfile(), OwnTimes)

    return conduct(workers, reports, profile)[0]


def conduct(
    workers: Sequence[Worker], reports: Sequence[Any], run: Callable[["Group"], T], cpu: int | None = None
) -> tuple[T | None, list[Any]]:
    """What `run` gives, unless a worker has no target or loses it; and what each says once it is stopped."""
    group, outcome = Group(workers, reports, cpu), None
    try:
        if all(isinstance(report, Ready) for report in reports):
            outcome = run(group)
    except _Withdrew:
        pass
    finally:
        group.leave()
    for remote in group.remotes:
        while isinstance(remote.report, TurnReport):
            remote.worker.send(Stop())
            remote.report = remote.worker.receive()
    return outcome, [remote.report for remote in group.remotes]


def _sample(
    group: "Group",
    schedule: Schedule,
    aligned: Mapping[int, Alignment] | None = None,
    beside: Mapping[int, Contender] | None = None,
) -> Sampled | None:
    contenders: list[Contender] = [*group.remotes]
    for place, contender in (beside or {}).items():
        contenders.insert(place, contender)
    sampler = Sampler(contenders, schedule, one_process=False, aligned=aligned)
    sampler.warm_up()
    if len({pace.rounds for pace in sampler.paces}) > 1:
        return None
    group.pin_for_turns(sampler.paces)
    return sampler.take_rounds()


class _Withdrew(Exception):
    """A worker's target raised."""


class Remote:
    """A `Contender` in a worker."""

    def __init__(self, worker: Worker, report: Any, group: "Group") -> None:
        self.worker, self.report, self._group = worker, report, group

    def warm_up(self, seconds: float) -> Pace:
        return self.ask(WarmUp(seconds), Pace)

    def take(self, turn: Turn) -> Lap:
        lap = self.ask(turn, Lap)
        self._group.note_turn(threaded=lap.threaded)
        return lap

    def forget(self) -> None:
        self.ask(Forget(), Ready)

    def ask(self, order: Struct, expected: type[T]) -> T:
        return ask_at_once([self], [order], expected)[0]


def ask_at_once(remotes: Sequence[Remote], orders: Sequence[Struct], expected: type[T]) -> list[T]:
    """All have their orders before any has answered."""
    for remote, order in random.Random().sample([*zip(remotes, orders, strict=True)], len(orders)):
        remote.worker.send(order)
    for remote in remotes:
        remote.report = remote.worker.receive()
    if not all(isinstance(remote.report, expected) for remote in remotes):
        raise _Withdrew
    return [remote.report for remote in remotes]


class Group:
    """The workers of one trial. Pinned, they share one CPU, and so one clock and one neighbour.

    This thread joins them there, so that the CPU never idles between turns.
    """

    def __init__(self, workers: Sequence[Worker], reports: Sequence[Any], cpu: int | None) -> None:
        self.remotes = [Remote(worker, report, self) for worker, report in zip(workers, reports, strict=True)]
        self.threaded = False
        """Whether other threads or processes were seen to work in a turn."""
        self._cpu, self._turns_to_wait = cpu, 0
        self._allowed: set[int] | None = None

    def ask(self, order: Struct, expected: type[T]) -> list[T]:
        """One after the other, with none always first."""
        shuffled = random.Random().sample(self.remotes, len(self.remotes))
        answers = {remote: remote.ask(order, expected) for remote in shuffled}
        return [answers[remote] for remote in self.remotes]

    def pin_for_turns(self, paces: Sequence[Pace]) -> None:
        """While each uses one thread. Exact-count mode has no warm-up, so its first turns show that."""
        self._turns_to_wait = len(self.remotes) * (paces[0].rounds is not None)
        self.note_turn(threaded=any(pace.threaded for pace in paces))

    def note_turn(self, *, threaded: bool) -> None:
        self.threaded |= threaded
        if self.threaded:
            self.unpin()
        elif self._turns_to_wait == 0:
            self.pin()
        self._turns_to_wait -= 1

    def pin(self) -> None:
        if hasattr(os, "sched_setaffinity") and not self._allowed:
            self._allowed = os.sched_getaffinity(0)
            if self._cpu is None:
                self._cpu = random.Random().choice(sorted(self._allowed))
            os.sched_setaffinity(0, {self._cpu})
            self.ask(Pin(self._cpu), Ready)

    def unpin(self) -> None:
        if self._allowed:
            self.leave()
            self.ask(Pin(None), Ready)

    def leave(self) -> None:
        if allowed := self._allowed:
            self._allowed = None
            os.sched_setaffinity(0, allowed)
