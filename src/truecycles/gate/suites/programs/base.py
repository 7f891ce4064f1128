"""What the three kinds have in common: each run is a process, of which some part is timed."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from statistics import median_high
from typing import NamedTuple

from msgspec.structs import replace

from truecycles.analysis.callgrind import SLOWDOWN, Callgrind
from truecycles.analysis.simulation import Stretch, with_counts
from truecycles.gate.messages import Loaded
from truecycles.gate.suites.programs.host import Host
from truecycles.results.provenance import UNIT
from truecycles.results.records import MemoryUse, Result, Settings
from truecycles.runners.programs.commands import Command
from truecycles.runners.programs.launcher import (
    RESIDENT_GRAIN,
    Launcher,
    Streams,
    can_measure_peak,
    open_launcher,
)
from truecycles.runners.programs.probing import Probed, open_counters
from truecycles.runners.programs.reduction import Run, reduce_runs
from truecycles.sampling.plain_loop import Loop, LoopTotals
from truecycles.sampling.turns import Pace
from truecycles.stats.memory_gating import MemorySample

_PEAKS = 3
_QUICK_SECONDS = 0.1
"""A run that is quicker than this is made again, to learn its length without a cold start."""


class Skipped(Exception):
    """The benchmark says that it does not apply here."""


class TimedPart(NamedTuple):
    """The timed part of one run."""

    run: Run
    calls: int
    cost: float
    """Seconds for all the calls, less what other processes took."""
    cpu: float
    """Of all threads and children."""


class ProgramBenchmark(ABC):
    unit = "run"
    """What a call is. Only a whole run has counted cycles, since no counter can be read around a part."""

    def __init__(self, name: str, host: Host, command: Command) -> None:
        self.name, self.host, self.command = name, host, command
        self.loaded = Loaded()

    def open(self, stack: ExitStack) -> None:
        """Until the stack closes, which ends all that its runs have left."""
        self._stack, self.launcher = stack, self._launcher(stack, 1)
        self._counters = open_counters(self.launcher, stack, "auto" if self.unit == "run" else "estimated")
        self.probed = Probed(self.launcher, self._counters)
        self._readings: dict[bool, list[TimedPart]] = {False: [], True: []}
        """By whether a rival ran meanwhile."""

    @abstractmethod
    def read(self, calls: int, seconds: float) -> TimedPart:
        """One run: of that many calls if it can be told to, or else for about that long."""

    @abstractmethod
    def count(self, callgrind: Callgrind, run: Callable[[Command], object]) -> Stretch: ...

    def warm_up(self, seconds: float) -> Pace:
        with self.host.watching(self.name, self.command, reads=self.unit == "run") as self.loaded:
            reading = self.read(1, 0)
        if reading.run.outcome.seconds < _QUICK_SECONDS or self.unit != "run":
            reading = self.read(1, 0)
        return Pace(1, mean=reading.run.outcome.cost / reading.calls, fixed=True)

    def loop(self, loop: Loop) -> LoopTotals:
        totals = LoopTotals()
        while totals.calls < (loop.calls or 1):
            reading = self.read(loop.calls or 1, loop.seconds)
            self._readings[loop.together].append(
                reading._replace(cost=reading.cpu) if loop.together else reading
            )
            totals += LoopTotals(
                reading.calls, reading.cost, reading.cpu, elapsed=reading.run.outcome.seconds
            )
            if self.fills_a_loop:
                break
        return totals

    def forget(self) -> None:
        """The runs alone."""
        self._readings[False].clear()

    @property
    def fills_a_loop(self) -> bool:
        """Whether one run makes as many calls as are wanted."""
        return False

    def result(self) -> Result:
        """From the runs alone, if there were any."""
        readings = self._readings[False] or self._readings[True] or [self.read(1, 0)]
        result = reduce_runs(
            list(map(_per_call, readings)),
            name=self.name,
            command=self.command._replace(
                argv=[a.replace(f"{self.host.root}/", "") for a in self.command.argv]
            ),
            events=(),
            may_count=self._counters is not None,
            reasons={} if self._counters is None else self._counters.reasons,
            includes_kernel=self._counters is None or self._counters.includes_kernel,
            calls=sum(reading.calls for own in self._readings.values() for reading in own),
            left_running=any(reading.run.outcome.left_running for reading in readings),
            peak_run=None,
            settings=Settings(),
        )
        # No call can be told from nothing in less than a tick.
        samples = replace(result.samples, ticks=[max(ticks, 1) for ticks in result.samples.ticks])
        reasons = {key: reason for key, reason in result.reasons.items() if key != "peak_memory"}
        extra = result.extra | {UNIT: self.unit}
        return replace(result, peak_memory=None, reasons=reasons, samples=samples, extra=extra)

    def memory(self) -> MemorySample:
        use = MemoryUse(peak=self.peak(), retained=None, allocations=None)
        return MemorySample(use, [], RESIDENT_GRAIN)

    def peak(self) -> int:
        return self.peak_of(self.command)

    def peak_of(self, command: Command) -> int:
        """The largest resident set. That of a program smaller than the launcher takes a smaller parent."""
        outcomes = [self.launcher.run(command, Streams()) for _ in range(_PEAKS)]
        hidden = all(o.peak_bytes <= o.floor_bytes and not o.left_running for o in outcomes)
        if hidden and can_measure_peak():
            outcomes = [self.launcher.measure_peak(command, Streams()) for _ in range(_PEAKS)]
        return median_high(outcome.peak_bytes for outcome in outcomes)

    def counted(self) -> Result:
        timing, runs = self.result(), self.host.programs.counts
        callgrind = Callgrind(self.host.answer.with_suffix(".counts"), quick=runs == 1)
        slow = self._launcher(self._stack, SLOWDOWN)
        stretches = [self.count(callgrind, lambda command: slow.run(command, Streams())) for _ in range(runs)]
        return with_counts(timing, stretches, callgrind, {})

    def _launcher(self, stack: ExitStack, slowdown: float) -> Launcher:
        timeout = self.host.programs.timeout
        launcher = stack.enter_context(open_launcher(timeout and timeout * slowdown))
        launcher.variables = self.host.variables
        return launcher


def _per_call(reading: TimedPart) -> Run:
    outcome, calls = reading.run.outcome, reading.calls
    user = reading.cpu / calls * (outcome.user / outcome.cpu if outcome.cpu else 1)
    seconds, system = max(reading.cost / calls, sys.float_info.min), max(reading.cpu / calls - user, 0)
    return reading.run._replace(outcome=outcome._replace(seconds=seconds, user=user, system=system, lost=0))
