"""`--google-benchmark`: an executable times its own loop, and is started once for each reading."""

import math
import os
import re
import shlex
from collections.abc import Callable

from msgspec.structs import replace

from truecycles.analysis.callgrind import Callgrind
from truecycles.analysis.simulation import Stretch
from truecycles.errors import InputError
from truecycles.gate.suites.programs.base import ProgramBenchmark, Skipped, TimedPart
from truecycles.gate.suites.programs.host import Host
from truecycles.results import google
from truecycles.results.records import Caveat, Result
from truecycles.runners.programs.commands import Command
from truecycles.runners.programs.launcher import CommandError, Launcher, Streams
from truecycles.runners.programs.simulating import run_simulated
from truecycles.sampling.laps import Lap, Pace, Turn

_MOST_ITERATIONS = 10**9
_OVERSHOOT = 1.4
"""Given a time, the library aims at this many times as long."""
_RUN_SECONDS = 0.05
"""A loop this long outweighs its cold start."""
_COUNTED_SECONDS = 2e-3
_COUNTED_INSTRUCTIONS = 20e6
_LOOP = (
    "--zero-before=benchmark::State::StartKeepRunning*",
    "--dump-before=benchmark::State::FinishKeepRunning*",
)
_MANUAL_TIME = Caveat(
    "manual-time",
    "Its time is what it gives to `SetIterationTime`, while its cycles are those of its whole loop.",
    "Go by time.",
)


class Executable:
    def __init__(self, text: str, host: Host, launcher: Launcher) -> None:
        """Raises InputError if it does not list its benchmarks."""
        words = [text] if os.path.isfile(host.moved(text)) else shlex.split(text)
        self.path, (program, *rest) = words[0], map(host.moved, words)
        if not os.path.isfile(program):
            raise InputError(f"there is no {self.path}: name the file that --build makes")
        self.command = Command(text, [os.path.abspath(program), *rest], "executable")

        def listed(*flags: str) -> list[str]:
            command = self.command._replace(argv=[*self.command.argv, "--benchmark_list_tests=true", *flags])
            launcher.run(command, Streams(output=str(host.answer)), may_fail=bool(flags[1:]))
            return host.answer.read_text(encoding="utf-8", errors="replace").splitlines()

        lines = listed("--benchmark_filter=.")
        banner = set(listed("--benchmark_filter=^$", "--benchmark_min_time=1"))
        if "Failed to match any benchmarks" not in launcher.errors():
            raise InputError(f"{self.path} does not answer as Google Benchmark's executables do")
        self.names = [line for line in lines if line not in banner]
        listed("--benchmark_filter=^$", "--benchmark_min_time=1x")
        self.takes_iterations = "expected to be a double" not in launcher.errors()
        """As from version 1.8."""


