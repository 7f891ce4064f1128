"""What the three kinds have in common: each run is a process, of which some part is timed."""

import sys
import time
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
from truecycles.runners.programs.sides import lap_of
from truecycles.sampling.laps import Lap, Pace, Turn, Use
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
    """Is the `Contender` for calls that only a program of their own can make."""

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
        return Pace(reading.run.outcome.cost / reading.calls, elsewhere=True)

    def now(self) -> float:
        return time.monotonic()

    def take(self, turn: Turn) -> Lap:
        """Run the program until it has made the turn's calls."""
        parts = [self.read(turn.calls, turn.seconds)]
        while not self.fills_a_loop and sum(part.calls for part in parts) < turn.calls:
            parts.append(self.read(turn.calls, turn.seconds))
        if turn.together:
            parts = [part._replace(cost=part.cpu) for part in parts]
        if turn.use is not Use.NOTHING:
            self._readings[turn.together] += parts
        return _lap(parts, turn)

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


def _lap(parts: list[TimedPart], turn: Turn) -> Lap:
    """Add the timed parts up. They are taken to have their runs' shares of helpers and of lost time."""
    calls, cost, cpu = (sum(getattr(part, name) for part in parts) for name in ("calls", "cost", "cpu"))
    runs = [lap_of(part.run.outcome, together=turn.together) for part in parts]
    whole, helpers = sum(run.cost for run in runs), sum(run.helpers for run in runs)
    own = min(cpu * (1 - helpers / (helpers + sum(run.cpu for run in runs) or 1)), cost)
    lost = sum(run.lost for run in runs) * min(cost / (whole or 1), 1)
    untimed = max(whole - cost, 0)
    return Lap(calls, cost, cost / calls, own, cpu - own, lost, untimed, counts=turn.use is not Use.NOTHING)


def _per_call(reading: TimedPart) -> Run:
    outcome, calls = reading.run.outcome, reading.calls
    user = reading.cpu / calls * (outcome.user / outcome.cpu if outcome.cpu else 1)
    seconds, system = max(reading.cost / calls, sys.float_info.min), max(reading.cpu / calls - user, 0)
    return reading.run._replace(outcome=outcome._replace(seconds=seconds, user=user, system=system, lost=0))