class GoogleBenchmark(ProgramBenchmark):
    unit = "iteration"

    def __init__(self, executable: Executable, benchmark: str, host: Host) -> None:
        flags = [f"--benchmark_filter=^{_escaped(benchmark)}$", "--benchmark_repetitions=1"]
        flags += [f"--benchmark_out={host.answer}", "--benchmark_out_format=json"]
        command = executable.command._replace(argv=[*executable.command.argv, *flags])
        super().__init__(f"{executable.path}::{benchmark}", host, command)
        self._benchmark, self._takes_iterations = benchmark, executable.takes_iterations
        self._fixed = bool(re.search(r"/iterations:\d", benchmark))
        self._manual = google.has_option(benchmark, "manual_time")
        self._threads, self._counted = 1, 0

    @property
    def fills_a_loop(self) -> bool:
        return not self._fixed

    def warm_up(self, seconds: float) -> Pace:
        """By the run's whole time, since its paused parts may be far longer than the timed ones."""
        seconds = max(seconds, _COUNTED_SECONDS)
        with self.host.watching(self.name, self.command, reads=False) as self.loaded:
            first = reading = self.read(1, 0)
        spent = first.run.outcome.cost
        if not self._fixed:
            start, spent, asked = spent, max(first.cpu, 1e-9), 1
            while spent < seconds and reading.calls < _MOST_ITERATIONS and asked < _MOST_ITERATIONS:
                growth = min(max(_OVERSHOOT * seconds / spent, 2), 30)
                asked, before = round(asked * growth), reading
                reading = self.read(asked, before.cost * growth / _OVERSHOOT)
                timed = reading.cpu if self._manual else reading.cost
                spent = max(timed, reading.run.outcome.cost - start, 1e-9)
        mean = max(spent / reading.calls, seconds / _MOST_ITERATIONS)
        batch = reading.calls if self._fixed else min(math.ceil(_RUN_SECONDS / mean), _MOST_ITERATIONS)
        return Pace(
            mean, batch=batch, queues=self._manual or self._threads > 1, elsewhere=True, restarts=True
        )

    def read(self, calls: int, seconds: float) -> TimedPart:
        self.host.answer.write_bytes(b"")
        run = self.probed.run(self._command(calls, seconds), Streams())
        outcome, (iterations, elapsed, cpu, self._threads) = run.outcome, self._answer()
        calls = iterations or calls
        elapsed, cpu = elapsed * calls, cpu * calls
        if self._manual:
            return TimedPart(run, calls, elapsed, cpu)
        if self._threads == 1 and not google.has_option(self._benchmark, "process_time"):
            # Of the gap between its two clocks, only as much is waiting as the whole run has.
            waits = outcome.cost - outcome.first_thread
            helpers = max(outcome.cpu - outcome.first_thread, 0) if outcome.first_thread else 0
            cost = cpu + max(min(elapsed - cpu, waits), 0)
            return TimedPart(run, calls, cost, cpu + helpers * min(elapsed / outcome.seconds, 1))
        return TimedPart(run, calls, elapsed * outcome.cost / outcome.seconds, cpu)

    def take(self, turn: Turn) -> Lap:
        lap = super().take(turn)
        return replace(lap, lost=0) if self._manual else lap

    def result(self) -> Result:
        result = super().result()
        warnings = [w for w in result.warnings if w.code != "off-cpu"] + [_MANUAL_TIME]
        return replace(result, warnings=warnings) if self._manual else result

    def peak(self) -> int:
        return self.peak_of(self._command(1, 0))

    def counted(self) -> Result:
        """Counts are checked against a timing, which must be of more than one cold iteration."""
        calls = _COUNTED_SECONDS / self.warm_up(_COUNTED_SECONDS).seconds
        self.take(Turn(max(int(calls), 1), seconds=_COUNTED_SECONDS))
        return super().counted()

    def count(self, callgrind: Callgrind, run: Callable[[Command], object]) -> Stretch:
        if self._threads > 1:
            raise InputError("Valgrind can't tell the loops of several threads apart.")
        if self._takes_iterations and not self._counted:  # by a count, since another run must take as many
            first = self._count(1, callgrind, run)
            calls = _COUNTED_INSTRUCTIONS * first.calls / max(first.instructions, 1)
            self._counted = 10 ** int(math.log10(max(calls, 1)))  # both sides most likely get the same
        return self._count(self._counted or 1, callgrind, run)

    def _count(self, calls: int, callgrind: Callgrind, run: Callable[[Command], object]) -> Stretch:
        run_simulated(callgrind, self._command(calls, _COUNTED_SECONDS * 10), run, _LOOP)
        if not (dumps := callgrind.take_dumps(functions=True, trigger=_LOOP[1].rstrip("*"))):
            raise InputError("Valgrind can't find its loop: build it with symbols, and without LTO.")
        repetitions = self._repetitions()
        loop = max(dumps, key=lambda dump: dump.counts["instructions"])
        if any("State::PauseTiming" in function for function, _ in loop.functions):
            raise InputError("Valgrind can't leave out what it does under PauseTiming.")
        return Stretch(repetitions[0].iterations or calls, loop)

    def _command(self, calls: int, seconds: float) -> Command:
        length = f"{calls}x" if self._takes_iterations else f"{max(seconds / _OVERSHOOT, 1e-9):.9f}"
        return self.command._replace(argv=[*self.command.argv, f"--benchmark_min_time={length}"])

    def _answer(self) -> google.Repetition:
        return google.mean_of(self._repetitions())

    def _repetitions(self) -> list[google.Repetition]:
        _, found = google.parse(self.host.answer.read_bytes(), f"what {self.command} wrote")
        if not (benchmark := found.get(self._benchmark)):
            raise CommandError(f"{self.command} reported nothing of it")
        if benchmark.skipped is not None:
            raise Skipped
        if benchmark.error is not None:
            raise CommandError(f"it skipped itself with an error: {benchmark.error}")
        return benchmark.repetitions


def _escaped(name: str) -> str:
    """For POSIX's extended regular expressions, in which few characters may follow a backslash."""
    return re.sub(r"[.\[{}()*+?$|]", r"[\g<0>]", re.sub(r"[\\^]", r"\\\g<0>", name))
